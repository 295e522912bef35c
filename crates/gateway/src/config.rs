//! What the administrator's flags say.

use std::time::Duration;

use tenantry_controller::Key;
use tenantry_net::BaseUrl;
use tenantry_net::server::{Endpoint, MAX_CONNECTIONS};

/// How many requests are served at once, for all tenants. The other connections are left for
/// clients that have yet to send theirs.
pub const MAX_REQUESTS: usize = MAX_CONNECTIONS / 2;

pub struct Config {
    /// Each with the flag that gave its address.
    pub endpoints: Vec<(&'static str, Endpoint)>,
    pub store: StoreOptions,
    /// How many requests of one tenant are served at once. Further ones wait.
    pub tenant_requests: usize,
    /// How long a request may go without a byte from the tenant or the store.
    pub stall_timeout: Duration,
    /// How long new connections are still accepted after the signal to stop.
    pub shutdown_delay: Duration,
}

/// How to reach the platform's bucket.
#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// The platform's Secret.
    pub credentials: Key,
    /// In place of that Secret's endpoint and CA.
    pub url: Option<BaseUrl>,
    /// A Secret whose `ca.crt` signed the store's certificate.
    pub ca_secret: Option<Key>,
    /// For a Secret that names none.
    pub default_endpoint: Option<BaseUrl>,
    /// For a Secret that names none.
    pub default_region: Option<String>,
}
