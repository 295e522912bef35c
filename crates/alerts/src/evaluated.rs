//! A rule as the server would evaluate it.

use tenantry_findings::{Check, Engine, Finding, Severity};

use crate::analysis::Recordings;
use crate::edit::Edits;
use crate::promql::{self, Expr, Matcher, duration};
use crate::rules::Rule;
use crate::server::{AlertQuery, Facts, LoadedRule, Replayed, Server};
use crate::settings::Deployment;

const DEFAULT_INTERVAL: f64 = 60.0;
const MAX_INLINED_DEPTH: usize = 4;
const MAX_QUERY_BYTES: usize = 64 << 10;

/// What the checks that need no analysis are given when there is a server.
pub(crate) struct Evaluated<'a> {
    pub rule: &'a Rule,
    pub server: &'a Server<'a>,
    /// What was sent to the server, and how that went.
    pub replay: Option<(String, &'a Replayed)>,
    pub loaded: Option<&'a LoadedRule>,
    pub deployment: Deployment,
    /// What the other checks have found.
    pub findings: &'a [Finding],
}

impl Evaluated<'_> {
    /// A finding about the whole expression.
    pub(crate) fn finding(
        &self,
        check: &'static Check,
        severity: Severity,
        predicate: &str,
    ) -> Finding {
        let whole = self.rule.place_in_expr(0..self.rule.expr_text().len());
        let query = self.replay.as_ref().map_or(self.rule.expr_text().trim(), |(query, _)| query);
        self.rule.finding(check, severity, whole, predicate).shown_by(query)
    }
}

/// The server's copy of a rule. Prometheus reprints an expression, so they are compared parsed.
pub(crate) fn loaded_copy<'f>(facts: &'f Facts, rule: &Rule) -> Option<&'f LoadedRule> {
    let namesakes = facts.loaded_rules.get(&rule.name)?;
    let is_equivalent = |loaded: &&LoadedRule| {
        rule.expr.is_some() && promql::parse(&loaded.query).ok() == rule.expr
    };
    let same = namesakes.iter().find(|loaded| loaded.query.trim() == rule.expr_text().trim());
    same.or_else(|| namesakes.iter().find(is_equivalent))
}

/// Has the server evaluate a rule with this expression: an alert over the history, a recording
/// rule once. Gives the query too.
pub(crate) fn evaluate<'f>(
    server: &Server<'f>,
    rule: &Rule,
    expr: Option<&Expr>,
    recordings: &Recordings<'_>,
) -> Option<(String, &'f Replayed)> {
    let query = match expr {
        Some(expr) => inlined(server, expr, recordings, 0)?,
        None => (rule.is_metricsql() && server.facts.engine == Some(Engine::VictoriaMetrics))
            .then(|| rule.expr_text().trim().to_owned())?,
    };
    let replayed = if rule.is_alert {
        server.replay(AlertQuery {
            query: query.clone(),
            pending: duration::whole_seconds(rule.pending),
            keep_firing: duration::whole_seconds(rule.keep_firing),
            interval: duration::whole_seconds(rule.interval.unwrap_or(DEFAULT_INTERVAL)),
        })
    } else if expr.is_some_and(|expr| expr.is_scalar) {
        server.evaluation(format!("vector({query})"))
    } else {
        server.evaluation(query.clone())
    };
    Some((query, replayed?))
}

/// The expression, with the input's recording rules in place of the metrics that the server does
/// not record yet.
fn inlined(
    server: &Server<'_>,
    expr: &Expr,
    recordings: &Recordings<'_>,
    depth: usize,
) -> Option<String> {
    let mut edits = Edits::default();
    for node in expr.nodes() {
        let Some((selector, rules)) =
            node.selector().and_then(|selector| Some((selector, recordings.get(selector.name())?)))
        else {
            continue;
        };
        if server.facts.loaded_rules.contains_key(selector.name())
            || !server.past_series(selector.name())?.is_empty()
        {
            continue;
        }
        let is_set_by_rule = |matcher: &Matcher| {
            rules[0]
                .labels
                .iter()
                .any(|(name, value)| *name == matcher.name && matcher.is_match(value))
        };
        let is_plain = rules.len() == 1
            && selector.offset == 0.0
            && selector.at.is_none()
            && selector.matchers.iter().all(is_set_by_rule);
        let definition = rules[0]
            .expr
            .filter(|definition| is_plain && !definition.is_scalar && depth < MAX_INLINED_DEPTH);
        let Some(definition) = definition else {
            server.cannot_check(&format!(
                "the server does not record `{}` yet, so the rule cannot be evaluated there",
                selector.name()
            ));
            return None;
        };
        let mut text = format!("({})", inlined(server, definition, recordings, depth + 1)?);
        for (name, value) in rules[0].labels {
            text = format!(
                "label_replace({text}, {}, {}, \"\", \"\")",
                promql::string_literal(name),
                promql::string_literal(&value.replace('$', "$$"))
            );
        }
        if text.len() > MAX_QUERY_BYTES {
            server.cannot_check("the server does not record its metrics yet, and their rules are too long to evaluate in their place");
            return None;
        }
        let range = selector.range.map(|range| format!("[{}:]", duration::display(range)));
        edits = edits.and(node.span(), text + &range.unwrap_or_default());
    }
    edits.applied_to(expr)
}
