//! Bytes to text, whichever editor or shell saved them.

pub(crate) struct Decoded {
    /// Without a byte-order mark, with `\n` line ends, and with U+FFFD for what is not text.
    pub text: String,
    pub first_bad_line: Option<usize>,
}

/// The text of a file that is not a manifest, or nothing if it is not text.
pub fn text_of(bytes: Vec<u8>) -> Option<String> {
    let decoded = decode(bytes);
    decoded.first_bad_line.is_none().then_some(decoded.text)
}

pub(crate) fn decode(bytes: Vec<u8>) -> Decoded {
    // YAML starts with an ASCII character, so zero bytes tell the encoding even without a mark.
    let (text, damaged) = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(&bytes, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, _, ..] => utf32(&bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => match String::from_utf8(bytes) {
            Ok(text) => (text, false),
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
        },
    };
    let text = normalise(text);
    // The parser takes a NUL for the end of the input, and would silently lose the rest.
    let first_bad = if damaged { text.find(['\0', '\u{FFFD}']) } else { text.find('\0') };
    let first_bad_line = first_bad.map(|offset| text[..offset].matches('\n').count() + 1);
    Decoded { text, first_bad_line }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (units, rest) = bytes.as_chunks();
    collect(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> (String, bool) {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(characters: impl Iterator<Item = Option<char>>, rest: &[u8]) -> (String, bool) {
    let mut damaged = false;
    let text = characters
        .chain((!rest.is_empty()).then_some(None))
        .inspect(|character| damaged |= character.is_none())
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect();
    (text, damaged)
}

fn normalise(mut text: String) -> String {
    if text.starts_with('\u{FEFF}') {
        text.remove(0);
    }
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
