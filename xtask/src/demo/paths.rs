//! Child tenants are cut off from the backup store while the root tenant works, and are let through.

use anyhow::ensure;
use serde_json::json;
use tenantry_testbed::{Api, Operator, Process, objects, sandbox, wait};

use super::platform::{Platform, TENANTS};
use super::print::{heading, print_table};
use crate::progress::step;

const STORE_URL: &str = "https://s3.tenant-root.svc:8333";

const STORE: &str = "
apiVersion: v1
kind: Pod
metadata: {name: s3, namespace: tenant-root, labels: {app: s3}}
spec: {containers: [{name: s3, image: s3, ports: [{containerPort: 8333}, {containerPort: 9327}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: tenant-root}
spec: {selector: {app: s3}, ports: [{name: s3, port: 8333}, {name: metrics, port: 9327}]}
";

/// Returns the operator, which keeps the path open for as long as it is held.
pub(super) fn run(demo: &Platform) -> anyhow::Result<Operator> {
    let api = &demo.plane.api;
    heading("Paths");
    step("put the backup store in the root tenant, and isolate the others", || set(api))?;
    let operator = demo.operator("paths", &["--cni", "kubernetes"])?;
    println!("\nThe root tenant reaches the store, which hides that no other does:\n");
    print_tenants(api, "blocked")?;
    reach(demo, &[TENANTS[2], STORE_URL], 1, usize::MAX)?;

    step("set open: true on the SharedService", || {
        api.patch("SharedService", "store", &json!({"spec": {"open": true}}))
    })?;
    println!();
    print_tenants(api, "opened")?;
    println!("The store's port is open, and no other:\n");
    reach(demo, &[TENANTS[2], STORE_URL], 0, 1)?;
    reach(demo, &[TENANTS[2], "svc/tenant-root/s3:9327"], 1, 1)?;
    println!("No CNI runs here, so these are verdicts on the policies, and no packet was sent.");
    Ok(operator)
}

fn set(api: &Api) -> anyhow::Result<()> {
    api.apply_yaml(STORE)?;
    let dns = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}});
    let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}, dns]}]});
    for tenant in &TENANTS[1..] {
        let policy =
            objects::new("networking.k8s.io/v1", "NetworkPolicy", &format!("{tenant}/isolate"));
        api.apply(&objects::merged(policy, &json!({"spec": spec})))?;
    }
    let service = objects::new("tenantry.io/v1alpha1", "SharedService", "store");
    let spec = json!({"consumers": {"namespaces": TENANTS}, "endpoints": [{"url": STORE_URL}]});
    api.apply(&objects::merged(service, &json!({"spec": spec}))).map(drop)
}

/// Prints the status once the two isolated tenants are in this state.
fn print_tenants(api: &Api, state: &str) -> anyhow::Result<()> {
    let status = wait::for_ok(|| {
        let status = api.get("SharedService", "store")?["status"].clone();
        ensure!(status[state] == 2, "the isolated tenants are not {state}: {status}");
        Ok(status)
    })?;
    let mut rows = Vec::new();
    for group in status["tenants"].as_array().into_iter().flatten() {
        for tenant in group["namespaces"].as_array().into_iter().flatten() {
            let cells = [tenant, &group["state"], &group["blockedBy"][0], &group["endpoint"]];
            rows.push(cells.map(|cell| cell.as_str().unwrap_or("-").to_owned()));
        }
    }
    print_table(["TENANT", "STATE", "BLOCKED BY", "ENDPOINT"], &rows);
    Ok(())
}

/// Asks the cluster a question, and shows the first lines of the answer.
fn reach(demo: &Platform, question: &[&str], expected: i32, lines: usize) -> anyhow::Result<()> {
    let output = Process::command(&demo.tenantry, &sandbox::folder("reach")?)
        .args([&["reach", "--cluster"], question].concat())
        .env("KUBECONFIG", &demo.plane.kubeconfig)
        .output()?;
    ensure!(output.status.code() == Some(expected), "tenantry reach gave {output:?}");
    println!("  $ tenantry reach --cluster {}", question.join(" "));
    for line in String::from_utf8(output.stdout)?.lines().take(lines) {
        println!("  {line}");
    }
    println!();
    Ok(())
}
