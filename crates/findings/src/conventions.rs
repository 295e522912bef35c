//! The labels and annotations that a team requires of every alert: `require` in `.tenantry.yaml`.

use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Conventions {
    pub labels: BTreeMap<String, Allowed>,
    pub annotations: BTreeMap<String, Allowed>,
}

/// What a required label or annotation may hold. Without either key, anything but nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Allowed {
    values: Vec<String>,
    matches: Option<Pattern>,
}

/// A regular expression that must match the whole value.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern {
    written: String,
    anchored: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        Ok(Self { anchored: Regex::new(&format!("^(?s:{written})$"))?, written })
    }
}

impl Allowed {
    pub fn admits(&self, value: &str) -> bool {
        (self.values.is_empty() || self.values.iter().any(|allowed| allowed == value))
            && self.matches.as_ref().is_none_or(|pattern| pattern.anchored.is_match(value))
    }

    /// Whether only listed values will do.
    pub fn is_list(&self) -> bool {
        !self.values.is_empty()
    }
}

/// Completes "it must ...".
impl fmt::Display for Allowed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = self.is_list().then(|| format!("be one of `{}`", self.values.join("`, `")));
        let matched = self.matches.as_ref().map(|pattern| format!("match `{}`", pattern.written));
        formatter.write_str(&listed.into_iter().chain(matched).collect::<Vec<_>>().join(" and "))
    }
}
