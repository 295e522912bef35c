//! The cluster that starts from a backup, and what must hold before the old one is deleted.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_controller::{Object, Quantity, names};

use super::{
    CLUSTER_LABEL, CLUSTERS, Cnpg, ID, MAJOR, PLUGIN, SERVER, STORES, archive, commits,
    object_store, plugin, update_store, wal, wal_range, with_archiver, without_passwords,
};
use crate::api::fields::{Fields, elapsed, replacing, without_nulls};
use crate::api::keys::ObjectKey;
use crate::api::kinds::APPLICATION_GROUP;
use crate::api::writes::patch;
use crate::api::{Reader, Reason, Record, Result, Stop};
use crate::drivers::driver::{ClusterInfo, Progress, Rebuild, RestoreByRebuild};
use crate::drivers::inputs::JobInputs;
use crate::storage::Bucket;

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
        require_room(job, bucket, backup, &archive).await?;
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
        // While `bootstrap` is on, the chart does not set the roles' passwords to their Secrets'.
        let final_values = has_chart.then(|| {
            let enabled = job.application.at("/spec/backup/enabled");
            json!({"bootstrap": {"enabled": false}, "backup": {"enabled": enabled, "useSystemBucket": true}})
        });
        Ok(Rebuild { spec, release: name.to_owned(), preparations, values, final_values })
    }

    fn cluster_progress(&self, cluster: &Object) -> Progress {
        match cluster.text("/status/phase") {
            Some("Cluster in healthy state") => Progress::Done,
            Some(phase) => Progress::Running(format!("says: {phase}")),
            None => Progress::Running("has not been taken up by CloudNativePG".to_owned()),
        }
    }
}

/// The cluster's spec, changed to start from the server `source` in the ObjectStore `from`.
fn recovery_spec(job: &JobInputs<'_>, backup: &Record, source: &str, from: &str) -> Value {
    let cluster = &job.cluster;
    let target = match (job.options.recovery_time, backup.metadata(ID)) {
        (Some(time), id) => json!({"backupID": id, "targetTime": time}),
        (None, Some(id)) if job.options.recovers_to_latest => json!({"backupID": id}),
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
    let message = match (job.options.recovery_time, wal_range(backup)) {
        // PostgreSQL stops at the first commit after the time, and fails if there is none.
        (Some(time), range) => match commits::last(bucket, &wals).await? {
            Some((commit, segment)) if commit > time => {
                let begin =
                    range.map(|(begin, _)| begin).filter(|begin| begin.is_on_timeline_of(segment));
                let missing = wal::first_missing(bucket, &wals, begin.unwrap_or(segment), segment);
                let Some(missing) = missing.await.map_err(Stop::Wait)? else { return Ok(()) };
                format!(
                    "the WAL segment {missing} is not in the bucket, so recovery could not get to {time}"
                )
            }
            _ => format!(
                "the bucket has no commit after {time}, so recovery could not stop there. Commit \
                 something and run pg_switch_wal(), or set recoveryTime to latest"
            ),
        },
        (None, None) if wal::last_archived(bucket, &wals).await? < Some(backup.spec.taken_at) => {
            "no WAL has reached the bucket since the backup was taken".to_owned()
        }
        // Verification has found the backup's own WAL.
        (None, _) => return Ok(()),
    };
    let is_early = elapsed(job.started, job.now) < job.options.wal_archive_timeout();
    Err(if is_early {
        Reason::ObjectMissing.wait(message)
    } else {
        Reason::ObjectMissing.fail(message)
    })
}

/// barman-cloud records no size of the data, which is at least that of its compressed archives.
async fn require_room(
    job: &JobInputs<'_>,
    bucket: &Bucket,
    backup: &Record,
    archive: &ObjectKey,
) -> Result<()> {
    let size = Quantity::deserialize(job.cluster.at("/spec/storage/size")).ok();
    let Some((size, id)) = size.zip(backup.metadata(ID)).filter(|_| !job.options.skip_verification)
    else {
        return Ok(());
    };
    let objects = bucket
        .access()
        .map_err(Stop::Wait)?
        .objects(&archive.join(&format!("base/{id}"))?.as_folder())
        .await
        .map_err(Stop::Wait)?;
    // The others are tablespaces, which have volumes of their own.
    let data = objects
        .iter()
        .filter(|(key, _)| key.rsplit('/').next().is_some_and(|name| name.starts_with("data")));
    let needed = Quantity::bytes(data.map(|(_, bytes)| bytes).sum());
    if size <= needed {
        return Err(Reason::TargetIncompatible.fail(format!(
            "the backup has at least {needed} bytes and an instance's volume has {size}, so the \
             cluster was not touched. Enlarge it first"
        )));
    }
    Ok(())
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
            // With it, the chart would pin the archive to a folder that holds the old cluster's WAL.
            "enabled": false,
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
