//! Every SharedService surveyed at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use tenantry_controller::Key;
use tenantry_reach::{Cni, Settings};

use super::observed::{Declared, Id, Inputs, Observed};
use crate::kinds::NETWORK;
use crate::service::{Service, SpecError};
use crate::survey::decide::Network;
use crate::survey::relevance::PodChange;
use crate::survey::{ProbeHistory, Survey};

/// By SharedService: the spec that was probed, and each tenant's results.
pub(super) type Results = BTreeMap<Arc<str>, (Arc<Service>, BTreeMap<String, Arc<ProbeHistory>>)>;

#[derive(Default)]
pub(super) struct Plan {
    pub services: BTreeMap<Arc<str>, Surveyed>,
    /// The policies that should exist, each with the name of its SharedService.
    pub wanted: BTreeMap<Id, (Arc<str>, Value)>,
    /// `None` if there was nothing to survey.
    pub cni: Option<Cni>,
    /// About policies that are invalid or not evaluated.
    pub warnings: BTreeSet<String>,
    pub outages: u64,
    /// What was surveyed. `None` if there was nothing to survey.
    network: Option<Network>,
}

pub(super) struct Surveyed {
    pub declared: Declared,
    pub survey: Result<Survey, SpecError>,
}

impl Plan {
    pub(super) fn new(
        Inputs { services, resources, outages }: Inputs,
        probes: &Results,
        settings: Settings,
    ) -> Self {
        let mut plan = Self { outages, ..Self::default() };
        if services.is_empty() {
            return plan;
        }
        let network = Network::new(resources, settings);
        plan.cni = Some(network.world().cni());
        plan.warnings = network.world().warnings().iter().map(ToString::to_string).collect();
        for declared in services {
            let name = Arc::clone(&declared.subject.key.name);
            let survey = declared.service.clone().map(|service| {
                let results = probes.get(&name).filter(|(of, _)| of.is_probed_like(&service));
                let none = BTreeMap::new();
                let results = results.map_or(&none, |(_, tenants)| tenants);
                network.survey_with(&service, service.spec.probe.is_some().then_some(results))
            });
            for policy in survey.iter().flat_map(|survey| &survey.policies) {
                let manifest = json!(policy);
                let kind = NETWORK.iter().position(|resource| {
                    manifest["apiVersion"] == resource.api_version
                        && manifest["kind"] == resource.kind
                });
                let id =
                    kind.map(|kind| Id { kind, key: Key::new(&*policy.namespace, &*policy.name) });
                plan.wanted.extend(id.map(|id| (id, (Arc::clone(&name), manifest))));
            }
            plan.services.insert(name, Surveyed { declared, survey });
        }
        Self { network: Some(network), ..plan }
    }

    /// False if a new plan would be the same.
    pub(super) fn is_changed_by(&self, change: &PodChange) -> bool {
        let Some(network) = &self.network else { return false };
        self.services.values().any(|Surveyed { declared, survey }| {
            let Ok((service, survey)) =
                declared.service.as_ref().and_then(|service| Ok((service, survey.as_ref()?)))
            else {
                return false;
            };
            network
                .is_changed_by(change, service, |namespace| survey.tenants.contains_key(namespace))
        })
    }

    /// Whether every watch has been up since the plan was begun.
    pub(super) fn is_current(&self, observed: &Observed) -> bool {
        self.outages == observed.outages
    }

    /// A service's survey, unless its spec has changed since.
    pub(super) fn still_valid(&self, name: &str, observed: &Observed) -> Option<&Surveyed> {
        let declared = &observed.services.get(name)?.declared;
        self.services.get(name).filter(|surveyed| surveyed.declared == *declared)
    }
}
