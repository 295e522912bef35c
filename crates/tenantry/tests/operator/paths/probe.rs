//! The probe's Jobs. The test stands in for the kubelet; `node.rs` has a real one.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Api, Authority, Operator, Process, Reply, StandIn, sandbox, wait};

use super::{backups, cluster, paths, status, text};
use crate::bed;

fn pod_in(api: &Api, namespace: &str) -> Result<(String, Value)> {
    let pod = wait::for_ok(|| api.list("Pod", namespace)?.pop().context("no pod"))?;
    Ok((format!("{namespace}/{}", text(&pod["metadata"]["name"])), pod))
}

fn set_state(api: &Api, pod: &str, phase: &str, state: &Value) -> Result<()> {
    let container = json!({"name": "probe", "image": "agent", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    api.set_status("Pod", pod, &json!({"phase": phase, "containerStatuses": [container]})).map(drop)
}

/// Runs the pod's command here.
fn run_pod(api: &Api, namespace: &str) -> Result<()> {
    let (name, pod) = pod_in(api, namespace)?;
    let container = &pod["spec"]["containers"][0];
    let items = |field: &str| container[field].as_array().into_iter().flatten();
    let output =
        Process::command(bed::binary(), &sandbox::folder("pod")?)
            .args(items("command").skip(1).map(text))
            .arg("--report=none")
            .envs(items("env").filter_map(|variable| {
                Some((text(&variable["name"]), variable["value"].as_str()?))
            }))
            .output()?;
    let ended =
        json!({"exitCode": output.status.code(), "message": String::from_utf8(output.stdout)?});
    let phase = if output.status.success() { "Succeeded" } else { "Failed" };
    set_state(api, &name, phase, &json!({"terminated": ended}))
}

#[test]
fn a_restricted_pod_reports_and_is_removed_and_one_that_cannot_run_proves_nothing() -> Result<()> {
    let mut plane = cluster()?;
    plane.start_controller_manager()?;
    let (api, authority) = (&plane.api, Authority::new(&[])?);
    let s3 = StandIn::start(Some(&authority), |_| Reply::new(403, ""))?;
    for name in ["a", "b"] {
        let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        api.create(&objects::namespace(name, &restricted))?;
    }
    let pem = [&authority.key, &authority.ca]
        .map(|path| std::fs::read_to_string(path).unwrap_or_default());
    let secret = objects::new("v1", "Secret", "default/ca");
    api.create(&merged(secret, &json!({"stringData": {"ca.crt": pem.concat()}})))?;
    // Loopback is the pod's own, so policy has nothing to say about it.
    let plain = s3.url().replace("https:", "http:");
    let endpoints =
        json!([{"url": plain}, {"url": s3.url(), "ca": {"namespace": "default", "name": "ca"}}]);
    let service = backups(&json!({"namespaces": ["a", "b"]}), &endpoints, false);
    api.apply(&merged(service, &json!({"spec": {"probe": {"protocol": "s3"}}})))?;
    let until_untested = |words: &str| {
        wait::until(words, || {
            let groups = status(api)?["probes"].as_array().cloned().unwrap_or_default();
            Ok(groups.iter().any(|group| {
                group["result"] == "untested" && text(&group["message"]).contains(words)
            }))
        })
    };

    let operator = paths(&plane, &[])?;
    until_untested("no --agent-image")?;
    drop(operator);
    let operator = paths(&plane, &["--agent-image=agent"])?;
    until_untested("forbidden")?;
    drop(operator);

    let account = plane.account_with(
        "probe",
        &[Operator::role("paths")?, Operator::role("probe")?].join("---\n"),
    )?;
    let operator =
        Operator::start(bed::binary(), &account, &["--enable=paths", "--agent-image=agent"])?;
    let (name, pod) = pod_in(api, "b")?;
    assert!(!pod.to_string().contains("PRIVATE KEY"));
    set_state(api, &name, "Pending", &json!({"waiting": {"reason": "ImagePullBackOff"}}))?;
    until_untested("ImagePullBackOff")?;

    run_pod(api, "a")?;
    wait::for_value("PlainHttpToTlsPort", || Ok(status(api)?["probes"][0]["reason"].take()))?;
    let status = status(api)?;
    let partial = &status["probes"][3];
    assert_eq!(
        [&partial["result"], &partial["passed"], &partial["namespaces"]],
        [&json!("partial"), &json!(["tcp", "tls", "http"]), &json!(["a"])]
    );
    assert_eq!(status["conditions"][1]["status"], "Unknown", "{status:#}");
    let labels = ["tenant=\"a\"", "result=\"failed\"", "reason=\"PlainHttpToTlsPort\""];
    assert!(operator.metric("tenantry_paths_probe", &labels)? > 0.0);
    assert!(bed::warning(api, "backups", "ProbeFailed")?.contains("the port speaks TLS"));

    drop(operator);
    wait::until("a's probe is gone", || {
        Ok(api.list("Job", "a")?.is_empty() && api.list("Pod", "a")?.is_empty())
    })?;
    api.delete("SharedService", "backups")?;
    wait::until("b's has gone with its service", || Ok(api.list("Job", "b")?.is_empty()))
}
