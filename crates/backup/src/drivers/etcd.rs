//! Etcd: etcd-operator takes a snapshot, and starts a new cluster from one.

use std::time::Duration;

use async_trait::async_trait;
use kube::CustomResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Object, Quantity};

use super::driver::{
    Child, ClusterInfo, ClusterOf, Driver, Info, Progress, Rebuild, RestoreByRebuild, Restorer,
    StorageIn, Targets,
};
use super::inputs::JobInputs;
use crate::api::fields::{Fields, merged, without_nulls};
use crate::api::job::RestoreOptions;
use crate::api::kinds::{self, Kind};
use crate::api::{Reader, Reason, Record, Result, strategies};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Layout, Location};

const VERSION: &str = "etcd-operator.cozystack.io/v1alpha2";
const UPLOADER: Uploader = Uploader { name: "etcd-operator's snapshot pod", takes_ca: false };

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("Etcd", "etcds"));
static CLUSTERS: Kind = Kind::new(|| kinds::kind(VERSION, "EtcdCluster", "etcdclusters"));
static SNAPSHOTS: Kind = Kind::new(|| kinds::kind(VERSION, "EtcdSnapshot", "etcdsnapshots"));

static INFO: Info = Info {
    // Cozystack's chart gives every cluster this name.
    cluster: Some(ClusterOf { kind: &CLUSTERS, name: |_| "etcd".to_owned() }),
    pods: |child| Some(format!("batch.kubernetes.io/job-name={}-snapshot", child.metadata.name)),
    timeout: Duration::from_mins(20),
    restore_targets: Targets::SameApplication,
    ..Info::new(
        &STRATEGIES,
        strategies::Etcd::crd,
        &SNAPSHOTS,
        UPLOADER,
        StorageIn::Template(|template| Some(destination(template))),
    )
};

pub(super) struct Etcd;

impl Driver for Etcd {
    fn info(&self) -> &Info {
        &INFO
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let cluster = &job.cluster;
        if cluster.true_condition("Available").is_none() {
            return Err(Reason::ApplicationNotReady.wait("the EtcdCluster is not Available"));
        }
        let (name, s3) = (job.child_name.clone(), s3(job, &job.folder.as_folder())?);
        backup.set_metadata("etcd.aenix.io/backup-name", &name);
        for (key, pointer) in [
            ("bucket", "/bucket"),
            ("endpoint", "/endpoint"),
            ("key", "/key"),
            ("region", "/region"),
            ("credentials-secret-name", "/credentialsSecretRef/name"),
        ] {
            if let Some(value) = s3.text(pointer) {
                backup.set_metadata(&format!("etcd.aenix.io/{key}"), value);
            }
        }
        backup.set_metadata(
            "etcd.aenix.io/force-path-style",
            (s3["forcePathStyle"] == true).to_string(),
        );
        let destination = json!({"s3": s3});
        job.save(backup, &json!({"destination": destination}));
        let spec =
            json!({"clusterRef": {"name": cluster.metadata.name}, "destination": destination});
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        let message = child.condition("Ready").and_then(|ready| ready.text("/message"));
        match child.text("/status/phase") {
            Some("Complete") => Progress::Done,
            Some("Failed") => Progress::Failed(message.unwrap_or("it gives no cause").to_owned()),
            Some(phase) => Progress::Running(format!("is {phase}")),
            None => Progress::Running("has not been taken up by etcd-operator".to_owned()),
        }
    }

    fn complete(&self, child: &Object, _: &[Report], backup: &mut Record) -> Result<()> {
        let artifact = serde_json::from_value(child.at("/status/artifact").clone());
        backup.status.artifact = Some(artifact.map_err(|_| {
            Reason::NothingStored.fail("the EtcdSnapshot is Complete, but names no object")
        })?);
        let finished =
            child.true_condition("Ready").and_then(|ready| ready.time("/lastTransitionTime"));
        backup.spec.taken_at = finished.unwrap_or(backup.spec.taken_at);
        Ok(())
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        if backup.uri().is_some() {
            return Location::of_artifact(backup)?.map(Some).ok_or_else(|| {
                Reason::OutsidePrefix.fail("the Backup names an object that is not in S3")
            });
        }
        let recorded = |key: &str| backup.metadata(&format!("etcd.aenix.io/{key}"));
        let (Some(folder), Some(name)) = (recorded("key"), recorded("backup-name")) else {
            return Ok(None);
        };
        Ok(Some(Location {
            bucket: recorded("bucket").map(str::to_owned),
            key: backup.prefix()?.folder(folder)?.join(&format!("{name}.db"))?,
            layout: Layout::Object { size: None, checksum: None },
        }))
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Rebuild(self)
    }
}

#[async_trait(?Send)]
impl RestoreByRebuild for Etcd {
    fn cluster_info(&self) -> ClusterInfo {
        ClusterInfo {
            kind: &CLUSTERS,
            volume_label: "app.kubernetes.io/instance",
            deletes_volumes: false,
            restore_field: "/spec/bootstrap/restore",
        }
    }

    async fn rebuild(
        &self,
        _: Reader<'_>,
        _: &Bucket,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Rebuild> {
        let location = self.location(backup)?;
        let location =
            location.ok_or_else(|| Reason::NothingRecorded.fail("the Backup names no snapshot"))?;
        require_restorable(&job.cluster, backup, &job.options)?;
        let mut spec = without_nulls(job.cluster.at("/spec"));
        spec["bootstrap"] = json!({"restore": {"source": {"s3": s3(job, location.key.as_str())?}}});
        Ok(Rebuild {
            spec,
            release: job.target.name.clone(),
            preparations: Vec::new(),
            values: None,
            final_values: None,
        })
    }

    fn cluster_progress(&self, cluster: &Object) -> Progress {
        match cluster.true_condition("Available") {
            Some(_) => Progress::Done,
            None => Progress::Running("is not Available yet".to_owned()),
        }
    }
}

/// etcd-operator makes these checks too, but only once the old cluster is gone.
fn require_restorable(cluster: &Object, backup: &Record, options: &RestoreOptions) -> Result<()> {
    let version = cluster.text("/spec/version");
    if let Some(version) =
        version.filter(|version| !version.trim_start_matches('v').starts_with("3.6."))
    {
        return Err(Reason::TargetIncompatible.fail(format!(
            "etcd-operator restores into etcd 3.6 only, and the cluster runs {version}, so it was \
             not touched. Upgrade it first"
        )));
    }
    let size = Quantity::deserialize(cluster.at("/spec/storage/size")).ok();
    let snapshot = backup.status.artifact.as_ref().and_then(|artifact| artifact.size_bytes);
    let needed = snapshot.map(|bytes| Quantity::bytes(bytes.saturating_mul(2)));
    if let Some((size, needed)) = size.zip(needed).filter(|(size, needed)| size <= needed) {
        return Err(Reason::TargetIncompatible.fail(format!(
            "a restore needs {needed} bytes free, twice the snapshot, and a member's volume has \
             {size}, so the cluster was not touched. Enlarge it first"
        )));
    }
    let is_in_memory = cluster.at("/spec/storage/medium") == "Memory";
    if is_in_memory && cluster.true_condition("Available").is_some() && options.keeps_way_back() {
        return Err(Reason::NoWayBack.fail(
            "the cluster keeps its data in memory, so no volume would be left to go back to. Take \
             a backup, then set spec.options.discardCurrentData",
        ));
    }
    Ok(())
}

fn destination(template: &Value) -> Destination {
    let s3 = template.at("/destination/s3");
    let field = |pointer| s3.text(pointer).map(str::to_owned);
    Destination {
        bucket: field("/bucket"),
        region: field("/region"),
        folder: field("/key"),
        ..Destination::with_keys_in(s3.text("/credentialsSecretRef/name"))
            .with_endpoint(s3.text("/endpoint"), true)
    }
}

fn s3(job: &JobInputs<'_>, key: &str) -> Result<Value> {
    let storage = job.require_destination()?;
    let chosen = json!({
        "endpoint": storage.endpoint(),
        "bucket": storage.require_bucket()?,
        "region": storage.region,
        "key": key,
    });
    Ok(merged(job.template.at("/destination/s3").clone(), &chosen))
}
