//! `cargo xtask test`: Cargo's tests, with their programs installed and their skips accounted for.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use tenantry_testbed::skip;

use crate::{cargo, setup};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    setup::everything()?;
    let cargo_test = || {
        let mut command = cargo::command();
        command.args(["test", "--workspace", "--locked"]);
        command
    };
    ensure!(cargo_test().arg("--no-run").status()?.success(), "the tests do not build");

    let started = Instant::now();
    let skip_log = tempfile::NamedTempFile::new()?;
    let mut tests = cargo_test()
        .arg("--no-fail-fast")
        .args(&args.filter)
        // Tests on real components mostly wait, so more of them run at once than there are cores.
        .args(["--", "--test-threads", &test_threads()])
        .env(skip::LOG_VARIABLE, skip_log.path())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut tally = Tally::default();
    for line in BufReader::new(tests.stdout.take().context("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        tally.count(&line);
    }
    let status = tests.wait()?;

    let skip_log = std::fs::read_to_string(skip_log.path())?;
    let skipped: BTreeMap<_, _> =
        skip_log.lines().filter_map(|line| line.split_once('\t')).collect();
    for (test, reason) in &skipped {
        println!("skipped {test}: {reason}");
    }
    println!("The tests took {} s.", started.elapsed().as_secs());
    let passed = tally.passed.saturating_sub(skipped.len());
    println!("{passed} passed, {} failed, {} skipped", tally.failed, skipped.len());
    ensure!(status.success(), "tests failed");
    ensure!(passed > 0, "no test ran");
    Ok(())
}

fn test_threads() -> String {
    std::env::var("RUST_TEST_THREADS").unwrap_or_else(|_| {
        std::thread::available_parallelism().map_or(4, |cores| cores.get().clamp(4, 8)).to_string()
    })
}

/// The harness's own counts, in which a skipped test is a pass.
#[derive(Default, Debug, PartialEq)]
struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    fn count(&mut self, line: &str) {
        let Some(summary) = line.strip_prefix("test result: ") else { return };
        let words: Vec<_> = summary.split_whitespace().collect();
        for pair in words.windows(2) {
            match (pair[0].parse::<usize>(), pair[1]) {
                (Ok(count), "passed;") => self.passed += count,
                (Ok(count), "failed;") => self.failed += count,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tally_adds_up_summaries_and_nothing_else() {
        let mut tally = Tally::default();
        tally.count("test result: ok. 3 passed; 0 failed; 0 ignored; finished in 0.01s");
        tally.count("a test printed: 9 passed; 9 failed;");
        tally.count("test result: FAILED. 4 passed; 2 failed; 0 ignored; finished in 1.00s");
        assert_eq!(tally, Tally { passed: 7, failed: 2 });
    }
}
