//! A real PostgreSQL, archived by the real barman-cloud as CloudNativePG's sidecar would do it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Postgres, Process, S3Key, programs};

use crate::backup::{BUCKET, Bed, now};

pub(super) struct Archive<'a> {
    bed: &'a Bed,
    postgres: Postgres,
    pub server: String,
}

impl<'a> Archive<'a> {
    pub(super) fn new(bed: &'a Bed, server: &str) -> Result<Self> {
        let postgres = Postgres::start()?;
        postgres.sql("postgres", "CREATE TABLE orders AS SELECT generate_series(1, 42) AS id")?;
        Ok(Self { bed, postgres, server: server.to_owned() })
    }

    pub(super) fn sql(&self, statements: &str) -> Result<String> {
        self.postgres.sql("postgres", statements)
    }

    /// Returns the status of CloudNativePG's Backup.
    pub(super) fn back_up(&self) -> Result<Value> {
        let port = self.postgres.port.to_string();
        self.run(
            "backup",
            &[
                "--host=127.0.0.1",
                "--port",
                &port,
                "--user",
                Postgres::USER,
                "--immediate-checkpoint",
                "--gzip",
            ],
        )?;
        let listed = self.list()?;
        let newest = listed.last().context("no backup")?;
        Ok(json!({
            "phase": "completed", "backupId": newest["backup_id"], "stoppedAt": now(), "majorVersion": 17,
            "beginWal": newest["begin_wal"], "endWal": newest["end_wal"],
        }))
    }

    pub(super) fn list(&self) -> Result<Vec<Value>> {
        let listed: Value = serde_json::from_str(&self.run("backup-list", &["--format=json"])?)?;
        Ok(items(&listed["backups_list"]).cloned().collect())
    }

    pub(super) fn ship(&self, segment: &Value) -> Result<()> {
        let file =
            PathBuf::from(self.sql("SHOW data_directory")?).join("pg_wal").join(text(segment));
        self.run("wal-archive", &["--gzip", &file.to_string_lossy()]).map(drop)
    }

    /// Closes the current segment of WAL, and archives it.
    pub(super) fn switch(&self) -> Result<()> {
        self.ship(&self.sql("SELECT pg_walfile_name(pg_switch_wal() - 1)")?.into())
    }

    fn run(&self, tool: &str, arguments: &[&str]) -> Result<String> {
        let key = S3Key::in_namespace(&self.bed.api, "pg")?;
        let mut command = Process::command(
            programs::from_pypi(&format!("barman-cloud-{tool}"))?,
            &self.bed.folder,
        );
        command.args([
            "--endpoint-url",
            &self.bed.gateway.url,
            &format!("s3://{BUCKET}/pg/db/"),
            &self.server,
        ]);
        Process::output(command.args(arguments).envs([
            ("AWS_ACCESS_KEY_ID", &*key.access_key),
            ("AWS_SECRET_ACCESS_KEY", &key.secret_key),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("PGPASSWORD", Postgres::PASSWORD),
        ]))
    }
}
