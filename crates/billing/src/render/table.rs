//! For a terminal.

use std::io::{self, Write};

use super::{Column, money, period, precision, seal, tenant, visible};
use crate::statement::{Row, Total};
use crate::{Error, Statement};

pub(super) fn table(statement: &Statement, out: &mut dyn Write) -> Result<(), Error> {
    let Statement { request, bills, .. } = statement;
    let columns = Column::all(request, request.grouping, statement.lines());
    let cells = |row: &Row<'_>| {
        columns
            .iter()
            .map(|column| visible(&column.text(statement, row)).into_owned())
            .collect::<Vec<_>>()
    };
    let titles: Vec<_> = columns.iter().map(|column| column.to_string().to_uppercase()).collect();
    // The rows are read twice, as there may be too many to keep.
    let mut widths: Vec<_> = titles.iter().map(String::len).collect();
    for bill in bills {
        statement.each_row(bill, |row| {
            widths
                .iter_mut()
                .zip(cells(&row))
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
            Ok(())
        })?;
    }
    let line = |out: &mut dyn Write, cells: &[String]| -> io::Result<()> {
        let pad = |((cell, &width), column): ((&String, &usize), &Column)| {
            if column.is_number() { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        };
        let cells: Vec<_> = cells.iter().zip(&widths).zip(&columns).map(pad).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())
    };

    writeln!(out, "Usage from {}\n", period(request))?;
    if bills.is_empty() {
        writeln!(out, "No usage is recorded.")?;
    } else {
        line(out, &titles)?;
    }
    for bill in bills {
        statement.each_row(bill, |row| Ok(line(out, &cells(&row))?))?;
    }
    if let Some(prices) = request.prices.as_ref().filter(|_| !bills.is_empty()) {
        let tenants = bills.iter().map(|bill| (tenant(bill), Total::of(&bill.lines)));
        let totals = tenants.chain([("Total".to_owned(), Total::of(statement.lines()))]);
        let totals: Vec<_> = totals
            .map(|(name, total)| (visible(&name).into_owned(), money(&total, &prices.currency)))
            .collect();
        let (names, amounts) =
            (widths[0], totals.iter().map(|(_, amount)| amount.len()).max().unwrap_or(0));
        writeln!(out)?;
        totals
            .iter()
            .try_for_each(|(name, amount)| writeln!(out, "{name:names$}  {amount:>amounts$}"))?;
    }
    writeln!(out, "\n{}", precision(request))?;
    seal(statement).iter().try_for_each(|seal| writeln!(out, "{seal}"))?;
    Ok(statement.caveats().iter().try_for_each(|caveat| writeln!(out, "! {caveat}"))?)
}
