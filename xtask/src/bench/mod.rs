//! `cargo xtask bench`: each benchmark prints its figures, and fails if it misses a target.

mod reach;

#[derive(clap::Subcommand)]
pub(crate) enum Bench {
    Reach(reach::Args),
}

impl Bench {
    pub(crate) fn run(&self) -> anyhow::Result<()> {
        match self {
            Self::Reach(args) => reach::run(args),
        }
    }
}
