//! What a Plan remembers, and the names of its jobs. A slot is one time of its schedule.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenantry_controller::{Object, duration, names};

use super::core::PlanSpec;
use super::schedule::Schedule;

/// The annotation with the [`PlanState`]. Cozystack's status has no field for it.
pub(crate) const STATE: &str = "tenantry.io/schedule";
pub(crate) const SUSPEND: &str = "tenantry.io/suspend";
/// The greatest age that the newest good Backup may have.
pub(crate) const MAX_AGE: &str = "tenantry.io/max-backup-age";
/// True while the Plan cannot give a Backup.
pub(crate) const ERROR: &str = "Error";
/// How long after its slot a Backup may take to appear.
pub(crate) const GRACE: Duration = Duration::from_hours(1);
/// How the last finished job ended.
pub(crate) const BACKED_UP: &str = "BackedUp";
pub(crate) const MISSED: &str = "MissedSlots";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PlanState {
    pub cron: Option<String>,
    /// Every slot up to this one has had its job, or has been counted as missed.
    pub through: Timestamp,
    /// In all, since the Plan was made.
    pub missed: u32,
    /// The finished job that the condition `BackedUp` is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_job: Option<String>,
}

impl PlanState {
    pub(crate) fn of(plan: &Object) -> Option<Self> {
        serde_json::from_str(plan.metadata.annotation(STATE)?).ok()
    }
}

/// When a Plan's application must have a newer Backup.
#[derive(Debug)]
pub(crate) struct Deadline {
    schedule: Schedule,
    max_age: Option<Duration>,
    created: Timestamp,
}

impl Deadline {
    /// `None` for a Plan that is suspended, or has no valid schedule.
    pub(crate) fn of(plan: &Object) -> Option<Self> {
        let spec = plan.decode::<PlanSpec>("spec").ok().filter(|_| !is_suspended(plan))?;
        Some(Self {
            schedule: Schedule::of(&spec).ok()?,
            max_age: plan
                .metadata
                .annotation(MAX_AGE)
                .and_then(|age| duration::parse_positive(age).ok()),
            created: plan.metadata.creation_timestamp?,
        })
    }

    /// `newest` is when the newest good Backup was taken.
    pub(crate) fn due(&self, newest: Option<Timestamp>) -> Option<Timestamp> {
        let counts = |&taken: &Timestamp| self.max_age.is_some() || taken > self.created;
        self.after(newest.filter(counts).unwrap_or(self.created))
    }

    /// Whether a Backup of that time would still do, had the Plan existed then.
    pub(crate) fn is_recent(&self, taken: Timestamp, now: Timestamp) -> bool {
        self.after(taken).is_none_or(|due| now <= due)
    }

    fn after(&self, taken: Timestamp) -> Option<Timestamp> {
        match self.max_age {
            Some(age) => taken.checked_add(age).ok(),
            None => self.schedule.after(taken)?.checked_add(GRACE).ok(),
        }
    }
}

pub(crate) fn is_suspended(plan: &Object) -> bool {
    plan.metadata.annotation(SUSPEND) == Some("true")
}

/// Cozystack's name, wherever that fits into a label.
pub(crate) fn job_name(plan: &str, slot: Timestamp) -> String {
    format!("{}-{}", names::fit(plan, 54), slot.as_second() / 60)
}

pub(crate) fn slot_of(plan: &str, job: &Object) -> Option<Timestamp> {
    let minutes: i64 = job.metadata.name.rsplit_once('-')?.1.parse().ok()?;
    let slot = Timestamp::from_second(minutes.checked_mul(60)?).ok()?;
    (*job.metadata.name == job_name(plan, slot)).then_some(slot)
}
