//! One namespace: its sources, Workloads and monitors, and which of them a change touches.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use tenantry_controller::Key;

use super::Task;
use super::monitors::Monitors;
use crate::monitor::Monitor;
use crate::source::Source;
use crate::workload::Stored;

/// A source and its Workload, either of which may be missing.
#[derive(Default)]
pub(crate) struct Slot {
    pub source: Option<Source>,
    pub stored: Option<Stored>,
}

pub(crate) struct Tenant {
    namespace: Arc<str>,
    /// By the Workload's name.
    pub slots: HashMap<Arc<str>, Slot>,
    pub monitors: Monitors,
    /// The slots of the Services that have each address.
    sharers: HashMap<IpAddr, BTreeSet<Arc<str>>>,
}

impl Tenant {
    pub(super) fn new(namespace: Arc<str>) -> Self {
        Self {
            namespace,
            slots: HashMap::new(),
            monitors: Monitors::default(),
            sharers: HashMap::new(),
        }
    }

    /// Of the metered Services that share an address, the oldest pays for it.
    pub(crate) fn pays_for(&self, service: &Source, address: IpAddr) -> bool {
        self.older_sharers(service, address).all(|other| self.monitors.selecting(other).is_empty())
    }

    pub(crate) fn older_sharers(
        &self,
        service: &Source,
        address: IpAddr,
    ) -> impl Iterator<Item = &Source> {
        let sharers = self.sharers.get(&address).into_iter().flatten();
        (sharers.filter_map(|name| self.slots.get(name)?.source.as_ref()))
            .filter(|other| (other.created, &other.name) < (service.created, &service.name))
    }

    /// Takes time in proportion to the source's labels, whatever else the namespace holds.
    pub(super) fn set_source(
        &mut self,
        name: &Arc<str>,
        new: Option<Source>,
        touched: &mut Vec<Task>,
    ) {
        if self.slots.get(name).and_then(|slot| slot.source.as_ref()) == new.as_ref() {
            return;
        }
        let old = self.slots.get_mut(name).and_then(|slot| slot.source.take());
        for (source, sign) in [(&old, -1), (&new, 1)] {
            let Some(source) = source else { continue };
            let selecting = self.monitors.selecting(source);
            let monitors: Vec<_> = selecting.iter().map(|monitor| monitor.key.clone()).collect();
            for key in monitors {
                self.monitors
                    .get_mut(&key.name)
                    .into_iter()
                    .for_each(|entry| entry.count(source, sign));
                touched.push(Task::Monitor(key));
            }
            for address in source.addresses() {
                let sharers = self.sharers.entry(*address).or_default();
                if sign > 0 {
                    sharers.insert(name.clone());
                } else if sharers.remove(name) && sharers.is_empty() {
                    self.sharers.remove(address);
                }
            }
            self.touch(name, source, touched);
        }
        self.update_slot(name, |slot| slot.source = new);
    }

    pub(super) fn set_stored(&mut self, name: &Arc<str>, stored: Option<Stored>) {
        self.update_slot(name, |slot| slot.stored = stored);
    }

    /// Goes through the namespace only if what the monitor asks for has changed.
    pub(super) fn set_monitor(
        &mut self,
        name: &str,
        new: Option<Monitor>,
        touched: &mut Vec<Task>,
    ) {
        if let (Some(entry), Some(new)) = (self.monitors.get_mut(name), &new)
            && (&entry.monitor.uid, &entry.monitor.rules) == (&new.uid, &new.rules)
        {
            entry.monitor = new.clone();
            return;
        }
        let old = self.monitors.remove(name);
        // An unreadable monitor's Workloads were left alone, whichever they are.
        let was_unreadable = old.as_ref().is_some_and(|old| old.rules.is_err());
        let selects =
            |source: &Source| old.iter().chain(&new).any(|monitor| monitor.selects(source));
        for (name, slot) in &self.slots {
            if let Some(source) =
                slot.source.as_ref().filter(|source| was_unreadable || selects(source))
            {
                self.touch(name, source, touched);
            }
        }

        let Some(new) = new else { return };
        self.monitors.insert(new);
        let Some(entry) = self.monitors.get_mut(name) else { return };
        for source in self.slots.values().filter_map(|slot| slot.source.as_ref()) {
            if entry.monitor.selects(source) {
                entry.count(source, 1);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.monitors.iter().next().is_none()
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = Task> {
        let monitors = self.monitors.iter().map(|monitor| Task::Monitor(monitor.key.clone()));
        monitors.chain(self.slots.keys().map(|name| self.task(name)))
    }

    /// A source's own Workload, and those of the Services that it shares an address with.
    fn touch(&self, name: &Arc<str>, source: &Source, touched: &mut Vec<Task>) {
        let sharers = source.addresses().iter().filter_map(|ip| self.sharers.get(ip)).flatten();
        touched.extend(sharers.chain([name]).map(|name| self.task(name)));
    }

    fn task(&self, workload_name: &Arc<str>) -> Task {
        Task::Workload(Key::new(self.namespace.clone(), workload_name.clone()))
    }

    fn update_slot(&mut self, name: &Arc<str>, update: impl FnOnce(&mut Slot)) {
        let slot = self.slots.entry(name.clone()).or_default();
        update(slot);
        if slot.source.is_none() && slot.stored.is_none() {
            self.slots.remove(name);
        }
    }
}
