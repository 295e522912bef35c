//! From a selector to the endpoints that it selects, without trying them all.

use std::collections::HashMap;

use roaring::RoaringBitmap;

use crate::model::identity::Endpoint;
use crate::model::selector::{Key, Requirement, Selector, Test};

/// Endpoints, by their index in the cluster's list.
pub(crate) type EndpointSet = RoaringBitmap;

pub(crate) struct Index<'w> {
    endpoints: &'w [Endpoint],
    /// Who has a key with a value, and under `None`, who has the key at all.
    holders: HashMap<(Field<'w>, Option<&'w str>), Vec<u32>>,
}

/// A borrowed [`Key`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Field<'a> {
    Namespace,
    NamespaceLabel(&'a str),
    Label(&'a str),
}

impl<'w> Index<'w> {
    pub(crate) fn new(endpoints: &'w [Endpoint]) -> Self {
        let mut holders: HashMap<_, Vec<u32>> = HashMap::new();
        for (id, endpoint) in (0..).zip(endpoints) {
            let own = endpoint.labels.iter().map(|(key, value)| (Field::Label(key), value));
            let inherited = endpoint.namespace_labels.iter();
            let inherited = inherited.map(|(key, value)| (Field::NamespaceLabel(key), value));
            let namespace = (Field::Namespace, &endpoint.pod.namespace);
            for (field, value) in own.chain(inherited).chain([namespace]) {
                holders.entry((field, Some(value.as_str()))).or_default().push(id);
                holders.entry((field, None)).or_default().push(id);
            }
        }
        Self { endpoints, holders }
    }

    /// Tries only the endpoints that meet the selector's rarest requirement.
    pub(crate) fn select(&self, selector: &Selector) -> EndpointSet {
        let narrowed = selector.0.iter().filter_map(|requirement| self.candidates(requirement));
        let rarest = narrowed.min_by_key(|lists| lists.iter().map(|ids| ids.len()).sum::<usize>());
        let selected = |&id: &u32| self.endpoints[id as usize].is_selected_by(selector);
        match rarest {
            Some(lists) => lists.into_iter().flatten().copied().filter(selected).collect(),
            None => (0..).take(self.endpoints.len()).filter(selected).collect(),
        }
    }

    pub(crate) fn in_namespace(&self, name: &'w str) -> EndpointSet {
        self.holders.get(&(Field::Namespace, Some(name))).into_iter().flatten().copied().collect()
    }

    /// `None` for a requirement that the lack of a key can meet.
    fn candidates<'a>(&'a self, requirement: &'a Requirement) -> Option<Vec<&'a [u32]>> {
        let field = match &requirement.key {
            Key::Namespace => Field::Namespace,
            Key::NamespaceLabel(key) => Field::NamespaceLabel(key),
            Key::Label(key) => Field::Label(key),
            Key::Reserved(_) => return None,
        };
        let holders = |value| self.holders.get(&(field, value)).map_or(&[][..], Vec::as_slice);
        match &requirement.test {
            Test::In(values) => Some(values.iter().map(|value| holders(Some(value))).collect()),
            Test::Exists => Some(vec![holders(None)]),
            Test::NotIn(_) | Test::DoesNotExist => None,
        }
    }
}
