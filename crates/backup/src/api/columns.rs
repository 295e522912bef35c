//! What `kubectl get` shows of the backup kinds and of the strategies.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};

pub(super) fn add(crd: &mut CustomResourceDefinition) {
    let mut columns = of(&crd.spec.names.kind);
    columns.push(date("Age", ".metadata.creationTimestamp"));
    columns.sort_by_key(|column| column.priority);
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
    }
}

fn of(kind: &str) -> Vec<CustomResourceColumnDefinition> {
    let application = || {
        [
            text("Kind", ".spec.applicationRef.kind"),
            text("Application", ".spec.applicationRef.name"),
        ]
    };
    let (phase, class) = (text("Phase", ".status.phase"), text("Class", ".spec.backupClassName"));
    let message = wide(text("Message", ".status.message"));
    let failure = condition("Failure", "Failed", "reason");
    let template = |name, path: &str| text(name, &format!(".spec.template.{path}"));
    match kind {
        // Of several matches, the API server prints the first.
        "BackupClass" => vec![
            text("First-Kind", ".spec.strategies[0].application.kind"),
            text("First-Strategy", ".spec.strategies[0].strategyRef.name"),
        ],
        "Plan" => [
            &application()[..],
            &[
                class,
                text("Schedule", ".spec.schedule.cron"),
                condition("State", "Scheduled", "reason"),
                condition("Backed-Up", "BackedUp", "status"),
                wide(condition("Message", "Scheduled", "message")),
            ],
        ]
        .concat(),
        "BackupJob" => [&[phase][..], &application(), &[class, failure, message]].concat(),
        "Backup" => [
            &application()[..],
            &[
                phase,
                condition("Verified", "Verified", "status"),
                condition("Restorable", "Restorable", "status"),
                condition("Suspect", "Suspect", "status"),
                column("Bytes", "integer", ".status.artifact.sizeBytes"),
                date("Taken", ".spec.takenAt"),
                wide(text("Plan", ".spec.planRef.name")),
            ],
        ]
        .concat(),
        "RestoreJob" => vec![
            phase,
            text("Backup", ".spec.backupRef.name"),
            text("Onto", ".spec.targetApplicationRef.name"),
            failure,
            message,
        ],
        "CNPG" => vec![template("Destination", "barmanObjectStore.destinationPath")],
        "Etcd" => vec![template("Bucket", "destination.s3.bucket")],
        "FoundationDB" => vec![template("Bucket", "blobStoreConfiguration.bucket")],
        "MariaDB" => vec![template("Bucket", "storage.s3.bucket")],
        "MongoDB" => vec![template("Storage", "storageName"), template("Type", "type")],
        "Velero" => vec![template("Location", "spec.storageLocation"), template("TTL", "spec.ttl")],
        // The other strategies are templates of pods.
        _ => vec![template("Image", "spec.containers[0].image")],
    }
}

fn column(name: &str, r#type: &str, path: &str) -> CustomResourceColumnDefinition {
    let [name, type_, json_path] = [name, r#type, path].map(str::to_owned);
    CustomResourceColumnDefinition { name, type_, json_path, ..Default::default() }
}

fn text(name: &str, path: &str) -> CustomResourceColumnDefinition {
    column(name, "string", path)
}

fn date(name: &str, path: &str) -> CustomResourceColumnDefinition {
    column(name, "date", path)
}

fn condition(name: &str, r#type: &str, field: &str) -> CustomResourceColumnDefinition {
    text(name, &format!(r#".status.conditions[?(@.type=="{type}")].{field}"#))
}

/// Only with `-o wide`.
fn wide(column: CustomResourceColumnDefinition) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition { priority: Some(1), ..column }
}
