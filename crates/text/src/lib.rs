//! Turns bytes into text. Every file, Secret value and variable that a person saved goes through
//! here, so that the same bytes mean the same wherever they come from.
//!
//! Text is UTF-8, or UTF-16 with a byte-order mark. Line ends become `\n`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest file that tenantry reads, in MiB.
pub const MAX_FILE_MIB: u64 = 64;

#[derive(thiserror::Error)]
#[error("line {line} is not UTF-8 text, or UTF-16 with a byte-order mark; save it as UTF-8")]
pub struct NotText {
    pub line: usize,
    /// The whole input, with U+FFFD for each invalid sequence.
    pub lossy: String,
}

/// The input may be a password, so it is left out.
impl std::fmt::Debug for NotText {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("NotText").field("line", &self.line).finish_non_exhaustive()
    }
}

/// Why a file could not be read. The caller names the file.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {MAX_FILE_MIB} MiB")]
    TooLarge,
    #[error(transparent)]
    NotText(#[from] NotText),
}

/// Decodes a document.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    };
    // Parsers take a NUL for the end of the input, and would silently lose the rest.
    let invalid = if had_errors { text.find(['\0', '\u{FFFD}']) } else { text.find('\0') };
    match invalid {
        Some(offset) => {
            Err(NotText { line: text[..offset].matches('\n').count() + 1, lossy: text })
        }
        None => Ok(text),
    }
}

/// Decodes a single value, such as a password, without the white space around it.
pub fn decode_value(bytes: &[u8]) -> Result<String, NotText> {
    Ok(decode(bytes)?.trim().to_owned())
}

/// Reads and decodes a file.
pub fn read(path: impl AsRef<Path>) -> Result<String, ReadError> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_MIB << 20 {
        return Err(ReadError::TooLarge);
    }
    read_into(file, Vec::with_capacity(size.try_into().unwrap_or_default()))
}

/// Reads a file that holds a single value, as [`decode_value`] does.
pub fn read_value(path: impl AsRef<Path>) -> Result<String, ReadError> {
    Ok(read(path)?.trim().to_owned())
}

/// Reads and decodes a stream, such as stdin.
pub fn read_from(reader: impl Read) -> Result<String, ReadError> {
    read_into(reader, Vec::new())
}

fn read_into(reader: impl Read, mut bytes: Vec<u8>) -> Result<String, ReadError> {
    let limit = MAX_FILE_MIB << 20;
    if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(ReadError::TooLarge);
    }
    Ok(decode(&bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let windows = "\u{feff}größe: 1\r\nb: 2\r\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
        let saved: [Vec<u8>; 4] = [
            "größe: 1\rb: 2\r".into(),
            windows.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).unwrap(), "größe: 1\nb: 2\n");
            assert_eq!(decode_value(&bytes).unwrap(), "größe: 1\nb: 2");
        }
    }

    #[test]
    fn other_encodings_are_refused_with_their_line_and_without_their_content() {
        let latin1 = decode(b"a: 1\nhunter2: gr\xf6\xdfe\n").unwrap_err();
        assert_eq!(latin1.line, 2);
        assert!(!format!("{latin1} {latin1:?}").contains("hunter2"));
        assert_eq!(decode(b"a\0:\0 \x001\0").unwrap_err().line, 1, "UTF-16 without a mark");
    }

    #[test]
    fn input_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len((MAX_FILE_MIB << 20) + 1).unwrap();
        assert!(matches!(read(file.path()), Err(ReadError::TooLarge)));
        assert!(matches!(read_from(io::repeat(b'a')), Err(ReadError::TooLarge)));
    }
}
