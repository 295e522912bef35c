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
    /// What the question names is missing, and may be in something that could not be read.
    #[error("{missing}, but {unread} may make it")]
    Unread { missing: String, unread: String },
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
        let known: Vec<_> = known.into_iter().collect();
        let nearest = nearest(wanted, known.iter().map(String::as_str));
        Self::Unknown { missing, nearest: nearest.into_iter().map(str::to_owned).collect() }
    }
}

/// The three names that are most like one. Edit distance is slow, so only a shortlist gets it.
pub(crate) fn nearest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    const SHORTLIST: usize = 16;
    let plain = |name: &'a str| name.strip_prefix("svc/").unwrap_or(name);
    let unshared = |name: &str| {
        let same = |(one, other): &(u8, u8)| one == other;
        let start = name.bytes().zip(wanted.bytes()).take_while(same).count();
        let end = name.bytes().rev().zip(wanted.bytes().rev()).take_while(same).count();
        name.len().max(wanted.len()).saturating_sub(start + end)
    };
    // A pod's generated name is far from its workload's by edits, and is what was meant.
    let capped = |name: &str, distance: usize| {
        if name.starts_with(wanted) || wanted.starts_with(name) {
            distance.min(2)
        } else {
            distance
        }
    };
    let mut ranked: Vec<_> =
        known.map(|name| (capped(plain(name), unshared(plain(name))), name)).collect();
    ranked.dedup();
    if ranked.len() > SHORTLIST {
        ranked.select_nth_unstable(SHORTLIST);
        ranked.truncate(SHORTLIST);
    }
    for (distance, name) in &mut ranked {
        *distance = capped(plain(name), strsim::osa_distance(plain(name), wanted));
    }
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().take(3).map(|(_, name)| name).collect()
}
