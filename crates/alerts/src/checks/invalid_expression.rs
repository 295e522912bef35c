//! An expression that does not parse.

use tenantry_findings::{Check, Finding, PrometheusVersion, Severity, check};

use crate::promql::{self, Expr, ParseError};
use crate::rules::Rule;
use crate::settings::ASSUMES_VERSION_3;

pub(super) static CHECK: Check = check!("invalid-expression", Syntax);

pub(super) fn run(rule: &Rule) -> Vec<Finding> {
    let mut nodes =
        rule.expr.iter().flat_map(Expr::nodes).filter(|_| rule.is_on(PrometheusVersion::Three));
    if let Some(call) = nodes.find(|node| node.is_call_of(&["holt_winters"])) {
        let predicate = "does not parse: Prometheus 3 has renamed `holt_winters` to `double_exponential_smoothing`, which needs `--enable-feature=promql-experimental-functions`";
        let finding =
            rule.finding(&CHECK, Severity::Error, rule.place_in_expr(call.span()), predicate);
        return vec![finding.assuming(ASSUMES_VERSION_3)];
    }
    let Some(failure) = rule.parse_error.as_ref().filter(|_| rule.why_not_checked().is_none())
    else {
        return Vec::new();
    };
    let (ParseError::Broken(error) | ParseError::MetricsQl(error) | ParseError::NotPromQl(error)) =
        failure
    else {
        return Vec::new();
    };
    let text = rule.expr_text();
    let fix = error.instead.as_ref().map(|instead| {
        [&text[..error.at.start], instead, &text[error.at.end..]].concat().trim().to_owned()
    });
    let predicate = format!("does not parse: {}", error.why);
    let finding = rule
        .finding(&CHECK, Severity::Error, rule.place_in_expr(error.at.clone()), &predicate)
        .with_fix(fix.filter(|fix| promql::parse(fix).is_ok()));
    let may_be_metricsql = matches!(failure, ParseError::NotPromQl(_))
        && error.instead.is_none()
        && !error.why.contains("cannot follow");
    vec![if may_be_metricsql {
        finding
            .assuming("Prometheus evaluates it; if vmalert does, pass `--engine victoriametrics`")
    } else {
        finding
    }]
}
