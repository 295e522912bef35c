//! Etcd: etcd-operator takes a snapshot, and starts a new cluster from one.

use std::time::Duration;

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::Object;

use super::{
    Child, Driver, Progress, Rebuild, Rebuilder, Restoration, Restorer, Storage, Uploader,
};
use crate::fields::{Fields, merged};
use crate::jobs::Run;
use crate::kinds::{self, Kind};
use crate::pass::{Flow, Pass};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Place, Reader, Shape};

const VERSION: &str = "etcd-operator.cozystack.io/v1alpha2";
/// Cozystack's chart gives every cluster this name.
const CLUSTER: &str = "etcd";

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("Etcd", "etcds"));
static CLUSTERS: Kind = Kind::new(|| kinds::kind(VERSION, "EtcdCluster", "etcdclusters"));
static SNAPSHOTS: Kind = Kind::new(|| kinds::kind(VERSION, "EtcdSnapshot", "etcdsnapshots"));

pub(super) struct Etcd;

impl Driver for Etcd {
    fn strategies(&self) -> &'static ApiResource {
        &STRATEGIES
    }

    fn uploader(&self) -> Uploader {
        Uploader { name: "etcd-operator's snapshot pod", takes_ca: false }
    }

    fn pods(&self, child: &Object) -> Option<String> {
        Some(format!("batch.kubernetes.io/job-name={}-snapshot", child.metadata.name))
    }

    fn timeout(&self) -> Duration {
        Duration::from_mins(20)
    }

    fn storage(&self, template: &Value) -> Option<Storage> {
        let s3 = template.at("/destination/s3");
        let field = |pointer| s3.text(pointer).map(str::to_owned);
        Some(Storage {
            bucket: field("/bucket"),
            region: field("/region"),
            folder: field("/key"),
            ..Storage::with_keys_in(s3.text("/credentialsSecretRef/name"))
                .at(s3.text("/endpoint"), true)
        })
    }

    fn children(&self) -> &'static ApiResource {
        &SNAPSHOTS
    }

    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child> {
        let cluster = run.cluster(&CLUSTERS, CLUSTER)?;
        if cluster.holding("Available").is_none() {
            return Err(Reason::ApplicationNotReady.wait("the EtcdCluster is not Available"));
        }
        let (name, s3) = (run.job.child_name(), s3(run, &run.folder.as_folder())?);
        backup.note("etcd.aenix.io/backup-name", &name);
        for (key, pointer) in [
            ("bucket", "/bucket"),
            ("endpoint", "/endpoint"),
            ("key", "/key"),
            ("region", "/region"),
            ("credentials-secret-name", "/credentialsSecretRef/name"),
        ] {
            if let Some(value) = s3.text(pointer) {
                backup.note(&format!("etcd.aenix.io/{key}"), value);
            }
        }
        backup.note("etcd.aenix.io/force-path-style", (s3["forcePathStyle"] == true).to_string());
        let destination = json!({"s3": s3});
        run.save(backup, &json!({"destination": destination}));
        let spec =
            json!({"clusterRef": {"name": cluster.metadata.name}, "destination": destination});
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        let said = child.condition("Ready").and_then(|it| it.text("/message"));
        match child.text("/status/phase") {
            Some("Complete") => Progress::Done,
            Some("Failed") => Progress::Failed(said.unwrap_or("it gives no cause").to_owned()),
            Some(phase) => Progress::Running(format!("is {phase}")),
            None => Progress::Running("has not been taken up by etcd-operator".to_owned()),
        }
    }

    fn record(
        &self,
        _: &Pass<'_>,
        child: &Object,
        _: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()> {
        let artifact = serde_json::from_value(child.at("/status/artifact").clone());
        backup.status.artifact = Some(artifact.map_err(|_| {
            Reason::NothingStored.fail("the EtcdSnapshot is Complete, but names no object")
        })?);
        let finished = child.holding("Ready").and_then(|it| it.time("/lastTransitionTime"));
        backup.spec.taken_at = finished.unwrap_or(backup.spec.taken_at);
        Ok(())
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        if backup.uri().is_some() {
            return Place::of_artifact(backup)?.map(Some).ok_or_else(|| {
                Reason::OutsidePrefix.fail("the Backup names an object that is not in S3")
            });
        }
        let noted = |key: &str| backup.noted(&format!("etcd.aenix.io/{key}"));
        let (Some(folder), Some(name)) = (noted("key"), noted("backup-name")) else {
            return Ok(None);
        };
        Ok(Some(Place {
            bucket: noted("bucket").map(str::to_owned),
            key: backup.prefix()?.folder(folder)?.join(&format!("{name}.db"))?,
            shape: Shape::Whole { size: None, checksum: None },
        }))
    }

    fn restorer(&self) -> Restorer {
        Restorer::Rebuild(Rebuilder {
            clusters: &CLUSTERS,
            volume_label: "app.kubernetes.io/instance",
            deletes_volumes: false,
            restore_field: "/spec/bootstrap/restore",
        })
    }

    fn restore(&self, run: &Run<'_>, _: &Reader<'_>, backup: &Record) -> Flow<Restoration> {
        if !run.target.is_same(&backup.spec.application_ref) {
            return Err(Reason::InvalidSpec.fail("etcd is restored in place only"));
        }
        let place = self.place(backup)?;
        let place =
            place.ok_or_else(|| Reason::NothingRecorded.fail("the Backup names no snapshot"))?;
        let cluster = run.cluster(&CLUSTERS, CLUSTER)?;
        let mut spec = merged(json!({}), cluster.at("/spec"));
        spec["bootstrap"] = json!({"restore": {"source": {"s3": s3(run, place.key.as_str())?}}});
        Ok(Restoration::Rebuild(Rebuild { cluster, spec, preparations: Vec::new(), values: None }))
    }

    fn restore_progress(&self, cluster: &Object) -> Progress {
        match cluster.holding("Available") {
            Some(_) => Progress::Done,
            None => Progress::Running("is not Available yet".to_owned()),
        }
    }
}

fn s3(run: &Run<'_>, key: &str) -> Flow<Value> {
    let storage = run.require_storage()?;
    let chosen = json!({
        "endpoint": storage.endpoint(),
        "bucket": storage.require_bucket()?,
        "region": storage.region,
        "key": key,
    });
    Ok(merged(run.template.at("/destination/s3").clone(), &chosen))
}
