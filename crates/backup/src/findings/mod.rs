//! What `tenantry check --cluster` can tell from listed objects, whichever controller made them.

mod protection;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::json;
use tenantry_controller::{Key, Object};

pub use self::protection::{broken_plans, lost_at_hand_over, unprotected};
use crate::api::fields::Fields;
use crate::api::job::{JOB_UID, OWNER_NAME};
use crate::api::kinds::{BACKUP_JOBS, BACKUPS, CLASSES, PLANS, POLICIES};
use crate::api::plan::{Deadline, GRACE, MAX_AGE};
use crate::api::schedule::Schedule;
use crate::api::template::render_partly;
use crate::api::{PlanSpec, Record, class, plan};
use crate::drivers::{self, Progress, StorageIn};

/// How far back slots without a job are looked for.
const HISTORY: Duration = Duration::from_hours(7 * 24);

pub fn plans() -> &'static ApiResource {
    &PLANS
}

pub fn backups() -> &'static ApiResource {
    &BACKUPS
}

pub fn backup_jobs() -> &'static ApiResource {
    &BACKUP_JOBS
}

pub fn policies() -> &'static ApiResource {
    &POLICIES
}

pub fn classes() -> &'static ApiResource {
    &CLASSES
}

fn operators_drivers() -> impl Iterator<Item = &'static dyn drivers::Driver> {
    drivers::ALL.iter().copied().filter(|driver| driver.info().uses_operator())
}

/// The kinds of strategy that name an endpoint.
pub fn strategies() -> Vec<&'static ApiResource> {
    operators_drivers().map(|driver| &**driver.info().strategies).collect()
}

/// The kinds in which database operators say how a backup went.
pub fn operators_backups() -> Vec<&'static ApiResource> {
    operators_drivers().map(|driver| &**driver.info().children).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The Plan, Backup, BackupClass or BackupPolicy.
    pub object: Key,
    pub fault: Fault,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    InvalidSchedule,
    MissedRuns,
    NoRecentBackup,
    FailedButReady,
    BrokenPlan,
    SuspendedPlan,
    Unprotected,
    UnservedClass,
    UnusableBackup,
}

/// The Plans that cannot run, have missed runs, or have no Backup since a slot of over an hour ago.
pub fn neglected_plans(
    plans: &[Object],
    jobs: &[Object],
    backups: &[Object],
    now: Timestamp,
) -> Vec<Problem> {
    let mut newest = HashMap::new();
    for backup in backups.iter().filter_map(|it| Record::of(it).ok()).filter(Record::is_good) {
        let application = &backup.spec.application_ref;
        let id =
            (backup.namespace.clone(), application.group().to_owned(), application.to_string());
        newest
            .entry(id)
            .and_modify(|it| *it = backup.spec.taken_at.max(*it))
            .or_insert(backup.spec.taken_at);
    }
    let mut jobs_by_plan: HashMap<Key, Vec<&Object>> = HashMap::new();
    for job in jobs {
        let plan = Key::new(
            job.metadata.namespace.clone(),
            job.text("/spec/planRef/name").unwrap_or_default(),
        );
        jobs_by_plan.entry(plan).or_default().push(job);
    }

    let (mut problems, settled) = (Vec::new(), now.checked_sub(GRACE).unwrap_or(now));
    for plan in plans.iter().filter(|plan| !plan::is_suspended(plan)) {
        let key = plan.metadata.key();
        let mut report =
            |fault, message| problems.push(Problem { object: key.clone(), fault, message });
        let spec = plan.decode::<PlanSpec>("spec").map_err(|error| error.to_string());
        let (schedule, spec) = match spec.and_then(|spec| Ok((Schedule::of(&spec)?, spec))) {
            Ok(both) => both,
            Err(cause) => {
                report(Fault::InvalidSchedule, format!("it never runs: {cause}"));
                continue;
            }
        };
        let own_jobs = jobs_by_plan.get(&key).map_or(&[][..], Vec::as_slice);
        if let Some(message) = missed_runs(plan, &schedule, own_jobs, settled) {
            report(Fault::MissedRuns, message);
        }
        let application = &spec.application_ref;
        let last = newest.get(&(
            key.namespace.clone(),
            application.group().to_owned(),
            application.to_string(),
        ));
        let since = last.copied().max(plan.metadata.creation_timestamp).unwrap_or(now);
        let lacking = match plan.metadata.annotation(MAX_AGE) {
            Some(age) => {
                let due = Deadline::of(plan).and_then(|deadline| deadline.due(last.copied()));
                due.filter(|due| *due < now).map(|_| format!("of the last {age}"))
            }
            None => schedule.latest(since, settled).map(|slot| format!("for the slot of {slot}")),
        };
        if let Some(lacking) = lacking {
            let last = last
                .map_or("it has none at all".to_owned(), |time| format!("the newest is of {time}"));
            report(
                Fault::NoRecentBackup,
                format!("{application} has no Ready Backup {lacking}: {last}"),
            );
        }
    }
    problems
}

fn missed_runs(
    plan: &Object,
    schedule: &Schedule,
    jobs: &[&Object],
    settled: Timestamp,
) -> Option<String> {
    if let Some(counted) = plan.condition(plan::MISSED) {
        return counted
            .text("/message")
            .filter(|_| counted["status"] == "True")
            .map(|it| format!("it {it}"));
    }
    // Cozystack keeps no count, but keeps every job. After an edit, its old slots are not known.
    let served: BTreeSet<_> =
        jobs.iter().filter_map(|it| plan::slot_of(&plan.metadata.name, it)).collect();
    let first = served.first().filter(|_| plan.metadata.generation <= Some(1))?;
    let from = settled.checked_sub(HISTORY).ok()?.max(*first);
    let missed: Vec<_> =
        schedule.between(from, settled).filter(|it| !served.contains(it)).collect();
    missed.last().map(|last| {
        format!("{} of its slots in the last week had no job, the last at {last}", missed.len())
    })
}

/// The Ready Backups whose database operator says that they failed. `children` are the objects of
/// [`operators_backups`], of any of those kinds.
pub fn failed_but_ready(backups: &[Object], children: &[Object]) -> Vec<Problem> {
    comparisons(backups, children).into_iter().flatten().collect()
}

/// How many Backups [`failed_but_ready`] can judge: those whose operator still has its object.
pub fn comparable(backups: &[Object], children: &[Object]) -> usize {
    comparisons(backups, children).len()
}

/// For each Ready Backup that has its child, what is wrong with it.
fn comparisons(backups: &[Object], children: &[Object]) -> Vec<Option<Problem>> {
    let by_name: HashMap<_, _> = backups.iter().map(|it| (it.metadata.key(), it)).collect();
    let compare = |child: &Object| {
        let driver = operators_drivers().find(|it| is_of(child, it.info().children))?;
        let stored = by_name.get(&Key::new(
            child.metadata.namespace.clone(),
            child.metadata.labels.get(OWNER_NAME)?,
        ))?;
        let backup = Record::of(stored).ok().filter(Record::is_ready)?;
        // An earlier job of the same name may have left a failed child behind.
        let names_it = backup
            .spec
            .driver_metadata
            .iter()
            .any(|(key, name)| key.ends_with("/backup-name") && *name == *child.metadata.name);
        let is_same_run = stored.metadata.labels.get(JOB_UID) == child.metadata.labels.get(JOB_UID);
        let (kind, name) = (driver.info().children, &child.metadata.name);
        (names_it && is_same_run).then(|| {
            let Progress::Failed(cause) = driver.backup_progress(child) else { return None };
            let (kind, group) = (&kind.kind, &kind.group);
            let message = format!("it is Ready, but the {kind}.{group} {name} failed: {cause}");
            Some(Problem { object: stored.metadata.key(), fault: Fault::FailedButReady, message })
        })
    };
    children.iter().filter_map(compare).collect()
}

fn is_of(object: &Object, kind: &ApiResource) -> bool {
    *object.at("/apiVersion") == *kind.api_version && *object.at("/kind") == *kind.kind
}

/// Where a strategy sends a tenant's backups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// As `Kind/name`.
    pub strategy: String,
    /// With its scheme. `None` if it cannot be told without an application.
    pub url: Option<String>,
}

/// The endpoints of a class's strategies, as rendered for a namespace. `strategies` are the objects
/// of [`strategies`]. Job and Altinity strategies name none, nor does one that writes to a volume.
pub fn destinations(class: &Object, strategies: &[Object], namespace: &str) -> Vec<Destination> {
    let destination = |entry: crate::api::Entry| {
        let driver = drivers::of(&entry.strategy_ref).ok()??;
        let StorageIn::Template(read) = driver.info().storage else { return None };
        let is_it = |it: &&Object| {
            is_of(it, driver.info().strategies) && *it.metadata.name == *entry.strategy_ref.name
        };
        let values = json!({"Application": {"metadata": {"namespace": namespace}}, "Parameters": entry.parameters});
        let template = render_partly(strategies.iter().find(is_it)?.at("/spec/template"), &values);
        Some(Destination {
            strategy: entry.strategy_ref.to_string(),
            url: read(&template)?.endpoint(),
        })
    };
    class::entries(class).into_iter().filter_map(destination).collect()
}
