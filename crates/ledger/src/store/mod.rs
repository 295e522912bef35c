//! The little that differs between SQLite and PostgreSQL. Everything above it is written once.

mod location;
mod postgres;
pub(crate) mod schema;
mod sqlite;
mod tls;

use std::ops::Range;

pub use location::Location;

use crate::Error;
use crate::interval::{Amount, Level, Sum};

/// Longer than any resource key that Kubernetes allows, and short enough for an index.
const MAX_TEXT_CHARS: usize = 320;

/// PostgreSQL refuses a NUL and a long key, so one tenant's annotation could stop the ledger for all.
pub(crate) fn storable(text: &str) -> String {
    let without_nul = |c| if c == '\0' { char::REPLACEMENT_CHARACTER } else { c };
    text.chars().take(MAX_TEXT_CHARS).map(without_nul).collect()
}

/// Every column is one of these, and none is ever null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Integer(i64),
    Text(&'a str),
}

impl From<i64> for Value<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

pub(crate) trait Row {
    fn integer(&self, column: usize) -> Result<i64, Error>;
    fn text(&self, column: usize) -> Result<&str, Error>;
    /// What [`Database::sum_columns`] selected, from this column on.
    fn sum(&self, column: usize) -> Result<Sum, Error>;
}

/// A value that takes several columns is named by its first.
impl dyn Row + '_ {
    /// An enum that is stored by name.
    pub(crate) fn variant<T: std::str::FromStr>(&self, column: usize) -> Result<T, Error> {
        let name = self.text(column)?;
        name.parse().map_err(|_| Error::Damaged(format!("it holds the unknown name {name:?}")))
    }

    pub(crate) fn range(&self, column: usize) -> Result<Range<i64>, Error> {
        Ok(self.integer(column)?..self.integer(column + 1)?)
    }

    pub(crate) fn amount(&self, column: usize) -> Result<Amount, Error> {
        Ok(Amount { units: self.integer(column)?, nanos: self.integer(column + 1)? })
    }

    pub(crate) fn level(&self, column: usize) -> Result<Level, Error> {
        Ok(Level { provenance: self.variant(column)?, amount: self.amount(column + 1)? })
    }
}

pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<(), Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) trait Database: Send {
    /// Statements without parameters or results.
    fn batch(&self, sql: &str) -> Result<(), Error>;

    /// One statement, with the parameters `$1`, `$2`… Rows are handed over as they come.
    fn query(&self, sql: &str, parameters: &[Value<'_>], each: Visitor<'_>) -> Result<(), Error>;

    /// A reader gets one snapshot for all its queries. A writer waits for any other.
    fn begin(&self, access: Access) -> Result<(), Error>;

    /// The names of the tables.
    fn tables(&self) -> Result<Vec<String>, Error>;

    /// Runs the statements that lead to a version of the schema, in this database's dialect.
    fn define(&self, sql: &str, version: i64) -> Result<(), Error>;

    /// Aggregates that give the exact [`Sum`] of a group of intervals, or of their parts within a period.
    fn sum_columns(&self, period: Option<&Range<i64>>) -> String;

    fn is_postgres(&self) -> bool {
        false
    }

    /// Called outside any transaction, once the database is known to be a ledger.
    fn prepare_to_write(&self) -> Result<(), Error> {
        Ok(())
    }

    /// After rows were inserted with their ids: makes a table's next id a new one.
    fn skip_used_ids(&self, _table: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl dyn Database + '_ {
    pub(crate) fn execute(&self, sql: &str, parameters: &[Value<'_>]) -> Result<(), Error> {
        self.query(sql, parameters, &mut |_| Ok(()))
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        parameters: &[Value<'_>],
        mut read: impl FnMut(&dyn Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        self.query(sql, parameters, &mut |row| read(row).map(|value| rows.push(value)))?;
        Ok(rows)
    }

    /// The first column of the last row.
    pub(crate) fn integer(
        &self,
        sql: &str,
        parameters: &[Value<'_>],
    ) -> Result<Option<i64>, Error> {
        Ok(self.all(sql, parameters, |row| row.integer(0))?.pop())
    }

    pub(crate) fn has_table(&self, name: &str) -> Result<bool, Error> {
        Ok(self.tables()?.iter().any(|table| table == name))
    }

    /// Commits what `work` did, or none of it.
    pub(crate) fn transaction<T>(
        &self,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.begin(Access::Write)?;
        let result = work().and_then(|value| self.batch("COMMIT").map(|()| value));
        if result.is_err() {
            // If this fails too, closing the connection does the same.
            let _ = self.batch("ROLLBACK");
        }
        result
    }
}
