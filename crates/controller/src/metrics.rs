//! The operator's own Prometheus metrics.
//!
//! In [`Counters`] and [`Gauges`], label values are `&'static str`, which bounds the number of
//! series. [`Series`] is for labels that name objects, and bounds what one tenant can add.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::encoding::{EncodeLabelValue, EncodeMetric, MetricEncoder};
pub use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
pub use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::registry::{Metric, Registry};

const MAX_SERIES_PER_TENANT: usize = 500;

pub type Counters<const LABELS: usize> = Labelled<Counter, &'static str, LABELS>;
pub type Gauges<const LABELS: usize> = Labelled<Gauge, &'static str, LABELS>;

#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Mutex<Registry>>,
    omitted: Gauges<1>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let registry = Arc::new(Mutex::new(Registry::with_prefix("tenantry")));
        let mut metrics = Self { registry, omitted: Labelled::new(["metric"]) };
        let help = format!("Series left out, as a tenant has over {MAX_SERIES_PER_TENANT}");
        metrics.omitted = metrics.labelled("omitted_series", ["metric"], &help);
        let build: Gauges<1> = metrics.labelled("build_info", ["version"], "Always 1");
        build.of([env!("CARGO_PKG_VERSION")]).set(1);
        metrics
    }

    /// Adds `tenantry_<name>`; a counter also gets `_total`.
    pub fn register<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        self.add(name, help, M::default())
    }

    /// Like [`Self::register`], with labels. The help names them, and the reference is made from it.
    pub fn labelled<M: Clone + Default, V: Clone + Eq + std::hash::Hash, const N: usize>(
        &self,
        name: &str,
        labels: [&'static str; N],
        help: &str,
    ) -> Labelled<M, V, N>
    where
        Labelled<M, V, N>: Metric,
    {
        self.add(name, &format!("{help}. Labels: {}", labels.join(", ")), Labelled::new(labels))
    }

    pub fn series<V: SeriesValue, const N: usize>(
        &self,
        name: &'static str,
        labels: [&'static str; N],
        help: &str,
    ) -> Series<N, V> {
        let tenant = labels.iter().position(|&label| label == "tenant");
        Series {
            gauges: self.labelled(name, labels, help),
            limit: tenant.map(|label| (label, self.omitted.of([name]))),
            shown: BTreeSet::new(),
        }
    }

    pub(crate) fn add<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        let mut registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner);
        registry.register(name, help, metric.clone());
        metric
    }

    pub(crate) fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        let registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner);
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

/// Metrics of the type `M`, told apart by `N` labels whose values are of the type `V`.
#[derive(Clone, Debug)]
pub struct Labelled<M, V, const N: usize> {
    names: [&'static str; N],
    family: Family<[(&'static str, V); N], M>,
}

impl<M: Clone + Default, V: Clone + Eq + std::hash::Hash, const N: usize> Labelled<M, V, N> {
    fn new(names: [&'static str; N]) -> Self {
        Self { names, family: Family::default() }
    }

    pub fn of(&self, values: [V; N]) -> M {
        self.family.get_or_create_owned(&self.key(values))
    }

    pub fn remove(&self, values: [V; N]) {
        self.family.remove(&self.key(values));
    }

    fn key(&self, values: [V; N]) -> [(&'static str, V); N] {
        let mut names = self.names.into_iter();
        values.map(|value| (names.next().unwrap_or_default(), value))
    }
}

/// Unlike a bare family, it is declared even while it has no series.
impl<M, V, const N: usize> EncodeMetric for Labelled<M, V, N>
where
    M: EncodeMetric + TypedMetric + Default,
    V: EncodeLabelValue + Clone + Eq + std::hash::Hash,
{
    fn encode(&self, encoder: MetricEncoder) -> std::fmt::Result {
        self.family.encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}

pub trait SeriesValue: Copy + PartialOrd {
    type Gauge: Metric + TypedMetric + Clone + Default;

    fn set(self, gauge: &Self::Gauge);
}

impl SeriesValue for i64 {
    type Gauge = Gauge;

    fn set(self, gauge: &Gauge) {
        gauge.set(self);
    }
}

impl SeriesValue for f64 {
    type Gauge = Gauge<f64, AtomicU64>;

    fn set(self, gauge: &Self::Gauge) {
        gauge.set(self);
    }
}

/// Gauges whose labels name objects, so that series come and go.
pub struct Series<const N: usize, V: SeriesValue = i64> {
    gauges: Labelled<V::Gauge, String, N>,
    /// Which label is the tenant, and how many series are left out.
    limit: Option<(usize, Gauge)>,
    shown: BTreeSet<[String; N]>,
}

impl<const N: usize, V: SeriesValue> Series<N, V> {
    /// Shows these and no others. Of values with the same labels, the greatest counts.
    pub fn show(&mut self, series: impl IntoIterator<Item = ([String; N], V)>) {
        let mut wanted = BTreeMap::new();
        for (labels, value) in series {
            let kept = wanted.entry(labels).or_insert(value);
            *kept = if value > *kept { value } else { *kept };
        }
        if let Some((tenant, omitted)) = &self.limit {
            let (all, mut counts) = (wanted.len(), HashMap::<String, usize>::new());
            wanted.retain(|labels, _| {
                let count = counts.entry(labels[*tenant].clone()).or_default();
                *count += 1;
                *count <= MAX_SERIES_PER_TENANT
            });
            omitted.set((all - wanted.len()).try_into().unwrap_or(i64::MAX));
        }
        // One by one, so that no scrape misses a series that stays.
        for (labels, &value) in &wanted {
            value.set(&self.gauges.of(labels.clone()));
        }
        let before = std::mem::replace(&mut self.shown, wanted.into_keys().collect());
        for gone in before.difference(&self.shown) {
            self.gauges.remove(gone.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_can_neither_flood_nor_spoil_the_scrape() {
        let metrics = Metrics::new();
        let mut series = metrics.series("things", ["tenant", "name"], "Things");
        let thing = |tenant: &str, name: &str| ([tenant.to_owned(), name.to_owned()], 1_i64);
        let flood = (0..503).map(|number| thing("a", &number.to_string()));
        series.show(flood.chain([thing("b", "x\"\n")]));
        let text = metrics.render().unwrap();
        assert_eq!(text.matches(r#"tenantry_things{tenant="a""#).count(), 500);
        assert!(text.contains(r#"tenantry_things{tenant="b",name="x\"\n"} 1"#), "{text}");
        assert!(text.contains(r#"tenantry_omitted_series{metric="things"} 3"#));

        series.show([]);
        let text = metrics.render().unwrap();
        assert!(text.contains("# HELP tenantry_things Things. Labels: tenant, name.\n"));
        assert!(!text.contains("tenantry_things{"));
    }
}
