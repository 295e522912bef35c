//! Which key to reconcile next. The queue holds keys, not work, so each reconcile starts from the
//! newest state.
//!
//! ```text
//!           pop               WROTE                       observed
//! Queued ────────▶ Running ──────────▶ AwaitingWatch ──────────────────▶ Queued
//!                          ├─────────▶ BackingOff ─────────────────────▶ Queued
//!                          │  failed                 timer, push or observed
//!                          └─────────▶ Scheduled ──────────────────────▶ Queued
//!                          requeue_after
//! ```
//!
//! `AwaitingWatch` keeps a controller from acting twice on a cache that lacks its own write.
//! kube's `Controller` has neither that nor a limit for each tenant, so it is not used.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::backoff::Backoff;
use crate::error::{ApiError, Retry};
use crate::object::Key;

/// A write that changed nothing produces no watch event to end the wait.
const AWAIT_WATCH_TIMEOUT: Duration = Duration::from_secs(5);
const SOON: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(30) };
const LATER: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_mins(2) };
/// A dry run changes nothing, so reconciling sooner would only repeat the log.
const MIN_DRY_RUN_REQUEUE: Duration = Duration::from_mins(1);

pub trait QueueKey: Clone + Ord + Hash {
    /// Tenants take turns, and each has a limit of its own. Usually the namespace.
    fn tenant(&self) -> &Arc<str>;
}

impl QueueKey for Key {
    fn tenant(&self) -> &Arc<str> {
        &self.namespace
    }
}

/// How many keys are reconciled at once.
#[derive(Clone, Copy)]
pub struct Limits {
    pub per_tenant: usize,
    pub total: usize,
}

impl Limits {
    /// One tenant gets only a part of the slots, so a namespace whose writes hang delays no other.
    pub const DEFAULT: Self = Self { per_tenant: 12, total: 32 };
}

/// How a reconcile ended, and when the next one is due if nothing changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    end: End,
    requeue_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Done,
    Wrote,
    Failed(Retry),
}

impl Outcome {
    /// Nothing more to do until the key is queued again.
    pub const DONE: Self = Self { end: End::Done, requeue_after: None };
    /// The key's object was written. It is not reconciled again before [`WorkQueue::observed`].
    pub const WROTE: Self = Self { end: End::Wrote, requeue_after: None };

    /// Try again, with a back-off that grows with each failure in a row.
    pub fn failed(retry: Retry) -> Self {
        Self { end: End::Failed(retry), requeue_after: None }
    }

    /// For a controller that decides from its cache and has sent one write.
    pub fn of_write(result: &Result<(), ApiError>) -> Self {
        result.as_ref().map_or_else(|error| Self::failed(error.retry), |()| Self::WROTE)
    }

    /// Reconcile again after this long at the latest, even during a back-off.
    pub fn requeue_after(self, delay: impl Into<Option<Duration>>) -> Self {
        Self { requeue_after: delay.into(), ..self }
    }

    /// No watch will show a dry run's write.
    pub(crate) fn in_dry_run(self) -> Self {
        Self {
            end: if self.end == End::Wrote { End::Done } else { self.end },
            requeue_after: self.requeue_after.map(|delay| delay.max(MIN_DRY_RUN_REQUEUE)),
        }
    }
}

#[derive(Clone, Copy)]
enum State {
    Queued,
    Running { pushed: bool, observed: bool },
    AwaitingWatch { requeue: bool, until: Instant },
    BackingOff { until: Instant },
    Scheduled { until: Instant },
}

impl State {
    fn timer(self) -> Option<Instant> {
        match self {
            Self::Queued | Self::Running { .. } => None,
            Self::AwaitingWatch { until, .. }
            | Self::BackingOff { until }
            | Self::Scheduled { until } => Some(until),
        }
    }
}

struct Entry {
    state: State,
    failures: u32,
}

struct TenantQueue<K> {
    queued: VecDeque<K>,
    running: usize,
}

pub struct WorkQueue<K> {
    limits: Limits,
    entries: HashMap<K, Entry>,
    tenants: HashMap<Arc<str>, TenantQueue<K>>,
    /// The tenants that have something queued, in the order of their turns.
    turns: VecDeque<Arc<str>>,
    timers: BTreeSet<(Instant, K)>,
    running: usize,
}

impl<K: QueueKey> Extend<K> for WorkQueue<K> {
    fn extend<T: IntoIterator<Item = K>>(&mut self, keys: T) {
        for key in keys {
            self.push(key);
        }
    }
}

impl<K: QueueKey> WorkQueue<K> {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            entries: HashMap::new(),
            tenants: HashMap::new(),
            turns: VecDeque::new(),
            timers: BTreeSet::new(),
            running: 0,
        }
    }

    /// Something that the key's reconcile reads has changed.
    pub fn push(&mut self, key: K) {
        match self.entries.get_mut(&key).map(|entry| &mut entry.state) {
            Some(State::Queued) => {}
            Some(State::Running { pushed, .. }) => *pushed = true,
            Some(State::AwaitingWatch { requeue, .. }) => *requeue = true,
            Some(State::BackingOff { .. } | State::Scheduled { .. }) | None => self.enqueue(key),
        }
    }

    /// The watch has shown a change to the object that the key's reconcile writes.
    pub fn observed(&mut self, key: K) {
        match self.entries.get_mut(&key).map(|entry| &mut entry.state) {
            Some(State::Queued) => {}
            Some(State::Running { observed, .. }) => *observed = true,
            _ => self.enqueue(key),
        }
    }

    /// How many keys are queued, running or waiting for a timer.
    pub fn unfinished(&self) -> usize {
        self.entries.len()
    }

    /// The next key, if one is due and may run. It counts as running until [`Self::finish`].
    pub(crate) fn pop(&mut self, now: Instant) -> Option<K> {
        self.expire_timers(now);
        if self.running >= self.limits.total {
            return None;
        }
        let has_room = |name: &Arc<str>| self.tenants[name].running < self.limits.per_tenant;
        let name = self.turns.remove(self.turns.iter().position(has_room)?)?;
        let tenant = self.tenants.get_mut(&name)?;
        let key = tenant.queued.pop_front()?;
        tenant.running += 1;
        self.running += 1;
        if !tenant.queued.is_empty() {
            self.turns.push_back(name);
        }
        self.entries.get_mut(&key)?.state = State::Running { pushed: false, observed: false };
        Some(key)
    }

    pub(crate) fn finish(&mut self, key: K, outcome: Outcome, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let State::Running { pushed, observed } = entry.state else { return };
        self.running -= 1;
        if let Some(tenant) = self.tenants.get_mut(key.tenant()) {
            tenant.running -= 1;
            if tenant.running == 0 && tenant.queued.is_empty() {
                self.tenants.remove(key.tenant());
            }
        }

        let failed = matches!(outcome.end, End::Failed(_));
        entry.failures = if failed { entry.failures.saturating_add(1) } else { 0 };
        let at_most =
            |wait: Duration| now + outcome.requeue_after.map_or(wait, |max| wait.min(max));
        entry.state = match (outcome.end, outcome.requeue_after) {
            _ if observed => return self.enqueue(key),
            (End::Done, _) if pushed => return self.enqueue(key),
            (End::Done, None) => {
                self.entries.remove(&key);
                return;
            }
            (End::Done, Some(delay)) => State::Scheduled { until: now + delay },
            (End::Wrote, delay) => State::AwaitingWatch {
                requeue: pushed || delay.is_some(),
                until: at_most(AWAIT_WATCH_TIMEOUT),
            },
            (End::Failed(retry), _) => {
                let backoff = if retry == Retry::Later && !pushed { LATER } else { SOON };
                State::BackingOff { until: at_most(backoff.after(entry.failures)) }
            }
        };
        self.timers.extend(entry.state.timer().map(|until| (until, key)));
    }

    /// Completes when a key's wait is over; never, if none is waiting.
    pub(crate) async fn timer(&self) {
        match self.timers.first() {
            Some(&(until, _)) => tokio::time::sleep_until(until.into()).await,
            None => std::future::pending().await,
        }
    }

    fn expire_timers(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|&(until, _)| until <= now) {
            let Some((_, key)) = self.timers.pop_first() else { break };
            match self.entries.get(&key).map(|entry| entry.state) {
                Some(State::AwaitingWatch { requeue: false, .. }) => {
                    self.entries.remove(&key);
                }
                _ => self.enqueue(key),
            }
        }
    }

    fn enqueue(&mut self, key: K) {
        let new = Entry { state: State::Queued, failures: 0 };
        let entry = self.entries.entry(key.clone()).or_insert(new);
        if let Some(until) = std::mem::replace(&mut entry.state, State::Queued).timer() {
            self.timers.remove(&(until, key.clone()));
        }
        let empty = || TenantQueue { queued: VecDeque::new(), running: 0 };
        let tenant = self.tenants.entry(key.tenant().clone()).or_insert_with(empty);
        if tenant.queued.is_empty() {
            self.turns.push_back(key.tenant().clone());
        }
        tenant.queued.push_back(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running(key: &Key, now: Instant) -> WorkQueue<Key> {
        let mut queue = WorkQueue::new(Limits::DEFAULT);
        queue.push(key.clone());
        queue.push(key.clone());
        assert_eq!(queue.pop(now).as_ref(), Some(key));
        assert_eq!(queue.pop(now), None, "pushed twice, run once");
        queue
    }

    #[test]
    fn a_tenant_whose_work_hangs_delays_no_other() {
        let (mut queue, now) = (WorkQueue::new(Limits::DEFAULT), Instant::now());
        (0..1000).for_each(|number| queue.push(Key::new("busy", number.to_string())));
        assert_eq!(std::iter::from_fn(|| queue.pop(now)).count(), Limits::DEFAULT.per_tenant);
        queue.push(Key::new("quiet", "a"));
        assert_eq!(queue.pop(now), Some(Key::new("quiet", "a")));
    }

    #[test]
    fn after_a_write_the_key_waits_until_the_watch_shows_it() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.finish(key.clone(), Outcome::WROTE, now);
        queue.push(key.clone());
        assert_eq!(queue.pop(now), None);
        queue.observed(key.clone());
        assert_eq!(queue.pop(now), Some(key.clone()));
        queue.finish(key, Outcome::DONE, now);
        assert_eq!((queue.unfinished(), queue.timers.len(), queue.tenants.len()), (0, 0, 0));
    }

    #[test]
    fn the_watch_may_be_faster_than_the_answer() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.observed(key.clone());
        queue.finish(key.clone(), Outcome::WROTE, now);
        assert_eq!(queue.pop(now), Some(key));
    }

    #[test]
    fn a_write_that_is_never_seen_loses_no_later_change_and_is_not_repeated() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.push(key.clone());
        queue.finish(key.clone(), Outcome::WROTE, now);
        assert_eq!(queue.pop(now + AWAIT_WATCH_TIMEOUT), Some(key.clone()));
        queue.finish(key, Outcome::WROTE, now);
        assert_eq!(queue.pop(now + AWAIT_WATCH_TIMEOUT), None);
        assert_eq!(queue.unfinished(), 0);
    }

    #[test]
    fn failures_back_off_and_an_edit_cuts_the_wait_short() {
        let (key, mut now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        for failures in 1..12 {
            queue.finish(key.clone(), Outcome::failed(Retry::Later), now);
            let wait = LATER.after(failures);
            assert_eq!(queue.pop(now + wait / 2), None);
            now += wait;
            assert_eq!(queue.pop(now), Some(key.clone()));
        }
        queue.finish(key.clone(), Outcome::failed(Retry::Later), now);
        queue.push(key.clone());
        assert_eq!(queue.pop(now), Some(key));
    }

    #[test]
    fn a_requeue_comes_on_time_or_with_an_earlier_change_and_shortens_a_back_off() {
        let (key, now, minute) = (Key::new("ns", "a"), Instant::now(), Duration::from_mins(1));
        let mut queue = running(&key, now);
        queue.finish(key.clone(), Outcome::DONE.requeue_after(minute), now);
        assert_eq!(queue.pop(now + minute / 2), None);
        assert_eq!(queue.pop(now + minute), Some(key.clone()));

        queue.finish(key.clone(), Outcome::DONE.requeue_after(minute), now);
        queue.push(key.clone());
        assert_eq!(queue.pop(now), Some(key.clone()));
        assert!(queue.timers.is_empty());

        let soon = LATER.first / 10;
        queue.finish(key.clone(), Outcome::failed(Retry::Later).requeue_after(soon), now);
        assert_eq!(queue.pop(now + soon), Some(key));
    }

    #[test]
    fn a_dry_run_waits_for_no_watch_and_does_not_spin() {
        let outcome = Outcome::WROTE.requeue_after(Duration::ZERO).in_dry_run();
        assert_eq!(outcome, Outcome::DONE.requeue_after(MIN_DRY_RUN_REQUEUE));
    }
}
