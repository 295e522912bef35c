//! A ledger in PostgreSQL. The client is asynchronous, so that every wait can have a deadline.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use futures::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Statement};

use super::tls::Tls;
use super::{Access, Database, Row, Value, Visitor};
use crate::Error;
use crate::interval::Sum;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const WRITE_DEADLINE: Duration = Duration::from_mins(1);
const READ_DEADLINE: Duration = Duration::from_mins(15);
/// The step to schema 2 reads every interval.
const MIGRATION_DEADLINE: Duration = Duration::from_hours(1);

/// The lock is taken before there is a table to lock, and is one for each schema. A writer that is
/// paused while it holds it is cut off by the server, or its successor would wait for ever.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT pg_advisory_xact_lock(hashtext('tenantry'), hashtext(current_schema()))";
/// Compiling a query would take longer than it saves. The memory is for a sum for each series and day.
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '64MB'";

#[derive(Clone)]
pub(super) struct Address {
    config: Config,
    tls: Tls,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        // The parser's own words quote what it refuses.
        let malformed = || {
            let why = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE?PARAMETERS, with known \
                       parameters, and with any of @ / ? # % in the password percent-encoded";
            Error::Location(why.to_owned())
        };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (tls, others) = Tls::from_query(query, |name| std::env::var(name).ok())?;
        let mut config: Config = format!("{base}?{others}").parse().map_err(|_| malformed())?;
        let lacks_host = |host: &Host| matches!(host, Host::Tcp(name) if name.is_empty());
        let hosts = config.get_hosts();
        if base.matches('@').count() > 1 || hosts.is_empty() || hosts.iter().any(lacks_host) {
            return Err(malformed());
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("tenantry");
        }
        config.ssl_mode(tls.mode());
        Ok(Self { config, tls })
    }

    pub(super) fn connect(&self, access: Access) -> Result<Connection, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Database(error.to_string()))?;
        let connecting = within(CONNECT_DEADLINE, self.config.connect(self.tls.connector()?));
        let (client, connection) = runtime.block_on(connecting)?;
        // In any other, a name that cannot be converted would stop every write.
        if !matches!(connection.parameter("server_encoding"), None | Some("UTF8" | "SQL_ASCII")) {
            return Err(Error::Location("the database's encoding must be UTF8".to_owned()));
        }
        // Its failure reaches the client as that of a query.
        runtime.spawn(connection);
        let deadline = if access == Access::Write { WRITE_DEADLINE } else { READ_DEADLINE };
        Ok(Connection { client, prepared: RefCell::default(), deadline: deadline.into(), runtime })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) if name.contains(':') => format!("[{name}]"),
            Some(Host::Tcp(name)) => name.clone(),
            _ => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(
            formatter,
            "postgres://{host}:{port}/{}",
            self.config.get_dbname().unwrap_or_default()
        )
    }
}

pub(super) struct Connection {
    client: Client,
    prepared: RefCell<HashMap<String, Statement>>,
    deadline: Cell<Duration>,
    runtime: Runtime,
}

async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Database(format!("no answer within {} s", deadline.as_secs()));
    Ok(tokio::time::timeout(deadline, work).await.map_err(late)??)
}

impl Connection {
    fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        self.runtime.block_on(within(self.deadline.get(), work))
    }

    fn with_deadline<T>(&self, deadline: Duration, work: impl FnOnce() -> T) -> T {
        let usual = self.deadline.replace(deadline);
        let result = work();
        self.deadline.set(usual);
        result
    }

    fn prepare(&self, sql: &str, parameters: &[Value<'_>]) -> Result<Statement, Error> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let type_of = |value: &Value<'_>| match value {
            Value::Integer(_) => Type::INT8,
            Value::Text(_) => Type::TEXT,
        };
        let types: Vec<_> = parameters.iter().map(type_of).collect();
        let statement = self.wait(self.client.prepare_typed(sql, &types))?;
        // One without parameters has its values in its text, and may never come again.
        if !parameters.is_empty() {
            self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        }
        Ok(statement)
    }
}

impl Database for Connection {
    fn batch(&self, sql: &str) -> Result<(), Error> {
        self.wait(self.client.batch_execute(sql))
    }

    fn query(&self, sql: &str, parameters: &[Value<'_>], each: Visitor<'_>) -> Result<(), Error> {
        let statement = self.prepare(sql, parameters)?;
        let parameters = parameters.iter().map(|value| match value {
            Value::Integer(integer) => integer as &dyn ToSql,
            Value::Text(text) => text,
        });
        let mut rows = std::pin::pin!(self.wait(self.client.query_raw(&statement, parameters))?);
        loop {
            // Most rows have arrived with the one before, and need no timer.
            let row = match rows.try_next().now_or_never() {
                Some(row) => row?,
                None => self.wait(rows.try_next())?,
            };
            let Some(row) = row else { return Ok(()) };
            each(&row)?;
        }
    }

    fn begin(&self, access: Access) -> Result<(), Error> {
        self.batch(if access == Access::Write { BEGIN_WRITE } else { BEGIN_READ })
    }

    fn tables(&self) -> Result<Vec<String>, Error> {
        // What an extension brings is nobody's data.
        let query =
            "SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = current_schema() AND relkind IN ('r', 'p')
            AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')";
        // The operator asks this before it starts, and must not wait long for a server that hangs.
        self.with_deadline(CONNECT_DEADLINE, || {
            (self as &dyn Database).all(query, &[], |row| row.text(0).map(str::to_owned))
        })
    }

    fn define(&self, sql: &str, version: i64) -> Result<(), Error> {
        let identity = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY";
        let sql = sql.replace("{identity}", identity).replace("{clustered}", "");
        self.batch(&sql.replace("{bytewise}", r#" COLLATE "C""#).replace("{postgres}", ""))?;
        if version == 2 {
            self.with_deadline(MIGRATION_DEADLINE, || self.batch(include_str!("v2-postgres.sql")))?;
        }
        Ok(())
    }

    fn is_postgres(&self) -> bool {
        true
    }

    fn skip_used_ids(&self, table: &str) -> Result<(), Error> {
        self.batch(&format!(
            "SELECT setval(pg_get_serial_sequence('{table}', 'id'), COALESCE(MAX(id), 0) + 1) FROM {table}"
        ))
    }

    fn sum_columns(&self, period: Option<&Range<i64>>) -> String {
        let seconds = match period {
            Some(Range { start, end }) => {
                format!("GREATEST(0, LEAST(ended, {end}) - GREATEST(started, {start}))")
            }
            None => "(ended - started)".to_owned(),
        };
        // An interval is under 2^31 seconds long, so these products fit a BIGINT, whose sum
        // has no limit. That is much quicker than to multiply as NUMERIC.
        format!(
            "(SUM((units >> 32) * {seconds}) * 4294967296 + SUM((units & 4294967295) * {seconds}))::text,
             SUM(nanos * {seconds})::text, SUM({seconds})::text"
        )
    }
}

impl Row for tokio_postgres::Row {
    fn integer(&self, column: usize) -> Result<i64, Error> {
        Ok(self.try_get(column)?)
    }

    fn text(&self, column: usize) -> Result<&str, Error> {
        Ok(self.try_get(column)?)
    }

    fn sum(&self, column: usize) -> Result<Sum, Error> {
        let negative = |_| Error::Damaged("an amount is negative".to_owned());
        Ok(Sum {
            units: self.text(column)?.parse().map_err(negative)?,
            nanos: self.text(column + 1)?.parse().map_err(negative)?,
            seconds: self.text(column + 2)?.parse().map_err(negative)?,
        })
    }
}
