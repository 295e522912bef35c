//! `cargo xtask demo`: one small platform on loopback, and a short example of each part.

mod alerts;
mod backups;
mod grafana;
mod metering;
mod paths;
mod platform;
mod print;
mod status;
mod usage;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use tenantry_testbed::{Node, cargo, programs, sandbox};

use self::platform::Platform;
use self::print::heading;
use crate::setup;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave everything running afterwards, and print the kubeconfig
    #[arg(long)]
    keep: bool,

    /// End what --keep left running
    #[arg(long, conflicts_with = "keep")]
    stop: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    if args.stop {
        println!("{}", if stop_kept()? { "Stopped." } else { "No demo is running." });
        return Ok(());
    }
    setup::servers()?;
    setup::node_programs();
    // One build serves the whole demo, so it is the static one if pods will run it.
    let has_node = Node::skip_reason().is_none();
    let tenantry = if has_node { cargo::static_tenantry()? } else { cargo::build_tenantry("dev")? };
    let mut demo = Platform::start(tenantry)?;
    let meter = metering::begin(&demo)?;
    // Examples that need no bucket size come here, while SeaweedFS takes its first measurement.
    alerts::run(&demo.tenantry)?;
    let paths = paths::run(&demo)?;
    backups::run(&demo)?;
    grafana::run(&demo)?;
    metering::run(&mut demo)?;
    usage::run(&demo)?;
    let api = status::run(&demo)?;

    if args.keep {
        keep(&demo, &api.1)?;
        std::mem::forget((demo, meter, paths, api));
        std::process::exit(0);
    }
    Ok(())
}

/// Holds the path of the sandbox that was kept.
fn kept_marker() -> PathBuf {
    programs::folder().join("kept-demo")
}

fn keep(demo: &Platform, page: &str) -> anyhow::Result<()> {
    // Only one can be found again.
    stop_kept()?;
    std::fs::write(kept_marker(), sandbox::keep()?.as_os_str().as_bytes())?;
    heading("Still running");
    println!("  export KUBECONFIG={}", demo.plane.kubeconfig.display());
    println!("  {} get workloads -A", programs::pinned("kubectl")?.display());
    println!("  {} usage --ledger {}", demo.tenantry.display(), demo.ledger.display());
    println!("\nThe status page is at {page}. A token for it:\n");
    println!("  {} -n kube-system create token api", programs::pinned("kubectl")?.display());
    println!("\nS3 is at {}, Prometheus at {}.", demo.seaweedfs.s3_url, demo.prometheus.url);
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
