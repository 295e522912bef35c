//! The meter's side of the ledger. `tracker` decides what is sent; this does the I/O.

mod object_state;
mod selector;
mod tracker;

#[cfg(test)]
mod tests;

use futures::stream::{self, Stream, StreamExt};
use jiff::Timestamp;
use tenantry_controller::{Background, Change, Context, Counter, Counters, Gauge, Need, WatchSpec};
use tenantry_ledger::{Event, GapReason, Location, Recorder, Writer};

pub use self::selector::Selector;
use self::tracker::{Namespace, Tracker};
use crate::api;
use crate::observed::{Observed, Task};
use crate::sizes::{Filled, Pollers};

/// About 12 MiB.
const MAX_WAITING_CHANGES: usize = 20_000;

pub struct LedgerConfig {
    pub location: Location,
    /// Without one, every namespace is recorded.
    pub namespaces: Option<Selector>,
}

pub(crate) enum LedgerInput {
    Namespace(Change<Namespace>),
    Samples(Vec<Filled>),
    /// Whether the API server answered.
    Ping(bool),
}

pub(crate) struct Journal {
    tracker: Tracker,
    recorder: Recorder,
    backfills: Background<Vec<Filled>>,
    running_backfills: usize,
    now: i64,
    up: Gauge,
    waiting: Gauge,
    dropped: Counter,
    gaps: Counters<1>,
}

impl Journal {
    pub(crate) fn start(
        context: &Context,
        config: LedgerConfig,
    ) -> (Self, impl Stream<Item = LedgerInput> + use<>) {
        let Context { watcher, metrics, fence, .. } = context.clone();
        let need = if config.namespaces.is_some() { Need::Required } else { Need::BestEffort };
        let writer = Writer::new(config.location, move || fence.is_open());
        let now = Timestamp::now().as_second();
        let (backfills, filled) = Background::new();
        let ledger_input = stream::select_all([
            watcher
                .watch("ledger", WatchSpec::all(&api::NAMESPACES, need))
                .map(LedgerInput::Namespace)
                .boxed(),
            watcher.pings().map(LedgerInput::Ping).boxed(),
            filled.map(LedgerInput::Samples).boxed(),
        ]);
        let journal = Self {
            tracker: Tracker::new(config.namespaces, now),
            recorder: Recorder::start(writer, MAX_WAITING_CHANGES),
            backfills,
            running_backfills: 0,
            now,
            up: metrics.register("ledger_up", "Whether the last write to the ledger succeeded"),
            waiting: metrics.register("ledger_waiting_changes", "Changes that wait to be written"),
            dropped: metrics.register("ledger_dropped_changes", "Changes that could not be kept"),
            gaps: metrics.labelled(
                "ledger_gaps",
                ["reason"],
                "Gaps recorded, one for each of the four kinds of object",
            ),
        };
        (journal, ledger_input)
    }

    /// To be called first, whenever the meter wakes.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now.as_second();
        self.tracker.set_time(self.now);
        self.record();
    }

    pub(crate) fn apply(&mut self, observed: &Observed, ledger_input: LedgerInput) {
        match ledger_input {
            LedgerInput::Namespace(change) => self.tracker.see_namespace(observed, change),
            LedgerInput::Samples(filled) => {
                self.running_backfills -= 1;
                let event = |(range, spans)| Event::Samples(Box::new(range), spans);
                self.tracker.events.extend(filled.into_iter().map(event));
            }
            LedgerInput::Ping(answered) => self.tracker.record_ping(answered),
        }
        self.record();
    }

    pub(crate) fn see(&mut self, observed: &Observed, touched: &[Task]) {
        self.tracker.see(observed, touched);
        self.record();
    }

    /// To be called every second.
    pub(crate) fn tick(&mut self, observed: &Observed, pollers: &Pollers) {
        if self.recorder.needs_relist() {
            self.tracker.resend_all();
        }
        if self.running_backfills == 0 {
            let routed = self
                .recorder
                .take_backfills()
                .into_iter()
                .map(|job| (observed.route(&job.tenant), job));
            for backfill in pollers.backfill(routed) {
                self.running_backfills += 1;
                self.backfills.start(backfill);
            }
        }
        self.tracker.tick(observed);
        self.record();

        let status = self.recorder.status();
        let raise = |counter: &Counter, to: u64| counter.inc_by(to.saturating_sub(counter.get()));
        self.up.set(status.is_up.into());
        self.waiting.set(status.waiting.try_into().unwrap_or(i64::MAX));
        raise(&self.dropped, status.dropped);
        for (reason, count) in GapReason::ALL.into_iter().zip(status.gaps) {
            raise(&self.gaps.of([reason.name()]), count);
        }
    }

    fn record(&mut self) {
        self.tracker.events.drain(..).for_each(|event| self.recorder.record(self.now, event));
    }
}
