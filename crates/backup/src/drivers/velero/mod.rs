//! Velero: it saves an application's objects, and moves the data of their volumes into the bucket.
//!
//! Its objects are in its own namespace, and every tenant's data is under its one prefix. So a
//! Backup is believed only if Velero's own says that it is of the same namespace.

mod restore;

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Key, Object, Write, duration, names};

use super::driver::{
    Child, Deletion, Driver, FindData, Info, NEVER, Progress, PruneData, Restorer, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, merged};
use crate::api::keys::Prefix;
use crate::api::kinds::{self, Kind, PODS};
use crate::api::writes::{create, delete, patch};
use crate::api::{Artifact, Reader, Reason, Record, Reference, Result, redact, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Location, Verification, presence};

const NAMESPACE: &str = "cozy-velero";
const VERSION: &str = "velero.io/v1";
const CHILD: &str = "velero.io/backup-name";
const SAVED: &str = "backups.cozystack.io/underlying-resources";
/// The claims whose data was moved, separated by commas.
const CLAIMS: &str = "tenantry.io/claims";
const ADDRESSES: [(&str, &str); 2] =
    [("ip", "ovn.kubernetes.io/ip_address"), ("mac", "ovn.kubernetes.io/mac_address")];

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("Velero", "veleroes"));
static BACKUPS: Kind = Kind::new(|| kinds::kind(VERSION, "Backup", "backups"));
static LOCATIONS: Kind =
    Kind::new(|| kinds::kind(VERSION, "BackupStorageLocation", "backupstoragelocations"));
static DELETIONS: Kind =
    Kind::new(|| kinds::kind(VERSION, "DeleteBackupRequest", "deletebackuprequests"));
static UPLOADS: Kind = Kind::new(|| kinds::kind("velero.io/v2alpha1", "DataUpload", "datauploads"));

static INFO: Info = Info {
    children_in: Some(NAMESPACE),
    // As long as Cozystack's strategies let a disk take.
    timeout: Duration::from_hours(24),
    // Velero cannot be told to stop, and deleting its object would only leave the data unrecorded.
    stop: Some(|_| None),
    recreates_application: true,
    ..Info::new(
        &STRATEGIES,
        strategies::Velero::crd,
        &BACKUPS,
        Uploader { name: "Velero", takes_ca: true },
        StorageIn::System,
    )
};

pub(super) struct Velero;

impl Driver for Velero {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let disks =
            job.application.items("/spec/disks").iter().filter(|_| job.target.kind == "VMInstance");
        let volume =
            |name| json!({"dataVolumeName": format!("vm-disk-{name}"), "applicationName": name});
        let volumes: Vec<_> = disks.filter_map(|disk| disk.text("/name")).map(volume).collect();
        job.save(backup, &json!({"dataVolumes": volumes}));

        let mut spec = with_disks(job.template.at("/spec"), job.namespace(), backup);
        if !job.lets_tool_prune {
            spec["ttl"] = NEVER.into();
        }
        let annotations = json!({SAVED: backup.saved().to_string()});
        Ok(Child {
            name: child_name(job),
            body: json!({"metadata": {"annotations": annotations}, "spec": spec}),
        })
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        match child.text("/status/phase") {
            Some("Completed") => Progress::Done,
            Some(phase @ ("Failed" | "PartiallyFailed" | "FailedValidation")) => {
                let invalid =
                    child.items("/status/validationErrors").iter().filter_map(Value::as_str);
                let causes =
                    [phase].into_iter().chain(child.text("/status/failureReason")).chain(invalid);
                Progress::Failed(causes.collect::<Vec<_>>().join(": "))
            }
            Some(phase) => Progress::Running(format!("is {phase}")),
            None => Progress::Running("has not been taken up by Velero".to_owned()),
        }
    }

    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        let name = &*child.metadata.name;
        backup.spec.taken_at = child.time("/status/startTimestamp").unwrap_or(backup.spec.taken_at);
        backup.set_metadata(CHILD, name);
        backup.set_metadata("velero.io/backup-namespace", NAMESPACE);
        let uri = format!("velero://{NAMESPACE}/{name}");
        backup.status.artifact = Some(Artifact { uri, ..Artifact::default() });
        Ok(())
    }

    fn location(&self, _: &Record) -> Result<Option<Location>> {
        Ok(None)
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }

    fn finder(&self) -> Option<&dyn FindData> {
        Some(self)
    }

    fn pruner(&self) -> Option<&dyn PruneData> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl FindData for Velero {
    /// Velero completes also when it has passed a volume over.
    async fn after_backup(
        &self,
        api: Reader<'_>,
        _: &Bucket,
        child: &Object,
        backup: &mut Record,
    ) -> Result<()> {
        let uploads = uploads(api, child).await?;
        let completed = uploads.iter().filter(|upload| upload.at("/status/phase") == "Completed");
        let moved: BTreeSet<_> =
            completed.filter_map(|upload| upload.text("/spec/sourcePVC")).collect();
        if child.at("/spec/snapshotMoveData") == true
            && let Some(claim) = claims(backup).iter().find(|claim| !moved.contains(claim.as_str()))
        {
            return Err(Reason::NothingStored.fail(format!(
                "Velero's Backup is Completed, but has no data of the volume {claim}"
            )));
        }
        backup.set_metadata(CLAIMS, Vec::from_iter(moved).join(","));

        let machine = release(&backup.spec.application_ref).unwrap_or_default();
        let selector = format!("vm.kubevirt.io/name={}", names::label_value(&machine));
        for pod in api.list(&PODS, &backup.namespace, &selector).await? {
            for (field, annotation) in ADDRESSES {
                let address = json!({field: pod.metadata.annotation(annotation)});
                backup.status.underlying_resources = Some(merged(backup.saved().clone(), &address));
            }
        }
        Ok(())
    }

    async fn verify_rest(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        backup: &Record,
        unknown: Verification,
    ) -> Result<Verification> {
        let child = match own_backup(api, backup).await {
            Err(stop) if !stop.is_api_error() => {
                return Ok(Verification { is_intact: Some(false), cause: stop.into_cause() });
            }
            child => child?,
        };
        let location = child.as_ref().and_then(|child| child.text("/spec/storageLocation"));
        let location =
            api.get(&LOCATIONS, NAMESPACE, location.unwrap_or_default()).await?.unwrap_or_default();
        let Some(name) = backup.metadata(CHILD) else { return Ok(unknown) };
        let elsewhere = location.text("/spec/objectStorage/bucket").zip(bucket.name());
        if elsewhere.is_some_and(|(written, own)| written != own) {
            let cause = Reason::StoreNotConfigured
                .because("Velero keeps it in another bucket than the platform's");
            return Ok(Verification { is_intact: None, cause });
        }
        let prefix = location.text("/spec/objectStorage/prefix").unwrap_or("velero");
        let folder = Prefix::of(prefix.trim_matches('/'), "backups")?.root().join(name)?;
        let (metadata, objects) =
            (folder.join("velero-backup.json")?, folder.join(&format!("{name}.tar.gz"))?);
        Ok(match bucket.has(&metadata).await {
            Ok(true) => presence(&objects, bucket.has(&objects).await),
            other => presence(&metadata, other),
        })
    }

    async fn failure(&self, api: Reader<'_>, child: &Object) -> Option<String> {
        let uploads = uploads(api, child).await.ok()?;
        let failed = uploads.iter().find(|upload| upload.at("/status/phase") == "Failed")?;
        let (claim, cause) = (failed.text("/spec/sourcePVC")?, failed.text("/status/message")?);
        Some(format!("the volume {claim}: {}", redact(cause)))
    }
}

#[async_trait(?Send)]
impl PruneData for Velero {
    fn own_max_age(&self, template: &Value) -> Option<Duration> {
        let written = template.text("/spec/ttl").and_then(|ttl| duration::parse_positive(ttl).ok());
        Some(written.unwrap_or(Duration::from_hours(30 * 24)))
    }

    /// Velero's collector reads `status.expiration`, which it has set from the `ttl` once.
    async fn stop_pruning(&self, api: Reader<'_>, backup: &Record) -> Result<Vec<Write>> {
        let expiring =
            own_backup(api, backup).await?.filter(|child| child.at("/spec/ttl") != NEVER);
        let change = json!({"spec": {"ttl": NEVER}, "status": {"expiration": null}});
        Ok(Vec::from_iter(expiring.map(|child| patch(&BACKUPS, &child, change, "tenantry prunes"))))
    }

    /// Deleting Velero's Backup itself would leave the data, from which Velero makes it again.
    async fn deletion(
        &self,
        api: Reader<'_>,
        _: &Bucket,
        backup: &Record,
        _: &[&Record],
    ) -> Result<Deletion> {
        let Some(child) = own_backup(api, backup).await? else { return Ok(Deletion::default()) };
        let name = &*child.metadata.name;
        let deleting = Reason::InProgress.wait("Velero is deleting its data");
        let (write, unfinished) = match api.get(&DELETIONS, NAMESPACE, name).await? {
            None => {
                let body = json!({"spec": {"backupName": name}});
                (
                    Some(create(&DELETIONS, &Key::new(NAMESPACE, name), &body, "it has expired")),
                    deleting,
                )
            }
            Some(request) => {
                match request.items("/status/errors").first().and_then(Value::as_str) {
                    Some(error) => (
                        Some(delete(&DELETIONS, &request, "it is to be tried again")),
                        Reason::DataNotDeleted
                            .fail(format!("Velero could not delete it: {}", redact(error))),
                    ),
                    None => (None, deleting),
                }
            }
        };
        Ok(Deletion {
            keys: Vec::new(),
            writes: Vec::from_iter(write),
            unfinished: Some(unfinished),
        })
    }
}

/// Velero puts it into labels, and all tenants' children share its namespace.
fn child_name(job: &JobInputs<'_>) -> String {
    names::fit(&format!("{}.{}", job.namespace(), job.child_name), 63)
}

/// Velero's own Backup. Fails if that holds another namespace's objects.
async fn own_backup(api: Reader<'_>, backup: &Record) -> Result<Option<Object>> {
    let child = api.get(&BACKUPS, NAMESPACE, backup.metadata(CHILD).unwrap_or_default()).await?;
    if child
        .as_ref()
        .is_some_and(|child| *child.at("/spec/includedNamespaces") != json!([backup.namespace]))
    {
        return Err(Reason::OutsidePrefix
            .fail("the Backup names a Velero Backup that is not of this namespace"));
    }
    Ok(child)
}

async fn uploads(api: Reader<'_>, child: &Object) -> Result<Vec<Object>> {
    api.list(&UPLOADS, NAMESPACE, &format!("{CHILD}={}", names::label_value(&child.metadata.name)))
        .await
}

/// A Backup's or a Restore's spec, confined to the namespace, and taking a machine's disks too.
fn with_disks(spec: &Value, namespace: &str, backup: &Record) -> Value {
    let disks = backup.saved().items("/dataVolumes").iter().map(|volume| {
        json!({"matchLabels": {
            "apps.cozystack.io/application.kind": "VMDisk",
            "apps.cozystack.io/application.name": volume["applicationName"],
        }})
    });
    let written = spec.items("/orLabelSelectors");
    // Without any, Velero takes all that the namespace has.
    let selectors: Option<Vec<_>> =
        (!written.is_empty()).then(|| written.iter().cloned().chain(disks).collect());
    merged(spec.clone(), &json!({"includedNamespaces": [namespace], "orLabelSelectors": selectors}))
}

/// The claims that hold the application's data.
fn claims(backup: &Record) -> BTreeSet<String> {
    let application = &backup.spec.application_ref;
    let own = match application.kind.as_str() {
        "VMDisk" => release(application),
        "PersistentVolumeClaim" => Some(application.name.clone()),
        _ => None,
    };
    let disks = backup
        .saved()
        .items("/dataVolumes")
        .iter()
        .filter_map(|volume| volume.text("/dataVolumeName"));
    let moved = backup.metadata(CLAIMS).into_iter().flat_map(|claims| claims.split(','));
    disks.chain(moved).map(str::to_owned).chain(own).collect()
}

/// The name of the HelmRelease, and of the machine or the claim that it makes.
fn release(application: &Reference) -> Option<String> {
    match application.kind.as_str() {
        "VMInstance" => Some(format!("vm-instance-{}", application.name)),
        "VMDisk" => Some(format!("vm-disk-{}", application.name)),
        _ => None,
    }
}
