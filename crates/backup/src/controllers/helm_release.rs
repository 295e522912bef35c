//! Suspends a HelmRelease during a rebuild, so that Flux does not create the deleted cluster again.
//!
//! A suspended HelmRelease is labelled with its job. So it is always resumed, with no finalizer: by
//! the job as it ends, or by [`reconcile`] if the job is deleted.

use std::time::Duration;

use serde_json::json;
use tenantry_controller::{Key, Metadata, Object, Write};

use super::reconciler::{Reconciler, Requeue};
use crate::api::Result;
use crate::api::fields::Fields;
use crate::api::job::is_final;
use crate::api::kinds::{HELM_RELEASES, RESTORE_JOBS};
use crate::api::writes::patch;

pub(super) const SUSPENDED_FOR: &str = "tenantry.io/suspended-for";
const POLL_PERIOD: Duration = Duration::from_secs(2);

/// Resumes a HelmRelease whose job has ended or is gone.
pub(super) async fn reconcile(cx: &Reconciler<'_>, key: &Key) -> Result<Requeue> {
    let Some(release) = cx.api.get(&HELM_RELEASES, &key.namespace, &key.name).await? else {
        return Ok(None);
    };
    let Some(uid) = release.metadata.labels.get(SUSPENDED_FOR) else { return Ok(None) };
    let jobs = cx.api.list(&RESTORE_JOBS, &key.namespace, "").await?;
    let job = jobs.iter().find(|job| *job.metadata.uid == *uid);
    if job.is_some_and(|job| !is_final(job) && job.metadata.deletion_timestamp.is_none()) {
        return Ok(Some(POLL_PERIOD));
    }
    cx.write(&resume(&release)).await.map(|()| None)
}

pub(super) async fn suspend(cx: &Reconciler<'_>, job: &Metadata, name: &str) -> Result<()> {
    if let Some(release) = cx.api.get(&HELM_RELEASES, &job.namespace, name).await?
        && (release.at("/spec/suspend") != true
            || release.metadata.labels.get(SUSPENDED_FOR) != Some(&job.uid))
    {
        let change =
            json!({"metadata": {"labels": {SUSPENDED_FOR: job.uid}}, "spec": {"suspend": true}});
        cx.write(&patch(&HELM_RELEASES, &release, change, "suspend it for a restore")).await?;
    }
    Ok(())
}

/// What this misses, [`reconcile`] resumes later.
pub(super) async fn resume_for(cx: &Reconciler<'_>, job: &Metadata) -> Result<()> {
    let selector = format!("{SUSPENDED_FOR}={}", job.uid);
    let releases = cx.api.list(&HELM_RELEASES, &job.namespace, &selector).await.unwrap_or_default();
    cx.try_write(releases.iter().map(resume)).await
}

fn resume(release: &Object) -> Write {
    let change = json!({"metadata": {"labels": {SUSPENDED_FOR: null}}, "spec": {"suspend": false}});
    patch(&HELM_RELEASES, release, change, "resume it after a restore")
}
