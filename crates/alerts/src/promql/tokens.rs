//! Splits any text into tokens. The parser's own lexer gives up on just the text that needs
//! explaining.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    /// Also a duration, and whatever else starts with a digit.
    Number,
    Text,
    UnclosedText,
    Sign,
}

#[derive(Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    pub class: Class,
    /// The innermost bracket that is open before it.
    pub within: Option<char>,
    pub depth: usize,
}

impl Token<'_> {
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(super) fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.text.eq_ignore_ascii_case(text))
    }

    pub(super) fn is_operator(&self) -> bool {
        const OPERATORS: &[&str] = &[
            "+", "-", "*", "/", "%", "^", "==", "!=", "<", "<=", ">", ">=", "and", "or", "unless",
            "atan2",
        ];
        self.within != Some('{') && self.is_any(OPERATORS)
    }
}

pub(super) fn scan(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut open = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        if first == '#' {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r').trim_start();
            continue;
        }
        let within = open.last().copied();
        let (class, length) = token_at(rest, first, within);
        let start = text.len() - rest.len();
        tokens.push(Token { text: &rest[..length], start, class, within, depth: open.len() });
        match first {
            '(' | '[' | '{' => open.push(first),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
        rest = rest[length..].trim_start();
    }
    tokens
}

fn token_at(rest: &str, first: char, within: Option<char>) -> (Class, usize) {
    const PAIRS: &[&str] = &["==", "!=", "<=", ">=", "=~", "!~", "&&", "||", "=>", "=<", "<>"];
    let in_word =
        |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == ':' && within != Some('['));
    let starts_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    match first {
        '"' | '\'' | '`' => quoted(rest, first),
        _ if starts_number(rest.strip_prefix('.').unwrap_or(rest)) => (Class::Number, number(rest)),
        _ if in_word(first) => (Class::Word, rest.find(|c| !in_word(c)).unwrap_or(rest.len())),
        _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Class::Sign, 2),
        _ => (Class::Sign, first.len_utf8()),
    }
}

fn quoted(rest: &str, quote: char) -> (Class, usize) {
    let mut characters = rest.char_indices().skip(1);
    while let Some((offset, character)) = characters.next() {
        if character == quote {
            return (Class::Text, offset + 1);
        }
        if character == '\\' && quote != '`' {
            characters.next();
        }
    }
    (Class::UnclosedText, rest.len())
}

fn number(rest: &str) -> usize {
    let is_hex = rest.starts_with("0x") || rest.starts_with("0X");
    let ends = |&(offset, c): &(usize, char)| match c {
        '+' | '-' => is_hex || !rest[..offset].ends_with(['e', 'E']),
        _ => !(c.is_ascii_alphanumeric() || c == '.' || c == '_'),
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(offset, _)| offset)
}

/// Text as a PromQL string.
pub(crate) fn string_literal(text: &str) -> String {
    // JSON's escapes are a subset of PromQL's.
    serde_json::Value::from(text).to_string()
}

/// A label's name as PromQL writes it.
pub(crate) fn label_name(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { string_literal(name) }
}

/// A selector for all of a metric, whatever characters its name has.
pub fn metric_selector(name: &str) -> String {
    let is_plain = matches!(&scan(name)[..], [only] if only.class == Class::Word && only.text == name && name.contains(['_', ':']));
    if is_plain || name == "up" {
        name.to_owned()
    } else {
        format!("{{__name__={}}}", string_literal(name))
    }
}
