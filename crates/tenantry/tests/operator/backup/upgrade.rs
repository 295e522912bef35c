//! Jobs that tenantry 0.1 started, and that are running when the operator is upgraded.
//!
//! `TENANTRY_PREVIOUS_BINARY` names the binary of that release. Without it, this one starts the jobs,
//! and the test removes the one thing that 0.1 did not write: the condition `State`.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Operator, wait};

use super::{
    BACKUP, BUCKET, Bed, FLAGS, VERSION, db, items, now, stand_in_crd, verdict, with_spec,
};

const ETCD_GROUP: &str = "etcd-operator.cozystack.io";

#[test]
fn jobs_that_run_during_an_upgrade_end_properly() -> Result<()> {
    let bed = Bed::start()?;
    ["taking", "restoring", "purging", "recovering"]
        .into_iter()
        .try_for_each(|tenant| bed.tenant(tenant))?;
    let previous = match std::env::var_os("TENANTRY_PREVIOUS_BINARY") {
        Some(binary) => Operator::start(binary.as_ref(), &bed.plane.kubeconfig, &FLAGS)?,
        None => bed.operator(&[])?,
    };

    bed.ask("taking/job", "plain", &db())?;
    bed.back_up("restoring/first", "plain")?;
    bed.ask_restore("restoring/job", "first", &json!({}))?;
    etcd_kinds(&bed)?;
    bed.api.create(&merged(
        objects::bound_volume("purging/data", "db", None, "1Gi"),
        &json!({"metadata": {"labels": {"app.kubernetes.io/instance": "etcd"}}}),
    ))?;
    restore_etcd(&bed, "purging")?;
    restore_etcd(&bed, "recovering")?;
    wait::until("the old cluster is gone", || {
        Ok(bed.api.find("EtcdCluster", "purging/etcd")?.is_none())
    })?;
    let recovering = new_cluster(&bed, "recovering")?;
    let jobs = [
        ("BackupJob", "taking/job", "Running InProgress"),
        ("RestoreJob", "restoring/job", "Running InProgress"),
        ("RestoreJob", "purging/job", "Running Purging"),
        ("RestoreJob", "recovering/job", "Running InProgress"),
    ];
    jobs.iter().try_for_each(|(kind, job, state)| bed.until(kind, job, state).map(drop))?;
    drop(previous);
    for (kind, job, _) in jobs {
        let stored = bed.api.get(kind, job)?;
        let conditions = items(&stored["status"]["conditions"]);
        let conditions: Vec<_> =
            conditions.filter(|condition| condition["type"] != "State").collect();
        bed.api.set_status(kind, job, &json!({"conditions": conditions}))?;
    }

    let _operator = bed.operator(&[])?;
    bed.ask("purging/meanwhile", "etcd", &etcd())?;
    bed.until("BackupJob", "purging/meanwhile", "Pending RestoreInProgress")?;
    bed.run_pod(&bed.child("Job.batch", "taking/job")?)?;
    bed.until("BackupJob", "taking/job", "Succeeded BackupCompleted")?;
    assert_eq!(verdict(&bed.api.get(BACKUP, "taking/job")?), "Ready True ChecksumMatches");
    std::fs::write(bed.folder.join("data"), "a later state")?;
    bed.run_pod(&bed.child("Job.batch", "restoring/job")?)?;
    bed.until("RestoreJob", "restoring/job", "Succeeded RestoreCompleted")?;
    assert_eq!(std::fs::read_to_string(bed.folder.join("data"))?, "the first state");

    let released = json!({"metadata": {"labels": null}});
    bed.api.patch("PersistentVolumeClaim", "purging/data", &released)?;
    for namespace in ["purging", "recovering"] {
        assert_eq!(new_cluster(&bed, namespace)?["spec"]["replicas"], 5);
        let available =
            json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
        bed.api.patch("EtcdCluster", &format!("{namespace}/etcd"), &available)?;
        bed.until("RestoreJob", &format!("{namespace}/job"), "Succeeded RestoreCompleted")?;
    }
    let uid = |cluster: &Value| cluster["metadata"]["uid"].clone();
    assert_eq!(uid(&new_cluster(&bed, "recovering")?), uid(&recovering), "it was purged again");
    Ok(())
}

fn etcd() -> Value {
    json!({"apiGroup": ETCD_GROUP, "kind": "EtcdCluster", "name": "etcd"})
}

/// A stand-in for etcd-operator's CRD, with a strategy and a class for it.
fn etcd_kinds(bed: &Bed) -> Result<()> {
    bed.api.apply(&stand_in_crd(
        &format!("{ETCD_GROUP}/v1alpha2"),
        "EtcdCluster",
        "etcdclusters",
    ))?;
    bed.etcd_strategy(&bed.weed.s3_url)?;
    let entry =
        json!({"application": merged(etcd(), &json!({"name": null})), "strategyRef": strategy()});
    bed.api
        .create(&with_spec(VERSION, "BackupClass", "etcd", &json!({"strategies": [entry]})))
        .map(drop)
}

fn strategy() -> Value {
    json!({"apiGroup": "strategy.backups.cozystack.io", "kind": "Etcd", "name": "etcd"})
}

fn restore_etcd(bed: &Bed, namespace: &str) -> Result<()> {
    let (name, object) =
        (format!("{namespace}/etcd"), format!("{BUCKET}/{namespace}/etcd/first.db"));
    bed.api.create(&with_spec(
        &format!("{ETCD_GROUP}/v1alpha2"),
        "EtcdCluster",
        &name,
        &json!({"replicas": 5}),
    ))?;
    bed.weed.write(&object, b"snapshot")?;
    let spec = json!({"applicationRef": etcd(), "strategyRef": strategy(), "takenAt": now()});
    let status =
        json!({"status": {"phase": "Ready", "artifact": {"uri": format!("s3://{object}")}}});
    bed.api.create(&merged(with_spec(VERSION, "Backup", &name, &spec), &status))?;
    bed.ask_restore(&format!("{namespace}/job"), "etcd", &json!({}))
}

/// Waits for the cluster that starts from the backup.
fn new_cluster(bed: &Bed, namespace: &str) -> Result<Value> {
    wait::for_ok(|| {
        let cluster = bed.api.get("EtcdCluster", &format!("{namespace}/etcd"))?;
        anyhow::ensure!(cluster["spec"]["bootstrap"].is_object(), "it is the old one");
        Ok(cluster)
    })
}
