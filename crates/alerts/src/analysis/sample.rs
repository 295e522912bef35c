//! Known series, on which the analysis can say for certain whether a rule fires.
//! A proof is written only for input on which it can.

use std::collections::BTreeMap;

use super::ranges::Ranges;
use super::values::{Now, Values};
use super::{Branch, Label, Labels, Shape};
use crate::promql::{Expr, Selector};

pub(crate) struct Sample {
    pub series: Vec<Series>,
    /// The stretch of time in question, in seconds. No selector reaches back from it beyond zero.
    pub start: f64,
    pub end: f64,
}

/// Its value is `level + slope * time()`.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub level: f64,
    pub slope: f64,
}

impl Sample {
    pub(super) fn now(&self) -> Now {
        Now::between(self.start, self.end)
    }

    pub(super) fn select<'a>(&self, expr: &'a Expr, selector: &Selector) -> Shape<'a> {
        let is_selected = |series: &&Series| {
            let value = |name: &str| series.labels.get(name).map_or("", String::as_str);
            series.name == selector.name()
                && selector.matchers.iter().all(|matcher| matcher.is_match(value(&matcher.name)))
        };
        let branches = self.series.iter().filter(is_selected).map(|series| {
            let mut labels = Labels::none();
            for (name, value) in &series.labels {
                labels.set(name, Label::pinned(value));
            }
            let values = Values { clock: series.slope, rest: Ranges::exactly(series.level) };
            // The latest sample may be a minute old.
            let values = values.aged(selector.offset, selector.offset + 60.0);
            Branch { is_always_present: true, is_raw: true, ..Branch::new(expr, labels, values) }
        });
        Shape::new(branches.collect())
    }
}

/// What a function gives over `range` seconds of one of a sample's series.
pub(super) fn over_range(function: &str, series: &Values, range: f64) -> Option<Ranges> {
    // Extrapolation is exact on a straight line, but for rounding.
    let about = |value: f64| Ranges::between(value - value.abs() / 1e3, value + value.abs() / 1e3);
    match function {
        "rate" | "irate" | "deriv" => Some(about(series.clock)),
        "increase" | "delta" => Some(about(series.clock * range)),
        "resets" => Some(Ranges::exactly(0.0)),
        "changes" | "idelta" if series.is_timeless() => Some(Ranges::exactly(0.0)),
        "changes" => Some(Ranges::at_least(1.0)),
        "predict_linear" => series.constant().map(about),
        _ => None,
    }
}

/// A quantile of a sample's buckets: with every observation beyond the one finite bound, that bound.
pub(super) fn quantile(buckets: &[&Branch<'_>], now: &Now) -> Option<f64> {
    let [finite, last] = buckets else { return None };
    let bound = |bucket: &Branch<'_>| bucket.labels.get("le").value()?.parse::<f64>().ok();
    let is_known =
        buckets.iter().all(|bucket| bucket.is_always_present && bucket.labels.is_exact())
            && finite.values.constant() == Some(0.0)
            && last.values.at(&now.widest).bounds().is_some_and(|(low, _)| low > 0.0)
            && bound(last)?.is_infinite();
    bound(finite).filter(|_| is_known)
}
