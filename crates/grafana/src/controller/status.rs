//! A GrafanaToken's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use tenantry_controller::condition::{self, Verdict, whole_seconds};
use tenantry_controller::{Action, Reason, Write};

use super::cached::CachedToken;
use super::connect::LoginResult;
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
    token: &CachedToken,
    report: &Report,
    login: &LoginResult,
    now: Timestamp,
) -> Option<Write> {
    let mut status = token.status.clone();
    let (holds, reason, message) = match &report.result {
        Ok(converged) => {
            let record = converged.record.as_ref();
            let name = record.and_then(|record| TokenName::parse(&record.name));
            status.token_name = record.map(|record| record.name.clone());
            status.minted_at = name.map(|name| Time(whole_seconds(name.minted)));
            status.expires_at =
                record.and_then(|record| record.expires).map(whole_seconds).map(Time);
            let message = "the stored token works, and its account has the right role";
            (Some(true), Readiness::TokenWorks, message)
        }
        Err(failure) => {
            let holds = (!failure.cause.is_unknown()).then_some(false);
            (holds, Readiness::Failed(failure.cause), failure.message.as_str())
        }
    };
    match login {
        LoginResult::Accepted(_) => status.refused_login = None,
        LoginResult::Refused(refusal) => status.refused_login = Some(refusal.clone()),
        LoginResult::Unknown => {}
    }

    let summary = format!("{CONDITION} is {}: {}", condition::status(holds), reason.name());
    let verdict = Verdict { holds, reason, message: message.to_owned() };
    let conditions = status.conditions.get_or_insert_default();
    condition::set(conditions, CONDITION, verdict, token.generation, now);
    status.observed_generation = token.generation;

    (status != token.status).then(|| Write {
        resource: &GRAFANA_TOKENS,
        key: token.key.clone(),
        // With no version: a refused login must be recorded even if the spec has changed since.
        action: Action::MergeStatus(json!({"metadata": {"uid": token.uid}, "status": status})),
        summary,
    })
}
