//! An answer that is not a success. Tenants read these, so none names the platform's host or key.

use std::borrow::Cow;

use http::{Response, StatusCode, header};
use quick_xml::escape::escape;

/// Why the gateway itself refused a request. It is a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Denial {
    UnknownKey,
    Signature,
    OutsidePrefix,
    AmbiguousName,
    ReadOnly,
    Operation,
    Payload,
    TooManyRequests,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub(crate) struct Error {
    pub status: StatusCode,
    /// S3's name for it, from which clients tell whether to retry.
    pub code: Cow<'static, str>,
    pub message: Cow<'static, str>,
    pub denial: Option<Denial>,
}

impl Error {
    pub(crate) fn new(
        status: StatusCode,
        code: impl Into<Cow<'static, str>>,
        message: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { status, code: code.into(), message: message.into(), denial: None }
    }

    pub(crate) fn denied(denial: Denial, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "AccessDenied", message).counted_as(denial)
    }

    /// A body that is not what its headers promised.
    pub(crate) fn bad_payload(code: &'static str, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message).counted_as(Denial::Payload)
    }

    /// A fault on the platform's side. Clients retry it.
    pub(crate) fn unavailable(message: &'static str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
    }

    pub(crate) fn unknown_key() -> Self {
        let message = "the backup gateway has no such key: it was rotated, or has ended";
        Self::new(StatusCode::FORBIDDEN, "InvalidAccessKeyId", message)
            .counted_as(Denial::UnknownKey)
    }

    pub(crate) fn counted_as(self, denial: Denial) -> Self {
        Self { denial: Some(denial), ..self }
    }

    /// A 403 that is no denial is the store's, and concerns what the platform's key may do.
    pub(crate) fn is_platforms_fault(&self) -> bool {
        self.denial.is_none()
            && (self.status.is_server_error() || self.status == StatusCode::FORBIDDEN)
    }

    pub(crate) fn to_response(&self) -> Response<String> {
        // A message may quote the request, and XML cannot hold control characters.
        let message = self.message.replace(char::is_control, " ");
        let mut response = Response::new(format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <Error><Code>{}</Code><Message>{}</Message></Error>",
            self.code,
            escape(message),
        ));
        *response.status_mut() = self.status;
        response.headers_mut().insert(header::CONTENT_TYPE, XML);
        response
    }
}

pub(crate) const XML: http::HeaderValue = http::HeaderValue::from_static("application/xml");
