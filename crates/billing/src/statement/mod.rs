//! A period's usage and cost, from one snapshot of the ledger. Only a line for each tenant and
//! resource is kept in memory; the rows of single workloads are handed on as they are read.

mod bills;
mod corrections;
mod figures;
mod owners;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::civil::Date;
use tenantry_ledger::{ClosedMonth, Location, Snapshot, Workload};
use tenantry_manifests::visible;

pub(crate) use self::bills::{Bill, Line, Total};
use self::figures::Tally;
pub(crate) use self::figures::{Figures, PriceInForce};
use crate::closed::{self, Frozen, Revision};
use crate::error::Error;
use crate::period::{duration, overlaps};
use crate::request::{Format, Grouping, Request};
use crate::resource::Resource;
use crate::usage::{Coverage, Part, Reader, Selection, Share};

pub struct Statement {
    /// With the period as the ledger has it, and a closed month's own prices.
    pub(crate) request: Request,
    pub(crate) coverage: Coverage,
    /// Those that held something, by name and then by age.
    pub(crate) bills: Vec<Bill>,
    /// The days that are charted.
    pub(crate) days: Vec<(Date, Range<i64>)>,
    /// `None` unless it is of a closed month.
    pub(crate) seal: Option<Seal>,
    pub(crate) parts: Vec<Part>,
    pub(crate) revisions: Vec<Revision>,
    pub(crate) closed_months: Vec<ClosedMonth>,
    pub(crate) reader: Reader,
    notes: Vec<String>,
}

pub(crate) struct Seal {
    pub month: String,
    pub closed_at: i64,
    pub digest: String,
    pages: BTreeMap<String, Vec<(i64, String)>>,
}

pub(crate) struct Row<'a> {
    pub bill: &'a Bill,
    pub workload: Option<&'a Workload>,
    pub resource: &'a str,
    pub figures: &'a Figures,
    pub corrects: Option<&'a (String, Range<i64>)>,
}

impl Statement {
    /// Writes nothing to the ledger, and does not hold up its operator.
    pub fn read(location: &Location, mut request: Request) -> Result<Self, Error> {
        let reader = Reader::new(Snapshot::open(location)?)?;
        let closed_months = reader.snapshot.closed_months()?;
        request.period =
            request.period.among(&closed_months, request.now).map_err(Error::Period)?;
        owners::check_names(&reader, &request)?;
        let (period, now) = (request.period.clone(), request.now);
        let days = match request.format {
            Format::Html => period.days(&reader.days_to_chart(&period, now)?),
            _ => Vec::new(),
        };
        let mut notes = Vec::new();
        let (coverage, parts, revisions, seal) = if let Some(closed) =
            period.closed_at(0, &closed_months)
        {
            let Frozen { terms, closed_at, coverage, mut parts, revisions, pages, .. } =
                Frozen::read(&reader.snapshot, closed)?;
            let given = request.prices.replace(terms.read()?.1);
            if given.is_some_and(|given| given.text != terms.prices) {
                notes.push(format!(
                    "{} is closed, and keeps the prices that it was closed with.",
                    terms.month
                ));
            }
            if !request.roll_up.is_empty() {
                notes.push(format!(
                    "{} was closed tenant by tenant. Rolled up, the ancestor's prices and included amounts apply, so costs may differ.",
                    terms.month
                ));
            }
            if request.viewer.is_some() {
                parts.iter_mut().try_for_each(|part| reader.add_uids(part))?;
            }
            let seal = Seal { month: terms.month, closed_at, digest: closed.digest.clone(), pages };
            (coverage, parts, revisions, Some(seal))
        } else {
            let touched =
                closed_months.iter().filter(|closed| overlaps(&closed.during, &period.during));
            notes.extend(touched.map(|closed| {
                format!("{0} is closed. These are the ledger's figures of today; --month {0} has those that were sent.", closed.month)
            }));
            let parts = reader.parts(&Selection {
                period: &period,
                prices: request.prices.as_ref(),
                ancestry: &reader.ancestry,
                extra_cut: request.viewer.as_ref().map(|viewer| viewer.created),
                is_wanted: &|part| owners::is_wanted(part, &request),
                days: &days.iter().map(|(_, day)| day.clone()).collect::<Vec<_>>(),
            })?;
            let revisions = corrections::revisions(&reader, &closed_months, &request)?;
            (Coverage::read(&reader.snapshot, &period.during, now)?, parts, revisions, None)
        };

        if seal.is_none() && request.viewer.is_none() {
            notes.extend(owners::misspelt_in_prices(&reader, &request).map(|(note, _)| note));
        }
        let mut bills = bills::of(&parts, &request);
        revisions
            .iter()
            .try_for_each(|revision| corrections::add(&mut bills, revision, &request))?;
        let mut bills: Vec<_> = bills.into_values().collect();
        for same_name in bills.chunk_by_mut(|one, other| one.tenant.name == other.tenant.name) {
            same_name.sort_by_key(|bill| bill.latest);
            same_name.iter_mut().rev().skip(1).for_each(|bill| bill.is_earlier = true);
        }
        Ok(Self {
            request,
            coverage,
            bills,
            days,
            seal,
            parts,
            revisions,
            closed_months,
            reader,
            notes,
        })
    }

    /// Where it is not quite what the flags asked for: a sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A sentence for each tenant in the prices whose terms were surely meant for another name.
    pub(crate) fn missed_terms(&self) -> impl Iterator<Item = String> {
        let misspelt = owners::misspelt_in_prices(&self.reader, &self.request);
        misspelt.filter_map(|(note, is_sure)| is_sure.then_some(note))
    }

    pub fn has_prices(&self) -> bool {
        self.request.prices.is_some()
    }

    /// Why this may not be all that was used, or all that is owed: a sentence each.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.coverage.caveats(&self.request.period);
        caveats.extend(self.bills.iter().flat_map(|bill| self.caveats_of(bill)));
        let unpriced: Vec<_> = self.unpriced().into_iter().map(|key| self.name(key)).collect();
        if !unpriced.is_empty() {
            caveats.push(format!("Unpriced, and in no total: {}.", unpriced.join(", ")));
        }
        caveats.iter().map(|caveat| visible(caveat).into_owned()).collect()
    }

    /// Those that concern one tenant alone.
    pub(crate) fn caveats_of(&self, bill: &Bill) -> Vec<String> {
        let (mut caveats, tenant) = (Vec::new(), bill.account());
        for Line { resource, figures, .. } in &bill.lines {
            let name = || self.name(resource);
            if figures.unknown_seconds > 0 {
                let time = duration(figures.unknown_seconds);
                caveats
                    .push(format!("Unknown, and not counted: {} of {tenant}, for {time}.", name()));
            }
            if figures.is_self_reported {
                caveats.push(format!(
                    "Not measured: {} of {tenant} came from a metrics stack that the tenant, or a parent of it, runs itself and can write to.",
                    name()
                ));
            }
        }
        let is_own = |namespace: &str| {
            bill.parts.iter().any(|&index| self.parts[index].namespace() == namespace)
        };
        for (namespace, until) in
            self.coverage.uncounted_traffic.iter().filter(|(namespace, _)| is_own(namespace))
        {
            let until = self.request.period.local(*until);
            caveats.push(format!(
                "Not final: the S3 traffic of {namespace} is counted only to {until}."
            ));
        }
        for (namespace, since) in
            self.coverage.late_traffic.iter().filter(|(namespace, _)| is_own(namespace))
        {
            let since = self.request.period.local(*since);
            caveats.push(format!("The S3 traffic of {namespace} is counted only from {since}."));
        }
        caveats
    }

    /// Whether a line has no cost, for want of a price or of any known amount.
    pub fn lacks_a_cost(&self) -> bool {
        self.lines().any(|line| line.figures.cost.is_none() || line.figures.is_unpriced())
    }

    /// A resource, as this statement's reader knows it.
    pub(crate) fn name(&self, key: &str) -> String {
        let resource = Resource::of(key);
        if self.request.format == Format::Html { resource.title() } else { resource.label() }
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &Line> {
        self.bills.iter().flat_map(|bill| &bill.lines)
    }

    /// Empty without a price list.
    pub(crate) fn unpriced(&self) -> BTreeSet<&str> {
        let unpriced = self.lines().filter(|line| self.has_prices() && line.figures.is_unpriced());
        unpriced.map(|line| &*line.resource).collect()
    }

    /// A tenant's rows in the grouping that was asked for. A correction is of no single workload.
    pub(crate) fn each_row(
        &self,
        bill: &Bill,
        mut each: impl FnMut(Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.request.grouping == Grouping::Tenant {
            return bill.rows().try_for_each(each);
        }
        let pricing = bill.pricing(&self.request);
        let own: Vec<_> = bill.parts.iter().map(|&index| &self.parts[index]).collect();
        for parts in own.chunk_by(|one, other| one.namespace() == other.namespace()) {
            self.each_workload(parts, |workload, mut shares| {
                shares.retain(|(start, ..)| parts.iter().any(|part| part.during.start == *start));
                shares.sort_by_key(|(start, ..)| *start);
                let mut tallies = BTreeMap::<_, Tally>::new();
                for (start, resource, provenance, sum) in &shares {
                    let tally = tallies.entry((Resource::of(resource), resource)).or_default();
                    tally.add(pricing, resource, *start, *provenance, *sum);
                }
                tallies.iter().try_for_each(|(&(_, resource), tally)| {
                    let line = bill.lines.iter().find(|line| line.resource == *resource);
                    let figures = &tally.of_workload(
                        pricing,
                        resource,
                        line.and_then(|line| line.payable_share.as_ref()),
                    );
                    each(Row { bill, workload: Some(&workload), resource, figures, corrects: None })
                })
            })?;
        }
        bill.rows().filter(|row| row.corrects.is_some()).try_for_each(each)
    }

    fn each_workload(
        &self,
        parts: &[&Part],
        mut each: impl FnMut(Workload, Vec<Share>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(seal) = &self.seal else { return self.reader.workloads(parts, each) };
        for page in
            parts.first().and_then(|part| seal.pages.get(part.namespace())).into_iter().flatten()
        {
            let workloads = closed::page(&self.reader.snapshot, &seal.month, page)?;
            workloads.into_iter().try_for_each(|(workload, shares)| each(workload, shares))?;
        }
        Ok(())
    }
}

impl Bill {
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.lines.iter().map(|line| Row {
            bill: self,
            workload: None,
            resource: &line.resource,
            figures: &line.figures,
            corrects: line.corrects.as_ref(),
        })
    }
}
