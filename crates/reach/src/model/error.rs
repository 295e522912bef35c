//! Why there is no verdict.

use std::fmt;

use serde::Serialize;
use tenantry_manifests::Location;

/// Something wrong in the input, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub location: Option<Location>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{location}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Problem {}

impl Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A question that has no verdict. Asking again helps only once the input has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A pod, Service, port or namespace that the input lacks.
    #[error("{missing}{}", suggest(.nearest))]
    Unknown { missing: String, nearest: Vec<String> },
    /// A Service has no pod, so nothing says what its named port stands for. A restart does that.
    #[error("{0}")]
    NoBackend(String),
    /// The question cannot be answered as it is put.
    #[error("{0}")]
    Unanswerable(String),
}

fn suggest(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; nearest: {}", nearest.join(", ")) }
}

impl Error {
    pub(crate) fn unknown(
        missing: String,
        wanted: &str,
        known: impl IntoIterator<Item = String>,
    ) -> Self {
        let distance = |name: &str| {
            let name = name.strip_prefix("svc/").unwrap_or(name);
            // A pod's generated name is far from its workload's by edits, and is what was meant.
            let extends = name.starts_with(wanted) || wanted.starts_with(name);
            strsim::damerau_levenshtein(name, wanted).min(if extends { 2 } else { usize::MAX })
        };
        let mut known: Vec<_> = known.into_iter().map(|name| (distance(&name), name)).collect();
        known.sort();
        known.dedup();
        Self::Unknown {
            missing,
            nearest: known.into_iter().take(3).map(|(_, name)| name).collect(),
        }
    }
}
