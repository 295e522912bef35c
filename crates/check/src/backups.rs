//! Plans that produce no Backups, and Ready Backups that in fact failed.

use jiff::Timestamp;
use tenantry_backup::findings::{Fault, Problem, comparable, failed_but_ready, neglected_plans};
use tenantry_controller::Object;
use tenantry_findings::{Check, Finding, Place, Report, Severity, check};

use crate::list::{Listed, ListedKinds, or_skip};

pub(crate) static NO_RECENT_BACKUP: Check = check!("no-recent-backup", Unprotected);
pub(crate) static MISSED_RUNS: Check = check!("missed-runs", Unprotected);
pub(crate) static INVALID_SCHEDULE: Check = check!("invalid-schedule", Unprotected);
pub(crate) static FAILED_BACKUP: Check = check!("failed-backup", Unprotected);

pub(crate) struct BackupObjects {
    pub plans: Listed<Vec<Object>>,
    pub jobs: Listed<Vec<Object>>,
    pub backups: Listed<Vec<Object>>,
    /// In which the database operators say how each backup went.
    pub children: ListedKinds,
}

impl BackupObjects {
    pub(crate) fn check(&self, now: Timestamp, report: &mut Report) {
        let problems = [self.of_plans(now, report), self.of_backups(report)];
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
        Fault::FailedButReady => (&FAILED_BACKUP, Severity::Error, "Backup"),
    };
    let title = format!("{kind} {object}");
    let message = format!("{title}: {message}");
    Finding::new(check, severity, Place::Named(title), &object.to_string(), message)
}
