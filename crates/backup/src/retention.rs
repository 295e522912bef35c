//! Deleting the Backups that a class no longer wants, with the objects that they record.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tenantry_controller::{Object, names};

use crate::class::{self, Retention, Tuning};
use crate::drivers::{self, Driver};
use crate::fields::Fields;
use crate::jobs::{self, OWNER_NAME};
use crate::keys::Confined;
use crate::kinds::{BACKUPS, RESTORE_JOBS};
use crate::pass::{Flow, Halt, Pass, delete};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Depth, Place, Reader, Shape};

const PERIOD: Duration = Duration::from_mins(10);
/// Each deletion brings another pass.
const MOST_AT_ONCE: usize = 10;

struct Held {
    object: Rc<Object>,
    record: Record,
    driver: &'static dyn Driver,
}

pub(crate) fn decide(pass: &Pass<'_>, namespace: &str) -> Flow<()> {
    let all = pass.list(&BACKUPS, namespace, "")?;
    let (mut series, mut records) = (BTreeMap::new(), BTreeMap::new());
    for object in all.iter().filter(|it| it.metadata.deletion_timestamp.is_none()) {
        let Ok(record) = Record::of(object) else { continue };
        let Ok(Some(driver)) = drivers::of(&record.spec.strategy_ref) else { continue };
        if let Some(key) = whole(driver.place(&record).unwrap_or_default()) {
            *records.entry(key.as_str().to_owned()).or_default() += 1;
        }
        let Some((class, parameters)) = class::governing(pass, &record)? else { continue };
        // A parameter that cannot be read fails every job of the class, and deletes nothing.
        let rules = Tuning::of(&parameters).map(|it| it.retention).unwrap_or_default();
        if rules.keep_last.is_some() || rules.max_age.is_some() {
            let entry = series.entry((record.spec.application_ref.spelt_out(), class));
            entry.or_insert((rules, Vec::new())).1.push(Held {
                object: Rc::clone(object),
                record,
                driver,
            });
        }
    }
    for (rules, mut backups) in series.into_values() {
        pass.again(PERIOD);
        backups.sort_by_key(|it| std::cmp::Reverse((it.record.recency(), it.record.name.clone())));
        let restores = pass.list(&RESTORE_JOBS, namespace, "")?;
        let in_use: BTreeSet<_> = restores
            .iter()
            .filter(|it| !jobs::is_final(it))
            .filter_map(|it| it.text("/spec/backupRef/name"))
            .collect();
        let mut room = MOST_AT_ONCE;
        for held in expired(pass, rules, &backups)? {
            if room == 0 || in_use.contains(&*held.record.name) {
                continue;
            }
            match expire(pass, rules, held, &records) {
                Ok(()) => room -= usize::from(!rules.is_dry_run),
                Err(Halt::Fail(why)) => {
                    let why =
                        why.reason.because(format!("it has expired, but is kept: {}", why.message));
                    pass.report(&BACKUPS, &held.object, &why);
                }
                Err(other) => return Err(other),
            }
        }
    }
    Ok(())
}

/// Those that may go, of Backups that come newest first. One counts towards what is kept only if
/// its data is in the bucket now.
fn expired<'a>(pass: &Pass<'_>, rules: Retention, backups: &'a [Held]) -> Flow<Vec<&'a Held>> {
    let is_too_old =
        |held: &Held| rules.max_age.is_some_and(|age| pass.since(held.record.spec.taken_at) > age);
    let keep_last = rules.keep_last.unwrap_or(usize::MAX);
    if backups.len() <= keep_last && !backups.iter().any(is_too_old) {
        return Ok(Vec::new());
    }
    let (mut expired, mut proven, mut unproven) = (Vec::new(), 0, 0);
    for held in backups {
        // A Backup that cannot be checked does not stand in for one that can.
        let can_be_checked = !matches!(held.driver.place(&held.record), Ok(None))
            || held.record.is_verified() == Some(true);
        let kept = if can_be_checked { proven } else { proven + unproven };
        if kept > 0 && (kept >= keep_last || is_too_old(held)) {
            expired.push(held);
        } else if held.record.is_good() && (proven == 0 || rules.keep_last.is_some()) {
            let reader = Reader::open(pass, held.driver, &held.record)?;
            let finding = reader.verify(held.driver, &held.record, Depth::Presence)?;
            match (finding.holds, finding.why.reason) {
                (Some(true), _) => proven += 1,
                (None, Reason::NothingRecorded) => unproven += 1,
                (Some(false), _) => pass.report(&BACKUPS, &held.object, &finding.why),
                (None, reason) => {
                    let message = format!("retention is held up: {}", finding.why.message);
                    pass.report(&BACKUPS, &held.object, &reason.because(message));
                    return Ok(Vec::new());
                }
            }
        }
    }
    expired.reverse();
    Ok(expired)
}

fn whole(place: Option<Place>) -> Option<Confined> {
    place.filter(|it| matches!(it.shape, Shape::Whole { .. })).map(|it| it.key)
}

/// The object first and the Backup last, so a crash leaves no data that nothing records.
fn expire(
    pass: &Pass<'_>,
    rules: Retention,
    held: &Held,
    records: &BTreeMap<String, usize>,
) -> Flow<()> {
    let Held { object, record, driver } = held;
    let reader = Reader::open(pass, *driver, record)?;
    // An object that another Backup records as well is not this one's to take along.
    let key =
        whole(reader.place(*driver, record)?).filter(|key| records.get(key.as_str()) == Some(&1));
    let what = key
        .as_ref()
        .map_or("the Backup alone".to_owned(), |it| format!("the Backup and {}", it.as_str()));
    if rules.is_dry_run {
        pass.report(
            &BACKUPS,
            object,
            &Reason::WouldExpire.because(format!("retention would delete {what}")),
        );
        return Ok(());
    }

    let selector = format!("{OWNER_NAME}={}", names::label_value(&record.name));
    // A batch Job goes with its BackupJob.
    let children = if driver.names_its_storage() {
        pass.list(driver.children(), &record.namespace, &selector)?
    } else {
        Vec::new()
    };
    key.map(|key| reader.remove(&key)).transpose()?;
    for child in children {
        pass.attempt(Some(delete(driver.children(), &child, "its Backup has expired")));
    }
    pass.write(delete(&BACKUPS, object, "it has expired"));
    pass.report(
        &BACKUPS,
        object,
        &Reason::Expired.because(format!("retention has deleted {what}")),
    );
    Ok(())
}
