//! Real uploaders, over TLS and with their default settings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tenantry_testbed::{Postgres, Process, S3Key, SeaweedFs, programs, sandbox};

use super::Bed;
use crate::bed;

pub(super) fn check(bed: &Bed) -> Result<()> {
    bed.store.send("PUT shop-dev/a", &[], "theirs")?.ok()?;
    agent(&Uploader::new(bed, "agent")?)?;
    rclone(&Uploader::new(bed, "rclone")?)?;
    let python = programs::from_pypi("python")?;
    Uploader::new(bed, "python")?.run(&python, &["-c", include_str!("boto3_client.py")])?;
    barman(&Uploader::new(bed, "barman")?)?;
    assert_eq!(bed.stored("shop-dev/a")?.as_deref(), Some("theirs"));
    Ok(())
}

struct Uploader<'a> {
    bed: &'a Bed,
    key: S3Key,
    /// It has the file `dump`.
    folder: PathBuf,
}

impl<'a> Uploader<'a> {
    fn new(bed: &'a Bed, tenant: &str) -> Result<Self> {
        let folder = sandbox::folder(tenant)?;
        fs::write(folder.join("dump"), SeaweedFs::random_bytes(17 << 20))?;
        Ok(Self { bed, key: bed.key_of(tenant)?, folder })
    }

    fn run(&self, program: &Path, arguments: &[&str]) -> Result<String> {
        let gateway = &self.bed.gateway;
        let mut command = Process::command(program, &self.folder);
        command.args(arguments).env("AWS_CA_BUNDLE", &gateway.authority.ca).envs([
            ("AWS_ACCESS_KEY_ID", &*self.key.access_key),
            ("AWS_SECRET_ACCESS_KEY", &self.key.secret_key),
            ("AWS_ENDPOINT_URL", &gateway.tls_url),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("TENANTRY_S3_ENDPOINT", &gateway.tls_url),
            ("TENANTRY_S3_CA", &fs::read_to_string(&gateway.authority.ca)?),
            ("TENANTRY_S3_BUCKET", "backups"),
            ("PGPASSWORD", Postgres::PASSWORD),
        ]);
        Process::output(&mut command)
    }

    /// Fails unless the gateway's refusal is why `attempt` fails.
    fn assert_refused(&self, attempt: impl FnOnce() -> Result<String>) -> Result<()> {
        let denials = || self.bed.metric("denials_total", &[r#"reason="outside_prefix""#]);
        let (before, result) = (denials()?, attempt());
        assert!(result.is_err() && denials()? > before, "{result:?}");
        Ok(())
    }
}

fn agent(uploader: &Uploader<'_>) -> Result<()> {
    let binary = bed::binary().to_str().context("not UTF-8")?;
    let agent = |key: &str, arguments: &[&str]| {
        let key = format!("TENANTRY_S3_KEY={key}");
        uploader.run(Path::new("env"), &[&[&*key, binary, "agent"][..], arguments].concat())
    };
    let backup = ["backup", "--report=report", "--", "cat", "dump"];
    agent("agent/dump", &backup)?;
    let sum = uploader.run(Path::new("sha256sum"), &["dump"])?;
    let checksum = format!("--checksum=sha256:{sum:.64}");
    let restore = ["restore", "--report=report", &checksum, "--", "cmp", "-", "dump"];
    agent("agent/dump", &restore)?;
    uploader.assert_refused(|| agent("shop-dev/a", &backup))?;
    uploader.assert_refused(|| agent("shop-dev/a", &restore))
}

fn rclone(uploader: &Uploader<'_>) -> Result<()> {
    let (gateway, key) = (&uploader.bed.gateway, &uploader.key);
    let settings = format!(
        "-u AWS_CA_BUNDLE {} --s3-provider=Other --s3-upload-cutoff=6M --retries=1 --s3-endpoint={} \
         --ca-cert={} --s3-access-key-id={} --s3-secret-access-key={}",
        programs::pinned("rclone")?.display(),
        gateway.tls_url,
        gateway.authority.ca.display(),
        key.access_key,
        key.secret_key,
    );
    let rclone = |words: &str| {
        uploader
            .run(Path::new("env"), &settings.split(' ').chain(words.split(' ')).collect::<Vec<_>>())
    };
    fs::write(uploader.folder.join("small"), "small")?;
    rclone("copy . :s3:backups/rclone/files")?;
    rclone("moveto :s3:backups/rclone/files/small :s3:backups/rclone/moved")?;
    rclone("check --download --include=dump . :s3:backups/rclone/files")?;
    assert_eq!(rclone("lsf -R --files-only :s3:backups/rclone")?.lines().count(), 2);
    uploader.assert_refused(|| rclone("lsf :s3:backups"))?;
    uploader.assert_refused(|| rclone("copyto small :s3:backups/shop-dev/a"))?;
    uploader.assert_refused(|| rclone("delete :s3:backups/shop-dev"))?;
    rclone("delete :s3:backups/rclone")?;
    assert_eq!(uploader.bed.stored("rclone/moved")?, None);
    Ok(())
}

fn barman(uploader: &Uploader<'_>) -> Result<()> {
    let barman_at = |folder: &str, tool: &str, arguments: &[&str]| {
        let (program, place) = (
            programs::from_pypi(&format!("barman-cloud-{tool}"))?,
            format!("s3://backups/{folder}/"),
        );
        uploader.run(&program, &[&[&*place, "server"][..], arguments].concat())
    };
    let barman = |tool, arguments: &[&str]| barman_at("barman/pg", tool, arguments);
    let postgres = Postgres::start()?;
    let sql = |query| postgres.sql("postgres", query);
    sql("CREATE TABLE orders AS SELECT 'order 4711' AS name")?;
    let data = PathBuf::from(sql("SHOW data_directory")?);

    barman("check-wal-archive", &[])?;
    let port = postgres.port.to_string();
    let connection = ["--host=127.0.0.1", "--port", &port, "--user", Postgres::USER];
    barman("backup", &[&connection[..], &["--immediate-checkpoint", "--name=nightly"]].concat())?;
    let segment = sql("SELECT pg_walfile_name(pg_switch_wal() - 1)")?;
    let wal = data.join("pg_wal").join(&segment);
    let wal = wal.to_str().context("not UTF-8")?;
    barman("wal-archive", &[wal])?;
    assert!(barman("backup-list", &[])?.contains("nightly"));

    barman("restore", &["nightly", "restored"])?;
    barman("wal-restore", &[&segment, "segment"])?;
    let table = sql("SELECT pg_relation_filepath('orders')")?;
    let table = fs::read(uploader.folder.join("restored").join(table))?;
    assert!(String::from_utf8_lossy(&table).contains("order 4711"));
    uploader.run(Path::new("cmp"), &[wal, "segment"])?;

    uploader.assert_refused(|| barman_at("shop-dev", "backup-list", &[]))?;
    uploader.assert_refused(|| barman_at("shop-dev", "wal-archive", &[wal]))?;
    barman("backup-keep", &["nightly", "--target=standalone"])?;
    assert!(barman("backup-list", &[])?.contains("KEEP:STANDALONE"));
    barman("backup-keep", &["nightly", "--release"])?;
    barman("backup-delete", &["--backup-id=nightly"])?;
    assert!(!barman("backup-list", &[])?.contains("nightly"));
    Ok(())
}
