//! MariaDB: mariadb-operator dumps into a folder, and restores the dump nearest to a time.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object};

use super::{Child, Driver, Progress, Restoration, Restorer, SecretKey, Storage, Uploader};
use crate::api::Artifact;
use crate::fields::{Fields, merged};
use crate::jobs::Run;
use crate::keys::split_uri;
use crate::kinds::{self, Kind};
use crate::pass::{Flow, Pass};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Place, Reader};

const VERSION: &str = "k8s.mariadb.com/v1alpha1";
const CHILD: &str = "k8s.mariadb.com/backup-name";
const STORAGE_URI: &str = "k8s.mariadb.com/storage-uri";
/// A dump is named by its pod's clock, and the run is timed by others.
const SKEW: Duration = Duration::from_secs(5);

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("MariaDB", "mariadbs"));
static SERVERS: Kind = Kind::new(|| kinds::kind(VERSION, "MariaDB", "mariadbs"));
static BACKUPS: Kind = Kind::new(|| kinds::kind(VERSION, "Backup", "backups"));
static RESTORES: Kind = Kind::new(|| kinds::kind(VERSION, "Restore", "restores"));

pub(super) struct MariaDb;

impl Driver for MariaDb {
    fn strategies(&self) -> &'static ApiResource {
        &STRATEGIES
    }

    fn uploader(&self) -> Uploader {
        Uploader { name: "mariadb-operator's Job", takes_ca: true }
    }

    fn pods(&self, child: &Object) -> Option<String> {
        Some(format!("batch.kubernetes.io/job-name={}", child.metadata.name))
    }

    fn storage(&self, template: &Value) -> Option<Storage> {
        let s3 = Some(template.at("/storage/s3")).filter(|it| it.is_object())?;
        let field = |pointer| s3.text(pointer).map(str::to_owned);
        Some(Storage {
            bucket: field("/bucket"),
            region: field("/region"),
            folder: field("/prefix"),
            access_key: SecretKey::at(s3, "/accessKeyIdSecretKeyRef"),
            secret_key: SecretKey::at(s3, "/secretAccessKeySecretKeyRef"),
            ca: SecretKey::at(s3, "/tls/caSecretKeyRef"),
            ..Storage::default().at(s3.text("/endpoint"), s3.at("/tls/enabled") == true)
        })
    }

    fn children(&self) -> &'static ApiResource {
        &BACKUPS
    }

    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child> {
        let (name, mut spec) = (run.job.child_name(), merged(run.template.clone(), &common(run)?));
        if let Some(storage) = &run.storage {
            spec["storage"]["s3"] = s3(run, &run.folder.as_folder())?;
            backup.note(STORAGE_URI, storage.uri(&run.folder.as_folder())?);
        }
        backup.note(CHILD, &name);
        backup.note("k8s.mariadb.com/backup-namespace", &*backup.namespace.clone());
        run.save(backup, &json!({"storage": spec["storage"]}));
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    /// A failure is `Complete=True` too. Only the reason tells them apart.
    fn backup_progress(&self, child: &Object) -> Progress {
        let Some(complete) = child.condition("Complete") else {
            return Progress::Running("has not been taken up by mariadb-operator".to_owned());
        };
        let reason = complete.text("/reason").unwrap_or_default();
        let said = complete.text("/message").unwrap_or(reason);
        match (complete["status"] == "True", reason) {
            (true, "JobComplete") => Progress::Done,
            (true, _) => Progress::Failed(format!("its reason is {reason}")),
            // With the reason `Failed` too: the operator tries again after an error of its own.
            (false, _) => Progress::Running(format!("says: {said}")),
        }
    }

    fn record(
        &self,
        _: &Pass<'_>,
        child: &Object,
        reader: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()> {
        let finished = child.holding("Complete").and_then(|it| it.time("/lastTransitionTime"));
        backup.spec.taken_at = finished.unwrap_or(backup.spec.taken_at);
        if find_dump(reader, backup, child.metadata.creation_timestamp)? == Some(false) {
            return Err(Reason::NothingStored
                .fail("mariadb-operator's Backup is Complete, but the bucket has no dump of it"));
        }
        Ok(())
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        // Cozystack's Backups have a URI that names no real object.
        Ok(Place::of_artifact(backup)?.filter(|place| dump_time(place.key.as_str()).is_some()))
    }

    fn locate(&self, pass: &Pass<'_>, reader: &Reader<'_>, backup: &mut Record) -> Flow<()> {
        let child = child(pass, backup)?;
        if let Some(Progress::Failed(cause)) = child.as_deref().map(|it| self.backup_progress(it)) {
            let message =
                format!("the Backup is Ready, but mariadb-operator's own failed: {cause}");
            return Err(Reason::BackupNotReady.fail(message));
        }
        let began = child.and_then(|it| it.metadata.creation_timestamp);
        if self.place(backup)?.is_none() && find_dump(reader, backup, began)? == Some(false) {
            // The operator would take the nearest dump that there is.
            return Err(Reason::ObjectMissing.fail("the bucket has no dump from the Backup's time"));
        }
        Ok(())
    }

    /// A dump on a volume cannot be looked for.
    fn settles_for_another(&self, backup: &Record) -> bool {
        !matches!((folder(backup), self.place(backup)), (Ok(None), Ok(None)))
    }

    fn restorer(&self) -> Restorer {
        Restorer::Child(&RESTORES)
    }

    fn restore(&self, run: &Run<'_>, _: &Reader<'_>, backup: &Record) -> Flow<Restoration> {
        let dump = self.place(backup)?;
        let time = dump.as_ref().and_then(|it| dump_time(it.key.as_str()));
        let mut spec = common(run)?;
        spec["targetRecoveryTime"] = json!(time.unwrap_or(backup.spec.taken_at));

        let folder = match &dump {
            Some(dump) => dump.key.as_str().rsplit_once('/').map(|it| it.0.to_owned()),
            None => folder(backup)?.map(|it| it.as_str().to_owned()),
        };
        let folder = folder.unwrap_or(backup.prefix()?.root().as_str().to_owned());
        let wanted = run.storage.as_ref().map(|_| s3(run, &format!("{folder}/"))).transpose()?;
        // The operator's Backup holds the endpoint of its day, which may no longer be the tenant's.
        let child = child(run.pass, backup)?;
        match (child.filter(|it| *it.at("/spec/storage/s3") == json!(wanted)), wanted) {
            (Some(child), _) => spec["backupRef"] = json!({"name": child.metadata.name}),
            (None, Some(s3)) => spec["s3"] = s3,
            (None, None) => {
                return Err(Reason::ObjectMissing
                    .fail("mariadb-operator's Backup, which names the volume, is gone"));
            }
        }
        Ok(Restoration::Child(Child { name: run.job.child_name(), body: json!({"spec": spec}) }))
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }
}

/// What a Backup and a Restore both say. The labels mark the pod as this job's.
fn common(run: &Run<'_>) -> Flow<Value> {
    let server = run.cluster(&SERVERS, &format!("mariadb-{}", run.target.name))?;
    Ok(
        json!({"mariaDbRef": {"name": server.metadata.name}, "inheritMetadata": {"labels": run.job.labels()}}),
    )
}

fn s3(run: &Run<'_>, prefix: &str) -> Flow<Value> {
    let storage = run.require_storage()?;
    let chosen = json!({
        "endpoint": storage.host(),
        "bucket": storage.require_bucket()?,
        "region": storage.region,
        "prefix": prefix,
        "tls": {"enabled": storage.is_secure(), "caSecretKeyRef": storage.ca},
    });
    Ok(merged(run.template.at("/storage/s3").clone(), &chosen))
}

fn child(pass: &Pass<'_>, backup: &Record) -> Flow<Option<std::rc::Rc<Object>>> {
    pass.get(&BACKUPS, &Key::new(backup.namespace.clone(), backup.noted(CHILD).unwrap_or_default()))
}

fn folder(backup: &Record) -> Flow<Option<crate::keys::Confined>> {
    let saved = backup.saved().text("/storage/s3/prefix");
    // Cozystack's URI ends in the child's name.
    let noted = backup.noted(STORAGE_URI).and_then(split_uri).and_then(|it| it.1.rsplit_once('/'));
    saved.or(noted.map(|it| it.0)).map(|it| backup.prefix()?.folder(it)).transpose()
}

/// Records the last dump of the run. Returns whether there is one; `None` if that is not known.
fn find_dump(
    reader: &Reader<'_>,
    backup: &mut Record,
    began: Option<Timestamp>,
) -> Flow<Option<bool>> {
    let (Some(folder), Some(bucket)) = (folder(backup)?, reader.bucket()) else { return Ok(None) };
    let Some(names) = reader.names(&folder)? else { return Ok(None) };
    let ended = backup.spec.taken_at;
    let began = began.or(ended.checked_sub(super::USUAL_TIMEOUT).ok()).unwrap_or(ended);
    let during =
        began.checked_sub(SKEW).unwrap_or(began)..=ended.checked_add(SKEW).unwrap_or(ended);
    let dumps = names.iter().filter_map(|name| Some((dump_time(name)?, name)));
    // One within the run itself beats one that only the clocks' skew lets in.
    let rank = |&(time, _): &(Timestamp, &String)| ((began..=ended).contains(&time), time);
    let Some((_, name)) = dumps.filter(|(time, _)| during.contains(time)).max_by_key(rank) else {
        return Ok(Some(false));
    };
    let key = folder.join(name)?;
    let (uri, size_bytes) = (format!("s3://{bucket}/{}", key.as_str()), reader.size(&key)?);
    backup.status.artifact = Some(Artifact { uri, size_bytes, checksum: None });
    Ok(Some(true))
}

/// A dump is named `backup.<time>.sql`, with its compression before or after the `sql`.
fn dump_time(key: &str) -> Option<Timestamp> {
    key.rsplit('/').next()?.strip_prefix("backup.")?.split('.').next()?.parse().ok()
}
