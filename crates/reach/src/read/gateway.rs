//! Gateway API: Gateways, their classes, routes and ReferenceGrants.

use tenantry_manifests::Node;

use super::routing::external_address;
use crate::fields::{Fields, Read, Warnings, problem, texts_of};
use crate::model::dns_name::canonical;
use crate::model::gateway::{
    Gateway, GatewayRoute, Listener, ObjectLink, ReferenceGrant, RouteRule,
};
use crate::model::objects::{ObjectRef, PathMatch};
use crate::model::ports::Port;
use crate::model::resource::Content;
use crate::model::selector::{Key, Selector};

fn spec(node: &Node) -> Read<&Node> {
    Ok(node.mapping(&["spec"])?.unwrap_or(node))
}

pub(super) fn class(node: &Node) -> Read<Content> {
    Ok(Content::GatewayClass(spec(node)?.text("controllerName")?.unwrap_or_default()))
}

pub(super) fn gateway(node: &Node) -> Read<Content> {
    let spec = spec(node)?;
    let mut addresses = Vec::new();
    for part in node.mapping(&["status"])?.into_iter().chain([spec]) {
        let texts = texts_of(part.mappings("addresses")?, "value")?;
        addresses.extend(texts.iter().map(|text| external_address(text)));
    }
    Ok(Content::Gateway(Gateway {
        class: spec.text("gatewayClassName")?.unwrap_or_default(),
        listeners: spec.mappings("listeners")?.iter().map(listener).collect::<Read<_>>()?,
        addresses,
    }))
}

fn listener(node: &Node) -> Read<Listener> {
    let number = node.port("port")?.filter(|&number| number != 0);
    let number = number.ok_or_else(|| problem(node, "a listener needs a port"))?;
    let protocol = node.text("protocol")?.unwrap_or_default();
    let allowed = node.mapping(&["allowedRoutes"])?.unwrap_or(node);
    let mut kinds = texts_of(allowed.mappings("kinds")?, "kind")?;
    if kinds.is_empty() {
        kinds = match protocol.as_str() {
            "HTTP" | "HTTPS" => vec!["HTTPRoute".to_owned(), "GRPCRoute".to_owned()],
            "TLS" => vec!["TLSRoute".to_owned(), "TCPRoute".to_owned()],
            other => vec![format!("{other}Route")],
        };
    }
    let admitted = allowed.mapping(&["namespaces"])?.unwrap_or(allowed);
    let namespaces = match (admitted.text("from")?.as_deref(), admitted.mapping(&["selector"])?) {
        (None | Some("Same"), _) => None,
        (Some("All"), _) => Some(Selector::default()),
        (Some("Selector"), Some(selector)) => {
            Some(Warnings::default().selector(selector, Key::Label)?)
        }
        _ => return Err(problem(admitted, "from must be Same, All, or Selector with a selector")),
    };
    Ok(Listener {
        name: node.text("name")?.unwrap_or_default(),
        port: if protocol == "UDP" { Port::udp(number) } else { Port::tcp(number) },
        protocol,
        hostname: node.text("hostname")?.as_deref().map(canonical),
        namespaces,
        kinds,
    })
}

pub(super) fn route(node: &Node, object: &ObjectRef) -> Read<Content> {
    let spec = spec(node)?;
    let parents = spec.mappings("parentRefs")?.iter().map(|parent| link(parent, "Gateway", object));
    let mut route = GatewayRoute {
        parents: parents.collect::<Read<_>>()?,
        hostnames: spec.texts("hostnames")?.iter().map(|host| canonical(host)).collect(),
        rules: Vec::new(),
    };
    // A Service as a parent is a mesh's business.
    route.parents.retain(|parent| parent.kind != "Service");
    for rule in spec.mappings("rules")? {
        let has_weight = |backend: &&Node| backend.get("weight").and_then(Node::as_i64) != Some(0);
        let backends = rule.mappings("backendRefs")?.iter().filter(has_weight);
        let filters = texts_of(rule.mappings("filters")?, "type")?;
        let any_request = RouteRule {
            backends: backends
                .map(|backend| link(backend, "Service", object))
                .collect::<Read<_>>()?,
            has_own_answer: filters
                .iter()
                .any(|kind| kind == "RequestRedirect" || kind == "ExtensionRef"),
            ..RouteRule::default()
        };
        let matches = rule.mappings("matches")?;
        for wanted in matches {
            route.rules.push(narrowed(&any_request, wanted)?);
        }
        route.rules.extend(matches.is_empty().then_some(any_request));
    }
    if route.rules.is_empty() {
        route.rules.push(RouteRule::default());
    }
    Ok(Content::GatewayRoute(route))
}

fn narrowed(rule: &RouteRule, wanted: &Node) -> Read<RouteRule> {
    let path = wanted.mapping(&["path"])?.unwrap_or(wanted);
    let kind = path.text("type")?;
    let is_pattern = kind.as_deref() == Some("RegularExpression");
    let text = path.text("value")?.filter(|_| !is_pattern).unwrap_or_default();
    Ok(RouteRule {
        path: PathMatch { text, exact: kind.as_deref() == Some("Exact") },
        is_conditional: is_pattern
            || ["headers", "queryParams", "method"].iter().any(|key| wanted.get(key).is_some()),
        ..rule.clone()
    })
}

fn link(node: &Node, usual_kind: &str, from: &ObjectRef) -> Read<ObjectLink> {
    Ok(ObjectLink {
        kind: node.text("kind")?.unwrap_or_else(|| usual_kind.to_owned()),
        namespace: node.text("namespace")?.unwrap_or_else(|| from.namespace_name().to_owned()),
        name: node.text("name")?.ok_or_else(|| problem(node, "a reference needs a name"))?,
        section: node.text("sectionName")?,
        port: node.port("port")?,
    })
}

pub(super) fn grant(node: &Node) -> Read<Content> {
    let (spec, mut grant) = (spec(node)?, ReferenceGrant::default());
    for from in spec.mappings("from")? {
        if from.text("group")?.as_deref() == Some("gateway.networking.k8s.io") {
            grant.from.extend(from.text("kind")?.zip(from.text("namespace")?));
        }
    }
    for to in spec.mappings("to")? {
        if to.text("group")?.is_none() && to.text("kind")?.as_deref() == Some("Service") {
            grant.services.push(to.text("name")?);
        }
    }
    Ok(Content::ReferenceGrant(grant))
}
