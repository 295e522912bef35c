//! Status conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;

/// Puts `condition` first, in place of any of its type. It keeps the old one's transition time if
/// the status is the same.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition) {
    let before = conditions.extract_if(.., |it| it.type_ == condition.type_).last();
    if let Some(before) = before.filter(|it| it.status == condition.status) {
        condition.last_transition_time = before.last_transition_time;
    }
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
