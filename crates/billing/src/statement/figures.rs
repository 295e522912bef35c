//! From exact sums to the figures that are printed. This is the only place that rounds.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use tenantry_ledger::{Provenance, Sum};

use crate::decimal::{Decimal, Rounding};
use crate::request::{Grouping, Request};
use crate::resource::Resource;

/// A workload's share of a line is often far below a cent.
const FURTHER_DECIMALS_OF_A_SHARE: u32 = 4;

/// By provenance.
#[derive(Default)]
pub(super) struct Usage([Sum; 3]);

/// The amounts are `None` if none was known at any time.
#[derive(Default, serde::Serialize)]
pub(crate) struct Figures {
    pub quantity: Option<Decimal>,
    pub measured: Option<Decimal>,
    pub held: Option<Decimal>,
    /// The quantity before any rounding, in core-seconds, byte-seconds or unit-seconds.
    pub exact: Option<Decimal>,
    /// Both are added up over the objects.
    pub held_seconds: u64,
    pub unknown_seconds: u64,
    pub price: Option<Decimal>,
    pub cost: Option<Decimal>,
}

impl Usage {
    pub(super) fn add(&mut self, provenance: Provenance, sum: Sum) {
        self.0[provenance as usize].merge(sum);
    }

    pub(super) fn figures(&self, resource: &str, request: &Request, grouping: Grouping) -> Figures {
        let [measured, held, unknown] = self.0;
        let priced =
            request.prices.as_ref().and_then(|prices| Some((prices, prices.of(resource)?)));
        let without_amounts = Figures {
            held_seconds: held.seconds,
            unknown_seconds: unknown.seconds,
            price: priced.map(|(_, price)| price.clone()),
            ..Figures::default()
        };
        if measured.seconds + held.seconds == 0 {
            return without_amounts;
        }

        let unit = Resource::of(resource).unit().size;
        let in_units =
            |exact: &_| Decimal::quotient(exact, unit, request.decimals, Rounding::HalfEven);
        let exact = unit_seconds(measured) + unit_seconds(held);
        let (quantity, held) = (in_units(&exact), in_units(&unit_seconds(held)));
        let cost = priced.map(|(prices, price)| {
            let (places, rounding) = match grouping {
                Grouping::Tenant => (prices.decimals, prices.rounding),
                Grouping::Workload => {
                    (prices.decimals + FURTHER_DECIMALS_OF_A_SHARE, Rounding::HalfEven)
                }
            };
            Decimal::quotient(&(&exact * &price.0), unit, places, rounding)
        });
        Figures {
            // Rounded by itself, it might not add up with `held`.
            measured: Some(quantity.plus(&-&held.0)),
            quantity: Some(quantity),
            held: Some(held),
            exact: Some(Decimal(exact.normalized())),
            cost,
            ..without_amounts
        }
    }
}

fn unit_seconds(sum: Sum) -> BigDecimal {
    BigDecimal::new(BigInt::from(sum.units) * 1_000_000_000u32 + sum.nanos, 9)
}
