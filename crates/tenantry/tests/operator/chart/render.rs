//! What values render to.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::{Operator, Process, objects, sandbox};

use super::{everything, helm, of_kind, render};
use crate::bed;

fn container(objects: &[Value]) -> Result<&Value> {
    let deployment = of_kind(objects, "Deployment").next().context("no Deployment")?;
    Ok(&deployment["spec"]["template"]["spec"]["containers"][0])
}

fn arguments(container: &Value) -> Vec<&str> {
    container["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

#[test]
fn each_part_gets_its_own_role_and_no_other() -> Result<()> {
    for part in ["meter", "paths", "backup", "alerts", "grafana", "api"] {
        let off = json!({
            "meter": {"enabled": false}, "alerts": {"prometheus": "http://vm:8428"},
            "api": {"plainHTTP": true}, "tenantRoles": {"enabled": false},
        });
        let objects = render(&objects::merged(off, &json!({part: {"enabled": true}})))?;
        assert!(arguments(container(&objects)?).contains(&&*format!("--enable={part}")));
        let rules: Vec<_> = of_kind(&objects, "ClusterRole").map(|role| &role["rules"]).collect();
        let role =
            |part| anyhow::Ok(objects::from_yaml(&Operator::role(part)?)?[0]["rules"].take());
        let gateway = (part == "backup").then(|| role("gateway")).transpose()?;
        let check = (part == "api").then(|| role("check")).transpose()?;
        let expected: Vec<_> = gateway.into_iter().chain([role(part)?]).chain(check).collect();
        assert_eq!(rules, expected.iter().collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn the_cronjob_alone_needs_nothing_outside_its_namespace() -> Result<()> {
    let token = everything()["grafanaToken"].take();
    let objects = render(&json!({"meter": {"enabled": false}, "grafanaToken": token}))?;
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["ServiceAccount", "Role", "RoleBinding", "CronJob"]);
    Ok(())
}

#[test]
fn the_metrics_endpoint_is_an_argument_only_when_set_and_never_with_a_password() -> Result<()> {
    let endpoints = |meter: Value| -> Result<(Vec<String>, Value)> {
        let objects = render(&json!({"meter": meter}))?;
        let container = container(&objects)?;
        let flags =
            arguments(container).into_iter().filter(|flag| flag.contains("metrics-endpoint"));
        Ok((flags.map(str::to_owned).collect(), container["env"].clone()))
    };
    assert_eq!(endpoints(json!({}))?, (vec![], Value::Null));
    let (flags, _) = endpoints(json!({"seaweedfsMetricsEndpoint": "http://vm:8428"}))?;
    assert_eq!(flags, ["--seaweedfs-metrics-endpoint=http://vm:8428"]);

    let from_secret = json!({"seaweedfsMetricsSecret": {"name": "vm", "endpointKey": "url"}});
    let variable = json!({
        "name": "TENANTRY_SEAWEEDFS_METRICS_ENDPOINT",
        "valueFrom": {"secretKeyRef": {"name": "vm", "key": "url"}},
    });
    assert_eq!(endpoints(from_secret)?, (vec![], json!([variable])));
    Ok(())
}

#[test]
fn values_that_would_mislead_are_refused_with_the_cause() {
    let volume = json!({"volume": {"enabled": true}});
    for (values, cause) in [
        (json!({"replicaCount": 2, "ledger": volume}), "cannot share a SQLite ledger"),
        (
            json!({"ledger": {"volume": {"enabled": true}, "postgres": {"secretName": "db"}}}),
            "not both",
        ),
        (
            json!({"meter": {"enabled": false}, "paths": {"enabled": true}, "ledger": volume}),
            "the meter writes",
        ),
        (json!({"meter": {"enabled": false}}), "nothing is switched on"),
        (json!({"ledger": {"prices": {"currency": "EUR"}}}), "needs a ledger"),
        (json!({"meter": {"seaweedfsMetricsEndpoint": "http://u:hunter2@vm"}}), "in a Secret"),
        (json!({"meter": {"seaweedfsMetricsEndpoint": "vm:8428"}}), "must start with"),
        (json!({"meter": {"seaweedfsMetricsSecret": {"name": "vm"}}}), "at least one of"),
        (
            json!({"meter": {"seaweedfsMetricsSecret": {"name": "vm", "tokenKey": "t"}}}),
            "exactly one endpoint",
        ),
        (json!({"backupStorage": {"endpoint": "https://s3", "open": true}}), "needs paths.enabled"),
        (json!({"alerts": {"enabled": true}}), "exactly one server"),
        (json!({"alerts": {"ruler": "http://u:hunter2@vm"}}), "alerts.ruler would put credentials"),
        (json!({"alerts": {"prometheusSecret": {"tokenKey": "t"}}}), "needs a name"),
        (json!({"api": {"enabled": true}}), "exactly one of api.tlsSecretName"),
        (json!({"grafanaToken": {"enabled": true}}), "needs a url"),
        (json!({"meter": {"enable": true}}), "'enable'"),
        (json!({"paths": {"cni": "flannel"}}), "/paths/cni"),
    ] {
        let error = render(&values).expect_err(cause).to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{values}: {error}");
    }
}

#[test]
fn on_cozystack_the_meter_writes_nothing_unless_told_to() -> Result<()> {
    let served = "apps.cozystack.io/v1alpha1,cozystack.io/v1alpha1/Workload,cozystack.io/v1alpha1/WorkloadMonitor";
    for (setting, flag) in [(json!("auto"), "false"), (json!(true), "true")] {
        let values = json!({"meter": {"writeWorkloads": setting}});
        let yaml =
            helm(None, &format!("template tenantry CHART --api-versions {served}"), &values)?;
        let objects = objects::from_yaml(&yaml)?;
        assert!(arguments(container(&objects)?).contains(&&*format!("--write-workloads={flag}")));
        assert_eq!(of_kind(&objects, "CustomResourceDefinition").count(), 0);
    }
    Ok(())
}

#[test]
fn prices_reach_the_operator_as_values_or_as_text() -> Result<()> {
    let examples = tenantry_testbed::workspace_root().join("examples/usage");
    let text = std::fs::read_to_string(examples.join("prices.yaml"))?
        + "changes:\n- {from: 2026-03-16, resources: {cpu: 0.03}}\n";
    let statement = |prices: &str| {
        let mut usage = Process::command(bed::binary(), &examples);
        usage.args(["usage", "--ledger=march.db", "--month=2026-03", "--format=json"]);
        let statement: Value = serde_json::from_str(&Process::output(
            usage.env("TENANTRY_PRICES", sandbox::file("prices.yaml", prices)?),
        )?)?;
        anyhow::Ok(statement["tenants"].clone())
    };
    for prices in [json!(text), objects::from_yaml(&text)?.remove(0)] {
        let objects = render(&json!({"ledger": {"volume": {"enabled": true}, "prices": prices}}))?;
        let file =
            &of_kind(&objects, "ConfigMap").next().context("no ConfigMap")?["data"]["prices.yaml"];
        assert_eq!(statement(file.as_str().context("no file")?)?, statement(&text)?);
        assert_eq!(container(&objects)?["env"][1]["value"], "/etc/tenantry/prices/prices.yaml");
    }
    Ok(())
}

#[test]
fn the_binary_knows_every_flag_that_the_chart_can_give() -> Result<()> {
    helm(None, "lint --strict CHART", &everything())?;
    let objects = render(&objects::merged(everything(), &json!({"dryRun": true})))?;
    let cronjob = of_kind(&objects, "CronJob").next().context("no CronJob")?;
    let job = &cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    for container in [container(&objects)?, job] {
        // Arguments are parsed in order, so --help is reached only if all before it are known.
        let mut command = Process::command(bed::binary(), &sandbox::folder("flags")?);
        let help = Process::output(command.args(arguments(container)).arg("--help"))?;
        for variable in container["env"].as_array().into_iter().flatten() {
            assert!(help.contains(variable["name"].as_str().context("no name")?), "{variable}");
        }
    }
    Ok(())
}
