//! Each shipped database: back up, drill, destroy, restore, compare.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{BackupPlatform, Node, Process, cargo, sandbox, skip, wait};

use super::{ETCD, KEYS, POSTGRES, ROWS};

const BACKUP: &str = "Backup.backups.cozystack.io";

#[test]
fn four_databases_are_drilled_and_restored_and_a_cut_dump_fails_its_drill() -> Result<()> {
    if let Some(reason) = Node::skip_reason() {
        return skip::because(reason).unwrap_or(Ok(()));
    }
    let platform = BackupPlatform::start(&cargo::static_tenantry()?)?;
    platform.add_further_databases()?;
    let all = [POSTGRES, ETCD, BackupPlatform::MARIADB, BackupPlatform::MONGODB];
    platform.psql(
        "CREATE TABLE orders AS SELECT id, md5(id::text) AS item FROM generate_series(1, 5000) id",
    )?;
    platform.etcdctl("put orders/1 item")?;
    platform.mariadb(
        "CREATE DATABASE shop; USE shop; CREATE TABLE orders AS SELECT seq FROM seq_1_to_300",
    )?;
    platform.mongodb_orders(Some("{\"_id\": 1}\n{\"_id\": 2}\n"))?;
    let contents = || -> Result<[String; 4]> {
        let sum = "SELECT SUM(seq) FROM shop.orders";
        Ok([
            platform.psql(ROWS)?,
            platform.etcdctl(KEYS)?,
            platform.mariadb(sum)?,
            platform.mongodb_orders(None)?,
        ])
    };
    let before = contents()?;
    let run_all = |start: &dyn Fn(_) -> Result<Value>| -> Result<()> {
        let jobs = all.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        jobs.iter().try_for_each(|job| platform.until_ended(job, "Succeeded").map(drop))
    };
    run_all(&|application: tenantry_testbed::Application| {
        platform.back_up(application, application.name)
    })?;

    it_reaches_the_gateway_alone(&platform)?;
    let found = drill(&platform)?;
    for (message, expected) in
        found.iter().zip(["1 table, 5000 rows", "1 key", "1 table, 300 rows", "2 documents"])
    {
        assert!(
            message.starts_with("restorable DrillPassed") && message.contains(expected),
            "{found:#?}"
        );
    }
    assert_eq!(contents()?, before);

    platform.psql("DROP TABLE orders")?;
    platform.etcdctl("del orders/ --prefix")?;
    platform.mariadb("DROP DATABASE shop")?;
    platform.mongodb_orders(Some("{\"_id\": 9}\n"))?;
    run_all(&|application| platform.restore(application, application.name, application.name))?;
    assert_eq!(contents()?, before);

    for application in all {
        cut_short(&platform, &format!("{}/{}", application.namespace, application.name))?;
    }
    let found = drill(&platform)?;
    assert!(
        found.len() == 4 && found.iter().all(|row| row.starts_with("failed DrillFailed")),
        "{found:#?}"
    );
    let is_a_drills =
        |namespace: &Value| text(&namespace["metadata"]["name"]).starts_with("tenantry-drill-");
    wait::until("the drills' namespaces are gone", || {
        Ok(!platform.api().list("Namespace", "")?.iter().any(is_a_drills))
    })
}

/// Drills each application's newest Backup, and returns each row's state, reason and message.
fn drill(platform: &BackupPlatform) -> Result<Vec<String>> {
    let mut command = platform.command("drill -A --wait --timeout 3m --format json");

    let rows: Value = serde_json::from_slice(&command.output()?.stdout)?;
    Ok(items(&rows["results"])
        .map(|row| ["state", "reason", "message"].map(|field| text(&row[field])).join(" "))
        .collect())
}

/// The node enforces no policy, so `reach` judges it. This drill's check keeps it running until the
/// next request replaces it.
fn it_reaches_the_gateway_alone(platform: &BackupPlatform) -> Result<()> {
    let api = platform.api();
    let set_parameters = |parameters: Value| {
        let mut strategies = api.get("BackupClass", POSTGRES.class)?["spec"]["strategies"].take();
        strategies[0]["parameters"] = parameters;
        api.patch("BackupClass", POSTGRES.class, &json!({"spec": {"strategies": strategies}}))
    };
    set_parameters(json!({"tenantry.io/drill-check": "SELECT pg_sleep(600) IS NOT NULL"}))?;
    Process::output(&mut platform.command(&format!("drill -n {}", POSTGRES.namespace)))?;
    wait::until("the drill runs", || {
        let is_it = |pod: &Value| {
            pod["spec"]["containers"][0]["name"] == "drill" && pod["status"]["phase"] == "Running"
        };
        Ok(api.list("Pod", "")?.iter().any(is_it))
    })?;
    set_parameters(json!({}))?;

    let mut reach = Process::command(crate::bed::binary(), &sandbox::folder("reach")?);
    reach.args(["reach", "--cluster", "--all", "--format=lines"]);
    let listed = Process::output(reach.env("KUBECONFIG", &platform.node.plane.kubeconfig))?;
    let connections: Vec<_> =
        listed.lines().filter(|line| line.contains("tenantry-drill-")).collect();
    let is_to_gateway = |line: &&str| {
        line.starts_with("tenantry-drill-")
            && line.contains("=> platform/tenantry-gateway")
            && line.ends_with("TCP 8443")
    };
    assert!(!connections.is_empty() && connections.iter().all(is_to_gateway), "{connections:#?}");
    Ok(())
}

/// Cuts a quarter off the object, and records the size and checksum of the rest.
fn cut_short(platform: &BackupPlatform, backup: &str) -> Result<()> {
    let stored = platform.api().get(BACKUP, backup)?;
    let object = text(&stored["status"]["artifact"]["uri"]).trim_start_matches("s3://");
    let mut content = platform.s3.read(object)?;
    content.truncate(content.len() * 3 / 4);
    platform.s3.write(object, &content)?;
    let sum = Process::output(
        std::process::Command::new("sha256sum").arg(sandbox::file("cut", &content)?),
    )?;
    let artifact = json!({"sizeBytes": content.len(), "checksum": format!("sha256:{sum:.64}")});
    platform.api().patch(BACKUP, backup, &json!({"status": {"artifact": artifact}})).map(drop)
}
