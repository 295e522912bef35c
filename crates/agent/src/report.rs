//! What the agent tells the operator, as JSON in the pod's termination message.

use serde::{Deserialize, Serialize};
use tenantry_net::Digest;

use crate::error::Error;

/// The kubelet keeps 4096 bytes of a termination message, and JSON may take six for a character.
const MAX_MESSAGE_CHARS: usize = 600;

/// The result of a backup or a restore.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    Stored(Stored),
    Restored(Stored),
    Failed(String),
}

/// An object, with the size and checksum of its bytes as they lie in the bucket.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Stored {
    pub uri: String,
    #[serde(flatten)]
    pub digest: Digest,
}

/// The result of a drill.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DrillReport {
    /// What the restored database holds, such as `3 tables, 5000 rows`.
    Restorable(String),
    /// The backup is bad.
    RestoreFailed(String),
    /// The backup was restored, but does not pass the class's own check.
    CheckFailed(String),
    /// The drill could not be run, so nothing is known of the backup.
    Failed(String),
}

impl Report {
    pub fn failure(error: &Error) -> Self {
        Self::Failed(shortened(&error.to_string()))
    }
}

impl DrillReport {
    pub fn new(result: &Result<String, Error>) -> Self {
        match result {
            Ok(found) => Self::Restorable(shortened(found)),
            Err(Error::Check(cause)) => Self::CheckFailed(shortened(cause)),
            Err(error) if error.is_fault_of_backup() => {
                Self::RestoreFailed(shortened(&error.to_string()))
            }
            Err(error) => Self::Failed(shortened(&error.to_string())),
        }
    }
}

fn shortened(message: &str) -> String {
    message.chars().take(MAX_MESSAGE_CHARS).collect()
}

/// `1 table`, `2 tables`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
