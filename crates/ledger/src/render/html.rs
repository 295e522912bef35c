//! One page that needs nothing else: no script, no font, no request.

use std::fmt;
use std::io::{self, Write};

use super::{Column, chart, money, period, precision, visible};
use crate::statement::{Bill, Row, Total};
use crate::{Error, Grouping, Statement};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;

const LEGEND: &str = r#"<ul class="legend">
<li><i class="measured"></i>Measured</li>
<li><i class="held"></i>Held: the last known amount, not confirmed</li>
<li><i class="unknown"></i>An amount was unknown, and is not counted</li>
<li><i class="gap"></i>A gap: the ledger was not recording</li>
</ul>"#;

/// Text that stays text, in an element or in a quoted attribute.
pub(super) struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        visible(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(formatter, "&#{};", u32::from(c)),
            _ => fmt::Write::write_char(formatter, c),
        })
    }
}

pub(crate) fn html(statement: &Statement, out: &mut dyn Write) -> Result<(), Error> {
    let Statement { request, bills, .. } = statement;
    let period = period(request);
    let (period, style) = (Text(&period), include_str!("statement.css"));
    writeln!(out, "{HEAD}\n<title>Usage from {period}</title>\n<style>\n{style}</style>")?;
    write!(out, "<header><div><h1>Usage statement</h1><p>")?;
    if let Some(provider) = request.prices.as_ref().and_then(|it| it.provider.as_deref()) {
        write!(out, "{} · ", Text(provider))?;
    }
    writeln!(
        out,
        "{period}</p></div>{}</header>\n<main>",
        total(statement, &Total::of(statement.lines()))
    )?;

    let caveats = statement.caveats();
    if !caveats.is_empty() {
        writeln!(out, "<aside><h2>What this statement lacks</h2><ul>")?;
        caveats.iter().try_for_each(|caveat| writeln!(out, "<li>{}</li>", Text(caveat)))?;
        writeln!(out, "</ul></aside>")?;
    }
    writeln!(out, "{}", if bills.is_empty() { "<p>No usage is recorded.</p>" } else { LEGEND })?;
    bills.iter().try_for_each(|bill| section(statement, bill, out))?;
    Ok(writeln!(out, "</main>\n<footer>{}</footer>\n</html>", precision(request))?)
}

fn total(statement: &Statement, total: &Total) -> String {
    let prices = statement.request.prices.as_ref().filter(|_| !statement.bills.is_empty());
    prices.map(|it| format!("<strong>{}</strong>", money(total, &it.currency))).unwrap_or_default()
}

fn section(statement: &Statement, bill: &Bill, out: &mut dyn Write) -> Result<(), Error> {
    let (tenant, total) = (Text(&bill.tenant), total(statement, &Total::of(&bill.lines)));
    writeln!(out, r#"<section id="{tenant}"><header><h2>{tenant}</h2>{total}</header>"#)?;
    let columns = table_head(statement, Grouping::Tenant, out)?;
    bill.rows().try_for_each(|row| table_row(&columns, &row, out))?;
    writeln!(out, "</table></div>\n<div class=\"charts\">")?;
    bill.lines.iter().try_for_each(|line| chart::draw(statement, line, out))?;
    writeln!(out, "</div>")?;
    if statement.request.grouping == Grouping::Workload {
        writeln!(out, "<h3>By workload</h3>")?;
        let columns = table_head(statement, Grouping::Workload, out)?;
        statement.each_row(bill, |row| Ok(table_row(&columns, &row, out)?))?;
        writeln!(out, "</table></div>")?;
    }
    Ok(writeln!(out, "</section>")?)
}

fn table_head(
    statement: &Statement,
    grouping: Grouping,
    out: &mut dyn Write,
) -> io::Result<Vec<Column>> {
    let mut columns = Column::all(&statement.request, grouping);
    columns.retain(|column| *column != Column::Tenant);
    write!(out, r#"<div class="scroll"><table><thead><tr>"#)?;
    columns
        .iter()
        .try_for_each(|it| write!(out, r#"<th scope="col"{}>{}"#, class(*it), it.title()))?;
    writeln!(out, "</thead>").map(|()| columns)
}

fn table_row(columns: &[Column], row: &Row<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<tr>")?;
    for &column in columns {
        let is_marked = match column {
            Column::Held => row.figures.held_seconds > 0,
            Column::Cost => row.figures.cost.is_none(),
            _ => false,
        };
        let (open, close) = if is_marked { ("<mark>", "</mark>") } else { ("", "") };
        write!(out, "<td{}>{open}{}{close}", class(column), Text(&column.text(row)))?;
    }
    writeln!(out)
}

fn class(column: Column) -> &'static str {
    if column.is_number() { r#" class="number""# } else { "" }
}
