//! The text of a file, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

const BLOCK_BYTES: usize = 1024;

/// A file's name and its text, as UTF-8 with `\n` line ends however it was saved.
pub struct Source {
    name: Arc<str>,
    text: String,
    line_starts: Vec<usize>,
    /// The number of characters before each block of bytes. Only very long lines need it.
    characters_before: OnceLock<Vec<usize>>,
}

impl Source {
    pub(crate) fn new(name: &str, text: String) -> Arc<Self> {
        let breaks = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Arc::new(Self { name: name.into(), text, line_starts, characters_before: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The number of the line that holds a byte, from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The bytes of a line, without its line end. Empty for a line that the file lacks.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        let length = self.text.len();
        match line.checked_sub(1).and_then(|index| self.line_starts.get(index)) {
            Some(&start) => start..self.line_starts.get(line).map_or(length, |next| next - 1),
            None => length..length,
        }
    }

    pub fn line(&self, line: usize) -> &str {
        &self.text[self.line_range(line)]
    }

    pub fn location(&self, offset: usize) -> Location {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_of(offset);
        let start = self.line_range(line).start;
        let before = if offset - start <= BLOCK_BYTES {
            self.text[start..offset].chars().count()
        } else {
            self.characters_up_to(offset) - self.characters_up_to(start)
        };
        Location { file: Arc::clone(&self.name), line, column: before + 1 }
    }

    fn characters_up_to(&self, offset: usize) -> usize {
        let count = |bytes: &[u8]| bytes.iter().filter(|byte| **byte & 0xC0 != 0x80).count();
        let bytes = self.text.as_bytes();
        let totals = self.characters_before.get_or_init(|| {
            let totals = bytes.chunks(BLOCK_BYTES).scan(0, |total, block| {
                *total += count(block);
                Some(*total)
            });
            std::iter::once(0).chain(totals).collect()
        });
        totals[offset / BLOCK_BYTES] + count(&bytes[offset - offset % BLOCK_BYTES..offset])
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

/// A stretch of a file.
#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn start(&self) -> Location {
        self.source.location(self.bytes.start)
    }

    /// The place just after the last character.
    pub fn end(&self) -> Location {
        self.source.location(self.bytes.end)
    }

    pub fn text(&self) -> &str {
        self.source.text().get(self.bytes.clone()).unwrap_or_default()
    }
}

/// A place in a file. Lines and columns count from 1, columns in characters. Shown as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
