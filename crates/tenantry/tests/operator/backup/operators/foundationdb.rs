use anyhow::Result;
use serde_json::json;
use tenantry_testbed::objects::merged;
use tenantry_testbed::wait;

use super::application;
use crate::backup::{BACKUP, BUCKET, Bed, COPY, VERSION, name_of, text, verdict, with_spec};

const CHILD: &str = "FoundationDBBackup";

pub(super) fn run(bed: &Bed) -> Result<()> {
    let fdb = application(bed, "fdb", "FoundationDB", &json!({}))?;
    let strategy = json!({"apiGroup": "strategy.backups.cozystack.io", "kind": "FoundationDB", "name": "cozy-default-foundationdb"});
    let entry = json!({"application": {"kind": "FoundationDB"}, "strategyRef": strategy});
    bed.api.create(&with_spec(VERSION, "BackupClass", "fdb", &json!({"strategies": [entry]})))?;
    let cluster = with_spec(
        "apps.foundationdb.org/v1beta2",
        "FoundationDBCluster",
        "fdb/foundationdb-db",
        &json!({"version": "7.3.63"}),
    );
    bed.api.create(&merged(cluster, &json!({"status": {"health": {"available": true}}})))?;
    let status = |restorable: bool| json!({"backupDetails": {"running": true, "snapshotTime": 3600, "restorable": restorable}, "generations": {"reconciled": 1}});

    // All that Cozystack waits for, and not restorable.
    bed.ask("fdb/slow", "fdb", &fdb)?;
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "fdb/slow")?), &status(false))?;
    bed.until("BackupJob", "fdb/slow", "Running InProgress")?;
    wait::until("its operator is made to look again", || {
        Ok(bed.child(CHILD, "fdb/slow")?["metadata"]["annotations"]["tenantry.io/refreshed"]
            .is_string())
    })?;
    bed.api.set_status("BackupJob", "fdb/slow", &json!({"startedAt": "2020-01-01T00:00:00Z"}))?;
    bed.until("BackupJob", "fdb/slow", "Failed DeadlineExceeded")?;
    assert_eq!(bed.child(CHILD, "fdb/slow")?["spec"]["backupState"], "Stopped");

    bed.ask("fdb/good", "fdb", &fdb)?;
    let child = bed.child(CHILD, "fdb/good")?;
    assert_eq!(bed.child(CHILD, "fdb/slow")?["spec"]["agentCount"], 0);
    assert_eq!(
        child["spec"]["podTemplateSpec"]["spec"]["volumes"][0]["secret"]["secretName"],
        COPY
    );
    let blob = format!("fdb/db/{}", text(&child["metadata"]["name"]));
    let store = json!({
        "accountName": bed.gateway.url.trim_start_matches("http://"), "bucket": BUCKET, "backupName": blob,
        "urlParameters": ["secure_connection=0", "region=us-east-1"],
    });
    assert_eq!(child["spec"]["blobStoreConfiguration"], store);
    bed.weed.write(&format!("{BUCKET}/data/{blob}/snapshots/snapshot,1,2,3"), b"{}")?;
    bed.api.set_status(CHILD, &name_of(&child), &status(true))?;
    bed.until("BackupJob", "fdb/good", "Succeeded BackupCompleted")?;
    assert_eq!(verdict(&bed.api.get(BACKUP, "fdb/good")?), "Ready True ObjectExists");
    assert_eq!(bed.child(CHILD, "fdb/good")?["spec"]["backupState"], "Stopped");

    for (state, expected) in
        [("aborted", "Failed ChildFailed"), ("completed", "Succeeded RestoreCompleted")]
    {
        let job = format!("fdb/{state}");
        bed.ask_restore(&job, "good", &json!({}))?;
        let restore = bed.child("FoundationDBRestore", &job)?;
        assert_eq!(restore["spec"]["blobStoreConfiguration"], store);
        bed.api.set_status(
            "FoundationDBRestore",
            &name_of(&restore),
            &json!({"state": state, "running": true}),
        )?;
        bed.until("RestoreJob", &job, expected)?;
    }
    Ok(())
}
