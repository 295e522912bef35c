//! Which Backups of a series expire. Every list here is newest first.

use jiff::Timestamp;

use crate::api::class::Retention;
use crate::api::fields::elapsed;

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub taken_at: Timestamp,
    /// Whether it records where its data is. One that does not cannot replace one that does.
    pub is_checkable: bool,
    pub presence: Presence,
}

/// What the bucket says about a Backup now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    InBucket,
    NothingRecorded,
    /// It has failed, its data is missing, or there was no need to ask.
    NotCounted,
    /// The bucket did not answer.
    Unknown,
}

/// If not, the bucket need not be asked at all.
pub(super) fn may_expire(rules: Retention, candidates: &[Candidate], now: Timestamp) -> bool {
    rules.keep_last.is_some_and(|count| candidates.len() > count)
        || candidates.iter().any(|candidate| is_too_old(rules, candidate, now))
}

/// Whether the bucket's answer for this Backup or an older one still matters, given how many newer
/// ones are in the bucket.
pub(super) fn needs_check(
    rules: Retention,
    present: usize,
    candidate: &Candidate,
    now: Timestamp,
) -> bool {
    present == 0 || (rules.keep_last.is_some() && !is_surplus(rules, present, candidate, now))
}

/// The indexes of those that may be deleted, oldest first.
pub(super) fn expired(rules: Retention, candidates: &[Candidate], now: Timestamp) -> Vec<usize> {
    let (mut expired, mut present, mut unrecorded) = (Vec::new(), 0, 0);
    for (index, candidate) in candidates.iter().enumerate() {
        let newer = if candidate.is_checkable { present } else { present + unrecorded };
        match candidate.presence {
            Presence::Unknown => return Vec::new(),
            _ if is_surplus(rules, newer, candidate, now) => expired.push(index),
            Presence::InBucket => present += 1,
            Presence::NothingRecorded => unrecorded += 1,
            Presence::NotCounted => {}
        }
    }
    expired.reverse();
    expired
}

/// The newest good Backup never is.
fn is_surplus(rules: Retention, newer: usize, candidate: &Candidate, now: Timestamp) -> bool {
    newer > 0
        && (rules.keep_last.is_some_and(|count| newer >= count)
            || is_too_old(rules, candidate, now))
}

fn is_too_old(rules: Retention, candidate: &Candidate, now: Timestamp) -> bool {
    rules.max_age.is_some_and(|age| elapsed(candidate.taken_at, now) > age)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::samples::january;

    /// A series has a Backup for each day, today's first: `g` is good, `m` has lost its data, `n`
    /// records no object, and `?` gets no answer. In the result, `-` has expired.
    #[test]
    fn only_backups_whose_data_is_there_let_older_ones_expire() {
        let (now, day) = (january("20T00:00"), Duration::from_hours(24));
        for (keep_last, max_days, series, expected) in [
            (Some(2), None, "gg", "gg"),
            (Some(2), None, "gggg", "gg--"),
            (Some(2), None, "mgmggm", "mgmg--"),
            (Some(1), None, "mmm", "mmm"),
            (Some(1), None, "nngg", "n-g-"),
            (Some(1), None, "gn", "g-"),
            (Some(2), None, "g?gg", "g?gg"),
            (Some(1), None, "nn?g", "nn?g"),
            (Some(1), None, "g?g", "g--"),
            (None, Some(1), "gggg", "gg--"),
            (None, Some(1), "mmmgg", "mmmg-"),
            (None, Some(1), "nnng", "nn-g"),
            (Some(3), Some(1), "gggg", "gg--"),
            (Some(1), Some(9), "ggg", "g--"),
        ] {
            let rules = Retention {
                keep_last,
                max_age: max_days.map(|days| day * days),
                is_dry_run: false,
            };
            let mut present = 0;
            let candidate = |(letter, age): (char, u32)| {
                let (taken_at, is_checkable) = (now - day * age, letter != 'n');
                let mut candidate =
                    Candidate { taken_at, is_checkable, presence: Presence::NotCounted };
                if needs_check(rules, present, &candidate, now) {
                    present += usize::from(letter == 'g');
                    candidate.presence = match letter {
                        'g' => Presence::InBucket,
                        'n' => Presence::NothingRecorded,
                        '?' => Presence::Unknown,
                        _ => Presence::NotCounted,
                    };
                }
                candidate
            };
            let candidates: Vec<_> = series.chars().zip(0..).map(candidate).collect();
            let expired = expired(rules, &candidates, now);
            let mut left = series.to_owned();
            for &index in &expired {
                left.replace_range(index..=index, "-");
            }
            assert_eq!(left, expected, "{series} with {rules:?}");
            assert!(expired.is_empty() || may_expire(rules, &candidates, now));
            assert!(expired.iter().rev().is_sorted(), "the oldest goes first");
        }
    }
}
