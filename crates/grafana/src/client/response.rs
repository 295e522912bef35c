//! What Grafana's answers mean. Anything that is not clearly Grafana's yes or no is unknown.

use jiff::Timestamp;
use reqwest::StatusCode;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Cause, Failure};

/// What `GET /api/user` says to a service account before Grafana 11, once it has authenticated it.
const NO_PROFILE: [&str; 2] = ["user not found", "endpoint only available for users"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    pub id: i64,
    pub name: String,
    pub login: String,
    pub org_id: i64,
    pub role: String,
    pub is_disabled: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Token {
    pub id: i64,
    pub name: String,
    pub created: Option<Timestamp>,
    pub expiration: Option<Timestamp>,
    pub has_expired: Option<bool>,
    pub is_revoked: Option<bool>,
}

impl Token {
    /// By Grafana's own clock.
    pub(crate) fn is_live(&self) -> bool {
        self.has_expired != Some(true) && self.is_revoked != Some(true)
    }
}

pub(crate) struct Minted {
    pub id: i64,
    pub token: SecretString,
}

/// Whom Grafana takes the bearer of a token for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TokenOwner {
    Known(Identity),
    /// Older versions accept a service account's token, but have no profile to show for it.
    Unnamed,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub login: String,
    pub org_id: i64,
}

impl Identity {
    pub(crate) fn is(&self, account: &Account) -> bool {
        self.login == account.login && self.org_id == account.org_id
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ErrorBody {
    pub message: String,
    pub message_id: Option<String>,
}

pub(super) struct ApiResponse {
    /// What was asked, to follow "asked to".
    pub purpose: &'static str,
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// The request and Grafana's own words, without secrets.
    pub detail: String,
}

impl ApiResponse {
    pub(super) fn error_body(&self) -> Option<ErrorBody> {
        serde_json::from_slice(&self.body).ok()
    }

    pub(super) fn is_duplicate(&self) -> bool {
        let says_so = |body: ErrorBody| {
            body.message_id.is_some_and(|id| id.ends_with("AlreadyExists"))
                || body.message.contains("already exists")
        };
        matches!(self.status.as_u16(), 400 | 409) && self.error_body().is_some_and(says_so)
    }

    /// The body of a success, for a request made as the admin.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let purpose = self.purpose;
        let failure = match self.status.as_u16() {
            // The decoder's error is dropped: it would quote the body, which may hold a token.
            200..300 => return serde_json::from_slice(&self.body).map_err(|_| self.unknown()),
            // Whatever the body: a proxy may have replaced it, and Grafana has counted the try.
            401 => Failure::admin_refused(),
            403 if self.error_body().is_some() => Cause::AdminForbidden.because(format!(
                "the admin user may not {purpose}: it must be an Admin of the organisation, \
                 which a wipe may have removed"
            )),
            400 | 409 | 422 => {
                Cause::RequestRefused.because(format!("Grafana refused to {purpose}"))
            }
            _ => return Err(self.unknown()),
        };
        Err(failure.with_detail(&self.detail))
    }

    /// The meaning of `GET /api/user` with a token.
    pub(super) fn bearer(&self) -> Result<TokenOwner, Failure> {
        match (self.status.as_u16(), self.error_body()) {
            (200, _) => {
                let identity: Identity = self.json()?;
                // No login is the anonymous user, to whom a bad token can fall through.
                Ok(if identity.login.is_empty() {
                    TokenOwner::Rejected
                } else {
                    TokenOwner::Known(identity)
                })
            }
            (401, Some(_)) => Ok(TokenOwner::Rejected),
            (403 | 404, Some(body)) if NO_PROFILE.contains(&&*body.message.to_lowercase()) => {
                Ok(TokenOwner::Unnamed)
            }
            _ => Err(self.unknown()),
        }
    }

    pub(super) fn unknown(&self) -> Failure {
        let what = match self.status.as_u16() {
            200..300 => "something other than its API's JSON, such as a login page".to_owned(),
            300..400 => {
                "a redirect, which is not followed: check the scheme and sub-path".to_owned()
            }
            404 => "HTTP 404: check the sub-path".to_owned(),
            status => format!("HTTP {status}"),
        };
        let message = format!("asked to {}, Grafana answered with {what}", self.purpose);
        Cause::GrafanaUnknown.because(message).with_detail(&self.detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, body: &str) -> ApiResponse {
        let status = StatusCode::from_u16(status).unwrap();
        ApiResponse { purpose: "test", status, body: body.into(), detail: String::new() }
    }

    #[test]
    fn only_grafana_s_own_no_rejects_a_token() {
        let known = TokenOwner::Known(Identity { login: "sa-1-a".into(), org_id: 1 });
        for (status, body, meaning) in [
            (200, r#"{"id": 0, "login": "sa-1-a", "orgId": 1}"#, Some(known)),
            (200, r#"{"id": 0, "login": "", "orgId": 1}"#, Some(TokenOwner::Rejected)),
            (401, r#"{"message": "Invalid API key"}"#, Some(TokenOwner::Rejected)),
            (404, r#"{"message": "user not found"}"#, Some(TokenOwner::Unnamed)),
            (403, r#"{"message": "Endpoint only available for users"}"#, Some(TokenOwner::Unnamed)),
            (404, r#"{"message": "Not found"}"#, None),
            (401, "<html>Sign in</html>", None),
            (200, "<html>Sign in</html>", None),
            (200, "{}", None),
            (403, r#"{"message": "Permission denied"}"#, None),
            (302, "", None),
            (500, r#"{"message": "database is locked"}"#, None),
        ] {
            let found = answer(status, body).bearer().map_err(|failure| failure.cause);
            assert_eq!(found, meaning.ok_or(Cause::GrafanaUnknown), "{status} {body}");
        }
    }

    #[test]
    fn a_duplicate_is_told_from_other_bad_requests() {
        let new = r#"{"message": "x", "messageId": "serviceaccounts.ErrAlreadyExists"}"#;
        assert!(answer(400, new).is_duplicate());
        assert!(answer(409, r#"{"message": "service account already exists"}"#).is_duplicate());
        assert!(!answer(400, r#"{"message": "Invalid role specified"}"#).is_duplicate());
    }
}
