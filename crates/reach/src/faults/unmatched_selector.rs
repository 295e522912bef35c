//! A policy selects no pod, or one of its peers does.

use super::label_not_in_identity::hidden_key;
use super::or_for_and::split_peer;
use super::survey::{Examined, Fault, FaultKind, selector_of};
use crate::model::identity::Endpoint;
use crate::model::lists::is_misspelt;
use crate::model::objects::Origin;
use crate::model::policy::Dialect;
use crate::model::selector::{Key, Requirement, Selector, Test};

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    if let Some(hint) = unmatched(policy, policy.selector) {
        let what =
            format!("selects no pod: none has {}{hint}", policy.selector.split().0.describe());
        return vec![policy.fault(FaultKind::UnusedPolicy, None, &what)];
    }
    let mut faults = Vec::new();
    // A rule of a policy that has no pods yet may wait for its peers too.
    for (_, rule) in policy.policy.rules().filter(|_| !policy.pods.is_empty()) {
        let split = split_peer(policy, rule).map(|(pods, _)| pods);
        for selector in
            rule.peers.iter().filter_map(selector_of).filter(|&peer| Some(peer) != split)
        {
            let hint =
                unmatched(policy, selector).map(|hint| elsewhere(policy, selector).unwrap_or(hint));
            faults.extend(hint.map(|hint| {
                let what = format!(
                    "has a peer that matches no pod: none has {}{hint}",
                    selector.split().0.describe()
                );
                policy.fault(FaultKind::UnmatchedPeer, Some(rule), &what)
            }));
        }
    }
    faults
}

/// `Some` if a selector is sure to match nothing, with what was probably meant.
fn unmatched(policy: &Examined<'_>, selector: &Selector) -> Option<String> {
    let (survey, (labels, namespaces)) = (policy.survey, selector.split());
    let is_positive =
        labels.0.iter().any(|wanted| matches!(wanted.test, Test::In(_) | Test::Exists));
    // A Service without pods has a placeholder: something is expected to make them.
    if !is_positive
        || hidden_key(policy, selector).is_some()
        || survey.endpoints(selector).next().is_some()
    {
        return None;
    }
    let (pods, placeholders): (Vec<_>, Vec<_>) = survey
        .endpoints(&namespaces)
        .partition(|endpoint| endpoint.pod.origin != Origin::Placeholder);
    if let Some(hint) = pods.iter().find_map(|endpoint| near(policy, &labels, endpoint)) {
        return Some(hint);
    }
    // A key that no pod has is one that pods opt in with. And other namespaces, or more pods of the
    // system's, are often installed from elsewhere.
    let has_key =
        |wanted: &Requirement| pods.iter().any(|endpoint| endpoint.value(&wanted.key).is_some());
    let is_named = namespaces.0.iter().any(|wanted| wanted.test.only_value().is_some());
    let shows_all = |endpoint: &&Endpoint| {
        survey.shows_all_of(&endpoint.pod.namespace) && !endpoint.pod.namespace.starts_with("kube-")
    };
    // A platform's own policies also provide for what a tenant has not installed.
    let is_local = policy.policy.object.namespace.is_some();
    (is_local && is_named && labels.0.iter().all(has_key) && placeholders.iter().all(shows_all))
        .then(String::new)
}

/// How a pod comes close to the labels, if it does.
fn near(policy: &Examined<'_>, labels: &Selector, endpoint: &Endpoint) -> Option<String> {
    let pod = &endpoint.pod;
    let name = format!("{}/{}", pod.namespace, pod.workload);
    let mut unmet = labels.0.iter().filter(|wanted| !endpoint.meets(wanted));
    let (wanted, is_only) = (unmet.next()?, unmet.next().is_none());
    let shows_all = policy.survey.shows_all_of(&pod.namespace);
    if shows_all && !pod.workload_labels.is_empty() && labels.matches_labels(&pod.workload_labels) {
        return Some(format!(
            "; {} {name} is labelled so, but not its pod template",
            pod.workload_kind
        ));
    }
    let (Key::Label(key), Some(value), true) = (&wanted.key, wanted.test.only_value(), is_only)
    else {
        return None;
    };
    let (own_key, own_value) = pod.labels.iter().find(|&(own_key, own_value)| {
        if own_key == key {
            is_misspelt(value, own_value)
        } else {
            let names_app =
                |key: &str| ["app", "name", "k8s-app", "app.kubernetes.io/name"].contains(&key);
            own_value == value
                && (is_misspelt(key, own_key)
                    || (shows_all && names_app(key) && names_app(own_key)))
        }
    })?;
    Some(format!("; {name} has {own_key}={own_value}"))
}

/// For a peer that names no namespace, the pods of another that have its labels.
fn elsewhere(policy: &Examined<'_>, selector: &Selector) -> Option<String> {
    let is_implied =
        selector.0.iter().any(|wanted| wanted.implied && wanted.test.only_value().is_some());
    let other = policy.survey.endpoints(&selector.split().0).next().filter(|_| is_implied)?;
    let field = if policy.policy.dialect == Dialect::Cilium {
        "io.kubernetes.pod.namespace"
    } else {
        "a namespaceSelector"
    };
    Some(format!(" in the policy's namespace; for those in {}, add {field}", other.pod.namespace))
}
