//! The checks, one to a file. Each has `CHECK`, its name, class and page, and `run`, which finds it.

mod bool_comparison;
mod broken_convention;
mod constant;
mod contradiction;
mod dashboard_variable;
mod failing_evaluation;
mod fired_throughout;
mod flapping_alert;
mod idle_exception;
mod idle_exclusion;
mod impossible_join;
mod impossible_threshold;
mod integer_bound;
mod invalid_duration;
mod invalid_expression;
mod invalid_field;
mod invalid_template;
mod invalid_yaml;
mod literal_pattern;
mod lost_le;
mod missing_label;
mod no_condition;
mod not_loaded;
mod partial_absent;
mod phantom_series;
mod rate_of_gauge;
mod raw_buckets;
mod raw_counter;
mod short_window;
mod timestamp_lookback;
mod unknown_label;
mod unknown_metric;
mod unknown_value;
mod unmatched_fallback;
mod value_in_label;
mod vanished_series;
mod vanishing_metric;
mod wrong_unit;

use std::collections::HashSet;

use tenantry_findings::{Check, Conventions, Finding, Severity};

use crate::evaluated::Evaluated;
use crate::rules::{Rule, RuleFiles};
use crate::subject::Subject;

/// What a check is given.
pub(crate) enum Run {
    /// All the input, once.
    Files(fn(&RuleFiles) -> Vec<Finding>),
    /// Each rule, also one whose expression does not parse.
    Rule(fn(&Rule) -> Vec<Finding>),
    /// Each rule whose expression parses, with the analysis of it.
    Expression(fn(&Subject<'_, '_>) -> Vec<Finding>),
    /// Each rule, with what the config requires of it.
    Convention(fn(&Rule, &Conventions) -> Vec<Finding>),
    /// Each rule, with how the server evaluates it.
    Server(fn(&Evaluated<'_>) -> Vec<Finding>),
}

/// Within a class, in the order in which `tenantry explain` lists them.
pub(crate) static ALL: &[(&Check, Run)] = &[
    (&phantom_series::CHECK, Run::Expression(phantom_series::run)),
    (&constant::CHECK, Run::Expression(constant::run)),
    (&bool_comparison::CHECK, Run::Expression(bool_comparison::run)),
    (&no_condition::CHECK, Run::Expression(no_condition::run)),
    (&raw_counter::CHECK, Run::Expression(raw_counter::run)),
    (&raw_buckets::CHECK, Run::Expression(raw_buckets::run)),
    (&idle_exception::CHECK, Run::Expression(idle_exception::run)),
    (&impossible_join::CHECK, Run::Expression(impossible_join::run)),
    (&impossible_threshold::CHECK, Run::Expression(impossible_threshold::run)),
    (&contradiction::CHECK, Run::Expression(contradiction::run)),
    (&lost_le::CHECK, Run::Expression(lost_le::run)),
    (&timestamp_lookback::CHECK, Run::Expression(timestamp_lookback::run)),
    (&value_in_label::CHECK, Run::Expression(value_in_label::run)),
    (&vanishing_metric::CHECK, Run::Expression(vanishing_metric::run)),
    (&unmatched_fallback::CHECK, Run::Expression(unmatched_fallback::run)),
    (&partial_absent::CHECK, Run::Expression(partial_absent::run)),
    (&missing_label::CHECK, Run::Expression(missing_label::run)),
    (&invalid_yaml::CHECK, Run::Files(invalid_yaml::run)),
    (&invalid_field::CHECK, Run::Files(invalid_field::run)),
    (&invalid_duration::CHECK, Run::Rule(invalid_duration::run)),
    (&invalid_expression::CHECK, Run::Rule(invalid_expression::run)),
    (&invalid_template::CHECK, Run::Rule(invalid_template::run)),
    (&literal_pattern::CHECK, Run::Expression(literal_pattern::run)),
    (&dashboard_variable::CHECK, Run::Expression(dashboard_variable::run)),
    (&integer_bound::CHECK, Run::Expression(integer_bound::run)),
    (&short_window::CHECK, Run::Expression(short_window::run)),
    (&idle_exclusion::CHECK, Run::Expression(idle_exclusion::run)),
    (&unknown_metric::CHECK, Run::Expression(unknown_metric::run)),
    (&unknown_label::CHECK, Run::Expression(unknown_label::run)),
    (&unknown_value::CHECK, Run::Expression(unknown_value::run)),
    (&rate_of_gauge::CHECK, Run::Expression(rate_of_gauge::run)),
    (&wrong_unit::CHECK, Run::Expression(wrong_unit::run)),
    (&vanished_series::CHECK, Run::Expression(vanished_series::run)),
    (&fired_throughout::CHECK, Run::Server(fired_throughout::run)),
    (&failing_evaluation::CHECK, Run::Server(failing_evaluation::run)),
    (&not_loaded::CHECK, Run::Server(not_loaded::run)),
    (&flapping_alert::CHECK, Run::Server(flapping_alert::run)),
    (&broken_convention::CHECK, Run::Convention(broken_convention::run)),
];

/// The findings of the checks that read the analysis, the errors first.
pub(crate) fn of_expression(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for (_, run) in ALL {
        if let Run::Expression(run) = run {
            findings.extend(run(subject));
        }
    }
    // Where the text shows why a matcher passes nothing, the server has nothing to add.
    findings.retain(|finding| {
        let bytes = finding.place.span().map(|span| span.bytes.clone());
        let is_told =
            finding.check == &unknown_value::CHECK && seen.iter().any(|(_, other)| *other == bytes);
        !is_told && seen.insert((finding.check.name, bytes))
    });
    findings.sort_by_key(|finding| finding.severity != Severity::Error);
    findings
}
