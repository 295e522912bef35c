//! MongoDB: Percona's operator runs Percona Backup for MongoDB against a storage that the cluster
//! itself names.
//!
//! That is the tenant's own bucket, to which tenantry never connects, so it cannot verify those
//! Backups. For an application with `backup.useSystemBucket`, it is the strategy's `s3`.

use async_trait::async_trait;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::Object;

use super::driver::{
    Child, ClusterOf, Driver, FindData, Info, Preparation, PrepareBackup, Progress, RestoreByChild,
    Restorer, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, merged, without_nulls};
use crate::api::keys::split_uri;
use crate::api::kinds::{self, Kind};
use crate::api::writes::patch;
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Layout, Location, Verification, presence};

const UPLOADER: Uploader = Uploader { name: "the backup agent of MongoDB's pods", takes_ca: false };
const VERSION: &str = "psmdb.percona.com/v1";
const DEFAULT_STORAGE: &str = "s3-storage";
/// Beside the folder of a backup, with its name.
const METADATA: &str = ".pbm.json";
const MAX_METADATA_BYTES: usize = 4 << 20;
/// With it, the operator deletes the data when the child is deleted.
const DELETE_DATA: &str = "percona.com/delete-backup";

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("MongoDB", "mongodbs"));
static CLUSTERS: Kind =
    Kind::new(|| kinds::kind(VERSION, "PerconaServerMongoDB", "perconaservermongodbs"));
static BACKUPS: Kind =
    Kind::new(|| kinds::kind(VERSION, "PerconaServerMongoDBBackup", "perconaservermongodbbackups"));
static RESTORES: Kind = Kind::new(|| {
    kinds::kind(VERSION, "PerconaServerMongoDBRestore", "perconaservermongodbrestores")
});

static INFO: Info = Info {
    cluster: Some(ClusterOf {
        kind: &CLUSTERS,
        name: |application| format!("mongodb-{application}"),
    }),
    uses_storage: |application| application.at("/spec/backup/useSystemBucket") == true,
    restores_to_time: true,
    ..Info::new(
        &STRATEGIES,
        strategies::MongoDB::crd,
        &BACKUPS,
        UPLOADER,
        StorageIn::Template(destination),
    )
};

pub(super) struct MongoDb;

impl Driver for MongoDb {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let (storage_name, _) = storage(job)?;
        let name = job.child_name.clone();
        backup.set_metadata("psmdb.percona.com/backup-name", &name);
        backup.set_metadata("psmdb.percona.com/backup-namespace", job.namespace());
        job.save(backup, &json!({"useSystemBucket": job.destination.is_some()}));
        let spec = json!({
            "s3": null,
            "clusterName": job.cluster.metadata.name,
            "storageName": storage_name,
            "type": job.template.text("/type").unwrap_or("logical"),
        });
        let spec = merged(job.template.clone(), &spec);
        Ok(Child { name, body: json!({"metadata": {"finalizers": [DELETE_DATA]}, "spec": spec}) })
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        match child.text("/status/state") {
            Some("ready") => Progress::Done,
            Some(state @ ("error" | "rejected")) => {
                Progress::Failed(child.text("/status/error").unwrap_or(state).to_owned())
            }
            Some(state) => Progress::Running(format!("is {state}")),
            None => Progress::Running("has not been taken up by Percona's operator".to_owned()),
        }
    }

    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        let destination = child.text("/status/destination").ok_or_else(|| {
            Reason::NothingStored.fail("the PerconaServerMongoDBBackup is ready, but names no data")
        })?;
        backup.spec.taken_at = child.time("/status/completed").unwrap_or(backup.spec.taken_at);
        backup.set_metadata("psmdb.percona.com/destination", destination);
        backup.status.artifact =
            Some(Artifact { uri: destination.to_owned(), ..Artifact::default() });
        let source = json!({
            "destination": destination,
            "type": child.at("/spec/type"),
            "storageName": child.at("/spec/storageName"),
            "s3": child.at("/status/s3"),
            "lastWriteAt": child.at("/status/lastWriteAt"),
        });
        backup.status.underlying_resources = Some(merged(backup.saved().clone(), &source));
        Ok(())
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        let uri = backup.uri().filter(|_| backup.saved()["useSystemBucket"] == true);
        let Some((bucket, folder)) = uri.and_then(split_uri) else { return Ok(None) };
        let key = backup.prefix()?.key(&format!("{folder}{METADATA}"))?;
        Ok(Some(Location { bucket: Some(bucket.to_owned()), key, layout: Layout::Marker }))
    }

    fn data(&self, _: &Record, location: &Location) -> Result<Vec<String>> {
        let key = location.key.as_str();
        Ok(vec![key.replace(METADATA, "/"), key.to_owned()])
    }

    fn preparer(&self) -> Option<&dyn PrepareBackup> {
        Some(self)
    }

    fn finder(&self) -> Option<&dyn FindData> {
        Some(self)
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }
}

#[async_trait(?Send)]
impl PrepareBackup for MongoDb {
    /// The application's chart leaves the system bucket's storage out of the cluster.
    async fn prepare(&self, _: Reader<'_>, job: &JobInputs<'_>) -> Result<Preparation> {
        let (name, present) = (storage_name(job), job.cluster.at("/spec/backup/storages"));
        let wanted = system_storage(job)?.map(|storage| json!({name: storage}));
        let change = wanted.filter(|wanted| merged(present.clone(), wanted) != *present);
        let write = change.map(|storages| {
            patch(
                &CLUSTERS,
                &job.cluster,
                json!({"spec": {"backup": {"storages": storages}}}),
                "the bucket",
            )
        });
        let wait =
            write.as_ref().map(|_| Reason::InProgress.because("the cluster is given the bucket"));
        Ok(Preparation { writes: Vec::from_iter(write), wait })
    }
}

#[async_trait(?Send)]
impl FindData for MongoDb {
    /// The metadata is there from the start of a backup. It says whether that has ended well.
    async fn verify_rest(
        &self,
        _: Reader<'_>,
        bucket: &Bucket,
        backup: &Record,
        found: Verification,
    ) -> Result<Verification> {
        let (Some(true), Some(Location { key, .. })) = (found.is_intact, self.location(backup)?)
        else {
            return Ok(found);
        };
        let folder = backup.prefix()?.key(&key.as_str().replace(METADATA, ""))?;
        let is_complete = async {
            let metadata = bucket.read(key.as_str(), MAX_METADATA_BYTES).await?.unwrap_or_default();
            let metadata: Value = serde_json::from_slice(&metadata).unwrap_or_default();
            let keys = bucket.keys(&folder).await?;
            let has_dump = |set: &Value| {
                let dump =
                    format!("{}{}/", folder.as_folder(), set.text("/name").unwrap_or_default());
                keys.iter().any(|key| key.starts_with(&dump))
            };
            Ok(metadata["status"] == "done" && metadata.items("/replsets").iter().all(has_dump))
        };
        Ok(presence(&folder, is_complete.await))
    }
}

#[async_trait(?Send)]
impl RestoreByChild for MongoDb {
    fn restore_kind(&self) -> &'static Kind {
        &RESTORES
    }

    async fn restore(&self, _: Reader<'_>, job: &JobInputs<'_>, backup: &Record) -> Result<Child> {
        let (saved, system) = (backup.saved(), system_storage(job)?);
        let own_storage = system.as_ref().map_or_else(|| storage(job).map(|(_, own)| own), Ok)?;
        let destination = saved.text("/destination").or(backup.uri());
        let destination =
            destination.ok_or_else(|| Reason::NothingRecorded.fail("the Backup names no data"))?;
        let earliest = saved.time("/lastWriteAt").unwrap_or(backup.spec.taken_at);
        let time = job.options.recovery_time;
        if time.is_some_and(|time| time.as_second() <= earliest.as_second() || time > job.now) {
            return Err(Reason::InvalidSpec.fail(format!(
                "spec.options.recoveryTime must lie between {earliest}, the Backup's last write, \
                 and now"
            )));
        }
        // The source's Secret may have been deleted with its application.
        let own_s3 = own_storage.at("/s3");
        let s3 = Some(saved.at("/s3")).filter(|s3| s3.is_object()).unwrap_or(own_s3).clone();
        // The tenant's way to the system bucket may have changed since.
        let endpoint = system.as_ref().filter(|_| saved["useSystemBucket"] == true);
        let s3 = endpoint.map_or(s3.clone(), |own| {
            merged(s3, &json!({"endpointUrl": own["s3"]["endpointUrl"]}))
        });
        let pitr =
            time.map(|time| json!({"type": "date", "date": time.strftime("%F %T").to_string()}));
        let spec = json!({
            "clusterName": job.cluster.metadata.name,
            "backupSource": {
                "type": saved.text("/type").unwrap_or("logical"),
                "destination": destination,
                "storageName": saved.at("/storageName"),
                "s3": merged(s3, &json!({"credentialsSecret": own_s3["credentialsSecret"]})),
            },
            "pitr": pitr.or(job.options.recovers_to_latest.then(|| json!({"type": "latest"}))),
        });
        Ok(Child { name: job.child_name.clone(), body: json!({"spec": without_nulls(&spec)}) })
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }
}

fn destination(template: &Value) -> Option<Destination> {
    let s3 = Some(template.at("/s3")).filter(|s3| s3.is_object())?;
    let field = |pointer| s3.text(pointer).map(str::to_owned);
    Some(Destination {
        bucket: field("/bucket"),
        region: field("/region"),
        folder: field("/prefix"),
        ..Destination::with_keys_in(s3.text("/credentialsSecret"))
            .with_endpoint(s3.text("/endpointUrl"), true)
    })
}

fn system_storage(job: &JobInputs<'_>) -> Result<Option<Value>> {
    let Some(storage) = &job.destination else { return Ok(None) };
    let chosen = json!({
        "bucket": storage.require_bucket()?,
        "region": storage.region,
        "prefix": job.folder.as_str(),
        "endpointUrl": storage.endpoint(),
    });
    Ok(Some(json!({"type": "s3", "s3": merged(job.template["s3"].clone(), &chosen)})))
}

fn storage_name<'a>(job: &'a JobInputs<'_>) -> &'a str {
    job.template.text("/storageName").unwrap_or(DEFAULT_STORAGE)
}

/// The cluster's storage that the strategy names, and that name.
fn storage<'a>(job: &'a JobInputs<'_>) -> Result<(&'a str, &'a Value)> {
    let name = storage_name(job);
    let settings = job.cluster.at("/spec/backup");
    let found = settings["storages"].get(name).filter(|_| settings["enabled"] == true);
    found.map(|storage| (name, storage)).ok_or_else(|| {
        Reason::ApplicationNotReady.wait(format!(
            "the PerconaServerMongoDB has no backup storage {name}. Turn backups on in the \
             application, with a bucket and a key"
        ))
    })
}
