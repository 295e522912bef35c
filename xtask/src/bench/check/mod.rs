//! `tenantry check`: of the text alone, and against a server.

mod live;
mod measured;
mod text;

use std::path::{Path, PathBuf};

use anyhow::Context;
use tenantry_testbed::{cargo, programs};

use crate::measure::Targets;
use crate::setup;

/// `check` against `promtool check rules`, and `check --prometheus` against one range query for each rule
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Plain rule files [default: rules/awesome-prometheus-alerts in $TENANTRY_REFERENCE]
    #[arg(long, value_name = "DIR")]
    rules: Option<PathBuf>,
    /// Runs of each, of which the median counts
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The server's history. Each hour takes 0.5 GB of disk while it is imported
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=168))]
    hours: u32,
    /// Run one of the two benchmarks
    #[arg(long, value_enum)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Text,
    Live,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let reference = std::env::var_os("TENANTRY_REFERENCE")
        .map(|folder| Path::new(&folder).join("rules/awesome-prometheus-alerts"));
    let rules = (args.only != Some(Part::Live))
        .then(|| {
            args.rules.clone().or(reference).context("name a folder of rule files with --rules")
        })
        .transpose()?;
    setup::engines();
    let promtool = programs::from_debian("promtool").context("promtool is not installed")?;
    let tenantry = cargo::build_tenantry("release")?;
    let mut targets = Targets::default();
    if let Some(rules) = rules {
        text::run(&tenantry, &promtool, &rules, args.runs, &mut targets)?;
    }
    if args.only != Some(Part::Text) {
        live::run(&tenantry, &promtool, args.hours, args.runs, &mut targets)?;
    }
    targets.verdict()
}
