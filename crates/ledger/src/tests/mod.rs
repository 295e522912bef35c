//! Events in, statements out. A scenario runs twice: on a SQLite file, and on real PostgreSQL.

/// Makes two tests of each named `fn(Store) -> Result<()>`.
macro_rules! on_both {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use crate::tests::Store;

            #[test]
            fn sqlite() -> anyhow::Result<()> {
                super::$scenario(Store::Sqlite)
            }

            #[test]
            fn postgres() -> anyhow::Result<()> {
                super::$scenario(Store::Postgres)
            }
        }
    )+};
}

mod faults;
mod formats;
mod properties;
mod schema;
mod usage;

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use serde_json::Value;
use tenantry_manifests::Input;
use tenantry_testbed::{Postgres, sandbox};

use crate::interval::timestamp;
use crate::{
    Blindness, Entry, Event, Format, Grouping, Location, Period, PeriodOptions, Prices, Reading,
    Request, Sighting, Source, Statement, Writer,
};

/// 2026-03-01T00:00:00Z. The tests' times count from here.
const MARCH: i64 = 1_772_323_200;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const ONE: i128 = 1_000_000_000;
const GIB: i128 = ONE << 30;
const SIZE: &str = "s3-storage-bytes";

static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    /// What `--ledger` would be given, for a place that holds nothing.
    fn empty(self) -> Result<String> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        match self {
            Self::Sqlite => Ok(sandbox::folder("ledger")?.join("usage.db").display().to_string()),
            Self::Postgres => {
                POSTGRES.create_database(&format!("usage{}", MADE.fetch_add(1, Ordering::Relaxed)))
            }
        }
    }

    /// A ledger that has watched an empty cluster since the start of March.
    fn ledger(self) -> Result<Ledger> {
        let mut ledger = Ledger::at(&Location::parse(&self.empty()?)?);
        ledger.census(0, &[])?;
        Ok(ledger)
    }
}

struct Ledger {
    writer: Writer,
    numbered: i64,
}

impl Ledger {
    fn at(location: &Location) -> Self {
        Self { writer: Writer::new(location.clone(), || true), numbered: 0 }
    }

    fn entry(&mut self, at: i64, event: Event) -> Entry {
        self.numbered += 1;
        Entry { number: self.numbered, at: MARCH + at, event }
    }

    fn tell(&mut self, at: i64, event: Event) -> Result<(), crate::Error> {
        let entry = self.entry(at, event);
        self.writer.write(&[entry])
    }

    fn see(&mut self, at: i64, sighting: Sighting) -> Result<(), crate::Error> {
        self.tell(at, Event::Sighted(sighting.into()))
    }

    fn watch_until(&mut self, until: i64) -> Result<(), crate::Error> {
        self.tell(until + 1, Event::Watching(Source::ALL.into()))
    }

    fn census(&mut self, at: i64, objects: &[Sighting]) -> Result<(), crate::Error> {
        let entries = censuses(objects).map(|event| self.entry(at, event));
        self.writer.write(&entries)
    }

    /// A new operator takes over, and finds these.
    fn restart(&mut self, at: i64, objects: &[Sighting]) -> Result<(), crate::Error> {
        *self = Self::at(&self.writer.location);
        self.census(at, objects)
    }

    fn json(&self, request: Request) -> Result<Value> {
        Ok(serde_json::from_str(&render(&self.writer.location, request)?)?)
    }

    fn rows(&self, period: Range<i64>, fields: &[&str]) -> Result<Vec<String>> {
        Ok(pick(&self.json(request(period))?["rows"], fields))
    }

    fn gaps(&self, period: Range<i64>) -> Result<Vec<String>> {
        Ok(pick(&self.json(request(period))?["gaps"], &["from", "seconds", "reason"]))
    }
}

fn censuses(objects: &[Sighting]) -> [Event; 4] {
    Source::ALL.map(|source| {
        let objects = objects.iter().filter(|it| it.source == source).cloned().collect();
        Event::Census { source, after: Blindness::OperatorDown, objects }
    })
}

/// Asked at the period's end.
fn request(period: Range<i64>) -> Request {
    let [from, to] = [period.start, period.end].map(|it| timestamp(MARCH + it).to_string());
    let options = PeriodOptions { from: Some(&from), to: Some(&to), ..PeriodOptions::default() };
    Request {
        period: Period::new(options, 0).unwrap(),
        grouping: Grouping::Tenant,
        tenants: Vec::new(),
        roll_up: Vec::new(),
        prices: None,
        decimals: 2,
        format: Format::Json,
        now: MARCH + period.end,
    }
}

fn prices(yaml: &str) -> Prices {
    Prices::from_input("prices.yaml", &Input::from_text("prices.yaml", yaml)).unwrap()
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

/// Of the tenant `shop`, and named as its UID.
fn object(source: Source, uid: &str, created: i64, resource: &str, reading: Reading) -> Sighting {
    Sighting {
        source,
        uid: uid.into(),
        tenant: "shop".into(),
        name: uid.into(),
        description: None,
        bucket: (source == Source::Buckets).then(|| uid.into()),
        created: MARCH + created,
        started: (source == Source::Pods).then_some(MARCH + created),
        end: None,
        readings: Some(vec![(resource.to_owned(), reading)]),
    }
}

fn pod(uid: &str, scheduled: i64, cores: i128) -> Sighting {
    object(Source::Pods, uid, scheduled, "cpu", Reading::Measured(cores * ONE))
}

fn finished(pod: Sighting, at: i64) -> Sighting {
    Sighting { end: Some(crate::End::At(MARCH + at)), ..pod }
}

fn volume(uid: &str, created: i64, class: &str, gibibytes: i128) -> Sighting {
    let key = format!("{class}.storageclass.storage.k8s.io/requests.storage");
    object(Source::Volumes, uid, created, &key, Reading::Measured(gibibytes * GIB))
}

fn bucket(reading: Reading) -> Sighting {
    object(Source::Buckets, "photos", 0, SIZE, reading)
}
