//! What the analysis knows of an expression's result.

use std::rc::Rc;

use super::facts::{Fact, Known};
use super::labels::{Conflict, Labels};
use super::ranges::Ranges;
use super::values::Values;
use crate::promql::{Comparison, Expr, Grouping, Kind};

/// Joins multiply branches. Beyond this many, the rest are given up as unknown.
const MAX_BRANCHES: usize = 24;

#[derive(Clone, Default)]
pub(crate) struct Shape<'a> {
    pub branches: Vec<Branch<'a>>,
    /// Some series is always there, though perhaps of no one branch.
    pub never_empty: bool,
    /// Why there is no branch, if the text is to blame.
    pub why_empty: Option<Rc<Empty<'a>>>,
}

/// A family of series.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Branch<'a> {
    pub labels: Labels,
    pub values: Values,
    pub is_always_present: bool,
    /// The selector or the constant that the value comes from.
    pub origin: &'a Expr,
    pub value_kind: ValueKind,
    /// The value is still the metric's own, at most added up or scaled.
    pub is_raw: bool,
    /// The series may exist only while something is wrong, so that selecting it is a condition.
    pub is_selective: bool,
    /// The conditions that it had to meet, the deciding one last.
    pub filters: Vec<Filter<'a>>,
    /// A comparison that it could not fail.
    pub always_true_test: Option<&'a Expr>,
    /// The `bool` comparison whose 0 or 1 it carries untested.
    pub untested_bool: Option<&'a Expr>,
    /// The `or` that has it as a constant on its right.
    pub fallback_of: Option<&'a Expr>,
    /// It is on the right of an `or`, and gives way to series on the left that may meet another fate.
    pub(super) is_shadowed: bool,
    /// It is there because something else is not.
    pub marks_absence: bool,
    /// The expression whose series these are, labels and values unchanged.
    pub(super) subject: &'a Expr,
    pub(super) facts: Vec<Fact<'a>>,
}

/// What a value says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueKind {
    /// Nothing about the data: it is a number, or the time.
    Constant,
    /// Perhaps only that the series exists.
    Sample,
    Count,
    Measure,
}

#[derive(Clone)]
pub(crate) struct Filter<'a> {
    pub at: &'a Expr,
    pub test: Option<Test<'a>>,
}

/// A comparison, and what it was applied to.
#[derive(Clone)]
pub(crate) struct Test<'a> {
    pub comparison: Comparison,
    pub threshold: Option<f64>,
    pub origin: &'a Expr,
    pub value_kind: ValueKind,
    pub is_raw: bool,
    /// It comes to pass by the mere passing of time.
    pub is_of_age: bool,
}

/// The innermost expression that returns nothing although its operands may.
pub(crate) struct Empty<'a> {
    pub at: &'a Expr,
    pub cause: Cause<'a>,
}

pub(crate) enum Cause<'a> {
    /// The sides of a binary operator, with the labels of each.
    Unpaired { conflicts: Vec<Conflict>, left: Labels, right: Labels },
    /// A selector's matchers, against each other or against what is recorded.
    Unselected(Conflict),
    /// No value in the range passes the comparison.
    OutOfRange { range: Ranges, earlier_test: Option<&'a Expr> },
    /// Two conditions on one series.
    Contradiction(&'a Expr, &'a Expr),
    /// `unless` or `absent` finds this whenever it looks.
    AlwaysFound(&'a Expr),
    /// `histogram_quantile` is given buckets without their bounds.
    LostLe,
}

/// Something seen on the way that leaves no trace in the result.
pub(crate) enum Note<'a> {
    /// An operand of `or`.
    EmptyOperand(Rc<Empty<'a>>),
    /// What `unless` or `absent` looks for, and can never find.
    NeverFound(Rc<Empty<'a>>),
    UnmatchedFallback {
        or: &'a Expr,
        join: &'a Expr,
        conflict: Conflict,
    },
    /// A fallback that is always there passes one of several conditions.
    Phantom {
        or: &'a Expr,
        test: &'a Expr,
    },
    RawBuckets(&'a Expr),
    /// Under `count`, on the right of `and` or `unless`, or in an alert's result: where no value is
    /// looked at.
    IgnoredBool(&'a Expr),
    /// On the sample, two series may meet where one is allowed, which fails the rule; or a label
    /// may change from one evaluation to the next, which restarts `for`.
    Unprovable,
}

impl Empty<'_> {
    /// Whether it is the second of two comparisons in a row, as in `x > 5 < 3`.
    pub(crate) fn is_chained_test(&self) -> bool {
        let Cause::OutOfRange { earlier_test: Some(earlier), .. } = self.cause else {
            return false;
        };
        let test = self.at.binary().and_then(|binary| binary.as_test());
        test.is_some_and(|(tested, ..)| std::ptr::eq(earlier, tested))
    }

    /// For a rule on the age of `timestamp()`: seconds of silence after which it was meant to fire.
    pub(crate) fn intended_silence(&self) -> Option<f64> {
        self.at.nodes().find_map(|node| node.argument_of("timestamp"))?;
        // However the threshold is spread over units and factors, it is no more than their product.
        let factors = self.at.nodes().filter_map(|node| match node.kind {
            Kind::Number(factor) if factor.is_normal() => Some(factor.abs().max(1.0)),
            _ => None,
        });
        matches!(self.cause, Cause::OutOfRange { .. }).then(|| factors.product::<f64>().min(3e7))
    }
}

impl<'a> Note<'a> {
    pub(crate) fn place(&self) -> Option<&'a Expr> {
        match self {
            Self::EmptyOperand(empty) | Self::NeverFound(empty) => Some(empty.at),
            Self::UnmatchedFallback { or: at, .. }
            | Self::Phantom { or: at, .. }
            | Self::RawBuckets(at)
            | Self::IgnoredBool(at) => Some(at),
            Self::Unprovable => None,
        }
    }
}

impl<'a> Shape<'a> {
    pub(super) fn of(branch: Branch<'a>) -> Self {
        Self::new(vec![branch])
    }

    pub(super) fn new(branches: Vec<Branch<'a>>) -> Self {
        Self { branches, never_empty: false, why_empty: None }
    }

    /// One series without labels that is always there. A scalar is one too.
    pub(super) fn constant(expr: &'a Expr, values: Values) -> Self {
        let branch = Branch::new(expr, Labels::none(), values);
        Self::of(Branch { is_always_present: true, value_kind: ValueKind::Constant, ..branch })
    }

    pub(super) fn empty(at: &'a Expr, cause: Cause<'a>) -> Self {
        Self { why_empty: Some(Rc::new(Empty { at, cause })), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.branches.is_empty()
    }

    pub(crate) fn is_certain(&self) -> bool {
        (self.never_empty && !self.is_empty())
            || self.branches.iter().any(|branch| branch.is_always_present)
    }

    /// Whether two branches may agree in the labels that a matching looks at.
    pub(crate) fn has_duplicates(&self, matching: &Grouping) -> bool {
        self.branches.iter().enumerate().any(|(index, branch)| {
            self.branches[..index]
                .iter()
                .any(|earlier| earlier.labels.can_pair(&branch.labels, matching))
        })
    }

    pub(super) fn ignored_bool(&self) -> Option<Note<'a>> {
        self.branches.iter().find_map(|branch| branch.untested_bool).map(Note::IgnoredBool)
    }

    /// For an operation that drops no series.
    pub(super) fn map(self, change: impl FnMut(Branch<'a>) -> Branch<'a>) -> Self {
        Self { branches: self.branches.into_iter().map(change).collect(), ..self }
    }

    /// For an operation that may drop any series.
    pub(super) fn uncertain(self) -> Self {
        Self { never_empty: false, ..self }
            .map(|branch| Branch { is_always_present: false, ..branch })
    }

    pub(super) fn bounded(mut self, expr: &'a Expr) -> Self {
        if self.branches.len() > MAX_BRANCHES {
            self.never_empty = self.is_certain();
            self.branches.sort_by_key(|branch| !branch.is_always_present);
            self.branches.truncate(MAX_BRANCHES - 1);
            self.branches.push(Branch::unknown(expr));
        }
        self
    }
}

impl<'a> Branch<'a> {
    pub(super) fn new(origin: &'a Expr, labels: Labels, values: Values) -> Self {
        Self {
            labels,
            values,
            is_always_present: false,
            origin,
            value_kind: ValueKind::Sample,
            is_raw: false,
            is_selective: false,
            filters: Vec::new(),
            always_true_test: None,
            untested_bool: None,
            fallback_of: None,
            is_shadowed: false,
            marks_absence: false,
            subject: origin,
            facts: Vec::new(),
        }
    }

    /// Of which nothing is known, not even that it lacks a condition.
    pub(super) fn unknown(expr: &'a Expr) -> Self {
        Self::new(expr, Labels::any(), Ranges::any().into()).filtered(expr)
    }

    pub(super) fn filtered(mut self, at: &'a Expr) -> Self {
        self.filters.push(Filter { at, test: None });
        self
    }

    /// The same series with another value, computed by `expr`.
    pub(super) fn measured(self, expr: &'a Expr, values: Values) -> Self {
        let value_kind = if self.value_kind == ValueKind::Constant {
            self.value_kind
        } else {
            ValueKind::Measure
        };
        Self { values, value_kind, is_raw: false, subject: expr, ..self }
    }

    /// The same values under other labels, to which what was known of each series does not carry.
    pub(super) fn relabelled(mut self, expr: &'a Expr, labels: Labels) -> Self {
        self.facts.retain(Fact::is_global);
        Self { labels, subject: expr, ..self }
    }

    /// Takes on the conditions of a series that it had to be paired with.
    pub(super) fn paired_with(mut self, other: &Self) -> Self {
        // The deciding filter is the last, and only a few are ever looked at.
        self.filters.splice(..0, other.filters.iter().take(MAX_BRANCHES).cloned());
        self.is_selective |= other.is_selective;
        self.is_shadowed |= other.is_shadowed;
        self.marks_absence |= other.marks_absence;
        self.untested_bool = self.untested_bool.or(other.untested_bool);
        self.always_true_test = self.always_true_test.or(other.always_true_test);
        self.fallback_of = self.fallback_of.or(other.fallback_of);
        self
    }

    pub(super) fn known(&self) -> Known<'_, 'a> {
        Known { subject: self.subject, facts: &self.facts }
    }

    pub(super) fn as_phantom(&self) -> Option<Note<'a>> {
        let (or, test) = self.fallback_of.zip(self.always_true_test)?;
        let is_phantom = self.is_always_present && self.value_kind == ValueKind::Constant;
        is_phantom.then_some(Note::Phantom { or, test })
    }

    /// The name of the metric that the value comes from, or nothing.
    pub(crate) fn metric(&self) -> &'a str {
        self.origin.selector().map_or("", |selector| selector.name())
    }
}
