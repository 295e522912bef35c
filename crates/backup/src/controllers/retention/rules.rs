//! Which Backups of a series are kept. They are judged one by one, the newest first, so that the
//! bucket is asked only about those whose presence lets others expire. There is no I/O here.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::api::class::Retention;
use crate::api::fields::elapsed;

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(super) struct Candidate {
    pub taken_at: Timestamp,
    /// Whether it records where its data is. One that does not cannot replace one that does.
    pub is_checkable: bool,
    pub is_good: bool,
    pub is_suspect: bool,
    pub is_held: bool,
    pub is_drilled: bool,
}

/// What the bucket says about a Backup now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    InBucket,
    NothingRecorded,
    Missing,
    NotAsked,
}

/// The good Backups so far.
#[derive(Default)]
struct Kept {
    count: usize,
    /// For hours, days, weeks and months: the last that has a Backup, and how many have.
    periods: [(Option<i64>, usize); 4],
    has_drilled: bool,
}

pub(super) struct Selection {
    rules: Retention,
    now: Timestamp,
    in_bucket: Kept,
    /// Those too that record no data.
    all: Kept,
    /// A suspect Backup is newer than every good one, so the application may be failing now.
    is_stopped: bool,
}

impl Selection {
    pub(super) fn new(rules: Retention, now: Timestamp) -> Self {
        Self { rules, now, in_bucket: Kept::default(), all: Kept::default(), is_stopped: false }
    }

    /// If not, the bucket need not be asked at all.
    pub(super) fn may_expire(rules: Retention, candidates: &[Candidate], now: Timestamp) -> bool {
        let mut selection = Self::new(rules, now);
        candidates.iter().any(|candidate| {
            let presence = if selection.needs_check(candidate) {
                Presence::InBucket
            } else {
                Presence::NotAsked
            };
            !selection.keeps(candidate, presence)
        })
    }

    /// Whether the next Backup's presence decides anything for older ones.
    pub(super) fn needs_check(&self, candidate: &Candidate) -> bool {
        let is_counted = self.rules.keep_last.is_some() && self.is_recent(candidate);
        candidate.is_good
            && !self.is_stopped
            && (self.newer(candidate).count == 0 || is_counted || self.fills_a_place(candidate))
    }

    /// Judges the next Backup.
    pub(super) fn keeps(&mut self, candidate: &Candidate, presence: Presence) -> bool {
        self.is_stopped |= candidate.is_suspect && self.all.count == 0;
        let is_kept = self.is_stopped
            || candidate.is_suspect
            || candidate.is_held
            || self.newer(candidate).count == 0
            || self.is_recent(candidate)
            || (candidate.is_good
                && presence != Presence::Missing
                && self.fills_a_place(candidate));
        if presence == Presence::InBucket {
            self.in_bucket.add(candidate);
        }
        if matches!(presence, Presence::InBucket | Presence::NothingRecorded) {
            self.all.add(candidate);
        }
        is_kept
    }

    fn newer(&self, candidate: &Candidate) -> &Kept {
        if candidate.is_checkable { &self.in_bucket } else { &self.all }
    }

    /// Within both `keep-last` and `max-age`, as far as they are set.
    fn is_recent(&self, candidate: &Candidate) -> bool {
        let Retention { keep_last, max_age, .. } = self.rules;
        (keep_last.is_some() || max_age.is_some())
            && keep_last.is_none_or(|count| self.newer(candidate).count < count)
            && max_age.is_none_or(|age| elapsed(candidate.taken_at, self.now) <= age)
    }

    /// Whether it is the newest that passed a drill, or the newest of a period that is kept.
    fn fills_a_place(&self, candidate: &Candidate) -> bool {
        let newer = self.newer(candidate);
        let mut periods =
            newer.periods.iter().zip(periods(candidate.taken_at)).zip(self.rules.keep_periods);
        (candidate.is_drilled && !newer.has_drilled)
            || periods.any(|((&(last, count), own), limit)| count < limit && last != Some(own))
    }
}

impl Kept {
    fn add(&mut self, candidate: &Candidate) {
        self.count += 1;
        self.has_drilled |= candidate.is_drilled;
        for ((last, count), own) in self.periods.iter_mut().zip(periods(candidate.taken_at)) {
            *count += usize::from(last.replace(own) != Some(own));
        }
    }
}

/// Numbers for the hour, day, week and month, in UTC. A week begins on Monday.
fn periods(time: Timestamp) -> [i64; 4] {
    let (hour, date) = (time.as_second().div_euclid(3600), Offset::UTC.to_datetime(time));
    let day = hour.div_euclid(24);
    [hour, day, (day + 3).div_euclid(7), i64::from(date.year()) * 12 + i64::from(date.month())]
}
