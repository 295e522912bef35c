//! Reading and building other projects' objects, of which only a few fields matter.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::{Map, Value, json};
use tenantry_controller::{Key, Metadata, Object};

pub(crate) trait Fields {
    /// What is at a JSON pointer; null if nothing is.
    fn at(&self, pointer: &str) -> &Value;

    /// A string that is there and not empty.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer).as_str().filter(|text| !text.is_empty())
    }

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer)?.parse().ok()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == name)
    }

    /// A condition whose status is `True`.
    fn true_condition(&self, name: &str) -> Option<&Value> {
        self.condition(name).filter(|condition| condition["status"] == "True")
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

impl Fields for Object {
    fn at(&self, pointer: &str) -> &Value {
        let path = pointer.trim_start_matches('/');
        let (field, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        self.fields.get(field).map_or(&Value::Null, |value| value.at(rest))
    }
}

/// An object as JSON, with the metadata that a template may need.
pub(crate) fn to_json(object: &Object) -> Value {
    let metadata = &object.metadata;
    let mut json = Value::Object(object.fields.clone());
    json["metadata"] = json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
        "generation": metadata.generation,
        "creationTimestamp": metadata.creation_timestamp,
        "labels": labels(object),
        "annotations": metadata.annotations,
    });
    json
}

pub(crate) fn labels(object: &Object) -> Map<String, Value> {
    object.metadata.labels.iter().map(|(key, value)| (key.to_owned(), value.into())).collect()
}

pub(crate) fn manifest(kind: &ApiResource, key: &Key, rest: &Value) -> Value {
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    merged(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}), rest)
}

/// An `ownerReferences` list. It does not block the owner's deletion, which would take a further permission.
pub(crate) fn owner(kind: &ApiResource, owner: &Metadata) -> Value {
    json!([{
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": owner.name,
        "uid": owner.uid,
        "controller": true,
    }])
}

/// The value with a JSON merge patch applied, so a null leaves a field out.
pub(crate) fn merged(mut value: Value, patch: &Value) -> Value {
    json_patch::merge(&mut value, patch);
    value
}

pub(crate) fn without_nulls(value: &Value) -> Value {
    merged(json!({}), value)
}

/// How long ago that was; zero if it is still to come.
pub(crate) fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

/// The merge patch that makes `to` of `from`, dropping what `to` lacks.
pub(crate) fn replacing(from: &Value, to: &Value) -> Value {
    let (Some(from), Some(to)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let old = |key| from.get(key).unwrap_or(&Value::Null);
    let dropped = from.keys().map(|key| (key.clone(), Value::Null));
    dropped.chain(to.iter().map(|(key, new)| (key.clone(), replacing(old(key), new)))).collect()
}

/// Whether any string in it holds this text.
pub(crate) fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(own) => own.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_leaves_nothing_of_the_old_value() {
        let from = json!({"a": {"old": 1, "kept": 2}, "gone": [1]});
        let to = json!({"a": {"kept": 3, "new": {"deep": 4}}});
        assert_eq!(merged(from.clone(), &replacing(&from, &to)), to);
    }
}
