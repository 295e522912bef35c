//! What has changed in closed months since they were billed. The next open month makes up for it,
//! at the closed month's prices.

use std::collections::{BTreeMap, BTreeSet};

use tenantry_ledger::ClosedMonth;

use super::bills::{self, Bill, Line};
use super::figures::Figures;
use super::owners::is_wanted;
use crate::closed::{Frozen, Revision};
use crate::error::Error;
use crate::request::Request;
use crate::resource::Resource;
use crate::usage::{Ancestry, Part, Reader, Selection, Tenant};

/// Each is summed again for every statement. A back-fill comes within 38 days.
const MONTHS_LOOKED_AT: i32 = 3;

/// Of the closed months just before an open one, those whose sums differ from what was billed.
pub(super) fn revisions(
    reader: &Reader,
    closed: &[ClosedMonth],
    request: &Request,
) -> Result<Vec<Revision>, Error> {
    let before = (1..=MONTHS_LOOKED_AT).map_while(|age| request.period.closed_at(-age, closed));
    let (mut revisions, mut corrected) = (Vec::new(), BTreeMap::new());
    for month in before {
        let Frozen { terms, namespaces, parts, revisions: own, .. } =
            Frozen::read(&reader.snapshot, month)?;
        // The months come newest first, so the first revision of each is the last that was billed.
        let mut billed = corrected.remove(&terms.month).unwrap_or(parts);
        for revision in own {
            corrected.entry(revision.terms.month).or_insert(revision.revised);
        }
        let (period, prices) = terms.read()?;
        let mut revised = reader.parts(&Selection {
            period: &period,
            prices: Some(&prices),
            ancestry: &reader.ancestry.overlaid(Ancestry::new(namespaces)),
            extra_cut: None,
            is_wanted: &|_| true,
            days: &[],
        })?;
        for parts in [&mut billed, &mut revised] {
            for part in &mut *parts {
                reader.add_uids(part)?;
                part.amounts.iter_mut().for_each(|amount| amount.daily.clear());
            }
            parts.retain(|part| is_wanted(part, request));
        }
        if sums(&billed) != sums(&revised) {
            revisions.push(Revision { terms, billed, revised });
        }
    }
    revisions.reverse();
    Ok(revisions)
}

fn sums(parts: &[Part]) -> BTreeMap<(&[Tenant], i64, &str), (u128, u128)> {
    let mut sums = BTreeMap::<_, (u128, u128)>::new();
    for part in parts {
        for amount in &part.amounts {
            let sum =
                sums.entry((&*part.lineage, part.during.start, &*amount.resource)).or_default();
            *sum = (sum.0 + amount.sum.units, sum.1 + amount.sum.nanos);
        }
    }
    sums
}

/// Adds a line for each tenant's resource that a revision changes.
pub(super) fn add(
    to: &mut BTreeMap<Tenant, Bill>,
    revision: &Revision,
    request: &Request,
) -> Result<(), Error> {
    let (period, prices) = revision.terms.read()?;
    let has_same_currency =
        request.prices.as_ref().is_some_and(|now| now.currency == prices.currency);
    let then = Request { period, prices: has_same_currency.then_some(prices), ..request.clone() };
    let [billed, revised] =
        [&revision.billed, &revision.revised].map(|parts| bills::of(parts, &then));
    let lines = billed.values().chain(revised.values()).flat_map(|bill| {
        bill.lines
            .iter()
            .map(move |line| (&bill.tenant, Resource::of(&line.resource), &line.resource))
    });
    for (tenant, _, resource) in lines.collect::<BTreeSet<_>>() {
        let figures = |bills: &BTreeMap<Tenant, Bill>| -> Figures {
            let mut lines = bills.get(tenant).into_iter().flat_map(|bill| &bill.lines);
            lines
                .find(|line| line.resource == *resource)
                .map(|line| line.figures.clone())
                .unwrap_or_default()
        };
        let Some(figures) = figures(&revised).less(&figures(&billed), then.period.during.start)
        else {
            continue;
        };
        to.entry(tenant.clone()).or_insert_with(|| Bill::empty(tenant.clone())).lines.push(Line {
            resource: resource.clone(),
            figures,
            corrects: Some((revision.terms.month.clone(), revision.terms.during.clone())),
            daily: Default::default(),
            payable_share: None,
        });
    }
    Ok(())
}
