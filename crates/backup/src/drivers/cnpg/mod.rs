//! CNPG: CloudNativePG's barman-cloud plugin, a sidecar in the database's pods, takes base backups
//! and archives WAL.

mod commits;
mod pruning;
mod restore;
mod wal;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Key, Object, Write, names};

use self::wal::Segment;
use super::driver::{
    Child, ClusterOf, Driver, FindData, Info, Preparation, PrepareBackup, Progress, PruneData,
    Restorer, Selection, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, elapsed, merged, owner, replacing, without_nulls};
use crate::api::job::RestoreOptions;
use crate::api::keys::{ObjectKey, split_uri};
use crate::api::kinds::{self, Kind, PODS};
use crate::api::writes::{create, patch};
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Layout, Location, SecretKey, Verification, source};

const UPLOADER: Uploader =
    Uploader { name: "the barman sidecar of the database's pods", takes_ca: true };
const VERSION: &str = "postgresql.cnpg.io/v1";
const PLUGIN: &str = "barman-cloud.cloudnative-pg.io";
const SIDECAR: &str = "plugin-barman-cloud";
const CLUSTER_LABEL: &str = "cnpg.io/cluster";
const CHILD: &str = "cnpg.io/backup-name";
const SERVER: &str = "cnpg.io/server-name";
const DESTINATION: &str = "cnpg.io/destination-path";
const CLUSTER_NAME: &str = "cnpg.io/cluster-name";
const CLUSTER_UID: &str = "tenantry.io/cluster-uid";
const ID: &str = "cnpg.io/backup-id";
const END_WAL: &str = "cnpg.io/end-wal";
const BEGIN_WAL: &str = "cnpg.io/begin-wal";
const MAJOR: &str = "cnpg.io/major-version";

/// CloudNativePG closes a segment after five minutes, and a standby's backup does not close one.
const MAX_WAL_DELAY: Duration = Duration::from_mins(15);

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("CNPG", "cnpgs"));
pub(super) static CLUSTERS: Kind = Kind::new(|| kinds::kind(VERSION, "Cluster", "clusters"));
static BACKUPS: Kind = Kind::new(|| kinds::kind(VERSION, "Backup", "backups"));
pub(super) static STORES: Kind =
    Kind::new(|| kinds::kind("barmancloud.cnpg.io/v1", "ObjectStore", "objectstores"));

static INFO: Info = Info {
    cluster: Some(ClusterOf {
        kind: &CLUSTERS,
        name: |application| format!("postgres-{application}"),
    }),
    restores_to_time: true,
    ..Info::new(
        &STRATEGIES,
        strategies::CNPG::crd,
        &BACKUPS,
        UPLOADER,
        StorageIn::Template(|template| Some(destination(template))),
    )
};

pub(super) struct Cnpg;

impl Driver for Cnpg {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let (name, storage) = (job.child_name.clone(), job.require_destination()?);
        let (own_name, server) = (&*job.cluster.metadata.name, live_server(&job.cluster));
        let server = server.unwrap_or(own_name);
        backup.set_metadata(CHILD, &name);
        backup.set_metadata(SERVER, server);
        backup.set_metadata(DESTINATION, storage.uri(&job.folder.as_folder())?);
        backup.set_metadata(CLUSTER_NAME, own_name);
        backup.set_metadata(CLUSTER_UID, &*job.cluster.metadata.uid);
        backup.set_metadata("cnpg.io/endpoint-url", storage.endpoint().unwrap_or_default());
        backup.set_metadata(
            "cnpg.io/s3-secret-ref",
            storage.access_key.as_ref().map_or("", |key| &key.name),
        );
        backup.status.artifact =
            Some(Artifact { uri: format!("cnpg://{server}/{name}"), ..Artifact::default() });
        if let Some(image) =
            job.cluster.text("/status/image").or(job.cluster.text("/spec/imageName"))
        {
            backup.set_metadata(crate::api::record::IMAGE, image);
        }
        let users = without_passwords(job.application.at("/spec/users"));
        job.save(
            backup,
            &json!({"databases": job.application.at("/spec/databases"), "users": users}),
        );

        let spec = json!({"cluster": {"name": own_name}, "method": "plugin", "pluginConfiguration": {"name": PLUGIN}});
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        match child.text("/status/phase") {
            Some("completed") => Progress::Done,
            // CloudNativePG tries none of these again.
            Some(phase @ ("failed" | "walArchivingFailing" | "invalid backup definition")) => {
                Progress::Failed(child.text("/status/error").unwrap_or(phase).to_owned())
            }
            Some(phase) => Progress::Running(format!("is {phase}")),
            None => Progress::Running("has not been taken up by CloudNativePG".to_owned()),
        }
    }

    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        backup.spec.taken_at = child.time("/status/stoppedAt").unwrap_or(backup.spec.taken_at);
        record_position(child, backup);
        Ok(())
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        let Some((bucket, _, archive)) = archive(backup)? else { return Ok(None) };
        let (key, layout) = match backup.metadata(ID) {
            Some(id) => (archive.join(&format!("base/{id}/backup.info"))?, Layout::Marker),
            None => (archive.join("base")?, Layout::Folder { root: "" }),
        };
        Ok(Some(Location { bucket: Some(bucket), key, layout }))
    }

    fn data(&self, backup: &Record, location: &Location) -> Result<Vec<String>> {
        let wals = archive(backup)?.map(|(_, _, archive)| format!("{}wals/", archive.as_folder()));
        Ok([location.extent()].into_iter().chain(wals).collect())
    }

    fn selection(&self, _: &Object, backup: &Record, options: &RestoreOptions) -> Selection {
        let is_exact = backup.metadata(ID).is_some()
            || options.recovery_time.is_some()
            || options.recovers_to_latest;
        if is_exact { Selection::Exact } else { Selection::Newest }
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Rebuild(self)
    }

    fn preparer(&self) -> Option<&dyn PrepareBackup> {
        Some(self)
    }

    fn finder(&self) -> Option<&dyn FindData> {
        Some(self)
    }

    fn pruner(&self) -> Option<&dyn PruneData> {
        Some(self)
    }

    fn drill_arguments(&self, _: &Object) -> Result<Vec<String>, String> {
        Ok(vec!["--barman".to_owned()])
    }
}

#[async_trait(?Send)]
impl PrepareBackup for Cnpg {
    /// Turns WAL archiving on. The pods restart to get the sidecar, and a backup fails until then.
    async fn prepare(&self, api: Reader<'_>, job: &JobInputs<'_>) -> Result<Preparation> {
        let (cluster, server) = (&job.cluster, server_name(api, job).await?);
        let name = &*cluster.metadata.name;
        let present = api.get(&STORES, job.namespace(), name).await?;
        let instances = format!("{CLUSTER_LABEL}={name},cnpg.io/podRole=instance");
        let pods = api.list(&PODS, job.namespace(), &instances).await?;

        let mut store = object_store(job, &job.folder)?;
        store["metadata"] = json!({"ownerReferences": owner(&CLUSTERS, &cluster.metadata)});
        let policy = job.template.text("/barmanObjectStore/retentionPolicy");
        store["spec"]["retentionPolicy"] = json!(policy.filter(|_| job.lets_tool_prune));
        let mut writes = Vec::from_iter(update_store(job, name, present.as_ref(), &store));
        let plugins = with_archiver(cluster, name, &server);
        let is_archiving = *cluster.at("/spec/plugins") == plugins;
        if !is_archiving {
            writes.push(patch(
                &CLUSTERS,
                cluster,
                json!({"spec": {"plugins": plugins}}),
                "archive WAL",
            ));
        }
        let wait = (!is_archiving || !pods.iter().all(has_sidecar)).then(|| {
            Reason::ApplicationNotReady
                .because("the database's pods do not all have the barman-cloud sidecar yet")
        });
        Ok(Preparation { writes, wait })
    }
}

#[async_trait(?Send)]
impl FindData for Cnpg {
    /// Cozystack's Backups lack the backup's id, which CloudNativePG's own may still have.
    async fn before_use(&self, api: Reader<'_>, _: &Bucket, backup: &mut Record) -> Result<()> {
        let name = backup.metadata(CHILD).unwrap_or_default();
        if let Some(child) = api.get(&BACKUPS, &backup.namespace, name).await? {
            record_position(&child, backup);
        }
        Ok(())
    }

    /// A base backup cannot be started without the WAL that was written while it was taken.
    async fn verify_rest(
        &self,
        _: Reader<'_>,
        bucket: &Bucket,
        backup: &Record,
        found: Verification,
    ) -> Result<Verification> {
        let (Some(true), Some((_, _, archive)), Some((begin, end))) =
            (found.is_intact, archive(backup)?, wal_range(backup))
        else {
            return Ok(found);
        };
        Ok(match wal::first_missing(bucket, &archive.join("wals")?, begin, end).await {
            Ok(None) => found,
            Ok(Some(segment)) => Verification {
                is_intact: (elapsed(backup.spec.taken_at, Timestamp::now()) > MAX_WAL_DELAY)
                    .then_some(false),
                cause: Reason::ObjectMissing.because(format!(
                    "the WAL segment {segment}, which the backup needs, is not in the bucket"
                )),
            },
            Err(cause) => Verification { is_intact: None, cause },
        })
    }
}

fn destination(template: &Value) -> Destination {
    let store = template.at("/barmanObjectStore");
    let secret = |name: &str, key: &str, usual| {
        Some(SecretKey::new(store.text(name)?, store.text(key).unwrap_or(usual)))
    };
    let keys = "/s3Credentials/secretRef/name";
    let path = store.text("/destinationPath").and_then(split_uri);
    Destination {
        bucket: path.map(|(bucket, _)| bucket.to_owned()),
        folder: path.map(|(_, folder)| folder.to_owned()).filter(|folder| !folder.is_empty()),
        access_key: secret(keys, "/s3Credentials/accessKeyIDKey", source::ACCESS_KEY),
        secret_key: secret(keys, "/s3Credentials/secretAccessKeyKey", source::SECRET_KEY),
        ca: secret("/endpointCA/secretRef/name", "/endpointCA/key", source::CA),
        ..Destination::default().with_endpoint(store.text("/endpointURL"), true)
    }
}

/// The cluster's folder in the archive. It keeps the one that it has, since another would split
/// the archive. But a cluster that was made again must not overwrite the earlier one's WAL.
async fn server_name(api: Reader<'_>, job: &JobInputs<'_>) -> Result<String> {
    let cluster = &job.cluster.metadata;
    let mut kept = live_server(&job.cluster);
    if let Some(live) = kept {
        let is_anothers = |stored: Object| {
            let backup = Record::of(&stored).ok()?;
            let is_same = backup.metadata(SERVER) == Some(live)
                && backup.spec.application_ref.is_same(&job.target);
            (is_same && backup.metadata(CLUSTER_UID)? != &*cluster.uid).then_some(())
        };
        let earlier = api.list_some(&kinds::BACKUPS, job.namespace(), "", is_anothers).await?;
        kept = kept.filter(|_| earlier.is_empty());
    }
    let stem = job.template.text("/serverName").unwrap_or(&cluster.name);
    let server =
        kept.map_or_else(|| format!("{stem}-{:.8}", names::hash(&cluster.uid)), str::to_owned);
    job.folder.join(&server).map(|_| server)
}

fn live_server(cluster: &Object) -> Option<&str> {
    Some(plugin(cluster)?.text("/parameters/serverName").unwrap_or(&cluster.metadata.name))
}

fn wal_range(backup: &Record) -> Option<(Segment, Segment)> {
    let [begin, end] =
        [BEGIN_WAL, END_WAL].map(|key| backup.metadata(key).and_then(Segment::parse));
    Some((begin.or(end)?, end?))
}

pub(super) fn plugin(cluster: &Object) -> Option<&Value> {
    cluster.items("/spec/plugins").iter().find(|plugin| plugin["name"] == PLUGIN)
}

fn with_archiver(cluster: &Object, store: &str, server: &str) -> Value {
    let parameters = json!({"barmanObjectName": store, "serverName": server});
    let archiver =
        json!({"name": PLUGIN, "enabled": true, "isWALArchiver": true, "parameters": parameters});
    let mut plugins = cluster.items("/spec/plugins").to_vec();
    match plugins.iter_mut().find(|plugin| plugin["name"] == PLUGIN) {
        Some(present) => *present = merged(present.take(), &archiver),
        None => plugins.push(archiver),
    }
    plugins.into()
}

fn has_sidecar(pod: &Object) -> bool {
    let mut containers =
        pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"));
    containers.any(|container| container["name"] == SIDECAR)
}

fn object_store(job: &JobInputs<'_>, folder: &ObjectKey) -> Result<Value> {
    let (storage, written) = (job.require_destination()?, job.template.at("/barmanObjectStore"));
    let keys = json!({"accessKeyId": storage.access_key, "secretAccessKey": storage.secret_key});
    let configuration = json!({
        "destinationPath": storage.uri(&folder.as_folder())?,
        "endpointURL": storage.endpoint(),
        "endpointCA": storage.ca,
        "s3Credentials": storage.access_key.as_ref().map(|_| keys),
        "data": written["data"],
        "wal": written["wal"],
    });
    // With boto's newer default, some stores save the chunks' framing as the object's content.
    let env = json!([{"name": "AWS_REQUEST_CHECKSUM_CALCULATION", "value": "when_required"}]);
    let spec =
        json!({"configuration": configuration, "instanceSidecarConfiguration": {"env": env}});
    Ok(without_nulls(&json!({"spec": spec})))
}

/// The write, if any, that makes an ObjectStore say this.
fn update_store(
    job: &JobInputs<'_>,
    name: &str,
    present: Option<&Object>,
    wanted: &Value,
) -> Option<Write> {
    let Some(present) = present else {
        return Some(create(&STORES, &Key::new(job.namespace(), name), wanted, "the bucket"));
    };
    let mut change = wanted.clone();
    change["spec"]["configuration"] =
        replacing(present.at("/spec/configuration"), wanted.at("/spec/configuration"));
    let is_same = merged(present.at("/spec").clone(), &change["spec"]) == *present.at("/spec");
    let is_owned = wanted["metadata"].is_null() || !present.metadata.owner_references.is_empty();
    (!is_same || !is_owned).then(|| patch(&STORES, present, change, "the bucket has changed"))
}

fn record_position(child: &Object, backup: &mut Record) {
    for (key, pointer) in
        [(ID, "/status/backupId"), (BEGIN_WAL, "/status/beginWal"), (END_WAL, "/status/endWal")]
    {
        if let Some(value) = child.text(pointer) {
            backup.set_metadata(key, value);
        }
    }
    if let Some(major) = child.at("/status/majorVersion").as_u64() {
        backup.set_metadata(MAJOR, major.to_string());
    }
}

/// The recorded bucket, the destination's folder, and the server's folder in it.
fn archive(backup: &Record) -> Result<Option<(String, ObjectKey, ObjectKey)>> {
    let (Some((bucket, folder)), Some(server)) =
        (backup.metadata(DESTINATION).and_then(split_uri), backup.metadata(SERVER))
    else {
        return Ok(None);
    };
    let folder = backup.prefix()?.folder(folder)?;
    Ok(Some((bucket.to_owned(), folder.clone(), folder.join(server)?)))
}

/// Tenants' viewers read Backups and RestoreJobs.
fn without_passwords(users: &Value) -> Value {
    let mut users = users.clone();
    for user in users.as_object_mut().into_iter().flat_map(|users| users.values_mut()) {
        *user = merged(user.take(), &json!({"password": null}));
    }
    users
}
