//! An alert that passes review fires for ever. `check` says why, and Prometheus' own engine agrees.
//! Another is sound as text, and went blind when an exporter renamed its metric.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use tenantry_testbed::{History, Process, programs, sandbox, workspace_root};

use super::print::heading;
use crate::progress::step;

/// Six hours ago an upgrade renamed the metric, and two hours ago the queue grew.
const EXPORTER: &str = "
metrics:
  render_queue_length: gauge Jobs that wait.
  render_queue_waiting_jobs: gauge Jobs that wait.
targets:
  render render-0:9400:
    render_queue_length: 10~60; -100h 340; -97h 10~60; -6h _
    render_queue_waiting_jobs: _; -6h 10~60; -2h 480
";

const QUEUE_RULE: &str = "groups:
- name: render
  rules:
  - alert: RenderQueueLong
    expr: render_queue_length > 200
    for: 10m
";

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
    show(tenantry, &folder, "check corrected.yaml", 0)?;
    promtool.map_or(Ok(()), |promtool| renamed_metric(tenantry, &promtool, &folder))
}

fn renamed_metric(tenantry: &Path, promtool: &Path, folder: &Path) -> anyhow::Result<()> {
    let history = History::new(&[EXPORTER.to_owned()])?;
    let store = step("start a Prometheus with a week of made-up history", || {
        history.prometheus(promtool, "")
    })?;
    let on_server = format!("check queue.yaml --prometheus {}", store.url);
    fs::write(folder.join("queue.yaml"), QUEUE_RULE)?;
    println!(
        "\nAn exporter was upgraded six hours ago. The text of its alert is as sound as ever:\n"
    );
    show(tenantry, folder, "check queue.yaml", 0)?;
    println!("The server knows better:\n");
    show(tenantry, folder, &on_server, 1)?;
    fs::write(folder.join("queue.yaml"), QUEUE_RULE.replace("length", "waiting_jobs"))?;
    println!("With that fix, the replay shows what nobody was told:\n");
    show(tenantry, folder, &on_server, 0)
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
