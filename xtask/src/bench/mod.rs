//! `cargo xtask bench`: each benchmark prints its figures, and fails if it misses a target.

mod backup;
mod check;
mod fleet;
mod gateway;
mod meter;
mod reach;
mod status;
mod usage;

#[derive(clap::Subcommand)]
pub(crate) enum Bench {
    /// The agent streams 2 GiB to SeaweedFS, against `rclone rcat` and through the gateway; 1,000 Plans; retention
    Backup(backup::Args),
    Check(check::Args),
    /// The meter on 10,000 pods, against a plain client
    Meter(meter::Args),
    Reach(reach::Args),
    /// `status -A` on 1,000 tenants and 10,000 Backups, against kubectl's list of them
    Status,
    /// A month's statement of 1,000,000 intervals, against a bare SQL sum
    Usage(usage::Args),
}

impl Bench {
    pub(crate) fn run(&self) -> anyhow::Result<()> {
        match self {
            Self::Backup(args) => backup::run(args),
            Self::Check(args) => check::run(args),
            Self::Meter(args) => meter::run(args),
            Self::Reach(args) => reach::run(args),
            Self::Status => status::run(),
            Self::Usage(args) => usage::run(args),
        }
    }
}
