//! Where closed months are kept. What their texts hold is the billing crate's business.

use std::ops::Range;

use jiff::Timestamp;

use crate::store::{Access, Database, Value, schema};
use crate::{Error, Location, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClosedMonth {
    /// Such as `2026-03`.
    pub month: String,
    pub during: Range<i64>,
    pub zone: String,
    pub digest: String,
}

impl Snapshot {
    /// In order.
    pub fn closed_months(&self) -> Result<Vec<ClosedMonth>, Error> {
        if !self.database.has_table("closed_months")? {
            return Ok(Vec::new());
        }
        let query =
            "SELECT month, started, ended, zone, digest FROM closed_months ORDER BY started";
        self.database.all(query, &[], |row| {
            let text = |column| row.text(column).map(str::to_owned);
            Ok(ClosedMonth {
                month: text(0)?,
                during: row.range(1)?,
                zone: text(3)?,
                digest: text(4)?,
            })
        })
    }

    pub fn closed_statement(&self, month: &str) -> Result<String, Error> {
        self.text("SELECT statement FROM closed_months WHERE month = $1", &[month.into()])
    }

    pub fn closed_workloads(&self, month: &str, page: i64) -> Result<String, Error> {
        let query =
            "SELECT workloads FROM closed_workloads JOIN closed_months USING (month, attempt)
            WHERE month = $1 AND page = $2";
        self.text(query, &[month.into(), page.into()])
    }

    fn text(&self, query: &str, parameters: &[Value<'_>]) -> Result<String, Error> {
        let mut rows = self.database.all(query, parameters, |row| Ok(row.text(0)?.to_owned()))?;
        rows.pop().ok_or_else(|| Error::Damaged("a part of a closed month is missing".to_owned()))
    }
}

/// Writes a closed month in short transactions, between which the operator goes on. Until
/// [`Self::finish`], the month is open. It changes neither the schema's version nor the epoch.
pub struct Closing {
    database: Box<dyn Database>,
    attempt: i64,
    pages: i64,
}

impl Closing {
    /// To be called before the snapshot is opened that the month is read from.
    pub fn begin(location: &Location) -> Result<Self, Error> {
        drop(Snapshot::open(location)?);
        let database = location.connect(Access::Write)?;
        database.prepare_to_write()?;
        Ok(Self { database, attempt: Timestamp::now().as_microsecond(), pages: 0 })
    }

    /// Returns the page's number.
    pub fn add_workloads(&mut self, month: &str, workloads: &str) -> Result<i64, Error> {
        self.pages += 1;
        let row = [month.into(), self.attempt.into(), self.pages.into(), workloads.into()];
        self.write(|| {
            self.database.execute("INSERT INTO closed_workloads VALUES ($1, $2, $3, $4)", &row)
        })?;
        Ok(self.pages)
    }

    /// Fails unless `closed_before` months are closed: another would have changed its corrections.
    pub fn finish(
        self,
        closed: &ClosedMonth,
        statement: &str,
        closed_before: usize,
    ) -> Result<(), Error> {
        let ClosedMonth { month, during, zone, digest } = closed;
        let (month, attempt) = (Value::Text(month), Value::Integer(self.attempt));
        self.write(|| {
            let count = self.database.integer("SELECT COUNT(*) FROM closed_months", &[])?;
            if count != closed_before.try_into().ok() {
                return Err(Error::ClosedMeanwhile);
            }
            let (zone, digest) = (Value::Text(zone), Value::Text(digest));
            let row = [
                month,
                during.start.into(),
                during.end.into(),
                zone,
                digest,
                attempt,
                statement.into(),
            ];
            self.database
                .execute("INSERT INTO closed_months VALUES ($1, $2, $3, $4, $5, $6, $7)", &row)?;
            let abandoned = "DELETE FROM closed_workloads WHERE month = $1 AND attempt <> $2";
            self.database.execute(abandoned, &[month, attempt])
        })
    }

    fn write(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        self.database.transaction(|| {
            schema::version(&*self.database, schema::MIGRATIONS)?;
            self.database.batch(schema::CLOSED_MONTHS)?;
            work()
        })
    }
}
