//! `tenantry status`, and `--enable api` with its page.

mod api;
mod command;
mod page;

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{
    ControlPlane, Operator, Process, databases, objects, sandbox, workspace_root,
};

use crate::bed;

/// `open` is healthy, `bare` has a database without a Plan, and `shut` is cut off from the store.
const PLATFORM: &str = "
apiVersion: v1
kind: Pod
metadata: {name: s3, namespace: hidden-store, labels: {app: s3}}
spec: {containers: [{name: s3, image: s3, ports: [{containerPort: 8333}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: hidden-store}
spec: {selector: {app: s3}, ports: [{port: 8333}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: isolate, namespace: shut}
spec: {podSelector: {}, policyTypes: [Egress]}
---
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata: {name: store}
spec:
  consumers: {namespaces: [open, bare, shut]}
  endpoints: [{url: 'https://s3.hidden-store.svc:8333'}]
";

pub(crate) fn platform() -> Result<ControlPlane> {
    let plane = ControlPlane::start()?;
    let api = &plane.api;
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.apply_yaml(&Operator::role("tenant-view")?)?;
    api.apply(&objects::stand_in_crd(
        "monitoring.coreos.com/v1",
        "PrometheusRule",
        "prometheusrules",
    ))?;
    databases::install(api)?;
    for name in ["open", "bare", "shut", "hidden-store"] {
        api.create(&objects::namespace(name, &json!({})))?;
        plane.tenant_account(&format!("{name}/user"), &["tenantry-tenant-view"])?;
    }
    api.apply_yaml(PLATFORM)?;
    databases::protect(api, "open/shop", 3)?;
    databases::protect(api, "shut/shop", 1)?;
    api.create(&databases::database("bare/orders"))?;
    Ok(plane)
}

pub(crate) fn rule(object: &str, alert: &str, expression: &str) -> Value {
    let groups = json!([{"name": "own", "rules": [{"alert": alert, "expr": expression}]}]);
    let rule = objects::new("monitoring.coreos.com/v1", "PrometheusRule", object);
    objects::merged(rule, &json!({"spec": {"groups": groups}}))
}

/// The exit code and the output. The arguments are split at spaces.
fn status(kubeconfig: &Path, arguments: &str) -> Result<(i32, String)> {
    let mut command = Process::command(bed::binary(), &workspace_root().join("examples/usage"));
    let output =
        command.arg("status").args(arguments.split(' ')).env("KUBECONFIG", kubeconfig).output()?;
    let printed = if output.stdout.is_empty() { output.stderr } else { output.stdout };
    Ok((output.status.code().context("no exit code")?, String::from_utf8(printed)?))
}

fn status_json(kubeconfig: &Path, arguments: &str) -> Result<Value> {
    let (_, printed) = status(kubeconfig, &format!("{arguments} --format=json"))?;
    serde_json::from_str(&printed).context(printed)
}

/// Such as `shut failing CutOff`.
fn verdict(tenant: &Value) -> String {
    let reasons = items(&tenant["reasons"]).map(|reason| &reason["reason"]);
    [&tenant["tenant"], &tenant["state"]]
        .into_iter()
        .chain(reasons)
        .map(text)
        .collect::<Vec<_>>()
        .join(" ")
}

fn verdicts(overview: &Value) -> Vec<String> {
    items(&overview["tenants"]).map(verdict).collect()
}

/// The API and whichever parts the arguments add, each under its own role; and its URL.
fn serve(plane: &ControlPlane, arguments: &[&str]) -> Result<(Operator, String)> {
    let roles = ["api", "check", "meter", "leader-election"].map(Operator::role);
    let account =
        plane.account_with("api", &roles.into_iter().collect::<Result<Vec<_>>>()?.join("---\n"))?;
    let address = format!("127.0.0.1:{}", sandbox::port()?);
    let arguments = [&["--enable=api", "--api-bind-address", &address], arguments].concat();
    let operator = Operator::start(bed::binary(), &account, &arguments)?;
    tenantry_testbed::wait::for_ok(|| Ok(std::net::TcpStream::connect(&address)?))?;
    Ok((operator, format!("http://{address}")))
}

/// With the meter, a ledger and prices. Every tenant has a pod, and some usage by now.
fn serve_with_usage(plane: &ControlPlane) -> Result<(Operator, String, String)> {
    let ledger = sandbox::folder("ledger")?.join("usage.db").display().to_string();
    let prices =
        "currency: EUR\nresources: {cpu: 3600}\ntenants: {bare: {resources: {cpu: 77777}}}\n";
    let prices = format!("--prices={}", sandbox::file("prices.yaml", prices)?.display());
    let (operator, url) = serve(plane, &["--enable=meter", "--ledger", &ledger, &prices])?;
    for name in ["open", "bare", "shut"] {
        plane.api.create(&objects::ready_pod(
            &format!("{name}/web"),
            "web",
            &json!({"cpu": "1"}),
        ))?;
    }
    tenantry_testbed::wait::until("all have usage", || {
        let overview = status_json(&plane.kubeconfig, &format!("-A --ledger={ledger}"))?;
        Ok(items(&overview["tenants"]).all(|tenant| tenant["usage"]["rows"][0].is_object()))
    })?;
    Ok((operator, url, ledger))
}
