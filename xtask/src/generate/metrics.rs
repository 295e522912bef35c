//! The reference of metrics: what an operator with every part on declares.

use std::collections::BTreeMap;
use std::path::Path;

use tenantry_testbed::{ControlPlane, Operator, sandbox, wait};

use super::markdown::row;

const INTRODUCTION: &str = "# Metrics

`tenantry run` serves them at `:8080/metrics`. A standby has none of the parts' own.
What is not known is absent, never 0.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
";

pub(super) fn page(tenantry: &Path) -> anyhow::Result<String> {
    let ledger = sandbox::folder("ledger")?.join("ledger.db");
    let arguments = [
        "--enable=meter,paths,backup,alerts,grafana,gateway,api",
        "--api-bind-address=127.0.0.1:0",
        "--prometheus=http://127.0.0.1:1",
        "--gateway-bind-address=127.0.0.1:0",
        "--backup-credentials=none/none",
        &format!("--ledger={}", ledger.display()),
    ];
    let operator =
        Operator::spawn(tenantry, &ControlPlane::unreachable_kubeconfig()?, &arguments, &[])?;
    // The parts start in turn, and each declares its metrics before it watches.
    wait::until("the last part has started", || {
        Ok(operator.process.log().contains("grafanatokens"))
    })?;
    let exposition = operator.metrics()?;

    let comments = |keyword: &'static str| -> BTreeMap<_, _> {
        exposition.lines().filter_map(|line| line.strip_prefix(keyword)?.split_once(' ')).collect()
    };
    let types = comments("# TYPE ");
    let mut page = INTRODUCTION.to_owned();
    for (name, help) in comments("# HELP ") {
        let (meaning, labels) =
            help.trim_end_matches('.').split_once(". Labels: ").unwrap_or((help, ""));
        let labels: Vec<_> =
            labels.split_terminator(", ").map(|label| format!("`{label}`")).collect();
        let suffix = if types[name] == "counter" { "_total" } else { "" };
        let meaning = meaning.trim_end_matches('.');
        page += &row(&[&format!("`{name}{suffix}`"), types[name], &labels.join(", "), meaning]);
    }
    Ok(page)
}
