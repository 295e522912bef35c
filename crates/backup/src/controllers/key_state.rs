//! What is kept in memory about the tenants' credentials: a lock for each namespace, and what the
//! administrator must see to.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tenantry_controller::{Metrics, Series};
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(super) struct KeyState {
    locks: RefCell<HashMap<String, Arc<Mutex<()>>>>,
    /// The fingerprint of the platform's key that `exposed` is about.
    platform_key: RefCell<String>,
    pub exposed: Flagged,
    pub earlier_tenant: Flagged,
}

/// A gauge that is 1 for some namespaces, and absent for the others.
pub(super) struct Flagged(RefCell<(BTreeSet<String>, Series<1>)>);

impl Flagged {
    fn new(metrics: &Metrics, name: &'static str, help: &str) -> Self {
        Self(RefCell::new((BTreeSet::new(), metrics.series(name, ["tenant"], help))))
    }

    /// Returns whether that has changed it.
    pub(super) fn set(&self, namespace: &str, is_flagged: bool) -> bool {
        let (flagged, gauge) = &mut *self.0.borrow_mut();
        let has_changed = if is_flagged {
            flagged.insert(namespace.to_owned())
        } else {
            flagged.remove(namespace)
        };
        if has_changed {
            gauge.show(flagged.iter().map(|namespace| ([namespace.clone()], 1)));
        }
        has_changed
    }
}

impl KeyState {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            locks: RefCell::default(),
            platform_key: RefCell::default(),
            exposed: Flagged::new(
                metrics,
                "backup_platform_key_exposed",
                "1 if the platform's current key has been found in a tenant's namespace",
            ),
            earlier_tenant: Flagged::new(
                metrics,
                "backup_earlier_tenant",
                "1 while a namespace's prefix or own source belongs to an earlier one of its name",
            ),
        }
    }

    /// Without it, two jobs of a new tenant would each make a key.
    pub(super) async fn lock(&self, namespace: &str) -> OwnedMutexGuard<()> {
        self.locks.borrow_mut().retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = Arc::clone(self.locks.borrow_mut().entry(namespace.to_owned()).or_default());
        lock.lock_owned().await
    }

    /// A rotation ends every exposure.
    pub(super) fn note_platform_key(&self, fingerprint: &str) {
        if self.platform_key.replace(fingerprint.to_owned()) != fingerprint {
            let (flagged, gauge) = &mut *self.exposed.0.borrow_mut();
            flagged.clear();
            gauge.show([]);
        }
    }
}
