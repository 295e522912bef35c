//! A restore that deletes the database's cluster and makes it again.
//!
//! ```text
//! suspend, capture ──▶ delete, wait for the volumes ──▶ TargetPurged ──▶ create, resume ──▶ healthy
//! ```
//!
//! The new cluster is worked out and saved in the job's status before anything is deleted, so
//! nothing that changes afterwards can leave the target half gone.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenantry_cluster::{Key, Object, Write, names};

use super::{Job, Run, release};
use crate::drivers::{Driver, Progress, Rebuilder};
use crate::fields::{Fields, labels, manifest};
use crate::kinds::VOLUME_CLAIMS;
use crate::pass::{Flow, Halt, Pass, create, delete};
use crate::reason::{Reason, quoted};

const PURGED: &str = "TargetPurged";
/// A condition's message holds 32 KiB.
const LONGEST_RECIPE: usize = 24 << 10;

#[derive(Deserialize, Serialize)]
struct Recipe {
    name: String,
    release: String,
    metadata: Value,
    spec: Value,
}

fn captured(rebuilder: Rebuilder) -> String {
    format!("{}SpecCaptured", rebuilder.clusters.kind)
}

pub(super) fn begin(
    run: &Run<'_>,
    driver: &dyn Driver,
    rebuilder: Rebuilder,
    cluster: &Object,
    spec: Value,
    preparations: Vec<Write>,
) -> Flow<Halt> {
    let (pass, job, own) = (run.pass, run.job, &cluster.metadata);
    let mut annotations = own.annotations.clone();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    // Flux labels what it installs. Otherwise Cozystack's names are gone by.
    let usual = if driver.name() == "Etcd" { &*run.target.name } else { &own.name };
    let recipe = Recipe {
        name: own.name.to_string(),
        release: own.labels.get("helm.toolkit.fluxcd.io/name").unwrap_or(usual).to_owned(),
        metadata: json!({"labels": labels(cluster), "annotations": annotations}),
        spec,
    };
    let text = json!(recipe).to_string();
    if text.len() > LONGEST_RECIPE {
        return Err(Reason::InvalidSpec
            .fail("the cluster's spec is too large to be saved, so it was not touched"));
    }
    release::suspend(pass, job, &recipe.release)?;
    pass.write_all(preparations);
    job.mark(pass, &captured(rebuilder), "Captured", &text);
    job.mark_started(pass, driver, rebuilder.clusters, &own.name);
    Ok(Reason::Purging
        .wait(format!("the {} {} is about to be deleted", rebuilder.clusters.kind, own.name)))
}

pub(super) fn carry_on(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    rebuilder: Rebuilder,
) -> Flow<()> {
    let saved = job.before.conditions.holding(&captured(rebuilder));
    let recipe = saved.and_then(|it| serde_json::from_str::<Recipe>(&it.message).ok());
    let recipe = recipe.filter(|it| names::is_object_name(&it.name));
    let recipe = recipe
        .ok_or_else(|| Reason::ChildLost.fail("the job's status has lost the cluster's spec"))?;
    let (kind, key) = (rebuilder.clusters, Key::new(job.key.namespace.clone(), &*recipe.name));
    let it = format!("the {} {}", kind.kind, key.name);
    let cluster = pass.get(kind, &key)?;

    if job.before.conditions.holding(PURGED).is_none() {
        if cluster.as_ref().is_some_and(|it| it.metadata.deletion_timestamp.is_none()) {
            job.require_time(pass)?;
        }
        release::suspend(pass, job, &recipe.release)?;
        let selector = format!("{}={}", rebuilder.volume_label, key.name);
        let volumes = pass.list(&VOLUME_CLAIMS, &key.namespace, &selector)?;
        let own =
            volumes.iter().filter(|_| rebuilder.deletes_volumes).map(|it| (&*VOLUME_CLAIMS, it));
        for (kind, object) in cluster.iter().map(|it| (kind, it)).chain(own) {
            if object.metadata.deletion_timestamp.is_none() {
                pass.write(delete(kind, object, &format!("it is restored by {}", job.key.name)));
            }
        }
        if cluster.is_some() || !volumes.is_empty() {
            return Err(Reason::Purging.wait(format!("{it} and its volumes are being deleted")));
        }
        job.mark(pass, PURGED, "Purged", &format!("{it} and its volumes are gone"));
        // Not a wait that may time out: the next pass makes the cluster.
        return Err(Halt::Busy(
            Reason::InProgress.because(format!("{it} is about to be made again")),
        ));
    }

    let Some(cluster) = cluster else {
        let body = manifest(kind, &key, &json!({"metadata": recipe.metadata, "spec": recipe.spec}));
        pass.write(create(kind, key, body, "from the backup"));
        return Err(Reason::InProgress.wait(format!("{it} is being made again")));
    };
    if cluster.at(rebuilder.restore_field).is_null() {
        return Err(Reason::TargetReplaced
            .fail(format!("something else has made {it} again, without the backup")));
    }
    match driver.restore_progress(&cluster) {
        Progress::Done => Ok(()),
        Progress::Failed(cause) => {
            Err(Reason::ChildFailed.fail(format!("{it} failed: {}", quoted(&cause))))
        }
        Progress::Running(state) => {
            release::resume_for(pass, job)?;
            Err(Reason::InProgress.wait(format!("{it} {}", quoted(&state))))
        }
    }
}
