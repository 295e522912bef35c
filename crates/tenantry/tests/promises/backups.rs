//! Backups and their objects in the bucket, as the release's operator and agent wrote them.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{ControlPlane, Etcd, Operator, SeaweedFs, kubelet, sandbox, wait};

use crate::{Facts, Run, binary, ensure_kept, json_fields, leaves, released, text_of};

const BUCKET: &str = "cozy-backups";
/// Each Backup in `stored/backups.json`, and the data that it was taken of.
const BACKUPS: [(&str, &str); 2] = [("first", "the first state"), ("second", "the second state")];
const SNAPSHOT_KEY: &str = "shop/etcd/by-hand";

#[test]
fn backups_list_verify_and_restore() -> Result<()> {
    let store = SeaweedFs::start()?;
    store.create_bucket(BUCKET)?;
    store
        .write(&format!("{BUCKET}/{SNAPSHOT_KEY}"), &fs::read(released("stored/etcd.snapshot"))?)?;
    restore_the_etcd_snapshot(&store)?;

    let plane = cluster_as_released(&store)?;
    let account = plane.account_with("backup", &Operator::role("backup")?)?;
    let arguments =
        ["--enable=backup", "--backup-credentials=platform/bucket", "--agent-image=tenantry"];
    let operator = Operator::start(&binary(), &account, &arguments)?;
    let kubeconfig = [("KUBECONFIG", text_of(&plane.kubeconfig)?)];
    let backup =
        |words: &str| Run::new(&format!("backup {words} -n shop --format json"), &kubeconfig);

    let listed = backup("list")?.ok()?.json()?;
    let verified = backup("verify first second --timeout 90s")?.ok()?.json()?;
    let reasons: Vec<_> = items(&verified["results"]).map(|result| &result["reason"]).collect();
    assert_eq!(reasons, ["ChecksumMatches"; 2]);
    let mut facts: Facts = &json_fields("list", &listed) | &json_fields("verify", &verified);
    facts
        .extend(leaves("list has ", &listed).iter().map(|(path, leaf)| format!("{path} = {leaf}")));
    let last_success = "tenantry_backup_last_success_timestamp_seconds";
    wait::until(last_success, || Ok(operator.metric(last_success, &[r#"tenant="shop""#])? > 0.0))?;

    let folder = sandbox::folder("pods")?;
    for (name, data) in BACKUPS {
        let restored = std::thread::scope(|scope| {
            let command = scope.spawn(|| backup(&format!("restore {name} --wait --timeout 90s")));
            let job = wait::for_ok(|| {
                let mut jobs = plane.api.list("Job.batch", "shop")?.into_iter();
                jobs.find(|job| job["status"]["startTime"].is_null()).context("no new Job")
            })?;
            let has_succeeded = kubelet::run_pod(&plane.api, &job, &binary(), &folder)?;
            kubelet::end_job(&plane.api, &job, has_succeeded)?;
            command.join().expect("the command's thread does not panic")
        })?;
        facts.extend(json_fields("restore", &restored.ok()?.json()?));
        assert_eq!(fs::read_to_string(folder.join("data"))?, data);
    }

    // The recorded checksum is really compared.
    let first = plane.api.get("Backup.backups.cozystack.io", "shop/first")?;
    store.write(object_of(&first), b"the wrong state")?;
    let damaged = backup("verify first --timeout 90s")?;
    assert_eq!(damaged.code, 1);
    assert_eq!(damaged.json()?["results"][0]["reason"], "ChecksumDiffers");
    ensure_kept("backups", &facts)
}

/// Today's CRDs with the release's objects, whose data is put into the store.
fn cluster_as_released(store: &SeaweedFs) -> Result<ControlPlane> {
    let plane = ControlPlane::start()?;
    let api = &plane.api;
    api.apply_yaml(&Operator::crds(&binary())?)?;
    api.apply_yaml(&fs::read_to_string(released("input/shop.yaml"))?)?;
    let source = json!({"stringData": {
        "accessKey": SeaweedFs::ACCESS_KEY,
        "secretKey": SeaweedFs::SECRET_KEY,
        "bucketName": BUCKET,
        "endpoint": store.s3_url,
    }});
    api.create(&merged(objects::new("v1", "Secret", "platform/bucket"), &source))?;
    // With a source of its own, the tenant goes straight to the store.
    let own = json!({"metadata": {"labels": {"tenantry.io/backup-credentials-for": "shop"}}});
    api.create(&merged(merged(objects::new("v1", "Secret", "platform/shop"), &source), &own))?;

    let stored: Value = serde_json::from_slice(&fs::read(released("stored/backups.json"))?)?;
    for object in items(&stored) {
        api.create(object)?;
        if object["kind"] == "Backup" {
            let path = object_of(object);
            store.write(path, &fs::read(released(&format!("stored/{path}")))?)?;
        }
    }
    Ok(plane)
}

fn restore_the_etcd_snapshot(store: &SeaweedFs) -> Result<()> {
    let report: Value = serde_json::from_slice(&fs::read(released("stored/etcd.report.json"))?)?;
    let etcd = Etcd::start(None)?;
    let environment = [
        ("AWS_ACCESS_KEY_ID", SeaweedFs::ACCESS_KEY),
        ("AWS_SECRET_ACCESS_KEY", SeaweedFs::SECRET_KEY),
        ("TENANTRY_S3_ENDPOINT", &store.s3_url),
        ("TENANTRY_S3_BUCKET", BUCKET),
        ("TENANTRY_S3_KEY", SNAPSHOT_KEY),
        ("TENANTRY_S3_CHECKSUM", text(&report["stored"]["checksum"])),
    ];
    let restored = Run::new(&format!("agent restore --etcd {}", etcd.url), &environment)?.ok()?;
    assert_eq!(etcd.ask("get --prefix /")?, "/changed\nnew\n/kept\nvalue\n");
    ensure_kept("agent", &json_fields("agent restore", &restored.json()?))
}

/// The object that a Backup records, as `bucket/key`.
fn object_of(backup: &Value) -> &str {
    text(&backup["status"]["artifact"]["uri"]).trim_start_matches("s3://")
}
