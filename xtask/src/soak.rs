//! `cargo xtask soak`: the tests' storm for minutes, while the operator's memory is measured.

use std::time::{Duration, Instant};

use tenantry_testbed::cargo;
use tenantry_testbed::storm::{Fault, Storm};

use crate::measure::{Targets, mebibytes, median};
use crate::progress::step;
use crate::setup;

/// Fewer would leave too few samples to compare.
const MIN_ROUNDS: usize = 6;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For how long one process is kept under faults
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    minutes: u64,

    /// Chooses the pods' changes and the order of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    setup::servers()?;
    let tenantry = cargo::build_tenantry("release")?;
    let mut storm = step("start every part", || Storm::start(&tenantry, args.seed))?;
    for fault in Fault::OF_LEADER {
        step(format!("{fault:?}"), || storm.inject(fault))?;
    }

    let (started, mut memory) = (Instant::now(), Vec::new());
    while started.elapsed() < Duration::from_mins(args.minutes) || memory.len() < MIN_ROUNDS {
        for fault in storm.shuffled(&Fault::OF_DEPENDENCIES) {
            storm.inject(fault)?;
        }
        storm.clear_backups()?;
        let resident = mebibytes(storm.leader().process.resident_data()?);
        memory.push(resident);
        println!(
            "round {:3}, {:5} s: {resident:.2} MiB",
            memory.len(),
            started.elapsed().as_secs()
        );
    }
    let summary = step("compare with a fresh start", || storm.end())?;
    println!(
        "After {} changes to pods and {} backups, {} objects and {} pods' seconds are as a fresh \
         start makes them.",
        summary.pod_changes, summary.backups, summary.objects, summary.pods_in_both_ledgers
    );

    // The first third is for caches and the allocator to fill.
    let third = memory.len() / 3;
    let [middle, last] =
        [third, memory.len() - third].map(|from| median(memory[from..][..third].to_vec()));
    let mut targets = Targets::default();
    targets.at_most("heap and stacks, last third / middle third", last / middle, 1.05);
    targets.verdict()
}
