//! Why a tenant is not `ok`, and what to do about it.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    // The worst comes first.
    Failing,
    Unknown,
    Ok,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Namespace,
    Paths,
    Applications,
    Metering,
    Alerts,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reason {
    pub state: State,
    pub part: Part,
    /// One word, for programs.
    pub reason: &'static str,
    pub message: String,
    pub advice: String,
    /// It may name the platform's hosts and other tenants, so the API leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Part {
    pub(super) fn failing(
        self,
        reason: &'static str,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Reason {
        Reason { state: State::Failing, ..self.unknown(reason, message, advice) }
    }

    pub(super) fn unknown(
        self,
        reason: &'static str,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Reason {
        let (message, advice) = (message.into(), advice.into());
        Reason { state: State::Unknown, part: self, reason, message, advice, detail: None }
    }

    /// For a list that the API server refused, or did not answer.
    pub(super) fn unlisted(self, what: &str, error: &tenantry_controller::ApiError) -> Reason {
        let reason = if error.code == Some(403) {
            self.unknown(
                "Forbidden",
                format!("The account that reads the status may not list {what}."),
                "Have an administrator grant that, or under a tenant's role ask tenantry's API.",
            )
        } else {
            self.unknown(
                "NotListed",
                format!("The cluster did not list {what}."),
                "Try again. If it lasts, have an administrator look at the API server.",
            )
        };
        reason.with_detail(Some(error.to_string()))
    }
}

impl Reason {
    pub(super) fn with_detail(self, detail: Option<String>) -> Self {
        Self { detail, ..self }
    }
}
