//! One page that needs nothing else: no script, no font, no request.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};

use askama::Template;

use super::chart::Chart;
use super::{Column, period, precision, seal, tenant, visible};
use crate::error::Error;
use crate::request::Grouping;
use crate::statement::{Bill, Figures, Row, Statement, Total};

/// Each tenant's sheet repeats them.
const MAX_CAVEATS_OF_PERIOD: usize = 10;

#[derive(Template)]
#[template(path = "statement.html")]
struct Page<'a> {
    heading: String,
    period: String,
    provider: Option<&'a str>,
    total: Option<String>,
    caveats: Vec<String>,
    sections: Vec<Section<'a>>,
    /// Only the marks that the charts have.
    legend: Vec<(&'static str, &'static str)>,
    precision: String,
    seal: Option<String>,
}

struct Section<'a> {
    tenant: String,
    total: Option<String>,
    /// For its sheet, if the page is of several tenants.
    caveats: Vec<String>,
    lines: Rows<'a>,
    workloads: Option<Rows<'a>>,
}

/// A table's body. The rows are read as it is written, as there may be too many to keep.
struct Rows<'a> {
    statement: &'a Statement,
    bill: &'a Bill,
    grouping: Grouping,
    columns: Vec<Column>,
    /// `Display` cannot return the ledger's error, so it is left here.
    failure: &'a RefCell<Option<Error>>,
}

#[derive(Template)]
#[template(path = "row.html")]
struct TableRow {
    cells: Vec<Cell>,
}

struct Cell {
    text: String,
    is_number: bool,
    is_marked: bool,
}

pub(super) fn html<'a>(statement: &'a Statement, out: &mut dyn Write) -> Result<(), Error> {
    let Statement { request, bills, .. } = statement;
    let prices = request.prices.as_ref();
    let total = |total: Total| {
        let currency = &prices.filter(|_| !bills.is_empty())?.currency;
        let at_least = if total.is_whole { "" } else { "at least " };
        Some(total.cost.map_or("not known".to_owned(), |cost| {
            format!("{at_least}{} {currency}", cost.grouped())
        }))
    };
    let any =
        |seconds: fn(&Figures) -> u64| statement.lines().any(|line| seconds(&line.figures) > 0);
    let legend = [
        (true, "measured", "Measured"),
        (any(|figures| figures.held_seconds), "held", "Held: the last known amount, not confirmed"),
        (
            any(|figures| figures.unknown_seconds),
            "unknown",
            "An amount was unknown, and is not counted",
        ),
        (!statement.coverage.gaps.is_empty(), "gap", "A gap: usage was not being recorded"),
    ];
    let failure = &RefCell::new(None);
    let rows = |bill: &'a Bill, grouping| {
        let mut columns = Column::all(request, grouping, bill.lines.iter());
        let has_held = bill.lines.iter().any(|line| line.figures.has_held());
        columns.retain(|column| *column != Column::Tenant && (has_held || *column != Column::Held));
        Rows { statement, bill, grouping, columns, failure }
    };
    let mut of_period = statement.coverage.caveats(&request.period);
    if of_period.len() > MAX_CAVEATS_OF_PERIOD {
        let more = of_period.split_off(MAX_CAVEATS_OF_PERIOD - 1).len();
        of_period.push(format!("And {more} more, which the charts mark."));
    }
    let caveats_of = |bill| {
        let all = of_period.iter().cloned().chain(statement.caveats_of(bill));
        all.map(|caveat| visible(&caveat).into_owned()).collect()
    };
    let sections = bills.iter().map(|bill| Section {
        tenant: visible(&tenant(bill)).into_owned(),
        total: total(Total::of(&bill.lines)),
        caveats: caveats_of(bill),
        lines: rows(bill, Grouping::Tenant),
        workloads: (request.grouping == Grouping::Workload).then(|| rows(bill, Grouping::Workload)),
    });
    let page = Page {
        heading: request.period.month.map_or("Usage statement".to_owned(), |month| {
            format!("Usage in {}", month.strftime("%B %Y"))
        }),
        period: period(request),
        provider: prices.and_then(|prices| prices.provider.as_deref()),
        total: total(Total::of(statement.lines())),
        caveats: statement.caveats(),
        sections: sections.collect(),
        legend: legend
            .into_iter()
            .filter(|(is_used, ..)| *is_used)
            .map(|(_, class, words)| (class, words))
            .collect(),
        precision: precision(request),
        seal: seal(statement),
    };
    let written = page.write_into(out);
    failure.take().map_or(Ok(()), Err)?;
    written?;
    Ok(writeln!(out)?)
}

impl Section<'_> {
    fn charts(&self) -> impl Iterator<Item = Chart> {
        self.lines.bill.lines.iter().filter_map(|line| Chart::of(self.lines.statement, line))
    }
}

impl fmt::Display for Rows<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write = |row: Row<'_>| {
            let cells =
                self.columns.iter().map(|&column| Cell::of(column, self.statement, &row)).collect();
            Ok(writeln!(formatter, "{}", TableRow { cells }).map_err(io::Error::other)?)
        };
        let result = match self.grouping {
            Grouping::Tenant => self.bill.rows().try_for_each(write),
            Grouping::Workload => self.statement.each_row(self.bill, write),
        };
        result.map_err(|error| {
            self.failure.replace(Some(error).filter(|error| !matches!(error, Error::Output(_))));
            fmt::Error
        })
    }
}

impl Cell {
    fn of(column: Column, statement: &Statement, row: &Row<'_>) -> Self {
        let is_marked = match column {
            Column::Held => row.figures.has_held(),
            Column::Cost => row.figures.cost.is_none(),
            _ => false,
        };
        let text = visible(&column.text(statement, row)).into_owned();
        Self { text, is_number: column.is_number(), is_marked }
    }
}
