//! Whether a restore may go ahead. There is no I/O here.

use crate::api::job::RestoreOptions;
use crate::api::{Reason, Record, Reference, RestoreJobSpec, Result};
use crate::drivers::{Driver, Info, Newest, Restorer, Selection, Targets};
use crate::storage::Verification;

/// The application to restore onto. Each field that the job leaves out is the Backup's.
pub(super) fn target(spec: &RestoreJobSpec, backup: &Record, info: &Info) -> Result<Reference> {
    let source = &backup.spec.application_ref;
    let given = spec.target_application_ref.clone().unwrap_or_default();
    let or_source =
        |given: String, source: &str| if given.is_empty() { source.to_owned() } else { given };
    let target = Reference {
        api_group: Some(or_source(given.api_group.unwrap_or_default(), source.group())),
        kind: or_source(given.kind, &source.kind),
        name: or_source(given.name, &source.name),
    };
    let is_same_kind = (target.group(), &target.kind) == (source.group(), &source.kind);
    let fault = match info.restore_targets {
        Targets::SameKind | Targets::SameApplication if !is_same_kind => {
            format!("the target must be a {}, as the source was", source.kind)
        }
        Targets::SameApplication if !target.is_same(source) => {
            format!("{} is restored in place only", info.strategies.kind.to_lowercase())
        }
        _ => return Ok(target),
    };
    Err(Reason::InvalidSpec.fail(fault))
}

pub(super) fn require_usable(backup: &Record, options: &RestoreOptions, info: &Info) -> Result<()> {
    // One that failed a verification is verified again: its object may have been put back.
    if !backup.is_ready() && backup.is_verified() != Some(false) {
        return Err(Reason::BackupNotReady.fail(format!("the Backup {} is not Ready", backup.name)));
    }
    if options.other_namespace(&backup.namespace).is_some() && !info.recreates_application {
        return Err(Reason::InvalidSpec.fail(
            "spec.options.targetNamespace is for Velero. For other strategies, an administrator \
             copies the Backup with `tenantry backup import --from`",
        ));
    }
    if (options.recovery_time.is_some() || options.recovers_to_latest) && !info.restores_to_time {
        let kind = &info.strategies.kind;
        return Err(Reason::InvalidSpec.fail(format!(
            "spec.options.recoveryTime: a {kind} strategy cannot restore to a time"
        )));
    }
    backup.prefix().map(drop)
}

/// For a strategy that can only load the newest copy. The bucket's word comes before the other
/// Backups': a copy outlives its Backup, and a job that timed out may leave one.
pub(super) fn require_newest(
    backup: &Record,
    selection: Selection,
    in_bucket: Newest,
    others: &[Record],
) -> Result<()> {
    let is_newer = |other: &&Record| {
        let (own, theirs) = (&backup.spec.strategy_ref, &other.spec.strategy_ref);
        other.spec.application_ref.is_same(&backup.spec.application_ref)
            && if selection == Selection::NewestOfStrategy {
                own == theirs
            } else {
                own.kind == theirs.kind
            }
            && other.recency() > backup.recency()
    };
    let newest =
        match (in_bucket, others.iter().filter(is_newer).max_by_key(|other| other.recency())) {
            (Newest::ThisBackup, _) | (Newest::Unknown, None) => return Ok(()),
            (Newest::Other(name), _) => name,
            (Newest::Unknown, Some(other)) => format!("the Backup {}", other.name),
        };
    Err(Reason::NotNewest
        .fail(format!("this strategy can only restore the newest copy, which is {newest}")))
}

/// Without an answer from the bucket, only a restore that fails safely by itself may start. A
/// rebuild would delete the target first, and [`Selection::Nearest`] would load another copy.
pub(super) fn require_intact(
    verification: &Verification,
    driver: &dyn Driver,
    selection: Selection,
) -> Result<()> {
    let must_know =
        selection == Selection::Nearest || matches!(driver.restorer(), Restorer::Rebuild(_));
    let advice = match verification.is_intact {
        Some(false) => "",
        None if must_know => ". spec.options.skipVerification restores unchecked",
        _ => return Ok(()),
    };
    let cause = &verification.cause;
    Err(cause.reason.fail(format!("{}, so the target was not touched{advice}", cause.message)))
}
