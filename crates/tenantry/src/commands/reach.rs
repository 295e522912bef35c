use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use serde_json::{Value, json};
use tenantry_paths::Snapshot;
use tenantry_reach::{Cluster, Expectations, PortChoice, Resource, Source, Target, Verdict};

use crate::cluster_args::{ClusterArgs, block_on};
use crate::network_args::NetworkArgs;
use crate::outcome::{Outcome, print, tell};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 allow, 1 deny, 3 depends, 2 could not run. With --expect, 1 if a row does not hold.

Examples:
  tenantry reach tenant-a svc/storage/s3 -f manifests/
  tenantry reach tenant-a/backup https://s3.example.org --cluster --fix
  helm template . | tenantry reach --all -f - --format mermaid")]
pub(crate) struct Args {
    /// NAMESPACE/NAME of a pod or workload, a namespace (a new pod in it), or an IP address
    #[arg(required_unless_present = "mode")]
    from: Option<String>,
    /// NAMESPACE/NAME, svc/NAMESPACE/NAME, an IP address, a host name or a URL
    #[arg(required_unless_present = "mode")]
    to: Option<String>,
    // What a shell's `-f *.yaml` leaves after the first file. With a mode, so are FROM and TO.
    #[arg(hide = true, requires = "paths")]
    more_paths: Vec<PathBuf>,
    /// The port that the client dials; needed unless TO has just one
    #[arg(long, value_name = "N[/PROTOCOL]", conflicts_with = "mode")]
    port: Option<PortChoice>,
    /// Print the narrowest policy that opens the path
    #[arg(long, conflicts_with = "mode")]
    fix: bool,
    /// List every connection
    #[arg(long, group = "mode")]
    all: bool,
    /// Check a table of from, to, port, protocol and verdict
    #[arg(long, group = "mode", value_name = "TABLE.tsv")]
    expect: Option<PathBuf>,
    /// Manifests: files, folders, or - for stdin
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "PATH",
        required_unless_present = "cluster"
    )]
    paths: Vec<PathBuf>,
    /// Read the objects from the cluster, writing nothing; files are judged as if applied to it
    #[arg(long)]
    cluster: bool,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    connection: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// With --all: netpol-analyzer's connection list
    Lines,
    /// With --all: a diagram
    Mermaid,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.all || matches!(args.format, Format::Text | Format::Json),
        "--format lines and --format mermaid need --all"
    );
    match (&args.from, &args.to, &args.expect) {
        (.., Some(table)) => expect(args, table),
        (Some(from), Some(to), _) if !args.all => one(args, from, to),
        _ => all(args),
    }
}

fn load(args: &Args) -> anyhow::Result<Cluster> {
    let mut paths = args.paths.clone();
    if args.all || args.expect.is_some() {
        ensure!(args.from.is_none() || !paths.is_empty(), "--all and --expect take no FROM or TO");
        paths.extend(args.from.iter().chain(&args.to).map(PathBuf::from));
    }
    paths.extend_from_slice(&args.more_paths);
    let input = tenantry_manifests::read(&paths, Resource::may_be_in)?;
    // A failed render leaves an empty file, and without its policies everything is open.
    for file in input.files.iter().filter(|file| file.documents.is_empty()) {
        tell(format_args!("warning: {} is empty", file.source.name()));
    }
    let from_files = Resource::read_all(&input)?;
    let mut resources = Vec::new();
    if args.cluster {
        let snapshot =
            block_on(async { Ok(Snapshot::take(&args.connection.client().await?).await?) })?;
        snapshot
            .unreadable
            .iter()
            .for_each(|problem| tell(format_args!("warning: left out: {problem}")));
        resources = snapshot.resources;
    }
    resources.extend(from_files);
    ensure!(!resources.is_empty(), "the input has no pod, workload, Service, namespace or policy");
    let cluster = Cluster::new(resources, args.network.settings());
    cluster.warnings().iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    Ok(cluster)
}

fn print_json(args: &Args, cluster: &Cluster, mut result: Value) -> anyhow::Result<()> {
    result["cni"] = json!(cluster.cni());
    result["cni_assumed"] = json!(args.network.settings().cni.is_none());
    result["warnings"] = json!(cluster.warnings());
    print(format!("{result:#}\n"))
}

fn one(args: &Args, from: &str, to: &str) -> anyhow::Result<Outcome> {
    // Not parsed by clap, whose errors would repeat a URL's password.
    let from: Source = from.parse().map_err(|error| anyhow!("FROM: {error}"))?;
    let mut to: Target = to.parse().map_err(|error| anyhow!("TO: {error}"))?;
    if let Some(port) = &args.port {
        to = to.with_port(port.clone()).map_err(anyhow::Error::msg)?;
    }
    let cluster = load(args)?;
    let route = cluster.route(&from, &to)?;
    let answer = route.judge(&from)?;
    let fix = args.fix.then(|| route.fix(&from)).transpose()?;
    let yaml = fix.as_ref().map(|fix| fix.to_yaml(&cluster, &answer)).transpose()?;

    match (args.format, yaml) {
        (Format::Json, yaml) => {
            let mut result = json!(answer);
            if let Some(yaml) = yaml {
                result["fix"] = json!(yaml);
            }
            print_json(args, &cluster, result)?;
        }
        (_, Some(yaml)) => {
            tell(format_args!("{}\n{}", answer.summary(), cluster.describe_cni()));
            // In a pipe to kubectl, nobody would see the comments.
            if !io::stdout().is_terminal() {
                yaml.lines().map_while(|line| line.strip_prefix("# ")).for_each(tell);
            }
            print(yaml)?;
        }
        (_, None) => print(format!("{answer}\n{}\n", cluster.describe_cni()))?,
    }
    Ok(match answer.verdict {
        Verdict::Allow => Outcome::Fine,
        Verdict::Deny => Outcome::Failed,
        Verdict::Depends => Outcome::Depends,
    })
}

fn all(args: &Args) -> anyhow::Result<Outcome> {
    let cluster = load(args)?;
    ensure!(
        !cluster.has_no_pods(),
        "the input has no pod or workload, so there is nothing to list"
    );
    let list = cluster.connections();
    match args.format {
        Format::Text => print(format!("{}{}\n", list.text(), cluster.describe_cni()))?,
        Format::Json => {
            print_json(args, &cluster, json!({"connections": list.listed().collect::<Vec<_>>()}))?;
        }
        Format::Mermaid => print(format!("{}  %% {}\n", list.mermaid(), cluster.describe_cni()))?,
        Format::Lines => {
            if args.network.settings().cni.is_none() {
                tell(cluster.describe_cni());
            }
            if let unsure @ 1.. = list.unsure_lines() {
                tell(format_args!(
                    "warning: this format cannot say `depends`; pairs that may have more open than it shows: {unsure} (see --format text)"
                ));
            }
            print(list.lines().to_string())?;
        }
    }
    Ok(Outcome::Fine)
}

fn expect(args: &Args, table: &Path) -> anyhow::Result<Outcome> {
    let expectations = Expectations::read(table)?;
    let cluster = load(args)?;
    let rows = expectations.check(&cluster);
    let held = rows.iter().filter(|row| row.holds).count();
    if args.format == Format::Json {
        print_json(args, &cluster, json!({"rows": rows}))?;
    } else {
        let failures: Vec<_> =
            rows.iter().filter(|row| !row.holds).map(|row| format!("{row}\n")).collect();
        let (failures, total, cni) = (failures.concat(), rows.len(), cluster.describe_cni());
        print(format!("{failures}{held} of {total} expectations hold. {cni}\n"))?;
    }
    if let Some(row) = rows.iter().find(|row| row.error.is_some()) {
        bail!("{}:{}: {}", row.file, row.line, row.error.as_deref().unwrap_or_default());
    }
    Ok(if held == rows.len() { Outcome::Fine } else { Outcome::Failed })
}
