use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::wait;

use super::application;
use crate::backup::{BACKUP, BUCKET, Bed, COPY, name_of, stand_in_crd, verdict, with_spec};

const CHILD: &str = "PerconaServerMongoDBBackup";
const RESTORE: &str = "PerconaServerMongoDBRestore";
const DESTINATION: &str = "s3://own/dumps/2026-01-31T12:00:00Z";

/// A stand-in: the reference data has only the CRDs of backups and restores.
pub(super) fn cluster_crd() -> Value {
    stand_in_crd("psmdb.percona.com/v1", "PerconaServerMongoDB", "perconaservermongodbs")
}

pub(super) fn run(bed: &Bed) -> Result<()> {
    let mongo = application(bed, "mongo", "MongoDB", &json!({}))?;
    let cluster = ("PerconaServerMongoDB", "mongo/mongodb-db");
    bed.api.create(&with_spec("psmdb.percona.com/v1", cluster.0, cluster.1, &json!({})))?;
    let s3 = |secret: &str| json!({"bucket": "own", "credentialsSecret": secret});
    let use_secret = |secret| {
        let backup = json!({"enabled": true, "storages": {"s3-storage": {"s3": s3(secret)}}});
        bed.api.patch(cluster.0, cluster.1, &json!({"spec": {"backup": backup}}))
    };

    bed.ask("mongo/failed", "cozy-default", &mongo)?;
    bed.until("BackupJob", "mongo/failed", "Pending ApplicationNotReady")?;
    use_secret("first")?;
    let failed = json!({"state": "error", "error": "no space"});
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "mongo/failed")?), &failed)?;
    assert!(bed.until("BackupJob", "mongo/failed", "Failed ChildFailed")?.contains("no space"));

    bed.ask("mongo/good", "cozy-default", &mongo)?;
    let child = bed.child(CHILD, "mongo/good")?;
    assert_eq!(child["metadata"]["finalizers"], json!(["percona.com/delete-backup"]));
    let spec = json!({"clusterName": "mongodb-db", "storageName": "s3-storage", "type": "logical", "compressionType": "gzip", "startingDeadlineSeconds": 120});
    assert_eq!(child["spec"], spec);
    let time = "2026-01-31T12:00:30Z";
    let ready = json!({"state": "ready", "destination": DESTINATION, "s3": s3("first"), "completed": time, "lastWriteAt": time});
    bed.api.set_status(CHILD, &name_of(&child), &ready)?;
    bed.until("BackupJob", "mongo/good", "Succeeded BackupCompleted")?;
    assert_eq!(verdict(&bed.api.get(BACKUP, "mongo/good")?), "Ready Unknown NothingRecorded");

    use_secret("second")?;
    bed.ask_restore("mongo/early", "good", &json!({"options": {"recoveryTime": time}}))?;
    bed.until("RestoreJob", "mongo/early", "Failed InvalidSpec")?;
    let later = json!({"options": {"recoveryTime": "2026-02-01T00:59:59+01:00"}});
    bed.ask_restore("mongo/back", "good", &later)?;
    let restore = bed.child(RESTORE, "mongo/back")?;
    let source = json!({"type": "logical", "destination": DESTINATION, "storageName": "s3-storage", "s3": s3("second")});
    assert_eq!(restore["spec"]["backupSource"], source);
    assert_eq!(restore["spec"]["pitr"], json!({"type": "date", "date": "2026-01-31 23:59:59"}));
    bed.api.set_status(RESTORE, &name_of(&restore), &json!({"state": "ready"}))?;
    bed.until("RestoreJob", "mongo/back", "Succeeded RestoreCompleted")?;
    in_the_system_bucket(bed, &mongo)
}

/// No release of Cozystack has `s3` in the strategy's CRD.
fn in_the_system_bucket(bed: &Bed, mongo: &Value) -> Result<()> {
    bed.api.apply(&crate::bed::own_crd("mongodbs.strategy.backups.cozystack.io")?)?;
    let s3 = json!({"bucket": BUCKET, "endpointUrl": bed.weed.s3_url, "credentialsSecret": COPY});
    wait::until("the strategy has it", || {
        let change = json!({"spec": {"template": {"s3": s3}}});
        let strategy = bed.api.patch(
            "MongoDB.strategy.backups.cozystack.io",
            "cozy-default-mongodb",
            &change,
        )?;
        Ok(strategy["spec"]["template"]["s3"].is_object())
    })?;
    bed.api.patch(
        "MongoDB.apps.cozystack.io",
        "mongo/db",
        &json!({"spec": {"backup": {"useSystemBucket": true}}}),
    )?;
    bed.ask("mongo/system", "cozy-default", mongo)?;
    let child = bed.child(CHILD, "mongo/system")?;
    let cluster = bed.api.get("PerconaServerMongoDB", "mongo/mongodb-db")?;
    assert_eq!(
        cluster["spec"]["backup"]["storages"]["s3-storage"]["s3"]["endpointUrl"],
        bed.gateway.url
    );
    let folder = format!("{BUCKET}/mongo/db/2026-02-01T12:00:00Z");
    bed.weed.write(
        &format!("{folder}.pbm.json"),
        br#"{"status": "done", "replsets": [{"name": "rs0"}]}"#,
    )?;
    bed.weed.write(&format!("{folder}/rs0/metadata.json"), b"{}")?;
    bed.api.set_status(
        CHILD,
        &name_of(&child),
        &json!({"state": "ready", "destination": format!("s3://{folder}")}),
    )?;
    bed.until("BackupJob", "mongo/system", "Succeeded BackupCompleted")?;
    assert_eq!(verdict(&bed.api.get(BACKUP, "mongo/system")?), "Ready True ObjectExists");
    Ok(())
}
