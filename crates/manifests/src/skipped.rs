//! What could not be read, and why.

use std::fmt;

use tenantry_text as text;

use crate::limits;
use crate::source::Span;

/// A file, or one document of it, that was not read.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub file: String,
    /// Where reading failed, if it got as far as text.
    pub span: Option<Span>,
    pub reason: SkipReason,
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
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{}: {}", span.start(), self.reason),
            None => write!(f, "{}: {}", self.file, self.reason),
        }
    }
}
