//! Splits a template into actions and tokens, by the rules of Go's `text/template`.

use std::ops::Range;

/// Where a template cannot be parsed, and why.
pub(crate) type TemplateError = (Range<usize>, String);

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A function or a keyword.
    Word,
    Variable,
    Field,
    Dot,
    Text,
    /// Also a character in single quotes.
    Number,
    Sign,
}

pub(super) struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub start: usize,
    pub follows_space: bool,
}

/// What stands between `{{` and `}}`.
pub(super) struct Action<'t> {
    pub tokens: Vec<Token<'t>>,
    /// With the braces.
    pub span: Range<usize>,
}

impl Token<'_> {
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

impl<'t> Action<'t> {
    pub(super) fn keyword(&self) -> &'t str {
        self.tokens.first().map_or("", |token| token.text)
    }
}

/// All actions but comments.
pub(super) fn actions(template: &str) -> Result<Vec<Action<'_>>, TemplateError> {
    let (mut actions, mut done) = (Vec::new(), 0);
    while let Some(offset) = template[done..].find("{{") {
        let open = done + offset;
        let inner = &template[open + 2..];
        let inner =
            inner.strip_prefix('-').and_then(|rest| rest.strip_prefix(SPACES)).unwrap_or(inner);
        let rest = if let Some(comment) = inner.strip_prefix("/*") {
            let rest = comment.split_once("*/").and_then(|(_, rest)| after_close(rest));
            rest.ok_or_else(|| (open..open + 2, "this comment does not end in `*/}}`".to_owned()))?
        } else {
            let (tokens, rest) = tokens(template, open, inner)?;
            actions.push(Action { tokens, span: open..template.len() - rest.len() });
            rest
        };
        done = template.len() - rest.len();
    }
    Ok(actions)
}

fn after_close(text: &str) -> Option<&str> {
    text.strip_prefix("}}").or_else(|| text.strip_prefix(SPACES)?.strip_prefix("-}}"))
}

/// The tokens of the action that opens at `open`, and the text after it.
fn tokens<'t>(
    template: &str,
    open: usize,
    mut rest: &'t str,
) -> Result<(Vec<Token<'t>>, &'t str), TemplateError> {
    let (mut tokens, mut follows_space) = (Vec::new(), false);
    loop {
        if let Some(after) = after_close(rest) {
            return Ok((tokens, after));
        }
        let Some(first) = rest.chars().next().filter(|first| *first != '}') else {
            return Err((open..open + 2, "`{{` is never closed".to_owned()));
        };
        if SPACES.contains(&first) {
            (rest, follows_space) = (&rest[1..], true);
            continue;
        }
        let start = template.len() - rest.len();
        let (kind, length) =
            token_at(rest, first).map_err(|(length, why)| (start..start + length, why))?;
        tokens.push(Token { kind, text: &rest[..length], start, follows_space });
        (rest, follows_space) = (&rest[length..], false);
    }
}

/// The kind and length of the next token, or the length of what is wrong and why.
fn token_at(rest: &str, first: char) -> Result<(Kind, usize), (usize, String)> {
    let is_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    match first {
        '"' | '`' | '\'' => quoted(rest, first),
        '.' if is_digit(&rest[1..]) => number(rest),
        '+' | '-' | '0'..='9' => number(rest),
        '$' => name(rest, Kind::Variable),
        '.' => name(rest, Kind::Field)
            .map(|(kind, length)| (if length == 1 { Kind::Dot } else { kind }, length)),
        ':' if rest.starts_with(":=") => Ok((Kind::Sign, 2)),
        '|' | '(' | ')' | ',' | '=' => Ok((Kind::Sign, 1)),
        _ if is_in_name(first) => name(rest, Kind::Word),
        _ => Err((first.len_utf8(), format!("`{first}` has no meaning in a template"))),
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn name(rest: &str, kind: Kind) -> Result<(Kind, usize), (usize, String)> {
    let sign = usize::from(kind != Kind::Word);
    let length = rest[sign..].find(|c| !is_in_name(c)).map_or(rest.len(), |length| sign + length);
    match rest[length..].chars().next() {
        Some(next) if !SPACES.contains(&next) && !".,|:()}".contains(next) => {
            let hint = if kind == Kind::Field {
                "; for such a label, write `index $labels \"NAME\"`"
            } else {
                ""
            };
            Err((length + next.len_utf8(), format!("a name cannot hold `{next}`{hint}")))
        }
        _ => Ok((kind, length)),
    }
}

fn number(rest: &str) -> Result<(Kind, usize), (usize, String)> {
    let ends = |&(offset, c): &(usize, char)| match c {
        '+' | '-' => offset > 0 && !rest[..offset].ends_with(['e', 'E', 'p', 'P']),
        _ => !is_in_name(c) && c != '.',
    };
    let length = rest.char_indices().find(ends).map_or(rest.len(), |(offset, _)| offset);
    let digits = rest[..length].trim_start_matches(['+', '-']).replace('_', "").to_lowercase();
    let is_number = ["0x", "0o", "0b"].iter().any(|base| digits.starts_with(base))
        || (digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && digits.trim_end_matches('i').parse::<f64>().is_ok());
    if is_number {
        Ok((Kind::Number, length))
    } else {
        Err((
            length,
            format!("`{}` is not a number, and templates have no arithmetic", &rest[..length]),
        ))
    }
}

fn quoted(rest: &str, quote: char) -> Result<(Kind, usize), (usize, String)> {
    let mut characters = rest.char_indices().skip(1);
    let mut count = 0;
    while let Some((offset, character)) = characters.next() {
        match character {
            '\'' if quote == '\'' && count != 1 => {
                return Err((
                    offset + 1,
                    "single quotes hold one character; a string takes double quotes".to_owned(),
                ));
            }
            _ if character == quote => {
                return Ok((if quote == '\'' { Kind::Number } else { Kind::Text }, offset + 1));
            }
            _ if quote == '`' => {}
            '\n' => break,
            '\\' => {
                let Some((_, escaped)) = characters.next() else { break };
                let (digits, base) = match escaped {
                    'x' => (2, 16),
                    'u' => (4, 16),
                    'U' => (8, 16),
                    '0'..='3' => (2, 8),
                    _ => (0, 10),
                };
                let is_known = if digits == 0 {
                    escaped == quote || "abfnrtv\\".contains(escaped)
                } else {
                    characters.by_ref().take(digits).all(|(_, digit)| digit.is_digit(base))
                };
                if !is_known {
                    let why = format!(
                        "`\\{escaped}` is no escape in a string; double the backslash, or use backticks"
                    );
                    return Err((offset + 1 + escaped.len_utf8(), why));
                }
            }
            _ => {}
        }
        count += 1;
    }
    Err((1, "this string is never closed".to_owned()))
}
