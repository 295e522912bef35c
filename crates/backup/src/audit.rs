//! Looking at a Backup's data again, so that one whose data is gone does not stay Ready.

use std::time::Duration;

use serde_json::json;
use tenantry_controller::{Key, Object, Write};

use crate::api::Condition;
use crate::kinds::BACKUPS;
use crate::pass::{Flow, Halt, Pass, patch};
use crate::reason::Reason;
use crate::record::{Record, VERIFIED};
use crate::store::{Depth, Finding, Reader};
use crate::{drivers, jobs};

/// A new value asks for the whole object to be read.
pub(crate) const ASKED: &str = "tenantry.io/verify";
/// The value that was last answered, a space, and the answer's status, reason and message.
pub(crate) const ANSWERED: &str = "tenantry.io/verified";
const PERIOD: Duration = Duration::from_hours(6);
/// A Backup is checked as it is made. Only one whose bucket did not answer is due this soon.
const RETRY: Duration = Duration::from_mins(5);

/// The request that has no answer yet.
pub(crate) fn open_request(backup: &Object) -> Option<&str> {
    let answered = backup.metadata.annotation(ANSWERED).and_then(|it| it.split(' ').next());
    let asked = backup.metadata.annotation(ASKED).and_then(|it| it.split(' ').next());
    asked.filter(|&asked| Some(asked) != answered)
}

pub(crate) fn decide(pass: &Pass<'_>, key: &Key) -> Flow<()> {
    let Some(stored) = pass.get(&BACKUPS, key)? else { return Ok(()) };
    if stored.metadata.deletion_timestamp.is_some() {
        jobs::let_go(pass, &BACKUPS, &stored);
        return Ok(());
    }
    let (Ok(mut backup), request) = (Record::of(&stored), open_request(&stored)) else {
        return Ok(());
    };
    let age = pass.since(backup.created.unwrap_or_default());
    if request.is_none() && age < RETRY {
        pass.again(RETRY.saturating_sub(age));
        return Ok(());
    }

    let depth = if request.is_some() { Depth::Content } else { Depth::Presence };
    let finding = match drivers::of(&backup.spec.strategy_ref) {
        Ok(Some(driver)) => {
            let reader = Reader::open(pass, driver, &backup)?;
            match driver.locate(pass, &reader, &mut backup) {
                Err(Halt::Fail(why)) => Finding { holds: Some(false), why },
                located => located.and_then(|()| reader.verify(driver, &backup, depth))?,
            }
        }
        _ if request.is_none() => return Ok(()),
        _ => Finding {
            holds: None,
            why: Reason::UnsupportedStrategy.because("tenantry has no driver for its strategy"),
        },
    };
    pass.again(if finding.why.reason == Reason::StoreUnreachable { RETRY } else { PERIOD });
    if finding.holds == Some(false) {
        pass.report(&BACKUPS, &stored, &finding.why);
    }
    pass.write_all(update(pass, &stored, &finding, request));
    Ok(())
}

/// The write, if any, that puts a finding on a Backup and answers a request.
pub(crate) fn update(
    pass: &Pass<'_>,
    stored: &Object,
    finding: &Finding,
    request: Option<&str>,
) -> Option<Write> {
    let before = Record::of(stored).ok()?;
    let (was, Finding { holds, why }) = (before.verification(), finding);
    // That an object is there says less than what reading it found, and no answer says nothing.
    let was_read = matches!(
        was.and_then(Condition::cause),
        Some(Reason::ChecksumMatches | Reason::ChecksumDiffers)
    );
    let says_less = (was_read && why.reason == Reason::ObjectExists)
        || (holds.is_none() && before.is_verified().is_some());
    let mut status = before.status.clone();
    if !says_less {
        status.conditions.set(VERIFIED, *holds, why, pass.now);
        // A Backup that points elsewhere may only have outlived a change of bucket.
        match holds {
            Some(false) if why.reason != Reason::OutsidePrefix => {
                status.phase = Some("Failed".to_owned());
            }
            Some(true) if before.is_verified() == Some(false) => {
                status.phase = Some("Ready".to_owned());
            }
            _ => {}
        }
    }

    let mut change = json!({"status": {"phase": status.phase, "conditions": status.conditions}});
    if let Some(request) = request {
        let verdict = tenantry_controller::condition::status(*holds);
        let answer = format!("{request} {verdict} {} {}", why.reason.name(), why.message);
        change["metadata"] = json!({"annotations": {ANSWERED: answer}});
    }
    (request.is_some() || status != before.status)
        .then(|| patch(&BACKUPS, stored, change, &why.message))
}
