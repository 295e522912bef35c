//! The operator's own Prometheus metrics.
//!
//! In [`Counters`] and [`Gauges`], label values are `&'static str`, which keeps tenants' names out
//! and the number of series bounded.

use std::sync::{Arc, Mutex, PoisonError};

pub use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
pub use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

pub type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;
pub type Gauges<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Gauge>;

#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Metrics {
    pub(crate) fn new() -> Self {
        let metrics = Self(Arc::new(Mutex::new(Registry::with_prefix("tenantry"))));
        let build: Gauges<1> =
            metrics.register("build_info", "Always 1; the label has the version");
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        metrics
    }

    /// Adds `tenantry_<name>`; a counter also gets `_total`.
    pub fn register<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
        metric
    }

    pub(crate) fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        let registry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}
