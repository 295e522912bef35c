//! Whose figure counts when several gateways report one bucket.
//!
//! Only the gateway that holds SeaweedFS's lock refreshes the gauges. One that has lost it goes on
//! exporting its last figures, with fresh scrape times, and no metric names the holder. So the sum,
//! the greatest, the least and the newest sample can each be wrong. What gives the holder away is
//! that its series appeared or changed after the others' last did.

use std::collections::BTreeMap;

use super::size::{Answer, Cause};

/// Seconds between the points of a coarse history.
pub(super) const COARSE_STEP: f64 = 900.0;
/// Assumed while there are too few samples to tell.
const USUAL_SCRAPE_INTERVAL: f64 = 60.0;

/// One gateway's figure for one size. `None` is an impossible value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Reading {
    pub gateway: String,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub answer: Answer,
    /// Whether gateways differ, whichever was followed.
    pub disputed: bool,
}

impl Verdict {
    pub(super) fn without_size(cause: Cause) -> Self {
        Self { answer: Err(cause), disputed: cause == Cause::GatewaysDisagree }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Seconds since the epoch.
    pub at: f64,
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// Every sample of the last minutes.
    pub fine: Vec<Sample>,
    /// A point each [`COARSE_STEP`], for much longer.
    pub coarse: Vec<Sample>,
}

/// The readings of one size that are known to be left over. Remembering them saves asking for
/// history at each poll, and keeps one from passing as current while the holder restarts.
#[derive(Debug, Default)]
pub(super) struct Stale(Vec<Reading>);

impl Stale {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The verdict, or `None` if it takes history.
    pub(super) fn decide(&mut self, readings: &[Reading]) -> Option<Verdict> {
        // A gateway that is merely absent stays known: it may come back with the same figure.
        self.0.retain(|stale| {
            readings.iter().all(|reading| reading.gateway != stale.gateway || reading == stale)
        });
        if readings.iter().any(|reading| reading.bytes.is_none()) {
            return Some(Verdict::without_size(Cause::ImpossibleValue));
        }
        let mut current = readings
            .iter()
            .filter(|reading| !self.0.contains(reading))
            .filter_map(|reading| reading.bytes);
        let Some(bytes) = current.next() else {
            return Some(Verdict::without_size(Cause::SeriesMissing));
        };
        let disputed = readings.iter().any(|reading| reading.bytes != Some(bytes));
        current.all(|other| other == bytes).then_some(Verdict { answer: Ok(bytes), disputed })
    }

    pub(super) fn settle(
        &mut self,
        readings: &[Reading],
        histories: &BTreeMap<String, History>,
    ) -> Verdict {
        let Some(bytes) = refreshed(readings, histories) else {
            return Verdict::without_size(Cause::GatewaysDisagree);
        };
        self.0 = readings.iter().filter(|reading| reading.bytes != Some(bytes)).cloned().collect();
        Verdict { answer: Ok(bytes), disputed: true }
    }
}

/// The figure of a gateway that was certainly refreshed after every one that contradicts it.
fn refreshed(readings: &[Reading], histories: &BTreeMap<String, History>) -> Option<u64> {
    let mut gaps: Vec<f64> = (histories.values())
        .flat_map(|history| history.fine.windows(2).map(|pair| pair[1].at - pair[0].at))
        .collect();
    gaps.sort_by(f64::total_cmp);
    let scrapes = ScrapeTiming {
        interval: gaps.get(gaps.len() / 2).copied().unwrap_or(USUAL_SCRAPE_INTERVAL),
        first: histories
            .values()
            .filter_map(|history| Some(history.fine.first()?.at))
            .reduce(f64::min)?,
    };
    let evidence = |reading: &Reading| {
        Some((reading.bytes?, last_refresh(histories.get(&reading.gateway)?, scrapes)?))
    };
    let evidence: Vec<_> = readings.iter().map(evidence).collect::<Option<_>>()?;
    let beats_all = |&&(bytes, refresh): &&(u64, TimeBounds)| {
        evidence
            .iter()
            .all(|(other, other_writer)| *other == bytes || refresh.after > other_writer.by)
    };
    evidence.iter().find(beats_all).map(|&(bytes, _)| bytes)
}

#[derive(Clone, Copy)]
struct ScrapeTiming {
    interval: f64,
    /// The earliest fine sample of any gateway.
    first: f64,
}

/// When something happened, as closely as samples can tell.
#[derive(Clone, Copy)]
struct TimeBounds {
    after: f64,
    by: f64,
}

/// The series' last change, or else its appearance. Coming back from a gap with the same figure
/// is neither: that is what a paused gateway does.
fn last_refresh(history: &History, scrapes: ScrapeTiming) -> Option<TimeBounds> {
    let fine_from = history.fine.first().map_or(f64::INFINITY, |sample| sample.at);
    let older = history.coarse.iter().filter(|sample| sample.at < fine_from);
    let samples: Vec<_> = older.chain(&history.fine).collect();
    if let Some(pair) = samples.windows(2).rfind(|pair| pair[0].bytes != pair[1].bytes) {
        return Some(TimeBounds { after: pair[0].at, by: pair[1].at });
    }
    // Targets are scraped at different moments, so series that begin together look a scrape apart.
    let first = samples.first()?.at;
    let seen_appearing = first > scrapes.first + 2.0 * scrapes.interval;
    Some(TimeBounds {
        after: first - if seen_appearing { scrapes.interval } else { COARSE_STEP },
        by: first,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gateways as timelines of one character a scrape: a digit is the size, a space no sample.
    fn verdict(stale: &mut Stale, timelines: &[&str], coarse: &[&str]) -> Verdict {
        let samples = |timeline: &str, start: f64, step: f64| -> Vec<_> {
            let sample = |(n, c): (u32, char)| {
                Some(Sample { at: start + f64::from(n) * step, bytes: c.to_digit(10)?.into() })
            };
            (0..).zip(timeline.chars()).filter_map(sample).collect()
        };
        let (mut readings, mut histories) = (Vec::new(), BTreeMap::new());
        for (n, timeline) in timelines.iter().enumerate() {
            let history = History {
                fine: samples(timeline, 10_000.0 + f64::from(u8::try_from(n).unwrap()), 30.0),
                coarse: samples(coarse.get(n).unwrap_or(&""), 0.0, COARSE_STEP),
            };
            if !timeline.ends_with(' ') {
                readings.push(Reading {
                    gateway: n.to_string(),
                    bytes: history.fine.last().map(|sample| sample.bytes),
                });
            }
            histories.insert(n.to_string(), history);
        }
        stale.decide(&readings).unwrap_or_else(|| stale.settle(&readings, &histories))
    }

    fn answer(timelines: &[&str], coarse: &[&str]) -> Answer {
        verdict(&mut Stale::default(), timelines, coarse).answer
    }

    /// github.com/kubecost/kubecost/issues/358: two exporters' figures were added.
    #[test]
    fn gateways_that_agree_are_one_figure() {
        let verdict = verdict(&mut Stale::default(), &["555", "555"], &[]);
        assert_eq!(verdict, Verdict { answer: Ok(5), disputed: false });
    }

    #[test]
    fn the_gateway_that_changed_or_appeared_last_is_followed_up_or_down() {
        assert_eq!(answer(&["11111111", "11115555"], &[]), Ok(5));
        assert_eq!(answer(&["99991111", "99999999"], &[]), Ok(1));
        assert_eq!(answer(&["12333333", "     777"], &[]), Ok(7));
        assert_eq!(answer(&["11111122", "   77777", "33333333"], &[]), Ok(2));
    }

    #[test]
    fn coming_back_from_a_pause_is_no_refresh() {
        assert_eq!(answer(&["111     11", "     55555"], &[]), Ok(5));
        assert_eq!(answer(&["       111", "5555555555"], &["11111   ", "      55"]), Ok(5));
    }

    #[test]
    fn an_old_change_is_found_in_the_coarse_history() {
        assert_eq!(answer(&["1111", "5555"], &["11111111", "11115555"]), Ok(5));
    }

    #[test]
    fn without_evidence_there_is_no_guess() {
        assert_eq!(answer(&["11111", " 5555"], &[]), Err(Cause::GatewaysDisagree));
        assert_eq!(answer(&["1111", "5555"], &["1111", " 555"]), Err(Cause::GatewaysDisagree));
    }

    #[test]
    fn a_left_over_figure_does_not_pass_for_current_when_it_is_alone() {
        let mut stale = Stale::default();
        assert_eq!(verdict(&mut stale, &["1111", "1155"], &[]).answer, Ok(5));
        assert_eq!(
            verdict(&mut stale, &["1", "5"], &[]),
            Verdict { answer: Ok(5), disputed: true }
        );
        assert_eq!(
            verdict(&mut stale, &[" ", "5"], &[]),
            Verdict { answer: Ok(5), disputed: false }
        );
        assert_eq!(verdict(&mut stale, &["1", " "], &[]).answer, Err(Cause::SeriesMissing));
        assert_eq!(verdict(&mut stale, &["6", " "], &[]).answer, Ok(6));
    }
}
