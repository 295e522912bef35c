//! How each namespace stands with every SharedService: the part of `tenantry status` about paths.
//!
//! Policy is surveyed anew, so no operator has to run. What pods did is known only from a
//! SharedService's status, which names a few namespaces of each group and counts the rest.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenantry_agent::probe::Fault;
use tenantry_controller::connect::Client;
use tenantry_controller::{ListError, Need, Object, WatchSpec};
use tenantry_reach::Settings;

use crate::api::{Cause, Outcome, ProbeGroup, State, Status};
use crate::kinds::{SHARED_SERVICES, Snapshot};
use crate::service::Service;
use crate::survey::Survey;
use crate::survey::decide::Network;

const OUTDATED: &str = "The policies allow it, but the SharedService's status says that it is blocked: \
    the operator has stopped, or was told otherwise of the network plugin.";

/// One namespace and one SharedService. It names no host.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Standing {
    pub service: String,
    /// What network policy allows. `None` if that is not known, nor whether it is a consumer.
    pub policy: Option<State>,
    pub reason: Option<Cause>,
    pub blocked_by: Vec<String>,
    /// `None` if the service has no probe.
    pub probe: Option<Outcome>,
    pub probe_fault: Option<Fault>,
    /// For administrators.
    #[serde(skip)]
    pub detail: Option<String>,
}

pub struct Standings(Vec<Judged>);

struct Judged {
    name: String,
    has_probe: bool,
    /// Empty unless it is of the present spec.
    status: Status,
    /// An error says why there is none.
    survey: Result<Survey, String>,
}

impl Standings {
    pub async fn read(client: &Client, settings: &Settings) -> Result<Self, ListError> {
        let (spec, mut objects) = (WatchSpec::all(&SHARED_SERVICES, Need::IfInstalled), Vec::new());
        tenantry_controller::list(client, &spec, |object| objects.push(object)).await?;
        if objects.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let snapshot = Snapshot::take(client).await;
        let (snapshot, settings) =
            (snapshot.map_err(|error| tenantry_net::with_causes(&error)), settings.clone());
        let judge = move || {
            let network = snapshot.map(|snapshot| Network::new(snapshot.resources, settings));
            objects.iter().map(|object| Judged::new(object, network.as_ref())).collect()
        };
        match tokio::task::spawn_blocking(judge).await {
            Ok(judged) => Ok(Self(judged)),
            // The process is ending.
            Err(_) => std::future::pending().await,
        }
    }

    /// With the services of which it is, or may be, a consumer.
    pub fn of(&self, namespace: &str) -> Vec<Standing> {
        self.0.iter().filter_map(|service| service.standing(namespace)).collect()
    }
}

impl Judged {
    fn new(object: &Object, network: Result<&Network, &String>) -> Self {
        let name = object.metadata.name.to_string();
        let spec = object.decode("spec").map_err(|error| error.to_string());
        let service = spec.and_then(|spec| Service::new(&name, spec).map_err(|error| error.0));
        let is_current = |status: &Status| {
            status.observed_generation.is_none_or(|seen| Some(seen) == object.metadata.generation)
        };
        let mut status: Status =
            object.decode("status").ok().filter(is_current).unwrap_or_default();
        if let (Ok(service), Some(groups)) = (&service, &mut status.probes) {
            forget_old_passes(groups, service.probe_interval, Timestamp::now());
        }
        Self {
            name,
            has_probe: service.as_ref().is_ok_and(|service| service.spec.probe.is_some()),
            status,
            survey: service.and_then(|service| Ok(network.map_err(Clone::clone)?.survey(&service))),
        }
    }

    fn standing(&self, namespace: &str) -> Option<Standing> {
        let groups = self.status.tenants.as_deref();
        let named = groups.into_iter().flatten().find(|group| names(&group.namespaces, namespace));
        let mut standing = Standing {
            service: self.name.clone(),
            policy: named.map(|group| group.state),
            reason: named.map(|group| group.reason),
            blocked_by: named.map(|group| group.blocked_by.clone()).unwrap_or_default(),
            probe: None,
            probe_fault: None,
            // A group's message is about its first namespace.
            detail: named
                .filter(|group| group.namespaces[0] == namespace)
                .and_then(|group| group.message.clone()),
        };
        match (&self.survey, standing.policy) {
            (Ok(survey), written) => {
                let path = survey.tenants.get(namespace)?.best();
                // The operator may have been told more about the cluster's network plugin.
                let is_settled = path.state == State::Depends && written.is_some();
                if !is_settled && written.is_none_or(|state| path.state <= state) {
                    (standing.policy, standing.reason) = (Some(path.state), Some(path.cause));
                    standing.blocked_by = path.blocked_by.iter().map(ToString::to_string).collect();
                    standing.detail = path.detail.is_some().then(|| path.describe(namespace));
                } else if !is_settled && written == Some(State::Blocked) {
                    (standing.policy, standing.reason) = (Some(State::Depends), None);
                    standing.blocked_by.clear();
                    standing.detail = Some(OUTDATED.to_owned());
                }
            }
            (Err(_), Some(State::Blocked)) => {}
            // A status outlives the operator that wrote it, so it proves no path open.
            (Err(why), _) => {
                (standing.policy, standing.reason, standing.detail) =
                    (None, None, Some(why.clone()));
            }
        }
        if self.has_probe && standing.policy != Some(State::Blocked) {
            let groups = self.status.probes.as_deref().unwrap_or_default();
            let (outcome, fault) = probed(groups, namespace);
            (standing.probe, standing.probe_fault) = (Some(outcome), fault);
        }
        Some(standing)
    }
}

/// A status outlives the operator that wrote it.
fn forget_old_passes(groups: &mut [ProbeGroup], interval: Duration, now: Timestamp) {
    let max_age = (3 * interval).max(Duration::from_hours(1));
    for group in groups.iter_mut().filter(|group| group.result >= Outcome::Partial) {
        let began = group.oldest.as_ref().and_then(|time| time.parse().ok());
        if began.is_some_and(|began| now.duration_since(began).unsigned_abs() > max_age) {
            group.result = Outcome::Untested;
        }
    }
}

fn names(namespaces: &[String], namespace: &str) -> bool {
    namespaces.iter().any(|name| name == namespace)
}

/// A consumer needs one endpoint that works.
fn probed(groups: &[ProbeGroup], namespace: &str) -> (Outcome, Option<Fault>) {
    let mut endpoints: Vec<_> = groups.iter().map(|group| &group.endpoint).collect();
    endpoints.sort();
    endpoints.dedup();
    let at = |endpoint: &String| {
        let groups = groups.iter().filter(|group| group.endpoint == *endpoint);
        if let Some(own) = groups.clone().find(|group| names(&group.namespaces, namespace)) {
            return Some((own.result, own.reason));
        }
        // Names are listed in order, so it can only be among those that come after the last one.
        let possible = groups.filter(|group| {
            usize::try_from(group.count).is_ok_and(|count| count > group.namespaces.len())
                && group.namespaces.last().is_none_or(|last| last.as_str() < namespace)
        });
        let results = possible.map(|group| (group.result, group.reason));
        match (results.clone().min()?, results.max()?) {
            (worst, best) if worst == best || worst.0 >= Outcome::Partial => Some(worst),
            (_, (Outcome::Failed, _)) => Some((Outcome::Failed, None)),
            _ => Some((Outcome::Untested, None)),
        }
    };
    endpoints.into_iter().filter_map(at).max().unwrap_or((Outcome::Untested, None))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn outcome(groups: &[(&str, &str, i64, &[&str])], namespace: &str) -> Outcome {
        let group = |(endpoint, result, count, names)| json!({"endpoint": endpoint, "result": result, "count": count, "namespaces": names});
        let groups: Value = groups.iter().copied().map(group).collect();
        probed(&serde_json::from_value::<Vec<_>>(groups).unwrap(), namespace).0
    }

    #[test]
    fn a_namespace_that_is_only_counted_gets_what_all_its_possible_groups_say() {
        let few_fail = [("s3", "failed", 1, &["b"][..]), ("s3", "passed", 900, &["a", "c"])];
        assert_eq!(outcome(&few_fail, "b"), Outcome::Failed);
        assert_eq!(outcome(&few_fail, "z"), Outcome::Passed);
        assert_eq!(outcome(&few_fail, "bb"), Outcome::Untested);

        let many_fail = [("s3", "failed", 50, &["b"][..]), ("s3", "passed", 900, &["a", "c"])];
        assert_eq!(outcome(&many_fail, "z"), Outcome::Untested);
        assert_eq!(outcome(&many_fail[..1], "z"), Outcome::Failed);
        assert_eq!(outcome(&[], "z"), Outcome::Untested);
    }

    #[test]
    fn a_pass_counts_for_three_intervals() {
        let group = json!({"endpoint": "s3", "result": "passed", "count": 1, "namespaces": ["a"], "oldest": "2026-03-01T00:00:00Z"});
        for (now, outcome) in
            [("2026-03-01T02:59:00Z", Outcome::Passed), ("2026-03-01T03:01:00Z", Outcome::Untested)]
        {
            let mut groups = [serde_json::from_value(group.clone()).unwrap()];
            forget_old_passes(&mut groups, Duration::from_hours(1), now.parse().unwrap());
            assert_eq!(probed(&groups, "a").0, outcome);
        }
    }

    #[test]
    fn one_endpoint_that_passes_is_enough() {
        let groups = [("inner", "failed", 2, &["a", "b"][..]), ("outer", "passed", 1, &["a"])];
        assert_eq!(outcome(&groups, "a"), Outcome::Passed);
        assert_eq!(outcome(&groups, "b"), Outcome::Failed);
    }

    #[test]
    fn without_a_survey_no_path_is_known_to_be_open() {
        let policy = |state: &str, namespace| {
            let tenants =
                json!([{"state": state, "reason": "Allowed", "count": 1, "namespaces": ["a"]}]);
            let judged = Judged {
                name: "s3".to_owned(),
                has_probe: false,
                status: serde_json::from_value(json!({"tenants": tenants})).unwrap(),
                survey: Err("cannot list pods".to_owned()),
            };
            judged.standing(namespace).unwrap().policy
        };
        assert_eq!([policy("open", "a"), policy("open", "b")], [None, None]);
        assert_eq!(policy("blocked", "a"), Some(State::Blocked));
    }
}
