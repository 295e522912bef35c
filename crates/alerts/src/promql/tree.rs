//! The tree of an expression. Two trees are equal when they mean the same, however they are laid out.

use std::ops::Range;
use std::sync::Arc;

use promql_parser::parser::AtModifier;
use smallvec::SmallVec;

use super::Matcher;
use super::tokens::{Class, scan, string_literal};

#[derive(Debug)]
pub(crate) struct Expr {
    pub kind: Kind,
    pub is_scalar: bool,
    /// The text of the whole rule's expression.
    pub(super) source: Arc<str>,
    pub(super) inner: Range<usize>,
    pub(super) outer: Range<usize>,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

/// Where a part of a node stands, which is no part of its meaning.
#[derive(Clone, Debug)]
pub(crate) struct Position(pub Range<usize>);

impl PartialEq for Position {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Kind {
    Number(f64),
    Text(String),
    Selector(Selector),
    Subquery(Box<Subquery>),
    Negate(Box<Expr>),
    Call(&'static str, Vec<Expr>),
    Aggregate(Box<Aggregate>),
    Binary(Box<Binary>),
}

/// Durations are in seconds.
#[derive(Debug, PartialEq)]
pub(crate) struct Selector {
    pub name: Option<String>,
    /// Sorted.
    pub matchers: Vec<Matcher>,
    pub range: Option<f64>,
    pub offset: f64,
    pub at: Option<AtModifier>,
    /// The name and the matchers.
    pub series: Position,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Subquery {
    pub inner: Expr,
    pub range: f64,
    pub step: Option<f64>,
    pub offset: f64,
    pub at: Option<AtModifier>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Aggregate {
    /// In lower case.
    pub op: String,
    pub grouping: Grouping,
    pub parameter: Option<Expr>,
    pub inner: Expr,
    pub op_at: Position,
    /// Empty, just after the operator, if there is no `by` or `without`.
    pub grouping_at: Position,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Binary {
    pub op: Op,
    pub left: Expr,
    pub right: Expr,
    pub is_bool: bool,
    pub matching: Grouping,
    /// The side that may have many series, and the labels copied from the other.
    pub group: Option<(Side, Vec<String>)>,
    pub fill: (Option<f64>, Option<f64>),
    pub op_at: Position,
    /// From the end of the operator, or of `bool`, to the end of the last modifier.
    pub matching_at: Position,
}

/// `by` and `on`, or `without` and `ignoring`. The names are sorted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Grouping {
    Only(Vec<String>),
    Except(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
    Unless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// The same test with its operands swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::NotEqual => self,
        }
    }

    /// The test that holds of numbers when this one does not.
    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Greater => Self::AtMost,
            Self::AtLeast => Self::Less,
        }
    }

    pub(crate) fn is_upward(self) -> bool {
        matches!(self, Self::Greater | Self::AtLeast)
    }

    pub(crate) fn is_downward(self) -> bool {
        self.mirrored().is_upward()
    }
}

impl Grouping {
    pub(crate) fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    pub(crate) fn keeps(&self, label: &str) -> bool {
        self.names().iter().any(|name| name == label) == matches!(self, Self::Only(_))
    }

    /// Whether it is what a binary operator does when nothing is said.
    pub(crate) fn keeps_all(&self) -> bool {
        matches!(self, Self::Except(names) if names.is_empty())
    }
}

impl Selector {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Whether it is named as a classic histogram's buckets are, or a recording of them.
    pub(crate) fn is_of_buckets(&self) -> bool {
        self.name().split(':').any(|part| part.ends_with("_bucket"))
    }

    pub(crate) fn has_matcher_on(&self, label: &str) -> bool {
        self.matchers.iter().any(|matcher| matcher.name == label)
    }

    /// Whether both read one metric at the same moments.
    pub(crate) fn reads_like(&self, other: &Self) -> bool {
        self.name.is_some()
            && (&self.name, self.range, self.offset, &self.at)
                == (&other.name, other.range, other.offset, &other.at)
    }

    /// Whether it selects at least what `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.reads_like(other) && self.matchers.iter().all(|own| other.matchers.contains(own))
    }
}

impl Binary {
    /// Of a comparison: the operand that is tested, the test, and the operand it is tested against.
    pub(crate) fn as_test(&self) -> Option<(&Expr, Comparison, &Expr)> {
        let Op::Compare(test) = self.op else { return None };
        Some(if self.left.is_scalar && !self.right.is_scalar {
            (&self.right, test.mirrored(), &self.left)
        } else {
            (&self.left, test, &self.right)
        })
    }
}

impl Expr {
    /// Without the parentheses around it.
    pub(crate) fn span(&self) -> Range<usize> {
        self.inner.clone()
    }

    pub(crate) fn span_with_parentheses(&self) -> Range<usize> {
        self.outer.clone()
    }

    pub(crate) fn is_parenthesised(&self) -> bool {
        self.inner != self.outer
    }

    pub(crate) fn text(&self) -> &str {
        self.slice(self.span())
    }

    /// Any part of the rule that this node belongs to.
    pub(crate) fn slice(&self, span: Range<usize>) -> &str {
        self.source.get(span).unwrap_or_default()
    }

    pub(crate) fn is_in_rule_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
    }

    /// The same for all nodes of one rule, and for no others.
    pub(crate) fn rule_id(&self) -> usize {
        self.source.as_ptr().addr()
    }

    pub(crate) fn is_call_of(&self, functions: &[&str]) -> bool {
        matches!(self.kind, Kind::Call(name, _) if functions.contains(&name))
    }

    pub(crate) fn selector(&self) -> Option<&Selector> {
        if let Kind::Selector(selector) = &self.kind { Some(selector) } else { None }
    }

    pub(crate) fn binary(&self) -> Option<&Binary> {
        if let Kind::Binary(binary) = &self.kind { Some(binary) } else { None }
    }

    pub(crate) fn aggregate(&self) -> Option<&Aggregate> {
        if let Kind::Aggregate(aggregate) = &self.kind { Some(aggregate) } else { None }
    }

    /// The first argument, if this is a call of that function.
    pub(crate) fn argument_of(&self, function: &str) -> Option<&Self> {
        match &self.kind {
            Kind::Call(name, arguments) if *name == function => arguments.first(),
            _ => None,
        }
    }

    /// A binary operator as it was written.
    pub(crate) fn operator(&self) -> &str {
        self.binary().map_or("", |binary| self.slice(binary.op_at.0.clone()))
    }

    /// The expression that a chain of filters takes its series from.
    pub(crate) fn unfiltered(&self) -> &Self {
        match self.binary().map(|binary| (binary, binary.as_test())) {
            Some((binary, Some((tested, _, other)))) if other.is_scalar && !binary.is_bool => {
                tested.unfiltered()
            }
            Some((binary, _)) if matches!(binary.op, Op::And | Op::Unless) => {
                binary.left.unfiltered()
            }
            _ => self,
        }
    }

    /// A selector's name and matchers as they were written.
    pub(crate) fn series_text(&self) -> &str {
        self.slice(self.selector().map_or(self.span(), |selector| selector.series.0.clone()))
    }

    /// Where each part of one of this selector's matchers stands: the label, the operator, the value.
    pub(crate) fn spans_of(&self, matcher: &Matcher) -> Option<[Range<usize>; 3]> {
        let start = self.selector()?.series.0.start;
        let (tokens, operator) = (scan(self.series_text()), matcher.op.to_string());
        let candidates = tokens.windows(3).filter(|parts| {
            parts[0].text.trim_matches('"') == matcher.name
                && parts[1].text == operator
                && parts[2].class == Class::Text
        });
        let parts =
            candidates.min_by_key(|parts| parts[2].text != string_literal(&matcher.value))?;
        Some([0, 1, 2].map(|index| start + parts[index].start..start + parts[index].span().end))
    }

    /// Where a selector's metric name stands, if it is before the braces.
    pub(crate) fn span_of_name(&self) -> Option<Range<usize>> {
        let selector = self.selector()?;
        let (name, start) = (selector.name.as_ref()?, selector.series.0.start);
        self.series_text().starts_with(name).then(|| start..start + name.len())
    }

    /// Each matcher below this node, with its selector's node.
    pub(crate) fn matchers(&self) -> impl Iterator<Item = (&Self, &Matcher)> {
        let selectors = self.nodes().filter_map(|node| Some((node, node.selector()?)));
        selectors.flat_map(|(node, selector)| {
            selector.matchers.iter().map(move |matcher| (node, matcher))
        })
    }

    /// This node and all below it, parents first and left before right.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut pending = SmallVec::<[_; 16]>::from_elem(self, 1);
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            match &node.kind {
                Kind::Number(_) | Kind::Text(_) | Kind::Selector(_) => {}
                Kind::Subquery(subquery) => pending.push(&subquery.inner),
                Kind::Negate(inner) => pending.push(inner),
                Kind::Call(_, arguments) => pending.extend(arguments.iter().rev()),
                Kind::Aggregate(aggregate) => {
                    pending.extend([&aggregate.inner].into_iter().chain(&aggregate.parameter));
                }
                Kind::Binary(binary) => pending.extend([&binary.right, &binary.left]),
            }
            Some(node)
        })
    }

    pub(crate) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.nodes().filter_map(Self::selector)
    }

    /// Whether this node may return something because series are missing.
    pub(crate) fn reacts_to_absence(&self) -> bool {
        self.is_call_of(&["absent", "absent_over_time"])
            || self.binary().is_some_and(|binary| matches!(binary.op, Op::Or | Op::Unless))
    }

    /// Whether a node stands under `absent`, or on the right of `unless`.
    pub(crate) fn looks_for_absence_of(&self, wanted: &Self) -> bool {
        let mut negated = self.nodes().filter_map(|node| match node.binary() {
            Some(binary) => (binary.op == Op::Unless).then_some(&binary.right),
            None => node.is_call_of(&["absent", "absent_over_time"]).then_some(node),
        });
        negated.any(|part| part.nodes().any(|node| std::ptr::eq(node, wanted)))
    }

    pub(crate) fn parent_of(&self, child: &Self) -> Option<&Self> {
        let holds = |node: &&Self| {
            !std::ptr::eq(*node, child)
                && node.inner.start <= child.inner.start
                && child.inner.end <= node.inner.end
        };
        self.nodes().filter(holds).last().filter(|_| self.is_in_rule_of(child))
    }
}
