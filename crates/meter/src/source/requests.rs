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
    /// These two are of the pod as a whole.
    resources: Option<Requirements>,
    allocated_resources: Amounts,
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

    fn of_container(&self, container: &Container) -> Amounts {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        match statuses.find(|status| status.name == container.name) {
            Some(status) => self.resized(
                &container.resources,
                status.resources.as_ref(),
                &status.allocated_resources,
            ),
            None => container.resources.requests.clone(),
        }
    }

    /// During an in-place resize the node keeps the most of what is asked for, granted and in
    /// force. What it has found it can never grant does not count.
    fn resized(
        &self,
        wanted: &Requirements,
        in_force: Option<&Requirements>,
        granted: &Amounts,
    ) -> Amounts {
        let mut amounts = wanted.requests.clone();
        let Some(in_force) = in_force else { return amounts };
        if self
            .condition("PodResizePending")
            .is_some_and(|condition| condition.reason == "Infeasible")
        {
            amounts.clear();
        }
        raise(&mut amounts, &in_force.requests);
        raise(&mut amounts, granted);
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
            add(&mut sidecars, &status.of_container(container))?;
        } else {
            let mut step = container.resources.requests.clone();
            add(&mut step, &sidecars)?;
            raise(&mut peak_of_start, &step);
        }
    }

    let mut total = Amounts::new();
    for container in &spec.containers {
        add(&mut total, &status.of_container(container))?;
    }
    add(&mut total, &sidecars)?;
    raise(&mut total, &peak_of_start);

    let of_pod =
        status.resized(&spec.resources, status.resources.as_ref(), &status.allocated_resources);
    for (name, amount) in of_pod {
        let is_supported = name == "cpu" || name == "memory" || name.starts_with("hugepages-");
        if is_supported && spec.resources.requests.contains_key(&name) {
            total.insert(name, amount);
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
