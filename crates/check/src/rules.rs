//! The alert rules that are loaded into the cluster.

use std::collections::HashMap;
use std::sync::LazyLock;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tenantry_alerts::{Deployment, Source};
use tenantry_controller::{Object, Subject};
use tenantry_findings::Report;
use tenantry_manifests::Input;

use crate::list::{Listed, or_skip, skip};
use crate::server::Server;

type Kind = LazyLock<ApiResource>;

pub(crate) static PROMETHEUS_RULES: Kind =
    Kind::new(|| kind("monitoring.coreos.com", "v1", "PrometheusRule"));
pub(crate) static VM_RULES: Kind =
    Kind::new(|| kind("operator.victoriametrics.com", "v1beta1", "VMRule"));

fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// A PrometheusRule or a VMRule.
pub(crate) struct RuleObject {
    pub subject: Subject,
    pub spec: Value,
}

impl RuleObject {
    pub(crate) fn new(resource: &'static ApiResource, mut object: Object) -> Self {
        let subject = Subject { resource, key: object.metadata.key(), uid: object.metadata.uid };
        Self { subject, spec: object.fields.remove("spec").unwrap_or_default() }
    }

    /// What a finding has in place of a file.
    pub(crate) fn name(&self) -> String {
        format!("{} {}", self.subject.resource.kind, self.subject.key)
    }

    /// Each rule's group, name and expression.
    pub(crate) fn rules(&self) -> impl Iterator<Item = [&str; 3]> {
        fn items<'a>(holder: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
            holder[key].as_array().into_iter().flatten()
        }
        fn text(value: &Value) -> Option<&str> {
            value.as_str().filter(|text| !text.is_empty())
        }
        items(&self.spec, "groups").flat_map(|group| {
            items(group, "rules").map(|rule| {
                [
                    text(&group["name"]),
                    text(&rule["alert"]).or(text(&rule["record"])),
                    text(&rule["expr"]),
                ]
                .map(Option::unwrap_or_default)
            })
        })
    }
}

pub(crate) fn check(
    prometheus: &Listed<Vec<RuleObject>>,
    victoria: &Listed<Vec<RuleObject>>,
    settings: &tenantry_alerts::Settings,
    server: Option<&mut Server>,
    report: &mut Report,
) {
    let prometheus = or_skip(prometheus.as_ref(), "PrometheusRules", report);
    let victoria = or_skip(victoria.as_ref(), "VMRules", report);
    if prometheus.zip(victoria).is_some_and(|(one, other)| one.is_empty() && other.is_empty()) {
        report.coverage.notes.push("There is no PrometheusRule and no VMRule.".to_owned());
    }
    let mut input = Input::default();
    add_objects(
        &prometheus.into_iter().chain(victoria).flatten().collect::<Vec<_>>(),
        &mut input,
        report,
    );
    let settings =
        tenantry_alerts::Settings { deployment: Deployment::Deployed, ..settings.clone() };
    check_input(&input, &settings, server, report);
}

/// Adds the findings in an input's rules to a report.
pub(crate) fn check_input(
    input: &Input,
    settings: &tenantry_alerts::Settings,
    server: Option<&mut Server>,
    report: &mut Report,
) {
    tenantry_alerts::check(input, settings, server.map(|server| server as &mut dyn Source), report);
}

/// What is found in the rules that a server has loaded.
pub fn check_loaded(server: &mut Server, settings: &tenantry_alerts::Settings) -> Report {
    let mut report = Report::default();
    if let Some(why) = &server.facts().rules_error {
        skip("the loaded rules", why.clone(), &mut report);
    }
    check_input(&server.loaded_rules(|_, _| false), settings, Some(server), &mut report);
    report
}

/// Adds the objects as text, in which their rules can be quoted and underlined.
pub(crate) fn add_objects(objects: &[&RuleObject], input: &mut Input, report: &mut Report) {
    let is_vmrule = |object: &RuleObject| object.subject.resource.kind == VM_RULES.kind;
    let originals: HashMap<_, _> = objects
        .iter()
        .filter(|object| !is_vmrule(object))
        .map(|object| (&object.subject.key, object))
        .collect();
    for object in objects {
        // VictoriaMetrics' operator copies each PrometheusRule. A fault is fixed in the original.
        let original = originals.get(&object.subject.key).filter(|_| is_vmrule(object));
        if original.is_some_and(|original| original.rules().eq(object.rules())) {
            continue;
        }
        match serde_saphyr::to_string(
            &json!({"kind": object.subject.resource.kind, "spec": object.spec}),
        ) {
            Ok(text) => input.add_text(&object.name(), text),
            Err(error) => skip(&object.name(), error.to_string(), report),
        }
    }
}
