//! Turns watch events into ledger events, and records a gap while a watch is down.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tenantry_controller::kinds::DRILL_PREFIX;
use tenantry_controller::{BackupSizes, Change, IfServed, Key, Ping};
use tenantry_ledger::{Event, GapReason, ObjectState, Source};

use super::clock::{Clock, Moment};
use super::inventory::{Inventory, Namespace, source_of_key};
use crate::observed::{Observed, Task};
use crate::source::DeviceClaim;

pub(super) struct Tracker {
    pub clock: Clock,
    inventory: Inventory,
    /// For each source that awaits a full list, why it does.
    gaps: [Option<GapReason>; Source::ALL.len()],
    /// The object that the ledger was last sent under each key, and a digest of its state.
    sent: HashMap<Key, (Arc<str>, u64)>,
    /// They wait while the time is in doubt.
    changed_namespaces: BTreeSet<Arc<str>>,
    /// For the caller to take.
    pub events: Vec<Event>,
}

impl Tracker {
    pub(super) fn new(inventory: Inventory, start: Moment) -> Self {
        Self {
            clock: Clock::new(start),
            inventory,
            gaps: [Some(GapReason::OperatorDown); _],
            sent: HashMap::new(),
            changed_namespaces: BTreeSet::new(),
            events: Vec::new(),
        }
    }

    /// To be called first, whenever the meter wakes.
    pub(super) fn set_time(&mut self, now: Moment) {
        self.clock.wake(now).into_iter().for_each(|reason| self.start_gap(reason));
    }

    pub(super) fn record_ping(&mut self, ping: Ping) {
        self.clock.ping(ping).into_iter().for_each(|reason| self.start_gap(reason));
    }

    /// The ledger has missed events, and is sent everything again.
    pub(super) fn resend_all(&mut self) {
        self.start_gap(GapReason::DatabaseAway);
        self.changed_namespaces
            .extend(self.inventory.namespaces().map(|namespace| namespace.name.clone()));
    }

    /// To be called after each change, before the next: a pod may come and go within one batch.
    pub(super) fn see(&mut self, observed: &Observed, touched: &[Task]) {
        // A full list before the monitors are listed would have to be followed by every object again.
        self.review(observed, observed.has_monitors());
        for task in touched {
            if let Task::Workload(key) = task {
                self.send(observed, key);
                self.send_all(observed, &self.inventory.claims_near(observed, key));
            }
        }
    }

    pub(super) fn tick(&mut self, observed: &Observed) {
        self.review(observed, true);
        let watched =
            Source::ALL.into_iter().filter(|&source| self.gaps[source as usize].is_none());
        self.events.push(Event::Watching(watched.collect()));
    }

    pub(super) fn see_namespace(&mut self, observed: &Observed, change: Change<Namespace>) {
        let Some(name) = self.inventory.set_namespace(change) else { return };
        self.changed_namespaces.insert(name.clone());
        self.review(observed, false);
        self.send_all(observed, &self.inventory.keys_in(observed, &name));
    }

    pub(super) fn see_claim(&mut self, observed: &Observed, seen: IfServed<DeviceClaim>) {
        let touched = self.inventory.set_claim(observed, seen);
        self.send_all(observed, &touched);
    }

    pub(super) fn see_backups(&mut self, observed: &Observed, sizes: BackupSizes) {
        if sizes.is_none() && self.clock.is_confirmed() {
            self.events.push(Event::Expected(Source::Backups));
        }
        let touched = self.inventory.set_backups(sizes);
        self.review(observed, false);
        self.send_all(observed, &touched);
    }

    fn start_gap(&mut self, reason: GapReason) {
        for gap in &mut self.gaps {
            // What looked like a pause may turn out to have been a jump.
            gap.take_if(|earlier| {
                reason == GapReason::ClockJumped && *earlier != GapReason::OperatorDown
            });
            gap.get_or_insert(reason);
        }
    }

    fn review(&mut self, observed: &Observed, may_list: bool) {
        if self.clock.is_confirmed() {
            let changed = std::mem::take(&mut self.changed_namespaces);
            let tenants = changed.iter().filter(|name| !name.starts_with(DRILL_PREFIX));
            self.events.extend(
                tenants
                    .filter_map(|name| self.inventory.namespace(name))
                    .cloned()
                    .map(Event::Namespace),
            );
        }
        for source in Source::ALL {
            let gap = &mut self.gaps[source as usize];
            if self.clock.is_cut_off() || !self.inventory.is_watched(observed, source) {
                gap.get_or_insert(GapReason::WatchLost);
            } else if let Some(after) = gap.take_if(|_| may_list && self.clock.is_steady()) {
                self.sent.retain(|key, _| source_of_key(key) != Some(source));
                let mut objects = Vec::new();
                for key in self.inventory.keys_of(observed, source) {
                    let Some(state) = self.inventory.state(observed, &key) else { continue };
                    self.sent.insert(key, summary(&state));
                    objects.push(state);
                }
                self.events.push(Event::Listed { source, after, objects });
            }
        }
    }

    fn send_all(&mut self, observed: &Observed, keys: &[Key]) {
        for key in keys {
            self.send(observed, key);
        }
    }

    fn send(&mut self, observed: &Observed, key: &Key) {
        if source_of_key(key).is_none_or(|source| self.gaps[source as usize].is_some()) {
            return;
        }
        let state = self.inventory.state(observed, key);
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
}

fn summary(state: &ObjectState) -> (Arc<str>, u64) {
    let mut hasher = DefaultHasher::new();
    state.hash(&mut hasher);
    (state.uid.clone(), hasher.finish())
}
