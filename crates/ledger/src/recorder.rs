//! A queue in front of the writer, so that the meter never waits for a database.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::{Backfill, Entry, Error, Event, GapReason, Source, TrafficQuery, Writer};

const ENTRIES_PER_TRANSACTION: usize = 500;
const RETRY: Duration = Duration::from_secs(1);
/// How long an exit waits for the queue to be written.
const FLUSH: Duration = Duration::from_secs(3);

/// Writes on a thread of its own. While the database is away events wait, up to a limit. Past it
/// they are dropped, and a full list is asked for when the database is back, which records the gap.
pub struct Recorder {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Whether the last transaction succeeded.
    pub is_up: bool,
    pub waiting: usize,
    pub dropped: u64,
    /// Those recorded, by [`GapReason::ALL`].
    pub gaps: [u64; GapReason::ALL.len()],
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with what it adds to `load`.
    queue: VecDeque<(Entry, usize)>,
    load: usize,
    limit: usize,
    numbered: i64,
    /// The number of each source's latest full list, and of the latest answers from a metrics store.
    lists: [i64; Source::ALL.len()],
    samples: i64,
    traffic: i64,
    /// The entries up to this number are written, or given up.
    done: i64,
    /// Events were lost, so later ones would give wrong intervals. They are dropped until a full list.
    is_dropping: bool,
    is_closed: bool,
    backfills: Vec<Backfill>,
    traffic_queries: Vec<TrafficQuery>,
    status: Status,
}

impl Recorder {
    /// At most `limit` changes wait, besides one full list of each source.
    pub fn start(writer: Writer, limit: usize) -> Self {
        let state = Mutex::new(State { limit, ..State::default() });
        let shared = Arc::new(Shared { state, changed: Condvar::new() });
        let theirs = shared.clone();
        Self { shared, thread: Some(std::thread::spawn(move || theirs.write(writer))) }
    }

    pub fn record(&self, at: i64, event: Event) {
        self.shared.state().push(at, event);
        self.shared.changed.notify_all();
    }

    /// If this is true, the caller must go on with a full list of every source.
    pub fn needs_relist(&self) -> bool {
        let mut state = self.shared.state();
        let is_needed = state.is_dropping && state.status.is_up && state.queue.is_empty();
        state.is_dropping &= !is_needed;
        is_needed
    }

    /// The ranges for which samples should be asked.
    pub fn take_backfills(&self) -> Vec<Backfill> {
        let mut state = self.shared.state();
        if state.samples > state.done { Vec::new() } else { std::mem::take(&mut state.backfills) }
    }

    /// The buckets whose counters should be read.
    pub fn take_traffic_queries(&self) -> Vec<TrafficQuery> {
        let mut state = self.shared.state();
        if state.traffic > state.done {
            Vec::new()
        } else {
            std::mem::take(&mut state.traffic_queries)
        }
    }

    /// Passes on a panic of the writer's thread: a restart is better than a ledger that has stopped.
    pub fn status(&mut self) -> Status {
        if let Some(Err(panic)) =
            self.thread.take_if(|thread| thread.is_finished()).map(JoinHandle::join)
        {
            std::panic::resume_unwind(panic);
        }
        let state = self.shared.state();
        Status { waiting: state.load, ..state.status.clone() }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.is_closed = true;
        self.shared.changed.notify_all();
        drop(self.shared.changed.wait_timeout_while(state, FLUSH, |state| state.status.is_up));
    }
}

impl State {
    fn push(&mut self, at: i64, event: Event) {
        if !self.is_dropping && self.load >= self.limit {
            tracing::error!("too many changes wait for the ledger; this will be a gap in it");
            self.is_dropping = true;
        }
        if self.is_dropping {
            self.status.dropped += u64::from(!matches!(event, Event::Watching(_)));
            return;
        }
        self.numbered += 1;
        let weight = match &event {
            Event::Listed { source, objects, .. } => {
                let before = std::mem::replace(&mut self.lists[*source as usize], self.numbered);
                if before > self.done { objects.len() + 1 } else { 0 }
            }
            // So there is at most one between two changes.
            Event::Watching(now) => {
                let is_same = |entry: &Entry| matches!(&entry.event, Event::Watching(before) if before == now);
                self.queue.pop_back_if(|(last, _)| is_same(last));
                0
            }
            // All are sent with a full list.
            Event::Namespace(_) | Event::Expected(_) | Event::Retired(_) => 0,
            // No more are asked for until these are written.
            Event::Samples(..) => {
                self.samples = self.numbered;
                0
            }
            Event::Traffic { .. } => {
                self.traffic = self.numbered;
                0
            }
            Event::Applied(_) | Event::Deleted(_) => 1,
        };
        self.load += weight;
        self.queue.push_back((Entry { number: self.numbered, at, event }, weight));
    }

    fn take_batch(&mut self) -> Vec<Entry> {
        let count = self.queue.len().min(ENTRIES_PER_TRANSACTION);
        let (batch, weights): (_, Vec<_>) = self.queue.drain(..count).unzip();
        self.load -= weights.iter().sum::<usize>();
        batch
    }

    /// The waiting events build on earlier ones that the ledger has lost.
    fn give_up(&mut self) {
        self.status.dropped += self.load as u64;
        (self.queue, self.load) = Default::default();
        (self.done, self.is_dropping) = (self.numbered, true);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, mut writer: Writer) {
        let ledger = writer.location.to_string();
        // The first is empty: it takes the ledger over at once, before the cluster is listed.
        let mut batch: Vec<Entry> = Vec::new();
        let mut last_error = None;
        loop {
            let (number, at) = batch.last().map_or((0, 0), |entry| (entry.number, entry.at));
            let result = writer
                .write(&batch)
                .and_then(|()| Ok((writer.backfills(at)?, writer.traffic_queries(at)?)));
            let mut state = self.state();
            state.status.gaps = writer.gaps;
            match result {
                Ok(questions) => {
                    if !std::mem::replace(&mut state.status.is_up, true) {
                        tracing::info!(ledger, "recording usage");
                    }
                    (state.backfills, state.traffic_queries) = questions;
                    (state.done, last_error) = (number.max(state.done), None);
                    batch.clear();
                    let is_idle = |state: &mut State| state.queue.is_empty() && !state.is_closed;
                    state = self
                        .changed
                        .wait_while(state, is_idle)
                        .unwrap_or_else(PoisonError::into_inner);
                    if state.queue.is_empty() {
                        break;
                    }
                    batch = state.take_batch();
                }
                Err(error) => {
                    state.status.is_up = false;
                    if last_error.replace(error.to_string()) != last_error {
                        tracing::error!(ledger, %error, "cannot record usage");
                    }
                    if matches!(error, Error::Fenced | Error::Behind) {
                        batch.clear();
                        state.give_up();
                    }
                    if state.is_closed {
                        break;
                    }
                    drop(state);
                    std::thread::sleep(RETRY);
                }
            }
        }
        drop(writer);
        self.state().status.is_up = false;
        self.changed.notify_all();
    }
}
