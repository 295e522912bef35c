//! The names that one key may use.

use std::collections::BTreeSet;

use crate::error::{Denial, Error};
use crate::keys::Access;
use crate::prefixes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub buckets: BTreeSet<String>,
    own_folders: Vec<String>,
    /// Folders with their final slash, and single objects.
    read_only: BTreeSet<String>,
}

impl Scope {
    /// `bucket` is the one that the platform's Secret names.
    pub(crate) fn new(namespace: &str, access: &Access, bucket: Option<&str>) -> Self {
        let own_folders = prefixes::of(namespace).ok().filter(|_| access.owns_prefixes);
        Self {
            buckets: access
                .other_buckets
                .iter()
                .cloned()
                .chain(bucket.map(str::to_owned))
                .collect(),
            own_folders: own_folders.into_iter().flatten().collect(),
            read_only: access.read_only.clone(),
        }
    }

    pub(crate) fn check_bucket(&self, bucket: &str) -> Result<(), Error> {
        if self.buckets.contains(bucket) {
            return Ok(());
        }
        Err(Error::denied(Denial::OutsidePrefix, format!("this key opens no bucket {bucket:?}")))
    }

    pub(crate) fn check_key(&self, key: &str, mode: Mode) -> Result<(), Error> {
        self.check(key, mode, self.read_only.contains(key))
    }

    /// A listing's prefix must be in a folder: one that names an object matches longer names too.
    pub(crate) fn check_prefix(&self, prefix: &str, mode: Mode) -> Result<(), Error> {
        self.check(prefix, mode, false)
    }

    /// Whether a name that the store has listed is one that this key may see.
    pub(crate) fn shows(&self, name: &str) -> bool {
        self.folders().any(|folder| name.starts_with(folder)) && !has_parent_segment(name)
    }

    fn check(&self, name: &str, mode: Mode, is_readable_object: bool) -> Result<(), Error> {
        if !is_readable_object && !self.folders().any(|folder| name.starts_with(folder)) {
            let folders = self.folders().collect::<Vec<_>>().join(", ");
            let message = format!("{name:?} is outside the folders of this key: [{folders}]");
            return Err(Error::denied(Denial::OutsidePrefix, message));
        }
        if !prefixes::is_canonical(name) {
            return Err(ambiguous(name));
        }
        if mode == Mode::Write && !self.own_folders.iter().any(|folder| name.starts_with(folder)) {
            return Err(Error::denied(
                Denial::ReadOnly,
                format!("this key may only read {name:?}"),
            ));
        }
        Ok(())
    }

    fn folders(&self) -> impl Iterator<Item = &str> {
        let read_only = self.read_only.iter().filter(|path| path.ends_with('/'));
        self.own_folders.iter().chain(read_only).map(String::as_str)
    }
}

pub(super) fn has_parent_segment(name: &str) -> bool {
    name.split(['/', '\\']).any(|segment| segment.trim() == "..")
}

pub(super) fn ambiguous(name: &str) -> Error {
    let message = format!(
        "stores differ in what {name:?} means: use at most 1024 bytes, and no blank, `.` or `..` \
         segment, backslash, control character, encoded slash or double encoding"
    );
    Error::denied(Denial::AmbiguousName, message)
}
