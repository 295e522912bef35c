//! The statement of all that the demo's tenants have held.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use tenantry_testbed::{Process, workspace_root};

use super::platform::Platform;
use super::print::heading;

const PAGE: &str = "target/statement.html";

/// So that there is more to bill than the demo's two minutes.
pub(super) fn pods_started() -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(72))
}

pub(super) fn run(demo: &Platform) -> anyhow::Result<()> {
    heading("The statement");
    let from = pods_started();
    let arguments =
        ["--from", &from[.."2026-03-01".len()], "--prices", "examples/usage/prices.yaml"];
    let usage = |format| {
        let mut command = Command::new(&demo.tenantry);
        command.current_dir(workspace_root()).env("TENANTRY_LEDGER", &demo.ledger);
        Process::output(command.arg("usage").args(arguments).args(["--format", format]))
    };
    println!(
        "By their status, the pods started three days ago. While Prometheus was stopped nothing"
    );
    println!("was scraped, so the sizes of that stretch stay held. Until SeaweedFS first measured");
    println!("them they were unknown, which the statement lists and does not count as zero.\n");
    println!("$ tenantry usage {}\n{}", arguments.join(" "), usage("table")?);
    std::fs::create_dir_all(workspace_root().join("target"))?;
    std::fs::write(workspace_root().join(PAGE), usage("html")?)?;
    println!("The same with daily charts is in {PAGE}.");
    Ok(())
}
