mod text;

use anyhow::Context;
use secrecy::SecretString;
use tenantry_server::page;
use tenantry_server::status::{Ledger, Reader};

use crate::cluster_args::{ClusterArgs, block_on, parse_namespace};
use crate::ledger_args::{PricesArgs, location};
use crate::network_args::NetworkArgs;
use crate::outcome::{Outcome, print, tell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// One file that needs no other
    Html,
}

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 all are ok; 1 one is failing or unknown, or there is none; 2 could not run.

Examples:
  tenantry status -A
  tenantry status -n tenant-acme
  tenantry status -A --ledger usage.db --prices prices.yaml --format html > status.html")]
pub(crate) struct Args {
    /// One tenant, in detail [default: the kubeconfig's namespace]
    #[arg(short, long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    namespace: Option<String>,
    /// Every namespace that has an application, a Plan, a Backup or usage
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The file, or the postgres:// URL, that the operator was given. It adds this month's usage
    #[arg(long, env = "TENANTRY_LEDGER", value_name = "LEDGER", hide_env_values = true)]
    ledger: Option<SecretString>,
    #[command(flatten)]
    prices: PricesArgs,
    /// How to print it
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten, next_help_heading = "Paths")]
    network: NetworkArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    if args.prices.read()?.is_some() && args.ledger.is_none() {
        tell("note: without --ledger there is no usage for --prices to price");
    }
    let location = args.ledger.as_ref().map(|text| location("--ledger", text)).transpose()?;
    let ledger = location.map(|location| Ledger { location, prices: args.prices.prices.clone() });
    let overview = block_on(async {
        let client = args.cluster.client().await?;
        let own = args.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let only = (!args.all_namespaces).then_some(own.as_str());
        let reader = Reader::new(client, ledger, args.network.settings());
        reader.overview(only, args.format == Format::Html).await.context("cannot read the cluster")
    })?;
    print(match (args.format, &*overview.tenants) {
        (Format::Json, _) => serde_json::to_string_pretty(&overview)? + "\n",
        (Format::Html, _) => page::file(&overview),
        (Format::Table, [tenant]) if !args.all_namespaces => text::detail(tenant, overview.at),
        (Format::Table, _) => text::overview(&overview),
    })?;
    Ok(if overview.is_ok() { Outcome::Fine } else { Outcome::Failed })
}
