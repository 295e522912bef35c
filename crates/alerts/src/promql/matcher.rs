//! A selector's condition on one label. The parser has such a type too, but compiles the regular
//! expression at each use, and rules repeat a few patterns many times.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use regex::{Regex, bytes};
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::{Extractor, Seq};

use super::tokens::{label_name, string_literal};

const MAX_KEPT_PATTERNS: usize = 256;
const MAX_KEPT_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Matcher {
    pub op: MatchOp,
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum MatchOp {
    #[strum(to_string = "=")]
    Equal,
    #[strum(to_string = "!=")]
    NotEqual,
    #[strum(to_string = "=~")]
    Re(Arc<Pattern>),
    #[strum(to_string = "!~")]
    NotRe(Arc<Pattern>),
}

/// A regular expression that must match a whole value. It is compiled only once a value needs it.
#[derive(Debug)]
pub(crate) struct Pattern {
    text: String,
    /// One of these starts every value that matches.
    pub prefixes: Seq,
    /// Of the values that match. `None` where that takes running it, as with `\b`.
    min_bytes: Option<usize>,
    regex: OnceLock<Regex>,
    /// For ASCII values, if the pattern is ASCII too. It compiles much more quickly.
    ascii: OnceLock<Option<bytes::Regex>>,
}

impl Matcher {
    pub(crate) fn is_match(&self, value: &str) -> bool {
        match &self.op {
            MatchOp::Equal => self.value == value,
            MatchOp::NotEqual => self.value != value,
            MatchOp::Re(pattern) => pattern.is_match(value),
            MatchOp::NotRe(pattern) => !pattern.is_match(value),
        }
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{}", label_name(&self.name), self.op, string_literal(&self.value))
    }
}

impl Pattern {
    /// `None` unless the pattern is valid, and so small that it is sure to compile.
    pub(super) fn shared(text: &str) -> Option<Arc<Self>> {
        static KEPT: Mutex<BTreeMap<String, Arc<Pattern>>> = Mutex::new(BTreeMap::new());
        let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if text.len() > MAX_KEPT_BYTES || may_be_large(text) {
            return None;
        }
        if let Some(known) = kept().get(text) {
            return Some(Arc::clone(known));
        }
        let pattern = Self::new(text, Some(&regex_syntax::parse(text).ok()?), OnceLock::new());
        let mut kept = kept();
        if kept.len() == MAX_KEPT_PATTERNS {
            kept.clear();
        }
        Some(Arc::clone(kept.entry(text.to_owned()).or_insert(pattern)))
    }

    /// One that the parser has compiled.
    pub(super) fn compiled(text: &str, regex: Regex) -> Arc<Self> {
        Self::new(text, regex_syntax::parse(text).ok().as_ref(), regex.into())
    }

    fn new(text: &str, tree: Option<&Hir>, regex: OnceLock<Regex>) -> Arc<Self> {
        let properties = tree.map(Hir::properties).filter(|all| all.look_set().is_empty());
        Arc::new(Self {
            text: text.to_owned(),
            prefixes: tree.map_or_else(Seq::infinite, |tree| Extractor::new().extract(tree)),
            min_bytes: properties.and_then(regex_syntax::hir::Properties::minimum_len),
            regex,
            ascii: OnceLock::new(),
        })
    }

    fn is_match(&self, value: &str) -> bool {
        match (self.min_bytes, self.prefixes.literals()) {
            (Some(least), _) if value.is_empty() || value.len() < least => least == 0,
            (Some(_), Some(all)) if self.prefixes.is_exact() => {
                all.iter().any(|one| one.as_bytes() == value.as_bytes())
            }
            (Some(_), Some(all))
                if !all.iter().any(|one| value.as_bytes().starts_with(one.as_bytes())) =>
            {
                false
            }
            _ if matches!(&*self.text, ".*" | ".+") => !value.contains('\n'),
            _ => match self.for_ascii().filter(|_| value.is_ascii()) {
                Some(regex) => regex.is_match(value.as_bytes()),
                None => self.regex.get_or_init(|| self.compile()).is_match(value),
            },
        }
    }

    fn for_ascii(&self) -> Option<&bytes::Regex> {
        let compile = || bytes::Regex::new(&format!("(?-u)^(?:{})$", self.text)).ok();
        let is_plain = || self.text.is_ascii() && !self.text.contains("\\x");
        self.ascii
            .get_or_init(|| (self.regex.get().is_none() && is_plain()).then(compile)?)
            .as_ref()
    }

    fn compile(&self) -> Regex {
        Regex::new(&format!("^(?:{})$", self.text)).expect("a small, valid pattern compiles")
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

pub(super) fn may_be_large(pattern: &str) -> bool {
    pattern.contains('{') || pattern.contains("\\p") || pattern.contains("\\P")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_compiled_pattern() {
        const PARTS: [&str; 16] = [
            "a", "b", "ab", "|", "(a|)", "(?i)", ".", "*", "?", "+", "[ab]", "[^a]", "^", "$",
            "\\b", "é",
        ];
        let (mut random, mut tried) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(..6)).map(|_| PARTS[random.usize(..PARTS.len())]).collect();
            let Some(pattern) = Pattern::shared(&text) else { continue };
            let regex = pattern.compile();
            for value in ["", "a", "b", "A", "ab", "aab", "abab", "ba", "é", "aé", "c", "a\n"] {
                assert_eq!(pattern.is_match(value), regex.is_match(value), "{text} on {value}");
            }
            tried += 1;
        }
        assert!(tried > 1000, "{tried}");
    }
}
