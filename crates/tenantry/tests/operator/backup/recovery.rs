//! The catalogue, and `tenantry backup import`.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::{S3Key, wait};

use super::{BACKUP, BUCKET, Bed, db, items, name_of, object_of, secret, text, verdict};

/// Made for these tests with `age-keygen`.
const AGE_KEY: &str = "AGE-SECRET-KEY-14M5TLW7LQZ3LLAZNKLFFSKQJE8E2E4AHL0CKYZ78X8YR3H8DKSXSTLK0MP";

fn entries(bed: &Bed, namespace: &str) -> Result<Vec<String>> {
    let mut keys = bed.weed.keys(BUCKET)?;
    keys.retain(|key| key.starts_with(&format!(".tenantry/catalogue/{namespace}/")));
    Ok(keys)
}

/// The exit code, and each row as `namespace/name state reason`.
fn import(bed: &Bed, arguments: &str) -> Result<(Option<i32>, Vec<String>)> {
    let output = bed.command(&format!("import {arguments} --format json")).output()?;
    let rows: Value =
        serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    let line = |row: &Value| {
        let [namespace, name, state, reason] =
            ["namespace", "name", "state", "reason"].map(|field| text(&row[field]));
        format!("{namespace}/{name} {state} {reason}")
    };
    let mut lines: Vec<_> = items(&rows["results"]).map(line).collect();
    lines.sort();
    Ok((output.status.code(), lines))
}

fn prepare(bed: &Bed, namespaces: &[&str]) -> Result<()> {
    namespaces.iter().try_for_each(|namespace| bed.tenant(namespace))?;
    bed.class(
        "sealed",
        "Job",
        "agent",
        &json!({"tenantry.io/compression": "zstd", "tenantry.io/encryption": "age"}),
    )?;
    bed.api
        .create(&secret(
            "platform/tenantry-backup-encryption",
            &json!({}),
            &json!({"identity": AGE_KEY}),
        ))
        .map(drop)
}

#[test]
fn a_new_cluster_gets_its_backups_from_the_bucket_alone() -> Result<()> {
    let bed = Bed::start()?;
    prepare(&bed, &["east", "west", "gone"])?;
    let operator = bed.operator(&[])?;
    each_backup_has_an_entry_until_it_expires(&bed)?;
    wait::for_value(0.0, || operator.metric("tenantry_backup_uncatalogued", &[]))?;
    bed.back_up("east/sealed", "sealed")?;
    bed.back_up("gone/one", "plain")?;
    bed.weed.write(object_of(&bed.back_up("west/damaged", "plain")?), b"the wrong state")?;
    for (name, content) in [("broken.1", "{"), ("later.1", r#"{"version": 2}"#)] {
        bed.weed
            .write(&format!("{BUCKET}/.tenantry/catalogue/west/{name}.json"), content.as_bytes())?;
    }
    drop(operator);

    let bed = bed.lose_cluster()?.with_class()?;
    prepare(&bed, &["east", "west", "lab"])?;
    let _operator = bed.operator(&[])?;
    bed.ask("east/early", "plain", &db())?;
    assert!(
        bed.until("BackupJob", "east/early", "Failed EarlierTenant")?.contains("backup import")
    );
    let owners = || bed.weed.read(&format!("{BUCKET}/.tenantry/owners/east.json"));
    let before = owners()?;
    assert_eq!(import(&bed, "-n east --dry-run")?.1[0], "east/one verified ObjectExists");
    assert_eq!((bed.api.list(BACKUP, "")?.len(), owners()?), (0, before));

    let expected = [
        "east/one verified ChecksumMatches",
        "east/sealed verified ChecksumMatches",
        "gone/one skipped NoNamespace",
        "west/ failed UnusableEntry",
        "west/ failed UnusableEntry",
        "west/damaged failed ChecksumDiffers",
        "west/new verified ChecksumMatches",
    ];
    assert_eq!(import(&bed, "-A")?, (Some(1), expected.map(String::from).into()));
    let imported = bed.api.get(BACKUP, "east/one")?;
    assert_eq!(verdict(&imported), "Ready True ChecksumMatches");
    let application: Value = serde_json::from_str(text(
        &imported["metadata"]["annotations"]["tenantry.io/application"],
    ))?;
    assert_eq!(application["spec"]["template"]["spec"]["containers"][0]["image"], "db");
    let again = ["east/one present AlreadyThere", "east/sealed present AlreadyThere"];
    assert_eq!(import(&bed, "-n east")?, (Some(0), again.map(String::from).into()));
    assert_eq!(import(&bed, "-n eats")?, (Some(1), vec!["eats/ failed BackupNotFound".to_owned()]));
    for backup in ["east/one", "east/sealed"] {
        assert_eq!(bed.restored(backup)?, "the first state");
    }

    into_another_namespace(&bed, &imported)?;
    bed.remake("east")?;
    assert!(import(&bed, "-A")?.1.contains(&"east/one skipped EarlierTenant".to_owned()));
    assert_eq!(import(&bed, "-n east")?.0, Some(0));
    assert_eq!(bed.restored("east/one")?, "the first state");
    Ok(())
}

fn each_backup_has_an_entry_until_it_expires(bed: &Bed) -> Result<()> {
    let env = json!([{"name": "POSTGRES_PASSWORD", "value": "hunter2"}]);
    let pod = json!({"spec": {"containers": [{"name": "db", "image": "db", "env": env}]}});
    bed.api.patch("StatefulSet", "east/db", &json!({"spec": {"template": pod}}))?;
    bed.back_up("east/one", "plain")?;
    let entry = bed.weed.read(&format!("{BUCKET}/{}", entries(bed, "east")?.concat()))?;
    let entry: Value = serde_json::from_slice(&entry)?;
    assert_eq!(entry["version"], 1);
    assert_eq!(
        entry["omitted"],
        json!(["/application/spec/template/spec/containers/0/env/0/value"])
    );
    assert!(!entry.to_string().contains("hunter2"));

    // The bucket is away as the job ends.
    bed.class("single", "Job", "agent", &json!({"tenantry.io/keep-last": "1"}))?;
    let mut old = bed.back_up("west/old", "single")?;
    bed.ask("west/new", "single", &db())?;
    let child = bed.child("Job.batch", "west/new")?;
    tenantry_testbed::kubelet::run_pod(&bed.api, &child, crate::bed::binary(), &bed.folder)?;
    let set_endpoint = |url: &str| {
        bed.api.patch("Secret", "platform/bucket", &json!({"stringData": {"endpoint": url}}))
    };
    set_endpoint("http://127.0.0.1:1")?;
    tenantry_testbed::kubelet::end_job(&bed.api, &child, true)?;
    assert!(
        bed.until("BackupJob", "west/new", "Succeeded BackupCompleted")?
            .contains("not in the catalogue yet")
    );
    // And one from before there was a catalogue.
    old["metadata"] = json!({"namespace": "west", "name": "older"});
    old["spec"]["takenAt"] = json!("2020-01-01T00:00:00Z");
    bed.api.create(&old)?;
    set_endpoint(&bed.weed.tls_url)?;
    wait::for_value(["west/new"], || {
        Ok(bed.api.list(BACKUP, "west")?.iter().map(name_of).collect::<Vec<_>>())
    })?;
    wait::until("it has the only entry", || {
        Ok(matches!(&entries(bed, "west")?[..], [only] if only.contains("/new.")))
    })
}

fn into_another_namespace(bed: &Bed, original: &Value) -> Result<()> {
    let copied = ["lab/one verified ChecksumMatches", "lab/sealed verified ChecksumMatches"];
    assert_eq!(
        import(bed, "one sealed --from east -n lab")?,
        (Some(0), copied.map(String::from).into())
    );
    for backup in ["lab/one", "lab/sealed"] {
        assert!(object_of(&bed.api.get(BACKUP, backup)?).starts_with(&format!("{BUCKET}/lab/db/")));
        assert_eq!(bed.restored(backup)?, "the first state");
    }
    assert_eq!(
        bed.status_for(&S3Key::in_namespace(&bed.api, "lab")?, "GET", object_of(original))?,
        403
    );
    wait::for_value(2, || Ok(entries(bed, "lab")?.len()))?;

    let copy = bed.api.get(BACKUP, "lab/one")?;
    bed.api.delete(BACKUP, "lab/one")?;
    bed.weed.write(object_of(&copy), b"their own")?;
    assert_eq!(import(bed, "one --from east -n lab")?.1, ["lab/one failed BackupExists"]);
    assert_eq!(bed.weed.read(object_of(&copy))?, b"their own");
    Ok(())
}
