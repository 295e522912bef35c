//! The rows of `intervals`, `open_intervals` and `series`.

use std::collections::HashMap;
use std::ops::Range;

use crate::interval::{Amount, Interval, Provenance, by_month, month_of};
use crate::store::{Database, Value};
use crate::timeline::Open;
use crate::{Error, Source};

const ROWS_PER_INSERT: usize = 500;

pub(super) struct Owner {
    pub object: i64,
    pub source: Source,
    pub tenant: String,
}

pub(super) struct Intervals<'a> {
    database: &'a dyn Database,
    /// For one transaction only: an id is void if that is rolled back.
    series: HashMap<[String; 4], i64>,
    /// Closed intervals that are not written yet, each with its object. In PostgreSQL every INSERT
    /// updates the daily sums, and each further update of a row in one transaction is slower.
    pending: Vec<(i64, String)>,
}

impl<'a> Intervals<'a> {
    pub(super) fn new(database: &'a dyn Database) -> Self {
        Self { database, series: HashMap::new(), pending: Vec::new() }
    }

    /// Writes the closed intervals that were added. Until then no query sees them.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let rows: Vec<_> = self.pending.drain(..).map(|(_, row)| row).collect();
        self.database.batch(&format!("INSERT INTO intervals VALUES {}", rows.join(",")))
    }

    /// Lets a query see all closed intervals of one object.
    pub(super) fn flush_for(&mut self, owner: &Owner) -> Result<(), Error> {
        let is_pending = self.pending.iter().any(|(object, _)| *object == owner.object);
        if is_pending { self.flush() } else { Ok(()) }
    }

    pub(super) fn replace_open(
        &mut self,
        owner: &Owner,
        before: &[Open],
        now: &[Open],
    ) -> Result<(), Error> {
        for open in before.iter().filter(|open| !now.contains(open)) {
            let key = [owner.object, self.series(owner, &open.resource, open.level.provenance)?];
            let delete = "DELETE FROM open_intervals WHERE object = $1 AND series = $2";
            self.database.execute(delete, &key.map(Value::Integer))?;
        }
        for Open { resource, level, started } in now.iter().filter(|open| !before.contains(open)) {
            let series = self.series(owner, resource, level.provenance)?;
            let row = [owner.object, series, *started, level.amount.units, level.amount.nanos];
            let insert = "INSERT INTO open_intervals VALUES ($1, $2, $3, $4, $5)";
            self.database.execute(insert, &row.map(Value::Integer))?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, owner: &Owner, interval: &Interval) -> Result<(), Error> {
        let series = self.series(owner, &interval.resource, interval.level.provenance)?;
        self.insert(series, owner.object, interval.during.clone(), interval.level.amount)
    }

    /// Adds to the count that is stored within `row`, or else stores a new one at `at`.
    pub(super) fn add_count(
        &mut self,
        owner: &Owner,
        (resource, provenance): (&str, Provenance),
        row: &Range<i64>,
        at: i64,
        count: i64,
    ) -> Result<(), Error> {
        let series = self.series(owner, resource, provenance)?;
        self.flush_for(owner)?;
        // A sum that overflows would stop the ledger for all.
        let update = "UPDATE intervals SET units = CASE WHEN units > $7 - $6 THEN $7 ELSE units + $6 END
            WHERE month = $1 AND series = $2 AND object = $3 AND started >= $4 AND started < $5 RETURNING started";
        let values = [month_of(at), series, owner.object, row.start, row.end, count, i64::MAX];
        match self.database.integer(update, &values.map(Value::Integer))? {
            Some(_) => Ok(()),
            None => {
                self.insert(series, owner.object, at..at + 1, Amount { units: count, nanos: 0 })
            }
        }
    }

    /// Takes a range out of an object's closed intervals: those of one resource, or of all.
    pub(super) fn erase(
        &mut self,
        owner: &Owner,
        resource: Option<&str>,
        during: &Range<i64>,
    ) -> Result<(), Error> {
        self.flush_for(owner)?;
        let of_owner =
            "SELECT id FROM series WHERE tenant = $1 AND source = $2 AND $3 IN ('', resource)";
        let key = [&owner.tenant, owner.source.name(), resource.unwrap_or("")].map(Value::Text);
        let delete = "DELETE FROM intervals
            WHERE month = $1 AND series = $2 AND object = $3 AND started < $4 AND ended > $5
            RETURNING started, ended, units, nanos";
        for series in self.database.all(of_owner, &key, |row| row.integer(0))? {
            for (month, cut) in by_month(during.clone()) {
                let place = [month, series, owner.object, cut.end, cut.start].map(Value::Integer);
                let removed =
                    self.database.all(delete, &place, |row| Ok((row.range(0)?, row.amount(2)?)))?;
                for (was, amount) in removed {
                    self.insert(series, owner.object, was.start..cut.start, amount)?;
                    self.insert(series, owner.object, cut.end..was.end, amount)?;
                }
            }
        }
        Ok(())
    }

    fn insert(
        &mut self,
        series: i64,
        object: i64,
        during: Range<i64>,
        amount: Amount,
    ) -> Result<(), Error> {
        let Amount { units, nanos } = amount;
        for (month, Range { start, end }) in by_month(during) {
            let row = format!("({month},{series},{object},{start},{end},{units},{nanos})");
            self.pending.push((object, row));
        }
        if self.pending.len() < ROWS_PER_INSERT { Ok(()) } else { self.flush() }
    }

    fn series(
        &mut self,
        owner: &Owner,
        resource: &str,
        provenance: Provenance,
    ) -> Result<i64, Error> {
        let names = [&owner.tenant, resource, owner.source.name(), provenance.into()];
        let (key, values) = (names.map(str::to_owned), names.map(Value::Text));
        if let Some(&id) = self.series.get(&key) {
            return Ok(id);
        }
        let find = "SELECT id FROM series
            WHERE tenant = $1 AND resource = $2 AND source = $3 AND provenance = $4";
        let insert = "INSERT INTO series (tenant, resource, source, provenance)
            VALUES ($1, $2, $3, $4) RETURNING id";
        for statement in [find, insert] {
            if let Some(id) = self.database.integer(statement, &values)? {
                self.series.insert(key, id);
                return Ok(id);
            }
        }
        Err(Error::Damaged("a series got no id".to_owned()))
    }
}
