//! Values that were written for the release's chart.

use std::fs;

use anyhow::Result;
use serde_json::Value;
use tenantry_testbed::chart::helm;
use tenantry_testbed::json::{name_of, text};
use tenantry_testbed::objects;

use crate::{Facts, ensure_kept, leaves, released};

/// An upgrade that renamed one of these would delete it. Roles and the like may come and go.
const LASTING_KINDS: [&str; 6] = [
    "CronJob",
    "Deployment",
    "PersistentVolumeClaim",
    "PrometheusRule",
    "ServiceMonitor",
    "SharedService",
];

#[test]
fn values_are_accepted_and_take_effect() -> Result<()> {
    let mut facts = Facts::new();
    for set in ["default", "all", "volume", "claim"] {
        let yaml = fs::read_to_string(released(&format!("input/values-{set}.yaml")))?;
        let values = objects::from_yaml(&yaml)?.remove(0);
        let made = objects::from_yaml(&helm(None, "template tenantry CHART", &values)?)?;
        for object in made.iter().filter(|object| LASTING_KINDS.contains(&text(&object["kind"]))) {
            let name = format!("{set} makes {} {}", text(&object["kind"]), name_of(object));
            // A Deployment's selector cannot be changed in place.
            if object["kind"] == "Deployment" {
                facts.insert(format!("{name} selecting {}", object["spec"]["selector"]));
            }
            facts.insert(name);
        }
        let made = Value::from(made).to_string();
        for (path, value) in leaves("", &values) {
            let is_marker = value.as_str().is_some_and(|value| value.contains("kept"));
            if is_marker && made.contains(value.to_string().trim_matches('"')) {
                facts.insert(format!("{set} uses {path}"));
            }
        }
    }
    ensure_kept("chart", &facts)
}
