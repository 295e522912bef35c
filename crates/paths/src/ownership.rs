//! Which objects are tenantry's.

use serde_json::{Value, json};
use tenantry_controller::Subject;
pub(crate) use tenantry_controller::kinds::MANAGED_BY;
use tenantry_reach::{Direction, Resource};

pub(crate) const SERVICE_LABEL: &str = "tenantry.io/shared-service";

pub(crate) fn policy_name(service: &str, direction: Direction) -> String {
    match direction {
        Direction::Egress => format!("allow-to-{service}"),
        Direction::Ingress => format!("allow-from-{service}"),
    }
}

/// The SharedService that a policy was written for. A copy under another name is somebody else's.
pub(crate) fn owner(policy: &Resource) -> Option<&str> {
    let service = policy.label(SERVICE_LABEL).filter(|_| policy.is_policy())?;
    let name = policy.object().name.as_str();
    let numbered = name.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    let stem = numbered.map_or(name, |(stem, _)| stem);
    let is_ours = policy.label(MANAGED_BY.0) == Some(MANAGED_BY.1)
        && [Direction::Egress, Direction::Ingress]
            .iter()
            .any(|&direction| policy_name(service, direction) == stem);
    is_ours.then_some(service)
}

/// With the owner reference, the object goes with its service even while the operator is down.
pub(crate) fn owned(mut manifest: Value, owner: &Subject) -> Value {
    let metadata = &mut manifest["metadata"];
    metadata["labels"][MANAGED_BY.0] = json!(MANAGED_BY.1);
    metadata["labels"][SERVICE_LABEL] = json!(owner.key.name);
    metadata["ownerReferences"] = json!([{
        "apiVersion": owner.resource.api_version,
        "kind": owner.resource.kind,
        "name": owner.key.name,
        "uid": owner.uid,
        "controller": true,
    }]);
    manifest
}
