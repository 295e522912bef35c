//! A GrafanaToken's name is a label: only administrators can make one, so their number is bounded.

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use tenantry_cluster::{Counters, Gauge, Key, Metrics, Reason};

use crate::Report;

type ByName = Family<[(&'static str, String); 1], Gauge>;

pub(super) struct TokenMetrics {
    ready: ByName,
    last_success: ByName,
    cycles: Counters<1>,
}

impl TokenMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            ready: metrics
                .register("grafana_token_ready", "Whether the last cycle saw the token work"),
            last_success: metrics.register(
                "grafana_token_last_success_timestamp_seconds",
                "When the token was last seen to work; absent until this process has seen that",
            ),
            cycles: metrics.register("grafana_cycles", "Cycles, by their result"),
        }
    }

    /// So that an object whose first cycle never ends is not invisible.
    pub(super) fn add(&self, key: &Key) {
        self.ready.get_or_create(&labels(key)).set(0);
    }

    pub(super) fn remove(&self, key: &Key) {
        self.ready.remove(&labels(key));
        self.last_success.remove(&labels(key));
    }

    pub(super) fn count(&self, key: &Key, report: &Report, is_dry_run: bool, now: Timestamp) {
        let (works, result) = match report.failure() {
            Some(failure) => (false, failure.cause.name()),
            None if report.changes.is_empty() => (true, "Unchanged"),
            None if is_dry_run => (false, "DryRun"),
            None => (true, "Changed"),
        };
        self.ready.get_or_create(&labels(key)).set(works.into());
        if works {
            self.last_success.get_or_create(&labels(key)).set(now.as_second());
        }
        self.cycles.get_or_create(&[("result", result)]).inc();
    }
}

fn labels(key: &Key) -> [(&'static str, String); 1] {
    [("name", key.name.to_string())]
}
