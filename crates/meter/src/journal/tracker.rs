//! Turns watch events into ledger events, and records a gap while a watch is down.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tenantry_controller::ancestry::ancestor;
use tenantry_controller::{Change, Key, Labels, Object, Reduce};
use tenantry_ledger::{Event, GapReason, ObjectState};

use super::Selector;
use super::object_state::{object_state, source_of};
use crate::observed::{Observed, Task};
use crate::source::SourceKind;

/// In seconds. The meter wakes every second; after a longer pause, the changes that it reads are old.
const STALL: i64 = 5;
/// How long it then reads them before the gap ends.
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

pub(super) struct Tracker {
    selector: Option<Selector>,
    namespaces: HashMap<Arc<str>, Membership>,
    namespaces_are_current: bool,
    /// For each kind that awaits a full list, why it does.
    gaps: [Option<GapReason>; SourceKind::ALL.len()],
    /// By Workload: the object that the ledger was last sent, and a digest of its state.
    sent: HashMap<Key, (Arc<str>, u64)>,
    is_cut_off: bool,
    last_wake: i64,
    catching_up_since: Option<i64>,
    /// For the caller to take.
    pub events: Vec<Event>,
}

impl Tracker {
    pub(super) fn new(selector: Option<Selector>, now: i64) -> Self {
        Self {
            selector,
            namespaces: HashMap::new(),
            namespaces_are_current: false,
            gaps: [Some(GapReason::OperatorDown); _],
            sent: HashMap::new(),
            is_cut_off: false,
            last_wake: now,
            catching_up_since: None,
            events: Vec::new(),
        }
    }

    /// To be called first, whenever the meter wakes.
    pub(super) fn set_time(&mut self, now: i64) {
        self.catching_up_since.take_if(|since| !(0..CATCH_UP).contains(&(now - *since)));
        if now - std::mem::replace(&mut self.last_wake, now) > STALL {
            self.start_gap(GapReason::OperatorStalled);
            self.catching_up_since = Some(now);
        }
    }

    pub(super) fn record_ping(&mut self, answered: bool) {
        if std::mem::replace(&mut self.is_cut_off, !answered) && answered {
            self.catching_up_since = Some(self.last_wake);
        }
    }

    /// The ledger has missed events, and is sent everything again.
    pub(super) fn resend_all(&mut self) {
        self.start_gap(GapReason::DatabaseAway);
        self.events
            .extend(self.namespaces.iter().map(|(name, namespace)| namespace.ancestry(name)));
    }

    /// To be called after each change, before the next: a pod may come and go within one batch.
    pub(super) fn see(&mut self, observed: &Observed, touched: &[Task]) {
        // A full list before the monitors are listed would have to be followed by every object again.
        self.review(observed, observed.has_monitors());
        for task in touched {
            if let Task::Workload(key) = task {
                self.send(observed, key);
            }
        }
    }

    pub(super) fn tick(&mut self, observed: &Observed) {
        self.review(observed, true);
        let watched =
            SourceKind::ALL.into_iter().filter(|&kind| self.gaps[kind as usize].is_none());
        self.events.push(Event::Watching(watched.map(source_of).collect()));
    }

    pub(super) fn see_namespace(&mut self, observed: &Observed, change: Change<Namespace>) {
        match change {
            Change::Applied(Key { name, .. }, Namespace(labels)) => {
                let is_selected =
                    self.selector.as_ref().is_none_or(|selector| selector.matches(&labels));
                let ancestors = labels
                    .iter()
                    .filter_map(|(key, _)| ancestor(key))
                    .filter(|ancestor| **ancestor != *name);
                let membership =
                    Membership { is_selected, ancestors: ancestors.map(str::to_owned).collect() };
                if self.namespaces.get(&name) != Some(&membership) {
                    self.events.push(membership.ancestry(&name));
                    self.namespaces.insert(name.clone(), membership);
                    let slots =
                        observed.tenant(&name).into_iter().flat_map(|tenant| tenant.slots.keys());
                    slots.for_each(|slot| {
                        self.send(observed, &Key::new(name.clone(), slot.clone()));
                    });
                }
            }
            Change::Deleted(key) => drop(self.namespaces.remove(&key.name)),
            Change::Synced => self.namespaces_are_current = true,
            Change::Stale => self.namespaces_are_current = false,
        }
        self.see(observed, &[]);
    }

    fn start_gap(&mut self, reason: GapReason) {
        self.gaps = self.gaps.map(|earlier| earlier.or(Some(reason)));
    }

    fn review(&mut self, observed: &Observed, may_list: bool) {
        let can_see = !self.is_cut_off && (self.selector.is_none() || self.namespaces_are_current);
        for kind in SourceKind::ALL {
            let gap = &mut self.gaps[kind as usize];
            if !(can_see && observed.is_watched(kind)) {
                gap.get_or_insert(GapReason::WatchLost);
            } else if let Some(after) =
                gap.take_if(|_| may_list && self.catching_up_since.is_none())
            {
                self.sent.retain(|key, _| SourceKind::of_workload(&key.name) != Some(kind));
                let mut objects = Vec::new();
                for key in observed.workloads_of(kind) {
                    let Some(state) = self.object_state(observed, &key) else { continue };
                    self.sent.insert(key, summary(&state));
                    objects.push(state);
                }
                self.events.push(Event::Listed { source: source_of(kind), after, objects });
            }
        }
    }

    fn send(&mut self, observed: &Observed, key: &Key) {
        if SourceKind::of_workload(&key.name).is_none_or(|kind| self.gaps[kind as usize].is_some())
        {
            return;
        }
        let state = self.object_state(observed, key);
        let now = state.as_ref().map(summary);
        let before = match &now {
            Some(summary) => self.sent.insert(key.clone(), summary.clone()),
            None => self.sent.remove(key),
        };
        if before != now {
            let gone =
                before.map(|(uid, _)| uid).filter(|uid| now.is_none_or(|(own, _)| own != *uid));
            self.events.extend(gone.map(Event::Deleted));
            self.events.extend(state.map(|object| Event::Applied(object.into())));
        }
    }

    fn object_state(&self, observed: &Observed, key: &Key) -> Option<ObjectState> {
        let is_selected = self.selector.is_none()
            || self.namespaces.get(&key.namespace).is_some_and(|namespace| namespace.is_selected);
        is_selected.then(|| object_state(observed, key))?
    }
}

impl Membership {
    fn ancestry(&self, tenant: &Arc<str>) -> Event {
        Event::Ancestry { tenant: tenant.clone(), ancestors: self.ancestors.clone() }
    }
}

fn summary(state: &ObjectState) -> (Arc<str>, u64) {
    let mut hasher = DefaultHasher::new();
    state.hash(&mut hasher);
    (state.uid.clone(), hasher.finish())
}
