//! What the ledger is told of a size. After a restart the ledger remembers sizes that the meter,
//! if it writes no Workload for the bucket, does not; the meter's ignorance must not replace them.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::Quantity;
use tenantry_ledger::Reading;

use super::size::{Patience, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The meter has learnt nothing since it started.
    Blank,
    /// It has only seen 0, which may be a fall to 0.
    ZeroSince(Timestamp),
    /// It knows as much as the ledger.
    Informed,
}

impl Standing {
    /// Takes the size as an answer has left it.
    pub(super) fn after(self, size: Size, now: Timestamp, patience: Patience) -> Self {
        let has_waited = |since, limit| {
            Duration::try_from(now.duration_since(since)).is_ok_and(|it| it >= limit)
        };
        let zero_since = if let Self::ZeroSince(since) = self { since } else { now };
        match size {
            _ if self == Self::Informed => self,
            Size::Measured(0) if !has_waited(zero_since, patience.zero_wait) => {
                Self::ZeroSince(zero_since)
            }
            Size::Measured(_) | Size::Held(1.., _) => Self::Informed,
            Size::Unknown(doubt)
                if doubt.cause.ends_hold() && has_waited(doubt.since, patience.missing_hold) =>
            {
                Self::Informed
            }
            Size::Held(0, _) | Size::Unknown(_) => Self::Blank,
        }
    }

    pub(super) fn reading(self, size: Size) -> Reading {
        match (self, size) {
            (Self::Blank, _) => Reading::NoAnswer,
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
    use crate::samples::{PATIENCE, minute};
    use crate::sizes::size::Cause::{NotYetMeasured, SeriesMissing, Timeout};
    use crate::sizes::size::{Answer, Doubt};

    fn after_a_restart<const N: usize>(polls: [(i64, Answer); N]) -> [Reading; N] {
        let (mut size, mut standing) =
            (Size::Unknown(Doubt::new(NotYetMeasured, minute(0))), Standing::Blank);
        polls.map(|(at, answer)| {
            size = size.after(answer, minute(at), PATIENCE);
            standing = standing.after(size, minute(at), PATIENCE);
            standing.reading(size)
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
