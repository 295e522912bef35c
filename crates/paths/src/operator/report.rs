//! Events and log lines, which cover every tenant.

use tenantry_controller::{Action, ApiError, Event, Retry, Write};

use super::observed::Id;
use super::plan::{Plan, Surveyed};
use super::reason::Reason;
use super::summary::MAX_CLAIMS;
use crate::api::Cause;
use crate::survey::{Survey, Tenant};

/// All are about the SharedService, and so land in `default`, where tenants do not read.
pub(super) fn changes(before: Option<&Plan>, plan: &Plan) -> Vec<Event> {
    let mut changes = Vec::new();
    for (name, Surveyed { declared, survey }) in &plan.services {
        let before = before.and_then(|plan| plan.services.get(name)?.survey.as_ref().ok());
        let events = match survey {
            Ok(survey) => events(before, survey),
            Err(error) => vec![(Reason::InvalidSpec, error.to_string())],
        };
        changes.extend(
            events
                .into_iter()
                .map(|(reason, message)| Event::new(declared.subject.clone(), &reason, message)),
        );
    }
    changes
}

/// A problem is reported for as long as it lasts, and a recovery once.
fn events(before: Option<&Survey>, survey: &Survey) -> Vec<(Reason, String)> {
    let mut events = Vec::new();
    for resolution in &survey.endpoints {
        let url = &resolution.endpoint.url;
        events.extend(
            resolution
                .problem
                .iter()
                .map(|why| (Reason::EndpointUnresolved, format!("{url}: {why}"))),
        );
        let ignored_claims = resolution.ignored_claims.iter().take(MAX_CLAIMS);
        events
            .extend(ignored_claims.map(|claim| (Reason::ClaimIgnored, resolution.ignored(claim))));
    }
    for (namespace, tenant) in &survey.tenants {
        let best = tenant.best();
        let unchanged = || {
            let before = before.and_then(|survey| survey.tenants.get(namespace)).map(Tenant::best);
            before.is_some_and(|path| {
                path.works() && (path.state, &path.endpoint) == (best.state, &best.endpoint)
            })
        };
        // The first passes in a moment, and the second has one Event for all tenants.
        let is_covered = matches!(best.cause, Cause::Opening | Cause::Unresolved)
            || (best.state.works() && (unchanged() || !best.works()));
        events.extend((!is_covered).then(|| (best.state.into(), best.describe(namespace))));
        let taken = tenant.paths().iter().filter(|path| path.cause == Cause::NameTaken);
        events.extend(taken.map(|path| (Reason::PolicyNameTaken, path.describe(namespace))));
        let failed = tenant.paths().iter().filter(|path| path.state.works() && !path.works());
        events.extend(failed.map(|path| (Reason::ProbeFailed, path.describe(namespace))));
    }
    // One cause is often that of all tenants, and the status names them.
    let mut problems =
        survey.tenants.iter().filter_map(|(name, tenant)| Some((name, tenant.probe_problem()?)));
    events
        .extend(problems.next().map(|(name, why)| (Reason::ProbeNotRun, format!("{name}: {why}"))));
    events
}

/// For a write that trying again will not fix.
pub(super) fn refusal(plan: &Plan, id: &Id, write: &Write, error: &ApiError) -> Option<Event> {
    // As when --cni names Cilium and its CRDs are not installed.
    let has_no_place = error.is_not_found() && matches!(write.action, Action::Create(_));
    let subject = &plan.services.get(&plan.wanted.get(id)?.0)?.declared.subject;
    let (verb, kind, key) = (write.action.verb(), &write.resource.kind, &write.key);
    let hint = if has_no_place { ". Is its CRD installed, and --cni right?" } else { "" };
    let message = format!("cannot {verb} {kind} {key}: {error}{hint}");
    (error.retry == Retry::Later || has_no_place)
        .then(|| Event::new(subject.clone(), &Reason::PolicyRefused, message))
}

pub(super) fn log_warnings(before: Option<&Plan>, plan: &Plan) {
    if let Some(cni) = plan.cni.filter(|_| before.and_then(|plan| plan.cni) != plan.cni) {
        tracing::info!(?cni, "judging and writing policies for this CNI");
    }
    for warning in plan
        .warnings
        .iter()
        .filter(|&warning| before.is_none_or(|plan| !plan.warnings.contains(warning)))
    {
        tracing::warn!("{warning}");
    }
}
