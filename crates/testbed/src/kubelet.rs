//! Stands in for the kubelet and the Job controller where there is no node.

use std::path::Path;
use std::process::ExitStatus;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::json::{items, name_of, text};
use crate::objects::{self, merged};
use crate::{Api, Process};

/// Runs the command of a Job's first container in `folder`, with its variables, and stores the pod
/// that would be left. The command finds the binary as `$TENANTRY`, and the file `report` is its
/// termination message. Returns whether it succeeded.
pub fn run_pod(api: &Api, job: &Value, tenantry: &Path, folder: &Path) -> anyhow::Result<bool> {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    let namespace = text(&job["metadata"]["namespace"]);
    let mut line = items(&container["command"]).map(text);
    let mut command = Process::command(line.next().context("no command")?, folder);
    command.args(line).env("TENANTRY", tenantry);
    for variable in items(&container["env"]) {
        let from = &variable["valueFrom"]["secretKeyRef"];
        let secret = format!("{namespace}/{}", text(&from["name"]));
        let value = match variable["value"].as_str() {
            Some(value) => value.to_owned(),
            None => api.secret_value(&secret, text(&from["key"]))?,
        };
        command.env(text(&variable["name"]), value);
    }
    std::fs::write(folder.join("report"), "")?;
    let status = command.output()?.status;

    store_pod(api, job, status, &std::fs::read_to_string(folder.join("report"))?)?;
    Ok(status.success())
}

/// Stores the pod of a Job whose first container has ended so, with this termination message.
pub fn store_pod(api: &Api, job: &Value, status: ExitStatus, message: &str) -> anyhow::Result<()> {
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    let namespace = text(&job["metadata"]["namespace"]);
    let ended = json!({"exitCode": status.code(), "message": message});
    let state = json!({"name": container["name"], "state": {"terminated": ended}, "image": "", "imageID": "", "ready": false, "restartCount": 0});
    let phase = if status.success() { "Succeeded" } else { "Failed" };
    let pod =
        objects::new("v1", "Pod", &format!("{namespace}/pod-{}", text(&job["metadata"]["uid"])));
    let pod = merged(pod, &job["spec"]["template"]);
    api.create(&merged(pod, &json!({"status": {"phase": phase, "containerStatuses": [state]}})))
        .map(drop)
}

pub fn end_job(api: &Api, job: &Value, has_succeeded: bool) -> anyhow::Result<()> {
    let now = format!("{:.0}", Timestamp::now());
    let (types, reason) = if has_succeeded {
        (["SuccessCriteriaMet", "Complete"], "CompletionsReached")
    } else {
        (["FailureTarget", "Failed"], "BackoffLimitExceeded")
    };
    let conditions = types.map(|kind| json!({"type": kind, "status": "True", "reason": reason}));
    let status = json!({"startTime": now, "completionTime": has_succeeded.then_some(&now), "conditions": conditions});
    api.set_status("Job.batch", &name_of(job), &status).map(drop)
}

/// Gives a pod of [`objects::ready_pod`] the status of one that succeeded at this second.
pub fn finish_pod(api: &Api, pod: &str, at: i64) -> anyhow::Result<()> {
    let state = json!({"terminated": {"exitCode": 0, "finishedAt": Timestamp::from_second(at)?}});
    let container = json!({"name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    api.set_status("Pod", pod, &json!({"phase": "Succeeded", "containerStatuses": [container]}))
        .map(drop)
}
