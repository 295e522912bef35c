use crate::probe::Fault;
use tenantry_net::Digest;
use tenantry_net::s3::StoreError;

/// The text is fit for a Job's status, which tenants read. The sources may name a host.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the S3 server cannot be reached from this pod: {0}")]
    Path(Fault),
    #[error("cannot run {program}: {cause}")]
    Spawn { program: String, cause: std::io::Error },
    #[error("the command failed ({status}){}{last_words}", if last_words.is_empty() { "" } else { ": " })]
    Command { status: std::process::ExitStatus, last_words: String },
    #[error("the command wrote nothing")]
    Empty,
    #[error("the command ended before it had read the whole backup")]
    Unread,
    #[error("the dump needs more than the 10,000 parts that S3 allows")]
    TooLarge,
    #[error("the object's checksum is not the recorded one, so nothing was restored")]
    Corrupt,
    #[error("the object changed while it was being restored")]
    Changed,
    #[error("etcd: {0}")]
    Etcd(String),
    #[error("the object is not a whole etcd snapshot: {0}")]
    Snapshot(&'static str),
    #[error("cannot keep the snapshot in the temporary folder: {0}")]
    Scratch(std::io::Error),
    #[error("{0}; some keys may be restored and others not, so run the restore again")]
    Midway(Box<Self>),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("stopped by a signal")]
    Stopped,
}

/// Passes the digest on if it has the recorded checksum.
pub(crate) fn verify(digest: Digest, checksum: &str) -> Result<Digest, Error> {
    if digest.checksum.eq_ignore_ascii_case(checksum) { Ok(digest) } else { Err(Error::Corrupt) }
}
