//! What becomes a Workload, and when it goes.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::wait;

use super::{Crds, small_pod, until_resources, until_workloads};

with_both_crds!(
    a_pod_becomes_a_workload_in_cozystacks_shape,
    a_pod_holds_its_effective_requests_until_it_finishes,
    a_volume_is_billed_in_its_class,
    an_address_is_billed_once_in_its_pool,
    the_monitor_reports_health,
    an_edited_or_deleted_workload_is_repaired,
    a_workload_goes_with_its_source_its_match_or_its_monitor,
);

fn a_pod_becomes_a_workload_in_cozystacks_shape(crds: &Crds) -> Result<()> {
    let api = crds.tenant("shape")?;
    let plan = |plan| json!({"workloads.cozystack.io/plan": plan});
    api.patch("WorkloadMonitor", "shape/db", &json!({"metadata": {"labels": plan("gold")}}))?;
    let pod = api.create(&merged(small_pod("shape/vm"), &json!({"metadata": {
        "labels": merged(plan("free"), &json!({"team": "x", "workloads.cozystack.io/discount": "all"})),
        "annotations": {
            "kubevirt.io/cluster-instancetype-name": "u1.large",
            "kubevirt.io/cluster-preference-name": "ubuntu",
        },
    }})))?;

    let expected = json!({
        "labels": {
            "app": "db",
            "team": "x",
            "workloads.cozystack.io/monitor": "db",
            "workloads.cozystack.io/plan": "gold",
            "workloads.cozystack.io/kubevirt-vmi-instance-type": "u1.large",
            "workloads.cozystack.io/kubevirt-vmi-instance-profile": "ubuntu",
        },
        "owners": [{
            "apiVersion": "v1", "kind": "Pod", "name": "vm", "uid": pod["metadata"]["uid"],
            "controller": false, "blockOwnerDeletion": true,
        }],
        "status": {"kind": "db", "type": "server", "operational": true, "resources": {"cpu": "1"}},
    });
    wait::for_value(expected, || {
        let workload = api.get("Workload", "shape/pod-vm")?;
        let metadata = &workload["metadata"];
        Ok(
            json!({"labels": metadata["labels"], "owners": metadata["ownerReferences"], "status": workload["status"]}),
        )
    })
}

fn a_pod_holds_its_effective_requests_until_it_finishes(crds: &Crds) -> Result<()> {
    let api = crds.tenant("requests")?;
    let container =
        |name, cpu| json!({"name": name, "image": "x", "resources": {"requests": {"cpu": cpu}}});
    let sidecar = merged(container("sidecar", "100m"), &json!({"restartPolicy": "Always"}));
    let waiting =
        objects::pending_pod("requests/app", "db", &json!({"cpu": "0.5", "memory": "1024Mi"}));
    let with_init = json!({"spec": {"initContainers": [sidecar, container("init", "1")]}});
    api.create(&merged(waiting, &with_init))?;
    until_resources(api, "requests/pod-app", &json!({"cpu": "1100m", "memory": "1Gi"}))?;

    let annotation = json!({"workload.cozystack.io/resources": r#"{"cpu": "0", "memory": "2Gi", "seats": "3"}"#});
    api.patch("Pod", "requests/app", &json!({"metadata": {"annotations": annotation}}))?;
    until_resources(
        api,
        "requests/pod-app",
        &json!({"cpu": "1100m", "memory": "2Gi", "seats": "3"}),
    )?;

    api.set_status("Pod", "requests/app", &json!({"phase": "Failed", "reason": "Evicted"}))?;
    until_resources(api, "requests/pod-app", &json!({}))?;

    let mut class = objects::new("node.k8s.io/v1", "RuntimeClass", "heavy");
    class = merged(class, &json!({"handler": "heavy", "overhead": {"podFixed": {"cpu": "250m"}}}));
    api.create(&class)?;
    let spec =
        json!({"spec": {"runtimeClassName": "heavy", "resources": {"requests": {"cpu": "4"}}}});
    wait::for_ok(|| api.create(&merged(small_pod("requests/whole"), &spec)))?;
    until_resources(api, "requests/pod-whole", &json!({"cpu": "4250m"}))
}

/// github.com/cozystack/cozystack/issues/2335: a claim with no class crashed the controller.
fn a_volume_is_billed_in_its_class(crds: &Crds) -> Result<()> {
    let api = crds.tenant("volumes")?;
    for (name, class, billed_as) in
        [("a", Some("fast"), "fast"), ("b", None, "default"), ("c", Some(""), "default")]
    {
        api.create(&objects::bound_volume(&format!("volumes/{name}"), "db", class, "10Gi"))?;
        let key = format!("{billed_as}.storageclass.storage.k8s.io/requests.storage");
        until_resources(api, &format!("volumes/pvc-{name}"), &json!({key: "10Gi"}))?;
    }
    Ok(())
}

fn an_address_is_billed_once_in_its_pool(crds: &Crds) -> Result<()> {
    let api = crds.tenant("addresses")?;
    let count = |pool, count| json!({format!("{pool}.ipaddresspool.metallb.io/requests.ipaddresses"): count});
    api.create(&objects::load_balancer("addresses/a", "db", &["192.0.2.1", "2001:db8::1"]))?;
    until_resources(api, "addresses/svc-a", &count("default", "2"))?;
    for (annotation, pool) in [("metallb.universe.tf", "old"), ("metallb.io", "new")] {
        let annotations = json!({format!("{annotation}/ip-allocated-from-pool"): pool});
        api.patch("Service", "addresses/a", &json!({"metadata": {"annotations": annotations}}))?;
        until_resources(api, "addresses/svc-a", &count(pool, "2"))?;
    }

    api.create(&objects::load_balancer("addresses/b", "db", &["192.0.2.1", "192.0.2.2"]))?;
    until_resources(api, "addresses/svc-b", &count("default", "1"))?;
    api.patch("Service", "addresses/a", &json!({"spec": {"type": "ClusterIP"}}))?;
    until_workloads(api, "addresses", &["svc-b"])?;
    until_resources(api, "addresses/svc-b", &count("default", "2"))?;

    api.set_status(
        "Service",
        "addresses/b",
        &json!({"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}}),
    )?;
    until_resources(api, "addresses/svc-b", &json!({}))
}

fn the_monitor_reports_health(crds: &Crds) -> Result<()> {
    let api = crds.tenant("health")?;
    let until_status = |observed, available, operational| {
        let status = json!({"observedReplicas": observed, "availableReplicas": available, "operational": operational});
        wait::for_value(status, || Ok(api.get("WorkloadMonitor", "health/db")?["status"].take()))
    };
    until_status(0, 0, true)?;
    api.create(&small_pod("health/a"))?;
    api.create(&objects::pending_pod("health/b", "db", &json!({})))?;
    api.patch("WorkloadMonitor", "health/db", &json!({"spec": {"minReplicas": 2}}))?;
    until_status(2, 1, false)?;
    api.set_status(
        "Pod",
        "health/b",
        &json!({"conditions": [{"type": "Ready", "status": "True"}]}),
    )?;
    until_status(2, 2, true)?;

    let unbound =
        merged(objects::bound_volume("health/data", "db", None, "1Gi"), &json!({"status": null}));
    api.create(&unbound)?;
    wait::for_value(json!({"tenantry.io/volumes-ready": "0/1"}), || {
        Ok(api.get("WorkloadMonitor", "health/db")?["metadata"]["annotations"].take())
    })
}

fn an_edited_or_deleted_workload_is_repaired(crds: &Crds) -> Result<()> {
    let api = crds.tenant("repair")?;
    api.create(&small_pod("repair/a"))?;
    until_resources(api, "repair/pod-a", &json!({"cpu": "1"}))?;
    let edit = json!({
        "metadata": {"labels": {"workloads.cozystack.io/monitor": null}, "annotations": {"billing/seen": "yes"}},
        "status": {"resources": {"cpu": "1m", "extra": "1"}},
    });
    api.patch("Workload", "repair/pod-a", &edit)?;
    until_resources(api, "repair/pod-a", &json!({"cpu": "1"}))?;
    let metadata: Value = api.get("Workload", "repair/pod-a")?["metadata"].take();
    assert_eq!(metadata["labels"]["workloads.cozystack.io/monitor"], "db");
    assert_eq!(metadata["annotations"]["billing/seen"], "yes", "others' annotations stay");

    api.delete("Workload", "repair/pod-a")?;
    until_resources(api, "repair/pod-a", &json!({"cpu": "1"}))
}

/// No garbage collector runs here, so every deletion is the meter's.
fn a_workload_goes_with_its_source_its_match_or_its_monitor(crds: &Crds) -> Result<()> {
    let api = crds.tenant("prune")?;
    for name in ["a", "b", "c"] {
        api.create(&small_pod(&format!("prune/{name}")))?;
    }
    until_workloads(api, "prune", &["pod-a", "pod-b", "pod-c"])?;
    api.delete("Pod", "prune/a")?;
    api.patch("Pod", "prune/b", &json!({"metadata": {"labels": {"app": "other"}}}))?;
    until_workloads(api, "prune", &["pod-c"])?;
    api.patch("WorkloadMonitor", "prune/db", &json!({"spec": {"selector": {"app": "other"}}}))?;
    until_workloads(api, "prune", &["pod-b"])?;
    api.delete("WorkloadMonitor", "prune/db")?;
    until_workloads(api, "prune", &[])
}
