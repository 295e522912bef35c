//! The checks, one to a file. Each has `CHECK`, its name, class and page, and `run`, which finds it.

mod bool_comparison;
mod constant;
mod contradiction;
mod idle_exception;
mod impossible_join;
mod impossible_threshold;
mod invalid_duration;
mod invalid_expression;
mod invalid_field;
mod invalid_template;
mod invalid_yaml;
mod literal_pattern;
mod lost_le;
mod missing_label;
mod no_condition;
mod partial_absent;
mod phantom_series;
mod raw_buckets;
mod raw_counter;
mod timestamp_lookback;
mod unmatched_fallback;
mod value_in_label;
mod vanishing_metric;

use tenantry_findings::{Check, Finding};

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
    (&literal_pattern::CHECK, Run::Expression(literal_pattern::run)),
    (&vanishing_metric::CHECK, Run::Expression(vanishing_metric::run)),
    (&unmatched_fallback::CHECK, Run::Expression(unmatched_fallback::run)),
    (&partial_absent::CHECK, Run::Expression(partial_absent::run)),
    (&missing_label::CHECK, Run::Expression(missing_label::run)),
    (&invalid_yaml::CHECK, Run::Files(invalid_yaml::run)),
    (&invalid_field::CHECK, Run::Files(invalid_field::run)),
    (&invalid_duration::CHECK, Run::Rule(invalid_duration::run)),
    (&invalid_expression::CHECK, Run::Rule(invalid_expression::run)),
    (&invalid_template::CHECK, Run::Rule(invalid_template::run)),
];
