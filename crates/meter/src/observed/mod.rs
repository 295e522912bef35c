//! Everything that the meter knows. Changes go in; the tasks that they touch come out.

mod monitors;
mod tenant;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tenantry_controller::{Change, IfServed, Key, QueueKey};

pub(crate) use self::tenant::{Slot, Tenant};
use crate::monitor::Monitor;
use crate::sizes::{Buckets, Claim, Poll, Route, Routing, Stacks, Wanted};
use crate::source::{Holding, Pool, Pools, Source, SourceKind, Usage};
use crate::workload::Stored;

/// An object that the meter writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Task {
    Workload(Key),
    Monitor(Key),
}

impl QueueKey for Task {
    fn tenant(&self) -> &Arc<str> {
        let (Self::Workload(key) | Self::Monitor(key)) = self;
        &key.namespace
    }
}

pub(crate) enum Input {
    Source(SourceKind, Change<Option<Source>>),
    Monitor(Change<Monitor>),
    Workload(Change<Stored>),
    Namespace(Change<Stacks>),
    Pool(IfServed<Pool>),
    Poll(Poll),
}

#[derive(Default)]
pub(crate) struct Affected {
    /// The task whose own object the change was to.
    pub seen: Option<Task>,
    /// The tasks whose decisions read what changed.
    pub affected: Vec<Task>,
}

/// Which watches are current. Nothing is decided from one that is not: what it lacks may exist.
#[derive(Default)]
struct Current {
    sources: [bool; SourceKind::ALL.len()],
    monitors: bool,
    workloads: bool,
}

pub(crate) struct Observed {
    tenants: HashMap<Arc<str>, Tenant>,
    current: Current,
    /// The keys of the bucket claims' Workloads.
    bucket_claims: BTreeSet<Key>,
    routing: Routing,
    claims_changed: bool,
    /// The deletion deadlines of pods, with their Workloads' keys.
    deadlines: BTreeSet<(i64, Key)>,
    pub pools: Pools,
    pub buckets: Buckets,
}

impl Observed {
    pub(crate) fn new(routing: Routing, buckets: Buckets) -> Self {
        Self {
            tenants: HashMap::new(),
            current: Current::default(),
            bucket_claims: BTreeSet::new(),
            routing,
            claims_changed: false,
            deadlines: BTreeSet::new(),
            pools: Pools::default(),
            buckets,
        }
    }

    pub(crate) fn tenant(&self, namespace: &str) -> Option<&Tenant> {
        self.tenants.get(namespace)
    }

    /// Whether everything is current that decisions about this kind of source read.
    pub(crate) fn is_current(&self, kind: SourceKind) -> bool {
        self.current.monitors && self.current.workloads && self.is_watched(kind)
    }

    pub(crate) fn is_watched(&self, kind: SourceKind) -> bool {
        self.current.sources[kind as usize]
            && (kind != SourceKind::Service || self.pools.are_known())
    }

    pub(crate) fn source(&self, workload: &Key) -> Option<&Source> {
        self.tenant(&workload.namespace)?.slots.get(&workload.name)?.source.as_ref()
    }

    pub(crate) fn has_monitors(&self) -> bool {
        self.current.monitors
    }

    pub(crate) fn route(&self, namespace: &str) -> Route {
        self.routing.route(namespace)
    }

    /// The keys that the Workloads of all sources of a kind would have.
    pub(crate) fn workloads_of(&self, kind: SourceKind) -> impl Iterator<Item = Key> {
        self.tenants.iter().flat_map(move |(namespace, tenant)| {
            let slots = tenant.slots.iter();
            let of_kind = slots.filter(move |(_, slot)| {
                slot.source.as_ref().is_some_and(|source| source.kind == kind)
            });
            of_kind.map(|(name, _)| Key::new(namespace.clone(), name.clone()))
        })
    }

    pub(crate) fn all_tasks(&self) -> impl Iterator<Item = Task> {
        self.tenants.values().flat_map(Tenant::tasks)
    }

    pub(crate) fn apply(&mut self, input: Input, now: Timestamp) -> Affected {
        let mut touched = Affected::default();
        let affected = &mut touched.affected;
        let current_before = SourceKind::ALL.map(|kind| self.is_current(kind));
        match input {
            Input::Source(kind, change) => {
                if let Some((key, source)) = change.unpack(&mut self.current.sources[kind as usize])
                {
                    self.set_source(kind, &key, source.flatten(), affected);
                }
            }
            Input::Monitor(change) => {
                if let Some((key, monitor)) = change.unpack(&mut self.current.monitors) {
                    self.update(&key, |tenant| tenant.set_monitor(&key.name, monitor, affected));
                    touched.seen = Some(Task::Monitor(key));
                }
            }
            Input::Workload(change) => {
                if let Some((key, stored)) = change.unpack(&mut self.current.workloads) {
                    self.update(&key, |tenant| tenant.set_stored(&key.name, stored));
                    touched.seen = Some(Task::Workload(key));
                }
            }
            Input::Namespace(change) => self.claims_changed |= self.routing.apply(change),
            Input::Pool(seen) => {
                if self.pools.apply(seen) {
                    affected.extend(self.workloads_of(SourceKind::Service).map(Task::Workload));
                }
            }
            Input::Poll(poll) => {
                affected.extend(self.buckets.answer(&poll, now).into_iter().map(Task::Workload));
            }
        }
        if SourceKind::ALL
            .iter()
            .zip(current_before)
            .any(|(&kind, was)| !was && self.is_current(kind))
        {
            self.claims_changed = true;
            touched.affected.extend(self.all_tasks());
        }
        touched
    }

    /// Ends the pods whose deletion deadline has passed. Returns the tasks that this touched.
    pub(crate) fn end_overdue_pods(&mut self, now: i64) -> Vec<Task> {
        let mut touched = Vec::new();
        while self.deadlines.first().is_some_and(|(deadline, _)| *deadline <= now)
            && let Some((_, key)) = self.deadlines.pop_first()
        {
            if let Some(ended) = self.source(&key).map(|pod| pod.clone().past_deadline(now)) {
                self.update(&key, |tenant| tenant.set_source(&key.name, Some(ended), &mut touched));
            }
        }
        touched
    }

    /// Brings `buckets` in line with the claims, if they have changed; to be called before deciding.
    /// Returns the tasks that this touched, and what the pollers should ask for from now on.
    pub(crate) fn track_buckets(&mut self, now: Timestamp) -> Option<(Vec<Task>, Wanted)> {
        if !self.is_current(SourceKind::Bucket) || !std::mem::take(&mut self.claims_changed) {
            return None;
        }
        let claims = self.bucket_claims.iter().filter_map(|key| {
            let slot = self.tenants.get(&key.namespace)?.slots.get(&key.name)?;
            let source = slot.source.as_ref()?;
            let Ok(Usage { holding: Holding::Bucket(bucket), .. }) = &source.usage else {
                return None;
            };
            // A Workload left by an earlier claim of this name says nothing about this one.
            let stored = slot
                .stored
                .as_ref()
                .filter(|stored| stored.source_uid.as_deref() == Some(&source.uid));
            Some(Claim {
                key,
                uid: &source.uid,
                created: source.created.unwrap_or(now),
                bucket: bucket.as_ref(),
                route: self.routing.route(&key.namespace),
                recorded: stored.and_then(|stored| stored.sizes.as_deref()),
            })
        });
        let changed = self.buckets.track(claims, now);
        Some((changed.into_iter().map(Task::Workload).collect(), self.buckets.wanted()))
    }

    fn set_source(
        &mut self,
        kind: SourceKind,
        key: &Key,
        new: Option<Source>,
        touched: &mut Vec<Task>,
    ) {
        let workload = Key::new(key.namespace.clone(), kind.workload_name(&key.name));
        if let Some(before) = self.source(&workload).and_then(open_deadline) {
            self.deadlines.remove(&(before, workload.clone()));
        }
        self.deadlines
            .extend(new.as_ref().and_then(open_deadline).map(|at| (at, workload.clone())));
        if kind == SourceKind::Bucket {
            self.claims_changed = true;
            if new.is_some() {
                self.bucket_claims.insert(workload.clone());
            } else {
                self.bucket_claims.remove(&workload);
            }
        }
        self.update(key, |tenant| tenant.set_source(&workload.name, new, touched));
    }

    fn update(&mut self, key: &Key, update: impl FnOnce(&mut Tenant)) {
        let namespace = &key.namespace;
        let tenant =
            self.tenants.entry(namespace.clone()).or_insert_with(|| Tenant::new(namespace.clone()));
        update(tenant);
        if tenant.is_empty() {
            self.tenants.remove(namespace);
        }
    }
}

fn open_deadline(source: &Source) -> Option<i64> {
    source.pod()?.lifetime.open_deadline()
}
