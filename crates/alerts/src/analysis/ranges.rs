//! Sets of floating-point numbers.
//!
//! Bounds are inclusive and are floats themselves: "above 5" starts at the next float after 5.
//! Rounding is monotonic, so doing to the bounds what Prometheus does to a sample bounds its result
//! exactly. Negative zero sorts below zero, because dividing by it gives the other infinity.

use std::fmt;

use crate::promql::{Arithmetic, Comparison};

const INFINITY: f64 = f64::INFINITY;
const MAX_PIECES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ranges {
    /// Sorted and apart.
    pieces: Vec<(f64, f64)>,
    nan: bool,
}

fn lower(a: f64, b: f64) -> f64 {
    std::cmp::min_by(a, b, f64::total_cmp)
}

fn higher(a: f64, b: f64) -> f64 {
    std::cmp::max_by(a, b, f64::total_cmp)
}

impl Ranges {
    fn new(mut unsorted: Vec<(f64, f64)>, nan: bool) -> Self {
        unsorted.retain(|(low, high)| low.total_cmp(high).is_le());
        unsorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut pieces: Vec<(f64, f64)> = Vec::with_capacity(unsorted.len());
        for (low, high) in unsorted {
            let is_full = pieces.len() == MAX_PIECES;
            match pieces.last_mut() {
                Some(last) if low <= last.1.next_up() || is_full => last.1 = higher(last.1, high),
                _ => pieces.push((low, high)),
            }
        }
        Self { pieces, nan }
    }

    pub(crate) fn none() -> Self {
        Self { pieces: Vec::new(), nan: false }
    }

    pub(crate) fn any() -> Self {
        Self::between(-INFINITY, INFINITY).or_nan()
    }

    pub(crate) fn between(low: f64, high: f64) -> Self {
        Self::new(vec![(low, high)], false)
    }

    pub(crate) fn at_least(low: f64) -> Self {
        Self::between(low, INFINITY)
    }

    pub(crate) fn exactly(value: f64) -> Self {
        if value.is_nan() { Self::none().or_nan() } else { Self::between(value, value) }
    }

    pub(crate) fn zero_or_one() -> Self {
        Self::new(vec![(0.0, 0.0), (1.0, 1.0)], false)
    }

    pub(crate) fn or_nan(self) -> Self {
        Self { nan: true, ..self }
    }

    pub(crate) fn has_nan(&self) -> bool {
        self.nan
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty() && !self.nan
    }

    /// Of the numbers in it.
    pub(crate) fn bounds(&self) -> Option<(f64, f64)> {
        Some((self.pieces.first()?.0, self.pieces.last()?.1))
    }

    pub(crate) fn constant(&self) -> Option<f64> {
        self.bounds().filter(|(low, high)| low >= high && !self.nan).map(|(_, high)| high)
    }

    pub(crate) fn is_never_negative(&self) -> bool {
        self.bounds().is_none_or(|(low, _)| low >= 0.0)
    }

    pub(crate) fn contains(&self, value: f64) -> bool {
        self.pieces.iter().any(|&(low, high)| low <= value && value <= high)
    }

    /// With the gaps filled, as an average fills them.
    pub(crate) fn hull(&self) -> Self {
        let opposed = self.contains(INFINITY) && self.contains(-INFINITY);
        Self::new(self.bounds().into_iter().collect(), self.nan || opposed)
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        Self::new([&self.pieces[..], &other.pieces].concat(), self.nan || other.nan)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let overlaps = self.pieces.iter().flat_map(|own| {
            other.pieces.iter().map(move |its| (higher(own.0, its.0), lower(own.1, its.1)))
        });
        Self::new(overlaps.collect(), self.nan && other.nan)
    }

    /// The values that pass a test against at least one of `others`.
    pub(crate) fn passing(&self, test: Comparison, others: &Self) -> Self {
        // The two zeros are equal in a comparison.
        let widened = |(low, high): (f64, f64)| {
            (if low == 0.0 { -0.0 } else { low }, if high == 0.0 { 0.0 } else { high })
        };
        let below = |value: f64| (value > -INFINITY).then(|| (-INFINITY, value.next_down()));
        let above = |value: f64| (value < INFINITY).then(|| (value.next_up(), INFINITY));
        let pieces: Vec<_> = match (test, others.bounds(), others.constant()) {
            (Comparison::NotEqual, _, Some(value)) => {
                below(value).into_iter().chain(above(value)).collect()
            }
            (Comparison::NotEqual, ..) => return self.clone(),
            (_, None, _) => Vec::new(),
            (Comparison::Equal, ..) => others.pieces.clone(),
            (Comparison::Less, Some((_, high)), _) => below(high).into_iter().collect(),
            (Comparison::AtMost, Some((_, high)), _) => vec![(-INFINITY, high)],
            (Comparison::Greater, Some((low, _)), _) => above(low).into_iter().collect(),
            (Comparison::AtLeast, Some((low, _)), _) => vec![(low, INFINITY)],
        };
        let pieces = pieces.into_iter().map(widened).collect();
        self.intersection(&Self::new(pieces, test == Comparison::NotEqual))
    }

    /// Whether every value passes a test against every one of `others`.
    pub(crate) fn always_passes(&self, test: Comparison, others: &Self) -> bool {
        let fails = self.passing(test.negated(), others);
        let nan_fails = test != Comparison::NotEqual && (self.nan || others.nan);
        fails.pieces.is_empty() && !nan_fails
    }

    /// Through a function that is monotonic on each side of zero.
    pub(crate) fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        self.corners(&Self::exactly(1.0), |value, _| function(value))
    }

    pub(crate) fn apply(&self, op: Arithmetic, right: &Self) -> Self {
        let constants = self.constant().zip(right.constant());
        match (op, constants) {
            (Arithmetic::Add, _) => self.corners(right, |a, b| a + b),
            (Arithmetic::Subtract, _) => self.corners(right, |a, b| a - b),
            (Arithmetic::Multiply, _) => self.corners(right, |a, b| a * b),
            (Arithmetic::Divide, _) => self.corners(right, |a, b| a / b),
            (Arithmetic::Modulo, Some(_)) => self.corners(right, |a, b| a % b),
            (Arithmetic::Modulo, None) => {
                let limit = right.map(f64::abs).bounds().map_or(0.0, |(_, high)| high.next_down());
                let low = if self.is_never_negative() { -0.0 } else { -limit };
                Self::between(low, limit).or_nan()
            }
            (Arithmetic::Power, Some((base, _))) if base != 0.0 => self.corners(right, f64::powf),
            (Arithmetic::Power, _) => {
                let is_even = right.constant().is_some_and(|power| power % 2.0 == 0.0);
                let is_positive = self.bounds().is_some_and(|(low, _)| low.is_sign_positive());
                if is_even || is_positive { Self::at_least(0.0).or_nan() } else { Self::any() }
            }
            (Arithmetic::Atan2, _) => Self::any(),
        }
    }

    /// Within one sign an operation is monotonic, so its extremes and its NaNs lie at the corners.
    pub(crate) fn corners(&self, right: &Self, op: impl Fn(f64, f64) -> f64) -> Self {
        let mut nan = self.nan || right.nan;
        let mut pieces = Vec::new();
        for a in self.by_sign() {
            for b in right.by_sign() {
                let corners = [op(a.0, b.0), op(a.0, b.1), op(a.1, b.0), op(a.1, b.1)];
                nan |= corners.iter().any(|corner| corner.is_nan());
                let numbers = corners.into_iter().filter(|corner| !corner.is_nan());
                pieces.extend(numbers.clone().reduce(lower).zip(numbers.reduce(higher)));
            }
        }
        Self::new(pieces, nan)
    }

    fn by_sign(&self) -> impl Iterator<Item = (f64, f64)> {
        let halves = |&(low, high)| [(low, lower(high, -0.0)), (higher(low, 0.0), high)];
        self.pieces.iter().flat_map(halves).filter(|(low, high)| low.total_cmp(high).is_le())
    }

    /// As `min` and `max` pick, which pass over a NaN.
    pub(crate) fn extreme(&self, other: &Self, pick: fn(f64, f64) -> f64) -> Self {
        let mut pieces = self.corners(other, pick).pieces;
        pieces.extend(self.pieces.iter().filter(|_| other.nan));
        pieces.extend(other.pieces.iter().filter(|_| self.nan));
        Self::new(pieces, self.nan && other.nan)
    }

    /// The sums of one or more of these values.
    pub(crate) fn sums(&self) -> Self {
        let Some((low, high)) = self.bounds() else { return self.clone() };
        let sums =
            (if low < 0.0 { -INFINITY } else { low }, if high > 0.0 { INFINITY } else { high });
        let opposed = self.contains(INFINITY) && self.contains(-INFINITY);
        Self::new(vec![sums], self.nan || opposed)
    }
}

/// Completes "it is always ...".
impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Of a bound and the float beyond it, the rounder is the one that the user wrote.
        let bound = |value: f64, beyond: f64, inclusive: &str, exclusive: &str| {
            let (value, beyond) = ((value + 0.0).to_string(), (beyond + 0.0).to_string());
            let is_exclusive = beyond.len() + 4 < value.len();
            if is_exclusive {
                format!("{exclusive} {beyond}")
            } else {
                format!("{inclusive} {value}")
            }
        };
        let pieces = self.pieces.iter().map(|&(low, high)| {
            let from = (low > -1e18).then(|| bound(low, low.next_down(), "at least", "above"));
            let to = (high < 1e18).then(|| bound(high, high.next_up(), "at most", "below"));
            match (from, to) {
                _ if low >= high => (high + 0.0).to_string(),
                (Some(from), Some(to)) => format!("{from} and {to}"),
                (from, to) => from.or(to).unwrap_or_else(|| "a number".to_owned()),
            }
        });
        let text = pieces.collect::<Vec<_>>().join(" or ");
        f.write_str(if text.is_empty() { "NaN" } else { &text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [f64; 11] =
        [-INFINITY, -1e308, -2.5, -1.0, -0.0, 0.0, 5e-324, 1.0, 3.0, 1e308, INFINITY];

    /// Every range between two samples, with every sample in it.
    fn members() -> Vec<(Ranges, f64)> {
        let mut all = vec![(Ranges::any(), f64::NAN)];
        for low in 0..SAMPLES.len() {
            for high in low..SAMPLES.len() {
                let range = Ranges::between(SAMPLES[low], SAMPLES[high]);
                all.extend(SAMPLES[low..=high].iter().map(|&value| (range.clone(), value)));
            }
        }
        all
    }

    fn holds(ranges: &Ranges, value: f64) -> bool {
        !ranges.intersection(&Ranges::exactly(value)).is_empty()
    }

    #[test]
    fn no_result_and_no_passing_value_is_lost() {
        let members = members();
        for ((left, a), (right, b)) in
            members.iter().flat_map(|a| members.iter().map(move |b| (a, b)))
        {
            for (op, result) in [
                (Arithmetic::Add, a + b),
                (Arithmetic::Subtract, a - b),
                (Arithmetic::Multiply, a * b),
                (Arithmetic::Divide, a / b),
                (Arithmetic::Modulo, a % b),
                (Arithmetic::Power, a.powf(*b)),
            ] {
                assert!(
                    holds(&left.apply(op, right), result),
                    "{a} {op:?} {b}: {left:?} {right:?}"
                );
            }
            for (test, passes) in [
                (Comparison::Equal, a.eq(b)),
                (Comparison::NotEqual, a.ne(b)),
                (Comparison::Less, a < b),
                (Comparison::AtLeast, a >= b),
            ] {
                assert!(!passes || holds(&left.passing(test, right), *a), "{a} {test:?} {b}");
                assert!(passes || !left.always_passes(test, right), "{a} {test:?} {b}");
            }
        }
    }

    #[test]
    fn reads_as_the_user_wrote_it() {
        let passing =
            |test, value| Ranges::any().passing(test, &Ranges::exactly(value)).to_string();
        assert_eq!(passing(Comparison::Greater, 0.0), "above 0");
        assert_eq!(passing(Comparison::AtMost, 0.1), "at most 0.1");
        assert_eq!(passing(Comparison::NotEqual, 5.0), "below 5 or above 5");
        assert_eq!(Ranges::zero_or_one().to_string(), "0 or 1");
    }
}
