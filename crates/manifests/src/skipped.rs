//! What could not be read or rendered, why, and what it may hold.

use std::fmt;
use std::sync::Arc;

use tenantry_text as text;

use crate::limits;
use crate::source::Span;

/// A file, one document of it, or something that it refers to, that was not read.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub file: String,
    /// Where reading failed, if it got as far as text.
    pub span: Option<Span>,
    pub reason: SkipReason,
    pub contents: Box<Contents>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SkipReason {
    #[error("an unrendered template; render it and pipe the result in")]
    Template,
    #[error("not valid YAML: {0}")]
    Invalid(String),
    #[error("not UTF-8 text, or UTF-16 with a byte-order mark")]
    NotText,
    #[error("larger than the limit of {} MiB", text::MAX_FILE_MIB)]
    TooLarge,
    #[error("nested deeper than the limit of {} levels", limits::MAX_NESTING)]
    TooDeep,
    #[error("its aliases expand beyond the limit of {} nodes", limits::MAX_ALIAS_NODES)]
    TooManyAliases,
    #[error("cannot be read: {0}")]
    Unreadable(String),
    /// `what` is a release, a folder or a URL that the file names.
    #[error("{what} is not rendered: {why}")]
    Unrendered { what: String, why: String },
}

impl SkipReason {
    /// Names a cause that an editor does not show. The parser may notice it only a line later.
    pub(crate) fn with_hint(self, text: &str, offset: usize) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let mut near = before.rsplit('\n').take(2).chain(after.lines().next());
        match self {
            Self::Invalid(why) if near.any(|line| line.contains('\u{a0}')) => {
                Self::Invalid(format!(
                    "{why}; this line or the one before has a no-break space, which is no space to YAML"
                ))
            }
            other => other,
        }
    }
}

/// The little that is known of the objects in something unread. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// `None` if they may be of any kind.
    pub kinds: Option<Vec<String>>,
    /// `None` if they may be in any.
    pub namespace: Option<String>,
    /// The broken text, or a release's values. It may hold secrets: search it, never print it.
    pub text: Arc<str>,
}

impl Contents {
    /// Goes by the `kind` and `namespace` keys in text that does not parse.
    pub(crate) fn of_broken(text: &str) -> Self {
        let kinds: Option<Vec<_>> = values_of("kind", text).collect();
        let namespaces: Option<Vec<_>> = values_of("namespace", text).collect();
        let namespace = namespaces.and_then(|mut names| {
            names.dedup();
            names.pop().filter(|_| names.is_empty())
        });
        // A policy that has lost its first lines is still one.
        let has_rules = ["podSelector", "endpointSelector"].iter().any(|key| text.contains(key));
        let kinds = kinds.filter(|kinds| !kinds.is_empty() || !has_rules);
        Self { kinds, namespace, text: text.into() }
    }
}

/// What follows each `key:`, in block or flow style. `None` for a value that is no plain name.
fn values_of(key: &str, text: &str) -> impl Iterator<Item = Option<String>> {
    const QUOTES: [char; 2] = ['"', '\''];
    text.match_indices(key).filter_map(move |(start, _)| {
        let before = text[..start].chars().next_back();
        let is_key = before.is_none_or(|c| c.is_whitespace() || "{,\"'".contains(c));
        let rest = text[start + key.len()..].trim_start_matches(QUOTES).strip_prefix(':')?;
        let rest = rest.trim_start_matches(' ').trim_start_matches(QUOTES);
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-').unwrap_or(rest.len());
        let is_plain = end > 0 && !rest[end..].starts_with(['{', '$', '<']);
        is_key.then(|| is_plain.then(|| rest[..end].to_owned()))
    })
}

impl Skipped {
    /// Whether both say the same of one place, and of one namespace.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let start = |skipped: &Self| skipped.span.as_ref().map(|span| span.bytes.start);
        (&self.file, &self.reason, start(self), &self.contents.namespace)
            == (&other.file, &other.reason, start(other), &other.contents.namespace)
    }

    /// What was not read, in a few words.
    pub fn name(&self) -> &str {
        match &self.reason {
            SkipReason::Unrendered { what, .. } => what,
            _ => &self.file,
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{}: {}", span.start(), self.reason),
            None => write!(f, "{}: {}", self.file, self.reason),
        }
    }
}
