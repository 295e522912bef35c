//! What the checks share: a fault, a policy with its pods, and what the input may not show.

use std::collections::BTreeSet;

use tenantry_manifests::{Input, Location};

use crate::cluster::Cluster;
use crate::cluster::index::Index;
use crate::model::identity::Endpoint;
use crate::model::objects::{ObjectRef, Origin, Service};
use crate::model::policy::{Direction, Peer, Policy, Rule, Subject};
use crate::model::selector::{Key, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    LabelNotInIdentity,
    UnusedPolicy,
    UnmatchedPeer,
    OrForAnd,
    UnknownNamedPort,
    ServicePort,
    EgressWithoutDns,
    FqdnWithoutDnsRule,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub policy: ObjectRef,
    /// Of the rule, if one is at fault.
    pub location: Option<Location>,
    /// One sentence, which names the policy.
    pub message: String,
}

/// Where operators may make pods that the input does not show.
pub enum Operators {
    /// In the namespaces that have a custom resource.
    In(BTreeSet<String>),
    Anywhere,
}

impl Operators {
    pub fn of(input: &Input) -> Self {
        const WITHOUT_PODS: [&str; 9] = [
            ".k8s.io",
            "cilium.io",
            "tenantry.io",
            "cert-manager.io",
            "external-secrets.io",
            "bitnami.com",
            ".fluxcd.io",
            ".istio.io",
            "traefik.io",
        ];
        const MONITORS: [&str; 6] = [
            "PrometheusRule",
            "ServiceMonitor",
            "PodMonitor",
            "VMRule",
            "VMServiceScrape",
            "VMPodScrape",
        ];
        let custom = input.objects().filter(|object| {
            let (group, kind) = (object.group(), object.kind());
            let is_known =
                WITHOUT_PODS.iter().any(|known| group.ends_with(known)) || MONITORS.contains(&kind);
            group.contains('.') && (!is_known || kind == "Gateway")
        });
        Self::In(custom.map(|object| object.namespace().unwrap_or("default").to_owned()).collect())
    }
}

pub(super) struct Survey<'w> {
    pub cluster: &'w Cluster,
    index: Index<'w>,
    operators: &'w Operators,
}

/// One policy for pods.
pub(super) struct Examined<'w> {
    pub survey: &'w Survey<'w>,
    pub policy: &'w Policy,
    pub selector: &'w Selector,
    /// The pods and templates that it selects.
    pub pods: Vec<&'w Endpoint>,
}

impl<'w> Survey<'w> {
    pub(super) fn new(cluster: &'w Cluster, operators: &'w Operators) -> Self {
        Self { cluster, index: Index::new(&cluster.endpoints), operators }
    }

    pub(super) fn examine(&'w self, policy: &'w Policy) -> Option<Examined<'w>> {
        let Subject::Pods(selector) = &policy.subject else { return None };
        Some(Examined { survey: self, policy, selector, pods: self.pods(selector) })
    }

    /// With the placeholders.
    pub(super) fn endpoints(
        &self,
        selector: &Selector,
    ) -> impl Iterator<Item = &'w Endpoint> + use<'w> {
        let cluster = self.cluster;
        self.index.select(selector).into_iter().map(|id| &cluster.endpoints[id as usize])
    }

    pub(super) fn pods(&self, selector: &Selector) -> Vec<&'w Endpoint> {
        self.endpoints(selector)
            .filter(|endpoint| endpoint.pod.origin != Origin::Placeholder)
            .collect()
    }

    /// Whether the input shows every pod that a namespace will have.
    pub(super) fn shows_all_of(&self, namespace: &str) -> bool {
        let has_operator = match self.operators {
            Operators::In(namespaces) => namespaces.contains(namespace),
            Operators::Anywhere => true,
        };
        let home = self.cluster.namespaces.get(namespace);
        !has_operator && home.is_some_and(|home| !home.pods.is_empty() && home.unread_pod.is_none())
    }

    /// The Services that send to a pod.
    pub(super) fn services_of(
        &self,
        endpoint: &'w Endpoint,
    ) -> impl Iterator<Item = &'w Service> + use<'w> {
        let services = self.cluster.namespaces[&endpoint.pod.namespace].services.values();
        services.map(|entry| &entry.service).filter(|service| service.selects(&endpoint.pod))
    }
}

impl<'w> Examined<'w> {
    /// `what` follows the names of the policy and the rule.
    pub(super) fn fault(&self, kind: FaultKind, rule: Option<&Rule>, what: &str) -> Fault {
        let policy = self.policy.object.clone();
        let (location, message) = match rule {
            Some(rule) => (rule.location.clone(), format!("{policy}, {}, {what}", rule.path)),
            None => (policy.location.clone(), format!("{policy} {what}")),
        };
        Fault { kind, policy, location, message }
    }

    pub(super) fn allow_rules(
        &self,
        direction: Direction,
    ) -> impl Iterator<Item = &'w Rule> + use<'w> {
        self.policy.section(direction).rules.iter().filter(|rule| !rule.denies)
    }

    /// The selectors of the pods on which a rule's ports are. `None` if others receive too.
    pub(super) fn receivers(
        &self,
        direction: Direction,
        rule: &'w Rule,
    ) -> Option<Vec<&'w Selector>> {
        match direction {
            Direction::Ingress => Some(vec![self.selector]),
            Direction::Egress => rule.peers.iter().map(selector_of).collect(),
        }
    }
}

pub(super) fn selector_of(peer: &Peer) -> Option<&Selector> {
    match peer {
        Peer::Selected(selector) => Some(selector),
        _ => None,
    }
}

impl Selector {
    /// What it asks of a pod's own labels, and the rest, which picks namespaces.
    pub(super) fn split(&self) -> (Self, Self) {
        let (labels, namespaces) =
            self.0.iter().cloned().partition(|wanted| matches!(wanted.key, Key::Label(_)));
        (Self(labels), Self(namespaces))
    }

    /// As in `label app=web and label tier=front`.
    pub(super) fn describe(&self) -> String {
        self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
    }
}
