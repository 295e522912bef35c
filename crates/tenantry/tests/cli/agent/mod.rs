//! `tenantry agent`, as a Job runs it, against SeaweedFS under a private CA.

mod encoding;
mod etcd;
mod mariadb;
mod mongodb;
mod postgresql;
mod probe;
mod s3;
mod streams;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde_json::Value;
use tenantry_testbed::{Authority, Process, SeaweedFs, programs, sandbox};

/// The size of the uploads' parts here, which is the least that S3 allows.
const PART_BYTES: usize = 5 << 20;
const INTO_A_FILE: [&str; 4] = ["--", "sh", "-c", "cat >restored"];

/// One server for all of these tests, since it takes seconds to start.
fn server() -> &'static (SeaweedFs, Authority) {
    static SERVER: OnceLock<(SeaweedFs, Authority)> = OnceLock::new();
    SERVER.get_or_init(|| {
        let authority = Authority::new(&[]).expect("a CA");
        let server = SeaweedFs::start_tls(&authority, "127.0.0.1").expect("SeaweedFS starts");
        server.create_bucket("backups").expect("a bucket");
        server.write("backups/first", b"waits for the volume server").expect("a first object");
        (server, authority)
    })
}

/// One object's place, and the environment that the operator would set for it.
struct Job {
    key: String,
    folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Job {
    fn new(key: &str) -> Result<Self> {
        let (server, authority) = server();
        let job = Self::at(&server.tls_url, key)?;
        Ok(job.with("TENANTRY_S3_CA", &std::fs::read_to_string(&authority.ca)?))
    }

    fn at(endpoint: &str, key: &str) -> Result<Self> {
        let job = Self { key: key.to_owned(), folder: sandbox::folder("job")?, variables: vec![] };
        Ok(job
            .with("TENANTRY_S3_ENDPOINT", endpoint)
            .with("TENANTRY_S3_BUCKET", "backups")
            .with("TENANTRY_S3_KEY", key)
            .with("TENANTRY_S3_PART_MIB", "5")
            .with("AWS_ACCESS_KEY_ID", SeaweedFs::ACCESS_KEY)
            .with("AWS_SECRET_ACCESS_KEY", SeaweedFs::SECRET_KEY))
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn command(&self, verb: &str, arguments: &[&str]) -> Result<Command> {
        std::fs::write(self.folder.join("report"), "")?;
        let tenantry = env!("CARGO_BIN_EXE_tenantry");
        let mut command = Process::command(tenantry, &self.folder);
        if verb == "drill" && std::fs::metadata(&self.folder)?.uid() == 0 {
            // Database servers refuse to run as root.
            command = Process::command("unshare", &self.folder);
            command.args(["--map-user=65534", "--map-group=65534", tenantry]);
        }
        programs::add_to_path(&mut command)?;
        command.args(["agent", verb, "--report=report"]).args(arguments);
        command.envs(self.variables.iter().cloned());
        Ok(command)
    }

    /// The termination message, with which the exit code must agree.
    fn run(&self, verb: &str, arguments: &[&str]) -> Result<Value> {
        let output = self.command(verb, arguments)?.output()?;
        let report = self.report().with_context(|| format!("{output:?}"))?;
        let has_failed = match report.as_array() {
            Some(findings) => findings.iter().any(|finding| finding["fault"].is_string()),
            None => ["stored", "restored", "restorable"].iter().all(|word| report[word].is_null()),
        };
        assert_eq!(output.status.code(), Some(has_failed.into()), "{output:?}");
        Ok(report)
    }

    fn report(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.folder.join("report"))?)?)
    }

    /// Returns the checksum.
    fn back_up(&self, arguments: &[&str]) -> Result<String> {
        let report = self.run("backup", arguments)?;
        Ok(report["stored"]["checksum"].as_str().with_context(|| report.to_string())?.to_owned())
    }

    fn restore(&self, checksum: &str, arguments: &[&str]) -> Result<Value> {
        self.run("restore", &[&["--checksum", checksum], arguments].concat())
    }

    fn drill(&self, checksum: &str, arguments: &[&str]) -> Result<Value> {
        self.run("drill", &[&["--checksum", checksum], arguments].concat())
    }

    /// Puts this in the object's place, and returns its checksum.
    fn replace(&self, content: &[u8]) -> Result<String> {
        self.overwrite(content)?;
        checksum_of(content)
    }

    fn object(&self) -> Result<Vec<u8>> {
        server().0.read(&format!("backups/{}", self.key))
    }

    fn overwrite(&self, content: &[u8]) -> Result<()> {
        server().0.write(&format!("backups/{}", self.key), content)
    }

    fn assert_left_nothing(&self) -> Result<()> {
        let left = [server().0.keys("backups")?, server().0.unfinished("backups")?].concat();
        assert!(!left.iter().any(|key| key.starts_with(&self.key)), "{left:?}");
        Ok(())
    }
}

#[track_caller]
fn assert_failed(report: &Value, words: &str) {
    assert_reports(report, "failed", words);
}

#[track_caller]
fn assert_reports(report: &Value, outcome: &str, words: &str) {
    assert!(report[outcome].as_str().is_some_and(|message| message.contains(words)), "{report}");
}

/// By another program than the one under test.
fn checksum_of(content: &[u8]) -> Result<String> {
    let printed = Process::output(Command::new("sha256sum").arg(sandbox::file("data", content)?))?;
    Ok(format!("sha256:{printed:.64}"))
}
