//! Ledgers and objects for tests. The billing crate includes this file too.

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

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use tenantry_testbed::{Postgres, sandbox, workspace_root};

use super::ledger::{
    End, Entry, Error, Event, GapReason, Location, ObjectState, Reading, Source, Writer,
};

/// 2026-03-01T00:00:00Z. The tests' times count from here.
pub(super) const MARCH: i64 = 1_772_323_200;
pub(super) const HOUR: i64 = 3600;
pub(super) const DAY: i64 = 24 * HOUR;
pub(super) const ONE: i128 = 1_000_000_000;
pub(super) const GIB: i128 = ONE << 30;
pub(super) const SIZE: &str = "s3-storage-bytes";

pub(super) static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    /// What `--ledger` would be given, for a place that holds nothing.
    pub(super) fn empty(self) -> Result<String> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        match self {
            Self::Sqlite => Ok(sandbox::folder("ledger")?.join("usage.db").display().to_string()),
            Self::Postgres => {
                POSTGRES.create_database(&format!("usage{}", MADE.fetch_add(1, Ordering::Relaxed)))
            }
        }
    }

    /// A copy of the example, in schema 1. Neither of its files may ever be made again: they stand
    /// for the ledgers that users have.
    pub(super) fn version_1(self) -> Result<Ledger> {
        let place = self.empty()?;
        if self == Self::Sqlite {
            std::fs::copy(workspace_root().join("examples/usage/march.db"), &place)?;
        } else {
            POSTGRES.sql(place.rsplit('/').next().unwrap(), include_str!("version-1.sql"))?;
        }
        Ok(Ledger::at(&place))
    }

    /// A ledger that has watched an empty cluster since the start of March.
    pub(super) fn ledger(self) -> Result<Ledger> {
        let mut ledger = Ledger::at(&self.empty()?);
        ledger.list(0, &[])?;
        Ok(ledger)
    }
}

pub(super) struct Ledger {
    pub writer: Writer,
    pub place: String,
    pub numbered: i64,
}

impl Ledger {
    pub(super) fn at(place: &str) -> Self {
        let writer = Writer::new(Location::parse(place).unwrap(), || true);
        Self { writer, place: place.to_owned(), numbered: 0 }
    }

    pub(super) fn location(&self) -> Location {
        Location::parse(&self.place).unwrap()
    }

    pub(super) fn entry(&mut self, at: i64, event: Event) -> Entry {
        self.numbered += 1;
        Entry { number: self.numbered, at: MARCH + at, event }
    }

    pub(super) fn tell(&mut self, at: i64, event: Event) -> Result<(), Error> {
        let entry = self.entry(at, event);
        self.writer.write(&[entry])
    }

    pub(super) fn see(&mut self, at: i64, state: ObjectState) -> Result<(), Error> {
        self.tell(at, Event::Applied(state.into()))
    }

    pub(super) fn watch_until(&mut self, until: i64) -> Result<(), Error> {
        self.tell(until + 1, Event::Watching(Source::ALL.into()))
    }

    pub(super) fn list(&mut self, at: i64, objects: &[ObjectState]) -> Result<(), Error> {
        let entries = lists(objects).map(|event| self.entry(at, event));
        self.writer.write(&entries)
    }

    /// A new operator takes over, and finds these.
    pub(super) fn restart(&mut self, at: i64, objects: &[ObjectState]) -> Result<(), Error> {
        *self = Self::at(&self.place);
        self.list(at, objects)
    }
}

pub(super) fn lists(objects: &[ObjectState]) -> [Event; 4] {
    Source::REQUIRED.map(|source| {
        let objects = objects.iter().filter(|object| object.source == source).cloned().collect();
        Event::Listed { source, after: GapReason::OperatorDown, objects }
    })
}

/// Of the tenant `shop`, and named as its UID.
pub(super) fn object(
    source: Source,
    uid: &str,
    created: i64,
    resource: &str,
    reading: Reading,
) -> ObjectState {
    ObjectState {
        holds_from_creation: source == Source::Pods,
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

pub(super) fn pod(uid: &str, scheduled: i64, cores: i128) -> ObjectState {
    object(Source::Pods, uid, scheduled, "cpu", Reading::Measured(cores * ONE))
}

pub(super) fn finished(pod: ObjectState, at: i64) -> ObjectState {
    ObjectState { end: Some(End::At(MARCH + at)), ..pod }
}

pub(super) fn volume(uid: &str, created: i64, class: &str, gibibytes: i128) -> ObjectState {
    let key = format!("{class}.storageclass.storage.k8s.io/requests.storage");
    object(Source::Volumes, uid, created, &key, Reading::Measured(gibibytes * GIB))
}

pub(super) fn bucket(reading: Reading) -> ObjectState {
    object(Source::Buckets, "photos", 0, SIZE, reading)
}
