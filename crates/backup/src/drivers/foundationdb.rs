//! FoundationDB: backup agents write a stream, which is stopped once it can be restored.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Object, Write, names};

use super::driver::{
    Child, ClusterOf, Driver, Info, Preparation, PrepareBackup, Progress, RestoreByChild, Restorer,
    StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, elapsed, mentions, merged};
use crate::api::kinds::{self, Kind, SECRETS};
use crate::api::writes::{patch, patch_latest};
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::source::COPY;
use crate::storage::{Destination, Layout, Location};

const UPLOADER: Uploader = Uploader { name: "FoundationDB's backup agent", takes_ca: false };
const VERSION: &str = "apps.foundationdb.org/v1beta2";
const CLUSTER_LABEL: &str = "backups.cozystack.io/foundationdb-cluster";
const BLOB_NAME: &str = "apps.foundationdb.org/blob-backup-name";
const BUCKET: &str = "apps.foundationdb.org/bucket";
/// Cozystack's strategy has it, and FoundationDB refuses a URL with it. The name says the same.
const FOLDER_PARAMETER: &str = "bucket_path";
const REFRESHED: &str = "tenantry.io/refreshed";
const REFRESH_PERIOD: Duration = Duration::from_secs(5);

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("FoundationDB", "foundationdbs"));
static CLUSTERS: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBCluster", "foundationdbclusters"));
static BACKUPS: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBBackup", "foundationdbbackups"));
static RESTORES: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBRestore", "foundationdbrestores"));

static INFO: Info = Info {
    cluster: Some(ClusterOf {
        kind: &CLUSTERS,
        name: |application| format!("foundationdb-{application}"),
    }),
    pods: |child| {
        Some(format!("foundationdb.org/deployment-name={}-backup-agents", child.metadata.name))
    },
    timeout: Duration::from_mins(45),
    stop: Some(stop),
    refresh: Some(refresh),
    ..Info::new(
        &STRATEGIES,
        strategies::FoundationDB::crd,
        &BACKUPS,
        UPLOADER,
        StorageIn::Template(|template| Some(destination(template))),
    )
};

pub(super) struct FoundationDb;

impl Driver for FoundationDb {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let (cluster, name) = (&job.cluster, job.child_name.clone());
        // Always a folder of the job's own: two backups in one could not be told apart.
        let blob = match job.template.text("/blobStoreConfiguration/backupName") {
            Some(written) => {
                job.folder.join(written.strip_prefix(&job.folder.as_folder()).unwrap_or(written))?
            }
            None => job.folder.clone(),
        };
        let blob = blob.join(&name)?;
        let store = blob_store(job, blob.as_str())?;
        let field = |name: &str| store[name].as_str().unwrap_or_default().to_owned();
        let uri = format!(
            "blobstore://{}/{}?bucket={}",
            field("accountName"),
            blob.as_str(),
            field("bucket")
        );
        backup.set_metadata("apps.foundationdb.org/backup-name", &name);
        backup.set_metadata("apps.foundationdb.org/backup-namespace", &*backup.namespace.clone());
        backup.set_metadata("apps.foundationdb.org/account-name", field("accountName"));
        backup.set_metadata("apps.foundationdb.org/storage-uri", &uri);
        backup.set_metadata(BUCKET, field("bucket"));
        backup.set_metadata(BLOB_NAME, blob.as_str());
        backup.status.artifact = Some(Artifact { uri, ..Artifact::default() });
        let saved = json!({
            "blobStoreConfiguration": store,
            "customParameters": job.template["customParameters"],
            "encryptionKeyPath": job.template["encryptionKeyPath"],
        });
        job.save(backup, &saved);

        let spec = json!({
            "clusterName": cluster.metadata.name,
            "version": version(cluster)?,
            "imageType": cluster.at("/spec/imageType"),
            "backupState": "Running",
            "blobStoreConfiguration": store,
            "podTemplateSpec": job.template["backupDeploymentPodTemplateSpec"],
            "backupDeploymentPodTemplateSpec": null,
        });
        let labels = json!({CLUSTER_LABEL: names::label_value(&cluster.metadata.name)});
        let body =
            json!({"metadata": {"labels": labels}, "spec": merged(job.template.clone(), &spec)});
        Ok(Child { name, body })
    }

    /// `snapshotTime` is the period between snapshots, and says nothing of whether there is one.
    fn backup_progress(&self, child: &Object) -> Progress {
        let details = child.at("/status/backupDetails");
        // Until its own has started, the details are those of the cluster's previous backup.
        let name = child.text("/spec/blobStoreConfiguration/backupName").unwrap_or_default();
        let is_own = details.text("/url").is_none_or(|url| url.contains(name));
        let is_stopped = child.at("/spec/backupState") == "Stopped";
        let is_current =
            child.at("/status/generations/reconciled").as_i64() >= child.metadata.generation;
        if details["restorable"] == true && is_own && (is_current || is_stopped) {
            Progress::Done
        } else if is_stopped {
            Progress::Failed("it was stopped before it could be restored".to_owned())
        } else {
            Progress::Running("is not restorable yet".to_owned())
        }
    }

    /// A child that Cozystack made writes where Cozystack told it to.
    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        let written = child.text("/spec/blobStoreConfiguration/backupName");
        backup.set_metadata(BLOB_NAME, written.unwrap_or(&child.metadata.name));
        Ok(())
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        let Some(name) = backup.metadata(BLOB_NAME) else { return Ok(None) };
        Ok(Some(Location {
            bucket: backup.metadata(BUCKET).map(str::to_owned),
            key: backup.prefix()?.key(name)?,
            layout: Layout::Folder { root: "data/" },
        }))
    }

    /// FoundationDB finds a backup by an object of its name in `backups/`.
    fn data(&self, _: &Record, location: &Location) -> Result<Vec<String>> {
        Ok(vec![location.extent(), format!("backups/{}", location.key.as_str())])
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }

    fn preparer(&self) -> Option<&dyn PrepareBackup> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl PrepareBackup for FoundationDb {
    async fn prepare(&self, api: Reader<'_>, job: &JobInputs<'_>) -> Result<Preparation> {
        version(available_cluster(job)?)?;
        let volumes = job.template.items("/backupDeploymentPodTemplateSpec/spec/volumes").iter();
        let required = volumes.filter(|volume| volume.at("/secret/optional") != true);
        for name in required.filter_map(|volume| volume.text("/secret/secretName")) {
            if api.get(&SECRETS, job.namespace(), name).await?.is_none() {
                return Err(Reason::ApplicationNotReady.wait(format!("there is no Secret {name}")));
            }
        }
        let streams = api.list(&BACKUPS, job.namespace(), "").await?;
        Ok(Preparation { writes: stop_earlier(job, &streams)?, wait: None })
    }
}

#[async_trait(?Send)]
impl RestoreByChild for FoundationDb {
    fn restore_kind(&self) -> &'static Kind {
        &RESTORES
    }

    async fn restore(&self, _: Reader<'_>, job: &JobInputs<'_>, backup: &Record) -> Result<Child> {
        let location = self.location(backup)?;
        let location =
            location.ok_or_else(|| Reason::NothingRecorded.fail("the Backup names no blob"))?;
        let spec = json!({
            "destinationClusterName": available_cluster(job)?.metadata.name,
            "blobStoreConfiguration": blob_store(job, location.key.as_str())?,
            "customParameters": job.template["customParameters"],
            "encryptionKeyPath": job.template["encryptionKeyPath"],
        });
        Ok(Child { name: job.child_name.clone(), body: json!({"spec": spec}) })
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        // The operator starts nothing on a cluster that was restored before, and copies that
        // restore's state. Only a real start sets `running`, which then stays.
        let has_started = child.at("/status/running") == true;
        match child.text("/status/state") {
            Some(state @ ("completed" | "aborted")) if !has_started => Progress::Failed(format!(
                "it never started, because the cluster has an earlier restore that is {state}. \
                 Restore into a new cluster"
            )),
            Some("completed") => Progress::Done,
            Some("aborted") => Progress::Failed("it was aborted".to_owned()),
            Some(state) => Progress::Running(format!("is {state}")),
            None => {
                Progress::Running("has not been taken up by FoundationDB's operator".to_owned())
            }
        }
    }
}

fn destination(template: &Value) -> Destination {
    let store = template.at("/blobStoreConfiguration");
    let parameter =
        |name| parameters(store).find(|(key, _)| *key == name).map(|(_, value)| value.to_owned());
    let is_secure = parameter("secure_connection").or(parameter("sc")).as_deref() != Some("0");
    let host = store.text("/accountName").and_then(|account| account.rsplit('@').next());
    Destination {
        // The operator's own default.
        bucket: Some(store.text("/bucket").unwrap_or("fdb-backups").to_owned()),
        region: parameter("region"),
        folder: parameter(FOLDER_PARAMETER),
        ..Destination::with_keys_in(mentions(template, COPY).then_some(COPY))
            .with_endpoint(host, is_secure)
    }
}

/// Left running, it would restore to a later time than the Backup's. Deleted, it would leave the
/// cluster keeping its log for a backup that nobody takes. The agents stay: a restore needs them.
fn stop(child: &Object) -> Option<Write> {
    let stopped = json!({"spec": {"backupState": "Stopped"}});
    (child.at("/spec/backupState") != "Stopped")
        .then(|| patch(&BACKUPS, child, stopped, "its job has ended"))
}

/// The operator looks whether a backup is restorable only when its object changes.
fn refresh(child: &Object, now: Timestamp) -> Option<Write> {
    let last = child.metadata.annotation(REFRESHED).and_then(|time| time.parse().ok());
    let is_due = elapsed(last.or(child.metadata.creation_timestamp)?, now) >= REFRESH_PERIOD;
    let change = json!({"metadata": {"annotations": {REFRESHED: now}}});
    is_due.then(|| {
        patch_latest(&BACKUPS, child.metadata.key(), change, "ask whether it is restorable")
    })
}

fn available_cluster<'a>(job: &'a JobInputs<'_>) -> Result<&'a Object> {
    if job.cluster.at("/status/health/available") == true {
        return Ok(&job.cluster);
    }
    Err(Reason::ApplicationNotReady.wait("the FoundationDBCluster is not available"))
}

fn version(cluster: &Object) -> Result<&str> {
    let version = cluster.text("/status/runningVersion").or(cluster.text("/spec/version"));
    version.ok_or_else(|| Reason::ApplicationNotReady.wait("the cluster has no version"))
}

/// A cluster runs one backup at a time, and needs one set of agents.
fn stop_earlier(job: &JobInputs<'_>, streams: &[Object]) -> Result<Vec<Write>> {
    let (ours, others): (Vec<_>, Vec<_>) = streams
        .iter()
        .filter(|stream| stream.text("/spec/clusterName") == Some(&job.cluster.metadata.name))
        .filter(|stream| !job.parent.has_made(stream))
        .partition(|stream| stream.metadata.labels.get(CLUSTER_LABEL).is_some());
    if let Some(other) = others.iter().find(|stream| stream.at("/spec/backupState") != "Stopped") {
        let name = &other.metadata.name;
        let message = format!("the FoundationDBBackup {name}, which no BackupJob made, is running");
        return Err(Reason::ApplicationNotReady.fail(message));
    }
    let stopped = json!({"spec": {"backupState": "Stopped", "agentCount": 0}});
    let with_agents = ours.into_iter().filter(|stream| stream.at("/spec/agentCount") != 0);
    Ok(with_agents
        .map(|stream| patch(&BACKUPS, stream, stopped.clone(), "a newer backup takes its place"))
        .collect())
}

fn parameters(store: &Value) -> impl Iterator<Item = (&str, &str)> {
    store.items("/urlParameters").iter().filter_map(|parameter| parameter.as_str()?.split_once('='))
}

fn blob_store(job: &JobInputs<'_>, name: &str) -> Result<Value> {
    let (storage, written) =
        (job.require_destination()?, job.template.at("/blobStoreConfiguration"));
    let replaced = ["sc", "secure_connection", "region", FOLDER_PARAMETER];
    let mut all = vec![format!("secure_connection={}", u8::from(storage.is_secure()))];
    all.extend(storage.region.iter().map(|region| format!("region={region}")));
    all.extend(
        parameters(written)
            .filter(|(key, _)| !replaced.contains(key))
            .map(|(key, value)| format!("{key}={value}")),
    );
    // They are joined into a URL, where a second `bucket` or a `prefix` would move the data.
    if all.iter().any(|parameter| {
        parameter.contains('&')
            || parameter.starts_with("bucket=")
            || parameter.starts_with("prefix=")
    }) {
        return Err(Reason::OutsidePrefix
            .fail("urlParameters may not name a bucket or a prefix, or hold `&`"));
    }
    let key = written
        .text("/accountName")
        .and_then(|account| account.rsplit_once('@'))
        .map(|(key, _)| format!("{key}@"));
    Ok(json!({
        "accountName": key.unwrap_or_default() + &storage.host().unwrap_or_default(),
        "bucket": storage.require_bucket()?,
        "backupName": name,
        "urlParameters": all,
    }))
}
