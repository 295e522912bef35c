//! Gives a rendered object the places of the text that it was made from.

use std::collections::HashMap;
use std::sync::Arc;

use super::nodes::mapping;
use crate::node::{Content, Node};
use crate::source::{Source, Span};

/// A shorter value says too little of where it came from.
const MIN_DISTINCTIVE: usize = 8;
/// How many items of a list are searched for one that has moved.
const MAX_SEARCHED: usize = 500;

/// The long values of patches and of a chart's values, by their text, each with its mapping.
pub(super) struct Values<'a>(HashMap<&'a str, Vec<(&'a Node, &'a Node)>>);

impl<'a> Values<'a> {
    pub(super) fn of(documents: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut values: HashMap<_, Vec<_>> = HashMap::new();
        for holder in
            documents.into_iter().flat_map(Node::descendants).filter(|node| node.span().is_some())
        {
            for (_, value) in holder.entries() {
                if let Some(text) = value.as_str().filter(|text| text.len() >= MIN_DISTINCTIVE) {
                    values.entry(text).or_default().push((value, holder));
                }
            }
        }
        Self(values)
    }

    /// The last value that is the same, or the last mapping, as one that `toYaml` has copied is.
    fn find(&self, node: &Node) -> Option<Node> {
        let written = |value: &Node| {
            value
                .as_str()
                .and_then(|text| self.0.get(text))
                .into_iter()
                .flatten()
                .rev()
                .take(MAX_SEARCHED)
        };
        let mut holders =
            node.entries().iter().flat_map(|(_, value)| written(value)).map(|&(_, holder)| holder);
        let value = written(node).next().map(|&(value, _)| value);
        value.or_else(|| holders.find(|holder| holder.is_same_as(node))).cloned()
    }
}

/// For kustomize's output. `written` is the resource, and then the patches that may be for it.
pub(super) fn from_resource(
    rendered: &Node,
    written: &[&Node],
    around: Option<&Span>,
    values: &Values<'_>,
) -> Node {
    if let Some(&same) = written.iter().find(|candidate| candidate.is_same_as(rendered)) {
        return same.clone();
    }
    let around = written.first().and_then(|first| first.span()).or(around);
    match (&rendered.content, written.first()) {
        (Content::Mapping(own), Some(first)) => {
            let entries = own.entries.iter().map(|(key, value)| {
                let found = written.iter().filter_map(|candidate| candidate.entry(key.key_text()));
                let (keys, below): (Vec<_>, Vec<_>) =
                    found.map(|(key, value)| (key, value)).unzip();
                (
                    from_resource(key, &keys, around, values),
                    from_resource(value, &below, around, values),
                )
            });
            mapping(entries.collect(), first)
        }
        (Content::List(items), Some(_)) => {
            let items = items.iter().enumerate().map(|(index, item)| {
                let below: Vec<_> = written
                    .iter()
                    .filter_map(|list| counterpart(item, index, list.items()))
                    .collect();
                from_resource(item, &below, around, values)
            });
            Node { content: Content::List(items.collect()), span: around.cloned() }
        }
        (Content::Scalar(_), _) => {
            values.find(rendered).unwrap_or_else(|| rendered.placed_at(around))
        }
        _ => Node {
            span: around.cloned(),
            ..rendered.map_children(|child| from_resource(child, &[], around, values))
        },
    }
}

/// The item that is the same, else the one of the same name, else the one in the same position.
fn counterpart<'a>(item: &Node, index: usize, written: &'a [Node]) -> Option<&'a Node> {
    let name = |node: &'_ Node| {
        ["name", "alert", "record"].iter().find_map(|key| node.text_at(&[key]).map(str::to_owned))
    };
    let mut searched = written.get(index).into_iter().chain(written.iter().take(MAX_SEARCHED));
    let same = searched.clone().find(|candidate| candidate.is_same_as(item));
    same.or_else(|| searched.find(|candidate| name(candidate) == name(item)))
}

/// For helm's output. A template is no YAML, so its lines are compared with the rendered ones.
pub(super) fn from_template(rendered: &Node, template: &Arc<Source>, values: &Values<'_>) -> Node {
    let Some(Span { source: output, .. }) = rendered.span() else { return rendered.clone() };
    Lines { output, template, pairs: pair_lines(output.text(), template.text()), values }
        .relocate(rendered)
}

struct Lines<'a> {
    output: &'a Source,
    template: &'a Arc<Source>,
    /// For each rendered line, the number of the template's line that it comes from, or follows.
    pairs: Vec<usize>,
    values: &'a Values<'a>,
}

fn pair_lines(output: &str, template: &str) -> Vec<usize> {
    fn key(line: &str) -> &str {
        line.split_inclusive(':').next().unwrap_or(line)
    }
    let [mut literal, mut templated] = [(); 2].map(|()| HashMap::<_, Vec<_>>::new());
    for (number, line) in (1..).zip(template.lines().map(str::trim)) {
        literal.entry(line).or_default().push(number);
        if line.contains("{{") {
            templated.entry(key(line)).or_default().push(number);
        }
    }
    let mut last = 0;
    let pair = |line: &str| {
        let line = line.trim();
        // A loop goes back to an earlier line.
        let next = |numbers: &Vec<usize>| {
            numbers[numbers.partition_point(|&number| number <= last) % numbers.len()]
        };
        let found =
            literal.get(line).or_else(|| templated.get(key(line))).filter(|_| !line.is_empty());
        last = found.map_or(last, next);
        last.max(1)
    };
    output.split('\n').map(pair).collect()
}

impl Lines<'_> {
    fn offset(&self, rendered: usize) -> usize {
        let number = self.output.line_of(rendered);
        let paired = self.pairs[number - 1];
        let indent = |line: &str| line.len() - line.trim_start().len();
        let column = (rendered - self.output.line_range(number).start)
            .saturating_sub(indent(self.output.line(number)));
        let (range, line) = (self.template.line_range(paired), self.template.line(paired));
        range.start + line.floor_char_boundary(indent(line) + column)
    }

    fn relocate(&self, node: &Node) -> Node {
        let Some(rendered) = node.span() else { return node.clone() };
        let start = self.offset(rendered.bytes.start);
        let end = self.offset(rendered.bytes.start + rendered.text().trim_end().len());
        let span = Span { source: Arc::clone(self.template), bytes: start..end.max(start) };
        if node.scalar().is_some()
            && !span.text().split_whitespace().eq(rendered.text().split_whitespace())
        {
            let rest_of_line = Span {
                bytes: start..self.template.line_range(self.template.line_of(start)).end,
                ..span
            };
            return self.values.find(node).unwrap_or_else(|| node.placed_at(Some(&rest_of_line)));
        }
        let copied = self.values.find(node).filter(|_| node.is_mapping());
        copied.unwrap_or_else(|| Node {
            span: Some(span),
            ..node.map_children(|child| self.relocate(child))
        })
    }
}
