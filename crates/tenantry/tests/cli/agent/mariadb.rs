//! A real MariaDB: back up, drill, destroy, restore, compare.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{MariaDb, programs};

use super::{Job, assert_failed, assert_reports};

const ENGINE: [&str; 1] = ["--engine=mariadb"];
const FILL: &str = "
    CREATE DATABASE `sh op`; USE `sh op`;
    CREATE TABLE orders (id int PRIMARY KEY, item text CHARSET utf8mb4, scan blob);
    INSERT INTO orders SELECT seq, CONCAT('größe 🛒 ', seq), UNHEX(MD5(seq)) FROM seq_1_to_3000;
    CREATE VIEW latest AS SELECT MAX(id) AS id FROM orders;
    CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n;
    CREATE TRIGGER trimmed BEFORE INSERT ON orders FOR EACH ROW SET NEW.item = TRIM(NEW.item);
    CREATE DATABASE logs; CREATE TABLE logs.`a``b` (id int)";
const CONTENTS: &str = "USE `sh op`; CHECKSUM TABLE orders; SHOW FULL TABLES; SELECT twice(id) FROM latest;
    SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = 'sh op'; SHOW TABLES IN logs";

#[test]
fn every_database_comes_back_and_a_cut_dump_changes_nothing() -> Result<()> {
    if programs::from_debian_or_skip("mariadbd").is_none() {
        return Ok(());
    }
    let server = MariaDb::start()?;
    let job = Job::new("mariadb/app/dump")?.with("MYSQL_HOST", "127.0.0.1");
    let job =
        job.with("MYSQL_TCP_PORT", &server.port.to_string()).with("MYSQL_PWD", MariaDb::PASSWORD);
    assert_failed(&job.run("backup", &ENGINE)?, "no database");
    server.sql(FILL)?;
    let (before, checksum, object) = (server.sql(CONTENTS)?, job.back_up(&ENGINE)?, job.object()?);
    let drill =
        job.drill(&checksum, &[ENGINE[0], "--check=SELECT id = 3000 FROM `sh op`.latest"])?;
    assert_eq!(drill, json!({"restorable": "2 tables, 3000 rows"}));

    server.sql("USE `sh op`; DELETE FROM orders WHERE id > 9; CREATE TABLE later (id int)")?;
    let damaged = server.sql(CONTENTS)?;
    let between_statements = object.windows(11).rposition(|window| window == b"LOCK TABLES");
    let cut = job.replace(&object[..between_statements.unwrap_or_default() - 2])?;
    assert_failed(&job.restore(&cut, &ENGINE)?, "Dump completed");
    assert_reports(&job.drill(&cut, &ENGINE)?, "restoreFailed", "Dump completed");
    assert_eq!(server.sql(CONTENTS)?, damaged);

    server.sql("DROP DATABASE logs")?;
    job.overwrite(&object)?;
    let report = job.restore(&checksum, &ENGINE)?;
    assert!(report["restored"].is_object(), "{report}");
    assert_eq!(server.sql(CONTENTS)?, before);
    Ok(())
}
