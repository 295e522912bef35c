//! Keeps the directory current from the namespaces and the gateway's Secrets.
//!
//! While a watch is down, what it last said still holds: no key ends for that.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tenantry_controller::kinds::{NAMESPACES, SECRETS};
use tenantry_controller::{Change, Context, Key, Need, Object, Reduce, WatchSpec, Watcher, every};
use tokio::sync::{Semaphore, watch};

use crate::config::StoreOptions;
use crate::confine::Scope;
use crate::directory::{Directory, Tenant};
use crate::keys::{self, KeyError, TenantKey};
use crate::metrics::GatewayMetrics;
use crate::store::Store;

pub(crate) const PART: &str = "gateway";
const MAX_BATCH: usize = 1024;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);

/// A namespace's UID, unless it is being deleted.
struct LiveUid(Option<Arc<str>>);

impl Reduce for LiveUid {
    fn reduce(namespace: Object) -> Self {
        Self(namespace.metadata.deletion_timestamp.is_none().then_some(namespace.metadata.uid))
    }
}

struct Secret(Object);

impl Reduce for Secret {
    fn reduce(secret: Object) -> Self {
        Self(secret)
    }
}

enum Input {
    Namespace(Change<LiveUid>),
    /// From the watch on the Secret of this name.
    Secret(Key, Box<Change<Secret>>),
}

pub(crate) struct Cache {
    options: StoreOptions,
    tenant_requests: usize,
    metrics: GatewayMetrics,
    namespaces: HashMap<Arc<str>, Arc<str>>,
    are_namespaces_synced: bool,
    /// Each watched Secret if it exists, and whether its watch is up.
    secrets: HashMap<Key, (Option<Object>, bool)>,
    keys: BTreeMap<String, Result<TenantKey, KeyError>>,
    /// `None` when a Secret that it is made from has changed.
    store: Option<Result<Arc<Store>, String>>,
    /// By namespace. They outlast a change of keys, as the requests under way do.
    limits: HashMap<String, Arc<Semaphore>>,
}

impl Cache {
    pub(crate) fn new(
        options: StoreOptions,
        tenant_requests: usize,
        metrics: GatewayMetrics,
    ) -> Self {
        let names = [options.credentials.clone(), keys::secret(&options.credentials)];
        let names = names.into_iter().chain(options.ca_secret.clone());
        Self {
            secrets: names.map(|name| (name, (None, false))).collect(),
            options,
            tenant_requests,
            metrics,
            namespaces: HashMap::new(),
            are_namespaces_synced: false,
            keys: BTreeMap::new(),
            store: None,
            limits: HashMap::new(),
        }
    }

    /// Counts as ready from the first full view on, so that an outage of the API server does not
    /// take every replica out of the Service.
    pub(crate) fn run(
        mut self,
        context: &Context,
        directory: watch::Sender<Directory>,
    ) -> impl Future<Output = Infallible> + use<> {
        let (readiness, heartbeat) = (context.health.check(PART), context.health.heartbeat(PART));
        let watcher = context.watcher.separate();
        let mut batches = self.subscribe(&watcher).ready_chunks(MAX_BATCH);
        async move {
            let (mut watching, mut ticks) = (pin!(watcher.run()), pin!(every(HEARTBEAT_PERIOD)));
            let mut has_listed = false;
            loop {
                tokio::select! {
                    never = &mut watching => return never,
                    _ = ticks.next() => heartbeat.beat(),
                    Some(batch) = batches.next() => {
                        for input in batch {
                            self.observe(input);
                        }
                        has_listed |= self.is_synced();
                        if has_listed {
                            directory.send_replace(self.directory());
                            readiness.set(None);
                        }
                    }
                }
            }
        }
    }

    fn subscribe(&self, watcher: &Watcher) -> BoxStream<'static, Input> {
        let namespaces = watcher.watch(PART, WatchSpec::all(&NAMESPACES, Need::BestEffort));
        // By name, so that a role with `resourceNames` allows it.
        let secrets = self.secrets.keys().cloned().map(|name| {
            let selector =
                format!("metadata.namespace={},metadata.name={}", name.namespace, name.name);
            let spec = WatchSpec {
                field_selector: Some(selector),
                ..WatchSpec::all(&SECRETS, Need::BestEffort)
            };
            let changes = watcher.watch(PART, spec);
            changes.map(move |change| Input::Secret(name.clone(), change.into())).boxed()
        });
        stream::select_all(secrets.chain([namespaces.map(Input::Namespace).boxed()])).boxed()
    }

    fn observe(&mut self, input: Input) {
        match input {
            Input::Namespace(change) => match change.unpack(&mut self.are_namespaces_synced) {
                Some((key, Some(LiveUid(Some(uid))))) => {
                    self.namespaces.insert(key.name, uid);
                }
                Some((key, _)) => drop(self.namespaces.remove(&key.name)),
                None => {}
            },
            Input::Secret(name, change) => {
                let (cached, is_synced) = self.secrets.entry(name.clone()).or_default();
                let Some((_, secret)) = change.unpack(is_synced) else { return };
                let secret = secret.map(|Secret(secret)| secret);
                if name == keys::secret(&self.options.credentials) {
                    self.set_keys(secret.as_ref().map(TenantKey::read_all).unwrap_or_default());
                } else {
                    *cached = secret;
                    self.store = None;
                }
            }
        }
    }

    fn set_keys(&mut self, keys: BTreeMap<String, Result<TenantKey, KeyError>>) {
        for (namespace, key) in &keys {
            let before = self.keys.get(namespace).and_then(|key| key.as_ref().err());
            if let Some(error) = key.as_ref().err().filter(|&error| Some(error) != before) {
                tracing::warn!(secret = keys::SECRET_NAME, namespace, %error, "cannot use a key");
            }
        }
        self.keys = keys;
    }

    fn is_synced(&self) -> bool {
        self.are_namespaces_synced && self.secrets.values().all(|&(_, is_synced)| is_synced)
    }

    fn directory(&mut self) -> Directory {
        let store = self.store.get_or_insert_with(|| {
            let store = Store::new(&self.options, |name| self.secrets.get(name)?.0.as_ref());
            match &store {
                Ok(store) => {
                    tracing::info!(endpoint = %store.endpoint, "the gateway forwards to the store");
                }
                Err(problem) => tracing::error!("the gateway cannot forward requests: {problem}"),
            }
            store.map(Arc::new)
        });
        let store = store.clone().ok();
        let bucket = store.as_ref().and_then(|store| store.bucket.as_deref());

        let is_live = |key: &&TenantKey| {
            self.namespaces.get(&*key.namespace).is_some_and(|uid| **uid == key.namespace_uid)
        };
        let mut earlier = std::mem::take(&mut self.limits);
        let mut tenants = HashMap::new();
        for key in self.keys.values().flatten().filter(is_live) {
            let requests = earlier.remove(&key.namespace).unwrap_or_else(|| {
                self.metrics.add_tenant(&key.namespace);
                Arc::new(Semaphore::new(self.tenant_requests))
            });
            self.limits.insert(key.namespace.clone(), requests.clone());
            let tenant = Tenant {
                namespace: key.namespace.clone(),
                access_key: key.access_key.clone(),
                secret_key: key.secret_key.clone(),
                scope: Scope::new(&key.namespace, &key.access, bucket),
                requests,
            };
            tenants.insert(key.access_key.clone(), Arc::new(tenant));
        }
        for namespace in earlier.keys() {
            self.metrics.remove_tenant(namespace);
        }
        let unusable = self.keys.values().filter(|key| key.is_err()).count();
        self.metrics.set_state(store.is_some(), tenants.len(), unusable);
        Directory { tenants, store, is_synced: self.is_synced() }
    }
}
