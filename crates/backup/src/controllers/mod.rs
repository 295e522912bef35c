//! `tenantry run --enable backup`. Watches say which task is due. Each reconcile then reads what it
//! needs from the API server, decides in functions that do no I/O, and writes.

mod catalogue;
mod credentials;
mod drill;
mod helm_release;
mod jobs;
mod plan;
mod policy;
mod retention;
mod sizes;
mod verification;

mod key_state;
mod leases;
mod metrics;
mod observed;
mod pods;
mod reconciler;
mod slots;
mod suspects;
mod task;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use tenantry_controller::condition::whole_seconds;
use tenantry_controller::{Context, Controller, Outcome, WorkQueue, every};
use tenantry_paths::Surveys;

use self::key_state::KeyState;
use self::metrics::Gauges;
use self::observed::Observed;
use self::reconciler::{Reconciler, Requeue};
pub use self::sizes::SizeReports;
use self::slots::Slots;
use self::task::{PART, Task};
use crate::api::kinds::APPLICATION_GROUP;
use crate::api::reader::discover;
use crate::api::{Reader, Result, Stop};
use crate::settings::Settings;
use crate::storage::{ChecksumRead, Platform};

const METRICS_PERIOD: Duration = Duration::from_secs(1);
/// How soon a new kind of application is noticed.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);
const REQUEUE_AFTER_WAIT: Duration = Duration::from_secs(10);
const REQUEUE_AFTER_FAILURE: Duration = Duration::from_mins(5);

/// Runs until it is dropped, which is safe at any point. `surveys` is needed with a SharedService.
pub async fn run(
    context: Context,
    settings: Settings,
    surveys: Option<Surveys>,
    sizes: Option<SizeReports>,
) -> Infallible {
    let surveys = surveys.filter(|_| settings.service.is_some());
    let new_surveys = stream::unfold(surveys.clone(), async |mut surveys| {
        surveys.as_mut()?.changed().await;
        Some((Input::Surveyed, surveys))
    });
    let (new_watches, application_watches) = mpsc::unbounded();
    let (wake, admitted) = mpsc::unbounded();
    let inputs = stream::select_all([
        admitted.map(Input::Admitted).boxed(),
        stream::once(async { Input::Started }).boxed(),
        observed::watches(&context.watcher, &settings).map(Input::Observed).boxed(),
        application_watches.flatten_unordered(None).map(Input::Observed).boxed(),
        credentials::watches(&context.watcher, &settings).map(Input::Credentials).boxed(),
        new_surveys.boxed(),
        every(METRICS_PERIOD).map(|()| Input::Tick).boxed(),
    ]);
    let api = Reader::new(&context.writer);
    let backups = Backups {
        context: &context,
        platform: Platform { api, settings: &settings, surveys: surveys.as_ref() },
        observed: RefCell::new(Observed::new(&settings)),
        gauges: Gauges::new(&context.metrics),
        key_holders: RefCell::default(),
        key_state: KeyState::new(&context.metrics),
        job_locks: jobs::Locks::default(),
        checksum_reads: RefCell::default(),
        slots: RefCell::new(Slots::new(settings.concurrency)),
        new_watches,
        wake,
        sizes,
    };
    context.run(&backups, inputs).await
}

enum Input {
    Started,
    Observed(observed::Input),
    Credentials(credentials::Input),
    Surveyed,
    /// Tasks that have been given a slot.
    Admitted(Vec<Task>),
    Tick,
}

struct Backups<'a> {
    context: &'a Context,
    platform: Platform<'a>,
    observed: RefCell<Observed>,
    gauges: Gauges,
    key_holders: RefCell<credentials::Holders>,
    key_state: KeyState,
    job_locks: jobs::Locks,
    checksum_reads: RefCell<HashMap<Task, ChecksumRead>>,
    slots: RefCell<Slots>,
    sizes: Option<SizeReports>,
    wake: mpsc::UnboundedSender<Vec<Task>>,
    new_watches: mpsc::UnboundedSender<BoxStream<'static, observed::Input>>,
}

impl Controller for Backups<'_> {
    const NAME: &'static str = PART;
    type Key = Task;
    type Input = Input;

    fn observe(&self, inputs: Vec<Input>, queue: &mut WorkQueue<Task>) {
        let (mut observed, mut slots) = (self.observed.borrow_mut(), self.slots.borrow_mut());
        for input in inputs {
            if self.platform.settings.credentials.is_some()
                && matches!(input, Input::Started | Input::Observed(observed::Input::Class(_)))
            {
                queue.push(Task::Discovery);
            }
            match input {
                Input::Started => {
                    queue.extend(observed.copies_to_keep());
                    queue.extend(self.sizes.is_some().then_some(Task::Sizes));
                }
                Input::Observed(input) => queue.extend(observed.apply(input, &mut slots)),
                Input::Admitted(tasks) => queue.extend(tasks),
                Input::Credentials(input) => {
                    queue.extend(self.key_holders.borrow_mut().apply(input));
                }
                Input::Surveyed => {
                    queue.extend(
                        observed.resurvey(|namespace| self.platform.paths(namespace, None)),
                    );
                }
                Input::Tick => self.gauges.show(&mut observed, slots.queued()),
            }
        }
        queue.extend(slots.take_admitted());
        observed.leases.update(Timestamp::now(), &self.context.events);
    }

    fn is_paused(&self) -> bool {
        !self.observed.borrow().leases.is_clear() || !self.slots.borrow().is_open()
    }

    async fn reconcile(&self, task: &Task) -> Outcome {
        let _lock = match task {
            Task::Job(mode, key) => Some(self.job_locks.lock(*mode, &key.namespace).await),
            _ => None,
        };
        let reconciler = Reconciler {
            api: self.platform.api,
            platform: self.platform,
            context: self.context,
            key_state: &self.key_state,
            slots: &self.slots,
            now: whole_seconds(Timestamp::now()),
            checksum_read: self.checksum_reads.borrow_mut().remove(task).unwrap_or_default(),
        };
        let result = self.dispatch(&reconciler, task).await;
        let admitted = self.slots.borrow_mut().take_admitted();
        if !admitted.is_empty() {
            // The receiver is dropped only with this controller.
            let _ = self.wake.unbounded_send(admitted);
        }
        if reconciler.checksum_read.is_running() && result != Ok(None) {
            self.checksum_reads.borrow_mut().insert(task.clone(), reconciler.checksum_read);
        }
        Outcome::DONE.requeue_after(match result {
            Ok(requeue) => requeue,
            Err(Stop::Write(error)) => return Outcome::failed(error.retry),
            Err(Stop::Busy(_)) => Some(Duration::ZERO),
            Err(Stop::Wait(cause)) => {
                tracing::debug!(?task, reason = cause.reason.name(), "{}", cause.message);
                Some(REQUEUE_AFTER_WAIT)
            }
            Err(Stop::Fail(cause)) => {
                tracing::warn!(?task, reason = cause.reason.name(), "{}", cause.message);
                Some(REQUEUE_AFTER_FAILURE)
            }
        })
    }
}

impl Backups<'_> {
    /// Each arm is boxed, so that a reconcile takes only the memory of its own task.
    async fn dispatch(&self, cx: &Reconciler<'_>, task: &Task) -> Result<Requeue> {
        match task {
            Task::Job(mode, key) => Box::pin(jobs::reconcile(cx, &self.gauges, *mode, key)).await,
            Task::Plan(key) => Box::pin(plan::reconcile(cx, key)).await,
            Task::Drill(key) => Box::pin(drill::reconcile(cx, key)).await,
            Task::Policy(name) => {
                let newest = self.observed.borrow().newest_good();
                let Some(newest) = newest else { return Ok(Some(METRICS_PERIOD)) };
                Box::pin(policy::reconcile(cx, name, &newest)).await
            }
            Task::HelmRelease(key) => Box::pin(helm_release::reconcile(cx, key)).await,
            Task::Credentials(namespace) => {
                let needed_by = self.observed.borrow().needing_copy(namespace);
                Box::pin(credentials::reconcile(cx, namespace, needed_by)).await
            }
            Task::Owner(namespace) => Box::pin(credentials::check_owner(cx, namespace)).await,
            Task::Verification(key) => Box::pin(verification::reconcile(cx, key)).await,
            // One task, so that an entry which retention removes is not written again meanwhile.
            Task::Retention(namespace) => {
                let catalogued = Box::pin(catalogue::reconcile(cx, namespace)).await?;
                let pruned = Box::pin(retention::reconcile(cx, namespace)).await?;
                Ok(catalogued.into_iter().chain(pruned).min())
            }
            Task::Sizes => match &self.sizes {
                Some(sizes) => Ok(Box::pin(sizes.reconcile(cx)).await),
                None => Ok(None),
            },
            Task::Discovery => {
                Box::pin(self.watch_applications()).await;
                Ok(Some(DISCOVERY_PERIOD))
            }
        }
    }

    /// Watches the kinds that may have `spec.backup.useSystemBucket`: all of Cozystack's
    /// applications, and the custom kinds that a class names.
    async fn watch_applications(&self) {
        let named = self.observed.borrow().kinds_in_classes();
        let custom = named.iter().map(|(group, _)| &**group).filter(|group| group.contains('.'));
        for group in custom.chain([APPLICATION_GROUP]).collect::<BTreeSet<_>>() {
            // A group that fails is asked for again in a few seconds.
            let mut kinds = discover(self.context.writer.client(), group).await.unwrap_or_default();
            kinds.retain(|kind| {
                group == APPLICATION_GROUP
                    || named.contains(&(kind.group.clone(), kind.kind.clone()))
            });
            for watch in self.observed.borrow_mut().watch_applications(&self.context.watcher, kinds)
            {
                // The receiver is dropped only with this controller.
                let _ = self.new_watches.unbounded_send(watch);
            }
        }
    }
}
