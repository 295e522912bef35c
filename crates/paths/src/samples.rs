//! A small platform for the tests: a store with an ingress in `root`, and tenants `a` and `b`.

use serde_json::{Value, json};
use tenantry_manifests::Input;
use tenantry_reach::{Cni, Resource, Settings};

use crate::ownership::{MANAGED_BY, SERVICE_LABEL};
use crate::{Network, Service, Survey};

pub(crate) const INSIDE: &str = "https://s3.root.svc:8333";
pub(crate) const PUBLIC: &str = "https://s3.example.org";

pub(crate) const PLATFORM: &str = "
{kind: Namespace, metadata: {name: root}}
{kind: Namespace, metadata: {name: a, labels: {tenant: x}}}
{kind: Namespace, metadata: {name: b, labels: {tenant: x}}}
{kind: Pod, metadata: {name: s3, namespace: root, labels: {app: s3}}, spec: {containers: [{ports: [{name: api, containerPort: 9000}]}]}}
{kind: Service, metadata: {name: s3, namespace: root}, spec: {selector: {app: s3}, ports: [{port: 8333, targetPort: api}]}}
{kind: Pod, metadata: {name: nginx, namespace: root, labels: {app: nginx}}}
{kind: Service, metadata: {name: nginx, namespace: root}, spec: {selector: {app: nginx}, externalIPs: [198.51.100.1], ports: [{port: 443}]}}
{kind: Ingress, metadata: {name: s3, namespace: root}, spec: {rules: [{host: s3.example.org, http: {paths: [{backend: {service: {name: s3, port: {number: 8333}}}}]}}]}, status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}}}";

/// Lets a namespace's pods look names up, and reach what `more` lists.
pub(crate) fn isolate(namespace: &str, more: &str) -> String {
    format!(
        "\n{{kind: NetworkPolicy, metadata: {{name: isolate, namespace: {namespace}}}, spec: {{podSelector: {{}}, policyTypes: [Egress], egress: [{{ports: [{{port: 53, protocol: UDP}}]}}, {more}]}}}}"
    )
}

/// `backups`, for the tenants. [`PUBLIC`] is served from `root`.
pub(crate) fn spec(urls: &[&str], open: bool) -> Value {
    let endpoint =
        |&url: &&str| json!({"url": url, "namespace": (url == PUBLIC).then_some("root")});
    let endpoints: Vec<_> = urls.iter().map(endpoint).collect();
    json!({"consumers": {"namespaceSelector": {"matchLabels": {"tenant": "x"}}}, "endpoints": endpoints, "open": open})
}

pub(crate) fn service(urls: &[&str], open: bool) -> Service {
    Service::new("backups", serde_json::from_value(spec(urls, open)).unwrap()).unwrap()
}

/// Each line that starts with a brace is a document.
pub(crate) fn input(manifests: &str) -> Input {
    Input::from_text("platform.yaml", manifests.replace("\n{", "\n--- {"))
}

pub(crate) fn survey(cni: Cni, manifests: &str, service: &Service) -> Survey {
    let settings = Settings { cni: Some(cni), ..Settings::default() };
    Network::new(Resource::read_all(&input(manifests)), settings).survey(service)
}

/// A survey's policies as the operator leaves them in the cluster.
pub(crate) fn written(survey: &Survey) -> String {
    let labelled = survey.policies.iter().map(|policy| {
        let mut policy = json!(policy);
        policy["metadata"]["labels"] =
            json!({MANAGED_BY.0: MANAGED_BY.1, SERVICE_LABEL: "backups"});
        ["\n".to_owned(), policy.to_string()].concat()
    });
    labelled.collect()
}
