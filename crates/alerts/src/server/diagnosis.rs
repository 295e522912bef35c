//! What a selector lacks on the server, and what exists in its place. `missing` and `vanished`
//! work that out.

use promql_parser::label::METRIC_NAME;
use tenantry_findings::Severity;

use super::names::{self, is_of_rare_events};
use super::series::SeriesSet;
use crate::promql::{Expr, MatchOp, Matcher, Selector};

pub(crate) struct Missing<'a> {
    /// The selector.
    pub node: &'a Expr,
    pub what: What<'a>,
    /// How sure it is that this is a fault.
    pub severity: Severity,
    pub nearest: Option<Nearest>,
}

pub(crate) enum What<'a> {
    Metric,
    /// The selector names no metric, and no series has passed it.
    Series,
    /// A target declares it, and it has had no series.
    Declared,
    /// The server has a rule for it, which has recorded nothing.
    Unrecorded,
    Label(&'a Matcher),
    /// With some of the values that there are.
    Value(&'a Matcher, Vec<String>),
    /// At a Unix time: the whole metric, or the series that pass this matcher.
    Vanished(i64, Option<&'a Matcher>),
    /// Series pass this matcher, but not those that pass the ones in `given`, which have these values.
    Apart {
        matcher: &'a Matcher,
        given: Vec<&'a Matcher>,
        values: Vec<String>,
    },
}

impl<'a> What<'a> {
    pub(crate) fn matcher(&self) -> Option<&'a Matcher> {
        match self {
            Self::Label(matcher) | Self::Value(matcher, _) | Self::Apart { matcher, .. } => {
                Some(matcher)
            }
            Self::Vanished(_, matcher) => *matcher,
            Self::Metric | Self::Series | Self::Declared | Self::Unrecorded => None,
        }
    }
}

/// What exists in place of the missing thing.
pub(crate) enum Nearest {
    /// The same, spelt otherwise.
    Respelt(String),
    /// Probably the same, under a name that may mean another unit.
    Renamed(String),
    Similar(String),
    /// A value of which the pattern matches only a part.
    Longer(String),
    /// The wanted value is found under this label.
    Label(String),
}

impl Nearest {
    pub(crate) fn name(&self) -> &str {
        let (Self::Respelt(name)
        | Self::Renamed(name)
        | Self::Similar(name)
        | Self::Longer(name)
        | Self::Label(name)) = self;
        name
    }
}

pub(super) type Diagnosis<'a> = (What<'a>, Severity, Option<Nearest>);

/// The matchers that a series without their label fails.
pub(super) fn required(selector: &Selector) -> impl Iterator<Item = &Matcher> {
    selector.matchers.iter().filter(|matcher| matcher.name != METRIC_NAME && !matcher.is_match(""))
}

/// An error counter begins with the first error, and a failure's marker with the failure. Neither
/// is ever 0, unlike a series that its exporter always has.
pub(super) fn marks_events(metric: &str, (least, most): (f64, f64)) -> bool {
    if is_of_rare_events(metric) {
        least > 0.0 && (most <= least || names::counts_events(metric))
    } else {
        names::counts_events(metric) && (least - 1.0).abs() < 0.5 && most <= 100.0
    }
}

/// The values that a matcher lists. A pattern that is more than a list resembles no value.
pub(super) fn alternatives(matcher: &Matcher) -> impl Iterator<Item = &str> {
    let is_pattern = matches!(matcher.op, MatchOp::Re(_) | MatchOp::NotRe(_));
    matcher.value.split(move |c| is_pattern && c == '|')
}

/// The existing value that a matcher's, or one of those that it lists, is another spelling of.
pub(crate) fn respelt_value<'v>(matcher: &Matcher, values: &[&'v str]) -> Option<&'v str> {
    alternatives(matcher).find_map(|wanted| names::respelt(&matcher.name, wanted, values))
}

pub(super) fn label_with_value<'s>(series: &'s SeriesSet, matcher: &Matcher) -> Option<&'s str> {
    // `!=""` and `=~".+"` would be found under every label.
    let is_particular =
        matches!(matcher.op, MatchOp::Equal | MatchOp::Re(_)) && !matcher.is_match("\u{1}");
    let has_value = |(name, values): &(&str, &std::sync::Arc<[String]>)| {
        *name != matcher.name && values.iter().any(|value| matcher.is_match(value))
    };
    let holders: Vec<_> =
        series.labels().filter(|_| is_particular).filter(has_value).map(|(name, _)| name).collect();
    names::similar(&matcher.name, holders.iter().copied()).first().or(holders.first()).copied()
}
