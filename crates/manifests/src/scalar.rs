//! Scalars: what type their text stands for, and where each of their characters was written.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub text: Arc<str>,
    pub style: Style,
    /// Where each visible character was written, for one inside a string that has escapes of its own.
    pub places: Option<Arc<[Range<usize>]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// The only style that may stand for something other than a string.
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// A block scalar, a plain one tagged `!!str`, or a string from a cluster.
    Verbatim,
}

pub(crate) enum Typed {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String,
}

impl Scalar {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self { text: text.into(), style, places: None }
    }

    /// Where in `written` each visible character of the text stands.
    pub(crate) fn visible_places<'s>(
        &'s self,
        written: &'s str,
    ) -> impl Iterator<Item = Range<usize>> {
        let scanned = self.places.is_none().then(|| visible_places(written, self.style));
        scanned
            .into_iter()
            .flatten()
            .chain(self.places.iter().flat_map(|places| places.iter().cloned()))
    }

    pub(crate) fn is_null(&self) -> bool {
        self.style == Style::Plain && matches!(&*self.text, "" | "~" | "null" | "Null" | "NULL")
    }

    pub(crate) fn typed(&self) -> Typed {
        match &*self.text {
            _ if self.style != Style::Plain => Typed::String,
            _ if self.is_null() => Typed::Null,
            "true" | "True" | "TRUE" => Typed::Bool(true),
            "false" | "False" | "FALSE" => Typed::Bool(false),
            text => number(text).unwrap_or(Typed::String),
        }
    }

    /// Also in YAML 1.1's spellings, which Kubernetes reads.
    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self.text.to_ascii_lowercase().as_str() {
            _ if self.style != Style::Plain => None,
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        }
    }

    /// The offsets in the text at which it moves against `written`, each with the offset there.
    pub(crate) fn shifts(&self, written: &str) -> Vec<(usize, usize)> {
        let visible = self.text.char_indices().filter(|(_, c)| !c.is_whitespace());
        let mut shifts: Vec<(usize, usize)> = Vec::new();
        for ((offset, character), place) in visible.zip(self.visible_places(written)) {
            for (from, to) in [(offset, place.start), (offset + character.len_utf8(), place.end)] {
                if shifts.last().is_none_or(|last| last.1 + from != last.0 + to) {
                    shifts.push((from, to));
                }
            }
        }
        shifts
    }

    /// Where in `written`, the scalar as it stands in the file, a part of its text came from.
    ///
    /// Folding and indentation change only white space, so the n-th visible character of the text
    /// is the n-th visible character that was written.
    pub(crate) fn locate(&self, written: &str, part: Range<usize>) -> Option<Range<usize>> {
        let visible = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
        let before = visible(self.text.get(..part.start)?);
        let length = visible(self.text.get(part)?);
        let mut places = self.visible_places(written).skip(before).take(length);
        let first = places.next()?;
        Some(first.start..places.last().map_or(first.end, |last| last.end))
    }
}

fn number(text: &str) -> Option<Typed> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let integer = match digits.as_bytes() {
        [b'0', b'x', ..] => i64::from_str_radix(&digits[2..], 16),
        [b'0', b'o', ..] => i64::from_str_radix(&digits[2..], 8),
        // Kubernetes reads a leading zero as octal, as in a file mode.
        [b'0', _, ..] => i64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    match integer {
        Ok(value) if text.starts_with('-') => value.checked_neg().map(Typed::Integer),
        Ok(value) => Some(Typed::Integer(value)),
        Err(_) => text.parse().ok().filter(|value: &f64| value.is_finite()).map(Typed::Float),
    }
}

fn visible_places(written: &str, style: Style) -> impl Iterator<Item = Range<usize>> {
    let mut offset = usize::from(matches!(style, Style::SingleQuoted | Style::DoubleQuoted));
    std::iter::from_fn(move || {
        loop {
            let rest = written.get(offset..)?;
            let (length, visible) = match (rest.chars().next()?, style) {
                ('\'', Style::SingleQuoted) => (2, true),
                ('\\', Style::DoubleQuoted) => escape(rest)?,
                (character, _) => (character.len_utf8(), !character.is_whitespace()),
            };
            offset += length;
            if visible {
                return Some(offset - length..offset);
            }
        }
    })
}

/// The length of the escape that starts `text`, and whether it stands for a visible character.
fn escape(text: &str) -> Option<(usize, bool)> {
    let length = match text.as_bytes().get(1)? {
        b'x' => 4,
        b'u' => 6,
        b'U' => 10,
        letter => return Some((2, !b"tnvfrN_LP \t\n".contains(letter))),
    };
    let code = u32::from_str_radix(text.get(2..length)?, 16).ok()?;
    // JSON writes a character beyond U+FFFF as two escapes.
    Some(char::from_u32(code).map_or((2 * length, true), |c| (length, !c.is_whitespace())))
}
