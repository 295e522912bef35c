//! The GrafanaToken kind.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::core::ApiResource;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Role;

pub(crate) static GRAFANA_TOKENS: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<GrafanaToken>(&()));

/// Whose token, and where it is kept. Durations are written like 90s, 10m, 24h or 7d.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "tenantry.io",
    version = "v1alpha1",
    kind = "GrafanaToken",
    doc = "Keeps a working token of a Grafana service account in a Secret.",
    status = "Status",
    printcolumn = r#"{"name": "Account", "type": "string", "jsonPath": ".spec.account"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Minted", "type": "date", "jsonPath": ".status.mintedAt"}"#,
    printcolumn = r#"{"name": "Expires", "type": "string", "jsonPath": ".status.expiresAt"}"#
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// Grafana's root URL, with its sub-path if it has one, and with no user or password.
    pub url: String,
    /// The id of the organisation. 1 if not given.
    #[schemars(range(min = 1))]
    pub org_id: Option<i32>,
    /// The service account's exact name. It is created if it does not exist.
    pub account: String,
    /// The role that the account is held to.
    #[serde(default)]
    pub role: Role,
    pub secret_ref: SecretRef,
    pub admin_secret_ref: AdminSecretRef,
    pub ca_secret_ref: Option<CaSecretRef>,
    /// How often the token is checked. 5m if not given.
    pub interval: Option<String>,
    /// How long one request to Grafana may take. 10s if not given.
    pub timeout: Option<String>,
    /// How long a new token lives. For ever if not given.
    pub token_lifetime: Option<String>,
    /// How long before its expiry a token is replaced. A third of its life if not given.
    pub renew_before: Option<String>,
    /// The age at which a token is replaced. Never if not given.
    pub rotate_after: Option<String>,
    /// How long a replaced token goes on working. 1h if not given.
    pub overlap: Option<String>,
}

/// Where the token is kept. The Secret is created if need be, and its other keys are left alone.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) struct SecretRef {
    pub namespace: String,
    pub name: String,
    /// `token` if not given.
    pub key: Option<String>,
}

/// The Secret with the login of an Admin of the organisation.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdminSecretRef {
    pub namespace: String,
    pub name: String,
    /// `admin-user` if not given.
    pub user_key: Option<String>,
    /// `admin-password` if not given.
    pub password_key: Option<String>,
}

/// A Secret with the only CAs to trust for Grafana, as PEM. The system's if not given.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) struct CaSecretRef {
    pub namespace: String,
    pub name: String,
    /// `ca.crt` if not given.
    pub key: Option<String>,
}

/// What the last cycle found. It is written only when that changes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    pub observed_generation: Option<i64>,
    /// Ready is True if the stored token was seen to work, and Unknown if there was no answer.
    #[schemars(with = "Option<Vec<tenantry_controller::condition::Schema>>")]
    pub conditions: Option<Vec<Condition>>,
    /// The stored token's name in Grafana, if tenantry minted it.
    pub token_name: Option<String>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub minted_at: Option<Time>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub expires_at: Option<Time>,
    pub refused_login: Option<RefusedLogin>,
}

/// The last refused admin login, so that a restarted operator still waits before the next.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RefusedLogin {
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Time,
    /// A digest of the URL and the user's name.
    pub user: String,
    /// A digest of the admin Secret's resource version, not of its content.
    pub secret_version: String,
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![GrafanaToken::crd()]
}
