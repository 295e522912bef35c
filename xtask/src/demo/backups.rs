//! Data is destroyed and comes back; a tenant's path breaks, and it learns why; a tenant tries
//! another's backup; the cluster is lost.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use tenantry_testbed::json::text;
use tenantry_testbed::{BackupPlatform, Etcd, Node, Process, SeaweedFs, sandbox};

use super::platform::Platform;
use super::print::{heading, print_table};
use crate::progress::step;

const COUNT: &str = "SELECT count(*) FROM orders";

pub(super) fn run(demo: &Platform) -> anyhow::Result<()> {
    heading("Backups");
    match Node::skip_reason() {
        None => with_pods(&demo.tenantry),
        Some(reason) => {
            agent_alone(demo)?;
            println!("Left out, as {reason}: the operator's Jobs, PostgreSQL, the probe, the");
            println!("gateway, and the recovery from a lost cluster.");
            Ok(())
        }
    }
}

fn with_pods(tenantry: &Path) -> anyhow::Result<()> {
    let (shop, etcd) = (BackupPlatform::POSTGRES, BackupPlatform::ETCD);
    let platform = step("start a node, with the operator, etcd and PostgreSQL as pods", || {
        BackupPlatform::start(tenantry)
    })?;
    platform.psql("CREATE TABLE orders AS SELECT generate_series(1, 5000) AS id")?;
    step("probe tenant-acme's path, and back its database up", || {
        platform.until_ended(&platform.back_up(shop, "nightly")?, "Succeeded")
    })?;
    let artifact = platform.artifact(shop, "nightly")?;
    println!("\n  {}\n  {}\n", text(&artifact["uri"]), text(&artifact["checksum"]));

    let drilled = step("drill it: restore it into a throwaway database", || {
        tenantry_testbed::Process::output(&mut platform.command("drill -n tenant-acme --wait"))
    })?;
    println!("\n{drilled}");

    platform.psql("DELETE FROM orders")?;
    let destroyed = platform.psql(COUNT)?;
    step("delete every order, and restore", || {
        platform.until_ended(&platform.restore(shop, "nightly", "undo")?, "Succeeded")
    })?;
    let restored = platform.psql(COUNT)?;
    ensure!(restored == "5000", "{restored} orders came back");
    println!("\n  orders: 5000, then {destroyed}, then {restored}\n");

    platform.cut_off(shop.namespace, 0)?;
    step("drop tenant-acme's packets to the first endpoint, and back up again", || {
        platform.until_ended(&platform.back_up(shop, "detour")?, "Succeeded")
    })?;
    println!("\nPolicy allows every path. The pods know better, so the backup took the second:\n");
    print_probes(&platform)?;
    println!(
        "`partial`: that tenant has no credentials yet, so its probe could not try a write.\n"
    );

    platform.cut_off(shop.namespace, 1)?;
    let begun = Instant::now();
    let jobs = [platform.back_up(shop, "cut-off")?, platform.back_up(etcd, "nightly")?];
    let failed = step("drop those to the second too, and back both tenants up", || {
        platform.until_ended(&jobs[0], "Failed")
    })?;
    println!("\n  tenant-acme, after {:.0?}: {}", begun.elapsed(), text(&failed["message"]));
    println!("  tenant-root: {}", text(&platform.until_ended(&jobs[1], "Succeeded")?["phase"]));

    let theirs = platform.artifact(etcd, "nightly")?;
    println!("\nWith the key in its namespace, tenant-acme deletes {}:\n", text(&theirs["uri"]));
    let answer = platform.request_as(shop.namespace, "DELETE", text(&theirs["uri"]))?;
    ensure!(answer.contains("AccessDenied"), "the gateway let it: {answer}");
    println!("  {}\n", answer.lines().last().unwrap_or_default());
    lost_cluster(platform)
}

fn lost_cluster(platform: BackupPlatform) -> anyhow::Result<()> {
    let shop = BackupPlatform::POSTGRES;
    let platform = step("destroy the cluster, and start an empty one", || platform.lose_cluster())?;
    println!("\n  $ tenantry backup import -A");
    Process::output(&mut platform.command("import -A"))?
        .lines()
        .for_each(|line| println!("  {line}"));
    println!();
    step("restore tenant-acme's database", || {
        platform.until_ended(&platform.restore(shop, "nightly", "recover")?, "Succeeded")
    })?;
    let restored = platform.psql(COUNT)?;
    ensure!(restored == "5000", "{restored} orders came back");
    println!("\n  orders: {restored}");
    Ok(())
}

fn print_probes(platform: &BackupPlatform) -> anyhow::Result<()> {
    let service = platform.api().get("SharedService", "backups")?;
    let mut rows = Vec::new();
    for group in service["status"]["probes"].as_array().context("no probes")? {
        for tenant in group["namespaces"].as_array().into_iter().flatten() {
            let cells = [tenant, &group["endpoint"], &group["result"], &group["message"]];
            rows.push(cells.map(|cell| text(cell).to_owned()));
        }
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    print_table(["TENANT", "ENDPOINT", "PROBE", ""], &rows);
    Ok(())
}

/// What a Job would run, run here.
fn agent_alone(demo: &Platform) -> anyhow::Result<()> {
    const KEY: &str = "tenant-acme/etcd/nightly";
    let etcd = step("start a tenant's etcd", || Etcd::start(None))?;
    demo.seaweedfs.create_bucket("backups")?;
    let agent = |arguments: &[&str]| {
        let output = Process::command(&demo.tenantry, &sandbox::folder("agent")?)
            .args([&["agent"], arguments, &["--etcd", &etcd.url, "--report=none"]].concat())
            .args(["--endpoint", &demo.seaweedfs.s3_url, "--bucket=backups", "--key", KEY])
            .env("AWS_ACCESS_KEY_ID", SeaweedFs::ACCESS_KEY)
            .env("AWS_SECRET_ACCESS_KEY", SeaweedFs::SECRET_KEY)
            .output()?;
        let report: Value = serde_json::from_slice(&output.stdout)?;
        println!("\n  $ tenantry agent {} --etcd {}\n  {report}", arguments[0], etcd.url);
        anyhow::Ok(report)
    };

    etcd.ask("put order/1 books")?;
    let stored = agent(&["backup"])?;
    let restore = ["restore", "--checksum", text(&stored["stored"]["checksum"])];
    etcd.ask("del order/1")?;
    agent(&restore)?;
    ensure!(etcd.ask("get order/1 --print-value-only")? == "books\n", "the key is not back");
    println!("\nA key that was deleted in between is back. With the object overwritten:");
    demo.seaweedfs.upload(&format!("backups/{KEY}"), 100)?;
    ensure!(agent(&restore)?["failed"].is_string(), "a corrupted object was restored");
    println!();
    Ok(())
}
