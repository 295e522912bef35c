//! A selector asks for a label that Cilium leaves out of every identity.

use super::survey::{Examined, Fault, FaultKind, selector_of};
use crate::model::identity::is_hidden_by_cilium;
use crate::model::selector::{Key, Selector};
use crate::model::settings::Cni;

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let peers = policy.policy.rules().flat_map(|(_, rule)| {
        rule.peers.iter().filter_map(selector_of).map(move |selector| (Some(rule), selector))
    });
    let selectors = std::iter::once((None, policy.selector)).chain(peers);
    let fault = |(rule, selector)| {
        let key = hidden_key(policy, selector)?;
        let what = format!(
            "selects by {key}, which Cilium leaves out of a pod's identity, so to policy no pod has it"
        );
        Some(policy.fault(FaultKind::LabelNotInIdentity, rule, &what))
    };
    selectors.filter_map(fault).collect()
}

pub(super) fn hidden_key<'a>(policy: &Examined<'_>, selector: &'a Selector) -> Option<&'a str> {
    let mut keys = selector.0.iter().filter_map(|wanted| match &wanted.key {
        Key::Label(key) => Some(key.as_str()),
        _ => None,
    });
    keys.find(|key| policy.survey.cluster.cni == Cni::Cilium && is_hidden_by_cilium(key))
}
