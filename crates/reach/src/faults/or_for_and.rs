//! A `namespaceSelector` and a `podSelector` are two peers, where one peer with both was meant.

use super::survey::{Examined, Fault, FaultKind, selector_of};
use crate::model::identity::Endpoint;
use crate::model::policy::{Dialect, Rule};
use crate::model::selector::{Key, Selector};

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let fault = |(_, rule)| {
        let (pods, meant) = split_peer(policy, rule)?;
        let (labels, namespace) = (pods.split().0.describe(), &meant.pod.namespace);
        let what = format!(
            "has a namespaceSelector and a podSelector as two peers, so it is for every pod of {namespace}; the pods with {labels} are there and not in {}, so one peer with both was meant",
            policy.policy.object.namespace_name()
        );
        Some(policy.fault(FaultKind::OrForAnd, Some(rule), &what))
    };
    policy.policy.rules().filter_map(fault).collect()
}

/// A peer that selects no pod in its own namespace, and a pod that it would select in those of the
/// peer next to it.
pub(super) fn split_peer<'w>(
    policy: &Examined<'w>,
    rule: &'w Rule,
) -> Option<(&'w Selector, &'w Endpoint)> {
    let is_local = |selector: &Selector| {
        selector
            .0
            .iter()
            .any(|wanted| wanted.key == Key::Namespace && wanted.test.only_value().is_some())
    };
    let has_labels = |selector: &Selector| selector.has_key(|key| matches!(key, Key::Label(_)));
    let neighbours = rule.peers.windows(2).filter(|_| policy.policy.dialect == Dialect::Kubernetes);
    let neighbours = neighbours.filter_map(|pair| selector_of(&pair[0]).zip(selector_of(&pair[1])));
    neighbours.flat_map(|(one, other)| [(one, other), (other, one)]).find_map(
        |(namespaces, pods)| {
            let is_split = !is_local(namespaces)
                && !has_labels(namespaces)
                && is_local(pods)
                && has_labels(pods);
            if !is_split || policy.survey.endpoints(pods).next().is_some() {
                return None;
            }
            let both = Selector([namespaces.0.clone(), pods.split().0.0].concat());
            Some((pods, policy.survey.endpoints(&both).next()?))
        },
    )
}
