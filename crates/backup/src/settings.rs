//! What the administrator's flags say.

use tenantry_controller::Key;
use tenantry_net::BaseUrl;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The Secret with the platform's key. Without it, tenants are given no credentials.
    pub credentials: Option<Key>,
    /// The SharedService that chooses each tenant's endpoint.
    pub service: Option<String>,
    /// For a source Secret that names none.
    pub endpoint: Option<BaseUrl>,
    /// For a source Secret that names none.
    pub region: Option<String>,
    /// The store's endpoint, in preference to the one in the platform's Secret.
    pub store_url: Option<BaseUrl>,
    /// A Secret whose `ca.crt` signed the store's certificate.
    pub store_ca: Option<Key>,
    /// How tenants reach the gateway, unless the SharedService chooses.
    pub gateway_url: Option<BaseUrl>,
    /// A Secret whose `ca.crt` signed the certificate at `gateway_url`.
    pub gateway_ca: Option<Key>,
    /// A second way to the gateway, for uploaders that take no private CA.
    pub gateway_public_url: Option<BaseUrl>,
    pub force_path_style: Option<bool>,
    /// They get the platform's own key, unasked, and need be no consumers.
    pub system_namespaces: Vec<String>,
    pub agent_image: Option<String>,
    /// How many backups, restores and drills work at once.
    pub concurrency: usize,
}

impl Settings {
    pub(crate) fn is_system(&self, namespace: &str) -> bool {
        self.system_namespaces.iter().any(|system| system == namespace)
    }
}
