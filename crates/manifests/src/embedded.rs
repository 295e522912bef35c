//! YAML inside a string, as in a ConfigMap, with places in the file that holds the string.

use std::sync::Arc;

use crate::node::{Content, Mapping, Node};
use crate::scalar::{Scalar, Style};
use crate::skipped::{Contents, SkipReason, Skipped};
use crate::source::{Source, Span};
use crate::{parse, template};

impl Node {
    /// The documents in this node's text. Empty unless it is a string in a file.
    pub fn embedded_documents(&self) -> Vec<Result<Self, Skipped>> {
        let Some((scalar, outer)) = self.scalar().zip(self.span()) else { return Vec::new() };
        let has_escapes = scalar.places.is_some()
            || matches!(scalar.style, Style::SingleQuoted | Style::DoubleQuoted);
        let places = Places { outer, shifts: scalar.shifts(outer.text()), has_escapes };
        let source = Source::new(outer.source.name(), scalar.text.to_string());
        let documents = parse::documents(&source).into_iter().map(|parsed| match parsed {
            Ok(document) => Ok(places.relocated(&document)),
            Err(parse::Failure { offset, reason }) => {
                let is_template = template::explains_failure(source.text(), offset);
                Err(Skipped {
                    contents: Contents::of_broken(source.text()).into(),
                    file: source.name().to_owned(),
                    span: Some(places.span(offset, offset)),
                    reason: if is_template { SkipReason::Template } else { reason },
                })
            }
        });
        documents.collect()
    }
}

struct Places<'a> {
    outer: &'a Span,
    /// From each offset in the string's text on, the offset in the string as it is written.
    shifts: Vec<(usize, usize)>,
    has_escapes: bool,
}

impl Places<'_> {
    fn span(&self, start: usize, end: usize) -> Span {
        let written = |offset: usize| {
            let before = &self.shifts[..self.shifts.partition_point(|(from, _)| *from <= offset)];
            let shifted = before.last().map_or(0, |(from, to)| to + offset - from);
            self.outer.bytes.start + self.outer.text().floor_char_boundary(shifted)
        };
        Span {
            source: Arc::clone(&self.outer.source),
            bytes: written(start)..written(end).max(written(start)),
        }
    }

    fn relocated(&self, node: &Node) -> Node {
        let content = match &node.content {
            Content::Scalar(scalar)
                if self.has_escapes
                    && let Some(inner) = node.span() =>
            {
                let from = inner.bytes.start;
                let start = self.span(from, from).bytes.start;
                let places = scalar
                    .visible_places(inner.text())
                    .map(|place| self.span(from + place.start, from + place.end).bytes);
                let places = places.map(|place| {
                    place.start.saturating_sub(start)..place.end.saturating_sub(start)
                });
                Content::Scalar(Scalar { places: Some(places.collect()), ..scalar.clone() })
            }
            Content::Scalar(_) => node.content.clone(),
            Content::List(items) => {
                Content::List(items.iter().map(|item| self.relocated(item)).collect())
            }
            Content::Mapping(mapping) => Content::Mapping(Arc::new(Mapping {
                entries: mapping
                    .entries
                    .iter()
                    .map(|(key, value)| (self.relocated(key), self.relocated(value)))
                    .collect(),
                repeated_keys: mapping
                    .repeated_keys
                    .iter()
                    .map(|key| self.relocated(key))
                    .collect(),
            })),
        };
        Node { content, span: node.span().map(|span| self.span(span.bytes.start, span.bytes.end)) }
    }
}
