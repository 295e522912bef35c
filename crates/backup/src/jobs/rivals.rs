//! An application that is being restored is neither backed up nor restored by another job.
//!
//! The operator does not look at a restore and at its rivals at the same moment, so what one of
//! them has written, the next one finds.

use tenantry_controller::Object;

use super::{JOB_UID, Job, Mode, STARTED, is_final};
use crate::api::{BackupJobSpec, Reference};
use crate::drivers::{self, Restorer};
use crate::fields::Fields;
use crate::kinds::{BACKUP_JOBS, RESTORE_JOBS};
use crate::pass::{Flow, Pass};
use crate::reason::Reason;

/// The condition that claims a target. Its message is that application.
const TARGET: &str = "TargetClaimed";

fn claim_of(target: &Reference) -> String {
    format!("{}.{}/{}", target.kind, target.group(), target.name)
}

pub(super) fn claim(pass: &Pass<'_>, job: &Job, target: &Reference) {
    job.mark(pass, TARGET, Reason::RestoreInProgress.name(), &claim_of(target));
}

pub(super) fn require_no_restore_of(pass: &Pass<'_>, job: &Job, target: &Reference) -> Flow<()> {
    for other in pass.list(&RESTORE_JOBS, &job.key.namespace, "")? {
        if other.metadata.uid == job.object.metadata.uid || is_final(&other) {
            continue;
        }
        let work = match other.holding(TARGET) {
            Some(claim) if claim["message"] == *claim_of(target) => {
                format!("is restoring {target}")
            }
            None if has_child(pass, Mode::Restore, &other)? => {
                "has started, and does not yet say what it restores".to_owned()
            }
            _ => continue,
        };
        let name = &other.metadata.name;
        return Err(Reason::RestoreInProgress.wait(format!("the RestoreJob {name} {work}")));
    }
    Ok(())
}

/// One that is under way would save a half-restored database, as the newest good Backup.
pub(super) fn require_no_backup_of(pass: &Pass<'_>, job: &Job, target: &Reference) -> Flow<()> {
    for other in pass.list(&BACKUP_JOBS, &job.key.namespace, "")? {
        let spec = other.decode::<BackupJobSpec>("spec");
        if !is_final(&other)
            && spec.is_ok_and(|it| it.application_ref.is_same(target))
            && (other.holding(STARTED).is_some() || has_child(pass, Mode::Backup, &other)?)
        {
            return Err(Reason::BackupInProgress.wait(format!(
                "the BackupJob {} is backing up {target}. Delete it to go ahead at once",
                other.metadata.name
            )));
        }
    }
    Ok(())
}

/// A child is made before the status that tells of it, and that second write may be lost. The
/// job's driver is then not known either. A rebuild deletes nothing until its status is written.
fn has_child(pass: &Pass<'_>, mode: Mode, job: &Object) -> Flow<bool> {
    let selector = format!("{JOB_UID}={}", job.metadata.uid);
    for driver in drivers::ALL {
        let kind = match (mode, driver.restorer()) {
            (Mode::Backup, _) => driver.children(),
            (Mode::Restore, Restorer::Child(kind)) => kind,
            (Mode::Restore, Restorer::Rebuild(_)) => continue,
        };
        if !pass.list(kind, &job.metadata.key().namespace, &selector)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
