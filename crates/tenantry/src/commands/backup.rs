//! `tenantry backup`: take, list, verify and restore backups.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{IsTerminal, Write, stderr, stdin};
use std::time::Duration;

use anyhow::{bail, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::json;
use tenantry_backup::client::{Client, Listed, Row, Scope, Snapshot, State, Wait};
use tenantry_controller::{Context, Key, duration};

use crate::cluster_args::{ClusterArgs, block_on, parse_namespace};
use crate::outcome::{Outcome, print};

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
    /// Replace an application's data with a Backup's
    Restore(Restore),
}

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The Backup's name
    backup: String,
    /// Another application of the same kind, in place of the one that was backed up
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// For CNPG: replay the WAL up to this time, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    recovery_time: Option<jiff::Timestamp>,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    let progress = Progress::default();
    let show = |rows: &[Row]| progress.show(rows);
    let waiting = |limit: &Timeout| Wait { timeout: limit.timeout, progress: &show };
    block_on(async {
        match args {
            Args::Now { applications, class, wait, limit, common } => {
                let (client, scope) = common.connect().await?;
                let snapshot = Snapshot { scope: &scope, class, applications };
                common.conclude(&client.now(&snapshot, wait.then(|| waiting(limit))).await?)
            }
            Args::List(common) => {
                let (client, scope) = common.connect().await?;
                common.list(&client.list(&scope).await?)
            }
            Args::Verify { backups, limit, common } => {
                let (client, scope) = common.connect().await?;
                common.conclude(&client.verify(&scope, backups, waiting(limit)).await?)
            }
            Args::Restore(restore) => restore.run(waiting(&restore.limit)).await,
        }
    })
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
        if !self.yes && stdin().is_terminal() {
            let what = printable(&format!("{target} in {}", backup.namespace));
            write!(stderr(), "Replace the data of {what}? [y/N] ")?;
            let answer = stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was restored");
        }
        let options = json!({
            "restoreTimeoutSeconds": wait.timeout.as_secs().max(1),
            "recoveryTime": self.recovery_time,
            "skipVerification": self.skip_verification.then_some(true),
        });
        self.common
            .conclude(&client.restore(&backup, &target, &options, self.wait.then_some(wait)).await?)
    }
}

impl Common {
    async fn connect(&self) -> anyhow::Result<(Client, Scope)> {
        let client = self.cluster.client().await?;
        let named: BTreeSet<_> = self.namespace.iter().cloned().collect();
        let scope = match (self.all_namespaces, named.is_empty()) {
            (true, _) => Scope::All,
            (false, true) => Scope::Named(vec![client.default_namespace().to_owned()]),
            (false, false) => Scope::Named(named.into_iter().collect()),
        };
        Ok((Client::new(Context::new(client, false).writer), scope))
    }

    fn list(&self, backups: &[Listed]) -> anyhow::Result<Outcome> {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let cells = |backup: &Listed| {
            let verdict =
                backup.verified.map_or("unknown", |holds| if holds { "yes" } else { "NO" });
            [
                backup.namespace.clone(),
                backup.application.clone(),
                backup.name.clone(),
                or_dash(backup.taken_at.map(|time| time.to_string())),
                or_dash(backup.size_bytes.map(|size| HumanBytes(size).to_string())),
                or_dash(backup.phase.clone()),
                backup
                    .reason
                    .as_ref()
                    .map_or(verdict.to_owned(), |reason| format!("{verdict} ({reason})")),
            ]
        };
        let titles = ["NAMESPACE", "APPLICATION", "NAME", "TAKEN", "SIZE", "PHASE", "VERIFIED"];
        match self.format {
            Format::Json => print(format!("{:#}\n", json!({"backups": backups})))?,
            Format::Text if backups.is_empty() => writeln!(stderr(), "There are no Backups.")?,
            Format::Text => print(table(titles, backups.iter().map(cells)))?,
        }
        Ok(Outcome::Fine)
    }

    fn conclude(&self, rows: &[Row]) -> anyhow::Result<Outcome> {
        let bad: Vec<_> = rows
            .iter()
            .filter(|row| matches!(row.state, State::Failed | State::Unverified))
            .collect();
        if self.format == Format::Json {
            print(format!("{:#}\n", json!({"results": rows})))?;
        } else {
            let cells = |row: &Row| {
                [row.namespace.clone(), row.application.clone(), row.name.clone(), verdict(row)]
            };
            let mut lines =
                vec![table(["NAMESPACE", "APPLICATION", "NAME", "RESULT"], rows.iter().map(cells))];
            lines.extend(
                (!bad.is_empty())
                    .then(|| format!("\n{} of {} did not pass:\n", bad.len(), rows.len())),
            );
            let cause = |row: &&Row| {
                printable(&format!("  {} {}: {}", row.namespace, row.application, row.message))
                    + "\n"
            };
            print(lines.into_iter().chain(bad.iter().map(cause)).collect::<String>())?;
        }
        Ok(if bad.is_empty() { Outcome::Fine } else { Outcome::Failed })
    }
}

fn verdict(row: &Row) -> String {
    match row.state {
        State::Pending => "requested".to_owned(),
        State::Restored => "restored".to_owned(),
        State::Verified => format!("verified ({})", row.reason),
        State::Unverified => format!("UNVERIFIED ({})", row.reason),
        State::Failed => format!("FAILED ({})", row.reason),
    }
}

/// Tenants write much of what is shown, and must not be able to send control codes to the terminal.
fn printable(text: &str) -> String {
    tenantry_manifests::visible(text).into_owned()
}

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [titles.map(str::to_owned)]
        .into_iter()
        .chain(rows.map(|row| row.map(|cell| printable(&cell))))
        .collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A bar on a terminal; elsewhere, a line for each change.
#[derive(Default)]
struct Progress {
    bar: RefCell<Option<ProgressBar>>,
    shown: RefCell<Vec<Row>>,
}

impl Progress {
    fn show(&self, rows: &[Row]) {
        let describe = |row: &Row| {
            printable(&format!("{} {}: {}", row.namespace, row.application, row.message))
        };
        let before = self.shown.replace(rows.to_vec());
        if !stderr().is_terminal() {
            let changed =
                rows.iter().enumerate().filter(|(index, row)| before.get(*index) != Some(row));
            changed.for_each(|(_, row)| drop(writeln!(stderr(), "{}", describe(row))));
            return;
        }
        let mut bar = self.bar.borrow_mut();
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {elapsed} {wide_msg}");
            ProgressBar::new(rows.len() as u64)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_position(rows.iter().filter(|row| row.state != State::Pending).count() as u64);
        match rows.iter().find(|row| row.state == State::Pending) {
            Some(row) => bar.set_message(describe(row)),
            None => bar.finish_and_clear(),
        }
    }
}
