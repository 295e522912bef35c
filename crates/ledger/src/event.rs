//! What the ledger is told. Events say how things are, not what changed, so a repeat is harmless.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::interval::Provenance;

#[derive(Clone, Debug)]
pub enum Event {
    Applied(Box<ObjectState>),
    /// The object with this UID was deleted, or is no longer to be recorded.
    Deleted(Arc<str>),
    /// Every object of a source, after a time in which they were not watched.
    Listed {
        source: Source,
        after: GapReason,
        objects: Vec<ObjectState>,
    },
    /// These sources are being watched: what has not been reported gone still exists.
    Watching(Vec<Source>),
    /// This source should be recorded, although it has not been listed yet.
    Expected(Source),
    /// This source is not recorded any more, which is no gap.
    Retired(Source),
    Namespace(Namespace),
    /// What raw samples say of a range, or `None` if they could not be had.
    Samples(Box<Backfill>, Option<Vec<SizeSpan>>),
    /// A bucket's counters, or `None` if they could not be had, and when to ask again.
    Traffic {
        query: Box<TrafficQuery>,
        answer: Option<Traffic>,
        due: i64,
    },
}

/// A namespace, as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub created: i64,
    /// The namespaces that its own labels name as its ancestors, sorted.
    pub ancestors: Vec<String>,
}

/// The kinds of object that are recorded. Each has its own watch, and so its own gaps.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumString,
    IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Pods,
    Volumes,
    Addresses,
    Buckets,
    /// What each tenant keeps in the platform's backup bucket.
    Backups,
}

impl Source {
    pub const ALL: [Self; 5] =
        [Self::Pods, Self::Volumes, Self::Addresses, Self::Buckets, Self::Backups];
    /// Those that every ledger records.
    pub const REQUIRED: [Self; 4] = [Self::Pods, Self::Volumes, Self::Addresses, Self::Buckets];

    /// Whether amounts are sampled, and so may change and change back unseen.
    pub(crate) fn is_sampled(self) -> bool {
        matches!(self, Self::Buckets | Self::Backups)
    }

    /// As it is stored and reported.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Why changes went unrecorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, Serialize, Deserialize)]
pub enum GapReason {
    OperatorDown,
    OperatorStalled,
    WatchLost,
    DatabaseAway,
    /// The time may never have passed, so nothing is counted for it.
    ClockJumped,
}

impl GapReason {
    pub const ALL: [Self; 5] = [
        Self::OperatorDown,
        Self::OperatorStalled,
        Self::WatchLost,
        Self::DatabaseAway,
        Self::ClockJumped,
    ];

    /// As it is stored and reported.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One object, as it is now.
#[derive(Clone, Debug, Hash)]
pub struct ObjectState {
    pub source: Source,
    pub uid: Arc<str>,
    pub tenant: Arc<str>,
    /// Its Workload's name, whether or not it has one.
    pub name: Arc<str>,
    pub description: Option<Box<Description>>,
    /// For a bucket claim, the bucket's name.
    pub bucket: Option<Arc<str>>,
    pub created: i64,
    /// Whether it holds anything at once if it does at all, as a pod does that is made with a node.
    pub holds_from_creation: bool,
    /// When it began to hold anything, if the cluster says.
    pub started: Option<i64>,
    /// For one that has finished, and is still there.
    pub end: Option<End>,
    /// By resource. `None` if the object cannot be read.
    pub readings: Option<Vec<(String, Reading)>>,
}

/// What the cluster says of when an object finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    At(i64),
    NotBefore(i64),
}

/// What a monitor says of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Description {
    pub monitor: String,
    pub kind: String,
    pub r#type: String,
    pub labels: Vec<(String, String)>,
}

/// Amounts are in billionths of a core, a byte or a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reading {
    Measured(i128),
    Held(i128),
    /// From a metrics stack that a tenant runs.
    SelfReported(i128),
    Unknown,
    /// The meter has had no answer since it started: the ledger holds what it last recorded.
    NoAnswer,
    /// A 0 that is believed only if the ledger has nothing greater to hold.
    EarlyZero,
}

/// A range in which a bucket's size was held or unknown, and for which samples may exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backfill {
    pub(crate) object: i64,
    pub(crate) attempts: i64,
    pub tenant: String,
    pub bucket: String,
    pub resource: String,
    pub during: Range<i64>,
    /// Whether the size that was held is more than 0.
    pub held_data: bool,
    /// The size was measured, fell and rose again. Only a correction of that dip is wanted.
    pub is_dip: bool,
}

/// A size that samples cover. Those of one answer are in order, and do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SizeSpan {
    pub during: Range<i64>,
    pub bytes: u64,
    pub provenance: Provenance,
}

/// A bucket whose counters are to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrafficQuery {
    pub(crate) object: i64,
    pub tenant: String,
    pub bucket: String,
    pub counted_until: i64,
}

/// The samples of a bucket's counters. Those that were counted before may be among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    pub until: i64,
    /// The earliest sample of any of the bucket's series, its size included.
    pub first_sample: Option<i64>,
    pub counters: Vec<Counter>,
    pub provenance: Provenance,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub resource: &'static str,
    /// Tells it from the bucket's other counters.
    pub key: String,
    /// Times and values, in order.
    pub samples: Vec<(i64, i64)>,
}
