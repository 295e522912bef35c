//! What the scheduler sets aside for a pod.

use std::collections::BTreeMap;

use serde::Deserialize;
use tenantry_controller::{Quantity, QuantityError};

pub(super) type Amounts = BTreeMap<String, Quantity>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Requirements,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<Requirements>,
    allocated_resources: Amounts,
}

impl Status {
    pub(super) fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// During an in-place resize the node keeps the most of what is asked for, granted and in
    /// force. What it has found it can never grant does not count.
    fn resized(&self, container: &Container) -> Amounts {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let Some(ContainerStatus { resources: Some(in_force), allocated_resources, .. }) = status
        else {
            return container.resources.requests.clone();
        };
        let infeasible = self
            .condition("PodResizePending")
            .is_some_and(|condition| condition.reason == "Infeasible");
        let mut amounts =
            if infeasible { Amounts::new() } else { container.resources.requests.clone() };
        raise(&mut amounts, &in_force.requests);
        raise(&mut amounts, allocated_resources);
        amounts
    }
}

/// The peak over the pod's life: running, or any one init container beside the sidecars that
/// started before it. Pod-level requests replace that, and the runtime's overhead comes on top.
pub(super) fn effective(spec: &Spec, status: &Status) -> Result<Amounts, QuantityError> {
    let mut sidecars = Amounts::new();
    let mut peak_of_start = Amounts::new();
    for container in &spec.init_containers {
        if container.restart_policy == "Always" {
            add(&mut sidecars, &status.resized(container))?;
        } else {
            let mut step = container.resources.requests.clone();
            add(&mut step, &sidecars)?;
            raise(&mut peak_of_start, &step);
        }
    }

    let mut total = Amounts::new();
    for container in &spec.containers {
        add(&mut total, &status.resized(container))?;
    }
    add(&mut total, &sidecars)?;
    raise(&mut total, &peak_of_start);

    for (name, &amount) in &spec.resources.requests {
        if name == "cpu" || name == "memory" || name.starts_with("hugepages-") {
            total.insert(name.clone(), amount);
        }
    }
    add(&mut total, &spec.overhead)?;
    Ok(total)
}

fn add(total: &mut Amounts, more: &Amounts) -> Result<(), QuantityError> {
    for (name, &amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.checked_add(amount)?;
    }
    Ok(())
}

/// Takes each amount of `floor` that is new or greater.
pub(super) fn raise(total: &mut Amounts, floor: &Amounts) {
    for (name, amount) in floor {
        if total.get(name).is_none_or(|present| amount > present) {
            total.insert(name.clone(), *amount);
        }
    }
}
