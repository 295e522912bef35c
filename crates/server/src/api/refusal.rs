//! Every answer but the one that was asked for. None names a host, or says what exists.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub(super) enum Refusal {
    BadRequest(String),
    NoToken,
    TokenRefused,
    /// With the resource that the token may not list.
    Forbidden(&'static str),
    CrossSite,
    NoSuchRoute,
    NoSuchNamespace,
    NoLedger,
    ReadOnly,
    BodyTooLarge,
    UrlTooLong,
    StatementTooLarge,
    TooManyRequests,
    /// With what did not answer. The log has the cause.
    Unavailable(&'static str),
    TimedOut,
}

impl Refusal {
    pub(super) fn unavailable(what: &'static str, error: impl std::fmt::Display) -> Self {
        tracing::warn!(%error, "the API cannot read {what}");
        Self::Unavailable(what)
    }

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::NoToken | Self::TokenRefused => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) | Self::CrossSite => StatusCode::FORBIDDEN,
            Self::NoSuchRoute | Self::NoSuchNamespace | Self::NoLedger => StatusCode::NOT_FOUND,
            Self::ReadOnly => StatusCode::METHOD_NOT_ALLOWED,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UrlTooLong => StatusCode::URI_TOO_LONG,
            Self::StatementTooLarge => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable(_) | Self::TimedOut => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub(super) fn message(&self) -> String {
        match self {
            Self::BadRequest(why) => return why.clone(),
            Self::Forbidden(resource) => {
                return format!("This token may not list {resource} there.");
            }
            Self::Unavailable(what) => {
                return format!("tenantry cannot read {what} now. Its log says why.");
            }
            Self::NoToken => "Send a Kubernetes token, as Authorization: Bearer TOKEN.",
            Self::TokenRefused => "Kubernetes does not accept this token. It may have expired.",
            Self::CrossSite => "The form was sent from another site.",
            Self::NoSuchRoute => "There is no such route. /api/v1/openapi.json lists them.",
            Self::NoSuchNamespace => "There is no such namespace.",
            Self::NoLedger => "No usage is recorded: tenantry runs without a ledger.",
            Self::ReadOnly => "The route does not take this method.",
            Self::BodyTooLarge => "The request's body is too large.",
            Self::UrlTooLong => "The URL is too long.",
            Self::StatementTooLarge => "The statement is over 64 MiB. Ask for it by tenant.",
            Self::TooManyRequests => "There are too many requests. Try again in a second.",
            Self::TimedOut => "There was no answer in time. Try again.",
        }
        .to_owned()
    }

    /// Gives a body this refusal's status and headers.
    pub(super) fn with_body(&self, body: impl IntoResponse) -> Response {
        let mut response = (self.status(), body).into_response();
        let header = match self.status().as_u16() {
            401 => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            429 | 503 => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        };
        response.headers_mut().extend(header);
        response
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let reason: &str = (&self).into();
        self.with_body(Json(json!({"reason": reason, "message": self.message()})))
    }
}
