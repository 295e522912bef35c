//! A Plan: one BackupJob for the latest slot that is due, and a count of those that had none.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::{Key, Object, names};

use crate::api::{Conditions, PlanSpec, PlanStatus};
use crate::class::{self, Tuning};
use crate::fields::{Fields, manifest, owner};
use crate::jobs::is_final;
use crate::kinds::{BACKUP_JOBS, BACKUPS, PLANS};
use crate::pass::{Effect, Flow, Halt, Pass, create, delete, patch, set_status};
use crate::reason::Reason;
use crate::record::Record;
use crate::schedule::{MOST_COUNTED, Schedule};

/// Cozystack's status has no field for it.
const STATE: &str = "tenantry.io/schedule";
pub(crate) const MISSED: &str = "MissedSlots";
/// As in Cozystack, a new schedule begins with a slot that has only just passed.
const LOOK_BACK: Duration = Duration::from_mins(5);
const ABANDONED: Duration = Duration::from_hours(1);
const FINISHED_JOBS_KEPT: usize = 10;
/// Timers run on another clock than slots do.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct State {
    cron: Option<String>,
    /// Every slot up to this one has had its job, or has been counted.
    through: Timestamp,
    /// In all, since the Plan was made.
    pub missed: u32,
}

impl State {
    pub(crate) fn of(plan: &Object) -> Option<Self> {
        serde_json::from_str(plan.metadata.annotation(STATE)?).ok()
    }
}

/// Cozystack's name, wherever that fits into a label.
pub(crate) fn job_name(plan: &str, slot: Timestamp) -> String {
    format!("{}-{}", names::fit(plan, 54), slot.as_second() / 60)
}

pub(crate) fn slot_of(plan: &str, job: &Object) -> Option<Timestamp> {
    let minutes: i64 = job.metadata.name.rsplit_once('-')?.1.parse().ok()?;
    let slot = Timestamp::from_second(minutes.checked_mul(60)?).ok()?;
    (*job.metadata.name == job_name(plan, slot)).then_some(slot)
}

pub(crate) fn decide(pass: &Pass<'_>, key: &Key) -> Flow<()> {
    let plan = pass.get(&PLANS, key)?;
    let Some(plan) = plan.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
        return Ok(());
    };
    let before: PlanStatus = plan.decode("status").unwrap_or_default();
    let mut conditions = before.conditions.clone();
    let spec = plan.decode::<PlanSpec>("spec").map_err(|error| error.to_string());
    let state = match (spec.and_then(|spec| Ok((Schedule::of(&spec)?, spec))), &pass.refusal) {
        // The slot stays due, and is counted as missed if a later one comes first.
        (Ok(_), Some(refusal)) => {
            let why = Reason::ChildRefused.because(refusal.message());
            conditions.set("Scheduled", Some(false), &why, pass.now);
            pass.report(&PLANS, &plan, &why);
            None
        }
        (Ok((schedule, spec)), None) => {
            conditions.remove("Error");
            Some(advance(pass, &plan, &spec, &schedule, &mut conditions)?)
        }
        (Err(cause), _) => {
            let why = Reason::InvalidSchedule.because(cause);
            conditions.set("Error", Some(true), &why, pass.now);
            conditions.set("Scheduled", Some(false), &why, pass.now);
            pass.report(&PLANS, &plan, &why);
            None
        }
    };
    if conditions != before.conditions {
        pass.write(set_status(&PLANS, &plan, &json!({"conditions": conditions}), "its schedule"));
    }
    if let Some(state) = state.filter(|it| Some(it) != State::of(&plan).as_ref()) {
        let mut write = patch(&PLANS, &plan, json!({}), "its last slot");
        // With no version, which the write before may have changed.
        write.action = tenantry_controller::Action::Merge(
            json!({"metadata": {"uid": plan.metadata.uid, "annotations": {STATE: json!(state).to_string()}}}),
        );
        pass.write(write);
    }
    Ok(())
}

fn advance(
    pass: &Pass<'_>,
    plan: &Object,
    spec: &PlanSpec,
    schedule: &Schedule,
    conditions: &mut Conditions,
) -> Flow<State> {
    let (name, created) =
        (&*plan.metadata.name, plan.metadata.creation_timestamp.unwrap_or(pass.now));
    let mut jobs = pass.list(&BACKUP_JOBS, &plan.metadata.namespace, "")?;
    jobs.retain(|it| it.text("/spec/planRef/name") == Some(name) || slot_of(name, it).is_some());
    jobs.sort_by_key(|it| std::cmp::Reverse((it.metadata.creation_timestamp, slot_of(name, it))));
    let served: BTreeSet<_> = jobs.iter().filter_map(|it| slot_of(name, it)).collect();
    let delay = delay(pass, plan, spec)?;
    let now = pass.now.checked_sub(delay).unwrap_or(pass.now);

    let lately = |time: Timestamp| time.checked_sub(LOOK_BACK).unwrap_or(time);
    let cron = spec.schedule.cron.clone();
    // Slots from before the Plan or its expression existed may be run, but were not missed.
    let (mut state, counted_from) = match State::of(plan).filter(|it| it.through <= pass.now) {
        Some(state) if state.cron == cron => (state, created),
        Some(state) => (State { cron, through: state.through.max(lately(now)), ..state }, now),
        None => match served.range(..=now).next_back() {
            Some(&through) => (State { cron, through, missed: 0 }, through),
            None => (State { cron, through: lately(created), missed: 0 }, created),
        },
    };

    let due = schedule.latest(state.through, now);
    // Every job that a controller has taken up has a deadline. This is that of the others.
    let is_abandoned = |job: &Object| {
        job.text("/status/phase").is_none()
            && job.metadata.creation_timestamp.is_some_and(|it| pass.since(it) > ABANDONED)
    };
    let running =
        jobs.iter().find(|it| !is_final(it) && !is_abandoned(it) && slot_of(name, it) != due);
    match (due, running) {
        (Some(due), Some(running)) if !served.contains(&due) => {
            let message =
                format!("the slot of {due} waits for the BackupJob {}", running.metadata.name);
            conditions.set(
                "Scheduled",
                Some(false),
                &Reason::EarlierJobRunning.because(message),
                pass.now,
            );
            pass.again(LONGEST_SLEEP);
        }
        (due, _) => {
            if let Some(due) = due {
                let slots = schedule.between(state.through.max(counted_from), due);
                let missed = slots.filter(|it| *it < due && !served.contains(it)).count();
                state.missed = state.missed.saturating_add(missed.try_into().unwrap_or(u32::MAX));
                state.through = due;
                note_missed(pass, plan, missed, due, conditions);
                if !served.contains(&due) {
                    start(pass, plan, spec, due);
                }
            }
            let next = schedule.after(now).and_then(|it| it.checked_add(delay).ok());
            let message = next.map_or("there is no further slot".to_owned(), |it| {
                format!("the next run is at {it}")
            });
            conditions.set("Scheduled", Some(true), &Reason::Scheduled.because(message), pass.now);
            let wait = next.and_then(|it| it.duration_since(pass.now).try_into().ok());
            pass.again(wait.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP));
        }
    }
    look_back(pass, plan, &jobs, conditions)?;
    Ok(state)
}

/// The class's jitter, as the same share of it for a Plan every time.
fn delay(pass: &Pass<'_>, plan: &Object, spec: &PlanSpec) -> Flow<Duration> {
    let entry = class::entry(pass, &spec.backup_class_name, &spec.application_ref);
    let jitter = match entry.and_then(|it| Tuning::of(&it.parameters)) {
        Ok(tuning) => tuning.jitter.as_secs(),
        Err(ask @ Halt::Ask(_)) => return Err(ask),
        Err(Halt::Wait(why)) if why.reason == Reason::ApiError => return Err(Halt::Wait(why)),
        // The job will say what is wrong with the class.
        Err(_) => 0,
    };
    let share =
        u64::from_str_radix(&names::hash(&plan.metadata.key().to_string()), 16).unwrap_or(0);
    Ok(Duration::from_secs(share.checked_rem(jitter).unwrap_or(0)))
}

fn start(pass: &Pass<'_>, plan: &Object, spec: &PlanSpec, slot: Timestamp) {
    let key = Key::new(plan.metadata.namespace.clone(), job_name(&plan.metadata.name, slot));
    let body = json!({
        "metadata": {"ownerReferences": owner(&PLANS, plan)},
        "spec": {
            "applicationRef": spec.application_ref.spelt_out(),
            "backupClassName": spec.backup_class_name,
            "planRef": {"name": plan.metadata.name},
        },
    });
    pass.write(create(
        &BACKUP_JOBS,
        key.clone(),
        manifest(&BACKUP_JOBS, &key, &body),
        &format!("the slot of {slot}"),
    ));
}

fn note_missed(
    pass: &Pass<'_>,
    plan: &Object,
    missed: usize,
    due: Timestamp,
    conditions: &mut Conditions,
) {
    let at_least = if missed + 1 >= MOST_COUNTED { "at least " } else { "" };
    let why = match missed {
        0 => Reason::NoneMissed.because("no slot was missed before the latest run"),
        _ => Reason::MissedSlots.because(format!(
            "missed {at_least}{missed} before the slot of {due}, which stands in for them"
        )),
    };
    conditions.set(MISSED, Some(missed > 0), &why, pass.now);
    if missed > 0 {
        pass.report(&PLANS, plan, &why);
    }
}

/// Says how the last job ended and when one last succeeded, and deletes old ones. Their Backups stay.
fn look_back(
    pass: &Pass<'_>,
    plan: &Object,
    jobs: &[Rc<Object>],
    conditions: &mut Conditions,
) -> Flow<()> {
    let finished: Vec<_> = jobs.iter().filter(|it| is_final(it)).collect();
    let Some(last) = finished.first() else { return Ok(()) };
    let name = &last.metadata.name;
    let head = format!("the BackupJob {name} ");
    if !conditions.get("BackedUp").is_some_and(|it| it.message.starts_with(&head)) {
        let backups = pass.list(&BACKUPS, &plan.metadata.namespace, "")?;
        let own =
            backups.iter().filter(|it| it.text("/spec/planRef/name") == Some(&plan.metadata.name));
        let newest = own
            .filter_map(|it| Record::of(it).ok())
            .filter(Record::is_good)
            .map(|it| it.spec.taken_at)
            .max();
        let newest = newest
            .map_or("there is no Backup".to_owned(), |it| format!("the newest Backup is of {it}"));
        let has_succeeded = last.at("/status/phase") == "Succeeded";
        let (reason, verb) = if has_succeeded {
            (Reason::BackupCompleted, "succeeded")
        } else {
            (Reason::BackupFailed, "failed")
        };
        let why = reason.because(format!("{head}{verb}; {newest}"));
        conditions.set("BackedUp", Some(has_succeeded), &why, pass.now);
    }
    let is_own = |job: &&&Rc<Object>| {
        job.metadata.owner_references.iter().any(|it| *it.uid == *plan.metadata.uid)
    };
    // A few at a time: each deletion brings another pass.
    for old in finished.iter().filter(is_own).skip(FINISHED_JOBS_KEPT).take(FINISHED_JOBS_KEPT) {
        pass.effect(Effect::Attempt(delete(&BACKUP_JOBS, old, "its Plan has ten newer ones")));
    }
    Ok(())
}
