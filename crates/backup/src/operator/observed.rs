//! What the watches show: enough to know which task is due, and for the metrics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::stream::{BoxStream, SelectAll, StreamExt, select_all};
use jiff::Timestamp;
use kube::core::ApiResource;
use tenantry_controller::{Change, Key, Need, Object, Reduce, Subject, WatchSpec, Watcher};
use tenantry_paths::{Tenant, Unavailable};

use super::leases::{self, Lease, Leases};
use super::{PART, Task};
use crate::api::Reference;
use crate::fields::Fields;
use crate::jobs::{FAILED, Mode, is_final, release};
use crate::kinds::{BACKUPS, CLASSES, HELM_RELEASES, LEASES, PLANS, SECRETS};
use crate::reason::Reason;
use crate::record::Record;
use crate::settings::Settings;
use crate::{class, credentials, plan};

pub(super) enum Input {
    Job(Mode, Change<Summary>),
    Plan(Change<Summary>),
    Backup(Change<Summary>),
    Class(Change<Class>),
    Application(&'static ApiResource, Change<Summary>),
    Copy(Change<Summary>),
    Source(Change<Summary>),
    Release(Change<Summary>),
    Lease(usize, Change<Lease>),
}

/// The few facts that matter of any of these kinds. Each kind has only some of them.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    uid: Arc<str>,
    pub application: Option<Reference>,
    /// Of a Backup that is good.
    pub taken_at: Option<Timestamp>,
    pub failure: Option<(Reason, Timestamp)>,
    pub missed_slots: Option<u32>,
    plan: Option<Arc<str>>,
    /// A job that is over, and not being deleted.
    is_at_rest: bool,
    uses_system_bucket: bool,
}

impl Reduce for Summary {
    fn reduce(object: Object) -> Self {
        let application =
            serde_json::from_value::<Reference>(object.at("/spec/applicationRef").clone());
        let failed = object.holding(FAILED).and_then(|it| Reason::named(it.text("/reason")?));
        Self {
            application: application.ok().map(|it| it.spelt_out()),
            taken_at: object
                .time("/spec/takenAt")
                .filter(|_| Record::of(&object).is_ok_and(|it| it.is_good())),
            failure: failed.zip(object.time("/status/completedAt")),
            missed_slots: plan::State::of(&object).map(|it| it.missed),
            plan: object.text("/spec/planRef/name").map(Arc::from),
            is_at_rest: is_final(&object) && object.metadata.deletion_timestamp.is_none(),
            uses_system_bucket: object.at("/spec/backup/useSystemBucket") == true,
            uid: object.metadata.uid,
        }
    }
}

/// The groups and kinds of application that it has strategies for.
#[derive(Clone, Debug)]
pub(super) struct Class(Vec<(String, String)>);

impl Reduce for Class {
    fn reduce(class: Object) -> Self {
        let entries = class::entries(&class).into_iter();
        Self(entries.map(|it| (it.application.group().to_owned(), it.application.kind)).collect())
    }
}

/// By kind and name.
type Wanting = BTreeMap<(&'static str, Arc<str>), Subject>;
type Stream = BoxStream<'static, Input>;

fn watch<T: Reduce>(
    watcher: &Watcher,
    spec: WatchSpec,
    wrap: impl Fn(Change<T>) -> Input + Send + 'static,
) -> Stream {
    watcher.watch(PART, spec).map(wrap).boxed()
}

pub(super) fn watches(watcher: &Watcher, settings: &Settings) -> SelectAll<Stream> {
    let all = |kind| WatchSpec::all(kind, Need::Required);
    let with_fields =
        |kind, fields: String| WatchSpec { field_selector: Some(fields), ..all(kind) };
    let suspended = WatchSpec {
        label_selector: Some(release::SUSPENDED_FOR.to_owned()),
        ..WatchSpec::all(&HELM_RELEASES, Need::BestEffort)
    };
    let mut streams = vec![
        watch(watcher, all(&PLANS), Input::Plan),
        watch(watcher, all(&BACKUPS), Input::Backup),
        watch(watcher, all(&CLASSES), Input::Class),
        watch(watcher, suspended, Input::Release),
    ];
    for mode in [Mode::Backup, Mode::Restore] {
        streams.push(watch(watcher, all(mode.kind()), move |it| Input::Job(mode, it)));
    }
    for (index, name) in leases::NAMES.into_iter().enumerate() {
        let spec = with_fields(&LEASES, format!("metadata.name={name}"));
        streams.push(watch(watcher, spec, move |it| Input::Lease(index, it)));
    }
    if let Some(source) = &settings.credentials {
        let beside = format!("metadata.namespace={}", source.namespace);
        let shared = with_fields(&SECRETS, format!("{beside},metadata.name={}", source.name));
        let own = WatchSpec {
            label_selector: Some(credentials::OWN_SOURCE.to_owned()),
            ..with_fields(&SECRETS, beside)
        };
        let copies = with_fields(&SECRETS, format!("metadata.name={}", credentials::COPY));
        streams.extend([shared, own].map(|spec| watch(watcher, spec, Input::Source)));
        streams.push(watch(watcher, copies, Input::Copy));
    }
    select_all(streams)
}

#[derive(Default)]
pub(super) struct Observed {
    pub leases: Leases,
    pub backups: HashMap<Key, Summary>,
    pub backup_jobs: HashMap<Key, Summary>,
    pub plans: HashMap<Key, Summary>,
    /// Whether any of those three has changed since the gauges were set.
    pub has_changed: bool,
    classes: HashMap<Key, Class>,
    watched_kinds: Vec<&'static ApiResource>,
    projects: bool,
    /// By namespace: the Plans and applications that need a copy of the credentials.
    wanting: HashMap<Arc<str>, Wanting>,
    /// The namespaces that have a copy, or get one unasked.
    copies: BTreeSet<Arc<str>>,
    system_namespaces: Vec<Arc<str>>,
    /// Each namespace's paths when its copy was last due.
    surveyed: HashMap<Arc<str>, Result<Tenant, Unavailable>>,
}

/// Returns what was there before.
fn put<T>(cache: &mut HashMap<Key, T>, key: &Key, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => cache.insert(key.clone(), value),
        None => cache.remove(key),
    }
}

impl Observed {
    pub(super) fn new(settings: &Settings) -> Self {
        let system_namespaces =
            settings.system_namespaces.iter().map(|it| Arc::from(&**it)).collect();
        Self { projects: settings.credentials.is_some(), system_namespaces, ..Self::default() }
    }

    /// Returns the tasks that the change makes due.
    pub(super) fn apply(&mut self, input: Input) -> Vec<Task> {
        self.tasks_after(input).unwrap_or_default()
    }

    fn tasks_after(&mut self, input: Input) -> Option<Vec<Task>> {
        self.has_changed |= matches!(input, Input::Job(..) | Input::Plan(_) | Input::Backup(_));
        Some(match input {
            Input::Job(mode, change) => {
                let (key, job) = change.object()?;
                let is_at_rest = job.as_ref().is_some_and(|it| it.is_at_rest);
                let mut tasks = Vec::from_iter((!is_at_rest).then(|| Task::Job(mode, key.clone())));
                let plan = job.as_ref().filter(|_| is_at_rest).and_then(|it| it.plan.clone());
                if mode == Mode::Backup {
                    let is_gone = job.is_none();
                    let before = put(&mut self.backup_jobs, &key, job).filter(|_| is_gone);
                    let plan = plan.or(before.and_then(|it| it.plan));
                    tasks.extend(plan.map(|name| Task::Plan(Key::new(key.namespace, name))));
                } else if is_at_rest {
                    tasks.push(Task::Retention(key.namespace));
                }
                tasks
            }
            Input::Plan(change) => {
                let (key, plan) = change.object()?;
                let copy = self.want(&PLANS, &key, plan.as_ref());
                put(&mut self.plans, &key, plan);
                [Task::Plan(key)].into_iter().chain(copy).collect()
            }
            Input::Backup(change) => {
                let (key, backup) = change.object()?;
                put(&mut self.backups, &key, backup);
                vec![Task::Retention(key.namespace.clone()), Task::Audit(key)]
            }
            Input::Class(change) => {
                let (key, class) = change.object()?;
                put(&mut self.classes, &key, class);
                let namespaces: BTreeSet<_> =
                    self.backups.keys().map(|it| it.namespace.clone()).collect();
                namespaces.into_iter().map(Task::Retention).collect()
            }
            Input::Application(kind, change) => {
                let (key, application) = change.object()?;
                Vec::from_iter(self.want(
                    kind,
                    &key,
                    application.as_ref().filter(|it| it.uses_system_bucket),
                ))
            }
            Input::Copy(change) => {
                let (key, copy) = change.object()?;
                match copy {
                    Some(_) => self.copies.insert(key.namespace.clone()),
                    None => self.copies.remove(&key.namespace),
                };
                vec![Task::Credentials(key.namespace)]
            }
            Input::Source(change) => change.object().map(|_| self.copies_to_keep())?,
            Input::Release(change) => vec![Task::Release(change.object()?.0)],
            Input::Lease(watch, change) => {
                self.leases.apply(watch, change);
                Vec::new()
            }
        })
    }

    /// Notes whether an object needs a copy. The task is due if it has only now begun to.
    fn want(
        &mut self,
        kind: &'static ApiResource,
        key: &Key,
        wanting: Option<&Summary>,
    ) -> Option<Task> {
        let (all, id) = (
            self.wanting.entry(key.namespace.clone()).or_default(),
            (kind.kind.as_str(), key.name.clone()),
        );
        let is_new = match wanting {
            Some(it) => all
                .insert(id, Subject { resource: kind, key: key.clone(), uid: it.uid.clone() })
                .is_none(),
            None => all.remove(&id).is_some() && all.is_empty(),
        };
        if all.is_empty() {
            self.wanting.remove(&key.namespace);
        }
        (is_new && self.projects).then(|| Task::Credentials(key.namespace.clone()))
    }

    fn namespaces_with_copies(&self) -> BTreeSet<Arc<str>> {
        let all = self.copies.iter().chain(self.wanting.keys()).chain(&self.system_namespaces);
        all.filter(|_| self.projects).cloned().collect()
    }

    pub(super) fn copies_to_keep(&self) -> Vec<Task> {
        self.namespaces_with_copies().into_iter().map(Task::Credentials).collect()
    }

    pub(super) fn wanting_copy(&self, task: &Task) -> Option<Subject> {
        let Task::Credentials(namespace) = task else { return None };
        self.wanting.get(namespace)?.values().next().cloned()
    }

    /// The copies whose namespace's paths a new survey has changed.
    pub(super) fn resurvey(
        &mut self,
        paths: impl Fn(&str) -> Result<Tenant, Unavailable>,
    ) -> Vec<Task> {
        let now =
            self.namespaces_with_copies().into_iter().map(|it| (it.clone(), paths(&it))).collect();
        let before = std::mem::replace(&mut self.surveyed, now);
        let changed =
            self.surveyed.iter().filter(|(namespace, paths)| before.get(*namespace) != Some(paths));
        changed.map(|(namespace, _)| Task::Credentials(namespace.clone())).collect()
    }

    pub(super) fn kinds_in_classes(&self) -> BTreeSet<(String, String)> {
        self.classes.values().flat_map(|it| it.0.iter().cloned()).collect()
    }

    /// A watch for each kind that has none yet.
    pub(super) fn watch_applications(
        &mut self,
        watcher: &Watcher,
        mut kinds: Vec<&'static ApiResource>,
    ) -> Vec<Stream> {
        kinds.retain(|kind| !self.watched_kinds.contains(kind));
        self.watched_kinds.extend(&kinds);
        let start = |kind| {
            watch(watcher, WatchSpec::all(kind, Need::BestEffort), move |it| {
                Input::Application(kind, it)
            })
        };
        kinds.into_iter().map(start).collect()
    }
}
