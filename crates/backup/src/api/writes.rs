//! Builds writes. Only the controllers and the command line send them.

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Action, Key, Object, Write};

use super::fields::manifest;

/// `body` is the object without its kind, name and namespace.
pub(crate) fn create(kind: &'static ApiResource, key: &Key, body: &Value, summary: &str) -> Write {
    write(kind, key.clone(), Action::Create(manifest(kind, key, body)), summary)
}

/// A merge patch that fails if the object has changed since it was read.
pub(crate) fn patch(
    kind: &'static ApiResource,
    object: &Object,
    body: Value,
    summary: &str,
) -> Write {
    write(kind, object.metadata.key(), Action::Merge(versioned(object, body)), summary)
}

/// A merge patch of whatever version the object has.
pub(crate) fn patch_latest(
    kind: &'static ApiResource,
    key: Key,
    body: Value,
    summary: &str,
) -> Write {
    write(kind, key, Action::Merge(body), summary)
}

pub(crate) fn set_status(
    kind: &'static ApiResource,
    object: &Object,
    status: &Value,
    summary: &str,
) -> Write {
    let body = versioned(object, json!({"status": status}));
    write(kind, object.metadata.key(), Action::MergeStatus(body), summary)
}

pub(crate) fn delete(kind: &'static ApiResource, object: &Object, summary: &str) -> Write {
    let metadata = &object.metadata;
    let (uid, resource_version) = (metadata.uid.clone(), metadata.resource_version.clone());
    write(kind, metadata.key(), Action::Delete { uid, resource_version }, summary)
}

fn versioned(object: &Object, mut body: Value) -> Value {
    body["metadata"]["resourceVersion"] = object.metadata.resource_version.clone().into();
    body
}

fn write(resource: &'static ApiResource, key: Key, action: Action, summary: &str) -> Write {
    Write { resource, key, action, summary: summary.to_owned() }
}
