//! Each status here is one that the operator's own source sets.

use serde_json::{Value, json};
use tenantry_controller::Object;

use super::driver::RestoreByChild;
use super::*;
use crate::samples::{named, object};

/// `running`, `failed` or `done`, for each status of an object with this spec.
fn verdicts(read: impl Fn(&Object) -> Progress, spec: &Value, statuses: &[Value]) -> String {
    let verdict = |status: &Value| {
        let rest = json!({"metadata": {"generation": 1}, "spec": spec, "status": status});
        match read(&object(&named("child", &rest))) {
            Progress::Running(_) => "running",
            Progress::Failed(_) => "failed",
            Progress::Done => "done",
        }
    };
    statuses.iter().map(verdict).collect::<Vec<_>>().join(" ")
}

/// mariadb-operator, pkg/condition/complete.go.
#[test]
fn mariadb_is_complete_also_when_it_has_failed() {
    let statuses = [
        ("False", "JobRunning", "Running"),
        ("False", "JobSuspended", "Suspended"),
        ("False", "Failed", "Error creating Job"),
        ("True", "JobFailed", "Failed"),
        ("True", "JobComplete", "Success"),
    ]
    .map(|(status, reason, message)| json!({"conditions": [{"type": "Complete", "status": status, "reason": reason, "message": message}]}));
    let expected = "running running running failed done";
    assert_eq!(
        verdicts(|child| mariadb::MariaDb.backup_progress(child), &json!({}), &statuses),
        expected
    );
    assert_eq!(
        verdicts(|child| mariadb::MariaDb.restore_progress(child), &json!({}), &statuses),
        expected
    );
}

/// etcd-operator, controllers/etcdsnapshot_controller.go.
#[test]
fn etcd_goes_by_its_phase() {
    let statuses =
        ["", "Pending", "Started", "Failed", "Complete"].map(|phase| json!({"phase": phase}));
    let found = verdicts(|child| etcd::Etcd.backup_progress(child), &json!({}), &statuses);
    assert_eq!(found, "running running running failed done");
}

/// CloudNativePG, api/v1/backup_types.go.
#[test]
fn cnpg_fails_in_three_ways() {
    let phases = [
        "pending",
        "started",
        "running",
        "finalizing",
        "failed",
        "walArchivingFailing",
        "invalid backup definition",
        "completed",
    ];
    let found = verdicts(
        |child| cnpg::Cnpg.backup_progress(child),
        &json!({}),
        &phases.map(|phase| json!({"phase": phase})),
    );
    assert_eq!(found, "running running running running failed failed failed done");
}

/// fdb-kubernetes-operator, controllers/update_backup_status.go and api/v1beta2.
#[test]
fn foundationdb_is_done_only_once_its_own_backup_is_restorable() {
    let status = |name: &str, restorable: bool, reconciled: u8| {
        let url = format!("blobstore://s3:443/{name}?bucket=b");
        let details =
            json!({"url": url, "running": true, "snapshotTime": 3600, "restorable": restorable});
        json!({"backupDetails": details, "generations": {"reconciled": reconciled}})
    };
    let statuses = [
        status("own", false, 1),
        status("earlier", true, 1),
        status("own", true, 0),
        status("own", true, 1),
    ];
    for (state, expected) in
        [("Running", "running running running done"), ("Stopped", "failed failed done done")]
    {
        let spec = json!({"backupState": state, "blobStoreConfiguration": {"backupName": "own"}});
        assert_eq!(
            verdicts(|child| foundationdb::FoundationDb.backup_progress(child), &spec, &statuses),
            expected
        );
    }
    let all = ["uninitialized", "queued", "starting", "running", "Unknown", "aborted", "completed"];
    for (has_started, ends) in [(true, "failed done"), (false, "failed failed")] {
        let found = verdicts(
            |child| foundationdb::FoundationDb.restore_progress(child),
            &json!({}),
            &all.map(|state| json!({"state": state, "running": has_started})),
        );
        assert_eq!(found, format!("running running running running running {ends}"));
    }
}
