//! A GrafanaToken's name is a label: only administrators can make one, so their number is bounded.

use jiff::Timestamp;
use tenantry_controller::{Counters, Gauge, Key, Labelled, Metrics, Reason};

use crate::Report;

type ByName = Labelled<Gauge, String, 1>;

pub(super) struct TokenMetrics {
    ready: ByName,
    last_success: ByName,
    cycles: Counters<1>,
}

impl TokenMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            ready: metrics.labelled(
                "grafana_token_ready",
                ["name"],
                "Whether the last cycle saw the token work",
            ),
            last_success: metrics.labelled(
                "grafana_token_last_success_timestamp_seconds",
                ["name"],
                "When the token was last seen to work; absent until this process has seen that",
            ),
            cycles: metrics.labelled(
                "grafana_cycles",
                ["result"],
                "Cycles: Unchanged, Changed, DryRun or a failure's reason",
            ),
        }
    }

    /// So that an object whose first cycle never ends is not invisible.
    pub(super) fn add(&self, key: &Key) {
        self.ready.of(labels(key)).set(0);
    }

    pub(super) fn remove(&self, key: &Key) {
        self.ready.remove(labels(key));
        self.last_success.remove(labels(key));
    }

    pub(super) fn count(&self, key: &Key, report: &Report, is_dry_run: bool, now: Timestamp) {
        let (works, result) = match report.failure() {
            Some(failure) => (false, failure.cause.name()),
            None if report.changes.is_empty() => (true, "Unchanged"),
            None if is_dry_run => (false, "DryRun"),
            None => (true, "Changed"),
        };
        self.ready.of(labels(key)).set(works.into());
        if works {
            self.last_success.of(labels(key)).set(now.as_second());
        }
        self.cycles.of([result]).inc();
    }
}

fn labels(key: &Key) -> [String; 1] {
    [key.name.to_string()]
}
