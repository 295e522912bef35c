//! Status conditions, with the schema that Cozystack's CRDs give them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reason::{Cause, Reason};

const TYPE: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
const REASON: &str = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[schemars(length(max = 316), pattern(TYPE))]
    pub r#type: String,
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    #[schemars(length(min = 1, max = 1024), pattern(REASON))]
    pub reason: String,
    #[schemars(length(max = 32768))]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

impl Condition {
    /// `None` if it is not known.
    pub(crate) fn holds(&self) -> Option<bool> {
        self.status.to_lowercase().parse().ok()
    }

    /// `None` for a reason that is not one of ours.
    pub(crate) fn known_reason(&self) -> Option<Reason> {
        self.reason.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Conditions(Vec<Condition>);

impl Conditions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub(crate) fn if_true(&self, name: &str) -> Option<&Condition> {
        self.get(name).filter(|condition| condition.holds() == Some(true))
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.r#type != name);
    }

    pub(crate) fn set(&mut self, name: &str, holds: Option<bool>, cause: &Cause, now: Timestamp) {
        self.set_as(name, holds, cause.reason.name(), &cause.message, now);
    }

    pub(crate) fn set_as(
        &mut self,
        name: &str,
        holds: Option<bool>,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) {
        let unchanged = self.get(name).filter(|condition| condition.holds() == holds);
        let condition = Condition {
            r#type: name.to_owned(),
            status: tenantry_controller::condition::status(holds).to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: None,
            last_transition_time: unchanged.map_or(now, |condition| condition.last_transition_time),
        };
        match self.0.iter_mut().find(|condition| condition.r#type == name) {
            Some(present) => *present = condition,
            None => self.0.push(condition),
        }
    }
}
