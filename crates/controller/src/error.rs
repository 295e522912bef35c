//! A failed request to the API server, and what to do about it.

use tenantry_net::{redact_secrets, with_causes};

/// When a failed request is worth making again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The cache was behind the cluster. No fault: the watch will bring what was missed.
    Conflict,
    /// The server or the way to it failed.
    Soon,
    /// The server understood and refused. Somebody has to change the object, a role or a quota.
    Later,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub retry: Retry,
    /// The HTTP status, if there was an answer.
    pub code: Option<u16>,
    /// May name platform hosts and accounts: for logs, not for what a tenant reads.
    message: String,
}

impl ApiError {
    pub fn timed_out() -> Self {
        let message = "the API server did not answer in time".to_owned();
        Self { retry: Retry::Soon, code: None, message }
    }

    pub(crate) fn redact<'a>(self, secrets: impl Iterator<Item = &'a str>) -> Self {
        Self { message: redact_secrets(&self.message, secrets), ..self }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }
}

impl From<&kube::core::Status> for ApiError {
    fn from(status: &kube::core::Status) -> Self {
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        let retry = match status.code {
            404 | 409 | 410 => Retry::Conflict,
            // Everything in that namespace is about to be seen deleted.
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => Retry::Conflict,
            400 | 403 | 405 | 413 | 415 | 422 => Retry::Later,
            _ => Retry::Soon,
        };
        let message = format!("{} (HTTP {})", status.message, status.code);
        Self { retry, code: Some(status.code), message }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(&*status),
            other => Self { retry: Retry::Soon, code: None, message: with_causes(&other) },
        }
    }
}
