//! The tree of a document.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::scalar::{Scalar, Style, Typed};
use crate::source::{Location, Span};

/// A scalar, list or mapping, with aliases and merge keys resolved. Cheap to clone.
///
/// A node that an alias brought in has the place of its anchor, where it can be edited.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) content: Content,
    pub(crate) span: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Scalar(Scalar),
    List(Arc<[Node]>),
    Mapping(Arc<Mapping>),
}

#[derive(Debug, Default)]
pub(crate) struct Mapping {
    pub entries: Vec<(Node, Node)>,
    pub repeated_keys: Vec<Node>,
}

impl Node {
    /// A tree that came from no file, such as an API server's answer. Its nodes have no place.
    pub fn from_json(json: &Json) -> Self {
        let scalar = |text: &str, style| Content::Scalar(Scalar::new(text, style));
        let content = match json {
            Json::String(text) => scalar(text, Style::Verbatim),
            Json::Array(items) => Content::List(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => {
                let key = |name| Self { content: scalar(name, Style::Verbatim), span: None };
                let entries = fields
                    .iter()
                    .map(|(name, value)| (key(name), Self::from_json(value)))
                    .collect();
                Content::Mapping(Arc::new(Mapping { entries, repeated_keys: Vec::new() }))
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => scalar(&json.to_string(), Style::Plain),
        };
        Self { content, span: None }
    }

    pub fn span(&self) -> Option<&Span> {
        self.span.as_ref()
    }

    pub fn location(&self) -> Option<Location> {
        self.span().map(Span::start)
    }

    /// Where a part of [`Node::as_str`] was written, through any quoting, escaping and folding.
    /// The whole node, if that part is empty or white space.
    pub fn span_of(&self, part: Range<usize>) -> Option<Span> {
        let span = self.span()?;
        let start = span.bytes.start;
        let bytes = match self.scalar().and_then(|scalar| scalar.locate(span.text(), part)) {
            Some(found) => start + found.start..start + found.end,
            None => span.bytes.clone(),
        };
        Some(Span { source: Arc::clone(&span.source), bytes })
    }

    /// The value of a key. `None` if the key is missing, its value is null, or this is no mapping.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value).filter(|value| !value.is_null())
    }

    /// [`Node::get`], for each key in turn.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// A key's own node and its value, even if that is null.
    pub fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        self.entries().iter().find(|(name, _)| name.key_text() == key)
    }

    /// A mapping's keys and values. Empty for any other node.
    pub fn entries(&self) -> &[(Self, Self)] {
        match &self.content {
            Content::Mapping(mapping) => &mapping.entries,
            _ => &[],
        }
    }

    /// Keys that a mapping writes a second time. The last value counts, as it does for kubectl.
    pub fn repeated_keys(&self) -> &[Self] {
        match &self.content {
            Content::Mapping(mapping) => &mapping.repeated_keys,
            _ => &[],
        }
    }

    /// A list's items. Empty for any other node.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The text of any scalar but null: `80` and `"80"` both give `80`.
    pub fn as_str(&self) -> Option<&str> {
        self.scalar().filter(|scalar| !scalar.is_null()).map(|scalar| &*scalar.text)
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.scalar()?.as_bool()
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self.scalar()?.typed() {
            Typed::Integer(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.scalar().is_some_and(Scalar::is_null)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.content, Content::Mapping(_))
    }

    pub(crate) fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub(crate) fn key_text(&self) -> &str {
        self.scalar().map_or("", |scalar| &scalar.text)
    }
}
