//! Whether a fall in a bucket's size is real. While one of its volume servers is down, SeaweedFS
//! reports what the others hold. So a fall is believed once each server that had the bucket has
//! been scraped after it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::size::{Answer, Cause};
use super::volume_servers::Scrapes;

/// How far back a meter that has just started looks for a server that has gone.
pub(super) const LOOK_BACK_AT_START: Duration = Duration::from_hours(24);
/// The gauge follows a server's going or return within this time: a refresh and a scrape.
pub(super) const GAUGE_LAG: Duration = Duration::from_mins(2);

/// One of a bucket's sizes, from poll to poll.
#[derive(Clone, Debug)]
pub(super) struct Trend {
    believed: u64,
    believed_at: Instant,
    pub polled_at: Instant,
    fall: Option<Fall>,
}

#[derive(Clone, Debug)]
struct Fall {
    to: u64,
    /// By the store's clock. It happened no later.
    seen_at: Option<f64>,
    servers: BTreeSet<String>,
    /// When one of them was last found missing.
    missing_at: Option<Instant>,
    /// The meter did not see it happen, and only infers it.
    is_inferred: bool,
}

impl Trend {
    pub(super) fn new(believed: u64, now: Instant) -> Self {
        Self { believed, believed_at: now, polled_at: now, fall: None }
    }

    /// For a meter that finds a server gone and the size below its recent peak.
    pub(super) fn inferred(peak: u64, missing: BTreeSet<String>, now: Instant) -> Self {
        let fall = Fall {
            to: peak,
            seen_at: None,
            servers: missing,
            missing_at: Some(now),
            is_inferred: true,
        };
        Self { fall: Some(fall), ..Self::new(peak, now) }
    }

    pub(super) fn is_fall(&self, bytes: u64) -> bool {
        bytes < self.believed
    }

    /// `holders` had the bucket at some time since the last poll. `settle` is how long
    /// a server must have been back.
    pub(super) fn after(
        &mut self,
        bytes: u64,
        holders: &BTreeSet<String>,
        scrapes: &Scrapes,
        now: Instant,
        settle: Duration,
    ) -> Answer {
        let earlier = self.fall.take();
        let is_inferred = earlier.as_ref().is_some_and(|fall| fall.is_inferred);
        let new = Fall {
            to: bytes,
            seen_at: None,
            servers: BTreeSet::new(),
            missing_at: None,
            is_inferred,
        };
        let mut fall = earlier.unwrap_or(new);
        fall.servers.extend(holders.iter().cloned());
        // The server may have been retired, and the fall a deletion on the same day.
        let has_expired = is_inferred && now - self.believed_at >= LOOK_BACK_AT_START;
        if !self.is_fall(bytes) || fall.servers.is_empty() || has_expired {
            *self = Self::new(bytes, now);
            return Ok(bytes);
        }

        let last_scrapes = || fall.servers.iter().map(|server| scrapes.last.get(server));
        let is_missing = last_scrapes().any(|last| last.is_none());
        let is_confirmed =
            fall.seen_at.is_some_and(|seen| last_scrapes().all(|last| last > Some(&seen)))
                && fall.missing_at.is_none_or(|missing| now - missing >= settle);
        if is_confirmed && bytes >= fall.to {
            *self = Self::new(bytes, now);
            return Ok(bytes);
        }
        let answer = match (is_confirmed, is_missing) {
            // It has fallen again, and that fall waits in its turn.
            (true, _) => {
                *self = Self::new(fall.to, now);
                (fall.servers, fall.is_inferred) = (holders.clone(), false);
                Ok(fall.to)
            }
            (_, true) => Err(Cause::VolumeServerMissing),
            _ => Err(Cause::FallUnconfirmed),
        };
        if is_missing {
            fall.missing_at = Some(now);
        }
        if is_confirmed || is_missing || fall.seen_at.is_none() {
            (fall.to, fall.seen_at) = (bytes, scrapes.now);
        }
        (self.fall, self.polled_at) = (Some(fall), now);
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::Cause::{FallUnconfirmed, VolumeServerMissing};
    use super::*;

    /// A poll a minute, from a size of 90 on the servers `a` and `b`. Each has the size, the servers
    /// that were scraped just before it, and in capitals those whose last scrape is an old one.
    fn answers(holders: &str, polls: &[(u64, &str)]) -> Vec<Answer> {
        let start = Instant::now();
        let mut trend = Trend::new(90, start);
        let holders = holders.chars().map(String::from).collect();
        let poll = |(minute, &(bytes, up)): (u32, &(u64, &str))| {
            let now = f64::from(minute) * 60.0;
            let scrape = |server: char| {
                (
                    server.to_lowercase().to_string(),
                    if server.is_lowercase() { now - 5.0 } else { 0.0 },
                )
            };
            let scrapes = Scrapes { now: Some(now), last: up.chars().map(scrape).collect() };
            trend.after(
                bytes,
                &holders,
                &scrapes,
                start + Duration::from_mins(minute.into()),
                GAUGE_LAG,
            )
        };
        (1..).zip(polls).map(poll).collect()
    }

    #[test]
    fn a_fall_is_believed_once_every_server_is_scraped_after_it() {
        assert_eq!(answers("ab", &[(40, "ab"), (40, "ab")]), [Err(FallUnconfirmed), Ok(40)]);
        assert_eq!(answers("", &[(40, "")]), [Ok(40)], "the store has no such series");
        assert_eq!(answers("a", &[(40, "a"), (40, "a")])[1], Ok(40), "b never had the bucket");
    }

    #[test]
    fn a_server_that_is_down_holds_the_size_however_long() {
        for size in [30, 0] {
            let polls = [vec![(size, "ab"), (size, "aB")], vec![(size, "a"); 3000]].concat();
            let answers = answers("ab", &polls);
            assert!(answers.iter().all(Result::is_err));
            assert_eq!(answers.last(), Some(&Err(VolumeServerMissing)));
        }
    }

    #[test]
    fn the_gauge_gets_time_to_follow_a_server_that_is_back() {
        assert_eq!(
            answers("ab", &[(30, "a"), (30, "ab"), (90, "ab")]),
            [Err(VolumeServerMissing), Err(FallUnconfirmed), Ok(90)]
        );
        assert_eq!(answers("ab", &[(30, "a"), (30, "ab"), (70, "ab")])[2], Ok(70));
    }

    #[test]
    fn a_confirmed_fall_does_not_confirm_the_next() {
        assert_eq!(
            answers("ab", &[(80, "ab"), (30, "ab"), (30, "a"), (80, "ab")]),
            [Err(FallUnconfirmed), Ok(80), Err(VolumeServerMissing), Ok(80)]
        );
    }
}
