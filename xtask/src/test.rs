//! `cargo xtask test`: Cargo's tests, with their programs installed and their skips accounted for.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use tenantry_testbed::cargo;
use tenantry_testbed::{Node, quick, skip};

use crate::progress::step;
use crate::setup;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,

    /// Leave out the tests that need a server or an installed program, and install nothing
    #[arg(long)]
    quick: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if !args.quick {
        setup::everything()?;
    }
    let cargo_test = || {
        let mut command = cargo::command();
        command.args(["test", "--workspace", "--locked"]);
        // Examples in the documentation are compiled anew on every run.
        command.args(args.quick.then_some("--tests"));
        command
    };
    ensure!(cargo_test().arg("--no-run").status()?.success(), "the tests do not build");

    let skip_log = tempfile::NamedTempFile::new()?;
    let mut command = cargo_test();
    command.arg("--no-fail-fast").args(&args.filter).env(skip::LOG_VARIABLE, skip_log.path());
    // Tests on real components mostly wait, so more of them run at once than there are cores.
    command.args(["--", "--test-threads", &test_threads()]);
    let (started, (tally, has_passed)) = if args.quick {
        (Instant::now(), run_quick(command)?)
    } else {
        if Node::skip_reason().is_none() {
            // Now, because the build replaces the binary that other tests run.
            command.env(cargo::STATIC_BINARY_VARIABLE, cargo::static_tenantry()?);
        }
        (Instant::now(), run_all(command)?)
    };

    let skip_log = std::fs::read_to_string(skip_log.path())?;
    let skipped: BTreeMap<_, _> =
        skip_log.lines().filter_map(|line| line.split_once('\t')).collect();
    for (test, reason) in &skipped {
        println!("skipped {test}: {reason}");
    }
    println!("The tests took {} s.", started.elapsed().as_secs());
    let passed = tally.passed.saturating_sub(skipped.len());
    println!("{passed} passed, {} failed, {} skipped", tally.failed, skipped.len());
    if args.quick {
        println!("{} need a server or a program: `cargo xtask test` runs them", tally.left_out);
    }
    ensure!(has_passed, "tests failed");
    ensure!(passed > 0, "no test ran");
    Ok(())
}

fn run_all(mut command: Command) -> anyhow::Result<(Tally, bool)> {
    let mut tests = command.stdout(Stdio::piped()).spawn()?;
    let mut tally = Tally::default();
    for line in BufReader::new(tests.stdout.take().context("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        tally.count(&line);
    }
    Ok((tally, tests.wait()?.success()))
}

/// To the harness a test that is left out has failed, so only the real failures are shown.
fn run_quick(mut command: Command) -> anyhow::Result<(Tally, bool)> {
    command.env(quick::VARIABLE, "1").env("RUST_BACKTRACE", "0").env_remove("RUST_TEST_NOCAPTURE");
    let output = step("run the quick tests", || Ok(command.output()?))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let (tally, failures) = Tally::of_quick_run(&stdout);
    for failure in failures {
        println!("---- {failure}");
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    // Cargo gives a cause only for a test binary that crashed or did not start.
    let has_crashed = stderr.contains("Caused by:");
    if has_crashed {
        eprint!("{stderr}");
    }
    let has_passed = tally.failed == 0 && !has_crashed;
    Ok((tally, has_passed))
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
    left_out: usize,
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

    /// Also returns the output of each test that really failed.
    fn of_quick_run(stdout: &str) -> (Self, Vec<&str>) {
        let mut tally = Self::default();
        stdout.lines().for_each(|line| tally.count(line));
        let reports = stdout.split("\n---- ").skip(1);
        let (left_out, failures): (Vec<_>, Vec<_>) = reports
            .filter_map(|report| report.split("\nfailures:\n").next())
            // Tests may share a server in a `LazyLock`. If another panic poisoned that, the test
            // in which it happened fails the run.
            .partition(|report| report.contains(quick::LEFT_OUT) || report.contains(POISONED));
        tally.left_out = left_out.len();
        tally.failed = tally.failed.saturating_sub(tally.left_out);
        (tally, failures)
    }
}

const POISONED: &str = "LazyLock instance has previously been poisoned";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tally_adds_up_summaries_and_nothing_else() {
        let mut tally = Tally::default();
        tally.count("test result: ok. 3 passed; 0 failed; 0 ignored; finished in 0.01s");
        tally.count("a test printed: 9 passed; 9 failed;");
        tally.count("test result: FAILED. 4 passed; 2 failed; 0 ignored; finished in 1.00s");
        assert_eq!(tally, Tally { passed: 7, failed: 2, left_out: 0 });
    }

    #[test]
    fn a_quick_run_tells_tests_left_out_from_real_failures() {
        let stdout = format!(
            "failures:\n\n---- server stdout ----\n{}\n\n---- shared stdout ----\n{POISONED}\n\n\
             ---- wrong stdout ----\n1 != 2\n\nfailures:\n    server\n    shared\n    wrong\n\n\
             test result: FAILED. 4 passed; 3 failed; 0 ignored\n",
            quick::LEFT_OUT
        );
        let (tally, failures) = Tally::of_quick_run(&stdout);
        assert_eq!(tally, Tally { passed: 4, failed: 1, left_out: 2 });
        assert_eq!(failures, ["wrong stdout ----\n1 != 2\n"]);
    }
}
