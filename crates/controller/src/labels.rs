//! Labels, or a selector of equalities. Caches keep them for every pod, so all share one text.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<Box<str>, Box<str>>")]
pub struct Labels {
    /// Each key and its value, in order of keys.
    text: Box<str>,
    /// For each pair, where its key starts, where its value starts, and where that ends.
    bounds: Box<[[u32; 3]]>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.bounds.binary_search_by(|bounds| self.pair(*bounds).0.cmp(key)).ok()?;
        Some(self.pair(self.bounds[index]).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bounds.iter().map(|bounds| self.pair(*bounds))
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    pub fn contains_all(&self, selector: &Self) -> bool {
        selector.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    fn pair(&self, bounds: [u32; 3]) -> (&str, &str) {
        let [key, value, end] = bounds.map(|offset| offset as usize);
        (&self.text[key..value], &self.text[value..end])
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl From<BTreeMap<Box<str>, Box<str>>> for Labels {
    fn from(map: BTreeMap<Box<str>, Box<str>>) -> Self {
        map.iter().map(|(key, value)| (&**key, &**value)).collect()
    }
}

/// Of pairs with the same key, the last counts.
impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    #[expect(clippy::cast_possible_truncation, reason = "the API server stores a few MiB at most")]
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let pairs = BTreeMap::from_iter(pairs);
        let mut text =
            String::with_capacity(pairs.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part| {
            text.push_str(part);
            text.len() as u32
        };
        let bounds =
            pairs.into_iter().map(|(key, value)| ["", key, value].map(&mut append)).collect();
        Self { text: text.into(), bounds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_needs_every_pair() {
        let labels = Labels::from_iter([("b", "2"), ("a", "0"), ("empty", ""), ("a", "1")]);
        assert_eq!(labels.iter().collect::<Vec<_>>(), [("a", "1"), ("b", "2"), ("empty", "")]);
        assert!(labels.contains_all(&Labels::default()));
        assert!(labels.contains_all(&Labels::from_iter([("a", "1"), ("empty", "")])));
        assert!(!labels.contains_all(&Labels::from_iter([("a", "2")])));
        assert!(!labels.contains_all(&Labels::from_iter([("absent", "")])));
    }
}
