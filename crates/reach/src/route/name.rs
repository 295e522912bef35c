//! What a host name means to a pod: a Service, an Ingress, a Gateway, a load balancer, or the outside.

use super::{Lookup, Resolved, Resolver, choose_port};
use crate::cluster::ServiceEntry;
use crate::cluster::party::Party;
use crate::model::error::Error;
use crate::model::unread::Unread;
use crate::route::target::Target;

const DEFAULT_DOMAIN: &str = "cluster.local";
const MAX_ALIASES: usize = 8;

/// `[pod.]service.namespace.svc.domain`, in parts.
struct ServiceName<'a> {
    pod: Option<&'a str>,
    service: &'a str,
    namespace: &'a str,
    domain: String,
}

impl<'w> Resolver<'w, '_> {
    pub(super) fn host(&mut self, name: &str, absolute: bool, to: &Target) -> Resolved<'w> {
        let Some(ServiceName { pod, service, namespace, domain }) =
            self.service_name(name, absolute)?
        else {
            return self.other_host(name, absolute, to);
        };
        let (pod, service, namespace) =
            (pod.map(str::to_owned), service.to_owned(), namespace.to_owned());
        self.trust(&namespace);
        let entry = self.service(&namespace, &service)?;
        if domain != self.domain() {
            self.notes.push(format!("the cluster domain is taken to be {domain}"));
        }
        let prefix = pod.as_ref().map_or(String::new(), |pod| format!("{pod}."));
        let name = format!("{prefix}{service}.{namespace}.svc.{domain}");
        self.lookup = Some(Lookup { name, in_cluster: true });

        let (port, mut branches) = self.by_service(entry, to)?;
        let Some(wanted) = pod else { return Ok((port, branches)) };
        let hostname =
            |party: &Party<'w>| party.pod().map(|pod| pod.hostname.as_ref().unwrap_or(&pod.name));
        let known: Vec<_> = branches
            .iter()
            .filter_map(|branch| hostname(&branch.destination.party))
            .cloned()
            .collect();
        branches.retain(|branch| {
            branch.destination.is_assumed || hostname(&branch.destination.party) == Some(&wanted)
        });
        if branches.is_empty() {
            return Err(Error::unknown(
                format!("{} has no pod {wanted}", entry.service),
                &wanted,
                known,
            ));
        }
        // The name stands for this pod alone, not for whatever the Service selects.
        branches
            .iter_mut()
            .filter(|branch| !branch.destination.is_assumed)
            .for_each(|branch| branch.destination.via = None);
        Ok((port, branches))
    }

    /// A name that is no Service's.
    fn other_host(&mut self, name: &str, absolute: bool, to: &Target) -> Resolved<'w> {
        let labels: Vec<_> = name.split('.').collect();
        let domain = self.domain();
        if let [dashed, _, "pod", ref rest @ ..] = labels[..]
            && (rest.is_empty() || rest.join(".") == domain)
            && let Ok(address) =
                dashed.replace('-', ".").parse().or(dashed.replace('-', ":").parse())
        {
            let name = format!("{}.{domain}", labels[..3].join("."));
            self.lookup = Some(Lookup { name, in_cluster: true });
            return self.address(address, to);
        }
        // The cluster's DNS passes no such name on, and a rule for the outside would allow it.
        if name.ends_with(&format!(".{domain}")) {
            return Err(Error::Unanswerable(format!(
                "{name} is under the cluster domain, and is not NAME.NAMESPACE.svc.{domain}"
            )));
        }
        self.note_if_ambiguous(&labels, absolute);
        self.lookup = Some(Lookup { name: name.to_owned(), in_cluster: false });
        self.public_name(name, to)
    }

    /// A name such as `minio.storage` may well be meant for a Service that is not trusted. It is
    /// not followed there, but neither may it pass for the outside, which most tenants can reach.
    fn note_if_ambiguous(&mut self, labels: &[&str], absolute: bool) {
        let (service, namespace, advice) = match *labels {
            [service, namespace] if !absolute => {
                (service, namespace, "add .svc if it does, and a final dot if not")
            }
            [service, namespace, "svc", ..] | [_, service, namespace, "svc", ..]
                if self.cluster.settings.cluster_domain.is_none() =>
            {
                (service, namespace, "give the cluster domain")
            }
            _ => return,
        };
        if self.cluster.service(namespace, service).is_some()
            && !self.admits("Service", namespace, service)
        {
            let name = labels.join(".");
            self.unknowns
                .push(format!("whether {name} means Service {namespace}/{service} ({advice})"));
        }
    }

    fn domain(&self) -> String {
        let given = self.cluster.settings.cluster_domain.as_deref();
        crate::model::dns_name::canonical(given.unwrap_or(DEFAULT_DOMAIN))
    }

    /// `None` for a name that is not the cluster's.
    fn service_name<'a>(
        &self,
        name: &'a str,
        absolute: bool,
    ) -> Result<Option<ServiceName<'a>>, Error>
    where
        Self: 'a,
    {
        let labels: Vec<_> = name.split('.').collect();
        let is_namespace = |name: &str| self.cluster.namespaces.contains_key(name);
        let short = |pod, service, namespace| ServiceName {
            pod,
            service,
            namespace,
            domain: self.domain(),
        };
        let (pod, service, namespace, domain) = match labels[..] {
            [service, namespace, "svc", ref domain @ ..] => (None, service, namespace, domain),
            [pod, service, namespace, "svc", ref domain @ ..] => {
                (Some(pod), service, namespace, domain)
            }
            _ if absolute => return Ok(None),
            [service] => {
                let no_search = || {
                    Error::Unanswerable(format!("{name} needs its namespace: {name}.NAMESPACE.svc"))
                };
                return Ok(Some(short(None, service, self.search.ok_or_else(no_search)?)));
            }
            // Anyone who can name a namespace `org` could otherwise capture `example.org`.
            [service, namespace] if is_namespace(namespace) && self.trusts(namespace) => {
                return Ok(Some(short(None, service, namespace)));
            }
            [pod, service, namespace]
                if self.cluster.service(namespace, service).is_some() && self.trusts(namespace) =>
            {
                return Ok(Some(short(Some(pod), service, namespace)));
            }
            _ => return Ok(None),
        };

        let domain = domain.join(".");
        if domain.is_empty() || domain == self.domain() {
            return Ok(Some(short(pod, service, namespace)));
        }
        let is_private = labels.last() == Some(&"local");
        let is_ours = is_namespace(namespace) && self.trusts(namespace);
        if !is_private && !is_ours {
            return Ok(None);
        }
        // Judged as an outside name, a Service under the wrong domain would often come out `allow`.
        match &self.cluster.settings.cluster_domain {
            None => Ok(Some(ServiceName { pod, service, namespace, domain })),
            Some(given) => Err(Error::Unanswerable(format!(
                "{name} names a Service under {domain}, but the cluster domain is {given}"
            ))),
        }
    }

    /// Follows ExternalName Services. Policy on names sees only the name that the client asked for.
    pub(super) fn alias(&mut self, first: &'w ServiceEntry, to: &Target) -> Resolved<'w> {
        let own_name =
            format!("{}.{}.svc.{}", first.service.name, first.service.namespace, self.domain());
        self.lookup.get_or_insert(Lookup { name: own_name, in_cluster: true });
        let mut entry = first;
        for _ in 0..MAX_ALIASES {
            let Some(name) = &entry.service.external_name else {
                return self.by_service(entry, to);
            };
            self.notes.push(format!("{} is another name for {name}", entry.service));
            let Some(ServiceName { service, namespace, .. }) = self.service_name(name, true)?
            else {
                return self.public_name(name, to);
            };
            if !self.trusts(namespace) {
                return Err(Error::Unanswerable(format!(
                    "{} leads out of its namespace, to {name}",
                    entry.service
                )));
            }
            entry = self.service(namespace, service)?;
        }
        Err(Error::Unanswerable(format!(
            "{} leads into a loop of ExternalName Services",
            first.service
        )))
    }

    fn public_name(&mut self, name: &str, to: &Target) -> Resolved<'w> {
        if let Some(resolved) = self.by_ingress(name, to) {
            return resolved;
        }
        if let Some(resolved) =
            self.by_gateway_host(name, to).or_else(|| self.by_external_address(name, to))
        {
            return resolved;
        }
        let may_serve = |unread: &Unread| {
            unread.mentions(name)
                && unread.namespace.as_deref().is_none_or(|namespace| self.trusts(namespace))
        };
        if let Some(unread) = self.cluster.unread_that(may_serve) {
            let missing = format!("the input has no Ingress or route for {name}");
            return Err(Error::Unread { missing, unread });
        }
        if let Some(gateway) = self.gateway_listening_for(name) {
            let port = choose_port(to, &name, &[], false)?;
            let unknown = format!(
                "whether {name} leads to {gateway}, which listens for it and has no route for it"
            );
            return Ok((port, vec![self.unseen_proxy(unknown, name, port)]));
        }
        if self.trusted.is_none() {
            self.notes.push(format!("no Ingress, route or Service in the input has the name {name}; taken to be outside the cluster"));
        }
        self.outside(self.asked_for(name), to)
    }

    /// The outside, under the name that the client looked up.
    pub(super) fn asked_for(&self, name: &str) -> Party<'w> {
        Party::named(self.lookup.as_ref().map_or(name, |lookup| &lookup.name))
    }
}
