//! A period's usage, read from one snapshot of the ledger. Only a line for each tenant and resource
//! is kept in memory; the rows of single workloads are handed on as the database gives them.

mod coverage;
mod figures;
mod owners;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::civil::Date;
use tenantry_ledger::{Location, Provenance, Snapshot, Workload};
use tenantry_manifests::visible;

pub(crate) use self::coverage::{Coverage, Gap};
pub(crate) use self::figures::Figures;
use self::figures::Usage;
use self::owners::Owners;
use crate::decimal::Decimal;
use crate::error::Error;
use crate::period::duration;
use crate::request::{Format, Grouping, Request};
use crate::resource::Resource;

const DAY: i64 = 86_400;
/// A period that is longer is charted only from the ledger's first object to the present.
const MAX_CHARTED_WHOLE: i64 = 62 * DAY;
const MAX_CHARTED: i64 = 366 * DAY;

pub struct Statement {
    pub(crate) request: Request,
    pub(crate) coverage: Coverage,
    /// Those that held something, by name.
    pub(crate) bills: Vec<Bill>,
    /// The days that are charted.
    pub(crate) days: Vec<(Date, Range<i64>)>,
    snapshot: Snapshot,
}

/// One tenant's part of a statement.
pub(crate) struct Bill {
    pub tenant: String,
    pub lines: Vec<Line>,
    series: Series,
}

pub(crate) struct Line {
    pub resource: String,
    pub figures: Figures,
    /// By provenance and day, in unit-seconds; above 0 wherever there was time. Only to be drawn.
    pub daily: [Vec<f64>; 3],
}

pub(crate) struct Row<'a> {
    pub tenant: &'a str,
    pub workload: Option<&'a Workload>,
    pub resource: &'a str,
    pub figures: &'a Figures,
}

impl Statement {
    /// Writes nothing to the ledger, and does not hold up its operator.
    pub fn read(location: &Location, request: Request) -> Result<Self, Error> {
        let snapshot = Snapshot::open(location)?;
        let coverage = Coverage::read(&snapshot, &request.period.during, request.now)?;
        let series = series(&snapshot, &request)?;
        let only: Option<Vec<_>> = (!request.tenants.is_empty())
            .then(|| series.values().flat_map(BTreeMap::keys).copied().collect());
        let days = days_to_chart(&snapshot, &request)?;
        let ranges: Vec<_> = days.iter().map(|(_, day)| day.clone()).collect();
        let mut tallies = snapshot.totals(&request.period.during, only.as_deref(), &ranges)?;

        let mut bills = Vec::new();
        for (tenant, mut series) in series {
            series.retain(|id, _| tallies.get(id).is_some_and(|total| total.sum.seconds > 0));
            let mut lines = BTreeMap::<_, (Usage, [Vec<f64>; 3])>::new();
            for (id, (resource, provenance)) in &series {
                let tally = tallies.remove(id).unwrap_or_default();
                let (usage, daily) = lines.entry((Resource::of(resource), resource)).or_default();
                usage.add(*provenance, tally.sum);
                let daily = &mut daily[*provenance as usize];
                daily.resize(days.len(), 0.0);
                daily.iter_mut().zip(tally.daily).for_each(|(day, more)| *day += more);
            }
            let line = |((_, resource), (usage, daily)): ((_, &String), (Usage, _))| Line {
                figures: usage.figures(resource, &request, Grouping::Tenant),
                resource: resource.clone(),
                daily,
            };
            let lines: Vec<_> = lines.into_iter().map(line).collect();
            bills.extend((!lines.is_empty()).then_some(Bill { tenant, lines, series }));
        }
        Ok(Self { request, coverage, bills, days, snapshot })
    }

    /// Why this may not be all that was used, or all that is owed: a sentence each.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.coverage.caveats(&self.request.period);
        let lines =
            || self.bills.iter().flat_map(|bill| bill.lines.iter().map(move |line| (bill, line)));
        for (bill, line) in lines().filter(|(_, line)| line.figures.unknown_seconds > 0) {
            let (label, time) =
                (Resource::of(&line.resource).label(), duration(line.figures.unknown_seconds));
            caveats
                .push(format!("Unknown, and not counted: {label} of {}, for {time}.", bill.tenant));
        }
        let unpriced: Vec<_> =
            self.unpriced().into_iter().map(|key| Resource::of(key).label()).collect();
        if !unpriced.is_empty() {
            caveats.push(format!("Unpriced, and in no total: {}.", unpriced.join(", ")));
        }
        caveats.iter().map(|caveat| visible(caveat).into_owned()).collect()
    }

    /// Whether a line has no cost, for want of a price or of any known amount.
    pub fn lacks_a_cost(&self) -> bool {
        self.lines().any(|line| line.figures.cost.is_none())
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &Line> {
        self.bills.iter().flat_map(|bill| &bill.lines)
    }

    /// Empty without a price list.
    pub(crate) fn unpriced(&self) -> BTreeSet<&str> {
        let unpriced = self
            .lines()
            .filter(|line| self.request.prices.is_some() && line.figures.price.is_none());
        unpriced.map(|line| &*line.resource).collect()
    }

    /// A tenant's rows in the grouping that was asked for.
    pub(crate) fn each_row(
        &self,
        bill: &Bill,
        mut each: impl FnMut(Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let tenant = &bill.tenant;
        if self.request.grouping == Grouping::Tenant {
            return bill.rows().try_for_each(each);
        }
        let ids: Vec<_> = bill.series.keys().copied().collect();
        self.snapshot.by_workload(&self.request.period.during, &ids, |workload, sums| {
            let mut usages = BTreeMap::<_, Usage>::new();
            for ((resource, provenance), sum) in
                sums.iter().filter_map(|(id, sum)| Some((bill.series.get(id)?, sum)))
            {
                usages
                    .entry((Resource::of(resource), resource))
                    .or_default()
                    .add(*provenance, *sum);
            }
            usages.iter().try_for_each(|((_, resource), usage)| {
                let figures = &usage.figures(resource, &self.request, Grouping::Workload);
                each(Row { tenant, workload: Some(workload), resource, figures })
            })
        })
    }
}

impl Bill {
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (self.lines.iter()).map(|line| Row {
            tenant: &self.tenant,
            workload: None,
            resource: &line.resource,
            figures: &line.figures,
        })
    }
}

/// The sum of the rounded costs, so that a bill adds up as it is printed.
pub(crate) struct Total {
    /// `None` if no line has a cost.
    pub cost: Option<Decimal>,
    /// Whether every line has a price, and an amount for all of its time.
    pub is_whole: bool,
}

impl Total {
    pub(crate) fn of<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Self {
        let mut total = Self { cost: None, is_whole: true };
        for Line { figures, .. } in lines {
            total.is_whole &= figures.cost.is_some() && figures.unknown_seconds == 0;
            match (&mut total.cost, &figures.cost) {
                (Some(sum), Some(cost)) => *sum = sum.plus(&cost.0),
                (sum @ None, cost) => sum.clone_from(cost),
                (Some(_), None) => {}
            }
        }
        total
    }
}

type Series = BTreeMap<i64, (String, Provenance)>;

/// By the tenant that they count as, for the tenants that were asked for.
fn series(snapshot: &Snapshot, request: &Request) -> Result<BTreeMap<String, Series>, Error> {
    let all = snapshot.series()?;
    let owners = Owners::read(snapshot, &all, request)?;
    let mut by_owner = BTreeMap::<_, Series>::new();
    for series in all {
        let owner = owners.of(&series.namespace);
        if request.tenants.is_empty() || request.tenants.iter().any(|tenant| tenant == owner) {
            let entry = by_owner.entry(owner.to_owned()).or_default();
            entry.insert(series.id, (series.resource, series.provenance));
        }
    }
    Ok(by_owner)
}

fn days_to_chart(snapshot: &Snapshot, request: &Request) -> Result<Vec<(Date, Range<i64>)>, Error> {
    let Range { mut start, mut end } = request.period.during;
    if request.format != Format::Html {
        return Ok(Vec::new());
    }
    if end - start > MAX_CHARTED_WHOLE {
        end = end.min(request.now);
        start = start.max(snapshot.first_second()?).max(end - MAX_CHARTED);
    }
    Ok(request.period.days(&(start..end)))
}
