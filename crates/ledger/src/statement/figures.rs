//! From exact sums to the figures that are printed. This is the only place that rounds.

use num_bigint::BigUint;

use super::{Grouping, Request};
use crate::decimal::{Decimal, Rounding, ten_to};
use crate::interval::{BILLION, Provenance, Sum};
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
    /// The quantity before any rounding, in core-seconds, byte-seconds or thing-seconds.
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

        let unit = BigUint::from(Resource::of(resource).unit().size) * BILLION;
        let in_units =
            |exact: &BigUint| Decimal::quotient(exact, &unit, request.decimals, Rounding::HalfEven);
        let exact = measured.billionths() + held.billionths();
        let (quantity, held) = (in_units(&exact), in_units(&held.billionths()));
        let cost = priced.map(|(prices, price)| {
            let (places, rounding) = match grouping {
                Grouping::Tenant => (prices.decimals, prices.rounding),
                Grouping::Workload => {
                    (prices.decimals + FURTHER_DECIMALS_OF_A_SHARE, Rounding::HalfEven)
                }
            };
            Decimal::quotient(
                &(&exact * &price.digits),
                &(&unit * ten_to(price.places)),
                places,
                rounding,
            )
        });
        Figures {
            // Rounded by itself, it might not add up with `held`.
            measured: Some(Decimal {
                digits: &quantity.digits - &held.digits,
                places: request.decimals,
            }),
            quantity: Some(quantity),
            held: Some(held),
            exact: Some(Decimal { digits: exact, places: BILLION.ilog10() }.trimmed()),
            cost,
            ..without_amounts
        }
    }
}
