//! Which parts of a period the ledger has recorded.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tenantry_ledger::{Error, GapReason, Snapshot, Source};

use crate::period::{Period, duration};

/// Watches begin, and are confirmed, within seconds of each other and of the present.
const USUAL_LAG: i64 = 10;
/// Traffic is counted a poll or two after it is scraped.
const USUAL_TRAFFIC_LAG: i64 = 900;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// From the ledger's first second to its last. `None` if it has recorded nothing yet.
    pub recorded: Option<Range<i64>>,
    /// Cut to the period, and in order.
    pub gaps: Vec<Gap>,
    /// The namespaces whose S3 traffic is not counted to the period's end, and how far it is.
    pub uncounted_traffic: Vec<(String, i64)>,
    /// Those whose traffic is counted only from within the period, and from when.
    #[serde(default)]
    pub late_traffic: Vec<(String, i64)>,
    /// The sources that were switched on within the period, and when.
    #[serde(default)]
    late_sources: Vec<(Source, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub during: Range<i64>,
    /// `None` for one that has not ended, and whose cause the ledger has not been told.
    pub cause: Option<GapReason>,
    pub sources: Vec<Source>,
}

impl Coverage {
    pub(crate) fn read(snapshot: &Snapshot, period: &Range<i64>, now: i64) -> Result<Self, Error> {
        let gap =
            |(source, cause, during)| Gap { during, cause: Some(cause), sources: vec![source] };
        let gaps = snapshot.gaps(period)?.into_iter().map(gap).collect();
        let mut coverage = Self::new(&snapshot.watched()?, gaps, period, now);
        let reached = coverage.recorded.as_ref().map_or(0, |recorded| recorded.end);
        let due = period.start..period.end.min(reached - USUAL_TRAFFIC_LAG);
        coverage.uncounted_traffic = snapshot.uncounted_traffic(&due)?;
        coverage.late_traffic = snapshot.late_traffic(period)?;
        Ok(coverage)
    }

    fn new(
        watched: &[(Source, Range<i64>)],
        mut gaps: Vec<Gap>,
        period: &Range<i64>,
        now: i64,
    ) -> Self {
        let recorded = watched
            .iter()
            .map(|(_, range)| range.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let began = recorded.as_ref().map_or(now, |range| range.start);
        for source in Source::ALL {
            let own =
                watched.iter().find(|(other, _)| *other == source).map(|(_, own)| own.clone());
            let (own, due_from) = match own {
                own if Source::REQUIRED.contains(&source) => (own.unwrap_or(began..began), began),
                Some(own) => (own.clone(), own.start),
                None => continue,
            };
            for (during, cause) in
                [(due_from..own.start, Some(GapReason::WatchLost)), (own.end..now, None)]
            {
                if during.end - during.start > USUAL_LAG {
                    gaps.push(Gap { during, cause, sources: vec![source] });
                }
            }
        }

        // Each source has a row of its own for what was one outage.
        gaps.sort_by_key(|gap| (gap.during.start, gap.cause.map(GapReason::name), gap.during.end));
        gaps.dedup_by(|next, gap| {
            let is_same = (next.during.start, next.cause) == (gap.during.start, gap.cause)
                && next.during.end - gap.during.end <= USUAL_LAG;
            if is_same {
                gap.during.end = next.during.end;
                gap.sources.append(&mut next.sources);
                gap.sources.sort();
            }
            is_same
        });
        gaps.retain_mut(|gap| {
            gap.during = gap.during.start.max(period.start)..gap.during.end.min(period.end);
            !gap.during.is_empty()
        });
        let late_sources = watched.iter().map(|(source, own)| (*source, own.start));
        let late_sources = late_sources.filter(|(source, start)| {
            !Source::REQUIRED.contains(source)
                && (began.max(period.start) + USUAL_LAG..period.end).contains(start)
        });
        Self {
            recorded,
            gaps,
            uncounted_traffic: Vec::new(),
            late_traffic: Vec::new(),
            late_sources: late_sources.collect(),
        }
    }

    /// Whether usage may be missing from the part of the period that the ledger has reached.
    pub(crate) fn has_holes(&self, period: &Period) -> bool {
        self.recorded.as_ref().is_none_or(|recorded| recorded.start > period.during.start)
            || !self.gaps.is_empty()
            || !self.late_sources.is_empty()
    }

    pub(crate) fn gaps_of(&self, source: Source) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(move |gap| gap.sources.contains(&source))
    }

    pub(crate) fn caveats(&self, period: &Period) -> Vec<String> {
        let Some(recorded) = &self.recorded else {
            return vec!["The ledger has recorded nothing yet.".to_owned()];
        };
        let mut caveats = Vec::new();
        if recorded.start > period.during.start {
            let began = period.local(recorded.start);
            caveats.push(format!("The ledger began at {began}: what was gone by then is missing, and the time before is held."));
        }
        for (source, start) in &self.late_sources {
            let (source, start) = (source.name(), period.local(*start));
            caveats.push(format!(
                "The ledger has watched {source} only since {start}: earlier ones may be missing."
            ));
        }
        for gap in &self.gaps {
            let [start, end] =
                [gap.during.start, gap.during.end].map(|second| period.local(second));
            let names: Vec<_> = gap.sources.iter().map(|source| source.name()).collect();
            let scope = if gap.sources.starts_with(&Source::REQUIRED) {
                String::new()
            } else {
                format!(" in {}", names.join(", "))
            };
            let cause = gap.cause.map_or("nothing has been recorded since", explanation);
            caveats.push(format!(
                "Gap{scope} from {start} to {end} ({}): {cause}.",
                duration(gap.seconds())
            ));
        }
        if recorded.end < period.during.end {
            caveats.push(format!(
                "Not final: the ledger reaches only to {}.",
                period.local(recorded.end)
            ));
        }
        caveats
    }
}

impl Gap {
    pub(crate) fn reason(&self) -> &'static str {
        self.cause.map_or("NotRecording", GapReason::name)
    }

    pub(crate) fn seconds(&self) -> u64 {
        self.during.end.abs_diff(self.during.start)
    }
}

fn explanation(reason: GapReason) -> &'static str {
    match reason {
        GapReason::OperatorDown => "the operator was not running, or could not write",
        GapReason::OperatorStalled => "the operator was paused",
        GapReason::WatchLost => "the cluster could not be watched",
        GapReason::DatabaseAway => "the ledger could not be written",
        GapReason::ClockJumped => {
            "the operator's clock jumped, and nothing is counted for that time"
        }
    }
}
