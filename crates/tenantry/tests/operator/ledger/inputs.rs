//! The fields that a bill is made of, and who can write them.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{ControlPlane, Operator, sandbox, wait};

use super::{Ledger, brief, items, now, row, second, start, start_pod, used};
use crate::bed;

pub(super) const POOL_ANNOTATION: &str = "metallb.io/ip-allocated-from-pool";

pub(super) fn pool(name: &str, addresses: &str) -> Value {
    merged(
        objects::new("metallb.io/v1beta1", "IPAddressPool", &format!("kube-system/{name}")),
        &json!({"spec": {"addresses": [addresses]}}),
    )
}

pub(super) fn pool_crd() -> Value {
    objects::stand_in_crd("metallb.io/v1beta1", "IPAddressPool", "ipaddresspools")
}

#[test]
fn a_pod_pays_for_its_requests_from_its_creation_to_its_deadline() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    let prices = sandbox::file("prices.yaml", "{currency: EUR, resources: {cpu: 3600}}")?;
    let operator = ledger.operator(
        &plane,
        &[
            "--write-workloads=false",
            "--bucket-poll-interval=1s",
            &format!("--prices={}", prices.display()),
        ],
    )?;

    let started = start_pod(api, "default/a")?;
    api.set_status("Pod", "default/a", &json!({"startTime": "2015-01-01T00:00:00Z"}))?;
    let annotations = json!({"workload.cozystack.io/resources": r#"{"cpu": "10E"}"#});
    api.patch("Pod", "default/a", &json!({"metadata": {"annotations": annotations}}))?;
    assert!(bed::warning(api, "default/a", "InvalidResourcesAnnotation")?.contains("too large"));
    start(api, objects::ready_pod("default/free", "db", &json!({})))?;
    let trifle = json!({"metadata": {"annotations": {"workload.cozystack.io/resources": r#"{"cpu": "1n"}"#}}});
    start(api, objects::merged(objects::ready_pod("default/noted", "db", &json!({})), &trifle))?;

    // No kubelet ends it, as on a lost node.
    api.send(
        "DELETE",
        &api.path("Pod", "default/a")?,
        "application/json",
        &json!({"gracePeriodSeconds": 3}),
    )?
    .ok()?;
    let deadline = second(&api.get("Pod", "default/a")?["metadata"]["deletionTimestamp"])?;
    wait::until("it is overdue", || Ok(now() > deadline + 2))?;
    let statement = ledger.until_current()?;
    assert_eq!(
        brief(&statement),
        [
            "pod-a cpu",
            "pod-free pods-without-requests",
            "pod-noted cpu",
            "pod-noted pods-without-requests"
        ]
    );
    assert_eq!(used(&statement, "pod-a")?, deadline - started);
    assert!(items(&statement["rows"]).all(|row| row["unknown_seconds"] == 0));

    let cost = f64::from(u32::try_from(deadline - started)?);
    wait::for_value(cost, || {
        operator.metric("tenantry_usage_month_cost", &["tenant=\"default\"", "currency=\"EUR\""])
    })?;
    assert!(operator.metric("tenantry_usage_month_quantity", &["resource=\"cpu\""])? > 0.0);
    std::fs::write(prices, "currency: [")?;
    wait::until("no old cost is left", || {
        Ok(!operator.metrics()?.contains("tenantry_usage_month_cost{"))
    })
}

#[test]
fn the_pool_is_the_address_s_once_metallb_s_kind_is_served() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.create(&objects::monitor("default/db", "db"))?;
    let _operator = ledger.operator(&plane, &[])?;
    let service = objects::load_balancer("default/web", "db", &["192.0.2.7", "2001:db8::7"]);
    api.create(&merged(
        service,
        &json!({"metadata": {"annotations": {POOL_ANNOTATION: "cheap"}}}),
    ))?;
    let key = |pool: &str| format!("{pool}.ipaddresspool.metallb.io/requests.ipaddresses");
    let until = |expected: Value| {
        wait::for_value(expected, || {
            Ok(api.get("Workload", "default/svc-web")?["status"]["resources"].take())
        })
    };
    until(json!({key("cheap"): "2"}))?;

    api.apply(&pool_crd())?;
    api.create(&pool("public", "192.0.2.1-192.0.2.9"))?;
    until(json!({key("public"): "1", key("default"): "1"}))?;
    api.create(&pool("six", "2001:db8::/64"))?;
    until(json!({key("public"): "1", key("six"): "1"}))?;
    let from = now() + 1;
    wait::for_value(json!([key("public"), key("six")]), || {
        Ok(items(&ledger.between(from, from + 60)?["rows"])
            .map(|row| row["resource"].clone())
            .collect::<Value>())
    })
}

#[test]
fn claimed_devices_are_metered_or_else_unknown() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    let operator = ledger.operator(&plane, &[])?;
    let alternatives = json!([{"name": "large", "deviceClassName": "gpu.example.org"}, {"name": "small", "deviceClassName": "cheap"}]);
    let spec = json!({"devices": {"requests": [{"name": "card", "firstAvailable": alternatives}]}});
    api.create(&merged(
        objects::new("resource.k8s.io/v1", "ResourceClaim", "default/cards"),
        &json!({"spec": spec}),
    ))?;
    let claims =
        json!({"spec": {"resourceClaims": [{"name": "cards", "resourceClaimName": "cards"}]}});
    start(api, merged(objects::ready_pod("default/a", "db", &json!({"cpu": "1"})), &claims))?;
    ledger.until_current()?;
    assert_eq!(brief(&ledger.until_current()?), ["pod-a cpu"], "nothing is allocated yet");

    let allocated = now();
    let results = ["0", "1"].map(|n| json!({"request": "card/large", "driver": "gpu.example.org", "pool": "node", "device": format!("gpu-{n}")}));
    let user = json!({"resource": "pods", "name": "a", "uid": api.get("Pod", "default/a")?["metadata"]["uid"]});
    api.set_status(
        "ResourceClaim",
        "default/cards",
        &json!({"allocation": {"devices": {"results": results}}, "reservedFor": [user]}),
    )?;
    ledger.until_current()?;
    let statement = ledger.until_current()?;
    let devices = row(&statement, "devices-cards").unwrap_or(&Value::Null);
    assert_eq!(
        [&devices["resource"], &devices["unit"]],
        ["gpu.example.org.deviceclass.resource.k8s.io/devices", "GPU-hours"]
    );
    assert!(
        (2..=2 * (second(&statement["recorded"]["to"])? - allocated))
            .contains(&used(&statement, "devices-cards")?)
    );
    drop(operator);

    let role = Operator::role("meter")?
        .replace("resourceclaims", "deviceclasses")
        .replace("tenantry-meter", "narrow");
    let _operator = Operator::start(
        bed::binary(),
        &plane.account_with("narrow", &role)?,
        &["--enable=meter", "--ledger", &ledger.0],
    )?;
    wait::until("they are unknown", || {
        Ok(ledger.statement()?["caveats"]
            .to_string()
            .contains("Unknown, and not counted: claimed-devices"))
    })
}

#[test]
fn probes_are_not_listed_and_imitations_are() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    let spec = json!({"consumers": {"namespaces": ["default"]}, "endpoints": [{"url": "http://127.0.0.1:1"}], "probe": {"protocol": "s3"}});
    api.apply(&merged(
        objects::new("tenantry.io/v1alpha1", "SharedService", "backups"),
        &json!({"spec": spec}),
    ))?;
    let _paths = Operator::start(
        bed::binary(),
        &plane.kubeconfig,
        &["--enable=paths", "--agent-image=agent"],
    )?;
    let _meter = ledger.operator(&plane, &["--agent-image=agent"])?;
    let job = wait::for_ok(|| {
        api.list("Job", "default")?.pop().ok_or_else(|| anyhow::anyhow!("no Job"))
    })?;

    for (name, change) in [
        ("probe", json!({})),
        ("with-requests", json!({"resources": {"requests": {"cpu": "100m"}}})),
        ("with-another-image", json!({"image": "miner"})),
        ("with-arguments", json!({"args": ["--help"]})),
    ] {
        let mut pod =
            merged(objects::new("v1", "Pod", &format!("default/{name}")), &job["spec"]["template"]);
        pod["spec"]["containers"][0] = merged(pod["spec"]["containers"][0].take(), &change);
        start(
            api,
            merged(pod, &json!({"spec": {"nodeName": "node"}, "status": {"phase": "Running"}})),
        )?;
    }
    ledger.until_current()?;
    assert_eq!(
        brief(&ledger.until_current()?),
        [
            "pod-with-another-image pods-without-requests",
            "pod-with-arguments pods-without-requests",
            "pod-with-requests cpu"
        ]
    );
    Ok(())
}

#[test]
fn a_namespace_has_its_uid_and_its_parent_of_the_time() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    let _operator = ledger.operator(&plane, &[])?;
    let mut uids = Vec::new();
    for parent in ["first", "second"] {
        let labels = json!({format!("tenant.cozystack.io/{parent}"): ""});
        uids.push(api.create(&objects::namespace("shop", &labels))?["metadata"]["uid"].take());
        start_pod(api, "shop/web")?;
        ledger.until_current()?;
        api.delete("Pod", "shop/web")?;
        api.remove_namespace("shop")?;
    }
    let column = |arguments: &str, field: &str| {
        let statement = ledger.usage(&format!("--from=2020-01-01 {arguments}"))?;
        anyhow::Ok(items(&statement["rows"]).map(|row| row[field].clone()).collect::<Vec<_>>())
    };
    assert_eq!(column("--by=tenant", "tenant_uid")?, uids);
    assert_eq!(column("--roll-up=first,second", "tenant")?, ["first", "second"]);
    Ok(())
}
