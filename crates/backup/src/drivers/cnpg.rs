//! CNPG: CloudNativePG's barman-cloud plugin, a sidecar in the database's pods, takes base backups
//! and archives WAL.

use std::rc::Rc;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object, Write, names};

use super::{
    Child, Driver, Progress, Rebuild, Rebuilder, Restoration, Restorer, SecretKey, Storage,
    Uploader,
};
use crate::api::{APPLICATION_GROUP, Artifact};
use crate::credentials;
use crate::fields::{Fields, manifest, merged, owner, replacing};
use crate::jobs::{Options, Run};
use crate::keys::{Confined, split_uri};
use crate::kinds::{self, Kind, PODS};
use crate::pass::{Flow, Pass, create, patch};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Place, Reader, Shape};

const VERSION: &str = "postgresql.cnpg.io/v1";
const PLUGIN: &str = "barman-cloud.cloudnative-pg.io";
const SIDECAR: &str = "plugin-barman-cloud";
const CLUSTER_LABEL: &str = "cnpg.io/cluster";
const CHILD: &str = "cnpg.io/backup-name";
const SERVER: &str = "cnpg.io/server-name";
const DESTINATION: &str = "cnpg.io/destination-path";
const ID: &str = "cnpg.io/backup-id";
const END_WAL: &str = "cnpg.io/end-wal";
/// Barman keeps a segment in the folder that this much of its name names.
const WAL_FOLDER_DIGITS: usize = 16;

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("CNPG", "cnpgs"));
static CLUSTERS: Kind = Kind::new(|| kinds::kind(VERSION, "Cluster", "clusters"));
static BACKUPS: Kind = Kind::new(|| kinds::kind(VERSION, "Backup", "backups"));
static STORES: Kind =
    Kind::new(|| kinds::kind("barmancloud.cnpg.io/v1", "ObjectStore", "objectstores"));

pub(super) struct Cnpg;

impl Driver for Cnpg {
    fn strategies(&self) -> &'static ApiResource {
        &STRATEGIES
    }

    fn uploader(&self) -> Uploader {
        Uploader { name: "the barman sidecar of the database's pods", takes_ca: true }
    }

    fn storage(&self, template: &Value) -> Option<Storage> {
        let store = template.at("/barmanObjectStore");
        let secret = |name: &str, key: &str, usual| {
            Some(SecretKey::new(store.text(name)?, store.text(key).unwrap_or(usual)))
        };
        let keys = "/s3Credentials/secretRef/name";
        let path = store.text("/destinationPath").and_then(split_uri);
        Some(Storage {
            bucket: path.map(|it| it.0.to_owned()),
            folder: path.map(|it| it.1.to_owned()).filter(|it| !it.is_empty()),
            access_key: secret(keys, "/s3Credentials/accessKeyIDKey", credentials::ACCESS_KEY),
            secret_key: secret(keys, "/s3Credentials/secretAccessKeyKey", credentials::SECRET_KEY),
            ca: secret("/endpointCA/secretRef/name", "/endpointCA/key", credentials::CA),
            ..Storage::default().at(store.text("/endpointURL"), true)
        })
    }

    fn children(&self) -> &'static ApiResource {
        &BACKUPS
    }

    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child> {
        let (cluster, name, storage) =
            (cluster(run)?, run.job.child_name(), run.require_storage()?);
        let own_name = &*cluster.metadata.name;
        // Another name would split the archive that the cluster already writes.
        let live = plugin(&cluster).and_then(|it| it.text("/parameters/serverName"));
        let server = live.or(run.template.text("/serverName")).unwrap_or(own_name);
        run.folder.join(server)?;

        let mut store = object_store(run, &run.folder)?;
        store["metadata"] = json!({"ownerReferences": owner(&CLUSTERS, &cluster)});
        store["spec"]["retentionPolicy"] =
            run.template.at("/barmanObjectStore/retentionPolicy").clone();
        run.pass.write_all(keep_store(run, own_name, &store)?);
        let plugins = with_archiver(&cluster, own_name, server);
        if *cluster.at("/spec/plugins") != plugins {
            run.pass.write(patch(
                &CLUSTERS,
                &cluster,
                json!({"spec": {"plugins": plugins}}),
                "archive WAL",
            ));
        }
        require_sidecars(run.pass, &cluster)?;

        backup.note(CHILD, &name);
        backup.note(SERVER, server);
        backup.note(DESTINATION, storage.uri(&run.folder.as_folder())?);
        backup.note("cnpg.io/cluster-name", own_name);
        backup.note("cnpg.io/endpoint-url", storage.endpoint().unwrap_or_default());
        backup.note("cnpg.io/s3-secret-ref", storage.access_key.as_ref().map_or("", |it| &it.name));
        backup.status.artifact =
            Some(Artifact { uri: format!("cnpg://{server}/{name}"), ..Artifact::default() });
        let users = without_passwords(run.application.at("/spec/users"));
        run.save(
            backup,
            &json!({"databases": run.application.at("/spec/databases"), "users": users}),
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

    fn record(
        &self,
        _: &Pass<'_>,
        child: &Object,
        _: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()> {
        backup.spec.taken_at = child.time("/status/stoppedAt").unwrap_or(backup.spec.taken_at);
        note_position(child, backup);
        Ok(())
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        let Some((bucket, _, archive)) = archive(backup)? else { return Ok(None) };
        let (key, shape) = match backup.noted(ID) {
            Some(id) => (archive.join(&format!("base/{id}/backup.info"))?, Shape::Marker),
            None => (archive.join("base")?, Shape::FolderIn("")),
        };
        Ok(Some(Place { bucket: Some(bucket), key, shape }))
    }

    fn locate(&self, pass: &Pass<'_>, _: &Reader<'_>, backup: &mut Record) -> Flow<()> {
        let key = Key::new(backup.namespace.clone(), backup.noted(CHILD).unwrap_or_default());
        if let Some(child) = pass.get(&BACKUPS, &key)? {
            note_position(&child, backup);
        }
        Ok(())
    }

    fn restores_only_newest(&self, _: &Object, backup: &Record, options: &Options) -> bool {
        backup.noted(ID).is_none() && options.recovery_time.is_none()
    }

    fn restorer(&self) -> Restorer {
        Restorer::Rebuild(Rebuilder {
            clusters: &CLUSTERS,
            volume_label: CLUSTER_LABEL,
            deletes_volumes: true,
            restore_field: "/spec/bootstrap/recovery",
        })
    }

    fn restore(&self, run: &Run<'_>, reader: &Reader<'_>, backup: &Record) -> Flow<Restoration> {
        let (Some((_, folder, archive)), Some(source)) = (archive(backup)?, backup.noted(SERVER))
        else {
            return Err(Reason::NothingRecorded.fail("the Backup names no archive"));
        };
        if run
            .options
            .recovery_time
            .is_some_and(|time| time < backup.spec.taken_at || time > run.pass.now)
        {
            return Err(Reason::InvalidSpec
                .fail("spec.options.recoveryTime must lie between the Backup's time and now"));
        }
        require_wal(run, reader, backup, &archive)?;

        let cluster = cluster(run)?;
        let name = &*cluster.metadata.name;
        // Barman refuses to archive a new cluster's WAL into a folder that holds another's.
        let server = format!("{name}-{}", &names::hash(&run.job.object.metadata.uid)[..8]);
        let from = format!("{name}-restore");
        let mut preparations =
            Vec::from_iter(keep_store(run, &from, &object_store(run, &folder)?)?);

        let target = match (run.options.recovery_time, backup.noted(ID)) {
            (Some(time), id) => json!({"backupID": id, "targetTime": time}),
            (None, Some(id)) => json!({"backupID": id, "targetImmediate": true}),
            (None, None) => Value::Null,
        };
        let first_start = Some(cluster.at("/spec/bootstrap/initdb")).filter(|it| it.is_object());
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
            .filter(|it| it["name"] != source)
            .cloned();
        let mut spec = merged(json!({}), cluster.at("/spec"));
        spec["bootstrap"] = merged(json!({}), &json!({"recovery": recovery}));
        spec["externalClusters"] =
            others.chain([json!({"name": source, "plugin": origin})]).collect();

        if let Some(store) = plugin(&cluster).and_then(|it| it.text("/parameters/barmanObjectName"))
        {
            spec["plugins"] = with_archiver(&cluster, store, &server);
            // It would otherwise go with the cluster, and the new one could not start.
            let present =
                run.pass.get(&STORES, &Key::new(cluster.metadata.namespace.clone(), store))?;
            let owned = present.filter(|it| !it.metadata.owner_references.is_empty());
            let orphaned = json!({"metadata": {"ownerReferences": null}});
            preparations.extend(
                owned.map(|it| patch(&STORES, &it, orphaned, "it must outlive the cluster")),
            );
        }
        let has_chart = run.target.group() == APPLICATION_GROUP;
        let values = has_chart.then(|| chart_values(run, backup, &folder, &server)).transpose()?;
        Ok(Restoration::Rebuild(Rebuild { cluster, spec, preparations, values }))
    }

    fn restore_progress(&self, cluster: &Object) -> Progress {
        match cluster.text("/status/phase") {
            Some("Cluster in healthy state") => Progress::Done,
            Some(phase) => Progress::Running(format!("says: {phase}")),
            None => Progress::Running("has not been taken up by CloudNativePG".to_owned()),
        }
    }
}

fn cluster(run: &Run<'_>) -> Flow<Rc<Object>> {
    run.cluster(&CLUSTERS, &format!("postgres-{}", run.target.name))
}

fn plugin(cluster: &Object) -> Option<&Value> {
    cluster.items("/spec/plugins").iter().find(|it| it["name"] == PLUGIN)
}

fn with_archiver(cluster: &Object, store: &str, server: &str) -> Value {
    let parameters = json!({"barmanObjectName": store, "serverName": server});
    let archiver =
        json!({"name": PLUGIN, "enabled": true, "isWALArchiver": true, "parameters": parameters});
    let mut plugins = cluster.items("/spec/plugins").to_vec();
    match plugins.iter_mut().find(|it| it["name"] == PLUGIN) {
        Some(present) => *present = merged(present.take(), &archiver),
        None => plugins.push(archiver),
    }
    plugins.into()
}

/// The pods restart to get the sidecar, and a backup that is asked for before then fails.
fn require_sidecars(pass: &Pass<'_>, cluster: &Object) -> Flow<()> {
    let selector = format!("{CLUSTER_LABEL}={},cnpg.io/podRole=instance", cluster.metadata.name);
    let has_sidecar = |pod: &Rc<Object>| {
        pod.items("/spec/initContainers")
            .iter()
            .chain(pod.items("/spec/containers"))
            .any(|it| it["name"] == SIDECAR)
    };
    if pass.list(&PODS, &cluster.metadata.namespace, &selector)?.iter().all(has_sidecar) {
        return Ok(());
    }
    Err(Reason::ApplicationNotReady
        .wait("the database's pods do not all have the barman-cloud sidecar yet"))
}

fn object_store(run: &Run<'_>, folder: &Confined) -> Flow<Value> {
    let (storage, written) = (run.require_storage()?, run.template.at("/barmanObjectStore"));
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
    Ok(merged(json!({}), &json!({"spec": spec})))
}

/// The write, if any, that makes an ObjectStore say this.
fn keep_store(run: &Run<'_>, name: &str, wanted: &Value) -> Flow<Option<Write>> {
    let key = Key::new(run.job.key.namespace.clone(), name);
    let Some(present) = run.pass.get(&STORES, &key)? else {
        return Ok(Some(create(
            &STORES,
            key.clone(),
            manifest(&STORES, &key, wanted),
            "the bucket",
        )));
    };
    let mut change = wanted.clone();
    change["spec"]["configuration"] =
        replacing(present.at("/spec/configuration"), wanted.at("/spec/configuration"));
    let is_same = merged(present.at("/spec").clone(), &change["spec"]) == *present.at("/spec");
    let is_owned = wanted["metadata"].is_null() || !present.metadata.owner_references.is_empty();
    Ok((!is_same || !is_owned).then(|| patch(&STORES, &present, change, "the bucket has changed")))
}

fn note_position(child: &Object, backup: &mut Record) {
    for (key, pointer) in [(ID, "/status/backupId"), (END_WAL, "/status/endWal")] {
        if let Some(value) = child.text(pointer) {
            backup.note(key, value);
        }
    }
}

/// The recorded bucket, the destination's folder, and the server's folder in it.
fn archive(backup: &Record) -> Flow<Option<(String, Confined, Confined)>> {
    let (Some((bucket, folder)), Some(server)) =
        (backup.noted(DESTINATION).and_then(split_uri), backup.noted(SERVER))
    else {
        return Ok(None);
    };
    let folder = backup.prefix()?.folder(folder)?;
    Ok(Some((bucket.to_owned(), folder.clone(), folder.join(server)?)))
}

/// Recovery needs the WAL up to its target, which may still be only on the volumes that are about
/// to be deleted.
fn require_wal(
    run: &Run<'_>,
    reader: &Reader<'_>,
    backup: &Record,
    archive: &Confined,
) -> Flow<()> {
    if run.options.skip_verification {
        return Ok(());
    }
    let (wals, segment) = (archive.join("wals")?, backup.noted(END_WAL));
    let time = run.options.recovery_time.or(segment.is_none().then_some(backup.spec.taken_at));
    let message = match (segment, time) {
        (Some(segment), _) if !has_segment(reader, &wals, segment)? => {
            format!("the WAL segment {segment}, which the backup needs, is not in the bucket")
        }
        (_, Some(time)) if last_archived(reader, &wals)? < Some(time) => {
            format!("no WAL has reached the bucket since {time}, so recovery could not get there")
        }
        _ => return Ok(()),
    };
    let is_early = run.pass.since(run.job.started) < run.options.wal_archive_timeout();
    Err(if is_early {
        Reason::ObjectMissing.wait(message)
    } else {
        Reason::ObjectMissing.fail(message)
    })
}

fn has_segment(reader: &Reader<'_>, wals: &Confined, segment: &str) -> Flow<bool> {
    let folder = wals.join(segment.get(..WAL_FOLDER_DIGITS).unwrap_or(segment))?;
    // With at most a compression's ending: `<segment>.<offset>.backup` is only a label.
    let is_it = |name: &String| name.rsplit_once('.').map_or(name.as_str(), |it| it.0) == segment;
    Ok(reader.names(&folder)?.is_some_and(|names| names.iter().any(is_it)))
}

fn last_archived(reader: &Reader<'_>, wals: &Confined) -> Flow<Option<Timestamp>> {
    // Timelines' history files lie beside the folders.
    let is_folder = |name: &String| {
        name.len() == WAL_FOLDER_DIGITS && name.bytes().all(|b| b.is_ascii_hexdigit())
    };
    let last = reader.names(wals)?.into_iter().flatten().filter(is_folder).max();
    last.map_or(Ok(None), |name| reader.last_written(&wals.join(&name)?))
}

/// Has Cozystack's chart render the cluster as it is about to be. The chart drops the databases
/// and users that the application does not list.
fn chart_values(run: &Run<'_>, backup: &Record, folder: &Confined, server: &str) -> Flow<Value> {
    let (storage, saved) = (run.require_storage()?, backup.saved());
    if saved["kind"] != "CNPGBackupSnapshot" {
        return Err(Reason::NothingRecorded
            .fail("the Backup does not list the application's databases and users"));
    }
    let secret = json!({
        "name": storage.access_key.as_ref().map(|it| &it.name),
        "accessKeyIDKey": storage.access_key.as_ref().map(|it| &it.key),
        "secretAccessKeyKey": storage.secret_key.as_ref().map(|it| &it.key),
    });
    // A patch that is silent on passwords keeps today's.
    let [users, saved_users] =
        [run.application.at("/spec/users"), &saved["users"]].map(without_passwords);
    Ok(json!({
        "bootstrap": {
            "enabled": true,
            "oldName": backup.noted(SERVER),
            "serverName": backup.noted(SERVER),
            "newServerName": server,
            "backupID": backup.noted(ID),
            "recoveryTime": run.options.recovery_time,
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
        "databases": replacing(run.application.at("/spec/databases"), &saved["databases"]),
        "users": replacing(&users, &saved_users),
    }))
}

/// Tenants' viewers read Backups and RestoreJobs.
fn without_passwords(users: &Value) -> Value {
    let mut users = users.clone();
    for user in users.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        *user = merged(user.take(), &json!({"password": null}));
    }
    users
}
