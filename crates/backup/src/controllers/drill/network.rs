//! The one connection that a drill's pod may open. It gets no DNS, through which data could leave,
//! so the gateway's address is looked up here and written into its hosts file.

use std::net::IpAddr;

use serde_json::{Value, json};
use tenantry_controller::kinds::SERVICES;
use url::{Host, Url};

use crate::api::fields::Fields;
use crate::api::{Reader, Reason, Result};
use crate::storage::endpoint::Address;
use crate::storage::route::Route;

pub(super) struct Gateway {
    pub address: Address,
    /// The pod's `hostAliases`.
    pub host_aliases: Value,
    /// A NetworkPolicy's egress rule.
    pub egress: Value,
}

/// A Service is preferred: a policy can name its pods, and an Ingress's address has other hosts too.
pub(super) async fn find(api: Reader<'_>, route: &Route) -> Result<Gateway> {
    for address in route.all() {
        if let Some(gateway) = of_service(api, address).await? {
            return Ok(gateway);
        }
    }
    let unresolved = || Reason::NoUsableEndpoint.fail("the backup gateway's host has no address");
    let address = route.all().next().ok_or_else(unresolved)?;
    let (host, port) = host_and_port(address).ok_or_else(unresolved)?;
    let (ip, name) = match host {
        Host::Ipv4(ip) => (ip.into(), None),
        Host::Ipv6(ip) => (ip.into(), None),
        Host::Domain(name) => {
            let found =
                tokio::net::lookup_host((&*name, port)).await.ok().and_then(|mut all| all.next());
            (found.ok_or_else(unresolved)?.ip(), Some(name))
        }
    };
    Ok(Gateway {
        address: address.clone(),
        host_aliases: json!(name.map(|name| [json!({"ip": ip, "hostnames": [name]})])),
        egress: json!({"to": [block(ip)], "ports": [{"port": port}]}),
    })
}

async fn of_service(api: Reader<'_>, address: &Address) -> Result<Option<Gateway>> {
    let Some((Host::Domain(host), port)) = host_and_port(address) else { return Ok(None) };
    let [name, namespace, "svc", ..] = host.split('.').collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let service = api.get(&SERVICES, namespace, name).await?.unwrap_or_default();
    let Some(ip) = service.text("/spec/clusterIP").and_then(|ip| ip.parse().ok()) else {
        return Ok(None);
    };
    let served = service.items("/spec/ports").iter().find(|served| served["port"] == port);
    let egress = match (service.at("/spec/selector"), served) {
        (selector @ Value::Object(_), Some(served)) => json!({
            "to": [{
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "podSelector": {"matchLabels": selector},
            }],
            "ports": [{"port": served["targetPort"]}],
        }),
        _ => json!({"to": [block(ip)], "ports": [{"port": port}]}),
    };
    let host_aliases = json!([{"ip": ip, "hostnames": [host]}]);
    Ok(Some(Gateway { address: address.clone(), host_aliases, egress }))
}

fn host_and_port(address: &Address) -> Option<(Host, u16)> {
    let url = Url::parse(&address.url.to_string()).ok()?;
    Some((url.host()?.to_owned(), url.port_or_known_default()?))
}

fn block(ip: IpAddr) -> Value {
    json!({"ipBlock": {"cidr": format!("{ip}/{}", if ip.is_ipv4() { 32 } else { 128 })}})
}
