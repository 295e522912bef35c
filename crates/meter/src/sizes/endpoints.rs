//! The administrator's settings for the metrics store, checked at start.

use secrecy::ExposeSecret;
use tenantry_net::BaseUrl;
use tenantry_net::prometheus::{self, Client, Matchers, SettingError};

use super::query::Store;
use super::routing::{PLACEHOLDER, Routing};
use super::{BucketMetrics, Measure};

/// The settings as they were given.
pub struct EndpointOptions {
    /// The one endpoint for all buckets. With an empty URL, endpoints are discovered.
    pub endpoint: prometheus::Options,
    /// The URL of a discovered stack, which runs in `{namespace}`.
    pub url_pattern: String,
    pub metrics: BucketMetrics,
    pub matchers: Matchers,
    /// Anything larger is a fault in the gauge.
    pub max_size: u64,
}

/// Where and how bucket sizes are asked for.
pub struct Endpoints {
    /// With `pattern`, its URL is only an example.
    store: Store,
    pattern: Option<String>,
}

impl Endpoints {
    pub fn new(options: EndpointOptions) -> Result<Self, SettingError> {
        let EndpointOptions { mut endpoint, url_pattern, metrics, matchers, max_size } = options;
        let pattern = endpoint.url.expose_secret().trim().is_empty().then_some(url_pattern);
        if let Some(pattern) = &pattern {
            endpoint.url = example_url(pattern, &endpoint)?.to_string().into();
        }
        Ok(Self {
            store: Store {
                client: Client::new(&endpoint)?,
                metrics: metrics.into(),
                matchers,
                max_size,
            },
            pattern,
        })
    }

    pub(crate) fn are_discovered(&self) -> bool {
        self.pattern.is_some()
    }

    pub(crate) fn measures(&self) -> &'static [Measure] {
        self.store.metrics.measures()
    }

    pub(crate) fn routing(&self) -> Routing {
        (self.pattern.clone())
            .map_or_else(|| Routing::Fixed(self.store.client.url().clone()), Routing::discovered)
    }

    /// The store at a URL that [`Self::routing`] gave.
    pub(super) fn store(&self, url: &BaseUrl) -> Store {
        let mut store = self.store.clone();
        if self.are_discovered() {
            store.client = store.client.anonymous_at(url.clone());
        }
        store
    }
}

/// A discovered endpoint may be run by a tenant, so credentials for one are refused.
fn example_url(pattern: &str, options: &prometheus::Options) -> Result<BaseUrl, SettingError> {
    let refuse = |setting, cause: &str| Err(SettingError::new(setting, &cause));
    for (setting, is_given) in [
        ("token-file", options.token_file.is_some()),
        ("ca-file", options.ca_file.is_some()),
        ("header", options.headers.iter().any(|line| !line.expose_secret().trim().is_empty())),
    ] {
        if is_given {
            return refuse(
                setting,
                "it is for --seaweedfs-metrics-endpoint only, which is not set",
            );
        }
    }
    match BaseUrl::parse(&pattern.replace(PLACEHOLDER, "tenant")) {
        Err(error) => refuse("url-pattern", &error.to_string()),
        Ok((_, Some(_))) => refuse("url-pattern", "a discovered endpoint gets no user or password"),
        _ if !pattern.contains(PLACEHOLDER) => refuse("url-pattern", "it must hold {namespace}"),
        Ok((url, None)) => Ok(url),
    }
}
