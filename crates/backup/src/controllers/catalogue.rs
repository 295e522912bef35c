//! Keeps an entry in the catalogue for each Backup.
//!
//! Only retention removes one. A Backup that is deleted by hand, or with its namespace, leaves its
//! data in the bucket, and so its entry too.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use tenantry_controller::Object;

use super::reconciler::{Reconciler, Requeue};
use crate::api::kinds::BACKUPS;
use crate::api::writes::patch_latest;
use crate::api::{Reason, Record, Result, Stop};
use crate::drivers;
use crate::storage::catalogue::{self, CATALOGUED, Catalogue, Entry};
use crate::storage::owner::Owner;

/// No watch shows that an entry has been lost.
const PERIOD: Duration = Duration::from_hours(6);
/// Nor that the bucket is back.
const RETRY_PERIOD: Duration = Duration::from_secs(15);

pub(super) async fn reconcile(cx: &Reconciler<'_>, namespace: &str) -> Result<Requeue> {
    let stored = cx.api.list(&BACKUPS, namespace, "").await?;
    let backups: Vec<_> =
        stored.iter().filter_map(|stored| Some((stored, to_keep(stored)?))).collect();
    if backups.is_empty() {
        return Ok(None);
    }
    let added = async {
        let Some(catalogue) = Catalogue::open(cx.platform, namespace).await? else { return Ok(()) };
        let keys = BTreeSet::from_iter(catalogue.keys(namespace).await.map_err(Stop::Wait)?);
        let mut result = Ok(());
        for (stored, backup) in &backups {
            let is_listed = keys.contains(&catalogue::key(backup));
            if !is_listed || !catalogue::is_current(stored, backup) {
                match write(cx, &catalogue, stored, backup, is_listed).await {
                    // One Backup's fault must not keep the others out.
                    Err(Stop::Fail(cause)) => result = Err(Stop::Fail(cause)),
                    other => other?,
                }
            }
        }
        result
    };
    let Err(stop) = added.await else { return Ok(Some(PERIOD)) };
    if let Some((stored, _)) =
        backups.iter().find(|(stored, backup)| !catalogue::is_current(stored, backup))
    {
        let message = format!("it is not in the catalogue yet: {}", stop.into_cause().message);
        cx.report(&BACKUPS, stored, &Reason::NotCatalogued.because(message));
    }
    Ok(Some(RETRY_PERIOD))
}

/// For a Backup whose job is about to succeed. If this fails, [`reconcile`] goes on trying.
pub(super) async fn add(cx: &Reconciler<'_>, stored: &Object) -> Result<()> {
    let due = to_keep(stored).filter(|backup| !catalogue::is_current(stored, backup));
    let Some(backup) = due else { return Ok(()) };
    let Some(catalogue) = Catalogue::open(cx.platform, &backup.namespace).await? else {
        return Ok(());
    };
    write(cx, &catalogue, stored, &backup, false).await
}

/// `None` for a Backup that is being deleted, cannot be read, or is another controller's.
pub(super) fn to_keep(stored: &Object) -> Option<Record> {
    let backup =
        Record::of(stored).ok().filter(|_| stored.metadata.deletion_timestamp.is_none())?;
    matches!(drivers::of(&backup.spec.strategy_ref), Ok(Some(_))).then_some(backup)
}

async fn write(
    cx: &Reconciler<'_>,
    catalogue: &Catalogue,
    stored: &Object,
    backup: &Record,
    is_listed: bool,
) -> Result<()> {
    let Some(owner) = Owner::live(cx.api, &backup.namespace).await? else { return Ok(()) };
    let (mut entry, key) = (Entry::new(backup, owner).map_err(Stop::Fail)?, catalogue::key(backup));
    let earlier = if is_listed { catalogue.read(&key).await } else { Ok(None) };
    let earlier = match earlier {
        Err(cause) if cause.reason == Reason::UnusableEntry => None,
        other => other.map_err(Stop::Wait)?,
    };
    // The entry is written even if the application cannot be read, and again once it can.
    let mut unread = Ok(());
    match earlier.filter(|earlier| !earlier.application.is_null()) {
        Some(earlier) => entry.keep_application_of(earlier),
        None => match cx.api.application(&backup.namespace, &backup.spec.application_ref).await {
            Ok(found) => found.iter().for_each(|application| entry.save_application(application)),
            Err(stop) => unread = Err(Stop::Fail(stop.into_cause())),
        },
    }
    cx.change_bucket("write", &key, catalogue.write(&entry)).await?;
    unread?;
    let annotations = json!({CATALOGUED: catalogue::fingerprint(backup)});
    let change = json!({"metadata": {"uid": stored.metadata.uid, "annotations": annotations}});
    cx.try_write([patch_latest(&BACKUPS, stored.metadata.key(), change, "it is in the catalogue")])
        .await
}
