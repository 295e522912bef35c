//! `tenantry agent`: what backup, restore, drill and probe Jobs run. The operator sets the variables.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tenantry_agent::keys::Recipient;
use tenantry_agent::probe::{self, Login, Target};
use tenantry_agent::{
    Compression, Database, Decoding, Drill, DrillReport, Encoding, Engine, Error, Etcd,
    EtcdOptions, Location, PartSize, Report, variables,
};
use tenantry_net::with_causes;

use crate::cluster_args::block_on;
use crate::outcome::{Outcome, print};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Stream a database's dump, or a command's output, to S3
    Backup {
        #[command(flatten)]
        object: ObjectArgs,
        /// Encrypt with age, for these public keys
        #[arg(long, env = variables::AGE_RECIPIENTS, value_name = "age1...", value_delimiter = ',')]
        recipient: Vec<Recipient>,
        /// The size of the upload's parts, of which S3 allows 10,000
        #[arg(long, env = variables::PART_MIB, value_name = "MIB", default_value_t)]
        part_mib: PartSize,
        #[command(flatten)]
        database: DatabaseArgs,
    },
    /// Check an object, then restore it into a database or stream it to a command's input
    Restore {
        /// The object's recorded checksum
        #[arg(long, env = variables::CHECKSUM, value_name = "sha256:HEX", value_parser = checksum)]
        checksum: String,
        #[command(flatten)]
        object: ObjectArgs,
        #[command(flatten)]
        database: DatabaseArgs,
    },
    /// Restore an object into a throwaway server, and count what that then holds
    Drill(DrillArgs),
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
    /// The bucket. Its keys come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN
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
pub(crate) struct ObjectArgs {
    /// The S3 server
    #[arg(long, env = variables::ENDPOINT, value_name = "URL")]
    endpoint: String,

    /// The CA that signed its certificate, if a private one
    #[arg(long, env = variables::CA, value_name = "PEM", hide_env_values = true, allow_hyphen_values = true)]
    ca: Option<String>,

    /// The object's key
    #[arg(long, env = variables::KEY)]
    key: String,

    /// How the object is compressed. To decrypt one, put its key in TENANTRY_AGE_IDENTITY
    #[arg(long, env = variables::COMPRESSION, default_value_t, value_parser = one_of::<Compression>(&["none", "zstd"]))]
    compression: Compression,

    /// Send a request again once no data has moved for this long
    #[arg(long, env = variables::STALL_SECONDS, value_name = "SECONDS", default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    stall_seconds: u32,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("database").required(true).args(["engine", "etcd", "command"]))]
pub(crate) struct DatabaseArgs {
    /// Run this database's own dump and restore programs, in place of a command
    #[arg(long, value_parser = one_of::<Engine>(&["postgresql", "mariadb", "mongodb"]))]
    engine: Option<Engine>,

    /// An etcd member's client URL, in place of a command. ETCDCTL_USER may hold NAME:PASSWORD
    #[arg(long, value_name = "URL")]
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

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("database").required(true).args(["engine", "barman", "command"]))]
pub(crate) struct DrillArgs {
    /// The object's recorded checksum
    #[arg(long, env = variables::CHECKSUM, value_name = "sha256:HEX", value_parser = checksum, required_unless_present = "barman")]
    checksum: Option<String>,

    #[command(flatten)]
    object: ObjectArgs,

    /// The database whose dump the object is. Its server and clients must be on PATH
    #[arg(long, value_parser = one_of::<Engine>(&["postgresql", "mariadb", "mongodb", "etcd"]))]
    engine: Option<Engine>,

    /// The object is the backup.info of a base backup in a barman-cloud archive
    #[arg(long)]
    barman: bool,

    /// What else must hold: an SQL query that returns true, an etcd prefix that has keys, or a
    /// MongoDB DATABASE.COLLECTION and a filter that a document matches
    #[arg(long, env = variables::DRILL_CHECK, value_name = "CHECK")]
    check: Option<String>,

    /// A command that restores its input, checks the result and prints what it found
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

fn checksum(text: &str) -> Result<String, &'static str> {
    let is_sha256 =
        |digits: &str| digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_valid = text.trim().strip_prefix("sha256:").is_some_and(is_sha256);
    is_valid.then(|| text.trim().to_owned()).ok_or("expected sha256: and 64 hexadecimal digits")
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    match args {
        Args::Backup { object, recipient, part_mib, database } => {
            let encoding =
                Encoding { compression: object.compression, recipients: recipient.clone() };
            let result = object.run(async |location| {
                tenantry_agent::backup(&database.open()?, location, &encoding, *part_mib).await
            })?;
            object.common.report_transfer(result.map(Report::Stored))
        }
        Args::Restore { checksum, object, database } => {
            let result = object.run(async |location| {
                let decoding = Decoding::from_environment(object.compression)?;
                tenantry_agent::restore(&database.open()?, location, checksum, decoding).await
            })?;
            object.common.report_transfer(result.map(Report::Restored))
        }
        Args::Drill(args) => {
            let result = args.object.run(async |location| args.drill(location).await)?;
            args.object.common.report(&DrillReport::new(&result), result.is_ok())
        }
        Args::Probe { request, common } => {
            let request = serde_json::from_str(request).context("cannot read --request")?;
            let (login, only_for) = (common.login()?, variables::read(variables::KEY_ENDPOINT)?);
            let run = probe::run(&request, login.as_ref(), only_for.as_deref());
            let findings = block_on(async { Ok(run.await) })?;
            common.report(&findings, findings.iter().all(|finding| finding.fault.is_none()))
        }
        Args::Install { folder } => {
            tenantry_agent::install(folder)
                .with_context(|| format!("cannot install into {}", folder.display()))?;
            Ok(Outcome::Fine)
        }
    }
}

impl Common {
    fn login(&self) -> Result<Option<Login>, variables::InvalidValue> {
        Login::from_environment(self.bucket.as_deref(), self.region.as_deref())
    }

    fn report_transfer(&self, result: Result<Report, Error>) -> anyhow::Result<Outcome> {
        let has_succeeded = result.is_ok();
        self.report(&result.unwrap_or_else(|error| Report::failure(&error)), has_succeeded)
    }

    fn report(
        &self,
        report: &impl serde::Serialize,
        has_succeeded: bool,
    ) -> anyhow::Result<Outcome> {
        let json = serde_json::to_string(report)?;
        if self.report.exists() {
            std::fs::write(&self.report, &json)
                .with_context(|| format!("cannot write {}", self.report.display()))?;
        }
        print(format!("{json}\n"))?;
        Ok(if has_succeeded { Outcome::Fine } else { Outcome::Failed })
    }
}

impl ObjectArgs {
    /// The outer error means that the task could not be started. The inner one is its result.
    fn run<T>(
        &self,
        task: impl AsyncFnOnce(&Location) -> Result<T, Error>,
    ) -> anyhow::Result<Result<T, Error>> {
        let location = match self.location() {
            Ok(location) => location,
            Err(error) => {
                self.common.report(&Report::failure(&error), false)?;
                return Err(error.into());
            }
        };
        let result = block_on(async { Ok(task(&location).await) })?;
        if let Err(error) = &result {
            let _ = writeln!(std::io::stderr(), "error: {}", with_causes(error));
        }
        Ok(result)
    }

    fn location(&self) -> Result<Location, Error> {
        let missing = "give --bucket, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        let login = self.common.login()?.ok_or_else(|| Error::Settings(missing.to_owned()))?;
        let ca = variables::decode("--ca", self.ca.as_ref())?;
        let (bucket, mut options) = login.at(&Target { url: self.endpoint.clone(), ca });
        options.stall_timeout = Duration::from_secs(self.stall_seconds.into());
        Ok(Location { bucket, options, key: self.key.clone() })
    }
}

impl DatabaseArgs {
    fn open(&self) -> Result<Database, Error> {
        let file = |flag, path: &Option<String>| {
            variables::decode(flag, path.as_ref()).map(|path| path.map(PathBuf::from))
        };
        Ok(match (self.engine, self.etcd.clone()) {
            (_, Some(url)) => {
                let identity =
                    file("--etcd-cert", &self.etcd_cert)?.zip(file("--etcd-key", &self.etcd_key)?);
                Database::Etcd(Etcd::new(&EtcdOptions {
                    url,
                    ca: file("--etcd-ca", &self.etcd_ca)?,
                    identity,
                })?)
            }
            (Some(Engine::PostgreSql), _) => Database::PostgreSql,
            (Some(Engine::MariaDb), _) => Database::MariaDb,
            (Some(Engine::MongoDb), _) => Database::MongoDb,
            (Some(Engine::Etcd) | None, None) => Database::Command(self.command.clone()),
        })
    }
}

impl DrillArgs {
    async fn drill(&self, location: &Location) -> Result<String, Error> {
        let check = variables::decode("--check", self.check.as_ref())?;
        let Some(checksum) = self.checksum.as_ref().filter(|_| !self.barman) else {
            return tenantry_agent::drill_barman(location, check.as_deref()).await;
        };
        let drill = self.engine.map_or_else(|| Drill::Command(self.command.clone()), Drill::Dump);
        let decoding = Decoding::from_environment(self.object.compression)?;
        tenantry_agent::drill(&drill, location, checksum, decoding, check.as_deref()).await
    }
}
