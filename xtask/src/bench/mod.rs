//! `cargo xtask bench`: each benchmark prints its figures, and fails if it misses a target.

mod backup;
mod meter;
mod reach;
mod usage;

#[derive(clap::Subcommand)]
pub(crate) enum Bench {
    /// The agent streams 2 GiB to SeaweedFS, against `rclone rcat`
    Backup(backup::Args),
    /// The meter on 10,000 pods, against a plain client
    Meter(meter::Args),
    Reach(reach::Args),
    /// A month's statement of 1,000,000 intervals, against a bare SQL sum
    Usage(usage::Args),
}

impl Bench {
    pub(crate) fn run(&self) -> anyhow::Result<()> {
        match self {
            Self::Backup(args) => backup::run(args),
            Self::Meter(args) => meter::run(args),
            Self::Reach(args) => reach::run(args),
            Self::Usage(args) => usage::run(args),
        }
    }
}

/// Figures beside their targets.
#[derive(Default)]
struct Targets {
    missed: usize,
}

impl Targets {
    fn at_most(&mut self, what: &str, figure: f64, limit: f64) {
        self.report(what, figure, figure <= limit, &format!("at most {limit}"));
    }

    fn report(&mut self, what: &str, figure: f64, is_met: bool, target: &str) {
        self.missed += usize::from(!is_met);
        println!("{:6} {what}: {figure:.2} ({target})", if is_met { "met" } else { "MISSED" });
    }

    fn verdict(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}
