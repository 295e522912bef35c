//! tenantry's own probes run in tenants' namespaces. They request nothing, so they are free as any
//! such pod is. Labels and owners can be copied, so what keeps them off a statement is that they
//! can run nothing but the probe, and not for long.

use serde_json::{Value, json};
use tenantry_agent::PROGRAM;
use tenantry_controller::Object;
use tenantry_controller::kinds::{PROBE_DEADLINE, PROBE_OF};

/// With any of these, a pod could run something else.
const OTHER_CODE: [&str; 3] = ["initContainers", "ephemeralContainers", "volumes"];
const OTHER_COMMANDS: [&str; 5] =
    ["args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];

/// The image of a pod that is a probe in all else.
pub(super) fn image(pod: &Object) -> Option<Box<str>> {
    pod.metadata.labels.get(PROBE_OF)?;
    let spec = pod.fields.get("spec")?;
    let [container] = spec["containers"].as_array()?.as_slice() else { return None };
    let lacks =
        |object: &Value, fields: &[&str]| fields.iter().all(|field| object[field].is_null());
    let is_probe = spec["activeDeadlineSeconds"].as_u64()? <= PROBE_DEADLINE.as_secs()
        && container["command"] == json!([PROGRAM, "agent", "probe"])
        && lacks(spec, &OTHER_CODE)
        && lacks(container, &OTHER_COMMANDS);
    container["image"].as_str().filter(|_| is_probe).map(Box::from)
}
