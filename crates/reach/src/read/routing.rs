//! The objects that say where a name or an address leads.

use std::net::IpAddr;

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, addresses, cidr, problem, texts_of};
use crate::model::dns_name::canonical;
use crate::model::objects::{
    Entry, ExternalAddress, Ingress, IngressClass, IngressPath, ListedEndpoints, ObjectRef,
    PathMatch, PortRef, Service, ServicePort,
};
use crate::model::ports::{Port, is_port_name};
use crate::model::resource::Content;

pub(super) fn node(node: &Node) -> Read<Content> {
    let listed =
        node.mapping(&["status"])?.map_or(Ok(&[][..]), |status| status.mappings("addresses"))?;
    Ok(Content::Node(addresses(texts_of(listed, "address")?)))
}

pub(super) fn service(node: &Node, object: &ObjectRef) -> Read<Content> {
    let mut service = Service {
        namespace: object.namespace_name().to_owned(),
        name: object.name.clone(),
        external_addresses: load_balancer(node)?,
        ..Service::default()
    };
    let Some(spec) = node.mapping(&["spec"])? else { return Ok(Content::Service(service)) };
    let (kind, cluster_ip) = (spec.text("type")?, spec.text("clusterIP")?);
    service.selector = spec.labels("selector")?;
    service.headless = cluster_ip.as_deref() == Some("None");
    service.load_balancer = kind.as_deref() == Some("LoadBalancer");
    if kind.as_deref() == Some("ExternalName") {
        service.external_name = spec.text("externalName")?.as_deref().map(canonical);
    }
    service.cluster_addresses = addresses(cluster_ip.into_iter().chain(spec.texts("clusterIPs")?));
    let entered =
        |entry| move |text: String| ExternalAddress { text: external_address(&text), entry };
    if service.load_balancer && service.external_addresses.is_empty() {
        service
            .external_addresses
            .extend(spec.text("loadBalancerIP")?.map(entered(Entry::Balancer)));
    }
    service
        .external_addresses
        .extend(spec.texts("externalIPs")?.into_iter().map(entered(Entry::ExternalIp)));
    service.is_internally_local = spec.text("internalTrafficPolicy")?.as_deref() == Some("Local");
    service.is_externally_local = spec.text("externalTrafficPolicy")?.as_deref() == Some("Local");
    let mut ranges = spec.texts("loadBalancerSourceRanges")?;
    if ranges.is_empty() {
        let listed = annotation(node, "service.beta.kubernetes.io/load-balancer-source-ranges")?;
        ranges.extend(listed.iter().flat_map(|listed| listed.split(',')).map(str::to_owned));
    }
    service.source_ranges =
        ranges.iter().map(|text| cidr(spec, text.trim())).collect::<Read<_>>()?;
    for port in spec.mappings("ports")? {
        let number = port.port("port")?.filter(|&number| number != 0);
        let number = number.ok_or_else(|| problem(port, "a Service port needs a number"))?;
        service.ports.push(ServicePort {
            name: port.text("name")?,
            port: Port { number, protocol: port.protocol()? },
            target: port_ref(port, "targetPort")?.unwrap_or(PortRef::Number(number)),
            node_port: port.port("nodePort")?,
        });
    }
    Ok(Content::Service(service))
}

fn port_ref(node: &Node, key: &str) -> Read<Option<PortRef>> {
    Ok(match node.text(key)? {
        Some(name) if is_port_name(&name) => Some(PortRef::Name(name)),
        Some(_) => node.port(key)?.filter(|&number| number != 0).map(PortRef::Number),
        None => None,
    })
}

/// One spelling for each address or host name, so that they compare as text.
pub(super) fn external_address(text: &str) -> String {
    text.parse::<IpAddr>().map_or_else(|_| canonical(text), |address| address.to_string())
}

fn load_balancer(node: &Node) -> Read<Vec<ExternalAddress>> {
    let Some(status) = node.mapping(&["status", "loadBalancer"])? else { return Ok(Vec::new()) };
    let points = status.mappings("ingress")?;
    // Nodes translate only an address that they know, and that the balancer lets them (KEP-1860).
    let has_address = !texts_of(points, "ip")?.is_empty();
    let mut found = Vec::new();
    for point in points {
        let is_proxy = !has_address || point.text("ipMode")?.as_deref() == Some("Proxy");
        let entry = if is_proxy { Entry::Proxy } else { Entry::Balancer };
        let texts = point.text("ip")?.into_iter().chain(point.text("hostname")?);
        found.extend(texts.map(|text| ExternalAddress { text: external_address(&text), entry }));
    }
    Ok(found)
}

fn listed_ports(node: &Node) -> Read<Vec<(Option<String>, Port)>> {
    let mut ports = Vec::new();
    for port in node.mappings("ports")? {
        if let Some(number @ 1..) = port.port("port")? {
            ports.push((port.text("name")?, Port { number, protocol: port.protocol()? }));
        }
    }
    Ok(ports)
}

pub(super) fn endpoints(node: &Node, object: &ObjectRef) -> Read<Content> {
    let read = |subset: &Node| {
        let ready = texts_of(subset.mappings("addresses")?, "ip")?;
        let others = texts_of(subset.mappings("notReadyAddresses")?, "ip")?;
        Ok(ListedEndpoints {
            service: object.name.clone(),
            addresses: addresses([ready, others].concat()),
            ports: listed_ports(subset)?,
        })
    };
    node.mappings("subsets")?.iter().map(read).collect::<Read<_>>().map(Content::Endpoints)
}

pub(super) fn endpoint_slice(node: &Node) -> Read<Content> {
    let labels = node.mapping(&["metadata", "labels"])?;
    let service = labels.map(|labels| labels.text("kubernetes.io/service-name")).transpose()?;
    let Some(service) = service.flatten() else { return Ok(Content::Endpoints(Vec::new())) };
    let mut texts = Vec::new();
    for endpoint in node.mappings("endpoints")? {
        texts.extend(endpoint.texts("addresses")?);
    }
    let (addresses, ports) = (addresses(texts), listed_ports(node)?);
    Ok(Content::Endpoints(vec![ListedEndpoints { service, addresses, ports }]))
}

fn annotation(node: &Node, key: &str) -> Read<Option<String>> {
    node.mapping(&["metadata", "annotations"])?.map_or(Ok(None), |all| all.text(key))
}

pub(super) fn ingress(node: &Node) -> Read<Content> {
    let mut ingress = Ingress {
        class: annotation(node, "kubernetes.io/ingress.class")?,
        paths: Vec::new(),
        tls_hosts: Vec::new(),
        external_addresses: load_balancer(node)?.into_iter().map(|address| address.text).collect(),
    };
    let Some(spec) = node.mapping(&["spec"])? else { return Ok(Content::Ingress(ingress)) };
    ingress.class = spec.text("ingressClassName")?.or(ingress.class);
    for tls in spec.mappings("tls")? {
        ingress.tls_hosts.extend(tls.texts("hosts")?.iter().map(|host| canonical(host)));
    }
    for rule in spec.mappings("rules")? {
        // A rule without a host does not say which names lead to it.
        let Some(host) = rule.text("host")?.as_deref().map(canonical) else { continue };
        let paths = rule.mapping(&["http"])?.map_or(Ok(&[][..]), |http| http.mappings("paths"))?;
        for path in paths {
            ingress.paths.push(IngressPath {
                host: host.clone(),
                path: PathMatch {
                    text: path.text("path")?.unwrap_or_default(),
                    exact: path.text("pathType")?.as_deref() == Some("Exact"),
                },
                backend: backend(path, "backend")?,
            });
        }
        if paths.is_empty() {
            let backend = backend(spec, "defaultBackend")?;
            ingress.paths.push(IngressPath { host, path: PathMatch::default(), backend });
        }
    }
    Ok(Content::Ingress(ingress))
}

fn backend(node: &Node, key: &str) -> Read<Option<(String, PortRef)>> {
    let Some(service) = node.mapping(&[key, "service"])? else { return Ok(None) };
    let Some(port) = service.mapping(&["port"])? else { return Ok(None) };
    Ok(service.text("name")?.zip(port_ref(port, "number")?.or(port_ref(port, "name")?)))
}

pub(super) fn ingress_class(node: &Node) -> Read<Content> {
    let default = annotation(node, "ingressclass.kubernetes.io/is-default-class")?;
    Ok(Content::IngressClass(IngressClass {
        controller: node.mapping(&["spec"])?.map_or(Ok(None), |spec| spec.text("controller"))?,
        is_default: default.as_deref() == Some("true"),
    }))
}
