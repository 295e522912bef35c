//! The `tenantry` command: arguments in, text or JSON out. The logic lives in the other crates.

mod cluster_args;
mod commands;
mod ledger_args;
mod logging;
mod network_args;
mod outcome;
mod prometheus_args;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// `check` makes many small allocations, and takes a tenth longer with the C library's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the shared services of a multi-tenant Kubernetes platform so that they cannot fail silently.
#[derive(Parser)]
#[command(name = "tenantry", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(Box<commands::run::Args>),
    /// Say whether each tenant is connected, backed up, restorable and metered
    Status(Box<commands::status::Args>),
    /// Find broken alerts and cut-off tenants, in files or in a cluster
    Check(Box<commands::check::Args>),
    /// Explain a check: what it finds, why it matters and how to mend it
    Explain(commands::explain::Args),
    /// Tell whether a connection opens under network policy, and why not
    Reach(Box<commands::reach::Args>),
    /// Take, list, verify and restore backups
    #[command(subcommand)]
    Backup(Box<commands::backup::Args>),
    /// Make sure, once, that a Secret holds a working Grafana service-account token
    GrafanaToken(Box<commands::grafana_token::Args>),
    /// What runs in a tenant's Job: a dump to or from S3, or a probe
    #[command(subcommand)]
    Agent(Box<commands::agent::Args>),
    /// Say what each tenant used in a period, and what that costs
    Usage(Box<commands::usage::Args>),
    /// Close a month, or copy a ledger
    #[command(subcommand)]
    Ledger(Box<commands::ledger::Args>),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

/// Under the name `kubectl-tenantry` it is a plugin, and its help says so.
fn parse() -> Result<Cli, clap::Error> {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = if program.ends_with("kubectl-tenantry") { "kubectl tenantry" } else { "tenantry" };
    Cli::from_arg_matches(&Cli::command().bin_name(name).try_get_matches()?)
}

fn main() -> ExitCode {
    let command = match parse() {
        Ok(cli) => cli.command,
        Err(error) => return outcome::of_usage(&error),
    };
    let result = match command {
        Command::Run(args) => commands::run::run(&args),
        Command::Status(args) => commands::status::run(&args),
        Command::Check(args) => commands::check::run(&args),
        Command::Explain(args) => commands::explain::run(&args),
        Command::Reach(args) => commands::reach::run(&args),
        Command::Backup(args) => commands::backup::run(&args),
        Command::GrafanaToken(args) => commands::grafana_token::run(&args),
        Command::Agent(args) => commands::agent::run(&args),
        Command::Usage(args) => commands::usage::run(&args),
        Command::Ledger(args) => commands::ledger::run(&args),
        Command::Crds => commands::crds::run(),
        Command::Completions(args) => commands::completions::run(&args),
    };
    outcome::exit_code(result)
}
