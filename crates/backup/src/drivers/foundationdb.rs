//! FoundationDB: backup agents write a stream, which is stopped once it can be restored.

use std::time::Duration;

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object, Write, names};

use super::{Child, Driver, Progress, Restoration, Restorer, Storage, Uploader};
use crate::api::Artifact;
use crate::credentials::COPY;
use crate::fields::{Fields, mentions, merged};
use crate::jobs::Run;
use crate::kinds::{self, Kind, SECRETS};
use crate::pass::{Flow, Pass, patch};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Place, Reader, Shape};

const VERSION: &str = "apps.foundationdb.org/v1beta2";
const CLUSTER_LABEL: &str = "backups.cozystack.io/foundationdb-cluster";
const BLOB_NAME: &str = "apps.foundationdb.org/blob-backup-name";
const BUCKET: &str = "apps.foundationdb.org/bucket";
/// Cozystack's strategy has it, and FoundationDB refuses a URL with it. The name says the same.
const FOLDER_PARAMETER: &str = "bucket_path";

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("FoundationDB", "foundationdbs"));
static CLUSTERS: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBCluster", "foundationdbclusters"));
static BACKUPS: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBBackup", "foundationdbbackups"));
static RESTORES: Kind =
    Kind::new(|| kinds::kind(VERSION, "FoundationDBRestore", "foundationdbrestores"));

pub(super) struct FoundationDb;

impl Driver for FoundationDb {
    fn strategies(&self) -> &'static ApiResource {
        &STRATEGIES
    }

    fn uploader(&self) -> Uploader {
        Uploader { name: "FoundationDB's backup agent", takes_ca: false }
    }

    fn pods(&self, child: &Object) -> Option<String> {
        Some(format!("foundationdb.org/deployment-name={}-backup-agents", child.metadata.name))
    }

    fn timeout(&self) -> Duration {
        Duration::from_mins(45)
    }

    fn storage(&self, template: &Value) -> Option<Storage> {
        let store = template.at("/blobStoreConfiguration");
        let parameter = |name| parameters(store).find(|it| it.0 == name).map(|it| it.1.to_owned());
        let is_secure = parameter("secure_connection").or(parameter("sc")).as_deref() != Some("0");
        let host = store.text("/accountName").and_then(|it| it.rsplit('@').next());
        Some(Storage {
            // The operator's own default.
            bucket: Some(store.text("/bucket").unwrap_or("fdb-backups").to_owned()),
            region: parameter("region"),
            folder: parameter(FOLDER_PARAMETER),
            ..Storage::with_keys_in(mentions(template, COPY).then_some(COPY)).at(host, is_secure)
        })
    }

    fn children(&self) -> &'static ApiResource {
        &BACKUPS
    }

    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child> {
        let (cluster, name) = (available_cluster(run)?, run.job.child_name());
        let version = cluster.text("/status/runningVersion").or(cluster.text("/spec/version"));
        let version = version
            .ok_or_else(|| Reason::ApplicationNotReady.wait("the cluster has no version"))?;
        let pod = run.template.at("/backupDeploymentPodTemplateSpec");
        require_secrets(run, pod)?;
        retire_earlier(run, &cluster)?;

        // Always a folder of the run's own: two backups in one could not be told apart.
        let blob = match run.template.text("/blobStoreConfiguration/backupName") {
            Some(written) => {
                run.folder.join(written.strip_prefix(&run.folder.as_folder()).unwrap_or(written))?
            }
            None => run.folder.clone(),
        };
        let blob = blob.join(&name)?;
        let store = blob_store(run, blob.as_str())?;
        let field = |name: &str| store[name].as_str().unwrap_or_default().to_owned();
        let uri = format!(
            "blobstore://{}/{}?bucket={}",
            field("accountName"),
            blob.as_str(),
            field("bucket")
        );
        backup.note("apps.foundationdb.org/backup-name", &name);
        backup.note("apps.foundationdb.org/backup-namespace", &*backup.namespace.clone());
        backup.note("apps.foundationdb.org/account-name", field("accountName"));
        backup.note("apps.foundationdb.org/storage-uri", &uri);
        backup.note(BUCKET, field("bucket"));
        backup.note(BLOB_NAME, blob.as_str());
        backup.status.artifact = Some(Artifact { uri, ..Artifact::default() });
        let saved = json!({
            "blobStoreConfiguration": store,
            "customParameters": run.template["customParameters"],
            "encryptionKeyPath": run.template["encryptionKeyPath"],
        });
        run.save(backup, &saved);

        let spec = json!({
            "clusterName": cluster.metadata.name,
            "version": version,
            "imageType": cluster.at("/spec/imageType"),
            "backupState": "Running",
            "blobStoreConfiguration": store,
            "podTemplateSpec": pod,
            "backupDeploymentPodTemplateSpec": null,
        });
        let labels = json!({CLUSTER_LABEL: names::label_value(&cluster.metadata.name)});
        let body =
            json!({"metadata": {"labels": labels}, "spec": merged(run.template.clone(), &spec)});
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
    fn record(
        &self,
        _: &Pass<'_>,
        child: &Object,
        _: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()> {
        let written = child.text("/spec/blobStoreConfiguration/backupName");
        backup.note(BLOB_NAME, written.unwrap_or(&child.metadata.name));
        Ok(())
    }

    /// Left running, it would restore to a later time than the Backup's. The agents stay: a
    /// restore needs them.
    fn settle(&self, child: &Object) -> Option<Write> {
        let stop = json!({"spec": {"backupState": "Stopped"}});
        (child.at("/spec/backupState") != "Stopped")
            .then(|| patch(&BACKUPS, child, stop, "it is restorable"))
    }

    /// Deleting the object would leave the cluster keeping its log for a backup that nobody takes.
    fn stop(&self, kind: &'static ApiResource, child: &Object) -> Write {
        if kind.kind == RESTORES.kind {
            return crate::pass::delete(kind, child, "its job ran out of time");
        }
        patch(kind, child, json!({"spec": {"backupState": "Stopped"}}), "its job ran out of time")
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        let Some(name) = backup.noted(BLOB_NAME) else { return Ok(None) };
        Ok(Some(Place {
            bucket: backup.noted(BUCKET).map(str::to_owned),
            key: backup.prefix()?.key(name)?,
            shape: Shape::FolderIn("data/"),
        }))
    }

    fn restorer(&self) -> Restorer {
        Restorer::Child(&RESTORES)
    }

    fn restore(&self, run: &Run<'_>, _: &Reader<'_>, backup: &Record) -> Flow<Restoration> {
        let place = self.place(backup)?;
        let place =
            place.ok_or_else(|| Reason::NothingRecorded.fail("the Backup names no blob"))?;
        let spec = json!({
            "destinationClusterName": available_cluster(run)?.metadata.name,
            "blobStoreConfiguration": blob_store(run, place.key.as_str())?,
            "customParameters": run.template["customParameters"],
            "encryptionKeyPath": run.template["encryptionKeyPath"],
        });
        Ok(Restoration::Child(Child { name: run.job.child_name(), body: json!({"spec": spec}) }))
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        match child.text("/status/state") {
            Some("completed") => Progress::Done,
            Some("aborted") => Progress::Failed("it was aborted".to_owned()),
            Some(state) => Progress::Running(format!("is {state}")),
            None => {
                Progress::Running("has not been taken up by FoundationDB's operator".to_owned())
            }
        }
    }
}

fn available_cluster(run: &Run<'_>) -> Flow<std::rc::Rc<Object>> {
    let cluster = run.cluster(&CLUSTERS, &format!("foundationdb-{}", run.target.name))?;
    if cluster.at("/status/health/available") == true {
        return Ok(cluster);
    }
    Err(Reason::ApplicationNotReady.wait("the FoundationDBCluster is not available"))
}

fn require_secrets(run: &Run<'_>, pod: &Value) -> Flow<()> {
    let is_on_its_way = |name: &&str| *name == COPY && run.pass.settings.credentials.is_some();
    let mounted = pod.items("/spec/volumes").iter().filter(|it| it.at("/secret/optional") != true);
    for name in
        mounted.filter_map(|it| it.text("/secret/secretName")).filter(|it| !is_on_its_way(it))
    {
        if run.pass.get(&SECRETS, &Key::new(run.job.key.namespace.clone(), name))?.is_none() {
            return Err(Reason::ApplicationNotReady.wait(format!("there is no Secret {name}")));
        }
    }
    Ok(())
}

/// A cluster runs one backup at a time, and needs one set of agents.
fn retire_earlier(run: &Run<'_>, cluster: &Object) -> Flow<()> {
    let all = run.pass.list(&BACKUPS, &cluster.metadata.namespace, "")?;
    let of_cluster =
        all.iter().filter(|it| it.text("/spec/clusterName") == Some(&cluster.metadata.name));
    let (ours, others): (Vec<_>, Vec<_>) = of_cluster
        .filter(|it| !run.job.is_parent_of(it))
        .partition(|it| it.metadata.labels.get(CLUSTER_LABEL).is_some());
    if let Some(other) = others.iter().find(|it| it.at("/spec/backupState") != "Stopped") {
        let name = &other.metadata.name;
        let message = format!("the FoundationDBBackup {name}, which no BackupJob made, is running");
        return Err(Reason::ApplicationNotReady.fail(message));
    }
    for earlier in ours.into_iter().filter(|it| it.at("/spec/agentCount") != 0) {
        let retired = json!({"spec": {"backupState": "Stopped", "agentCount": 0}});
        run.pass.write(patch(&BACKUPS, earlier, retired, "a newer backup takes its place"));
    }
    Ok(())
}

fn parameters(store: &Value) -> impl Iterator<Item = (&str, &str)> {
    store.items("/urlParameters").iter().filter_map(|it| it.as_str()?.split_once('='))
}

fn blob_store(run: &Run<'_>, name: &str) -> Flow<Value> {
    let (storage, written) = (run.require_storage()?, run.template.at("/blobStoreConfiguration"));
    let replaced = ["sc", "secure_connection", "region", FOLDER_PARAMETER];
    let mut all = vec![format!("secure_connection={}", u8::from(storage.is_secure()))];
    all.extend(storage.region.iter().map(|region| format!("region={region}")));
    all.extend(
        parameters(written)
            .filter(|it| !replaced.contains(&it.0))
            .map(|(key, value)| format!("{key}={value}")),
    );
    // They are joined into a URL, where a second `bucket` or a `prefix` would move the data.
    if all
        .iter()
        .any(|it| it.contains('&') || it.starts_with("bucket=") || it.starts_with("prefix="))
    {
        return Err(Reason::OutsidePrefix
            .fail("urlParameters may not name a bucket or a prefix, or hold `&`"));
    }
    let key = written
        .text("/accountName")
        .and_then(|it| it.rsplit_once('@'))
        .map(|it| format!("{}@", it.0));
    Ok(json!({
        "accountName": key.unwrap_or_default() + &storage.host().unwrap_or_default(),
        "bucket": storage.require_bucket()?,
        "backupName": name,
        "urlParameters": all,
    }))
}
