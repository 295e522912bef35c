//! A pod holds its requests, and what its resources annotation adds, until it has finished.

use serde::Deserialize;
use serde_json::{Map, Value};
use tenantry_controller::{DecodeError, Metadata, Object, Quantity, names};

use super::lifetime::{self, Lifetime};
use super::requests::{self, Amounts, Spec, Status};
use super::{Holding, Resources, Usage, probe};

const RESOURCES_ANNOTATION: &str = "workload.cozystack.io/resources";
const MAX_ANNOTATED_RESOURCES: usize = 64;
/// A qualified name: a domain, a slash and a name.
const MAX_RESOURCE_KEY_BYTES: usize = 253 + 1 + 63;

/// Labels, and the KubeVirt annotations that each is taken from, the first that is there.
const VM_LABELS: [(&str, &[&str]); 2] = [
    (
        "workloads.cozystack.io/kubevirt-vmi-instance-type",
        &["kubevirt.io/cluster-instancetype-name"],
    ),
    (
        "workloads.cozystack.io/kubevirt-vmi-instance-profile",
        // KubeVirt writes the first. Cozystack reads the second, so somebody may be setting it.
        &["kubevirt.io/cluster-preference-name", "kubevirt.io/cluster-instanceprofile-name"],
    ),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodUsage {
    /// Also of one that has finished, which the ledger may not have seen before.
    pub resources: Resources,
    /// By its spec, whatever its annotation adds.
    pub has_requests: bool,
    pub lifetime: Lifetime,
    pub vm_labels: Box<[(&'static str, String)]>,
    /// What was ignored in the resources annotation, and why.
    pub annotation_fault: Option<Box<str>>,
    /// `Some` if it has ResourceClaims: those of its requests that one of them stands for.
    pub claims: Option<Box<[String]>>,
    /// Its image, if in all else it is one of tenantry's probes.
    pub probe_image: Option<Box<str>>,
}

impl PodUsage {
    pub(crate) fn held(&self) -> &[(String, Quantity)] {
        if self.lifetime.end.is_some() { &[] } else { &self.resources }
    }
}

pub(super) fn usage(pod: &Object) -> Result<Usage, DecodeError> {
    let status: Status = pod.decode("status")?;
    let lifetime = lifetime::of(pod)?;
    let finished = lifetime.end.is_some();
    let mut annotation_fault = None;
    let mut amounts = requests::effective(&pod.decode::<Spec>("spec")?, &status)
        .map_err(|error| DecodeError(format!("spec: the requests' sum is {error}").into()))?;
    let has_requests = amounts.values().any(|amount| amount.nanos() != 0);
    if let Some(text) = pod.metadata.annotation(RESOURCES_ANNOTATION) {
        let (annotated, fault) = read_annotation(text);
        requests::raise(&mut amounts, &annotated);
        annotation_fault = fault
            .filter(|_| !finished)
            .map(|fault| format!("{RESOURCES_ANNOTATION}: {fault}").into());
    }
    Ok(Usage {
        operational: status.is_ready() && !finished,
        holding: Holding::Pod(PodUsage {
            resources: amounts.into_iter().collect(),
            has_requests,
            lifetime,
            vm_labels: vm_labels(&pod.metadata),
            annotation_fault,
            claims: claims(pod),
            probe_image: probe::image(pod),
        }),
    })
}

/// The entries that are sound, and the first fault. One bad entry does not void the others.
fn read_annotation(text: &str) -> (Amounts, Option<String>) {
    let mut amounts = Amounts::new();
    let entries: Map<String, Value> = match serde_json::from_str(text) {
        Ok(entries) => entries,
        Err(error) => {
            let place = format!("line {}, column {}", error.line(), error.column());
            return (amounts, Some(format!("ignored, as it is not a JSON object ({place})")));
        }
    };
    if entries.len() > MAX_ANNOTATED_RESOURCES {
        let fault = format!("ignored, as it has more than {MAX_ANNOTATED_RESOURCES} entries");
        return (amounts, Some(fault));
    }
    let mut first_fault = None;
    for (key, value) in entries {
        let fault = match Quantity::deserialize(&value) {
            _ if !is_resource_key(&key) => "not a resource name".to_owned(),
            Err(error) => error.to_string(),
            Ok(amount) if amount.is_negative() => "negative".to_owned(),
            // The ledger stores whole units in 63 bits.
            Ok(amount) if amount.nanos() / 1_000_000_000 > i64::MAX.into() => {
                "too large".to_owned()
            }
            Ok(amount) => {
                amounts.insert(key, amount);
                continue;
            }
        };
        first_fault.get_or_insert_with(|| format!("`{key:.80}` is ignored, as it is {fault}"));
    }
    (amounts, first_fault)
}

fn is_resource_key(key: &str) -> bool {
    (1..=MAX_RESOURCE_KEY_BYTES).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn claims(pod: &Object) -> Option<Box<[String]>> {
    let entries = |field, path| {
        pod.fields.get(field)?.pointer(path)?.as_array().filter(|list| !list.is_empty())
    };
    let mapped = entries("status", "/extendedResourceClaimStatus/requestMappings");
    let names = mapped.into_iter().flatten().filter_map(|mapping| mapping["resourceName"].as_str());
    mapped.or(entries("spec", "/resourceClaims")).map(|_| names.map(str::to_owned).collect())
}

fn vm_labels(metadata: &Metadata) -> Box<[(&'static str, String)]> {
    let label = |&(label, annotations): &(&'static str, &[&str])| {
        let value = annotations.iter().find_map(|key| metadata.annotation(key))?;
        Some((label, names::label_value(value)))
    };
    VM_LABELS.iter().filter_map(label).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn container(name: &str, requests: &Value) -> Value {
        json!({"name": name, "resources": {"requests": requests}})
    }

    fn cpu(name: &str, cpu: &str) -> Value {
        container(name, &json!({"cpu": cpu}))
    }

    fn sidecar(name: &str, amount: &str) -> Value {
        let mut container = cpu(name, amount);
        container["restartPolicy"] = "Always".into();
        container
    }

    /// What the pod holds, as `key=amount` words, and the fault in its annotation.
    fn held(pod: &Value) -> (String, Option<Box<str>>) {
        let usage = usage(&Object::deserialize(pod).unwrap()).unwrap();
        let Holding::Pod(pod) = usage.holding else { panic!("not a pod's usage") };
        let words: Vec<_> = pod.held().iter().map(|(key, n)| format!("{key}={n}")).collect();
        (words.join(" "), pod.annotation_fault)
    }

    fn requests(spec: &Value) -> String {
        held(&json!({"spec": spec})).0
    }

    /// github.com/opencost/opencost/pull/4002: native sidecars were priced at zero.
    #[test]
    fn a_sidecar_counts_beside_the_app_and_beside_later_init_containers() {
        let with = |init| json!({"containers": [cpu("app", "500m")], "initContainers": init});
        assert_eq!(requests(&with([sidecar("s", "100m"), cpu("i", "200m")])), "cpu=600m");
        assert_eq!(requests(&with([sidecar("s", "100m"), cpu("i", "1000m")])), "cpu=1100m");
        assert_eq!(requests(&with([cpu("i", "1000m"), sidecar("s", "100m")])), "cpu=1");
    }

    #[test]
    fn each_resource_has_its_own_peak() {
        let spec = json!({
            "containers": [
                container("a", &json!({"cpu": "0.1", "memory": "1Gi"})),
                container("b", &json!({"cpu": "0.2", "memory": "1G"})),
            ],
            "initContainers": [container("i", &json!({"cpu": "2", "ephemeral-storage": "1Gi"}))],
        });
        assert_eq!(requests(&spec), "cpu=2 ephemeral-storage=1Gi memory=2073741824");
    }

    #[test]
    fn pod_level_requests_replace_the_sum_and_overhead_comes_on_top() {
        let spec = json!({
            "containers": [container("a", &json!({"cpu": "1", "memory": "1Gi"}))],
            "resources": {"requests": {"cpu": "4"}},
            "overhead": {"cpu": "250m", "memory": "120Mi"},
        });
        assert_eq!(requests(&spec), "cpu=4250m memory=1144Mi");
    }

    #[test]
    fn a_resize_counts_at_its_greater_end_unless_it_is_infeasible() {
        let resizing = |wanted, in_force, reason| {
            let pod = json!({"spec": {"containers": [cpu("app", wanted)]}, "status": {
                "containerStatuses": [cpu("app", in_force)],
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            }});
            held(&pod).0
        };
        assert_eq!(resizing("1", "2", "Deferred"), "cpu=2");
        assert_eq!(resizing("3", "2", "Deferred"), "cpu=3");
        assert_eq!(resizing("900", "2", "Infeasible"), "cpu=2");
    }

    #[test]
    fn a_pod_level_resize_counts_like_a_container_s() {
        let resizing = |wanted, granted, in_force, reason| {
            let spec = json!({"containers": [container("a", &json!({"memory": "1Gi"}))], "resources": {"requests": {"cpu": wanted}}});
            let status = json!({
                "resources": {"requests": {"cpu": in_force}},
                "allocatedResources": {"cpu": granted, "memory": "9Gi"},
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            });
            held(&json!({"spec": spec, "status": status})).0
        };
        assert_eq!(resizing("1", "1", "4", "Deferred"), "cpu=4 memory=1Gi");
        assert_eq!(resizing("1", "3", "2", "Deferred"), "cpu=3 memory=1Gi");
        assert_eq!(resizing("900", "2", "2", "Infeasible"), "cpu=2 memory=1Gi");
    }

    /// github.com/opencost/opencost/issues/232 and /2960: evicted pods were charged, and pods that
    /// were scheduled but not running were free.
    #[test]
    fn a_pod_holds_its_requests_until_it_has_finished() {
        let in_phase = |phase| {
            let pod = json!({
                "metadata": {"annotations": {RESOURCES_ANNOTATION: r#"{"licence": "1"}"#}},
                "spec": {"containers": [container("a", &json!({"nvidia.com/gpu": "1"}))]},
                "status": {"phase": phase},
            });
            held(&pod).0
        };
        for phase in ["Pending", "Running", "Unknown"] {
            assert_eq!(in_phase(phase), "licence=1 nvidia.com/gpu=1");
        }
        assert_eq!([in_phase("Failed"), in_phase("Succeeded")], ["", ""]);
    }

    fn annotated(annotation: &str) -> (String, Option<Box<str>>) {
        held(&json!({
            "metadata": {"annotations": {RESOURCES_ANNOTATION: annotation}},
            "spec": {"containers": [container("a", &json!({"cpu": "1", "memory": "1Gi"}))]},
        }))
    }

    #[test]
    fn the_annotation_adds_and_raises_but_never_lowers() {
        let (amounts, fault) = annotated(r#"{"cpu": "0", "memory": "2048Mi", "seats": 3}"#);
        assert_eq!((amounts.as_str(), fault), ("cpu=1 memory=2Gi seats=3", None));
    }

    #[test]
    fn a_fault_in_the_annotation_is_named_and_loses_nothing_else() {
        for (annotation, amounts, fault) in [
            (r#"{"cpu": "2""#, "cpu=1 memory=1Gi", "not a JSON object (line 1, column 11)"),
            ("[1]", "cpu=1 memory=1Gi", "not a JSON object"),
            (
                r#"{"cpu": "2", "x": "lots"}"#,
                "cpu=2 memory=1Gi",
                "`x` is ignored, as it is not a q",
            ),
            (r#"{"credit": "-5"}"#, "cpu=1 memory=1Gi", "`credit` is ignored, as it is negative"),
            (r#"{"": "5"}"#, "cpu=1 memory=1Gi", "not a resource name"),
            (r#"{"cpu": "1e99"}"#, "cpu=1 memory=1Gi", "too large"),
            (r#"{"cpu": "10E"}"#, "cpu=1 memory=1Gi", "`cpu` is ignored, as it is too large"),
        ] {
            let found = annotated(annotation);
            assert_eq!(found.0, amounts);
            assert!(found.1.as_ref().is_some_and(|text| text.contains(fault)), "{found:?}");
        }
    }
}
