//! Each application's last success and last failure. Both are read from the cluster's objects, so
//! a restart loses neither, and one that has never happened is absent, not 0.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tenantry_controller::{Counters, Gauge, Key, Metrics, Series, names};

use super::observed::{Observed, Summary};
use crate::api::job::Mode;
use crate::api::{Phase, Reason};

pub(super) struct Gauges {
    successes: RefCell<Series<3>>,
    failures: RefCell<Series<4>>,
    missed_slots: RefCell<Series<4>>,
    uncatalogued: RefCell<Series<1>>,
    jobs: Counters<3>,
    idle: Gauge,
}

impl Gauges {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let gauges = Self {
            successes: RefCell::new(metrics.series(
                "backup_last_success_timestamp_seconds",
                ["tenant", "kind", "application"],
                "When an application's newest good Backup was taken",
            )),
            failures: RefCell::new(metrics.series(
                "backup_last_failure_timestamp_seconds",
                ["tenant", "kind", "application", "reason"],
                "When an application's BackupJob last failed for a reason, of those that still exist",
            )),
            missed_slots: RefCell::new(metrics.series(
                "backup_plan_missed_slots",
                ["tenant", "kind", "application", "plan"],
                "How many of a Plan's slots have had no job since it was made",
            )),
            uncatalogued: RefCell::new(metrics.series(
                "backup_uncatalogued",
                ["tenant"],
                "How many Backups the catalogue in the bucket lacks, so that they would be lost with the cluster",
            )),
            jobs: metrics.labelled(
                "backup_jobs",
                ["mode", "result", "reason"],
                "Jobs that have ended",
            ),
            idle: metrics.register(
                "backup_idle",
                "Whether the part stands back for Cozystack's controllers, or cannot tell if they run",
            ),
        };
        gauges.idle.set(1);
        gauges
    }

    pub(super) fn count_job(&self, mode: Mode, phase: Phase, reason: Reason) {
        let result = if phase == Phase::Succeeded { "succeeded" } else { "failed" };
        self.jobs.of([mode.name(), result, reason.name()]).inc();
    }

    pub(super) fn show(&self, observed: &mut Observed) {
        self.idle.set((!observed.leases.is_clear()).into());
        if !std::mem::take(&mut observed.has_changed) {
            return;
        }
        self.successes.borrow_mut().show((observed.backups.iter()).filter_map(|(key, backup)| {
            Some((labels(key, backup)?, backup.taken_at?.as_second()))
        }));
        self.failures.borrow_mut().show(observed.backup_jobs.iter().filter_map(|(key, job)| {
            let ([tenant, kind, name], (reason, time)) = (labels(key, job)?, job.failure?);
            Some(([tenant, kind, name, reason.name().to_owned()], time.as_second()))
        }));
        let mut uncatalogued = BTreeMap::new();
        for (key, backup) in &observed.backups {
            *uncatalogued.entry([key.namespace.to_string()]).or_default() +=
                i64::from(backup.is_uncatalogued);
        }
        self.uncatalogued.borrow_mut().show(uncatalogued);
        self.missed_slots.borrow_mut().show(observed.plans.iter().filter_map(|(key, plan)| {
            let [tenant, kind, name] = labels(key, plan)?;
            Some(([tenant, kind, name, key.name.to_string()], plan.missed_slots?.into()))
        }));
    }
}

fn labels(key: &Key, summary: &Summary) -> Option<[String; 3]> {
    let application = summary.application.as_ref()?;
    // A tenant writes these, at any length.
    Some([&*key.namespace, &application.kind, &application.name].map(names::label_value))
}
