//! Events in, statements out. A scenario runs twice: on a SQLite file, and on real PostgreSQL.

#[macro_use]
#[path = "../../../ledger/src/tests/fixtures.rs"]
mod fixtures;
mod closing;
mod formats;
mod moving;
mod pricing;
mod properties;
mod tenants;
mod traffic;
mod usage;

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;
use tenantry_ledger::{
    self as ledger, Description, End, Entry, Event, GapReason, Location, Namespace, ObjectState,
    Provenance, Reading, SizeSpan, Source, timestamp,
};
use tenantry_testbed::sandbox;

use self::fixtures::*;
use crate::{Format, Grouping, Period, PeriodOptions, Prices, Request, Statement};

impl Ledger {
    /// The result of a query for one number.
    fn count(&self, query: &str) -> Result<i64> {
        Ok(match self.place.rsplit_once('/').filter(|_| self.place.starts_with("postgres")) {
            Some((_, database)) => POSTGRES.sql(database, query)?.trim().parse()?,
            None => {
                rusqlite::Connection::open(&self.place)?.query_row(query, [], |row| row.get(0))?
            }
        })
    }

    fn json(&self, request: Request) -> Result<Value> {
        Ok(serde_json::from_str(&render(&self.location(), request)?)?)
    }

    fn rows(&self, period: Range<i64>, fields: &[&str]) -> Result<Vec<String>> {
        Ok(pick(&self.json(request(period))?["rows"], fields))
    }

    fn gaps(&self, period: Range<i64>) -> Result<Vec<String>> {
        Ok(pick(&self.json(request(period))?["gaps"], &["from", "seconds", "reason"]))
    }
}

/// Asked at the period's end.
fn request(period: Range<i64>) -> Request {
    let [from, to] = [period.start, period.end].map(|second| timestamp(MARCH + second).to_string());
    let options = PeriodOptions { from: Some(&from), to: Some(&to), ..PeriodOptions::default() };
    Request {
        decimals: 2,
        ..Request::new(Period::new(options, 0).unwrap(), None, MARCH + period.end)
    }
}

/// Asked in the summer.
fn month(month: &str, zone: Option<&str>) -> Request {
    let period =
        Period::new(PeriodOptions { month: Some(month), zone, ..PeriodOptions::default() }, 0);
    Request { decimals: 2, ..Request::new(period.unwrap(), None, MARCH + 150 * DAY) }
}

fn namespace(name: &str, uid: &str, created: i64, ancestors: &str) -> Event {
    let ancestors = ancestors.split_whitespace().map(str::to_owned).collect();
    Event::Namespace(Namespace {
        name: name.into(),
        uid: uid.into(),
        created: MARCH + created,
        ancestors,
    })
}

fn prices(yaml: &str) -> Prices {
    Prices::parse("prices.yaml", yaml).unwrap()
}

fn render(location: &Location, request: Request) -> Result<String> {
    let mut text = Vec::new();
    Statement::read(location, request)?.write(&mut text)?;
    Ok(String::from_utf8(text)?)
}

/// These fields of each item, as words.
fn pick(items: &Value, fields: &[&str]) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let words =
        |item: &Value| fields.iter().map(|field| word(&item[field])).collect::<Vec<_>>().join(" ");
    items.as_array().unwrap().iter().map(words).collect()
}
