//! A rule that should be on the server, and is not.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::evaluated::Evaluated;
use crate::settings::Deployment;

pub(super) static CHECK: Check = check!("not-loaded", NeverFires);

pub(super) fn run(evaluated: &Evaluated<'_>) -> Vec<Finding> {
    let (rule, facts) = (evaluated.rule, evaluated.server.facts);
    let has_group = rule.group_name().is_some_and(|group| facts.loaded_groups.contains(group));
    let is_expected = match evaluated.deployment {
        Deployment::Proposed => false,
        Deployment::Unknown => has_group,
        // A server that lists no rules leaves them to a ruler.
        Deployment::Deployed => !facts.loaded_groups.is_empty(),
    };
    if !is_expected || evaluated.loaded.is_some() {
        return Vec::new();
    }
    let predicate = match (facts.loaded_rules.contains_key(&rule.name), has_group) {
        (_, false) => {
            "is not loaded, nor is its group; does the server's rule selector pick this object?"
        }
        (false, true) => "is not loaded, although the server has its group",
        (true, true) if rule.expr.is_none() => return Vec::new(),
        (true, true) => "is loaded with another expression",
    };
    // A file is edited before it is deployed.
    let is_edit =
        evaluated.deployment == Deployment::Unknown && facts.loaded_rules.contains_key(&rule.name);
    let severity = if is_edit { Severity::Advice } else { Severity::Warning };
    let query = format!("GET /api/v1/rules?rule_name[]={}", rule.name);
    vec![rule.finding(&CHECK, severity, rule.place_in_expr(0..0), predicate).shown_by(query)]
}
