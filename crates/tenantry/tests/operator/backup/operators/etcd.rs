use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::merged;
use tenantry_testbed::{Operator, wait};

use super::{application, conditions, is_retained, release_volume, remade, volume};
use crate::backup::{BACKUP, BUCKET, Bed, COPY, name_of, state, text, verdict, with_spec};

/// Of `abc`.
const CHECKSUM: &str = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

pub(super) fn run(bed: &Bed, operator: &mut Operator) -> Result<()> {
    let object = back_up(bed)?;
    let spec = json!({"interval": "5m", "chartRef": {"kind": "HelmChart", "name": "etcd"}});
    bed.api.create(&with_spec("helm.toolkit.fluxcd.io/v2", "HelmRelease", "etcd/db", &spec))?;
    let is_suspended = || Ok(bed.api.get("HelmRelease", "etcd/db")?["spec"]["suspend"] == true);
    bed.ask_restore("etcd/too-old", "good", &json!({}))?;
    assert!(
        bed.until("RestoreJob", "etcd/too-old", "Failed TargetIncompatible")?.contains("3.5.21")
    );
    bed.api.patch("EtcdCluster", "etcd/etcd", &json!({"spec": {"version": "3.6.4"}}))?;
    let set_size = |size: u64| {
        bed.api.patch(BACKUP, "etcd/good", &json!({"status": {"artifact": {"sizeBytes": size}}}))
    };
    set_size(600 << 20)?;
    bed.ask_restore("etcd/too-big", "good", &json!({"options": {"skipVerification": true}}))?;
    assert!(
        bed.until("RestoreJob", "etcd/too-big", "Failed TargetIncompatible")?.contains("1200Mi")
    );
    set_size(3)?;
    let before = bed.api.get("EtcdCluster", "etcd/etcd")?;

    bed.weed.write(&object, b"abd")?;
    bed.ask_restore("etcd/corrupt", "good", &json!({}))?;
    bed.until("RestoreJob", "etcd/corrupt", "Failed ChecksumDiffers")?;
    assert!(bed.api.get("EtcdCluster", "etcd/etcd")? == before && !is_suspended()?);
    bed.weed.write(&object, b"abc")?;

    a_cluster_that_cannot_be_made_again_is_not_deleted(bed, &before)?;
    assert!(!is_suspended()?);

    volume(bed, "etcd/data", &json!({"app.kubernetes.io/instance": "etcd"}))?;
    bed.ask_restore("etcd/back", "good", &json!({}))?;
    wait::until("the cluster is gone", || Ok(bed.api.find("EtcdCluster", "etcd/etcd")?.is_none()))?;
    // However long its checks took, the work has the whole time.
    bed.api.set_status("RestoreJob", "etcd/back", &json!({"startedAt": "2020-01-01T00:00:00Z"}))?;
    // All that is left of the cluster is in the job's status.
    operator.restart()?;
    bed.until("RestoreJob", "etcd/back", "Running Purging")?;
    assert!(is_suspended()? && is_retained(bed, "etcd/data")?);
    bed.api.delete("PersistentVolumeClaim", "etcd/data")?;
    release_volume(bed, "etcd/data")?;
    let after = remade(bed, "EtcdCluster", &before)?;
    assert_eq!(
        format!("{BUCKET}/{}", text(&after["spec"]["bootstrap"]["restore"]["source"]["s3"]["key"])),
        object
    );
    assert_eq!(merged(after["spec"].clone(), &json!({"bootstrap": null})), before["spec"]);
    operator.restart()?;
    bed.api.set_status(
        "EtcdCluster",
        "etcd/etcd",
        &conditions("Available", "True", "QuorumHealthy", ""),
    )?;
    bed.until("RestoreJob", "etcd/back", "Succeeded RestoreCompleted")?;
    assert!(!is_suspended()?);
    assert_eq!(
        bed.api.get("EtcdCluster", "etcd/etcd")?["metadata"]["uid"],
        after["metadata"]["uid"]
    );

    // A cluster that never goes: Flux is resumed when the job runs out of time, or is deleted.
    volume(bed, "etcd/stuck", &json!({"app.kubernetes.io/instance": "etcd"}))?;
    // The second job finds the cluster's spec in the first.
    for job in ["etcd/late", "etcd/deleted"] {
        let discards = job == "etcd/late";
        bed.ask_restore(job, "good", &json!({"options": {"discardCurrentData": discards}}))?;
        bed.until("RestoreJob", job, "Running Purging")?;
        wait::until("the cluster is gone", || {
            Ok(bed.api.find("EtcdCluster", "etcd/etcd")?.is_none())
        })?;
        wait::for_value(!discards, || is_retained(bed, "etcd/stuck"))?;
        assert!(is_suspended()?);
        if job == "etcd/late" {
            let hurry = json!({"spec": {"options": {"restoreTimeoutSeconds": 1}}});
            bed.api.patch("RestoreJob", job, &hurry)?;
            bed.until("RestoreJob", job, "Failed DeadlineExceeded")?;
        } else {
            bed.api.delete("RestoreJob", job)?;
        }
        wait::for_value(false, is_suspended)?;
    }
    bed.api.delete("RestoreJob", "etcd/late")?;
    bed.api.delete("PersistentVolumeClaim", "etcd/stuck")?;
    release_volume(bed, "etcd/stuck")?;
    interrupted_at_each_step(bed, operator, &before["spec"])
}

/// The operator is killed and the job deleted. No job is then left that has the cluster's spec.
fn interrupted_at_each_step(bed: &Bed, operator: &mut Operator, spec: &Value) -> Result<()> {
    const CLUSTER: &str = "etcd/etcd";
    let recover = |job: &str| -> Result<()> {
        bed.ask_restore(job, "good", &json!({}))?;
        wait::for_value("True Recovering", || {
            Ok(state(&bed.api.get("RestoreJob", job)?, "State"))
        })?;
        assert_eq!(
            merged(
                bed.api.get("EtcdCluster", CLUSTER)?["spec"].take(),
                &json!({"bootstrap": null})
            ),
            *spec
        );
        bed.api.set_status(
            "EtcdCluster",
            CLUSTER,
            &conditions("Available", "True", "QuorumHealthy", ""),
        )?;
        bed.until("RestoreJob", job, "Succeeded RestoreCompleted")?;
        bed.api.delete("RestoreJob", job)
    };
    recover("etcd/first")?;
    for step in ["deleting", "purging", "recovering"] {
        let (job, claim) = (format!("etcd/{step}"), format!("etcd/data-{step}"));
        volume(bed, &claim, &json!({"app.kubernetes.io/instance": "etcd"}))?;
        let hold = |finalizers: Value| {
            bed.api.patch("EtcdCluster", CLUSTER, &json!({"metadata": {"finalizers": finalizers}}))
        };
        let remove_claim = || {
            bed.api
                .delete("PersistentVolumeClaim", &claim)
                .and_then(|()| release_volume(bed, &claim))
        };
        hold(json!(["example.org/hold"]))?;
        bed.ask_restore(&job, "good", &json!({}))?;
        wait::until("it is being deleted", || {
            Ok(bed.api.get("EtcdCluster", CLUSTER)?["metadata"]["deletionTimestamp"].is_string())
        })?;
        if step != "deleting" {
            hold(Value::Null)?;
        }
        if step == "recovering" {
            remove_claim()?;
            wait::for_value("True Recovering", || {
                Ok(state(&bed.api.get("RestoreJob", &job)?, "State"))
            })?;
        }
        operator.process.kill();
        bed.api.delete("RestoreJob", &job)?;
        if step == "deleting" {
            hold(Value::Null)?;
        }
        if step != "recovering" {
            remove_claim()?;
        }
        operator.restart()?;

        assert!(is_retained(bed, &claim)?, "{step}");
        bed.ask(&job, "cozy-default", &json!({"kind": "Etcd", "name": "db"}))?;
        bed.until("BackupJob", &job, "Failed HalfRestored")?;
        recover(&format!("{job}-again"))?;
    }
    bed.ask("etcd/afterwards", "cozy-default", &json!({"kind": "Etcd", "name": "db"}))?;
    bed.until("BackupJob", "etcd/afterwards", "Running InProgress").map(drop)
}

fn a_cluster_that_cannot_be_made_again_is_not_deleted(bed: &Bed, cluster: &Value) -> Result<()> {
    const VERSION: &str = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["etcdclusters"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    bed.api.create(&with_spec(VERSION, "ValidatingAdmissionPolicy", "none", &policy))?;
    let binding = json!({"policyName": "none", "validationActions": ["Deny"]});
    bed.api.create(&with_spec(VERSION, "ValidatingAdmissionPolicyBinding", "none", &binding))?;
    let same =
        with_spec(text(&cluster["apiVersion"]), "EtcdCluster", "etcd/etcd", &cluster["spec"]);
    let is_denied =
        || Ok(bed.api.create(&same).is_err_and(|error| error.to_string().contains("denied")));
    wait::for_value(true, is_denied)?;

    bed.ask_restore("etcd/denied", "good", &json!({}))?;
    bed.until("RestoreJob", "etcd/denied", "Failed ChildRefused")?;
    assert_eq!(bed.api.get("EtcdCluster", "etcd/etcd")?, *cluster);
    bed.api.delete("ValidatingAdmissionPolicyBinding", "none")?;
    wait::for_value(false, is_denied)
}

/// Returns the object of the Backup `good`.
fn back_up(bed: &Bed) -> Result<String> {
    let etcd = application(bed, "etcd", "Etcd", &json!({}))?;
    let spec = json!({"version": "3.5.21", "replicas": 5});
    bed.api.create(&with_spec(
        "etcd-operator.cozystack.io/v1alpha2",
        "EtcdCluster",
        "etcd/etcd",
        &spec,
    ))?;
    ["failed", "empty", "good"]
        .into_iter()
        .try_for_each(|job| bed.ask(&format!("etcd/{job}"), "cozy-default", &etcd))?;
    bed.until("BackupJob", "etcd/good", "Pending ApplicationNotReady")?;
    bed.api.set_status(
        "EtcdCluster",
        "etcd/etcd",
        &conditions("Available", "True", "QuorumHealthy", ""),
    )?;

    let failed = merged(
        conditions("Ready", "False", "JobFailed", "snapshot job failed"),
        &json!({"phase": "Failed"}),
    );
    bed.api.set_status(
        "EtcdSnapshot",
        &name_of(&bed.child("EtcdSnapshot", "etcd/failed")?),
        &failed,
    )?;
    assert!(
        bed.until("BackupJob", "etcd/failed", "Failed ChildFailed")?
            .ends_with("snapshot job failed")
    );

    let mut object = String::new();
    for (job, expected) in
        [("etcd/empty", "Failed ObjectMissing"), ("etcd/good", "Succeeded BackupCompleted")]
    {
        let child = bed.child("EtcdSnapshot", job)?;
        // It takes no private CA, so it gets the second endpoint.
        let s3 = json!({
            "endpoint": bed.gateway.url, "bucket": BUCKET, "key": "etcd/db/", "region": "us-east-1",
            "forcePathStyle": true, "credentialsSecretRef": {"name": COPY},
        });
        assert_eq!(
            child["spec"],
            json!({"clusterRef": {"name": "etcd"}, "destination": {"s3": s3}})
        );
        object = format!("{BUCKET}/etcd/db/{}.db", text(&child["metadata"]["name"]));
        if job == "etcd/good" {
            bed.weed.write(&object, b"abc")?;
        }
        let artifact =
            json!({"uri": format!("s3://{object}"), "sizeBytes": 3, "checksum": CHECKSUM});
        let ready = conditions("Ready", "True", "SnapshotStored", "snapshot captured and stored");
        bed.api.set_status(
            "EtcdSnapshot",
            &name_of(&child),
            &merged(ready, &json!({"phase": "Complete", "artifact": artifact})),
        )?;
        bed.until("BackupJob", job, expected)?;
    }
    let backups: Vec<_> = bed.api.list(BACKUP, "etcd")?.iter().map(verdict).collect();
    assert_eq!(backups, ["Ready True ChecksumMatches"]);
    Ok(object)
}
