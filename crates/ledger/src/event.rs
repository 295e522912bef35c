//! What the ledger is told. Events say how things are, not what changed, so a repeat is harmless.

use std::ops::Range;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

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
    /// The tenants that a tenant is part of, in any order.
    Ancestry {
        tenant: Arc<str>,
        ancestors: Vec<String>,
    },
    /// What raw samples say of a range, or `None` if they could not be had.
    Samples(Box<Backfill>, Option<Vec<SizeSpan>>),
}

/// The kinds of object that are recorded. Each has its own watch, and so its own gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Pods,
    Volumes,
    Addresses,
    Buckets,
}

impl Source {
    pub const ALL: [Self; 4] = [Self::Pods, Self::Volumes, Self::Addresses, Self::Buckets];

    /// As it is stored and reported.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Why changes went unrecorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum GapReason {
    OperatorDown,
    OperatorStalled,
    WatchLost,
    DatabaseAway,
}

impl GapReason {
    pub const ALL: [Self; 4] =
        [Self::OperatorDown, Self::OperatorStalled, Self::WatchLost, Self::DatabaseAway];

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
}

/// A size that samples cover. Those of one answer are in order, and do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SizeSpan {
    pub during: Range<i64>,
    pub bytes: u64,
}
