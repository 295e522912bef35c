use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::wait;

use super::{application, is_retained, release_volume, volume};
use crate::backup::{
    BACKUP, BUCKET, Bed, VERSION, name_of, now, stand_in_crd, state, text, verdict, with_spec,
};

const CHILD: &str = "Backup.velero.io";
const RESTORE: &str = "Restore.velero.io";
const CLAIM: &str = "vm/vm-disk-db";

pub(super) fn run(bed: &Bed) -> Result<()> {
    bed.api.create(&objects::namespace("cozy-velero", &json!({})))?;
    let disk = application(bed, "vm", "VMDisk", &json!({}))?;
    back_up(bed, &disk, "passed-over", "Failed NothingStored")?;
    let child = back_up(bed, &disk, "good", "Succeeded BackupCompleted")?;
    let backup = bed.api.get(BACKUP, "vm/good")?;
    assert_eq!(
        [verdict(&backup), state(&backup, "Restorable")],
        ["Ready True ObjectExists", "Unknown NoDrill"]
    );
    assert_eq!(child["spec"]["includedNamespaces"], json!(["vm"]));

    // Another tenant's Backup that names Velero's.
    let fields = json!({"spec": backup["spec"], "status": backup["status"]});
    bed.api.create(&merged(objects::new(VERSION, "Backup", "house/stolen"), &fields))?;
    bed.ask_restore("house/stolen", "stolen", &json!({"options": {"skipVerification": true}}))?;
    bed.until("RestoreJob", "house/stolen", "Failed OutsidePrefix")?;
    bed.api.delete(BACKUP, "house/stolen")?;
    into_another_namespace(bed)?;
    in_place(bed)?;

    back_up(bed, &disk, "newer", "Succeeded BackupCompleted")?;
    bed.api.patch(BACKUP, "vm/good", &json!({"spec": {"takenAt": "2020-01-01T00:00:00Z"}}))?;
    let request = wait::for_ok(|| bed.api.get("DeleteBackupRequest", &name_of(&child)))?;
    assert_eq!(request["spec"]["backupName"], child["metadata"]["name"]);
    assert!(
        bed.api.find(BACKUP, "vm/good")?.is_some(),
        "it stays until Velero has deleted the data"
    );
    bed.api.delete(CHILD, &name_of(&child))?;
    wait::for_value(None, || bed.api.find(BACKUP, "vm/good"))?;
    a_virtual_machine(bed)
}

fn a_virtual_machine(bed: &Bed) -> Result<()> {
    const MACHINE: &str = "vm/vm-instance-db";
    let instance = application(bed, "vm", "VMInstance", &json!({"disks": [{"name": "db"}]}))?;
    let child = back_up(bed, &instance, "machine", "Succeeded BackupCompleted")?;
    assert_eq!(
        child["spec"]["orLabelSelectors"][2]["matchLabels"]["apps.cozystack.io/application.kind"],
        "VMDisk"
    );
    for (kind, plural) in [
        ("VirtualMachine", "virtualmachines"),
        ("VirtualMachineInstance", "virtualmachineinstances"),
    ] {
        bed.api.apply(&stand_in_crd("kubevirt.io/v1", kind, plural))?;
        bed.api.create(&with_spec(
            "kubevirt.io/v1",
            kind,
            MACHINE,
            &json!({"runStrategy": "Always"}),
        ))?;
    }
    bed.api.create(&objects::bound_volume(CLAIM, "db", None, "1Gi"))?;
    bed.ask_restore("vm/boot", "machine", &json!({}))?;
    wait::for_value("Halted", || {
        Ok(bed.api.get("VirtualMachine", MACHINE)?["spec"]["runStrategy"].take())
    })?;
    assert!(
        bed.api.get("PersistentVolumeClaim", CLAIM)?["metadata"]["deletionTimestamp"].is_null(),
        "it still runs"
    );
    bed.api.delete("VirtualMachineInstance", MACHINE)?;
    let restore = bed.child(RESTORE, "cozy-velero/boot")?;
    assert_eq!(bed.api.find("PersistentVolumeClaim", CLAIM)?, None);
    assert!(
        bed.api.get("ConfigMap", &name_of(&restore))?.to_string().contains("allowClaimAdoption")
    );
    Ok(())
}

fn back_up(bed: &Bed, disk: &Value, name: &str, expected: &str) -> Result<Value> {
    bed.ask(&format!("vm/{name}"), "cozy-default", disk)?;
    let child = bed.child(CHILD, &format!("cozy-velero/{name}"))?;
    let own = text(&child["metadata"]["name"]);
    for file in ["velero-backup.json", &format!("{own}.tar.gz")] {
        bed.weed.write(&format!("{BUCKET}/velero/backups/{own}/{file}"), b"{}")?;
    }
    if name != "passed-over" {
        let upload = with_spec(
            "velero.io/v2alpha1",
            "DataUpload",
            &name_of(&child),
            &json!({"sourcePVC": "vm-disk-db"}),
        );
        let done = json!({"metadata": {"labels": {"velero.io/backup-name": own}}, "status": {"phase": "Completed"}});
        bed.api.create(&merged(upload, &done))?;
    }
    bed.api.patch(
        CHILD,
        &name_of(&child),
        &json!({"status": {"phase": "Completed", "startTimestamp": now()}}),
    )?;
    bed.until("BackupJob", &format!("vm/{name}"), expected).map(|_| child)
}

fn into_another_namespace(bed: &Bed) -> Result<()> {
    let elsewhere = json!({"options": {"targetNamespace": "platform"}});
    bed.ask_restore("vm/unasked", "good", &elsewhere)?;
    bed.until("RestoreJob", "vm/unasked", "Failed NotAuthorised")?;
    let consent =
        json!({"metadata": {"annotations": {"tenantry.io/accept-restores-from": "a, vm"}}});
    bed.api.patch("Namespace", "platform", &consent)?;
    bed.ask_restore("vm/copy", "good", &elsewhere)?;
    let restore = bed.child(RESTORE, "cozy-velero/copy")?;
    assert_eq!(restore["spec"]["namespaceMapping"], json!({"vm": "platform"}));
    bed.api.patch(RESTORE, &name_of(&restore), &json!({"status": {"phase": "PartiallyFailed"}}))?;
    bed.until("RestoreJob", "vm/copy", "Failed ChildFailed").map(drop)
}

/// velero#6142: a claim that existed kept its broken data.
fn in_place(bed: &Bed) -> Result<()> {
    volume(bed, CLAIM, &json!({}))?;
    bed.api.delete("VMDisk", "vm/db")?;
    bed.ask_restore("vm/back", "good", &json!({}))?;
    bed.until("RestoreJob", "vm/back", "Running Purging")?;
    assert!(is_retained(bed, CLAIM)? && bed.children(RESTORE, "cozy-velero/back")?.is_empty());
    release_volume(bed, CLAIM)?;
    let restore = bed.child(RESTORE, "cozy-velero/back")?;
    application(bed, "vm", "VMDisk", &json!({}))?;
    bed.api.patch(RESTORE, &name_of(&restore), &json!({"status": {"phase": "Completed"}}))?;
    bed.until("RestoreJob", "vm/back", "Succeeded RestoreCompleted").map(drop)
}
