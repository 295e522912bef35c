//! When a pod got its node and when it finished, as far as its status tells.

use jiff::Timestamp;
use serde::Deserialize;
use tenantry_controller::{DecodeError, Object};
use tenantry_ledger::End;

/// 2014, before there was Kubernetes. A runtime that has lost a container reports 1970.
const EARLIEST: i64 = 1_388_534_400;
const MAX_TIMER_DELAY: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lifetime {
    pub is_scheduled: bool,
    pub started: Option<i64>,
    pub end: Option<End>,
    /// When the grace period of its deletion ends.
    pub deadline: Option<i64>,
}

impl Lifetime {
    /// The deadline, unless the pod has ended by then.
    pub(crate) fn open_deadline(self) -> Option<i64> {
        let has_ended_by = |deadline| matches!(self.end, Some(End::At(end) | End::NotBefore(end)) if end <= deadline);
        self.deadline.filter(|&deadline| !has_ended_by(deadline))
    }

    /// Deleting a pod again with a shorter grace period moves its deadline into the past, where it
    /// must not take back the time that the pod was seen to run.
    pub(crate) fn end_at_deadline(&mut self, now: i64) {
        let is_on_time = |deadline| now - deadline <= MAX_TIMER_DELAY;
        let end = |deadline| {
            if is_on_time(deadline) { End::At(deadline) } else { End::NotBefore(deadline) }
        };
        self.end = self.deadline.map(end).or(self.end);
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<Run>,
    terminated: Option<Run>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    exit_code: i64,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

pub(super) fn of(pod: &Object) -> Result<Lifetime, DecodeError> {
    let status: Status = pod.decode("status")?;
    let scheduled = status.since("PodScheduled", "True");
    let started = [scheduled, second(status.start_time)].into_iter().flatten().min();
    let node = pod.fields.get("spec").and_then(|spec| spec["nodeName"].as_str());
    let is_finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
    Ok(Lifetime {
        is_scheduled: started.is_some() || node.is_some_and(|name| !name.is_empty()),
        started,
        deadline: pod.metadata.deletion_timestamp.map(Timestamp::as_second),
        end: is_finished
            .then(|| status.end(started).map_or_else(|| End::NotBefore(status.latest()), End::At)),
    })
}

fn second(time: Option<Timestamp>) -> Option<i64> {
    time.map(Timestamp::as_second).filter(|&second| second >= EARLIEST)
}

impl Status {
    fn since(&self, condition: &str, status: &str) -> Option<i64> {
        let found = self
            .conditions
            .iter()
            .find(|found| found.r#type == condition && found.status == status);
        second(found?.last_transition_time)
    }

    fn states(&self) -> impl Iterator<Item = &State> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
            .map(|container| &container.state)
    }

    /// The last container's exit, if all are accounted for; else the pod's eviction.
    fn end(&self, started: Option<i64>) -> Option<i64> {
        let exit = |state: &State| second(state.terminated.as_ref()?.finished_at);
        let last_exit = self.states().filter_map(exit).max();
        // Those after an init container that failed never start.
        let has_failed = |container: &Container| {
            container.state.terminated.as_ref().is_some_and(|run| run.exit_code != 0)
        };
        let never_began = self.init_container_statuses.iter().any(has_failed);
        let is_accounted_for = |state: &State| {
            exit(state).is_some()
                || (never_began && state.running.is_none() && state.terminated.is_none())
        };
        if last_exit.is_some() && self.states().all(is_accounted_for) {
            return last_exit;
        }
        // Where there are containers, a pod may have been unready for days.
        let unready = self
            .since("Ready", "False")
            .filter(|&since| self.states().next().is_none() && Some(since) > started);
        self.since("DisruptionTarget", "True")
            .or(unready)
            .map(|end| end.max(last_exit.unwrap_or(end)))
    }

    fn latest(&self) -> i64 {
        let runs = self.states().flat_map(|state| state.running.iter().chain(&state.terminated));
        let times = (runs.flat_map(|run| [run.started_at, run.finished_at]))
            .chain(self.conditions.iter().map(|condition| condition.last_transition_time));
        times.filter_map(second).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn time(offset: i64) -> Timestamp {
        Timestamp::from_second(EARLIEST + offset).unwrap()
    }

    #[test]
    fn an_end_is_exact_only_where_the_status_accounts_for_it() {
        let exited =
            |code, at| json!({"state": {"terminated": {"exitCode": code, "finishedAt": time(at)}}});
        let lost = json!({"state": {"terminated": {"exitCode": 137, "finishedAt": null}}});
        let waiting = json!({"state": {"waiting": {}}});
        let since = |name, status, at| json!([{"type": name, "status": status, "lastTransitionTime": time(at)}]);
        let (at, not_before) =
            (|second| End::At(EARLIEST + second), |second| End::NotBefore(EARLIEST + second));
        let end = |init: Value, containers: Value, conditions: Value| {
            let status = json!({"phase": "Failed", "startTime": time(1), "conditions": conditions,
                "initContainerStatuses": init, "containerStatuses": containers});
            of(&Object::deserialize(json!({"status": status})).unwrap()).unwrap().end.unwrap()
        };
        let none = || json!([]);
        assert_eq!(end(json!([exited(0, 5)]), json!([exited(0, 9), exited(1, 7)]), none()), at(9));
        assert_eq!(end(json!([exited(1, 5)]), json!([waiting]), none()), at(5));
        assert_eq!(end(json!([exited(0, 5)]), json!([waiting]), none()), not_before(5));
        assert_eq!(
            end(none(), json!([exited(0, 5), lost]), since("Ready", "False", 6)),
            not_before(6)
        );
        assert_eq!(end(none(), json!([lost]), since("DisruptionTarget", "True", 600)), at(600));
        assert_eq!(end(none(), json!([exited(0, -EARLIEST)]), none()), End::NotBefore(0));
    }
}
