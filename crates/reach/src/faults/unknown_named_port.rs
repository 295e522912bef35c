//! A rule names a port that none of the receiving pods declares.

use super::survey::{Examined, Fault, FaultKind};
use crate::model::lists::distinct;
use crate::model::objects::Origin;
use crate::model::policy::Ports;

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let (survey, mut faults) = (policy.survey, Vec::new());
    for (direction, rule) in
        policy.policy.rules().filter(|(_, rule)| rule.port_names().next().is_some())
    {
        let selectors = policy.receivers(direction, rule).unwrap_or_default();
        let all: Vec<_> =
            selectors.iter().flat_map(|selector| survey.endpoints(selector)).collect();
        let pods: Vec<_> = all
            .iter()
            .copied()
            .filter(|endpoint| endpoint.pod.origin != Origin::Placeholder)
            .collect();
        let shows_all = all.iter().all(|endpoint| {
            !endpoint.pod.has_unknown_labels && survey.shows_all_of(&endpoint.pod.namespace)
        });
        for name in distinct(rule.port_names()) {
            let is_declared = rule.ports.iter().flatten().any(|entry| match &entry.ports {
                Ports::Named(own, protocol) if own == name => {
                    all.iter().any(|endpoint| endpoint.pod.port_named(name, *protocol).is_some())
                }
                _ => false,
            });
            let mut services = pods.iter().flat_map(|endpoint| survey.services_of(endpoint));
            let service = services.find(|service| {
                service.ports.iter().any(|port| port.name.as_deref() == Some(name))
            });
            if is_declared || pods.is_empty() || !(shows_all || service.is_some()) {
                continue;
            }
            let declared = pods.iter().flat_map(|endpoint| &endpoint.pod.ports);
            let names = distinct(
                declared
                    .filter_map(|port| Some(format!("{} ({})", port.name.as_ref()?, port.port)))
                    .take(4),
            );
            let service = service.map_or(String::new(), |service| {
                format!("; that is a port of {service}, which policy does not see")
            });
            let names = if names.is_empty() {
                String::new()
            } else {
                format!("; the pods have {}", names.join(", "))
            };
            let what = format!(
                "names the port {name}, which no receiving pod declares, so it matches nothing{service}{names}"
            );
            faults.push(policy.fault(FaultKind::UnknownNamedPort, Some(rule), &what));
        }
    }
    faults
}
