//! What one reconcile is given: the time, and its ways to read, write and report.

use std::cell::RefCell;
use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::json;
use tenantry_controller::{Context, Event, Object, Retry, Subject, Write};

use super::key_state::KeyState;
use super::slots::Slots;
use crate::api::kinds::APPLICATION_GROUP;
use crate::api::writes::patch;
use crate::api::{Cause, Reader, Result, Stop, WriteError};
use crate::storage::{ChecksumRead, Platform};

const COZYSTACK_FINALIZERS: [&str; 2] =
    ["backups.cozystack.io/cleanup", "backups.cozystack.io/cleanup-velero"];

/// When to reconcile again if nothing changes.
pub(super) type Requeue = Option<Duration>;

pub(super) struct Reconciler<'a> {
    pub api: Reader<'a>,
    pub platform: Platform<'a>,
    pub context: &'a Context,
    pub key_state: &'a KeyState,
    pub slots: &'a RefCell<Slots>,
    /// In whole seconds, as the API server stores times.
    pub now: Timestamp,
    /// Kept for the next reconcile of the same task.
    pub checksum_read: ChecksumRead,
}

impl Reconciler<'_> {
    pub(super) async fn write(&self, write: &Write) -> Result<()> {
        self.send(write, false).await
    }

    /// In order. One that fails stops the rest.
    pub(super) async fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        for write in writes {
            self.write(&write).await?;
        }
        Ok(())
    }

    /// For cleaning up: a write that the API server refuses, or whose object is gone, is no error.
    pub(super) async fn try_write(&self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        for write in writes {
            self.send(&write, true).await?;
        }
        Ok(())
    }

    async fn send(&self, write: &Write, is_optional: bool) -> Result<()> {
        // A field that a CRD would prune is a backup that silently lacks it. Only a chart's values
        // may be dropped, since each version of a chart knows others.
        let sent = if write.resource.group == APPLICATION_GROUP {
            self.context.writer.send(write).await
        } else {
            self.context.writer.send_strictly(write).await
        };
        match sent {
            Err(error) if is_optional && (error.retry == Retry::Later || error.is_not_found()) => {
                Ok(())
            }
            sent => sent.map_err(|error| Stop::Write(WriteError::new(write, &error))),
        }
    }

    /// Writes or deletes an object in the bucket, unless this is a dry run or the Lease is lost.
    pub(super) async fn change_bucket(
        &self,
        verb: &str,
        key: &str,
        request: impl Future<Output = Result<(), Cause>>,
    ) -> Result<()> {
        if self.context.writer.is_dry_run() {
            tracing::info!(key, "dry run: would {verb}");
            return Ok(());
        }
        // The part's own fence is checked only between polls, and this cannot be undone.
        self.context.fence.guard(request).await.map_err(|cause| {
            Stop::Write(WriteError { cause, retry: Retry::Later, is_invalid: false })
        })?;
        tracing::debug!(verb, key, "changed the bucket");
        Ok(())
    }

    /// Sends an Event.
    pub(super) fn report(&self, kind: &'static ApiResource, object: &Object, cause: &Cause) {
        let (key, uid) = (object.metadata.key(), object.metadata.uid.clone());
        self.report_on(Subject { resource: kind, key, uid }, cause);
    }

    pub(super) fn report_on(&self, subject: Subject, cause: &Cause) {
        self.context.events.report(Event::new(subject, &cause.reason, &*cause.message));
    }

    /// For an object that is being deleted. Cozystack's controller is stopped, and never would.
    pub(super) async fn remove_finalizers(
        &self,
        kind: &'static ApiResource,
        object: &Object,
    ) -> Result<()> {
        let mut kept = object.metadata.finalizers.clone();
        kept.retain(|finalizer| !COZYSTACK_FINALIZERS.contains(&finalizer.as_str()));
        let is_changed = kept != object.metadata.finalizers;
        let change = json!({"metadata": {"finalizers": kept}});
        self.write_all(is_changed.then(|| patch(kind, object, change, "it is being deleted"))).await
    }
}
