//! What one pod adds to the verdict and the fix for its whole namespace.
//!
//! An operator keeps the cluster that it last judged. When a pod comes, changes or goes, it asks
//! that cluster what difference the pod makes, and in most cases need not judge anything again.

use std::sync::Arc;

use super::{Fix, FixBuilder, selection};
use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::model::error::Error;
use crate::model::objects::{Pod, Resolver};
use crate::model::resource::{Content, Resource};
use crate::model::settings::Cni;
use crate::model::verdict::Verdict;
use crate::route::target::{Place, Target};
use crate::route::{Destination, Route};

/// A pod's own verdict, and what it needs to get through.
#[derive(Debug, PartialEq, Eq)]
pub struct Influence {
    verdict: Verdict,
    fix: Fix,
}

impl Resource {
    fn pod(&self) -> Option<&Arc<Pod>> {
        match &self.0.content {
            Content::Pods(pods) => pods.first(),
            _ => None,
        }
    }
}

impl Cluster {
    /// Whether a pod may bear on where a target leads, or on other pods' verdicts. `namespaces`
    /// are those whose objects say where it leads.
    pub fn may_steer(&self, pod: &Resource, target: &Target, namespaces: &[&str]) -> bool {
        let Some(pod) = pod.pod() else { return true };
        let route = self.route_within(target, namespaces).ok();
        let hops = route.as_ref().map(Route::hops).unwrap_or_default();
        let on_the_way =
            hops.iter().filter_map(|(_, to)| to.via).map(|(service, _)| &*service.namespace);
        let homes = namespaces
            .iter()
            .copied()
            .chain(target.namespace())
            .chain([&*self.dns.0])
            .chain(on_the_way);
        let mut homes = homes.filter_map(|name| self.namespaces.get_key_value(name));
        let is_backend = homes.any(|(name, home)| {
            let mut listed = home.listed_endpoints.iter().flat_map(|listed| &listed.addresses);
            let is_proxy = || pod.labels.keys().any(|key| key.starts_with("gateway."));
            listed.any(|address| pod.addresses.contains(address))
                || (*name == pod.namespace
                    && (is_proxy()
                        || home.services.values().any(|entry| entry.service.selects(pod))))
        });
        // Up to 1.19, Cilium gives a port name one number in the whole cluster.
        let mut port_names = pod.ports.iter().filter_map(|port| port.name.as_ref());
        // Where no Service's selector fits a backend, a fix tells it from its neighbours by labels.
        let is_told_apart = hops
            .iter()
            .filter(|(_, to)| to.party.pod().is_some_and(|own| own.namespace == pod.namespace))
            .any(|(_, to)| {
                let has_other_port = |(_, other): &(_, &Destination<'_>)| {
                    other.via == to.via && other.port != to.port
                };
                to.via.is_none_or(|(service, _)| selection::of_service(service, self.cni).is_none())
                    || hops.iter().any(has_other_port)
            });
        is_backend
            || is_told_apart
            || pod.host_network
            || !pod.caches_dns_at.is_empty()
            || pod.ports.iter().any(|port| port.host_port.is_some())
            || (self.cni == Cni::Cilium
                && port_names.any(|name| self.egress_port_names.contains(name)))
            || matches!(&target.place, Place::Address(address) if pod.addresses.contains(address))
            || matches!(&target.place, Place::Host { name, .. } if name.split('.').nth(2) == Some("pod"))
    }
}

impl Route<'_> {
    /// `None` for a pod that changes nothing: it gets through, or fares no worse than a new pod and
    /// needs no rule that a new pod does not.
    pub fn influence(&self, pod: &Resource) -> Result<Option<Influence>, Error> {
        let Some(pod) = pod.pod().filter(|pod| !pod.finished) else { return Ok(None) };
        let endpoint = self.cluster.endpoint_for(Arc::clone(pod))?;
        let of = |endpoint| {
            let trace = self.trace(Party::Pod(endpoint), Some(&Resolver::Cluster))?;
            let mut builder = FixBuilder::new(self, true);
            builder.trace(&trace);
            Ok(Influence { verdict: trace.verdict(), fix: builder.fix })
        };
        let own = of(&endpoint)?;
        let new_pod = &self.cluster.endpoints[self.cluster.namespace(&pod.namespace)?.new_pod];
        if own.verdict == Verdict::Allow {
            return Ok(None);
        }
        let new_pod = of(new_pod)?;
        let mut both = new_pod.fix.clone();
        both.merge(own.fix.clone());
        Ok((own.verdict > new_pod.verdict || both != new_pod.fix).then_some(own))
    }
}
