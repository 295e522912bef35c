//! What an answer, or the lack of one, does to a size.

use std::time::Duration;

use jiff::Timestamp;
use strum::{EnumIter, EnumString, IntoStaticStr};

/// How long the meter waits for things.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub poll_interval: Duration,
    /// How long a size is held while good answers lack it.
    pub missing_hold: Duration,
    /// How long a fall straight to 0 must last to be believed.
    pub zero_wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Size {
    Measured(u64),
    /// The last measured size, which the latest poll did not confirm.
    Held(u64, Unconfirmed),
    Unknown(Unconfirmed),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unconfirmed {
    pub cause: Cause,
    /// When the size became held, or unknown.
    pub since: Timestamp,
    /// When the wait began that ends a hold: for a 0 to be believed, or a series to come back.
    pub waiting_since: Option<Timestamp>,
}

/// Why a size is not measured. Tenants read the names, so they say nothing of the platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
pub(crate) enum Cause {
    NotProvisioned,
    NotYetMeasured,
    NoEndpoint,
    NamespaceUnreadable,
    Timeout,
    Unreachable,
    Unauthorized,
    QueryFailed,
    BadAnswer,
    PartialAnswer,
    ImpossibleValue,
    SeriesMissing,
    GatewaysDisagree,
    FellToZero,
    /// The size has fallen, and a volume server has not been scraped since.
    FallUnconfirmed,
    VolumeServerMissing,
    /// The size is current, but from a metrics stack that a tenant can write to.
    TenantRunsStack,
}

impl Cause {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    /// The store answered well, and the answer has no size. The bucket may be gone, so such a hold
    /// ends; a failure says nothing about the bucket, so that one does not.
    pub(super) fn ends_hold(self) -> bool {
        matches!(self, Self::SeriesMissing | Self::GatewaysDisagree)
    }
}

/// What one poll says of one size.
pub(crate) type Answer = Result<u64, Cause>;

impl Unconfirmed {
    pub(crate) fn new(cause: Cause, now: Timestamp) -> Self {
        Self { cause, since: now, waiting_since: None }
    }
}

impl Size {
    pub(crate) fn bytes(self) -> Option<u64> {
        match self {
            Self::Measured(bytes) | Self::Held(bytes, _) => Some(bytes),
            Self::Unknown(_) => None,
        }
    }

    pub(crate) fn unconfirmed(self) -> Option<Unconfirmed> {
        match self {
            Self::Measured(_) => None,
            Self::Held(_, unconfirmed) | Self::Unknown(unconfirmed) => Some(unconfirmed),
        }
    }

    pub(crate) fn state(self) -> &'static str {
        self.into()
    }

    pub(crate) fn after(self, answer: Answer, now: Timestamp, timeouts: Timeouts) -> Self {
        let cause = match (answer, self.bytes()) {
            // SeaweedFS reports 0 for a bucket whose volume server is down.
            (Ok(0), Some(1..)) => Cause::FellToZero,
            (Ok(bytes), _) => return Self::Measured(bytes),
            (Err(cause), _) => cause,
        };
        let before = self.unconfirmed();
        let since = before.map_or(now, |unconfirmed| unconfirmed.since);
        let Some(bytes) = self.bytes() else {
            return Self::Unknown(Unconfirmed { cause, since, waiting_since: None });
        };

        // A 0 must be seen without a break. A missing series' wait runs on through failures, or
        // an endpoint that fails once a day would keep a deleted bucket on the bill for ever.
        let is_zero = cause == Cause::FellToZero;
        let same_wait = before.filter(|before| (before.cause == Cause::FellToZero) == is_zero);
        let waiting_since = (same_wait.and_then(|before| before.waiting_since))
            .or((is_zero || cause.ends_hold()).then_some(now));
        let has_waited = |limit: Duration| {
            waiting_since.is_some_and(|start| {
                now.duration_since(start).try_into().is_ok_and(|waited: Duration| waited >= limit)
            })
        };
        if is_zero && has_waited(timeouts.zero_wait) {
            Self::Measured(0)
        } else if cause.ends_hold() && has_waited(timeouts.missing_hold) {
            Self::Unknown(Unconfirmed::new(cause, now))
        } else {
            Self::Held(bytes, Unconfirmed { cause, since, waiting_since })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Cause::{FellToZero, SeriesMissing, Timeout};
    use super::*;
    use crate::fixtures::{TIMEOUTS, minute};

    /// The size after each `(minute, answer)`, starting from one that was never measured.
    fn follow(polls: &[(i64, Answer)]) -> Vec<String> {
        let mut size = Size::Unknown(Unconfirmed::new(Cause::NotYetMeasured, minute(0)));
        let step = |&(at, answer)| {
            size = size.after(answer, minute(at), TIMEOUTS);
            let bytes = size.bytes().map_or("-".to_owned(), |bytes| bytes.to_string());
            let unconfirmed = size.unconfirmed().map(|unconfirmed| {
                format!(" {:?} since {}", unconfirmed.cause, unconfirmed.since.as_second() / 60)
            });
            format!("{} {bytes}{}", size.state(), unconfirmed.unwrap_or_default())
        };
        polls.iter().map(step).collect()
    }

    #[test]
    fn a_size_never_measured_is_absent_and_a_first_zero_is_real() {
        assert_eq!(
            follow(&[(1, Err(Timeout)), (2, Err(SeriesMissing)), (3, Ok(0))]),
            ["unknown - Timeout since 0", "unknown - SeriesMissing since 0", "measured 0"]
        );
    }

    #[test]
    fn a_failure_holds_the_size_however_long_it_lasts() {
        assert_eq!(
            follow(&[(1, Ok(7)), (2, Err(Timeout)), (100_000, Err(Timeout)), (100_001, Ok(5))]),
            ["measured 7", "held 7 Timeout since 2", "held 7 Timeout since 2", "measured 5"]
        );
    }

    #[test]
    fn a_missing_series_is_held_for_a_day_from_when_it_went_missing() {
        let missing = Err(SeriesMissing);
        assert_eq!(
            follow(&[
                (1, Ok(7)),
                (2, Err(Timeout)),
                (2000, missing),
                (3000, Err(Timeout)),
                (3439, missing),
                (3440, missing)
            ])[2..],
            [
                "held 7 SeriesMissing since 2",
                "held 7 Timeout since 2",
                "held 7 SeriesMissing since 2",
                "unknown - SeriesMissing since 3440"
            ]
        );
    }

    /// github.com/seaweedfs/seaweedfs/issues/9086: a 3 GB bucket read 0 with nothing deleted.
    #[test]
    fn a_fall_to_zero_is_believed_only_once_it_has_lasted() {
        let held = format!("held 3000000000 {FellToZero:?} since 2");
        assert_eq!(
            follow(&[(1, Ok(3_000_000_000)), (2, Ok(0)), (11, Ok(0)), (12, Ok(0)), (13, Ok(0))])
                [1..],
            [&held, &held, "measured 0", "measured 0"]
        );
    }

    #[test]
    fn a_break_in_the_zeros_starts_the_wait_again() {
        for interruption in [Ok(7), Err(Timeout), Err(SeriesMissing)] {
            let sizes =
                follow(&[(1, Ok(7)), (2, Ok(0)), (5, interruption), (20, Ok(0)), (30, Ok(0))]);
            assert!(sizes[3].starts_with("held 7 FellToZero"), "{sizes:?}");
            assert_eq!(sizes[4], "measured 0");
        }
    }

    #[test]
    fn waits_of_zero_mean_no_wait() {
        let none = Timeouts { missing_hold: Duration::ZERO, zero_wait: Duration::ZERO, ..TIMEOUTS };
        assert_eq!(Size::Measured(7).after(Ok(0), minute(1), none), Size::Measured(0));
        assert_eq!(Size::Measured(7).after(Err(SeriesMissing), minute(1), none).bytes(), None);
    }
}
