//! Why a backup, restore or drill failed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tenantry_net::s3::StoreError;

use crate::probe::Fault;
use crate::variables::InvalidValue;

/// The text goes into a job's status, which tenants read. The sources, for logs, may name a host.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the S3 server cannot be reached from this pod: {0}")]
    Path(Fault),
    #[error(transparent)]
    InvalidValue(#[from] InvalidValue),
    #[error("{0}")]
    Settings(String),
    #[error("cannot run {program}: {cause}")]
    Spawn { program: String, cause: std::io::Error },
    #[error("{program} failed ({status}){}{stderr}", if stderr.is_empty() { "" } else { ": " })]
    Command { program: String, status: ExitStatus, stderr: String },
    #[error("{program} printed something unexpected: {cause}")]
    Output { program: &'static str, cause: String },
    #[error("the command wrote nothing")]
    Empty,
    #[error("the command ended before it had read the whole backup")]
    Unread,
    #[error(
        "the dump does not fit into S3's 10,000 parts of {0} MiB; raise the class parameter \
         tenantry.io/part-mib, or --part-mib"
    )]
    TooLarge(usize),
    #[error("the object's checksum is not the recorded one, so nothing was restored")]
    Corrupt,
    #[error("the object changed while it was being restored")]
    Changed,
    #[error("cannot decrypt or decompress the object: {0}")]
    Decode(String),
    #[error("the dump is incomplete, so nothing was restored: {0}")]
    Incomplete(String),
    #[error("etcd: {0}")]
    Etcd(String),
    #[error("the object is not a whole etcd snapshot: {0}")]
    Snapshot(&'static str),
    #[error("cannot write to the temporary folder: {0}")]
    Scratch(std::io::Error),
    #[error("{0}; only a part of the data may be restored, so run the restore again")]
    Midway(Box<Self>),
    #[error("the throwaway server is not running: {0}")]
    DrillServer(Box<Self>),
    #[error("it did not answer within {0:?}")]
    NotReady(std::time::Duration),
    #[error("{0}")]
    Check(String),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("stopped by a signal")]
    Stopped,
}

impl Error {
    pub(crate) fn midway(self) -> Self {
        Self::Midway(self.into())
    }

    pub(crate) fn of_drill_server(self) -> Self {
        Self::DrillServer(self.into())
    }

    /// Whether a drill that ends with this error has shown the backup to be bad. If not, the
    /// trouble lay in the drill's surroundings, and nothing is known of the backup.
    pub(crate) fn is_fault_of_backup(&self) -> bool {
        const DISK_FULL: &str = "No space left on device";
        match self {
            // Nothing but the kernel, short of memory, sends SIGKILL here.
            Self::Command { status, stderr, .. } => {
                status.signal() != Some(9) && !stderr.contains(DISK_FULL)
            }
            Self::Midway(cause) => cause.is_fault_of_backup(),
            Self::Store(StoreError::NotFound)
            | Self::Unread
            | Self::Corrupt
            | Self::Decode(_)
            | Self::Incomplete(_)
            | Self::Snapshot(_)
            | Self::Check(_) => true,
            _ => false,
        }
    }
}
