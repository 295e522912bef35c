//! Whether a Backup is too small to be believed. There is no I/O here.

use std::collections::BTreeMap;

use crate::api::record::SUSPECT;
use crate::api::{Cause, Reason, Record};
use crate::storage::encoding::COMPRESSION;

/// Whether it is suspect, and why.
pub(super) type Verdict = (bool, Cause);

/// A verdict, by index, for each Backup that has a size and none yet. `backups` are a namespace's,
/// oldest first. A verdict is stored and never changes, as the Backup that it compared with expires.
pub(super) fn judge_sizes<'a>(
    backups: impl Iterator<Item = &'a Record>,
    min_percent: impl Fn(&Record) -> u8,
) -> Vec<(usize, Verdict)> {
    let (mut newest_good, mut verdicts) = (BTreeMap::new(), Vec::new());
    for (index, backup) in backups.enumerate() {
        let Some(size) = backup.size().filter(|_| backup.is_ready()) else { continue };
        let spec = &backup.spec;
        let alike =
            (spec.application_ref.with_group(), &spec.strategy_ref, backup.metadata(COMPRESSION));
        let mut is_good = backup.is_good();
        if backup.status.conditions.get(SUSPECT).is_none() {
            let verdict = compare(size, newest_good.get(&alike).copied(), min_percent(backup));
            is_good &= !verdict.0 || backup.is_accepted();
            verdicts.push((index, verdict));
        }
        if is_good {
            newest_good.insert(alike, (&*backup.name, size));
        }
    }
    verdicts
}

fn compare(size: u64, good: Option<(&str, u64)>, min_percent: u8) -> Verdict {
    let Some((name, expected)) = good else {
        return (
            false,
            Reason::SizeIsPlausible.because("there is no earlier Backup to compare its size with"),
        );
    };
    let sizes = format!("it has {size} bytes, and the newest good Backup, {name}, has {expected}");
    if u128::from(size) * 100 < u128::from(expected) * u128::from(min_percent) {
        let advice = "If that is right, run `tenantry backup accept`";
        (true, Reason::TooSmall.because(format!("{sizes}: under {min_percent}%. {advice}")))
    } else {
        (false, Reason::SizeIsPlausible.because(sizes))
    }
}
