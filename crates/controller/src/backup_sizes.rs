//! What the backup part tells the meter.

use std::sync::Arc;

/// Every tenant that has objects in the platform's bucket, or `None` if that cannot be listed.
pub type BackupSizes = Option<Vec<BackupSize>>;

#[derive(Clone, Debug)]
pub struct BackupSize {
    pub namespace: Arc<str>,
    pub namespace_uid: Arc<str>,
    pub bytes: u64,
}
