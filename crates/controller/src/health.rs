//! What `/healthz` and `/readyz` answer from.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A controller whose loop has not turned for this long is stuck.
const STALL_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Everything that readiness waits for, with what is wrong while it is not ready.
    checks: Vec<(&'static str, Option<&'static str>)>,
    beats: BTreeMap<&'static str, Instant>,
}

/// One thing that readiness waits for.
pub struct Check {
    health: Health,
    index: usize,
}

/// A controller's sign of life.
pub struct Heartbeat {
    health: Health,
    part: &'static str,
}

impl Health {
    /// From now on the operator is alive only while `part` beats at least once a minute.
    pub fn heartbeat(&self, part: &'static str) -> Heartbeat {
        let heartbeat = Heartbeat { health: self.clone(), part };
        heartbeat.beat();
        heartbeat
    }

    /// Parts that the fence has paused cannot beat, and are not stuck.
    pub(crate) fn reset_heartbeats(&self) {
        self.state().beats.values_mut().for_each(|beat| *beat = Instant::now());
    }

    /// From now on the operator is ready only while this check has no problem.
    pub fn check(&self, name: &'static str) -> Check {
        let mut state = self.state();
        state.checks.push((name, Some("not listed yet")));
        Check { health: self.clone(), index: state.checks.len() - 1 }
    }

    /// Why the operator is not ready, a line each.
    pub(crate) fn unready(&self) -> Vec<String> {
        let state = self.state();
        if state.beats.is_empty() {
            return vec!["starting".to_owned()];
        }
        let checks = state.checks.iter();
        checks.filter_map(|(name, problem)| problem.map(|why| format!("{name}: {why}"))).collect()
    }

    /// Why the operator needs a restart, a line each.
    pub(crate) fn stalled(&self, now: Instant) -> Vec<String> {
        let state = self.state();
        let stalled =
            state.beats.iter().filter(|&(_, &beat)| now.duration_since(beat) > STALL_TIMEOUT);
        stalled.map(|(part, _)| format!("{part}: stalled")).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Check {
    pub fn set(&self, problem: Option<&'static str>) {
        self.health.state().checks[self.index].1 = problem;
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        self.health.state().beats.insert(self.part, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_only_once_a_part_runs_and_every_check_passes() {
        let health = Health::default();
        assert_eq!(health.unready(), ["starting"]);
        let pods = health.check("pods");
        let _meter = health.heartbeat("meter");
        assert_eq!(health.unready(), ["pods: not listed yet"]);
        pods.set(None);
        assert!(health.unready().is_empty());
    }

    #[test]
    fn a_part_that_stops_beating_is_stalled() {
        let health = Health::default();
        let _meter = health.heartbeat("meter");
        assert!(health.stalled(Instant::now()).is_empty());
        assert_eq!(health.stalled(Instant::now() + 2 * STALL_TIMEOUT), ["meter: stalled"]);

        let reset = Instant::now();
        health.reset_heartbeats();
        assert!(health.stalled(reset + STALL_TIMEOUT).is_empty());
    }
}
