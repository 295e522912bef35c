//! A LoadBalancer Service holds the addresses that it was given, from a MetalLB pool.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Deserialize;
use tenantry_controller::{DecodeError, Object};
use tenantry_ledger::resources::ADDRESS_SUFFIX;

use super::{Holding, Pools, Usage};

/// MetalLB writes only the first since 0.14.9; older allocations still carry the second.
const POOL_ANNOTATIONS: [&str; 2] =
    ["metallb.io/ip-allocated-from-pool", "metallb.universe.tf/ip-allocated-from-pool"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Addresses {
    annotated_pool: Option<Box<str>>,
    /// Distinct, and in order.
    pub ips: Box<[IpAddr]>,
    /// The balancer has a host name and shows no IP, so how many it uses is unknown.
    pub hidden: bool,
}

impl Addresses {
    /// How many of them it pays for, by resource key. There is always a key.
    pub(crate) fn counts(
        &self,
        pools: &Pools,
        namespace: &str,
        pays_for: impl Fn(IpAddr) -> bool,
    ) -> BTreeMap<String, u64> {
        let key = |address: Option<IpAddr>| {
            let pool = if pools.are_served() {
                address.and_then(|address| pools.of(address, namespace))
            } else {
                self.annotated_pool.as_deref()
            };
            format!("{}{ADDRESS_SUFFIX}", pool.unwrap_or("default"))
        };
        let mut counts = BTreeMap::from([(key(self.ips.first().copied()), 0)]);
        for &address in &self.ips {
            *counts.entry(key(Some(address))).or_default() += u64::from(pays_for(address));
        }
        counts
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    ingress: Vec<Ingress>,
}

#[derive(Deserialize)]
struct Ingress {
    ip: Option<IpAddr>,
}

pub(super) fn usage(service: &Object) -> Result<Option<Usage>, DecodeError> {
    if service.decode::<Spec>("spec")?.r#type != "LoadBalancer" {
        return Ok(None);
    }
    let ingress = service.decode::<Status>("status")?.load_balancer.ingress;
    let ips: BTreeSet<_> =
        ingress.iter().filter_map(|entry| Some(entry.ip?.to_canonical())).collect();
    let pool = POOL_ANNOTATIONS.iter().find_map(|key| service.metadata.annotation(key));
    Ok(Some(Usage {
        operational: !ingress.is_empty(),
        holding: Holding::Addresses(Addresses {
            annotated_pool: pool.map(Box::from),
            hidden: ips.is_empty() && !ingress.is_empty(),
            ips: ips.into_iter().collect(),
        }),
    }))
}
