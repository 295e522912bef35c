//! Each application's last success and last failure. Both are read from the cluster's objects, so
//! a restart loses neither, and one that has never happened is absent, not 0.

use std::cell::RefCell;
use std::collections::HashMap;

use prometheus_client::metrics::family::Family;
use tenantry_cluster::{Counters, Gauge, Key, Metrics, Notice, names};

use super::observed::{Observed, Summary};
use crate::jobs::Mode;

type Labels = Vec<(&'static str, String)>;

/// A family whose series come and go. A scrape never finds one missing that is to stay.
struct Series {
    family: Family<Labels, Gauge>,
    shown: RefCell<Vec<Labels>>,
}

impl Series {
    fn new(metrics: &Metrics, name: &str, help: &str) -> Self {
        Self { family: metrics.register(name, help), shown: RefCell::default() }
    }

    /// Of values with the same labels, the greatest is shown.
    fn show(&self, values: impl Iterator<Item = (Labels, i64)>) {
        let mut greatest: HashMap<Labels, i64> = HashMap::new();
        for (labels, value) in values {
            greatest.entry(labels).and_modify(|it| *it = value.max(*it)).or_insert(value);
        }
        for gone in self.shown.take().iter().filter(|it| !greatest.contains_key(*it)) {
            self.family.remove(gone);
        }
        for (labels, value) in greatest {
            self.family.get_or_create(&labels).set(value);
            self.shown.borrow_mut().push(labels);
        }
    }
}

pub(super) struct Gauges {
    successes: Series,
    failures: Series,
    missed_slots: Series,
    jobs: Counters<3>,
    idle: Gauge,
}

impl Gauges {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let series = |name, help| Series::new(metrics, name, help);
        let gauges = Self {
            successes: series(
                "backup_last_success_timestamp_seconds",
                "When an application's newest good Backup was taken",
            ),
            failures: series(
                "backup_last_failure_timestamp_seconds",
                "When an application's BackupJob last failed for a reason",
            ),
            missed_slots: series(
                "backup_plan_missed_slots",
                "How many of a Plan's slots have had no job",
            ),
            jobs: metrics
                .register("backup_jobs", "Jobs that have ended, by their result and reason"),
            idle: metrics.register(
                "backup_idle",
                "Whether the part stands back for Cozystack's controllers",
            ),
        };
        gauges.idle.set(1);
        gauges
    }

    /// Counts the Event with which a job ends.
    pub(super) fn ended(&self, mode: Mode, notice: &Notice) {
        let result = if notice.is_warning { "failed" } else { "succeeded" };
        self.jobs
            .get_or_create(&[("mode", mode.name()), ("result", result), ("reason", notice.reason)])
            .inc();
    }

    pub(super) fn show(&self, observed: &mut Observed) {
        self.idle.set((!observed.leases.is_clear()).into());
        if !std::mem::take(&mut observed.has_changed) {
            return;
        }
        self.successes.show(
            (observed.backups.iter())
                .filter_map(|(key, it)| Some((labels(key, it, None)?, it.taken_at?.as_second()))),
        );
        self.failures.show(observed.backup_jobs.iter().filter_map(|(key, it)| {
            let (reason, time) = it.failure?;
            Some((labels(key, it, Some(("reason", reason.name())))?, time.as_second()))
        }));
        self.missed_slots.show(observed.plans.iter().filter_map(|(key, it)| {
            Some((labels(key, it, Some(("plan", &key.name)))?, it.missed_slots?.into()))
        }));
    }
}

fn labels(key: &Key, summary: &Summary, further: Option<(&'static str, &str)>) -> Option<Labels> {
    let application = summary.application.as_ref()?;
    let pairs = [
        ("tenant", &*key.namespace),
        ("kind", &application.kind),
        ("application", &application.name),
    ];
    // A tenant writes these, and the encoder escapes nothing.
    Some(
        pairs
            .into_iter()
            .chain(further)
            .map(|(name, text)| (name, names::label_value(text)))
            .collect(),
    )
}
