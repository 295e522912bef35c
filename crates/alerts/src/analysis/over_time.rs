//! Functions of a range.

use super::functions::beyond_rank;
use super::ranges::Ranges;
use super::{Analyser, Assumption, Branch, Data, Shape, ValueKind, sample};
use crate::promql::{Arithmetic, Expr, Kind};

impl<'a> Analyser<'a, '_> {
    pub(super) fn over_time(
        &mut self,
        expr: &'a Expr,
        name: &str,
        window: &'a Expr,
        first: &'a Expr,
    ) -> Shape<'a> {
        let seconds = match &window.kind {
            Kind::Subquery(subquery) => subquery.range,
            _ => window.selector().and_then(|selector| selector.range).unwrap_or_default(),
        };
        let rank = (name == "quantile_over_time").then(|| self.scalar(Some(first)));
        let is_sampled = matches!(self.data, Data::Sample(_)) && window.selector().is_some();
        self.shape(window).map(|branch| {
            let known = sample::over_range(name, &branch.values, seconds)
                .filter(|_| is_sampled && branch.is_always_present);
            let mut values = branch.values.aged(0.0, seconds);
            let range = values.at(&self.now.widest);
            match (name, &rank) {
                ("last_over_time" | "first_over_time" | "min_over_time" | "max_over_time", _) => {
                    return Branch { values, subject: expr, ..branch };
                }
                ("avg_over_time", _) => {
                    values.rest = values.rest.hull();
                    return Branch { is_raw: branch.is_raw, ..branch.measured(expr, values) };
                }
                ("count_over_time" | "present_over_time", _) => {
                    let most = if name == "count_over_time" { f64::MAX } else { 1.0 };
                    let counted = branch.measured(expr, Ranges::between(1.0, most).into());
                    return Branch { value_kind: ValueKind::Count, ..counted };
                }
                ("sum_over_time", _) => return branch.measured(expr, range.sums().into()),
                (_, Some(rank)) => return branch.measured(expr, quantiles(&range, rank).into()),
                _ => {}
            }
            let is_counter =
                range.is_never_negative() || (branch.is_raw && branch.filters.is_empty());
            let range = known.unwrap_or_else(|| match name {
                "rate" | "irate" | "increase"
                    if is_counter && self.assumes(Assumption::Counters) =>
                {
                    Ranges::at_least(0.0)
                }
                "changes" | "resets" => Ranges::between(0.0, f64::MAX),
                "stddev_over_time" | "stdvar_over_time" | "mad_over_time" => {
                    Ranges::at_least(0.0).or_nan()
                }
                _ => Ranges::any(),
            });
            // A rate is there for as long as its counter is, and is 0 when all is well.
            Branch { is_selective: false, ..branch.measured(expr, range.into()) }
        })
    }
}

/// A quantile of values in a range. Interpolating between them may round beyond it.
pub(super) fn quantiles(range: &Ranges, rank: &Ranges) -> Ranges {
    match (beyond_rank(rank), rank.constant()) {
        (Some(infinite), _) => infinite,
        (None, Some(_)) => {
            let rounding = Ranges::between(1.0 - 1e-9, 1.0 + 1e-9);
            range.hull().apply(Arithmetic::Multiply, &rounding).or_nan()
        }
        (None, None) => Ranges::any(),
    }
}
