//! How much each tenant keeps in the platform's bucket, for the ledger. The bucket is listed:
//! a Backup's own size says nothing of archived logs, or of data whose Backup has been deleted.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{BackupSize, BackupSizes};

use super::reconciler::{Reconciler, Requeue};
use crate::api::{Reason, Result, Stop};
use crate::storage::owner::{Owner, Ownership};
use crate::storage::source::Source;
use crate::storage::{Access, ownership};

/// A large bucket is listed for at most one part in this many of the time.
const IDLE_FACTOR: u32 = 20;
const DEADLINE: Duration = Duration::from_hours(1);

/// Where sizes are sent, and how often.
pub struct SizeReports {
    sender: mpsc::UnboundedSender<BackupSizes>,
    interval: Duration,
    /// The UIDs of the namespaces that the bucket records as owners.
    owners: RefCell<HashSet<Arc<str>>>,
}

impl SizeReports {
    pub fn new(interval: Duration) -> (Self, mpsc::UnboundedReceiver<BackupSizes>) {
        let (sender, receiver) = mpsc::unbounded();
        (Self { sender, interval, owners: RefCell::default() }, receiver)
    }

    pub(super) async fn reconcile(&self, cx: &Reconciler<'_>) -> Requeue {
        let started = Instant::now();
        let sizes = tokio::time::timeout(DEADLINE, self.measure(cx)).await;
        let sizes =
            sizes.unwrap_or_else(|_| Err(Reason::StoreUnreachable.wait("the listing did not end")));
        let pause = if sizes.is_ok() { started.elapsed() * IDLE_FACTOR } else { Duration::ZERO };
        let sizes = sizes.map_err(|stop| {
            tracing::warn!("cannot measure backup storage: {}", stop.into_cause().message);
        });
        // Without a ledger, as in a dry run, nobody listens.
        self.sender.unbounded_send(sizes.ok()).ok()?;
        Some(pause.max(self.interval))
    }

    async fn measure(&self, cx: &Reconciler<'_>) -> Result<Vec<BackupSize>> {
        let source = Source::of_platform(cx.platform).await?;
        let access = source.as_ref().and_then(|source| Access::to(source, source.bucket.as_ref()?));
        let access = access.ok_or_else(|| {
            Reason::StoreNotConfigured.wait("the platform's Secret names no endpoint or bucket")
        })?;
        let stored = access.sizes().await.map_err(Stop::Wait)?;
        let (mut sizes, mut owners) = (Vec::new(), HashSet::new());
        for namespace in cx.api.list(&NAMESPACES, "", "").await? {
            let (name, uid) = (&namespace.metadata.name, &namespace.metadata.uid);
            let Some(&bytes) = stored.get(&**name) else { continue };
            let is_known = self.owners.borrow().contains(uid);
            let ownership = if is_known {
                Ownership::Own
            } else {
                ownership::read(&access, name, &Owner::of(cx.api, &namespace).await?)
                    .await
                    .map_err(Stop::Wait)?
            };
            owners.extend((ownership == Ownership::Own).then(|| uid.clone()));
            // What an earlier namespace of the name has left is not this one's to pay for.
            if matches!(ownership, Ownership::Own | Ownership::Unrecorded) {
                sizes.push(BackupSize {
                    namespace: name.clone(),
                    namespace_uid: uid.clone(),
                    bytes,
                });
            }
        }
        self.owners.replace(owners);
        Ok(sizes)
    }
}
