//! The alert rules that are loaded into the cluster.

use std::collections::HashMap;
use std::sync::LazyLock;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tenantry_controller::Object;
use tenantry_findings::Report;
use tenantry_manifests::Input;

use crate::list::{Listed, or_skip, skip};

type Kind = LazyLock<ApiResource>;

pub(crate) static PROMETHEUS_RULES: Kind =
    Kind::new(|| kind("monitoring.coreos.com", "v1", "PrometheusRule"));
pub(crate) static VM_RULES: Kind =
    Kind::new(|| kind("operator.victoriametrics.com", "v1beta1", "VMRule"));

fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub(crate) fn check(
    prometheus: &Listed<Vec<Object>>,
    victoria: &Listed<Vec<Object>>,
    settings: tenantry_alerts::Settings,
    report: &mut Report,
) {
    let prometheus = or_skip(prometheus.as_ref(), "PrometheusRules", report);
    let victoria = or_skip(victoria.as_ref(), "VMRules", report);
    if prometheus.zip(victoria).is_some_and(|(one, other)| one.is_empty() && other.is_empty()) {
        report.coverage.notes.push("There is no PrometheusRule and no VMRule.".to_owned());
    }

    let mut input = Input::default();
    let mut add = |resource: &ApiResource, object: &Object| {
        let name = format!("{} {}", resource.kind, object.metadata.key());
        // As text, the rules can be quoted and underlined.
        let manifest = json!({"kind": resource.kind, "spec": object.fields.get("spec")});
        match serde_saphyr::to_string(&manifest) {
            Ok(text) => input.add_text(&name, text),
            Err(error) => skip(&name, error.to_string(), report),
        }
    };
    let mut originals = HashMap::new();
    for object in prometheus.into_iter().flatten() {
        originals.insert(object.metadata.key(), rules_of(object));
        add(&PROMETHEUS_RULES, object);
    }
    // VictoriaMetrics' operator copies each PrometheusRule. A fault is fixed in the original.
    let is_own =
        |object: &&Object| originals.get(&object.metadata.key()) != Some(&rules_of(object));
    for object in victoria.into_iter().flatten().filter(is_own) {
        add(&VM_RULES, object);
    }
    tenantry_alerts::check(&input, settings, report);
}

/// The name and the expression of each rule.
fn rules_of(object: &Object) -> Vec<[Option<&str>; 3]> {
    fn items<'a>(holder: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        holder[key].as_array().into_iter().flatten()
    }
    let groups = object.fields.get("spec").into_iter().flat_map(|spec| items(spec, "groups"));
    let rules = groups.flat_map(|group| items(group, "rules"));
    rules
        .map(|rule| {
            ["alert", "record", "expr"]
                .map(|key| rule[key].as_str().filter(|text| !text.is_empty()))
        })
        .collect()
}
