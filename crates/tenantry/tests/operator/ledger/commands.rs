//! `tenantry ledger` beside an operator, a migration that is killed, and psql's variables.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{
    Authority, ControlPlane, Operator, Postgres, Process, programs, sandbox, wait, workspace_root,
};

use super::{Ledger, start_pod, used};
use crate::bed;

const MARCH: &str = "--month=2026-03 --by=workload";

/// The example, in schema 1.
fn example() -> Result<Ledger> {
    let ledger = Ledger::file()?;
    std::fs::copy(workspace_root().join("examples/usage/march.db"), &ledger.0)?;
    Ok(ledger)
}

#[test]
fn a_month_is_closed_and_the_ledger_moved_while_the_operator_writes() -> Result<()> {
    let (plane, server, file) = (ControlPlane::start()?, Postgres::start()?, example()?);
    let started = start_pod(&plane.api, "default/web")?;
    let operator = file.operator(&plane, &[])?;
    let close = "ledger close --month=2026-03 --prices=prices.yaml --zone=UTC";
    let refused = file.command(close).output()?;
    assert!(
        refused.status.code() == Some(1)
            && String::from_utf8(refused.stderr)?.contains("--accept-incomplete")
    );
    let said = Process::output(&mut file.command(&format!("{close} --accept-incomplete")))?;
    let march = file.usage(MARCH)?;
    assert!(said.contains(march["digest"].as_str().unwrap_or("none")), "{said}");

    let database = Ledger(server.create_database("usage")?);
    Process::output(
        &mut file.command(&format!("ledger copy --from={} --to={}", file.0, database.0)),
    )?;
    file.until_current()?;
    assert!(!operator.process.log().contains("cannot record usage"));
    drop(operator);

    let _operator = database.operator(&plane, &[])?;
    let statement = database.until_current()?;
    assert_eq!(
        used(&statement, "pod-web")?,
        super::second(&statement["recorded"]["to"])? - started
    );
    assert_eq!(database.usage(MARCH)?, march);
    Ok(())
}

/// Kills an operator once `is_midway`. Nothing of its migration may show, and the next one's must.
fn kill_a_migration(
    ledger: &Ledger,
    version: impl Fn() -> Result<String>,
    is_midway: impl Fn() -> Result<bool>,
    release: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (plane, before) = (ControlPlane::start()?, ledger.usage(MARCH)?["rows"].take());
    let mut operator = Operator::spawn(
        bed::binary(),
        &plane.kubeconfig,
        &["--enable=meter", "--ledger", &ledger.0],
        &[],
    )?;
    wait::until("it is migrating", is_midway)?;
    operator.process.kill();
    release()?;
    assert_eq!((version()?.trim(), &ledger.usage(MARCH)?["rows"]), ("1", &before));

    let _operator = ledger.operator(&plane, &[])?;
    assert_eq!((version()?.trim(), &ledger.usage(MARCH)?["rows"]), ("2", &before));
    Ok(())
}

#[test]
fn a_migration_of_a_file_survives_a_kill() -> Result<()> {
    let ledger = example()?;
    let sql = |statements: &str| {
        let mut sqlite = Process::command(
            programs::python_prefix().join("bin/sqlite3"),
            &sandbox::folder("sqlite")?,
        );
        Process::output(sqlite.args([&ledger.0, statements]))
    };
    // The last statement of the migration spills to the log, and then never ends.
    sql("PRAGMA journal_mode = WAL; CREATE TABLE ballast (bytes BLOB);
        CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
        CREATE TRIGGER stall AFTER UPDATE OF version ON tenantry_ledger BEGIN
            INSERT INTO ballast VALUES (randomblob(20000000)); SELECT COUNT(*) FROM endless; END")?;
    let has_spilled = || Ok(std::fs::metadata(format!("{}-wal", ledger.0))?.len() > 1 << 20);
    kill_a_migration(
        &ledger,
        || sql("SELECT version FROM tenantry_ledger"),
        has_spilled,
        || sql("DROP TRIGGER stall").map(drop),
    )
}

#[test]
fn a_migration_in_postgres_survives_a_kill() -> Result<()> {
    let server = Postgres::start()?;
    let (ledger, sql) = (Ledger(server.create_database("usage")?), |statements: &str| {
        server.sql("usage", statements)
    });
    sql(&std::fs::read_to_string(workspace_root().join("crates/ledger/src/tests/version-1.sql"))?)?;
    // The last statement of the migration waits, until the server finds its client gone.
    sql("ALTER DATABASE usage SET client_connection_check_interval = 100;
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END';
        CREATE TRIGGER stall AFTER UPDATE OF version ON tenantry_ledger FOR EACH ROW EXECUTE FUNCTION stall()")?;
    let is_waiting =
        || Ok(sql("SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")? == "1");
    kill_a_migration(
        &ledger,
        || sql("SELECT version FROM tenantry_ledger"),
        is_waiting,
        || sql("DROP FUNCTION stall CASCADE").map(drop),
    )
}

#[test]
fn the_variables_of_psql_are_heeded() -> Result<()> {
    let (own, other) = (Authority::new(&[])?, Authority::new(&[])?);
    let (with_tls, without) = (Postgres::start_with(Some(&own))?, Postgres::start()?);
    let [own, other] = [&own, &other].map(|authority| authority.ca.to_string_lossy());
    let mut found = Vec::new();
    for (server, query, mode, ca) in [
        (&with_tls, "", "verify-full", &*own),
        (&with_tls, "", "verify-full", &other),
        (&with_tls, "", "require", &other),
        (&with_tls, "?sslmode=disable", "verify-full", &other),
        (&without, "", "require", ""),
    ] {
        let (url, variables) =
            (server.url("postgres") + query, [("PGSSLMODE", mode), ("PGSSLROOTCERT", ca)]);
        let said = Ledger(url.clone()).command("usage").envs(variables).output()?.stderr;
        let mut psql = Process::command(programs::pinned("psql")?, &sandbox::folder("psql")?);
        let psql_connects =
            psql.args([&url, "--command=SELECT 1"]).envs(variables).output()?.status.success();
        assert_eq!(
            String::from_utf8(said)?.contains("no ledger yet"),
            psql_connects,
            "{query} {mode}"
        );
        found.push(psql_connects);
    }
    assert_eq!(json!(found), json!([true, false, false, true, false]));
    Ok(())
}
