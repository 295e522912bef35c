use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::outcome::{Outcome, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "tenantry", &mut script);
    print(script)?;
    Ok(Outcome::Fine)
}
