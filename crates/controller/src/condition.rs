//! Status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;

use crate::events::Reason;

/// What a condition says.
#[derive(Clone)]
pub struct Verdict<R> {
    /// `None` if that is not known.
    pub holds: Option<bool>,
    pub reason: R,
    pub message: String,
}

pub fn status(holds: Option<bool>) -> &'static str {
    holds.map_or("Unknown", |holds| if holds { "True" } else { "False" })
}

/// As the API server keeps a time, so that what is read back compares equal.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Puts the condition `name` first, in place of any before. It keeps the old one's transition time
/// if the status is the same.
pub fn set(
    conditions: &mut Vec<Condition>,
    name: &str,
    verdict: Verdict<impl Reason>,
    observed_generation: Option<i64>,
    now: Timestamp,
) {
    let status = status(verdict.holds).to_owned();
    let before = conditions.extract_if(.., |old| old.type_ == name).last();
    let since = before.filter(|old| old.status == status).map(|old| old.last_transition_time);
    let condition = Condition {
        type_: name.to_owned(),
        status,
        reason: verdict.reason.name().to_owned(),
        message: verdict.message,
        observed_generation,
        last_transition_time: since.unwrap_or(Time(whole_seconds(now))),
    };
    conditions.insert(0, condition);
}

// For `#[schemars(with)]`. A doc comment would become its description in each CRD.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
pub struct Schema {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
    #[schemars(extend("format" = "date-time"))]
    last_transition_time: String,
}
