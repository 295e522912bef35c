//! `tenantry run --enable backup`. Watches say what to look at; each look reads the cluster afresh.

mod answers;
mod bucket;
mod leases;
mod metrics;
mod observed;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tenantry_cluster::{Context, Item, Key, WorkQueue};
use tenantry_paths::Surveys;

pub(crate) use self::answers::discover;
use self::metrics::Gauges;
use self::observed::{Input, Observed};
use self::worker::Worker;
use crate::jobs::Mode;
use crate::settings::Settings;

const PART: &str = "backup";
const TICK: Duration = Duration::from_millis(100);
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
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
}

impl Item for Task {
    fn lane(&self) -> &Arc<str> {
        // Upkeep shares one lane, so a bucket that does not answer leaves room for jobs.
        static UPKEEP: LazyLock<Arc<str>> = LazyLock::new(|| "".into());
        match self {
            Self::Job(_, key) | Self::Plan(key) | Self::Release(key) => &key.namespace,
            Self::Credentials(namespace) => namespace,
            Self::Audit(_) | Self::Retention(_) => &UPKEEP,
        }
    }
}

/// When each task wants another look.
#[derive(Default)]
struct Alarms {
    by_task: HashMap<Task, Instant>,
    by_time: BTreeSet<(Instant, Task)>,
}

impl Alarms {
    fn set(&mut self, task: &Task, after: Option<Duration>) {
        if let Some(time) = self.by_task.remove(task) {
            self.by_time.remove(&(time, task.clone()));
        }
        if let Some(time) = after.map(|after| Instant::now() + after) {
            self.by_task.insert(task.clone(), time);
            self.by_time.insert((time, task.clone()));
        }
    }

    fn next_due(&mut self) -> Option<Task> {
        let task = self.by_time.first().filter(|(time, _)| *time <= Instant::now())?.1.clone();
        self.set(&task, None);
        Some(task)
    }
}

/// Runs until it is dropped, which is safe at any point. `surveys` is needed with a SharedService.
pub async fn run(context: Context, settings: Settings, surveys: Option<Surveys>) -> Infallible {
    let mut inputs = observed::watches(&context.watcher, &settings);
    let mut news = surveys.clone().filter(|_| settings.service.is_some());
    let gauges = Gauges::new(&context.metrics);
    let worker = Worker::new(&context, &settings, surveys, &gauges);
    let (mut observed, mut alarms) = (Observed::new(&settings), Alarms::default());
    let (mut queue, mut working, mut discovering) =
        (WorkQueue::default(), FuturesUnordered::new(), FuturesUnordered::new());
    queue.extend(observed.copies_to_keep());

    let heartbeat = context.health.heartbeat(PART);
    let [mut tick, mut gauge_tick, mut discovery_tick] = [TICK, GAUGE_PERIOD, DISCOVERY_PERIOD]
        .map(|period| {
            let mut interval = tokio::time::interval(period);
            interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            interval
        });
    loop {
        tokio::select! {
            Some(input) = inputs.next() => {
                if matches!(input, Input::Class(_)) {
                    discovery_tick.reset_immediately();
                }
                queue.extend(observed.apply(input));
            }
            Some((task, (done, again))) = working.next() => {
                alarms.set(&task, again);
                queue.finish(task, done, Instant::now());
            }
            Some(()) = OptionFuture::from(news.as_mut().map(Surveys::changed)) => {
                queue.extend(observed.resurvey(|namespace| worker.answers.paths(namespace, None)));
            }
            Some(kinds) = discovering.next() => inputs.extend(observed.watch_applications(&context.watcher, kinds)),
            _ = discovery_tick.tick(), if settings.credentials.is_some() && discovering.is_empty() => {
                discovering.push(worker.answers.application_kinds(observed.kinds_in_classes()));
            }
            _ = gauge_tick.tick() => gauges.show(&mut observed),
            () = queue.timer(), if observed.leases.is_clear() => {}
            _ = tick.tick() => heartbeat.beat(),
        }

        observed.leases.judge(Timestamp::now(), &context.events);
        queue.extend(std::iter::from_fn(|| alarms.next_due()));
        while let Some(task) =
            observed.leases.is_clear().then(|| queue.pop(Instant::now())).flatten()
        {
            let (worker, wanted_by) = (&worker, observed.wanting_copy(&task));
            working.push(async move {
                let outcome = worker.work(&task, wanted_by.as_ref()).await;
                (task, outcome)
            });
        }
    }
}
