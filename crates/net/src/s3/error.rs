//! Why a request to the bucket failed, and whether to send it again.

use std::error::Error;

use http::StatusCode;
use object_store::client::HttpError;

use crate::redact::with_causes;

/// The text names no host, so a tenant may read it. The source, which is for logs, may.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the bucket's settings are invalid: {0}")]
    Settings(String),
    /// The server said `NoSuchKey`, and the bucket exists. No other 404 means this.
    #[error("the object does not exist")]
    NotFound,
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("the object was replaced while it was being read")]
    Replaced,
    #[error("the object is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the S3 server refused the credentials")]
    Denied(#[source] Box<object_store::Error>),
    #[error("the connection to the S3 server failed")]
    Unreachable(#[source] Box<object_store::Error>),
    #[error("the S3 server answered with an error{}", rejection(&**.0).map(Rejection::summary).unwrap_or_default())]
    Failed(#[source] Box<object_store::Error>),
}

/// An answer whose status is not 2xx.
#[derive(Debug, thiserror::Error)]
#[error("HTTP {status}: {excerpt}")]
pub(super) struct Rejection {
    pub status: StatusCode,
    /// S3's error code. An answer to HEAD has none, nor does a proxy's error page.
    pub code: Option<String>,
    pub excerpt: String,
}

impl Rejection {
    fn summary(&self) -> String {
        match &self.code {
            Some(code) => format!(" (HTTP {}, {code})", self.status.as_u16()),
            None => format!(" (HTTP {})", self.status.as_u16()),
        }
    }
}

fn cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(<dyn Error>::downcast_ref)
}

fn rejection(error: &object_store::Error) -> Option<&Rejection> {
    cause(error)
}

impl StoreError {
    /// S3's error code, such as `AccessDenied`.
    pub fn code(&self) -> Option<&str> {
        cause::<Rejection>(self.request_error()?)?.code.as_deref()
    }

    pub(super) fn status(&self) -> Option<StatusCode> {
        Some(rejection(self.request_error()?)?.status)
    }

    fn request_error(&self) -> Option<&object_store::Error> {
        match self {
            Self::Denied(error) | Self::Unreachable(error) | Self::Failed(error) => Some(error),
            _ => None,
        }
    }

    pub(super) fn is_transient(&self) -> bool {
        match (self, self.status()) {
            (Self::Unreachable(_), _) => true,
            (Self::Failed(_), Some(status)) => {
                matches!(status.as_u16(), 408 | 429 | 500 | 502..)
                    || self.code() == Some("RequestTimeout")
            }
            // S3 can answer 200 to CompleteMultipartUpload, and then put an error in the body.
            (Self::Failed(error), None) => {
                let text = with_causes(error);
                text.contains("InternalError") || text.contains("SlowDown")
            }
            _ => false,
        }
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        let Some(rejection) = rejection(&error) else {
            let is_transport = cause::<HttpError>(&error).is_some();
            return if is_transport {
                Self::Unreachable(error.into())
            } else {
                Self::Failed(error.into())
            };
        };
        match (rejection.status.as_u16(), rejection.code.as_deref()) {
            (404, Some("NoSuchKey")) => Self::NotFound,
            (404, Some("NoSuchBucket")) => Self::NoSuchBucket,
            (412, _) => Self::Replaced,
            (401 | 403, _) | (400, Some("ExpiredToken" | "InvalidToken")) => {
                Self::Denied(error.into())
            }
            _ => Self::Failed(error.into()),
        }
    }
}
