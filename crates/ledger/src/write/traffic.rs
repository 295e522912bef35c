//! Bytes and requests, from the samples of a bucket's counters. The last sample of each is stored
//! with what it added, so nothing is counted twice, and a gap loses only what a reset in it does.

use std::collections::{BTreeMap, HashMap};

use super::intervals::{Intervals, Owner};
use crate::store::{Database, Value, storable};
use crate::{Error, Source, Traffic, TrafficQuery};

/// Counts are added up for this many seconds. Every zone's days begin at a multiple of it.
const ROW_SECONDS: i64 = 900;
/// A bucket's last requests are scraped after its claim has gone.
const LAST_SCRAPE: i64 = 60;
/// A counter that has had no sample for this long is a gateway's that has gone.
const FORGET_AFTER: i64 = 35 * 86_400;

/// Does nothing for a bucket that is counted already. A new bucket's counters began at 0.
pub(super) fn begin(
    database: &dyn Database,
    object: i64,
    since: i64,
    is_new_bucket: bool,
) -> Result<(), Error> {
    database.execute(
        "INSERT INTO traffic VALUES ($1, $2, $2, $3, $2) ON CONFLICT DO NOTHING",
        &[object, since, is_new_bucket.into()].map(Value::Integer),
    )
}

pub(super) fn due(database: &dyn Database, now: i64) -> Result<Vec<TrafficQuery>, Error> {
    let query =
        "SELECT object, tenant, bucket, counted_until FROM traffic JOIN objects ON id = object
        WHERE due <= $1 ORDER BY due LIMIT 250";
    database.all(query, &[now.into()], |row| {
        Ok(TrafficQuery {
            object: row.integer(0)?,
            tenant: row.text(1)?.to_owned(),
            bucket: row.text(2)?.to_owned(),
            counted_until: row.integer(3)?,
        })
    })
}

pub(super) fn answer(
    database: &dyn Database,
    intervals: &mut Intervals<'_>,
    query: &TrafficQuery,
    answer: Option<&Traffic>,
    due: i64,
) -> Result<(), Error> {
    let object = query.object;
    let execute = |sql: &str, numbers: &[i64]| {
        database.execute(sql, &numbers.iter().copied().map(Value::Integer).collect::<Vec<_>>())
    };
    let state = "SELECT since, has_start_values, closed_until, (SELECT COUNT(*) FROM open_intervals WHERE object = $1)
        FROM traffic JOIN objects ON id = object WHERE object = $1";
    let mut state = database.all(state, &[object.into()], |row| {
        let ended = (row.integer(3)? == 0).then_some(row.integer(2)?);
        Ok((row.integer(0)?, row.integer(1)? != 0, ended))
    })?;
    let Some((since, has_start_values, ended)) = state.pop() else { return Ok(()) };
    let is_over = match answer {
        Some(answer) => ended.is_some_and(|end| answer.until > end + LAST_SCRAPE),
        None => ended.is_some_and(|end| due > end + FORGET_AFTER),
    };
    if let Some(answer) = answer {
        let owner = Owner { object, source: Source::Buckets, tenant: query.tenant.clone() };
        let life = Life { since, ended, has_start_values };
        count(database, intervals, &owner, life, answer)?;
        let has_start_values = has_start_values || answer.first_sample.is_some();
        let update =
            "UPDATE traffic SET counted_until = $2, has_start_values = $3 WHERE object = $1";
        execute(update, &[object, answer.until.max(query.counted_until), has_start_values.into()])?;
        execute(
            "DELETE FROM counters WHERE object = $1 AND sampled < $2",
            &[object, answer.until - FORGET_AFTER],
        )?;
    }
    if is_over {
        execute("DELETE FROM counters WHERE object = $1", &[object])?;
        return execute("DELETE FROM traffic WHERE object = $1", &[object]);
    }
    execute("UPDATE traffic SET due = $2 WHERE object = $1", &[object, due])
}

#[derive(Clone, Copy)]
struct Life {
    /// When counting began.
    since: i64,
    ended: Option<i64>,
    has_start_values: bool,
}

fn count(
    database: &dyn Database,
    intervals: &mut Intervals<'_>,
    owner: &Owner,
    life: Life,
    answer: &Traffic,
) -> Result<(), Error> {
    let stored = "SELECT counter, sampled, value FROM counters WHERE object = $1";
    let stored = database.all(stored, &[owner.object.into()], |row| {
        Ok((row.text(0)?.to_owned(), (row.integer(1)?, row.integer(2)?)))
    })?;
    let stored: HashMap<_, _> = stored.into_iter().collect();
    // By resource and row: the time of the first increase, and the sum.
    let mut rows = BTreeMap::<_, (i64, i64)>::new();
    for counter in &answer.counters {
        let key = storable(&counter.key);
        let before = stored.get(&key).copied();
        let mut last = before;
        for &(at, value) in &counter.samples {
            let increase = match last {
                Some((counted, _)) if at <= counted => continue,
                Some((_, earlier)) if value >= earlier => value - earlier,
                // It was there as soon as anything was, and holds what came before the ledger.
                None if !life.has_start_values && Some(at) <= answer.first_sample => 0,
                _ => value,
            };
            last = Some((at, value));
            let is_own = at >= life.since && life.ended.is_none_or(|end| at <= end + LAST_SCRAPE);
            if increase > 0 && is_own {
                let at = life.ended.map_or(at, |end| at.min(end - 1).max(life.since));
                let (first, sum) =
                    rows.entry((counter.resource, at / ROW_SECONDS)).or_insert((at, 0));
                (*first, *sum) = (at.min(*first), sum.saturating_add(increase));
            }
        }
        // An idle counter is written once a day, so that it is not forgotten.
        let is_news = |&(at, value): &(i64, i64)| {
            before.is_none_or(|(counted, earlier)| value != earlier || at > counted + 86_400)
                || counter.samples.iter().any(|sample| Some(*sample) > before && sample.1 != value)
        };
        if let Some((at, value)) = last.filter(is_news) {
            database.execute(
                "INSERT INTO counters VALUES ($1, $2, $3, $4)
                 ON CONFLICT (object, counter) DO UPDATE SET sampled = $3, value = $4",
                &[owner.object.into(), Value::Text(&key), at.into(), value.into()],
            )?;
        }
    }
    rows.into_iter().try_for_each(|((resource, row), (at, sum))| {
        let row = row * ROW_SECONDS..(row + 1) * ROW_SECONDS;
        intervals.add_count(owner, (resource, answer.provenance), &row, at, sum)
    })
}
