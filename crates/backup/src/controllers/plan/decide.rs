//! One BackupJob for the latest slot that is due, and a count of the slots that had none.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tenantry_controller::{Key, Object, Write, names};

use crate::api::fields::{Fields, elapsed, owner};
use crate::api::job::{is_final, phase};
use crate::api::kinds::{BACKUP_JOBS, PLANS};
use crate::api::plan::{
    BACKED_UP, ERROR, MISSED, PlanState, STATE, is_suspended, job_name, slot_of,
};
use crate::api::schedule::{MAX_COUNTED_SLOTS, Schedule};
use crate::api::writes::{create, delete, patch_latest, set_status};
use crate::api::{Cause, Conditions, Phase, PlanSpec, PlanStatus, Reason, Record};

const SCHEDULED: &str = "Scheduled";
/// As in Cozystack, a new schedule begins with a slot that has only just passed.
const LOOK_BACK: Duration = Duration::from_mins(5);
/// How long a slot waits for an earlier job that no controller has taken up.
const MAX_UNSERVED_AGE: Duration = Duration::from_hours(1);
const MAX_FINISHED_JOBS: usize = 10;
/// Timers run on the monotonic clock, and slots on the wall clock.
const MAX_SLEEP: Duration = Duration::from_mins(1);

pub(super) struct Observation<'a> {
    plan: &'a Object,
    /// The Plan's own, newest first.
    jobs: Vec<Object>,
    /// The namespace's. They are needed only if there is an [`Self::unreported_job`].
    pub backups: Vec<Object>,
    /// What is wrong with its class or its application.
    pub problem: Option<Cause>,
    /// The Plan's own fixed share of the class's jitter.
    delay: Duration,
    now: Timestamp,
}

/// The writes, in the order in which they are sent.
#[derive(Default)]
pub(super) struct Decision {
    pub new_job: Option<Write>,
    pub old_jobs: Vec<Write>,
    /// To the Plan itself.
    pub updates: Vec<Write>,
    pub warning: Option<Cause>,
    pub requeue: Option<Duration>,
}

impl<'a> Observation<'a> {
    pub(super) fn new(
        plan: &'a Object,
        mut jobs: Vec<Object>,
        jitter: Duration,
        now: Timestamp,
    ) -> Self {
        let name = &*plan.metadata.name;
        jobs.retain(|job| {
            job.text("/spec/planRef/name") == Some(name) || slot_of(name, job).is_some()
        });
        jobs.sort_by_key(|job| Reverse((job.metadata.creation_timestamp, slot_of(name, job))));
        let share = u64::from_str_radix(&names::hash(&plan.metadata.key().to_string()), 16);
        let delay = share.unwrap_or(0).checked_rem(jitter.as_secs()).unwrap_or(0);
        Self {
            plan,
            jobs,
            backups: Vec::new(),
            problem: None,
            delay: Duration::from_secs(delay),
            now,
        }
    }

    /// The last finished job, if the condition `BackedUp` is not about it yet.
    pub(super) fn unreported_job(&self) -> Option<&Object> {
        let last = self.jobs.iter().find(|job| is_final(job))?;
        let reported = PlanState::of(self.plan).and_then(|state| state.last_job);
        let is_reported = reported.as_deref() == Some(&last.metadata.name);
        (!is_reported || self.plan.condition(BACKED_UP).is_none()).then_some(last)
    }

    pub(super) fn decide(&self) -> Decision {
        let spec = self.plan.decode::<PlanSpec>("spec").map_err(|error| error.to_string());
        let (schedule, spec) = match spec.and_then(|spec| Ok((Schedule::of(&spec)?, spec))) {
            Ok(both) => both,
            Err(message) => return self.blocked(Reason::InvalidSchedule.because(message)),
        };
        let mut conditions = self.conditions();
        let (mut decision, mut state) = self.schedule(&spec, &schedule, &mut conditions);
        match &self.problem {
            None => conditions.remove(ERROR),
            Some(cause) if cause.reason == Reason::ApiError => {
                conditions.set(ERROR, None, cause, self.now);
            }
            // Its jobs are still made: each waits a while for what is missing, and fails visibly.
            Some(cause) => {
                conditions.set(ERROR, Some(true), cause, self.now);
                decision.warning.get_or_insert_with(|| cause.clone());
            }
        }
        if let Some(job) = self.unreported_job() {
            self.report_job(job, &mut conditions);
            state.last_job = Some(job.metadata.name.to_string());
        }
        decision.old_jobs = self.old_jobs();
        decision.updates.extend(self.set_conditions(&conditions));
        if Some(&state) != PlanState::of(self.plan).as_ref() {
            let annotations = json!({STATE: json!(state).to_string()});
            let change =
                json!({"metadata": {"uid": self.plan.metadata.uid, "annotations": annotations}});
            // The write before this one may have changed the Plan's version.
            decision.updates.push(patch_latest(
                &PLANS,
                self.plan.metadata.key(),
                change,
                "its last slot",
            ));
        }
        decision
    }

    /// For a Plan that cannot start a job.
    pub(super) fn blocked(&self, cause: Cause) -> Decision {
        let mut conditions = self.conditions();
        if cause.reason == Reason::InvalidSchedule {
            conditions.set(ERROR, Some(true), &cause, self.now);
        }
        conditions.set(SCHEDULED, Some(false), &cause, self.now);
        let updates = Vec::from_iter(self.set_conditions(&conditions));
        Decision { updates, warning: Some(cause), ..Decision::default() }
    }

    /// A Plan that cannot give a Backup says that, and not when it runs next.
    fn set_scheduled(&self, conditions: &mut Conditions, holds: bool, cause: &Cause) {
        let problem = self.problem.as_ref().filter(|problem| problem.reason != Reason::ApiError);
        conditions.set(
            SCHEDULED,
            Some(holds && problem.is_none()),
            problem.unwrap_or(cause),
            self.now,
        );
    }

    fn conditions(&self) -> Conditions {
        self.plan.decode::<PlanStatus>("status").unwrap_or_default().conditions
    }

    fn set_conditions(&self, conditions: &Conditions) -> Option<Write> {
        (*conditions != self.conditions()).then(|| {
            set_status(&PLANS, self.plan, &json!({"conditions": conditions}), "its schedule")
        })
    }

    fn schedule(
        &self,
        spec: &PlanSpec,
        schedule: &Schedule,
        conditions: &mut Conditions,
    ) -> (Decision, PlanState) {
        let name = &*self.plan.metadata.name;
        let served: BTreeSet<_> = self.jobs.iter().filter_map(|job| slot_of(name, job)).collect();
        let now = self.now.checked_sub(self.delay).unwrap_or(self.now);
        let (mut state, counted_from) = self.state(spec, &served, now);
        let mut decision = Decision { requeue: Some(MAX_SLEEP), ..Decision::default() };

        if is_suspended(self.plan) {
            // Slots that pass meanwhile are neither run later nor missed.
            state.through = schedule.latest(state.through, now).unwrap_or(state.through);
            let cause = Reason::Suspended.because("it is suspended: run `tenantry backup resume`");
            self.set_scheduled(conditions, false, &cause);
            return (decision, state);
        }
        if let Some(due) = schedule.latest(state.through, now) {
            if !served.contains(&due) {
                if let Some(running) = self.jobs.iter().find(|job| self.is_running(job)) {
                    let running = &running.metadata.name;
                    let message = format!("the slot of {due} waits for the BackupJob {running}");
                    self.set_scheduled(
                        conditions,
                        false,
                        &Reason::EarlierJobRunning.because(message),
                    );
                    return (decision, state);
                }
                decision.new_job = Some(self.new_job(spec, due));
            }
            let slots = schedule.between(state.through.max(counted_from), due);
            let missed = slots.filter(|slot| *slot < due && !served.contains(slot)).count();
            state.missed = state.missed.saturating_add(missed.try_into().unwrap_or(u32::MAX));
            state.through = due;
            let cause = missed_slots(missed, due);
            conditions.set(MISSED, Some(missed > 0), &cause, self.now);
            decision.warning = (missed > 0).then_some(cause);
        }
        let mut message = "there is no further slot".to_owned();
        if let Some(next) = schedule.after(now).and_then(|slot| slot.checked_add(self.delay).ok()) {
            message = format!("the next run is at {next}");
            decision.requeue = Some(elapsed(self.now, next).min(MAX_SLEEP));
        }
        self.set_scheduled(conditions, true, &Reason::Scheduled.because(message));
        (decision, state)
    }

    /// The state to go on from, and the time from which slots count as missed. Slots from before the
    /// Plan or its expression existed may be run, but were not missed.
    fn state(
        &self,
        spec: &PlanSpec,
        served: &BTreeSet<Timestamp>,
        now: Timestamp,
    ) -> (PlanState, Timestamp) {
        let created = self.plan.metadata.creation_timestamp.unwrap_or(self.now);
        let just_before = |time: Timestamp| time.checked_sub(LOOK_BACK).unwrap_or(time);
        let cron = spec.schedule.cron.clone();
        match PlanState::of(self.plan).filter(|state| state.through <= self.now) {
            Some(state) if state.cron == cron => (state, created),
            Some(state) => {
                (PlanState { cron, through: state.through.max(just_before(now)), ..state }, now)
            }
            None => {
                let last = served.range(..=now).next_back().copied();
                let through = last.unwrap_or(just_before(created));
                (PlanState { cron, through, ..PlanState::default() }, last.unwrap_or(created))
            }
        }
    }

    fn is_running(&self, job: &Object) -> bool {
        let age = elapsed(job.metadata.creation_timestamp.unwrap_or(self.now), self.now);
        !is_final(job) && (phase(job).is_some() || age <= MAX_UNSERVED_AGE)
    }

    fn new_job(&self, spec: &PlanSpec, slot: Timestamp) -> Write {
        let plan = &self.plan.metadata;
        let body = json!({
            "metadata": {"ownerReferences": owner(&PLANS, plan)},
            "spec": {
                "applicationRef": spec.application_ref.with_group(),
                "backupClassName": spec.backup_class_name,
                "planRef": {"name": plan.name},
            },
        });
        let key = Key::new(plan.namespace.clone(), job_name(&plan.name, slot));
        create(&BACKUP_JOBS, &key, &body, &format!("the slot of {slot}"))
    }

    /// Says how a job ended, and when the Plan's newest good Backup was taken.
    fn report_job(&self, job: &Object, conditions: &mut Conditions) {
        let is_own =
            |backup: &&Object| backup.text("/spec/planRef/name") == Some(&self.plan.metadata.name);
        let own = self.backups.iter().filter(is_own).filter_map(|backup| Record::of(backup).ok());
        let newest = match own.filter(Record::is_good).map(|backup| backup.spec.taken_at).max() {
            Some(time) => format!("the newest Backup is of {time}"),
            None => "there is no Backup".to_owned(),
        };
        let has_succeeded = phase(job) == Some(Phase::Succeeded);
        let (reason, verb) = if has_succeeded {
            (Reason::BackupCompleted, "succeeded")
        } else {
            (Reason::BackupFailed, "failed")
        };
        let cause = reason.because(format!("the BackupJob {} {verb}; {newest}", job.metadata.name));
        conditions.set(BACKED_UP, Some(has_succeeded), &cause, self.now);
    }

    /// A few at a time, since each deletion brings another reconcile. Their Backups stay.
    fn old_jobs(&self) -> Vec<Write> {
        let is_own = |job: &&Object| {
            job.metadata.owner_references.iter().any(|owner| *owner.uid == *self.plan.metadata.uid)
        };
        let finished = self.jobs.iter().filter(|job| is_final(job)).filter(is_own);
        let old = finished.skip(MAX_FINISHED_JOBS).take(MAX_FINISHED_JOBS);
        old.map(|job| delete(&BACKUP_JOBS, job, "its Plan has ten newer ones")).collect()
    }
}

fn missed_slots(missed: usize, due: Timestamp) -> Cause {
    if missed == 0 {
        return Reason::NoneMissed.because("no slot was missed before the latest run");
    }
    let at_least = if missed + 1 >= MAX_COUNTED_SLOTS { "at least " } else { "" };
    Reason::MissedSlots.because(format!(
        "missed {at_least}{missed} before the slot of {due}, which stands in for them"
    ))
}
