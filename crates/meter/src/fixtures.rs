//! What the unit tests share.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::IfServed;

use crate::observed::{Input, Observed};
use crate::sizes::{Buckets, Routing};
use crate::{BucketMetrics, Preset, Timeouts};

/// The defaults.
pub(crate) const TIMEOUTS: Timeouts = Timeouts {
    poll_interval: Duration::from_mins(1),
    missing_hold: Duration::from_hours(24),
    zero_wait: Duration::from_mins(10),
};

pub(crate) fn minute(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

/// Of a cluster without MetalLB.
pub(crate) fn observed() -> Observed {
    let buckets = Buckets::new(BucketMetrics::of(Preset::Seaweedfs).measures(), TIMEOUTS);
    let mut observed = Observed::new(Routing::discovered("http://{namespace}".to_owned()), buckets);
    observed.apply(Input::Pool(IfServed::NotServed), minute(0));
    observed
}
