//! A duration, in a rule or in its group, that the engine cannot read.

use tenantry_findings::{Check, Engine, Finding, Severity, check};

use crate::promql::{duration, has_placeholder};
use crate::rules::Rule;

pub(super) static CHECK: Check = check!("invalid-duration", Syntax);

pub(super) fn run(rule: &Rule) -> Vec<Finding> {
    let group = rule.group.as_ref().filter(|_| rule.index_in_group == 0);
    let of_rule = ["for", "keep_firing_for"].map(|field| (Some(&rule.node), field));
    let of_group = ["interval", "query_offset"].map(|field| (group, field));
    let bad = of_rule.into_iter().chain(of_group).filter_map(|(holder, field)| {
        let holder = holder?;
        let value = holder.get(field)?;
        let text = value.as_str().unwrap_or("...");
        let is_lenient = rule.engine == Engine::VictoriaMetrics && is_metricsql_duration(text);
        if text.is_empty()
            || has_placeholder(text)
            || is_lenient
            || duration::seconds(text).is_some()
        {
            return None;
        }
        let predicate =
            format!("cannot be loaded: `{field}: {text}` is not a duration such as `1h30m`");
        let finding = rule.finding(&CHECK, Severity::Error, rule.place(value, 0..0), &predicate);
        Some(finding.with_fix(duration::intended(text)).in_scope(holder.span()))
    });
    bad.collect()
}

/// VictoriaMetrics takes fractions, bare numbers, capitals, and units in any order.
fn is_metricsql_duration(text: &str) -> bool {
    let mut units = text.split(|c: char| c.is_ascii_digit() || ".-".contains(c));
    let is_unit =
        |unit: &str| ["", "ms", "s", "m", "h", "d", "w", "y", "i"].contains(&&*unit.to_lowercase());
    units.next() == Some("") && units.all(is_unit)
}
