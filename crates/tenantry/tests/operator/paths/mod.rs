//! `--enable paths` and `reach --cluster`.
//!
//! No CNI runs here. These tests show which policies the API server holds, and the engine, which
//! has its own tests, says what they allow.

pub(crate) mod cozystack;
mod gateway;
mod plain;
mod probe;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::json::text;
use tenantry_testbed::{Api, ControlPlane, Operator, Process, sandbox, wait, workspace_root};

use crate::bed;

const SURVEYS: &str = "tenantry_paths_surveys_total";

pub(crate) fn cluster() -> Result<ControlPlane> {
    let plane = ControlPlane::start()?;
    plane.api.apply(&bed::own_crd("sharedservices.tenantry.io")?)?;
    Ok(plane)
}

fn paths(plane: &ControlPlane, arguments: &[&str]) -> Result<Operator> {
    let account = plane.account_with("paths", &Operator::role("paths")?)?;
    Operator::start(bed::binary(), &account, &[&["--enable=paths"], arguments].concat())
}

/// The exit code and all output of a command on the cluster. The arguments are split at spaces.
pub(crate) fn tenantry(kubeconfig: &Path, arguments: &str) -> Result<(Option<i32>, String)> {
    let output = Process::command(bed::binary(), &sandbox::folder("reach")?)
        .current_dir(workspace_root())
        .args(arguments.split(' '))
        .args(["--cluster".as_ref(), "--kubeconfig".as_ref(), kubeconfig.as_os_str()])
        .output()?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

pub(crate) fn backups(consumers: &Value, endpoints: &Value, open: bool) -> Value {
    json!({"apiVersion": "tenantry.io/v1alpha1", "kind": "SharedService", "metadata": {"name": "backups"},
        "spec": {"consumers": consumers, "endpoints": endpoints, "open": open}})
}

fn status(api: &Api) -> Result<Value> {
    Ok(api.get("SharedService", "backups")?["status"].take())
}

/// Waits until the status lists exactly these, each as `namespace reason`.
#[track_caller]
fn until_tenants(api: &Api, expected: &[&str]) -> Result<()> {
    wait::for_value(expected, || {
        let mut tenants = Vec::new();
        for group in status(api)?["tenants"].as_array().into_iter().flatten() {
            let names = group["namespaces"].as_array().into_iter().flatten();
            tenants.extend(names.map(|name| format!("{} {}", text(name), text(&group["reason"]))));
        }
        tenants.sort();
        Ok(tenants)
    })
}

/// tenantry's policies of a kind, as `namespace/name`.
fn own_policies(api: &Api, kind: &str) -> Result<Vec<String>> {
    let all = api.list(kind, "")?;
    let metadata = all.iter().map(|policy| &policy["metadata"]);
    let own = metadata
        .filter(|metadata| metadata["labels"]["app.kubernetes.io/managed-by"] == "tenantry");
    let mut names: Vec<_> = own
        .map(|metadata| format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])))
        .collect();
    names.sort();
    Ok(names)
}

/// Has the operator work everything out a few times more: a clock for showing that nothing happens.
fn survey_again(api: &Api, operator: &Operator) -> Result<()> {
    for _ in 0..3 {
        let before = operator.metric(SURVEYS, &[])?;
        api.patch(
            "Namespace",
            "default",
            &json!({"metadata": {"labels": {"survey": before.to_string()}}}),
        )?;
        wait::until("another survey", || Ok(operator.metric(SURVEYS, &[])? > before))?;
    }
    Ok(())
}
