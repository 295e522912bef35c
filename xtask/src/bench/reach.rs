//! `tenantry reach --all` against NCA on one generated cluster, and against itself on a larger one.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tenantry_testbed::cargo;
use tenantry_testbed::programs;

use crate::measure::{Targets, median, timed};
use crate::progress::Step;
use crate::setup;

const NCA: &str = "network-config-analyzer==2.1.0";
const TENANTS: usize = 100;
const PODS_PER_TENANT: usize = 10;
const MIN_SPEEDUP: f64 = 200.0;
const MAX_GROWTH: f64 = 15.0;

/// `reach --all` on 1,000 pods against NCA, and on 10,000 against 1,000
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs of tenantry at each size, of which the median counts; NCA runs once
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let nca = install_nca()?;
    let tenantry = cargo::build_tenantry("release")?;
    let scratch = tempfile::tempdir()?;
    let [small, large] =
        [TENANTS, 10 * TENANTS].map(|tenants| write_cluster(scratch.path(), tenants));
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

/// Tenants that talk among themselves, and one pod of each to a store in the first.
fn write_cluster(scratch: &Path, tenants: usize) -> anyhow::Result<PathBuf> {
    let pods = |app: &str| json!({"matchLabels": {"app": app}});
    let (neighbours, s3) = (json!([{"podSelector": {}}]), json!([{"port": 8333}]));
    let store = json!([{"namespaceSelector": {"matchLabels": {"tenant": "t0"}}, "podSelector": pods("p0")}]);
    let anyone = json!([{"namespaceSelector": {}}]);
    let policies = [
        (
            "isolate",
            json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": neighbours}], "egress": [{"to": neighbours}]}),
        ),
        (
            "to-store",
            json!({"podSelector": pods("p1"), "policyTypes": ["Egress"],
            "egress": [{"to": store, "ports": s3}]}),
        ),
        (
            "store",
            json!({"podSelector": pods("p0"), "policyTypes": ["Ingress"],
            "ingress": [{"from": anyone, "ports": s3}]}),
        ),
    ];

    let mut objects: Vec<Value> = Vec::new();
    for tenant in (0..tenants).map(|number| format!("t{number}")) {
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": tenant, "labels": {"tenant": tenant}}}));
        for app in (0..PODS_PER_TENANT).map(|number| format!("p{number}")) {
            objects.push(json!({"apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": app, "namespace": tenant, "labels": {"app": app}},
                "spec": {"containers": [{"name": "c", "image": "x"}]}}));
        }
        for (name, spec) in &policies {
            objects.push(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
                "metadata": {"name": name, "namespace": tenant}, "spec": spec}));
        }
    }
    let mut text = String::new();
    objects.iter().try_for_each(|object| writeln!(text, "---\n{object}"))?;
    let folder = scratch.join(tenants.to_string());
    fs::create_dir(&folder)?;
    fs::write(folder.join("cluster.yaml"), text)?;
    Ok(folder)
}

/// The lines of either tool's list, in netpol-analyzer's spelling.
fn connections(list: &str) -> BTreeSet<String> {
    let respell = |line: &str| {
        let line = line.replace("All connections", "All Connections").replace("{protocols:", "");
        line.replace(",dst_ports:", " ").replace('}', "")
    };
    list.lines().filter(|line| line.contains(" => ")).map(respell).collect()
}
