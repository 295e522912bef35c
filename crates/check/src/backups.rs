//! Plans that produce no Backups, and Ready Backups that in fact failed.

use jiff::Timestamp;
use tenantry_backup::findings::{
    Fault, Problem, broken_plans, comparable, failed_but_ready, lost_at_hand_over, neglected_plans,
    unprotected,
};
use tenantry_controller::Object;
use tenantry_findings::{Check, Finding, Place, Report, Severity, check};

use crate::list::{Listed, ListedKinds, or_skip, skip};

pub(crate) static NO_RECENT_BACKUP: Check = check!("no-recent-backup", Unprotected);
pub(crate) static MISSED_RUNS: Check = check!("missed-runs", Unprotected);
pub(crate) static INVALID_SCHEDULE: Check = check!("invalid-schedule", Unprotected);
pub(crate) static FAILED_BACKUP: Check = check!("failed-backup", Unprotected);
pub(crate) static BROKEN_PLAN: Check = check!("broken-plan", Unprotected);
pub(crate) static UNPROTECTED_APPLICATION: Check = check!("unprotected-application", Unprotected);
pub(crate) static LOST_AT_HAND_OVER: Check = check!("lost-at-hand-over", Unprotected);

pub(crate) struct BackupObjects {
    pub classes: Listed<Vec<Object>>,
    pub policies: Listed<Vec<Object>>,
    pub plans: Listed<Vec<Object>>,
    pub jobs: Listed<Vec<Object>>,
    pub backups: Listed<Vec<Object>>,
    /// In which the database operators say how each backup went.
    pub children: ListedKinds,
}

impl BackupObjects {
    pub(crate) fn check(&self, now: Timestamp, report: &mut Report) {
        let problems = [
            self.of_plans(now, report),
            self.of_backups(report),
            self.of_classes(report),
            self.of_policies(report),
        ];
        report.findings.extend(problems.into_iter().flatten().flatten().map(finding));
    }

    fn of_plans(&self, now: Timestamp, report: &mut Report) -> Option<Vec<Problem>> {
        let plans = or_skip(self.plans.as_ref(), "Plans", report)?;
        if plans.is_empty() {
            report.coverage.notes.push("There is no backup Plan.".to_owned());
            return None;
        }
        // Without either, every Plan would look neglected.
        let jobs = or_skip(self.jobs.as_ref(), "Plans", report)?;
        let backups = or_skip(self.backups.as_ref(), "Plans", report)?;
        report.count_checked("plans", plans.len());
        Some(neglected_plans(plans, jobs, backups, now))
    }

    fn of_classes(&self, report: &mut Report) -> Option<Vec<Problem>> {
        let classes = or_skip(self.classes.as_ref(), "BackupClasses", report)?;
        let [plans, backups] =
            [&self.plans, &self.backups].map(|listed| listed.as_deref().unwrap_or_default());
        Some([broken_plans(plans, classes), lost_at_hand_over(classes, backups)].concat())
    }

    fn of_policies(&self, report: &mut Report) -> Option<Vec<Problem>> {
        let mut problems = Vec::new();
        for policy in or_skip(self.policies.as_ref(), "BackupPolicies", report)? {
            match unprotected(policy) {
                Ok(found) => problems.extend(found),
                Err(cause) => {
                    skip(&format!("BackupPolicy {}", policy.metadata.name), cause, report);
                }
            }
        }
        Some(problems)
    }

    fn of_backups(&self, report: &mut Report) -> Option<Vec<Problem>> {
        let backups = or_skip(self.backups.as_ref(), "Backups", report)?;
        if backups.is_empty() {
            return None;
        }
        let children = self.children.or_skip("Backups", report);
        let compared = comparable(backups, children);
        report.count_checked("backups", compared);
        report.coverage.notes.push(format!(
            "{compared} of {} Backups are Ready and have a database operator's object to compare with. No data was read; `tenantry backup verify` does that.",
            backups.len()
        ));
        Some(failed_but_ready(backups, children))
    }
}

fn finding(Problem { object, fault, message }: Problem) -> Finding {
    let (check, severity, kind) = match fault {
        Fault::InvalidSchedule => (&INVALID_SCHEDULE, Severity::Error, "Plan"),
        Fault::MissedRuns => (&MISSED_RUNS, Severity::Warning, "Plan"),
        Fault::NoRecentBackup => (&NO_RECENT_BACKUP, Severity::Error, "Plan"),
        Fault::BrokenPlan => (&BROKEN_PLAN, Severity::Error, "Plan"),
        Fault::SuspendedPlan => (&BROKEN_PLAN, Severity::Warning, "Plan"),
        Fault::Unprotected => (&UNPROTECTED_APPLICATION, Severity::Error, "BackupPolicy"),
        Fault::UnservedClass => (&LOST_AT_HAND_OVER, Severity::Error, "BackupClass"),
        Fault::UnusableBackup => (&LOST_AT_HAND_OVER, Severity::Warning, "Backup"),
        Fault::FailedButReady => (&FAILED_BACKUP, Severity::Error, "Backup"),
    };
    let title = format!("{kind} {object}");
    let message = format!("{title}: {message}");
    Finding::new(check, severity, Place::Named(title), &object.to_string(), message)
}
