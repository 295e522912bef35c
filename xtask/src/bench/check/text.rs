//! `tenantry check` against `promtool check rules` on a published collection, and against itself on
//! ten copies of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use super::measured::Measured;
use crate::measure::{Targets, median, timed};

const COPIES: u32 = 10;
const MIN_SPEEDUP: f64 = 5.0;
const MAX_GROWTH: f64 = 12.0;

pub(super) fn run(
    tenantry: &Path,
    promtool: &Path,
    small: &Path,
    runs: u16,
    targets: &mut Targets,
) -> anyhow::Result<()> {
    let files = rule_files(small).with_context(|| format!("cannot list {}", small.display()))?;
    let large = tempfile::tempdir()?;
    for copy in 0..COPIES {
        for (number, file) in files.iter().enumerate() {
            fs::copy(file, large.path().join(format!("{copy}-{number}.yaml")))?;
        }
    }

    // In turns, so that a change in the machine's load falls on all three.
    let (mut theirs, mut ours, mut ours_large) = (Vec::new(), Vec::new(), Vec::new());
    let mut their_rules = 0;
    for _ in 0..runs {
        let (seconds, output) =
            timed(Command::new(promtool).args(["check", "rules", "--lint=none"]).args(&files))?;
        let counts = output.lines().filter_map(|line| line.trim().strip_prefix("SUCCESS: "));
        their_rules = counts.filter_map(|count| count.split(' ').next()?.parse::<u64>().ok()).sum();
        theirs.push(seconds);
        ours.push(Measured::check(tenantry, small, &[])?.0);
        ours_large.push(Measured::check(tenantry, large.path(), &[])?.0);
    }
    let (theirs, ours, ours_large) =
        (median(theirs), Measured::median(&ours), Measured::median(&ours_large));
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
    targets.at_least("times as fast as promtool", theirs / ours.seconds, MIN_SPEEDUP);
    targets.at_most(
        "times as long for ten times the rules",
        ours_large.seconds / ours.seconds,
        MAX_GROWTH,
    );
    targets.at_most("times the memory for that", ours_large.mebibytes / ours.mebibytes, MAX_GROWTH);
    Ok(())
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
