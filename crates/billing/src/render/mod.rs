//! A statement in each format. Names come from tenants, so each format has its way to keep them text.

mod chart;
mod html;
mod json;
mod sheets;
mod table;

use std::io::Write;

use bigdecimal::Zero;
use tenantry_manifests::visible;

use crate::decimal::Decimal;
use crate::error::Error;
use crate::request::{Format, Grouping, Request};
use crate::resource::Resource;
use crate::statement::{Bill, Figures, Line, PriceInForce, Row, Statement, Total};
use crate::usage::Tenant;

impl Statement {
    /// In the format that was requested.
    pub fn write(&self, out: &mut dyn Write) -> Result<(), Error> {
        match self.request.format {
            Format::Table => table::table(self, out),
            Format::Json => json::json(self, out),
            Format::Csv => sheets::csv(self, out),
            Format::Focus => sheets::focus(self, out),
            Format::Html => html::html(self, out),
        }
    }
}

/// A column of the table that people read, in a terminal or on the page.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
enum Column {
    Tenant,
    Workload,
    Kind,
    Resource,
    Quantity,
    Unit,
    #[strum(serialize = "Of it held")]
    Held,
    #[strum(serialize = "Of it included")]
    Included,
    Price,
    Cost,
}

impl Column {
    fn all<'a>(
        request: &Request,
        grouping: Grouping,
        mut lines: impl Iterator<Item = &'a Line>,
    ) -> Vec<Self> {
        let mut columns = vec![Self::Tenant];
        if grouping == Grouping::Workload {
            columns.extend([Self::Workload, Self::Kind]);
        }
        columns.extend([Self::Resource, Self::Quantity, Self::Unit, Self::Held]);
        if grouping == Grouping::Tenant && lines.any(|line| line.figures.included.is_some()) {
            columns.push(Self::Included);
        }
        columns.extend(request.prices.iter().flat_map(|_| [Self::Price, Self::Cost]));
        columns
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Quantity | Self::Held | Self::Included | Self::Price | Self::Cost)
    }

    fn text(self, statement: &Statement, row: &Row<'_>) -> String {
        let Figures { quantity, held, price, prices, included, cost, exact, .. } = row.figures;
        let is_page = statement.request.format == Format::Html;
        let or = |figure: Option<&Decimal>, otherwise: &str| match figure {
            Some(figure) if is_page => figure.grouped(),
            Some(figure) => figure.to_string(),
            None => otherwise.to_owned(),
        };
        let is_zero =
            |figure: &Option<Decimal>| figure.as_ref().is_none_or(|figure| figure.0.is_zero());
        match (self, row.workload) {
            (Self::Tenant, _) => tenant(row.bill),
            (Self::Workload, Some(workload)) if workload.namespace == row.bill.tenant.name => {
                workload.name.clone()
            }
            (Self::Workload, Some(workload)) => format!("{}/{}", workload.namespace, workload.name),
            (Self::Kind, Some(workload)) => [&workload.kind, &workload.r#type]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join("/"),
            (Self::Workload | Self::Kind, None) => String::new(),
            (Self::Resource, _) => match row.corrects {
                Some((month, _)) => {
                    format!("{}, correction of {month}", statement.name(row.resource))
                }
                None => statement.name(row.resource),
            },
            (Self::Quantity, _) if is_page && is_zero(quantity) && !is_zero(exact) => {
                format!("≈ {}", or(quantity.as_ref(), ""))
            }
            (Self::Quantity, _) => or(quantity.as_ref(), "unknown"),
            (Self::Unit, _) => Resource::of(row.resource).unit().name.to_owned(),
            (Self::Held, _) => or(held.as_ref().filter(|_| row.figures.has_held()), "-"),
            (Self::Included, _) => or(included.as_ref(), "-"),
            (Self::Price, _) if prices.is_empty() => or(price.as_ref(), "-"),
            (Self::Price, _) => {
                let each = prices.iter().map(|PriceInForce { from, price, quantity }| {
                    let from = statement.request.period.date(from.as_second());
                    let (price, quantity) = (or(price.as_ref(), "none"), or(Some(quantity), ""));
                    format!("{price} for {quantity} from {from}")
                });
                each.collect::<Vec<_>>().join(", ")
            }
            (Self::Cost, _) if cost.is_some() && row.figures.is_unpriced() => {
                format!("at least {}", or(cost.as_ref(), ""))
            }
            (Self::Cost, _) => {
                or(cost.as_ref(), if price.is_some() { "unknown" } else { "unpriced" })
            }
        }
    }
}

/// For people.
fn tenant(bill: &Bill) -> String {
    match &bill.tenant {
        Tenant { name, uid: Some(uid) } if bill.is_earlier => format!("{name} (earlier, {uid:.8})"),
        Tenant { name, .. } if bill.is_earlier => format!("{name} (earlier)"),
        Tenant { name, .. } => name.clone(),
    }
}

/// Says that a statement is of a closed month.
fn seal(statement: &Statement) -> Option<String> {
    let seal = statement.seal.as_ref()?;
    let at = statement.request.period.local(seal.closed_at);
    Some(format!("Closed at {at}, with the digest {}.", seal.digest))
}

/// Such as `at least 12.40 EUR`.
pub(crate) fn money(total: &Total, currency: &str) -> String {
    match &total.cost {
        Some(cost) if total.is_whole => format!("{cost} {currency}"),
        Some(cost) => format!("at least {cost} {currency}"),
        None => "not known".to_owned(),
    }
}

/// Such as `2026-03-01 00:00:00 to 2026-04-01 00:00:00 (UTC)`.
fn period(Request { period, .. }: &Request) -> String {
    let [start, end] = [period.during.start, period.during.end].map(|second| period.local(second));
    format!("{start} to {end} ({})", period.zone_name)
}

fn precision(request: &Request) -> String {
    let costs = request.prices.as_ref().map(|prices| {
        format!(", and each tenant's cost of a resource {} to {}", prices.rounding, prices.decimals)
    });
    format!(
        "Quantities are rounded half-even to {} decimals{}.",
        request.decimals,
        costs.unwrap_or_default()
    )
}
