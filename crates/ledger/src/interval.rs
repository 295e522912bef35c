//! The ledger's unit of record: an amount of one resource, for a range of time.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

pub(crate) const BILLION: u32 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400;

/// How far an interval's amount can be trusted.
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
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Provenance {
    Measured,
    /// The last known amount, which could not be confirmed.
    Held,
    /// From a metrics stack that a tenant runs, and so could have set.
    SelfReported,
    /// There is no amount. The interval records that there should have been one.
    Unknown,
}

/// Whole units and billionths, as two columns: no database's integer holds their product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub units: i64,
    pub nanos: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Level {
    pub provenance: Provenance,
    pub amount: Amount,
}

impl Level {
    pub(crate) const UNKNOWN: Self =
        Self { provenance: Provenance::Unknown, amount: Amount { units: 0, nanos: 0 } };

    /// An amount that is negative, or of 2^63 units or more, is unknown.
    pub(crate) fn new(provenance: Provenance, billionths: i128) -> Self {
        let billion = i128::from(BILLION);
        match (i64::try_from(billionths / billion), i64::try_from(billionths % billion)) {
            (Ok(units @ 0..), Ok(nanos @ 0..)) => {
                Self { provenance, amount: Amount { units, nanos } }
            }
            _ => Self::UNKNOWN,
        }
    }

    /// The same amount, no longer confirmed.
    pub(crate) fn held(self) -> Self {
        Self { provenance: self.provenance.max(Provenance::Held), ..self }
    }

    pub(crate) fn is_positive(self) -> bool {
        self.amount != Amount::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub resource: String,
    pub level: Level,
    pub during: Range<i64>,
}

/// Amounts times seconds, and the seconds themselves. It would take 2^27 intervals of the greatest
/// amount, each lasting 8,000 years, to overflow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    pub units: u128,
    pub nanos: u128,
    pub seconds: u64,
}

impl Sum {
    /// Adds the part of an interval that lies within a period.
    #[inline]
    pub(crate) fn add(&mut self, amount: Amount, during: &Range<i64>, period: &Range<i64>) {
        let seconds = during.end.min(period.end).saturating_sub(during.start.max(period.start));
        let seconds = seconds.max(0).unsigned_abs();
        let times = |factor: i64| u128::from(factor.unsigned_abs()) * u128::from(seconds);
        self.merge(Self { units: times(amount.units), nanos: times(amount.nanos), seconds });
    }

    /// `None` unless `part` is a part of it.
    pub(crate) fn less(self, part: Self) -> Option<Self> {
        Some(Self {
            units: self.units.checked_sub(part.units)?,
            nanos: self.nanos.checked_sub(part.nanos)?,
            seconds: self.seconds.checked_sub(part.seconds)?,
        })
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.units += other.units;
        self.nanos += other.nanos;
        self.seconds += other.seconds;
    }
}

/// The number of the UTC month that a moment is in, counted from the year 0.
pub(crate) fn month_of(second: i64) -> i64 {
    let date = Offset::UTC.to_datetime(timestamp(second));
    i64::from(date.year()) * 12 + i64::from(date.month()) - 1
}

/// The moment, or the nearest one that can be written.
pub fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second.max(0)).unwrap_or(Timestamp::MAX)
}

fn start_of(month: i64) -> Option<i64> {
    let date = Date::new((month / 12).try_into().ok()?, (month % 12 + 1).try_into().ok()?, 1);
    Some(Offset::UTC.to_timestamp(date.ok()?.into()).ok()?.as_second())
}

/// A range cut at the UTC months' ends, which lets a statement read only its own months.
pub(crate) fn by_month(during: Range<i64>) -> impl Iterator<Item = (i64, Range<i64>)> {
    let mut rest = during;
    std::iter::from_fn(move || {
        let month = (!rest.is_empty()).then(|| month_of(rest.start))?;
        let end = start_of(month + 1).map_or(rest.end, |next| next.min(rest.end));
        Some((month, std::mem::replace(&mut rest.start, end)..end))
    })
}
