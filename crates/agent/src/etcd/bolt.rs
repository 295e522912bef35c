//! Just enough of bbolt's file format to walk a bucket in order. Numbers are little-endian.
//!
//! ```text
//! page:    id u64 | flags u16 | count u16 | overflow u32 | elements of 16 bytes | keys and values
//! branch:  position u32 | key size u32 | child page u64
//! leaf:    flags u32 | position u32 | key size u32 | value size u32
//! ```

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::error::Error;

const HEADER: usize = 16;
const ELEMENT: usize = 16;
const MAGIC: u64 = 0xED0C_DAED;
const BRANCH: u64 = 1;
const LEAF: u64 = 2;
/// Deeper than any real tree, so a loop of pages ends.
const MAX_DEPTH: usize = 32;
const DAMAGED: Error = Error::Snapshot("a page is damaged");

pub(super) struct Bolt {
    file: File,
    length: u64,
    page_size: u64,
    root: u64,
    /// How many more bytes the current walk may go over. Pages that are linked many times would
    /// otherwise make a small file take for ever.
    budget: Cell<u64>,
}

/// Gets a key, its value, and where in the file that value starts.
type Visit<'a> = dyn FnMut(&[u8], &[u8], u64) -> Result<(), Error> + 'a;

fn number(bytes: &[u8], at: usize, width: usize) -> Result<u64, Error> {
    let digits = bytes.get(at..at + width).ok_or(DAMAGED)?;
    Ok(digits.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

fn offset(bytes: &[u8], at: usize) -> Result<usize, Error> {
    usize::try_from(number(bytes, at, 4)?).map_err(|_| DAMAGED)
}

impl Bolt {
    pub(super) fn open(file: File) -> Result<Self, Error> {
        let length = file.metadata()?.len();
        let mut bolt = Self { file, length, page_size: 0, root: 0, budget: Cell::new(0) };
        // A snapshot's first page describes its newest transaction.
        let meta = bolt.bytes(0, 80)?;
        if number(&meta, HEADER, 4)? != MAGIC || number(&meta, HEADER + 4, 4)? != 2 {
            return Err(Error::Snapshot("it is no bbolt file of version 2"));
        }
        bolt.page_size = number(&meta, HEADER + 8, 4)?;
        bolt.root = number(&meta, HEADER + 16, 8)?;
        Ok(bolt)
    }

    pub(super) fn bytes(&self, at: u64, length: u64) -> Result<Vec<u8>, Error> {
        at.checked_add(length).filter(|&end| end <= self.length).ok_or(DAMAGED)?;
        let mut bytes = vec![0; usize::try_from(length).map_err(|_| DAMAGED)?];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes)
    }

    /// Returns whether there is such a bucket.
    pub(super) fn each_in(&self, bucket: &[u8], visit: &mut Visit) -> Result<bool, Error> {
        // In a sound file a byte counts as part of its page, of its value, and at most once more
        // in a small bucket.
        self.budget.set(self.length.saturating_mul(3));
        let mut is_found = false;
        self.walk(self.root, 0, &mut |name, header, at| {
            if name != bucket {
                return Ok(());
            }
            is_found = true;
            match number(header, 0, 8)? {
                // A small bucket's only page follows its header.
                0 => self.walk_page(header.get(16..).ok_or(DAMAGED)?, at + 16, 0, visit),
                root => self.walk(root, 0, visit),
            }
        })?;
        Ok(is_found)
    }

    fn walk(&self, id: u64, depth: usize, visit: &mut Visit) -> Result<(), Error> {
        let at = id.checked_mul(self.page_size).filter(|_| depth < MAX_DEPTH).ok_or(DAMAGED)?;
        let overflow = number(&self.bytes(at, HEADER as u64)?, 12, 4)?;
        let length = (overflow + 1).saturating_mul(self.page_size);
        self.spend(length)?;
        self.walk_page(&self.bytes(at, length)?, at, depth, visit)
    }

    fn spend(&self, bytes: u64) -> Result<(), Error> {
        self.budget.set(self.budget.get().checked_sub(bytes).ok_or(DAMAGED)?);
        Ok(())
    }

    fn walk_page(
        &self,
        page: &[u8],
        at: u64,
        depth: usize,
        visit: &mut Visit,
    ) -> Result<(), Error> {
        let (kind, count) = (number(page, 8, 2)?, number(page, 10, 2)?);
        for (element, _) in (HEADER..).step_by(ELEMENT).zip(0..count) {
            match kind {
                BRANCH => self.walk(number(page, element + 8, 8)?, depth + 1, visit)?,
                LEAF => {
                    let key = element + offset(page, element + 4)?;
                    let value = key + offset(page, element + 8)?;
                    let end = value + offset(page, element + 12)?;
                    self.spend((ELEMENT + end - key) as u64)?;
                    let slice = |from, to| page.get(from..to).ok_or(DAMAGED);
                    visit(slice(key, value)?, slice(value, end)?, at + value as u64)?;
                }
                _ => return Err(DAMAGED),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Each branch page links 15 times to the next, so there are 15^30 ways to the one leaf.
    #[test]
    fn pages_that_are_linked_many_times_are_refused() -> Result<(), Error> {
        const PAGE: u64 = 256;
        let mut pages = vec![vec![0, 0, MAGIC | 2 << 32, PAGE, 1]];
        for id in 1..=30 {
            pages.push([vec![id, BRANCH | 15 << 16], [0, id + 1].repeat(15)].concat());
        }
        pages.push(vec![31, LEAF]);
        let mut file = tempfile::tempfile()?;
        for mut words in pages {
            words.resize(32, 0);
            words.iter().try_for_each(|word| file.write_all(&word.to_le_bytes()))?;
        }
        let walked = Bolt::open(file)?.each_in(b"key", &mut |_, _, _| Ok(()));
        assert_eq!(walked.unwrap_err().to_string(), DAMAGED.to_string());
        Ok(())
    }
}
