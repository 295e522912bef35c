//! `psql` and PostgreSQL's other client programs, pointed at one server.

use std::path::PathBuf;

use super::globals::{self, Globals};
use crate::error::Error;
use crate::process::{self, Command};
use crate::report::counted;
use crate::throwaway::{require_true, sum_of_counts};

/// The superuser of a drill's server.
pub(crate) const SUPERUSER: &str = "postgres";

/// One count for each table that holds rows itself, so that no partition is counted twice.
const COUNT_ROWS: &str = r"
    SELECT format('SELECT count(*) FROM ONLY %I.%I', nspname, relname)
    FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND nspname !~ '^pg_' AND nspname <> 'information_schema' \gexec
";

pub(crate) enum Client {
    /// The server that `PGHOST` and libpq's other variables name.
    FromEnvironment,
    /// A drill's server, whose socket is in this folder.
    Throwaway(PathBuf),
}

impl Client {
    pub(crate) fn command(&self, program: &str, database: &str) -> Command {
        let mut command = process::command(program);
        // Unlike --dbname, the variable is never taken for a connection string.
        command.env("PGDATABASE", database).arg("--no-password");
        if let Self::Throwaway(folder) = self {
            command.env("PGHOST", folder).env("PGPORT", "5432").env("PGUSER", SUPERUSER);
            command.env_remove("PGHOSTADDR").env_remove("PGSERVICE");
            command.env("PGOPTIONS", "-c statement_timeout=0");
        }
        command
    }

    fn psql(&self, database: &str) -> Command {
        let mut psql = self.command("psql", database);
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        // A verbose error would quote the statement, with a role's password hash.
        psql.args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]);
        psql.env("PGCLIENTENCODING", "UTF8");
        psql
    }

    /// Runs statements until one fails. Returns their rows, one a line.
    pub(crate) async fn run(&self, database: &str, sql: &str) -> Result<String, Error> {
        process::output(&mut self.psql(database), sql).await
    }

    /// The JSON of [`Globals`] for the database `name`, read over a connection to `database`.
    pub(super) async fn globals_json(&self, database: &str, name: &str) -> Result<String, Error> {
        process::output(self.psql(database).arg(format!("--set=name={name}")), globals::QUERY).await
    }

    pub(super) async fn globals(&self, database: &str, name: &str) -> Result<Globals, Error> {
        serde_json::from_str(&self.globals_json(database, name).await?)
            .map_err(|cause| Error::Output { program: "psql", cause: cause.to_string() })
    }

    /// Reads every table of these databases, and says how many tables and rows there are.
    pub(crate) async fn count(&self, databases: &[&str]) -> Result<String, Error> {
        let mut counts = String::new();
        for database in databases {
            counts += &self.run(database, COUNT_ROWS).await?;
        }
        let (rows, tables) = sum_of_counts("psql", &counts)?;
        Ok(format!("{}, {}", counted(tables, "table"), counted(rows, "row")))
    }

    pub(crate) async fn check(&self, database: &str, query: Option<&str>) -> Result<(), Error> {
        let Some(query) = query else { return Ok(()) };
        require_true(self.run(database, query).await)
    }
}
