//! The meter's side of the ledger. `tracker` decides what is sent; this does the I/O.

mod clock;
mod inventory;
mod month;
mod object_state;
mod selector;
mod tracker;

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, Stream, StreamExt};
use jiff::Timestamp;
use tenantry_controller::{
    Background, BackupSizes, Change, Context, Counter, Counters, Gauge, IfServed, Need, Ping,
    WatchSpec,
};
use tenantry_ledger::{Event, GapReason, Location, Recorder, Source, Writer};

use self::clock::Moment;
use self::inventory::{Inventory, Namespace};
use self::month::{Month, MonthGauges};
pub use self::selector::Selector;
use self::tracker::Tracker;
use crate::api;
use crate::observed::{Observed, Task};
use crate::sizes::Pollers;
use crate::source::DeviceClaim;

/// About 12 MiB.
const MAX_WAITING_CHANGES: usize = 20_000;

pub struct LedgerConfig {
    pub location: Location,
    /// Without one, every namespace is recorded.
    pub namespaces: Option<Selector>,
    /// For the metrics of this month's cost. The file is read anew each time.
    pub prices: Option<PathBuf>,
    /// The image of tenantry's own probes.
    pub agent_image: Option<String>,
    /// From the backup part, if it runs.
    pub backups: Option<BoxStream<'static, BackupSizes>>,
}

pub(crate) enum LedgerInput {
    Namespace(Change<Namespace>),
    DeviceClaim(IfServed<DeviceClaim>),
    Backups(BackupSizes),
    Ping(Ping),
    /// What one metrics endpoint has said to the ledger's questions.
    Answers(Question, Vec<Event>),
    Month(Month),
}

#[derive(Clone, Copy)]
pub(crate) enum Question {
    Samples,
    Traffic,
}

pub(crate) struct Journal {
    tracker: Tracker,
    recorder: Recorder,
    answers: Background<LedgerInput>,
    /// By [`Question`].
    unanswered: [usize; 2],
    started: Instant,
    month: MonthGauges,
    up: Gauge,
    waiting: Gauge,
    dropped: Counter,
    gaps: Counters<1>,
}

impl Journal {
    pub(crate) fn start(
        context: &Context,
        config: LedgerConfig,
        poll_interval: Duration,
    ) -> (Self, impl Stream<Item = LedgerInput> + use<>) {
        let Context { watcher, metrics, fence, .. } = context.clone();
        let LedgerConfig { location, namespaces, prices, agent_image, backups } = config;
        let need = if namespaces.is_some() { Need::Required } else { Need::BestEffort };
        let start = Moment { wall: Timestamp::now().as_second(), uptime: 0 };
        let mut tracker = Tracker::new(Inventory::new(namespaces, agent_image), start);
        tracker.events.extend(backups.is_none().then_some(Event::Retired(Source::Backups)));
        let (answers, answered) = Background::new();
        let claims = WatchSpec::all(&api::DEVICE_CLAIMS, Need::BestEffort);
        let ledger_input = stream::select_all([
            watcher
                .watch("ledger", WatchSpec::all(&api::NAMESPACES, need))
                .map(LedgerInput::Namespace)
                .boxed(),
            watcher.watch_if_served("ledger", claims).map(LedgerInput::DeviceClaim).boxed(),
            watcher.pings().map(LedgerInput::Ping).boxed(),
            stream::iter(backups).flatten().map(LedgerInput::Backups).boxed(),
            month::readings(location.clone(), prices, poll_interval)
                .map(LedgerInput::Month)
                .boxed(),
            answered.boxed(),
        ]);
        let journal = Self {
            tracker,
            recorder: Recorder::start(
                Writer::new(location, move || fence.is_open()),
                MAX_WAITING_CHANGES,
            ),
            answers,
            unanswered: [0; 2],
            started: Instant::now(),
            month: MonthGauges::new(&metrics),
            up: metrics.register("ledger_up", "Whether the last write to the ledger succeeded"),
            waiting: metrics.register("ledger_waiting_changes", "Changes that wait to be written"),
            dropped: metrics.register("ledger_dropped_changes", "Changes that could not be kept"),
            gaps: metrics.labelled(
                "ledger_gaps",
                ["reason"],
                "Gaps recorded, one for each kind of object",
            ),
        };
        (journal, ledger_input)
    }

    /// To be called first, whenever the meter wakes.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        let uptime = self.started.elapsed().as_secs().cast_signed();
        self.tracker.set_time(Moment { wall: now.as_second(), uptime });
    }

    /// The ledger's time, unless that is in doubt.
    pub(crate) fn now(&self) -> Option<i64> {
        self.tracker.clock.is_confirmed().then(|| self.tracker.clock.now())
    }

    /// To be followed by [`Self::see`].
    pub(crate) fn apply(&mut self, observed: &Observed, ledger_input: LedgerInput) {
        match ledger_input {
            LedgerInput::Namespace(change) => self.tracker.see_namespace(observed, change),
            LedgerInput::DeviceClaim(seen) => self.tracker.see_claim(observed, seen),
            LedgerInput::Backups(sizes) => self.tracker.see_backups(observed, sizes),
            LedgerInput::Ping(ping) => self.tracker.record_ping(ping),
            LedgerInput::Answers(question, events) => {
                self.unanswered[question as usize] -= 1;
                self.tracker.events.extend(events);
            }
            LedgerInput::Month(month) => self.month.show(month),
        }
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
        if let Some(now) = self.now() {
            self.ask(observed, pollers, now);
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

    fn ask(&mut self, observed: &Observed, pollers: &Pollers, now: i64) {
        let route = |namespace: &str| observed.route(namespace);
        for question in [Question::Samples, Question::Traffic] {
            let unanswered = &mut self.unanswered[question as usize];
            let asking = match question {
                _ if *unanswered > 0 => continue,
                Question::Samples => pollers.backfill(self.recorder.take_backfills(), route),
                Question::Traffic => {
                    pollers.traffic(self.recorder.take_traffic_queries(), route, now)
                }
            };
            *unanswered = asking.len();
            for answers in asking {
                self.answers.start(async move { LedgerInput::Answers(question, answers.await) });
            }
        }
    }

    fn record(&mut self) {
        let now = self.tracker.clock.now();
        self.tracker.events.drain(..).for_each(|event| self.recorder.record(now, event));
    }
}
