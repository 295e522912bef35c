//! A SharedService whose spec has been checked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::core::{Selector, SelectorExt};
use tenantry_agent::probe::Protocol;
use tenantry_controller::ancestry::with_all_ancestors;
use tenantry_controller::{duration, kinds, names};
use tenantry_manifests::Object;
use tenantry_net::BaseUrl;
use tenantry_reach::{Cluster, Target};
use url::Url;

use crate::api::{Endpoint, MAX_ENDPOINTS, SharedServiceSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub(crate) name: String,
    pub(crate) spec: SharedServiceSpec,
    selector: Option<Selector>,
    pub(crate) destinations: Vec<Destination>,
    pub(crate) probe_interval: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Destination {
    pub endpoint: Arc<Endpoint>,
    pub target: Target,
}

/// It never quotes a URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SpecError(pub(crate) String);

/// The consumers in one cluster.
#[derive(Default)]
pub(crate) struct Selected<'a> {
    pub present: Vec<&'a str>,
    /// Named, but not there.
    pub missing: Vec<String>,
    /// Left out only because the input lacks their Namespace, and so their labels.
    pub unlabelled: Vec<String>,
}

impl Service {
    pub fn new(name: &str, spec: SharedServiceSpec) -> Result<Self, SpecError> {
        let fault =
            |field: &str, problem: &dyn std::fmt::Display| SpecError(format!("{field}: {problem}"));
        if !names::is_dns_label(name) {
            return Err(fault(
                "metadata.name",
                &"use up to 63 lower-case letters, digits and dashes",
            ));
        }
        let selector =
            spec.consumers.namespace_selector.clone().map(Selector::try_from).transpose();
        let selector =
            selector.map_err(|error| fault("spec.consumers.namespaceSelector", &error))?;
        if selector.is_none() && spec.consumers.namespaces.is_empty() {
            return Err(fault("spec.consumers", &"give a namespaceSelector or namespaces"));
        }
        if !(1..=MAX_ENDPOINTS).contains(&spec.endpoints.len()) {
            return Err(fault("spec.endpoints", &format_args!("give from 1 to {MAX_ENDPOINTS}")));
        }
        let destinations = spec.endpoints.iter().enumerate().map(|(index, endpoint)| {
            Destination::new(endpoint)
                .map_err(|why| fault(&format!("spec.endpoints[{index}]"), &why))
        });
        let destinations = destinations.collect::<Result<_, _>>()?;
        let probe_interval = probe_interval(&spec)?;
        Ok(Self { name: name.to_owned(), spec, selector, destinations, probe_interval })
    }

    pub(crate) fn read(object: &Object) -> Result<Self, SpecError> {
        let spec =
            object.node().get("spec").ok_or_else(|| SpecError("it has no spec".to_owned()))?;
        let spec = spec.deserialize().map_err(|error| SpecError(error.to_string()))?;
        Self::new(object.name().unwrap_or_default(), spec)
    }

    /// Whether a probe of the one says as much about the other.
    pub(crate) fn is_probed_like(&self, other: &Self) -> bool {
        (&self.spec.endpoints, &self.spec.probe) == (&other.spec.endpoints, &other.spec.probe)
    }

    pub fn spec(&self) -> &SharedServiceSpec {
        &self.spec
    }

    pub(crate) fn consumers<'w>(&self, world: &'w Cluster) -> Selected<'w> {
        let named = &self.spec.consumers.namespaces;
        let mut selected = Selected::default();
        let all: BTreeMap<_, _> = world.namespace_labels().collect();
        for (&name, labels) in &all {
            // A drill must reach nothing but its backup, whatever a selector takes.
            if labels.is_some_and(|labels| labels.contains_key(kinds::DRILL_OF)) {
                continue;
            }
            let labels =
                labels.map(|own| with_all_ancestors(own, |name| all.get(name).copied()?));
            let matches = self
                .selector
                .as_ref()
                .map(|selector| labels.as_ref().map(|labels| selector.matches(labels)));
            if matches == Some(Some(true)) || named.iter().any(|named| named == name) {
                selected.present.push(name);
            } else if matches == Some(None) {
                selected.unlabelled.push(name.to_owned());
            }
        }
        let missing =
            named.iter().filter(|name| selected.present.binary_search(&name.as_str()).is_err());
        selected.missing = missing.cloned().collect();
        selected
    }
}

/// Checks the rest of `spec.probe` too.
fn probe_interval(spec: &SharedServiceSpec) -> Result<Duration, SpecError> {
    const DEFAULT: Duration = Duration::from_hours(1);
    let Some(probe) = &spec.probe else { return Ok(DEFAULT) };
    let fault = |field: &str, problem: &str| SpecError(format!("spec.probe.{field}: {problem}"));
    let unfit = spec.endpoints.iter().position(|endpoint| BaseUrl::parse(&endpoint.url).is_err());
    if let Some(index) = unfit.filter(|_| probe.protocol != Protocol::Tcp) {
        let why = "is no http or https URL without a query, so only tcp can try it";
        return Err(fault("protocol", &format!("spec.endpoints[{index}] {why}")));
    }
    if probe.secret.as_deref().is_some_and(|name| !names::is_object_name(name)) {
        return Err(fault("secret", "it is not a Secret's name"));
    }
    match probe.interval.as_deref().map_or(Ok(DEFAULT), duration::parse) {
        Ok(interval) if interval >= Duration::from_mins(1) => Ok(interval),
        Ok(_) => Err(fault("interval", "it must be at least 1m")),
        Err(problem) => Err(fault("interval", &problem)),
    }
}

impl Destination {
    fn new(endpoint: &Endpoint) -> Result<Self, String> {
        if endpoint.url.contains('@') {
            return Err("the URL must hold no user or password".to_owned());
        }
        // It is shown as written, in metrics and logs too.
        if endpoint
            .url
            .contains(|c: char| c.is_control() || c.is_whitespace() || "\"\\".contains(c))
        {
            return Err("the URL must hold no space, quote or backslash".to_owned());
        }
        let url = Url::parse(&endpoint.url).ok().filter(Url::has_host);
        let url = url.ok_or("the URL must have the form SCHEME://HOST[:PORT]")?;
        if url.port_or_known_default().is_none() {
            return Err("the URL needs a port".to_owned());
        }
        if endpoint.controller_namespace.is_some() && endpoint.namespace.is_none() {
            return Err(
                "controllerNamespace needs namespace, which says whose Ingress counts".to_owned()
            );
        }
        Ok(Self { target: url.as_str().parse()?, endpoint: Arc::new(endpoint.clone()) })
    }

    /// Besides the namespace in a Service's name, those whose objects say where the URL leads.
    pub(crate) fn trusted(&self) -> Vec<&str> {
        let Endpoint { namespace, controller_namespace, .. } = &*self.endpoint;
        namespace.iter().chain(controller_namespace).map(String::as_str).collect()
    }

    /// The namespaces that may get a policy on behalf of any consumer.
    pub(crate) fn backend_namespaces(&self) -> impl Iterator<Item = &str> {
        self.trusted().into_iter().chain(self.target.namespace())
    }
}
