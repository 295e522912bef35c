//! `tenantry run --enable paths`: observe, survey, write.
//!
//! Any object can change any tenant's verdict, so a survey is always of the whole cluster. It runs
//! on a thread of its own, on a copy, while the loop goes on watching and writing.

mod metrics;
mod observed;
mod plan;
mod policies;
mod probes;
mod reason;
mod report;
mod status;
mod surveys;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tenantry_cluster::{ApiError, Context, Done, Events, WorkQueue, Write, arrived};
use tenantry_reach::Settings;
use tokio::sync::{mpsc, watch};

use self::metrics::Gauges;
use self::observed::{Observed, Task};
use self::plan::Plan;
use self::probes::job::{self, Start};
use self::probes::{Probes, Wish};
pub use self::surveys::{Surveys, Unavailable};

const PART: &str = "paths";
const TICK: Duration = Duration::from_millis(100);
/// How long a watch may be down before the last survey stops counting. A relist takes less.
const GRACE: Duration = Duration::from_secs(15);

pub struct Config {
    settings: Settings,
    agent_image: Option<String>,
    published: watch::Sender<Option<Arc<Plan>>>,
    wishes: (mpsc::UnboundedSender<Wish>, mpsc::UnboundedReceiver<Wish>),
}

impl Config {
    /// Without an image, no probe runs.
    pub fn new(settings: Settings, agent_image: Option<String>) -> Self {
        let (published, wishes) = (watch::Sender::new(None), mpsc::unbounded_channel());
        Self { settings, agent_image, published, wishes }
    }

    /// What [`run`] finds, for other parts of the operator.
    pub fn surveys(&self) -> Surveys {
        Surveys { plans: self.published.subscribe(), wishes: self.wishes.0.clone() }
    }
}

/// Runs until it is dropped. Every write is one request, so that is safe at any point.
pub async fn run(context: Context, config: Config) -> Infallible {
    let mut inputs = observed::watches(&context.watcher, PART);
    let mut state = State::new(&context, config);
    let (mut surveying, mut sending) = (FuturesUnordered::new(), FuturesUnordered::new());
    let image = state.config.agent_image.clone().unwrap_or_default();
    let mut probing = FuturesUnordered::new();
    let mut next_survey = Instant::now();

    let heartbeat = context.health.heartbeat(PART);
    let (mut tick, mut resync) =
        (tokio::time::interval(TICK), tokio::time::interval(Events::RENEWAL));
    loop {
        tokio::select! {
            Some(input) = inputs.next() => {
                for input in std::iter::once(input).chain(arrived(&mut inputs)) {
                    if let Some((job, result)) = input.pod().and_then(job::ending) {
                        state.observed.has_changed |= state.probes.finish(&job, result);
                    }
                    state.observed.apply(input).into_iter().for_each(|task| state.queue.seen(task));
                }
            }
            Some(finished) = surveying.next() => {
                let (plan, took): (Plan, Duration) = rethrow(finished);
                // However busy the cluster, surveys take at most a third of one core.
                next_survey = Instant::now() + 2 * took;
                state.gauges.surveyed(took);
                state.adopt(Some(plan));
            }
            Some((task, write, result)) = sending.next() => state.finish(task, &write, &result),
            Some((job, sent)) = probing.next() => {
                if let Err(problem) = sent {
                    state.observed.has_changed |= state.probes.finish(&job, Err(problem));
                }
            }
            Some(wish) = state.config.wishes.1.recv() => state.probes.wish(&wish),
            () = state.queue.timer() => {}
            _ = resync.tick() => state.observed.has_changed = true,
            _ = tick.tick() => {
                heartbeat.beat();
                state.give_up_if_blind();
                let (image, writer) = (&image, &context.writer);
                probing.extend(state.due_probes().into_iter().map(|start| async move {
                    let sent = start.send(image, writer).await;
                    (start.job, sent)
                }));
                if surveying.is_empty() && Instant::now() >= next_survey {
                    surveying.extend(state.start_survey());
                }
            }
        }

        while let Some(task) = state.queue.pop(Instant::now()) {
            let Some(write) = state.decide(&task) else {
                state.queue.finish(task, Done::Nothing, Instant::now());
                continue;
            };
            let writer = &context.writer;
            sending.push(async move {
                let result = writer.send(&write).await;
                (task, write, result)
            });
        }
    }
}

fn rethrow<T>(finished: Result<T, tokio::task::JoinError>) -> T {
    finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

struct State<'a> {
    context: &'a Context,
    config: Config,
    observed: Observed,
    /// `None` before the first survey, and while the cluster cannot be seen.
    plan: Option<Arc<Plan>>,
    probes: Probes,
    last_seen_whole: Instant,
    queue: WorkQueue<Task>,
    gauges: Gauges,
}

impl<'a> State<'a> {
    fn new(context: &'a Context, config: Config) -> Self {
        Self {
            context,
            config,
            observed: Observed::default(),
            plan: None,
            probes: Probes::default(),
            last_seen_whole: Instant::now(),
            queue: WorkQueue::default(),
            gauges: Gauges::new(&context.metrics),
        }
    }

    fn start_survey(&mut self) -> Option<tokio::task::JoinHandle<(Plan, Duration)>> {
        let (copy, settings) = (self.observed.copy_if_changed()?, self.config.settings.clone());
        let probes = self.probes.results();
        Some(tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            (Plan::new(copy, &probes, settings), started.elapsed())
        }))
    }

    fn due_probes(&mut self) -> Vec<Start> {
        let now = Timestamp::now();
        self.observed.has_changed |= self.probes.expire(now);
        if self.config.agent_image.is_none() {
            self.observed.has_changed |= self.probes.rule_out("the operator has no --agent-image");
            return Vec::new();
        }
        // Nobody would see a pod's report.
        if self.observed.unseen().next().is_some() {
            return Vec::new();
        }
        let starts = self.probes.start_due(now);
        if self.context.writer.is_dry_run() {
            self.observed.has_changed |= self.probes.rule_out("this is a dry run");
        }
        starts
    }

    fn is_blind(&self) -> bool {
        self.observed.unseen().next().is_some() && self.last_seen_whole.elapsed() > GRACE
    }

    fn give_up_if_blind(&mut self) {
        if self.observed.unseen().next().is_none() {
            self.last_seen_whole = Instant::now();
        } else if self.is_blind() && self.plan.is_some() {
            self.adopt(None);
        } else if self.is_blind()
            && !std::mem::replace(&mut self.observed.has_admitted_blindness, true)
        {
            self.observed.tasks().for_each(|task| self.queue.push(task));
        }
    }

    fn adopt(&mut self, plan: Option<Plan>) {
        let before = std::mem::replace(&mut self.plan, plan.map(Arc::new));
        if let Some(plan) = &self.plan {
            self.probes.follow(plan);
            report::log_warnings(before.as_deref(), plan);
            for notice in report::notices(before.as_deref(), plan) {
                self.context.events.report(notice);
            }
            plan.wanted.keys().for_each(|id| self.queue.push(Task::Policy(id.clone())));
        }
        self.observed.tasks().for_each(|task| self.queue.push(task));
        self.gauges.show(self.plan.as_deref());
        self.config.published.send_replace(self.plan.clone());
    }

    fn decide(&self, task: &Task) -> Option<Write> {
        let plan = self.plan.as_deref().filter(|plan| self.observed.is_basis_of(plan));
        match (task, plan) {
            (Task::Policy(id), Some(plan)) => policies::decide(&self.observed, plan, id),
            (Task::Status(key), Some(plan)) => {
                status::decide(&self.observed, Some(plan), key, Timestamp::now())
            }
            (Task::Status(key), None) if self.is_blind() => {
                status::decide(&self.observed, None, key, Timestamp::now())
            }
            (_, None) => None,
        }
    }

    fn finish(&mut self, task: Task, write: &Write, result: &Result<(), ApiError>) {
        if let (Err(error), Task::Policy(id), Some(plan)) = (result, &task, &self.plan)
            && let Some(notice) = report::refusal(plan, id, write, error)
        {
            self.context.events.report(notice);
        }
        self.queue.finish(task, self.context.writer.done(result), Instant::now());
    }
}
