use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::rules::{Candidate, Presence, Selection};
use super::{candidate, series_of};
use crate::api::class::Retention;
use crate::api::record::{ACCEPTED, HOLD, READY, RESTORABLE, SUSPECT};
use crate::api::{Artifact, Reason, Record};
use crate::controllers::suspects;
use crate::samples::january;

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// A series has a Backup for each day, that of Tuesday the 20th first: `g` is good, `m` has lost its
/// data, `n` records no object, `s` is suspect, `h` held and `d` drilled. `-` has expired.
#[test]
fn only_good_backups_whose_data_is_there_let_older_ones_expire() {
    let now = january("20T00:00");
    for (keep_last, max_days, weeks, series, expected) in [
        (Some(2), None, 0, "gggg", "gg--"),
        (Some(2), None, 0, "mgmggm", "mgmg--"),
        (Some(1), None, 0, "mmm", "mmm"),
        (Some(1), None, 0, "nngg", "n-g-"),
        (Some(1), None, 0, "gn", "g-"),
        (None, Some(1), 0, "gggg", "gg--"),
        (None, Some(1), 0, "mmmgg", "mmmg-"),
        (None, Some(1), 0, "nnng", "nn-g"),
        (Some(3), Some(1), 0, "gggg", "gg--"),
        (Some(1), Some(9), 0, "ggg", "g--"),
        (Some(2), None, 0, "gssggs", "gssg-s"),
        (Some(2), Some(1), 0, "sssggg", "sssggg"),
        (Some(1), None, 0, "gghgdgd", "g-h-d--"),
        (None, None, 2, "gggggggggggg", "g-g---------"),
        (Some(1), Some(1), 3, "ggmggggggggg", "g--g-----g--"),
    ] {
        let rules = Retention {
            keep_last,
            max_age: max_days.map(|days| DAY * days),
            keep_periods: [0, 0, weeks, 0],
            is_dry_run: false,
        };
        let mut selection = Selection::new(rules, now);
        let judge = |(letter, age): (char, u32)| {
            let candidate = Candidate {
                taken_at: now - DAY * age,
                is_checkable: letter != 'n',
                is_good: letter != 's',
                is_suspect: letter == 's',
                is_held: letter == 'h',
                is_drilled: letter == 'd',
            };
            let presence = match letter {
                _ if !selection.needs_check(&candidate) => Presence::NotAsked,
                'n' => Presence::NothingRecorded,
                'm' => Presence::Missing,
                _ => Presence::InBucket,
            };
            if selection.keeps(&candidate, presence) { letter } else { '-' }
        };
        let left: String = series.chars().zip(0..).map(judge).collect();
        assert_eq!(left, expected, "{series} with {rules:?}");
    }
}

/// One pass of retention, with all data in the bucket. `backups` is oldest first.
fn prune(backups: &mut Vec<Record>, rules: Retention, now: Timestamp) {
    for (index, (is_suspect, cause)) in suspects::judge_sizes(backups.iter(), |_| 50) {
        backups[index].status.conditions.set(SUSPECT, Some(is_suspect), &cause, now);
    }
    let mut expired = BTreeSet::new();
    for id in backups.iter().map(series_of).collect::<BTreeSet<_>>() {
        let series: Vec<_> =
            backups.iter().rev().filter(|backup| series_of(backup) == id).collect();
        let candidates: Vec<_> = series.iter().map(|backup| candidate(backup, true, now)).collect();
        let mut selection = Selection::new(rules, now);
        for (backup, candidate) in series.iter().zip(&candidates) {
            let presence = if selection.needs_check(candidate) {
                Presence::InBucket
            } else {
                Presence::NotAsked
            };
            if !selection.keeps(candidate, presence) {
                assert!(Selection::may_expire(rules, &candidates, now));
                expired.insert(backup.name.clone());
            }
        }
    }
    backups.retain(|backup| !expired.contains(&backup.name));
}

fn random_backup(random: &mut fastrand::Rng, is_broken: bool, now: Timestamp) -> Record {
    let mut backup = Record { name: now.to_string().into(), ..Record::default() };
    backup.spec.taken_at = now;
    let plan =
        [Some("often"), Some("often"), Some("often"), Some("rarely"), None][random.usize(..5)];
    backup.spec.plan_ref =
        serde_json::from_value(json!(plan.map(|name| json!({"name": name})))).unwrap();
    let size = if is_broken { 20 } else { random.u64(900..1100) };
    backup.status.artifact = Some(Artifact { size_bytes: Some(size), ..Artifact::default() });
    backup.status.phase = Some(if random.u8(..20) == 0 { "Failed" } else { READY }.to_owned());
    if random.u8(..30) == 0 {
        backup.status.conditions.set(
            RESTORABLE,
            Some(random.bool()),
            &Reason::DrillPassed.because(""),
            now,
        );
    }
    if random.u8(..60) == 0 {
        backup.annotations.insert(HOLD.to_owned(), (now + DAY * random.u32(1..90)).to_string());
    }
    backup
}

/// The model knows each Backup's true state, and never forgets one.
#[test]
fn a_year_of_backups_loses_nothing_that_the_rules_promise() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keep_last = random.usize(1..6);
        let keep_periods = [0, random.usize(..8), 0, random.usize(..7)];
        let rules = Retention { keep_last: Some(keep_last), keep_periods, ..Retention::default() };
        let (mut stored, mut all, mut is_broken) = (Vec::new(), Vec::<Record>::new(), false);
        for step in 0..365 * 2 {
            let now = january("01T00:00") + HOUR * 12 * step;
            is_broken ^= step > 10 && random.u8(..if is_broken { 6 } else { 60 }) == 0;
            all.push(random_backup(&mut random, is_broken, now));
            stored.extend(all.last().cloned());
            prune(&mut stored, rules, now);

            let names: BTreeSet<_> = stored.iter().map(|backup| backup.name.clone()).collect();
            let is_bad = |backup: &Record| {
                (backup.size() == Some(20) && backup.is_ready())
                    || backup.is_restorable() == Some(false)
            };
            let mut promised: Vec<_> =
                all.iter().filter(|backup| backup.is_held(now) || is_bad(backup)).collect();
            for plan in [Some("often"), Some("rarely"), None] {
                let good = all
                    .iter()
                    .rev()
                    .filter(|backup| backup.plan() == plan && backup.is_ready() && !is_bad(backup));
                promised.extend(good.clone().take(keep_last));
                promised.extend(good.clone().find(|backup| backup.is_restorable() == Some(true)));
                for (digits, count) in [(10, keep_periods[1]), (7, keep_periods[3])] {
                    let mut seen = BTreeSet::new();
                    promised.extend(
                        good.clone()
                            .filter(|backup| seen.insert(&backup.name[..digits]))
                            .take(count),
                    );
                }
            }
            for backup in &promised {
                assert!(
                    names.contains(&backup.name),
                    "seed {seed}: {} is gone at {now}",
                    backup.name
                );
            }
            // More stay only while a Plan's newest is suspect, or if they failed.
            let good = stored.iter().filter(|backup| backup.is_good()).count();
            assert!(
                good <= promised.iter().filter(|backup| !is_bad(backup)).count() + 12,
                "seed {seed} at {now}"
            );
        }
        assert!(stored.len() < all.len() / 3, "seed {seed} keeps {}", stored.len());

        let now = january("01T00:00") + DAY * 500;
        for backup in &mut stored {
            backup.annotations.insert(ACCEPTED.to_owned(), "true".to_owned());
        }
        prune(&mut stored, rules, now);
        assert!(
            stored.len() <= 3 * (2 * keep_last + keep_periods[1] + keep_periods[3] + 1),
            "seed {seed}"
        );
    }
}
