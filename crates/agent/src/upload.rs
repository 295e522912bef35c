//! Writes a stream of unknown length into one object, in bounded memory.

use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use tenantry_net::s3::{Download, PartId, Store, StoreError, Upload};
use tenantry_net::{Digest, Hasher};
use tokio::task::JoinSet;

use crate::encoding::{Encoder, Encoding};
use crate::error::Error;

/// S3's limit.
const MAX_PARTS: usize = 10_000;
/// What is being sent while the next part is filled. One part always is.
const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
/// Well within the 30 seconds that a pod is given to end.
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);

/// A dump that is being read.
pub(crate) trait Source {
    /// `None` means that the dump is complete: if whatever wrote it has failed, that is an error.
    async fn next(&mut self) -> Result<Option<Bytes>, Error>;
}

impl Source for Download {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        Ok(Download::next(self).await?)
    }
}

/// The size of every part but the last. Some stores, such as R2, refuse parts of unequal size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartSize {
    mib: usize,
}

impl Default for PartSize {
    fn default() -> Self {
        Self { mib: 16 }
    }
}

impl FromStr for PartSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mib = text.trim().parse().ok().filter(|mib| (5..=5120).contains(mib));
        mib.map(|mib| Self { mib }).ok_or("expected a number of MiB from 5 to 5120")
    }
}

impl std::fmt::Display for PartSize {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.mib.fmt(formatter)
    }
}

/// One object that is being written.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    key: &'a str,
    part_size: PartSize,
    hasher: Hasher,
    part: Vec<u8>,
    /// None while everything fits into a single request.
    upload: Option<Upload>,
    sending: JoinSet<Result<(usize, PartId), StoreError>>,
    sent: Vec<(usize, PartId)>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(store: &'a Store, key: &'a str, part_size: PartSize) -> Self {
        let (hasher, sending) = (Hasher::default(), JoinSet::new());
        Self { store, key, part_size, hasher, part: vec![], upload: None, sending, sent: vec![] }
    }

    /// Stores all of the source. Unless it succeeds, the caller must [`Self::abort`].
    pub(crate) async fn copy(
        &mut self,
        mut source: impl Source,
        encoding: &Encoding,
    ) -> Result<Digest, Error> {
        let (mut encoder, mut is_empty) = (Encoder::new(encoding)?, true);
        while let Some(chunk) = source.next().await? {
            is_empty &= chunk.is_empty();
            self.write(&encoder.encode(&chunk)?).await?;
        }
        if is_empty {
            return Err(Error::Empty);
        }
        self.write(&encoder.finish()?).await?;
        self.complete().await?;
        Ok(std::mem::take(&mut self.hasher).finish())
    }

    /// Deletes the parts. If that fails they stay behind, but never become an object.
    pub(crate) async fn abort(mut self) {
        self.sending.shutdown().await;
        if let Some(upload) = self.upload {
            let _ = tokio::time::timeout(ABORT_TIMEOUT, upload.abort()).await;
        }
    }

    async fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        let part_bytes = self.part_size.mib << 20;
        self.hasher.update(bytes);
        while !bytes.is_empty() {
            if self.part.len() == part_bytes {
                self.send_part().await?;
                self.wait_for_parts((MAX_BYTES_IN_FLIGHT / part_bytes).max(1)).await?;
            }
            let room = part_bytes - self.part.len();
            let (fitting, rest) = bytes.split_at(room.min(bytes.len()));
            self.part.reserve_exact(room);
            self.part.extend_from_slice(fitting);
            bytes = rest;
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<(), Error> {
        let index = self.sent.len() + self.sending.len();
        if index == MAX_PARTS {
            return Err(Error::TooLarge(self.part_size.mib));
        }
        let upload = match &self.upload {
            Some(upload) => upload.clone(),
            None => self.upload.insert(self.store.start_upload(self.key).await?).clone(),
        };
        let part = std::mem::take(&mut self.part).into();
        self.sending.spawn(async move { Ok((index, upload.put_part(index, part).await?)) });
        Ok(())
    }

    async fn wait_for_parts(&mut self, max_sending: usize) -> Result<(), Error> {
        while self.sending.len() > max_sending
            && let Some(sent) = self.sending.join_next().await
        {
            self.sent.push(sent.map_err(std::io::Error::from)??);
        }
        Ok(())
    }

    async fn complete(&mut self) -> Result<(), Error> {
        let Some(upload) = self.upload.clone() else {
            return Ok(self.store.put(self.key, std::mem::take(&mut self.part)).await?);
        };
        self.send_part().await?;
        self.wait_for_parts(0).await?;
        self.sent.sort_by_key(|(index, _)| *index);
        let parts: Vec<_> = self.sent.drain(..).map(|(_, part)| part).collect();
        Ok(upload.complete(&parts).await?)
    }
}
