//! An alert that passes review fires for ever. `check` says why, and Prometheus' own engine agrees.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use tenantry_testbed::{Process, programs, sandbox, workspace_root};

use super::print::heading;

pub(super) fn run(tenantry: &Path) -> anyhow::Result<()> {
    heading("Alerts");
    let folder = sandbox::folder("alerts")?;
    let example = workspace_root().join("examples/alerts");
    fs::copy(example.join("rules/backups.yaml"), folder.join("backups.yaml"))?;
    fs::copy(example.join("corrected/backups.yaml"), folder.join("corrected.yaml"))?;
    let promtool = programs::from_debian("promtool");

    if let Some(promtool) = &promtool {
        println!("This rule guards the backups, and promtool finds nothing wrong with it:\n");
        show(promtool, &folder, "check rules backups.yaml", 0)?;
    }
    show(tenantry, &folder, "check backups.yaml --proofs proofs", 1)?;
    match &promtool {
        Some(promtool) => {
            println!(
                "The proof passes only if the rule fires on series that leave its fix quiet:\n"
            );
            show(promtool, &folder, "test rules proofs/BackupOverdue.test.yaml", 0)?;
        }
        None => println!("The proof was not run: promtool is missing. Try `cargo xtask setup`.\n"),
    }
    show(tenantry, &folder, "check corrected.yaml", 0)
}

fn show(program: &Path, folder: &Path, arguments: &str, expected: i32) -> anyhow::Result<()> {
    let name = program.file_name().unwrap_or_default().display();
    let output = Process::command(program, folder).args(arguments.split(' ')).output()?;
    ensure!(output.status.code() == Some(expected), "{name} {arguments} gave {output:?}");
    println!("  $ {name} {arguments}");
    for line in String::from_utf8(output.stdout)?.trim_end().lines() {
        println!("  {line}");
    }
    println!();
    Ok(())
}
