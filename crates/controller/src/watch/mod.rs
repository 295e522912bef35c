//! Watches. Parts that ask for the same objects share one list and one watch request, and each
//! gets the objects reduced to the fields that it reads.

mod shared;
mod spec;
mod subscriber;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::channel::mpsc;
use futures::stream::{BoxStream, FuturesUnordered, StreamExt};
use kube::Client;
use tokio::sync::Notify;

use self::shared::{SharedWatch, Target};
pub use self::spec::{Change, IfServed, Need, Reduce, WatchSpec};
use self::subscriber::Subscriber;
use crate::health::Health;
use crate::metrics::{Gauges, Metrics};
use crate::ping::{self, Ping};

#[derive(Clone)]
pub struct Watcher {
    client: Client,
    health: Health,
    up: Gauges<2>,
    /// Subscriptions that [`Self::run`] has not taken yet.
    pending: Arc<Mutex<Vec<(Target, Subscriber)>>>,
    subscribed: Arc<Notify>,
}

impl Watcher {
    pub(crate) fn new(client: Client, health: Health, metrics: &Metrics) -> Self {
        let up = metrics.labelled(
            "watch_up",
            ["part", "resource"],
            "Whether a part's view of a resource is current",
        );
        Self { client, health, up, pending: Arc::default(), subscribed: Arc::default() }
    }

    /// A watcher that shares no watch with this one, for a part that also runs on a standby,
    /// where the shared watches are paused. That part calls [`Self::run`] itself.
    pub fn separate(&self) -> Self {
        Self { pending: Arc::default(), subscribed: Arc::default(), ..self.clone() }
    }

    /// An endless stream of changes, for the named part. It retries by itself.
    pub fn watch<T: Reduce>(
        &self,
        part: &'static str,
        spec: WatchSpec,
    ) -> BoxStream<'static, Change<T>> {
        let as_empty = |seen| match seen {
            IfServed::Change(change) => change,
            IfServed::NotServed => Change::Synced,
        };
        self.watch_if_served(part, spec).map(as_empty).boxed()
    }

    /// For a part to which a kind that is not served differs from one without objects.
    pub fn watch_if_served<T: Reduce>(
        &self,
        part: &'static str,
        spec: WatchSpec,
    ) -> BoxStream<'static, IfServed<T>> {
        let WatchSpec { resource, need, label_selector, field_selector } = spec;
        let plural = resource.plural.as_str();
        let readiness = (need != Need::BestEffort).then(|| self.health.check(plural));
        let (subscriber, changes) = Subscriber::new(need, readiness, self.up.of([part, plural]));
        self.pending().push((Target { resource, label_selector, field_selector }, subscriber));
        self.subscribed.notify_one();
        changes.boxed()
    }

    pub fn pings(&self) -> BoxStream<'static, Ping> {
        ping::pings(self.client.clone())
    }

    /// Runs one watch for each kind and selector that a part has subscribed to.
    pub async fn run(&self) -> Infallible {
        let mut by_target = HashMap::new();
        let mut watches = FuturesUnordered::new();
        loop {
            for (target, subscriber) in std::mem::take(&mut *self.pending()) {
                let subscribers = by_target.entry(target).or_insert_with_key(|target| {
                    let (sender, subscribers) = mpsc::unbounded();
                    watches.push(SharedWatch::new(&self.client, target.clone()).run(subscribers));
                    sender
                });
                // The receiver is in `watches`, and a watch never ends.
                let _ = subscribers.unbounded_send(subscriber);
            }
            tokio::select! {
                () = self.subscribed.notified() => {}
                Some(never) = watches.next() => return never,
            }
        }
    }

    fn pending(&self) -> MutexGuard<'_, Vec<(Target, Subscriber)>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
