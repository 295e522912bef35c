//! A GrafanaToken's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde_json::json;
use tenantry_cluster::{Action, Reason, Write};

use super::check::Login;
use super::declared::Declared;
use crate::Report;
use crate::api::GRAFANA_TOKENS;
use crate::token_name::TokenName;

const CONDITION: &str = "Ready";

/// A write, unless the status says it all already.
pub(super) fn decide(
    declared: &Declared,
    report: &Report,
    login: &Login,
    now: Timestamp,
) -> Option<Write> {
    let mut status = declared.status.clone();
    let (holds, reason, message) = match &report.result {
        Ok(settled) => {
            let record = settled.record.as_ref();
            let name = record.and_then(|it| TokenName::parse(&it.name));
            status.token_name = record.map(|it| it.name.clone());
            status.minted_at = name.map(|it| whole_seconds(it.minted));
            status.expires_at = record.and_then(|it| it.expires).map(whole_seconds);
            ("True", "TokenWorks", "the stored token works, and its account has the right role")
        }
        Err(failure) => {
            let holds = if failure.cause.is_unknown() { "Unknown" } else { "False" };
            (holds, failure.cause.name(), failure.message.as_str())
        }
    };
    match login {
        Login::Accepted(_) => status.refused_login = None,
        Login::Refused(refusal) => status.refused_login = Some(refusal.clone()),
        Login::Unsettled => {}
    }

    let condition = Condition {
        type_: CONDITION.to_owned(),
        status: holds.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: declared.generation,
        last_transition_time: whole_seconds(now),
    };
    tenantry_cluster::condition::set(status.conditions.get_or_insert_default(), condition);
    status.observed_generation = declared.generation;

    (status != declared.status).then(|| Write {
        resource: &GRAFANA_TOKENS,
        key: declared.key.clone(),
        // With no version: a refused login must be recorded even if the spec has changed since.
        action: Action::MergeStatus(json!({"status": status})),
        summary: format!("{CONDITION} is {holds}: {reason}"),
    })
}

/// As the API server keeps it, so that what is read back compares equal.
pub(super) fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
