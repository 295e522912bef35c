//! One transaction's work: load a timeline, let `update` decide, store what differs.

use std::collections::HashSet;

use super::intervals::{Intervals, Owner};
use super::{Entry, backfills, namespaces, traffic};
use crate::interval::Provenance;
use crate::store::{Database, Value, storable};
use crate::timeline::{Edit, Observation, Open, Timeline, update};
use crate::{Error, Event, GapReason, Namespace, ObjectState, Source};

/// A change takes a moment to reach the meter, so the last second is not covered.
const WATCH_LAG: i64 = 1;

pub(super) struct Transaction<'a> {
    database: &'a dyn Database,
    intervals: Intervals<'a>,
    watched_until: [Option<i64>; Source::ALL.len()],
    /// The reasons of the gaps that have been recorded.
    pub gaps: Vec<GapReason>,
}

/// The columns `bucket`, `monitor`, `kind`, `type` and `labels`.
type Notes = [String; 5];

struct Stored {
    owner: Owner,
    notes: Notes,
    timeline: Timeline,
}

impl<'a> Transaction<'a> {
    pub(super) fn open(database: &'a dyn Database) -> Result<Self, Error> {
        let mut watched_until = [None; _];
        database.query("SELECT name, watched_until FROM sources", &[], &mut |row| {
            watched_until[row.variant::<Source>(0)? as usize] = Some(row.integer(1)?);
            Ok(())
        })?;
        Ok(Self { database, intervals: Intervals::new(database), watched_until, gaps: Vec::new() })
    }

    pub(super) fn apply(&mut self, &Entry { at, ref event, .. }: &Entry) -> Result<(), Error> {
        match event {
            Event::Applied(state) => {
                self.apply_state(state, self.observation(state.source, at, false))
            }
            Event::Deleted(uid) => self.close(uid, at),
            Event::Listed { source, after, objects } => self.list(*source, *after, objects, at),
            Event::Watching(sources) => {
                sources.iter().try_for_each(|&source| self.extend_watch(source, at - WATCH_LAG))
            }
            Event::Expected(source) => self.begin_watch(*source, at),
            Event::Retired(source) => self.retire(*source),
            Event::Namespace(namespace) => self.see_namespace(namespace, at),
            Event::Traffic { query, answer, due } => {
                traffic::answer(self.database, &mut self.intervals, query, answer.as_ref(), *due)
            }
            Event::Samples(range, spans) => {
                backfills::answer(self.database, &mut self.intervals, range, spans.as_deref(), at)
            }
        }?;
        self.intervals.flush()
    }

    fn observation(&self, source: Source, at: i64, after_gap: bool) -> Observation {
        Observation { at, watched_until: self.watched_until[source as usize], after_gap }
    }

    fn list(
        &mut self,
        source: Source,
        after: GapReason,
        objects: &[ObjectState],
        at: i64,
    ) -> Result<(), Error> {
        let (seen, name) = (self.observation(source, at, true), source.name().into());
        // What is still there after a jump of the clock begins anew.
        let goes_on = objects.iter().filter(|_| after != GapReason::ClockJumped);
        self.close_all_but(
            source,
            &goes_on.map(|object| &*object.uid).collect(),
            seen.last_seen(),
        )?;
        objects.iter().try_for_each(|object| self.apply_state(object, seen))?;

        match seen.watched_until {
            None => self.begin_watch(source, at)?,
            Some(until) if until < at => {
                let gap = [name, until.into(), at.into(), after.name().into()];
                self.database.execute("INSERT INTO gaps VALUES ($1, $2, $3, $4)", &gap)?;
                self.gaps.push(after);
            }
            Some(_) => {}
        }
        self.extend_watch(source, at)
    }

    fn close_all_but(
        &mut self,
        source: Source,
        kept: &HashSet<&str>,
        at: i64,
    ) -> Result<(), Error> {
        let mut others = Vec::new();
        let open = "SELECT uid FROM objects WHERE id IN (SELECT object FROM open_intervals) AND source = $1";
        self.database.query(open, &[source.name().into()], &mut |row| {
            others.extend(Some(row.text(0)?).filter(|uid| !kept.contains(uid)).map(str::to_owned));
            Ok(())
        })?;
        others.iter().try_for_each(|uid| self.close(uid, at))
    }

    fn see_namespace(&mut self, namespace: &Namespace, at: i64) -> Result<(), Error> {
        // Their ends come through other watches, and may be timed after the new one's creation.
        for uid in namespaces::record(self.database, namespace, at)? {
            self.change(&uid, |timeline, edits| timeline.cut_off(namespace.created, edits))?;
        }
        Ok(())
    }

    fn begin_watch(&mut self, source: Source, at: i64) -> Result<(), Error> {
        self.watched_until[source as usize].get_or_insert(at);
        let insert = "INSERT INTO sources VALUES ($1, $2, $2) ON CONFLICT DO NOTHING";
        self.database.execute(insert, &[source.name().into(), at.into()])
    }

    fn retire(&mut self, source: Source) -> Result<(), Error> {
        let Some(until) = self.watched_until[source as usize].take() else { return Ok(()) };
        self.close_all_but(source, &HashSet::new(), until)?;
        self.database.execute("DELETE FROM sources WHERE name = $1", &[source.name().into()])
    }

    /// Does nothing for a source that has not been listed.
    fn extend_watch(&mut self, source: Source, to: i64) -> Result<(), Error> {
        let Some(until) = self.watched_until[source as usize].as_mut().filter(|until| **until < to)
        else {
            return Ok(());
        };
        *until = to;
        let sql = "UPDATE sources SET watched_until = $1 WHERE name = $2";
        self.database.execute(sql, &[to.into(), source.name().into()])
    }

    fn apply_state(&mut self, state: &ObjectState, seen: Observation) -> Result<(), Error> {
        let stored = self.load(&state.uid)?;
        let mut edits = Vec::new();
        let known = stored.as_ref().map(|stored| stored.timeline.clone());
        let Some(timeline) = update(known, state, seen, &mut edits) else { return Ok(()) };
        let notes = notes(state, stored.as_ref().map(|stored| stored.notes.clone()));
        let is_new = stored.is_none();
        let stored = match stored {
            Some(stored) => stored,
            None => self.insert(state, notes.clone(), &timeline)?,
        };
        self.store(&stored, &notes, &timeline, edits)?;
        if state.source != Source::Buckets {
            return Ok(());
        }
        let since = if is_new { timeline.began } else { seen.at };
        traffic::begin(self.database, stored.owner.object, since, state.created >= since)?;
        self.intervals.flush_for(&stored.owner)?;
        for now in &timeline.open {
            let before = stored.timeline.open.iter().find(|open| open.resource == now.resource);
            if let Some(before) = before {
                backfills::request_if_dip(self.database, &stored.owner, before, now)?;
            }
        }
        Ok(())
    }

    fn close(&mut self, uid: &str, at: i64) -> Result<(), Error> {
        self.change(uid, |timeline, edits| timeline.close(at, edits))
    }

    fn change(
        &mut self,
        uid: &str,
        change: impl FnOnce(&mut Timeline, &mut Vec<Edit>),
    ) -> Result<(), Error> {
        let Some(stored) = self.load(uid)? else { return Ok(()) };
        let (mut timeline, mut edits) = (stored.timeline.clone(), Vec::new());
        change(&mut timeline, &mut edits);
        self.store(&stored, &stored.notes, &timeline, edits)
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
                        source: row.variant(1)?,
                        tenant: text(2)?,
                    },
                    notes: [text(3)?, text(4)?, text(5)?, text(6)?, text(7)?],
                    timeline: Timeline {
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
        Ok(stored.map(|stored| Stored { timeline: Timeline { open, ..stored.timeline }, ..stored }))
    }

    /// Adds the object, with no interval yet.
    fn insert(
        &self,
        state: &ObjectState,
        notes: Notes,
        timeline: &Timeline,
    ) -> Result<Stored, Error> {
        let ObjectState { source, uid, tenant, name, .. } = state;
        let identity = [uid, source.name(), tenant, name].map(Value::Text);
        let insert = "INSERT INTO objects (bucket, monitor, kind, type, labels,
                began, began_is_stated, closed_until, uid, source, tenant, name)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let id =
            self.database.integer(insert, &[&columns(&notes, timeline)[..], &identity].concat())?;
        let object = id.ok_or_else(|| Error::Damaged("an object got no id".to_owned()))?;
        let owner = Owner { object, source: *source, tenant: tenant.to_string() };
        Ok(Stored { owner, notes, timeline: Timeline { open: Vec::new(), ..*timeline } })
    }

    fn store(
        &mut self,
        before: &Stored,
        notes: &Notes,
        timeline: &Timeline,
        edits: Vec<Edit>,
    ) -> Result<(), Error> {
        let (owner, columns_now) = (&before.owner, columns(notes, timeline));
        if columns_now != columns(&before.notes, &before.timeline) {
            let update =
                "UPDATE objects SET bucket = $1, monitor = $2, kind = $3, type = $4, labels = $5,
                began = $6, began_is_stated = $7, closed_until = $8 WHERE id = $9";
            self.database.execute(update, &[&columns_now[..], &[owner.object.into()]].concat())?;
        }
        self.intervals.replace_open(owner, &before.timeline.open, &timeline.open)?;
        for edit in edits {
            match edit {
                Edit::Erase(during) => self.intervals.erase(owner, None, &during)?,
                Edit::Add(interval) => {
                    if owner.source == Source::Buckets
                        && matches!(
                            interval.level.provenance,
                            Provenance::Held | Provenance::Unknown
                        )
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

fn columns<'a>(notes: &'a Notes, timeline: &Timeline) -> Vec<Value<'a>> {
    let times = [timeline.began, timeline.began_is_stated.into(), timeline.closed_until];
    notes.iter().map(|note| Value::Text(note)).chain(times.map(Value::Integer)).collect()
}

/// What a monitor said stays when it goes: an application's monitor is deleted before its pods.
fn notes(state: &ObjectState, before: Option<Notes>) -> Notes {
    let mut notes = before.unwrap_or_else(|| ["", "", "", "", "{}"].map(str::to_owned));
    if let Some(bucket) = &state.bucket {
        notes[0] = storable(bucket);
    }
    if let Some(description) = &state.description {
        let labels = description.labels.iter().cloned().collect::<serde_json::Value>().to_string();
        notes[1..].clone_from_slice(&[
            storable(&description.monitor),
            storable(&description.kind),
            storable(&description.r#type),
            labels,
        ]);
    }
    notes
}
