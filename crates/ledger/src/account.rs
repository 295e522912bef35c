//! What a sighting does to an object's record. No database, no clock.

use std::ops::Range;

use crate::interval::{Interval, Level, Provenance};
use crate::store::storable;
use crate::{End, Reading, Sighting, Source};

/// How far ahead of ours a clock in the cluster is believed to run.
const CLOCK_SKEW: i64 = 60;
/// An object that is older than the ledger by no more than this is taken as seen from its start.
const AS_GOOD_AS_SEEN: i64 = 60;
/// The resource under which an object is listed that has never been readable.
const UNREADABLE: &str = "unreadable-object";

/// All that is needed of an object's past to go on with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    pub began: i64,
    /// Whether `began` is the cluster's word, and not an assumption that its word may replace.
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
pub(crate) struct Moment {
    pub at: i64,
    /// Until when the object's source is known to have been watched, if it ever was.
    pub watched_until: Option<i64>,
    /// Whether it has not been watched since.
    pub after_gap: bool,
}

impl Moment {
    /// The last time at which an object that is now gone was certainly there.
    pub(crate) fn last_sighting(self) -> i64 {
        if self.after_gap { self.watched_until.unwrap_or(0).min(self.at) } else { self.at }
    }
}

/// Brings an account in line with a sighting. `None` is an object that has never held anything.
pub(crate) fn settle(
    known: Option<Account>,
    sighting: &Sighting,
    moment: Moment,
    edits: &mut Vec<Edit>,
) -> Option<Account> {
    let wanted = levels(known.as_ref().map_or(&[], |it| &it.open), sighting);
    let stated = sighting.started.map(|it| it.min(moment.at + CLOCK_SKEW));
    let was_open = known.is_some();
    let mut account = match known {
        Some(account) if account.open.is_empty() && sighting.end.is_some() => return Some(account),
        Some(account) => account,
        None if wanted.is_empty() => return None,
        // Its size tells nothing of the time before, but samples may.
        None if sighting.source == Source::Buckets => {
            let unknown: Vec<_> =
                wanted.iter().map(|(it, _)| (it.clone(), Level::UNKNOWN)).collect();
            Account::open(assumed_start(sighting, moment), &unknown)
        }
        // It may have been smaller before there was a ledger, or have had to wait.
        None if sighting.source != Source::Pods
            && moment.watched_until.is_none()
            && sighting.created < moment.at - AS_GOOD_AS_SEEN =>
        {
            let held: Vec<_> =
                wanted.iter().map(|(it, level)| (it.clone(), level.held())).collect();
            Account::open(sighting.created, &held)
        }
        None => Account::open(stated.unwrap_or_else(|| assumed_start(sighting, moment)), &wanted),
    };
    if let Some(stated) = stated {
        account.restate_start(stated, edits);
    }

    if let Some(said) = sighting.end {
        let (End::At(time) | End::NotBefore(time)) = said;
        let is_stated = matches!(said, End::At(_)) && time >= account.began;
        let time = time.min(moment.at + CLOCK_SKEW);
        let end = if was_open && !is_stated { time.max(moment.last_sighting()) } else { time };
        if moment.after_gap && !account.is_at(&wanted) {
            account.hold_from(moment.last_sighting().min(end), edits);
        }
        if is_stated && end < account.closed_until {
            edits.push(Edit::Erase(end..account.closed_until));
            account.closed_until = end;
        }
        account.close(end, edits);
        return Some(account);
    }

    // Nobody saw when in the gap it changed. A bucket may also have changed and changed back.
    if moment.after_gap && (sighting.source == Source::Buckets || !account.is_at(&wanted)) {
        account.hold_from(moment.last_sighting(), edits);
    }
    account.move_to(&wanted, moment.at, edits);
    Some(account)
}

/// The start of an object of which the cluster says only when it was made.
fn assumed_start(sighting: &Sighting, moment: Moment) -> i64 {
    let created = sighting.created.min(moment.at);
    match sighting.source {
        // A pod that has a node and was not scheduled was made with it.
        Source::Pods => created,
        // The years before the ledger are not asked of the metrics store.
        Source::Buckets if moment.watched_until.is_none() => moment.at,
        // One that is older was seen to hold nothing.
        _ if moment.watched_until.is_none_or(|until| created >= until) => created,
        _ => moment.at,
    }
}

type Levels = [(String, Level)];

fn levels(open: &[Open], sighting: &Sighting) -> Vec<(String, Level)> {
    let Some(readings) = &sighting.readings else {
        let held: Vec<_> = open.iter().map(|it| (it.resource.clone(), it.level.held())).collect();
        return if held.is_empty() { vec![(UNREADABLE.to_owned(), Level::UNKNOWN)] } else { held };
    };
    let level = |(resource, reading): &(String, Reading)| {
        let resource = storable(resource);
        let last = open.iter().find(|it| it.resource == resource).map(|it| it.level);
        let level = match *reading {
            Reading::Measured(amount) => Level::new(Provenance::Measured, amount),
            Reading::Held(amount) => Level::new(Provenance::Held, amount),
            Reading::Unknown => Level::UNKNOWN,
            Reading::NoAnswer => last.map_or(Level::UNKNOWN, Level::held),
            Reading::EarlyZero => (last.filter(|it| it.is_positive()))
                .map_or(Level::new(Provenance::Measured, 0), Level::held),
        };
        (resource, level)
    };
    readings.iter().map(level).collect()
}

impl Account {
    fn open(began: i64, levels: &Levels) -> Self {
        let mut account =
            Self { began, began_is_stated: false, closed_until: began, open: Vec::new() };
        account.move_to(levels, began, &mut Vec::new());
        account
    }

    /// Ends everything that is open.
    pub(crate) fn close(&mut self, at: i64, edits: &mut Vec<Edit>) {
        self.move_to(&[], at, edits);
    }

    fn is_at(&self, levels: &Levels) -> bool {
        self.open.len() == levels.len() && self.open.iter().all(|open| open.is_among(levels))
    }

    fn hold_from(&mut self, at: i64, edits: &mut Vec<Edit>) {
        let held: Vec<_> =
            self.open.iter().map(|it| (it.resource.clone(), it.level.held())).collect();
        self.move_to(&held, at, edits);
    }

    /// Closes what differs from `levels` and opens what is missing. What is the same stays open.
    fn move_to(&mut self, levels: &Levels, at: i64, edits: &mut Vec<Edit>) {
        let latest_start = self.open.iter().map(|open| open.started).max();
        let next_start = at.max(self.closed_until).max(latest_start.unwrap_or(at));
        // An end that the cluster states may lie before changes that we only timed by our clock.
        let end = if levels.is_empty() { at } else { next_start };
        for Open { resource, level, started } in self.open.extract_if(.., |it| !it.is_among(levels))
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
