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
use super::plan::{Plan, Results};
use crate::api::Outcome;
use crate::api::Probe;
use crate::service::Service;
use crate::survey::{ProbeHistory, ProbeResult};

/// Between the starts of two probes of one tenant, whoever asks.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(30);
/// Routine probes leave room, so that those which somebody waits for do not queue behind them.
const MAX_ROUTINE_RUNNING: usize = 8;
const MAX_RUNNING: usize = 32;

/// A request for a probe that began no earlier than `since`.
pub(super) struct ProbeRequest {
    pub service: String,
    pub namespace: String,
    pub since: Timestamp,
}

#[derive(Default)]
pub(super) struct Probes {
    services: BTreeMap<Arc<str>, Schedule>,
}

struct Schedule {
    service: Arc<Service>,
    probe: Probe,
    owner: Subject,
    tenants: BTreeMap<String, TenantSchedule>,
}

#[derive(Default)]
struct TenantSchedule {
    /// The endpoints that policy does not block, by their index in the spec.
    targets: Vec<usize>,
    probed: Option<Arc<ProbeHistory>>,
    last_started: Timestamp,
    /// Probes in a row that found a fault, or told nothing.
    failures: u32,
    /// Somebody has asked since the last probe began.
    is_requested: bool,
    requested_since: Timestamp,
    running: Option<Run>,
}

struct Run {
    job: Arc<str>,
    targets: Vec<usize>,
}

/// The most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Requested,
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
            let known =
                before.remove(name).filter(|schedule| schedule.service.is_probed_like(service));
            let mut known = known.map(|schedule| schedule.tenants).unwrap_or_default();
            let tenants = survey.tenants.iter().map(|(namespace, tenant)| {
                let paths = tenant.paths().iter().enumerate();
                let targets =
                    paths.filter(|(_, entry)| entry.should_probe()).map(|entry| entry.0).collect();
                (
                    namespace.clone(),
                    TenantSchedule { targets, ..known.remove(namespace).unwrap_or_default() },
                )
            });
            let (service, owner) = (Arc::clone(service), surveyed.declared.subject.clone());
            let schedule = Schedule { service, probe, owner, tenants: tenants.collect() };
            self.services.insert(Arc::clone(name), schedule);
        }
    }

    pub(super) fn request(&mut self, request: &ProbeRequest) {
        let schedule = self.services.get_mut(&*request.service);
        if let Some(record) =
            schedule.and_then(|schedule| schedule.tenants.get_mut(&request.namespace))
        {
            record.is_requested = true;
            record.requested_since = record.requested_since.max(request.since);
        }
    }

    /// The probes to start now. Each counts as running from here on.
    pub(super) fn start_due(&mut self, now: Timestamp) -> Vec<Start> {
        let (mut due, mut running) = (Vec::new(), 0);
        for Schedule { service, probe, owner, tenants } in self.services.values_mut() {
            for (namespace, record) in tenants {
                running += usize::from(record.running.is_some());
                if let Some(priority) = record.priority(service.probe_interval, now) {
                    due.push((priority, record, namespace, &*service, &*probe, &*owner));
                }
            }
        }
        due.sort_by_key(|(priority, record, ..)| (*priority, record.last_started));

        let mut starts = Vec::new();
        for (priority, record, namespace, service, probe, owner) in due {
            let limit =
                if priority == Priority::Requested { MAX_RUNNING } else { MAX_ROUTINE_RUNNING };
            if running + starts.len() >= limit {
                break;
            }
            // A Job's name becomes a label's value.
            let name = format!("probe-{}-{:x}", service.name, now.as_millisecond());
            let job = Key::new(&**namespace, names::label_value(&name));
            let endpoint = |&place: &usize| Arc::clone(&service.destinations[place].endpoint);
            let endpoints = record.targets.iter().map(endpoint).collect();
            (record.last_started, record.is_requested) = (now, false);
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
                let results = findings
                    .into_iter()
                    .map(|finding| ProbeResult::new(protocol, finding, record.last_started));
                record.record_results(run.targets.into_iter().zip(results).collect());
            }
            Ok(_) => {
                record.record_problem("the pod's report is not about these endpoints".to_owned());
            }
            Err(problem) => record.record_problem(problem),
        }
        true
    }

    /// Gives up on probes that are past their deadline. Returns whether there were any.
    pub(super) fn expire(&mut self, now: Timestamp) -> bool {
        let mut has_expired = false;
        for record in self.records().filter(|record| now >= record.last_started + DEADLINE) {
            if record.running.take().is_some() {
                let causes = "a quota, an admission rule or a lack of room";
                record.record_problem(format!(
                    "no pod reported within {DEADLINE:?}: look for {causes}"
                ));
                has_expired = true;
            }
        }
        has_expired
    }

    /// For an operator that cannot probe at all. Returns whether that changes anything for any tenant.
    pub(super) fn mark_unavailable(&mut self, problem: &str) -> bool {
        let mut has_changed = false;
        for record in self.records().filter(|record| record.probed.is_none()) {
            let (results, problem) = (BTreeMap::new(), Some(problem.to_owned()));
            record.probed =
                Some(ProbeHistory { results, problem, fresh_until: Timestamp::MAX }.into());
            (record.running, has_changed) = (None, true);
        }
        has_changed
    }

    pub(super) fn results(&self) -> Results {
        let results = self.services.iter().map(|(name, Schedule { service, tenants, .. })| {
            let tenants = tenants.iter().filter_map(|(namespace, record)| {
                Some((namespace.clone(), record.probed.clone()?))
            });
            (Arc::clone(name), (Arc::clone(service), tenants.collect()))
        });
        results.collect()
    }

    fn records(&mut self) -> impl Iterator<Item = &mut TenantSchedule> {
        self.services.values_mut().flat_map(|schedule| schedule.tenants.values_mut())
    }
}

impl TenantSchedule {
    fn priority(&self, interval: Duration, now: Timestamp) -> Option<Priority> {
        if self.running.is_some()
            || self.targets.is_empty()
            || now < self.last_started + MIN_INTERVAL
        {
            return None;
        }
        let Some(probed) = &self.probed else {
            return Some(if self.is_requested { Priority::Requested } else { Priority::Untested });
        };
        let is_untested = probed.problem.is_none()
            && self.targets.iter().any(|place| !probed.results.contains_key(place));
        let pause = match self.failures {
            0 => interval,
            failures => Backoff { first: FIRST_RETRY, cap: interval }.after(failures),
        };
        if now < probed.fresh_until {
            None
        } else if self.is_requested && (self.requested_since > probed.fresh_until || is_untested) {
            Some(Priority::Requested)
        } else if is_untested {
            Some(Priority::Untested)
        } else {
            (now >= self.last_started + pause).then_some(Priority::Routine)
        }
    }

    fn record_results(&mut self, results: BTreeMap<usize, ProbeResult>) {
        let is_failure = results.values().any(|result| result.outcome <= Outcome::Untested);
        self.failures = if is_failure { self.failures.saturating_add(1) } else { 0 };
        self.probed =
            Some(ProbeHistory { results, problem: None, fresh_until: self.last_started }.into());
    }

    /// An earlier success no longer counts. An earlier fault does, as nothing shows it fixed.
    fn record_problem(&mut self, problem: String) {
        let mut results =
            self.probed.as_ref().map(|probed| probed.results.clone()).unwrap_or_default();
        results.retain(|_, result| result.outcome == Outcome::Failed);
        self.failures = self.failures.saturating_add(1);
        // Its Job may be there until then, and must not be joined by another.
        let fresh_until = self.last_started + DEADLINE;
        self.probed = Some(ProbeHistory { results, problem: Some(problem), fresh_until }.into());
    }
}
