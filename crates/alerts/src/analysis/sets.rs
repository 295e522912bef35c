//! `and`, `or` and `unless`.

use super::binary::refute;
use super::facts;
use super::ranges::Ranges;
use super::{Analyser, Branch, Cause, Data, Note, Shape, ValueKind};
use crate::promql::{Binary, Expr, Kind};

impl<'a> Analyser<'a, '_> {
    pub(super) fn and(&mut self, expr: &'a Expr, binary: &'a Binary) -> Shape<'a> {
        let (left, right) = (self.shape(&binary.left), self.shape(&binary.right));
        if left.is_empty() || right.is_empty() {
            return Shape { why_empty: left.why_empty.or(right.why_empty), ..Shape::default() };
        }
        self.note_unmatched_fallbacks(expr, binary, &left, &right);
        self.notes.extend(right.ignored_bool());

        let mut failure = None;
        let mut branches = Vec::new();
        for own in &left.branches {
            let mut pairs = Vec::new();
            for other in &right.branches {
                match self.both(expr, binary, own, other) {
                    Some(Ok(pair)) => {
                        self.notes.extend(own.as_phantom().or_else(|| other.as_phantom()));
                        pairs.push(pair);
                    }
                    Some(Err(cause)) => failure = failure.or(Some(cause)),
                    None => {}
                }
            }
            let is_found = is_always_found(own, &right, binary);
            // With several partners to choose from, nothing is learnt of the series from any one.
            let branch = match pairs.pop() {
                Some(pair) if pairs.is_empty() => pair,
                Some(_) if is_found => own.clone(),
                Some(pair) => {
                    Branch { marks_absence: pair.marks_absence, ..own.clone().filtered(expr) }
                }
                None => continue,
            };
            branches
                .push(Branch { is_always_present: own.is_always_present && is_found, ..branch });
        }
        match failure {
            _ if !branches.is_empty() => Shape::new(branches),
            Some(cause) => Shape::empty(expr, *cause),
            None => self.unpaired(expr, binary, &left, &right),
        }
    }

    /// The series of `own` that have a partner in `other`. `None` if their labels rule that out.
    fn both(
        &self,
        expr: &'a Expr,
        binary: &'a Binary,
        own: &Branch<'a>,
        other: &Branch<'a>,
    ) -> Option<Result<Branch<'a>, Box<Cause<'a>>>> {
        let labels = self.paired_labels(&own.labels, &other.labels, &binary.matching)?;
        for (present, missing) in [(own, other), (other, own)] {
            let wanted = missing.subject.argument_of("absent");
            if wanted.is_some_and(|wanted| facts::proves_presence(present.known(), wanted)) {
                return Some(Err(Box::new(Cause::Contradiction(present.subject, missing.subject))));
            }
        }
        let mut pair = Branch { labels, ..own.clone() }.paired_with(other);
        // Having a partner is a condition, unless it is plain that a comparison was meant to be.
        let is_failed_test = other.untested_bool.or(other.always_true_test).is_some();
        if pair.filters.is_empty() && !is_failed_test && !other.is_always_present {
            pair = pair.filtered(expr);
        }
        let is_whole =
            own.labels.survive(&binary.matching) && other.labels.survive(&binary.matching);
        pair.facts.extend(other.facts.iter().filter(|fact| is_whole || fact.is_global()).cloned());
        Some(refute(&pair, own.facts.len()).map(|()| pair))
    }

    pub(super) fn or(&mut self, expr: &'a Expr, binary: &'a Binary) -> Shape<'a> {
        let (left, right) = (self.shape(&binary.left), self.shape(&binary.right));
        if left.is_empty() && right.is_empty() {
            return Shape { why_empty: left.why_empty.or(right.why_empty), ..Shape::default() };
        }
        self.notes
            .extend(left.why_empty.iter().chain(&right.why_empty).cloned().map(Note::EmptyOperand));
        if let Some(whole) = either_way(expr, binary, &left, &right) {
            return Shape::of(whole);
        }
        let never_empty = left.is_certain() || right.is_certain();
        let mut added = Vec::new();
        for mut branch in right.branches {
            if is_always_found(&branch, &left, binary) {
                continue;
            }
            let is_stand_in = branch.values.rest.bounds().is_some_and(|(low, high)| low >= high)
                && branch.filters.is_empty();
            branch.marks_absence |= left.is_empty() && (is_stand_in || branch.is_always_present);
            if branch.value_kind == ValueKind::Constant {
                branch.fallback_of = Some(expr);
            }
            let may_give_way = self.may_be_found(&branch, &left, binary);
            branch.is_always_present &= !may_give_way;
            branch.is_shadowed |= may_give_way && branch.value_kind != ValueKind::Constant;
            added.push(branch);
        }
        Shape { never_empty, ..Shape::new([left.branches, added].concat()) }
    }

    pub(super) fn unless(&mut self, expr: &'a Expr, binary: &'a Binary) -> Shape<'a> {
        let right = self.shape(&binary.right);
        let has_vanished = matches!(self.data, Data::Without(_)) && right.is_empty();
        // A range on the left still holds what has just vanished on the right.
        let data = self.data;
        if has_vanished && binary.left.nodes().any(looks_back) {
            self.data = Data::Any;
        }
        let left = self.shape(&binary.left);
        self.data = data;
        if left.is_empty() {
            return left;
        }
        self.notes.extend(right.ignored_bool());
        self.notes.extend(right.why_empty.clone().map(Note::NeverFound));
        let is_idle = left.branches.iter().all(|branch| !self.may_be_found(branch, &right, binary));
        if is_idle && !right.is_empty() {
            self.notes
                .extend(self.unpaired(expr, binary, &left, &right).why_empty.map(Note::NeverFound));
        }

        let mut branches = Vec::new();
        for mut branch in left.branches {
            if is_always_found(&branch, &right, binary)
                || facts::entails(branch.known(), &binary.right)
            {
                continue;
            }
            self.notes.extend(branch.as_phantom());
            branch.is_always_present &= !self.may_be_found(&branch, &right, binary);
            branch.marks_absence |= has_vanished;
            branches.push(branch.filtered(expr));
        }
        if branches.is_empty() {
            return Shape::empty(expr, Cause::AlwaysFound(&binary.right));
        }
        Shape::new(branches)
    }

    fn may_be_found(&self, branch: &Branch<'a>, among: &Shape<'a>, binary: &Binary) -> bool {
        let (own, matching) = (self.expected(&branch.labels, &binary.matching), &binary.matching);
        among
            .branches
            .iter()
            .any(|other| self.expected(&other.labels, matching).can_pair(&own, matching))
    }
}

fn is_always_found(branch: &Branch<'_>, among: &Shape<'_>, binary: &Binary) -> bool {
    let pairs = |other: &Branch<'_>| other.labels.must_pair(&branch.labels, &binary.matching);
    among.branches.iter().any(|other| other.is_always_present && pairs(other))
        || (among.is_certain() && among.branches.iter().all(pairs))
}

/// The unconditional series that `x > 1 or x < 5` amounts to.
fn either_way<'a>(
    expr: &'a Expr,
    binary: &'a Binary,
    left: &Shape<'a>,
    right: &Shape<'a>,
) -> Option<Branch<'a>> {
    let ([own], [other]) = (&left.branches[..], &right.branches[..]) else { return None };
    let tested = |side: &'a Expr| {
        let (tested, _, threshold) = side.binary().filter(|binary| !binary.is_bool)?.as_test()?;
        threshold.is_scalar.then_some(tested)
    };
    let failing = |branch: &Branch<'a>, range: Ranges| match &branch.filters[..] {
        [filter] => {
            let test = filter.test.as_ref()?;
            Some(range.passing(test.comparison.negated(), &Ranges::exactly(test.threshold?)))
        }
        _ => None,
    };
    let fails_both = failing(other, failing(own, Ranges::any())?)?;
    let is_whole = binary.matching.keeps_all()
        && tested(&binary.left)? == tested(&binary.right)?
        && fails_both.bounds().is_none();
    is_whole.then(|| Branch {
        values: Ranges::any().into(),
        filters: Vec::new(),
        facts: Vec::new(),
        always_true_test: Some(expr),
        ..own.clone()
    })
}

fn looks_back(expr: &Expr) -> bool {
    matches!(expr.kind, Kind::Subquery(_))
        || expr.selector().is_some_and(|selector| selector.range.is_some())
}
