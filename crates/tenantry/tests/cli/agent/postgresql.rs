//! A real PostgreSQL: a restore leaves exactly the database that was dumped, or the one that was there.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{Postgres, Process, programs, sandbox, wait};

use super::{Job, assert_failed, assert_reports};

const ENGINE: [&str; 1] = ["--engine=postgresql"];
const ORDERS: &str =
    "CREATE TABLE orders AS SELECT id, md5(id::text) AS item FROM generate_series(1, 20000) id";

fn job(postgres: &Postgres, key: &str, database: &str) -> Result<Job> {
    let job = Job::new(&format!("postgresql/{key}/dump"))?.with("PGDATABASE", database);
    let job = job.with("PGHOST", "127.0.0.1").with("PGPORT", &postgres.port.to_string());
    Ok(job.with("PGUSER", Postgres::USER).with("PGPASSWORD", Postgres::PASSWORD))
}

fn client(job: &Job, program: &str) -> Result<Command> {
    let mut command = Process::command(programs::pinned(program)?, &job.folder);
    command.envs(job.variables.iter().cloned());
    Ok(command)
}

fn run_file(job: &Job, file: &Path) -> Result<()> {
    Process::output(client(job, "psql")?.args(["--set=ON_ERROR_STOP=1", "--file"]).arg(file))
        .map(drop)
}

/// The database and its properties, as PostgreSQL's own program prints them.
fn contents(job: &Job) -> Result<String> {
    Process::output(client(job, "pg_dump")?.args(["--create", "--restrict-key=test"]))
}

fn roles(job: &Job) -> Result<String> {
    Process::output(client(job, "pg_dumpall")?.args(["--roles-only", "--restrict-key=test"]))
}

fn assert_restored(job: &Job, checksum: &str) -> Result<()> {
    let report = job.restore(checksum, &ENGINE)?;
    assert!(report["restored"].is_object(), "{}: {report}", job.key);
    Ok(())
}

#[test]
fn every_case_comes_back_as_it_was_dumped() -> Result<()> {
    let (postgres, mut cases) = (Postgres::start()?, 0);
    for folder in std::fs::read_dir(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/postgresql-restore"),
    )? {
        let (name, folder) =
            folder.map(|entry| (entry.file_name().display().to_string(), entry.path()))?;
        if !folder.is_dir() {
            continue;
        }
        postgres.create_database(&name)?;
        let job = job(&postgres, &name, &name)?;
        run_file(&job, &folder.join("before.sql"))?;
        let (checksum, before) = (job.back_up(&ENGINE)?, contents(&job)?);
        run_file(&job, &folder.join("after.sql"))?;
        assert_ne!(contents(&job)?, before, "{name}");
        assert_restored(&job, &checksum)?;
        assert_eq!(contents(&job)?, before, "{name}");
        cases += 1;
    }
    assert_eq!(cases, 13);
    assert_eq!(
        postgres.sql("postgres", "SELECT count(*) FROM pg_database")?,
        "16",
        "none is left over"
    );
    Ok(())
}

#[test]
fn a_new_server_gets_the_roles_and_every_property_of_the_database() -> Result<()> {
    const NAME: &str = "sh\"op' \\ host=x é";
    const SETUP: &str = r#"
        CREATE ROLE "o'wner" LOGIN CREATEDB NOINHERIT CONNECTION LIMIT 7 PASSWORD 'secret' VALID UNTIL '2100-01-01';
        CREATE ROLE readers; CREATE ROLE ada LOGIN;
        GRANT readers TO ada WITH ADMIN OPTION; GRANT pg_monitor TO ada WITH INHERIT false;
        ALTER ROLE ada SET search_path = "$user", "a, ""b", public;
        CREATE DATABASE :"name" OWNER "o'wner" TEMPLATE template0 LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8' CONNECTION LIMIT 50;
        COMMENT ON DATABASE :"name" IS E'two\n\\connect lines';
        REVOKE ALL ON DATABASE :"name" FROM PUBLIC;
        GRANT CONNECT ON DATABASE :"name" TO readers WITH GRANT OPTION;
        SET ROLE readers; GRANT CONNECT ON DATABASE :"name" TO ada; RESET ROLE;
        ALTER DATABASE :"name" SET search_path = '';
        ALTER DATABASE :"name" SET app.mode = 'a=b';
        ALTER ROLE ada IN DATABASE :"name" SET work_mem = '1MB';
    "#;
    let (old, new) = (Postgres::start()?, Postgres::start()?);
    let source = job(&old, "properties", NAME)?;
    let mut setup = client(&source, "psql")?;
    setup.args([
        "--dbname=postgres",
        "--set=ON_ERROR_STOP=1",
        &format!("--set=name={NAME}"),
        "--file",
    ]);
    Process::output(setup.arg(sandbox::file("setup.sql", SETUP)?))?;
    let table =
        "CREATE TABLE public.notes AS SELECT 1 AS id; GRANT SELECT ON public.notes TO readers";
    run_file(&source, &sandbox::file("table.sql", table)?)?;
    let checksum = source.back_up(&ENGINE)?;

    let target = job(&new, "properties", NAME)?;
    assert_restored(&target, &checksum)?;
    assert_eq!(contents(&target)?, contents(&source)?);
    // The superuser existed, so it keeps its own hash.
    let others = |job| {
        anyhow::Ok(
            roles(job)?
                .lines()
                .filter(|line| !line.starts_with("ALTER ROLE postgres"))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    };
    assert_eq!(others(&target)?, others(&source)?);

    new.sql("postgres", "ALTER ROLE ada PASSWORD 'changed'; REVOKE readers FROM ada")?;
    let changed = roles(&target)?;
    assert_restored(&target, &checksum)?;
    assert_eq!(roles(&target)?, changed, "roles that exist are left alone");
    assert_eq!(source.drill(&checksum, &ENGINE)?, json!({"restorable": "1 table, 1 row"}));
    Ok(())
}

#[test]
fn a_dump_that_is_cut_short_changes_nothing_and_fails_its_drill() -> Result<()> {
    let postgres = Postgres::start()?;
    assert_failed(
        &job(&postgres, "cut", "shop")?.run("backup", &ENGINE)?,
        "\"shop\" does not exist",
    );
    postgres.create_database("shop")?;
    postgres.sql("shop", &format!("{ORDERS}; CREATE ROLE later_dropped"))?;
    let job = job(&postgres, "cut", "shop")?;
    let (checksum, object) = (job.back_up(&ENGINE)?, job.object()?);
    let check = |query| job.drill(&checksum, &[ENGINE[0], "--check", query]);
    assert_eq!(
        check("SELECT max(id) = 20000 FROM orders")?,
        json!({"restorable": "1 table, 20000 rows"})
    );
    assert_reports(&check("SELECT max(id) > 20000 FROM orders")?, "checkFailed", "did not return");
    // The object is still one that the stock program reads.
    let file = sandbox::file("dump", &object)?;
    let sql = Process::output(client(&job, "pg_restore")?.arg("--file=-").arg(file))?;
    assert!(sql.contains("20000\t"));

    postgres.sql("shop", "DELETE FROM orders WHERE id > 10; DROP ROLE later_dropped")?;
    let before = (contents(&job)?, roles(&job)?);
    let trailer =
        object.windows(9).rposition(|window| window == b"tenantry-").unwrap_or_default() - 3;
    let hole = [&object[..object.len() / 2], &object[trailer..]].concat();
    for (damaged, words) in [
        (&object[..object.len() - 20], "list of roles is cut off"),
        (&hole, "pg_restore failed"),
        (&object[..object.len() / 2], "pg_restore failed"),
    ] {
        assert_failed(&job.restore(&job.replace(damaged)?, &ENGINE)?, words);
        assert_eq!((contents(&job)?, roles(&job)?), before);
    }
    assert_eq!(postgres.sql("postgres", "SELECT count(*) FROM pg_database")?, "4");
    let cut = job.replace(&object[..object.len() / 2])?;
    assert_reports(&job.drill(&cut, &ENGINE)?, "restoreFailed", "end of file");
    assert_failed(&job.with("PATH", "/usr/bin").drill(&cut, &ENGINE)?, "cannot run initdb");
    Ok(())
}

#[test]
fn a_plain_dump_replaces_a_database_that_is_in_use_and_keeps_its_properties() -> Result<()> {
    let postgres = Postgres::start()?;
    postgres.sql("postgres", ORDERS)?;
    let job = job(&postgres, "plain", "postgres")?;
    let checksum = job.back_up(&["--", "pg_dump", "--format=custom"])?;
    postgres.sql("postgres", "ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'")?;
    let before = contents(&job)?;
    postgres.sql("postgres", "DELETE FROM orders")?;

    let mut application = client(&job, "psql")?;
    application.args(["--command", "SELECT pg_sleep(600)"]);
    let mut application = Process::start("application", application)?;
    let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait::for_value("1", || postgres.sql("postgres", sleeping))?;
    assert_restored(&job, &checksum)?;
    assert_eq!(contents(&job)?, before);
    assert!(!application.until_exit()?.success());
    assert_reports(
        &job.drill(&checksum, &ENGINE)?,
        "restorable",
        "20000 rows; the dump has no roles",
    );
    Ok(())
}
