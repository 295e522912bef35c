//! What a sample's value can be. It may move with the clock, as `time()` and `timestamp()` do, and
//! their difference is then known although neither is.

use super::ranges::Ranges;
use crate::promql::{Arithmetic, Comparison};

/// `clock * time() + rest`.
#[derive(Clone, Debug)]
pub(crate) struct Values {
    pub clock: f64,
    pub rest: Ranges,
}

/// What `time()` can be.
#[derive(Clone, Debug)]
pub(crate) struct Now {
    /// For saying that a test never passes. It starts at zero, as the clock does in a rule's tests.
    pub widest: Ranges,
    /// For saying that a test always passes.
    pub real: Ranges,
}

impl Now {
    pub(crate) fn any() -> Self {
        Self { widest: Ranges::between(0.0, 1e11), real: Ranges::between(1e9, 1e11) }
    }

    pub(crate) fn between(start: f64, end: f64) -> Self {
        Self { widest: Ranges::between(start, end), real: Ranges::between(start, end) }
    }
}

impl From<Ranges> for Values {
    fn from(rest: Ranges) -> Self {
        Self { clock: 0.0, rest }
    }
}

impl Values {
    pub(crate) fn is_timeless(&self) -> bool {
        self.clock == 0.0
    }

    pub(crate) fn constant(&self) -> Option<f64> {
        self.rest.constant().filter(|_| self.is_timeless())
    }

    pub(crate) fn at(&self, now: &Ranges) -> Ranges {
        if self.is_timeless() {
            return self.rest.clone();
        }
        now.map(|now| now * self.clock).apply(Arithmetic::Add, &self.rest)
    }

    /// As read from between `least` and `most` seconds ago.
    pub(crate) fn aged(&self, least: f64, most: f64) -> Self {
        if self.is_timeless() {
            return self.clone();
        }
        let drift = Ranges::between(least, most).map(|age| age * self.clock);
        Self { clock: self.clock, rest: self.rest.apply(Arithmetic::Subtract, &drift) }
    }

    pub(crate) fn union(&self, other: &Self, now: &Now) -> Self {
        if self.clock.total_cmp(&other.clock).is_eq() {
            return Self { clock: self.clock, rest: self.rest.union(&other.rest) };
        }
        self.at(&now.widest).union(&other.at(&now.widest)).into()
    }

    pub(crate) fn apply(&self, op: Arithmetic, right: &Self, now: &Now) -> Self {
        let factor = |values: &Self| values.constant().filter(|factor| factor.is_normal());
        let clock = match op {
            Arithmetic::Add => Some(self.clock + right.clock),
            Arithmetic::Subtract => Some(self.clock - right.clock),
            Arithmetic::Multiply => (factor(right).map(|factor| self.clock * factor))
                .or_else(|| factor(self).map(|factor| right.clock * factor)),
            Arithmetic::Divide => factor(right).map(|divisor| self.clock / divisor),
            _ => None,
        };
        match clock.filter(|clock| clock.is_finite()) {
            Some(clock) => Self { clock: clock + 0.0, rest: self.rest.apply(op, &right.rest) },
            None => self.at(&now.widest).apply(op, &right.at(&now.widest)).into(),
        }
    }

    /// What is left of these values after a test, or `None` if none passes.
    pub(crate) fn passing(&self, test: Comparison, others: &Self, now: &Now) -> Option<Self> {
        let (own, its) = self.comparable(others, &now.widest);
        if own.passing(test, &its).is_empty() {
            return None;
        }
        let is_bounded = self.rest.bounds().is_some_and(|(low, high)| high - low < 1e18);
        if !self.is_timeless() && is_bounded {
            return Some(self.clone());
        }
        let left = self.at(&now.widest).passing(test, &others.at(&now.widest));
        (!left.is_empty()).then(|| left.into())
    }

    pub(crate) fn always_passes(&self, test: Comparison, others: &Self, now: &Now) -> bool {
        let (own, its) = self.comparable(others, &now.real);
        own.always_passes(test, &its)
    }

    /// Both sides, less the part of the clock that they share.
    fn comparable(&self, others: &Self, now: &Ranges) -> (Ranges, Ranges) {
        let own = Self { clock: self.clock - others.clock, rest: self.rest.clone() };
        (own.at(now), others.rest.clone())
    }
}
