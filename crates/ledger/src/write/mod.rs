//! Entries to transactions. The database holds all state, so a failed write needs no undoing.

mod backfills;
mod intervals;
mod namespaces;
mod traffic;
mod transaction;

use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::transaction::Transaction;
use crate::store::{Access, Database, schema};
use crate::{Backfill, Error, Event, GapReason, Location, TrafficQuery};

/// An operator writes every second, so one that has been silent for this long has gone.
const TAKEOVER_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Entry {
    /// Rises with each entry that one [`Writer`] is given, from 1. An entry is applied only once.
    pub number: i64,
    /// When it was observed.
    pub at: i64,
    pub event: Event,
}

/// The one writer of a ledger. Its first write takes the ledger from any earlier writer, whose
/// transactions all fail with [`Error::Fenced`] for as long as the later one goes on writing.
pub struct Writer {
    pub(crate) location: Location,
    inode: Option<u64>,
    may_write: Box<dyn Fn() -> bool + Send>,
    /// What a successor had last written, and since when that has been so.
    successor: Option<(Head, Instant)>,
    pub(crate) takeover_delay: Duration,
    /// In microseconds. It tells this writer from others, and who came later.
    started: i64,
    pub(crate) database: Option<Box<dyn Database>>,
    epoch: Option<i64>,
    confirmed: i64,
    /// Those recorded so far, by [`GapReason::ALL`].
    pub(crate) gaps: [u64; GapReason::ALL.len()],
}

/// The row of `tenantry_ledger`.
#[derive(Clone, Copy, PartialEq)]
struct Head {
    epoch: i64,
    writer_started: i64,
    applied: i64,
}

impl Writer {
    /// Touches nothing yet. It must not be used from within an asynchronous runtime.
    /// `may_write` is asked as each transaction begins, and again just before it is committed.
    pub fn new(location: Location, may_write: impl Fn() -> bool + Send + 'static) -> Self {
        Self {
            location,
            inode: None,
            may_write: Box::new(may_write),
            successor: None,
            takeover_delay: TAKEOVER_DELAY,
            started: Timestamp::now().as_microsecond(),
            database: None,
            epoch: None,
            confirmed: 0,
            gaps: [0; _],
        }
    }

    /// Applies all entries or none. After an error, the same entries may be given again.
    pub fn write(&mut self, entries: &[Entry]) -> Result<(), Error> {
        self.ensure_leading()?;
        // A connection that has failed is not used again.
        let usable = self.database.take().filter(|_| self.location.inode() == self.inode);
        let database = usable.map_or_else(|| self.open(), Ok)?;
        let result = database.transaction(|| {
            let head = Head::read(&*database)?;
            if (Some(head.epoch), head.writer_started) != (self.epoch, self.started) {
                return Err(if Some(head.epoch) < self.epoch {
                    Error::Behind
                } else {
                    Error::Fenced
                });
            }
            if head.applied < self.confirmed {
                return Err(Error::Behind);
            }
            let mut transaction = Transaction::open(&*database)?;
            let mut applied = head.applied;
            for entry in entries {
                if entry.number > applied {
                    transaction.apply(entry)?;
                    applied = entry.number;
                }
            }
            database.execute("UPDATE tenantry_ledger SET applied = $1", &[applied.into()])?;
            self.ensure_leading().map(|()| (applied, transaction.gaps))
        });
        if matches!(result, Err(Error::Behind | Error::Fenced)) {
            self.confirmed = 0;
        }
        let (applied, gaps) = result?;
        self.confirmed = applied;
        for reason in gaps {
            self.gaps[reason as usize] += 1;
        }
        self.database = Some(database);
        Ok(())
    }

    /// The ranges for which samples should be asked now.
    pub fn backfills(&self, now: i64) -> Result<Vec<Backfill>, Error> {
        self.database.as_deref().map_or(Ok(Vec::new()), |database| backfills::due(database, now))
    }

    /// The buckets whose counters should be read now.
    pub fn traffic_queries(&self, now: i64) -> Result<Vec<TrafficQuery>, Error> {
        self.database.as_deref().map_or(Ok(Vec::new()), |database| traffic::due(database, now))
    }

    fn ensure_leading(&self) -> Result<(), Error> {
        if (self.may_write)() { Ok(()) } else { Err(Error::NotLeading) }
    }

    fn has_gone(&mut self, successor: Head) -> bool {
        self.successor.take_if(|(seen, _)| *seen != successor);
        self.successor.get_or_insert((successor, Instant::now())).1.elapsed() >= self.takeover_delay
    }

    fn open(&mut self) -> Result<Box<dyn Database>, Error> {
        let database = self.location.connect(Access::Write)?;
        let epoch = database.transaction(|| {
            schema::migrate(&*database, schema::MIGRATIONS)?;
            let head = Head::read(&*database)?;
            if head.writer_started == self.started {
                return Ok(head.epoch);
            }
            // Without an epoch to compare, the clock tells a successor from a predecessor. A start
            // that lies in the future is a wrong clock's, and must not lock everybody out.
            let is_successor = match self.epoch {
                Some(own) => head.epoch >= own,
                None => (self.started..=Timestamp::now().as_microsecond())
                    .contains(&head.writer_started),
            };
            if is_successor && !self.has_gone(head) {
                self.confirmed = 0;
                return Err(Error::Fenced);
            }
            let epoch = self.epoch.unwrap_or(0).max(head.epoch + 1);
            let take = "UPDATE tenantry_ledger SET epoch = $1, writer_started = $2, applied = 0";
            database.execute(take, &[epoch.into(), self.started.into()])?;
            self.ensure_leading().map(|()| epoch)
        })?;
        (self.epoch, self.inode) = (Some(epoch), self.location.inode());
        database.prepare_to_write()?;
        Ok(database)
    }
}

impl Head {
    fn read(database: &dyn Database) -> Result<Self, Error> {
        let query = "SELECT version, epoch, writer_started, applied FROM tenantry_ledger";
        let mut rows = database.all(query, &[], |row| {
            schema::check(row.integer(0)?, schema::MIGRATIONS)?;
            Ok(Self {
                epoch: row.integer(1)?,
                writer_started: row.integer(2)?,
                applied: row.integer(3)?,
            })
        })?;
        rows.pop().ok_or(Error::Foreign)
    }
}
