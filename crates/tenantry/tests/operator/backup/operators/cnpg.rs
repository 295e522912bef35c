use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::wait;

use super::barman::Archive;
use super::{application, is_retained, release_volume, remade, volume};
use crate::backup::{
    BACKUP, BUCKET, Bed, COPY, condition, drills, name_of, now, text, verdict, with_spec,
};

const CHILD: &str = "Backup.postgresql.cnpg.io";
const CLUSTER: &str = "pg/postgres-db";

pub(super) fn without_flux(bed: &Bed) -> Result<()> {
    let (archive, taken) = back_up(bed)?;
    let server = &*archive.server;
    let later = json!({"databases": {"shop": null, "later": {}}, "users": {"ann": {"password": "changed"}}});
    bed.api.patch("Postgres", "pg/db", &json!({"spec": later}))?;
    volume(bed, "pg/postgres-db-1", &json!({"cnpg.io/cluster": "postgres-db"}))?;
    volume(bed, "pg/other-1", &json!({"cnpg.io/cluster": "other"}))?;
    let running =
        |major: u8| json!({"pgDataImageInfo": {"image": "postgres", "majorVersion": major}});
    bed.api.set_status("Cluster", CLUSTER, &running(18))?;
    bed.ask_restore("pg/newer", "good", &json!({}))?;
    assert!(bed.until("RestoreJob", "pg/newer", "Failed TargetIncompatible")?.contains("17"));
    bed.api.set_status("Cluster", CLUSTER, &running(17))?;
    let resize =
        |size| bed.api.patch("Cluster", CLUSTER, &json!({"spec": {"storage": {"size": size}}}));
    resize("1Mi")?;
    bed.ask_restore("pg/small", "good", &json!({}))?;
    assert!(bed.until("RestoreJob", "pg/small", "Failed TargetIncompatible")?.contains("Enlarge"));
    resize("1Gi")?;
    let before = bed.api.get("Cluster", CLUSTER)?;

    bed.ask_restore("pg/typo", "good", &json!({"options": {"recoveryTime": "yesterday"}}))?;
    bed.until("RestoreJob", "pg/typo", "Failed InvalidSpec")?;
    assert_eq!(bed.api.get("Cluster", CLUSTER)?, before);
    bed.ask_restore("pg/back", "good", &json!({}))?;
    let is_going = |name: &str| {
        Ok(!bed.api.get("PersistentVolumeClaim", name)?["metadata"]["deletionTimestamp"].is_null())
    };
    wait::for_value(true, || is_going("pg/postgres-db-1"))?;
    assert!(is_retained(bed, "pg/postgres-db-1")? && !is_retained(bed, "pg/other-1")?);
    assert_eq!(bed.api.get("Postgres", "pg/db")?["spec"]["databases"], json!({"later": {}}));
    release_volume(bed, "pg/postgres-db-1")?;

    let spec = remade(bed, "Cluster", &before)?["spec"].take();
    let target = json!({"backupID": taken["backupId"], "targetImmediate": true});
    assert_eq!(
        spec["bootstrap"],
        json!({"recovery": {"source": server, "recoveryTarget": target}})
    );
    let origin = json!({"barmanObjectName": "postgres-db-restore", "serverName": server});
    assert_eq!(spec["externalClusters"][0]["plugin"]["parameters"], origin);
    assert_ne!(spec["plugins"][1]["parameters"]["serverName"], server);
    assert!(bed.api.get("ObjectStore", CLUSTER)?["metadata"]["ownerReferences"].is_null());
    assert!(!is_going("pg/other-1")?);
    let values = wait::for_ok(|| {
        let values = bed.api.get("Postgres", "pg/db")?["spec"].take();
        Some(values).filter(|spec| !spec["bootstrap"].is_null()).context("it is not updated")
    })?;
    assert_eq!(
        [&values["databases"], &values["users"]],
        [&json!({"shop": {}}), &json!({"ann": {"password": "changed"}})]
    );
    assert_eq!(
        values["bootstrap"]["newServerName"],
        spec["plugins"][1]["parameters"]["serverName"]
    );
    assert_eq!(values["backup"]["s3CredentialsSecret"]["name"], COPY);

    bed.until("RestoreJob", "pg/back", "Running InProgress")?;
    bed.api.set_status("Cluster", CLUSTER, &json!({"phase": "Cluster in healthy state"}))?;
    bed.until("RestoreJob", "pg/back", "Succeeded RestoreCompleted")?;
    assert!(!bed.api.get("RestoreJob", "pg/back")?.to_string().contains("changed"), "a password");
    assert_eq!(bed.api.get("Postgres", "pg/db")?["spec"]["bootstrap"]["enabled"], false);
    to_a_time(bed, &archive)?;
    a_drill_and_an_expiry(bed, &archive)
}

fn a_drill_and_an_expiry(bed: &Bed, archive: &Archive<'_>) -> Result<()> {
    bed.run("drill good -n pg")?;
    drills::run(bed, &drills::drill_job(bed, "pg")?, "pg")?;
    let backup = bed.api.get(BACKUP, "pg/good")?;
    let found = &condition(&backup, "Restorable").context("no condition")?["message"];
    assert!(text(found).ends_with("1 table, 42 rows"), "{found}");
    let store = || Ok(bed.api.get("ObjectStore", CLUSTER)?["spec"]["retentionPolicy"].take());
    wait::for_value(Value::Null, store)?;

    // A second base backup in that archive, which has also passed a drill.
    let status = archive.back_up()?;
    archive.ship(&status["endWal"])?;
    let mut newer = json!({"spec": backup["spec"], "status": backup["status"]}).to_string();
    let older = archive.list()?.swap_remove(0);
    for (old, new) in [("backup_id", "backupId"), ("end_wal", "endWal")] {
        newer = newer.replace(text(&older[old]), text(&status[new]));
    }
    let mut newer: Value = serde_json::from_str(&newer)?;
    newer["spec"]["driverMetadata"]["cnpg.io/backup-name"] = "gone".into();
    bed.api.create(&merged(objects::new(crate::backup::VERSION, "Backup", "pg/newer"), &newer))?;
    bed.api.patch(BACKUP, "pg/good", &json!({"spec": {"takenAt": "2020-01-01T00:00:00Z"}}))?;
    wait::for_value(None, || bed.api.find(BACKUP, "pg/good"))?;
    assert_eq!(
        archive.list()?.iter().map(|left| &left["backup_id"]).collect::<Vec<_>>(),
        [&status["backupId"]]
    );
    let wals: Vec<_> = bed.stored()?.into_iter().filter(|key| key.contains("/wals/")).collect();
    assert!(wals.len() == 1 && wals[0].contains(text(&status["endWal"])), "{wals:?}");
    Ok(())
}

/// cloudnative-pg#5177: WAL had arrived since the time, but no commit.
fn to_a_time(bed: &Bed, archive: &Archive<'_>) -> Result<()> {
    let (before, archived) = (bed.api.get("Cluster", CLUSTER)?, now());
    let time =
        wait::for_ok(|| Some(now()).filter(|time| *time > archived).context("the same second"))?;
    archive.sql("CHECKPOINT")?;
    archive.switch()?;
    bed.ask_restore("pg/to-a-time", "good", &json!({"options": {"recoveryTime": time}}))?;
    assert!(bed.until("RestoreJob", "pg/to-a-time", "Pending ObjectMissing")?.contains(&time));
    assert_eq!(bed.api.get("Cluster", CLUSTER)?, before);
    archive.sql("INSERT INTO orders VALUES (43)")?;
    archive.switch()?;
    let spec = remade(bed, "Cluster", &before)?["spec"].take();
    assert_eq!(spec["bootstrap"]["recovery"]["recoveryTarget"]["targetTime"], time);
    bed.api.set_status("Cluster", CLUSTER, &json!({"phase": "Cluster in healthy state"}))?;
    bed.until("RestoreJob", "pg/to-a-time", "Succeeded RestoreCompleted")?;

    let before = bed.api.get("Cluster", CLUSTER)?;
    bed.run("restore good -n pg --recovery-time latest")?;
    let target =
        remade(bed, "Cluster", &before)?["spec"]["bootstrap"]["recovery"]["recoveryTarget"].take();
    assert_eq!(
        target,
        json!({"backupID": spec["bootstrap"]["recovery"]["recoveryTarget"]["backupID"]})
    );
    bed.api.set_status("Cluster", CLUSTER, &json!({"phase": "Cluster in healthy state"})).map(drop)
}

/// Also returns the status of CloudNativePG's Backup.
fn back_up(bed: &Bed) -> Result<(Archive<'_>, Value)> {
    let postgres = application(
        bed,
        "pg",
        "Postgres",
        &json!({"databases": {"shop": {}}, "users": {"ann": {"password": "hunter2"}}}),
    )?;
    let spec = json!({"instances": 2, "imageName": "postgresql:17", "storage": {"size": "1Gi"}, "plugins": [{"name": "other.example.org"}]});
    bed.api.create(&with_spec("postgresql.cnpg.io/v1", "Cluster", CLUSTER, &spec))?;
    let labels = json!({"metadata": {"labels": {"cnpg.io/cluster": "postgres-db", "cnpg.io/podRole": "instance"}}});
    bed.api.create(&merged(objects::pending_pod("pg/postgres-db-1", "db", &json!({})), &labels))?;
    bed.ask("pg/failed", "cozy-default", &postgres)?;
    assert!(
        bed.until("BackupJob", "pg/failed", "Pending ApplicationNotReady")?.contains("sidecar")
    );
    bed.api.delete("Pod", "pg/postgres-db-1")?;

    let error = "rpc error: Could not connect to the endpoint URL: \"https://s3.root.svc/b\"";
    bed.api.set_status(
        CHILD,
        &name_of(&bed.child(CHILD, "pg/failed")?),
        &json!({"phase": "failed", "error": error}),
    )?;
    assert!(
        bed.until("BackupJob", "pg/failed", "Failed ChildFailed")?
            .ends_with("the endpoint URL: ...")
    );

    let store = bed.api.get("ObjectStore", CLUSTER)?;
    let key = |key: &str| json!({"name": COPY, "key": key});
    let configuration = json!({
        "destinationPath": format!("s3://{BUCKET}/pg/db/"), "endpointURL": bed.gateway.tls_url, "endpointCA": key("ca.crt"),
        "s3Credentials": {"accessKeyId": key("AWS_ACCESS_KEY_ID"), "secretAccessKey": key("AWS_SECRET_ACCESS_KEY")},
        "data": {"compression": "gzip"}, "wal": {"compression": "gzip"},
    });
    assert_eq!(
        [&store["spec"]["configuration"], &store["spec"]["retentionPolicy"]],
        [&configuration, &json!("30d")]
    );
    assert_eq!(
        bed.api.secret_value(&format!("pg/{COPY}"), "ca.crt")?,
        std::fs::read_to_string(&bed.gateway.authority.ca)?
    );
    let cluster = bed.api.get("Cluster", CLUSTER)?;
    let server = text(&cluster["spec"]["plugins"][1]["parameters"]["serverName"]);
    assert!(server.starts_with("pg-db-"), "a cluster that is made again needs another archive");

    bed.ask("pg/good", "cozy-default", &postgres)?;
    let archive = Archive::new(bed, server)?;
    let status = archive.back_up()?;
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "pg/good")?), &status)?;
    bed.until("BackupJob", "pg/good", "Succeeded BackupCompleted")?;
    let backup = bed.api.get(BACKUP, "pg/good")?;
    assert_eq!(verdict(&backup), "Ready Unknown ObjectMissing");
    bed.ask_restore("pg/early", "good", &json!({}))?;
    assert!(
        bed.until("RestoreJob", "pg/early", "Pending ObjectMissing")?
            .contains(text(&status["endWal"]))
    );
    bed.api.delete("RestoreJob", "pg/early")?;
    archive.ship(&status["endWal"])?;
    wait::for_value("Ready True ObjectExists", || Ok(verdict(&bed.api.get(BACKUP, "pg/good")?)))?;
    assert!(!backup.to_string().contains("hunter2"));
    assert_eq!(
        (bed.api.get("ObjectStore", CLUSTER)?, bed.api.get("Cluster", CLUSTER)?),
        (store, cluster)
    );
    Ok((archive, status))
}
