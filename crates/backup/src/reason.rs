//! Why a job waits or failed, and what was found of a Backup.

use crate::pass::Halt;

const LONGEST_MESSAGE: usize = 1000;

macro_rules! reasons {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Reason { $($name),* }

        impl Reason {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

reasons! {
    BackupCompleted RestoreCompleted BackupFailed RestoreFailed
    InProgress Verifying DeadlineExceeded ApiError InvalidSpec
    BackupClassNotFound InvalidParameter NoStrategy StrategyNotReady UnsupportedStrategy
    TemplateError OutsidePrefix ApplicationNotFound ApplicationNotReady
    BackupInProgress RestoreInProgress
    CredentialsProjectionPending SourceSecretMalformed TargetSecretNotOwned
    PathPending NotAConsumer PathBlocked NoUsableEndpoint
    ChildRefused ChildFailed ChildLost NothingStored BackupExists
    BackupNotFound BackupNotReady NotNewest Purging TargetReplaced
    ChecksumMatches ObjectExists NothingRecorded StoreUnreachable StoreNotConfigured
    ObjectMissing SizeDiffers ChecksumDiffers
    InvalidSchedule Scheduled EarlierJobRunning MissedSlots NoneMissed
    Expired WouldExpire ControllerElsewhere
}

impl Reason {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name() == name)
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Why {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Why { reason: self, message }
    }

    pub(crate) fn fail(self, message: impl Into<String>) -> Halt {
        Halt::Fail(self.because(message))
    }

    pub(crate) fn wait(self, message: impl Into<String>) -> Halt {
        Halt::Wait(self.because(message))
    }
}

impl tenantry_controller::Reason for Reason {
    fn name(&self) -> &'static str {
        Self::name(*self)
    }

    fn is_warning(&self) -> bool {
        !matches!(
            self,
            Self::BackupCompleted | Self::RestoreCompleted | Self::Expired | Self::WouldExpire
        )
    }
}

/// Tenants read it, so the message names no platform host or account.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Why {
    pub reason: Reason,
    pub message: String,
}

/// Another program's words on one line, without the addresses and accounts in them.
pub(crate) fn quoted(text: &str) -> String {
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
    use super::*;

    #[test]
    fn foreign_words_lose_their_addresses() {
        let said = "Put \"https://s3.root.svc:8333/b\":\n dial tcp 10.0.0.1:8333: lookup s3.root.svc: i/o timeout";
        assert_eq!(quoted(said), "Put ... dial tcp ... lookup ... i/o timeout");
    }

    #[test]
    fn the_manual_has_every_reason() {
        let manual = include_str!("../../../docs/backups.md");
        let is_missing = |it: &&Reason| !manual.contains(&format!("`{}`", it.name()));
        assert_eq!(
            Reason::ALL.iter().filter(is_missing).collect::<Vec<_>>(),
            [&Reason::ApiError; 0]
        );
    }
}
