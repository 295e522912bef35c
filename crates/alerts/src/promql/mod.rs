//! PromQL text to a tree whose nodes know where they were written.
//!
//! promql-parser does the parsing. Its tree has no places and its errors are bare strings, so this
//! module lays the tree over the text's tokens, and works out what a failure means.

mod dialect;
pub(crate) mod duration;
mod lower;
mod matcher;
mod pattern;
mod syntax_error;
mod tokens;
mod tree;

use std::ops::Range;
use std::sync::Once;

use promql_parser::parser::value::ValueType;
use promql_parser::parser::{self, Function};
use tenantry_manifests::has_helm_action;

pub(crate) use dialect::has_placeholder;
pub(crate) use matcher::{MatchOp, Matcher};
pub(crate) use pattern::{looks_like_pattern, repeated_size};
use tokens::Token;
pub use tokens::metric_selector;
pub(crate) use tokens::{label_name, string_literal};
pub(crate) use tree::{
    Aggregate, Arithmetic, Binary, Comparison, Expr, Grouping, Kind, Op, Selector, Side, Subquery,
};

/// Parsing and analysis recurse, so these bound their stack and their time.
const MAX_KIBIBYTES: usize = 64;
const MAX_OPERATORS: usize = 500;
const MAX_NESTING: usize = 64;
/// Of all regular expressions together, with their repetitions written out.
pub(crate) const MAX_PATTERN_SIZE: u64 = 2000;

#[derive(Debug)]
pub(crate) enum ParseError {
    /// It may be right for whatever will read it.
    NotChecked(String),
    /// It uses something that only VictoriaMetrics has.
    MetricsQl(SyntaxError),
    /// Prometheus refuses it; VictoriaMetrics, which is more lenient, may not.
    NotPromQl(SyntaxError),
    /// No engine reads it.
    Broken(SyntaxError),
}

#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub at: Range<usize>,
    pub why: String,
    /// What to write at that place.
    pub instead: Option<String>,
}

pub(crate) fn parse(text: &str) -> Result<Expr, ParseError> {
    let not_checked = |why: &str| Err(ParseError::NotChecked(why.to_owned()));
    if has_helm_action(text) {
        return not_checked("an unrendered template");
    }
    let tokens = tokens::scan(text);
    if let Some(limit) = exceeded_limit(text, &tokens) {
        return not_checked(&format!("its expression is beyond the limit of {limit}"));
    }
    check_patterns(&tokens)?;
    register_retired_functions();
    let parsed = parser::parse(&pattern::for_parser(text, &tokens));
    if let Some(failure) = dialect::foreign(&tokens, parsed.is_ok()) {
        return Err(failure);
    }
    let parsed = parsed.map_err(|message| syntax_error::explain(text, &tokens, &message))?;
    let expr = lower::lower(&parsed, text, &tokens);
    let why = match parsed.value_type() {
        ValueType::Vector | ValueType::Scalar => return Ok(expr),
        ValueType::Matrix => "it is a range, which needs a function such as `rate` around it",
        ValueType::String => "it is a string, perhaps quoted once too often",
    };
    Err(ParseError::NotPromQl(SyntaxError { at: expr.span(), why: why.to_owned(), instead: None }))
}

fn check_patterns(tokens: &[Token<'_>]) -> Result<(), ParseError> {
    let mut total = 0_u64;
    for (index, pattern) in pattern::patterns(tokens) {
        let broken = |why: String| {
            Err(ParseError::Broken(SyntaxError { at: tokens[index].span(), why, instead: None }))
        };
        let (size, repeats) = pattern::size_and_repeats(&pattern);
        if repeats > pattern::MAX_REPEATS {
            return broken(format!(
                "bad regular expression (more than {} repetitions)",
                pattern::MAX_REPEATS
            ));
        }
        if let Some(why) = pattern::why_go_refuses(&pattern) {
            return broken(format!("bad regular expression ({why})"));
        }
        total = total.saturating_add(size);
    }
    if total > MAX_PATTERN_SIZE {
        let why = format!(
            "its regular expressions repeat beyond the limit of {MAX_PATTERN_SIZE} characters"
        );
        return Err(ParseError::NotChecked(why));
    }
    Ok(())
}

fn exceeded_limit(text: &str, tokens: &[Token<'_>]) -> Option<String> {
    if text.len() > MAX_KIBIBYTES << 10 {
        return Some(format!("{MAX_KIBIBYTES} KiB"));
    }
    if tokens.iter().any(|token| token.depth > MAX_NESTING) {
        return Some(format!("{MAX_NESTING} nested brackets"));
    }
    let operators = tokens.iter().filter(|token| token.is_operator() || token.text == "[");
    if operators.count() > MAX_OPERATORS {
        return Some(format!("{MAX_OPERATORS} operators"));
    }
    // The parser panics on a number of seconds that fits no `Duration`.
    let is_time = |index: usize| {
        let mut before = tokens[..index].iter().rev().filter(|token| !token.is_any(&["+", "-"]));
        before.next().is_some_and(|token| token.is_any(&["[", ":", "offset"]))
    };
    let endless = tokens.iter().enumerate().any(|(index, token)| {
        let seconds = token.text.parse::<f64>();
        seconds.is_ok_and(|seconds| !(0.0..1e10).contains(&seconds)) && is_time(index)
    });
    endless.then(|| "300 years for a duration".to_owned())
}

/// Prometheus 2 has `holt_winters`; the parser follows Prometheus 3, which renamed it.
fn register_retired_functions() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let arguments = vec![ValueType::Matrix, ValueType::Scalar, ValueType::Scalar];
        let function = Function::new("holt_winters", arguments, 0, ValueType::Vector, false);
        // It fails only if the parser has come to know the function itself.
        let _ = parser::register_extra_functions(vec![function]);
    });
}
