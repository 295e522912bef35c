use anyhow::{Context, Result};
use serde_json::json;
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::wait;

use super::{application, is_retained, release_volume, remade, volume};
use crate::backup::{BACKUP, BUCKET, Bed, COPY, name_of, now, verdict, with_spec};

const CHILD: &str = "Backup.postgresql.cnpg.io";
const CLUSTER: &str = "pg/postgres-db";
const ID: &str = "20260101T020000";
const WAL: &str = "000000010000000000000004";

pub(super) fn without_flux(bed: &Bed) -> Result<()> {
    back_up(bed)?;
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
    let before = bed.api.get("Cluster", CLUSTER)?;

    bed.ask_restore("pg/typo", "good", &json!({"options": {"recoveryTime": "yesterday"}}))?;
    bed.until("RestoreJob", "pg/typo", "Failed InvalidSpec")?;
    bed.ask_restore("pg/back", "good", &json!({}))?;
    assert!(bed.until("RestoreJob", "pg/back", "Pending ObjectMissing")?.contains(WAL));
    assert_eq!(bed.api.get("Cluster", CLUSTER)?, before);
    bed.weed.write(&format!("{BUCKET}/pg/db/pg-db/wals/{}/{WAL}.gz", &WAL[..16]), b"wal")?;
    let is_going = |name: &str| {
        Ok(!bed.api.get("PersistentVolumeClaim", name)?["metadata"]["deletionTimestamp"].is_null())
    };
    wait::for_value(true, || is_going("pg/postgres-db-1"))?;
    assert!(is_retained(bed, "pg/postgres-db-1")? && !is_retained(bed, "pg/other-1")?);
    assert_eq!(bed.api.get("Postgres", "pg/db")?["spec"]["databases"], json!({"later": {}}));
    release_volume(bed, "pg/postgres-db-1")?;

    let spec = remade(bed, "Cluster", &before)?["spec"].take();
    let target = json!({"backupID": ID, "targetImmediate": true});
    assert_eq!(
        spec["bootstrap"],
        json!({"recovery": {"source": "pg-db", "recoveryTarget": target}})
    );
    let origin = json!({"barmanObjectName": "postgres-db-restore", "serverName": "pg-db"});
    assert_eq!(spec["externalClusters"][0]["plugin"]["parameters"], origin);
    assert_ne!(spec["plugins"][1]["parameters"]["serverName"], "pg-db");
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
    to_a_time(bed)
}

fn to_a_time(bed: &Bed) -> Result<()> {
    let (before, archived) = (bed.api.get("Cluster", CLUSTER)?, now());
    let time =
        wait::for_ok(|| Some(now()).filter(|time| *time > archived).context("the same second"))?;
    bed.ask_restore("pg/to-a-time", "good", &json!({"options": {"recoveryTime": time}}))?;
    assert!(bed.until("RestoreJob", "pg/to-a-time", "Pending ObjectMissing")?.contains(&time));
    bed.weed.write(&format!("{BUCKET}/pg/db/pg-db/wals/0000000100000001/next.gz"), b"wal")?;
    let spec = remade(bed, "Cluster", &before)?["spec"].take();
    assert_eq!(spec["bootstrap"]["recovery"]["recoveryTarget"]["targetTime"], time);
    Ok(())
}

fn back_up(bed: &Bed) -> Result<()> {
    let postgres = application(
        bed,
        "pg",
        "Postgres",
        &json!({"databases": {"shop": {}}, "users": {"ann": {"password": "hunter2"}}}),
    )?;
    let spec = json!({"instances": 2, "storage": {"size": "1Gi"}, "plugins": [{"name": "other.example.org"}]});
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
    assert_eq!(
        cluster["spec"]["plugins"][1]["parameters"],
        json!({"barmanObjectName": "postgres-db", "serverName": "pg-db"})
    );

    bed.ask("pg/good", "cozy-default", &postgres)?;
    bed.weed.write(&format!("{BUCKET}/pg/db/pg-db/base/{ID}/backup.info"), b"status=DONE")?;
    let status = json!({"phase": "completed", "backupId": ID, "beginWal": WAL, "endWal": WAL, "majorVersion": 17, "stoppedAt": now()});
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "pg/good")?), &status)?;
    bed.until("BackupJob", "pg/good", "Succeeded BackupCompleted")?;
    let backup = bed.api.get(BACKUP, "pg/good")?;
    assert_eq!(verdict(&backup), "Ready True ObjectExists");
    assert!(!backup.to_string().contains("hunter2"));
    assert_eq!(
        (bed.api.get("ObjectStore", CLUSTER)?, bed.api.get("Cluster", CLUSTER)?),
        (store, cluster)
    );
    Ok(())
}
