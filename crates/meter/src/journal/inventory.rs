//! What the ledger records beyond the sources of Workloads: namespaces, ResourceClaims and backups.
//! Each object has a key like a Workload's, whose name says what it is.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tenantry_controller::ancestry::ancestor;
use tenantry_controller::{BackupSize, BackupSizes, Change, IfServed, Key, Labels, Object, Reduce};
use tenantry_ledger::{self as ledger, ObjectState, Source};

use super::Selector;
use super::object_state::{self, PodRules, source_of};
use crate::observed::Observed;
use crate::source::{DeviceClaim, SourceKind};

const CLAIM_PREFIX: &str = "devices-";
const BACKUPS: &str = "backups";

#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    record: ledger::Namespace,
    labels: Labels,
}

impl Reduce for Namespace {
    fn reduce(namespace: Object) -> Self {
        let metadata = namespace.metadata;
        let named = metadata.labels.iter().filter_map(|(key, _)| ancestor(key));
        let mut ancestors: Vec<_> =
            named.filter(|name| **name != *metadata.name).map(str::to_owned).collect();
        ancestors.sort();
        ancestors.dedup();
        let created = metadata.creation_timestamp.map_or(0, Timestamp::as_second);
        Self {
            record: ledger::Namespace {
                name: metadata.name,
                uid: metadata.uid,
                created,
                ancestors,
            },
            labels: metadata.labels,
        }
    }
}

pub(super) struct Inventory {
    selector: Option<Selector>,
    /// Each with whether it is selected.
    namespaces: HashMap<Arc<str>, (ledger::Namespace, bool)>,
    namespaces_are_current: bool,
    claims: BTreeMap<Key, DeviceClaim>,
    /// Whether the watch of claims has had an answer, good or bad.
    has_asked_for_claims: bool,
    pod_rules: PodRules,
    /// `None` unless the last listing of the bucket succeeded.
    backups: Option<BTreeMap<Key, BackupSize>>,
}

pub(super) fn source_of_key(key: &Key) -> Option<Source> {
    match &*key.name {
        BACKUPS => Some(Source::Backups),
        name if name.starts_with(CLAIM_PREFIX) => Some(Source::Pods),
        name => SourceKind::of_workload(name).map(source_of),
    }
}

impl Inventory {
    pub(super) fn new(selector: Option<Selector>, agent_image: Option<String>) -> Self {
        Self {
            selector,
            namespaces: HashMap::new(),
            namespaces_are_current: false,
            claims: BTreeMap::new(),
            has_asked_for_claims: false,
            pod_rules: PodRules { agent_image, sees_claims: false },
            backups: None,
        }
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &ledger::Namespace> {
        self.namespaces.values().map(|(record, _)| record)
    }

    pub(super) fn namespace(&self, name: &str) -> Option<&ledger::Namespace> {
        self.namespaces.get(name).map(|(record, _)| record)
    }

    /// Returns the name of a namespace that is new or has changed.
    pub(super) fn set_namespace(&mut self, change: Change<Namespace>) -> Option<Arc<str>> {
        let (key, namespace) = change.unpack(&mut self.namespaces_are_current)?;
        let Some(Namespace { record, labels }) = namespace else {
            self.namespaces.remove(&key.name);
            return None;
        };
        let now = (record, self.selector.as_ref().is_none_or(|selector| selector.matches(&labels)));
        (self.namespaces.insert(key.name.clone(), now.clone()) != Some(now)).then_some(key.name)
    }

    /// Returns the keys whose states may have changed.
    pub(super) fn set_claim(
        &mut self,
        observed: &Observed,
        seen: IfServed<DeviceClaim>,
    ) -> Vec<Key> {
        let sees_claims = match seen {
            IfServed::NotServed => false,
            IfServed::Change(change) => {
                let mut is_synced = false;
                if let Some((key, claim)) = change.unpack(&mut is_synced) {
                    let key = Key::new(key.namespace, format!("{CLAIM_PREFIX}{}", key.name));
                    match claim {
                        Some(claim) => self.claims.insert(key.clone(), claim),
                        None => self.claims.remove(&key),
                    };
                    return vec![key];
                }
                is_synced
            }
        };
        (self.has_asked_for_claims, self.pod_rules.sees_claims) = (true, sees_claims);
        let claimants =
            observed.workloads_of(SourceKind::Pod).filter(|key| has_claims(observed, key));
        claimants.chain(self.claims.keys().cloned()).collect()
    }

    /// Returns the keys whose states may have changed.
    pub(super) fn set_backups(&mut self, sizes: BackupSizes) -> Vec<Key> {
        let keyed = |size: BackupSize| (Key::new(size.namespace.clone(), BACKUPS), size);
        let before = std::mem::replace(
            &mut self.backups,
            sizes.map(|sizes| sizes.into_iter().map(keyed).collect()),
        );
        before.iter().chain(&self.backups).flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Whether all of a source's objects are known.
    pub(super) fn is_watched(&self, observed: &Observed, source: Source) -> bool {
        let is_watched =
            kind_of(source).map_or(self.backups.is_some(), |kind| observed.is_watched(kind));
        is_watched
            && (self.selector.is_none() || self.namespaces_are_current)
            && (source != Source::Pods || self.has_asked_for_claims)
    }

    pub(super) fn keys_of(&self, observed: &Observed, source: Source) -> impl Iterator<Item = Key> {
        let others = self.claims.keys().chain(self.backups.iter().flat_map(BTreeMap::keys));
        let own = others.filter(move |key| source_of_key(key) == Some(source)).cloned();
        kind_of(source).into_iter().flat_map(|kind| observed.workloads_of(kind)).chain(own)
    }

    pub(super) fn keys_in(&self, observed: &Observed, namespace: &Arc<str>) -> Vec<Key> {
        let slots =
            observed.tenant(namespace).into_iter().flat_map(|tenant| tenant.slots.keys().cloned());
        let keys = slots.chain([BACKUPS.into()]).map(|name| Key::new(namespace.clone(), name));
        keys.chain(self.claims_in(namespace)).collect()
    }

    /// The claims whose states depend on this object.
    pub(super) fn claims_near(&self, observed: &Observed, key: &Key) -> Vec<Key> {
        if has_claims(observed, key) {
            self.claims_in(&key.namespace).collect()
        } else {
            Vec::new()
        }
    }

    /// `None` if the object is gone, holds nothing, or is not to be recorded.
    pub(super) fn state(&self, observed: &Observed, key: &Key) -> Option<ObjectState> {
        if self.selector.is_some() && !self.namespaces.get(&key.namespace)?.1 {
            return None;
        }
        if let Some(claim) = self.claims.get(key) {
            let mut state = object_state::of_claim(observed, key, claim)?;
            // The ledger then holds what it last recorded.
            state.readings.take_if(|_| !self.pod_rules.sees_claims);
            return Some(state);
        }
        match self.backups.as_ref().and_then(|backups| backups.get(key)) {
            Some(size) => object_state::of_backups(key, size),
            None => object_state::of_source(observed, key, &self.pod_rules),
        }
    }

    fn claims_in(&self, namespace: &Arc<str>) -> impl Iterator<Item = Key> {
        let from = self.claims.range(Key::new(namespace.clone(), "")..).map(|(key, _)| key);
        from.take_while(move |key| key.namespace == *namespace).cloned()
    }
}

fn kind_of(source: Source) -> Option<SourceKind> {
    SourceKind::ALL.into_iter().find(|&kind| source_of(kind) == source)
}

fn has_claims(observed: &Observed, key: &Key) -> bool {
    observed.source(key).and_then(|source| source.pod()).is_some_and(|pod| pod.claims.is_some())
}
