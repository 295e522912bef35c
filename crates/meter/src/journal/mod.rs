//! The meter's side of the ledger. `witness` decides what it is told; this does the I/O.

mod selector;
mod sighting;
mod witness;

#[cfg(test)]
mod tests;

use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tenantry_cluster::{Change, Context, Counter, Counters, Gauge, Need, WatchSpec};
use tenantry_ledger::{Blindness, Event, Location, Recorder, Writer};

pub use self::selector::Selector;
use self::witness::{Namespace, Witness};
use crate::api;
use crate::observed::{Observed, Task};
use crate::sizes::{Filled, Pollers};

/// About 12 MiB.
const MOST_WAITING_CHANGES: usize = 20_000;

pub struct LedgerConfig {
    pub location: Location,
    /// Without one, every namespace is recorded.
    pub namespaces: Option<Selector>,
}

pub(crate) enum News {
    Namespace(Change<Namespace>),
    Samples(Vec<Filled>),
    /// Whether the API server answered.
    Pulse(bool),
}

pub(crate) struct Journal {
    witness: Witness,
    recorder: Recorder,
    namespaces: BoxStream<'static, Change<Namespace>>,
    pulse: BoxStream<'static, bool>,
    backfills: FuturesUnordered<BoxFuture<'static, Vec<Filled>>>,
    now: i64,
    up: Gauge,
    waiting: Gauge,
    dropped: Counter,
    gaps: Counters<1>,
}

impl Journal {
    pub(crate) fn start(context: &Context, config: LedgerConfig) -> Self {
        let Context { watcher, metrics, fence, .. } = context.clone();
        let need = if config.namespaces.is_some() { Need::Required } else { Need::BestEffort };
        let writer = Writer::new(config.location, move || fence.is_open());
        let now = Timestamp::now().as_second();
        Self {
            witness: Witness::new(config.namespaces, now),
            recorder: Recorder::start(writer, MOST_WAITING_CHANGES),
            namespaces: watcher.watch("ledger", WatchSpec::all(&api::NAMESPACES, need)),
            pulse: watcher.pulse(),
            backfills: FuturesUnordered::new(),
            now,
            up: metrics.register("ledger_up", "Whether the last write to the ledger succeeded"),
            waiting: metrics.register("ledger_waiting_changes", "Changes that wait to be written"),
            dropped: metrics.register("ledger_dropped_changes", "Changes that could not be kept"),
            gaps: metrics.labelled(
                "ledger_gaps",
                ["reason"],
                "Gaps recorded, one for each of the four kinds of object",
            ),
        }
    }

    pub(crate) async fn next(&mut self) -> News {
        tokio::select! {
            Some(change) = self.namespaces.next() => News::Namespace(change),
            Some(answered) = self.pulse.next() => News::Pulse(answered),
            Some(filled) = self.backfills.next() => News::Samples(filled),
        }
    }

    /// To be called first, whenever the meter wakes.
    pub(crate) fn turn(&mut self, observed: &Observed, news: Option<News>, now: Timestamp) {
        self.now = now.as_second();
        self.witness.turn(self.now);
        match news {
            Some(News::Namespace(change)) => self.witness.see_namespace(observed, change),
            Some(News::Samples(filled)) => {
                let event = |(stretch, pieces)| Event::Samples(Box::new(stretch), pieces);
                self.witness.events.extend(filled.into_iter().map(event));
            }
            Some(News::Pulse(answered)) => self.witness.feel_pulse(answered),
            None => {}
        }
        self.record();
    }

    pub(crate) fn see(&mut self, observed: &Observed, touched: &[Task]) {
        self.witness.see(observed, touched);
        self.record();
    }

    /// To be called every second.
    pub(crate) fn tick(&mut self, observed: &Observed, pollers: &Pollers) {
        if self.recorder.needs_census() {
            self.witness.start_over();
        }
        if self.backfills.is_empty() {
            let routed = self
                .recorder
                .take_backfills()
                .into_iter()
                .map(|it| (observed.route(&it.tenant), it));
            self.backfills.extend(pollers.backfill(routed));
        }
        self.witness.tick(observed);
        self.record();

        let status = self.recorder.status();
        let raise = |counter: &Counter, to: u64| counter.inc_by(to.saturating_sub(counter.get()));
        self.up.set(status.is_up.into());
        self.waiting.set(status.waiting.try_into().unwrap_or(i64::MAX));
        raise(&self.dropped, status.dropped);
        for (reason, count) in Blindness::ALL.into_iter().zip(status.gaps) {
            raise(&self.gaps.of([reason.name()]), count);
        }
    }

    fn record(&mut self) {
        self.witness.events.drain(..).for_each(|event| self.recorder.record(self.now, event));
    }
}
