//! One list and watch on the API server, on top of kube's watcher.
//!
//! After any failure it tells its subscribers, and lists again. What the new list lacks becomes a
//! deletion.

use std::borrow::Cow;
use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{BoxStream, StreamExt};
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tenantry_net::with_causes;

use super::spec::Change;
use super::subscriber::{Status, Subscriber};
use crate::backoff::Backoff;
use crate::discovery::is_absent;
use crate::error::ApiError;
use crate::object::{Key, Object};

/// A page is parsed whole before it is reduced, so this bounds the memory that a list takes.
const PAGE_SIZE: u32 = 100;
const PAGE_TIMEOUT: Duration = Duration::from_secs(75);
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(5) };
/// How many 404s in a row it takes to believe that a kind was removed while it still had objects.
const NOT_FOUND_THRESHOLD: u32 = 4;
const RELISTING: &str = "listing again";

/// Subscribers with the same target share a watch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub resource: &'static ApiResource,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

pub(super) struct SharedWatch {
    api: Api<Watched>,
    target: Target,
    subscribers: Vec<Subscriber>,
    /// `None` when the next step is a new list.
    events: Option<BoxStream<'static, watcher::Result<Event<Watched>>>>,
    keys: Keys,
    status: Option<Status>,
    failures: u32,
    not_found: u32,
}

impl SharedWatch {
    pub(super) fn new(client: &Client, target: Target) -> Self {
        Self {
            api: Api::all_with(client.clone(), target.resource),
            target,
            subscribers: Vec::new(),
            events: None,
            keys: Keys::default(),
            status: None,
            failures: 0,
            not_found: 0,
        }
    }

    pub(super) async fn run(
        mut self,
        mut joining: mpsc::UnboundedReceiver<Subscriber>,
    ) -> Infallible {
        loop {
            tokio::select! {
                biased;
                Some(subscriber) = joining.next() => self.add(subscriber),
                event = self.next_event() => match event {
                    Ok(event) => self.on_event(event),
                    Err(error) => {
                        let client = self.api.clone().into_client();
                        self.on_error(&error, is_absent(&client, self.target.resource, &error).await);
                    }
                },
            }
        }
    }

    /// Whole objects are not kept, so a subscriber that comes late needs a new list.
    fn add(&mut self, mut subscriber: Subscriber) {
        self.events = None;
        if self.status == Some(Status::Synced) {
            self.set_status(Status::Failing(RELISTING));
        }
        if let Some(status) = self.status {
            subscriber.set_status(status);
        }
        self.subscribers.push(subscriber);
    }

    async fn next_event(&mut self) -> Result<Event<Watched>, ApiError> {
        if self.events.is_none() && self.failures > 0 {
            tokio::time::sleep(RETRY.after(self.failures)).await;
        }
        let events = self.events.get_or_insert_with(|| {
            let config = watcher::Config {
                label_selector: self.target.label_selector.clone(),
                field_selector: self.target.field_selector.clone(),
                page_size: Some(PAGE_SIZE),
                ..watcher::Config::default()
            };
            watcher::watcher(self.api.clone(), config).boxed()
        });
        // kube puts a timeout on a silent watch, but none on a list.
        let event = if self.keys.listed.is_some() {
            tokio::time::timeout(PAGE_TIMEOUT, events.next()).await.ok().flatten()
        } else {
            events.next().await
        };
        event.ok_or_else(ApiError::timed_out)?.map_err(|error| match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => (&*status).into(),
            other @ watcher::Error::NoResourceVersion => {
                (&kube::core::Status::failure(&with_causes(&other), "")).into()
            }
        })
    }

    fn on_event(&mut self, event: Event<Watched>) {
        match event {
            Event::Init => self.keys.begin_list(),
            Event::InitApply(watched) => self.apply(watched.object),
            Event::InitDone => {
                self.not_found = 0;
                for key in self.keys.end_list().collect::<Vec<_>>() {
                    self.broadcast(Change::Deleted(key));
                }
                self.set_status(Status::Synced);
                let (resource, objects) = (&self.target.resource.plural, self.keys.known.len());
                tracing::info!(resource, objects, "watching");
            }
            Event::Apply(watched) => {
                // Not after the list: a role may allow the list and refuse the watch.
                self.failures = 0;
                self.apply(watched.object);
            }
            Event::Delete(watched) => {
                let key = watched.object.metadata.key();
                self.keys.known.remove(&key);
                self.broadcast(Change::Deleted(key));
            }
        }
    }

    fn apply(&mut self, object: Object) {
        let key = object.metadata.key();
        self.keys.insert(&key);
        self.broadcast(Change::Applied(key, object));
    }

    fn broadcast(&self, change: Change<Object>) {
        let copies = std::iter::repeat_n(change, self.subscribers.len());
        self.subscribers.iter().zip(copies).for_each(|(subscriber, copy)| subscriber.send(copy));
    }

    fn on_error(&mut self, error: &ApiError, is_absent: bool) {
        // kube would resume silently. Only a new list proves that the watch is back.
        self.events = None;
        self.failures = self.failures.saturating_add(1);
        self.not_found = if is_absent { self.not_found.saturating_add(1) } else { 0 };

        let status = match error.code {
            _ if is_absent
                && (self.keys.known.is_empty() || self.not_found >= NOT_FOUND_THRESHOLD) =>
            {
                for key in std::mem::take(&mut self.keys.known) {
                    self.broadcast(Change::Deleted(key));
                }
                Status::NotInstalled
            }
            _ if is_absent => Status::Failing("the API server no longer serves this kind"),
            Some(401 | 403) => Status::Failing("not allowed to list and watch"),
            Some(410) => Status::Failing(RELISTING),
            Some(429) => Status::Failing("the API server is throttling requests"),
            _ => Status::Failing("the API server does not answer"),
        };
        if self.status == Some(status) {
            return;
        }
        self.set_status(status);
        let resource = self.target.resource.plural.as_str();
        match self.subscribers.iter().find_map(|subscriber| subscriber.problem(status)) {
            None => {
                tracing::info!(resource, "the CRD is not installed; it is picked up if it appears");
            }
            Some(RELISTING) => tracing::info!(resource, "the watch has expired: {RELISTING}"),
            Some(problem) => tracing::warn!(resource, %error, "cannot watch: {problem}"),
        }
    }

    fn set_status(&mut self, status: Status) {
        self.status = Some(status);
        self.subscribers.iter_mut().for_each(|subscriber| subscriber.set_status(status));
    }
}

/// The keys that the subscribers have been given, to turn what a relist lacks into deletions.
#[derive(Default)]
struct Keys {
    known: HashSet<Key>,
    /// Those seen by the list that is under way.
    listed: Option<HashSet<Key>>,
}

impl Keys {
    fn begin_list(&mut self) {
        self.listed = Some(HashSet::new());
    }

    fn insert(&mut self, key: &Key) {
        self.known.insert(key.clone());
        if let Some(listed) = &mut self.listed {
            listed.insert(key.clone());
        }
    }

    fn end_list(&mut self) -> impl Iterator<Item = Key> {
        let listed = self.listed.take().unwrap_or_default();
        self.known.extract_if(move |key| !listed.contains(key))
    }
}

/// An object in the form that kube's watcher needs: it resumes from the version in `meta`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
struct Watched {
    object: Object,
    version_only: ObjectMeta,
}

impl From<Object> for Watched {
    fn from(object: Object) -> Self {
        let resource_version = Some(object.metadata.resource_version.clone());
        Self { object, version_only: ObjectMeta { resource_version, ..ObjectMeta::default() } }
    }
}

impl Resource for Watched {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version_only
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version_only
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relist_deletes_what_it_lacks_even_after_a_broken_one() {
        let [a, b, c] = ["a", "b", "c"].map(|name| Key::new("ns", name));
        let mut keys = Keys::default();
        keys.insert(&a);
        keys.insert(&b);
        keys.begin_list();
        keys.insert(&c);
        keys.begin_list();
        keys.insert(&a);
        assert_eq!(keys.end_list().collect::<HashSet<_>>(), HashSet::from([b, c]));
        assert_eq!(keys.known, HashSet::from([a]));
    }
}
