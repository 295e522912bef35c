//! `cargo xtask demo`: one small platform on loopback, and a short scene for each part.

mod alerts;
mod backups;
mod grafana;
mod metering;
mod paths;
mod usage;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use tenantry_testbed::{
    ControlPlane, MetricsStore, Operator, SeaweedFs, objects, programs, sandbox,
};

use crate::progress::step;
use crate::{cargo, setup};

/// Each is the child of the one before.
const TENANTS: [&str; 3] = ["tenant-root", "tenant-acme", "tenant-acme-dev"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave everything running afterwards, and print the kubeconfig
    #[arg(long)]
    keep: bool,

    /// End what --keep left running
    #[arg(long, conflicts_with = "keep")]
    stop: bool,
}

/// What the scenes play on.
struct Stage {
    tenantry: PathBuf,
    plane: ControlPlane,
    seaweedfs: SeaweedFs,
    prometheus: MetricsStore,
    ledger: PathBuf,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if args.stop {
        println!("{}", if stop_kept()? { "Stopped." } else { "No demo is running." });
        return Ok(());
    }
    setup::conda_environment()?;
    let mut stage = Stage::set(cargo::build_tenantry("dev")?)?;
    let meter = metering::begin(&stage)?;
    // Scenes that need no bucket size come here, while SeaweedFS takes its first measurement.
    alerts::scene(&stage.tenantry)?;
    let paths = paths::scene(&stage)?;
    backups::scene(&stage)?;
    grafana::scene(&stage)?;
    metering::scene(&mut stage)?;
    usage::scene(&stage)?;

    if args.keep {
        keep(&stage)?;
        std::mem::forget((stage, meter, paths));
        std::process::exit(0);
    }
    Ok(())
}

impl Stage {
    fn set(tenantry: PathBuf) -> anyhow::Result<Self> {
        let seaweedfs = step("start SeaweedFS", SeaweedFs::start)?;
        let prometheus =
            step("start Prometheus", || MetricsStore::prometheus(&[seaweedfs.metrics_address]))?;
        let plane = step("start etcd, kube-apiserver and the controller manager", || {
            let mut plane = ControlPlane::start()?;
            plane.api.apply_yaml(&Operator::crds(&tenantry)?)?;
            plane.api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
            plane.start_controller_manager()?;
            Ok(plane)
        })?;
        for (depth, name) in TENANTS.iter().enumerate() {
            // As on Cozystack, a tenant has a label for itself and for each ancestor.
            let lineage =
                TENANTS[..=depth].iter().map(|it| (format!("tenant.cozystack.io/{it}"), json!("")));
            plane.api.create(&objects::namespace(name, &lineage.collect()))?;
        }
        let ledger = sandbox::folder("ledger")?.join("usage.db");
        Ok(Self { tenantry, plane, seaweedfs, prometheus, ledger })
    }

    /// Runs one part of the operator under that part's role.
    fn operator(&self, part: &str, arguments: &[&str]) -> anyhow::Result<Operator> {
        let account = self.plane.account_with(part, &Operator::role(part)?)?;
        let arguments = [&["--enable", part], arguments].concat();
        step(format!("tenantry run {}", arguments.join(" ")), || {
            Operator::start(&self.tenantry, &account, &arguments)
        })
    }
}

/// Holds the path of the sandbox that was kept.
fn kept_marker() -> PathBuf {
    programs::folder().join("kept-demo")
}

fn keep(stage: &Stage) -> anyhow::Result<()> {
    // Only one can be found again.
    stop_kept()?;
    std::fs::write(kept_marker(), sandbox::keep()?.as_os_str().as_bytes())?;
    heading("Still running");
    println!("  export KUBECONFIG={}", stage.plane.kubeconfig.display());
    println!("  {} get workloads -A", programs::pinned("kubectl")?.display());
    println!("  {} usage --ledger {}", stage.tenantry.display(), stage.ledger.display());
    println!("\nS3 is at {}, Prometheus at {}.", stage.seaweedfs.s3_url, stage.prometheus.url);
    println!("`cargo xtask demo --stop` ends it all.");
    Ok(())
}

fn stop_kept() -> anyhow::Result<bool> {
    let Ok(root) = std::fs::read(kept_marker()) else { return Ok(false) };
    ensure!(!root.is_empty(), "{} is empty", kept_marker().display());
    let was_running = sandbox::release(Path::new(std::ffi::OsStr::from_bytes(&root)))?;
    std::fs::remove_file(kept_marker())?;
    Ok(was_running)
}

fn heading(title: &str) {
    println!("\n== {title}\n");
}

fn print_table<const COLUMNS: usize>(header: [&str; COLUMNS], rows: &[[String; COLUMNS]]) {
    let header = header.map(str::to_owned);
    let lines = || std::iter::once(&header).chain(rows);
    let width = |column: usize| lines().map(|row| row[column].len()).max().unwrap_or(0);
    for row in lines() {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
        println!("  {}", cells.collect::<Vec<_>>().join("   ").trim_end());
    }
    println!();
}
