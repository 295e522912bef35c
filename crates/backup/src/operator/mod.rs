//! `tenantry run --enable backup`. Watches say what to look at; each look reads the cluster afresh.

mod answers;
mod bucket;
mod leases;
mod metrics;
mod observed;
mod worker;

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use tenantry_controller::{Context, Controller, Key, Outcome, QueueKey, WorkQueue, every};
use tenantry_paths::Surveys;

pub(crate) use self::answers::discover;
use self::metrics::Gauges;
use self::observed::Observed;
use self::worker::Worker;
use crate::jobs::Mode;
use crate::settings::Settings;

const PART: &str = "backup";
const TICK: Duration = Duration::from_secs(1);
/// How soon a new kind of application is noticed.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Task {
    Job(Mode, Key),
    Plan(Key),
    Release(Key),
    Credentials(Arc<str>),
    Audit(Key),
    Retention(Arc<str>),
    /// Finds the kinds of application that are served, and watches them.
    Discovery,
}

impl QueueKey for Task {
    fn tenant(&self) -> &Arc<str> {
        // Upkeep shares one lane, so a bucket that does not answer leaves room for jobs.
        static UPKEEP: LazyLock<Arc<str>> = LazyLock::new(|| "".into());
        match self {
            Self::Job(_, key) | Self::Plan(key) | Self::Release(key) => &key.namespace,
            Self::Credentials(namespace) => namespace,
            Self::Audit(_) | Self::Retention(_) | Self::Discovery => &UPKEEP,
        }
    }
}

/// Runs until it is dropped, which is safe at any point. `surveys` is needed with a SharedService.
pub async fn run(context: Context, settings: Settings, surveys: Option<Surveys>) -> Infallible {
    let news = surveys.clone().filter(|_| settings.service.is_some());
    let news = stream::unfold(news, async |mut news| {
        news.as_mut()?.changed().await;
        Some((Input::Surveyed, news))
    });
    let (new_watches, application_watches) = mpsc::unbounded();
    let inputs = stream::select_all([
        stream::once(async { Input::Started }).boxed(),
        observed::watches(&context.watcher, &settings).map(Input::Observed).boxed(),
        application_watches.flatten_unordered(None).map(Input::Observed).boxed(),
        news.boxed(),
        every(TICK).map(|()| Input::Tick).boxed(),
    ]);
    let gauges = Gauges::new(&context.metrics);
    let backups = Backups {
        context: &context,
        worker: Worker::new(&context, &settings, surveys, &gauges),
        observed: RefCell::new(Observed::new(&settings)),
        gauges: &gauges,
        discovers: settings.credentials.is_some(),
        new_watches,
    };
    context.run(&backups, inputs).await
}

#[expect(clippy::large_enum_variant, reason = "nearly every input is a watch event")]
enum Input {
    Started,
    Observed(observed::Input),
    Surveyed,
    Tick,
}

struct Backups<'a> {
    context: &'a Context,
    worker: Worker<'a>,
    observed: RefCell<Observed>,
    gauges: &'a Gauges,
    discovers: bool,
    new_watches: mpsc::UnboundedSender<BoxStream<'static, observed::Input>>,
}

impl Controller for Backups<'_> {
    const NAME: &'static str = PART;
    type Key = Task;
    type Input = Input;

    fn observe(&self, inputs: Vec<Input>, queue: &mut WorkQueue<Task>) {
        let mut observed = self.observed.borrow_mut();
        for input in inputs {
            if self.discovers
                && matches!(input, Input::Started | Input::Observed(observed::Input::Class(_)))
            {
                queue.push(Task::Discovery);
            }
            match input {
                Input::Started => queue.extend(observed.copies_to_keep()),
                Input::Observed(input) => queue.extend(observed.apply(input)),
                Input::Surveyed => queue.extend(
                    observed.resurvey(|namespace| self.worker.answers.paths(namespace, None)),
                ),
                Input::Tick => self.gauges.show(&mut observed),
            }
        }
        observed.leases.judge(Timestamp::now(), &self.context.events);
    }

    fn is_paused(&self) -> bool {
        !self.observed.borrow().leases.is_clear()
    }

    async fn reconcile(&self, task: &Task) -> Outcome {
        if *task == Task::Discovery {
            let in_classes = self.observed.borrow().kinds_in_classes();
            let kinds = self.worker.answers.application_kinds(in_classes).await;
            for watch in self.observed.borrow_mut().watch_applications(&self.context.watcher, kinds)
            {
                // The receiver is dropped only with this controller.
                let _ = self.new_watches.unbounded_send(watch);
            }
            return Outcome::DONE.requeue_after(DISCOVERY_PERIOD);
        }
        let wanted_by = self.observed.borrow().wanting_copy(task);
        self.worker.work(task, wanted_by.as_ref()).await
    }
}
