//! `tenantry run --enable paths`: observe, survey, write.
//!
//! Any object can change any tenant's verdict, so a survey is always of the whole cluster. It runs
//! on a thread of its own, on a copy, while the loop goes on watching and writing. Most changes are
//! to pods, and most of those change no verdict: the last survey shows that, and none is run.

mod metrics;
mod observed;
mod plan;
mod policies;
mod probes;
mod reason;
mod report;
mod status;
mod summary;
mod surveys;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use tenantry_controller::{
    Background, Context, Controller, EventRecorder, Key, Outcome, WorkQueue, Write, every,
};
use tenantry_reach::Settings;
use tokio::sync::{mpsc, watch};

use self::metrics::Gauges;
use self::observed::{Observed, Task};
use self::plan::Plan;
use self::probes::job::{self, Start};
use self::probes::{ProbeRequest, Probes};
pub use self::surveys::{Surveys, Unavailable};

const TICK: Duration = Duration::from_millis(100);
/// How long a watch may be down before the last survey stops counting. A relist takes less.
const GRACE: Duration = Duration::from_secs(15);

pub struct Config {
    settings: Settings,
    agent_image: Option<String>,
    published: watch::Sender<Option<Arc<Plan>>>,
    probe_requests: (mpsc::UnboundedSender<ProbeRequest>, mpsc::UnboundedReceiver<ProbeRequest>),
}

impl Config {
    /// Without an image, no probe runs.
    pub fn new(settings: Settings, agent_image: Option<String>) -> Self {
        let (published, probe_requests) = (watch::Sender::new(None), mpsc::unbounded_channel());
        Self { settings, agent_image, published, probe_requests }
    }

    /// What [`run`] finds, for other parts of the operator.
    pub fn surveys(&self) -> Surveys {
        Surveys { plans: self.published.subscribe(), probe_requests: self.probe_requests.0.clone() }
    }
}

/// Runs until it is dropped. Every write is one request, so that is safe at any point.
pub async fn run(context: Context, config: Config) -> Infallible {
    let Config { settings, agent_image, published, probe_requests: (_, mut probe_requests) } =
        config;
    let (background, results) = Background::new();
    let inputs = stream::select_all([
        observed::watches(&context.watcher, Paths::NAME).map(Input::Observed).boxed(),
        results.boxed(),
        stream::poll_fn(move |context| probe_requests.poll_recv(context))
            .map(Input::ProbeRequested)
            .boxed(),
        every(TICK).map(|()| Input::Tick).boxed(),
        every(EventRecorder::RENEWAL).map(|()| Input::Resync).boxed(),
    ]);
    let state = State {
        context: &context,
        settings,
        agent_image,
        published,
        background,
        observed: Observed::default(),
        plan: None,
        probes: Probes::default(),
        last_synced: Instant::now(),
        next_survey: Some(Instant::now()),
        gauges: Gauges::new(&context.metrics),
    };
    context.run(&Paths { context: &context, state: RefCell::new(state) }, inputs).await
}

#[expect(clippy::large_enum_variant, reason = "nearly every input is a watch event")]
enum Input {
    Observed(observed::Input),
    /// A survey has ended, and took this long.
    Surveyed(Box<Plan>, Duration),
    /// A probe's Job has been created, or why not.
    ProbeStarted(Key, Result<(), String>),
    ProbeRequested(ProbeRequest),
    Tick,
    Resync,
}

struct Paths<'a> {
    context: &'a Context,
    state: RefCell<State<'a>>,
}

impl Controller for Paths<'_> {
    const NAME: &'static str = "paths";
    type Key = Task;
    type Input = Input;

    fn observe(&self, inputs: Vec<Input>, queue: &mut WorkQueue<Task>) {
        let mut state = self.state.borrow_mut();
        for input in inputs {
            state.apply(input, queue);
        }
    }

    async fn reconcile(&self, task: &Task) -> Outcome {
        let Some(write) = self.state.borrow().decide(task) else { return Outcome::DONE };
        let result = self.context.writer.send(&write).await;
        if let (Err(error), Task::Policy(id), Some(plan)) =
            (&result, task, &self.state.borrow().plan)
            && let Some(event) = report::refusal(plan, id, &write, error)
        {
            self.context.events.report(event);
        }
        Outcome::of_write(&result)
    }
}

struct State<'a> {
    context: &'a Context,
    settings: Settings,
    agent_image: Option<String>,
    published: watch::Sender<Option<Arc<Plan>>>,
    background: Background<Input>,
    observed: Observed,
    /// `None` before the first survey, and while the cluster cannot be seen.
    plan: Option<Arc<Plan>>,
    probes: Probes,
    last_synced: Instant,
    /// When the next survey may start. `None` while one is running.
    next_survey: Option<Instant>,
    gauges: Gauges,
}

impl State<'_> {
    fn apply(&mut self, input: Input, queue: &mut WorkQueue<Task>) {
        match input {
            Input::Observed(input) => {
                if let Some((job, result)) = input.pod().and_then(job::report_of) {
                    self.observed.has_changed |= self.probes.finish(&job, result);
                }
                self.observed.apply(input).into_iter().for_each(|task| queue.observed(task));
            }
            Input::Surveyed(plan, took) => {
                // However busy the cluster, surveys take at most a third of one core.
                self.next_survey = Some(Instant::now() + 2 * took);
                self.gauges.surveyed(took);
                self.adopt(Some(*plan), queue);
            }
            Input::ProbeStarted(_, Ok(())) => {}
            Input::ProbeStarted(job, Err(problem)) => {
                self.observed.has_changed |= self.probes.finish(&job, Err(problem));
            }
            Input::ProbeRequested(request) => self.probes.request(&request),
            Input::Resync => self.observed.has_changed = true,
            Input::Tick => {
                self.drop_plan_if_stale(queue);
                self.start_probes();
                self.start_survey();
            }
        }
    }

    fn start_survey(&mut self) {
        if self.next_survey.is_none_or(|time| Instant::now() < time) {
            return;
        }
        let plan = self.plan.as_deref();
        self.gauges.spared(
            self.observed
                .sift_pod_changes(|change| plan.is_none_or(|plan| plan.is_changed_by(change))),
        );
        let Some(inputs) = self.observed.inputs_if_changed() else { return };
        let (probes, settings) = (self.probes.results(), self.settings.clone());
        self.next_survey = None;
        let survey = tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let plan = Plan::new(inputs, &probes, settings);
            Input::Surveyed(Box::new(plan), started.elapsed())
        });
        self.background.start(async {
            survey.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        });
    }

    fn start_probes(&mut self) {
        for start in self.due_probes() {
            let image = self.agent_image.clone().unwrap_or_default();
            let writer = self.context.writer.clone();
            self.background.start(async move {
                let sent = start.send(&image, &writer).await;
                Input::ProbeStarted(start.job, sent)
            });
        }
    }

    fn due_probes(&mut self) -> Vec<Start> {
        let now = Timestamp::now();
        self.observed.has_changed |= self.probes.expire(now);
        if self.agent_image.is_none() {
            self.observed.has_changed |=
                self.probes.mark_unavailable("the operator has no --agent-image");
            return Vec::new();
        }
        // Nobody would see a pod's report.
        if self.observed.unsynced().next().is_some() {
            return Vec::new();
        }
        let starts = self.probes.start_due(now);
        if self.context.writer.is_dry_run() {
            self.observed.has_changed |= self.probes.mark_unavailable("this is a dry run");
        }
        starts
    }

    fn is_stale(&self) -> bool {
        self.observed.unsynced().next().is_some() && self.last_synced.elapsed() > GRACE
    }

    fn drop_plan_if_stale(&mut self, queue: &mut WorkQueue<Task>) {
        if self.observed.unsynced().next().is_none() {
            self.last_synced = Instant::now();
        } else if self.is_stale() && self.plan.is_some() {
            self.adopt(None, queue);
        } else if self.is_stale()
            && !std::mem::replace(&mut self.observed.has_reported_outage, true)
        {
            self.observed.tasks().for_each(|task| queue.push(task));
        }
    }

    fn adopt(&mut self, plan: Option<Plan>, queue: &mut WorkQueue<Task>) {
        let before = std::mem::replace(&mut self.plan, plan.map(Arc::new));
        if let Some(plan) = &self.plan {
            self.probes.follow(plan);
            report::log_warnings(before.as_deref(), plan);
            for event in report::changes(before.as_deref(), plan) {
                self.context.events.report(event);
            }
            plan.wanted.keys().for_each(|id| queue.push(Task::Policy(id.clone())));
        }
        self.observed.tasks().for_each(|task| queue.push(task));
        self.gauges.show(self.plan.as_deref());
        self.published.send_replace(self.plan.clone());
    }

    fn decide(&self, task: &Task) -> Option<Write> {
        let plan = self.plan.as_deref().filter(|plan| plan.is_current(&self.observed));
        match (task, plan) {
            (Task::Policy(id), Some(plan)) => policies::decide(&self.observed, plan, id),
            (Task::Status(key), Some(plan)) => {
                status::decide(&self.observed, Some(plan), key, Timestamp::now())
            }
            (Task::Status(key), None) if self.is_stale() => {
                status::decide(&self.observed, None, key, Timestamp::now())
            }
            (_, None) => None,
        }
    }
}
