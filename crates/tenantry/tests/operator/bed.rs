//! What the tests of every part share.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use tenantry_testbed::{Api, Operator, objects, wait};

pub(crate) fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_tenantry"))
}

/// The CRD of this name that `tenantry crds` prints.
pub(crate) fn own_crd(name: &str) -> Result<Value> {
    let mut crds = objects::from_yaml(&Operator::crds(binary())?)?.into_iter();
    crds.find(|crd| crd["metadata"]["name"] == name).ok_or_else(|| anyhow::anyhow!("no CRD {name}"))
}

/// The CRD of this name in the reference data, as its own project ships it.
pub(crate) fn real_crd(reference: &Path, name: &str) -> Result<Value> {
    let yaml = std::fs::read_to_string(reference.join(format!("crds/{name}.yaml")))?;
    Ok(objects::from_yaml(&yaml)?.remove(0))
}

/// Waits for a Warning Event with this reason on the object `namespace/name`; returns its message.
#[track_caller]
pub(crate) fn warning(api: &Api, object: &str, reason: &str) -> Result<String> {
    let (namespace, name) = object.split_once('/').unwrap_or(("default", object));
    wait::for_ok(|| {
        let events = api.events(namespace, reason)?;
        let is_wanted =
            |event: &&Value| event["involvedObject"]["name"] == name && event["type"] == "Warning";
        let message = events.iter().find(is_wanted).and_then(|event| event["message"].as_str());
        message.map(str::to_owned).ok_or_else(|| anyhow::anyhow!("no {reason} on {object}"))
    })
}

/// Fails unless our CRD of this name differs from the reference's only in prose, and in further columns.
pub(crate) fn assert_same_shape(reference: &Path, name: &str) -> Result<()> {
    let (mut own, real) = (shape(&own_crd(name)?), shape(&real_crd(reference, name)?));
    own.retain(|line| real.contains(line) || !line.contains(".additionalPrinterColumns["));
    let (added, lacking): (Vec<_>, Vec<_>) =
        (own.difference(&real).collect(), real.difference(&own).collect());
    assert!(own.len() > 10 && own == real, "{name} adds {added:#?} and lacks {lacking:#?}");
    Ok(())
}

/// What a CRD's clients depend on, as `path=value` lines: all but its prose.
fn shape(crd: &Value) -> BTreeSet<String> {
    fn walk(value: &Value, path: &str, lines: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                // The API server drops a null where the schema allows none, to the same effect.
                let is_prose =
                    |key: &str| ["description", "title", "nullable", "listKind"].contains(&key);
                if fields.is_empty() && path.ends_with(".status") {
                    lines.push(path.to_owned());
                }
                for (key, field) in
                    fields.iter().filter(|(key, field)| !is_prose(key) || field.is_object())
                {
                    walk(field, &format!("{path}.{key}"), lines);
                }
            }
            Value::Array(items) => {
                for item in items {
                    let name = item["name"].as_str().unwrap_or_default();
                    walk(item, &format!("{path}[{name}]"), lines);
                }
            }
            Value::Number(number) => lines.push(format!("{path}={:?}", number.as_f64())),
            other => lines.push(format!("{path}={other}")),
        }
    }
    let mut lines = Vec::new();
    walk(&crd["spec"], "", &mut lines);
    // Every object has these, whether or not its schema lists them.
    let implied = ["apiVersion", "kind", "metadata"]
        .map(|field| format!("openAPIV3Schema.properties.{field}."));
    lines.retain(|line| !implied.iter().any(|field| line.contains(field)));
    // `x-kubernetes-int-or-string` says the same.
    lines.into_iter().filter(|line| !line.contains(".anyOf[].type=")).collect()
}
