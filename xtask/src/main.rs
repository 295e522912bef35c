//! `cargo xtask`: everything a contributor runs that is not `cargo build`.
#![expect(clippy::print_stdout, reason = "a developer's terminal is the only reader")]

mod bench;
mod cargo;
mod progress;
mod setup;
mod test;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the pinned programs into .tools/ (the other tasks do this when they need to)
    Setup,
    /// Run every test, those on real components too
    Test(test::Args),
    /// Measure against a baseline in the same run; wants a quiet machine
    #[command(subcommand)]
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Setup => setup::everything(),
        Task::Test(args) => test::run(&args),
        Task::Bench(bench) => bench.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
