//! Finds the last commit in an archive of WAL.
//!
//! A segment is pages of 8 KiB, each with a header. Their contents, joined, are records that each
//! start at a multiple of 8 bytes. The layout is in PostgreSQL's `xlog_internal.h`, `xlogrecord.h`
//! and `xact.h`.

use std::io::Read;

use jiff::Timestamp;

use super::wal::{self, Segment};
use crate::api::keys::ObjectKey;
use crate::api::{Reason, Result, Stop};
use crate::storage::Bucket;

const PAGE_BYTES: usize = 8192;
const RECORD_HEADER_BYTES: usize = 24;
const MAX_SEGMENT_BYTES: usize = 64 << 20;
/// An idle server goes on writing segments without a commit.
const MAX_SEGMENTS_READ: usize = 300;
/// The resource manager of transactions, and its commits and aborts, also of prepared ones.
const XACT: u8 = 1;
const ENDS_OF_TRANSACTION: [u8; 4] = [0x00, 0x20, 0x30, 0x40];
/// PostgreSQL counts microseconds from the year 2000.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;

/// The time of the last commit or abort, at which a recovery can stop, and its segment.
pub(super) async fn last(
    bucket: &Bucket,
    wals: &ObjectKey,
) -> Result<Option<(Timestamp, Segment)>> {
    let mut left = MAX_SEGMENTS_READ;
    for folder in wal::folders(bucket, wals).await?.iter().rev() {
        let keys = bucket.keys(folder).await.map_err(Stop::Wait)?;
        let mut segments: Vec<_> =
            keys.into_iter().filter_map(|key| Some((Segment::of_object(&key)?, key))).collect();
        segments.sort();
        for (segment, key) in segments.into_iter().rev().take(left) {
            left -= 1;
            let stored =
                bucket.read(&key, MAX_SEGMENT_BYTES).await.map_err(Stop::Wait)?.unwrap_or_default();
            let search =
                tokio::task::spawn_blocking(move || Ok(last_in(decompress(&key, &stored)?)));
            let found: Result<_> = search.await.unwrap_or(Ok(None));
            if let Some(time) = found? {
                return Ok(Some((time, segment)));
            }
        }
        if left == 0 {
            break;
        }
    }
    Ok(None)
}

fn decompress<'a>(key: &str, stored: &'a [u8]) -> Result<Box<dyn Read + 'a>> {
    let ending =
        key.rsplit('/').next().and_then(|name| name.split_once('.')).map(|(_, ending)| ending);
    let reader: Option<Box<dyn Read>> = match ending {
        None => Some(Box::new(stored)),
        Some("gz") => Some(Box::new(flate2::bufread::GzDecoder::new(stored))),
        Some("zst") => {
            zstd::Decoder::with_buffer(stored).ok().map(|decoder| Box::new(decoder) as _)
        }
        Some(_) => None,
    };
    reader.ok_or_else(|| {
        Reason::TargetIncompatible.fail(
            "only plain, gzip and zstd WAL can be searched for a commit after recoveryTime, so the \
             cluster was not touched. spec.options.skipVerification restores unchecked",
        )
    })
}

fn last_in(segment: impl Read) -> Option<Timestamp> {
    let (content, mut at) = join_pages(segment);
    let mut last = None;
    while let Some(record) = content.get(at..).and_then(|rest| rest.get(..number(rest, 0)?)) {
        if record.len() < RECORD_HEADER_BYTES {
            break;
        }
        last = last.max(end_of_transaction(record));
        at += record.len().next_multiple_of(8);
    }
    last
}

/// The pages without their headers, and where the first record in them starts.
fn join_pages(mut segment: impl Read) -> (Vec<u8>, usize) {
    let (mut content, mut page, mut first, mut expected) = (Vec::new(), [0; PAGE_BYTES], 0, None);
    while content.len() < MAX_SEGMENT_BYTES && segment.read_exact(&mut page).is_ok() {
        // What follows the end of the WAL is zeros, or the pages of a recycled file.
        let address = page[8..].first_chunk().copied().map(u64::from_le_bytes);
        match expected {
            None => first = number(&page, 16).unwrap_or(0).next_multiple_of(8),
            Some(_) if address != expected => break,
            Some(_) => {}
        }
        expected = address.map(|address| address.wrapping_add(PAGE_BYTES as u64));
        let has_long_header = page[2] & 2 != 0;
        content.extend_from_slice(&page[if has_long_header { 40 } else { 24 }..]);
    }
    (content, first)
}

fn end_of_transaction(record: &[u8]) -> Option<Timestamp> {
    let (operation, manager) = (record[16] & 0x70, record[17]);
    if manager != XACT || !ENDS_OF_TRANSACTION.contains(&operation) {
        return None;
    }
    // Tagged fields come first. The last gives the length of the data, which starts with the time.
    let mut rest = &record[RECORD_HEADER_BYTES..];
    let data = loop {
        match rest.first()? {
            255 => break rest.get(2..)?,
            254 => break rest.get(5..)?,
            253 => rest = rest.get(3..)?,
            252 => rest = rest.get(5..)?,
            _ => return None,
        }
    };
    let time = i64::from_le_bytes(*data.first_chunk()?);
    Timestamp::from_microsecond(time.checked_add(EPOCH_MICROSECONDS)?).ok()
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(tenantry_testbed::seeded())]

        /// Real WAL is in the operator's tests. A tenant can put anything into its archive.
        #[test]
        fn a_commit_is_found_before_any_bytes(rest in prop::collection::vec(any::<u8>(), 0..200)) {
            let mut page = vec![0; 24];
            page.extend([34, 0, 0, 0].into_iter().chain([0; 13]).chain([XACT]).chain([0; 6]));
            page.extend([255, 8].into_iter().chain([0; 14]).chain(rest));
            page.resize(PAGE_BYTES, 0);
            prop_assert!(last_in(&page[..]) >= Timestamp::from_microsecond(EPOCH_MICROSECONDS).ok());
        }
    }
}
