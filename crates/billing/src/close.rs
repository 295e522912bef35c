//! Closing a month: its statement is stored, and stays as it is from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use tenantry_ledger::{ClosedMonth, Closing, Location, timestamp};

use crate::closed::{FORMAT_VERSION, Frozen, Page, Terms, digest};
use crate::error::Error;
use crate::period::Period;
use crate::prices::Prices;
use crate::render::money;
use crate::request::{Format, Request};
use crate::statement::{Statement, Total};

/// Few enough that writing one holds up the operator for milliseconds.
const WORKLOADS_PER_PAGE: usize = 2000;

#[derive(Debug)]
pub struct Closed {
    pub month: String,
    pub zone: String,
    pub tenants: usize,
    /// Such as `89.48 EUR`.
    pub total: String,
    pub digest: String,
    /// What was accepted as incomplete.
    pub caveats: Vec<String>,
}

pub fn close(
    location: &Location,
    month: Period,
    prices: Prices,
    accepts_incomplete: bool,
    now: i64,
) -> Result<Closed, Error> {
    let (text, currency) = (prices.text.clone(), prices.currency.clone());
    let mut closing = Closing::begin(location)?;
    // The format that needs most: it has days.
    let request = Request { format: Format::Html, ..Request::new(month, Some(prices), now) };
    let statement = Statement::read(location, request)?;
    let Period { during, zone_name: zone, .. } = statement.request.period.clone();
    let month = (statement.request.period.month_name(0))
        .ok_or_else(|| Error::Period("only a whole month can be closed".to_owned()))?;
    let caveats: Vec<_> = statement.caveats().into_iter().chain(statement.missed_terms()).collect();
    if let Some(seal) = &statement.seal {
        return Err(Error::AlreadyClosed {
            month,
            at: timestamp(seal.closed_at),
            digest: seal.digest.clone(),
        });
    } else if now < during.end {
        return Err(Error::NotOver(month));
    } else if !caveats.is_empty() && !accepts_incomplete {
        return Err(Error::Incomplete { month, caveats });
    }

    let pages = store_workloads(&statement, &month, &mut closing)?;
    let names: BTreeSet<_> =
        statement.parts.iter().flat_map(|part| &part.lineage).map(|tenant| &tenant.name).collect();
    let frozen = Frozen {
        version: FORMAT_VERSION,
        terms: Terms {
            month: month.clone(),
            during: during.clone(),
            zone: zone.clone(),
            prices: text,
        },
        closed_at: now,
        coverage: statement.coverage.clone(),
        namespaces: names
            .into_iter()
            .flat_map(|name| statement.reader.ancestry.records(name))
            .cloned()
            .collect(),
        parts: statement.parts.clone(),
        revisions: statement.revisions.clone(),
        pages,
    };
    let text = to_json(&frozen)?;
    let closed = ClosedMonth { month, during, zone, digest: digest(&text) };
    let total = money(&Total::of(statement.lines()), &currency);
    let (tenants, closed_before) = (statement.bills.len(), statement.closed_months.len());
    // While it is open, SQLite cannot empty its log, which each later reader would have to go through.
    drop(statement);
    closing.finish(&closed, &text, closed_before)?;
    let ClosedMonth { month, zone, digest, .. } = closed;
    Ok(Closed { month, zone, tenants, total, digest, caveats })
}

fn store_workloads(
    statement: &Statement,
    month: &str,
    closing: &mut Closing,
) -> Result<BTreeMap<String, Vec<(i64, String)>>, Error> {
    let mut all = BTreeMap::new();
    for parts in statement.parts.chunk_by(|one, other| one.namespace() == other.namespace()) {
        let (mut page, mut pages) = (Page::new(), Vec::new());
        let mut store = |page: Page| {
            let text = to_json(&page)?;
            pages.push((closing.add_workloads(month, &text)?, digest(&text)));
            Ok::<_, Error>(())
        };
        statement.reader.workloads(&parts.iter().collect::<Vec<_>>(), |workload, shares| {
            page.push((workload, shares));
            if page.len() < WORKLOADS_PER_PAGE { Ok(()) } else { store(std::mem::take(&mut page)) }
        })?;
        if !page.is_empty() {
            store(page)?;
        }
        all.insert(parts[0].namespace().to_owned(), pages);
    }
    Ok(all)
}

fn to_json(value: &impl serde::Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)?)
}
