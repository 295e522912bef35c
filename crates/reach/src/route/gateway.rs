//! From a host or an address to a Gateway's proxy, and by its routes on to the backends.

use super::service::Door;
use super::{Branch, Destination, Resolved, Resolver, branches, choose_port, keep_best};
use crate::cluster::filed::Filed;
use crate::model::error::Error;
use crate::model::gateway::{Gateway, GatewayRoute, Listener, ObjectLink, RouteRule, host_rank};
use crate::model::lists::distinct;
use crate::model::objects::{Entry, ObjectRef};
use crate::model::ports::Port;
use crate::model::resource::{Content, Reduced};
use crate::model::selector::{Key, Labels, NAMESPACE_NAME_LABEL};
use crate::route::target::Target;

const GATEWAY_LABEL: &str = "gateway.networking.k8s.io/gateway-name";
const ENVOY_LABELS: [&str; 2] =
    ["gateway.envoyproxy.io/owning-gateway-namespace", "gateway.envoyproxy.io/owning-gateway-name"];
/// Envoy Gateway serves a port below 1024 this much higher.
const ENVOY_SHIFT: u16 = 10_000;

type Named<'w, T> = (&'w ObjectRef, &'w T);

fn as_gateway(found: &Reduced) -> Option<Named<'_, Gateway>> {
    match &found.content {
        Content::Gateway(gateway) => Some((&found.object, gateway)),
        _ => None,
    }
}

fn as_route(found: &Reduced) -> Option<Named<'_, GatewayRoute>> {
    match &found.content {
        Content::GatewayRoute(route) => Some((&found.object, route)),
        _ => None,
    }
}

/// How well a list of host names fits. An empty one fits every host, and least well.
fn rank_among<'a>(
    patterns: impl IntoIterator<Item = &'a String>,
    host: Option<&str>,
) -> Option<usize> {
    let mut patterns = patterns.into_iter().peekable();
    if patterns.peek().is_none() {
        return Some(0);
    }
    patterns.filter_map(|pattern| host_rank(pattern, host?)).max()
}

/// What one Gateway does with a request.
struct Handling<'w> {
    gateway: Named<'w, Gateway>,
    /// The rules that may get it, or why none does.
    rules: Result<Vec<Named<'w, RouteRule>>, String>,
}

impl<'w> Resolver<'w, '_> {
    /// `None` if no trusted route has the host.
    pub(super) fn by_gateway_host(&mut self, host: &str, to: &Target) -> Option<Resolved<'w>> {
        let naming = self.cluster.naming(host);
        let mut routes: Vec<_> = naming.iter().copied().filter_map(as_route).collect();
        routes.retain(|(object, route)| {
            !route.parents.is_empty()
                && self.admits(&object.kind, object.namespace_name(), &object.name)
        });
        let (mut gateways, mut missing) = (Vec::new(), None);
        for (object, route) in &routes {
            for parent in &route.parents {
                let key = Filed::Gateway(parent.namespace.clone(), parent.name.clone());
                match self
                    .cluster
                    .filed(&key)
                    .find_map(as_gateway)
                    .filter(|_| parent.kind == "Gateway")
                {
                    Some(gateway) => gateways.push(gateway),
                    None => {
                        missing = Some(format!(
                            "{} {}/{}, which {object} asks for and the input lacks",
                            parent.kind, parent.namespace, parent.name
                        ));
                    }
                }
            }
        }
        // A route without host names has those of its listener.
        for gateway in naming.into_iter().filter_map(as_gateway) {
            let mut listeners = gateway.1.listeners.iter().filter(|listener| {
                listener.hostname.as_ref().is_some_and(|pattern| host_rank(pattern, host).is_some())
            });
            let catch_alls = self.catch_alls(gateway.0);
            if listeners.any(|listener| {
                catch_alls.iter().any(|&route| self.attaches(route, gateway.0, listener).is_ok())
            }) {
                gateways.push(gateway);
            }
        }
        (!gateways.is_empty() || missing.is_some())
            .then(|| self.enter(&distinct(gateways), missing, &routes, host, to))
    }

    /// A trusted Gateway that has a listener for the host.
    pub(super) fn gateway_listening_for(&self, host: &str) -> Option<&'w ObjectRef> {
        let gateways = self.cluster.naming(host).into_iter().filter_map(as_gateway);
        gateways.map(|(object, _)| object).find(|object| self.trusts(object.namespace_name()))
    }

    /// `None` if no trusted Gateway has the address, with a listener on the port.
    pub(super) fn by_gateway_address(
        &mut self,
        address: &str,
        to: &Target,
    ) -> Option<Resolved<'w>> {
        let gateways =
            self.cluster.filed(&Filed::Address(address.to_owned())).filter_map(as_gateway);
        let mut gateways = gateways
            .filter(|(object, _)| self.admits("Gateway", object.namespace_name(), &object.name));
        let (gateway, port) = gateways.find_map(|gateway| {
            Some((gateway, choose_port(to, gateway.0, &ports_of(&[gateway]), true).ok()?))
        })?;
        let mut handling = self.handle(gateway, &[], None, port, to);
        // A client of HTTP or TLS may name any host, so all that can be judged is the first hop.
        let goes_by_host = |listener: &Listener| {
            listener.port == port && !matches!(&*listener.protocol, "TCP" | "UDP")
        };
        if handling.rules.is_err() && gateway.1.listeners.iter().any(goes_by_host) {
            self.notes.push(format!(
                "{} is judged up to its proxy; name a host to follow a route",
                gateway.0
            ));
            handling.rules = Ok(Vec::new());
        }
        Some(self.follow_gateway(handling, address, port, to).map(|found| (port, found)))
    }

    fn enter(
        &mut self,
        gateways: &[Named<'w, Gateway>],
        missing: Option<String>,
        routes: &[Named<'w, GatewayRoute>],
        host: &str,
        to: &Target,
    ) -> Resolved<'w> {
        let listeners = gateways.iter().flat_map(|(_, gateway)| &gateway.listeners);
        let fitting =
            listeners.filter(|listener| rank_among(&listener.hostname, Some(host)).is_some());
        let usual =
            fitting.map(|listener| listener.port).min_by_key(|port| (port.number != 443, *port));
        let to = Target {
            default_port: to.default_port.or(usual).or(Some(Port::tcp(443))),
            ..to.clone()
        };
        let port = choose_port(&to, &host, &ports_of(gateways), false)?;

        let mut handlings: Vec<_> = gateways
            .iter()
            .map(|&gateway| self.handle(gateway, routes, Some(host), port, &to))
            .collect();
        // The name is taken to resolve to a Gateway that serves it, if there is one.
        keep_best(&mut handlings, |handling| Some(handling.rules.is_ok()));
        let mut found =
            Vec::from_iter(missing.map(|unknown| self.unseen_proxy(unknown, host, port)));
        for handling in handlings {
            found.extend(self.follow_gateway(handling, host, port, &to)?);
        }
        Ok((port, found))
    }

    fn catch_alls(&mut self, gateway: &ObjectRef) -> Vec<Named<'w, GatewayRoute>> {
        let key = Filed::CatchAll(gateway.namespace_name().to_owned(), gateway.name.clone());
        let routes = self.cluster.filed(&key).filter_map(as_route);
        routes.filter(|(object, _)| self.trusts(object.namespace_name())).collect()
    }

    /// Picks the listener by its host name, then the route by its own, then the rule by its path.
    fn handle(
        &mut self,
        gateway: Named<'w, Gateway>,
        routes: &[Named<'w, GatewayRoute>],
        host: Option<&str>,
        port: Port,
        to: &Target,
    ) -> Handling<'w> {
        let refused = |why| Handling { gateway, rules: Err(why) };
        let listeners = gateway.1.listeners.iter().filter(|listener| listener.port == port);
        let ranked = listeners
            .filter_map(|listener| Some((rank_among(&listener.hostname, host)?, listener)));
        let Some((_, listener)) = ranked.max_by_key(|&(rank, _)| rank) else {
            let host = host.map_or(String::new(), |host| format!(" for {host}"));
            return refused(format!("{} has no listener{host} on port {port}", gateway.0));
        };

        let (mut attached, mut why) = (Vec::new(), None);
        for route in routes.iter().copied().chain(self.catch_alls(gateway.0)) {
            match self.attaches(route, gateway.0, listener) {
                Ok(unknown) => {
                    self.unknowns.extend(unknown);
                    attached.push(route);
                }
                Err(refusal) => {
                    why = why.or(Some(format!(
                        "{} does not attach to {}: {refusal}",
                        route.0, gateway.0
                    )));
                }
            }
        }
        let mut rules = Vec::new();
        for (object, route) in attached {
            for rule in &route.rules {
                let path_rank =
                    to.path.as_deref().map_or(Some((0, false)), |path| rule.path.rank(path));
                let rank = rank_among(&route.hostnames, host).zip(path_rank);
                rules.extend(
                    rank.map(|(host, (length, exact))| ((host, exact, length), object, rule)),
                );
            }
        }
        let best =
            rules.iter().filter(|(.., rule)| !rule.is_conditional).map(|&(rank, ..)| rank).max();
        if let (None, Some((_, object, _))) = (best, rules.first()) {
            self.unknowns.push(format!(
                "whether the request has the headers, method or path that {object} asks for"
            ));
        }
        // A pattern's rank is left to the implementation.
        rules.retain(|(rank, _, rule)| {
            Some(*rank) >= best
                || (rule.is_conditional
                    && rule.path.text.is_empty()
                    && Some(rank.0) >= best.map(|best| best.0))
        });
        if rules.is_empty() {
            return refused(
                why.unwrap_or_else(|| format!("no route of {} matches the request", gateway.0)),
            );
        }
        Handling {
            gateway,
            rules: Ok(rules.into_iter().map(|(_, object, rule)| (object, rule)).collect()),
        }
    }

    /// Why a listener does not take a route. If it may, what that depends on.
    fn attaches(
        &self,
        (object, route): Named<'_, GatewayRoute>,
        gateway: &ObjectRef,
        listener: &Listener,
    ) -> Result<Option<String>, String> {
        let (namespace, name) = (object.namespace_name(), &listener.name);
        let picks = |parent: &ObjectLink| {
            (&*parent.kind, &*parent.namespace, &parent.name)
                == ("Gateway", gateway.namespace_name(), &gateway.name)
                && parent.section.as_ref().is_none_or(|section| section == name)
                && parent.port.is_none_or(|port| port == listener.port.number)
        };
        if !route.parents.iter().any(picks) {
            return Err(format!("its parentRefs do not pick the listener {name}"));
        } else if !listener.kinds.contains(&object.kind) {
            return Err(format!("the listener {name} takes no {}", object.kind));
        }
        let Some(selector) = &listener.namespaces else {
            let is_own = namespace == gateway.namespace_name();
            return if is_own {
                Ok(None)
            } else {
                Err(format!("the listener {name} takes routes of its own namespace only"))
            };
        };
        let home = &self.cluster.namespaces[namespace];
        if !home.declared
            && selector.has_key(|key| *key != Key::Label(NAMESPACE_NAME_LABEL.to_owned()))
        {
            Ok(Some(format!(
                "whether {gateway} takes routes of {namespace}, whose labels the input lacks"
            )))
        } else if selector.matches_labels(&home.labels) {
            Ok(None)
        } else {
            Err(format!("the listener {name} does not select the namespace {namespace}"))
        }
    }

    fn follow_gateway(
        &mut self,
        handling: Handling<'w>,
        host: &str,
        port: Port,
        to: &Target,
    ) -> Result<Vec<Branch<'w>>, Error> {
        let (mut onward, mut refusals) = (Vec::new(), Vec::new());
        let mut is_served = handling.rules.as_ref().is_ok_and(Vec::is_empty);
        for (route, rule) in handling.rules.map_err(|why| refusals.push(why)).unwrap_or_default() {
            self.notes.push(format!("{route} serves {host}, through {}", handling.gateway.0));
            if rule.backends.is_empty() && rule.has_own_answer {
                self.notes.push(format!("{route} has the proxy answer by itself, as for a redirect, which is not followed"));
                is_served = true;
            } else if rule.backends.is_empty() {
                refusals.push(format!("{route} has no backend for the request"));
            }
            for backend in &rule.backends {
                if let Some(refusal) = self.refusal_of(route, backend) {
                    refusals.push(refusal);
                } else {
                    onward.extend(branches(self.backend(route, backend, port)?));
                    is_served = true;
                }
            }
        }
        let proxies = self.proxies(handling.gateway, host, port, to)?;
        let ways = is_served.then_some((&onward[..], None)).into_iter();
        let ways = ways.chain(refusals.first().map(|refusal| (&[][..], Some(refusal.as_str()))));
        let extended = ways.flat_map(|(onward, refusal)| {
            proxies.iter().cloned().map(move |mut proxy| {
                proxy.extend(onward, refusal);
                proxy
            })
        });
        Ok(extended.collect())
    }

    /// A backend in another namespace needs a ReferenceGrant there.
    fn refusal_of(
        &mut self,
        route: &ObjectRef,
        ObjectLink { kind, namespace, name, .. }: &ObjectLink,
    ) -> Option<String> {
        let referrer = (route.kind.clone(), route.namespace_name().to_owned());
        let grants = |found: &Reduced| match &found.content {
            Content::ReferenceGrant(grant) => {
                grant.from.contains(&referrer)
                    && grant
                        .services
                        .iter()
                        .any(|granted| granted.as_ref().is_none_or(|granted| granted == name))
            }
            _ => false,
        };
        if kind != "Service"
            || *namespace == referrer.1
            || self.cluster.filed(&Filed::Grants(namespace.clone())).any(grants)
        {
            return None;
        }
        let Some(unread) = self.cluster.unread_in(namespace) else {
            return Some(format!(
                "no ReferenceGrant in {namespace} lets {route} use Service {name}"
            ));
        };
        self.unknowns.push(format!("whether {unread} has a ReferenceGrant for {route}"));
        None
    }

    fn backend(
        &mut self,
        route: &ObjectRef,
        link: &ObjectLink,
        dialled: Port,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let entry = (link.kind == "Service")
            .then(|| self.service(&link.namespace, &link.name))
            .transpose()?;
        let Some((entry, number)) =
            entry.filter(|entry| entry.service.external_name.is_none()).zip(link.port)
        else {
            self.unknowns.push(format!(
                "where {} {} leads, to which {route} sends the request",
                link.kind, link.name
            ));
            return Ok(Vec::new());
        };
        self.through(entry, Port { number, ..dialled }, Entry::Direct)
    }

    /// By the Gateway's address, else by the labels that controllers give their Services and pods.
    fn proxies(
        &mut self,
        (object, gateway): Named<'w, Gateway>,
        host: &str,
        port: Port,
        to: &Target,
    ) -> Result<Vec<Branch<'w>>, Error> {
        let cluster = self.cluster;
        let controller = cluster.filed(&Filed::Class).find_map(|class| match &class.content {
            Content::GatewayClass(controller) if class.object.name == gateway.class => {
                Some(controller.as_str())
            }
            _ => None,
        });
        if controller.map_or(gateway.class == "cilium", |name| name.starts_with("io.cilium/")) {
            let unknown = format!(
                "Cilium's own proxy, which serves {object} as the entity ingress and is not evaluated"
            );
            return Ok(vec![self.unseen_proxy(unknown, host, port)]);
        }
        let has = |labels: &Labels, key: &str, value: &str| {
            labels.get(key).is_some_and(|own| own == value)
        };
        let is_envoy = |labels: &Labels| {
            has(labels, ENVOY_LABELS[0], object.namespace_name())
                && has(labels, ENVOY_LABELS[1], &object.name)
        };
        let belongs = |namespace: &str, labels: &Labels| {
            is_envoy(labels)
                || (namespace == object.namespace_name()
                    && has(labels, GATEWAY_LABEL, &object.name))
        };

        let mut doors: Vec<_> =
            gateway.addresses.iter().flat_map(|address| self.services_at(address)).collect();
        doors.retain(|door| door.to.service.ports.iter().any(|listed| listed.port == port));
        doors.dedup_by(|one, other| std::ptr::eq(one.to, other.to));
        if doors.is_empty() {
            let mut services = self.trusted_services();
            services.retain(|entry| {
                [&entry.labels, &entry.service.selector]
                    .iter()
                    .any(|labels| belongs(&entry.service.namespace, labels))
            });
            doors = Door::outer(services, port);
        }
        if !doors.is_empty() {
            let to = Target::at_port(to.place.clone(), port);
            return Ok(self.by_services(&doors, &to)?.1);
        }

        let namespaces = cluster.namespaces.keys().filter(|name| self.trusts(name));
        let pods = namespaces.flat_map(|name| cluster.pods_in(name));
        let pods = pods.filter(|endpoint| {
            !endpoint.pod.finished && belongs(&endpoint.pod.namespace, &endpoint.pod.labels)
        });
        let mut found = Vec::new();
        for endpoint in pods {
            let shift =
                if is_envoy(&endpoint.pod.labels) && port.number < 1024 { ENVOY_SHIFT } else { 0 };
            let port = Port { number: port.number + shift, ..port };
            found.push(Branch::to(Destination::direct(cluster.party(endpoint), port)));
        }
        if found.is_empty() {
            let unknown = format!(
                "the proxy of {object} (class {}), which is not found in {}",
                gateway.class,
                self.searched()
            );
            found.push(self.unseen_proxy(unknown, host, port));
        }
        Ok(found)
    }
}

fn ports_of<'w>(gateways: &[Named<'w, Gateway>]) -> Vec<(Option<&'w str>, Port)> {
    let listeners = gateways.iter().flat_map(|(_, gateway)| &gateway.listeners);
    listeners.map(|listener| (Some(listener.name.as_str()), listener.port)).collect()
}
