//! Which namespaces a namespace descends from, as Cozystack's labels and those of hierarchical
//! namespaces say.

use std::borrow::Cow;
use std::collections::BTreeMap;

type Labels = BTreeMap<String, String>;

/// The namespace that a label names as an ancestor, or as the namespace itself.
pub fn ancestor(label: &str) -> Option<&str> {
    label
        .strip_prefix("tenant.cozystack.io/")
        .or_else(|| label.strip_suffix(".tree.hnc.x-k8s.io/depth"))
}

/// A namespace's labels, with one for each ancestor. Before Cozystack 1.6, a grandchild's labels
/// named only its parent.
pub fn with_all_ancestors<'a>(
    own: &'a Labels,
    labels_of: impl Fn(&str) -> Option<&'a Labels>,
) -> Cow<'a, Labels> {
    let mut all = Cow::Borrowed(own);
    let mut unvisited: Vec<_> = own.keys().filter_map(|label| ancestor(label)).collect();
    while let Some(name) = unvisited.pop() {
        for (label, value) in labels_of(name).into_iter().flatten() {
            if let Some(further) = ancestor(label).filter(|_| !all.contains_key(label)) {
                all.to_mut().insert(label.clone(), value.clone());
                unvisited.push(further);
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ancestors_are_followed_to_the_root_even_in_a_circle() {
        let labels = |names: &[&str]| -> Labels {
            names
                .iter()
                .map(|name| (format!("tenant.cozystack.io/{name}"), String::new()))
                .collect()
        };
        let mut parent = labels(&["b", "a"]);
        parent.insert("billed".to_owned(), String::new());
        let all = BTreeMap::from([
            ("a", labels(&["a", "root"])),
            ("b", parent),
            ("root", labels(&["b"])),
        ]);
        let own = labels(&["c", "b"]);
        assert_eq!(
            *with_all_ancestors(&own, |name| all.get(name)),
            labels(&["a", "b", "c", "root"])
        );
    }
}
