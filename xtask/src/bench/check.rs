//! `tenantry check` against `promtool check rules` on a published collection, and against itself on
//! ten copies of it.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use tenantry_testbed::{Process, cargo, programs};

use crate::measure::{Targets, median, timed};
use crate::setup;

const COPIES: u32 = 10;
const MIN_SPEEDUP: f64 = 4.0;
const MAX_GROWTH: f64 = 12.0;

/// `check` against `promtool check rules`, and on ten times the rules
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Plain rule files [default: rules/awesome-prometheus-alerts in $TENANTRY_REFERENCE]
    #[arg(long, value_name = "DIR")]
    rules: Option<PathBuf>,
    /// Runs of each, of which the median counts
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

struct Measured {
    seconds: f64,
    mebibytes: f64,
    rules: u64,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let reference = std::env::var_os("TENANTRY_REFERENCE")
        .map(|folder| Path::new(&folder).join("rules/awesome-prometheus-alerts"));
    let small =
        args.rules.clone().or(reference).context("name a folder of rule files with --rules")?;
    let files = rule_files(&small).with_context(|| format!("cannot list {}", small.display()))?;
    setup::engines();
    let promtool = programs::from_debian("promtool").context("promtool is not installed")?;
    let tenantry = cargo::build_tenantry("release")?;
    let large = tempfile::tempdir()?;
    for copy in 0..COPIES {
        for (number, file) in files.iter().enumerate() {
            fs::copy(file, large.path().join(format!("{copy}-{number}.yaml")))?;
        }
    }

    // In turns, so that a change in the machine's load falls on all three.
    let (mut theirs, mut ours, mut ours_large) = (Vec::new(), Vec::new(), Vec::new());
    let mut their_rules = 0;
    for _ in 0..args.runs {
        let (seconds, output) =
            timed(Command::new(&promtool).args(["check", "rules", "--lint=none"]).args(&files))?;
        let counts = output.lines().filter_map(|line| line.trim().strip_prefix("SUCCESS: "));
        their_rules = counts.filter_map(|count| count.split(' ').next()?.parse::<u64>().ok()).sum();
        theirs.push(seconds);
        ours.push(check(&tenantry, &small)?);
        ours_large.push(check(&tenantry, large.path())?);
    }
    let (theirs, ours, ours_large) = (median(theirs), middle(&ours), middle(&ours_large));
    ensure!(
        ours.rules == their_rules && ours_large.rules == u64::from(COPIES) * their_rules,
        "promtool read {their_rules} rules, but tenantry {} and {}",
        ours.rules,
        ours_large.rules
    );

    println!("{:<10}{:>8}{:>12}{:>13}", "", "rules", "wall time", "peak memory");
    println!("{:<10}{their_rules:>8}{theirs:>10.3} s", "promtool");
    for Measured { seconds, mebibytes, rules } in [&ours, &ours_large] {
        println!("{:<10}{rules:>8}{seconds:>10.3} s{mebibytes:>9.1} MiB", "tenantry");
    }
    let mut targets = Targets::default();
    targets.at_least("times as fast as promtool", theirs / ours.seconds, MIN_SPEEDUP);
    targets.at_most(
        "times as long for ten times the rules",
        ours_large.seconds / ours.seconds,
        MAX_GROWTH,
    );
    targets.at_most("times the memory for that", ours_large.mebibytes / ours.mebibytes, MAX_GROWTH);
    targets.verdict()
}

fn rule_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(rule_files(&path)?);
        } else if path.extension().is_some_and(|suffix| suffix == "yml" || suffix == "yaml") {
            files.push(path);
        }
    }
    Ok(files)
}

fn check(tenantry: &Path, folder: &Path) -> anyhow::Result<Measured> {
    let started = Instant::now();
    let mut command = Command::new(tenantry);
    let mut child =
        command.args(["check", "--format", "json"]).arg(folder).stdout(Stdio::piped()).spawn()?;
    let mut stdout = child.stdout.take().context("no stdout")?;
    // With its work done and a report that overfills the pipe, the process waits to be looked at.
    let mut report = vec![0];
    stdout.read_exact(&mut report)?;
    let memory = Process::peak_memory_of(child.id());
    stdout.read_to_end(&mut report)?;
    child.wait()?;
    let seconds = started.elapsed().as_secs_f64();

    let memory = memory.context("the report is too short to measure memory by")?;
    let report: Value = serde_json::from_slice(&report)?;
    Ok(Measured {
        seconds,
        mebibytes: f64::from(u32::try_from(memory >> 10)?) / 1024.0,
        rules: report["coverage"]["rules"].as_u64().context("no count of rules")?,
    })
}

fn middle(runs: &[Measured]) -> Measured {
    Measured {
        seconds: median(runs.iter().map(|run| run.seconds).collect()),
        mebibytes: median(runs.iter().map(|run| run.mebibytes).collect()),
        rules: runs[0].rules,
    }
}
