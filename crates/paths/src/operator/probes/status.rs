//! The part of a SharedService's status that says what pods did.

use std::collections::BTreeMap;

use tenantry_agent::probe::Fault;

use crate::api::Outcome;
use crate::api::ProbeGroup;
use crate::operator::reason::Reason;
use crate::operator::summary::{MAX_GROUPS, MAX_NAMES, Verdict, shortened};
use crate::survey::{Path, Survey};

/// By the endpoint that each tenant is given.
pub(in crate::operator) fn verdict(survey: &Survey) -> Verdict {
    let count = |wanted: Option<Outcome>| {
        let chosen =
            survey.tenants.values().map(|tenant| tenant.working().next().map(Path::outcome));
        chosen.filter(|&outcome| outcome == wanted).count()
    };
    let all = survey.tenants.len();
    let failed = survey.tenants.values().filter(|tenant| {
        tenant.working().next().is_none()
            && tenant.paths().iter().any(|path| path.fault().is_some())
    });
    let (failed, partial) = (failed.count(), count(Some(Outcome::Partial)));
    let untested = all - failed - partial - count(Some(Outcome::Passed));
    let of_all = |count: usize, what: &str| format!("{count} of {all} consumers {what}");
    match (failed, untested, partial) {
        _ if all == 0 => (None, Reason::NoConsumers, "no namespace is a consumer".to_owned()),
        (1.., ..) => (
            Some(false),
            Reason::SomeFailed,
            of_all(failed, "have no endpoint left after the probe"),
        ),
        (_, 1.., _) => {
            (None, Reason::SomeUntested, of_all(untested, "have no endpoint that a pod has tried"))
        }
        (.., 1..) => (
            Some(true),
            Reason::SomeWithoutCredentials,
            of_all(partial, "have no credentials, so their probe ended after HTTP"),
        ),
        _ => (Some(true), Reason::AllPassed, of_all(all, "passed the probe")),
    }
}

/// Of the paths that policy does not block.
pub(in crate::operator) fn groups(survey: &Survey) -> Vec<ProbeGroup> {
    let mut groups = BTreeMap::new();
    for (namespace, tenant) in &survey.tenants {
        for (place, path) in
            tenant.paths().iter().enumerate().filter(|entry| entry.1.should_probe())
        {
            let finding = path.result.as_ref().map(|result| &result.finding);
            let message = || {
                path.fault()
                    .map(|fault| fault.to_string())
                    .or(tenant.probe_problem().map(shortened))
            };
            let group =
                groups.entry((path.outcome(), place, finding)).or_insert_with(|| ProbeGroup {
                    endpoint: path.endpoint.url.clone(),
                    result: path.outcome(),
                    passed: finding.map(|finding| finding.passed.clone()).unwrap_or_default(),
                    failed: path.fault().map(Fault::step),
                    reason: path.fault(),
                    message: None,
                    oldest: None,
                    count: 0,
                    namespaces: Vec::new(),
                });
            group.message = group.message.take().or_else(message);
            // In this form, the order of the texts is that of the times.
            let started = path.result.as_ref().map(|result| format!("{:.0}", result.started));
            group.oldest = group.oldest.take().into_iter().chain(started).min();
            group.count += 1;
            if group.namespaces.len() < MAX_NAMES {
                group.namespaces.push(namespace.clone());
            }
        }
    }
    groups.into_values().take(MAX_GROUPS).collect()
}
