//! Arithmetic and comparisons.

use super::facts::{self, Fact};
use super::ranges::Ranges;
use super::shape::Filter;
use super::values::Values;
use super::{Analyser, Assumption, Branch, Cause, Data, Labels, Note, Shape, Test, ValueKind};
use crate::promql::{Arithmetic, Binary, Comparison, Expr, Grouping, Kind, Op, Side};

/// Why a pair of branches gives no series.
type NoMatch<'a> = Box<Cause<'a>>;

impl<'a> Analyser<'a, '_> {
    pub(super) fn binary(&mut self, expr: &'a Expr, binary: &'a Binary) -> Shape<'a> {
        match binary.op {
            Op::And => return self.and(expr, binary),
            Op::Or => return self.or(expr, binary),
            Op::Unless => return self.unless(expr, binary),
            _ if binary.fill != (None, None) => return Shape::of(Branch::unknown(expr)),
            // `1 ^ NaN` is 1, so on VictoriaMetrics a power can bring back what a filter dropped.
            Op::Arithmetic(Arithmetic::Power) if !self.assumes(Assumption::StrictNan) => {
                return Shape::of(Branch::unknown(expr));
            }
            Op::Arithmetic(_) | Op::Compare(_) => {}
        }
        let (left, mut right) = (self.shape(&binary.left), self.shape(&binary.right));
        let is_join = !binary.left.is_scalar && !binary.right.is_scalar;
        if is_join {
            // Also if one side is empty, which it need not be in a test's first minutes.
            self.note_ambiguity(binary, &left, &right);
        }
        let tests_gaps = !self.assumes(Assumption::StrictNan)
            && (binary.is_bool || binary.op == Op::Compare(Comparison::NotEqual));
        if left.is_empty() || right.is_empty() {
            if tests_gaps {
                return Shape::of(Branch::unknown(expr));
            }
            return Shape { why_empty: left.why_empty.or(right.why_empty), ..Shape::default() };
        }
        for branch in
            right.branches.iter_mut().filter(|branch| tests_gaps && !branch.filters.is_empty())
        {
            branch.values.rest = branch.values.rest.clone().or_nan();
        }
        if is_join {
            self.note_unmatched_fallbacks(expr, binary, &left, &right);
        }

        let mut shape = Shape::default();
        let mut failure = None;
        let mut drops_nothing = true;
        for (own, other) in left
            .branches
            .iter()
            .flat_map(|own| right.branches.iter().map(move |other| (own, other)))
        {
            let paired = if is_join {
                self.joined(expr, binary, own, other)
            } else if binary.left.is_scalar && !binary.right.is_scalar {
                Some(other.clone())
            } else {
                Some(own.clone())
            };
            let Some(paired) = paired else {
                drops_nothing = false;
                continue;
            };
            let filters = paired.filters.len();
            match self.operate(expr, binary, paired, (own, other)) {
                Ok(branch) => {
                    drops_nothing &= branch.filters.len() == filters
                        && (!is_join || own.labels.must_pair(&other.labels, &binary.matching));
                    shape.branches.push(branch);
                }
                Err(cause) => (failure, drops_nothing) = (failure.or(Some(cause)), false),
            }
        }
        if shape.is_empty() {
            return failure.map_or_else(
                || self.unpaired(expr, binary, &left, &right),
                |cause| Shape::empty(expr, *cause),
            );
        }
        if !drops_nothing && !binary.is_bool && matches!(binary.op, Op::Compare(_)) {
            // In `(x or 0 * y) == 0` the zeros pass, but are there only while `x` is not.
            shape = shape.map(|branch| {
                if branch.is_shadowed && branch.filters.is_empty() {
                    branch.filtered(expr)
                } else {
                    branch
                }
            });
        }
        Shape { never_empty: drops_nothing && left.is_certain() && right.is_certain(), ..shape }
    }

    /// The series that two are joined into, its value still the left one's.
    fn joined(
        &self,
        expr: &'a Expr,
        binary: &'a Binary,
        left: &Branch<'a>,
        right: &Branch<'a>,
    ) -> Option<Branch<'a>> {
        let matching = &binary.matching;
        let (many, one) = if matches!(binary.group, Some((Side::Right, _))) {
            (right, left)
        } else {
            (left, right)
        };
        let mut labels = self.paired_labels(&many.labels, &one.labels, matching)?;
        match &binary.group {
            None => labels = labels.grouped(matching),
            Some((_, copied)) => {
                for name in copied {
                    labels.set(name, one.labels.get(name));
                }
            }
        }
        let is_whole = binary.group.is_none()
            && left.labels.survive(matching)
            && right.labels.survive(matching);
        let mut branch = if is_whole {
            Branch { labels, ..left.clone() }
        } else {
            left.clone().relabelled(expr, labels)
        };
        branch
            .facts
            .extend(right.facts.iter().filter(|fact| is_whole || fact.is_global()).cloned());
        branch.is_always_present &=
            right.is_always_present && left.labels.must_pair(&right.labels, matching);
        Some(branch.paired_with(right))
    }

    /// The labels of a series, given that it found a partner. `None` if it cannot.
    pub(super) fn paired_labels(
        &self,
        own: &Labels,
        other: &Labels,
        matching: &Grouping,
    ) -> Option<Labels> {
        if !self.assumes(Assumption::StrictPairing) && matching.keeps_all() {
            if own.may_be_empty() {
                return Some(if other.is_empty() { own.clone() } else { Labels::any() });
            } else if other.may_be_empty() {
                return Some(own.clone());
            }
        }
        let (own, other) = (self.expected(own, matching), self.expected(other, matching));
        own.can_pair(&other, matching).then(|| own.paired(&other, matching))
    }

    /// With the labels that `on` names taken to be there.
    pub(super) fn expected(&self, labels: &Labels, matching: &Grouping) -> Labels {
        let mut labels = labels.clone();
        if matches!(matching, Grouping::Only(_)) && self.assumes(Assumption::NamedLabels) {
            for name in matching.names() {
                labels.expect(name);
            }
        }
        labels
    }

    /// The empty result of two sides of which no series pair.
    pub(super) fn unpaired(
        &self,
        expr: &'a Expr,
        binary: &Binary,
        left: &Shape<'a>,
        right: &Shape<'a>,
    ) -> Shape<'a> {
        let first = |shape: &Shape<'a>| self.expected(&shape.branches[0].labels, &binary.matching);
        let (left, right) = (first(left), first(right));
        let conflicts = left.conflicts(&right, &binary.matching);
        Shape::empty(expr, Cause::Unpaired { conflicts, left, right })
    }

    fn operate(
        &self,
        expr: &'a Expr,
        binary: &'a Binary,
        mut branch: Branch<'a>,
        (left, right): (&Branch<'a>, &Branch<'a>),
    ) -> Result<Branch<'a>, NoMatch<'a>> {
        let lead =
            if left.value_kind == ValueKind::Constant && right.value_kind != ValueKind::Constant {
                right
            } else {
                left
            };
        match binary.op {
            Op::Arithmetic(op) => {
                let values = match self.share(binary, left, right) {
                    Some(share) => share.into(),
                    None => left.values.apply(op, &right.values, &self.now),
                };
                let is_lookup = op == Arithmetic::Multiply
                    && !binary.left.is_scalar
                    && !binary.right.is_scalar
                    && right.value_kind != ValueKind::Measure;
                if lead.value_kind != ValueKind::Constant {
                    (branch.origin, branch.value_kind) = (lead.origin, lead.value_kind);
                }
                let value_kind = branch.value_kind;
                branch.untested_bool = left.untested_bool.or(right.untested_bool);
                branch =
                    Branch { is_raw: stays_raw(op, left, right), ..branch.measured(expr, values) };
                Ok(if is_lookup { Branch { value_kind, ..branch } } else { branch })
            }
            Op::Compare(test) if binary.is_bool => {
                let range = match left.values.passing(test, &right.values, &self.now) {
                    None => Ranges::exactly(0.0),
                    // What holds only once the clock is set must not make another test impossible.
                    Some(_)
                        if left.values.is_timeless()
                            && right.values.is_timeless()
                            && left.values.always_passes(test, &right.values, &self.now) =>
                    {
                        Ranges::exactly(1.0)
                    }
                    Some(_) => Ranges::zero_or_one(),
                };
                branch.value_kind = lead.value_kind;
                Ok(Branch { untested_bool: Some(expr), ..branch.measured(expr, range.into()) })
            }
            Op::Compare(test) if binary.left.is_scalar => {
                let kept = self.filter(expr, test.mirrored(), branch, left)?;
                if self.assumes(Assumption::StrictPairing) || left.values.constant().is_some() {
                    return Ok(kept);
                }
                // To VictoriaMetrics `time()` is a series, whose value the comparison keeps.
                Ok(kept.measured(expr, Ranges::between(f64::NEG_INFINITY, f64::INFINITY).into()))
            }
            Op::Compare(test) => {
                if !binary.right.is_scalar
                    && binary.group.is_none()
                    && [left, right].iter().all(|side| side.labels.survive(&binary.matching))
                {
                    let known = left.facts.len();
                    branch.facts.push(Fact::order(left.subject, test, right.subject, expr));
                    refute(&branch, known)?;
                }
                self.filter(expr, test, branch, right)
            }
            Op::And | Op::Or | Op::Unless => Ok(branch),
        }
    }

    fn filter(
        &self,
        expr: &'a Expr,
        test: Comparison,
        mut branch: Branch<'a>,
        against: &Branch<'a>,
    ) -> Result<Branch<'a>, NoMatch<'a>> {
        let Some(values) = branch.values.passing(test, &against.values, &self.now) else {
            let earlier = branch.filters.last().filter(|filter| filter.test.is_some());
            let drift = Values {
                clock: branch.values.clock - against.values.clock,
                ..branch.values.clone()
            };
            let range = if drift.is_timeless() { drift.rest } else { self.range_of(&branch) };
            let earlier_test =
                earlier.map(|filter| filter.at).filter(|_| branch.value_kind != ValueKind::Count);
            return Err(Box::new(Cause::OutOfRange { range, earlier_test }));
        };
        if branch.values.always_passes(test, &against.values, &self.now) {
            return Ok(Branch { always_true_test: Some(expr), ..branch });
        }
        let drift = branch.values.clock - against.values.clock;
        let tested = if branch.value_kind == ValueKind::Constant { against } else { &branch };
        let test = Test {
            comparison: test,
            threshold: against.values.constant(),
            origin: tested.origin,
            value_kind: tested.value_kind,
            is_raw: tested.is_raw,
            is_of_age: (drift > 0.0 && test.is_upward()) || (drift < 0.0 && test.is_downward()),
        };
        let known = branch.facts.len();
        branch.facts.push(Fact::bound(branch.subject, values.at(&self.now.widest), expr));
        refute(&branch, known)?;
        branch.filters.push(Filter { at: expr, test: Some(test) });
        Ok(Branch { values, is_always_present: false, untested_bool: None, ..branch })
    }

    /// A part of a total over that total: some of the same series, counted or added up alike.
    fn share(&self, binary: &Binary, left: &Branch<'a>, right: &Branch<'a>) -> Option<Ranges> {
        let (part, whole) = (left.subject.aggregate()?, right.subject.aggregate()?);
        let is_part = match (part.op.as_str(), &part.inner.kind, &whole.inner.kind) {
            ("count", _, Kind::Selector(all)) => all.includes(part.inner.unfiltered().selector()?),
            (
                "sum",
                Kind::Call(name @ ("rate" | "irate" | "increase"), some),
                Kind::Call(other, all),
            ) => {
                name == other
                    && self.assumes(Assumption::Counters)
                    && all.first()?.selector()?.includes(some.first()?.selector()?)
            }
            _ => false,
        };
        let is_share = is_part
            && binary.op == Op::Arithmetic(Arithmetic::Divide)
            && (&part.op, &part.grouping) == (&whole.op, &whole.grouping)
            && [left, right].iter().all(|branch| branch.labels.survive(&binary.matching))
            && !matches!(self.data, Data::Sample(_));
        is_share.then(|| Ranges::between(0.0, 1.0).or_nan())
    }

    pub(super) fn note_unmatched_fallbacks(
        &mut self,
        join: &'a Expr,
        binary: &Binary,
        left: &Shape<'a>,
        right: &Shape<'a>,
    ) {
        let matching = &binary.matching;
        for (side, others) in [(left, right), (right, left)] {
            let real: Vec<_> =
                others.branches.iter().filter(|branch| branch.fallback_of.is_none()).collect();
            for fallback in
                side.branches.iter().filter(|branch| branch.value_kind == ValueKind::Constant)
            {
                let pairs = |other: &&Branch<'a>| {
                    self.paired_labels(&other.labels, &fallback.labels, matching).is_some()
                };
                if let Some((or, first)) = fallback.fallback_of.zip(real.first())
                    && !real.iter().any(pairs)
                {
                    let conflicts = self
                        .expected(&first.labels, matching)
                        .conflicts(&fallback.labels, matching);
                    let note = |conflict| Note::UnmatchedFallback { or, join, conflict };
                    self.notes.extend(conflicts.into_iter().next().map(note));
                }
            }
        }
    }

    fn note_ambiguity(&mut self, binary: &Binary, left: &Shape<'a>, right: &Shape<'a>) {
        let has_duplicates = |shape: &Shape<'a>, side| {
            binary.group.as_ref().is_none_or(|(many, _)| *many != side)
                && shape.has_duplicates(&binary.matching)
        };
        if matches!(self.data, Data::Sample(_))
            && (has_duplicates(left, Side::Left) || has_duplicates(right, Side::Right))
        {
            self.notes.push(Note::Unprovable);
        }
    }
}

pub(super) fn refute<'a>(branch: &Branch<'a>, first_new: usize) -> Result<(), NoMatch<'a>> {
    match facts::contradiction(&branch.facts, first_new) {
        Some((first, second)) => Err(Box::new(Cause::Contradiction(first, second))),
        None => Ok(()),
    }
}

/// Whether the result is a lifetime total, or a ratio of two, if its operands are.
fn stays_raw(op: Arithmetic, left: &Branch<'_>, right: &Branch<'_>) -> bool {
    let is_factor = |branch: &Branch<'_>| branch.values.constant().is_some_and(|value| value > 0.0);
    let suffix = |branch: &Branch<'_>| branch.metric().rsplit('_').next().map(str::to_owned);
    let are_alike = || left.is_raw && right.is_raw && suffix(left) == suffix(right);
    let is_mean = || {
        let stems = left.metric().strip_suffix("_sum").zip(right.metric().strip_suffix("_count"));
        left.is_raw && right.is_raw && stems.is_some_and(|(sum, count)| sum == count)
    };
    match op {
        Arithmetic::Multiply => {
            (left.is_raw && is_factor(right)) || (is_factor(left) && right.is_raw)
        }
        Arithmetic::Divide => (left.is_raw && is_factor(right)) || are_alike() || is_mean(),
        Arithmetic::Add => are_alike(),
        _ => false,
    }
}
