//! The rules that a server has loaded: from its API, and as rule files again.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_alerts::{Facts, LoadedRule, duration_text};
use tenantry_findings::Engine;
use tenantry_manifests::Input;
use tenantry_net::prometheus::Error;

use super::requests::Requests;

#[derive(Deserialize)]
struct Listing {
    groups: Option<Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    #[serde(default)]
    file: String,
    #[serde(default)]
    interval: f64,
    /// Only vmalert has it.
    #[serde(rename = "type")]
    language: Option<String>,
    rules: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    query: String,
    #[serde(default)]
    duration: f64,
    #[serde(default, alias = "keep_firing_for")]
    keep_firing_for: f64,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    last_error: Option<String>,
    last_evaluation: Option<String>,
}

/// A server need not list rules, but a ruler that was named for it must.
pub(super) async fn fetch(
    server: &Requests,
    is_ruler: bool,
    facts: &mut Facts,
) -> Result<(), Error> {
    let (path, parameters) = ("/api/v1/rules", [("exclude_alerts", "true")]);
    let listing: Option<Listing> = if is_ruler {
        Some(server.get(path, &parameters).await?)
    } else {
        server.get_if_served(path, &parameters).await?
    };
    let mut position = 0;
    for Group { name: group, file, interval, language, rules } in
        listing.and_then(|listing| listing.groups).unwrap_or_default()
    {
        facts.engine = facts.engine.or(language.as_ref().map(|_| Engine::VictoriaMetrics));
        for rule in rules.unwrap_or_default() {
            position += 1;
            facts.loaded_rules.entry(rule.name).or_default().push(LoadedRule {
                file: file.clone(),
                group: group.clone(),
                position,
                language: language.clone().filter(|language| language != "prometheus"),
                interval,
                is_alert: rule.kind == "alerting",
                query: rule.query,
                pending: rule.duration,
                keep_firing: rule.keep_firing_for,
                labels: rule.labels.unwrap_or_default(),
                annotations: rule.annotations.unwrap_or_default(),
                // Go's zero time.
                is_evaluated: rule.last_evaluation.is_some_and(|time| !time.starts_with("0001")),
                error: rule.last_error.filter(|error| !error.is_empty()),
            });
        }
        facts.loaded_groups.insert(group);
    }
    Ok(())
}

pub(super) fn as_input(facts: &Facts, is_known: impl Fn(&str, &str) -> bool) -> Input {
    let rules = facts
        .loaded_rules
        .iter()
        .flat_map(|(name, rules)| rules.iter().map(move |rule| (name, rule)));
    let mut rules: Vec<_> = rules.filter(|(name, rule)| !is_known(&rule.group, name)).collect();
    rules.sort_by_key(|(_, rule)| (&rule.file, rule.position));
    let mut input = Input::default();
    for in_file in rules.chunk_by(|(_, one), (_, next)| one.file == next.file) {
        let groups = in_file.chunk_by(|(_, one), (_, next)| one.group == next.group).map(|in_group| {
            let first = in_group[0].1;
            let rules: Value = in_group.iter().map(|(name, rule)| fields(name, rule)).collect();
            without_nulls(json!({"name": first.group, "type": first.language, "interval": duration(first.interval), "rules": rules}))
        });
        // Tenants of one ruler may have groups of one name, so each is a document of its own.
        let documents =
            groups.filter_map(|group| serde_saphyr::to_string(&json!({"groups": [group]})).ok());
        input.add_text(
            &format!("loaded from {}", in_file[0].1.file),
            documents.collect::<Vec<_>>().join("---\n"),
        );
    }
    input
}

fn fields(name: &str, rule: &LoadedRule) -> Value {
    let mapping = |pairs: &BTreeMap<String, String>| (!pairs.is_empty()).then(|| json!(pairs));
    without_nulls(json!({
        (if rule.is_alert { "alert" } else { "record" }): name,
        "expr": rule.query,
        "for": duration(rule.pending),
        "keep_firing_for": duration(rule.keep_firing),
        "labels": mapping(&rule.labels),
        "annotations": mapping(&rule.annotations),
    }))
}

fn duration(seconds: f64) -> Option<String> {
    (seconds > 0.0).then(|| duration_text(seconds))
}

fn without_nulls(mut mapping: Value) -> Value {
    if let Some(fields) = mapping.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    mapping
}
