//! A label selector, as kubectl's `-l` takes it.

use std::collections::BTreeSet;
use std::str::FromStr;

use tenantry_controller::{Labels, names};

#[derive(Clone, Debug)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// Without any, every value.
    values: Option<BTreeSet<String>>,
    is_negated: bool,
}

impl Selector {
    pub(super) fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let is_met = labels
                .get(key)
                .is_some_and(|own| values.as_ref().is_none_or(|values| values.contains(own)));
            is_met != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let is_separator = |c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        };
        let parts = text.split(is_separator).map(str::trim).filter(|part| !part.is_empty());
        let read = |part| {
            let forms = "KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B)";
            requirement(part).ok_or_else(|| format!("`{part}` is none of {forms}"))
        };
        parts.map(read).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, values, is_negated) = if let Some((head, list)) = text.split_once('(') {
        let (key, operator) =
            head.trim().rsplit_once(' ').filter(|(_, word)| ["in", "notin"].contains(word))?;
        (key, Some(list.strip_suffix(')')?), operator == "notin")
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Some(value), true)
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, Some(value), false)
    } else {
        text.strip_prefix('!').map_or((text, None, false), |key| (key, None, true))
    };
    let key = key.trim();
    let values: Option<BTreeSet<_>> =
        values.map(|list| list.split(',').map(|value| value.trim().to_owned()).collect());
    let is_value = |text: &str| names::label_value(text) == text;
    let (domain, name) = key.split_once('/').unwrap_or(("none", key));
    let is_key = names::is_object_name(domain) && !name.is_empty() && is_value(name);
    (is_key && values.iter().flatten().all(|value| is_value(value))).then(|| Requirement {
        key: key.to_owned(),
        values,
        is_negated,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_kubectl_reads() {
        let labels = [("a.io/plan", "gold"), ("root", "")].into_iter().collect();
        let matches =
            |text: &str| text.parse::<Selector>().map(|selector| selector.matches(&labels));
        for text in [
            "",
            "root",
            "root=",
            "!x, x!=y",
            "a.io/plan == gold",
            "a.io/plan in (free, gold),x notin (y)",
        ] {
            assert_eq!(matches(text), Ok(true), "{text}");
        }
        for text in ["x", "!root", "root,x=", "a.io/plan!=gold", "a.io/plan notin (gold)"] {
            assert_eq!(matches(text), Ok(false), "{text}");
        }
        for text in ["plan: gold", "plan in (a", "plan is (a)", "=a", "a=b=c", "!a=b", "{a}"] {
            assert!(matches(text).is_err(), "{text}");
        }
    }
}
