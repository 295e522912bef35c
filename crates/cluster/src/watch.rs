//! Watches that reduce each object as it is parsed, survive relists and say when they are blind.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::fmt::Debug;
use std::time::Duration;

use futures::FutureExt;
use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use prometheus_client::metrics::gauge::Gauge;
use serde::Deserialize;

use crate::health::Check;
use crate::{ApiError, Backoff, Gauges, Health, Key, Metrics, Object, with_causes};

/// A page is held as text while it is parsed, so this bounds the memory that a list takes.
const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(75);
const BATCH: usize = 256;
const PULSE: Duration = Duration::from_secs(2);
const PULSE_DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(5) };
/// How many 404s in a row it takes to believe that a kind has gone with objects still in it.
const DOUBTED_404S: u32 = 4;

/// What a cache keeps of an object. A type that can meet malformed objects holds the error.
pub trait Reduce: Clone + Debug + Send + Sync + 'static {
    fn reduce(object: Object) -> Self;
}

#[derive(Debug, PartialEq)]
pub enum Change<T> {
    Applied(Key, T),
    Deleted(Key),
    /// The changes so far add up to what the cluster holds.
    Synced,
    /// Until the next `Synced`, the cache may be behind: an object that it lacks may exist.
    Lost,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Applied(key, value) => Change::Applied(key, convert(value)),
            Self::Deleted(key) => Change::Deleted(key),
            Self::Synced => Change::Synced,
            Self::Lost => Change::Lost,
        }
    }

    /// The key of the object that it is to, and that object unless it is gone.
    pub fn object(self) -> Option<(Key, Option<T>)> {
        self.unpack(&mut false)
    }

    /// Like [`Self::object`]. What it says about the watch goes into `is_current`.
    pub fn unpack(self, is_current: &mut bool) -> Option<(Key, Option<T>)> {
        match self {
            Self::Applied(key, value) => return Some((key, Some(value))),
            Self::Deleted(key) => return Some((key, None)),
            Self::Synced => *is_current = true,
            Self::Lost => *is_current = false,
        }
        None
    }
}

/// A batch of what a stream has ready, so that changes which came together are decided together.
pub fn arrived<S: Stream + Unpin>(stream: &mut S) -> impl Iterator<Item = S::Item> {
    std::iter::from_fn(|| stream.next().now_or_never()?).take(BATCH)
}

/// How much the operator's readiness depends on a watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Required,
    /// A kind whose CRD is not installed counts as having no objects, until it appears.
    IfInstalled,
    /// Like `IfInstalled`, and readiness does not wait for it: the controller reports what it lacks.
    BestEffort,
}

pub struct WatchSpec {
    pub resource: &'static ApiResource,
    pub need: Need,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl WatchSpec {
    /// Every object of a kind, in all namespaces.
    pub fn all(resource: &'static ApiResource, need: Need) -> Self {
        Self { resource, need, label_selector: None, field_selector: None }
    }
}

#[derive(Clone)]
pub struct Watcher {
    client: Client,
    health: Health,
    up: Gauges<2>,
}

impl Watcher {
    pub(crate) fn new(client: Client, health: Health, metrics: &Metrics) -> Self {
        let up = metrics.labelled(
            "watch_up",
            ["part", "resource"],
            "Whether a part's view of a resource is current",
        );
        Self { client, health, up }
    }

    /// Says again and again whether the API server answers at all. A watch that has been cut off
    /// without a reset looks idle for minutes.
    pub fn pulse(&self) -> BoxStream<'static, bool> {
        let beat = async |client: Client| {
            tokio::time::sleep(PULSE).await;
            let answer = tokio::time::timeout(PULSE_DEADLINE, client.apiserver_version()).await;
            Some((
                matches!(answer, Ok(Ok(_) | Err(kube::Error::Api(_) | kube::Error::SerdeError(_)))),
                client,
            ))
        };
        stream::unfold(self.client.clone(), beat).boxed()
    }

    /// An endless stream of changes, for the named part. It retries by itself.
    pub fn watch<T: Reduce>(
        &self,
        part: &'static str,
        spec: WatchSpec,
    ) -> BoxStream<'static, Change<T>> {
        let plural = spec.resource.plural.as_str();
        let watch = Watch {
            api: Api::all_with(self.client.clone(), spec.resource),
            check: (spec.need != Need::BestEffort).then(|| self.health.check(plural)),
            up: self.up.of([part, plural]),
            spec,
            events: None,
            keys: Keys::default(),
            ready: VecDeque::new(),
            state: State::Starting,
            failures: 0,
            not_found: 0,
        };
        stream::unfold(watch, async |mut watch| Some((watch.next().await, watch))).boxed()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Current,
    NotInstalled,
    Failing,
}

struct Watch<T> {
    api: Api<Reduced<T>>,
    spec: WatchSpec,
    check: Option<Check>,
    up: Gauge,
    events: Option<BoxStream<'static, watcher::Result<Event<Reduced<T>>>>>,
    keys: Keys,
    ready: VecDeque<Change<T>>,
    state: State,
    failures: u32,
    not_found: u32,
}

impl<T: Reduce> Watch<T> {
    async fn next(&mut self) -> Change<T> {
        loop {
            if let Some(change) = self.ready.pop_front() {
                return change;
            }
            match self.next_event().await {
                Ok(event) => self.on_event(event),
                Err(error) => self.on_error(&error),
            }
        }
    }

    async fn next_event(&mut self) -> Result<Event<Reduced<T>>, ApiError> {
        if self.events.is_none() && self.failures > 0 {
            tokio::time::sleep(RETRY.after(self.failures)).await;
        }
        let events = self.events.get_or_insert_with(|| {
            let config = watcher::Config {
                label_selector: self.spec.label_selector.clone(),
                field_selector: self.spec.field_selector.clone(),
                page_size: Some(PAGE_SIZE),
                ..watcher::Config::default()
            };
            watcher::watcher(self.api.clone(), config).boxed()
        });
        // kube puts a deadline on a silent watch, but none on a list.
        let event = if self.keys.listed.is_some() {
            tokio::time::timeout(PAGE_DEADLINE, events.next()).await.ok().flatten()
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

    fn on_event(&mut self, event: Event<Reduced<T>>) {
        match event {
            Event::Init => self.keys.begin_list(),
            Event::InitApply(object) => {
                self.keys.insert(&object.key);
                self.ready.push_back(Change::Applied(object.key, object.value));
            }
            Event::InitDone => {
                self.not_found = 0;
                self.ready.extend(self.keys.end_list().map(Change::Deleted));
                self.ready.push_back(Change::Synced);
                if self.enter(State::Current, None) {
                    let (resource, objects) = (&self.spec.resource.plural, self.keys.known.len());
                    tracing::info!(resource, objects, "watching");
                }
            }
            Event::Apply(object) => {
                // Only now: a role may allow the list and refuse the watch.
                self.failures = 0;
                self.keys.insert(&object.key);
                self.ready.push_back(Change::Applied(object.key, object.value));
            }
            Event::Delete(object) => {
                self.keys.known.remove(&object.key);
                self.ready.push_back(Change::Deleted(object.key));
            }
        }
    }

    fn on_error(&mut self, error: &ApiError) {
        // kube would resume in silence. A new list is what proves that the watch is back.
        self.events = None;
        self.failures = self.failures.saturating_add(1);
        self.not_found = if error.is_not_found() { self.not_found.saturating_add(1) } else { 0 };
        let resource = self.spec.resource.plural.as_str();

        let gone =
            error.is_not_found() && (self.keys.known.is_empty() || self.not_found >= DOUBTED_404S);
        if gone && self.spec.need != Need::Required {
            if self.enter(State::NotInstalled, None) {
                tracing::info!(resource, "the CRD is not installed; it is picked up if it appears");
                self.ready.extend(self.keys.known.drain().map(Change::Deleted));
                self.ready.push_back(Change::Synced);
            }
            return;
        }

        let problem = match error.code {
            Some(404) => "the CRD is not installed (`tenantry crds` prints it)",
            Some(401 | 403) => "not allowed to list and watch",
            Some(410) => "listing again",
            _ => "the API server does not answer",
        };
        if self.enter(State::Failing, Some(problem)) {
            self.ready.push_back(Change::Lost);
            if error.code == Some(410) {
                tracing::info!(resource, "the watch has expired: {problem}");
            } else {
                tracing::warn!(resource, %error, "cannot watch: {problem}");
            }
        }
    }

    /// Returns whether the state changed.
    fn enter(&mut self, state: State, problem: Option<&'static str>) -> bool {
        self.up.set(problem.is_none().into());
        if let Some(check) = &self.check {
            check.set(problem);
        }
        std::mem::replace(&mut self.state, state) != state
    }
}

/// The keys that the consumer has been given, to turn what a relist lacks into deletions.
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

/// What kube's watcher carries: the reduced object, and the version that it resumes from.
#[derive(Clone, Debug)]
struct Reduced<T> {
    key: Key,
    value: T,
    version_only: ObjectMeta,
}

impl<'de, T: Reduce> Deserialize<'de> for Reduced<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Object::deserialize(deserializer)?;
        let resource_version = Some(object.metadata.resource_version.clone());
        Ok(Self {
            key: object.metadata.key(),
            version_only: ObjectMeta { resource_version, ..ObjectMeta::default() },
            value: T::reduce(object),
        })
    }
}

impl<T> Resource for Reduced<T> {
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
