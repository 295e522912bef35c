//! What the watches have shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::stream::{BoxStream, SelectAll, StreamExt};
use kube::core::ApiResource;
use serde_json::Value;
use tenantry_controller::{
    Change, Key, Need, Object, QueueKey, Reduce, Subject, WatchSpec, Watcher,
};
use tenantry_reach::Resource;

use crate::api::Status;
use crate::kinds::{self, NETWORK, SHARED_SERVICES};
use crate::ownership::owner;
use crate::service::{Service, SpecError};
use crate::survey::relevance::PodChange;

/// More at once are surveyed together, and not looked at one by one.
const MAX_POD_CHANGES: usize = 2000;

/// An object of one of the [`NETWORK`] kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub kind: usize,
    pub key: Key,
}

impl Id {
    pub(super) fn resource(&self) -> &'static ApiResource {
        &NETWORK[self.kind]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Task {
    Policy(Id),
    Status(Key),
}

impl QueueKey for Task {
    fn tenant(&self) -> &Arc<str> {
        let (Self::Policy(Id { key, .. }) | Self::Status(key)) = self;
        &key.namespace
    }
}

/// Reduced only once its kind is known, which the items of a list do not state.
#[derive(Clone, Debug)]
pub(super) struct RawObject(pub Object);

impl Reduce for RawObject {
    fn reduce(object: Object) -> Self {
        Self(object)
    }
}

pub(super) enum Input {
    Service(Change<RawObject>),
    /// With its index among the [`NETWORK`] kinds.
    Network(usize, Change<RawObject>),
}

impl Input {
    pub(super) fn pod(&self) -> Option<&Object> {
        match self {
            Self::Network(kind, Change::Applied(_, RawObject(pod)))
                if NETWORK[*kind].kind == "Pod" =>
            {
                Some(pod)
            }
            _ => None,
        }
    }
}

pub(super) fn watches(
    watcher: &Watcher,
    part: &'static str,
) -> SelectAll<BoxStream<'static, Input>> {
    let services = watcher.watch(part, WatchSpec::all(&SHARED_SERVICES, Need::Required));
    let network = NETWORK.iter().enumerate().map(|(kind, resource)| {
        let changes = watcher.watch(part, kinds::watch_spec(resource));
        changes.map(move |change| Input::Network(kind, change)).boxed()
    });
    futures::stream::select_all(network.chain([services.map(Input::Service).boxed()]))
}

/// One version of one SharedService's spec.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Declared {
    pub subject: Subject,
    pub generation: Option<i64>,
    pub service: Result<Arc<Service>, SpecError>,
}

pub(super) struct SeenService {
    pub declared: Declared,
    pub resource_version: String,
    pub status: Status,
}

/// A policy that tenantry wrote, as it is now.
pub(super) struct OwnPolicy {
    pub service: String,
    pub uid: Arc<str>,
    pub resource_version: String,
    pub manifest: Value,
}

/// All that a survey reads.
pub(super) struct Inputs {
    pub services: Vec<Declared>,
    pub resources: Vec<Resource>,
    pub outages: u64,
}

#[derive(Default)]
pub(super) struct Observed {
    /// By name. One that is being deleted is absent.
    pub services: BTreeMap<Arc<str>, SeenService>,
    pub own_policies: BTreeMap<Id, OwnPolicy>,
    resources: BTreeMap<Id, Resource>,
    /// The kinds whose watch is current. `None` is SharedService.
    current: BTreeSet<Option<usize>>,
    /// How often a watch has been lost.
    pub outages: u64,
    /// Since the last survey began.
    pub has_changed: bool,
    /// Those since then that may not matter: see [`Observed::sift_pod_changes`].
    pod_changes: Vec<PodChange>,
    /// Since the last watch was lost or found.
    pub has_reported_outage: bool,
}

impl Observed {
    /// Returns the task that writes the object, if there is one.
    pub(super) fn apply(&mut self, input: Input) -> Option<Task> {
        let (kind, change) = match input {
            Input::Service(change) => (None, change),
            Input::Network(kind, change) => (Some(kind), change),
        };
        let (key, object) = match change {
            Change::Applied(key, RawObject(object)) => (key, Some(object)),
            Change::Deleted(key) => (key, None),
            Change::Synced | Change::Stale => {
                if matches!(change, Change::Synced) {
                    self.current.insert(kind);
                } else {
                    self.current.remove(&kind);
                    self.outages += 1;
                }
                (self.has_changed, self.has_reported_outage) = (true, false);
                return None;
            }
        };
        match kind {
            Some(kind) => self.set_resource(Id { kind, key }, object),
            None => Some(self.set_service(key, object)),
        }
    }

    fn set_service(&mut self, key: Key, object: Option<Object>) -> Task {
        let seen =
            object.filter(|object| object.metadata.deletion_timestamp.is_none()).map(|object| {
                let spec = object.decode("spec").map_err(|error| SpecError(error.to_string()));
                let service = spec.and_then(|spec| Service::new(&key.name, spec)).map(Arc::new);
                let status = object.decode("status").unwrap_or_default();
                let metadata = object.metadata;
                let subject =
                    Subject { resource: &SHARED_SERVICES, key: key.clone(), uid: metadata.uid };
                let declared = Declared { subject, generation: metadata.generation, service };
                SeenService { declared, resource_version: metadata.resource_version, status }
            });
        let before = self.services.remove(&key.name).map(|seen| seen.declared);
        self.has_changed |= before.as_ref() != seen.as_ref().map(|seen| &seen.declared);
        self.services.extend(seen.map(|seen| (Arc::clone(&key.name), seen)));
        Task::Status(key)
    }

    fn set_resource(&mut self, id: Id, object: Option<Object>) -> Option<Task> {
        let before = self.resources.remove(&id);
        let mut is_ours = self.own_policies.remove(&id).is_some();
        if let Some(object) = object {
            let (uid, resource_version) =
                (Arc::clone(&object.metadata.uid), object.metadata.resource_version.clone());
            let manifest = kinds::manifest(object);
            let resource = kinds::reduce(id.resource(), &manifest).unwrap_or_else(|problem| {
                tracing::warn!(%problem, "an object cannot be read, and is left out");
                None
            });
            if let Some(service) = resource.as_ref().and_then(owner).map(str::to_owned) {
                self.own_policies
                    .insert(id.clone(), OwnPolicy { service, uid, resource_version, manifest });
                is_ours = true;
            }
            self.resources.extend(resource.map(|resource| (id.clone(), resource)));
        }
        let after = self.resources.get(&id);
        if before.as_ref() != after {
            self.has_changed |=
                id.resource().kind != "Pod" || self.pod_changes.len() >= MAX_POD_CHANGES;
            self.pod_changes
                .extend((!self.has_changed).then(|| PodChange { before, after: after.cloned() }));
        }
        is_ours.then_some(Task::Policy(id))
    }

    /// Drops the changes to pods, and asks for a survey if one of them matters. Returns how many
    /// were dropped without one.
    pub(super) fn sift_pod_changes(&mut self, matters: impl Fn(&PodChange) -> bool) -> usize {
        let changes = std::mem::take(&mut self.pod_changes);
        self.has_changed = self.has_changed || changes.iter().any(matters);
        if self.has_changed { 0 } else { changes.len() }
    }

    pub(super) fn has(&self, id: &Id) -> bool {
        self.resources.contains_key(id)
    }

    /// The kinds of which the cache may lack objects.
    pub(super) fn unsynced(&self) -> impl Iterator<Item = &'static ApiResource> {
        let network = NETWORK.iter().enumerate().map(|(kind, resource)| (Some(kind), resource));
        let all = network.chain([(None, &*SHARED_SERVICES)]);
        all.filter(|(kind, _)| !self.current.contains(kind)).map(|(_, resource)| resource)
    }

    /// `None` also while any kind is unseen: a survey without its policies would be all green.
    pub(super) fn inputs_if_changed(&mut self) -> Option<Inputs> {
        (self.unsynced().next().is_none() && std::mem::take(&mut self.has_changed)).then(|| {
            Inputs {
                services: self.services.values().map(|seen| seen.declared.clone()).collect(),
                resources: self.resources.values().cloned().collect(),
                outages: self.outages,
            }
        })
    }

    /// For every object that exists and that tenantry writes.
    pub(super) fn tasks(&self) -> impl Iterator<Item = Task> {
        let statuses =
            self.services.values().map(|seen| Task::Status(seen.declared.subject.key.clone()));
        self.own_policies.keys().cloned().map(Task::Policy).chain(statuses)
    }
}
