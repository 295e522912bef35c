//! Where a pod's lookups arrive: at the cluster's DNS, or at a cache on the pod's node.

use std::collections::BTreeSet;

use super::{Destination, Resolver};
use crate::cluster::Cluster;
use crate::cluster::party::{Host, Party};
use crate::model::address::is_link_local;
use crate::model::error::Error;
use crate::model::objects::Entry;
use crate::model::ports::Port;
use crate::model::settings::Cni;

const PORT: Port = Port::udp(53);

pub(crate) struct DnsRoute<'w> {
    /// Any one of these may get the lookup.
    pub servers: Vec<Destination<'w>>,
    /// The node's cache, and the servers that it asks in turn.
    pub upstream: Option<(Party<'w>, Vec<Destination<'w>>)>,
    /// What was assumed.
    pub notes: Vec<String>,
}

impl Cluster {
    pub(crate) fn dns_route(&self) -> Result<DnsRoute<'_>, Error> {
        let mut resolver = Resolver::new(self, None);
        let entry = resolver.service(&self.dns.0, &self.dns.1)?;
        let own = resolver.through(entry, PORT, Entry::ClusterIp)?;
        let mut notes = resolver.notes;
        let caches = || self.dns_caches.iter().map(|&id| &self.endpoints[id]);
        let Some(cache) = caches().next() else {
            return Ok(DnsRoute { servers: own, upstream: None, notes });
        };
        let pod = &*cache.pod;
        notes.push(format!(
            "{}/{} answers lookups on each node (NodeLocal DNSCache)",
            pod.namespace, pod.workload
        ));

        let mut servers = Vec::new();
        let addresses: BTreeSet<_> =
            caches().flat_map(|cache| cache.pod.caches_dns_at.iter().copied()).collect();
        // Cilium translates the ClusterIP before the node sees it.
        let is_answered = |&address: &_| {
            pod.host_network && (self.cni == Cni::Kubernetes || is_link_local(address))
        };
        let answered: Vec<_> = addresses.into_iter().filter(is_answered).collect();
        for &address in &answered {
            let role = Some("the node's DNS cache");
            let host = Host {
                address: Some(address),
                is_local: true,
                role,
                runs_api_server: Some(false),
                ..Host::default()
            };
            servers.push(Party::Node(host));
            // To Cilium it is the node only if it is on a device that the agent knows.
            servers.extend((self.cni == Cni::Cilium).then(|| Party::at(address)));
        }
        // Off the host network, a CiliumLocalRedirectPolicy sends lookups to it.
        servers.extend((!pod.host_network).then_some(Party::Pod(cache)));
        let mut servers: Vec<_> =
            servers.into_iter().map(|party| Destination::direct(party, PORT)).collect();
        // Unless it takes the ClusterIP over, the kubelet's `--cluster-dns` decides who is asked.
        if answered.iter().all(|&address| is_link_local(address)) {
            servers.extend(own.iter().cloned());
        }
        Ok(DnsRoute { servers, upstream: Some((self.party(cache), own)), notes })
    }
}
