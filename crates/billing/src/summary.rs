//! A statement as plain values, for metrics and for a tenant's status.

use jiff::civil::Date;
use serde::Serialize;
use tenantry_ledger::Series;

use crate::decimal::Decimal;
use crate::error::Error;
use crate::resource::Resource;
use crate::statement::{Bill, Line, Statement, Total};

#[derive(Clone, Debug, Default, Serialize)]
pub struct TenantSummary {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub uid: Option<String>,
    /// A decimal. `None` without prices, or if no resource has a cost.
    pub cost: Option<String>,
    pub currency: Option<String>,
    pub fully_priced: bool,
    /// Why this may not be all that the tenant has used so far.
    pub caveats: Vec<String>,
    pub rows: Vec<LineSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LineSummary {
    pub resource: String,
    /// For people.
    #[serde(skip)]
    pub title: String,
    pub unit: &'static str,
    /// Decimals. `None` if not known.
    pub quantity: Option<String>,
    pub held: Option<String>,
    pub cost: Option<String>,
    pub unknown_seconds: u64,
    /// The closed month that it corrects.
    pub correction: Option<String>,
    /// Each day's measured and held units, if the statement was read for HTML.
    #[serde(skip)]
    pub daily: Vec<(Date, f64, f64)>,
}

impl Statement {
    /// Of namespaces that have had the same name, only the last.
    pub fn summaries(&self) -> impl Iterator<Item = TenantSummary> {
        self.bills.iter().filter(|bill| !bill.is_earlier).map(|bill| self.summary(bill))
    }

    /// That of a tenant without any row.
    pub fn empty_summary(&self) -> TenantSummary {
        TenantSummary {
            currency: self.request.prices.as_ref().map(|prices| prices.currency.clone()),
            ..TenantSummary::default()
        }
    }

    /// Such as `2026-03`. Empty unless the period is one month.
    pub fn month(&self) -> String {
        self.request.period.month_name(0).unwrap_or_default()
    }

    /// What is held or unknown at the ledger's last second, in any namespace.
    pub fn unmeasured_now(&self) -> Result<Vec<Series>, Error> {
        Ok(self.reader.snapshot.unmeasured_now()?)
    }

    /// The ledger's last second, if it has recorded any.
    pub fn recorded_until(&self) -> Option<i64> {
        self.coverage.recorded.as_ref().map(|recorded| recorded.end)
    }

    /// The kinds of object that are not being recorded, although they should be.
    pub fn stopped_sources(&self) -> Vec<&'static str> {
        let open = self.coverage.gaps.iter().filter(|gap| gap.cause.is_none());
        open.flat_map(|gap| &gap.sources).map(|source| source.name()).collect()
    }

    fn summary(&self, bill: &Bill) -> TenantSummary {
        let total = Total::of(&bill.lines);
        let holes = self.coverage.has_holes(&self.request.period).then(|| {
            "The ledger has not recorded all of this period; the statement says which parts."
                .to_owned()
        });
        TenantSummary {
            name: bill.tenant.name.clone(),
            uid: bill.tenant.uid.clone(),
            cost: text(total.cost.as_ref()),
            currency: self.request.prices.as_ref().map(|prices| prices.currency.clone()),
            fully_priced: total.is_whole,
            caveats: holes.into_iter().chain(self.caveats_of(bill)).collect(),
            rows: bill.lines.iter().map(|line| self.line_summary(line)).collect(),
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
    fn line_summary(&self, line: &Line) -> LineSummary {
        let resource = Resource::of(&line.resource);
        let units = |kind: usize, day: usize| {
            line.daily[kind].get(day).map_or(0.0, |exact| exact / resource.unit().size as f64)
        };
        let days = self.days.iter().enumerate().filter(|_| line.corrects.is_none());
        LineSummary {
            resource: line.resource.clone(),
            title: resource.title(),
            unit: resource.unit().name,
            quantity: text(line.figures.quantity.as_ref()),
            held: text(line.figures.held.as_ref()),
            cost: text(line.figures.cost.as_ref()),
            unknown_seconds: line.figures.unknown_seconds,
            correction: line.corrects.as_ref().map(|(month, _)| month.clone()),
            daily: days.map(|(day, (date, _))| (*date, units(0, day), units(1, day))).collect(),
        }
    }
}

fn text(number: Option<&Decimal>) -> Option<String> {
    number.map(Decimal::to_string)
}
