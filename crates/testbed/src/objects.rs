//! Kubernetes objects as JSON values. Each is named `namespace/name`, or `name`.

use serde_json::{Value, json};

/// Stands in for COSI's CRD. It has no schema, so it also stores claims that do not decode.
pub const BUCKET_CLAIM_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bucketclaims.objectstorage.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, a stand-in'}
spec:
  group: objectstorage.k8s.io
  names: {kind: BucketClaim, plural: bucketclaims}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// The documents of a YAML text that are not empty.
pub fn from_yaml(yaml: &str) -> anyhow::Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

pub fn new(api_version: &str, kind: &str, object: &str) -> Value {
    let metadata = match object.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": object}),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

/// The object with a JSON merge patch applied.
pub fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// A CRD that takes any fields.
pub fn stand_in_crd(api_version: &str, kind: &str, plural: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced",
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    let crd =
        new("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"));
    merged(crd, &json!({"spec": spec}))
}

pub fn namespace(name: &str, labels: &Value) -> Value {
    merged(new("v1", "Namespace", name), &json!({"metadata": {"labels": labels}}))
}

/// Selects the label `app: <app>`, which the objects below have.
pub fn monitor(object: &str, app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "kind": app, "type": "server"});
    merged(new("cozystack.io/v1alpha1", "WorkloadMonitor", object), &json!({"spec": spec}))
}

/// A pod that waits for a node.
pub fn pending_pod(object: &str, app: &str, requests: &Value) -> Value {
    let container = json!({"name": "app", "image": "app", "resources": {"requests": requests}});
    of_app(new("v1", "Pod", object), app, &json!({"containers": [container]}), &Value::Null)
}

pub fn ready_pod(object: &str, app: &str, requests: &Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(
        pending_pod(object, app, requests),
        &json!({"spec": {"nodeName": "node"}, "status": status}),
    )
}

pub fn bound_volume(object: &str, app: &str, class: Option<&str>, size: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": size}},
    });
    let status = json!({"phase": "Bound", "capacity": {"storage": size}});
    of_app(new("v1", "PersistentVolumeClaim", object), app, &spec, &status)
}

pub fn load_balancer(object: &str, app: &str, addresses: &[&str]) -> Value {
    let ingress: Vec<_> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    of_app(new("v1", "Service", object), app, &spec, &json!({"loadBalancer": {"ingress": ingress}}))
}

pub fn bucket_claim(object: &str, app: &str, bucket: &str) -> Value {
    let spec = json!({"bucketClassName": "s3", "protocols": ["s3"]});
    let status = json!({"bucketName": bucket, "bucketReady": true});
    of_app(new("objectstorage.k8s.io/v1alpha1", "BucketClaim", object), app, &spec, &status)
}

fn of_app(object: Value, app: &str, spec: &Value, status: &Value) -> Value {
    merged(object, &json!({"metadata": {"labels": {"app": app}}, "spec": spec, "status": status}))
}
