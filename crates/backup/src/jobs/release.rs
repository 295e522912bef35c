//! Keeping Flux from making a cluster again while it is purged.
//!
//! A suspended HelmRelease is labelled with its job. That, and no finalizer, is how it is always
//! resumed: by the job as it ends, or by a sweep if the job is deleted.

use std::time::Duration;

use serde_json::json;
use tenantry_controller::{Key, Object, Write};

use super::{Job, is_final};
use crate::fields::Fields;
use crate::kinds::{HELM_RELEASES, RESTORE_JOBS};
use crate::pass::{Flow, Halt, Pass, patch};

pub(crate) const SUSPENDED_FOR: &str = "tenantry.io/suspended-for";

pub(super) fn suspend(pass: &Pass<'_>, job: &Job, name: &str) -> Flow<()> {
    let uid = &job.object.metadata.uid;
    if let Some(release) = pass.get(&HELM_RELEASES, &Key::new(job.key.namespace.clone(), name))?
        && (release.at("/spec/suspend") != true
            || release.metadata.labels.get(SUSPENDED_FOR) != Some(uid))
    {
        let change =
            json!({"metadata": {"labels": {SUSPENDED_FOR: uid}}, "spec": {"suspend": true}});
        pass.write(patch(&HELM_RELEASES, &release, change, "suspend it for a restore"));
    }
    Ok(())
}

/// If this fails, the sweep tries again.
pub(super) fn resume_for(pass: &Pass<'_>, job: &Job) -> Flow<()> {
    let selector = format!("{SUSPENDED_FOR}={}", job.object.metadata.uid);
    match pass.list(&HELM_RELEASES, &job.key.namespace, &selector) {
        Ok(releases) => pass.attempt(releases.iter().map(|it| resume(it))),
        Err(ask @ Halt::Ask(_)) => return Err(ask),
        Err(_) => {}
    }
    Ok(())
}

/// Resumes a HelmRelease whose job is over or gone.
pub(crate) fn sweep(pass: &Pass<'_>, key: &Key) -> Flow<()> {
    let Some(release) = pass.get(&HELM_RELEASES, key)? else { return Ok(()) };
    let Some(uid) = release.metadata.labels.get(SUSPENDED_FOR) else { return Ok(()) };
    let jobs = pass.list(&RESTORE_JOBS, &key.namespace, "")?;
    let job = jobs.iter().find(|it| *it.metadata.uid == *uid);
    if job.is_some_and(|it| !is_final(it) && it.metadata.deletion_timestamp.is_none()) {
        pass.again(Duration::from_secs(2));
    } else {
        pass.write(resume(&release));
    }
    Ok(())
}

fn resume(release: &Object) -> Write {
    let change = json!({"metadata": {"labels": {SUSPENDED_FOR: null}}, "spec": {"suspend": false}});
    patch(&HELM_RELEASES, release, change, "resume it after a restore")
}
