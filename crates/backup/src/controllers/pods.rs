//! What the pods that do a child's work report.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenantry_agent::Report;
use tenantry_controller::Object;
use tenantry_controller::kinds::EVENTS;

use crate::api::fields::{Fields, elapsed};
use crate::api::kinds::PODS;
use crate::api::{Reader, Result, redact};
use crate::drivers::Info;

/// One that succeeded comes first, and then the newest.
pub(super) async fn read(api: Reader<'_>, info: &Info, child: &Object) -> Result<Vec<Object>> {
    let Some(selector) = (info.pods)(child) else { return Ok(Vec::new()) };
    let mut pods = api.list(&PODS, &child.metadata.namespace, &selector).await?;
    pods.sort_by_key(|pod| {
        Reverse((pod.at("/status/phase") == "Succeeded", pod.metadata.creation_timestamp))
    });
    Ok(pods)
}

/// The agent's reports. The first is the one that counts.
pub(super) fn reports<T: DeserializeOwned>(pods: &[Object]) -> Vec<T> {
    pods.iter().flat_map(containers).filter_map(report).collect()
}

/// Why the work is stuck or has failed, as far as a pod shows it.
pub(super) fn problem(pods: &[Object]) -> Option<String> {
    let of_pod = |pod: &Object| {
        let unscheduled =
            pod.condition("PodScheduled").filter(|scheduled| scheduled["status"] == "False");
        containers(pod)
            .find_map(container_problem)
            .or(unscheduled.map(|_| "its pod fits on no node".to_owned()))
    };
    pods.iter().find_map(of_pod).as_deref().map(redact)
}

/// Why a batch Job's pod was not admitted, as by a quota. Only an Event says so.
pub(super) async fn refusal(api: Reader<'_>, job: &Object, now: Timestamp) -> Option<String> {
    if elapsed(job.metadata.creation_timestamp?, now).as_secs() < 2 {
        return None;
    }
    let refused = |event: Object| {
        let is_it = event.at("/involvedObject/uid") == &*job.metadata.uid
            && event.at("/reason") == "FailedCreate";
        event.text("/message").filter(|_| is_it).map(redact)
    };
    api.list_some(&EVENTS, &job.metadata.namespace, "", refused).await.ok()?.pop()
}

fn container_problem(container: &Value) -> Option<String> {
    if let Some(Report::Failed(cause)) = report(container) {
        return Some(format!("the agent says: {cause}"));
    }
    let name = container.text("/name")?;
    let is_unusual = |reason: &&str| !["ContainerCreating", "PodInitializing"].contains(reason);
    if let Some(reason) = container.text("/state/waiting/reason").filter(is_unusual) {
        return Some(format!("the container {name} cannot start: {reason}"));
    }
    let code = container.at("/state/terminated/exitCode").as_i64().filter(|&code| code != 0)?;
    let reason = container.text("/state/terminated/reason").unwrap_or("Error");
    Some(format!("the container {name} exited with {code} ({reason})"))
}

fn containers(pod: &Object) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

fn report<T: DeserializeOwned>(container: &Value) -> Option<T> {
    serde_json::from_str(container.text("/state/terminated/message")?).ok()
}
