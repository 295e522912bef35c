//! What the user says of the platform that is checked.

#[derive(Default)]
pub struct Settings {
    pub rules: tenantry_alerts::Settings,
    pub network: tenantry_reach::Settings,
    /// `None` if tenants need not be apart.
    pub isolation: Option<tenantry_paths::IsolationRules>,
    /// The SharedService whose endpoints the operator uses in place of the backup strategies' own.
    pub backup_service: Option<String>,
}
