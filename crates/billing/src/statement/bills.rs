//! Parts of usage, added up by tenant and resource.

use std::collections::BTreeMap;
use std::ops::Range;

use bigdecimal::BigDecimal;
use tenantry_ledger::Provenance;

use super::figures::{Figures, Pricing, Tally};
use super::owners::{is_wanted, owner};
use crate::decimal::Decimal;
use crate::request::Request;
use crate::resource::Resource;
use crate::usage::{Amount, Part, Tenant};

/// One tenant's part of a statement.
pub(crate) struct Bill {
    pub tenant: Tenant,
    /// The statement also has a later namespace of this name.
    pub is_earlier: bool,
    /// The period's own, and then the corrections.
    pub lines: Vec<Line>,
    /// The indexes of its parts within the period, by namespace and time.
    pub(super) parts: Vec<usize>,
    /// When its last part began.
    pub(super) latest: i64,
}

pub(crate) struct Line {
    pub resource: String,
    pub figures: Figures,
    /// The closed month that it corrects, and that month's time.
    pub corrects: Option<(String, Range<i64>)>,
    /// Measured, held and unknown, by day, in unit-seconds. Only to be drawn.
    pub daily: [Vec<f64>; 3],
    /// See [`Tally::payable_share`].
    pub(super) payable_share: Option<BigDecimal>,
}

impl Bill {
    pub(super) fn empty(tenant: Tenant) -> Self {
        Self { tenant, is_earlier: false, lines: Vec::new(), parts: Vec::new(), latest: 0 }
    }

    /// Its name, or for an earlier namespace of a name, `NAME/UID`. No two in a statement are alike.
    pub(crate) fn account(&self) -> String {
        let Tenant { name, uid } = &self.tenant;
        if self.is_earlier {
            format!("{name}/{}", uid.as_deref().unwrap_or("earlier"))
        } else {
            name.clone()
        }
    }

    pub(super) fn pricing<'a>(&'a self, request: &'a Request) -> Pricing<'a> {
        let Request { period, prices, decimals, .. } = request;
        Pricing { tenant: &self.tenant.name, period, prices: prices.as_ref(), decimals: *decimals }
    }
}

/// Of the tenants that were asked for and held something.
pub(super) fn of(parts: &[Part], request: &Request) -> BTreeMap<Tenant, Bill> {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for (index, part) in parts.iter().enumerate().filter(|(_, part)| is_wanted(part, request)) {
        if let Some(owner) = owner(&part.lineage, request) {
            by_owner.entry(owner.clone()).or_default().push(index);
        }
    }
    let bill = |(tenant, mut own): (Tenant, Vec<usize>)| {
        let mut bill = Bill::empty(tenant.clone());
        let mut in_time: Vec<_> = own.iter().map(|&index| &parts[index]).collect();
        in_time.sort_by_key(|part| part.during.start);
        own.retain(|&index| parts[index].during.start >= request.period.during.start);
        (bill.lines, bill.parts, bill.latest) =
            (lines(&in_time, bill.pricing(request)), own, in_time.last()?.during.start);
        (!bill.lines.is_empty()).then_some((tenant, bill))
    };
    by_owner.into_iter().filter_map(bill).collect()
}

fn lines(parts: &[&Part], pricing: Pricing<'_>) -> Vec<Line> {
    let mut tallies = BTreeMap::<_, (Tally, [Vec<f64>; 3])>::new();
    for Part { during, amounts, .. } in parts {
        for Amount { resource, provenance, sum, daily } in amounts {
            let (tally, days) = tallies.entry((Resource::of(resource), resource)).or_default();
            tally.use_included(pricing, resource, during, *sum);
            if during.start >= pricing.period.during.start {
                tally.add(pricing, resource, during.start, *provenance, *sum);
                let days = &mut days[match provenance {
                    Provenance::Measured => 0,
                    Provenance::Held | Provenance::SelfReported => 1,
                    Provenance::Unknown => 2,
                }];
                days.resize(daily.len().max(days.len()), 0.0);
                days.iter_mut().zip(daily).for_each(|(day, more)| *day += more);
            }
        }
    }
    let used = tallies.into_iter().filter(|(_, (tally, _))| !tally.is_empty());
    used.map(|((_, resource), (tally, daily))| Line {
        figures: tally.of_tenant(pricing, resource),
        resource: resource.clone(),
        corrects: None,
        daily,
        payable_share: tally.payable_share(),
    })
    .collect()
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
            total.is_whole &=
                figures.cost.is_some() && !figures.is_unpriced() && figures.unknown_seconds == 0;
            match (&mut total.cost, &figures.cost) {
                (Some(sum), Some(cost)) => *sum = sum.plus(&cost.0),
                (sum @ None, cost) => sum.clone_from(cost),
                (Some(_), None) => {}
            }
        }
        total
    }
}
