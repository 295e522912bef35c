//! Which object to look at next. It holds keys, not work: the decision is made on the way out,
//! from the newest state.
//!
//! ```text
//!            pop              finish(Wrote)                    seen
//! Queued ─────────▶ Running ───────────────▶ Settling ──────────────────▶ Queued
//!                           └──────────────▶ BackingOff ────────────────▶ Queued
//!                             finish(Failed)              time, push or seen
//! ```
//!
//! Settling is what keeps a controller from acting twice on a cache that lacks its own write.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Backoff, Key, Retry};

/// One tenant gets only a part of the slots, so a namespace whose writes hang delays no other.
const RUNNING_PER_LANE: usize = 12;
const RUNNING_IN_ALL: usize = 32;
/// A write that changed nothing produces no watch event to end the wait.
const SETTLE_DEADLINE: Duration = Duration::from_secs(5);
const SOON: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(30) };
const LATER: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_mins(2) };

pub trait Item: Clone + Ord + Hash {
    /// Lanes take turns. A lane is a tenant: usually the namespace.
    fn lane(&self) -> &Arc<str>;
}

impl Item for Key {
    fn lane(&self) -> &Arc<str> {
        &self.namespace
    }
}

/// How the work on an item ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// No watch will show anything of it.
    Nothing,
    /// The item's object was written, and [`WorkQueue::seen`] will follow.
    Wrote,
    Failed(Retry),
}

#[derive(Clone, Copy)]
enum Phase {
    Queued,
    Running { pushed: bool, seen: bool },
    Settling { pushed: bool, until: Instant },
    BackingOff { until: Instant },
}

struct Entry {
    phase: Phase,
    failures: u32,
}

struct Lane<I> {
    queued: VecDeque<I>,
    running: usize,
}

pub struct WorkQueue<I> {
    entries: HashMap<I, Entry>,
    lanes: HashMap<Arc<str>, Lane<I>>,
    /// The lanes that have something queued, in the order of their turns.
    turns: VecDeque<Arc<str>>,
    timers: BTreeSet<(Instant, I)>,
    running: usize,
}

impl<I> Default for WorkQueue<I> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            lanes: HashMap::new(),
            turns: VecDeque::new(),
            timers: BTreeSet::new(),
            running: 0,
        }
    }
}

impl<I: Item> Extend<I> for WorkQueue<I> {
    fn extend<T: IntoIterator<Item = I>>(&mut self, items: T) {
        for item in items {
            self.push(item);
        }
    }
}

impl<I: Item> WorkQueue<I> {
    /// Something that the item's decision reads has changed.
    pub fn push(&mut self, item: I) {
        match self.entries.get_mut(&item).map(|entry| &mut entry.phase) {
            Some(Phase::Queued) => {}
            Some(Phase::Running { pushed, .. } | Phase::Settling { pushed, .. }) => *pushed = true,
            Some(Phase::BackingOff { .. }) | None => self.enqueue(item),
        }
    }

    /// The watch has shown a change to the object that the item writes.
    pub fn seen(&mut self, item: I) {
        match self.entries.get_mut(&item).map(|entry| &mut entry.phase) {
            Some(Phase::Queued) => {}
            Some(Phase::Running { seen, .. }) => *seen = true,
            Some(Phase::Settling { .. } | Phase::BackingOff { .. }) | None => self.enqueue(item),
        }
    }

    /// The next item, if one is due and may run. It runs until [`Self::finish`].
    pub fn pop(&mut self, now: Instant) -> Option<I> {
        self.expire_timers(now);
        if self.running >= RUNNING_IN_ALL {
            return None;
        }
        let has_room = |name: &Arc<str>| self.lanes[name].running < RUNNING_PER_LANE;
        let name = self.turns.remove(self.turns.iter().position(has_room)?)?;
        let lane = self.lanes.get_mut(&name)?;
        let item = lane.queued.pop_front()?;
        lane.running += 1;
        self.running += 1;
        if !lane.queued.is_empty() {
            self.turns.push_back(name);
        }
        self.entries.get_mut(&item)?.phase = Phase::Running { pushed: false, seen: false };
        Some(item)
    }

    pub fn finish(&mut self, item: I, done: Done, now: Instant) {
        let Some(entry) = self.entries.get_mut(&item) else { return };
        let Phase::Running { pushed, seen } = entry.phase else { return };
        self.running -= 1;
        if let Some(lane) = self.lanes.get_mut(item.lane()) {
            lane.running -= 1;
            if lane.running == 0 && lane.queued.is_empty() {
                self.lanes.remove(item.lane());
            }
        }

        let failed = matches!(done, Done::Failed(_));
        entry.failures = if failed { entry.failures.saturating_add(1) } else { 0 };
        let (until, phase) = match done {
            _ if seen => return self.enqueue(item),
            Done::Nothing if pushed => return self.enqueue(item),
            Done::Nothing => {
                self.entries.remove(&item);
                return;
            }
            Done::Wrote => {
                let until = now + SETTLE_DEADLINE;
                (until, Phase::Settling { pushed, until })
            }
            Done::Failed(retry) => {
                let backoff = if retry == Retry::Later && !pushed { LATER } else { SOON };
                let until = now + backoff.after(entry.failures);
                (until, Phase::BackingOff { until })
            }
        };
        entry.phase = phase;
        self.timers.insert((until, item));
    }

    /// Completes when an item's wait is over; never, if none is waiting.
    pub async fn timer(&self) {
        match self.timers.first() {
            Some(&(until, _)) => tokio::time::sleep_until(until.into()).await,
            None => std::future::pending().await,
        }
    }

    /// How many items are queued, running or waiting.
    pub fn unfinished(&self) -> usize {
        self.entries.len()
    }

    fn expire_timers(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|&(until, _)| until <= now) {
            let Some((_, item)) = self.timers.pop_first() else { break };
            match self.entries.get(&item).map(|entry| entry.phase) {
                Some(Phase::Settling { pushed: false, .. }) => drop(self.entries.remove(&item)),
                _ => self.enqueue(item),
            }
        }
    }

    fn enqueue(&mut self, item: I) {
        let fresh = Entry { phase: Phase::Queued, failures: 0 };
        let entry = self.entries.entry(item.clone()).or_insert(fresh);
        if let Phase::Settling { until, .. } | Phase::BackingOff { until } = entry.phase {
            self.timers.remove(&(until, item.clone()));
        }
        entry.phase = Phase::Queued;
        let empty = || Lane { queued: VecDeque::new(), running: 0 };
        let lane = self.lanes.entry(item.lane().clone()).or_insert_with(empty);
        if lane.queued.is_empty() {
            self.turns.push_back(item.lane().clone());
        }
        lane.queued.push_back(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running(key: &Key, now: Instant) -> WorkQueue<Key> {
        let mut queue = WorkQueue::default();
        queue.push(key.clone());
        queue.push(key.clone());
        assert_eq!(queue.pop(now).as_ref(), Some(key));
        assert_eq!(queue.pop(now), None, "pushed twice, run once");
        queue
    }

    #[test]
    fn a_tenant_whose_work_hangs_delays_no_other() {
        let (mut queue, now) = (WorkQueue::default(), Instant::now());
        (0..1000).for_each(|n| queue.push(Key::new("busy", n.to_string())));
        assert_eq!(std::iter::from_fn(|| queue.pop(now)).count(), RUNNING_PER_LANE);
        queue.push(Key::new("quiet", "a"));
        assert_eq!(queue.pop(now), Some(Key::new("quiet", "a")));
    }

    #[test]
    fn after_a_write_the_item_waits_until_the_watch_shows_it() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.finish(key.clone(), Done::Wrote, now);
        queue.push(key.clone());
        assert_eq!(queue.pop(now), None);
        queue.seen(key.clone());
        assert_eq!(queue.pop(now), Some(key.clone()));
        queue.finish(key, Done::Nothing, now);
        assert_eq!((queue.unfinished(), queue.timers.len(), queue.lanes.len()), (0, 0, 0));
    }

    #[test]
    fn the_watch_may_be_faster_than_the_answer() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.seen(key.clone());
        queue.finish(key.clone(), Done::Wrote, now);
        assert_eq!(queue.pop(now), Some(key));
    }

    #[test]
    fn a_write_that_is_never_seen_loses_no_later_change_and_is_not_repeated() {
        let (key, now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        queue.push(key.clone());
        queue.finish(key.clone(), Done::Wrote, now);
        assert_eq!(queue.pop(now + SETTLE_DEADLINE), Some(key.clone()));
        queue.finish(key, Done::Wrote, now);
        assert_eq!(queue.pop(now + SETTLE_DEADLINE), None);
        assert_eq!(queue.unfinished(), 0);
    }

    #[test]
    fn failures_back_off_and_an_edit_cuts_the_wait_short() {
        let (key, mut now) = (Key::new("ns", "a"), Instant::now());
        let mut queue = running(&key, now);
        for failures in 1..12 {
            queue.finish(key.clone(), Done::Failed(Retry::Later), now);
            let wait = LATER.after(failures);
            assert_eq!(queue.pop(now + wait / 2), None);
            now += wait;
            assert_eq!(queue.pop(now), Some(key.clone()));
        }
        queue.finish(key.clone(), Done::Failed(Retry::Later), now);
        queue.push(key.clone());
        assert_eq!(queue.pop(now), Some(key));
    }
}
