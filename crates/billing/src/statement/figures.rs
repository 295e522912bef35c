//! From exact sums to the figures that are printed. This is the only place that rounds.

use std::collections::HashMap;
use std::ops::Range;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Zero};
use jiff::Timestamp;
use tenantry_ledger::{Provenance, Sum, timestamp};

use crate::decimal::{Decimal, Rounding};
use crate::period::Period;
use crate::prices::Prices;
use crate::resource::Resource;

/// A workload's share of a line is often far below a cent.
const FURTHER_DECIMALS_OF_A_SHARE: u32 = 4;

/// The amounts are `None` if none was known at any time.
#[derive(Clone, Default, serde::Serialize)]
pub(crate) struct Figures {
    pub quantity: Option<Decimal>,
    pub measured: Option<Decimal>,
    pub held: Option<Decimal>,
    /// The quantity before any rounding, in core-seconds, byte-seconds or unit-seconds.
    pub exact: Option<Decimal>,
    /// Both are added up over the objects.
    pub held_seconds: u64,
    pub unknown_seconds: u64,
    /// The latest.
    pub price: Option<Decimal>,
    /// Empty unless the price changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prices: Vec<PriceInForce>,
    /// The part of the quantity that is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub included: Option<Decimal>,
    pub cost: Option<Decimal>,
    #[serde(skip)]
    pub is_self_reported: bool,
}

#[derive(Clone, serde::Serialize)]
pub(crate) struct PriceInForce {
    pub from: Timestamp,
    pub price: Option<Decimal>,
    pub quantity: Decimal,
}

/// Whose figures are worked out, and how.
#[derive(Clone, Copy)]
pub(super) struct Pricing<'a> {
    pub tenant: &'a str,
    pub period: &'a Period,
    pub prices: Option<&'a Prices>,
    /// Of quantities.
    pub decimals: u32,
}

/// One resource's exact sums. They must be added in order of time.
#[derive(Default)]
pub(super) struct Tally {
    /// By provenance.
    sums: [Sum; 4],
    /// From when, the price, and the unit-seconds at it.
    by_price: Vec<(i64, Option<Decimal>, BigDecimal)>,
    /// By the month's start: the included unit-seconds that it has used up, before the period too.
    used_up: HashMap<i64, BigDecimal>,
    included: BigDecimal,
    /// Unit-seconds times their price, of what is included.
    waived: BigDecimal,
}

impl Tally {
    pub(super) fn add(
        &mut self,
        pricing: Pricing<'_>,
        resource: &str,
        at: i64,
        provenance: Provenance,
        sum: Sum,
    ) {
        self.sums[provenance as usize].merge(sum);
        let price = pricing.price(resource, at);
        match self.by_price.last_mut() {
            Some((_, last, exact)) if *last == price => *exact += unit_seconds(sum),
            _ => self.by_price.push((at, price, unit_seconds(sum))),
        }
    }

    /// The month's first units are the free ones.
    pub(super) fn use_included(
        &mut self,
        pricing: Pricing<'_>,
        resource: &str,
        during: &Range<i64>,
        sum: Sum,
    ) {
        let Pricing { tenant, period, prices, .. } = pricing;
        let Some(units) =
            prices.and_then(|prices| prices.included(tenant, resource, period.date(during.start)))
        else {
            return;
        };
        let used_up = self.used_up.entry(period.month_at(during.end - 1).start).or_default();
        let left = &units.0 * BigDecimal::from(Resource::of(resource).unit().size) - &*used_up;
        let free = left.max(BigDecimal::zero()).min(unit_seconds(sum));
        *used_up += &free;
        if during.start >= period.during.start {
            self.waived += pricing
                .price(resource, during.start)
                .map_or_else(BigDecimal::zero, |price| &free * price.0);
            self.included += free;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_price.is_empty()
    }

    /// The part of its cost that is left once included units are taken off. `None` for all of it.
    pub(super) fn payable_share(&self) -> Option<BigDecimal> {
        let full = self.full_cost().filter(|_| !self.waived.is_zero())?;
        Some((&full - &self.waived) / full)
    }

    pub(super) fn of_tenant(&self, pricing: Pricing<'_>, resource: &str) -> Figures {
        let cost = self
            .full_cost()
            .zip(pricing.prices)
            .map(|(full, prices)| (full - &self.waived, prices.decimals, prices.rounding));
        self.figures(pricing, resource, cost)
    }

    pub(super) fn of_workload(
        &self,
        pricing: Pricing<'_>,
        resource: &str,
        payable_share: Option<&BigDecimal>,
    ) -> Figures {
        let cost = self.full_cost().zip(pricing.prices).map(|(full, prices)| {
            let payable = payable_share.into_iter().fold(full, |full, share| full * share);
            (payable, prices.decimals + FURTHER_DECIMALS_OF_A_SHARE, Rounding::HalfEven)
        });
        self.figures(pricing, resource, cost)
    }

    /// In unit-seconds times their price. `None` if none has a price.
    fn full_cost(&self) -> Option<BigDecimal> {
        let costs =
            self.by_price.iter().filter_map(|(_, price, exact)| Some(exact * &price.as_ref()?.0));
        costs.reduce(|sum, cost| sum + cost)
    }

    fn figures(
        &self,
        pricing: Pricing<'_>,
        resource: &str,
        cost: Option<(BigDecimal, u32, Rounding)>,
    ) -> Figures {
        let [measured, mut held, self_reported, unknown] = self.sums;
        held.merge(self_reported);
        let without_amounts = Figures {
            held_seconds: held.seconds,
            unknown_seconds: unknown.seconds,
            price: self.by_price.last().and_then(|(_, price, _)| price.clone()),
            is_self_reported: self_reported.seconds > 0,
            ..Figures::default()
        };
        if measured.seconds + held.seconds == 0 {
            return without_amounts;
        }

        let unit = Resource::of(resource).unit().size;
        let in_units =
            |exact: &_| Decimal::quotient(exact, unit, pricing.decimals, Rounding::HalfEven);
        let exact = unit_seconds(measured) + unit_seconds(held);
        let (quantity, held) = (in_units(&exact), in_units(&unit_seconds(held)));
        let in_force =
            self.by_price.iter().filter(|_| self.by_price.len() > 1).map(|(from, price, exact)| {
                PriceInForce {
                    from: timestamp(*from),
                    price: price.clone(),
                    quantity: in_units(exact),
                }
            });
        Figures {
            // Rounded by itself, it might not add up with `held`.
            measured: Some(quantity.plus(&-&held.0)),
            quantity: Some(quantity),
            held: Some(held),
            exact: Some(Decimal(exact.normalized())),
            prices: in_force.collect(),
            included: (!self.included.is_zero()).then(|| in_units(&self.included)),
            cost: cost
                .map(|(cost, places, rounding)| Decimal::quotient(&cost, unit, places, rounding)),
            ..without_amounts
        }
    }
}

impl Pricing<'_> {
    fn price(&self, resource: &str, at: i64) -> Option<Decimal> {
        self.prices?.of(self.tenant, resource, self.period.date(at))
    }
}

impl Figures {
    /// Whether there is no price for some of its time.
    pub(crate) fn is_unpriced(&self) -> bool {
        self.price.is_none() || self.prices.iter().any(|in_force| in_force.price.is_none())
    }

    /// Also of a correction, which has a difference and no seconds.
    pub(crate) fn has_held(&self) -> bool {
        self.held_seconds > 0 || self.held.as_ref().is_some_and(|held| !held.0.is_zero())
    }

    /// The quantity at each price at which it differs from that of `billed`.
    fn changes_by_price(&self, billed: &Self, month_start: i64) -> Vec<PriceInForce> {
        let by_price = |figures: &Self| match (&figures.quantity, &figures.prices[..]) {
            (Some(quantity), []) => {
                let (from, price) = (timestamp(month_start), figures.price.clone());
                vec![PriceInForce { from, price, quantity: quantity.clone() }]
            }
            (_, several) => several.to_vec(),
        };
        let undone = by_price(billed).into_iter();
        let undone = undone.map(|one| PriceInForce { quantity: Decimal(-one.quantity.0), ..one });
        let mut changes = Vec::<PriceInForce>::new();
        for one in by_price(self).into_iter().chain(undone) {
            match changes.iter_mut().find(|change| change.price == one.price) {
                Some(change) => change.quantity = change.quantity.plus(&one.quantity.0),
                None => changes.push(one),
            }
        }
        changes.retain(|change| !change.quantity.0.is_zero());
        changes
    }

    /// What must be added to `billed` to make these figures. `None` if they count the same.
    pub(super) fn less(&self, billed: &Self, month_start: i64) -> Option<Self> {
        let difference = |field: fn(&Self) -> &Option<Decimal>| match (field(self), field(billed)) {
            (Some(now), Some(before)) => Some(now.plus(&-&before.0)),
            (now, None) => now.clone(),
            (None, Some(before)) => Some(Decimal(-&before.0)),
        };
        let (exact, cost) =
            (difference(|figures| &figures.exact), difference(|figures| &figures.cost));
        let priced = if self.exact.is_some() { self } else { billed };
        let changes = self.changes_by_price(billed, month_start);
        let differs = [&exact, &cost].into_iter().flatten().any(|change| !change.0.is_zero());
        differs.then(|| Self {
            quantity: difference(|figures| &figures.quantity),
            measured: difference(|figures| &figures.measured),
            held: difference(|figures| &figures.held),
            exact: exact.map(|exact| Decimal(exact.0.normalized())),
            price: changes.last().map_or(&priced.price, |change| &change.price).clone(),
            prices: if changes.len() > 1 { changes } else { Vec::new() },
            included: difference(|figures| &figures.included).filter(|change| !change.0.is_zero()),
            cost,
            ..Self::default()
        })
    }
}

fn unit_seconds(sum: Sum) -> BigDecimal {
    BigDecimal::new(BigInt::from(sum.units) * 1_000_000_000u32 + sum.nanos, 9)
}
