//! Checks a Backup's data from time to time, so that one whose data is gone does not stay Ready.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tenantry_controller::{Key, Object, Write};

use super::reconciler::{Reconciler, Requeue};
use crate::api::fields::elapsed;
use crate::api::kinds::BACKUPS;
use crate::api::record::{READY, VERIFIED};
use crate::api::request::VERIFY;
use crate::api::writes::patch;
use crate::api::{Condition, Reason, Record, Result, Stop};
use crate::backup_data::BackupData;
use crate::drivers;
use crate::storage::{Depth, Verification};

const PERIOD: Duration = Duration::from_hours(6);
/// For a new Backup, and for one whose bucket did not answer.
const RETRY: Duration = Duration::from_mins(5);

const AWAIT_PERIOD: Duration = Duration::from_secs(5);

pub(super) async fn reconcile(cx: &Reconciler<'_>, key: &Key) -> Result<Requeue> {
    let Some(stored) = cx.api.get(&BACKUPS, &key.namespace, &key.name).await? else {
        return Ok(None);
    };
    if stored.metadata.deletion_timestamp.is_some() {
        return cx.remove_finalizers(&BACKUPS, &stored).await.map(|()| None);
    }
    let (Ok(mut backup), request) = (Record::of(&stored), VERIFY.open(&stored)) else {
        return Ok(None);
    };
    let age = elapsed(backup.created.unwrap_or_default(), cx.now);
    if request.is_none() && age < RETRY && !backup.awaits_data() {
        return Ok(Some(RETRY.saturating_sub(age)));
    }

    let depth = if request.is_some() { Depth::Content(&cx.checksum_read) } else { Depth::Presence };
    let verification = match drivers::of(&backup.spec.strategy_ref) {
        Ok(Some(driver)) => {
            let data = BackupData::open(cx.platform, driver, &backup).await?;
            match data.find(cx.api, &mut backup).await {
                Ok(()) => data.verify(cx.api, &backup, depth).await?,
                Err(Stop::Fail(cause)) => Verification { is_intact: Some(false), cause },
                Err(other) => return Err(other),
            }
        }
        _ if request.is_none() => return Ok(None),
        _ => Verification {
            is_intact: None,
            cause: Reason::UnsupportedStrategy.because("tenantry has no driver for its strategy"),
        },
    };
    cx.write_all(update(&stored, &verification, request, cx.now)).await?;
    if verification.is_intact == Some(false) {
        cx.report(&BACKUPS, &stored, &verification.cause);
    }
    if verification.is_awaited() {
        return Ok(Some(AWAIT_PERIOD));
    }
    Ok(Some(if verification.cause.reason == Reason::StoreUnreachable { RETRY } else { PERIOD }))
}

/// The write, if any, that records a verification in a Backup and answers a request for it.
pub(super) fn update(
    stored: &Object,
    verification: &Verification,
    request: Option<&str>,
    now: Timestamp,
) -> Option<Write> {
    let before = Record::of(stored).ok()?;
    let Verification { is_intact, cause } = verification;
    // That an object exists says less than its checksum did, and no answer says nothing.
    let had_checksum = matches!(
        before.verification().and_then(Condition::known_reason),
        Some(Reason::ChecksumMatches | Reason::ChecksumDiffers)
    );
    let says_less = (had_checksum && cause.reason == Reason::ObjectExists)
        || (is_intact.is_none() && before.is_verified().is_some());
    let mut status = before.status.clone();
    if !says_less {
        status.conditions.set(VERIFIED, *is_intact, cause, now);
        match is_intact {
            // A Backup that points elsewhere may only have outlived a change of bucket.
            Some(false) if cause.reason != Reason::OutsidePrefix => {
                status.phase = Some("Failed".to_owned());
            }
            Some(true) if before.is_verified() == Some(false) => {
                status.phase = Some(READY.to_owned());
            }
            _ => {}
        }
    }

    let mut change = request.map_or(json!({}), |request| VERIFY.answer(request, *is_intact, cause));
    change["status"] = json!({"phase": status.phase, "conditions": status.conditions});
    (request.is_some() || status != before.status)
        .then(|| patch(&BACKUPS, stored, change, &cause.message))
}
