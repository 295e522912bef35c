use super::check::catalogue;
use crate::outcome::{Outcome, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A check's name. With a class, or with nothing, lists the checks
    check: Option<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    print(catalogue().explain(args.check.as_deref())?)?;
    Ok(Outcome::Fine)
}
