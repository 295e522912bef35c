//! `tenantry reach` against NCA on one generated cluster, and against itself on larger inputs.

mod cluster;
mod growth;
mod operator;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use tenantry_testbed::cargo;
use tenantry_testbed::programs;

use self::cluster::PODS_PER_TENANT;
use crate::measure::{Targets, median, timed};
use crate::progress::Step;
use crate::setup;

const NCA: &str = "network-config-analyzer==2.1.0";
const TENANTS: usize = 100;
const MIN_SPEEDUP: f64 = 200.0;
const MAX_GROWTH: f64 = 15.0;

/// `reach` against NCA, its growth with pods, addresses and tenants, and the paths operator's
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs of tenantry at each size, of which the median counts; NCA runs once
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    setup::servers()?;
    let nca = install_nca()?;
    let tenantry = cargo::build_tenantry("release")?;
    let scratch = tempfile::tempdir()?;
    let [small, large] = [TENANTS, 10 * TENANTS].map(|tenants| {
        cluster::write(scratch.path(), &tenants.to_string(), &cluster::tenants(tenants))
    });
    let (small, large) = (small?, large?);

    let step = Step::start("run NCA");
    let (nca_time, nca_list) = timed(
        Command::new(nca).args(["--connectivity", "-o", "txt_no_fw_rules", "-r"]).arg(&small),
    )?;
    step.done();

    let list = |folder| {
        timed(
            Command::new(&tenantry).args(["reach", "--all", "--format", "lines", "-f"]).arg(folder),
        )
    };
    let (our_list, large_list) = (list(&small)?.1, list(&large)?.1);
    let (ours, theirs) = (connections(&our_list), connections(&nca_list));
    ensure!(
        !ours.is_empty() && ours == theirs,
        "the lists differ: {} connections against NCA's {}, first at {:?}",
        ours.len(),
        theirs.len(),
        ours.symmetric_difference(&theirs).next()
    );
    // In turns, so that a change in the machine's load falls on both sizes.
    let (mut small_times, mut large_times) = (Vec::new(), Vec::new());
    for _ in 0..args.runs {
        small_times.push(list(&small)?.0);
        large_times.push(list(&large)?.0);
    }
    let (small_time, large_time) = (median(small_times), median(large_times));

    let pods = TENANTS * PODS_PER_TENANT;
    println!("{:<10}{:>8}{:>13}{:>12}", "", "pods", "connections", "wall time");
    for (tool, pods, connections, time) in [
        ("NCA", pods, theirs.len(), nca_time),
        ("tenantry", pods, ours.len(), small_time),
        ("tenantry", 10 * pods, large_list.lines().count(), large_time),
    ] {
        println!("{tool:<10}{pods:>8}{connections:>13}{time:>10.3} s");
    }
    let mut targets = Targets::default();
    let speedup = nca_time / small_time;
    targets.at_least("times as fast as NCA, with the same connections", speedup, MIN_SPEEDUP);
    targets.at_most("times as long for ten times the pods", large_time / small_time, MAX_GROWTH);
    growth::run(&tenantry, scratch.path(), args.runs.min(5), &mut targets)?;
    operator::run(&tenantry, &mut targets)?;
    targets.verdict()
}

fn install_nca() -> anyhow::Result<PathBuf> {
    let venv = programs::folder().join("nca");
    // Written last, so that an interrupted install is done again.
    let stamp = venv.join("installed.txt");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == NCA) {
        let step = Step::start(format!("install {NCA} into .tools/"));
        let python = programs::on_path("python3").context("NCA needs python3 on PATH")?;
        setup::run(Command::new(python).args(["-m", "venv", "--clear"]).arg(&venv))?;
        setup::run(Command::new(venv.join("bin/pip")).args(["install", "--quiet", NCA]))?;
        fs::write(stamp, NCA)?;
        step.done();
    }
    Ok(venv.join("bin/nca"))
}

/// The lines of either tool's list, in netpol-analyzer's spelling.
fn connections(list: &str) -> BTreeSet<String> {
    let respell = |line: &str| {
        let line = line.replace("All connections", "All Connections").replace("{protocols:", "");
        line.replace(",dst_ports:", " ").replace('}', "")
    };
    list.lines().filter(|line| line.contains(" => ")).map(respell).collect()
}
