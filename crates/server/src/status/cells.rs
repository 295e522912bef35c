//! The few words that the table and the page have for each thing.

use jiff::Timestamp;
use tenantry_backup::applications::{Application, Drill, Protection};
use tenantry_findings::Severity;
use tenantry_paths::{Outcome, Standing, State as Policy};
use tenantry_reach::counted;

use super::reason::{Part, State};
use super::tenant::Tenant;

const NONE: &str = "-";

pub struct Cell {
    /// `None` if there is nothing to judge.
    pub state: Option<State>,
    pub text: String,
}

impl Cell {
    fn plain(text: impl Into<String>) -> Self {
        Self { state: None, text: text.into() }
    }

    fn of(state: State, text: impl Into<String>) -> Self {
        Self { state: Some(state), text: text.into() }
    }
}

impl Tenant {
    pub const COLUMNS: [&str; 7] =
        ["Paths", "Applications", "Backup age", "Last drill", "Metering", "Alerts", "This month"];

    /// Under [`Self::COLUMNS`].
    pub fn cells(&self, now: Timestamp) -> [Cell; 7] {
        let drills =
            self.applications.iter().filter_map(|application| application.last_drill.as_ref());
        [
            self.cell(Part::Paths, self.paths_text()),
            self.cell(Part::Applications, self.applications_text()),
            Cell::plain(self.backup_age(now)),
            drill_cell(drills.max_by_key(|drill| (!drill.restored, drill.at)), now),
            self.cell(Part::Metering, self.metering_text()),
            self.cell(Part::Alerts, self.alerts_text()),
            Cell::plain(self.month_text()),
        ]
    }

    /// A count of what was read must not pass for the whole.
    fn cell(&self, part: Part, text: Option<String>) -> Cell {
        match (self.state_of(part), text) {
            (State::Ok, None) => Cell::plain(NONE),
            (state @ (State::Ok | State::Failing), Some(text)) => Cell::of(state, text),
            (state, _) => Cell::of(state, state.to_string()),
        }
    }

    fn paths_text(&self) -> Option<String> {
        let all = Some(self.paths.len()).filter(|&all| all > 0)?;
        let broken =
            self.reasons.iter().filter(|it| (it.part, it.state) == (Part::Paths, State::Failing));
        let is_probed = self.paths.iter().all(|path| path.probe.is_some());
        Some(match broken.count() {
            0 if is_probed => format!("{all}/{all} reached"),
            0 => format!("{all}/{all} allowed"),
            broken => format!("{broken}/{all} cut off"),
        })
    }

    fn needing_backups(&self) -> impl Iterator<Item = &Application> + Clone {
        let needs =
            |it: &&Application| !matches!(it.protection, Protection::Exempt | Protection::Deleted);
        self.applications.iter().filter(needs)
    }

    fn applications_text(&self) -> Option<String> {
        let all = Some(self.needing_backups().count()).filter(|&all| all > 0)?;
        let unprotected =
            self.needing_backups().filter(|it| it.protection == Protection::Unprotected);
        let unverified = self.needing_backups().filter(|it| it.is_unverified());
        Some(match (unprotected.count(), unverified.count()) {
            (0, 0) => format!("{all}/{all} protected"),
            (0, unverified) => format!("{all}/{all} protected, {unverified} not verified"),
            (unprotected, _) => format!("{unprotected}/{all} unprotected"),
        })
    }

    /// Of the application that has gone longest without a good Backup.
    fn backup_age(&self, now: Timestamp) -> String {
        let oldest = self.needing_backups().min_by_key(|it| it.newest_good_backup);
        oldest.map_or(NONE.to_owned(), |application| backup_age(application, now))
    }

    fn metering_text(&self) -> Option<String> {
        let has_usage = self.usage.as_ref().is_some_and(|usage| !usage.summary.rows.is_empty());
        let workloads = self.metering.workloads.filter(|&count| count > 0);
        has_usage
            .then(|| "recording".to_owned())
            .or(workloads.map(|count| counted(count, "workload")))
    }

    fn alerts_text(&self) -> Option<String> {
        let rules = self.alerts.as_ref()?;
        let count = |severity| rules.findings.iter().filter(|it| it.severity == severity).count();
        Some(match (count(Severity::Error), count(Severity::Warning)) {
            (0, 0) => format!("text of {} checked", counted(rules.rules_checked, "rule")),
            (0, warnings) => counted(warnings, "warning"),
            (errors, _) => counted(errors, "error"),
        })
    }

    /// The cost, or without prices the first resource.
    pub fn month_text(&self) -> String {
        let Some(summary) = self.usage.as_ref().map(|usage| &usage.summary) else {
            return "not read".to_owned();
        };
        let at_least =
            if summary.fully_priced && summary.caveats.is_empty() { "" } else { "at least " };
        let first = summary.rows.iter().find_map(|row| Some((row.quantity.as_ref()?, row.unit)));
        match (summary.cost.as_ref().zip(summary.currency.as_ref()), first) {
            (Some((cost, currency)), _) => format!("{at_least}{cost} {currency}"),
            (None, Some((quantity, unit))) => format!("{quantity} {unit}"),
            (None, None) if summary.rows.is_empty() => "none recorded".to_owned(),
            (None, None) => "unknown".to_owned(),
        }
    }
}

pub struct ApplicationCells {
    pub protection: Cell,
    pub plans: String,
    pub backup_age: String,
    pub last_drill: Cell,
}

impl ApplicationCells {
    pub fn of(application: &Application, now: Timestamp) -> Self {
        let state = match application.protection {
            Protection::Protected => Some(State::Ok),
            Protection::Unprotected => Some(State::Failing),
            Protection::Unknown => Some(State::Unknown),
            Protection::Exempt | Protection::Deleted => None,
        };
        let is_unverified = state == Some(State::Ok) && application.is_unverified();
        let doubt = if is_unverified { ", not verified" } else { "" };
        Self {
            protection: Cell { state, text: format!("{}{doubt}", application.protection) },
            plans: if application.plans.is_empty() {
                NONE.to_owned()
            } else {
                application.plans.join(", ")
            },
            backup_age: backup_age(application, now),
            last_drill: drill_cell(application.last_drill.as_ref(), now),
        }
    }
}

/// What policy allows, and what a pod did.
pub fn path_cells(path: &Standing) -> [Cell; 2] {
    let policy = match path.policy {
        Some(Policy::Open) => Cell::of(State::Ok, "allowed"),
        Some(Policy::Opened) => Cell::of(State::Ok, "allowed, by tenantry's policy"),
        Some(Policy::Blocked) => Cell::of(State::Failing, "blocked"),
        Some(Policy::Depends) | None => Cell::of(State::Unknown, "unknown"),
    };
    let probe = match path.probe {
        Some(Outcome::Passed) => Cell::of(State::Ok, "passed"),
        Some(Outcome::Partial) => Cell::of(State::Ok, "passed, without credentials"),
        Some(Outcome::Failed) => Cell::of(State::Failing, "failed"),
        Some(Outcome::Untested) => Cell::of(State::Unknown, "untested"),
        None => Cell::plain("not probed"),
    };
    [policy, probe]
}

fn backup_age(application: &Application, now: Timestamp) -> String {
    match application.newest_good_backup {
        Some(taken) => span(now.as_second() - taken.as_second()),
        None if application.protection == Protection::Unknown => "unknown".to_owned(),
        None => "no backup".to_owned(),
    }
}

fn drill_cell(drill: Option<&Drill>, now: Timestamp) -> Cell {
    let Some(drill) = drill else { return Cell::plain(NONE) };
    let age = span(now.as_second() - drill.at.as_second());
    match drill.seconds.and_then(|seconds| seconds.try_into().ok()) {
        _ if !drill.restored => Cell::of(State::Failing, format!("failed {age} ago")),
        Some(seconds) => Cell::of(State::Ok, format!("{age} ago, took {}", span(seconds))),
        None => Cell::of(State::Ok, format!("{age} ago")),
    }
}

/// In the largest unit of which it has two, as kubectl shows an age.
fn span(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / size)
}
