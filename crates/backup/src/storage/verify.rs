//! Where a Backup says that its data is, and whether the bucket has it.

use super::bucket::{Answer, Bucket, ChecksumRead, ObjectInfo};
use crate::api::keys::{ObjectKey, split_uri};
use crate::api::{Cause, Reason, Record, Result};

#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// As the Backup records it. It is compared with the tenant's bucket, and never connected to.
    pub bucket: Option<String>,
    pub key: ObjectKey,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Layout {
    /// One object is the whole backup, so retention may delete it.
    Object { size: Option<u64>, checksum: Option<String> },
    /// Many objects. The key is of the one that the tool writes last.
    Marker,
    /// Many objects in the folder that the key names, below this root of the tool's own.
    Folder { root: &'static str },
}

impl Location {
    /// The object that the Backup's artifact names, if that is in S3.
    pub(crate) fn of_artifact(backup: &Record) -> Result<Option<Self>> {
        let Some(artifact) = &backup.status.artifact else { return Ok(None) };
        let Some((bucket, key)) = split_uri(&artifact.uri) else { return Ok(None) };
        let size = artifact.size_bytes.filter(|&size| size > 0);
        let checksum = artifact.checksum.clone().filter(|checksum| !checksum.is_empty());
        Ok(Some(Self {
            bucket: Some(bucket.to_owned()),
            key: backup.prefix()?.key(key)?,
            layout: Layout::Object { size, checksum },
        }))
    }

    pub(crate) fn is_one_object(&self) -> bool {
        matches!(self.layout, Layout::Object { .. })
    }

    /// The one object, or the folder with its final slash.
    pub(crate) fn extent(&self) -> String {
        let key = self.key.as_str();
        match self.layout {
            Layout::Object { .. } => key.to_owned(),
            Layout::Marker => key.trim_end_matches(|character| character != '/').to_owned(),
            Layout::Folder { root } => format!("{root}{key}/"),
        }
    }

    /// Fails if it names another bucket than this one.
    pub(crate) fn within(self, bucket: &Bucket) -> Result<Self> {
        match (&self.bucket, bucket.name()) {
            (Some(recorded), Some(own)) if recorded != own => {
                Err(Reason::OutsidePrefix
                    .fail("the Backup names a bucket that is not this tenant's"))
            }
            _ => Ok(self),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Depth<'a> {
    /// That the data is there, and its size.
    Presence,
    /// The checksum too, where one is recorded.
    Content(&'a ChecksumRead),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verification {
    /// `None` if that is not known.
    pub is_intact: Option<bool>,
    pub cause: Cause,
}

impl Verification {
    /// Some of the data has not arrived, and may yet.
    pub(crate) fn is_awaited(&self) -> bool {
        self.is_intact.is_none() && self.cause.reason == Reason::ObjectMissing
    }
}

/// Stops as busy while a checksum is still being read.
pub(crate) async fn verify(
    bucket: &Bucket,
    location: Option<&Location>,
    depth: Depth<'_>,
) -> Result<Verification> {
    let Some(location) = location else {
        let cause = Reason::NothingRecorded
            .because("the Backup records no object, so there is nothing to check");
        return Ok(Verification { is_intact: None, cause });
    };
    let key = &location.key;
    let answer = match (&location.layout, depth) {
        (Layout::Object { checksum: Some(checksum), .. }, Depth::Content(slot))
            if checksum.starts_with("sha256:") =>
        {
            let answer = bucket.checksum(key, slot).await;
            answer.ok_or_else(|| Reason::Verifying.busy("reading the bucket"))?
        }
        (Layout::Object { .. } | Layout::Marker, _) => bucket.head(key).await,
        (Layout::Folder { root }, _) => {
            let names = bucket.list(&format!("{root}{}", key.as_str())).await;
            let is_there = names.map(|names| names.is_some_and(|names| !names.is_empty()));
            return Ok(presence(key, is_there));
        }
    };
    Ok(compare(location, answer))
}

pub(crate) fn presence(key: &ObjectKey, is_there: Result<bool, Cause>) -> Verification {
    let (key, is_intact) = (key.as_str(), is_there.as_ref().ok().copied());
    let cause = match is_there {
        Ok(true) => Reason::ObjectExists.because(format!("{key} is in the bucket")),
        Ok(false) => Reason::ObjectMissing.because(format!("{key} is not in the bucket")),
        Err(cause) => cause,
    };
    Verification { is_intact, cause }
}

fn compare(location: &Location, answer: Answer<ObjectInfo>) -> Verification {
    let Ok(Some(found)) = answer else { return presence(&location.key, answer.map(|_| false)) };
    let (size, checksum) = match &location.layout {
        Layout::Object { size, checksum } => (*size, checksum.as_ref()),
        _ => (None, None),
    };
    let key = location.key.as_str();
    let (is_intact, reason, message) = match checksum.zip(found.checksum) {
        Some((recorded, read)) if recorded.eq_ignore_ascii_case(&read) && found.size > 0 => {
            (true, Reason::ChecksumMatches, format!("{key} has the recorded checksum"))
        }
        Some(_) => (
            false,
            Reason::ChecksumDiffers,
            format!("the checksum of {key} is not the recorded one"),
        ),
        None if found.size == 0 || size.is_some_and(|size| size != found.size) => (
            false,
            Reason::SizeDiffers,
            format!("{key} has {} bytes, which is not its size", found.size),
        ),
        None => return presence(&location.key, Ok(true)),
    };
    Verification { is_intact: Some(is_intact), cause: reason.because(message) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::keys::Prefix;

    #[test]
    fn only_an_answer_from_the_bucket_decides() {
        let layout = Layout::Object { size: Some(3), checksum: Some("sha256:AB".to_owned()) };
        let key = Prefix::of("shop", "db").unwrap().key("shop/db/dump").unwrap();
        let location = Location { bucket: None, key, layout };
        let found = |size, checksum: Option<&str>| {
            Ok(Some(ObjectInfo { size, checksum: checksum.map(str::to_owned) }))
        };
        for (answer, is_intact, reason) in [
            (found(3, None), Some(true), Reason::ObjectExists),
            (found(3, Some("sha256:ab")), Some(true), Reason::ChecksumMatches),
            (found(3, Some("sha256:cd")), Some(false), Reason::ChecksumDiffers),
            (found(0, Some("sha256:ab")), Some(false), Reason::ChecksumDiffers),
            (found(4, None), Some(false), Reason::SizeDiffers),
            (Ok(None), Some(false), Reason::ObjectMissing),
            (Err(Reason::StoreUnreachable.because("")), None, Reason::StoreUnreachable),
        ] {
            let verification = compare(&location, answer);
            assert_eq!((verification.is_intact, verification.cause.reason), (is_intact, reason));
        }
    }
}
