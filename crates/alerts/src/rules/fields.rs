//! The fields of groups and rules, as Prometheus and its relatives take them.

use tenantry_findings::{Engine, Finding, Severity};
use tenantry_manifests::{Node, nearest};

use super::Rule;
use crate::catalogue::INVALID_DURATION;
use crate::promql::{duration, has_placeholder};

const RULE: &[&str] =
    &["alert", "record", "expr", "for", "keep_firing_for", "labels", "annotations"];
const GROUP: &[&str] = &["name", "rules", "interval", "limit", "labels", "query_offset"];
const VMALERT_RULE: &[&str] = &["debug", "update_entries_limit"];
const VMALERT_GROUP: &[&str] = &[
    "type",
    "concurrency",
    "params",
    "headers",
    "notifier_headers",
    "tenant",
    "debug",
    "eval_offset",
    "eval_delay",
    "eval_alignment",
    "extra_filter_labels",
];
/// Thanos, then Mimir and Cortex.
const OTHER_GROUP: &[&str] = &[
    "partial_response_strategy",
    "source_tenants",
    "evaluation_delay",
    "align_evaluation_time_on_interval",
    "remote_write",
];

/// What reads the fields next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strictness {
    /// The engine itself.
    File,
    /// An API server. Of a repeated key the last is kept.
    Object,
    /// A template, which may have fields of its own.
    Embedded,
}

pub(super) struct Flaw<'n> {
    pub at: &'n Node,
    pub predicate: String,
    pub is_fatal: bool,
    pub fix: Option<String>,
}

impl<'n> Flaw<'n> {
    pub(super) fn error(at: &'n Node, predicate: String) -> Self {
        Self { at, predicate, is_fatal: true, fix: None }
    }
}

pub(super) fn group_name(group: &Node) -> String {
    group
        .get("name")
        .and_then(Node::as_str)
        .map_or_else(|| "a group".to_owned(), |name| format!("group {name}"))
}

pub(super) fn shows_vmalert(rule: &Node, group: Option<&Node>) -> bool {
    let has_any = |node: &Node, fields: &[&str]| fields.iter().any(|it| node.entry(it).is_some());
    has_any(rule, VMALERT_RULE)
        || group.is_some_and(|group| has_any(group, VMALERT_GROUP))
        || rule.get("expr").and_then(Node::as_str).is_some_and(|expr| expr.contains("vmrange"))
}

/// Of the top of a rule file, or of an object's `spec`.
pub(super) fn of_holder(holder: &Node, strictness: Strictness) -> Vec<Flaw<'_>> {
    let mut flaws = unknown_fields(holder, &[&["groups", "namespace"]], strictness);
    flaws.extend(misshapen(holder, "groups", Node::is_list, "a list"));
    flaws
}

pub(super) fn of_group(group: &Node, strictness: Strictness) -> Vec<Flaw<'_>> {
    if !group.is_mapping() {
        return not_a_mapping(group);
    }
    let mut flaws = unknown_fields(group, &[GROUP, VMALERT_GROUP, OTHER_GROUP], strictness);
    if strictness != Strictness::Embedded {
        if flaws.is_empty() && group.get("name").is_none() {
            flaws.push(Flaw::error(group, "has no `name`".to_owned()));
        }
        flaws.extend(misshapen(group, "rules", Node::is_list, "a list"));
    }
    flaws
}

pub(super) fn of_rule(rule: &Node, strictness: Strictness) -> Vec<Flaw<'_>> {
    if !rule.is_mapping() {
        return not_a_mapping(rule);
    }
    let mut flaws = unknown_fields(rule, &[RULE, VMALERT_RULE], strictness);
    if strictness == Strictness::Embedded {
        return flaws;
    }
    // An exported object spells out fields that are not set.
    let set = |field: &str| {
        let is_blank = |text: &str| {
            text.is_empty() || (field.ends_with("for") && duration::seconds(text) == Some(0.0))
        };
        let is_set =
            |value: &Node| value.as_str().map_or(!value.entries().is_empty(), |it| !is_blank(it));
        rule.entry(field).filter(|(_, value)| is_set(value)).map(|(key, _)| key)
    };
    let is_misspelt = flaws.iter().any(|flaw| flaw.fix.is_some());
    let mut fatal = |at, predicate: &str| flaws.push(Flaw::error(at, predicate.to_owned()));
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
                flaws.push(Flaw {
                    is_fatal: strictness == Strictness::File,
                    ..Flaw::error(key, predicate)
                });
            }
        }
        _ => {}
    }
    if rule.get("expr").is_none() && !is_misspelt {
        flaws.push(Flaw::error(rule, "has no `expr`".to_owned()));
    }
    flaws.extend(misshapen(rule, "expr", |value| value.as_str().is_some(), "a string; quote it"));
    for field in ["labels", "annotations"] {
        flaws.extend(misshapen(rule, field, Node::is_mapping, "a mapping"));
        let Some(pairs) = rule.get(field) else { continue };
        flaws.extend(repeated_keys(pairs, strictness));
        for (key, _) in pairs.entries().iter().filter(|(_, it)| it.is_list() || it.is_mapping()) {
            flaws.push(Flaw::error(key, format!("has a value in `{field}` that is not a string")));
        }
    }
    flaws
}

fn not_a_mapping(node: &Node) -> Vec<Flaw<'_>> {
    let is_excused = node.is_null() || node.as_str().is_some_and(has_placeholder);
    Vec::from_iter((!is_excused).then(|| Flaw::error(node, "is not a mapping".to_owned())))
}

fn misshapen<'n>(
    node: &'n Node,
    field: &str,
    fits: fn(&Node) -> bool,
    wanted: &str,
) -> Option<Flaw<'n>> {
    let value =
        node.get(field).filter(|it| !fits(it) && !it.as_str().is_some_and(has_placeholder))?;
    Some(Flaw::error(value, format!("has a value for `{field}` that is not {wanted}")))
}

fn unknown_fields<'n>(
    node: &'n Node,
    known: &[&[&'static str]],
    strictness: Strictness,
) -> Vec<Flaw<'n>> {
    let known = || known.iter().copied().flatten().copied();
    let mut flaws: Vec<_> = repeated_keys(node, strictness).collect();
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
            flaws.push(Flaw {
                at: key,
                predicate: format!("has an unknown field `{name}`{hint}"),
                is_fatal: strictness != Strictness::Embedded,
                fix: meant.map(str::to_owned),
            });
        }
    }
    flaws
}

fn repeated_keys(node: &Node, strictness: Strictness) -> impl Iterator<Item = Flaw<'_>> {
    node.repeated_keys().iter().map(move |key| Flaw {
        is_fatal: strictness == Strictness::File,
        ..Flaw::error(key, format!("has `{}` twice", key.as_str().unwrap_or_default()))
    })
}

/// Of a rule, and of its group.
pub(super) fn bad_durations(rule: &Rule, group: Option<&Node>) -> Vec<Finding> {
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
        let finding =
            rule.finding(&INVALID_DURATION, Severity::Error, rule.place(value, 0..0), &predicate);
        Some(Finding { fix: duration::intended(text), scope: holder.span().cloned(), ..finding })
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
