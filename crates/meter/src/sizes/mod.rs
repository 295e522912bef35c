//! Bucket sizes, which feed bills: each is measured, held or unknown.
//!
//! ```text
//! routing ─▶ buckets ─▶ poller ─▶ query      which endpoint, which names, when, how
//!               ▲          │
//!    size ◀── falls ◀── gateways             what an answer means, whether a fall is real,
//!                                            whose answer counts
//! ```
//!
//! For the ledger, `backfill` and `dips` read the past from raw samples, and `traffic` the counters.

mod backfill;
mod buckets;
mod dips;
mod endpoints;
mod falls;
mod gateways;
mod names;
mod poller;
mod query;
mod record;
mod restart;
mod routing;
mod size;
mod traffic;
mod volume_servers;

#[cfg(test)]
mod real_servers;

pub(crate) use buckets::{Bucket, Buckets, Claim};
pub use endpoints::{EndpointOptions, Endpoints};
pub use names::{BucketMetrics, Preset};
pub(crate) use poller::{Poll, Pollers, Wanted};
pub use record::BucketSize;
pub(crate) use record::Recorded;
pub(crate) use routing::{Route, Routing, Stacks};
pub use size::Timeouts;
use tenantry_ledger::resources;

/// One of the two sizes that a store may report for a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Measure {
    Logical,
    /// With every replica.
    Physical,
}

impl Measure {
    const ALL: [Self; 2] = [Self::Logical, Self::Physical];

    fn resource_key(self) -> &'static str {
        match self {
            Self::Logical => resources::BUCKET_SIZE,
            Self::Physical => resources::BUCKET_PHYSICAL_SIZE,
        }
    }
}
