//! The meter's loop: observe, decide, apply.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::stream::{BoxStream, FuturesUnordered, SelectAll, StreamExt};
use jiff::Timestamp;
use tenantry_cluster::{
    Change, Context, Done, Events, Gauge, Gauges, Need, Retry, WatchSpec, WorkQueue, arrived,
};

use crate::api;
use crate::decide::{decide, refusal};
use crate::journal::{Journal, LedgerConfig};
use crate::observed::{Input, Observed, Task};
use crate::sizes::{Endpoints, Patience, Pollers};
use crate::source::{SourceKind, Watched};

const PART: &str = "meter";
const REPORT: Duration = Duration::from_secs(1);

pub struct Config {
    /// Off while another controller writes the Workloads: the meter then only watches and measures.
    pub write_workloads: bool,
    pub endpoints: Endpoints,
    pub patience: Patience,
    pub ledger: Option<LedgerConfig>,
}

/// Runs until it is dropped. Every write is one request, so that is safe at any point.
pub async fn run(context: Context, config: Config) -> Infallible {
    let mut inputs = watches(&context, &config);
    let mut observed = Observed::new(config.endpoints.routing(), config.patience);
    let mut pollers = Pollers::new(config.endpoints, config.patience, &context.metrics);
    let mut journal = config.ledger.map(|ledger| Journal::start(&context, ledger));
    let mut queue = WorkQueue::<Task>::default();
    let mut sending = FuturesUnordered::new();

    let heartbeat = context.health.heartbeat(PART);
    let unfinished: Gauge = (context.metrics).register(
        "meter_unfinished_objects",
        "Workloads and monitors that are waiting to be written",
    );
    let sizes: Gauges<2> = context.metrics.labelled(
        "meter_bucket_sizes",
        ["state", "reason"],
        "Buckets, by the worse of their two sizes",
    );
    let mut report = tokio::time::interval(REPORT);
    let mut resync = tokio::time::interval(Events::RENEWAL);

    loop {
        let (mut next, mut news, mut is_tick) = (None, None, false);
        tokio::select! {
            input = inputs.next() => next = input,
            poll = pollers.next() => next = Some(Input::Poll(poll)),
            Some(own) = OptionFuture::from(journal.as_mut().map(Journal::next)) => news = Some(own),
            Some((task, done)) = sending.next() => {
                if done == Done::Failed(Retry::Later) && let Some(notice) = refusal(&observed, &task) {
                    context.events.report(notice);
                }
                queue.finish(task, done, Instant::now());
            }
            () = queue.timer() => {}
            _ = resync.tick() => queue.extend(observed.all_tasks()),
            _ = report.tick() => {
                is_tick = true;
                heartbeat.beat();
                unfinished.set(queue.unfinished().try_into().unwrap_or(i64::MAX));
                observed.buckets.report(&sizes);
            }
        }

        let now = Timestamp::now();
        if let Some(journal) = &mut journal {
            journal.turn(&observed, news, now);
        }
        for input in next.into_iter().chain(arrived(&mut inputs)) {
            let touched = observed.apply(input, now);
            if let Some(journal) = &mut journal {
                journal.see(&observed, &touched.affected);
            }
            touched.seen.into_iter().for_each(|task| queue.seen(task));
            queue.extend(touched.affected);
        }
        if let Some((tasks, wanted)) = observed.track_buckets(now) {
            if let Some(journal) = &mut journal {
                journal.see(&observed, &tasks);
            }
            queue.extend(tasks);
            pollers.set_wanted(wanted);
        }
        if is_tick && let Some(journal) = &mut journal {
            journal.tick(&observed, &pollers);
        }

        while let Some(task) = queue.pop(Instant::now()) {
            let decision = config.write_workloads.then(|| decide(&observed, &task, now));
            let decision = decision.unwrap_or_default();
            decision.notices.into_iter().for_each(|notice| context.events.report(notice));
            let Some(write) = decision.write else {
                queue.finish(task, Done::Nothing, Instant::now());
                continue;
            };
            let writer = &context.writer;
            sending.push(async move { (task, writer.done(&writer.send(&write).await)) });
        }
    }
}

fn watches(context: &Context, config: &Config) -> SelectAll<BoxStream<'static, Input>> {
    // A ledger is of use without any of Cozystack's kinds.
    let needs_own_kinds = config.write_workloads && config.ledger.is_none();
    let own_kinds = if needs_own_kinds { Need::Required } else { Need::IfInstalled };
    let watcher = &context.watcher;
    let mut streams = vec![
        watcher.watch(PART, WatchSpec::all(&api::MONITORS, own_kinds)).map(Input::Monitor).boxed(),
        watcher
            .watch(PART, WatchSpec::all(&api::WORKLOADS, own_kinds))
            .map(Input::Workload)
            .boxed(),
        sources::<{ SourceKind::Pod as usize }>(context, Need::Required),
        sources::<{ SourceKind::Volume as usize }>(context, Need::Required),
        sources::<{ SourceKind::Service as usize }>(context, Need::Required),
        sources::<{ SourceKind::Bucket as usize }>(context, Need::IfInstalled),
    ];
    if config.endpoints.are_discovered() {
        let namespaces = watcher.watch(PART, WatchSpec::all(&api::NAMESPACES, Need::BestEffort));
        streams.push(namespaces.map(Input::Namespace).boxed());
    }
    futures::stream::select_all(streams)
}

fn sources<const KIND: usize>(context: &Context, need: Need) -> BoxStream<'static, Input> {
    let kind = SourceKind::ALL[KIND];
    let changes = context.watcher.watch(PART, WatchSpec::all(kind.resource(), need));
    let input = move |change: Change<Watched<KIND>>| Input::Source(kind, change.map(|it| it.0));
    changes.map(input).boxed()
}
