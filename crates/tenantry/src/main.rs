//! The `tenantry` command: arguments in, text or JSON out. The logic lives in the other crates.

mod commands;
mod outcome;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs the shared services of a multi-tenant Kubernetes platform so that they cannot fail silently.
#[derive(Parser)]
#[command(name = "tenantry", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Tell whether a connection opens under network policy, and why not
    Reach(commands::reach::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Reach(args) => commands::reach::run(&args),
        Command::Completions(args) => commands::completions::run(&args),
    };
    outcome::exit_code(result)
}
