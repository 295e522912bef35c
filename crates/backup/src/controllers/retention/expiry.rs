//! Deletes an expired Backup, with its data.

use std::collections::{BTreeMap, BTreeSet};

use super::Stored;
use crate::api::fields::Fields;
use crate::api::job::is_final;
use crate::api::kinds::{BACKUPS, RESTORE_JOBS};
use crate::api::request::DRILL;
use crate::api::writes::delete;
use crate::api::{Reason, Record, Result, Stop};
use crate::backup_data::BackupData;
use crate::controllers::reconciler::Reconciler;
use crate::drivers::Deletion;
use crate::storage::Location;
use crate::storage::catalogue::{self, Catalogue};

/// The deletions of one pass over a namespace.
pub(super) struct Expiry<'a> {
    cx: &'a Reconciler<'a>,
    all: &'a [Stored],
    /// How many Backups record each object.
    references: BTreeMap<String, usize>,
    deleted: BTreeSet<String>,
}

impl<'a> Expiry<'a> {
    pub(super) fn new(cx: &'a Reconciler<'a>, all: &'a [Stored]) -> Self {
        let mut references = BTreeMap::new();
        for Stored { backup, driver, .. } in all {
            if let Some(key) = only_object(driver.location(backup).unwrap_or_default()) {
                *references.entry(key).or_default() += 1;
            }
        }
        Self { cx, all, references, deleted: BTreeSet::new() }
    }

    pub(super) fn has_deleted(&self, backup: &Record) -> bool {
        self.deleted.contains(&*backup.name)
    }

    /// The entry goes first and the Backup last, so a crash leaves neither an entry without its data
    /// nor data that nothing records.
    pub(super) async fn expire(
        &mut self,
        data: &BackupData,
        stored: &Stored,
        is_dry_run: bool,
    ) -> Result<()> {
        let (cx, Stored { object, backup, driver }) = (self.cx, stored);
        if self.is_wanted_after_all(stored).await? {
            return Ok(());
        }
        let own = only_object(data.location(backup)?);
        let Deletion { mut keys, writes, unfinished } = match driver.pruner() {
            Some(pruner) => {
                let others = self.all.iter().map(|other| &other.backup);
                let kept: Vec<_> = others
                    .filter(|other| other.name != backup.name && !self.has_deleted(other))
                    .collect();
                pruner.deletion(cx.api, &data.bucket, backup, &kept).await?
            }
            None => Deletion::default(),
        };
        // An object that another Backup records as well must stay.
        keys.extend(own.clone().filter(|key| self.references.get(key) == Some(&1)));
        let what = match &keys[..] {
            [] if unfinished.is_none() => "the Backup alone".to_owned(),
            [key] => format!("the Backup and {key}"),
            _ => "the Backup and its data".to_owned(),
        };
        if is_dry_run {
            let cause = Reason::WouldExpire.because(format!("retention would delete {what}"));
            cx.report(&BACKUPS, object, &cause);
            return Ok(());
        }
        cx.write_all(writes).await?;
        unfinished.map_or(Ok(()), Err)?;

        let (info, mut children) = (driver.info(), Vec::new());
        // A batch Job is deleted with its BackupJob.
        if info.uses_operator() && info.children_in.is_none() {
            let (namespace, selector) = info.children_of(&backup.namespace, &backup.name);
            children = cx.api.list(info.children, namespace, &selector).await?;
        }
        let access =
            (!keys.is_empty()).then(|| data.bucket.access()).transpose().map_err(Stop::Fail)?;
        match Catalogue::open(cx.platform, &backup.namespace).await {
            Ok(Some(all)) => {
                cx.change_bucket("delete", &catalogue::key(backup), all.remove(backup)).await?;
            }
            // It can then have no entry.
            Ok(None) | Err(Stop::Fail(_)) => {}
            Err(other) => return Err(other),
        }
        if let Some(access) = access {
            cx.change_bucket("delete", &keys[0], access.delete(&keys)).await?;
        }
        let deletions =
            children.iter().map(|child| delete(info.children, child, "its Backup has expired"));
        cx.try_write(deletions).await?;
        cx.write(&delete(&BACKUPS, object, "it has expired")).await?;
        cx.report(
            &BACKUPS,
            object,
            &Reason::Expired.because(format!("retention has deleted {what}")),
        );
        self.deleted.insert(backup.name.to_string());
        if let Some(count) = own.and_then(|key| self.references.get_mut(&key)) {
            *count -= 1;
        }
        Ok(())
    }

    /// A pass can be long, and a hold or a restore may have come since it began.
    async fn is_wanted_after_all(&self, Stored { object, backup, .. }: &Stored) -> Result<bool> {
        let api = self.cx.api;
        let now = api.get(&BACKUPS, &backup.namespace, &backup.name).await?.unwrap_or_default();
        let restores = api.list(&RESTORE_JOBS, &backup.namespace, "").await?;
        let mut running = restores.iter().filter(|job| !is_final(job));
        Ok(now.metadata.resource_version != object.metadata.resource_version
            || DRILL.open(object).is_some()
            || running.any(|job| job.text("/spec/backupRef/name") == Some(&backup.name)))
    }
}

fn only_object(location: Option<Location>) -> Option<String> {
    location.filter(Location::is_one_object).map(|location| location.key.as_str().to_owned())
}
