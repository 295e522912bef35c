//! `cargo xtask generate`: committed files that are made from the code.

mod commands;
mod crds;
mod markdown;
mod metrics;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tenantry_testbed::{Operator, cargo, workspace_root};

const NOTICE: &str = "Made by `cargo xtask generate`.";
/// Nothing else lives in these.
const FOLDERS: [&str; 3] =
    ["charts/tenantry/crds", "charts/tenantry/cozystack-crds", "docs/reference"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let root = workspace_root();
    let files = generate(&cargo::build_tenantry("dev")?)?;
    let mut present = Vec::new();
    for folder in FOLDERS {
        list_files(&root.join(folder), &mut present)?;
    }

    for path in present {
        let name = path.strip_prefix(&root)?.display().to_string();
        if !files.contains_key(&name) {
            ensure!(!args.check, "{name} is left over: run `cargo xtask generate`");
            fs::remove_file(path)?;
            println!("removed {name}");
        }
    }
    for (name, content) in files {
        let path = root.join(&name);
        if !fs::read_to_string(&path).is_ok_and(|present| present == content) {
            ensure!(!args.check, "{name} is out of date: run `cargo xtask generate`");
            fs::create_dir_all(path.parent().context("no folder")?)?;
            fs::write(path, content)?;
            println!("wrote {name}");
        }
    }
    Ok(())
}

/// Each file's content, by its path in the checkout.
fn generate(tenantry: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let crds = crds::split(&Operator::crds(tenantry)?)?;
    let mut files = BTreeMap::new();
    for crd in &crds {
        files.insert(crd.path_in_chart()?, format!("# {NOTICE}\n{}", crd.yaml));
    }
    for (name, page) in [
        ("commands", commands::page(tenantry)?),
        ("objects", crds::page(&crds)?),
        ("metrics", metrics::page(tenantry)?),
    ] {
        files.insert(format!("docs/reference/{name}.md"), format!("<!-- {NOTICE} -->\n{page}"));
    }
    Ok(files)
}

fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        match entry?.path() {
            path if path.is_dir() => list_files(&path, files)?,
            path => files.push(path),
        }
    }
    Ok(())
}
