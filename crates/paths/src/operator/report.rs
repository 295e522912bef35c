//! Events and log lines, which tell of every tenant.

use tenantry_controller::{Action, ApiError, Event, Retry, Write};

use super::observed::Id;
use super::plan::{Plan, Surveyed};
use super::reason::Reason;
use super::status::MOST_CLAIMS;
use crate::survey::{Cause, Survey, Tenant};

/// All are about the SharedService, and so land in `default`, where tenants do not read.
pub(super) fn notices(before: Option<&Plan>, plan: &Plan) -> Vec<Event> {
    let mut notices = Vec::new();
    for (name, Surveyed { declared, survey }) in &plan.services {
        let before = before.and_then(|plan| plan.services.get(name)?.survey.as_ref().ok());
        let news = match survey {
            Ok(survey) => news(before, survey),
            Err(error) => vec![(Reason::InvalidSpec, error.to_string())],
        };
        notices.extend(
            news.into_iter()
                .map(|(reason, message)| Event::new(declared.subject.clone(), &reason, message)),
        );
    }
    notices
}

/// Problems for as long as they last, and good news once.
fn news(before: Option<&Survey>, survey: &Survey) -> Vec<(Reason, String)> {
    let mut news = Vec::new();
    for resolution in &survey.endpoints {
        let url = &resolution.endpoint.url;
        news.extend(
            resolution
                .problem
                .iter()
                .map(|why| (Reason::EndpointUnresolved, format!("{url}: {why}"))),
        );
        let rivals = resolution.rivals.iter().take(MOST_CLAIMS);
        news.extend(rivals.map(|rival| (Reason::ClaimIgnored, resolution.ignored(rival))));
    }
    for (namespace, tenant) in &survey.tenants {
        let best = tenant.best();
        let unchanged = || {
            let before = before.and_then(|it| it.tenants.get(namespace)).map(Tenant::best);
            before.is_some_and(|it| {
                it.works() && (it.state, &it.endpoint) == (best.state, &best.endpoint)
            })
        };
        // The first passes in a moment, and the second has one Event for all tenants.
        let is_told = matches!(best.cause, Cause::Opening | Cause::Unresolved)
            || (best.state.works() && (unchanged() || !best.works()));
        news.extend((!is_told).then(|| (Reason::Path(best.state), best.describe(namespace))));
        let taken = tenant.paths().iter().filter(|path| path.cause == Cause::NameTaken);
        news.extend(taken.map(|path| (Reason::PolicyNameTaken, path.describe(namespace))));
        let failed = tenant.paths().iter().filter(|it| it.state.works() && !it.works());
        news.extend(failed.map(|path| (Reason::ProbeFailed, path.describe(namespace))));
    }
    // One cause is often that of all tenants, and the status names them.
    let mut problems =
        survey.tenants.iter().filter_map(|(name, it)| Some((name, it.probe_problem()?)));
    news.extend(problems.next().map(|(name, why)| (Reason::ProbeNotRun, format!("{name}: {why}"))));
    news
}

/// For a write that trying again will not mend.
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
    if let Some(cni) = plan.cni.filter(|_| before.and_then(|it| it.cni) != plan.cni) {
        tracing::info!(?cni, "judging and writing policies for this CNI");
    }
    for warning in
        plan.warnings.iter().filter(|&it| before.is_none_or(|plan| !plan.warnings.contains(it)))
    {
        tracing::warn!("{warning}");
    }
}
