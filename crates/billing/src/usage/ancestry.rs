//! Which namespace had a name at a time, and which were its ancestors then.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tenantry_ledger::NamespaceRecord;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tenant {
    pub name: String,
    /// `None` where the ledger has none.
    pub uid: Option<String>,
}

/// A tenant's ancestors, the farthest first, and last the tenant itself. Never empty.
pub(crate) type Lineage = Vec<Tenant>;

/// Each name's records, in order.
pub(crate) struct Ancestry(HashMap<String, Vec<NamespaceRecord>>);

impl Ancestry {
    pub(crate) fn new(mut records: Vec<NamespaceRecord>) -> Self {
        records.sort_by_key(|record| record.since);
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for record in records {
            by_name.entry(record.name.clone()).or_default().push(record);
        }
        Self(by_name)
    }

    /// With `other`'s records for each name that has some there.
    pub(crate) fn overlaid(&self, other: Self) -> Self {
        Self(self.0.clone().into_iter().chain(other.0).collect())
    }

    pub(crate) fn records(&self, name: &str) -> &[NamespaceRecord] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn knows(&self, name: &str) -> bool {
        let is_ancestor =
            |record: &NamespaceRecord| record.ancestors.iter().any(|other| other == name);
        self.0.contains_key(name) || self.0.values().flatten().any(is_ancestor)
    }

    /// A range, cut wherever the name's lineage changes.
    pub(crate) fn stretches(&self, name: &str, during: &Range<i64>) -> Vec<(Range<i64>, Lineage)> {
        let ever = reachable(name, |name| self.records(name).iter());
        let changes =
            ever.into_iter().chain([name]).flat_map(|name| self.records(name).iter().skip(1));
        let starts: BTreeSet<_> = changes
            .map(|record| record.since)
            .filter(|since| during.contains(since))
            .chain([during.start])
            .collect();
        let mut stretches = Vec::<(Range<i64>, Lineage)>::new();
        for start in starts {
            let lineage = self.lineage(name, start);
            match stretches.last_mut() {
                Some((_, last)) if *last == lineage => continue,
                Some((last, _)) => last.end = start,
                None => {}
            }
            stretches.push((start..during.end, lineage));
        }
        stretches
    }

    pub(crate) fn tenant(&self, name: &str, at: i64) -> Tenant {
        Tenant {
            name: name.to_owned(),
            uid: self.record(name, at).and_then(|record| record.uid.clone()),
        }
    }

    fn record(&self, name: &str, at: i64) -> Option<&NamespaceRecord> {
        let records = self.records(name);
        records.get(records.partition_point(|record| record.since <= at).saturating_sub(1))
    }

    fn lineage(&self, name: &str, at: i64) -> Lineage {
        let ancestors = |name| reachable(name, |name| self.record(name, at).into_iter());
        let mut names: Vec<_> = ancestors(name).into_iter().collect();
        // The nearer an ancestor is, the more ancestors it has itself.
        names.sort_by_cached_key(|name| (ancestors(name).len(), name.len()));
        names.into_iter().chain([name]).map(|name| self.tenant(name, at)).collect()
    }
}

/// The ancestors' ancestors too: before Cozystack 1.6, a grandchild's labels named only its parent.
fn reachable<'a, Records: Iterator<Item = &'a NamespaceRecord>>(
    name: &'a str,
    records: impl Fn(&'a str) -> Records,
) -> BTreeSet<&'a str> {
    let (mut found, mut unvisited) = (BTreeSet::new(), vec![name]);
    while let Some(next) = unvisited.pop() {
        let named = records(next).flat_map(|record| &record.ancestors).map(String::as_str);
        unvisited.extend(named.filter(|&ancestor| ancestor != name && found.insert(ancestor)));
    }
    found
}
