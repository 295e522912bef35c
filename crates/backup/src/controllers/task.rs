//! The keys of the work queue.

use std::sync::{Arc, LazyLock};

use tenantry_controller::{Key, QueueKey};

use crate::api::job::Mode;

pub(super) const PART: &str = "backup";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Task {
    Job(Mode, Key),
    Plan(Key),
    /// A BackupPolicy.
    Policy(Arc<str>),
    /// A Backup's drill, and the namespaces of its earlier ones.
    Drill(Key),
    /// A HelmRelease that a restore has suspended.
    HelmRelease(Key),
    /// A namespace's copy of the credentials.
    Credentials(Arc<str>),
    /// The record in the bucket of who owns a namespace's prefixes.
    Owner(Arc<str>),
    /// A Backup's data.
    Verification(Key),
    /// A namespace's Backups: their entries in the catalogue, and their expiry.
    Retention(Arc<str>),
    /// Finds the kinds of application that are served, and watches them.
    Discovery,
    /// What each tenant keeps in the bucket.
    Sizes,
}

impl QueueKey for Task {
    fn tenant(&self) -> &Arc<str> {
        // Background tasks count as one tenant, so a bucket that hangs leaves room for jobs.
        static BACKGROUND: LazyLock<Arc<str>> = LazyLock::new(|| "".into());
        match self {
            Self::Job(_, key) | Self::Plan(key) | Self::Drill(key) | Self::HelmRelease(key) => {
                &key.namespace
            }
            Self::Credentials(name) | Self::Policy(name) => name,
            Self::Owner(_)
            | Self::Verification(_)
            | Self::Retention(_)
            | Self::Discovery
            | Self::Sizes => &BACKGROUND,
        }
    }
}
