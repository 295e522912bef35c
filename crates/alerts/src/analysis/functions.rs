//! Functions of an instant vector, and those that make one.

use super::ranges::Ranges;
use super::values::Values;
use super::{
    Analyser, Assumption, Branch, Cause, Data, Label, Labels, Note, Shape, ValueKind, sample,
};
use crate::promql::{Comparison, Expr, Grouping, Kind, MatchOp, Selector};

impl<'a> Analyser<'a, '_> {
    pub(super) fn call(&mut self, expr: &'a Expr, name: &str, arguments: &'a [Expr]) -> Shape<'a> {
        let is_range = |argument: &&Expr| match &argument.kind {
            Kind::Selector(selector) => selector.range.is_some(),
            kind => matches!(kind, Kind::Subquery(_)),
        };
        let Some(first) = arguments.first() else { return without_arguments(expr, name) };
        match (name, arguments.iter().find(is_range)) {
            ("absent" | "absent_over_time", _) => self.absent(expr, first),
            (_, Some(range)) => self.over_time(expr, name, range, first),
            ("vector", _) => self.shape(first).map(|branch| {
                let origin =
                    if branch.value_kind == ValueKind::Constant { expr } else { branch.origin };
                Branch { origin, subject: expr, ..branch }
            }),
            ("scalar", _) => self.scalar_of(expr, first),
            _ if expr.is_scalar => unknown_scalar(expr),
            ("sort" | "sort_desc" | "sort_by_label" | "sort_by_label_desc", _) => self.shape(first),
            ("label_replace" | "label_join", _) => self.relabel(expr, name, arguments),
            ("timestamp", _) => self.timestamp(expr, first),
            ("histogram_quantile", _) if arguments.len() == 2 => {
                self.quantile(expr, first, &arguments[1])
            }
            // VictoriaMetrics gives a gap the sign 0.
            ("sgn", _) if !self.assumes(Assumption::StrictNan) => Shape::of(Branch::unknown(expr)),
            _ if name == "info" || name.starts_with("histogram_") => {
                Shape::of(Branch::unknown(expr))
            }
            _ => self.per_sample(expr, name, arguments),
        }
    }

    fn per_sample(&mut self, expr: &'a Expr, name: &str, arguments: &'a [Expr]) -> Shape<'a> {
        let (second, third) = (self.scalar(arguments.get(1)), self.scalar(arguments.get(2)));
        // Go's `Max` and `Min` give NaN if either operand is one, as `corners` does.
        let at_least = |range: &Ranges, low| range.corners(low, f64::max);
        let at_most = |range: &Ranges, high| range.corners(high, f64::min);
        let inner = self.shape(&arguments[0]);
        // With its bounds crossed, `clamp` returns nothing.
        let may_drop = name == "clamp" && !second.always_passes(Comparison::AtMost, &third);
        if may_drop { inner.uncertain() } else { inner }.map(|branch| {
            let range = self.range_of(&branch);
            let range = match name {
                "abs" => range.map(f64::abs),
                "ceil" => range.map(f64::ceil),
                "floor" => range.map(f64::floor),
                "round" if arguments.len() == 1 => range.map(|value| (value + 0.5).floor()),
                "sgn" => range.map(|value| if value == 0.0 { value } else { value.signum() }),
                "sqrt" => range.map(f64::sqrt),
                "clamp_min" | "clamp_max" | "clamp" if second.has_nan() => Ranges::any(),
                "clamp_min" => at_least(&range, &second),
                "clamp_max" => at_most(&range, &second),
                "clamp" if !third.has_nan() => at_least(&at_most(&range, &third), &second),
                "exp" => Ranges::at_least(0.0).or_nan(),
                "sin" | "cos" | "tanh" => Ranges::between(-1.0, 1.0).or_nan(),
                _ => calendar(name).unwrap_or_else(Ranges::any),
            };
            branch.measured(expr, range.into())
        })
    }

    fn scalar_of(&mut self, expr: &'a Expr, vector: &'a Expr) -> Shape<'a> {
        let inner = self.shape(vector);
        let range = match &inner.branches[..] {
            [only] if only.is_always_present && only.labels.is_exact() => self.range_of(only),
            all => all
                .iter()
                .fold(Ranges::none().or_nan(), |sum, branch| sum.union(&self.range_of(branch))),
        };
        let origin = inner.branches.first().map_or(expr, |branch| branch.origin);
        Shape::constant(expr, range.into()).map(|branch| Branch {
            origin,
            value_kind: ValueKind::Measure,
            ..branch
        })
    }

    fn absent(&mut self, expr: &'a Expr, wanted: &'a Expr) -> Shape<'a> {
        let inner = self.shape(wanted);
        if inner.is_certain() {
            return Shape::empty(expr, Cause::AlwaysFound(wanted));
        }
        self.notes.extend(inner.why_empty.clone().map(Note::NeverFound));
        let mut labels = Labels::none();
        let matchers = wanted.selector().map_or(&[][..], |selector| &selector.matchers);
        let is_moved = wanted
            .selector()
            .is_some_and(|selector| selector.offset != 0.0 || selector.at.is_some());
        for matcher in matchers.iter().filter(|matcher| matcher.op == MatchOp::Equal) {
            let is_sole = matchers.iter().filter(|other| other.name == matcher.name).count() == 1;
            let label = Label::pinned(&matcher.value);
            // VictoriaMetrics takes no label from a selector that is moved in time, and keeps an
            // empty one.
            let is_agreed =
                self.assumes(Assumption::StrictPairing) || !(is_moved || matcher.value.is_empty());
            // Versions differ on a label that is matched twice, and on parentheses.
            let is_sure = is_sole && !wanted.is_parenthesised() && is_agreed;
            labels.set(&matcher.name, if is_sure { label } else { Label::any() });
        }
        let branch = Branch::new(expr, labels, Ranges::exactly(1.0).into()).filtered(expr);
        Shape::of(Branch {
            is_always_present: inner.is_empty(),
            marks_absence: inner.is_empty(),
            ..branch
        })
    }

    fn timestamp(&mut self, expr: &'a Expr, vector: &'a Expr) -> Shape<'a> {
        let now = Values { clock: 1.0, rest: Ranges::exactly(0.0) };
        // Of anything but a selector it is the time of evaluation.
        let (offset, is_pinned) = match vector.selector() {
            Some(selector) => (selector.offset, selector.at.is_some()),
            None => (0.0, vector.nodes().any(has_at_modifier)),
        };
        let values = if self.assumes(Assumption::Lookback) && !is_pinned {
            now.aged(offset.min(0.0), offset.max(0.0) + self.context.lookback)
        } else {
            Values { rest: Ranges::any(), ..now }
        };
        self.shape(vector).map(|branch| branch.measured(expr, values.clone()))
    }

    fn quantile(&mut self, expr: &'a Expr, rank: &'a Expr, buckets: &'a Expr) -> Shape<'a> {
        let rank = self.scalar(Some(rank));
        let inner = self.shape(buckets);
        let is_classic =
            |branch: &Branch<'_>| branch.origin.selector().is_some_and(Selector::is_of_buckets);
        // `vmrange` is what VictoriaMetrics' own histograms have for `le`.
        let (lost, kept): (Vec<_>, Vec<_>) = inner.branches.iter().partition(|branch| {
            self.assumes(Assumption::ClassicBuckets)
                && is_classic(branch)
                && !branch.labels.may_have("le")
                && branch.labels.names().all(|name| name != "vmrange")
        });
        if !lost.is_empty() && kept.is_empty() {
            return Shape::empty(expr, Cause::LostLe);
        }
        let raw = kept
            .iter()
            .filter(|bucket| bucket.is_raw && is_classic(bucket) && !bucket.metric().contains(':'));
        self.notes.extend(raw.map(|branch| Note::RawBuckets(branch.origin)));

        let without_le = Grouping::Except(vec!["le".to_owned()]);
        let is_sample = matches!(self.data, Data::Sample(_));
        let is_usual = rank.constant().is_some_and(|rank| rank > 0.0 && rank <= 1.0);
        let mut branches: Vec<Branch<'a>> = Vec::new();
        for &bucket in &kept {
            let mut family = kept.clone();
            family.retain(|other| other.labels.can_pair(&bucket.labels, &without_le));
            let known = sample::quantile(&family, &self.now).filter(|_| is_sample && is_usual);
            if known.is_some() && !std::ptr::eq(family[0], bucket) {
                continue;
            }
            let range = known.map(Ranges::exactly).or_else(|| beyond_rank(&rank));
            let mut labels = bucket.labels.clone();
            // A native histogram has no bound to lose, and keeps a label that is called `le`.
            if is_classic(bucket) {
                labels = labels.grouped(&without_le);
            } else if labels.may_have("le") {
                labels.set("le", Label::any());
            }
            let branch = bucket.clone().relabelled(expr, labels);
            let branch = branch.measured(expr, range.unwrap_or_else(Ranges::any).into());
            branches.push(Branch {
                is_always_present: known.is_some(),
                is_selective: false,
                ..branch
            });
        }
        Shape { why_empty: inner.why_empty.clone(), ..Shape::new(branches) }
    }
}

/// A quantile whose rank is not between 0 and 1 is infinite.
pub(super) fn beyond_rank(rank: &Ranges) -> Option<Ranges> {
    let rank = rank.constant().filter(|rank| !(0.0..=1.0).contains(rank))?;
    Some(Ranges::exactly(f64::INFINITY.copysign(rank)))
}

fn has_at_modifier(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Selector(selector) => selector.at.is_some(),
        Kind::Subquery(subquery) => subquery.at.is_some(),
        _ => false,
    }
}

fn without_arguments<'a>(expr: &'a Expr, name: &str) -> Shape<'a> {
    match (name, calendar(name)) {
        ("time", _) => Shape::constant(expr, Values { clock: 1.0, rest: Ranges::exactly(0.0) }),
        ("pi", _) => Shape::constant(expr, Ranges::exactly(std::f64::consts::PI).into()),
        (_, Some(range)) => Shape::constant(expr, range.into()),
        _ if expr.is_scalar => unknown_scalar(expr),
        _ => Shape::of(Branch::unknown(expr)),
    }
}

fn unknown_scalar(expr: &Expr) -> Shape<'_> {
    Shape::constant(expr, Ranges::any().into())
}

fn calendar(function: &str) -> Option<Ranges> {
    let (low, high) = match function {
        "minute" => (0.0, 59.0),
        "hour" => (0.0, 23.0),
        "day_of_week" => (0.0, 6.0),
        "day_of_month" => (1.0, 31.0),
        "days_in_month" => (28.0, 31.0),
        "day_of_year" => (1.0, 366.0),
        "month" => (1.0, 12.0),
        "year" => (f64::MIN, f64::MAX),
        _ => return None,
    };
    Some(Ranges::between(low, high))
}
