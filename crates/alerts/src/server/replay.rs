//! From the times at which an expression returned each series to the times at which its alert
//! would have fired. A query knows nothing of `for` and `keep_firing_for`.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use tenantry_findings::Firing;

const DAY: i64 = 86_400;
const TIMELINE_SLICES: i64 = 42;
const MIN_STEPS: i64 = 60;
/// Prometheus gives at most 11,000 points for a series.
const MAX_STEPS: i64 = 10_800;
/// A series that begins to fire this often within a day is flapping.
const MIN_FLAPS_IN_DAY: usize = 10;
/// So is one that does so this often within a day, and this often in all.
const MIN_LASTING_FLAPS: (usize, usize) = (6, 30);
/// The values of `keep_firing_for` that are tried on an alert that flaps.
const HOLDS: [i64; 6] = [300, 900, 1800, 3600, 7200, 21_600];

/// Durations are in seconds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct AlertQuery {
    pub query: String,
    pub pending: i64,
    pub keep_firing: i64,
    pub interval: i64,
}

impl AlertQuery {
    /// The seconds between evaluations: the rule's own interval, if the history allows that.
    pub fn step(&self, covered: i64) -> i64 {
        let fine = self.interval.min(covered / MIN_STEPS).max(1);
        (covered + MAX_STEPS * fine - 1).max(MAX_STEPS * fine) / (MAX_STEPS * fine) * fine
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Replayed {
    pub firing: Firing,
    /// How long some series has been firing without a break, if one is at the end.
    pub(crate) ongoing: i64,
    /// The most times that one series began to fire within a day, if that is flapping.
    pub(crate) flaps: Option<usize>,
    /// The least `keep_firing_for` with which none would flap.
    pub(crate) calming_hold: Option<i64>,
    pub failure: Option<Failure>,
}

/// The server cannot evaluate the expression on its data.
#[derive(Debug, Deserialize, Serialize)]
pub struct Failure {
    pub error: String,
    pub is_current: bool,
    /// Of the history, the percentage in which some evaluation failed.
    pub percent: usize,
    /// It went on for longer than a rolling update takes.
    pub has_lasted: bool,
}

/// For one series, each stretch of evaluations in a row that returned it.
#[derive(Debug, Default)]
pub struct Runs(Vec<Range<i64>>);

impl Runs {
    /// Adds an evaluation that is later than those so far.
    pub fn add(&mut self, time: i64, step: i64) {
        match self.0.last_mut() {
            Some(last) if time <= last.end => last.end = time + step,
            _ => self.0.push(time..time + step),
        }
    }

    /// When the series' alert is firing. The first evaluation without the series resolves it,
    /// unless the series is back within `keep_firing`.
    fn firing(&self, pending: i64, keep_firing: i64, step: i64) -> Vec<Range<i64>> {
        let whole_steps = |seconds: i64| (seconds + step - 1) / step * step;
        let mut firing: Vec<Range<i64>> = Vec::new();
        for run in &self.0 {
            let (start, end) =
                (run.start + whole_steps(pending), run.end + whole_steps(keep_firing));
            match firing.last_mut() {
                Some(last) if run.start <= last.end => last.end = end,
                _ if start < run.end => firing.push(start..end),
                _ => {}
            }
        }
        firing
    }
}

impl Replayed {
    /// Of an expression that was evaluated only now.
    pub fn current(error: Option<String>) -> Self {
        Self {
            failure: error.map(|error| Failure {
                error,
                is_current: true,
                percent: 100,
                has_lasted: true,
            }),
            ..Self::default()
        }
    }

    /// `series` were evaluated every `step` seconds over `window`.
    pub fn new(
        alert: &AlertQuery,
        series: &[Runs],
        window: &RangeInclusive<i64>,
        step: i64,
    ) -> Self {
        let (start, end) = (*window.start(), *window.end());
        let firing = |keep_firing| {
            series.iter().map(move |runs| runs.firing(alert.pending, keep_firing, step))
        };
        let flaps =
            |keep_firing| firing(keep_firing).filter_map(|spells| flaps_in_a_day(&spells)).max();
        let mut spells: Vec<_> = firing(alert.keep_firing).flatten().collect();
        let times = u32::try_from(spells.len()).unwrap_or(u32::MAX);
        spells.sort_by_key(|spell| spell.start);
        spells.dedup_by(|next, merged| {
            let overlaps = next.start <= merged.end;
            if overlaps {
                merged.end = merged.end.max(next.end);
            }
            overlaps
        });
        let within = |from: i64, to: i64| -> i64 {
            spells.iter().map(|spell| (spell.end.min(to) - spell.start.max(from)).max(0)).sum()
        };
        let timeline = (0..TIMELINE_SLICES).map(|slice| {
            let [from, to] =
                [slice, slice + 1].map(|edge| start + (end - start) * edge / TIMELINE_SLICES);
            let length = (to - from).max(1);
            u8::try_from((8 * within(from, to) + length - 1) / length).unwrap_or(8)
        });
        let most_flaps = flaps(alert.keep_firing);
        Self {
            firing: Firing {
                times,
                seconds: within(start, end),
                of_seconds: end - start,
                step_seconds: step,
                timeline: timeline.collect(),
            },
            ongoing: spells.last().filter(|last| last.end > end).map_or(0, |last| end - last.start),
            flaps: most_flaps,
            calming_hold: most_flaps
                .and_then(|_| HOLDS.into_iter().find(|hold| flaps(*hold).is_none())),
            failure: None,
        }
    }

    /// It cannot fire before its `for` has passed, and a server has gaps of its own.
    pub(crate) fn fired_throughout(&self, pending: i64) -> bool {
        let possible = self.firing.of_seconds - pending;
        self.ongoing > 0 && possible > pending && self.firing.seconds >= possible / 20 * 19
    }
}

/// The most spells that began within one day, if that is flapping.
fn flaps_in_a_day(spells: &[Range<i64>]) -> Option<usize> {
    let in_day_from = |first: usize| {
        spells[first..].partition_point(|spell| spell.start < spells[first].start + DAY)
    };
    let most = (0..spells.len()).map(in_day_from).max()?;
    let (in_day, in_all) = MIN_LASTING_FLAPS;
    (most >= MIN_FLAPS_IN_DAY || (most >= in_day && spells.len() >= in_all)).then_some(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One character for each minute: `x` if the series is returned.
    fn replayed(pattern: &str, pending: i64, keep_firing: i64) -> Replayed {
        let mut runs = Runs::default();
        for (minute, _) in (0..).zip(pattern.chars()).filter(|(_, mark)| *mark == 'x') {
            runs.add(minute * 60, 60);
        }
        let alert = AlertQuery {
            query: String::new(),
            pending: pending * 60,
            keep_firing: keep_firing * 60,
            interval: 60,
        };
        Replayed::new(&alert, &[runs], &(0..=60 * (i64::try_from(pattern.len()).unwrap() - 1)), 60)
    }

    #[test]
    fn for_and_keep_firing_for_work_as_in_prometheus() {
        for (pattern, pending, keep_firing, times, minutes) in [
            (".x..x.", 0, 0, 2, 2),
            (".xx.xx.", 2, 0, 0, 0),
            (".xxx..xxxx.", 2, 0, 2, 3),
            (".xxx..x......", 2, 2, 1, 6),
            (".xxx...x.....", 2, 2, 1, 3),
        ] {
            let firing = replayed(pattern, pending, keep_firing).firing;
            assert_eq!((firing.times, firing.seconds / 60), (times, minutes), "{pattern}");
        }
    }

    #[test]
    fn the_step_is_a_multiple_of_the_interval_that_the_server_accepts() {
        for (interval, covered, step) in [
            (60, 7 * DAY, 60),
            (15, 7 * DAY, 60),
            (15, DAY, 15),
            (60, 30 * DAY, 240),
            (60, 120, 2),
            (60, 0, 1),
        ] {
            let alert = AlertQuery { query: String::new(), pending: 0, keep_firing: 0, interval };
            assert_eq!(alert.step(covered), step, "{interval} over {covered}");
        }
    }

    #[test]
    fn flapping_comes_with_the_hold_that_ends_it() {
        let flapping = replayed(&"xxx..........".repeat(12), 1, 0);
        assert_eq!((flapping.flaps, flapping.calming_hold), (Some(12), Some(900)));
        assert_eq!(replayed(&"xxx..........".repeat(12), 1, 15).flaps, None);
        assert!(replayed(&"x".repeat(100), 10, 0).fired_throughout(600));
        assert!(!flapping.fired_throughout(60));
    }
}
