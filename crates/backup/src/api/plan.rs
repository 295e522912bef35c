//! What a Plan remembers, and the names of its jobs. A slot is one time of its schedule.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenantry_controller::{Object, names};

/// The annotation with the [`PlanState`]. Cozystack's status has no field for it.
pub(crate) const STATE: &str = "tenantry.io/schedule";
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

/// Cozystack's name, wherever that fits into a label.
pub(crate) fn job_name(plan: &str, slot: Timestamp) -> String {
    format!("{}-{}", names::fit(plan, 54), slot.as_second() / 60)
}

pub(crate) fn slot_of(plan: &str, job: &Object) -> Option<Timestamp> {
    let minutes: i64 = job.metadata.name.rsplit_once('-')?.1.parse().ok()?;
    let slot = Timestamp::from_second(minutes.checked_mul(60)?).ok()?;
    (*job.metadata.name == job_name(plan, slot)).then_some(slot)
}
