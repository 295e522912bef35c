//! For which parts of a period the ledger can vouch.

use std::ops::Range;

use crate::store::Database;
use crate::{Blindness, Error, Period, Source, render};

/// Watches begin, and are vouched for, within seconds of each other and of the present.
const USUAL_LAG: i64 = 10;

pub(crate) struct Coverage {
    /// From the ledger's first second to its last. `None` if it has recorded nothing yet.
    pub recorded: Option<Range<i64>>,
    /// Cut to the period, and in order.
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub during: Range<i64>,
    /// `None` for one that has not ended, and whose cause the ledger has not been told.
    pub cause: Option<Blindness>,
    pub sources: Vec<Source>,
}

impl Coverage {
    pub(super) fn read(
        database: &dyn Database,
        period: &Range<i64>,
        now: i64,
    ) -> Result<Self, Error> {
        let query = "SELECT name, watched_from, watched_until FROM sources";
        let watched =
            database.all(query, &[], |row| Ok((Source::parse(row.text(0)?)?, row.stretch(1)?)))?;
        let query =
            "SELECT source, reason, started, ended FROM gaps WHERE ended > $1 AND started < $2";
        let gaps = database.all(query, &[period.start.into(), period.end.into()], |row| {
            let (source, cause) = (Source::parse(row.text(0)?)?, Blindness::parse(row.text(1)?)?);
            Ok(Gap { during: row.stretch(2)?, cause: Some(cause), sources: vec![source] })
        })?;
        Ok(Self::new(&watched, gaps, period, now))
    }

    fn new(
        watched: &[(Source, Range<i64>)],
        mut gaps: Vec<Gap>,
        period: &Range<i64>,
        now: i64,
    ) -> Self {
        let recorded = watched
            .iter()
            .map(|(_, it)| it.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let began = recorded.as_ref().map_or(now, |it| it.start);
        for source in Source::ALL {
            let own = watched
                .iter()
                .find(|(it, _)| *it == source)
                .map_or(began..began, |(_, it)| it.clone());
            for (during, cause) in
                [(began..own.start, Some(Blindness::WatchLost)), (own.end..now, None)]
            {
                if during.end - during.start > USUAL_LAG {
                    gaps.push(Gap { during, cause, sources: vec![source] });
                }
            }
        }

        // Each source has a row of its own for what was one outage.
        gaps.sort_by_key(|gap| (gap.during.start, gap.cause.map(Blindness::name), gap.during.end));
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
        Self { recorded, gaps }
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
            caveats.push(format!("The ledger began at {began}: what was gone by then is missing."));
        }
        for gap in &self.gaps {
            let [start, end] = [gap.during.start, gap.during.end].map(|it| period.local(it));
            let names: Vec<_> = gap.sources.iter().map(|source| source.name()).collect();
            let scope = if gap.sources == Source::ALL {
                String::new()
            } else {
                format!(" in {}", names.join(", "))
            };
            let cause = gap.cause.map_or("nothing has been recorded since", Blindness::meaning);
            caveats.push(format!(
                "Gap{scope} from {start} to {end} ({}): {cause}.",
                render::duration(gap.seconds())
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
        self.cause.map_or("NotRecording", Blindness::name)
    }

    pub(crate) fn seconds(&self) -> u64 {
        self.during.end.abs_diff(self.during.start)
    }
}
