//! What the administrator's flags say.

use tenantry_controller::Key;
use tenantry_net::BaseUrl;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The Secret that tenants get a copy of. Without it, none is made.
    pub credentials: Option<Key>,
    /// The SharedService that chooses each tenant's endpoint.
    pub service: Option<String>,
    /// For a source Secret that names none.
    pub endpoint: Option<BaseUrl>,
    /// For a source Secret that names none.
    pub region: Option<String>,
    pub force_path_style: Option<bool>,
    /// They get a copy unasked, and need be no consumers.
    pub system_namespaces: Vec<String>,
    pub agent_image: Option<String>,
}
