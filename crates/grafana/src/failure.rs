//! Why a cycle did not end with a token that is known to work.

use tenantry_controller::Reason;

/// The reason of a condition and of an Event, and a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Cause {
    InvalidSpec,
    /// An older GrafanaToken writes the same key.
    SecretClaimed,
    /// An older GrafanaToken holds the same account to another role.
    AccountClaimed,
    /// The admin's or the CA's Secret is missing or malformed, or the token's cannot be written.
    SecretUnusable,
    AdminLoginRefused,
    AdminForbidden,
    AccountDisabled,
    AccountNameTaken,
    /// Grafana understood a request and refused it.
    RequestRefused,
    /// A token that Grafana has just minted does not work.
    NewTokenRejected,
    GrafanaUnknown,
    ClusterUnknown,
    /// Each attempt was overtaken by somebody else's change.
    Contended,
}

impl Cause {
    /// Whether there was no answer, as opposed to a bad one. Such a cycle is soon tried again.
    pub fn is_unknown(self) -> bool {
        matches!(self, Self::GrafanaUnknown | Self::ClusterUnknown | Self::Contended)
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure { cause: self, message: message.into(), detail: None }
    }
}

impl Reason for Cause {
    fn name(&self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}{}", detail.as_ref().map(|detail| format!(" [{detail}]")).unwrap_or_default())]
pub struct Failure {
    pub cause: Cause,
    /// In our own words, with no host or user: fit for a status or an Event.
    pub(crate) message: String,
    /// The other side's words, with secrets taken out: for the log and the terminal.
    pub(crate) detail: Option<String>,
}

impl Failure {
    pub(crate) fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub(crate) fn admin_refused() -> Self {
        Cause::AdminLoginRefused.because(
            "Grafana refused the admin login. Most likely the admin Secret no longer matches \
             Grafana's database, which takes the configured password only when it is created. \
             Otherwise basic auth is off, or the user is locked out for five minutes",
        )
    }
}
