//! The SharedService kind.
//!
//! Unknown fields are refused: with `namespace` misspelt, a host would pass for an outside one.
//! The schema may not say so, since the API server does that itself.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_agent::probe::{Fault, Protocol, Step};

const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
pub(crate) const MAX_ENDPOINTS: usize = 8;

/// Who needs the service, and where it can be reached.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "tenantry.io",
    version = "v1alpha1",
    kind = "SharedService",
    doc = "A service that tenants must be able to reach, such as the backup bucket.",
    status = "Status",
    printcolumn = r#"{"name": "Allowed", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Allowed\")].status"}"#,
    printcolumn = r#"{"name": "Reached", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Reached\")].status"}"#,
    printcolumn = r#"{"name": "Open", "type": "integer", "jsonPath": ".status.open"}"#,
    printcolumn = r#"{"name": "Opened", "type": "integer", "jsonPath": ".status.opened"}"#,
    printcolumn = r#"{"name": "Blocked", "type": "integer", "jsonPath": ".status.blocked"}"#,
    printcolumn = r#"{"name": "Depends", "type": "integer", "jsonPath": ".status.depends"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct SharedServiceSpec {
    pub consumers: Consumers,
    /// In order of preference. Each tenant gets the first that works for it.
    #[schemars(length(min = 1, max = MAX_ENDPOINTS))]
    pub endpoints: Vec<Endpoint>,
    /// Write the network policies that open the path. Without it, a blocked path is only reported.
    #[serde(default)]
    pub open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

/// The namespaces that need the service: those selected, and those named.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Consumers {
    /// Selects namespaces by their labels. An empty selector takes all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::LabelSelector>")]
    pub namespace_selector: Option<LabelSelector>,
    /// Namespaces by name.
    #[serde(default)]
    #[schemars(inner(pattern(DNS_LABEL)))]
    pub namespaces: Vec<String>,
}

/// One way to the service.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Endpoint {
    /// What clients dial, without a user or password. Write a Service as NAME.NAMESPACE.svc.
    #[schemars(length(max = 512), pattern("^[A-Za-z][A-Za-z0-9+.-]*://[^@]+$"))]
    pub url: String,
    /// The namespace whose Ingress or Service has this host or address. Without it, a host that
    /// is not a Service's name is outside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// Where the ingress controller runs, if not in `namespace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DNS_LABEL))]
    pub controller_namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<Ca>,
}

/// Where to find the private CA that signed the endpoint's certificate, as PEM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Ca {
    #[serde(default)]
    pub kind: CaKind,
    #[schemars(pattern(DNS_LABEL))]
    pub namespace: String,
    pub name: String,
    #[serde(default = "default_ca_key")]
    pub key: String,
}

fn default_ca_key() -> String {
    "ca.crt".to_owned()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CaKind {
    #[default]
    Secret,
    ConfigMap,
}

/// Try the endpoints from a pod in each consumer. One that fails moves it to the next endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Probe {
    pub protocol: Protocol,
    /// How often each consumer is probed: 1h unless given, and at least 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// For s3, the Secret in each consumer that has the bucket and its keys: cozy-backups-creds
    /// unless given. Where it is absent, the probe ends after HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl Probe {
    pub(crate) fn secret(&self) -> Option<&str> {
        (self.protocol == Protocol::S3)
            .then(|| self.secret.as_deref().unwrap_or("cozy-backups-creds"))
    }
}

/// What network policy allows, and apart from that what pods did. The counts are absent while they are unknown.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    /// Consumers that reach an endpoint without any policy of tenantry's.
    pub open: Option<i64>,
    /// Consumers that reach an endpoint through a policy of tenantry's.
    pub opened: Option<i64>,
    /// Consumers that reach no endpoint.
    pub blocked: Option<i64>,
    /// Consumers for which the cluster's objects do not settle it.
    pub depends: Option<i64>,
    /// Consumers that have the same result, the worst first. Metrics and Events name every one.
    pub tenants: Option<Vec<TenantGroup>>,
    /// In the order of spec.endpoints.
    pub endpoints: Option<Vec<EndpointStatus>>,
    /// With spec.probe: consumers whose pods had the same result at an endpoint, the worst first.
    pub probes: Option<Vec<ProbeGroup>>,
    #[schemars(with = "Option<Vec<tenantry_controller::condition::Schema>>")]
    pub conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantGroup {
    pub state: State,
    pub reason: Cause,
    /// The chosen endpoint. Absent if none is known to work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// Any of dns, egress, ingress and route.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_by: Vec<String>,
    /// The details, for the first of the namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub count: i64,
    /// The first few of them.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ProbeGroup {
    pub endpoint: String,
    pub result: Outcome,
    /// The steps that succeeded. One that is neither here nor under `failed` was not tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Fault>,
    /// What failed, or why no pod has tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When the oldest of these probes began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest: Option<String>,
    pub count: i64,
    /// The first few of them.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointStatus {
    pub url: String,
    /// Why it is not known where the URL leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The first few objects of other namespaces that claim its host or address. They open nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_claims: Vec<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    // The worst comes first, in the status too.
    Blocked,
    Depends,
    Opened,
    Open,
}

impl State {
    pub fn works(self) -> bool {
        matches!(self, Self::Open | Self::Opened)
    }
}

/// Why a path is in its state.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
)]
pub enum Cause {
    /// Others' policies allow it.
    Allowed,
    /// A policy of tenantry's allows it.
    PolicyWritten,
    /// tenantry is about to write the policy, so it is worth waiting for.
    Opening,
    /// No rule allows it, and tenantry writes none.
    NoAllowRule,
    /// No allow rule can open it, as when a deny rule wins.
    CannotBeOpened,
    /// Somebody else's policy has the name that tenantry's would have.
    NameTaken,
    /// The cluster's objects do not settle it.
    Unsure,
    /// It is not known where the endpoint leads.
    Unresolved,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    // The worst comes first, in the status too. `Partial` is an S3 probe without credentials.
    Failed,
    Untested,
    Partial,
    Passed,
}

/// k8s-openapi's own schemas take a feature that slows its build, and check no operator.
#[expect(dead_code, reason = "only their schemas are used")]
pub(crate) mod schemas {
    use std::collections::BTreeMap;

    use schemars::JsonSchema;

    #[derive(JsonSchema)]
    #[schemars(rename_all = "camelCase")]
    pub struct LabelSelector {
        match_labels: Option<BTreeMap<String, String>>,
        match_expressions: Option<Vec<Expression>>,
    }

    #[derive(JsonSchema)]
    struct Expression {
        key: String,
        operator: Operator,
        values: Option<Vec<String>>,
    }

    #[derive(JsonSchema)]
    enum Operator {
        In,
        NotIn,
        Exists,
        DoesNotExist,
    }
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    let typed = |name: &str| JSONSchemaProps { type_: Some(name.to_owned()), ..Default::default() };
    // The name goes into a label's value, and into policies' names before a dot.
    let name = JSONSchemaProps { pattern: Some(DNS_LABEL.to_owned()), ..typed("string") };
    let metadata =
        JSONSchemaProps { properties: Some([("name".to_owned(), name)].into()), ..typed("object") };

    let mut crd = SharedService::crd();
    let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    for schema in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
        schema.properties.get_or_insert_default().insert("metadata".to_owned(), metadata.clone());
    }
    vec![crd]
}
