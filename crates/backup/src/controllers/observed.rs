//! What the watches show: enough to know which task is due, and for the metrics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::stream::{BoxStream, SelectAll, StreamExt, select_all};
use jiff::Timestamp;
use kube::core::ApiResource;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{Change, Key, Need, Object, Reduce, Subject, WatchSpec, Watcher};
use tenantry_paths::{Tenant, Unavailable};

use super::helm_release::SUSPENDED_FOR;
use super::leases::{self, Lease, Leases};
use super::policy::Newest;
use super::slots::Slots;
use super::task::{PART, Task};
use crate::api::fields::Fields;
use crate::api::job::{FAILED, Mode, is_final, phase};
use crate::api::kinds::{BACKUPS, CLASSES, HELM_RELEASES, LEASES, PLANS, POLICIES, SECRETS};
use crate::api::plan::{Deadline, ERROR, PlanState};
use crate::api::policy::PROTECTED;
use crate::api::request::DRILL;
use crate::api::{Phase, Reason, Record, Reference, class};
use crate::settings::Settings;
use crate::storage::{catalogue, own_source, source};

pub(super) enum Input {
    Job(Mode, Change<Summary>),
    Plan(Change<Summary>),
    Backup(Change<Summary>),
    Class(Change<Class>),
    Policy(Change<Policy>),
    Namespace(Change<DrillOf>),
    Application(&'static ApiResource, Change<Summary>),
    Copy(Change<Summary>),
    Source(Change<Summary>),
    Release(Change<Summary>),
    Lease(usize, Change<Lease>),
}

/// The few facts that matter of any of these kinds. Each kind has only some of them.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(super) struct Summary {
    uid: Arc<str>,
    pub application: Option<Reference>,
    /// Of a Backup that is good.
    pub taken_at: Option<Timestamp>,
    /// A Backup that the catalogue should have, and has not.
    pub is_uncatalogued: bool,
    pub failure: Option<(Reason, Timestamp)>,
    pub missed_slots: Option<u32>,
    /// Why a Backup is not good, or a Plan cannot give one.
    pub problem: Option<Reason>,
    pub deadline: Option<Arc<Deadline>>,
    awaits_drill: bool,
    is_running: bool,
    plan: Option<Arc<str>>,
    /// A job that is over, and not being deleted.
    is_finished: bool,
    uses_system_bucket: bool,
}

impl Reduce for Summary {
    fn reduce(object: Object) -> Self {
        let application =
            serde_json::from_value::<Reference>(object.at("/spec/applicationRef").clone());
        let failed =
            object.true_condition(FAILED).and_then(|failed| failed.text("/reason")?.parse().ok());
        let backup = object.time("/spec/takenAt").and_then(|_| Record::of(&object).ok());
        let fault = backup.as_ref().and_then(|backup| {
            backup
                .verification()
                .filter(|found| found.holds() == Some(false))
                .or(backup.suspicion())
        });
        let error = object.true_condition(ERROR).and_then(|error| error.text("/reason"));
        let problem = fault.map(|fault| fault.reason.as_str()).or(error);
        Self {
            problem: problem.map(|reason| reason.parse().unwrap_or(Reason::BackupNotReady)),
            deadline: object
                .text("/spec/schedule/cron")
                .and_then(|_| Deadline::of(&object))
                .map(Arc::new),
            awaits_drill: DRILL.open(&object).is_some(),
            is_running: phase(&object) == Some(Phase::Running),
            application: application.ok().map(|application| application.with_group()),
            taken_at: backup.filter(Record::is_good).map(|backup| backup.spec.taken_at),
            is_uncatalogued: super::catalogue::to_keep(&object)
                .is_some_and(|backup| !catalogue::is_current(&object, &backup)),
            failure: failed.zip(object.time("/status/completedAt")),
            missed_slots: PlanState::of(&object).map(|state| state.missed),
            plan: object.text("/spec/planRef/name").map(Arc::from),
            is_finished: is_final(&object) && object.metadata.deletion_timestamp.is_none(),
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
        Self(
            entries
                .map(|entry| (entry.application.group().to_owned(), entry.application.kind))
                .collect(),
        )
    }
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    generation: Option<i64>,
    /// Why its condition `Protected` is false.
    pub problem: Option<Reason>,
}

impl Reduce for Policy {
    fn reduce(policy: Object) -> Self {
        let unprotected = policy.condition(PROTECTED).filter(|found| found["status"] == "False");
        let problem = unprotected.and_then(|found| found.text("/reason")?.parse().ok());
        Self { generation: policy.metadata.generation, problem }
    }
}

/// The Backup that a live namespace was made to drill.
pub(super) struct DrillOf(Option<Key>);

impl Reduce for DrillOf {
    fn reduce(namespace: Object) -> Self {
        Self(
            super::drill::backup_of(&namespace)
                .filter(|_| namespace.metadata.deletion_timestamp.is_none()),
        )
    }
}

/// By kind and name.
type Needing = BTreeMap<(&'static str, Arc<str>), Subject>;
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
        label_selector: Some(SUSPENDED_FOR.to_owned()),
        ..WatchSpec::all(&HELM_RELEASES, Need::BestEffort)
    };
    let mut streams = vec![
        watch(watcher, all(&PLANS), Input::Plan),
        watch(watcher, all(&BACKUPS), Input::Backup),
        watch(watcher, all(&CLASSES), Input::Class),
        watch(watcher, suspended, Input::Release),
        watch(watcher, WatchSpec::all(&POLICIES, Need::BestEffort), Input::Policy),
    ];
    for mode in [Mode::Backup, Mode::Restore] {
        streams.push(watch(watcher, all(mode.kind()), move |change| Input::Job(mode, change)));
    }
    for (index, name) in leases::NAMES.into_iter().enumerate() {
        let spec = with_fields(&LEASES, format!("metadata.name={name}"));
        streams.push(watch(watcher, spec, move |change| Input::Lease(index, change)));
    }
    if let Some(secret) = &settings.credentials {
        let beside = format!("metadata.namespace={}", secret.namespace);
        let shared = with_fields(&SECRETS, format!("{beside},metadata.name={}", secret.name));
        let own = WatchSpec {
            label_selector: Some(own_source::LABEL.to_owned()),
            ..with_fields(&SECRETS, beside)
        };
        let copies = with_fields(&SECRETS, format!("metadata.name={}", source::COPY));
        streams.extend([shared, own].map(|spec| watch(watcher, spec, Input::Source)));
        streams.push(watch(watcher, copies, Input::Copy));
        streams.push(watch(
            watcher,
            WatchSpec::all(&NAMESPACES, Need::BestEffort),
            Input::Namespace,
        ));
    }
    select_all(streams)
}

#[derive(Default)]
pub(super) struct Observed {
    pub leases: Leases,
    pub backups: HashMap<Key, Summary>,
    pub backup_jobs: HashMap<Key, Summary>,
    pub plans: HashMap<Key, Summary>,
    pub policies: HashMap<Key, Policy>,
    /// Whether any of those four has changed since the gauges were set.
    pub has_changed: bool,
    /// For BackupJobs and RestoreJobs.
    jobs_synced: [bool; 2],
    backups_synced: bool,
    classes: HashMap<Key, Class>,
    watched_kinds: Vec<&'static ApiResource>,
    copies_credentials: bool,
    /// By namespace: the Plans and applications that need a copy of the credentials.
    needing: HashMap<Arc<str>, Needing>,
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
            settings.system_namespaces.iter().map(|name| Arc::from(&**name)).collect();
        Self {
            copies_credentials: settings.credentials.is_some(),
            system_namespaces,
            ..Self::default()
        }
    }

    /// Returns the tasks that the change makes due.
    pub(super) fn apply(&mut self, input: Input, slots: &mut Slots) -> Vec<Task> {
        let is_sync = matches!(input, Input::Job(_, Change::Synced));
        let tasks = self.tasks_after(input, slots).unwrap_or_default();
        if is_sync && self.jobs_synced == [true; 2] {
            slots.open();
        }
        tasks
    }

    /// `None` while the watch may have missed some.
    pub(super) fn newest_good(&self) -> Option<Newest> {
        let mut newest = Newest::new();
        for (key, backup) in &self.backups {
            if let (Some(application), Some(time)) = (&backup.application, backup.taken_at) {
                let last =
                    newest.entry((key.namespace.clone(), application.clone())).or_insert(time);
                *last = time.max(*last);
            }
        }
        self.backups_synced.then_some(newest)
    }

    fn job_changed(
        &mut self,
        mode: Mode,
        key: Key,
        job: Option<Summary>,
        slots: &mut Slots,
    ) -> Vec<Task> {
        let (task, is_finished) =
            (Task::Job(mode, key.clone()), job.as_ref().is_some_and(|job| job.is_finished));
        if is_finished || job.is_none() {
            slots.release(&task);
        } else if job.as_ref().is_some_and(|job| job.is_running) {
            slots.occupy(task.clone());
        }
        let mut tasks = Vec::from_iter((!is_finished).then_some(task));
        let plan = job.as_ref().filter(|_| is_finished).and_then(|job| job.plan.clone());
        if mode == Mode::Backup {
            let is_gone = job.is_none();
            let before = put(&mut self.backup_jobs, &key, job).filter(|_| is_gone);
            let plan = plan.or(before.and_then(|job| job.plan));
            tasks.extend(plan.map(|name| Task::Plan(Key::new(key.namespace, name))));
        } else if is_finished {
            tasks.push(Task::Retention(key.namespace));
        }
        tasks
    }

    fn retention_tasks(&self) -> impl Iterator<Item = Task> + use<> {
        let namespaces: BTreeSet<_> =
            self.backups.keys().map(|key| key.namespace.clone()).collect();
        namespaces.into_iter().map(Task::Retention)
    }

    fn tasks_after(&mut self, input: Input, slots: &mut Slots) -> Option<Vec<Task>> {
        self.has_changed |=
            matches!(input, Input::Job(..) | Input::Plan(_) | Input::Backup(_) | Input::Policy(_));
        Some(match input {
            Input::Job(mode, change) => {
                let (key, job) =
                    change.unpack(&mut self.jobs_synced[usize::from(mode == Mode::Restore)])?;
                self.job_changed(mode, key, job, slots)
            }
            Input::Plan(change) => {
                let (key, plan) = change.object()?;
                let copy = self.set_need(&PLANS, &key, plan.as_ref());
                put(&mut self.plans, &key, plan);
                [Task::Plan(key)].into_iter().chain(copy).collect()
            }
            Input::Backup(change) => {
                let (key, backup) = change.unpack(&mut self.backups_synced)?;
                let awaits_drill = |backup: &Option<Summary>| {
                    backup.as_ref().is_some_and(|backup| backup.awaits_drill)
                };
                let has_drill =
                    awaits_drill(&backup) | awaits_drill(&put(&mut self.backups, &key, backup));
                let drill = has_drill.then(|| Task::Drill(key.clone()));
                [Task::Retention(key.namespace.clone()), Task::Verification(key)]
                    .into_iter()
                    .chain(drill)
                    .collect()
            }
            Input::Class(change) => {
                let (key, class) = change.object()?;
                put(&mut self.classes, &key, class);
                let plans = self.plans.keys().cloned().map(Task::Plan);
                let policies = self.policies.keys().map(|key| Task::Policy(key.name.clone()));
                self.retention_tasks().chain(plans).chain(policies).collect()
            }
            Input::Policy(change) => {
                let (key, policy) = change.object()?;
                let generation = policy.as_ref().map(|policy| policy.generation);
                let before = put(&mut self.policies, &key, policy).map(|policy| policy.generation);
                (before != generation)
                    .then(|| self.retention_tasks().chain([Task::Policy(key.name)]).collect())?
            }
            Input::Namespace(change) => {
                let task = Task::Drill(change.object()?.1?.0?);
                slots.occupy(task.clone());
                vec![task]
            }
            Input::Application(kind, change) => {
                let (key, application) = change.object()?;
                Vec::from_iter(self.set_need(
                    kind,
                    &key,
                    application.as_ref().filter(|application| application.uses_system_bucket),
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
            Input::Release(change) => vec![Task::HelmRelease(change.object()?.0)],
            Input::Lease(watch, change) => {
                self.leases.apply(watch, change);
                Vec::new()
            }
        })
    }

    /// Notes whether an object needs a copy. The task is due if it has only now begun to.
    fn set_need(
        &mut self,
        kind: &'static ApiResource,
        key: &Key,
        needing: Option<&Summary>,
    ) -> Option<Task> {
        let (all, id) = (
            self.needing.entry(key.namespace.clone()).or_default(),
            (kind.kind.as_str(), key.name.clone()),
        );
        let is_new = match needing {
            Some(object) => all
                .insert(id, Subject { resource: kind, key: key.clone(), uid: object.uid.clone() })
                .is_none(),
            None => all.remove(&id).is_some() && all.is_empty(),
        };
        if all.is_empty() {
            self.needing.remove(&key.namespace);
        }
        (is_new && self.copies_credentials).then(|| Task::Credentials(key.namespace.clone()))
    }

    fn namespaces_with_copies(&self) -> BTreeSet<Arc<str>> {
        let all = self.copies.iter().chain(self.needing.keys()).chain(&self.system_namespaces);
        all.filter(|_| self.copies_credentials).cloned().collect()
    }

    pub(super) fn copies_to_keep(&self) -> Vec<Task> {
        self.namespaces_with_copies().into_iter().map(Task::Credentials).collect()
    }

    /// A Plan or application in the namespace that needs a copy.
    pub(super) fn needing_copy(&self, namespace: &str) -> Option<Subject> {
        self.needing.get(namespace)?.values().next().cloned()
    }

    /// The copies whose namespace's paths a new survey has changed.
    pub(super) fn resurvey(
        &mut self,
        paths: impl Fn(&str) -> Result<Tenant, Unavailable>,
    ) -> Vec<Task> {
        let now = self
            .namespaces_with_copies()
            .into_iter()
            .map(|namespace| (namespace.clone(), paths(&namespace)))
            .collect();
        let before = std::mem::replace(&mut self.surveyed, now);
        let changed =
            self.surveyed.iter().filter(|(namespace, paths)| before.get(*namespace) != Some(paths));
        changed.map(|(namespace, _)| Task::Credentials(namespace.clone())).collect()
    }

    pub(super) fn kinds_in_classes(&self) -> BTreeSet<(String, String)> {
        self.classes.values().flat_map(|class| class.0.iter().cloned()).collect()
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
            watch(watcher, WatchSpec::all(kind, Need::BestEffort), move |change| {
                Input::Application(kind, change)
            })
        };
        kinds.into_iter().map(start).collect()
    }
}
