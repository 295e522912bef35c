//! A LoadBalancer Service holds the addresses that it was given, from a MetalLB pool.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Deserialize;
use tenantry_controller::{DecodeError, Object};

use super::{Holding, Usage};

/// MetalLB writes only the first since 0.14.9; older allocations still carry the second.
const POOL_ANNOTATIONS: [&str; 2] =
    ["metallb.io/ip-allocated-from-pool", "metallb.universe.tf/ip-allocated-from-pool"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Addresses {
    pub resource_key: String,
    /// Distinct, and in order.
    pub ips: Box<[IpAddr]>,
    /// The balancer has a host name and shows no IP, so how many it uses is unknown.
    pub hidden: bool,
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
    let pool = pool.unwrap_or("default");
    Ok(Some(Usage {
        operational: !ingress.is_empty(),
        holding: Holding::Addresses(Addresses {
            resource_key: format!("{pool}.ipaddresspool.metallb.io/requests.ipaddresses"),
            hidden: ips.is_empty() && !ingress.is_empty(),
            ips: ips.into_iter().collect(),
        }),
    }))
}
