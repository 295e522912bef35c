//! `cargo xtask`: everything a contributor runs that is not `cargo build`.
#![expect(clippy::print_stdout, reason = "a developer's terminal is the only reader")]

mod bench;
mod demo;
mod dist;
mod generate;
#[cfg(test)]
mod layout;
mod measure;
mod progress;
mod setup;
mod soak;
mod test;

use clap::Parser;
use tenantry_testbed::sandbox;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the pinned programs into .tools/ (the other tasks do this when they need to)
    Setup,
    /// Run every test, or with --quick those that need no server
    Test(test::Args),
    /// Show tenantry at work on real components, all on loopback
    Demo(demo::Args),
    /// Measure against a baseline in the same run; wants a quiet machine
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Keep every part under churn and faults for minutes, and watch its memory
    Soak(soak::Args),
    /// Write the files that are made from the code
    Generate(generate::Args),
    /// Build the archive for a release, and try it outside the checkout
    Dist(dist::Args),
}

fn main() {
    let task = Task::parse();
    let code = match run(&task) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    };
    sandbox::exit(code)
}

fn run(task: &Task) -> anyhow::Result<()> {
    // The sandbox would be cleared anyway, but only after the prompt has come back.
    ctrlc::set_handler(|| sandbox::exit(130))?;
    match task {
        Task::Setup => setup::everything(),
        Task::Test(args) => test::run(args),
        Task::Demo(args) => demo::run(args),
        Task::Bench(bench) => bench.run(),
        Task::Generate(args) => generate::run(args),
        Task::Soak(args) => soak::run(args),
        Task::Dist(args) => dist::run(args),
    }
}
