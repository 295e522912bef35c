//! One transaction's work: load an account, let `settle` decide, store what differs.

use std::collections::HashSet;

use super::intervals::{Intervals, Owner};
use super::{Entry, backfills};
use crate::account::{Account, Edit, Moment, Open, settle};
use crate::interval::Provenance;
use crate::store::{Database, Value, storable};
use crate::{Blindness, Error, Event, Sighting, Source};

/// A change takes a moment to reach the meter, so the last second is not vouched for.
const WATCH_LAG: i64 = 1;

pub(super) struct Books<'a> {
    database: &'a dyn Database,
    intervals: Intervals<'a>,
    watched_until: [Option<i64>; Source::ALL.len()],
    /// The reasons of the gaps that have been recorded.
    pub gaps: Vec<Blindness>,
}

/// The columns `bucket`, `monitor`, `kind`, `type` and `labels`.
type Notes = [String; 5];

struct Stored {
    owner: Owner,
    notes: Notes,
    account: Account,
}

impl<'a> Books<'a> {
    pub(super) fn open(database: &'a dyn Database) -> Result<Self, Error> {
        let mut watched_until = [None; _];
        database.query("SELECT name, watched_until FROM sources", &[], &mut |row| {
            watched_until[Source::parse(row.text(0)?)? as usize] = Some(row.integer(1)?);
            Ok(())
        })?;
        Ok(Self { database, intervals: Intervals::new(database), watched_until, gaps: Vec::new() })
    }

    pub(super) fn apply(&mut self, &Entry { at, ref event, .. }: &Entry) -> Result<(), Error> {
        match event {
            Event::Sighted(sighting) => {
                self.sight(sighting, self.moment(sighting.source, at, false))
            }
            Event::Gone(uid) => self.close(uid, at),
            Event::Census { source, after, objects } => self.census(*source, *after, objects, at),
            Event::Watching(sources) => {
                sources.iter().try_for_each(|&source| self.extend_watch(source, at - WATCH_LAG))
            }
            Event::Lineage { tenant, ancestors } => self.database.execute(
                "INSERT INTO tenants VALUES ($1, $2) ON CONFLICT (name)
                 DO UPDATE SET ancestors = $2 WHERE tenants.ancestors <> $2",
                &[Value::Text(tenant), Value::Text(&ancestors.join(" "))],
            ),
            Event::Samples(stretch, pieces) => backfills::answer(
                self.database,
                &mut self.intervals,
                stretch,
                pieces.as_deref(),
                at,
            ),
        }
    }

    fn moment(&self, source: Source, at: i64, after_gap: bool) -> Moment {
        Moment { at, watched_until: self.watched_until[source as usize], after_gap }
    }

    fn census(
        &mut self,
        source: Source,
        after: Blindness,
        objects: &[Sighting],
        at: i64,
    ) -> Result<(), Error> {
        let (moment, name) = (self.moment(source, at, true), source.name().into());
        let present: HashSet<&str> = objects.iter().map(|object| &*object.uid).collect();
        let mut vanished = Vec::new();
        let open = "SELECT uid FROM objects WHERE id IN (SELECT object FROM open_intervals) AND source = $1";
        self.database.query(open, &[name], &mut |row| {
            vanished
                .extend(Some(row.text(0)?).filter(|uid| !present.contains(uid)).map(str::to_owned));
            Ok(())
        })?;
        vanished.iter().try_for_each(|uid| self.close(uid, moment.last_sighting()))?;
        objects.iter().try_for_each(|object| self.sight(object, moment))?;

        match moment.watched_until {
            None => {
                self.database
                    .execute("INSERT INTO sources VALUES ($1, $2, $2)", &[name, at.into()])?;
                self.watched_until[source as usize] = Some(at);
            }
            Some(until) if until < at => {
                let gap = [name, until.into(), at.into(), after.name().into()];
                self.database.execute("INSERT INTO gaps VALUES ($1, $2, $3, $4)", &gap)?;
                self.gaps.push(after);
            }
            Some(_) => {}
        }
        self.extend_watch(source, at)
    }

    /// Only a census begins a watch.
    fn extend_watch(&mut self, source: Source, to: i64) -> Result<(), Error> {
        let Some(until) = self.watched_until[source as usize].as_mut().filter(|it| **it < to)
        else {
            return Ok(());
        };
        *until = to;
        let update = "UPDATE sources SET watched_until = $1 WHERE name = $2";
        self.database.execute(update, &[to.into(), source.name().into()])
    }

    fn sight(&mut self, sighting: &Sighting, moment: Moment) -> Result<(), Error> {
        let stored = self.load(&sighting.uid)?;
        let mut edits = Vec::new();
        let known = stored.as_ref().map(|it| it.account.clone());
        let Some(account) = settle(known, sighting, moment, &mut edits) else { return Ok(()) };
        let notes = notes(sighting, stored.as_ref().map(|it| it.notes.clone()));
        let stored = match stored {
            Some(stored) => stored,
            None => self.insert(sighting, notes.clone(), &account)?,
        };
        self.store(&stored, &notes, &account, edits)
    }

    fn close(&mut self, uid: &str, at: i64) -> Result<(), Error> {
        let Some(stored) = self.load(uid)? else { return Ok(()) };
        let (mut account, mut edits) = (stored.account.clone(), Vec::new());
        account.close(at, &mut edits);
        self.store(&stored, &stored.notes, &account, edits)
    }

    fn load(&self, uid: &str) -> Result<Option<Stored>, Error> {
        let query = "SELECT o.id, o.source, o.tenant, bucket, monitor, kind, type, labels,
                began, began_is_stated, closed_until, COALESCE(resource, ''),
                COALESCE(provenance, ''), COALESCE(units, 0), COALESCE(nanos, 0), COALESCE(started, 0)
            FROM objects o LEFT JOIN open_intervals ON object = o.id LEFT JOIN series s ON s.id = series
            WHERE uid = $1";
        let (mut stored, mut open) = (None, Vec::new());
        self.database.query(query, &[uid.into()], &mut |row| {
            let text = |column| row.text(column).map(str::to_owned);
            if stored.is_none() {
                stored = Some(Stored {
                    owner: Owner {
                        object: row.integer(0)?,
                        source: Source::parse(row.text(1)?)?,
                        tenant: text(2)?,
                    },
                    notes: [text(3)?, text(4)?, text(5)?, text(6)?, text(7)?],
                    account: Account {
                        began: row.integer(8)?,
                        began_is_stated: row.integer(9)? != 0,
                        closed_until: row.integer(10)?,
                        open: Vec::new(),
                    },
                });
            }
            if !row.text(12)?.is_empty() {
                open.push(Open {
                    resource: text(11)?,
                    level: row.level(12)?,
                    started: row.integer(15)?,
                });
            }
            Ok(())
        })?;
        Ok(stored.map(|it| Stored { account: Account { open, ..it.account }, ..it }))
    }

    /// Adds the object, with no interval yet.
    fn insert(
        &self,
        sighting: &Sighting,
        notes: Notes,
        account: &Account,
    ) -> Result<Stored, Error> {
        let Sighting { source, uid, tenant, name, .. } = sighting;
        let identity = [uid, source.name(), tenant, name].map(Value::Text);
        let insert = "INSERT INTO objects (bucket, monitor, kind, type, labels,
                began, began_is_stated, closed_until, uid, source, tenant, name)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let id =
            self.database.integer(insert, &[&columns(&notes, account)[..], &identity].concat())?;
        let object = id.ok_or_else(|| Error::Damaged("an object got no id".to_owned()))?;
        let owner = Owner { object, source: *source, tenant: tenant.to_string() };
        Ok(Stored { owner, notes, account: Account { open: Vec::new(), ..*account } })
    }

    fn store(
        &mut self,
        before: &Stored,
        notes: &Notes,
        account: &Account,
        edits: Vec<Edit>,
    ) -> Result<(), Error> {
        let (owner, columns_now) = (&before.owner, columns(notes, account));
        if columns_now != columns(&before.notes, &before.account) {
            let update =
                "UPDATE objects SET bucket = $1, monitor = $2, kind = $3, type = $4, labels = $5,
                began = $6, began_is_stated = $7, closed_until = $8 WHERE id = $9";
            self.database.execute(update, &[&columns_now[..], &[owner.object.into()]].concat())?;
        }
        self.intervals.replace_open(owner, &before.account.open, &account.open)?;
        for edit in edits {
            match edit {
                Edit::Erase(during) => self.intervals.erase(owner, None, &during)?,
                Edit::Add(interval) => {
                    if owner.source == Source::Buckets
                        && interval.level.provenance != Provenance::Measured
                    {
                        backfills::request(self.database, owner.object, &interval)?;
                    }
                    self.intervals.add(owner, &interval)?;
                }
            }
        }
        Ok(())
    }
}

fn columns<'a>(notes: &'a Notes, account: &Account) -> Vec<Value<'a>> {
    let times = [account.began, account.began_is_stated.into(), account.closed_until];
    notes.iter().map(|note| Value::Text(note)).chain(times.map(Value::Integer)).collect()
}

/// What a monitor said stays when it goes: an application's monitor is deleted before its pods.
fn notes(sighting: &Sighting, before: Option<Notes>) -> Notes {
    let mut notes = before.unwrap_or_else(|| ["", "", "", "", "{}"].map(str::to_owned));
    if let Some(bucket) = &sighting.bucket {
        notes[0] = storable(bucket);
    }
    if let Some(it) = &sighting.description {
        let labels = it.labels.iter().cloned().collect::<serde_json::Value>().to_string();
        notes[1..].clone_from_slice(&[
            storable(&it.monitor),
            storable(&it.kind),
            storable(&it.r#type),
            labels,
        ]);
    }
    notes
}
