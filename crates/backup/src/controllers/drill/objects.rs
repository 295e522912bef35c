//! A drill's namespace and what is in it. Nothing here comes from the tenant but the image.

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tenantry_agent::variables;
use tenantry_controller::kinds::{DRILL_OF, DRILL_PREFIX, MANAGED_BY};
use tenantry_controller::{Key, Object, Write, names};
use tenantry_gateway::keys::TenantKey;

use super::plan::Drill;
use crate::api::fields::without_nulls;
use crate::api::kinds::{self, BATCH_JOBS, Kind, SECRETS};
use crate::api::template::expansion::escape;
use crate::api::writes::create;

/// The name of the policy, the Secret, the Job and its container.
const NAME: &str = "drill";
/// As a label, a hash of the Backup's namespace and name. As an annotation, its name.
const BACKUP: &str = "tenantry.io/drill-backup";

static POLICIES: Kind =
    Kind::new(|| kinds::kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"));

pub(super) fn namespace_name(backup: &Object, request: &str) -> String {
    format!("{DRILL_PREFIX}{}", names::hash(&format!("{} {request}", backup.metadata.uid)))
}

pub(super) fn selector(backup: &Key) -> String {
    format!("{BACKUP}={}", names::hash(&backup.to_string()))
}

/// The Backup that a namespace was made for. Labels alone do not make a namespace a drill's.
pub(crate) fn backup_of(namespace: &Object) -> Option<Key> {
    let metadata =
        Some(&namespace.metadata).filter(|metadata| metadata.name.starts_with(DRILL_PREFIX))?;
    Some(Key::new(metadata.labels.get(DRILL_OF)?, metadata.annotation(BACKUP)?))
}

pub(super) fn namespace(backup: &Key) -> Value {
    let labels = json!({
        MANAGED_BY.0: MANAGED_BY.1,
        DRILL_OF: backup.namespace,
        BACKUP: names::hash(&backup.to_string()),
        "pod-security.kubernetes.io/enforce": "restricted",
    });
    json!({"metadata": {"labels": labels, "annotations": {BACKUP: backup.name}}})
}

/// In the order in which they must be created.
pub(super) fn contents(namespace: &str, drill: &Drill, key: &TenantKey) -> [Write; 3] {
    let policy = json!({"spec": {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "egress": [drill.gateway.egress],
    }});
    let secret = json!({"immutable": true, "stringData": {
        variables::ACCESS_KEY: key.access_key,
        variables::SECRET_KEY: key.secret_key.expose_secret(),
        variables::AGE_IDENTITY: drill.object_key.as_ref().map(ExposeSecret::expose_secret),
    }});
    let job = json!({"spec": {
        "backoffLimit": 0,
        "activeDeadlineSeconds": drill.timeout.as_secs().max(1),
        "template": {"spec": pod(drill)},
    }});
    [(&POLICIES, policy), (&SECRETS, secret), (&BATCH_JOBS, job)].map(|(kind, mut body)| {
        body["metadata"] = json!({"labels": {MANAGED_BY.0: MANAGED_BY.1}});
        create(kind, &Key::new(namespace, NAME), &without_nulls(&body), "for a drill")
    })
}

fn pod(drill: &Drill) -> Value {
    let restricted = json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    let resources =
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": drill.memory}});
    let own = [("HOME", "/tmp"), ("SSL_CERT_FILE", "/agent/ca-certificates.crt")];
    let env = (drill.variables.iter().map(|(name, value)| (*name, value.as_str())).chain(own))
        .map(|(name, value)| json!({"name": name, "value": escape(value)}));
    json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "hostAliases": drill.gateway.host_aliases,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": [{
            "name": "install",
            "image": drill.agent_image,
            "command": [tenantry_agent::PROGRAM, "agent", "install", "/agent"],
            "resources": resources,
            "securityContext": restricted,
            "volumeMounts": [{"name": "agent", "mountPath": "/agent"}],
        }],
        "containers": [{
            "name": NAME,
            "image": drill.image,
            "command": ["/agent/tenantry", "agent", "drill"],
            "args": drill.arguments.iter().map(|argument| escape(argument)).collect::<Vec<_>>(),
            "env": env.collect::<Vec<_>>(),
            "envFrom": [{"secretRef": {"name": NAME}}],
            "workingDir": "/tmp",
            "resources": resources,
            "securityContext": restricted,
            "volumeMounts": [
                {"name": "agent", "mountPath": "/agent", "readOnly": true},
                {"name": "agent", "mountPath": "/etc/passwd", "subPath": "passwd", "readOnly": true},
                {"name": "data", "mountPath": "/tmp"},
            ],
        }],
        "volumes": [{"name": "agent", "emptyDir": {}}, {"name": "data", "emptyDir": {}}],
    })
}
