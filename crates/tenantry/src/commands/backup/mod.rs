//! `tenantry backup`: take, list, verify, drill, restore and import backups.

mod access;
mod output;

use std::collections::BTreeSet;
use std::io::{Write, stderr};
use std::time::Duration;

use anyhow::{bail, ensure};
use serde_json::json;
use tenantry_backup::client::{Administrator, Client, Import, Mark, Row, Scope, Snapshot, Wait};
use tenantry_controller::{Context, Key, Writer, duration};

use self::output::{Format, Progress, confirm};
use crate::cluster_args::{ClusterArgs, block_on, parse_namespace};
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Back applications up. With --wait, exit 0 only if every backup succeeded and was verified
    Now {
        /// As KIND/NAME [default: every one that the class has a strategy for]
        #[arg(value_name = "APPLICATION")]
        applications: Vec<String>,
        /// The BackupClass
        #[arg(long, value_name = "NAME", default_value = "cozy-default")]
        class: String,
        /// Back up an application as it is, although its last restore did not succeed
        #[arg(long, requires = "applications")]
        accept_current_state: bool,
        /// Wait for the results
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        limit: Timeout,
        #[command(flatten)]
        common: Common,
    },
    /// List Backups, with what is known of their data
    List(Common),
    /// Have the operator read Backups' objects and compare their checksums
    Verify {
        /// [default: each application's newest]
        #[arg(value_name = "BACKUP")]
        backups: Vec<String>,
        #[command(flatten)]
        limit: Timeout,
        #[command(flatten)]
        common: Common,
    },
    /// Restore Backups into throwaway databases. With --wait, exit 0 only if each was restored
    Drill {
        /// [default: each application's newest]
        #[arg(value_name = "BACKUP")]
        backups: Vec<String>,
        /// Wait for the results
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        limit: Timeout,
        #[command(flatten)]
        common: Common,
    },
    /// Keep Backups from expiring
    Hold {
        /// Such as 2027-01-31T00:00:00Z [default: until they are released]
        #[arg(long, value_name = "TIME")]
        until: Option<jiff::Timestamp>,
        #[command(flatten)]
        named: Named,
    },
    /// End the hold on Backups
    Release(Named),
    /// Count suspect Backups as good
    Accept(Named),
    /// Stop Plans from making jobs
    Suspend(Named),
    /// Let suspended Plans make jobs again
    Resume(Named),
    /// Replace an application's data with a Backup's
    Restore(Restore),
    /// Make Backups again from the catalogue in the bucket, as after the loss of a cluster
    Import(ImportArgs),
    #[command(flatten)]
    Access(access::Args),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "flags")]
pub(crate) struct Restore {
    /// The Backup's name
    backup: String,
    /// Another application of the same kind, in place of the one that was backed up
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// For CNPG: replay the WAL up to this time, such as 2026-01-31T12:00:00Z, or `latest`
    #[arg(long, value_name = "TIME", value_parser = parse_recovery_time)]
    recovery_time: Option<String>,
    /// Keep no way back to the volumes that the restore deletes
    #[arg(long)]
    discard_current_data: bool,
    /// Go ahead without looking at the bucket first
    #[arg(long)]
    skip_verification: bool,
    /// Do not ask first. Only a terminal is asked
    #[arg(long, short)]
    yes: bool,
    /// Wait for the result
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    limit: Timeout,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true).args(["namespace", "all_namespaces"]))]
pub(crate) struct ImportArgs {
    /// [default: all in the catalogue]
    #[arg(value_name = "BACKUP")]
    backups: Vec<String>,
    /// Copy these Backups of another namespace, with their data
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    #[arg(requires = "backups", conflicts_with = "all_namespaces")]
    from: Option<String>,
    /// Say what would be imported, by the objects' sizes, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    store: access::Store,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Timeout {
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse_positive)]
    timeout: Duration,
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// It may be repeated, or be a list [default: the context's]
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = parse_namespace)]
    namespace: Vec<String>,
    /// Every namespace
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    let progress = Progress::default();
    let show = |rows: &[Row]| progress.show(rows);
    let waiting = |limit: &Timeout| Wait { timeout: limit.timeout, progress: &show };
    block_on(async {
        match args {
            Args::Now { applications, class, accept_current_state, wait, limit, common } => {
                let (client, scope) = common.connect().await?;
                let snapshot = Snapshot {
                    scope: &scope,
                    class,
                    applications,
                    accepts_current_state: *accept_current_state,
                };
                let rows = client.now(&snapshot, wait.then(|| waiting(limit))).await?;
                let passed_over = if applications.is_empty() {
                    Some(client.passed_over(&scope, &rows).await)
                } else {
                    None
                };
                common.format.conclude_with(&rows, passed_over.as_ref())
            }
            Args::List(common) => {
                let (client, scope) = common.connect().await?;
                common.format.list(&client.list(&scope).await?)
            }
            Args::Verify { backups, limit, common } => {
                let (client, scope) = common.connect().await?;
                common.format.conclude(&client.verify(&scope, backups, waiting(limit)).await?)
            }
            Args::Drill { backups, wait, limit, common } => {
                let (client, scope) = common.connect().await?;
                common
                    .format
                    .conclude(&client.drill(&scope, backups, wait.then(|| waiting(limit))).await?)
            }
            Args::Hold { until, named } => named.mark(Mark::Hold { until: *until }).await,
            Args::Release(named) => named.mark(Mark::Release).await,
            Args::Accept(named) => named.mark(Mark::Accept).await,
            Args::Suspend(named) => named.mark(Mark::Suspend).await,
            Args::Resume(named) => named.mark(Mark::Resume).await,
            Args::Access(args) => access::run(args).await,
            Args::Import(import) => import.run(&show).await,
            Args::Restore(restore) => restore.run(waiting(&restore.limit)).await,
        }
    })
}

fn parse_recovery_time(text: &str) -> Result<String, jiff::Error> {
    Ok(if text == "latest" {
        text.to_owned()
    } else {
        text.parse::<jiff::Timestamp>()?.to_string()
    })
}

impl Named {
    async fn mark(&self, mark: Mark) -> anyhow::Result<Outcome> {
        let (client, scope) = self.common.connect().await?;
        self.common.format.conclude(&client.mark(&scope, &self.names, mark).await?)
    }
}

impl Restore {
    async fn run(&self, wait: Wait<'_>) -> anyhow::Result<Outcome> {
        let (client, scope) = self.common.connect().await?;
        let backup = match &scope {
            Scope::Named(namespaces) if namespaces.len() == 1 => {
                Key::new(&*namespaces[0], &*self.backup)
            }
            _ => bail!("a restore is in one namespace"),
        };
        let target = client.target_of(&backup, self.to.as_deref()).await?;
        let question = format!("Replace the data of {target} in {}?", backup.namespace);
        ensure!(self.yes || confirm(&question)?, "nothing was restored");
        let options = json!({
            "restoreTimeoutSeconds": wait.timeout.as_secs().max(1),
            "recoveryTime": self.recovery_time,
            "discardCurrentData": self.discard_current_data.then_some(true),
            "skipVerification": self.skip_verification.then_some(true),
        });
        self.common
            .format
            .conclude(&client.restore(&backup, &target, &options, self.wait.then_some(wait)).await?)
    }
}

impl ImportArgs {
    async fn run(&self, progress: &dyn Fn(&[Row])) -> anyhow::Result<Outcome> {
        let from = self.from.as_deref();
        ensure!(
            !self.common.namespace.iter().any(|namespace| Some(&**namespace) == from),
            "--from must be another namespace than -n"
        );
        let (settings, (writer, scope)) = (self.store.settings()?, self.common.writer().await?);
        let bucket = self.store.bucket.as_deref();
        let administrator =
            Administrator { writer: &writer, settings: &settings, namespace: "", bucket };
        let import = Import {
            scope: &scope,
            from,
            backups: &self.backups,
            is_dry_run: self.dry_run,
            progress,
        };
        let outcome = self.common.format.conclude(&administrator.import(&import).await?);
        if self.dry_run {
            writeln!(stderr(), "This was a dry run: nothing was imported.")?;
        }
        outcome
    }
}

impl Common {
    async fn connect(&self) -> anyhow::Result<(Client, Scope)> {
        self.writer().await.map(|(writer, scope)| (Client::new(writer), scope))
    }

    async fn writer(&self) -> anyhow::Result<(Writer, Scope)> {
        let client = self.cluster.client().await?;
        let named: BTreeSet<_> = self.namespace.iter().cloned().collect();
        let scope = match (self.all_namespaces, named.is_empty()) {
            (true, _) => Scope::All,
            (false, true) => Scope::Named(vec![client.default_namespace().to_owned()]),
            (false, false) => Scope::Named(named.into_iter().collect()),
        };
        Ok((Context::new(client, false).writer, scope))
    }
}
