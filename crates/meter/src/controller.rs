//! The meter as a controller: watch events update the cache and the ledger, and each reconcile
//! writes one Workload or one monitor's status.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use jiff::Timestamp;
use tenantry_controller::{
    Change, Context, Controller, EventRecorder, Gauge, Gauges, Need, Outcome, Retry, WatchSpec,
    WorkQueue, every,
};

use crate::api;
use crate::decide::{decide, refusal, refused_annotation};
use crate::journal::{Journal, LedgerConfig, LedgerInput};
use crate::observed::{self, Affected, Observed, Task};
use crate::sizes::{Buckets, Endpoints, Pollers, Timeouts};
use crate::source::{SourceKind, Watched};

const TICK: Duration = Duration::from_secs(1);

pub struct Config {
    /// Off while another controller writes the Workloads: the meter then only watches and measures.
    pub write_workloads: bool,
    pub endpoints: Endpoints,
    pub timeouts: Timeouts,
    pub ledger: Option<LedgerConfig>,
}

/// Runs until it is dropped. Every write is one request, so that is safe at any point.
pub async fn run(context: Context, config: Config) -> Infallible {
    let watches = watches(&context, &config);
    let observed = Observed::new(
        config.endpoints.routing(),
        Buckets::new(config.endpoints.measures(), config.timeouts),
    );
    let (pollers, polls) = Pollers::new(config.endpoints, config.timeouts, &context.metrics);
    let (journal, ledger_input) = config
        .ledger
        .map(|ledger| Journal::start(&context, ledger, config.timeouts.poll_interval))
        .unzip();
    let inputs = stream::select_all([
        watches.map(Input::Observed).boxed(),
        polls.map(|poll| Input::Observed(observed::Input::Poll(poll))).boxed(),
        stream::iter(ledger_input).flatten().map(Input::Ledger).boxed(),
        every(TICK).map(|()| Input::Tick).boxed(),
        every(EventRecorder::RENEWAL).map(|()| Input::Resync).boxed(),
    ]);
    let meter = Meter {
        context: &context,
        write_workloads: config.write_workloads,
        state: RefCell::new(State { observed, pollers, journal }),
        unfinished: context.metrics.register(
            "meter_unfinished_objects",
            "Workloads and monitors that are waiting to be written",
        ),
        sizes: context.metrics.labelled(
            "meter_bucket_sizes",
            ["state", "reason"],
            "Buckets, by the worse of their two sizes",
        ),
    };
    context.run(&meter, inputs).await
}

#[expect(clippy::large_enum_variant, reason = "nearly every input is a watch event")]
enum Input {
    Observed(observed::Input),
    Ledger(LedgerInput),
    Tick,
    Resync,
}

struct Meter<'a> {
    context: &'a Context,
    write_workloads: bool,
    state: RefCell<State>,
    unfinished: Gauge,
    sizes: Gauges<2>,
}

struct State {
    observed: Observed,
    pollers: Pollers,
    journal: Option<Journal>,
}

impl Controller for Meter<'_> {
    const NAME: &'static str = "meter";
    type Key = Task;
    type Input = Input;

    fn observe(&self, inputs: Vec<Input>, queue: &mut WorkQueue<Task>) {
        let State { observed, pollers, journal } = &mut *self.state.borrow_mut();
        let (now, mut is_tick) = (Timestamp::now(), false);
        if let Some(journal) = journal {
            journal.set_time(now);
        }
        for input in inputs {
            let mut touched = Affected::default();
            match input {
                Input::Observed(input) => touched = observed.apply(input, now),
                Input::Ledger(input) => {
                    if let Some(journal) = journal {
                        journal.apply(observed, input);
                    }
                }
                Input::Tick => {
                    is_tick = true;
                    self.unfinished.set(queue.unfinished().try_into().unwrap_or(i64::MAX));
                    observed.buckets.report(&self.sizes);
                }
                Input::Resync => queue.extend(observed.all_tasks()),
            }
            if let Some(now) = journal.as_ref().map_or(Some(now.as_second()), Journal::now) {
                touched.affected.extend(observed.end_overdue_pods(now));
            }
            if let Some(journal) = journal {
                journal.see(observed, &touched.affected);
            }
            touched.seen.into_iter().for_each(|task| queue.observed(task));
            queue.extend(touched.affected);
        }
        if let Some((tasks, wanted)) = observed.track_buckets(now) {
            if let Some(journal) = journal {
                journal.see(observed, &tasks);
            }
            queue.extend(tasks);
            pollers.set_wanted(wanted);
        }
        if is_tick && let Some(journal) = journal {
            journal.tick(observed, pollers);
        }
    }

    async fn reconcile(&self, task: &Task) -> Outcome {
        let Context { writer, events, .. } = self.context;
        if (self.write_workloads || self.state.borrow().journal.is_some())
            && let Some(event) = refused_annotation(&self.state.borrow().observed, task)
        {
            events.report(event);
        }
        if !self.write_workloads {
            return Outcome::DONE;
        }
        let decision = decide(&self.state.borrow().observed, task, Timestamp::now());
        decision.notices.into_iter().for_each(|event| events.report(event));
        let Some(write) = decision.write else { return Outcome::DONE };
        let result = writer.send(&write).await;
        if result.as_ref().is_err_and(|error| error.retry == Retry::Later)
            && let Some(event) = refusal(&self.state.borrow().observed, task)
        {
            events.report(event);
        }
        Outcome::of_write(&result)
    }
}

fn watches(context: &Context, config: &Config) -> SelectAll<BoxStream<'static, observed::Input>> {
    // A ledger is of use without any of Cozystack's kinds.
    let needs_own_kinds = config.write_workloads && config.ledger.is_none();
    let own_kinds = if needs_own_kinds { Need::Required } else { Need::IfInstalled };
    let watcher = &context.watcher;
    let mut streams = vec![
        watcher
            .watch(Meter::NAME, WatchSpec::all(&api::MONITORS, own_kinds))
            .map(observed::Input::Monitor)
            .boxed(),
        watcher
            .watch(Meter::NAME, WatchSpec::all(&api::WORKLOADS, own_kinds))
            .map(observed::Input::Workload)
            .boxed(),
        watcher
            .watch_if_served(Meter::NAME, WatchSpec::all(&api::ADDRESS_POOLS, Need::BestEffort))
            .map(observed::Input::Pool)
            .boxed(),
        sources::<{ SourceKind::Pod as usize }>(context, Need::Required),
        sources::<{ SourceKind::Volume as usize }>(context, Need::Required),
        sources::<{ SourceKind::Service as usize }>(context, Need::Required),
        sources::<{ SourceKind::Bucket as usize }>(context, Need::IfInstalled),
    ];
    if config.endpoints.are_discovered() {
        let namespaces =
            watcher.watch(Meter::NAME, WatchSpec::all(&api::NAMESPACES, Need::BestEffort));
        streams.push(namespaces.map(observed::Input::Namespace).boxed());
    }
    stream::select_all(streams)
}

fn sources<const KIND: usize>(
    context: &Context,
    need: Need,
) -> BoxStream<'static, observed::Input> {
    let kind = SourceKind::ALL[KIND];
    let changes = context.watcher.watch(Meter::NAME, WatchSpec::all(kind.resource(), need));
    let input = move |change: Change<Watched<KIND>>| {
        observed::Input::Source(kind, change.map(|watched| watched.0))
    };
    changes.map(input).boxed()
}
