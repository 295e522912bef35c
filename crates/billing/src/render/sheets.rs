//! CSV, in our own columns and in those of FOCUS 1.2.

use std::io::{self, Write};

use tenantry_ledger::{Source, Workload, timestamp};

use super::visible;
use crate::decimal::Decimal;
use crate::resource::Resource;
use crate::statement::{Figures, Row};
use crate::usage::Gap;
use crate::{Error, Grouping, Statement};

/// Every row repeats them. The other formats, and the warnings, have all.
const MAX_GAPS_IN_A_CELL: usize = 10;

/// A column's title, and what it has for a row.
type Column<'a> = (&'static str, &'a dyn Fn(&Row<'_>) -> String);

pub(super) fn csv(statement: &Statement, out: &mut dyn Write) -> Result<(), Error> {
    let request = &statement.request;
    let gaps = Gaps::of(statement);
    let currency = request.prices.as_ref().map_or("", |prices| &prices.currency);
    let [from, to] = [request.period.during.start, request.period.during.end]
        .map(|second| timestamp(second).to_string());
    let tenant: &[Column<'_>] = &[("tenant", &|row| row.bill.tenant.name.clone())];
    let workload: &[Column<'_>] = &[
        ("namespace", &|row| note(row, |workload| Some(&workload.namespace))),
        ("workload", &|row| note(row, |workload| Some(&workload.name))),
        ("uid", &|row| note(row, |workload| Some(&workload.uid))),
        ("monitor", &|row| note(row, |workload| workload.monitor.as_ref())),
        ("kind", &|row| note(row, |workload| workload.kind.as_ref())),
        ("type", &|row| note(row, |workload| workload.r#type.as_ref())),
        ("labels", &labels),
    ];
    let usage: &[Column<'_>] = &[
        ("resource", &|row| row.resource.to_owned()),
        ("unit", &|row| Resource::of(row.resource).unit().name.to_owned()),
        ("quantity", &|row| figure(row.figures.quantity.as_ref())),
        ("measured", &|row| figure(row.figures.measured.as_ref())),
        ("held", &|row| figure(row.figures.held.as_ref())),
        ("unknown_seconds", &|row| row.figures.unknown_seconds.to_string()),
    ];
    let money: &[Column<'_>] = &[
        ("price", &|row| figure(row.figures.price.as_ref())),
        // A spreadsheet takes an empty cell for 0.
        ("cost", &|row| super::Column::Cost.text(statement, row)),
        ("currency", &|_| currency.to_owned()),
    ];
    let coverage: &[Column<'_>] = &[
        ("from", &|_| from.clone()),
        ("to", &|_| to.clone()),
        ("gap_seconds", &|row| gaps.seconds(row)),
        ("gaps", &|row| gaps.list(row)),
        ("tenant_uid", &|row| row.bill.tenant.uid.clone().unwrap_or_default()),
        ("included", &|row| figure(row.figures.included.as_ref())),
        ("correction", &|row| row.corrects.map(|(month, _)| month.clone()).unwrap_or_default()),
        ("prices", &prices),
    ];
    let workload = if request.grouping == Grouping::Workload { workload } else { &[] };
    let money = if request.prices.is_some() { money } else { &[] };
    write(statement, &[tenant, workload, usage, money, coverage].concat(), |_| true, out)
}

/// FOCUS has no way to say that a cost is not known, and 0 would say free. Such rows are left out.
pub(super) fn focus(statement: &Statement, out: &mut dyn Write) -> Result<(), Error> {
    let request = &statement.request;
    let gaps = Gaps::of(statement);
    let currency = request.prices.as_ref().map_or("", |prices| &prices.currency);
    let provider = request
        .prices
        .as_ref()
        .and_then(|prices| prices.provider.as_deref())
        .unwrap_or("Unnamed provider");
    let [from, to] = [request.period.during.start, request.period.during.end]
        .map(|second| timestamp(second).to_string());
    // Readers guess a column's type, and refuse one of whole numbers.
    let decimal = |number: Option<&Decimal>| match number {
        Some(whole) if whole.0.fractional_digit_count() <= 0 => format!("{whole}.0"),
        other => figure(other),
    };
    let cost = |row: &Row<'_>| decimal(row.figures.cost.as_ref());
    let quantity = |row: &Row<'_>| decimal(row.figures.quantity.as_ref());
    let unit = |row: &Row<'_>| Resource::of(row.resource).unit().focus_name.to_owned();
    let (tenant, provider) =
        (|row: &Row<'_>| row.bill.tenant.name.clone(), |_: &Row<'_>| provider.to_owned());
    let (from, to) = (|_: &Row<'_>| from.clone(), |_: &Row<'_>| to.clone());
    let charged =
        |row: &Row<'_>| row.corrects.map_or(&request.period.during, |(_, during)| during).clone();
    let charge: &[Column<'_>] = &[
        ("BilledCost", &cost),
        ("BillingAccountId", &|row| row.bill.account()),
        ("BillingAccountName", &tenant),
        ("BillingCurrency", &|_| currency.to_owned()),
        ("BillingPeriodEnd", &to),
        ("BillingPeriodStart", &from),
        ("ChargeCategory", &|_| "Usage".to_owned()),
        ("ChargeClass", &|row| row.corrects.map_or("", |_| "Correction").to_owned()),
        ("ChargeDescription", &|row| super::Column::Resource.text(statement, row)),
        ("ChargeFrequency", &|_| "Usage-Based".to_owned()),
        ("ChargePeriodEnd", &|row| timestamp(charged(row).end).to_string()),
        ("ChargePeriodStart", &|row| timestamp(charged(row).start).to_string()),
        ("ConsumedQuantity", &quantity),
        ("ConsumedUnit", &unit),
        ("ContractedCost", &cost),
        ("EffectiveCost", &cost),
        ("InvoiceId", &|_| String::new()),
        ("InvoiceIssuerName", &provider),
        ("ListCost", &cost),
        ("PricingQuantity", &quantity),
        ("PricingUnit", &unit),
        ("ProviderName", &provider),
        ("PublisherName", &provider),
        ("ServiceCategory", &|row| service(row)[0].to_owned()),
        ("ServiceName", &|row| service(row)[2].to_owned()),
        ("ServiceSubcategory", &|row| service(row)[1].to_owned()),
    ];
    let workload: &[Column<'_>] = &[
        ("ResourceId", &|row| note(row, |workload| Some(&workload.uid))),
        ("ResourceName", &|row| note(row, |workload| Some(&workload.name))),
        ("SubAccountId", &|row| note(row, |workload| Some(&workload.namespace))),
        ("SubAccountName", &|row| note(row, |workload| Some(&workload.namespace))),
        ("Tags", &labels),
        ("x_Kind", &|row| note(row, |workload| workload.kind.as_ref())),
        ("x_Type", &|row| note(row, |workload| workload.r#type.as_ref())),
    ];
    let own: &[Column<'_>] = &[
        ("x_Resource", &|row| row.resource.to_owned()),
        ("x_UnitPrice", &|row| decimal(row.figures.price.as_ref())),
        ("x_HeldQuantity", &|row| decimal(row.figures.held.as_ref())),
        ("x_UnknownSeconds", &|row| row.figures.unknown_seconds.to_string()),
        ("x_GapSeconds", &|row| gaps.seconds(row)),
        ("x_Gaps", &|row| gaps.list(row)),
        ("x_TenantUid", &|row| row.bill.tenant.uid.clone().unwrap_or_default()),
        ("x_IncludedQuantity", &|row| decimal(row.figures.included.as_ref())),
        ("x_UnitPrices", &prices),
    ];
    let workload = if request.grouping == Grouping::Workload { workload } else { &[] };
    let has_cost = |figures: &Figures| figures.cost.is_some() && !figures.is_unpriced();
    write(statement, &[charge, workload, own].concat(), has_cost, out)
}

/// Category, subcategory and name.
fn service(row: &Row<'_>) -> [&'static str; 3] {
    match Resource::of(row.resource).source() {
        Source::Pods => ["Compute", "Containers", "Pods"],
        Source::Volumes => ["Storage", "Block Storage", "Volumes"],
        Source::Buckets => ["Storage", "Object Storage", "Buckets"],
        Source::Backups => ["Storage", "Backup Storage", "Backups"],
        Source::Addresses => ["Networking", "Network Infrastructure", "Addresses"],
    }
}

fn write(
    statement: &Statement,
    columns: &[Column<'_>],
    is_wanted: fn(&Figures) -> bool,
    out: &mut dyn Write,
) -> Result<(), Error> {
    // Its own conversion hides the kind, by which a reader that has left is told.
    let failed = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => Error::Output(error),
        other => Error::Output(io::Error::other(format!("{other:?}"))),
    };
    let mut sheet = csv::Writer::from_writer(out);
    sheet.write_record(columns.iter().map(|(title, _)| title)).map_err(failed)?;
    for bill in &statement.bills {
        statement.each_row(bill, |row| {
            let cells = columns.iter().map(|(_, cell)| inert(&cell(&row)));
            if is_wanted(row.figures) { sheet.write_record(cells).map_err(failed) } else { Ok(()) }
        })?;
    }
    Ok(sheet.flush()?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. One that
/// splits at semicolons also starts a cell after each of those.
fn inert(text: &str) -> String {
    let is_number = |digits: &str| {
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    // A correction may be below zero.
    if text.strip_prefix('-').is_some_and(is_number) {
        return text.to_owned();
    }
    let starts_formula = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let mut cell = String::with_capacity(text.len());
    for part in visible(text).split_inclusive(';') {
        cell.extend([if starts_formula(part) { "'" } else { "" }, part]);
    }
    cell
}

fn figure(figure: Option<&Decimal>) -> String {
    figure.map(Decimal::to_string).unwrap_or_default()
}

fn note(row: &Row<'_>, field: fn(&Workload) -> Option<&String>) -> String {
    row.workload.and_then(field).cloned().unwrap_or_default()
}

/// Empty unless the price changed.
fn prices(row: &Row<'_>) -> String {
    let several = Some(&row.figures.prices).filter(|prices| !prices.is_empty());
    several.map(|prices| serde_json::json!(prices).to_string()).unwrap_or_default()
}

fn labels(row: &Row<'_>) -> String {
    let labels =
        row.workload.map(|workload| &workload.labels).filter(|workload| !workload.is_empty());
    labels.map(|labels| serde_json::json!(labels).to_string()).unwrap_or_default()
}

/// For each source, the length of its gaps and a list of them.
struct Gaps([(u64, String); Source::ALL.len()]);

impl Gaps {
    fn of(statement: &Statement) -> Self {
        Self(Source::ALL.map(|source| {
            let gaps: Vec<_> = statement.coverage.gaps_of(source).collect();
            let name = |gap: &&Gap| {
                format!("{}/{}", timestamp(gap.during.start), timestamp(gap.during.end))
            };
            let mut list: Vec<_> = gaps.iter().take(MAX_GAPS_IN_A_CELL).map(name).collect();
            list.extend(
                (gaps.len() > list.len())
                    .then(|| format!("and {} more", gaps.len() - MAX_GAPS_IN_A_CELL)),
            );
            (gaps.iter().map(|gap| gap.seconds()).sum(), list.join(" "))
        }))
    }

    fn seconds(&self, row: &Row<'_>) -> String {
        self.0[Resource::of(row.resource).source() as usize].0.to_string()
    }

    fn list(&self, row: &Row<'_>) -> String {
        self.0[Resource::of(row.resource).source() as usize].1.clone()
    }
}
