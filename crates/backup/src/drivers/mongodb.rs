//! MongoDB: Percona's operator runs Percona Backup for MongoDB against a storage that the cluster
//! itself names. That is the tenant's own bucket, so tenantry never connects to it, and cannot
//! verify these Backups.

use async_trait::async_trait;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::Object;

use super::driver::{
    Child, ClusterOf, Driver, Info, Progress, RestoreByChild, Restorer, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, merged, without_nulls};
use crate::api::kinds::{self, Kind};
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::Location;
use crate::storage::route::Uploader;

const UPLOADER: Uploader = Uploader { name: "the backup agent of MongoDB's pods", takes_ca: false };
const VERSION: &str = "psmdb.percona.com/v1";
const DEFAULT_STORAGE: &str = "s3-storage";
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
    restores_to_time: true,
    ..Info::new(
        &STRATEGIES,
        strategies::MongoDB::crd,
        &BACKUPS,
        UPLOADER,
        StorageIn::Template(|_| None),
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
        job.save(backup, &json!({}));
        let spec = json!({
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

    /// The artifact's URI is in the tenant's own store.
    fn location(&self, _: &Record) -> Result<Option<Location>> {
        Ok(None)
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }
}

#[async_trait(?Send)]
impl RestoreByChild for MongoDb {
    fn restore_kind(&self) -> &'static Kind {
        &RESTORES
    }

    async fn restore(&self, _: Reader<'_>, job: &JobInputs<'_>, backup: &Record) -> Result<Child> {
        let (saved, (_, own_storage)) = (backup.saved(), storage(job)?);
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
        let spec = json!({
            "clusterName": job.cluster.metadata.name,
            "backupSource": {
                "type": saved.text("/type").unwrap_or("logical"),
                "destination": destination,
                "storageName": saved.at("/storageName"),
                "s3": merged(s3, &json!({"credentialsSecret": own_s3["credentialsSecret"]})),
            },
            "pitr": time.map(|time| json!({"type": "date", "date": time.strftime("%F %T").to_string()})),
        });
        Ok(Child { name: job.child_name.clone(), body: json!({"spec": without_nulls(&spec)}) })
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }
}

/// The cluster's storage that the strategy names, and that name.
fn storage<'a>(job: &'a JobInputs<'_>) -> Result<(&'a str, &'a Value)> {
    let name = job.template.text("/storageName").unwrap_or(DEFAULT_STORAGE);
    let settings = job.cluster.at("/spec/backup");
    let found = settings["storages"].get(name).filter(|_| settings["enabled"] == true);
    found.map(|storage| (name, storage)).ok_or_else(|| {
        Reason::ApplicationNotReady.wait(format!(
            "the PerconaServerMongoDB has no backup storage {name}. Turn backups on in the \
             application, with a bucket and a key"
        ))
    })
}
