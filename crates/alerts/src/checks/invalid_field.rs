//! Fields of rule files, groups and rules that are misspelt, missing, repeated or of the wrong type.

use std::collections::HashSet;

use tenantry_findings::{Check, Finding, PrometheusVersion, Severity, check};
use tenantry_manifests::{Node, nearest};

use crate::promql::{duration, has_placeholder};
use crate::rules::fields::{GROUP, OTHER_GROUP, RULE, VMALERT_GROUP, VMALERT_RULE, shows_vmalert};
use crate::rules::{Level, RuleFiles, Strictness, first_line};

pub(super) static CHECK: Check = check!("invalid-field", Syntax);

pub(super) fn run(files: &RuleFiles) -> Vec<Finding> {
    let (mut findings, mut group_names) = (Vec::new(), HashSet::new());
    let is_legacy = files.rules.iter().any(|rule| rule.is_on(PrometheusVersion::Two));
    for section in &files.sections {
        let (node, strictness) = (&section.node, section.strictness);
        let errors = match section.level {
            Level::File => {
                group_names.clear();
                of_holder(node, strictness)
            }
            Level::Group => {
                let is_repeat = |name: &&Node| {
                    strictness != Strictness::Embedded
                        && name.as_str().is_some_and(|name| {
                            !has_placeholder(name) && !group_names.insert(name.to_owned())
                        })
                };
                let repeat = node.get("name").filter(is_repeat).map(|name| {
                    FieldError::error(name, "has the name of an earlier group".to_owned())
                });
                repeat.into_iter().chain(of_group(node, strictness)).collect()
            }
            Level::Rule => of_rule(node, strictness),
        };
        let errors = errors.into_iter().chain(bad_names(node, section.level, is_legacy));
        findings.extend(errors.map(|error| {
            let severity = if error.is_fatal { Severity::Error } else { Severity::Warning };
            let message = format!("{} {}", section.name, error.predicate);
            let scope = if section.level == Level::File { error.at } else { node };
            Finding::new(
                &CHECK,
                severity,
                first_line(error.at, &section.file),
                &section.name,
                message,
            )
            .in_scope(scope.span())
            .with_fix(error.fix)
        }));
    }
    findings
}

struct FieldError<'n> {
    at: &'n Node,
    predicate: String,
    is_fatal: bool,
    fix: Option<String>,
}

impl<'n> FieldError<'n> {
    fn error(at: &'n Node, predicate: String) -> Self {
        Self { at, predicate, is_fatal: true, fix: None }
    }
}

/// Of the top of a rule file, or of an object's `spec`.
fn of_holder(holder: &Node, strictness: Strictness) -> Vec<FieldError<'_>> {
    let mut errors = unknown_fields(holder, &[&["groups", "namespace"]], strictness);
    errors.extend(wrong_type(holder, "groups", Node::is_list, "a list"));
    errors
}

fn of_group(group: &Node, strictness: Strictness) -> Vec<FieldError<'_>> {
    if !group.is_mapping() {
        return not_a_mapping(group);
    }
    let mut errors = unknown_fields(group, &[GROUP, VMALERT_GROUP, OTHER_GROUP], strictness);
    if strictness != Strictness::Embedded {
        if errors.is_empty() && group.get("name").is_none_or(|name| name.as_str() == Some("")) {
            errors.push(FieldError::error(group, "has no `name`".to_owned()));
        }
        errors.extend(wrong_type(group, "rules", Node::is_list, "a list"));
        errors.extend(wrong_type(group, "labels", Node::is_mapping, "a mapping"));
        errors.extend(wrong_type(group, "limit", |value| value.as_i64().is_some(), "a number"));
    }
    errors
}

fn of_rule(rule: &Node, strictness: Strictness) -> Vec<FieldError<'_>> {
    if !rule.is_mapping() {
        return not_a_mapping(rule);
    }
    let mut errors = unknown_fields(rule, &[RULE, VMALERT_RULE], strictness);
    if strictness == Strictness::Embedded {
        return errors;
    }
    // An exported object spells out fields that are not set.
    let set = |field: &str| {
        let is_blank = |text: &str| {
            text.is_empty() || (field.ends_with("for") && duration::seconds(text) == Some(0.0))
        };
        let is_set = |value: &Node| {
            value.as_str().map_or(!value.entries().is_empty(), |text| !is_blank(text))
        };
        rule.entry(field).filter(|(_, value)| is_set(value)).map(|(key, _)| key)
    };
    let is_misspelt = errors.iter().any(|error| error.fix.is_some());
    let mut fatal = |at, predicate: &str| errors.push(FieldError::error(at, predicate.to_owned()));
    match (set("alert"), set("record")) {
        (Some(_), Some(record)) => fatal(record, "has both `alert` and `record`"),
        (None, None) if !is_misspelt => fatal(rule, "has neither `alert` nor `record`"),
        (None, Some(_)) if !shows_vmalert(rule, None) => {
            for key in ["for", "keep_firing_for", "annotations"].into_iter().filter_map(set) {
                let predicate = format!(
                    "records a metric, and Prometheus takes `{}` only in an alert",
                    key.as_str().unwrap_or_default()
                );
                // vmalert lets it pass.
                errors.push(FieldError {
                    is_fatal: strictness == Strictness::File,
                    ..FieldError::error(key, predicate)
                });
            }
        }
        _ => {}
    }
    if rule.get("expr").is_none() && !is_misspelt {
        errors.push(FieldError::error(rule, "has no `expr`".to_owned()));
    }
    errors.extend(wrong_type(rule, "expr", |value| value.as_str().is_some(), "a string; quote it"));
    for field in ["labels", "annotations"] {
        errors.extend(wrong_type(rule, field, Node::is_mapping, "a mapping"));
        let Some(pairs) = rule.get(field) else { continue };
        errors.extend(repeated_keys(pairs, strictness));
        for (key, _) in
            pairs.entries().iter().filter(|(_, value)| value.is_list() || value.is_mapping())
        {
            errors.push(FieldError::error(
                key,
                format!("has a value in `{field}` that is not a string"),
            ));
        }
    }
    errors
}

/// Prometheus 3 takes nearly any name. Prometheus 2, which `is_legacy` stands for, does not.
fn bad_names(node: &Node, level: Level, is_legacy: bool) -> Vec<FieldError<'_>> {
    let is_bad = |name: &str, also_legal: &str| {
        let is_plain = !name.starts_with(|c: char| c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || also_legal.contains(c));
        name.is_empty() || (is_legacy && !is_plain && !has_placeholder(name))
    };
    let mut errors = Vec::new();
    if let Some((record, name)) =
        node.get("record").and_then(|record| Some((record, record.as_str()?)))
    {
        if name.contains(['{', '}']) && !has_placeholder(name) {
            errors.push(FieldError::error(
                record,
                "has braces in its name; labels go under `labels`".to_owned(),
            ));
        } else if !name.is_empty() && is_bad(name, "_:") {
            errors.push(FieldError::error(
                record,
                "is not a metric name that Prometheus 2 takes".to_owned(),
            ));
        }
    }
    for field in ["labels", "annotations"].into_iter().filter(|_| level != Level::File) {
        for (key, _) in node.get(field).map_or(&[][..], Node::entries) {
            let name = key.as_str().unwrap_or("null");
            if is_bad(name, "_") || (name == "__name__" && field == "labels") {
                errors.push(FieldError::error(
                    key,
                    format!("has a name in `{field}` that Prometheus refuses: `{name}`"),
                ));
            }
        }
    }
    errors
}

fn not_a_mapping(node: &Node) -> Vec<FieldError<'_>> {
    let is_excused = node.is_null() || node.as_str().is_some_and(has_placeholder);
    Vec::from_iter((!is_excused).then(|| FieldError::error(node, "is not a mapping".to_owned())))
}

fn wrong_type<'n>(
    node: &'n Node,
    field: &str,
    fits: fn(&Node) -> bool,
    wanted: &str,
) -> Option<FieldError<'n>> {
    let value = node
        .get(field)
        .filter(|value| !fits(value) && !value.as_str().is_some_and(has_placeholder))?;
    Some(FieldError::error(value, format!("has a value for `{field}` that is not {wanted}")))
}

fn unknown_fields<'n>(
    node: &'n Node,
    known: &[&[&'static str]],
    strictness: Strictness,
) -> Vec<FieldError<'n>> {
    let known = || known.iter().copied().flatten().copied();
    let mut errors: Vec<_> = repeated_keys(node, strictness).collect();
    for (key, _) in node.entries() {
        let name = key.as_str().unwrap_or_default();
        if known().any(|field| field == name) || has_placeholder(name) {
            continue;
        }
        let meant =
            nearest(name, known()).or((name == "expression" || name == "query").then_some("expr"));
        let meant = meant.filter(|meant| node.entry(meant).is_none());
        if strictness != Strictness::Embedded || meant.is_some() {
            let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
            errors.push(FieldError {
                at: key,
                predicate: format!("has an unknown field `{name}`{hint}"),
                is_fatal: strictness != Strictness::Embedded,
                fix: meant.map(str::to_owned),
            });
        }
    }
    errors
}

fn repeated_keys(node: &Node, strictness: Strictness) -> impl Iterator<Item = FieldError<'_>> {
    node.repeated_keys().iter().map(move |key| FieldError {
        is_fatal: strictness == Strictness::File,
        ..FieldError::error(key, format!("has `{}` twice", key.as_str().unwrap_or_default()))
    })
}
