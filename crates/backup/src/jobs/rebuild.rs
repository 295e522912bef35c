//! A restore that deletes the database's cluster and makes it again.
//!
//! ```text
//! rehearse, suspend, capture ──▶ delete, wait for the volumes ──▶ TargetPurged
//!   ──▶ create ──▶ update the application ──▶ resume ──▶ healthy
//! ```
//!
//! The new cluster is worked out, tried on the API server and saved in the job's status before
//! anything is deleted, so nothing that changes afterwards can leave the target half gone.

use std::rc::Rc;

use kube::core::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenantry_controller::{Action, ApiError, Key, Object, Write, names};

use super::{Job, Run, release};
use crate::api::APPLICATION_GROUP;
use crate::drivers::{Driver, Progress, Rebuild, Rebuilder};
use crate::fields::{Fields, labels, manifest};
use crate::kinds::{RESTORE_JOBS, VOLUME_CLAIMS};
use crate::pass::{Flow, Halt, Pass, Refusal, create, delete};
use crate::reason::{Reason, quoted};

const PURGED: &str = "TargetPurged";
const UPDATED: &str = "ApplicationUpdated";
/// A condition's message holds 32 KiB.
const LONGEST_RECIPE: usize = 24 << 10;

#[derive(Deserialize, Serialize)]
struct Recipe {
    name: String,
    release: String,
    metadata: Value,
    spec: Value,
    application: Option<Update>,
}

/// What makes the chart of one of Cozystack's applications agree with the new cluster.
#[derive(Deserialize, Serialize)]
struct Update {
    kind: String,
    name: String,
    spec: Value,
}

impl Recipe {
    fn of(job: &Object, rebuilder: Rebuilder) -> Option<Self> {
        let recipe: Self =
            serde_json::from_str(job.holding(&captured(rebuilder))?.text("/message")?).ok()?;
        let is_legal = names::is_object_name(&recipe.name)
            && recipe.application.iter().all(|it| names::is_object_name(&it.name));
        is_legal.then_some(recipe)
    }

    fn cluster(&self, kind: &ApiResource, key: &Key) -> Value {
        manifest(kind, key, &json!({"metadata": self.metadata, "spec": self.spec}))
    }
}

/// A cluster that an earlier job deleted and did not make again, as that job would have made it.
pub(super) fn left_undone(
    pass: &Pass<'_>,
    rebuilder: Rebuilder,
    key: &Key,
) -> Flow<Option<Rc<Object>>> {
    let jobs = pass.list(&RESTORE_JOBS, &key.namespace, "")?;
    let of_cluster = jobs.iter().filter_map(|job| {
        Some((job, Recipe::of(job, rebuilder).filter(|it| it.name == *key.name)?))
    });
    let last = of_cluster.max_by_key(|(job, _)| job.time("/status/completedAt"));
    let failed = last.filter(|(job, _)| job.at("/status/phase") == "Failed");
    let cluster = failed.map(|(_, recipe)| recipe.cluster(rebuilder.clusters, key));
    Ok(cluster.and_then(|it| serde_json::from_value(it).ok()).map(Rc::new))
}

fn captured(rebuilder: Rebuilder) -> String {
    format!("{}SpecCaptured", rebuilder.clusters.kind)
}

pub(super) fn begin(
    run: &Run<'_>,
    driver: &dyn Driver,
    rebuilder: Rebuilder,
    Rebuild { cluster, spec, preparations, values }: Rebuild,
) -> Flow<Halt> {
    let (pass, job, own) = (run.pass, run.job, &cluster.metadata);
    let mut annotations = own.annotations.clone();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    // Flux labels what it installs. Otherwise Cozystack's names are gone by.
    let usual = if driver.name() == "Etcd" { &*run.target.name } else { &own.name };
    let recipe = Recipe {
        name: own.name.to_string(),
        release: own.labels.get("helm.toolkit.fluxcd.io/name").unwrap_or(usual).to_owned(),
        metadata: json!({"labels": labels(&cluster), "annotations": annotations}),
        spec,
        application: values.map(|spec| Update {
            kind: run.target.kind.clone(),
            name: run.target.name.clone(),
            spec,
        }),
    };
    let text = json!(recipe).to_string();
    if text.len() > LONGEST_RECIPE {
        return Err(Reason::InvalidSpec
            .fail("the cluster's spec is too large to be saved, so it was not touched"));
    }
    rehearse(pass, remake(&recipe, rebuilder.clusters, &own.key()))?;
    release::suspend(pass, job, &recipe.release)?;
    pass.write_all(preparations);
    job.mark(pass, &captured(rebuilder), "Captured", &text);
    job.mark_started(pass, driver, rebuilder.clusters, &own.name);
    Ok(Reason::Purging
        .wait(format!("the {} {} is about to be deleted", rebuilder.clusters.kind, own.name)))
}

fn remake(recipe: &Recipe, kind: &'static ApiResource, key: &Key) -> Write {
    create(kind, key.clone(), recipe.cluster(kind, key), "from the backup")
}

/// The name is looked at last, so a conflict with the old cluster means that all else has passed.
fn rehearse(pass: &Pass<'_>, write: Write) -> Flow<()> {
    // A quota counts the old cluster too.
    let is_due_to_the_old =
        |error: &ApiError| error.code == Some(409) || error.to_string().contains("exceeded quota");
    match pass.rehearse(&write)? {
        Err(error) if !is_due_to_the_old(&error) => Err(Refusal { write, error }.halt()),
        _ => Ok(()),
    }
}

pub(super) fn carry_on(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    rebuilder: Rebuilder,
) -> Flow<()> {
    let recipe = Recipe::of(&job.object, rebuilder)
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
        pass.write(remake(&recipe, kind, &key));
        return Err(Reason::InProgress.wait(format!("{it} is being made again")));
    };
    if cluster.at(rebuilder.restore_field).is_null() {
        return Err(Reason::TargetReplaced
            .fail(format!("something else has made {it} again, without the backup")));
    }
    // No sooner: with these values the chart drops what the Backup lacks, from whatever cluster.
    if let Some(update) = &recipe.application
        && job.before.conditions.holding(UPDATED).is_none()
    {
        update_application(pass, job, update)?;
        return Err(Halt::Busy(Reason::InProgress.because(format!("{it} has been made again"))));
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

fn update_application(
    pass: &Pass<'_>,
    job: &Job,
    Update { kind, name, spec }: &Update,
) -> Flow<()> {
    let resource = pass
        .discover(APPLICATION_GROUP, kind)?
        .ok_or_else(|| Reason::ApplicationNotReady.wait(format!("{kind} is not served")))?;
    let (key, action) =
        (Key::new(job.key.namespace.clone(), &**name), Action::Merge(json!({"spec": spec})));
    pass.write(Write { resource, key, action, summary: "start from the backup".to_owned() });
    job.mark(pass, UPDATED, "Updated", &format!("the {kind} {name} agrees with the new cluster"));
    Ok(())
}
