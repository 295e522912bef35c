//! What a series' presence says of other series with the same labels.
//!
//! A series of `x < 8` says that `x` is below 8 at those labels. `and` puts two series' facts
//! together, and a pair whose facts cannot all hold does not exist.

use super::ranges::Ranges;
use crate::promql::{Comparison, Expr, Grouping, Kind, Op, Selector};

#[derive(Clone)]
pub(super) struct Fact<'a> {
    subject: &'a Expr,
    /// With this, `range` holds not the subject but the sign of its difference from this.
    against: Option<&'a Expr>,
    range: Ranges,
    /// The subject is one series at most, so the fact holds whatever the labels.
    is_global: bool,
    because: &'a Expr,
}

/// The series of an expression, and the facts that hold of each.
#[derive(Clone, Copy)]
pub(super) struct Known<'f, 'a> {
    pub subject: &'a Expr,
    pub facts: &'f [Fact<'a>],
}

impl<'a> Fact<'a> {
    pub(super) fn bound(subject: &'a Expr, range: Ranges, because: &'a Expr) -> Self {
        let is_global = match &subject.kind {
            Kind::Call(_, arguments) => arguments.is_empty(),
            Kind::Aggregate(aggregate) => {
                aggregate.parameter.is_none() && aggregate.grouping == Grouping::Only(Vec::new())
            }
            _ => false,
        };
        Self { subject, against: None, range, is_global, because }
    }

    pub(super) fn order(
        left: &'a Expr,
        test: Comparison,
        right: &'a Expr,
        because: &'a Expr,
    ) -> Self {
        let range = Ranges::any().passing(test, &Ranges::exactly(0.0));
        Self { subject: left, against: Some(right), range, is_global: false, because }
    }

    pub(super) fn is_global(&self) -> bool {
        self.is_global
    }
}

/// Two conditions that cannot both hold, if one of the facts from `first_new` on makes such a pair.
pub(super) fn contradiction<'a>(
    facts: &[Fact<'a>],
    first_new: usize,
) -> Option<(&'a Expr, &'a Expr)> {
    (first_new..facts.len()).find_map(|index| {
        let (earlier, new) = (&facts[..index], &facts[index]);
        if new.against.is_some_and(|other| is_same_series(new.subject, other))
            && !new.range.contains(0.0)
            && !new.range.has_nan()
        {
            return Some((new.because, new.because));
        }
        let excludes = |known: &[Fact<'a>], fact: &Fact<'a>| {
            implied(fact.subject, fact.against, known).intersection(&fact.range).is_empty()
        };
        let pairwise = earlier.iter().find(|old| {
            excludes(std::slice::from_ref(old), new) || excludes(std::slice::from_ref(new), old)
        });
        let culprit = pairwise.or_else(|| earlier.last().filter(|_| excludes(earlier, new)))?;
        Some((culprit.because, new.because))
    })
}

/// What the facts leave of a subject's value, or of how it compares with another.
fn implied(subject: &Expr, against: Option<&Expr>, facts: &[Fact<'_>]) -> Ranges {
    let derived = match (&subject.kind, against) {
        (Kind::Number(value), None) => return Ranges::exactly(*value),
        (Kind::Negate(inner), None) => implied(inner, None, facts).map(|value| -value),
        (Kind::Call("abs", inner), None) if inner.len() == 1 => {
            implied(&inner[0], None, facts).map(f64::abs)
        }
        (Kind::Binary(binary), None) => match binary.op {
            Op::Arithmetic(op) if binary.left.is_scalar || binary.right.is_scalar => {
                implied(&binary.left, None, facts).apply(op, &implied(&binary.right, None, facts))
            }
            _ => Ranges::any(),
        },
        _ => Ranges::any(),
    };
    facts.iter().fold(derived, |range, fact| match (against, fact.against) {
        (None, None) if is_same_series(subject, fact.subject) => range.intersection(&fact.range),
        (Some(other), Some(its))
            if is_same_series(subject, fact.subject) && is_same_series(other, its) =>
        {
            range.intersection(&fact.range)
        }
        (Some(other), Some(its))
            if is_same_series(subject, its) && is_same_series(other, fact.subject) =>
        {
            range.intersection(&fact.range.map(|sign| -sign))
        }
        _ => range,
    })
}

/// Whether `expr` has a series with the labels of each series of `series`.
pub(super) fn entails(series: Known<'_, '_>, expr: &Expr) -> bool {
    let Some(binary) = expr.binary().filter(|binary| binary.matching.keeps_all()) else {
        return is_implied_by(series, expr, false);
    };
    match (binary.op, binary.as_test()) {
        (Op::Or, _) => entails(series, &binary.left) || entails(series, &binary.right),
        (Op::And, _) => entails(series, &binary.left) && entails(series, &binary.right),
        (_, Some((tested, test, threshold))) if threshold.is_scalar && !binary.is_bool => {
            let threshold = implied(threshold, None, &[]);
            entails(series, tested)
                && implied(tested.unfiltered(), None, series.facts).always_passes(test, &threshold)
        }
        _ => is_implied_by(series, expr, false),
    }
}

/// Whether `expr` returns something whenever `series` is there.
pub(super) fn proves_presence(series: Known<'_, '_>, expr: &Expr) -> bool {
    is_implied_by(series, expr, true)
}

fn is_implied_by(series: Known<'_, '_>, expr: &Expr, anywhere: bool) -> bool {
    let local = series.facts.iter().filter(|fact| anywhere || !fact.is_global);
    let mut known = local.map(|fact| fact.subject).chain([series.subject]);
    known.any(|present| corresponds(expr, present, Selector::includes))
}

/// Whether two expressions have one value wherever both have a series with the same labels.
fn is_same_series(a: &Expr, b: &Expr) -> bool {
    corresponds(a, b, Selector::reads_like)
}

/// Equality, but for the selectors that decide only which series there are, not their values.
fn corresponds(a: &Expr, b: &Expr, selectors: fn(&Selector, &Selector) -> bool) -> bool {
    const MIX_SERIES: &[&str] = &["absent", "histogram_", "label_", "scalar", "vector", "info"];
    match (&a.kind, &b.kind) {
        (Kind::Selector(a), Kind::Selector(b)) => selectors(a, b),
        (Kind::Call(name, own), Kind::Call(other, its))
            if name == other && !MIX_SERIES.iter().any(|family| name.starts_with(family)) =>
        {
            own.len() == its.len() && own.iter().zip(its).all(|(a, b)| corresponds(a, b, selectors))
        }
        (Kind::Binary(own), Kind::Binary(its))
            if matches!(own.op, Op::Arithmetic(_))
                && [own, its]
                    .iter()
                    .all(|binary| binary.matching.keeps_all() && binary.fill == (None, None)) =>
        {
            own.op == its.op
                && corresponds(&own.left, &its.left, selectors)
                && corresponds(&own.right, &its.right, selectors)
        }
        _ => a == b,
    }
}
