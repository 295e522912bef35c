//! Requests, denials and bytes for each tenant. A tenant's series go when its key ends.

use strum::IntoEnumIterator;
use tenantry_controller::{Counter, Gauge, Gauges, Labelled, Metrics};

use crate::error::{Denial, Error};

/// The tenant of a request whose signature is not valid.
pub(crate) const NO_TENANT: &str = "";

#[derive(Clone, Copy, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Ok,
    /// Such as asking for an object that is not there.
    ClientError,
    Denied,
    /// On the platform's side.
    Failed,
}

#[derive(Clone, Copy, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Direction {
    Upload,
    Download,
}

type TenantCounters = Labelled<Counter, String, 2>;

#[derive(Clone)]
pub(crate) struct GatewayMetrics {
    requests: TenantCounters,
    denials: TenantCounters,
    bytes: TenantCounters,
    keys: Gauges<1>,
    is_configured: Gauge,
}

impl GatewayMetrics {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let own = Self {
            requests: metrics.labelled(
                "gateway_requests",
                ["tenant", "result"],
                "Requests to the gateway: ok, client_error, denied, or failed on the platform's side",
            ),
            denials: metrics.labelled(
                "gateway_denials",
                ["tenant", "reason"],
                "Requests that the gateway refused. The tenant is empty without a valid signature",
            ),
            bytes: metrics.labelled(
                "gateway_bytes",
                ["tenant", "direction"],
                "Bytes of objects that the gateway has passed on: upload or download",
            ),
            keys: metrics.labelled(
                "gateway_keys",
                ["state"],
                "Tenants' keys that the gateway honours (active), or cannot read (unusable)",
            ),
            is_configured: metrics.register(
                "gateway_store_configured",
                "Whether the gateway has a usable key and endpoint for the store",
            ),
        };
        own.add_tenant(NO_TENANT);
        own
    }

    /// Starts its counters at 0, or `increase` would miss the first of each.
    pub(crate) fn add_tenant(&self, tenant: &str) {
        self.series(tenant).for_each(|(counters, labels)| drop(counters.of(labels)));
    }

    pub(crate) fn remove_tenant(&self, tenant: &str) {
        self.series(tenant).for_each(|(counters, labels)| counters.remove(labels));
    }

    pub(crate) fn count(&self, tenant: &str, error: Option<&Error>) {
        let outcome = match error {
            None => Outcome::Ok,
            Some(Error { denial: Some(denial), .. }) => {
                self.denials.of(labels(tenant, *denial)).inc();
                Outcome::Denied
            }
            Some(error) if error.is_platforms_fault() => Outcome::Failed,
            Some(_) => Outcome::ClientError,
        };
        self.requests.of(labels(tenant, outcome)).inc();
    }

    pub(crate) fn bytes(&self, tenant: &str, direction: Direction) -> Counter {
        self.bytes.of(labels(tenant, direction))
    }

    pub(crate) fn set_state(&self, is_configured: bool, active_keys: usize, unusable_keys: usize) {
        self.is_configured.set(is_configured.into());
        for (state, keys) in [("active", active_keys), ("unusable", unusable_keys)] {
            self.keys.of([state]).set(keys.try_into().unwrap_or(i64::MAX));
        }
    }

    fn series(&self, tenant: &str) -> impl Iterator<Item = (&TenantCounters, [String; 2])> {
        let requests = Outcome::iter().map(|outcome| (&self.requests, labels(tenant, outcome)));
        let denials = Denial::iter().map(|denial| (&self.denials, labels(tenant, denial)));
        let bytes = Direction::iter().map(|direction| (&self.bytes, labels(tenant, direction)));
        requests.chain(denials).chain(bytes)
    }
}

fn labels(tenant: &str, value: impl Into<&'static str>) -> [String; 2] {
    [tenant, value.into()].map(str::to_owned)
}
