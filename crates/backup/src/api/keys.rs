//! An application's own part of the bucket.

use tenantry_controller::names;

use super::reason::{Reason, Result, Stop};

const MAX_KEY_BYTES: usize = 1024;

/// `<namespace>/<application>`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prefix(String);

/// A key or folder that is known to lie within a [`Prefix`]. It ends in no slash.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectKey(String);

impl Prefix {
    pub(crate) fn of(namespace: &str, application: &str) -> Result<Self> {
        if names::is_object_name(application) {
            return Ok(Self(format!("{namespace}/{application}")));
        }
        Err(Reason::InvalidSpec
            .fail(format!("{application:?} is not a legal name for an application")))
    }

    pub(crate) fn root(&self) -> ObjectKey {
        ObjectKey(self.0.clone())
    }

    /// The prefix itself, or a folder below it.
    pub(crate) fn folder(&self, folder: &str) -> Result<ObjectKey> {
        let folder = folder.strip_suffix('/').unwrap_or(folder);
        if folder == self.0 { Ok(self.root()) } else { self.key(folder) }
    }

    pub(crate) fn key(&self, key: &str) -> Result<ObjectKey> {
        match key.strip_prefix(&self.0).and_then(|rest| rest.strip_prefix('/')) {
            Some(rest) => self.root().join(rest),
            None => Err(outside(key, &self.0)),
        }
    }
}

impl ObjectKey {
    pub(crate) fn join(&self, rest: &str) -> Result<Self> {
        // Servers and proxies differ in what they decode and fold, so only plain text passes.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:+=@".contains(c);
        let is_segment =
            |segment: &str| !segment.bytes().all(|b| b == b'.') && segment.chars().all(is_plain);
        let key = format!("{}/{rest}", self.0);
        if key.len() <= MAX_KEY_BYTES && rest.split('/').all(is_segment) {
            Ok(Self(key))
        } else {
            Err(outside(&key, &self.0))
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// With its closing slash, without which S3 would take `db` to cover `db2`.
    pub(crate) fn as_folder(&self) -> String {
        format!("{}/", self.0)
    }
}

fn outside(key: &str, prefix: &str) -> Stop {
    let key = &key[..key.floor_char_boundary(200)];
    Reason::OutsidePrefix.fail(format!("the key {key:?} is not a plain one within {prefix}/"))
}

/// The bucket and the key of `s3://bucket/key`.
pub(crate) fn split_uri(uri: &str) -> Option<(&str, &str)> {
    let rest = uri.strip_prefix("s3://")?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_escapes_the_prefix() {
        let prefix = Prefix::of("a", "db").unwrap();
        for folder in ["a/db", "a/db/", "a/db/daily/"] {
            assert!(prefix.folder(folder).unwrap().as_folder().starts_with("a/db/"));
        }
        assert!(prefix.key("a/db/backup.2026-01-01T00:00:00Z.gzip.sql").is_ok());
        for key in [
            "",
            "a/db",
            "a/db/",
            "a/db2/x",
            "b/db/x",
            "/a/db/x",
            "a/db//x",
            "a/db/../../b/db/x",
            "a/db/./x",
            "a/db/%2e%2e/x",
            "a/db/..\\x",
            "a/db/x?y",
            "a/db/x&bucket=y",
            "a/db/x\n",
        ] {
            assert!(prefix.key(key).is_err(), "{key}");
        }
        for name in ["", "..", "db/..", "../b", "DB", "db; rm"] {
            assert!(Prefix::of("a", name).is_err(), "{name}");
        }
    }
}
