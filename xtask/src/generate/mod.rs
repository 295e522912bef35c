//! `cargo xtask generate`: committed files that are made from the code.

use std::fs;

use anyhow::ensure;
use tenantry_testbed::{Operator, workspace_root};

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let tenantry = cargo::build_tenantry("dev")?;
    let crds = format!("# Made by `cargo xtask generate`.\n{}", Operator::crds(&tenantry)?);
    let files = [("deploy/crds.yaml", crds)];

    for (name, content) in files {
        let path = workspace_root().join(name);
        if fs::read_to_string(&path).is_ok_and(|present| present == content) {
            continue;
        }
        ensure!(!args.check, "{name} is out of date: run `cargo xtask generate`");
        fs::write(path, content)?;
        println!("wrote {name}");
    }
    Ok(())
}
