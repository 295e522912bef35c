//! A GrafanaToken's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use tenantry_controller::condition::{self, Verdict, whole_seconds};
use tenantry_controller::{Action, Reason, Write};

use super::check::Login;
use super::declared::Declared;
use crate::api::GRAFANA_TOKENS;
use crate::token_name::TokenName;
use crate::{Cause, Report};

const CONDITION: &str = "Ready";

enum Readiness {
    TokenWorks,
    Failed(Cause),
}

impl Reason for Readiness {
    fn name(&self) -> &'static str {
        match self {
            Self::TokenWorks => "TokenWorks",
            Self::Failed(cause) => cause.name(),
        }
    }
}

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
            status.minted_at = name.map(|it| Time(whole_seconds(it.minted)));
            status.expires_at = record.and_then(|it| it.expires).map(whole_seconds).map(Time);
            let message = "the stored token works, and its account has the right role";
            (Some(true), Readiness::TokenWorks, message)
        }
        Err(failure) => {
            let holds = (!failure.cause.is_unknown()).then_some(false);
            (holds, Readiness::Failed(failure.cause), failure.message.as_str())
        }
    };
    match login {
        Login::Accepted(_) => status.refused_login = None,
        Login::Refused(refusal) => status.refused_login = Some(refusal.clone()),
        Login::Unsettled => {}
    }

    let summary = format!("{CONDITION} is {}: {}", condition::status(holds), reason.name());
    let verdict = Verdict { holds, reason, message: message.to_owned() };
    let conditions = status.conditions.get_or_insert_default();
    condition::set(conditions, CONDITION, verdict, declared.generation, now);
    status.observed_generation = declared.generation;

    (status != declared.status).then(|| Write {
        resource: &GRAFANA_TOKENS,
        key: declared.key.clone(),
        // With no version: a refused login must be recorded even if the spec has changed since.
        action: Action::MergeStatus(json!({"metadata": {"uid": declared.uid}, "status": status})),
        summary,
    })
}
