//! A RestoreJob: every check first, and only then anything that touches the target.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object};

use super::run::Request;
use super::{End, Job, Run, child, rebuild, rivals};
use crate::api::{Reference, RestoreJobSpec};
use crate::audit;
use crate::drivers::{self, Driver, Newest, Restoration, Restorer, USUAL_TIMEOUT};
use crate::fields::merged;
use crate::kinds::BACKUPS;
use crate::pass::{Flow, Pass};
use crate::reason::Reason;
use crate::record::{Record, VERIFIED};
use crate::store::{Depth, Reader};

/// A misspelt option is refused: it may be the one that says which time to go back to.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(crate) struct Options {
    restore_timeout_seconds: Option<u32>,
    wal_archive_timeout_seconds: Option<u32>,
    pub recovery_time: Option<Timestamp>,
    pub skip_verification: bool,
}

impl Options {
    fn of(spec: &RestoreJobSpec) -> Flow<Self> {
        let mut given = merged(json!({}), spec.options.as_ref().unwrap_or(&json!({})));
        if given["recoveryTime"] == "" {
            given["recoveryTime"] = Value::Null;
        }
        serde_path_to_error::deserialize(given).map_err(|error| {
            Reason::InvalidSpec.fail(format!("spec.options.{}: {}", error.path(), error.inner()))
        })
    }

    pub(crate) fn wal_archive_timeout(&self) -> Duration {
        seconds(self.wal_archive_timeout_seconds).unwrap_or(Duration::from_mins(3))
    }
}

fn seconds(given: Option<u32>) -> Option<Duration> {
    given.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()))
}

pub(super) fn advance(pass: &Pass<'_>, job: &Job) -> Flow<End> {
    let given = job.spec().and_then(|spec| Ok((Options::of(&spec)?, spec)));
    let timeout =
        given.as_ref().ok().and_then(|(options, _)| seconds(options.restore_timeout_seconds));
    job.timeout.set(timeout.unwrap_or(USUAL_TIMEOUT));
    // Once it has started, an edit to its spec must not strand the target.
    if let Some(driver) = job.driver() {
        return carry_on(pass, job, driver);
    }
    let (options, spec) = given?;

    let name = &spec.backup_ref.name;
    let stored = pass.get(&BACKUPS, &Key::new(job.key.namespace.clone(), &**name))?;
    let stored = stored
        .ok_or_else(|| Reason::BackupNotFound.fail(format!("the Backup {name:?} is not found")))?;
    let mut backup =
        Record::of(&stored).map_err(|error| Reason::BackupNotReady.fail(error.to_string()))?;
    let driver = drivers::of(&backup.spec.strategy_ref)?.ok_or_else(|| {
        Reason::UnsupportedStrategy.fail("the Backup was taken by a strategy of another API group")
    })?;
    let target = target(&spec, &backup, driver)?;
    if let Restorer::Child(kind) = driver.restorer()
        && job.child(pass, kind)?.is_some()
    {
        rivals::claim(pass, job, &target);
        return carry_on(pass, job, driver);
    }
    // One that a check has failed is checked again: its object may have been put back.
    if !backup.is_ready() && backup.is_verified() != Some(false) {
        return Err(Reason::BackupNotReady.fail(format!("the Backup {name} is not Ready")));
    }
    if options.recovery_time.is_some() && driver.name() != "CNPG" {
        return Err(
            Reason::InvalidSpec.fail("spec.options.recoveryTime: only CNPG restores to a time")
        );
    }
    rivals::require_no_restore_of(pass, job, &target)?;

    backup.prefix()?;
    let strategy = drivers::strategy(pass, driver, &backup.spec.strategy_ref.name)?;
    let reader = Reader::open(pass, driver, &backup)?;
    driver.locate(pass, &reader, &mut backup)?;
    if driver.restores_only_newest(&strategy, &backup, &options) {
        require_newest(pass, driver, &reader, &backup)?;
    }
    check(pass, job, driver, &reader, (&stored, &backup), &options)?;
    rivals::require_no_backup_of(pass, job, &target)?;

    let parameters = driver.parameters(&backup);
    let strategy = &backup.spec.strategy_ref.name;
    let request =
        Request { driver, strategy, target: &target, parameters, options, backup: Some(&backup) };
    let run = Run::prepare(pass, job, request)?;
    let halt = match (driver.restore(&run, &reader, &backup)?, driver.restorer()) {
        (Restoration::Child(child), Restorer::Child(kind)) => {
            job.launch(pass, driver, kind, child, &json!({}))?
        }
        (Restoration::Rebuild(rebuild), Restorer::Rebuild(rebuilder)) => {
            rebuild::begin(&run, driver, rebuilder, rebuild)?
        }
        _ => Reason::UnsupportedStrategy.fail("the driver cannot restore"),
    };
    rivals::claim(pass, job, &target);
    Err(halt)
}

fn carry_on(pass: &Pass<'_>, job: &Job, driver: &dyn Driver) -> Flow<End> {
    match driver.restorer() {
        Restorer::Rebuild(rebuilder) => rebuild::carry_on(pass, job, driver, rebuilder)?,
        Restorer::Child(kind) => {
            let child = job.child(pass, kind)?.ok_or_else(|| child::lost(kind))?;
            job.follow(pass, driver, kind, &child, driver.restore_progress(&child))?;
            driver.confirm_restore(pass, &child)?;
        }
    }
    Ok(End::Succeeded("the Backup was restored".to_owned()))
}

fn target(spec: &RestoreJobSpec, backup: &Record, driver: &dyn Driver) -> Flow<Reference> {
    let source = backup.spec.application_ref.spelt_out();
    let given = spec.target_application_ref.clone().unwrap_or_default();
    let or_source =
        |given: String, source: &str| if given.is_empty() { source.to_owned() } else { given };
    let target = Reference {
        api_group: Some(or_source(given.api_group.unwrap_or_default(), source.group())),
        kind: or_source(given.kind, &source.kind),
        name: or_source(given.name, &source.name),
    };
    if driver.name() != "Job" && (target.group(), &target.kind) != (source.group(), &source.kind) {
        return Err(Reason::InvalidSpec
            .fail(format!("the target must be a {}, as the source was", source.kind)));
    }
    Ok(target)
}

/// Looks in the bucket, once. The RestoreJob's `Verified` keeps what was found.
fn check(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    reader: &Reader<'_>,
    (stored, backup): (&Object, &Record),
    options: &Options,
) -> Flow<()> {
    // No option lets a Backup point at what is not its own.
    reader.place(driver, backup)?;
    // The job's spec and the Backup can both be edited while the job waits.
    let subject = format!(
        "(Backup {}, generation {})",
        stored.metadata.uid,
        stored.metadata.generation.unwrap_or(0)
    );
    let is_done =
        job.before.conditions.holding(VERIFIED).is_some_and(|it| it.message.ends_with(&subject));
    if options.skip_verification || is_done {
        return Ok(());
    }
    let finding = reader.verify(driver, backup, Depth::Content)?;
    pass.attempt(audit::update(pass, stored, &finding, None));
    let (why, conditions) = (&finding.why, &mut job.status.borrow_mut().conditions);
    let found = why.reason.because(format!("{} {subject}", why.message));
    conditions.set(VERIFIED, finding.holds, &found, pass.now);

    // The agent checks for itself, and FoundationDB restores only into an empty database. The
    // others would delete the target unseen, or settle for another dump.
    let must_know =
        driver.settles_for_another(backup) || matches!(driver.restorer(), Restorer::Rebuild(_));
    match finding.holds {
        Some(false) => {
            Err(why.reason.fail(format!("{}, so the target was not touched", why.message)))
        }
        None if must_know => Err(why.reason.fail(format!(
            "{}, so the target was not touched. spec.options.skipVerification restores unchecked",
            why.message
        ))),
        _ => Ok(()),
    }
}

fn require_newest(
    pass: &Pass<'_>,
    driver: &dyn Driver,
    reader: &Reader<'_>,
    backup: &Record,
) -> Flow<()> {
    let refuse = |newest: String| {
        Err(Reason::NotNewest
            .fail(format!("this strategy can only restore the newest copy, which is {newest}")))
    };
    // The bucket knows best: a copy outlives its Backup, and a job that timed out may leave one.
    match driver.newest_copy(reader, backup)? {
        Newest::This => return Ok(()),
        Newest::Other(name) => return refuse(name),
        Newest::NotKnown => {}
    }
    let all = pass.list(&BACKUPS, &backup.namespace, "")?;
    let newer = all.iter().filter_map(|it| Record::of(it).ok()).filter(|other| {
        other.spec.application_ref.is_same(&backup.spec.application_ref)
            && other.spec.strategy_ref.kind == backup.spec.strategy_ref.kind
            // A Job's script writes where its own strategy says. The others' tools share a folder.
            && (driver.name() != "Job" || other.spec.strategy_ref == backup.spec.strategy_ref)
            && other.recency() > backup.recency()
    });
    newer.max_by_key(Record::recency).map_or(Ok(()), |it| refuse(format!("the Backup {}", it.name)))
}
