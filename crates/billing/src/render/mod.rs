//! A statement in each format. Names come from tenants, so each format has its way to keep them text.

mod chart;
mod html;
mod json;
mod sheets;
mod table;

use std::io::Write;

use tenantry_manifests::visible;

use crate::error::Error;
use crate::request::{Format, Grouping, Request};
use crate::resource::Resource;
use crate::statement::{Figures, Row, Statement, Total};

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
    Price,
    Cost,
}

impl Column {
    fn all(request: &Request, grouping: Grouping) -> Vec<Self> {
        let mut columns = vec![Self::Tenant];
        if grouping == Grouping::Workload {
            columns.extend([Self::Workload, Self::Kind]);
        }
        columns.extend([Self::Resource, Self::Quantity, Self::Unit, Self::Held]);
        columns.extend(request.prices.iter().flat_map(|_| [Self::Price, Self::Cost]));
        columns
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Quantity | Self::Held | Self::Price | Self::Cost)
    }

    fn text(self, row: &Row<'_>) -> String {
        let Figures { quantity, held, held_seconds, price, cost, .. } = row.figures;
        let or = |figure: Option<_>, otherwise: &str| {
            figure.map_or(otherwise.to_owned(), ToString::to_string)
        };
        match (self, row.workload) {
            (Self::Tenant, _) => row.tenant.to_owned(),
            (Self::Workload, Some(workload)) if workload.namespace == row.tenant => {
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
            (Self::Resource, _) => Resource::of(row.resource).label(),
            (Self::Quantity, _) => or(quantity.as_ref(), "unknown"),
            (Self::Unit, _) => Resource::of(row.resource).unit().name.to_owned(),
            (Self::Held, _) => or(held.as_ref().filter(|_| *held_seconds > 0), "-"),
            (Self::Price, _) => or(price.as_ref(), "-"),
            (Self::Cost, _) => {
                or(cost.as_ref(), if price.is_some() { "unknown" } else { "unpriced" })
            }
        }
    }
}

/// Such as `at least 12.40 EUR`.
fn money(total: &Total, currency: &str) -> String {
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
