//! What long lists of addresses, open clusters, many tenants and unknown names cost.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::ensure;

use super::cluster::{self, PODS_PER_TENANT};
use crate::measure::{Targets, median, peak_memory};

const TENANTS: usize = 1000;
const MAX_MIB: f64 = 128.0;
/// For 10,000 pods, most of which is the input itself.
const MAX_OPEN_MIB: f64 = 256.0;

pub(super) fn run(
    tenantry: &Path,
    scratch: &Path,
    runs: u16,
    targets: &mut Targets,
) -> anyhow::Result<()> {
    let reach = |arguments: &str, folder: &Path| {
        let mut command = Command::new(tenantry);
        command.arg("reach").args(arguments.split(' ')).arg("-f").arg(folder).current_dir(scratch);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    // Each side is its arguments, its input and its exit code. They take turns.
    let ratio = |sides: [(&str, &Path, i32); 2]| {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..runs {
            for ((arguments, folder, code), times) in sides.iter().zip(&mut times) {
                let started = Instant::now();
                let status = reach(arguments, folder).status()?;
                ensure!(status.code() == Some(*code), "reach {arguments}: {status}");
                times.push(started.elapsed().as_secs_f64());
            }
        }
        let [time, baseline] = times.map(median);
        println!("reach {}: {time:.3} s; reach {}: {baseline:.3} s", sides[0].0, sides[1].0);
        anyhow::Ok(time / baseline)
    };

    let short = cluster::write(scratch, "short", &cluster::with_blocklist(1000))?;
    let long = cluster::write(scratch, "long", &cluster::with_blocklist(10_000))?;
    for (what, arguments, code) in
        [("--all", "--all", 0), ("one question", "t0/p1 example.org:443", 3)]
    {
        let growth = ratio([(arguments, &long, code), (arguments, &short, code)])?;
        targets.at_most(&format!("{what}, 10,000 / 1,000 blocked ranges"), growth, 15.0);
    }
    targets.at_most(
        "MiB for --all with 10,000 ranges",
        peak_memory(&mut reach("--all --format json", &long))?,
        MAX_MIB,
    );

    let mut objects = cluster::tenants(TENANTS);
    let fenced = cluster::write(scratch, "fenced", &objects)?;
    targets.at_most(
        "--isolation / --all, on 1,000 tenants",
        ratio([("--isolation", &fenced, 1), ("--all", &fenced, 0)])?,
        3.0,
    );
    for (table, name) in [("known.tsv", "p"), ("unknown.tsv", "pod-")] {
        let mut rows = String::new();
        (0..TENANTS).try_for_each(|tenant| {
            writeln!(rows, "t{tenant}/{name}{} t0/p0 22 TCP deny", tenant % PODS_PER_TENANT)
        })?;
        fs::write(scratch.join(table), rows.replacen("deny", "allow", 1))?;
    }
    let unknown =
        ratio([("--expect unknown.tsv", &fenced, 2), ("--expect known.tsv", &fenced, 0)])?;
    targets.at_most("--expect, 1,000 unknown / known names", unknown, 2.0);

    objects.retain(|object| object["kind"] != "NetworkPolicy");
    let open = cluster::write(scratch, "open", &objects)?;
    let memory = peak_memory(&mut reach("--all --format lines", &open))?;
    targets.at_most(
        "MiB for the 100,000,000 connections of 10,000 open pods",
        memory,
        MAX_OPEN_MIB,
    );
    targets.at_most(
        "--isolation / --all, on 1,000 open tenants",
        ratio([("--isolation", &open, 1), ("--all", &open, 0)])?,
        3.0,
    );
    Ok(())
}
