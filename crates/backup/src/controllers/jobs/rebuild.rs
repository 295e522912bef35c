//! A restore that deletes the database's cluster and creates it again from the backup.
//!
//! The new cluster is worked out, dry-run on the API server and saved in the job's status before
//! anything is deleted, so nothing that changes afterwards can leave the target half gone.

use serde_json::{Value, json};
use tenantry_controller::{Key, Object, Write};

use super::half_restored::HalfRestored;
use super::job::Job;
use super::old_volumes;
use crate::api::fields::{Fields, labels};
use crate::api::job_state::{APPLICATION_UPDATED, Step, TARGET_PURGED};
use crate::api::kinds::{APPLICATION_GROUP, VOLUME_CLAIMS};
use crate::api::saved_cluster::{ApplicationPatch, SavedCluster};
use crate::api::writes::{delete, patch_latest};
use crate::api::{Reason, Result, Stop, WriteError, redact};
use crate::controllers::helm_release;
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{ClusterInfo, Driver, JobInputs, Progress, Rebuild, RestoreByRebuild};

/// Saves the new cluster, and returns what the job then waits for. It deletes nothing.
pub(super) async fn start(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    driver: &dyn Driver,
    ClusterInfo { kind, .. }: ClusterInfo,
    inputs: &JobInputs<'_>,
    Rebuild { spec, release, preparations, values, final_values }: Rebuild,
) -> Result<Stop> {
    let (old, target) = (&inputs.cluster.metadata, &inputs.target);
    let mut annotations = old.annotations.clone();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    let saved = SavedCluster {
        name: old.name.to_string(),
        release: old.labels.get("helm.toolkit.fluxcd.io/name").map_or(release, str::to_owned),
        metadata: json!({"labels": labels(&inputs.cluster), "annotations": annotations}),
        spec,
        application: values.map(|spec| ApplicationPatch {
            kind: target.kind.clone(),
            name: target.name.clone(),
            spec,
            afterwards: final_values,
        }),
    };
    let mut conditions = job.conditions.clone();
    saved.store(kind, &mut conditions, job.now)?;
    dry_run(cx, &saved.create(kind, job.namespace())).await?;
    helm_release::suspend(cx, &job.object.metadata, &saved.release).await?;
    cx.write_all(preparations).await?;

    job.conditions = conditions;
    job.start(Step::Purging, driver, kind, &old.name);
    Ok(Reason::Purging.wait(format!("the {} {} is about to be deleted", kind.kind, old.name)))
}

async fn dry_run(cx: &Reconciler<'_>, create: &Write) -> Result<()> {
    match cx.context.writer.server_dry_run(create).await {
        // The API server checks the name last, so a conflict with the old cluster means that all
        // else has passed. A quota counts the old cluster too.
        Err(error) if error.code != Some(409) && !error.to_string().contains("exceeded quota") => {
            Err(Stop::Write(WriteError::new(create, &error)))
        }
        _ => Ok(()),
    }
}

/// What a rebuild does next.
#[derive(Debug)]
pub(super) enum Action<'a> {
    /// Delete these, and wait for the cluster and its volumes to go.
    Purge(Vec<Write>),
    /// Record that they are gone.
    EndPurge,
    Create,
    UpdateApplication(&'a ApplicationPatch),
    /// Read the new cluster's status.
    Follow(&'a Object),
}

pub(super) fn next_action<'a>(
    job: &Job<'_>,
    info: ClusterInfo,
    saved: &'a SavedCluster,
    cluster: Option<&'a Object>,
    volumes: &[Object],
) -> Result<Action<'a>> {
    let is_live = |object: &&Object| object.metadata.deletion_timestamp.is_none();
    match (job.state.step, cluster, &saved.application) {
        (Step::Preparing | Step::Working, ..) => Err(lost_spec()),
        (Step::Purging, None, _) if volumes.is_empty() => Ok(Action::EndPurge),
        (Step::Purging, ..) => {
            let cluster = cluster.filter(is_live);
            if cluster.is_some() {
                job.require_time()?;
            }
            let summary = format!("it is restored by {}", job.name());
            let volumes = volumes.iter().filter(is_live).filter(|_| info.deletes_volumes);
            let volumes = volumes.map(|volume| delete(&VOLUME_CLAIMS, volume, &summary));
            let cluster = cluster.map(|cluster| delete(info.kind, cluster, &summary));
            Ok(Action::Purge(cluster.into_iter().chain(volumes).collect()))
        }
        (_, None, _) => Ok(Action::Create),
        (_, Some(cluster), _) if cluster.at(info.restore_field).is_null() => {
            Err(Reason::TargetReplaced.fail(format!(
                "something else has made the {} {} again, without the backup",
                info.kind.kind, saved.name
            )))
        }
        // No sooner: with these values the chart drops what the Backup lacks, from whatever cluster.
        (Step::Recreating, Some(_), Some(patch)) => Ok(Action::UpdateApplication(patch)),
        (_, Some(cluster), _) => Ok(Action::Follow(cluster)),
    }
}

/// Returns once the new cluster is healthy.
pub(super) async fn follow(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    restorer: &dyn RestoreByRebuild,
) -> Result<()> {
    let (info, namespace, metadata) =
        (restorer.cluster_info(), job.namespace(), &job.object.metadata);
    let saved = SavedCluster::of(job.object, info.kind).ok_or_else(lost_spec)?;
    let cluster = cx.api.get(info.kind, namespace, &saved.name).await?;
    let mut volumes = Vec::new();
    if job.state.step == Step::Purging {
        let selector = format!("{}={}", info.volume_label, saved.name);
        volumes = cx.api.list(&VOLUME_CLAIMS, namespace, &selector).await?;
    }

    let subject = format!("the {} {}", info.kind.kind, saved.name);
    Err(match next_action(job, info, &saved, cluster.as_ref(), &volumes)? {
        Action::Purge(deletions) => {
            helm_release::suspend(cx, metadata, &saved.release).await?;
            if let Some(target) = &job.state.target {
                HalfRestored::read(cx, job, target).await?.set(cx, job, Some(&saved)).await?;
            }
            old_volumes::retain(cx, job, &volumes).await?;
            cx.write_all(deletions).await?;
            Reason::Purging.wait(format!("{subject} and its volumes are being deleted"))
        }
        Action::EndPurge => {
            helm_release::suspend(cx, metadata, &saved.release).await?;
            job.state.step = Step::Recreating;
            job.set_condition(
                TARGET_PURGED,
                "Purged",
                &format!("{subject} and its volumes are gone"),
            );
            // Not a wait that may time out: the next reconcile creates the cluster.
            Reason::InProgress.busy(format!("{subject} is about to be made again"))
        }
        Action::Create => {
            cx.write(&saved.create(info.kind, namespace)).await?;
            Reason::InProgress.wait(format!("{subject} is being made again"))
        }
        Action::UpdateApplication(patch) => {
            update_application(cx, job, patch).await?;
            Reason::InProgress.busy(format!("{subject} has been made again"))
        }
        Action::Follow(cluster) => {
            job.state.step = Step::Recovering;
            match restorer.cluster_progress(cluster) {
                Progress::Done => {
                    let Some(patch) = &saved.application else { return Ok(()) };
                    let Some(spec) = &patch.afterwards else { return Ok(()) };
                    return patch_application(cx, job, patch, spec).await;
                }
                Progress::Failed(cause) => {
                    Reason::ChildFailed.fail(format!("{subject} failed: {}", redact(&cause)))
                }
                Progress::Running(state) => {
                    helm_release::resume_for(cx, metadata).await?;
                    Reason::InProgress.wait(format!("{subject} {}", redact(&state)))
                }
            }
        }
    })
}

async fn patch_application(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    ApplicationPatch { kind, name, .. }: &ApplicationPatch,
    spec: &Value,
) -> Result<()> {
    let resource = cx.api.resource(APPLICATION_GROUP, kind).await?;
    let resource = resource
        .ok_or_else(|| Reason::ApplicationNotReady.wait(format!("{kind} is not served")))?;
    let key = Key::new(job.namespace(), &**name);
    cx.write(&patch_latest(resource, key, json!({"spec": spec}), "agree with the restored cluster"))
        .await
}

async fn update_application(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    patch: &ApplicationPatch,
) -> Result<()> {
    let ApplicationPatch { kind, name, spec, .. } = patch;
    patch_application(cx, job, patch, spec).await?;
    job.state.step = Step::Recovering;
    job.set_condition(
        APPLICATION_UPDATED,
        "Updated",
        &format!("the {kind} {name} agrees with the new cluster"),
    );
    Ok(())
}

fn lost_spec() -> Stop {
    Reason::ChildLost.fail("the job's status has lost the cluster's spec")
}
