//! Parser events to trees. It keeps its own stack, so deep input cannot overflow the real one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, Tag};
use serde::de::IgnoredAny;

use crate::limits;
use crate::node::{Content, Mapping, Node};
use crate::scalar::{Scalar, Style};
use crate::skipped::SkipReason;
use crate::source::{Source, Span};

/// Why a document was given up, and at which byte.
pub(crate) struct Failure {
    pub offset: usize,
    pub reason: SkipReason,
}

/// Every document that is not empty. One that fails does not take the others with it.
pub(crate) fn documents(source: &Arc<Source>) -> Vec<Result<Node, Failure>> {
    let mut results = Vec::new();
    let mut builder = Builder { source, open: Vec::new(), anchors: HashMap::new(), aliased: 0 };
    for stream in streams(source.text()) {
        let mut parser = Parser::new_from_str(&source.text()[stream.clone()]);
        builder.anchors.clear();
        while let Some(next) = parser.next() {
            let offset = |marker: &granit_parser::Marker| {
                stream.start + marker.byte_offset().unwrap_or_default()
            };
            let step = match next {
                Ok((event, span)) => builder.take(event, offset(&span.start)..offset(&span.end)),
                Err(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                    Err(Failure { offset: offset(error.marker()), reason: SkipReason::TooDeep })
                }
                Err(error) => Err(invalid(offset(error.marker()), &error.info())),
            };
            let failed = step.is_err();
            results.extend(step.transpose());
            if failed {
                builder.open.clear();
                if !matches!(parser.proceed_next_document(), Ok(true)) {
                    break;
                }
            }
        }
    }
    results
}

/// JSON values in a row, as `jq` prints them, are no YAML stream: each is parsed by itself.
fn streams(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if text.trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let mut start = 0;
        while let Some(value) = values.next() {
            if value.is_err() {
                ranges.clear();
                break;
            }
            ranges.push(start..values.byte_offset());
            start = values.byte_offset();
        }
    }
    if ranges.is_empty() {
        ranges.push(0..text.len());
    }
    ranges
}

fn invalid(offset: usize, message: &str) -> Failure {
    Failure { offset, reason: SkipReason::Invalid(message.to_owned()) }
}

/// A finished node, with its size and depth once aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: usize,
    height: usize,
}

/// A list or mapping whose end has not come yet.
struct Open {
    is_mapping: bool,
    anchor: usize,
    /// Up to the end of the last child so far, or of the alias that stands for it.
    bytes: Range<usize>,
    children: Vec<Node>,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    aliased: usize,
}

impl Builder<'_> {
    /// Returns a document when this event completes one.
    fn take(&mut self, event: Event<'_>, bytes: Range<usize>) -> Result<Option<Node>, Failure> {
        let (offset, mut end) = (bytes.start, bytes.end);
        let (finished, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let scalar = Scalar::new(&value, style_of(style, tag.as_deref()));
                let node = self.node(Content::Scalar(scalar), bytes);
                (Measured { node, weight: 1 + value.len() / 64, height: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, offset)?, 0),
            Event::SequenceStart { anchor_id, .. } => return self.begin(false, anchor_id, offset),
            Event::MappingStart { anchor_id, .. } => return self.begin(true, anchor_id, offset),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(None) };
                let anchor = open.anchor;
                // A block has no closing bracket: its end event stands at whatever follows it.
                if bytes.is_empty() {
                    end = open.bytes.end;
                }
                (self.end(open, end)?, anchor)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, finished.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(Some(finished.node).filter(|document| !document.is_null()));
        };
        if parent.is_mapping && parent.children.len() % 2 == 0 && finished.node.scalar().is_none() {
            let message = "a key is itself a list or mapping; quote a value that starts with `{{`";
            return Err(invalid(offset, message));
        }
        parent.bytes.end = parent.bytes.end.max(end);
        parent.weight += finished.weight;
        parent.height = parent.height.max(finished.height);
        parent.children.push(finished.node);
        Ok(None)
    }

    fn begin(
        &mut self,
        is_mapping: bool,
        anchor: usize,
        start: usize,
    ) -> Result<Option<Node>, Failure> {
        if self.open.len() >= limits::MAX_NESTING {
            return Err(Failure { offset: start, reason: SkipReason::TooDeep });
        }
        let (bytes, children) = (start..start, Vec::new());
        self.open.push(Open { is_mapping, anchor, bytes, children, weight: 1, height: 0 });
        Ok(None)
    }

    fn end(&self, open: Open, end: usize) -> Result<Measured, Failure> {
        let content = if open.is_mapping {
            Content::Mapping(Arc::new(mapping(open.children)?))
        } else {
            Content::List(open.children.into())
        };
        let node = self.node(content, open.bytes.start..end);
        Ok(Measured { node, weight: open.weight, height: open.height + 1 })
    }

    fn alias(&mut self, anchor: usize, offset: usize) -> Result<Measured, Failure> {
        let target = self.anchors.get(&anchor);
        let target =
            target.ok_or_else(|| invalid(offset, "an alias stands inside its own anchor"))?;
        if self.aliased + target.weight > limits::MAX_ALIAS_NODES {
            return Err(Failure { offset, reason: SkipReason::TooManyAliases });
        }
        if self.open.len() + target.height > limits::MAX_NESTING {
            return Err(Failure { offset, reason: SkipReason::TooDeep });
        }
        self.aliased += target.weight;
        Ok(target.clone())
    }

    fn node(&self, content: Content, bytes: Range<usize>) -> Node {
        Node { content, span: Some(Span { source: Arc::clone(self.source), bytes }) }
    }
}

fn style_of(style: ScalarStyle, tag: Option<&Tag>) -> Style {
    match style {
        ScalarStyle::SingleQuoted { .. } => Style::SingleQuoted,
        ScalarStyle::DoubleQuoted { .. } => Style::DoubleQuoted,
        ScalarStyle::Plain { .. } if tag.and_then(Tag::core_suffix) != Some("str") => Style::Plain,
        _ => Style::Verbatim,
    }
}

/// Pairs keys with values. A mapping's own keys win over merged ones, and earlier merges over later.
fn mapping(children: Vec<Node>) -> Result<Mapping, Failure> {
    let mut mapping = Mapping::default();
    mapping.entries.reserve_exact(children.len() / 2);
    let mut positions: HashMap<Arc<str>, usize> = HashMap::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let Some((key, value)) = children.next().zip(children.next()) {
        let Some(name) = key.scalar() else { continue };
        if name.style == Style::Plain && &*name.text == "<<" {
            let bases = if value.is_list() { value.items() } else { std::slice::from_ref(&value) };
            if !bases.iter().all(Node::is_mapping) {
                let offset = key.span().map_or(0, |span| span.bytes.start);
                return Err(invalid(offset, "`<<` takes a mapping or a list of mappings"));
            }
            merged.extend(bases.iter().flat_map(Node::entries).cloned());
            continue;
        }
        match positions.entry(Arc::clone(&name.text)) {
            Entry::Occupied(position) => {
                mapping.repeated_keys.push(key.clone());
                mapping.entries[*position.get()] = (key, value);
            }
            Entry::Vacant(position) => {
                position.insert(mapping.entries.len());
                mapping.entries.push((key, value));
            }
        }
    }
    merged.retain(|(key, _)| positions.insert(key.key_text().into(), 0).is_none());
    mapping.entries.append(&mut merged);
    Ok(mapping)
}
