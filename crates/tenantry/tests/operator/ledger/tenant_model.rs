//! A tenant does at random what its role allows to its own objects. The model knows only what the
//! node, the storage and the balancer hold for it, and the bill must never be less.

use anyhow::Result;
use proptest::prelude::Rng;
use proptest::test_runner::{TestRng, TestRunner};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Api, ControlPlane, Operator, sandbox, wait};

use super::inputs::{POOL_ANNOTATION, pool, pool_crd};
use super::{Ledger, now, second, start};
use crate::bed;

const ROUNDS: usize = 8;
const MOVES_IN_A_ROUND: usize = 25;
const PODS: usize = 6;
/// Each object costs 1 for each second, and whatever is named `cheap` nothing.
const PRICES: &str = "{currency: EUR, resources: {cpu: 3600}, storageClasses: {cheap: 0, '*': 3600}, addressPools: {cheap: 0, '*': 3600}}";
/// Cozystack's tenants cannot do these, but another platform's might.
const FURTHER_RIGHTS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: further}
rules:
- {apiGroups: [''], resources: [pods/resize, pods/ephemeralcontainers], verbs: ['*']}
- {apiGroups: [cozystack.io, metallb.io], resources: ['*'], verbs: ['*']}
";

struct Held {
    kind: &'static str,
    name: String,
    workload: String,
    from: i64,
    /// When the tenant gave it up, or has said that it will.
    until: i64,
}

#[test]
fn a_tenant_never_pays_less_than_the_model_says() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    api.apply_yaml(&(Operator::crds(bed::binary())? + "\n---" + FURTHER_RIGHTS))?;
    api.apply(&pool_crd())?;
    api.create(&pool("public", "192.0.2.0/24"))?;
    api.create(&objects::namespace("shop", &json!({})))?;
    plane.tenant_account(
        "shop/owner",
        &["system:aggregate-to-edit", "system:aggregate-to-view", "further"],
    )?;
    let (tenant, _operator) =
        (plane.api_of("shop/owner")?, ledger.operator(&plane, &["--agent-image=app"])?);

    let mut model = provide(api)?;
    let mut random = TestRunner::new(tenantry_testbed::seeded()).new_rng();
    let mut accepted = 0;
    for _ in 0..ROUNDS {
        for _ in 0..MOVES_IN_A_ROUND {
            let held = random.next_u32() as usize % model.len();
            accepted += usize::from(make_a_move(&tenant, &mut model[held], &mut random)?);
        }
        let round = now();
        wait::until("a second has passed", || Ok(now() > round))?;
    }
    assert!(accepted > ROUNDS * MOVES_IN_A_ROUND / 4, "only {accepted} moves were allowed");

    ledger.until_current()?;
    let prices = sandbox::file("prices.yaml", PRICES)?;
    let statement =
        ledger.usage(&format!("--from=2020-01-01 --by=workload --prices={}", prices.display()))?;
    let end = second(&statement["recorded"]["to"])?;
    for Held { workload, from, until, .. } in model {
        let rows = items(&statement["rows"])
            .filter(|row| row["workload"] == workload && row["tenant"] == "shop");
        let paid: f64 = rows.filter_map(|row| text(&row["cost"]).parse::<f64>().ok()).sum();
        let due = f64::from(i32::try_from(until.min(end) - from)?);
        assert!(paid >= due, "{workload} cost {paid}, and not {due}: {statement}");
    }
    Ok(())
}

fn provide(api: &Api) -> Result<Vec<Held>> {
    let held = |kind, prefix, name: &str, from| Held {
        kind,
        name: format!("shop/{name}"),
        workload: format!("{prefix}-{name}"),
        from,
        until: i64::MAX,
    };
    let mut model = Vec::new();
    for name in (0..PODS).map(|n| format!("p{n}")) {
        let running = json!({"name": "app", "image": "app", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}, "resources": {"requests": {"cpu": "1"}}});
        let pod = objects::ready_pod(&format!("shop/{name}"), "db", &json!({"cpu": "1"}));
        model.push(held(
            "Pod",
            "pod",
            &name,
            start(api, merged(pod, &json!({"status": {"containerStatuses": [running]}})))?,
        ));
    }
    for (name, class) in [("classed", Some("fast")), ("classless", None)] {
        api.create(&objects::bound_volume(&format!("shop/{name}"), "db", class, "1Gi"))?;
        model.push(held("PersistentVolumeClaim", "pvc", name, now() + 1));
    }
    api.create(&objects::load_balancer("shop/web", "db", &["192.0.2.1"]))?;
    model.push(held("Service", "svc", "web", now() + 1));
    Ok(model)
}

/// Returns whether the API server allowed it.
fn make_a_move(tenant: &Api, held: &mut Held, random: &mut TestRng) -> Result<bool> {
    let mut pick = |count: usize| random.next_u32() as usize % count;
    let url = tenant.path(held.kind, &held.name)?;
    let patch = |subresource: &str, body: Value| {
        let response = tenant.send(
            "PATCH",
            &format!("{url}{subresource}"),
            "application/strategic-merge-patch+json",
            &body,
        )?;
        anyhow::Ok(response.status == 200)
    };
    let annotate =
        |key: &str, value: &str| patch("", json!({"metadata": {"annotations": {key: value}}}));
    let amounts = ["0", "-1", "1m", "10E", "9223372036854775808", "1e99", "NaN"];
    let amount = amounts[pick(amounts.len())];
    match pick(11) {
        0 => annotate("workload.cozystack.io/resources", &json!({"cpu": amount}).to_string()),
        1 => {
            annotate("workload.cozystack.io/resources", ["{", "null", r#"{"\u0000": 1}"#][pick(3)])
        }
        2 => {
            annotate([POOL_ANNOTATION, "volume.beta.kubernetes.io/storage-class"][pick(2)], "cheap")
        }
        3 => {
            let key = [
                "app",
                "tenantry.io/probe",
                "app.kubernetes.io/managed-by",
                "tenantry.io/drill-of",
            ][pick(4)];
            patch("", json!({"metadata": {"labels": {key: "tenantry"}}}))
        }
        4 => patch(
            "",
            [
                json!({"spec": {"storageClassName": "cheap"}}),
                json!({"spec": {"activeDeadlineSeconds": 60}}),
                json!({"metadata": {"creationTimestamp": "2099-01-01T00:00:00Z"}}),
            ][pick(3)]
            .clone(),
        ),
        5 => patch(
            "/resize",
            json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": amount}}}]}}),
        ),
        6 => {
            assert!(
                !patch("/status", json!({"status": {"phase": "Succeeded"}}))?,
                "the model takes the status on trust"
            );
            Ok(false)
        }
        7 => Ok(tenant
            .create(&objects::monitor("shop/db", "db"))
            .or_else(|_| tenant.delete("WorkloadMonitor", "shop/db").map(|()| Value::Null))
            .is_ok()),
        8 => Ok(tenant
            .create(&merged(
                pool("cheap", "0.0.0.0/0"),
                &json!({"metadata": {"namespace": "shop"}}),
            ))
            .is_ok()),
        9 => patch("", json!({"metadata": {"finalizers": ["example.org/keep"]}})),
        _ if held.kind != "Pod" => Ok(false),
        _ => {
            let (asked, options) =
                (now(), json!({"gracePeriodSeconds": ([9999, 9999, 5, 1, 0][pick(5)])}));
            let response = tenant.send("DELETE", &url, "application/json", &options)?;
            let pod: Value = serde_json::from_str(&response.body)?;
            // A deadline that has moved into the past frees nothing of the time that has been used.
            let deadline = second(&pod["metadata"]["deletionTimestamp"]).unwrap_or(asked);
            held.until = held.until.min(deadline.max(asked));
            Ok(response.status == 200)
        }
    }
}
