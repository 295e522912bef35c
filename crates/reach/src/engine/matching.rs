//! Whether a rule's peers and ports fit a connection.

use std::net::IpAddr;
use std::sync::Arc;

use crate::cluster::Cluster;
use crate::cluster::party::{External, Host, Party};
use crate::engine::unknowns::Assumptions;
use crate::model::address::{Block, Space};
use crate::model::dns_name::NamePattern;
use crate::model::objects::Origin;
use crate::model::policy::{Direction, Entity, Peer, Policy, Ports, Rule, Subject};
use crate::model::ports::{Port, PortRange, Protocol};
use crate::model::selector::{Key, Requirement, Selector};
use crate::model::settings::{CiliumRelease, Cni};

/// A connection as one of its ends sees it: the sender's egress, or the receiver's ingress.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a, 'w> {
    pub cluster: &'w Cluster,
    pub direction: Direction,
    /// Whose policies count.
    pub subject: &'a Party<'w>,
    pub peer: &'a Party<'w>,
    /// Whether Cilium's DNS proxy saw the lookup of the peer's name. `None` if that is unsure.
    pub name_was_seen: Option<bool>,
}

/// The node that a pod on the host network counts as in this run. Kubernetes leaves that open.
pub(crate) fn as_node<'w>(
    cluster: &'w Cluster,
    party: &Party<'w>,
    assumed: &mut Assumptions,
) -> Option<Party<'w>> {
    let is_node = cluster.may_be_its_node(party)
        && assumed.whether("the network plugin takes a pod on the host network for its node");
    party.pod().filter(|_| is_node).map(|pod| cluster.node_of(pod))
}

impl<'a, 'w> Side<'a, 'w> {
    pub(crate) fn both(cluster: &'w Cluster, from: &'a Party<'w>, to: &'a Party<'w>) -> [Self; 2] {
        let side = |direction, subject, peer| Self {
            cluster,
            direction,
            subject,
            peer,
            name_was_seen: Some(false),
        };
        [side(Direction::Egress, from, to), side(Direction::Ingress, to, from)]
    }

    pub(crate) fn receiver(&self) -> &'a Party<'w> {
        if self.direction == Direction::Egress { self.peer } else { self.subject }
    }

    /// The policies that say something in this direction and select the subject, or might.
    pub(crate) fn possible_policies(&self) -> impl Iterator<Item = &'w Policy> + use<'w> {
        let (cluster, direction) = (self.cluster, self.direction);
        cluster.policies_of(self.subject).iter().map(move |&id| &cluster.policies[id]).filter(
            move |policy| {
                let section = policy.section(direction);
                section.isolates || !section.rules.is_empty()
            },
        )
    }

    pub(crate) fn applies(&self, policy: &Policy, assumed: &mut Assumptions) -> bool {
        let selected = match &policy.subject {
            Subject::Pods(_) => true,
            Subject::Nodes(selector) => self.node_matches(self.subject, selector, assumed),
        };
        selected && policy.conditions.iter().all(|condition| assumed.whether(condition))
    }

    pub(crate) fn covers_peer(&self, rule: &Rule, assumed: &mut Assumptions) -> bool {
        rule.peers.iter().any(|peer| self.is_peer(peer, assumed))
    }

    pub(crate) fn is_peer(&self, wanted: &Peer, assumed: &mut Assumptions) -> bool {
        match (wanted, self.peer) {
            (Peer::Anyone, _) => true,
            (Peer::Provided(wanted, fact), _) => {
                self.is_peer(wanted, assumed) && assumed.whether(fact)
            }
            (Peer::Entity(entity), _) => self.is_entity(*entity, assumed),
            (Peer::Selected(selector), Party::Pod(endpoint)) if endpoint.pod.has_unknown_labels => {
                let is_known = |wanted: &&Requirement| !matches!(&wanted.key, Key::Label(key) if !endpoint.labels.contains_key(key));
                let (known, unknown): (Vec<_>, Vec<_>) = selector.0.iter().partition(is_known);
                known.iter().all(|wanted| endpoint.meets(wanted))
                    && unknown
                        .iter()
                        .all(|wanted| assumed.whether(&format!("{} has {wanted}", self.peer)))
            }
            (Peer::Selected(selector), Party::Pod(endpoint)) => endpoint.is_selected_by(selector),
            (Peer::Selected(selector), _) => self.selects_beyond_pods(selector, assumed),
            (Peer::IngressBlock(_, namespace), Party::Pod(endpoint))
                if self.cluster.cni == Cni::Cilium =>
            {
                endpoint.pod.namespace == *namespace
                    && self.release(assumed) == CiliumRelease::V1_19
            }
            (Peer::Block(block) | Peer::IngressBlock(block, _), _) => self.is_in(block, assumed),
            (Peer::Name(pattern), Party::Outside(External { name: Some(name), .. })) => {
                self.name_matches(pattern, name, assumed)
                    && self.name_was_seen.unwrap_or_else(|| {
                        assumed.whether("the lookup passes through Cilium's DNS proxy")
                    })
            }
            (Peer::Nodes(selector), Party::Node(_)) => {
                self.node_matches(self.peer, selector, assumed) && !self.share_a_node(assumed)
            }
            (Peer::Name(_) | Peer::Nodes(_) | Peer::Services(_) | Peer::BlockGroups(..), _) => {
                false
            }
        }
    }

    fn is_entity(&self, entity: Entity, assumed: &mut Assumptions) -> bool {
        match (entity, self.peer) {
            (Entity::World, Party::Outside(_))
            | (Entity::Cluster, Party::Pod(_) | Party::Node(_)) => true,
            (Entity::Cluster | Entity::ApiServer, Party::Outside(external)) => {
                external.is_api_server
            }
            (Entity::Host, Party::Node(_)) => self.share_a_node(assumed),
            (Entity::RemoteNode, Party::Node(_)) => !self.share_a_node(assumed),
            (Entity::ApiServer, Party::Node(Host { runs_api_server, .. })) => runs_api_server
                .unwrap_or_else(|| {
                    assumed.whether(&format!("{} is where an API server runs", self.peer))
                }),
            _ => false,
        }
    }

    /// Under Cilium, nodes and the outside have labels too: the reserved ones, and no others.
    fn selects_beyond_pods(&self, selector: &Selector, assumed: &mut Assumptions) -> bool {
        let is_reserved = |key: &Key| matches!(key, Key::Reserved(_));
        let others_hold =
            selector.0.iter().all(|wanted| is_reserved(&wanted.key) || wanted.test.passes(None));
        if self.cluster.cni == Cni::Kubernetes || !others_hold {
            return false;
        }
        if !selector.has_key(is_reserved) {
            // From 1.19 such a selector also asks for the cluster's name, which only pods carry.
            return self.release(assumed) < CiliumRelease::V1_19;
        }
        selector.0.iter().all(|requirement| {
            let Key::Reserved(name) = &requirement.key else { return true };
            let matches = match name.as_str() {
                "all" => true,
                "world" => self.is_entity(Entity::World, assumed),
                "host" => self.is_entity(Entity::Host, assumed),
                "remote-node" => self.is_entity(Entity::RemoteNode, assumed),
                "kube-apiserver" => self.is_entity(Entity::ApiServer, assumed),
                _ => false,
            };
            requirement.test.passes(matches.then_some(""))
        })
    }

    pub(crate) fn name_matches(
        &self,
        pattern: &NamePattern,
        name: &str,
        assumed: &mut Assumptions,
    ) -> bool {
        pattern.matches(name)
            && (!pattern.spans_labels_of(name) || self.release(assumed) >= CiliumRelease::V1_19)
    }

    fn is_in(&self, block: &Block, assumed: &mut Assumptions) -> bool {
        match (self.peer, self.cluster.cni) {
            (Party::Pod(_) | Party::Node(_), Cni::Cilium) => false,
            (Party::Pod(_), _) if self.cluster.settings.like_netpol_analyzer => false,
            (Party::Pod(endpoint), _) => {
                let is_inside = match endpoint.pod.addresses.as_slice() {
                    [] => {
                        Space::Private.overlaps(block)
                            && block.contains(self.assume_address(assumed))
                    }
                    known => known.iter().any(|&address| block.contains(address)),
                };
                is_inside && assumed.whether("the network plugin lets an ipBlock match a pod, as Calico does and Cilium does not")
            }
            _ => {
                block.contains(self.peer.address().unwrap_or_else(|| self.assume_address(assumed)))
            }
        }
    }

    /// One address from each class that the subject's rules treat differently.
    fn assume_address(&self, assumed: &mut Assumptions) -> IpAddr {
        if let Some(address) = assumed.addresses[self.direction as usize] {
            return address;
        }
        let own = self.subject.pod().map_or(&[][..], |pod| &pod.addresses);
        let only_ipv6 = !own.is_empty() && own.iter().all(IpAddr::is_ipv6);
        // Pods that policy cannot tell apart share their results, so a pod is not named here.
        let (space, peer) = match (self.peer, self.direction) {
            (Party::Pod(_), Direction::Egress) => (Space::Private, "the receiving pod".to_owned()),
            (Party::Pod(_), Direction::Ingress) => (Space::Private, "the sending pod".to_owned()),
            (peer, _) => (if only_ipv6 { Space::Ipv6 } else { Space::Ipv4 }, peer.to_string()),
        };
        let classes = self.cluster.address_classes(
            self.cluster.policies_of(self.subject),
            self.direction,
            space,
        );
        let noun = if self.direction == Direction::Egress { "address" } else { "source address" };
        let question = format!("the {noun} of {peer}");

        let listed = self.cluster.node_addresses(self.peer).into_iter();
        let mut listed: Vec<_> =
            listed.filter_map(|address| Some((classes.class_of(address)?, address))).collect();
        listed.sort_unstable();
        listed.dedup_by_key(|(class, _)| *class);
        let address = if listed.is_empty() {
            let (possible, answers) = &classes.possible;
            classes.examples[possible[assumed.choose(question, Arc::clone(answers))]]
        } else {
            let answers: Vec<_> =
                listed.iter().map(|(_, address)| format!("for {address}")).collect();
            listed[assumed.choose(question, answers)].1
        };
        *assumed.addresses[self.direction as usize].insert(address)
    }

    pub(crate) fn possible_peers(&self) -> impl Iterator<Item = &'w Peer> + use<'w> {
        let direction = self.direction;
        let rules =
            self.possible_policies().flat_map(move |policy| &policy.section(direction).rules);
        rules.flat_map(|rule| &rule.peers)
    }

    fn node_matches(
        &self,
        party: &Party<'_>,
        selector: &Selector,
        assumed: &mut Assumptions,
    ) -> bool {
        let node = party.node().and_then(|name| self.cluster.nodes.get(name));
        match node.and_then(|node| node.labels.as_ref()) {
            Some(labels) => selector.matches_labels(labels),
            None => selector
                .0
                .iter()
                .all(|wanted| assumed.whether(&format!("the node of {party} has {wanted}"))),
        }
    }

    pub(crate) fn share_a_node(&self, assumed: &mut Assumptions) -> bool {
        if [self.subject, self.peer]
            .iter()
            .any(|end| matches!(end, Party::Node(Host { is_local: true, .. })))
        {
            return true;
        } else if let Some((own, theirs)) = self.subject.node().zip(self.peer.node()) {
            return own == theirs;
        }
        // Both sides must ask in the same words, to get the same answer.
        let sender = if self.direction == Direction::Egress { self.subject } else { self.peer };
        assumed.whether(&format!("{sender} and {} share a node", self.receiver()))
    }

    fn release(&self, assumed: &mut Assumptions) -> CiliumRelease {
        self.cluster.settings.cilium_release.unwrap_or_else(|| {
            let answers = CiliumRelease::ALL.map(|release| format!("on {release}")).to_vec();
            CiliumRelease::ALL[assumed.choose("the Cilium release".to_owned(), answers)]
        })
    }

    /// `None` for a name that stands for no port.
    pub(crate) fn range(&self, ports: &Ports, assumed: &mut Assumptions) -> Option<PortRange> {
        match ports {
            Ports::Range(range) => Some(*range),
            Ports::Named(name, protocol) => {
                self.port_named(name, *protocol, assumed).map(Into::into)
            }
        }
    }

    fn port_named(
        &self,
        name: &str,
        protocol: Protocol,
        assumed: &mut Assumptions,
    ) -> Option<Port> {
        let receiver = self.receiver().endpoint().map(|endpoint| &endpoint.pod);
        let on_receiver = receiver.and_then(|pod| pod.port_named(name, protocol));
        if (self.cluster.cni, self.direction) != (Cni::Cilium, Direction::Egress) {
            return on_receiver;
        }
        // Up to 1.19, Cilium gives a name one number in the whole cluster, or none if pods disagree.
        let everywhere = match self.cluster.port_names.get(&(name.to_owned(), protocol)) {
            Some(number) => number.map(|number| Port { number, protocol }),
            None => on_receiver
                .filter(|_| receiver.is_some_and(|pod| pod.origin == Origin::Placeholder)),
        };
        let on_main = everywhere != on_receiver && self.release(assumed) == CiliumRelease::Main;
        if on_main { on_receiver } else { everywhere }
    }
}
