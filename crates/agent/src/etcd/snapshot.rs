//! What an etcd snapshot holds.

use std::collections::BTreeMap;
use std::fs::File;

use sha2::{Digest, Sha256};

use super::bolt::Bolt;
use crate::error::Error;

const DAMAGED: Error = Error::Snapshot("a record is damaged");
/// A revision is 17 bytes. An 18th marks a deletion.
const TOMBSTONE_LENGTH: usize = 18;

/// A snapshot ends with the SHA-256 of what comes before, which tells a whole one from a part.
#[derive(Default)]
pub(super) struct Trailer {
    before: Sha256,
    last: Vec<u8>,
}

impl Trailer {
    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.last.extend_from_slice(bytes);
        let passed = self.last.len().saturating_sub(Sha256::output_size());
        self.before.update(self.last.drain(..passed).as_slice());
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let matches = self.before.clone().finalize()[..] == self.last[..];
        matches.then_some(()).ok_or(Error::Snapshot("etcd's own checksum does not match"))
    }
}

pub(super) struct Contents {
    bolt: Bolt,
    /// Each live key, with the place and length of its newest record. Values stay on disk.
    keys: BTreeMap<Vec<u8>, (u64, u64)>,
    /// Seconds to live, by id.
    pub leases: BTreeMap<i64, i64>,
}

#[derive(Default)]
pub(super) struct Entry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub lease: i64,
}

impl Contents {
    /// Decodes every record, so that a damaged one is met before anything is written.
    pub(super) fn read(file: File) -> Result<Self, Error> {
        let (bolt, mut keys, mut leases) = (Bolt::open(file)?, BTreeMap::new(), BTreeMap::new());
        let has_keys = bolt.each_in(b"key", &mut |revision, record, at| {
            let key = Entry::decode(record)?.key;
            if revision.len() == TOMBSTONE_LENGTH {
                keys.remove(&key);
            } else {
                keys.insert(key, (at, record.len() as u64));
            }
            Ok(())
        })?;
        if !has_keys {
            return Err(Error::Snapshot("it has no bucket of keys"));
        }
        bolt.each_in(b"lease", &mut |_, record, _| {
            let (mut id, mut seconds) = (0, 0);
            each_field(record, |field, number, _| match field {
                1 => id = number,
                2 => seconds = number,
                _ => {}
            })?;
            leases.insert(id, seconds);
            Ok(())
        })?;
        Ok(Self { bolt, keys, leases })
    }

    /// In the order of their keys.
    pub(super) fn entries(&self) -> impl Iterator<Item = Result<Entry, Error>> {
        self.keys.values().map(|&(at, length)| {
            let mut entry = Entry::decode(&self.bolt.bytes(at, length)?)?;
            if !self.leases.contains_key(&entry.lease) {
                entry.lease = 0;
            }
            Ok(entry)
        })
    }
}

impl Entry {
    /// etcd's `mvccpb.KeyValue`.
    fn decode(record: &[u8]) -> Result<Self, Error> {
        let mut entry = Self::default();
        each_field(record, |field, number, bytes| match field {
            1 => entry.key = bytes.to_vec(),
            5 => entry.value = bytes.to_vec(),
            6 => entry.lease = number,
            _ => {}
        })?;
        Ok(entry)
    }
}

/// Walks a protobuf message whose fields are numbers or bytes.
fn each_field(mut rest: &[u8], mut each: impl FnMut(u64, i64, &[u8])) -> Result<(), Error> {
    while !rest.is_empty() {
        let (tag, number) = (varint(&mut rest)?, varint(&mut rest)?);
        let length = match tag & 7 {
            0 => 0,
            2 => usize::try_from(number).map_err(|_| DAMAGED)?,
            _ => return Err(DAMAGED),
        };
        each(tag >> 3, number.cast_signed(), rest.split_off(..length).ok_or(DAMAGED)?);
    }
    Ok(())
}

fn varint(rest: &mut &[u8]) -> Result<u64, Error> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().ok_or(DAMAGED)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(DAMAGED)
}
