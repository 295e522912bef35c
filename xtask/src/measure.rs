//! Timing, statistics and targets, for the benchmarks and the soak.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tenantry_testbed::Process;

/// Figures beside their targets.
#[derive(Default)]
pub(crate) struct Targets {
    missed: usize,
}

impl Targets {
    pub(crate) fn at_most(&mut self, what: &str, figure: f64, limit: f64) {
        self.report(what, figure, figure <= limit, &format!("at most {limit}"));
    }

    pub(crate) fn at_least(&mut self, what: &str, figure: f64, limit: f64) {
        self.report(what, figure, figure >= limit, &format!("at least {limit}"));
    }

    fn report(&mut self, what: &str, figure: f64, is_met: bool, target: &str) {
        self.missed += usize::from(!is_met);
        println!("{:6} {what}: {figure:.2} ({target})", if is_met { "met" } else { "MISSED" });
    }

    pub(crate) fn verdict(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}

/// Seconds from the start of the process to its end, with its output read.
pub(crate) fn timed(command: &mut Command) -> anyhow::Result<(f64, String)> {
    let started = Instant::now();
    let output = command.output()?;
    let time = started.elapsed().as_secs_f64();
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((time, String::from_utf8(output.stdout)?))
}

/// In MiB. The kernel forgets the peak at the exit, so it is read every millisecond until then.
pub(crate) fn peak_memory(command: &mut Command) -> anyhow::Result<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0;
    while let Ok(bytes) = Process::peak_memory_of(child.id()) {
        peak = bytes;
        std::thread::sleep(Duration::from_millis(1));
    }
    ensure!(child.wait()?.success() && peak > 0, "{command:?} failed");
    Ok(mebibytes(peak))
}

#[expect(clippy::cast_precision_loss, reason = "no process is that large")]
pub(crate) fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / 1_048_576.0
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}
