//! What the pods that do a child's work have to say.

use std::rc::Rc;

use serde_json::Value;
use tenantry_agent::Report;
use tenantry_controller::Object;

use crate::drivers::Driver;
use crate::fields::Fields;
use crate::kinds::PODS;
use crate::pass::{Flow, Pass};
use crate::reason::quoted;

/// The one that succeeded first, then the newest.
fn pods(pass: &Pass<'_>, driver: &dyn Driver, child: &Object) -> Flow<Vec<Rc<Object>>> {
    let Some(selector) = driver.pods(child) else { return Ok(Vec::new()) };
    let mut pods = pass.list(&PODS, &child.metadata.namespace, &selector)?;
    pods.sort_by_key(|it| {
        std::cmp::Reverse((it.at("/status/phase") == "Succeeded", it.metadata.creation_timestamp))
    });
    Ok(pods)
}

fn containers(pod: &Object) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

fn report(container: &Value) -> Option<Report> {
    serde_json::from_str(container.text("/state/terminated/message")?).ok()
}

/// What the agent said, the word that counts first.
pub(crate) fn reports(pass: &Pass<'_>, driver: &dyn Driver, child: &Object) -> Flow<Vec<Report>> {
    Ok(pods(pass, driver, child)?
        .iter()
        .flat_map(|pod| containers(pod))
        .filter_map(report)
        .collect())
}

/// Why the work is stuck or has failed, as far as a pod shows it.
pub(super) fn trouble(
    pass: &Pass<'_>,
    driver: &dyn Driver,
    child: &Object,
) -> Flow<Option<String>> {
    let of_container = |container: &Value| {
        if let Some(Report::Failed(cause)) = report(container) {
            return Some(format!("the agent says: {cause}"));
        }
        let name = container.text("/name")?;
        let is_ordinary = |reason: &&str| ["ContainerCreating", "PodInitializing"].contains(reason);
        if let Some(reason) = container.text("/state/waiting/reason").filter(|it| !is_ordinary(it))
        {
            return Some(format!("the container {name} cannot start: {reason}"));
        }
        let code = container.at("/state/terminated/exitCode").as_i64().filter(|&code| code != 0)?;
        let reason = container.text("/state/terminated/reason").unwrap_or("Error");
        Some(format!("the container {name} exited with {code} ({reason})"))
    };
    let of_pod = |pod: &Rc<Object>| {
        let unscheduled = pod.condition("PodScheduled").filter(|it| it["status"] == "False");
        let unscheduled = unscheduled.map(|_| "its pod fits on no node".to_owned());
        containers(pod).find_map(of_container).or(unscheduled)
    };
    Ok(pods(pass, driver, child)?.iter().find_map(of_pod).map(|it| quoted(&it)))
}
