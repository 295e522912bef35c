//! What a Service does to a connection before the receiver's policies see it.

use ipnet::IpNet;

use super::Destination;
use crate::cluster::Cluster;
use crate::cluster::party::{External, Host, Party};
use crate::engine::decide::Stop;
use crate::engine::unknowns::Assumptions;
use crate::model::objects::{Entry, Service};
use crate::model::settings::Cni;

const FORWARDER: Option<&str> = Some("the node that forwards it");

impl<'w> Destination<'w> {
    /// Why the Service drops the client's connection in this run.
    pub(crate) fn stop(
        &self,
        cluster: &Cluster,
        client: &Party<'_>,
        assumed: &mut Assumptions,
    ) -> Option<Stop<'w>> {
        let (service, _) = self.via?;
        let lacks_backend = match self.entry {
            Entry::Balancer | Entry::Proxy => {
                let is_admitted = self.is_in_source_ranges(service, cluster.cni, client, assumed);
                return (!is_admitted).then_some(Stop::SourceRanges(service));
            }
            Entry::ClusterIp if service.is_internally_local => !has_backend_on(
                cluster,
                service,
                client.node(),
                &format!("the node of {client}"),
                assumed,
            ),
            Entry::NodePort if service.is_externally_local && client.pod().is_none() => {
                !has_backend_on(
                    cluster,
                    service,
                    self.dialled_node,
                    "the node that is dialled",
                    assumed,
                )
            }
            _ => false,
        };
        lacks_backend.then_some(Stop::NoLocalBackend(service))
    }

    /// Whether a `Local` traffic policy keeps a client's connections from this pod in favour of
    /// others.
    pub(crate) fn is_passed_over(&self, client: &Party<'_>) -> bool {
        let local = match (self.entry, self.via) {
            (Entry::ClusterIp, Some((service, _))) if service.is_internally_local => client.node(),
            (Entry::NodePort, Some((service, _)))
                if service.is_externally_local && client.pod().is_none() =>
            {
                self.dialled_node
            }
            _ => None,
        };
        local.zip(self.party.node()).is_some_and(|(local, own)| local != own)
    }

    /// Who the receiver sees in this run, if that is not the client.
    pub(crate) fn masked_client(
        &self,
        cluster: &Cluster,
        client: &Party<'_>,
        assumed: &mut Assumptions,
    ) -> Option<Party<'w>> {
        let (service, _) = self.via?;
        let is_external = !matches!(self.entry, Entry::Direct | Entry::ClusterIp | Entry::Proxy);
        if !is_external
            || service.is_externally_local
            || cluster.policies_of(&self.party).is_empty()
        {
            return None;
        }
        let masked = match (cluster.cni, client) {
            (Cni::Kubernetes, _) => Party::Node(Host { role: FORWARDER, ..Host::default() }),
            // The address is lost on the way to another node, but it is still `world`.
            (Cni::Cilium, Party::Outside(_)) => {
                Party::Outside(External { role: FORWARDER, ..External::default() })
            }
            (Cni::Cilium, _) => return None,
        };
        let fact = format!(
            "a node puts its own address in place of the client's, as {service} has externalTrafficPolicy Cluster"
        );
        assumed.whether(&fact).then_some(masked)
    }

    fn is_in_source_ranges(
        &self,
        service: &Service,
        cni: Cni,
        client: &Party<'_>,
        assumed: &mut Assumptions,
    ) -> bool {
        let ranges = &service.source_ranges;
        let holds = |address| ranges.iter().any(|range: &IpNet| range.contains(&address));
        if ranges.is_empty() {
            return true;
        } else if let (Party::Outside(_), Some(address)) = (client, client.address()) {
            return holds(address);
        }
        let own = client.pod().into_iter().flat_map(|pod| pod.addresses.iter().copied());
        // A balancer outside sees whatever address the cluster's traffic leaves with.
        let passes_inside = self.entry == Entry::Balancer
            && (cni == Cni::Cilium || own.chain(client.address()).any(holds));
        passes_inside
            || ranges.iter().any(|range| range.prefix_len() == 0)
            || assumed
                .whether(&format!("the loadBalancerSourceRanges of {service} let {client} through"))
    }
}

fn has_backend_on(
    cluster: &Cluster,
    service: &Service,
    node: Option<&str>,
    which: &str,
    assumed: &mut Assumptions,
) -> bool {
    let ids =
        cluster.service(&service.namespace, &service.name).map_or(&[][..], |entry| &entry.pods);
    let pods = || ids.iter().map(|&id| &cluster.endpoints[id].pod);
    if pods().any(|pod| pod.runs_on_every_node || (node.is_some() && pod.node.as_deref() == node)) {
        return true;
    }
    let is_known = node.is_some() && !ids.is_empty() && pods().all(|pod| pod.node.is_some());
    !is_known && assumed.whether(&format!("{service} has a pod on {which}"))
}
