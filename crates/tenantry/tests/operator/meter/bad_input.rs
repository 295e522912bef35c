//! Bad input affects its own object only, and its owner is told.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::wait;

use super::{Crds, small_pod, until_resources, until_workloads};
use crate::bed::warning;

with_both_crds!(
    a_broken_annotation_leaves_the_requests_metered,
    the_longest_names_are_metered_apart,
    two_monitors_make_one_workload,
    a_refused_workload_holds_up_no_other,
);

fn a_broken_annotation_leaves_the_requests_metered(crds: &Crds) -> Result<()> {
    let api = crds.tenant("annotation")?;
    let broken =
        json!({"metadata": {"annotations": {"workload.cozystack.io/resources": "{cpu: 2"}}});
    api.create(&merged(small_pod("annotation/a"), &broken))?;
    until_resources(api, "annotation/pod-a", &json!({"cpu": "1"}))?;
    assert!(
        warning(api, "annotation/a", "InvalidResourcesAnnotation")?.contains("line 1, column 2")
    );
    Ok(())
}

fn the_longest_names_are_metered_apart(crds: &Crds) -> Result<()> {
    let api = crds.tenant("long")?;
    let [first, second, monitor] =
        ["1", "2", "m"].map(|end| format!("long/{}{end}", "a.".repeat(126)));
    api.create(&objects::monitor(&monitor, "long"))?;
    for pod in [&first, &second] {
        api.create(&objects::ready_pod(pod, "long", &json!({"cpu": "1"})))?;
    }
    wait::for_value(2, || Ok(api.list("Workload", "long")?.len()))?;
    let workload = api.list("Workload", "long")?.remove(0);
    assert_eq!(
        workload["metadata"]["annotations"]["tenantry.io/monitor"],
        monitor["long/".len()..]
    );
    warning(api, &first, "NameShortened")?;
    warning(api, &monitor, "NameShortened").map(drop)
}

fn two_monitors_make_one_workload(crds: &Crds) -> Result<()> {
    let api = crds.tenant("overlap")?;
    api.create(&merged(
        objects::monitor("overlap/newer", "db"),
        &json!({"spec": {"kind": "cheap"}}),
    ))?;
    api.create(&small_pod("overlap/a"))?;
    for monitor in ["overlap/db", "overlap/newer"] {
        assert!(warning(api, monitor, "MonitorsOverlap")?.contains("under db"));
    }
    let kind = || Ok(api.get("Workload", "overlap/pod-a")?["status"]["kind"].take());
    wait::for_value("db", kind)?;
    api.delete("WorkloadMonitor", "overlap/db")?;
    wait::for_value("cheap", kind)
}

fn a_refused_workload_holds_up_no_other(crds: &Crds) -> Result<()> {
    let api = crds.tenant("refusal")?;
    api.apply_yaml(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [cozystack.io], apiVersions: ["*"], operations: [CREATE], resources: [workloads]}]
  validations: [{expression: "object.metadata.name != 'pod-refused'", message: platform-internal}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
"#,
    )?;
    let trial = objects::new("cozystack.io/v1alpha1", "Workload", "refusal/pod-refused");
    let path = format!("{}?dryRun=All", api.path("Workload", "refusal/")?);
    wait::for_value(422, || Ok(api.send("POST", &path, "application/json", &trial)?.status))?;

    api.create(&small_pod("refusal/refused"))?;
    api.create(&small_pod("refusal/taken"))?;
    assert!(!warning(api, "refusal/refused", "WorkloadRefused")?.contains("platform-internal"));
    until_workloads(api, "refusal", &["pod-taken"])?;
    wait::for_value(2, || {
        Ok(api.get("WorkloadMonitor", "refusal/db")?["status"]["availableReplicas"].take())
    })?;

    api.delete("ValidatingAdmissionPolicyBinding", "refuse")?;
    until_workloads(api, "refusal", &["pod-refused", "pod-taken"])
}

/// Only a CRD without a schema stores such an object, so this has no twin with the real ones.
#[test]
fn an_object_that_does_not_decode_does_not_end_the_watch() -> Result<()> {
    let api = Crds::Ours.tenant("decode")?;
    let garbled = json!({"status": {"bucketReady": "perhaps"}});
    api.create(&merged(objects::bucket_claim("decode/garbled", "db", "x"), &garbled))?;
    assert!(warning(api, "decode/garbled", "InvalidObject")?.contains("status.bucketReady"));
    api.create(&objects::bucket_claim("decode/sound", "db", "y"))?;
    wait::for_value(true, || {
        Ok(api.get("Workload", "decode/bucket-sound")?["status"]["operational"].take())
    })
}
