//! A rule has a Service's port, where policy sees the port that the Service sends on to.

use super::survey::{Examined, Fault, FaultKind};
use crate::model::identity::Endpoint;
use crate::model::objects::{PortRef, ServicePort};
use crate::model::policy::{Direction, Ports, Rule};
use crate::model::ports::Port;

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let mut faults = Vec::new();
    for direction in Direction::BOTH {
        for rule in policy.allow_rules(direction).filter(|rule| rule.ports.is_some()) {
            // A port for every pod of the cluster is not meant for one Service.
            let selectors = policy.receivers(direction, rule).into_iter().flatten();
            let selectors = selectors.filter(|selector| {
                selector.0.iter().any(|wanted| wanted.test.only_value().is_some())
            });
            let pods: Vec<_> =
                selectors.flat_map(|selector| policy.survey.pods(selector)).collect();
            let single = rule.ports.iter().flatten().filter_map(|entry| match entry.ports {
                Ports::Range(range) if range.first == range.last => {
                    Some(Port { number: range.first, protocol: range.protocol })
                }
                _ => None,
            });
            let found = single.filter_map(|port| mistaken(policy, direction, port, &pods));
            faults
                .extend(found.map(|what| policy.fault(FaultKind::ServicePort, Some(rule), &what)));
        }
    }
    faults
}

fn target(port: &ServicePort, endpoint: &Endpoint) -> Option<Port> {
    match &port.target {
        PortRef::Number(number) => Some(Port { number: *number, ..port.port }),
        PortRef::Name(name) => endpoint.pod.port_named(name, port.port.protocol),
    }
}

fn allows(rule: &Rule, endpoint: &Endpoint, port: Port) -> bool {
    rule.ports.iter().flatten().any(|entry| match &entry.ports {
        Ports::Range(range) => range.contains(port),
        Ports::Named(name, protocol) => endpoint.pod.port_named(name, *protocol) == Some(port),
    })
}

fn mistaken<'w>(
    policy: &Examined<'w>,
    direction: Direction,
    port: Port,
    pods: &[&'w Endpoint],
) -> Option<String> {
    let served = pods.iter().flat_map(|&endpoint| {
        let services = policy.survey.services_of(endpoint).filter(|service| !service.headless);
        services.flat_map(move |service| {
            service.ports.iter().filter_map(move |listed| {
                Some((endpoint, service, listed.port, target(listed, endpoint)?))
            })
        })
    });
    let served: Vec<_> = served.collect();
    let is_declared =
        pods.iter().any(|endpoint| endpoint.pod.ports.iter().any(|declared| declared.port == port));
    if is_declared || served.iter().any(|&(.., target)| target == port) {
        return None;
    }
    // To list both is harmless.
    let (_, service, _, target) = served.into_iter().find(|&(endpoint, _, own, target)| {
        own == port && !policy.allow_rules(direction).any(|rule| allows(rule, endpoint, target))
    })?;
    Some(format!(
        "allows {port}, the port of {service}, but policy sees only its targetPort, {}",
        target.number
    ))
}
