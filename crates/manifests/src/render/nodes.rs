//! Comparing, converting and changing trees.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::input::Input;
use crate::node::{Content, Mapping, Node};
use crate::scalar::{Scalar, Typed};
use crate::source::Span;

impl Node {
    /// Whether two trees say the same, however they are written.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Scalar(_), Content::Scalar(_)) => self.as_str() == other.as_str(),
            (Content::List(own), Content::List(theirs)) => {
                own.len() == theirs.len()
                    && own.iter().zip(&**theirs).all(|(one, other)| one.is_same_as(other))
            }
            (Content::Mapping(own), Content::Mapping(theirs)) => {
                own.entries.len() == theirs.entries.len()
                    && own.entries.iter().all(|(key, value)| {
                        other
                            .entry(key.key_text())
                            .is_some_and(|(_, theirs)| value.is_same_as(theirs))
                    })
            }
            _ => false,
        }
    }

    /// The text at the end of some keys, unless it is empty.
    pub(super) fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn items_at(&self, keys: &[&str]) -> &[Self] {
        self.at(keys).map_or(&[], Self::items)
    }

    pub(super) fn is_true_at(&self, keys: &[&str]) -> bool {
        self.at(keys).and_then(Self::as_bool) == Some(true)
    }

    /// Itself, and every key, value and item below it.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.items().iter().rev());
            pending.extend(node.entries().iter().rev().flat_map(|(key, value)| [value, key]));
            Some(node)
        })
    }

    /// With the types that Kubernetes reads, to which `yes` is true.
    pub(super) fn to_json(&self) -> Json {
        match &self.content {
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Mapping(mapping) => mapping
                .entries
                .iter()
                .map(|(key, value)| (key.key_text(), value.to_json()))
                .collect(),
            Content::Scalar(scalar) => match scalar.typed() {
                Typed::Null => Json::Null,
                Typed::Bool(value) => value.into(),
                Typed::Integer(value) => value.into(),
                Typed::Float(value) => value.into(),
                Typed::String => scalar.as_bool().map_or_else(|| (*scalar.text).into(), Json::from),
            },
        }
    }

    /// A list or mapping with each of its keys, values and items replaced.
    pub(super) fn map_children(&self, mut replace: impl FnMut(&Self) -> Self) -> Self {
        let content = match &self.content {
            Content::Scalar(_) => self.content.clone(),
            Content::List(items) => Content::List(items.iter().map(replace).collect()),
            Content::Mapping(mapping) => Content::Mapping(Arc::new(Mapping {
                entries: mapping
                    .entries
                    .iter()
                    .map(|(key, value)| (replace(key), replace(value)))
                    .collect(),
                repeated_keys: mapping.repeated_keys.clone(),
            })),
        };
        Self { content, span: self.span.clone() }
    }

    /// A tree that is not written anywhere as it is, with the place that it comes from.
    pub(super) fn placed_at(&self, span: Option<&Span>) -> Self {
        let span = span.map(|span| {
            let length = span.text().lines().next().map_or(0, str::len);
            Span { bytes: span.bytes.start..span.bytes.start + length, ..span.clone() }
        });
        let content = match &self.content {
            // No character of it has a place, so a finding in it underlines the whole.
            Content::Scalar(scalar) => {
                Content::Scalar(Scalar { places: Some([].into()), ..scalar.clone() })
            }
            _ => self.map_children(|child| child.placed_at(span.as_ref())).content,
        };
        Self { content, span }
    }

    /// An object with `metadata.namespace`, if it had none.
    pub(super) fn in_namespace(&self, namespace: &str) -> Self {
        let Some(metadata) =
            self.get("metadata").filter(|metadata| metadata.text_at(&["namespace"]).is_none())
        else {
            return self.clone();
        };
        let [key, value] =
            ["namespace", namespace].map(|text| string(text).placed_at(metadata.span()));
        let others = metadata.entries().iter().filter(|(key, _)| key.key_text() != "namespace");
        let filled = mapping(others.cloned().chain([(key, value)]).collect(), metadata);
        self.map_children(|child| {
            if std::ptr::eq(child, metadata) { &filled } else { child }.clone()
        })
    }
}

pub(super) fn string(text: &str) -> Node {
    Node::from_json(&text.into())
}

/// A mapping that stands where another is written.
pub(super) fn mapping(entries: Vec<(Node, Node)>, written: &Node) -> Node {
    let repeated_keys = written.repeated_keys().to_vec();
    Node {
        content: Content::Mapping(Arc::new(Mapping { entries, repeated_keys })),
        span: written.span.clone(),
    }
}

/// The documents of text that is no file's.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, String> {
    let input = Input::from_text("", text);
    match input.skipped.first() {
        Some(skipped) => Err(skipped.reason.to_string()),
        None => Ok(input.documents().cloned().collect()),
    }
}

/// A variable that nothing filled in, or what SOPS has encrypted.
pub fn is_unknown_value(text: &str) -> bool {
    text.contains("${") || text.starts_with("ENC[")
}
