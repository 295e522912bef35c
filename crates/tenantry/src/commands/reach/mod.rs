mod input;
mod lists;
mod questions;

use std::path::PathBuf;

use anyhow::ensure;
use tenantry_reach::PortChoice;

use self::input::InputArgs;
use self::lists::Format;
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 allow, 1 deny, 3 depends, 2 could not run. With --expect, 1 if a row does not hold.
With --isolation, 1 if a tenant reaches another; with --diff, 1 if a connection opens or closes.

Examples:
  tenantry reach tenant-a svc/storage/s3 -f manifests/
  tenantry reach tenant-a/backup https://s3.example.org --cluster --fix
  tenantry reach --isolation -f . --overlay prod
  tenantry reach --diff ../before -f . --format markdown
  helm template . | tenantry reach --all -f - --format mermaid")]
pub(crate) struct Args {
    /// NAMESPACE/NAME of a pod or workload, NAMESPACE/* (all of them), NAMESPACE/KEY=VALUE (a new pod with these labels), a namespace (a new pod in it), or an IP address
    #[arg(required_unless_present = "mode")]
    from: Option<String>,
    /// NAMESPACE/NAME, NAMESPACE/*, NAMESPACE/KEY=VALUE, svc/NAMESPACE/NAME, an IP address, a host name or a URL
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
    /// List the tenants that can reach each other, and those that no policy protects
    #[arg(long, group = "mode")]
    isolation: bool,
    /// With --isolation: the namespaces that are tenants, by their labels [default: all but kube-*]
    #[arg(long, value_name = "SELECTOR")]
    tenants: Option<String>,
    /// List the connections that open and close from these older manifests to those of -f
    #[arg(long, group = "mode", value_name = "OLD_PATH", requires = "paths")]
    diff: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    input: InputArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    match args.format {
        Format::Lines => ensure!(args.all, "--format lines needs --all"),
        Format::Mermaid => {
            ensure!(args.all || args.isolation, "--format mermaid needs --all or --isolation");
        }
        Format::Markdown => ensure!(args.diff.is_some(), "--format markdown needs --diff"),
        Format::Text | Format::Json => {}
    }
    ensure!(args.isolation || args.tenants.is_none(), "--tenants needs --isolation");
    let mut input = args.input.clone();
    let has_mode = args.all || args.isolation || args.expect.is_some() || args.diff.is_some();
    if has_mode {
        ensure!(
            args.from.is_none() || !input.paths.is_empty(),
            "--all, --expect, --isolation and --diff take no FROM or TO"
        );
        input.paths.extend(args.from.iter().chain(&args.to).map(PathBuf::from));
    }
    input.paths.extend_from_slice(&args.more_paths);

    let is_json = args.format == Format::Json;
    if let Some(table) = &args.expect {
        questions::expect(&input, table, is_json)
    } else if let Some(old) = &args.diff {
        lists::diff(&input, old, args.format)
    } else if args.isolation {
        lists::isolation(&input, args.tenants.as_deref(), args.format)
    } else if let Some((from, to)) = args.from.as_ref().zip(args.to.as_ref()).filter(|_| !has_mode)
    {
        questions::one(&input, &questions::parse(from, to, args.port.as_ref())?, args.fix, is_json)
    } else {
        lists::all(&input, args.format)
    }
}
