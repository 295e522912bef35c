//! One namespace's monitors, indexed so that finding an object's does not mean trying them all.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tenantry_controller::Labels;

use crate::monitor::Monitor;
use crate::source::{Source, SourceKind};

type Names = BTreeSet<Arc<str>>;

/// How many objects of one kind a monitor selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub all: i32,
    pub ready: i32,
}

pub(crate) struct Entry {
    pub monitor: Monitor,
    tallies: [Tally; SourceKind::ALL.len()],
}

impl Entry {
    pub(crate) fn tally(&self, kind: SourceKind) -> Tally {
        self.tallies[kind as usize]
    }

    /// Counts a source in, or with a `sign` of -1 out.
    pub(super) fn count(&mut self, source: &Source, sign: i32) {
        let tally = &mut self.tallies[source.kind as usize];
        tally.all += sign;
        tally.ready += sign * i32::from(source.is_operational());
    }
}

#[derive(Default)]
pub(crate) struct Monitors {
    by_name: HashMap<Arc<str>, Entry>,
    /// Each monitor is filed under one pair of its selector: an object that lacks it cannot match.
    /// An empty selector is filed under the empty key and value.
    by_label: HashMap<Box<str>, HashMap<Box<str>, Names>>,
}

impl Monitors {
    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Monitor> {
        self.by_name.values().map(|entry| &entry.monitor)
    }

    /// The monitors that select a source; the first is the one that meters it.
    pub(crate) fn selecting(&self, source: &Source) -> Vec<&Monitor> {
        let pairs = source.labels.iter().chain([("", "")]);
        let mut found: Vec<_> = (pairs.filter_map(|pair| self.filed_under(pair)).flatten())
            .filter_map(|name| Some(&self.by_name.get(name)?.monitor))
            .filter(|monitor| monitor.selects(source))
            .collect();
        found.sort_by_key(|monitor| monitor.rank());
        found
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.by_name.get_mut(name)
    }

    /// Adds a monitor that is not there, with nothing counted yet.
    pub(super) fn insert(&mut self, monitor: Monitor) {
        let name = monitor.key.name.clone();
        if let Some(selector) = monitor.selector() {
            // The least crowded pair: selectors tend to share all but the instance's name.
            let crowd = |&pair: &(&str, &str)| self.filed_under(pair).map_or(0, BTreeSet::len);
            let (key, value) = selector.iter().min_by_key(crowd).unwrap_or_default();
            let values = self.by_label.entry(key.into()).or_default();
            values.entry(value.into()).or_default().insert(name.clone());
        }
        self.by_name.insert(name, Entry { monitor, tallies: Default::default() });
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Monitor> {
        let monitor = self.by_name.remove(name)?.monitor;
        let pairs = monitor.selector().into_iter().flat_map(Labels::iter);
        for (key, value) in pairs.chain([("", "")]) {
            let Some(values) = self.by_label.get_mut(key) else { continue };
            if values.get_mut(value).is_some_and(|names| names.remove(name) && names.is_empty()) {
                values.remove(value);
            }
            if values.is_empty() {
                self.by_label.remove(key);
            }
        }
        Some(monitor)
    }

    fn filed_under(&self, (key, value): (&str, &str)) -> Option<&Names> {
        self.by_label.get(key)?.get(value)
    }
}
