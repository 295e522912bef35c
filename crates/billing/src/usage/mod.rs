//! A period's exact sums, before any price or roll-up. They are split wherever either could change.

mod ancestry;
mod coverage;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tenantry_ledger::{Error, Provenance, Series, Snapshot, Sum, Workload};

pub(crate) use self::ancestry::{Ancestry, Lineage, Tenant};
pub(crate) use self::coverage::{Coverage, Gap};
use crate::period::Period;
use crate::prices::Prices;

const DAY: i64 = 86_400;
/// Of a longer period, only the time from the ledger's first object on is split or charted.
const LONG_PERIOD: i64 = 62 * DAY;
const MAX_CHARTED: i64 = 366 * DAY;

/// What one namespace used in a stretch of time with one lineage, and one price for each resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub lineage: Lineage,
    pub during: Range<i64>,
    pub amounts: Vec<Amount>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub resource: String,
    pub provenance: Provenance,
    pub sum: Sum,
    /// For each charted day, in unit-seconds; above 0 wherever there was time. Only to be drawn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub daily: Vec<f64>,
}

/// A workload's share of a part: the part's start, the resource, the provenance and the sum.
pub(crate) type Share = (i64, String, Provenance, Sum);

impl Part {
    pub(crate) fn namespace(&self) -> &str {
        self.lineage.last().map_or("", |tenant| &tenant.name)
    }
}

/// One snapshot of a ledger.
pub(crate) struct Reader {
    pub snapshot: Snapshot,
    pub ancestry: Ancestry,
    /// By namespace.
    series: BTreeMap<String, Vec<Series>>,
    /// From the ledger's first second to its last.
    recorded: Range<i64>,
}

/// Which parts to read.
pub(crate) struct Selection<'a> {
    pub period: &'a Period,
    pub prices: Option<&'a Prices>,
    pub ancestry: &'a Ancestry,
    pub extra_cut: Option<i64>,
    pub is_wanted: &'a dyn Fn(&Part) -> bool,
    pub days: &'a [Range<i64>],
}

impl Reader {
    pub(crate) fn new(snapshot: Snapshot) -> Result<Self, Error> {
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for one in snapshot.series()? {
            series.entry(one.namespace.clone()).or_default().push(one);
        }
        let watched = snapshot.watched()?.into_iter().map(|(_, range)| range);
        let recorded =
            watched.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        Ok(Self { ancestry: Ancestry::new(snapshot.namespaces()?), snapshot, series, recorded })
    }

    pub(crate) fn knows(&self, name: &str) -> bool {
        self.series.contains_key(name) || self.ancestry.knows(name)
    }

    /// Of the namespaces with any usage.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.series.keys().map(String::as_str)
    }

    /// A month of schema 1 was closed without UIDs, which the ledger may have learnt since.
    pub(crate) fn add_uids(&self, part: &mut Part) -> Result<(), Error> {
        for tenant in part.lineage.iter_mut().filter(|tenant| tenant.uid.is_none()) {
            let (mut at, records) = (part.during.start, self.ancestry.records(&tenant.name));
            let created = records.iter().find(|record| record.uid.is_some());
            // One that was made within the part owns it, unless the name had usage before.
            if let Some(since) = created
                .map(|record| record.since)
                .filter(|since| at < *since && *since < part.during.end)
            {
                let ids: Vec<_> = self.series_of(&tenant.name).iter().map(|it| it.id).collect();
                let before = self.snapshot.totals(&(at..since), Some(&ids), &[])?;
                if before.values().all(|total| total.sum.seconds == 0) {
                    at = since;
                }
            }
            *tenant = self.ancestry.tenant(&tenant.name, at);
        }
        Ok(())
    }

    /// In order of namespace and time. With included amounts, the month's parts before the period
    /// are among them, as they have used some of those.
    pub(crate) fn parts(&self, selection: &Selection<'_>) -> Result<Vec<Part>, Error> {
        let (whole, cuts) = self.cuts(selection)?;
        let mut parts = Vec::new();
        for name in self.series.keys() {
            for (stretch, lineage) in selection.ancestry.stretches(name, &whole) {
                let inner = cuts.range(stretch.start + 1..stretch.end).copied();
                let mut start = stretch.start;
                for end in inner.chain([stretch.end]) {
                    let during = std::mem::replace(&mut start, end)..end;
                    let part = Part { lineage: lineage.clone(), during, amounts: Vec::new() };
                    parts.extend(Some(part).filter(selection.is_wanted));
                }
            }
        }

        // Most namespaces have the same stretches, and each stretch is one pass of the database.
        let mut by_stretch = BTreeMap::<_, Vec<_>>::new();
        for part in &mut parts {
            by_stretch.entry((part.during.start, part.during.end)).or_default().push(part);
        }
        for ((start, end), parts) in by_stretch {
            let ids = parts
                .iter()
                .flat_map(|part| self.series_of(part.namespace()))
                .map(|series| series.id);
            let only: Option<Vec<_>> =
                (2 * parts.len() <= self.series.len()).then(|| ids.collect());
            let days = if end > selection.period.during.start { selection.days } else { &[] };
            let mut totals = self.snapshot.totals(&(start..end), only.as_deref(), days)?;
            for part in parts {
                for series in self.series_of(part.namespace()) {
                    let total = totals.remove(&series.id).filter(|total| total.sum.seconds > 0);
                    part.amounts.extend(total.map(|total| Amount {
                        resource: series.resource.clone(),
                        provenance: self.provenance(series, start),
                        sum: total.sum,
                        daily: total.daily,
                    }));
                }
            }
        }
        parts.retain(|part| !part.amounts.is_empty());
        Ok(parts)
    }

    /// Each workload that has a share of these parts, which are one namespace's and in order.
    pub(crate) fn workloads<E: From<Error>>(
        &self,
        parts: &[&Part],
        mut each: impl FnMut(Workload, Vec<Share>) -> Result<(), E>,
    ) -> Result<(), E> {
        let resources: HashSet<_> =
            parts.iter().flat_map(|part| &part.amounts).map(|amount| &amount.resource).collect();
        let all = self.series_of(parts.first().map_or("", |part| part.namespace())).iter();
        let series: BTreeMap<_, _> = all
            .filter(|series| resources.contains(&series.resource))
            .map(|series| (series.id, series))
            .collect();
        let ranges: Vec<_> = parts.iter().map(|part| part.during.clone()).collect();
        let ids: Vec<_> = series.keys().copied().collect();
        self.snapshot.by_workload(&ranges, &ids, |workload, sums| {
            let share = |((id, index), sum): ((i64, usize), Sum)| {
                let (series, start) = (series.get(&id)?, ranges[index].start);
                Some((start, series.resource.clone(), self.provenance(series, start), sum))
            };
            each(workload, sums.into_iter().filter_map(share).collect())
        })
    }

    pub(crate) fn days_to_chart(&self, period: &Period, now: i64) -> Result<Range<i64>, Error> {
        let Range { start, end } = period.during;
        if end - start <= LONG_PERIOD {
            return Ok(start..end);
        }
        let end = end.min(now);
        Ok(start.max(self.snapshot.first_second()?).max(end - MAX_CHARTED)..end)
    }

    fn series_of(&self, namespace: &str) -> &[Series] {
        self.series.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// Before the ledger began, nobody saw what an object held.
    fn provenance(&self, series: &Series, at: i64) -> Provenance {
        if at < self.recorded.start {
            series.provenance.max(Provenance::Held)
        } else {
            series.provenance
        }
    }

    /// The range to read, and where it is cut for all namespaces.
    fn cuts(&self, selection: &Selection<'_>) -> Result<(Range<i64>, BTreeSet<i64>), Error> {
        let Selection { period, prices, extra_cut, .. } = *selection;
        let Range { mut start, end } = period.during;
        let mut cuts: BTreeSet<_> =
            [self.recorded.start, start].into_iter().chain(extra_cut).collect();
        let changes = prices.iter().flat_map(|prices| prices.change_dates());
        cuts.extend(changes.filter_map(|date| period.start_of(date)));
        if prices.is_some_and(Prices::includes_any) {
            let mut month = if end - start > LONG_PERIOD {
                self.snapshot.first_second()?.max(start)
            } else {
                start
            };
            start = period.month_at(start).start;
            while month < end.min(self.recorded.end) {
                month = period.month_at(month).end.max(month + 1);
                cuts.insert(month);
            }
        }
        Ok((start..end, cuts))
    }
}
