//! The generated clusters.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) const PODS_PER_TENANT: usize = 10;

fn policy(tenant: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": name, "namespace": tenant}, "spec": spec})
}

pub(super) fn pod(tenant: &str, name: &str, app: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": tenant, "labels": {"app": app}},
        "spec": {"containers": [{"name": "c", "image": "x"}]}})
}

/// Tenants that talk among themselves, and one pod of each to a store in the first.
pub(super) fn tenants(count: usize) -> Vec<Value> {
    let pods = |app: &str| json!({"matchLabels": {"app": app}});
    let (neighbours, s3) = (json!([{"podSelector": {}}]), json!([{"port": 8333}]));
    let store = json!([{"namespaceSelector": {"matchLabels": {"tenant": "t0"}}, "podSelector": pods("p0")}]);
    let anyone = json!([{"namespaceSelector": {}}]);
    let policies = [
        (
            "isolate",
            json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": neighbours}], "egress": [{"to": neighbours}]}),
        ),
        (
            "to-store",
            json!({"podSelector": pods("p1"), "policyTypes": ["Egress"],
            "egress": [{"to": store, "ports": s3}]}),
        ),
        (
            "store",
            json!({"podSelector": pods("p0"), "policyTypes": ["Ingress"],
            "ingress": [{"from": anyone, "ports": s3}]}),
        ),
    ];
    let mut objects = Vec::new();
    for tenant in (0..count).map(|number| format!("t{number}")) {
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": tenant, "labels": {"tenant": tenant}}}));
        objects.extend(
            (0..PODS_PER_TENANT)
                .map(|number| format!("p{number}"))
                .map(|app| pod(&tenant, &app, &app)),
        );
        objects.extend(policies.iter().map(|(name, spec)| policy(&tenant, name, spec)));
    }
    objects
}

/// One tenant, whose pods may reach every address but so many ranges, of which no two touch.
pub(super) fn with_blocklist(ranges: u32) -> Vec<Value> {
    let except: Vec<_> = (0..ranges)
        .map(|number| format!("{}/24", std::net::Ipv4Addr::from_bits((11 << 24) + (number << 9))))
        .collect();
    let spec = json!({"podSelector": {}, "policyTypes": ["Egress"],
        "egress": [{"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": except}}]}]});
    [tenants(1), vec![policy("t0", "blocklist", &spec)]].concat()
}

/// Returns a new folder that holds them.
pub(super) fn write(scratch: &Path, name: &str, objects: &[Value]) -> anyhow::Result<PathBuf> {
    let mut text = String::new();
    objects.iter().try_for_each(|object| writeln!(text, "---\n{object}"))?;
    let folder = scratch.join(name);
    fs::create_dir(&folder)?;
    fs::write(folder.join("cluster.yaml"), text)?;
    Ok(folder)
}
