//! A stream of unknown length into one object, in bounded memory.

use std::time::Duration;

use object_store::MultipartUpload;

use crate::Error;
use tenantry_net::s3::{Store, StoreError};
use tenantry_net::{Digest, Hasher};

const MIB: usize = 1 << 20;
const MOST_PARTS: usize = 10_000;
/// What is being sent at once, beside the part that is being filled.
const IN_FLIGHT: usize = 32 * MIB;
/// Well within the 30 seconds that a pod is given to end.
const ABORT: Duration = Duration::from_secs(10);

pub(crate) trait Source {
    /// The next `size` bytes. Fewer mean that the source has ended, and ended well.
    async fn take(&mut self, size: usize) -> Result<Vec<u8>, Error>;
}

/// Parts grow, so that small dumps take little memory and one of 800 GiB still fits.
fn part_size(index: usize) -> usize {
    (8 * MIB) << (index / 1000).min(4)
}

pub(crate) async fn upload(
    mut source: impl Source,
    store: &Store,
    key: &str,
    stop: impl Future<Output = ()>,
) -> Result<Digest, Error> {
    let mut parts = None;
    let result = tokio::select! {
        result = send(&mut source, store, key, &mut parts) => result,
        () = stop => Err(Error::Stopped),
    };
    if let (Err(_), Some(mut parts)) = (&result, parts) {
        // If this fails too, the parts stay behind, but they never become an object.
        let _ = tokio::time::timeout(ABORT, parts.abort()).await;
    }
    result
}

async fn send(
    source: &mut impl Source,
    store: &Store,
    key: &str,
    parts: &mut Option<Box<dyn MultipartUpload>>,
) -> Result<Digest, Error> {
    let mut hasher = Hasher::default();
    let mut part = source.take(part_size(0)).await?;
    if part.is_empty() {
        return Err(Error::Empty);
    }
    if part.len() < part_size(0) {
        hasher.update(&part);
        store.put(key, part).await?;
        return Ok(hasher.finish());
    }

    let parts = parts.insert(store.begin_parts(key).await?);
    let mut sending = tokio::task::JoinSet::new();
    for index in 0.. {
        if index == MOST_PARTS {
            return Err(Error::TooLarge);
        }
        hasher.update(&part);
        let is_last = part.len() < part_size(index);
        sending.spawn(parts.put_part(part.into()));
        if is_last {
            break;
        }
        let size = part_size(index + 1);
        drain(&mut sending, (IN_FLIGHT / size).max(1)).await?;
        part = source.take(size).await?;
        if part.is_empty() {
            break;
        }
    }
    drain(&mut sending, 0).await?;
    parts.complete().await.map_err(StoreError::from)?;
    Ok(hasher.finish())
}

/// Waits until at most `left` parts are still being sent.
async fn drain(
    sending: &mut tokio::task::JoinSet<object_store::Result<()>>,
    left: usize,
) -> Result<(), Error> {
    while sending.len() > left
        && let Some(sent) = sending.join_next().await
    {
        sent.map_err(std::io::Error::from)?.map_err(StoreError::from)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_hold_the_documented_800_gib() {
        assert!((0..MOST_PARTS).map(part_size).sum::<usize>() > 800 << 30);
    }
}
