//! What the intervals of one series add up to.

use std::ops::Range;

use crate::interval::{Amount, BILLION, Sum};

#[derive(Default)]
pub struct Total {
    pub sum: Sum,
    /// For charts: unit-seconds on each day, above 0 wherever there was any time.
    pub daily: Vec<f64>,
    /// That of the last interval's start, which is mostly the next one's too.
    day: usize,
}

impl Total {
    #[inline]
    pub(crate) fn add(
        &mut self,
        amount: Amount,
        whole: &Range<i64>,
        period: &Range<i64>,
        days: &[Range<i64>],
    ) {
        let during = whole.start.max(period.start)..whole.end.min(period.end);
        self.sum.add(amount, &during, period);
        if !days.get(self.day).is_some_and(|day| day.contains(&during.start)) {
            self.day = days.partition_point(|day| day.end <= during.start);
        }
        self.daily.resize(days.len(), 0.0);
        for (day, figure) in days[self.day..].iter().zip(&mut self.daily[self.day..]) {
            let seconds = day.end.min(during.end) - day.start.max(during.start);
            if seconds <= 0 {
                break;
            }
            *figure += level(amount) * f64::from(i32::try_from(seconds).unwrap_or(i32::MAX));
        }
    }

    /// Adds a sum that lies within one of `days`, or outside of all.
    pub(crate) fn add_on_day(&mut self, sum: Sum, day: Option<usize>, days: &[Range<i64>]) {
        self.sum.merge(sum);
        self.daily.resize(days.len(), 0.0);
        let day = day.filter(|_| sum.seconds > 0);
        if let Some(figure) = day.and_then(|day| self.daily.get_mut(day)) {
            *figure += drawn(sum.units, sum.nanos);
        }
    }
}

#[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
fn drawn(units: u128, nanos: u128) -> f64 {
    (units as f64 + nanos as f64 / f64::from(BILLION)).max(f64::MIN_POSITIVE)
}

/// Time at an amount of 0, or at none, still shows as more than no time.
#[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
fn level(amount: Amount) -> f64 {
    (amount.units as f64 + amount.nanos as f64 / f64::from(BILLION)).max(f64::MIN_POSITIVE)
}
