//! A ledger in a file.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::Assign;
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql};

use super::{Access, Database, Row, Value, Visitor, schema};
use crate::Error;
use crate::interval::{Amount, Sum};
use crate::total::Total;

/// In the file's header, where SQLite leaves room to say whose file it is.
const APPLICATION_ID: [u8; 4] = *b"TNRY";
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub(super) fn open(path: &Path, access: Access) -> Result<Connection, Error> {
    match (is_ledger(path)?, access) {
        (false, Access::Read) => Err(Error::Missing),
        (true, Access::Read) => open_to_read(path),
        (exists, Access::Write) => {
            // A connection that may write moves the log into the file as it closes, so one that
            // may not looks first. If it cannot tell, a crash has left something to roll back.
            let version = || schema::version(&open_to_read(path)?, schema::MIGRATIONS);
            if let Some(Err(refusal @ (Error::Foreign | Error::Newer { .. }))) =
                exists.then(version)
            {
                return Err(refusal);
            }
            connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
        }
    }
}

/// Told from the header alone: SQLite would put its own files beside somebody else's database.
/// SQLite reads it, as closing any other handle on the file would drop this process's locks.
fn is_ledger(path: &Path) -> Result<bool, Error> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Err(error) => return Err(Error::Location(error.to_string())),
        Ok(file) if file.is_dir() => return Err(Error::Location("it is a folder".to_owned())),
        Ok(file) if file.len() == 0 => return Ok(false),
        Ok(_) => {}
    }
    let file = open_immutable(path).map_err(|error| Error::Location(error.to_string()))?;
    let field = |name| file.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match field("application_id").and_then(|id| Ok((id.to_be_bytes(), field("user_version")?))) {
        Ok((APPLICATION_ID, version)) => {
            schema::check(version.into(), schema::MIGRATIONS).map(|_| true)
        }
        // Without its log, a file that is being written looks cut short. Its tables will tell.
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => Ok(true),
        _ => Err(Error::Foreign),
    }
}

/// Even a reader needs files beside the ledger. Where they are missing and cannot be made, as in an
/// archive, no operator has it open, and it is read without them.
fn open_to_read(path: &Path) -> Result<Connection, Error> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let refusal = connection
        .table_exists(None, "intervals")
        .err()
        .and_then(|error| error.sqlite_error_code());
    let has_log = ["-wal", "-journal"]
        .iter()
        .any(|suffix| Path::new(&format!("{}{suffix}", path.display())).exists());
    if has_log || !matches!(refusal, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)) {
        return Ok(connection);
    }
    open_immutable(path)
}

/// Takes no lock, and neither reads nor makes any file beside it.
fn open_immutable(path: &Path) -> Result<Connection, Error> {
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    connect(Path::new(&format!("file:{name}?immutable=1")), flags)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(64);
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_aggregate_function("exact_sum", -1, flags, ExactSum)?;
    connection.create_aggregate_function("daily_sum", 5, flags, DailySum)?;
    Ok(connection)
}

impl Database for Connection {
    fn batch(&self, sql: &str) -> Result<(), Error> {
        Ok(self.execute_batch(sql)?)
    }

    fn query(&self, sql: &str, parameters: &[Value<'_>], each: Visitor<'_>) -> Result<(), Error> {
        let mut statement = self.prepare_cached(&sql.replace('$', "?"))?;
        let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    fn begin(&self, access: Access) -> Result<(), Error> {
        self.batch(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })
    }

    fn tables(&self) -> Result<Vec<String>, Error> {
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table'";
        (self as &dyn Database).all(query, &[], |row| row.text(0).map(str::to_owned))
    }

    fn define(&self, sql: &str, version: i64) -> Result<(), Error> {
        self.pragma_update(None, "user_version", version)?;
        self.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
        let sql = sql.replace("{identity}", "INTEGER PRIMARY KEY").replace("{bytewise}", "");
        self.batch(&sql.replace("{clustered}", " WITHOUT ROWID").replace("{postgres}", "-- "))
    }

    fn sum_columns(&self, period: Option<&Range<i64>>) -> String {
        let limits = period.map(|period| format!(", {}, {}", period.start, period.end));
        format!("exact_sum(units, nanos, started, ended{})", limits.unwrap_or_default())
    }

    fn prepare_to_write(&self) -> Result<(), Error> {
        // With the log, a statement that is being read holds up no write.
        self.batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608",
        )
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(integer) => integer.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn integer(&self, column: usize) -> Result<i64, Error> {
        self.get_ref(column)?.as_i64().map_err(damaged)
    }

    fn text(&self, column: usize) -> Result<&str, Error> {
        self.get_ref(column)?.as_str().map_err(damaged)
    }

    fn sum(&self, column: usize) -> Result<Sum, Error> {
        let bytes = self.get_ref(column)?.as_blob().map_err(damaged)?;
        let [units, nanos, seconds] = bytes.as_chunks().0 else { return Err(damaged("not a sum")) };
        let [units, nanos, seconds] = [*units, *nanos, *seconds].map(u128::from_le_bytes);
        Ok(Sum { units, nanos, seconds: seconds.try_into().map_err(damaged)? })
    }
}

#[expect(clippy::needless_pass_by_value, reason = "for map_err")]
fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

/// SQLite's own sum has 64 bits, which a few terabytes for a month overflow.
struct ExactSum;

impl Aggregate<(Range<i64>, Sum), Vec<u8>> for ExactSum {
    fn init(&self, row: &mut Context<'_>) -> rusqlite::Result<(Range<i64>, Sum)> {
        let period = if row.len() > 4 { row.get(4)?..row.get(5)? } else { i64::MIN..i64::MAX };
        Ok((period, Sum::default()))
    }

    fn step(
        &self,
        row: &mut Context<'_>,
        (period, sum): &mut (Range<i64>, Sum),
    ) -> rusqlite::Result<()> {
        let integer = |argument| row.get::<i64>(argument);
        sum.add(
            Amount { units: integer(0)?, nanos: integer(1)? },
            &(integer(2)?..integer(3)?),
            period,
        );
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        state: Option<(Range<i64>, Sum)>,
    ) -> rusqlite::Result<Vec<u8>> {
        let Sum { units, nanos, seconds } = state.unwrap_or_default().1;
        Ok([units, nanos, seconds.into()].map(u128::to_le_bytes).concat())
    }
}

/// Its last argument is a period and its days, and its result a sum and each day's figure, as JSON.
struct DailySum;

type Days = (Range<i64>, Vec<Range<i64>>);

impl Aggregate<(Days, Total), String> for DailySum {
    fn init(&self, row: &mut Context<'_>) -> rusqlite::Result<(Days, Total)> {
        Ok((serde_json::from_str(&row.get::<String>(4)?).map_err(failed)?, Total::default()))
    }

    fn step(
        &self,
        row: &mut Context<'_>,
        ((period, days), total): &mut (Days, Total),
    ) -> rusqlite::Result<()> {
        let integer = |argument| row.get::<i64>(argument);
        let amount = Amount { units: integer(0)?, nanos: integer(1)? };
        total.add(amount, &(integer(2)?..integer(3)?), period, days);
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        state: Option<(Days, Total)>,
    ) -> rusqlite::Result<String> {
        let total = state.unwrap_or_default().1;
        serde_json::to_string(&(total.sum, total.daily)).map_err(failed)
    }
}

fn failed(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(error.into())
}
