//! Why a reconcile stopped short, and the reasons in conditions, Events and metrics.

use tenantry_controller::{ApiError, Retry, Write};

const MAX_MESSAGE_BYTES: usize = 1000;

/// Each must be named in a page of docs/backups/.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
pub(crate) enum Reason {
    // How a job stands.
    BackupCompleted,
    RestoreCompleted,
    BackupFailed,
    RestoreFailed,
    InProgress,
    Verifying,
    Queued,
    DeadlineExceeded,
    ApiError,
    InvalidSpec,
    // Class, strategy and application.
    BackupClassNotFound,
    InvalidParameter,
    NoStrategy,
    StrategyNotReady,
    UnsupportedStrategy,
    TemplateError,
    OutsidePrefix,
    ApplicationNotFound,
    ApplicationNotReady,
    BackupInProgress,
    RestoreInProgress,
    HalfRestored,
    // Credentials and the network path.
    CredentialsProjectionPending,
    SourceSecretMalformed,
    TargetSecretNotOwned,
    EncryptionKeyMissing,
    NoGateway,
    ReservedNamespace,
    EarlierTenant,
    OwnerUnknown,
    PlatformKeyFound,
    KeyChanged,
    PathPending,
    NotAConsumer,
    PathBlocked,
    NoUsableEndpoint,
    // The child.
    ChildRefused,
    PodRefused,
    ChildFailed,
    ChildLost,
    NothingStored,
    BackupExists,
    // Restores.
    BackupNotFound,
    BackupNotReady,
    NotNewest,
    TargetIncompatible,
    NoWayBack,
    NotAuthorised,
    Purging,
    TargetReplaced,
    // Verification.
    ChecksumMatches,
    ObjectExists,
    NothingRecorded,
    StoreUnreachable,
    StoreNotConfigured,
    ObjectMissing,
    SizeDiffers,
    ChecksumDiffers,
    // Drills.
    DrillPassed,
    DrillFailed,
    DrillCheckFailed,
    DrillNotRun,
    NotDrilled,
    NoDrill,
    // Suspect Backups.
    TooSmall,
    SizeIsPlausible,
    // The catalogue.
    NotCatalogued,
    UnusableEntry,
    // Plans.
    InvalidSchedule,
    Scheduled,
    EarlierJobRunning,
    Suspended,
    MissedSlots,
    NoneMissed,
    // Policies.
    AllProtected,
    Unprotected,
    Overdue,
    NoApplications,
    // Retention.
    Expired,
    WouldExpire,
    DataNotDeleted,
    // The hand-over from Cozystack.
    ControllerElsewhere,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Cause {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Cause { reason: self, message }
    }

    pub(crate) fn fail(self, message: impl Into<String>) -> Stop {
        Stop::Fail(self.because(message))
    }

    pub(crate) fn wait(self, message: impl Into<String>) -> Stop {
        Stop::Wait(self.because(message))
    }

    pub(crate) fn busy(self, message: impl Into<String>) -> Stop {
        Stop::Busy(self.because(message))
    }
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        self.into()
    }

    fn is_warning(&self) -> bool {
        !matches!(
            self,
            Self::BackupCompleted
                | Self::RestoreCompleted
                | Self::DrillPassed
                | Self::Expired
                | Self::WouldExpire
        )
    }
}

/// Tenants read the message, so it names no platform host or account.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub reason: Reason,
    pub message: String,
}

pub(crate) type Result<T, E = Stop> = std::result::Result<T, E>;

/// Why a reconcile did not get to its end.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stop {
    /// Try again later, until the job's deadline.
    Wait(Cause),
    /// Try again soon. The job's deadline does not end this wait.
    Busy(Cause),
    /// Trying again would not help.
    Fail(Cause),
    Write(WriteError),
}

impl Stop {
    /// Whether the API server gave no answer, which says nothing about the objects.
    pub(crate) fn is_api_error(&self) -> bool {
        matches!(self, Self::Wait(cause) if cause.reason == Reason::ApiError)
    }

    pub(crate) fn into_cause(self) -> Cause {
        match self {
            Self::Wait(cause) | Self::Busy(cause) | Self::Fail(cause) => cause,
            Self::Write(error) => error.cause,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WriteError {
    pub cause: Cause,
    pub retry: Retry,
    /// The object itself is invalid, so the same write will never pass.
    pub is_invalid: bool,
}

impl WriteError {
    pub(crate) fn new(write: &Write, error: &ApiError) -> Self {
        let (reason, detail) = match error.code {
            Some(400 | 403 | 422) => (Reason::ChildRefused, redact(&error.to_string())),
            Some(404) => (Reason::ChildRefused, "it, or its CRD, does not exist".to_owned()),
            Some(409) => (Reason::ApiError, "it was changed at the same time".to_owned()),
            _ => (Reason::ApiError, "the API server does not answer".to_owned()),
        };
        let (verb, kind, name) = (write.action.verb(), &write.resource.kind, &write.key.name);
        Self {
            cause: reason.because(format!("cannot {verb} the {kind} {name}: {detail}")),
            retry: error.retry,
            is_invalid: matches!(error.code, Some(400 | 422)),
        }
    }
}

/// Another program's message on one line, without the addresses and accounts in it.
pub(crate) fn redact(text: &str) -> String {
    let is_address = |word: &str| {
        let word = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let has_port = word.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let is_host = word.matches('.').count() > 1 && !word.starts_with("spec.");
        has_port || is_host || word.contains("://") || word.starts_with("system:")
    };
    let words = text.split_whitespace().map(|word| if is_address(word) { "..." } else { word });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;

    #[test]
    fn addresses_are_redacted() {
        let message = "Put \"https://s3.root.svc:8333/b\":\n dial tcp 10.0.0.1:8333: lookup s3.root.svc: i/o timeout";
        assert_eq!(redact(message), "Put ... dial tcp ... lookup ... i/o timeout");
    }

    #[test]
    fn the_manual_has_every_reason() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/backups"));
        let manual: String = (pages.unwrap())
            .map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap())
            .collect();
        let mut missing = Reason::VARIANTS.to_vec();
        missing.retain(|name| !manual.contains(&format!("`{name}`")));
        assert_eq!(missing, [""; 0]);
    }
}
