//! The ranges that wait for samples. The list is in the ledger, so it outlasts a restart.

use std::ops::Range;

use super::intervals::{Intervals, Owner};
use crate::interval::{BILLION, Interval, Level, Provenance, month_of};
use crate::store::{Database, Value};
use crate::timeline::Open;
use crate::{Backfill, Error, SizeSpan, Source};

/// Seconds, times 4 with each attempt.
const FIRST_WAIT: i64 = 2;
const MAX_WAIT: i64 = 6 * 3600;
/// A scraper that was cut off delivers late, so an answer with holes is asked again for 3 hours.
const MAX_ANSWERS: i64 = 7;
/// A store that does not answer is asked for 3 days.
const MAX_ATTEMPTS: i64 = 19;

/// A rise of under one part in this many is not looked into.
const LEAST_RISE: i64 = 100;
const LONGEST_DIP: i64 = 35 * 86_400;

pub(super) fn request(
    database: &dyn Database,
    object: i64,
    interval: &Interval,
) -> Result<(), Error> {
    let Interval { resource, level, during } = interval;
    insert(database, object, resource, during, [level.is_positive(), false])
}

/// If a size has risen to where it was before a fall, samples must show whether uploads explain it.
pub(super) fn request_if_dip(
    database: &dyn Database,
    owner: &Owner,
    before: &Open,
    now: &Open,
) -> Result<(), Error> {
    let (low, high) = (before.level.amount.units, now.level.amount.units);
    let is_measured = |open: &Open| open.level.provenance == Provenance::Measured;
    if !is_measured(now) || before.level == Level::UNKNOWN || high - low <= high / LEAST_RISE {
        return Ok(());
    }
    let last_high = "SELECT COALESCE(MAX(ended), 0) FROM intervals
        WHERE month = $1 AND object = $2 AND units >= $3
        AND series IN (SELECT id FROM series WHERE tenant = $4 AND resource = $5)";
    let earliest = now.started - LONGEST_DIP;
    for month in (month_of(earliest)..=month_of(now.started)).rev() {
        let numbers = [month, owner.object, low.midpoint(high) + 1].map(Value::Integer);
        let names = [&owner.tenant, &now.resource].map(|name| Value::Text(name));
        let fell = database.integer(last_high, &[&numbers[..], &names].concat())?;
        if let Some(fell) = fell.filter(|&fell| fell > earliest) {
            // A second earlier, as a range that was held from the fall on has the same key.
            return insert(
                database,
                owner.object,
                &now.resource,
                &(fell - 1..now.started),
                [true, true],
            );
        }
    }
    Ok(())
}

fn insert(
    database: &dyn Database,
    object: i64,
    resource: &str,
    during: &Range<i64>,
    [held_data, is_dip]: [bool; 2],
) -> Result<(), Error> {
    let numbers = [
        object,
        during.start,
        during.end,
        held_data.into(),
        during.end + FIRST_WAIT,
        is_dip.into(),
    ];
    database.execute(
        "INSERT INTO backfills VALUES ($1, $7, $2, $3, $4, 0, $5, $6) ON CONFLICT DO NOTHING",
        &[&numbers.map(Value::Integer)[..], &[Value::Text(resource)]].concat(),
    )
}

pub(super) fn due(database: &dyn Database, now: i64) -> Result<Vec<Backfill>, Error> {
    let query =
        "SELECT object, attempts, tenant, bucket, resource, started, ended, held_data, is_dip
        FROM backfills JOIN objects ON id = object WHERE due <= $1 ORDER BY due LIMIT 50";
    database.all(query, &[now.into()], |row| {
        Ok(Backfill {
            object: row.integer(0)?,
            attempts: row.integer(1)?,
            tenant: row.text(2)?.to_owned(),
            bucket: row.text(3)?.to_owned(),
            resource: row.text(4)?.to_owned(),
            during: row.range(5)?,
            held_data: row.integer(7)? != 0,
            is_dip: row.integer(8)? != 0,
        })
    })
}

/// Replaces what the spans cover, and leaves the rest of the range as it was.
pub(super) fn answer(
    database: &dyn Database,
    intervals: &mut Intervals<'_>,
    range: &Backfill,
    spans: Option<&[SizeSpan]>,
    now: i64,
) -> Result<(), Error> {
    let Backfill { object, attempts, ref resource, ref during, .. } = *range;
    let key = [object.into(), Value::Text(resource), during.start.into(), attempts.into()];
    let row = "object = $1 AND resource = $2 AND started = $3 AND attempts = $4";
    if database.integer(&format!("SELECT object FROM backfills WHERE {row}"), &key)?.is_none() {
        return Ok(());
    }

    let owner = Owner { object, source: Source::Buckets, tenant: range.tenant.clone() };
    let mut unfilled = during.end - during.start;
    let within = |start: i64, end: i64| start.max(during.start)..end.min(during.end);
    for run in spans.unwrap_or_default().chunk_by(|a, b| a.during.end == b.during.start) {
        let covered = within(run[0].during.start, run[run.len() - 1].during.end);
        unfilled -= (covered.end - covered.start).max(0);
        intervals.erase(&owner, Some(resource), &covered)?;
        for SizeSpan { during, bytes, provenance } in run {
            let level = Level::new(*provenance, i128::from(*bytes) * i128::from(BILLION));
            let during = within(during.start, during.end);
            intervals.add(&owner, &Interval { resource: resource.clone(), level, during })?;
        }
    }

    if range.is_dip && spans.is_some_and(|spans| !spans.is_empty()) {
        // An answer for a part of the dip would not see that the size came back.
        let parts = "DELETE FROM backfills WHERE object = $1 AND resource = $2 AND started > $3 AND ended <= $4 AND is_dip = 0";
        database.execute(parts, &[&key[..3], &[during.end.into()]].concat())?;
    }
    let is_done = unfilled <= 0 || (range.is_dip && spans.is_some());
    if is_done || attempts + 1 >= if spans.is_some() { MAX_ANSWERS } else { MAX_ATTEMPTS } {
        return database.execute(&format!("DELETE FROM backfills WHERE {row}"), &key);
    }
    let due = now + (FIRST_WAIT << (2 * (attempts + 1))).min(MAX_WAIT);
    let later = format!("UPDATE backfills SET attempts = attempts + 1, due = $5 WHERE {row}");
    database.execute(&later, &[&key[..], &[due.into()]].concat())
}
