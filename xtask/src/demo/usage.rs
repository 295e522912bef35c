//! The statement of what the demo's tenants have held, and a month that is closed.

use std::process::Command;

use tenantry_testbed::{Process, sandbox, workspace_root};

use super::platform::Platform;
use super::print::heading;

const PAGE: &str = "target/statement.html";

pub(super) fn run(demo: &Platform) -> anyhow::Result<()> {
    heading("The statement");
    let examples = workspace_root().join("examples/usage");
    let march = sandbox::file("march.db", std::fs::read(examples.join("march.db"))?)?;
    let tenantry = |ledger, arguments: &str| {
        let mut command = Command::new(&demo.tenantry);
        command.current_dir(&examples).env("TENANTRY_LEDGER", ledger);
        Process::output(command.args(arguments.split(' ')))
    };
    println!(
        "While Prometheus was stopped nothing was scraped, so the sizes of that stretch stay held."
    );
    println!(
        "Until SeaweedFS first measured them they were unknown, which is listed and is not zero.\n"
    );
    println!("$ tenantry usage\n{}", tenantry(&demo.ledger, "usage")?);

    println!(
        "A month that is over is closed, here a made-up one. From then on its bills stay as they are.\n"
    );
    let close = "ledger close --month 2026-03 --prices prices.yaml --accept-incomplete";
    println!("$ tenantry {close}\n{}", tenantry(&march, close)?);
    std::fs::create_dir_all(workspace_root().join("target"))?;
    std::fs::write(
        workspace_root().join(PAGE),
        tenantry(&march, "usage --month 2026-03 --format html")?,
    )?;
    println!("The page for its customers is in {PAGE}.");
    Ok(())
}
