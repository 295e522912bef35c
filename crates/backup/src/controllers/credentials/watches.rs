//! The changes that make a namespace's key due, besides those to its copy and to the sources.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll, StreamExt, select_all};
use jiff::Timestamp;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{Change, Key, Need, Object, Reduce, WatchSpec, Watcher, names};
use tenantry_gateway::keys;

use crate::api::fields::{Fields, elapsed};
use crate::api::kinds::SECRETS;
use crate::controllers::task::{PART, Task};
use crate::drivers::archiving;
use crate::settings::Settings;
use crate::storage::own_source;

/// An older namespace's prefix is looked up only when it needs a key, so a start costs no request
/// to the bucket for each namespace in the cluster.
const MAX_AGE_OF_NEW: Duration = Duration::from_hours(1);

pub(crate) enum Input {
    Namespace(Change<Created>),
    Keys(Change<Entries>),
    OwnSource(Change<SourceOf>),
    ObjectStore(Change<Created>),
}

pub(crate) struct Created(Option<Timestamp>);

impl Reduce for Created {
    fn reduce(object: Object) -> Self {
        Self(object.metadata.creation_timestamp)
    }
}

/// A hash of each namespace's entry in the Secret of keys.
#[derive(Default)]
pub(crate) struct Entries(BTreeMap<Arc<str>, String>);

impl Reduce for Entries {
    fn reduce(secret: Object) -> Self {
        let entries = secret.at("/data").as_object().into_iter().flatten();
        Self(
            entries
                .map(|(name, key)| (Arc::from(&**name), names::hash(&key.to_string())))
                .collect(),
        )
    }
}

/// The namespace that an own source is for.
pub(crate) struct SourceOf(Arc<str>);

impl Reduce for SourceOf {
    fn reduce(secret: Object) -> Self {
        Self(secret.metadata.labels.get(own_source::LABEL).unwrap_or_default().into())
    }
}

pub(crate) fn watches(
    watcher: &Watcher,
    settings: &Settings,
) -> SelectAll<BoxStream<'static, Input>> {
    let Some(credentials) = &settings.credentials else { return SelectAll::new() };
    let all = |kind| WatchSpec::all(kind, Need::BestEffort);
    let beside = format!("metadata.namespace={}", credentials.namespace);
    let keys = WatchSpec {
        field_selector: Some(format!("{beside},metadata.name={}", keys::SECRET_NAME)),
        ..all(&SECRETS)
    };
    let own = WatchSpec {
        field_selector: Some(beside),
        label_selector: Some(own_source::LABEL.to_owned()),
        ..all(&SECRETS)
    };
    select_all([
        watcher.watch(PART, all(&NAMESPACES)).map(Input::Namespace).boxed(),
        watcher.watch(PART, keys).map(Input::Keys).boxed(),
        watcher.watch(PART, own).map(Input::OwnSource).boxed(),
        watcher.watch(PART, all(archiving::object_stores())).map(Input::ObjectStore).boxed(),
    ])
}

/// The namespaces that have a key to the gateway, or a source of their own.
#[derive(Default)]
pub(crate) struct Holders {
    keys: Entries,
    own_sources: HashMap<Key, Arc<str>>,
}

impl Holders {
    /// Returns the tasks that the change makes due.
    pub(crate) fn apply(&mut self, input: Input) -> Vec<Task> {
        self.tasks_after(input).unwrap_or_default()
    }

    fn tasks_after(&mut self, input: Input) -> Option<Vec<Task>> {
        let both = |name: &Arc<str>| [Task::Credentials(name.clone()), Task::Owner(name.clone())];
        Some(match input {
            Input::Namespace(change) => match change.object()? {
                (key, _) if self.has(&key.name) => both(&key.name).into(),
                (_, Some(Created(Some(time))))
                    if elapsed(time, Timestamp::now()) > MAX_AGE_OF_NEW =>
                {
                    Vec::new()
                }
                (key, _) => vec![Task::Owner(key.name)],
            },
            Input::Keys(change) => {
                let before =
                    std::mem::replace(&mut self.keys, change.object()?.1.unwrap_or_default());
                let (before, now) = (&before.0, &self.keys.0);
                let names = before.keys().chain(now.keys());
                names.filter(|name| before.get(*name) != now.get(*name)).flat_map(both).collect()
            }
            Input::OwnSource(change) => {
                let (key, source) = change.object()?;
                let before = self.own_sources.remove(&key);
                let now =
                    source.map(|SourceOf(name)| name).filter(|name| names::is_dns_label(name));
                self.own_sources.extend(now.clone().map(|name| (key, name)));
                before.iter().chain(&now).flat_map(both).collect()
            }
            Input::ObjectStore(change) => {
                let namespace = change.object()?.0.namespace;
                Vec::from_iter(self.has(&namespace).then_some(Task::Credentials(namespace)))
            }
        })
    }

    fn has(&self, namespace: &str) -> bool {
        self.keys.0.contains_key(namespace)
            || self.own_sources.values().any(|name| **name == *namespace)
    }
}
