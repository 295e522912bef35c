//! The keys that are valid now, and the store that they lead to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::{Semaphore, watch};

use crate::confine::Scope;
use crate::store::Store;

/// A job may start before the watch has brought the key that was just made for it.
const NEW_KEY_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Tenant {
    pub namespace: String,
    pub access_key: String,
    pub secret_key: SecretString,
    pub scope: Scope,
    /// A permit for each request that it may have under way.
    pub requests: Arc<Semaphore>,
}

#[derive(Default)]
pub(crate) struct Directory {
    /// By access key.
    pub tenants: HashMap<String, Arc<Tenant>>,
    /// `None` while the platform's Secret is missing or unusable.
    pub store: Option<Arc<Store>>,
    /// While a watch is down, a key that is not here may exist.
    pub is_synced: bool,
}

/// The newest directory.
#[derive(Clone)]
pub(crate) struct Current(pub watch::Receiver<Directory>);

impl Current {
    pub(crate) fn tenant(&self, access_key: &str) -> Option<Arc<Tenant>> {
        self.0.borrow().tenants.get(access_key).cloned()
    }

    pub(crate) async fn wait_for_tenant(&self, access_key: &str) -> Option<Arc<Tenant>> {
        let mut changes = self.0.clone();
        let arrival = changes.wait_for(|directory| directory.tenants.contains_key(access_key));
        let directory = tokio::time::timeout(NEW_KEY_WAIT, arrival).await.ok()?.ok()?;
        directory.tenants.get(access_key).cloned()
    }

    pub(crate) fn store(&self) -> Option<Arc<Store>> {
        self.0.borrow().store.clone()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.0.borrow().is_synced
    }
}
