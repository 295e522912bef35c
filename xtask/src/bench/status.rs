//! `status -A` against kubectl. docs/performance.md has the method.

use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};
use tenantry_testbed::json::items;
use tenantry_testbed::{
    ControlPlane, Operator, Process, cargo, databases, objects, programs, sandbox,
};

use crate::measure::{Targets, median, peak_memory, timed};
use crate::progress::step;
use crate::setup;

const TENANTS: usize = 1000;
const BACKUPS_EACH: u64 = 10;
const CLIENTS: usize = 8;
const ROUNDS: usize = 7;
const KINDS: &str = "namespaces,postgreses,plans,backups,backupclasses";

pub(super) fn run() -> anyhow::Result<()> {
    setup::servers()?;
    let (tenantry, plane) = (cargo::build_tenantry("release")?, ControlPlane::start()?);
    plane.api.apply_yaml(&Operator::crds(&tenantry)?)?;
    databases::install(&plane.api)?;
    step("give 1,000 tenants a database, a Plan and 10 Backups each", || fill(&plane))?;

    let (folder, kubectl) = (sandbox::folder("status")?, programs::pinned("kubectl")?);
    let command = |program, arguments: &[&str]| -> Command {
        let mut command = Process::command(program, &folder);
        command.args(arguments).env("KUBECONFIG", &plane.kubeconfig);
        command
    };
    let status = |format| command(&tenantry, &["status", "-A", "--format", format]);
    let overview: Value = serde_json::from_str(&timed(&mut status("json"))?.1)?;
    let backups =
        items(&overview["tenants"]).flat_map(|tenant| items(&tenant["applications"][0]["backups"]));
    ensure!(
        u64::try_from(backups.count())? == BACKUPS_EACH * u64::try_from(TENANTS)?,
        "Backups are missing"
    );

    let mut commands = [
        status("table"),
        command(&kubectl, &["get", KINDS, "-A"]),
        command(&kubectl, &["get", KINDS, "-A", "-o", "name"]),
    ];
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            times.push(timed(command)?.0);
        }
    }
    let [own, table, names] = times.map(median);
    println!("tenantry {own:.2} s; kubectl {table:.2} s for its table, {names:.2} s for names");
    let mut targets = Targets::default();
    targets.at_most("time, over that of kubectl's faster form", own / table.min(names), 1.5);
    for format in ["table", "json", "html"] {
        targets.at_most(
            &format!("peak memory in MiB, as {format}"),
            peak_memory(&mut status(format))?,
            128.0,
        );
    }
    targets.verdict()
}

fn fill(plane: &ControlPlane) -> anyhow::Result<()> {
    let share = |first: usize| {
        (first..TENANTS).step_by(CLIENTS).try_for_each(|number| {
            let name = format!("tenant-{number}");
            plane.api.create(&objects::namespace(&name, &json!({})))?;
            databases::protect(&plane.api, &format!("{name}/db"), BACKUPS_EACH)
        })
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|first| scope.spawn(move || share(first))).collect();
        clients.into_iter().try_for_each(|client| client.join().expect("no panic"))
    })
}
