//! What the ledger is told of a size. After a restart the ledger remembers sizes that the meter,
//! if it writes no Workload for the bucket, does not; the meter's lack of an answer must not replace them.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::Quantity;
use tenantry_ledger::Reading;

use super::size::{Size, Timeouts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SinceRestart {
    /// The meter has had no answer since it started.
    NoAnswer,
    /// It has only seen 0, which may be a fall to 0.
    ZeroSince(Timestamp),
    /// It knows as much as the ledger.
    Answered,
}

impl SinceRestart {
    /// Takes the size as an answer has left it.
    pub(super) fn after(self, size: Size, now: Timestamp, timeouts: Timeouts) -> Self {
        let has_waited = |since, limit| {
            Duration::try_from(now.duration_since(since)).is_ok_and(|waited| waited >= limit)
        };
        let zero_since = if let Self::ZeroSince(since) = self { since } else { now };
        match size {
            _ if self == Self::Answered => self,
            Size::Measured(0) if !has_waited(zero_since, timeouts.zero_wait) => {
                Self::ZeroSince(zero_since)
            }
            Size::Measured(_) | Size::Held(1.., _) => Self::Answered,
            Size::Unknown(unconfirmed)
                if unconfirmed.cause.ends_hold()
                    && has_waited(unconfirmed.since, timeouts.missing_hold) =>
            {
                Self::Answered
            }
            Size::Held(0, _) | Size::Unknown(_) => Self::NoAnswer,
        }
    }

    pub(super) fn reading(self, size: Size) -> Reading {
        match (self, size) {
            (Self::NoAnswer, _) => Reading::NoAnswer,
            (Self::ZeroSince(_), _) => Reading::EarlyZero,
            (_, Size::Measured(bytes)) => Reading::Measured(Quantity::bytes(bytes).nanos()),
            (_, Size::Held(bytes, _)) => Reading::Held(Quantity::bytes(bytes).nanos()),
            (_, Size::Unknown(_)) => Reading::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Reading::{EarlyZero, Measured, NoAnswer, Unknown};
    use super::*;
    use crate::fixtures::{TIMEOUTS, minute};
    use crate::sizes::size::Cause::{NotYetMeasured, SeriesMissing, Timeout};
    use crate::sizes::size::{Answer, Unconfirmed};

    fn after_a_restart<const N: usize>(polls: [(i64, Answer); N]) -> [Reading; N] {
        let (mut size, mut restart) =
            (Size::Unknown(Unconfirmed::new(NotYetMeasured, minute(0))), SinceRestart::NoAnswer);
        polls.map(|(at, answer)| {
            size = size.after(answer, minute(at), TIMEOUTS);
            restart = restart.after(size, minute(at), TIMEOUTS);
            restart.reading(size)
        })
    }

    #[test]
    fn a_restart_does_not_shorten_a_hold() {
        assert_eq!(
            after_a_restart([(1, Ok(0)), (5, Err(Timeout)), (12, Ok(0)), (21, Ok(0)), (22, Ok(0))]),
            [EarlyZero, NoAnswer, EarlyZero, EarlyZero, Measured(0)]
        );
        assert_eq!(
            after_a_restart([(9999, Err(Timeout)), (10_000, Ok(2))]),
            [NoAnswer, Measured(2_000_000_000)]
        );
        assert_eq!(
            after_a_restart([(1439, Err(SeriesMissing)), (1440, Err(SeriesMissing))]),
            [NoAnswer, Unknown]
        );
    }
}
