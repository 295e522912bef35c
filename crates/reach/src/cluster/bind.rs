//! Fits a policy to the cluster: to its CNI, and to the Services and CIDR groups that it names.

use super::Cluster;
use crate::model::address::Block;
use crate::model::objects::Service;
use crate::model::policy::{Dialect, Entity, Peer, Policy, Reference, Rule, Subject};
use crate::model::resource::Content;
use crate::model::selector::{Labels, Selector};
use crate::model::settings::Cni;

impl Reference {
    fn names(&self, name: &str, labels: &Labels) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted == name) && self.labels.matches_labels(labels)
    }
}

impl Cluster {
    pub(super) fn bind(&self, policy: &Policy) -> Policy {
        let mut policy = policy.clone();
        if (policy.dialect, self.cni) == (Dialect::Cilium, Cni::Kubernetes) {
            policy.dialect = Dialect::Unevaluated;
        }
        for section in &mut policy.sections {
            match (policy.dialect, self.cni) {
                // Cilium enforces the rules of a direction that `policyTypes` leaves out.
                (Dialect::Kubernetes, Cni::Cilium) => section.isolates |= !section.rules.is_empty(),
                (Dialect::Kubernetes, Cni::Kubernetes) if !section.isolates => {
                    section.rules.clear();
                }
                (Dialect::Cilium, _) => section.rules.iter_mut().for_each(|rule| self.expand(rule)),
                (Dialect::Unevaluated, _) => {
                    section.isolates |= !std::mem::take(&mut section.rules).is_empty();
                }
                _ => {}
            }
        }
        if let (Dialect::Unevaluated, Subject::Nodes(_)) = (policy.dialect, &policy.subject) {
            policy.conditions.clear();
        }
        policy
    }

    fn expand(&self, rule: &mut Rule) {
        let names_services =
            rule.peers.iter().any(|peer| matches!(peer.unconditional(), Peer::Services(_)));
        rule.peers = rule.peers.drain(..).flat_map(|peer| self.peers_named_by(peer)).collect();
        if !names_services {
            return;
        }
        if rule.denies {
            let unknown = "this Cilium looks up toServices in a deny rule";
            rule.peers =
                rule.peers.drain(..).map(|peer| peer.provided(unknown.to_owned())).collect();
        } else if rule.peers.is_empty() && rule.ports.is_some() {
            let unknown =
                "this Cilium opens a rule's ports to everyone when toServices finds no Service";
            rule.peers.push(Peer::Anyone.provided(unknown.to_owned()));
        }
    }

    fn peers_named_by(&self, peer: Peer) -> Vec<Peer> {
        match peer {
            Peer::Services(reference) => self.service_peers(&reference),
            Peer::BlockGroups(reference, except) => self.group_peers(&reference, &except),
            Peer::Provided(peer, fact) => {
                let peers = self.peers_named_by(*peer).into_iter();
                peers.map(|peer| peer.provided(fact.clone())).collect()
            }
            peer => vec![peer],
        }
    }

    fn service_peers(&self, reference: &Reference) -> Vec<Peer> {
        let services: Vec<_> = match &reference.namespace {
            Some(name) => self
                .namespaces
                .get(name)
                .iter()
                .flat_map(|namespace| namespace.services.values())
                .collect(),
            None => self.services().collect(),
        };
        let peers = |service: &Service| {
            if service.selector.is_empty() {
                let addresses = self.listed_endpoints(service).flat_map(|listed| &listed.addresses);
                return addresses.map(|&address| Peer::Block(address.into())).collect();
            }
            let mut selector = Selector::of_labels(&service.selector).within(&service.namespace);
            selector.0.iter_mut().for_each(|requirement| requirement.implied = false);
            vec![Peer::Selected(selector)]
        };
        let named = services
            .into_iter()
            .filter(|entry| reference.names(&entry.service.name, &entry.labels));
        named.flat_map(|entry| peers(&entry.service)).collect()
    }

    fn group_peers(&self, reference: &Reference, except: &[ipnet::IpNet]) -> Vec<Peer> {
        let groups = self.objects().filter_map(|group| match &group.content {
            Content::BlockGroup(nets) if reference.names(&group.object.name, &group.labels) => {
                Some(nets)
            }
            _ => None,
        });
        let groups: Vec<_> = groups.collect();
        if groups.is_empty() {
            let name = reference.name.as_deref().unwrap_or("with the rule's labels");
            let unknown =
                format!("CiliumCIDRGroup {name}, which the input lacks, holds the address");
            return vec![Peer::Entity(Entity::World).provided(unknown)];
        }
        let block = |&cidr| Peer::Block(Block::new(cidr, except));
        groups.into_iter().flatten().map(block).collect()
    }
}
