//! Whether barman's archive holds the WAL that a recovery needs.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;

use crate::api::keys::ObjectKey;
use crate::api::{Cause, Result, Stop};
use crate::storage::Bucket;

/// Barman keeps a segment in a folder named after its timeline and its log.
const FOLDER_DIGITS: usize = 16;
/// A log is 4 GiB of WAL. The names come from a Backup, which may be wrong.
const MAX_LOGS: u32 = 1024;

/// A WAL segment's name: three numbers of eight hexadecimal digits each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment {
    timeline: u32,
    log: u32,
    number: u32,
}

impl Segment {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let part = |start: usize| u32::from_str_radix(name.get(start..start + 8)?, 16).ok();
        (name.len() == 24).then_some(Self { timeline: part(0)?, log: part(8)?, number: part(16)? })
    }

    pub(super) fn is_on_timeline_of(self, other: Self) -> bool {
        self.timeline == other.timeline
    }

    /// Whether no recovery that starts at `other` reads it.
    pub(super) fn precedes(self, other: Self) -> bool {
        self.timeline <= other.timeline && (self.log, self.number) < (other.log, other.number)
    }

    /// From a name or a key, with at most a compression's ending: `<segment>.<offset>.backup` is only a label.
    pub(super) fn of_object(name: &str) -> Option<Self> {
        let name = name.rsplit('/').next()?;
        let stem = name.rsplit_once('.').filter(|(_, ending)| *ending != "partial");
        Self::parse(stem.map_or(name, |(stem, _)| stem))
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08X}{:08X}{:08X}", self.timeline, self.log, self.number)
    }
}

/// The first segment from `begin` to `end` that the bucket does not list.
pub(super) async fn first_missing(
    bucket: &Bucket,
    wals: &ObjectKey,
    begin: Segment,
    end: Segment,
) -> Result<Option<Segment>, Cause> {
    // A backup on a standby can span timelines. Only its last segment is then known.
    let begin = if begin.timeline == end.timeline && begin <= end { begin } else { end };
    let mut present = BTreeSet::new();
    for log in (begin.log..=end.log).take(MAX_LOGS as usize) {
        let folder = wals.join(&format!("{:08X}{log:08X}", end.timeline));
        let keys = bucket.keys(&folder.map_err(Stop::into_cause)?).await?;
        present.extend(keys.iter().filter_map(|key| Segment::of_object(key)));
    }
    Ok(first_gap(&present, begin, end))
}

/// How many segments a log has depends on their size, but it is always a power of two.
fn first_gap(present: &BTreeSet<Segment>, begin: Segment, end: Segment) -> Option<Segment> {
    let mut needed = begin;
    while present.contains(&needed) {
        if needed >= end {
            return None;
        }
        let next = Segment { number: needed.number.saturating_add(1), ..needed };
        let is_last_of_log =
            present.range(next..).next().is_none_or(|later| later.log != needed.log);
        needed = if needed.log < end.log && is_last_of_log && next.number.is_power_of_two() {
            Segment { log: needed.log + 1, number: 0, ..needed }
        } else if next == needed {
            break;
        } else {
            next
        };
    }
    Some(needed)
}

pub(super) async fn last_archived(bucket: &Bucket, wals: &ObjectKey) -> Result<Option<Timestamp>> {
    let Some(last) = folders(bucket, wals).await?.pop() else { return Ok(None) };
    Ok(bucket.last_written(&last).await)
}

/// The folders with segments, the oldest first.
pub(super) async fn folders(bucket: &Bucket, wals: &ObjectKey) -> Result<Vec<ObjectKey>> {
    // Timelines' history files lie beside them.
    let is_folder = |name: &String| {
        name.len() == FOLDER_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let names: BTreeSet<_> =
        bucket.names(wals).await.into_iter().flatten().filter(is_folder).collect();
    names.iter().map(|name| wals.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_segment_from_the_first_to_the_last_is_needed() {
        let segment = |&(log, number): &(u32, u32)| Segment { timeline: 1, log, number };
        for (present, end, missing) in [
            (&[(0, 0xFD), (0, 0xFE)][..], (0, 0xFE), None),
            (&[(0, 0xFE)], (0, 0xFE), Some((0, 0xFD))),
            (&[(0, 0xFD), (0, 0xFF)], (0, 0xFF), Some((0, 0xFE))),
            (&[(0, 0xFD), (0, 0xFE), (0, 0xFF), (1, 0)], (1, 0), None),
            (&[(0, 0xFD), (0, 0xFE), (1, 0)], (1, 0), Some((0, 0xFF))),
            (&[(0, 0xFD), (0, 0xFE), (0, 0xFF), (1, 1)], (1, 1), Some((1, 0))),
        ] {
            let found = first_gap(
                &present.iter().map(segment).collect(),
                segment(&(0, 0xFD)),
                segment(&end),
            );
            assert_eq!(found, missing.as_ref().map(segment), "{present:?}");
        }
    }

    #[test]
    fn only_a_whole_segment_counts() {
        let name = "0000000100000002000000FE";
        for (ending, counts) in
            [("", true), (".gz", true), (".partial", false), (".00000028.backup", false)]
        {
            let found =
                Segment::of_object(&format!("{name}{ending}")).map(|found| found.to_string());
            assert_eq!(found.as_deref(), counts.then_some(name), "{ending}");
        }
    }
}
