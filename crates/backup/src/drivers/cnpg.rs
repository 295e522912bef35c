//! CNPG: CloudNativePG's barman-cloud plugin, a sidecar in the database's pods, takes base backups
//! and archives WAL.

mod wal;

use async_trait::async_trait;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Key, Object, Write, names};

use self::wal::Segment;
use super::driver::{
    Child, ClusterInfo, ClusterOf, Driver, FindData, Info, Preparation, PrepareBackup, Progress,
    Rebuild, RestoreByRebuild, Restorer, Selection, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, elapsed, merged, owner, replacing, without_nulls};
use crate::api::job::RestoreOptions;
use crate::api::keys::{ObjectKey, split_uri};
use crate::api::kinds::{self, APPLICATION_GROUP, Kind, PODS};
use crate::api::writes::{create, patch};
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Layout, Location, SecretKey, source};

const UPLOADER: Uploader =
    Uploader { name: "the barman sidecar of the database's pods", takes_ca: true };
const VERSION: &str = "postgresql.cnpg.io/v1";
const PLUGIN: &str = "barman-cloud.cloudnative-pg.io";
const SIDECAR: &str = "plugin-barman-cloud";
const CLUSTER_LABEL: &str = "cnpg.io/cluster";
const CHILD: &str = "cnpg.io/backup-name";
const SERVER: &str = "cnpg.io/server-name";
const DESTINATION: &str = "cnpg.io/destination-path";
const ID: &str = "cnpg.io/backup-id";
const END_WAL: &str = "cnpg.io/end-wal";
const BEGIN_WAL: &str = "cnpg.io/begin-wal";
const MAJOR: &str = "cnpg.io/major-version";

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
        let (own_name, server) = (&*job.cluster.metadata.name, server_name(job)?);
        backup.set_metadata(CHILD, &name);
        backup.set_metadata(SERVER, server);
        backup.set_metadata(DESTINATION, storage.uri(&job.folder.as_folder())?);
        backup.set_metadata("cnpg.io/cluster-name", own_name);
        backup.set_metadata("cnpg.io/endpoint-url", storage.endpoint().unwrap_or_default());
        backup.set_metadata(
            "cnpg.io/s3-secret-ref",
            storage.access_key.as_ref().map_or("", |key| &key.name),
        );
        backup.status.artifact =
            Some(Artifact { uri: format!("cnpg://{server}/{name}"), ..Artifact::default() });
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
        let is_exact = backup.metadata(ID).is_some() || options.recovery_time.is_some();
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
}

#[async_trait(?Send)]
impl PrepareBackup for Cnpg {
    /// Turns WAL archiving on. The pods restart to get the sidecar, and a backup fails until then.
    async fn prepare(&self, api: Reader<'_>, job: &JobInputs<'_>) -> Result<Preparation> {
        let (cluster, server) = (&job.cluster, server_name(job)?);
        let name = &*cluster.metadata.name;
        let present = api.get(&STORES, job.namespace(), name).await?;
        let instances = format!("{CLUSTER_LABEL}={name},cnpg.io/podRole=instance");
        let pods = api.list(&PODS, job.namespace(), &instances).await?;

        let mut store = object_store(job, &job.folder)?;
        store["metadata"] = json!({"ownerReferences": owner(&CLUSTERS, &cluster.metadata)});
        store["spec"]["retentionPolicy"] =
            job.template.at("/barmanObjectStore/retentionPolicy").clone();
        let mut writes = Vec::from_iter(update_store(job, name, present.as_ref(), &store));
        let plugins = with_archiver(cluster, name, server);
        if *cluster.at("/spec/plugins") != plugins {
            writes.push(patch(
                &CLUSTERS,
                cluster,
                json!({"spec": {"plugins": plugins}}),
                "archive WAL",
            ));
        }
        let wait = (!pods.iter().all(has_sidecar)).then(|| {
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
}

#[async_trait(?Send)]
impl RestoreByRebuild for Cnpg {
    fn cluster_info(&self) -> ClusterInfo {
        ClusterInfo {
            kind: &CLUSTERS,
            volume_label: CLUSTER_LABEL,
            deletes_volumes: true,
            restore_field: "/spec/bootstrap/recovery",
        }
    }

    async fn rebuild(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Rebuild> {
        let (Some((_, folder, archive)), Some(source)) =
            (archive(backup)?, backup.metadata(SERVER))
        else {
            return Err(Reason::NothingRecorded.fail("the Backup names no archive"));
        };
        if job
            .options
            .recovery_time
            .is_some_and(|time| time < backup.spec.taken_at || time > job.now)
        {
            return Err(Reason::InvalidSpec
                .fail("spec.options.recoveryTime must lie between the Backup's time and now"));
        }
        require_same_major(&job.cluster, backup)?;
        require_wal(job, bucket, backup, &archive).await?;

        let cluster = &job.cluster;
        let name = &*cluster.metadata.name;
        // Barman refuses to archive a new cluster's WAL into a folder that holds another's.
        let server = format!("{name}-{}", &names::hash(&job.parent.metadata.uid)[..8]);
        let from = format!("{name}-restore");
        let (present, wanted) =
            (api.get(&STORES, job.namespace(), &from).await?, object_store(job, &folder)?);
        let mut preparations = Vec::from_iter(update_store(job, &from, present.as_ref(), &wanted));

        let mut spec = recovery_spec(job, backup, source, &from);
        if let Some(store) =
            plugin(cluster).and_then(|plugin| plugin.text("/parameters/barmanObjectName"))
        {
            spec["plugins"] = with_archiver(cluster, store, &server);
            // It would otherwise go with the cluster, and the new one could not start.
            let present = api.get(&STORES, job.namespace(), store).await?;
            let owned = present.filter(|store| !store.metadata.owner_references.is_empty());
            let orphaned = json!({"metadata": {"ownerReferences": null}});
            preparations.extend(
                owned.map(|store| patch(&STORES, &store, orphaned, "it must outlive the cluster")),
            );
        }
        let has_chart = job.target.group() == APPLICATION_GROUP;
        let values = has_chart.then(|| chart_values(job, backup, &folder, &server)).transpose()?;
        Ok(Rebuild { spec, release: name.to_owned(), preparations, values })
    }

    fn cluster_progress(&self, cluster: &Object) -> Progress {
        match cluster.text("/status/phase") {
            Some("Cluster in healthy state") => Progress::Done,
            Some(phase) => Progress::Running(format!("says: {phase}")),
            None => Progress::Running("has not been taken up by CloudNativePG".to_owned()),
        }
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

/// The cluster's folder in the archive. Another name would split an archive that it already writes.
fn server_name<'a>(job: &'a JobInputs<'_>) -> Result<&'a str> {
    let live = plugin(&job.cluster).and_then(|plugin| plugin.text("/parameters/serverName"));
    let server = live.or(job.template.text("/serverName")).unwrap_or(&job.cluster.metadata.name);
    job.folder.join(server).map(|_| server)
}

/// The cluster's spec, changed to start from the server `source` in the ObjectStore `from`.
fn recovery_spec(job: &JobInputs<'_>, backup: &Record, source: &str, from: &str) -> Value {
    let cluster = &job.cluster;
    let target = match (job.options.recovery_time, backup.metadata(ID)) {
        (Some(time), id) => json!({"backupID": id, "targetTime": time}),
        (None, Some(id)) => json!({"backupID": id, "targetImmediate": true}),
        (None, None) => Value::Null,
    };
    let first_start =
        Some(cluster.at("/spec/bootstrap/initdb")).filter(|initdb| initdb.is_object());
    let first_start = first_start.unwrap_or(cluster.at("/spec/bootstrap/recovery"));
    let mut recovery = json!({"source": source, "recoveryTarget": target});
    for field in ["database", "owner", "secret"] {
        recovery[field] = first_start[field].clone();
    }
    let origin =
        json!({"name": PLUGIN, "parameters": {"barmanObjectName": from, "serverName": source}});
    let others = cluster
        .items("/spec/externalClusters")
        .iter()
        .filter(|other| other["name"] != source)
        .cloned();
    let mut spec = without_nulls(cluster.at("/spec"));
    spec["bootstrap"] = without_nulls(&json!({"recovery": recovery}));
    spec["externalClusters"] = others.chain([json!({"name": source, "plugin": origin})]).collect();

    spec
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

/// Recovery needs the WAL up to its target, which may still be only on the volumes that are about
/// to be deleted.
async fn require_wal(
    job: &JobInputs<'_>,
    bucket: &Bucket,
    backup: &Record,
    archive: &ObjectKey,
) -> Result<()> {
    if job.options.skip_verification {
        return Ok(());
    }
    let wals = archive.join("wals")?;
    let [begin, end] =
        [BEGIN_WAL, END_WAL].map(|key| backup.metadata(key).and_then(Segment::parse));
    let missing = match end {
        Some(end) => wal::first_missing(bucket, &wals, begin.unwrap_or(end), end).await?,
        None => None,
    };
    let time = job.options.recovery_time.or(end.is_none().then_some(backup.spec.taken_at));
    let message = match (missing, time) {
        (Some(segment), _) => {
            format!("the WAL segment {segment}, which the backup needs, is not in the bucket")
        }
        (_, Some(time)) if wal::last_archived(bucket, &wals).await? < Some(time) => {
            format!("no WAL has reached the bucket since {time}, so recovery could not get there")
        }
        _ => return Ok(()),
    };
    let is_early = elapsed(job.started, job.now) < job.options.wal_archive_timeout();
    Err(if is_early {
        Reason::ObjectMissing.wait(message)
    } else {
        Reason::ObjectMissing.fail(message)
    })
}

/// PostgreSQL does not start on the data of another major version.
fn require_same_major(cluster: &Object, backup: &Record) -> Result<()> {
    let target = cluster.at("/status/pgDataImageInfo/majorVersion").as_u64();
    match (backup.metadata(MAJOR), target) {
        (Some(source), Some(target)) if source != target.to_string() => {
            Err(Reason::TargetIncompatible.fail(format!(
                "the Backup is of PostgreSQL {source} and the cluster runs {target}, so it was not \
                 touched. Restore into an application that runs {source}"
            )))
        }
        _ => Ok(()),
    }
}

/// Has Cozystack's chart render the cluster as it is about to be. The chart drops the databases
/// and users that the application does not list.
fn chart_values(
    job: &JobInputs<'_>,
    backup: &Record,
    folder: &ObjectKey,
    server: &str,
) -> Result<Value> {
    let (storage, saved) = (job.require_destination()?, backup.saved());
    if saved["kind"] != "CNPGBackupSnapshot" {
        return Err(Reason::NothingRecorded
            .fail("the Backup does not list the application's databases and users"));
    }
    let secret = json!({
        "name": storage.access_key.as_ref().map(|key| &key.name),
        "accessKeyIDKey": storage.access_key.as_ref().map(|key| &key.key),
        "secretAccessKeyKey": storage.secret_key.as_ref().map(|key| &key.key),
    });
    // A patch that is silent on passwords keeps today's.
    let [users, saved_users] =
        [job.application.at("/spec/users"), &saved["users"]].map(without_passwords);
    Ok(json!({
        "bootstrap": {
            "enabled": true,
            "oldName": backup.metadata(SERVER),
            "serverName": backup.metadata(SERVER),
            "newServerName": server,
            "backupID": backup.metadata(ID),
            "recoveryTime": job.options.recovery_time,
        },
        "backup": {
            // The chart refuses to bootstrap with it.
            "useSystemBucket": false,
            "destinationPath": storage.uri(&folder.as_folder())?,
            "endpointURL": storage.endpoint(),
            "endpointCA": storage.ca,
            "s3CredentialsSecret": secret,
            "s3AccessKey": null,
            "s3SecretKey": null,
        },
        "databases": replacing(job.application.at("/spec/databases"), &saved["databases"]),
        "users": replacing(&users, &saved_users),
    }))
}

/// Tenants' viewers read Backups and RestoreJobs.
fn without_passwords(users: &Value) -> Value {
    let mut users = users.clone();
    for user in users.as_object_mut().into_iter().flat_map(|users| users.values_mut()) {
        *user = merged(user.take(), &json!({"password": null}));
    }
    users
}
