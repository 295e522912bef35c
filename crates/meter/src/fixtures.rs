//! What the unit tests share.

use std::time::Duration;

use jiff::Timestamp;

use crate::Timeouts;

/// The defaults.
pub(crate) const TIMEOUTS: Timeouts = Timeouts {
    poll_interval: Duration::from_mins(1),
    missing_hold: Duration::from_hours(24),
    zero_wait: Duration::from_mins(10),
};

pub(crate) fn minute(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}
