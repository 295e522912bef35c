//! How an object's new state changes its intervals. No database, no clock.

use std::ops::Range;

use crate::interval::{Interval, Level, Provenance};
use crate::store::storable;
use crate::{End, ObjectState, Reading, Source};

/// How far ahead of ours a clock in the cluster is believed to run.
const MAX_CLOCK_SKEW: i64 = 60;
/// The resource under which an object is listed that has never been readable.
const UNREADABLE: &str = "unreadable-object";

/// All that is needed of an object's past to go on with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Timeline {
    pub began: i64,
    /// Whether `began` comes from a timestamp in the cluster. If not, such a timestamp replaces it.
    pub began_is_stated: bool,
    /// No closed interval ends later, and no new one starts earlier: nothing is counted twice.
    pub closed_until: i64,
    pub open: Vec<Open>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Open {
    pub resource: String,
    pub level: Level,
    pub started: i64,
}

/// A change to the closed intervals. They are made in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Add(Interval),
    Erase(Range<i64>),
}

#[derive(Clone, Copy)]
pub(crate) struct Observation {
    pub at: i64,
    /// Until when the object's source is known to have been watched, if it ever was.
    pub watched_until: Option<i64>,
    /// Whether it has not been watched since.
    pub after_gap: bool,
}

impl Observation {
    /// The last time at which an object that is now gone was certainly there.
    pub(crate) fn last_seen(self) -> i64 {
        if self.after_gap { self.watched_until.unwrap_or(0).min(self.at) } else { self.at }
    }
}

/// Brings a timeline in line with the object's state. `None` is an object that has never held anything.
pub(crate) fn update(
    known: Option<Timeline>,
    state: &ObjectState,
    seen: Observation,
    edits: &mut Vec<Edit>,
) -> Option<Timeline> {
    let wanted = levels(known.as_ref().map_or(&[], |timeline| &timeline.open), state);
    // A node's clock goes into the start. The creation is by the API server's.
    let stated = state.started.map(|start| start.max(state.created).min(seen.at + MAX_CLOCK_SKEW));
    let was_open = known.is_some();
    let mut timeline = match known {
        Some(timeline) if timeline.open.is_empty() && state.end.is_some() => return Some(timeline),
        Some(timeline) => timeline,
        None if wanted.is_empty() => return None,
        // Its size tells nothing of the time before, but samples may.
        None if state.source == Source::Buckets => {
            let unknown: Vec<_> =
                wanted.iter().map(|(resource, _)| (resource.clone(), Level::UNKNOWN)).collect();
            Timeline::open(assumed_start(state, seen), &unknown)
        }
        None => Timeline::open(stated.unwrap_or_else(|| assumed_start(state, seen)), &wanted),
    };
    if let Some(stated) = stated {
        timeline.restate_start(stated, edits);
    }

    if let Some(said) = state.end {
        let (End::At(time) | End::NotBefore(time)) = said;
        let is_stated = matches!(said, End::At(_)) && time >= timeline.began;
        let time = time.min(seen.at + MAX_CLOCK_SKEW);
        let end = if was_open && !is_stated { time.max(seen.last_seen()) } else { time };
        if seen.after_gap && !timeline.is_at(&wanted) {
            timeline.hold_from(seen.last_seen().min(end), edits);
        }
        if is_stated {
            timeline.cut_off(end, edits);
        } else {
            timeline.close(end, edits);
        }
        return Some(timeline);
    }

    // Nobody saw when in the gap it changed. A bucket may also have changed and changed back.
    if seen.after_gap && (state.source.is_sampled() || !timeline.is_at(&wanted)) {
        timeline.hold_from(seen.last_seen(), edits);
    }
    timeline.move_to(&wanted, seen.at, edits);
    Some(timeline)
}

/// The start of an object of which the cluster says only when it was made.
fn assumed_start(state: &ObjectState, seen: Observation) -> i64 {
    let created = state.created.min(seen.at);
    match state.source {
        _ if state.holds_from_creation => created,
        Source::Backups => seen.at,
        // The years before the ledger are not asked of the metrics store.
        Source::Buckets if seen.watched_until.is_none() => seen.at,
        // One that is older was seen to hold nothing.
        _ if seen.watched_until.is_none_or(|until| created >= until) => created,
        _ => seen.at,
    }
}

type Levels = [(String, Level)];

fn levels(open: &[Open], state: &ObjectState) -> Vec<(String, Level)> {
    let Some(readings) = &state.readings else {
        let held: Vec<_> =
            open.iter().map(|open| (open.resource.clone(), open.level.held())).collect();
        return if held.is_empty() { vec![(UNREADABLE.to_owned(), Level::UNKNOWN)] } else { held };
    };
    let level = |(resource, reading): &(String, Reading)| {
        let resource = match open {
            // A bound claim without a class can be given any, although its volume stays the same.
            [only]
                if state.source == Source::Volumes
                    && readings.len() == 1
                    && only.level.is_positive() =>
            {
                only.resource.clone()
            }
            _ => storable(resource),
        };
        let last = open.iter().find(|open| open.resource == resource).map(|open| open.level);
        let last_held = last.map_or(Level::UNKNOWN, Level::held);
        // Asking for more than can be stored must not make what an object has free.
        let or_last = |provenance, amount| match Level::new(provenance, amount) {
            Level::UNKNOWN => last_held,
            level => level,
        };
        let level = match *reading {
            Reading::Measured(amount) => or_last(Provenance::Measured, amount),
            Reading::Held(amount) => or_last(Provenance::Held, amount),
            Reading::SelfReported(amount) => or_last(Provenance::SelfReported, amount),
            Reading::Unknown => Level::UNKNOWN,
            Reading::NoAnswer => last_held,
            Reading::EarlyZero => (last.filter(|level| level.is_positive()))
                .map_or(Level::new(Provenance::Measured, 0), Level::held),
        };
        (resource, level)
    };
    readings.iter().map(level).collect()
}

impl Timeline {
    fn open(began: i64, levels: &Levels) -> Self {
        let mut timeline =
            Self { began, began_is_stated: false, closed_until: began, open: Vec::new() };
        timeline.move_to(levels, began, &mut Vec::new());
        timeline
    }

    /// Ends everything that is open.
    pub(crate) fn close(&mut self, at: i64, edits: &mut Vec<Edit>) {
        self.move_to(&[], at, edits);
    }

    /// Ends it at a time that may lie before what has been closed.
    pub(crate) fn cut_off(&mut self, at: i64, edits: &mut Vec<Edit>) {
        if at < self.closed_until {
            edits.push(Edit::Erase(at..self.closed_until));
            self.closed_until = at;
        }
        self.close(at, edits);
    }

    fn is_at(&self, levels: &Levels) -> bool {
        self.open.len() == levels.len() && self.open.iter().all(|open| open.is_among(levels))
    }

    fn hold_from(&mut self, at: i64, edits: &mut Vec<Edit>) {
        let held: Vec<_> =
            self.open.iter().map(|open| (open.resource.clone(), open.level.held())).collect();
        self.move_to(&held, at, edits);
    }

    /// Closes what differs from `levels` and opens what is missing. What is the same stays open.
    fn move_to(&mut self, levels: &Levels, at: i64, edits: &mut Vec<Edit>) {
        let latest_start = self.open.iter().map(|open| open.started).max();
        let next_start = at.max(self.closed_until).max(latest_start.unwrap_or(at));
        // An end that the cluster states may lie before changes that we only timed by our clock.
        let end = if levels.is_empty() { at } else { next_start };
        for Open { resource, level, started } in
            self.open.extract_if(.., |open| !open.is_among(levels))
        {
            if started < end {
                edits.push(Edit::Add(Interval { resource, level, during: started..end }));
                self.closed_until = self.closed_until.max(end);
            }
        }
        for (resource, level) in levels {
            if self.open.iter().all(|open| open.resource != *resource) {
                self.open.push(Open {
                    resource: resource.clone(),
                    level: *level,
                    started: next_start,
                });
            }
        }
    }

    /// A stated start replaces an assumed one. Once stated it can only move back, so that a
    /// condition which is written anew erases nothing.
    fn restate_start(&mut self, stated: i64, edits: &mut Vec<Edit>) {
        let began = self.began;
        if stated < began {
            for open in &mut self.open {
                if open.started == began {
                    open.started = stated;
                } else {
                    let (resource, level) = (open.resource.clone(), open.level);
                    edits.push(Edit::Add(Interval { resource, level, during: stated..began }));
                }
            }
            if self.closed_until == began && self.open.iter().all(|open| open.started == stated) {
                self.closed_until = stated;
            }
            self.began = stated;
        } else if stated > began && !self.began_is_stated {
            edits.extend((self.closed_until > began).then_some(Edit::Erase(began..stated)));
            self.open.iter_mut().for_each(|open| open.started = open.started.max(stated));
            (self.began, self.closed_until) = (stated, self.closed_until.max(stated));
        }
        self.began_is_stated = true;
    }
}

impl Open {
    fn is_among(&self, levels: &Levels) -> bool {
        levels.iter().any(|(resource, level)| (resource, level) == (&self.resource, &self.level))
    }
}
