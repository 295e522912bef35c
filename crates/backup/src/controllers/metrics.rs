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
    bad_backups: RefCell<Series<4>>,
    broken_plans: RefCell<Series<3>>,
    due: RefCell<Series<4>>,
    failing_policies: RefCell<Series<2>>,
    queued: Gauge,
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
            bad_backups: RefCell::new(metrics.series(
                "backup_unhealthy",
                ["tenant", "kind", "application", "reason"],
                "How many of an application's Backups have lost their data, or are suspect",
            )),
            broken_plans: RefCell::new(metrics.series(
                "backup_plan_broken",
                ["tenant", "plan", "reason"],
                "1 for a Plan that cannot give a Backup",
            )),
            due: RefCell::new(metrics.series(
                "backup_due_timestamp_seconds",
                ["tenant", "kind", "application", "plan"],
                "By when a Plan's application must have a newer good Backup",
            )),
            failing_policies: RefCell::new(metrics.series(
                "backup_policy_failing",
                ["policy", "reason"],
                "1 for a BackupPolicy that is invalid, or has unprotected or overdue applications",
            )),
            queued: metrics.register("backup_queued", "Jobs and drills that wait for a slot"),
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

    pub(super) fn show(&self, observed: &mut Observed, queued: usize) {
        self.queued.set(queued.try_into().unwrap_or(i64::MAX));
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
        self.show_problems(observed);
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

    fn show_problems(&self, observed: &Observed) {
        let mut bad = BTreeMap::new();
        for (key, backup) in &observed.backups {
            if let Some((reason, [tenant, kind, name])) =
                backup.problem.and_then(|reason| Some((reason, labels(key, backup)?)))
            {
                *bad.entry([tenant, kind, name, reason.name().to_owned()]).or_default() += 1;
            }
        }
        self.bad_backups.borrow_mut().show(bad);
        self.broken_plans.borrow_mut().show(observed.plans.iter().filter_map(|(key, plan)| {
            Some(([&key.namespace, &key.name, plan.problem?.name()].map(str::to_owned), 1))
        }));
        self.failing_policies.borrow_mut().show(observed.policies.iter().filter_map(
            |(key, policy)| Some(([&key.name, policy.problem?.name()].map(str::to_owned), 1)),
        ));
        let Some(newest) = observed.newest_good() else { return };
        self.due.borrow_mut().show(observed.plans.iter().filter_map(|(key, plan)| {
            let last = newest.get(&(key.namespace.clone(), plan.application.clone()?)).copied();
            let ([tenant, kind, name], due) =
                (labels(key, plan)?, plan.deadline.as_ref()?.due(last)?);
            Some(([tenant, kind, name, key.name.to_string()], due.as_second()))
        }));
    }
}

fn labels(key: &Key, summary: &Summary) -> Option<[String; 3]> {
    let application = summary.application.as_ref()?;
    // A tenant writes these, at any length.
    Some([&*key.namespace, &application.kind, &application.name].map(names::label_value))
}
