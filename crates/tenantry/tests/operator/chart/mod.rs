//! charts/tenantry, with real Helm.

mod alerts;
mod dashboard;
mod gateway;
mod install;
mod render;
mod tenants;

use anyhow::Result;
use serde_json::Value;
use tenantry_testbed::chart::{NAMESPACE, helm};
use tenantry_testbed::objects;

/// What the release `tenantry` would hold.
fn render(values: &Value) -> Result<Vec<Value>> {
    objects::from_yaml(&helm(None, "template tenantry CHART", values)?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// Values that switch on all that can be on at once.
fn everything() -> Value {
    serde_json::json!({
        "replicaCount": 2,
        "meter": {
            "seaweedfsMetricsEndpoint": "https://127.0.0.1:1/prometheus",
            "seaweedfsMetricsSecret": {"name": "mimir", "tokenKey": "token", "caKey": "ca.crt", "headersKey": "headers"},
            "seaweedfsMetricsMatcher": r#"job="s3""#,
        },
        "ledger": {"postgres": {"secretName": "ledger"}, "prices": {"currency": "EUR"}},
        "paths": {"enabled": true, "clusterDomain": "cozy.local"},
        "backup": {"enabled": true, "extraRules": [{"apiGroups": ["example.org"], "resources": ["queues"], "verbs": ["get"]}]},
        "backupStorage": {
            "endpoint": "https://seaweedfs-s3.tenant-root.svc.cozy.local:8333",
            "endpointCASecretName": "seaweedfs-ca",
            "fallbackEndpoints": [{"url": "https://s3.example.org", "namespace": "tenant-root"}],
            "systemNamespaces": ["cozy-velero", "cozy-system"],
            "open": true,
        },
        "gateway": {"plainHTTP": true, "ingress": {"host": "backups.example.org", "className": "tenant-root"}},
        "alerts": {
            "enabled": true,
            "prometheus": "https://127.0.0.1:1/prometheus",
            "ruler": "https://127.0.0.1:1/vmalert",
            "prometheusSecret": {"name": "mimir", "tokenKey": "token", "caKey": "ca.crt", "headersKey": "headers"},
            "ruleSelector": "release in (monitoring)",
        },
        "api": {"enabled": true, "tlsSecretName": "api-tls"},
        "dashboard": {"enabled": true},
        "grafana": {"enabled": true},
        "grafanaToken": {"enabled": true, "url": "http://127.0.0.1:1", "account": "reports: #1"},
        "serviceMonitor": {"enabled": true, "labels": {"release": "monitoring"}},
        "prometheusRule": {"enabled": true, "labels": {"release": "monitoring"}},
        "podLabels": {"team": "platform"},
        "tolerations": [{"operator": "Exists"}],
    })
}
