use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use tenantry_controller::{Action, names};

use super::decide::Observation;
use crate::api::fields::{Fields, merged};
use crate::api::job::{Mode, batch_name, child_name};
use crate::api::plan::{MISSED, PlanState, job_name, slot_of};
use crate::samples::{self, january, named, object};

/// One Plan and its jobs.
struct World {
    plan: Value,
    jitter: Duration,
    jobs: Vec<Value>,
}

impl World {
    fn new(cron: &str) -> Self {
        Self { plan: samples::plan("nightly", cron), jitter: Duration::ZERO, jobs: Vec::new() }
    }

    /// One reconcile, of which only the first `writes` happen. Returns how many it wanted.
    fn reconcile(&mut self, now: Timestamp, writes: usize) -> usize {
        let (plan, jobs) = (object(&self.plan), self.jobs.iter().map(object).collect());
        let decision = Observation::new(&plan, jobs, self.jitter, now).decide();
        let wanted =
            [Vec::from_iter(decision.new_job), decision.old_jobs, decision.updates].concat();
        for write in wanted.iter().take(writes) {
            let is_written = |job: &Value| job["metadata"]["name"] == *write.key.name;
            match &write.action {
                Action::Create(job) => {
                    assert!(!self.jobs.iter().any(is_written), "{write:?} again");
                    self.jobs.push(merged(
                        job.clone(),
                        &json!({"metadata": {"creationTimestamp": now}}),
                    ));
                }
                Action::Delete { .. } => self.jobs.retain(|job| !is_written(job)),
                Action::Merge(patch) | Action::MergeStatus(patch) | Action::Replace(patch) => {
                    self.plan = merged(self.plan.take(), patch);
                }
            }
        }
        wanted.len()
    }

    /// Reconciles until nothing is written, and returns the slots of the jobs, as `02T03:00`.
    fn at(&mut self, time: &str) -> Vec<String> {
        assert!((0..4).any(|_| self.reconcile(january(time), usize::MAX) == 0), "it never settles");
        let slots = self.jobs.iter().map(|job| slot_of("nightly", &object(job)).unwrap());
        slots.map(|slot| slot.strftime("%dT%H:%M").to_string()).collect()
    }

    fn jobs_are(&mut self, phase: &str) {
        self.jobs.iter_mut().for_each(|job| job["status"] = json!({"phase": phase}));
    }

    fn missed(&self) -> u32 {
        PlanState::of(&object(&self.plan)).unwrap().missed
    }

    fn reason(&self, condition: &str) -> &str {
        self.plan
            .condition(condition)
            .and_then(|condition| condition.text("/reason"))
            .unwrap_or("none")
    }
}

/// cloudnative-pg#7623: about 380 backups at once.
#[test]
fn two_weeks_away_give_one_run_and_a_count() {
    let mut world = World::new("30 * * * *");
    assert_eq!(world.at("01T00:29"), [""; 0]);
    assert_eq!(world.at("01T00:30"), ["01T00:30"]);
    world.jobs_are("Succeeded");
    assert_eq!(world.at("15T00:45"), ["01T00:30", "15T00:30"]);
    assert_eq!((world.missed(), world.reason(MISSED)), (14 * 24 - 1, "MissedSlots"));
    world.jobs_are("Failed");
    assert_eq!(world.at("15T01:30").len(), 3);
    assert_eq!((world.missed(), world.reason(MISSED)), (14 * 24 - 1, "NoneMissed"));
    assert_eq!(world.reason("BackedUp"), "BackupFailed");
}

/// cloudnative-pg#10562: the scheduler met its own object, and never ran again.
#[test]
fn whichever_answer_is_lost_a_slot_runs_once_and_so_does_the_next() {
    for writes in 0..3 {
        let mut world = World::new("@daily");
        world.at("01T00:00");
        world.jobs_are("Succeeded");
        assert_eq!(world.reconcile(january("04T00:00"), writes), 3);
        assert_eq!(world.at("04T00:01"), ["01T00:00", "04T00:00"]);
        world.jobs_are("Succeeded");
        assert_eq!(world.at("05T00:00"), ["01T00:00", "04T00:00", "05T00:00"]);
        assert_eq!(world.missed(), 2);
    }
}

#[test]
fn a_slot_waits_for_the_earlier_job_unless_nobody_took_that_up() {
    let mut world = World::new("*/10 * * * *");
    world.at("01T00:00");
    world.jobs_are("Running");
    assert_eq!(world.at("01T02:05"), ["01T00:00"]);
    assert_eq!(world.reason("Scheduled"), "EarlierJobRunning");
    world.jobs_are("Succeeded");
    assert_eq!(world.at("01T02:06"), ["01T00:00", "01T02:00"]);
    assert_eq!(world.missed(), 11);
    assert_eq!((world.at("01T03:00").len(), world.at("01T03:10").len()), (2, 3));
}

#[test]
fn a_new_expression_has_missed_nothing_and_a_bad_one_says_so() {
    let mut world = World::new("0 0 1 6 *");
    world.at("01T00:00");
    world.plan["spec"]["schedule"]["cron"] = json!("every night");
    assert_eq!((world.at("20T00:00").len(), world.reason("Error")), (0, "InvalidSchedule"));
    world.plan["spec"]["schedule"]["cron"] = json!("* * * * *");
    assert_eq!(world.at("20T00:01"), ["20T00:01"]);
    assert_eq!((world.missed(), world.reason("Error")), (0, "none"));
}

#[test]
fn it_goes_on_from_cozystacks_last_job() {
    let mut world = World::new("@daily");
    let job = |time| {
        named(&job_name("nightly", january(time)), &json!({"status": {"phase": "Succeeded"}}))
    };
    world.jobs = vec![job("02T00:00"), job("09T00:00")];
    assert_eq!((world.at("09T12:00").len(), world.missed()), (2, 0));
}

#[test]
fn old_jobs_go_and_a_deleted_one_is_not_made_again() {
    let mut world = World::new("@daily");
    for day in 1..=15 {
        world.at(&format!("{day:02}T00:00"));
        world.jobs_are("Succeeded");
    }
    assert_eq!(world.at("15T01:00")[0], "06T00:00");
    world.jobs.clear();
    assert_eq!(world.at("15T02:00"), [""; 0]);
}

#[test]
fn jitter_delays_a_run_and_keeps_its_slot() {
    let mut world = World::new("0 2 * * *");
    world.jitter = Duration::from_hours(1);
    assert_eq!(world.at("01T02:00"), [""; 0]);
    assert_eq!(world.at("01T03:00"), ["01T02:00"]);
}

proptest! {
    #![proptest_config(tenantry_testbed::seeded())]

    /// k8up#862: stacked suffixes passed 63 characters.
    #[test]
    fn any_plan_gives_legal_and_distinct_names(stem in "([a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?\\.){0,8}[a-z0-9]") {
        let mut all = BTreeSet::new();
        for (plan, time) in [("a", "01T00:00"), ("a", "01T00:01"), ("b", "01T00:00")] {
            let job = job_name(&format!("{stem}{plan}"), january(time));
            let (batch, child) = (batch_name(&job, Mode::Restore), child_name(&job, &job));
            // With the longest endings that the database operators add.
            for name in [job, batch, format!("{child}-backup-agents")] {
                prop_assert!(names::is_object_name(&name) && name.len() <= 63, "{name}");
                prop_assert!(all.insert(name));
            }
        }
    }
}
