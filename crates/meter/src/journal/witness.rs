//! Which events follow from what the meter observes, and whether it can vouch for the time between.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tenantry_controller::{Change, Key, Labels, Object, Reduce};
use tenantry_ledger::{Blindness, Event, Sighting};

use super::Selector;
use super::sighting::{sighting, source_of};
use crate::observed::{Observed, Task};
use crate::source::SourceKind;

/// In seconds. The meter turns every second; after a longer pause, the changes that it reads are old.
const STALL: i64 = 5;
/// How long it then reads them before it vouches for anything again.
const CATCH_UP: i64 = 3;

#[derive(Clone, Debug)]
pub(crate) struct Namespace(Labels);

impl Reduce for Namespace {
    fn reduce(namespace: Object) -> Self {
        Self(namespace.metadata.labels)
    }
}

#[derive(PartialEq)]
struct Membership {
    is_selected: bool,
    ancestors: Vec<String>,
}

pub(super) struct Witness {
    selector: Option<Selector>,
    namespaces: HashMap<Arc<str>, Membership>,
    namespaces_are_current: bool,
    /// For each kind that awaits a census, why it does.
    blind: [Option<Blindness>; SourceKind::ALL.len()],
    /// By Workload: the object that the ledger was last told of, and a digest of what it was told.
    told: HashMap<Key, (Arc<str>, u64)>,
    is_cut_off: bool,
    last_turn: i64,
    catching_up_since: Option<i64>,
    /// For the caller to take.
    pub events: Vec<Event>,
}

impl Witness {
    pub(super) fn new(selector: Option<Selector>, now: i64) -> Self {
        Self {
            selector,
            namespaces: HashMap::new(),
            namespaces_are_current: false,
            blind: [Some(Blindness::OperatorDown); _],
            told: HashMap::new(),
            is_cut_off: false,
            last_turn: now,
            catching_up_since: None,
            events: Vec::new(),
        }
    }

    /// To be called first, whenever the meter wakes.
    pub(super) fn turn(&mut self, now: i64) {
        self.catching_up_since.take_if(|since| !(0..CATCH_UP).contains(&(now - *since)));
        if now - std::mem::replace(&mut self.last_turn, now) > STALL {
            self.lose_sight(Blindness::OperatorStalled);
            self.catching_up_since = Some(now);
        }
    }

    pub(super) fn feel_pulse(&mut self, answered: bool) {
        if std::mem::replace(&mut self.is_cut_off, !answered) && answered {
            self.catching_up_since = Some(self.last_turn);
        }
    }

    /// The ledger has missed events, and is told everything anew.
    pub(super) fn start_over(&mut self) {
        self.lose_sight(Blindness::DatabaseAway);
        self.events.extend(self.namespaces.iter().map(|(name, it)| it.lineage(name)));
    }

    /// To be called after each change, before the next: a pod may come and go within one batch.
    pub(super) fn see(&mut self, observed: &Observed, touched: &[Task]) {
        // A census before the monitors are listed would have to be followed by every object again.
        self.review(observed, observed.has_monitors());
        for task in touched {
            if let Task::Workload(key) = task {
                self.tell(observed, key);
            }
        }
    }

    pub(super) fn tick(&mut self, observed: &Observed) {
        self.review(observed, true);
        let watched =
            SourceKind::ALL.into_iter().filter(|&kind| self.blind[kind as usize].is_none());
        self.events.push(Event::Watching(watched.map(source_of).collect()));
    }

    pub(super) fn see_namespace(&mut self, observed: &Observed, change: Change<Namespace>) {
        match change {
            Change::Applied(Key { name, .. }, Namespace(labels)) => {
                let is_selected = self.selector.as_ref().is_none_or(|it| it.matches(&labels));
                let ancestors =
                    labels.iter().filter_map(|(key, _)| ancestor(key)).filter(|it| **it != *name);
                let membership =
                    Membership { is_selected, ancestors: ancestors.map(str::to_owned).collect() };
                if self.namespaces.get(&name) != Some(&membership) {
                    self.events.push(membership.lineage(&name));
                    self.namespaces.insert(name.clone(), membership);
                    let slots = observed.tenant(&name).into_iter().flat_map(|it| it.slots.keys());
                    slots.for_each(|slot| {
                        self.tell(observed, &Key::new(name.clone(), slot.clone()));
                    });
                }
            }
            Change::Deleted(key) => drop(self.namespaces.remove(&key.name)),
            Change::Synced => self.namespaces_are_current = true,
            Change::Stale => self.namespaces_are_current = false,
        }
        self.see(observed, &[]);
    }

    fn lose_sight(&mut self, reason: Blindness) {
        self.blind = self.blind.map(|earlier| earlier.or(Some(reason)));
    }

    fn review(&mut self, observed: &Observed, may_take_census: bool) {
        let can_see = !self.is_cut_off && (self.selector.is_none() || self.namespaces_are_current);
        for kind in SourceKind::ALL {
            let blind = &mut self.blind[kind as usize];
            if !(can_see && observed.is_watched(kind)) {
                blind.get_or_insert(Blindness::WatchLost);
            } else if let Some(after) =
                blind.take_if(|_| may_take_census && self.catching_up_since.is_none())
            {
                self.told.retain(|key, _| SourceKind::of_workload(&key.name) != Some(kind));
                let mut objects = Vec::new();
                for key in observed.workloads_of(kind) {
                    let Some(sighting) = self.sighting(observed, &key) else { continue };
                    self.told.insert(key, summary(&sighting));
                    objects.push(sighting);
                }
                self.events.push(Event::Census { source: source_of(kind), after, objects });
            }
        }
    }

    fn tell(&mut self, observed: &Observed, key: &Key) {
        if SourceKind::of_workload(&key.name).is_none_or(|kind| self.blind[kind as usize].is_some())
        {
            return;
        }
        let sighting = self.sighting(observed, key);
        let now = sighting.as_ref().map(summary);
        let before = match &now {
            Some(summary) => self.told.insert(key.clone(), summary.clone()),
            None => self.told.remove(key),
        };
        if before != now {
            let gone =
                before.map(|(uid, _)| uid).filter(|uid| now.is_none_or(|(own, _)| own != *uid));
            self.events.extend(gone.map(Event::Gone));
            self.events.extend(sighting.map(|it| Event::Sighted(it.into())));
        }
    }

    fn sighting(&self, observed: &Observed, key: &Key) -> Option<Sighting> {
        let is_selected = self.selector.is_none()
            || self.namespaces.get(&key.namespace).is_some_and(|it| it.is_selected);
        is_selected.then(|| sighting(observed, key))?
    }
}

impl Membership {
    fn lineage(&self, tenant: &Arc<str>) -> Event {
        Event::Lineage { tenant: tenant.clone(), ancestors: self.ancestors.clone() }
    }
}

/// Cozystack and the Hierarchical Namespace Controller each label a namespace with its ancestors.
fn ancestor(label: &str) -> Option<&str> {
    label
        .strip_prefix("tenant.cozystack.io/")
        .or_else(|| label.strip_suffix(".tree.hnc.x-k8s.io/depth"))
}

fn summary(sighting: &Sighting) -> (Arc<str>, u64) {
    let mut hasher = DefaultHasher::new();
    sighting.hash(&mut hasher);
    (sighting.uid.clone(), hasher.finish())
}
