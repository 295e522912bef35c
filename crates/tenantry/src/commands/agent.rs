//! `tenantry agent`: what a tenant's Job runs. The operator sets the variables.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use secrecy::SecretString;
use tenantry_agent::{Database, Error, Etcd, EtcdOptions, Report, probe, variables};
use tenantry_net::s3::Bucket;
use tenantry_net::with_causes;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster_args::block_on;
use crate::outcome::{Outcome, print};

/// Where Debian and its derivatives keep the public CAs.
const PUBLIC_CAS: &str = "/etc/ssl/certs/ca-certificates.crt";
/// The kubelet keeps 4096 bytes of a termination message, and JSON may take six for a character.
const LONGEST_FAILURE: usize = 600;

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Stream a command's output, or an etcd snapshot, to S3
    Backup(Transfer),
    /// Check an object, then stream it to a command's input or into etcd
    Restore {
        /// The object's recorded checksum
        #[arg(long, env = variables::CHECKSUM, value_name = "sha256:HEX", value_parser = checksum)]
        checksum: String,
        #[command(flatten)]
        transfer: Transfer,
    },
    /// Try endpoints step by step: DNS, TCP, TLS, credentials, write, read, delete
    Probe {
        /// What to try, as JSON
        #[arg(long, env = variables::PROBE, value_name = "JSON", hide_env_values = true)]
        request: String,
        #[command(flatten)]
        common: Common,
    },
    /// Copy this program and the public CAs into a folder, for a container whose image lacks them
    Install { folder: PathBuf },
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// The bucket. Its keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(long, env = variables::BUCKET, value_name = "NAME")]
    bucket: Option<String>,

    /// The bucket's region [default: us-east-1]
    #[arg(long, env = variables::REGION, value_name = "NAME")]
    region: Option<String>,

    /// Also write the result to this file, if it exists
    #[arg(long, value_name = "FILE", default_value = "/dev/termination-log")]
    report: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Transfer {
    /// The S3 server
    #[arg(long, env = variables::ENDPOINT, value_name = "URL")]
    endpoint: String,

    /// The CA that signed its certificate, if a private one
    #[arg(long, env = variables::CA, value_name = "PEM", hide_env_values = true, allow_hyphen_values = true)]
    ca: Option<String>,

    /// The object's key
    #[arg(long, env = variables::KEY)]
    key: String,

    #[command(flatten)]
    common: Common,

    /// An etcd member's client URL, in place of a command. ETCDCTL_USER may hold NAME:PASSWORD
    #[arg(
        long,
        value_name = "URL",
        conflicts_with = "command",
        required_unless_present = "command"
    )]
    etcd: Option<String>,

    /// The CA that signed etcd's certificate
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<String>,

    /// A client certificate for etcd
    #[arg(long, value_name = "FILE", requires = "etcd", requires = "etcd_key")]
    etcd_cert: Option<String>,

    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<String>,

    /// The command and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    match args {
        Args::Backup(transfer) => transfer.run(None),
        Args::Restore { checksum, transfer } => transfer.run(Some(checksum)),
        Args::Probe { request, common } => {
            let request = serde_json::from_str(request).context("cannot read --request")?;
            let findings =
                block_on(async { Ok(probe::run(&request, common.login().as_ref()).await) })?;
            common.report(&serde_json::to_string(&findings)?)?;
            let has_passed = findings.iter().all(|it| it.fault.is_none());
            Ok(if has_passed { Outcome::Fine } else { Outcome::Failed })
        }
        Args::Install { folder } => {
            let copy = |from: &Path, name: &str| {
                let to = folder.join(name);
                std::fs::copy(from, &to).with_context(|| format!("cannot write {}", to.display()))
            };
            copy(&std::env::current_exe()?, "tenantry")?;
            if Path::new(PUBLIC_CAS).is_file() {
                copy(Path::new(PUBLIC_CAS), "ca-certificates.crt")?;
            }
            Ok(Outcome::Fine)
        }
    }
}

fn checksum(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().strip_prefix("sha256:");
    let is_whole =
        digits.is_some_and(|it| it.len() == 64 && it.bytes().all(|b| b.is_ascii_hexdigit()));
    is_whole.then(|| text.trim().to_owned()).ok_or("expected sha256: and 64 hexadecimal digits")
}

/// Blanks around a value are dropped: a Secret made from a file ends in a newline.
fn variable(name: &str) -> Option<String> {
    filled(std::env::var(name).ok().as_deref())
}

fn filled(text: Option<&str>) -> Option<String> {
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    text.map(|text| text.trim_matches(is_blank)).filter(|text| !text.is_empty()).map(str::to_owned)
}

impl Common {
    fn login(&self) -> Option<probe::Login> {
        Some(probe::Login {
            bucket: filled(self.bucket.as_deref())?,
            region: filled(self.region.as_deref()),
            access_key: variable(variables::ACCESS_KEY)?.into(),
            secret_key: variable(variables::SECRET_KEY)?.into(),
        })
    }

    fn report(&self, json: &str) -> anyhow::Result<()> {
        if self.report.exists() {
            std::fs::write(&self.report, json)
                .with_context(|| format!("cannot write {}", self.report.display()))?;
        }
        print(format!("{json}\n"))
    }
}

impl Transfer {
    fn run(&self, restore: Option<&str>) -> anyhow::Result<Outcome> {
        let Some(probe::Login { bucket: name, region, access_key, secret_key }) =
            self.common.login()
        else {
            let lack = "give --bucket, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            self.common.report(&serde_json::to_string(&Report::Failed(lack.to_owned()))?)?;
            anyhow::bail!(lack);
        };
        let (endpoint, ca) = (self.endpoint.clone(), filled(self.ca.as_deref()));
        let bucket = Bucket { endpoint, ca, name, region, access_key, secret_key };
        let result = block_on(async {
            // As a container's first process, it would otherwise ignore these.
            let (mut terminate, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let stop = async {
                tokio::select! { _ = terminate.recv() => {} _ = interrupt.recv() => {} }
            };
            Ok(self.transfer(&bucket, restore, stop).await)
        })?;
        let (report, outcome) = match result {
            Ok(report) => (report, Outcome::Fine),
            Err(error) => {
                let _ = writeln!(std::io::stderr(), "error: {}", with_causes(&error));
                (
                    Report::Failed(error.to_string().chars().take(LONGEST_FAILURE).collect()),
                    Outcome::Failed,
                )
            }
        };
        self.common.report(&serde_json::to_string(&report)?)?;
        Ok(outcome)
    }

    async fn transfer(
        &self,
        bucket: &Bucket,
        restore: Option<&str>,
        stop: impl Future<Output = ()>,
    ) -> Result<Report, Error> {
        let mut stop = std::pin::pin!(stop);
        let database = self.database()?;
        let store = tokio::select! {
            store = tenantry_agent::connect(bucket, &self.key) => store?,
            () = &mut stop => return Err(Error::Stopped),
        };
        let Some(checksum) = restore else {
            return tenantry_agent::backup(&database, &store, &self.key, stop)
                .await
                .map(Report::Stored);
        };
        tokio::select! {
            done = tenantry_agent::restore(&database, &store, &self.key, checksum) => done.map(Report::Restored),
            () = stop => Err(Error::Stopped),
        }
    }

    fn database(&self) -> Result<Database, Error> {
        let Some(url) = self.etcd.clone() else {
            return Ok(Database::Command(self.command.clone()));
        };
        let login = variable("ETCDCTL_USER").map(|login| {
            let (user, password) = login.split_once(':').unwrap_or((&login, ""));
            (user.to_owned(), SecretString::from(password))
        });
        // A strategy cannot leave a flag out, but it can leave it empty.
        let file = |flag: &Option<String>| filled(flag.as_deref()).map(PathBuf::from);
        let identity = file(&self.etcd_cert).zip(file(&self.etcd_key));
        Etcd::new(EtcdOptions { url, ca: file(&self.etcd_ca), identity, login }).map(Database::Etcd)
    }
}
