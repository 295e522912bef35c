//! The time and memory of one run of `tenantry check`.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Context;
use serde_json::Value;
use tenantry_testbed::Process;

use crate::measure::{mebibytes, median};

pub(super) struct Measured {
    pub seconds: f64,
    pub mebibytes: f64,
    pub rules: u64,
}

impl Measured {
    /// Also gives the report.
    pub(super) fn check(
        tenantry: &Path,
        rules: &Path,
        flags: &[&str],
    ) -> anyhow::Result<(Self, Value)> {
        let started = Instant::now();
        let mut command = Command::new(tenantry);
        command.args(["check", "--format", "json"]).arg(rules).args(flags);
        let mut child = command.stdout(Stdio::piped()).spawn()?;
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
        let rules = report["coverage"]["rules"].as_u64().context("no count of rules")?;
        Ok((Self { seconds, mebibytes: mebibytes(memory), rules }, report))
    }

    pub(super) fn median(runs: &[Self]) -> Self {
        Self {
            seconds: median(runs.iter().map(|run| run.seconds).collect()),
            mebibytes: median(runs.iter().map(|run| run.mebibytes).collect()),
            rules: runs[0].rules,
        }
    }
}
