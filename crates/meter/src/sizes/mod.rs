//! Bucket sizes, which feed bills: each is measured, held or unknown.
//!
//! ```text
//! routing ─▶ buckets ─▶ poller ─▶ query      which endpoint, which names, when, how
//!               ▲          │
//!             size ◀── gateways              what an answer means, whose answer counts
//! ```

mod backfill;
mod buckets;
mod endpoints;
mod gateways;
mod poller;
mod query;
mod record;
mod restart;
mod routing;
mod size;

#[cfg(test)]
mod real_servers;

pub(crate) use backfill::Filled;
pub(crate) use buckets::{Bucket, Buckets, Claim};
pub use endpoints::{EndpointOptions, Endpoints};
pub(crate) use poller::{Poll, Pollers, Wanted};
pub use record::BucketSize;
pub(crate) use record::Recorded;
pub(crate) use routing::{Route, Routing, Stacks};
pub use size::Timeouts;

/// One of the two sizes that SeaweedFS reports for a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Measure {
    Logical,
    /// With every replica.
    Physical,
}

impl Measure {
    const ALL: [Self; 2] = [Self::Logical, Self::Physical];

    fn metric(self) -> &'static str {
        match self {
            Self::Logical => "SeaweedFS_s3_bucket_size_bytes",
            Self::Physical => "SeaweedFS_s3_bucket_physical_size_bytes",
        }
    }

    fn resource_key(self) -> &'static str {
        match self {
            Self::Logical => "s3-storage-bytes",
            Self::Physical => "s3-physical-storage-bytes",
        }
    }
}
