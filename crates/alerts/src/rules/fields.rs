//! The fields of groups and rules that Prometheus and its relatives know.

use tenantry_manifests::Node;

use crate::template::needs_vmalert;

pub(crate) const RULE: &[&str] =
    &["alert", "record", "expr", "for", "keep_firing_for", "labels", "annotations"];
pub(crate) const GROUP: &[&str] = &["name", "rules", "interval", "limit", "labels", "query_offset"];
pub(crate) const VMALERT_RULE: &[&str] = &["debug", "update_entries_limit"];
pub(crate) const VMALERT_GROUP: &[&str] = &[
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
pub(crate) const OTHER_GROUP: &[&str] = &[
    "partial_response_strategy",
    "source_tenants",
    "evaluation_delay",
    "align_evaluation_time_on_interval",
    "remote_write",
];

pub(crate) fn shows_vmalert(rule: &Node, group: Option<&Node>) -> bool {
    let has_any =
        |node: &Node, fields: &[&str]| fields.iter().any(|field| node.entry(field).is_some());
    let annotations = rule.get("annotations").map_or(&[][..], Node::entries);
    has_any(rule, VMALERT_RULE)
        || annotations.iter().any(|(_, text)| text.as_str().is_some_and(needs_vmalert))
        || group.is_some_and(|group| has_any(group, VMALERT_GROUP))
        || rule.get("expr").and_then(Node::as_str).is_some_and(|expr| expr.contains("vmrange"))
}
