//! An application that is being restored is neither backed up nor restored by another job.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use futures::future::Either;
use tenantry_controller::Object;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::job::Job;
use crate::api::job::{JOB_UID, Mode, is_final};
use crate::api::job_state::{JobState, Step};
use crate::api::kinds::{BACKUP_JOBS, RESTORE_JOBS};
use crate::api::{BackupJobSpec, Reader, Reason, Reference, Result};
use crate::drivers::{self, Restorer};

/// A lock for each namespace. The reconcile of a restore holds it alone, and those of backups share
/// it, so two jobs cannot each find that the other has not started.
#[derive(Default)]
pub(crate) struct Locks(RefCell<HashMap<Arc<str>, Arc<RwLock<()>>>>);

type Guard = Either<OwnedRwLockReadGuard<()>, OwnedRwLockWriteGuard<()>>;

impl Locks {
    pub(crate) async fn lock(&self, mode: Mode, namespace: &Arc<str>) -> Guard {
        self.0.borrow_mut().retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = Arc::clone(self.0.borrow_mut().entry(namespace.clone()).or_default());
        match mode {
            Mode::Backup => Either::Left(lock.read_owned().await),
            Mode::Restore => Either::Right(lock.write_owned().await),
        }
    }
}

pub(super) async fn require_no_restore(
    api: Reader<'_>,
    job: &Job<'_>,
    target: &Reference,
) -> Result<()> {
    for other in api.list(&RESTORE_JOBS, job.namespace(), "").await? {
        if other.metadata.uid == job.object.metadata.uid || is_final(&other) {
            continue;
        }
        let state = JobState::of(&other);
        let doing = if state.is_restoring(target) {
            format!("is restoring {target}")
        } else if state.target.is_none() && has_child(api, Mode::Restore, &other).await? {
            "has started, and does not yet say what it restores".to_owned()
        } else {
            continue;
        };
        let name = &other.metadata.name;
        return Err(Reason::RestoreInProgress.wait(format!("the RestoreJob {name} {doing}")));
    }
    Ok(())
}

/// A running backup would save a half-restored database as the newest good Backup.
pub(super) async fn require_no_backup(
    api: Reader<'_>,
    job: &Job<'_>,
    target: &Reference,
) -> Result<()> {
    for other in api.list(&BACKUP_JOBS, job.namespace(), "").await? {
        let spec = other.decode::<BackupJobSpec>("spec");
        if !is_final(&other)
            && spec.is_ok_and(|spec| spec.application_ref.is_same(target))
            && (JobState::of(&other).step != Step::Preparing
                || has_child(api, Mode::Backup, &other).await?)
        {
            return Err(Reason::BackupInProgress.wait(format!(
                "the BackupJob {} is backing up {target}. Delete it to go ahead at once",
                other.metadata.name
            )));
        }
    }
    Ok(())
}

/// A child is created before the status that records it, and that second write may be lost. The
/// job's driver is then not known either. A rebuild deletes nothing until its status is written.
async fn has_child(api: Reader<'_>, mode: Mode, job: &Object) -> Result<bool> {
    let (selector, mut listed) = (format!("{JOB_UID}={}", job.metadata.uid), Vec::new());
    for driver in drivers::ALL {
        let kind = &**match (mode, driver.restorer()) {
            (Mode::Backup, _) => driver.info().children,
            (Mode::Restore, Restorer::Child(restorer)) => restorer.restore_kind(),
            (Mode::Restore, Restorer::Rebuild(_)) => continue,
        };
        let namespace = driver.info().children_in.unwrap_or(&job.metadata.namespace);
        if !listed.contains(&kind) && !api.list(kind, namespace, &selector).await?.is_empty() {
            return Ok(true);
        }
        listed.push(kind);
    }
    Ok(false)
}
