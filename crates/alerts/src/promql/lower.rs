//! Walks the parser's tree and the tokens side by side, to give each node its place.

use std::sync::Arc;
use std::time::Duration;

use promql_parser::label::{Labels, METRIC_NAME};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{self as ast, LabelModifier, Offset, VectorMatchCardinality, token};

use super::matcher::MatchOp;
use super::pattern;
use super::tokens::Token;
use super::tree::Position;
use super::{
    Aggregate, Arithmetic, Binary, Comparison, Expr, Grouping, Kind, Op, Selector, Side, Subquery,
};

pub(super) fn lower(parsed: &ast::Expr, text: &str, tokens: &[Token<'_>]) -> Expr {
    Cursor { source: text.into(), tokens, end: 0 }.expr(parsed)
}

struct Cursor<'a> {
    source: Arc<str>,
    /// Those not yet taken.
    tokens: &'a [Token<'a>],
    /// Of the last token taken.
    end: usize,
}

impl Cursor<'_> {
    fn expr(&mut self, parsed: &ast::Expr) -> Expr {
        let start = self.start();
        // The parser keeps no trace of a unary plus, nor of the sign of a number.
        match parsed {
            ast::Expr::Binary(_) => {}
            ast::Expr::NumberLiteral(_) => while self.take_any(&["+", "-"]) {},
            _ => while self.take_any(&["+"]) {},
        }
        let kind = match parsed {
            ast::Expr::Paren(paren) => {
                self.take();
                let inner = self.expr(&paren.expr);
                self.take();
                return Expr { outer: start..self.end, ..inner };
            }
            ast::Expr::NumberLiteral(number) => self.literal(Kind::Number(number.val)),
            ast::Expr::StringLiteral(text) => self.literal(Kind::Text(text.val.clone())),
            ast::Expr::Extension(_) => Kind::Call("", Vec::new()),
            ast::Expr::VectorSelector(selector) => self.selector(selector, None),
            ast::Expr::MatrixSelector(matrix) => self.selector(&matrix.vs, Some(matrix.range)),
            ast::Expr::Subquery(subquery) => self.subquery(subquery),
            ast::Expr::Unary(unary) => {
                self.take();
                Kind::Negate(Box::new(self.expr(&unary.expr)))
            }
            ast::Expr::Call(call) => {
                self.take();
                Kind::Call(call.func.name, self.arguments(call.args.args.iter().map(AsRef::as_ref)))
            }
            ast::Expr::Aggregate(aggregate) => self.aggregate(aggregate),
            ast::Expr::Binary(binary) => self.binary(binary),
        };
        let is_scalar = match &kind {
            Kind::Binary(binary) => binary.left.is_scalar && binary.right.is_scalar,
            _ => parsed.value_type() == ValueType::Scalar,
        };
        let span = start..self.end.max(start);
        Expr { kind, is_scalar, source: Arc::clone(&self.source), inner: span.clone(), outer: span }
    }

    fn literal(&mut self, kind: Kind) -> Kind {
        self.take();
        kind
    }

    fn selector(&mut self, parsed: &ast::VectorSelector, range: Option<Duration>) -> Kind {
        let (start, own_tokens) = (self.start(), self.tokens);
        if parsed.name.is_some() {
            self.take();
        }
        self.take_bracketed("{");
        let series = Position(start..self.end);
        if range.is_some() {
            self.take_bracketed("[");
        }
        self.take_time_modifiers();

        let mut matchers = pattern::restore(&parsed.matchers.matchers, own_tokens);
        let named = matchers
            .iter()
            .position(|matcher| matcher.name == METRIC_NAME && matcher.op == MatchOp::Equal);
        let name = parsed.name.clone().or_else(|| Some(matchers.remove(named?).value));
        matchers.sort_by(|a, b| (&a.name, &a.value).cmp(&(&b.name, &b.value)));
        Kind::Selector(Selector {
            name,
            matchers,
            range: range.as_ref().map(Duration::as_secs_f64),
            offset: seconds(parsed.offset.as_ref()),
            at: parsed.at.clone(),
            series,
        })
    }

    fn subquery(&mut self, parsed: &ast::SubqueryExpr) -> Kind {
        let inner = self.expr(&parsed.expr);
        self.take_bracketed("[");
        self.take_time_modifiers();
        Kind::Subquery(Box::new(Subquery {
            inner,
            range: parsed.range.as_secs_f64(),
            step: parsed.step.as_ref().map(Duration::as_secs_f64),
            offset: seconds(parsed.offset.as_ref()),
            at: parsed.at.clone(),
        }))
    }

    fn aggregate(&mut self, parsed: &ast::AggregateExpr) -> Kind {
        let op_at = self.take_position();
        let before = self.take_grouping();
        self.take();
        let parameter = parsed.param.as_ref().map(|parameter| self.expr(parameter));
        self.take_any(&[","]);
        let inner = self.expr(&parsed.expr);
        self.take();
        let nowhere = Position(op_at.0.end..op_at.0.end);
        Kind::Aggregate(Box::new(Aggregate {
            op: parsed.op.to_string(),
            grouping: parsed.modifier.as_ref().map_or(Grouping::Only(Vec::new()), grouping),
            parameter,
            inner,
            op_at,
            grouping_at: before.or_else(|| self.take_grouping()).unwrap_or(nowhere),
        }))
    }

    fn binary(&mut self, parsed: &ast::BinaryExpr) -> Kind {
        const MODIFIERS: &[&str] =
            &["on", "ignoring", "group_left", "group_right", "fill", "fill_left", "fill_right"];
        let left = self.expr(&parsed.lhs);
        let op_at = self.take_position();
        self.take_any(&["bool"]);
        let modifiers_start = self.end;
        let modifier = parsed.modifier.clone().unwrap_or_default();
        // `fill` may also be the name of a metric.
        let fills = modifier.fill_values.lhs.or(modifier.fill_values.rhs).is_some();
        while self.take_any(if fills { MODIFIERS } else { &MODIFIERS[..4] }) {
            self.take_bracketed("(");
        }
        let matching_at = Position(modifiers_start..self.end);
        Kind::Binary(Box::new(Binary {
            op: operator(parsed.op.id()),
            left,
            right: self.expr(&parsed.rhs),
            is_bool: modifier.return_bool,
            matching: modifier.matching.as_ref().map_or(Grouping::Except(Vec::new()), grouping),
            group: match &modifier.card {
                VectorMatchCardinality::ManyToOne(copied) => Some((Side::Left, names(copied))),
                VectorMatchCardinality::OneToMany(copied) => Some((Side::Right, names(copied))),
                _ => None,
            },
            fill: (modifier.fill_values.lhs, modifier.fill_values.rhs),
            op_at,
            matching_at,
        }))
    }

    fn arguments<'p>(&mut self, parsed: impl Iterator<Item = &'p ast::Expr>) -> Vec<Expr> {
        self.take();
        let mut arguments = Vec::new();
        for argument in parsed {
            arguments.push(self.expr(argument));
            self.take_any(&[","]);
        }
        self.take();
        arguments
    }

    fn take_grouping(&mut self) -> Option<Position> {
        let start = self.start();
        self.take_any(&["by", "without"]).then(|| {
            self.take_bracketed("(");
            Position(start..self.end)
        })
    }

    fn take_time_modifiers(&mut self) {
        while self.take_any(&["offset", "@"]) {
            self.take_any(&["+", "-"]);
            self.take();
            self.take_bracketed("(");
        }
    }

    fn take_bracketed(&mut self, opener: &str) {
        let Some(depth) = self.tokens.first().map(|token| token.depth) else { return };
        if self.take_any(&[opener]) {
            while self.tokens.first().is_some_and(|token| token.depth > depth) {
                self.take();
            }
        }
    }

    fn take_any(&mut self, texts: &[&str]) -> bool {
        let found = self.tokens.first().is_some_and(|token| token.is_any(texts));
        if found {
            self.take();
        }
        found
    }

    fn take_position(&mut self) -> Position {
        let start = self.start();
        self.take();
        Position(start..self.end)
    }

    fn take(&mut self) {
        if let Some(token) = self.tokens.split_off_first() {
            self.end = token.span().end;
        }
    }

    fn start(&self) -> usize {
        self.tokens.first().map_or(self.end, |token| token.start)
    }
}

fn seconds(offset: Option<&Offset>) -> f64 {
    match offset {
        Some(Offset::Pos(duration)) => duration.as_secs_f64(),
        Some(Offset::Neg(duration)) => -duration.as_secs_f64(),
        None => 0.0,
    }
}

fn names(labels: &Labels) -> Vec<String> {
    let mut names = labels.labels.clone();
    names.sort();
    names.dedup();
    names
}

fn grouping(modifier: &LabelModifier) -> Grouping {
    match modifier {
        LabelModifier::Include(labels) => Grouping::Only(names(labels)),
        LabelModifier::Exclude(labels) => Grouping::Except(names(labels)),
    }
}

fn operator(id: token::TokenId) -> Op {
    match id {
        token::T_LAND => Op::And,
        token::T_LOR => Op::Or,
        token::T_LUNLESS => Op::Unless,
        token::T_EQLC => Op::Compare(Comparison::Equal),
        token::T_NEQ => Op::Compare(Comparison::NotEqual),
        token::T_LSS => Op::Compare(Comparison::Less),
        token::T_LTE => Op::Compare(Comparison::AtMost),
        token::T_GTR => Op::Compare(Comparison::Greater),
        token::T_GTE => Op::Compare(Comparison::AtLeast),
        token::T_ADD => Op::Arithmetic(Arithmetic::Add),
        token::T_SUB => Op::Arithmetic(Arithmetic::Subtract),
        token::T_MUL => Op::Arithmetic(Arithmetic::Multiply),
        token::T_DIV => Op::Arithmetic(Arithmetic::Divide),
        token::T_MOD => Op::Arithmetic(Arithmetic::Modulo),
        token::T_POW => Op::Arithmetic(Arithmetic::Power),
        // Nothing is concluded about its value, which also suits an operator yet to be invented.
        _ => Op::Arithmetic(Arithmetic::Atan2),
    }
}
