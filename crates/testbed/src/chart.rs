//! Real Helm, on charts/tenantry.

use std::path::Path;

use serde_json::Value;

use crate::{ControlPlane, Process, programs, sandbox, workspace_root};

/// Where releases go.
pub const NAMESPACE: &str = "platform";

/// Runs `helm` with these words, of which CHART stands for the chart and these values.
pub fn helm(kubeconfig: Option<&Path>, words: &str, values: &Value) -> anyhow::Result<String> {
    let mut helm = Process::command(programs::pinned("helm")?, &sandbox::folder("helm")?);
    // Without any, Helm would try localhost:8080.
    let nowhere = ControlPlane::unreachable_kubeconfig()?;
    helm.env("KUBECONFIG", kubeconfig.unwrap_or(&nowhere)).args(["--namespace", NAMESPACE]);
    for word in words.split(' ') {
        if word == "CHART" {
            helm.arg(workspace_root().join("charts/tenantry"));
            helm.arg("--values").arg(sandbox::file("values.json", values.to_string())?);
        } else {
            helm.arg(word);
        }
    }
    Process::output(&mut helm)
}
