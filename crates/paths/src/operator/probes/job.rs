//! The probe's Job, and what its pod says. Kubernetes ends it and removes it, so none outlives an
//! operator that was killed.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_agent::probe::{Finding, Request, Target};
use tenantry_agent::{PROGRAM, variables};
pub(super) use tenantry_controller::kinds::PROBE_DEADLINE as DEADLINE;
use tenantry_controller::kinds::PROBE_OF;
use tenantry_controller::{Action, Key, Object, Subject, Write, Writer};
use tenantry_net::with_causes;

use crate::api::{Endpoint, Probe};
use crate::ca::CaError;
use crate::ownership::owned;

/// Long enough for a watch that was lost to see the pod after all.
const TTL_AFTER_FINISHED: Duration = Duration::from_secs(10);
const CONTAINER: &str = "probe";
/// Reasons for which a container waits that the deadline would not outlast.
const FATAL_WAIT_REASONS: [&str; 4] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

static JOBS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<Job>(&()));

/// A probe that is due.
#[derive(Debug)]
pub(in crate::operator) struct Start {
    pub job: Key,
    pub owner: Subject,
    pub probe: Probe,
    pub endpoints: Vec<Arc<Endpoint>>,
}

impl Start {
    /// The error is for administrators.
    pub(in crate::operator) async fn send(
        &self,
        image: &str,
        writer: &Writer,
    ) -> Result<(), String> {
        let mut targets = Vec::new();
        for endpoint in &self.endpoints {
            let read =
                futures::future::OptionFuture::from(endpoint.ca.as_ref().map(|ca| ca.read(writer)));
            let ca = match read.await.transpose() {
                Ok(ca) => ca,
                Err(error @ CaError::Api(_)) => return Err(with_causes(&error)),
                // No client gets that CA either, and the probe shows what becomes of them.
                Err(error) => {
                    tracing::warn!(endpoint = endpoint.url, "{error}");
                    None
                }
            };
            targets.push(Target { url: endpoint.url.clone(), ca });
        }
        let action = Action::Create(self.manifest(image, targets));
        let summary = format!("probes SharedService {}", self.owner.key.name);
        let write = Write { resource: &JOBS, key: self.job.clone(), action, summary };
        writer.send(&write).await.map_err(|error| format!("the Job cannot be created: {error}"))
    }

    fn manifest(&self, image: &str, targets: Vec<Target>) -> Value {
        let Key { namespace, name } = &self.job;
        // No application's name starts with a dot, so this is in no application's folder.
        let key = format!("{namespace}/.probe-{}", self.owner.key.name);
        let request = json!(Request { protocol: self.probe.protocol, targets, key });
        // The kubelet would expand `$(NAME)`.
        let request = request.to_string().replace('$', "$$");
        let mut environment = vec![json!({"name": variables::PROBE, "value": request})];
        if let Some(secret) = self.probe.secret() {
            let keys = [
                (variables::ACCESS_KEY, variables::ACCESS_KEY),
                (variables::SECRET_KEY, variables::SECRET_KEY),
                (variables::BUCKET, "bucketName"),
                (variables::REGION, "region"),
                (variables::KEY_ENDPOINT, tenantry_agent::probe::KEY_ENDPOINT),
            ];
            environment.extend(keys.map(|(variable, key)| {
                let source = json!({"name": secret, "key": key, "optional": true});
                json!({"name": variable, "valueFrom": {"secretKeyRef": source}})
            }));
        }
        let container = json!({
            "name": CONTAINER,
            "image": image,
            "command": [PROGRAM, "agent", "probe"],
            "env": environment,
            // A namespace with a quota takes no pod without these. Tenants pay for requests.
            "resources": {
                "requests": {"cpu": "0", "memory": "0"},
                "limits": {"cpu": "250m", "memory": "64Mi"},
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        });
        let pod = json!({
            "restartPolicy": "Never",
            "activeDeadlineSeconds": DEADLINE.as_secs(),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "runAsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        });
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": DEADLINE.as_secs(),
                "ttlSecondsAfterFinished": TTL_AFTER_FINISHED.as_secs(),
                "template": {"metadata": {"labels": {PROBE_OF: name}}, "spec": pod},
            },
        });
        owned(job, &self.owner)
    }
}

/// If this is a probe's pod that has no more to tell: its Job, and its findings or why it has none.
pub(in crate::operator) fn report_of(pod: &Object) -> Option<(Key, Result<Vec<Finding>, String>)> {
    let job = Key::new(Arc::clone(&pod.metadata.namespace), pod.metadata.labels.get(PROBE_OF)?);
    let containers = pod.fields.get("status")?["containerStatuses"].as_array()?;
    let state = &containers.iter().find(|container| container["name"] == CONTAINER)?["state"];
    if let Some(reason) =
        state["waiting"]["reason"].as_str().filter(|reason| FATAL_WAIT_REASONS.contains(reason))
    {
        return Some((job, Err(format!("the pod cannot start: {reason}"))));
    }
    let ended = state.get("terminated")?;
    let findings = serde_json::from_str(ended["message"].as_str().unwrap_or_default());
    let no_report = |_| format!("the pod ended with exit code {} and no report", ended["exitCode"]);
    Some((job, findings.map_err(no_report)))
}
