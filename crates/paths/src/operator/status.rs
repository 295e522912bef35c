//! A SharedService's status. Its size does not grow with the number of tenants.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use tenantry_controller::{Action, Key, Write, condition};

use super::observed::Observed;
use super::plan::Plan;
use super::probes;
use super::reason::Reason;
use super::summary::{MAX_CLAIMS, MAX_GROUPS, MAX_NAMES, Verdict, shortened};
use crate::api::State;
use crate::api::{EndpointStatus, Status, TenantGroup};
use crate::kinds::SHARED_SERVICES;
use crate::survey::Survey;

const ALLOWED: &str = "Allowed";
const REACHED: &str = "Reached";

/// Without a plan, the cluster cannot be seen, and the status says so.
pub(super) fn decide(
    observed: &Observed,
    plan: Option<&Plan>,
    key: &Key,
    now: Timestamp,
) -> Option<Write> {
    let seen = observed.services.get(&key.name)?;
    let surveyed = match plan {
        Some(plan) => Some(plan.still_valid(&key.name, observed)?),
        None => None,
    };
    let (mut status, allowed) = match surveyed.map(|surveyed| &surveyed.survey) {
        Some(Ok(survey)) => (summary(survey), verdict(survey)),
        Some(Err(error)) => (Status::default(), (None, Reason::InvalidSpec, error.to_string())),
        None => {
            let kinds: Vec<_> =
                observed.unsynced().map(|resource| resource.plural.as_str()).collect();
            (
                Status::default(),
                (None, Reason::ClusterNotSeen, format!("cannot watch {}", kinds.join(", "))),
            )
        }
    };

    let has_probe =
        seen.declared.service.as_ref().is_ok_and(|service| service.spec.probe.is_some());
    let survey = surveyed.and_then(|surveyed| surveyed.survey.as_ref().ok()).filter(|_| has_probe);
    status.probes = survey.map(probes::status::groups);
    let reached =
        has_probe.then(|| survey.map_or_else(|| allowed.clone(), probes::status::verdict));

    let summary = allowed.2.clone();
    let mut conditions = seen.status.conditions.clone().unwrap_or_default();
    for (name, verdict) in [(REACHED, reached), (ALLOWED, Some(allowed))] {
        let Some((holds, reason, message)) = verdict else {
            conditions.retain(|condition| condition.type_ != name);
            continue;
        };
        let verdict = condition::Verdict { holds, reason, message: shortened(&message) };
        condition::set(&mut conditions, name, verdict, seen.declared.generation, now);
    }
    (status.conditions, status.observed_generation) = (Some(conditions), seen.declared.generation);

    (status != seen.status).then(|| Write {
        resource: &SHARED_SERVICES,
        key: key.clone(),
        action: Action::MergeStatus(
            json!({"metadata": {"resourceVersion": seen.resource_version}, "status": status}),
        ),
        summary,
    })
}

fn verdict(survey: &Survey) -> Verdict {
    let all = survey.tenants.len();
    let (holds, reason, mut message) =
        match (survey.count(State::Blocked), survey.count(State::Depends)) {
            _ if all == 0 => (None, Reason::NoConsumers, "no namespace is a consumer".to_owned()),
            (0, 0) => (
                Some(true),
                Reason::AllAllowed,
                format!("network policy lets {all} of {all} consumers reach an endpoint"),
            ),
            (0, unsure) => (
                None,
                Reason::SomeUnsure,
                format!("for {unsure} of {all} consumers it is not settled"),
            ),
            (blocked, _) => (
                Some(false),
                Reason::SomeBlocked,
                format!("{blocked} of {all} consumers reach no endpoint"),
            ),
        };
    if !survey.missing.is_empty() {
        message = format!("{message}; named but not there: {}", survey.missing.join(", "));
    }
    (holds, reason, message)
}

fn summary(survey: &Survey) -> Status {
    let mut groups = BTreeMap::new();
    for (namespace, tenant) in &survey.tenants {
        let path = tenant.best();
        let endpoint = path.works().then_some(&path.endpoint.url);
        let group = groups
            .entry((path.state, path.cause, endpoint, &path.blocked_by))
            .or_insert_with(|| TenantGroup {
                state: path.state,
                reason: path.cause,
                endpoint: endpoint.cloned(),
                blocked_by: path.blocked_by.iter().map(ToString::to_string).collect(),
                message: path.detail.as_deref().map(shortened),
                count: 0,
                namespaces: Vec::new(),
            });
        group.count += 1;
        if group.namespaces.len() < MAX_NAMES {
            group.namespaces.push(namespace.clone());
        }
    }
    let endpoints = survey.endpoints.iter().map(|resolution| EndpointStatus {
        url: resolution.endpoint.url.clone(),
        problem: resolution.problem.as_deref().map(shortened),
        ignored_claims: resolution
            .ignored_claims
            .iter()
            .take(MAX_CLAIMS)
            .map(ToString::to_string)
            .collect(),
    });
    let count = |state| survey.count(state).try_into().ok();
    Status {
        open: count(State::Open),
        opened: count(State::Opened),
        blocked: count(State::Blocked),
        depends: count(State::Depends),
        tenants: Some(groups.into_values().take(MAX_GROUPS).collect()),
        endpoints: Some(endpoints.collect()),
        ..Status::default()
    }
}
