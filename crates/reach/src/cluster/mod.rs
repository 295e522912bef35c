//! One cluster's objects, joined and indexed, ready for questions.

pub(crate) mod addresses;
mod bind;
pub(crate) mod filed;
pub(crate) mod index;
pub(crate) mod party;
mod placeholders;
mod pods;
mod unread;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use elsa::sync::FrozenMap;

use crate::cluster::addresses::AddressClasses;
use crate::cluster::filed::Filed;
use crate::cluster::index::Index;
use crate::model::address::Space;
use crate::model::error::{Error, Problem};
use crate::model::identity::Endpoint;
use crate::model::objects::{IngressClass, ListedEndpoints, ObjectRef, Origin, Pod, Service};
use crate::model::policy::{Dialect, Direction, Policy, Rule, Subject};
use crate::model::ports::Protocol;
use crate::model::resource::{Content, Reduced, Resource};
use crate::model::selector::{Labels, NAMESPACE_NAME_LABEL};
use crate::model::settings::{Cni, Settings};
use crate::model::unread::Unread;

/// The input is taken to be the whole cluster, apart from its DNS and its API server.
pub struct Cluster {
    resources: Vec<Resource>,
    unread: Vec<Resource>,
    flaws: Vec<(ObjectRef, Problem)>,
    unevaluated: Vec<Problem>,
    filed: HashMap<Filed, Vec<Resource>>,
    pub(crate) settings: Settings,
    pub(crate) cni: Cni,
    pub(crate) namespaces: BTreeMap<String, Namespace>,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) policies: Vec<Policy>,
    /// Indices into `policies` of those that select nodes.
    pub(crate) host_policies: Vec<usize>,
    /// And of those that may select pods of more than one namespace.
    wider_policies: Vec<usize>,
    /// For each policy and direction, whether a rule has a CIDR.
    has_blocks: Vec<[bool; 2]>,
    /// The port names that egress rules use.
    pub(crate) egress_port_names: HashSet<String>,
    /// Indices into `endpoints` of NodeLocal DNSCache's pods.
    pub(crate) dns_caches: Vec<usize>,
    pub(crate) nodes: BTreeMap<String, Node>,
    /// The namespace and name of the Service that pods send their lookups to.
    pub(crate) dns: (String, String),
    /// The number behind each port name across the cluster; `None` where pods disagree.
    pub(crate) port_names: HashMap<(String, Protocol), Option<u16>>,
    // These are filled as questions need them.
    address_classes: FrozenMap<(Vec<usize>, Direction, Space), Box<AddressClasses>>,
    new_pods: FrozenMap<String, Box<Endpoint>>,
    homes: OnceLock<HashMap<String, Vec<String>>>,
}

#[derive(Default)]
pub(crate) struct Namespace {
    pub labels: Arc<Labels>,
    /// Whether the input has the Namespace object, and so its labels.
    pub declared: bool,
    /// Nothing in the input is in it; it holds the DNS or the API server's Service.
    pub is_assumed: bool,
    /// It is being deleted.
    pub is_terminating: bool,
    /// Indices into the cluster's `endpoints`, without placeholders.
    pub pods: Vec<usize>,
    /// The placeholder for a new pod without labels.
    pub new_pod: usize,
    /// The placeholder for the pods that an unread part of the input may make here.
    pub unread_pod: Option<usize>,
    pub services: BTreeMap<String, ServiceEntry>,
    pub listed_endpoints: Vec<ListedEndpoints>,
    /// Indices into the cluster's `policies` of those that are written here.
    pub policies: Vec<usize>,
    /// The kind and name of each policy object here, valid or not.
    pub policy_names: BTreeSet<(String, String)>,
}

/// A Service and the pods behind it.
#[derive(Default)]
pub(crate) struct ServiceEntry {
    pub service: Service,
    pub labels: Labels,
    /// Indices into the cluster's `endpoints`. One placeholder, if its selector matches no pod.
    pub pods: Vec<usize>,
    /// The input lacks it, but every cluster has it.
    pub assumed: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    /// `None` for a node that is known only from the pods on it.
    pub labels: Option<Labels>,
    pub addresses: Vec<IpAddr>,
}

impl Cluster {
    /// Of two objects with one kind and name the later counts, as it does for `kubectl apply`.
    pub fn new(resources: impl IntoIterator<Item = Resource>, settings: Settings) -> Self {
        let (unread, resources): (Vec<_>, Vec<_>) =
            resources.into_iter().partition(Resource::is_unread);
        let (resources, mut flaws) = latest(&resources);
        for Reduced { object, warnings, .. } in resources.iter().map(|resource| &*resource.0) {
            flaws.extend(warnings.iter().map(|warning| (object.clone(), warning.clone())));
        }
        let has_cilium_policy = resources.iter().any(Resource::is_cilium_policy);
        let mut cluster = Self {
            resources: resources.clone(),
            unread: unread.clone(),
            flaws,
            unevaluated: Vec::new(),
            filed: filed::file(&resources),
            cni: settings.cni.unwrap_or(if has_cilium_policy {
                Cni::Cilium
            } else {
                Cni::Kubernetes
            }),
            settings,
            namespaces: BTreeMap::new(),
            endpoints: Vec::new(),
            policies: Vec::new(),
            host_policies: Vec::new(),
            wider_policies: Vec::new(),
            has_blocks: Vec::new(),
            egress_port_names: HashSet::new(),
            dns_caches: Vec::new(),
            nodes: BTreeMap::new(),
            dns: Default::default(),
            port_names: HashMap::new(),
            address_classes: FrozenMap::new(),
            new_pods: FrozenMap::new(),
            homes: OnceLock::new(),
        };
        let reduced = || resources.iter().chain(&unread).map(|resource| &*resource.0);
        reduced().for_each(|resource| cluster.add_unless_pods(resource));
        cluster.add_pods(reduced());
        cluster.add_placeholders();
        cluster.add_policies(reduced());
        cluster
    }

    /// The same cluster as it would be without some policies.
    pub fn without_policies(&self, leave_out: impl Fn(&Resource) -> bool) -> Self {
        let kept =
            self.resources.iter().filter(|resource| !(resource.is_policy() && leave_out(resource)));
        Self::new(
            kept.chain(&self.unread).cloned(),
            Settings { cni: Some(self.cni), ..self.settings.clone() },
        )
    }

    /// Says whose reading of the policies was used, and whether that was the user's choice.
    pub fn describe_cni(&self) -> String {
        let (name, sign) = match (self.cni, self.settings.cilium_release) {
            (Cni::Kubernetes, _) => ("Kubernetes specifies".to_owned(), "no"),
            (Cni::Cilium, None) => ("Cilium 1.17 and later enforce".to_owned(), "a"),
            (Cni::Cilium, Some(release)) => (format!("Cilium {release} enforces"), "a"),
        };
        match self.settings.cni {
            Some(_) => format!("Judged as {name} it."),
            None => format!("Judged as {name} it (assumed: the input has {sign} Cilium policy)."),
        }
    }

    pub fn cni(&self) -> Cni {
        self.cni
    }

    /// All that is flawed, not evaluated or not read.
    pub fn warnings(&self) -> Vec<&Problem> {
        self.flaws
            .iter()
            .map(|(_, flaw)| flaw)
            .chain(&self.unevaluated)
            .chain(self.unread())
            .collect()
    }

    /// Policies that are invalid or misspelt, and objects that are defined twice.
    pub fn flaws(&self) -> &[(ObjectRef, Problem)] {
        &self.flaws
    }

    /// Policies that are not evaluated.
    pub fn unevaluated(&self) -> &[Problem] {
        &self.unevaluated
    }

    /// The files, releases and objects that could not be read.
    pub fn unread(&self) -> impl Iterator<Item = &Problem> {
        self.unread.iter().flat_map(|resource| &resource.0.warnings)
    }

    /// Whether the input has no pod and no workload.
    pub fn has_no_pods(&self) -> bool {
        self.pods().next().is_none()
    }

    /// The input's namespaces that are not being deleted, with labels if it has the object.
    pub fn namespace_labels(
        &self,
    ) -> impl Iterator<Item = (&str, Option<&BTreeMap<String, String>>)> {
        let active = self
            .namespaces
            .iter()
            .filter(|(_, namespace)| !namespace.is_terminating && !namespace.is_assumed);
        active.map(|(name, namespace)| {
            (name.as_str(), namespace.declared.then_some(&*namespace.labels))
        })
    }

    /// Whether a namespace has a policy of this kind and name, valid or not.
    pub fn has_policy(&self, namespace: &str, kind: &str, name: &str) -> bool {
        let wanted = (kind.to_owned(), name.to_owned());
        self.namespaces.get(namespace).is_some_and(|found| found.policy_names.contains(&wanted))
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Reduced> {
        self.resources.iter().map(|resource| &*resource.0)
    }

    /// The objects that are filed under a key: see [`Filed`].
    pub(crate) fn filed<'w>(&'w self, key: &Filed) -> impl Iterator<Item = &'w Reduced> + use<'w> {
        self.filed.get(key).into_iter().flatten().map(|resource| &*resource.0)
    }

    /// The Ingresses, routes and Gateways that name a host, or a wildcard above it.
    pub(crate) fn naming(&self, host: &str) -> Vec<&Reduced> {
        let above = host.match_indices('.').map(|(dot, _)| format!("*{}", &host[dot..]));
        let keys = std::iter::once(host.to_owned()).chain(above).map(Filed::Host);
        let mut seen = HashSet::new();
        keys.flat_map(|key| self.filed(&key))
            .filter(|found| seen.insert(std::ptr::from_ref(*found)))
            .collect()
    }

    pub(crate) fn ingress_classes(&self) -> impl Iterator<Item = (&Reduced, &IngressClass)> {
        self.filed(&Filed::Class).filter_map(|resource| match &resource.content {
            Content::IngressClass(class) => Some((resource, class)),
            _ => None,
        })
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = &ServiceEntry> {
        self.namespaces.values().flat_map(|namespace| namespace.services.values())
    }

    pub(crate) fn service(&self, namespace: &str, name: &str) -> Option<&ServiceEntry> {
        self.namespaces.get(namespace)?.services.get(name)
    }

    pub(crate) fn listed_endpoints(
        &self,
        service: &Service,
    ) -> impl Iterator<Item = &ListedEndpoints> {
        let listed = self.namespaces[&service.namespace].listed_endpoints.iter();
        listed.filter(|listed| listed.service == service.name)
    }

    /// The pods and templates of the input, without placeholders.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().filter(|endpoint| endpoint.pod.origin != Origin::Placeholder)
    }

    pub(crate) fn pods_in(&self, namespace: &str) -> impl Iterator<Item = &Endpoint> + use<'_> {
        let ids = self.namespaces.get(namespace).map_or(&[][..], |namespace| &namespace.pods);
        ids.iter().map(|&id| &self.endpoints[id])
    }

    pub(crate) fn namespace(&self, name: &str) -> Result<&Namespace, Error> {
        self.namespaces.get(name).ok_or_else(|| {
            let missing = format!("the input has no namespace {name}");
            let nearest = self.namespaces_like(name).into_iter().map(str::to_owned).collect();
            self.or_unread(name, Error::Unknown { missing, nearest })
        })
    }

    fn namespace_mut(&mut self, name: &str) -> &mut Namespace {
        self.namespaces.entry(name.to_owned()).or_insert_with(|| {
            let labels = Labels::from([(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned())]);
            Namespace { labels: Arc::new(labels), ..Namespace::default() }
        })
    }

    fn add_unless_pods(&mut self, Reduced { object, labels, content, .. }: &Reduced) {
        match (content, &object.namespace) {
            (Content::Namespace { is_terminating }, _) => {
                let namespace = self.namespace_mut(&object.name);
                let mut labels = labels.clone();
                labels.insert(NAMESPACE_NAME_LABEL.to_owned(), object.name.clone());
                (namespace.labels, namespace.declared) = (Arc::new(labels), true);
                namespace.is_terminating = *is_terminating;
            }
            (Content::Node(addresses), _) => {
                let node = Node { labels: Some(labels.clone()), addresses: addresses.clone() };
                self.nodes.insert(object.name.clone(), node);
            }
            (Content::Service(service), Some(namespace)) => {
                let (service, labels) = (service.clone(), labels.clone());
                let entry = ServiceEntry { service, labels, ..ServiceEntry::default() };
                self.namespace_mut(namespace).services.insert(object.name.clone(), entry);
            }
            (Content::Endpoints(listed), Some(namespace)) => {
                self.namespace_mut(namespace).listed_endpoints.extend(listed.iter().cloned());
            }
            (Content::Unread(Unread { namespace: Some(namespace), .. }), _)
            | (_, Some(namespace)) => {
                self.namespace_mut(namespace);
            }
            (_, None) => {}
        }
    }

    fn add_pods<'a>(&mut self, resources: impl Iterator<Item = &'a Reduced>) {
        let pods = resources.flat_map(|resource| match &resource.content {
            Content::Pods(pods) => pods.as_slice(),
            _ => &[],
        });
        for pod in pods {
            let id = self.add_endpoint(Arc::clone(pod));
            self.namespace_mut(&pod.namespace).pods.push(id);
            if pod.workload_kind == "DaemonSet" && !pod.caches_dns_at.is_empty() {
                self.dns_caches.push(id);
            }
            if pod.host_network {
                if let Some(node) = &pod.node {
                    self.nodes.entry(node.clone()).or_default().addresses.extend(&pod.addresses);
                }
                continue;
            }
            for declared in &pod.ports {
                let (Some(name), port) = (&declared.name, declared.port) else { continue };
                let known = self.port_names.entry((name.clone(), port.protocol));
                known.or_insert(Some(port.number)).take_if(|known| *known != port.number);
            }
        }
    }

    fn add_endpoint(&mut self, pod: Arc<Pod>) -> usize {
        let labels = Arc::clone(&self.namespaces[&pod.namespace].labels);
        self.endpoints.push(Endpoint::new(pod, labels, self.cni));
        self.endpoints.len() - 1
    }

    fn add_policies<'a>(&mut self, resources: impl Iterator<Item = &'a Reduced>) {
        for resource in resources {
            let Content::Policies(policies) = &resource.content else { continue };
            if let ObjectRef { kind, name, namespace: Some(namespace), .. } = &resource.object {
                self.namespace_mut(namespace).policy_names.insert((kind.clone(), name.clone()));
            }
            let policies: Vec<_> = policies.iter().map(|policy| self.bind(policy)).collect();
            if !policies.iter().all(Policy::is_evaluated) {
                let object = &resource.object;
                let message = format!("{object} is not evaluated; what it may affect is `depends`");
                self.unevaluated.push(Problem { location: object.location.clone(), message });
            }
            for policy in policies {
                self.add_policy(policy);
            }
        }
        self.unread_policies().into_iter().for_each(|policy| self.add_policy(policy));

        let index = Index::new(&self.endpoints);
        let select = |(id, policy): (usize, _)| match policy {
            &Policy { subject: Subject::Pods(ref selector), .. } => {
                Some((id, index.select(selector)))
            }
            _ => None,
        };
        let selected: Vec<_> = self.policies.iter().enumerate().filter_map(select).collect();
        for (policy, endpoints) in selected {
            for endpoint in endpoints {
                self.endpoints[endpoint as usize].policies.push(policy);
            }
        }
    }

    fn add_policy(&mut self, policy: Policy) {
        let id = self.policies.len();
        match (&policy.subject, &policy.object.namespace, policy.dialect) {
            (Subject::Nodes(_), ..) => self.host_policies.push(id),
            (_, Some(namespace), Dialect::Kubernetes | Dialect::Cilium) => {
                self.namespace_mut(namespace).policies.push(id);
            }
            _ => self.wider_policies.push(id),
        }
        self.has_blocks.push(policy.sections.each_ref().map(|section| {
            section.rules.iter().flat_map(|rule| &rule.peers).any(|peer| peer.block().is_some())
        }));
        let names = policy.section(Direction::Egress).rules.iter().flat_map(Rule::port_names);
        self.egress_port_names.extend(names.map(str::to_owned));
        self.policies.push(policy);
    }
}

fn latest(resources: &[Resource]) -> (Vec<Resource>, Vec<(ObjectRef, Problem)>) {
    let (mut kept, mut warnings) = (Vec::<Resource>::new(), Vec::new());
    let mut places = HashMap::new();
    for resource in resources {
        let Reduced { group, object, .. } = &*resource.0;
        let name = (group, &object.kind, &object.namespace, &object.name);
        let place = *places.entry(name).or_insert(kept.len());
        let Some(earlier) = kept.get_mut(place) else {
            kept.push(resource.clone());
            continue;
        };
        // A file that replaces what is in the cluster is meant to.
        if let Some(at) = &earlier.object().location
            && (earlier.0.labels != resource.0.labels || earlier.0.content != resource.0.content)
        {
            let message = format!("{object} is defined twice; this one replaces the one at {at}");
            warnings.push((object.clone(), Problem { location: object.location.clone(), message }));
        }
        *earlier = resource.clone();
    }
    (kept, warnings)
}
