//! Which tenant is probed when, and what has come of it. It reads no clock and does no I/O.
//!
//! Results are kept in memory only. After a restart every tenant is untested until its turn.

pub(super) mod job;
pub(super) mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenantry_agent::probe::Finding;
use tenantry_controller::{Backoff, Key, Subject, names};

use self::job::{DEADLINE, Start};
use super::plan::Plan;
use crate::api::Probe;
use crate::service::Service;
use crate::survey::{Outcome, Probed, Trial};

/// Between the starts of two probes of one tenant, whoever asks.
const GAP: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(30);
/// Routine probes leave room, so that those which somebody waits for do not queue behind them.
const ROUTINE_AT_ONCE: usize = 8;
const AT_ONCE: usize = 32;

/// Somebody's wish for a probe that began no earlier than `since`.
pub(super) struct Wish {
    pub service: String,
    pub namespace: String,
    pub since: Timestamp,
}

/// By SharedService: the spec that was probed, and each tenant's results.
pub(super) type Results = BTreeMap<Arc<str>, (Arc<Service>, BTreeMap<String, Arc<Probed>>)>;

#[derive(Default)]
pub(super) struct Probes {
    services: BTreeMap<Arc<str>, Schedule>,
}

struct Schedule {
    service: Arc<Service>,
    probe: Probe,
    owner: Subject,
    tenants: BTreeMap<String, Record>,
}

#[derive(Default)]
struct Record {
    /// The endpoints that policy does not block, by their place in the spec.
    targets: Vec<usize>,
    probed: Option<Arc<Probed>>,
    last_begun: Timestamp,
    /// Probes in a row that found a fault, or told nothing.
    setbacks: u32,
    /// Somebody has asked since the last probe began.
    is_wished: bool,
    wished_since: Timestamp,
    running: Option<Run>,
}

struct Run {
    job: Arc<str>,
    targets: Vec<usize>,
}

/// The most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Wished,
    Untested,
    Routine,
}

impl Probes {
    /// Takes on a survey's services and tenants, and forgets all others.
    pub(super) fn follow(&mut self, plan: &Plan) {
        let mut before = std::mem::take(&mut self.services);
        for (name, surveyed) in &plan.services {
            let (Ok(service), Ok(survey)) = (&surveyed.declared.service, &surveyed.survey) else {
                continue;
            };
            let Some(probe) = service.spec.probe.clone() else { continue };
            let known = before.remove(name).filter(|it| it.service.is_probed_like(service));
            let mut known = known.map(|it| it.tenants).unwrap_or_default();
            let tenants = survey.tenants.iter().map(|(namespace, tenant)| {
                let paths = tenant.paths().iter().enumerate();
                let targets =
                    paths.filter(|(_, it)| it.is_worth_a_probe()).map(|it| it.0).collect();
                (
                    namespace.clone(),
                    Record { targets, ..known.remove(namespace).unwrap_or_default() },
                )
            });
            let (service, owner) = (Arc::clone(service), surveyed.declared.subject.clone());
            let schedule = Schedule { service, probe, owner, tenants: tenants.collect() };
            self.services.insert(Arc::clone(name), schedule);
        }
    }

    pub(super) fn wish(&mut self, wish: &Wish) {
        let schedule = self.services.get_mut(&*wish.service);
        if let Some(record) = schedule.and_then(|it| it.tenants.get_mut(&wish.namespace)) {
            record.is_wished = true;
            record.wished_since = record.wished_since.max(wish.since);
        }
    }

    /// The probes to start now. Each counts as running from here on.
    pub(super) fn start_due(&mut self, now: Timestamp) -> Vec<Start> {
        let (mut due, mut running) = (Vec::new(), 0);
        for Schedule { service, probe, owner, tenants } in self.services.values_mut() {
            for (namespace, record) in tenants {
                running += usize::from(record.running.is_some());
                if let Some(urgency) = record.urgency(service.probe_interval, now) {
                    due.push((urgency, record, namespace, &*service, &*probe, &*owner));
                }
            }
        }
        due.sort_by_key(|(urgency, record, ..)| (*urgency, record.last_begun));

        let mut starts = Vec::new();
        for (urgency, record, namespace, service, probe, owner) in due {
            let most = if urgency == Urgency::Wished { AT_ONCE } else { ROUTINE_AT_ONCE };
            if running + starts.len() >= most {
                break;
            }
            // A Job's name becomes a label's value.
            let name = format!("probe-{}-{:x}", service.name, now.as_millisecond());
            let job = Key::new(&**namespace, names::label_value(&name));
            let endpoint = |&place: &usize| Arc::clone(&service.destinations[place].endpoint);
            let endpoints = record.targets.iter().map(endpoint).collect();
            (record.last_begun, record.is_wished) = (now, false);
            record.running =
                Some(Run { job: Arc::clone(&job.name), targets: record.targets.clone() });
            starts.push(Start { job, owner: owner.clone(), probe: probe.clone(), endpoints });
        }
        starts
    }

    /// Returns whether that Job was being waited for.
    pub(super) fn finish(&mut self, job: &Key, result: Result<Vec<Finding>, String>) -> bool {
        let found = self.services.values_mut().find_map(|Schedule { probe, tenants, .. }| {
            let record = tenants.get_mut(&*job.namespace)?;
            let run = record.running.take_if(|run| run.job == job.name)?;
            Some((probe.protocol, record, run))
        });
        let Some((protocol, record, run)) = found else { return false };
        match result {
            Ok(findings) if findings.len() == run.targets.len() => {
                let trials =
                    findings.into_iter().map(|it| Trial::new(protocol, it, record.last_begun));
                record.conclude(run.targets.into_iter().zip(trials).collect());
            }
            Ok(_) => record.give_up("the pod's report is not about these endpoints".to_owned()),
            Err(problem) => record.give_up(problem),
        }
        true
    }

    /// Gives up on probes that are past their deadline. Returns whether there were any.
    pub(super) fn expire(&mut self, now: Timestamp) -> bool {
        let mut has_expired = false;
        for record in self.records().filter(|it| now >= it.last_begun + DEADLINE) {
            if record.running.take().is_some() {
                let causes = "a quota, an admission rule or a lack of room";
                record.give_up(format!("no pod reported within {DEADLINE:?}: look for {causes}"));
                has_expired = true;
            }
        }
        has_expired
    }

    /// For an operator that cannot probe at all. Returns whether that is news for any tenant.
    pub(super) fn rule_out(&mut self, problem: &str) -> bool {
        let mut is_news = false;
        for record in self.records().filter(|it| it.probed.is_none()) {
            let (trials, problem) = (BTreeMap::new(), Some(problem.to_owned()));
            record.probed = Some(Probed { trials, problem, answers_until: Timestamp::MAX }.into());
            (record.running, is_news) = (None, true);
        }
        is_news
    }

    pub(super) fn results(&self) -> Results {
        let results = self.services.iter().map(|(name, Schedule { service, tenants, .. })| {
            let tenants = tenants
                .iter()
                .filter_map(|(namespace, it)| Some((namespace.clone(), it.probed.clone()?)));
            (Arc::clone(name), (Arc::clone(service), tenants.collect()))
        });
        results.collect()
    }

    fn records(&mut self) -> impl Iterator<Item = &mut Record> {
        self.services.values_mut().flat_map(|schedule| schedule.tenants.values_mut())
    }
}

impl Record {
    fn urgency(&self, interval: Duration, now: Timestamp) -> Option<Urgency> {
        if self.running.is_some() || self.targets.is_empty() || now < self.last_begun + GAP {
            return None;
        }
        let Some(probed) = &self.probed else {
            return Some(if self.is_wished { Urgency::Wished } else { Urgency::Untested });
        };
        let is_untested = probed.problem.is_none()
            && self.targets.iter().any(|place| !probed.trials.contains_key(place));
        let pause = match self.setbacks {
            0 => interval,
            setbacks => Backoff { first: FIRST_RETRY, cap: interval }.after(setbacks),
        };
        if now < probed.answers_until {
            None
        } else if self.is_wished && (self.wished_since > probed.answers_until || is_untested) {
            Some(Urgency::Wished)
        } else if is_untested {
            Some(Urgency::Untested)
        } else {
            (now >= self.last_begun + pause).then_some(Urgency::Routine)
        }
    }

    fn conclude(&mut self, trials: BTreeMap<usize, Trial>) {
        let is_setback = trials.values().any(|trial| trial.outcome <= Outcome::Untested);
        self.setbacks = if is_setback { self.setbacks.saturating_add(1) } else { 0 };
        self.probed = Some(Probed { trials, problem: None, answers_until: self.last_begun }.into());
    }

    /// An earlier success no longer counts. An earlier fault does, as nothing shows it mended.
    fn give_up(&mut self, problem: String) {
        let mut trials = self.probed.as_ref().map(|it| it.trials.clone()).unwrap_or_default();
        trials.retain(|_, trial| trial.outcome == Outcome::Failed);
        self.setbacks = self.setbacks.saturating_add(1);
        // Its Job may be there until then, and must not be joined by another.
        let answers_until = self.last_begun + DEADLINE;
        self.probed = Some(Probed { trials, problem: Some(problem), answers_until }.into());
    }
}
