//! How long a proof runs, and in what steps. promtool's clock starts at zero, so a threshold of
//! thirty days needs a test of thirty days, which must not take thirty days' evaluations.

use crate::promql::{Expr, Kind};

const MINUTE: f64 = 60.0;
const EVALUATIONS: f64 = 60.0;
const MAX_SAMPLES: f64 = 200_000.0;
/// Of the clock, for rules that compare it with a threshold: two hours, two days, two months, two years.
const HORIZONS: [f64; 5] = [0.0, 7200.0, 172_800.0, 5_356_800.0, 63_072_000.0];

/// In seconds.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// From here on, every range is full.
    pub start: f64,
    /// By now, what has held since the start is firing.
    pub end: f64,
    pub evaluation_interval: f64,
    pub sample_interval: f64,
}

impl Timing {
    /// Ever longer ones, none starting before `earliest`.
    pub(super) fn choices(
        exprs: &[&Expr],
        pending: f64,
        earliest: f64,
    ) -> impl Iterator<Item = Self> {
        let nodes = || exprs.iter().flat_map(|expr| expr.nodes());
        let (mut deepest, mut subqueries, mut shortest) = (0.0_f64, 0.0, f64::INFINITY);
        for node in nodes() {
            match &node.kind {
                Kind::Selector(selector) => {
                    deepest = deepest.max(selector.range.unwrap_or_default() + selector.offset);
                    shortest = shortest.min(selector.range.unwrap_or(f64::INFINITY));
                }
                Kind::Subquery(subquery) => subqueries += subquery.range + subquery.offset,
                _ => {}
            }
        }
        let reach = deepest + subqueries;
        // A subquery without a step takes the interval of evaluation for one.
        let is_stepless = nodes()
            .any(|node| matches!(&node.kind, Kind::Subquery(subquery) if subquery.step.is_none()));
        let reads_clock = nodes().any(|node| matches!(node.kind, Kind::Call("time", _)));
        let horizons = HORIZONS.into_iter().take(if reads_clock { HORIZONS.len() } else { 1 });

        horizons.filter_map(move |horizon| {
            let start = horizon.max(earliest).max(2.0 * reach + 5.0 * MINUTE);
            let minutes =
                if is_stepless { 1.0 } else { ((start + pending) / EVALUATIONS / MINUTE).ceil() };
            let evaluation_interval = minutes * MINUTE;
            let whole = |seconds: f64| (seconds / evaluation_interval).ceil() * evaluation_interval;
            let end = whole(start) + whole(pending) + 2.0 * evaluation_interval;
            let sample_interval = if reach > 0.0 {
                [MINUTE, 15.0, 5.0, 1.0].into_iter().find(|step| step * 4.0 <= shortest)?
            } else {
                evaluation_interval
            };
            let is_quick = end / sample_interval <= MAX_SAMPLES
                && end / evaluation_interval <= 50.0 * EVALUATIONS;
            is_quick.then(|| Self {
                start: whole(start),
                end,
                evaluation_interval,
                sample_interval,
            })
        })
    }
}
