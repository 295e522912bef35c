//! Policies that are recognised but not evaluated. All that is read is whom they may affect.

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, Warnings};
use crate::model::objects::{ObjectRef, Scope};
use crate::model::policy::{Dialect, Policy, Section, Subject};
use crate::model::resource::Content;
use crate::model::selector::{Key, Selector};

pub(crate) fn scope(group: &str, kind: &str) -> Option<Scope> {
    match (group, kind) {
        (_, "AdminNetworkPolicy" | "BaselineAdminNetworkPolicy" | "ClusterNetworkPolicy")
        | ("projectcalico.org" | "crd.projectcalico.org", "GlobalNetworkPolicy") => {
            Some(Scope::Cluster)
        }
        // Calico's, Antrea's and any other namesake of the Kubernetes kind.
        (_, "NetworkPolicy")
        | ("networking.gke.io", "FQDNNetworkPolicy")
        | ("k8s.ovn.org", "EgressFirewall") => Some(Scope::Namespaced),
        _ => None,
    }
}

pub(crate) fn read(node: &Node, object: &ObjectRef, warnings: &mut Warnings) -> Read<Content> {
    let spec = node.mapping(&["spec"])?.unwrap_or(node);
    let admin_subject = spec.mapping(&["subject"])?;
    let mut selector = Selector::default();
    if let Some(subject) = admin_subject {
        for (path, key) in [
            (&["namespaces"][..], Key::NamespaceLabel as fn(String) -> Key),
            (&["pods", "namespaceSelector"], Key::NamespaceLabel),
            (&["pods", "podSelector"], Key::Label),
        ] {
            if let Some(part) = subject.mapping(path)? {
                // What cannot be read is taken to select everything.
                selector.0.extend(warnings.selector(part, key).unwrap_or_default().0);
            }
        }
    }
    if let Some(namespace) = &object.namespace {
        selector = selector.within(namespace);
    }

    // Other CNIs can isolate a direction that has no rules; the admin tier cannot.
    let section = |key| {
        let isolates = admin_subject.is_none() || !spec.list(key)?.is_empty();
        Ok(Section { isolates, rules: Vec::new() })
    };
    let baseline = object.kind == "BaselineAdminNetworkPolicy"
        || (admin_subject.is_some() && spec.text("tier")?.as_deref() == Some("Baseline"));
    Ok(Content::Policies(vec![Policy {
        object: object.clone(),
        dialect: if baseline { Dialect::UnevaluatedBaseline } else { Dialect::Unevaluated },
        subject: Subject::Pods(selector),
        conditions: Vec::new(),
        sections: [section("egress")?, section("ingress")?],
    }]))
}

/// Cilium's ConfigMap. A setting that changes how policy is enforced may overrule any policy.
pub(crate) fn cilium_settings(node: &Node, object: &ObjectRef, _: &mut Warnings) -> Read<Content> {
    const DEFAULTS: [(&str, &[&str]); 6] = [
        ("enable-policy", &["default"]),
        ("enable-k8s-networkpolicy", &["true"]),
        ("policy-audit-mode", &["false"]),
        ("policy-cidr-match-mode", &[]),
        ("allow-localhost", &["auto", "always"]),
        ("labels", &[]),
    ];
    let data = node.mapping(&["data"])?.unwrap_or(node);
    let differs = DEFAULTS.iter().any(|(key, usual)| {
        let value = data.get(key).and_then(Node::as_str);
        value.is_some_and(|value| !value.is_empty() && !usual.contains(&value))
    });
    let policy = Policy::stand_in(object.clone(), Dialect::Unevaluated, Selector::default());
    Ok(Content::Policies(differs.then_some(policy).into_iter().collect()))
}
