//! MariaDB: mariadb-operator dumps into a folder, and restores the dump nearest to a time.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Object, duration};

use super::driver::{
    Child, ClusterOf, Driver, FindData, Info, NEVER, Progress, PruneData, RestoreByChild, Restorer,
    Selection, StorageIn,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, merged};
use crate::api::job::{DEFAULT_TIMEOUT, RestoreOptions};
use crate::api::keys::{ObjectKey, split_uri};
use crate::api::kinds::{self, Kind};
use crate::api::{Artifact, Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Location, SecretKey};

const UPLOADER: Uploader = Uploader { name: "mariadb-operator's Job", takes_ca: true };
const VERSION: &str = "k8s.mariadb.com/v1alpha1";
const CHILD: &str = "k8s.mariadb.com/backup-name";
const STORAGE_URI: &str = "k8s.mariadb.com/storage-uri";
/// A dump is named by its pod's clock, and the job is timed by other clocks.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(5);

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("MariaDB", "mariadbs"));
static SERVERS: Kind = Kind::new(|| kinds::kind(VERSION, "MariaDB", "mariadbs"));
static BACKUPS: Kind = Kind::new(|| kinds::kind(VERSION, "Backup", "backups"));
static RESTORES: Kind = Kind::new(|| kinds::kind(VERSION, "Restore", "restores"));

static INFO: Info = Info {
    cluster: Some(ClusterOf {
        kind: &SERVERS,
        name: |application| format!("mariadb-{application}"),
    }),
    pods: |child| Some(format!("batch.kubernetes.io/job-name={}", child.metadata.name)),
    ..Info::new(
        &STRATEGIES,
        strategies::MariaDB::crd,
        &BACKUPS,
        UPLOADER,
        StorageIn::Template(destination),
    )
};

pub(super) struct MariaDb;

impl Driver for MariaDb {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let (name, mut spec) = (job.child_name.clone(), merged(job.template.clone(), &common(job)));
        // Restored, that table would replace root's password, and lock the operator's probes out.
        spec["ignoreGlobalPriv"] =
            job.template["ignoreGlobalPriv"].as_bool().unwrap_or(true).into();
        if job.destination.is_some() && !job.lets_tool_prune {
            spec["maxRetention"] = NEVER.into();
        }
        if let Some(storage) = &job.destination {
            spec["storage"]["s3"] = s3(job, &job.folder.as_folder())?;
            backup.set_metadata(STORAGE_URI, storage.uri(&job.folder.as_folder())?);
        }
        backup.set_metadata(CHILD, &name);
        backup.set_metadata("k8s.mariadb.com/backup-namespace", &*backup.namespace.clone());
        job.save(backup, &json!({"storage": spec["storage"]}));
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    /// A failure is `Complete=True` too. Only the reason tells them apart.
    fn backup_progress(&self, child: &Object) -> Progress {
        let Some(complete) = child.condition("Complete") else {
            return Progress::Running("has not been taken up by mariadb-operator".to_owned());
        };
        let reason = complete.text("/reason").unwrap_or_default();
        let message = complete.text("/message").unwrap_or(reason);
        match (complete["status"] == "True", reason) {
            (true, "JobComplete") => Progress::Done,
            (true, _) => Progress::Failed(format!("its reason is {reason}")),
            // With the reason `Failed` too: the operator tries again after an error of its own.
            (false, _) => Progress::Running(format!("says: {message}")),
        }
    }

    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        let finished = child
            .true_condition("Complete")
            .and_then(|complete| complete.time("/lastTransitionTime"));
        backup.spec.taken_at = finished.unwrap_or(backup.spec.taken_at);
        Ok(())
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        // Cozystack's Backups have a URI that names no real object.
        Ok(Location::of_artifact(backup)?
            .filter(|location| dump_time(location.key.as_str()).is_some()))
    }

    /// A dump on a volume cannot be looked for, so there it is taken to be the right one.
    fn selection(&self, _: &Object, backup: &Record, _: &RestoreOptions) -> Selection {
        match (folder(backup), self.location(backup)) {
            (Ok(None), Ok(None)) => Selection::Exact,
            _ => Selection::Nearest,
        }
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

impl PruneData for MariaDb {
    /// mariadb-operator deletes older dumps at each backup, also if the field is not set.
    fn own_max_age(&self, template: &Value) -> Option<Duration> {
        let written =
            template.text("/maxRetention").and_then(|age| duration::parse_positive(age).ok());
        Some(written.unwrap_or(Duration::from_hours(30 * 24)))
    }
}

#[async_trait(?Send)]
impl FindData for MariaDb {
    async fn after_backup(
        &self,
        _: Reader<'_>,
        bucket: &Bucket,
        child: &Object,
        backup: &mut Record,
    ) -> Result<()> {
        if find_dump(bucket, backup, child.metadata.creation_timestamp).await? == Some(false) {
            return Err(Reason::NothingStored
                .fail("mariadb-operator's Backup is Complete, but the bucket has no dump of it"));
        }
        Ok(())
    }

    async fn before_use(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        backup: &mut Record,
    ) -> Result<()> {
        let child = child(api, backup).await?;
        if let Some(Progress::Failed(cause)) =
            child.as_ref().map(|child| self.backup_progress(child))
        {
            let message =
                format!("the Backup is Ready, but mariadb-operator's own failed: {cause}");
            return Err(Reason::BackupNotReady.fail(message));
        }
        let began = child.and_then(|child| child.metadata.creation_timestamp);
        if self.location(backup)?.is_none()
            && find_dump(bucket, backup, began).await? == Some(false)
        {
            // The operator would take the nearest dump that there is.
            return Err(Reason::ObjectMissing.fail("the bucket has no dump from the Backup's time"));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl RestoreByChild for MariaDb {
    fn restore_kind(&self) -> &'static Kind {
        &RESTORES
    }

    async fn restore(
        &self,
        api: Reader<'_>,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Child> {
        let dump = self.location(backup)?;
        let time = dump.as_ref().and_then(|dump| dump_time(dump.key.as_str()));
        let mut spec = common(job);
        spec["targetRecoveryTime"] = json!(time.unwrap_or(backup.spec.taken_at));

        let folder = match &dump {
            Some(dump) => dump.key.as_str().rsplit_once('/').map(|(folder, _)| folder.to_owned()),
            None => folder(backup)?.map(|folder| folder.as_str().to_owned()),
        };
        let folder = folder.unwrap_or(backup.prefix()?.root().as_str().to_owned());
        let wanted =
            job.destination.as_ref().map(|_| s3(job, &format!("{folder}/"))).transpose()?;
        // The operator's Backup holds the endpoint of its day, which may no longer be the tenant's.
        let child = child(api, backup).await?;
        match (child.filter(|child| *child.at("/spec/storage/s3") == json!(wanted)), wanted) {
            (Some(child), _) => spec["backupRef"] = json!({"name": child.metadata.name}),
            (None, Some(s3)) => spec["s3"] = s3,
            (None, None) => {
                return Err(Reason::ObjectMissing
                    .fail("mariadb-operator's Backup, which names the volume, is gone"));
            }
        }
        Ok(Child { name: job.child_name.clone(), body: json!({"spec": spec}) })
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }
}

/// What a Backup and a Restore both say. The labels mark the pod as this job's.
fn common(job: &JobInputs<'_>) -> Value {
    json!({
        "mariaDbRef": {"name": job.cluster.metadata.name},
        "inheritMetadata": {"labels": job.parent.labels()},
    })
}

fn destination(template: &Value) -> Option<Destination> {
    let s3 = Some(template.at("/storage/s3")).filter(|s3| s3.is_object())?;
    let field = |pointer| s3.text(pointer).map(str::to_owned);
    Some(Destination {
        bucket: field("/bucket"),
        region: field("/region"),
        folder: field("/prefix"),
        access_key: SecretKey::at(s3, "/accessKeyIdSecretKeyRef"),
        secret_key: SecretKey::at(s3, "/secretAccessKeySecretKeyRef"),
        ca: SecretKey::at(s3, "/tls/caSecretKeyRef"),
        ..Destination::default().with_endpoint(s3.text("/endpoint"), s3.at("/tls/enabled") == true)
    })
}

fn s3(job: &JobInputs<'_>, prefix: &str) -> Result<Value> {
    let storage = job.require_destination()?;
    let chosen = json!({
        "endpoint": storage.host(),
        "bucket": storage.require_bucket()?,
        "region": storage.region,
        "prefix": prefix,
        "tls": {"enabled": storage.is_secure(), "caSecretKeyRef": storage.ca},
    });
    Ok(merged(job.template.at("/storage/s3").clone(), &chosen))
}

async fn child(api: Reader<'_>, backup: &Record) -> Result<Option<Object>> {
    api.get(&BACKUPS, &backup.namespace, backup.metadata(CHILD).unwrap_or_default()).await
}

fn folder(backup: &Record) -> Result<Option<ObjectKey>> {
    let saved = backup.saved().text("/storage/s3/prefix");
    // Cozystack's URI ends in the child's name.
    let recorded =
        backup.metadata(STORAGE_URI).and_then(split_uri).and_then(|(_, key)| key.rsplit_once('/'));
    saved
        .or(recorded.map(|(folder, _)| folder))
        .map(|folder| backup.prefix()?.folder(folder))
        .transpose()
}

/// Records the last dump of the job. Returns whether there is one; `None` if that is not known.
async fn find_dump(
    bucket: &Bucket,
    backup: &mut Record,
    began: Option<Timestamp>,
) -> Result<Option<bool>> {
    let (Some(folder), Some(bucket_name)) = (folder(backup)?, bucket.name()) else {
        return Ok(None);
    };
    let Some(names) = bucket.names(&folder).await else { return Ok(None) };
    let ended = backup.spec.taken_at;
    let began = began.or(ended.checked_sub(DEFAULT_TIMEOUT).ok()).unwrap_or(ended);
    let during = began.checked_sub(MAX_CLOCK_SKEW).unwrap_or(began)
        ..=ended.checked_add(MAX_CLOCK_SKEW).unwrap_or(ended);
    let dumps = names.iter().filter_map(|name| Some((dump_time(name)?, name)));
    // One within the job's own time beats one that only the clocks' skew lets in.
    let rank = |&(time, _): &(Timestamp, &String)| ((began..=ended).contains(&time), time);
    let Some((_, name)) = dumps.filter(|(time, _)| during.contains(time)).max_by_key(rank) else {
        return Ok(Some(false));
    };
    let key = folder.join(name)?;
    let (uri, size_bytes) =
        (format!("s3://{bucket_name}/{}", key.as_str()), bucket.size(&key).await);
    backup.status.artifact = Some(Artifact { uri, size_bytes, checksum: None });
    Ok(Some(true))
}

/// A dump is named `backup.<time>.sql`, with its compression before or after the `sql`.
fn dump_time(key: &str) -> Option<Timestamp> {
    key.rsplit('/').next()?.strip_prefix("backup.")?.split('.').next()?.parse().ok()
}
