//! Commands, flags, exit codes, JSON, CRDs and metrics, and the baseline file.

use anyhow::{Result, ensure};
use serde_json::Value;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{ControlPlane, Operator, objects, sandbox, wait};

use crate::{Facts, Run, binary, ensure_kept, json_fields, leaves, released, text_of};

#[test]
fn commands_keep_their_flags_variables_and_defaults() -> Result<()> {
    let (mut facts, mut pending) = (Facts::new(), vec!["tenantry".to_owned()]);
    while let Some(command) = pending.pop() {
        let arguments = format!("{command} --help").replacen("tenantry ", "", 1);
        let help = Run::new(&arguments, &[("COLUMNS", "1000")])?.ok()?.stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        pending.extend(names.map(|name| format!("{command} {name}")));
        facts.extend(flags(&help).iter().map(|fact| format!("{command} {fact}")));
    }
    ensure_kept("commands", &facts)
}

/// What a help text says of each flag, without the prose.
fn flags(help: &str) -> Vec<String> {
    let (mut facts, mut flag) = (Vec::new(), "");
    for line in help.lines() {
        let words = line.trim_start();
        if words.starts_with(['-', '<', '[']) && (2..=6).contains(&(line.len() - words.len())) {
            let head = words.split("  ").next().unwrap_or_default();
            let names: Vec<_> =
                head.split([' ', ',']).filter(|word| word.starts_with('-')).collect();
            flag = names.last().unwrap_or(&"ARGUMENT");
            facts.extend(names.iter().map(|name| (*name).to_owned()));
            if !names.is_empty() && head.contains('<') {
                facts.push(format!("{flag} takes a value"));
            }
        } else if let Some(value) = words.strip_prefix("- ") {
            facts.push(format!("{flag} takes {}", value.split(':').next().unwrap_or_default()));
        }
        for (key, value) in
            words.split('[').filter_map(|note| note.split_once(']')?.0.split_once(": "))
        {
            match key {
                "env" => facts.push(format!("{flag} or ${}", value.trim_end_matches('='))),
                // A default of several words is prose.
                "default" if !value.contains(' ') => {
                    facts.push(format!("{flag} defaults to {value}"));
                }
                "possible values" => {
                    facts.extend(value.split(", ").map(|value| format!("{flag} takes {value}")));
                }
                "alias" | "aliases" => facts.extend(value.split(", ").map(str::to_owned)),
                _ => {}
            }
        }
    }
    facts
}

#[test]
fn commands_keep_their_exit_codes_and_json() -> Result<()> {
    const RUNS: &[&str] = &[
        "--version",
        "check sound.yaml",
        "check absent.yaml",
        "check rules.yaml --baseline absent.json",
        "check rules.yaml --config config.yaml",
        "check rules.yaml platform.yaml --format json",
        "check one-rule.yaml --format github --engine victoriametrics --fail-on advice",
        "check one-rule.yaml --format sarif --fail-on-skipped",
        "check --cluster --kubeconfig absent",
        "explain phantom-series",
        "explain absent",
        "reach tenant-root svc/tenant-root/s3 --port 8333 -f platform.yaml --format json",
        "reach tenant-shop-dev https://s3.example.org -f platform.yaml --format json",
        "reach tenant-shop-dev https://s3.example.org -f platform.yaml --fix",
        "reach tenant-root svc/tenant-root/s3 --port 8333 -f platform.yaml -f undecided.yaml --format json",
        "reach tenant-root svc/tenant-root/absent -f platform.yaml",
        "reach --all -f platform.yaml --format json",
        "reach --all -f platform.yaml --format lines --cni cilium --cilium-version 1.18",
        "reach --all -f platform.yaml --format mermaid",
        "reach --expect expected.tsv -f platform.yaml --format json",
        "usage --ledger absent.db",
        "backup list --kubeconfig absent",
        "run --enable meter --kubeconfig absent --metrics-bind-address 0 --health-probe-bind-address 0",
        "completions bash",
    ];
    let mut facts = Facts::new();
    for arguments in RUNS {
        let run = Run::new(arguments, &[])?;
        facts.insert(format!("{arguments} exits {}", run.code));
        if arguments.ends_with("--format json") {
            let label = arguments.split(" -f ").next().unwrap_or_default();
            facts.extend(json_fields(label, &run.json()?));
        }
    }
    ensure_kept("outputs", &facts)
}

/// Configs, baselines and silencing comments name them.
#[test]
fn checks_keep_their_names() -> Result<()> {
    let names = std::fs::read_to_string(released("input/checks.txt"))?;
    names.lines().try_for_each(|name| Run::new(&format!("explain {name}"), &[])?.ok().map(drop))
}

#[test]
fn a_baseline_still_covers_its_findings() -> Result<()> {
    let check = "check rules.yaml platform.yaml --format json";
    let all = Run::new(check, &[])?;
    let rest =
        Run::new(&format!("{check} --baseline ../stored/baseline.json"), &[])?.ok()?.json()?;
    assert_eq!(all.code, 1);
    assert_eq!(rest["coverage"]["baselined"], 19, "{rest:#}");
    Ok(())
}

#[test]
fn crds_keep_their_fields_and_require_no_more() -> Result<()> {
    let mut facts = Facts::new();
    for crd in objects::from_yaml(&Operator::crds(&binary())?)? {
        let (name, spec) = (text(&crd["metadata"]["name"]), &crd["spec"]);
        facts.insert(format!("{name} is {}", text(&spec["scope"])));
        let names = leaves(name, &spec["names"]).into_iter();
        facts.extend(names.map(|(path, value)| format!("{path} = {value}")));
        for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
            let root = format!("{}/{} ", text(&spec["names"]["kind"]), text(&version["name"]));
            describe_schema(&root, &version["schema"]["openAPIV3Schema"], &mut facts);
        }
    }
    ensure_kept("crds", &facts)
}

fn describe_schema(path: &str, schema: &Value, facts: &mut Facts) {
    facts.extend(items(&schema["enum"]).map(|value| format!("{path} takes {value}")));
    facts.extend(schema.get("default").map(|value| format!("{path} defaults to {value}")));
    let required: Vec<_> = items(&schema["required"]).map(text).collect();
    if let Some(fields) = schema["properties"].as_object() {
        facts.insert(format!("{path} requires {required:?}"));
        for (name, field) in fields {
            facts.insert(format!("{path}.{name}: {}", field["type"].as_str().unwrap_or("any")));
            describe_schema(&format!("{path}.{name}"), field, facts);
        }
    }
    for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        describe_schema(&format!("{path}[]"), inner, facts);
    }
}

#[test]
fn metrics_keep_their_names_types_and_labels() -> Result<()> {
    let ledger = sandbox::folder("ledger")?.join("ledger.db");
    let environment = [
        ("TENANTRY_ENABLE", "meter,paths,backup,grafana"),
        ("TENANTRY_BACKUP_CREDENTIALS", "none/none"),
        ("TENANTRY_LEDGER", text_of(&ledger)?),
    ];
    let nowhere = ControlPlane::unreachable_kubeconfig()?;
    let operator = Operator::spawn(&binary(), &nowhere, &[], &environment)?;
    // The parts declare their metrics as they start.
    wait::for_ok(|| {
        let (exposition, mut facts) = (operator.metrics()?, Facts::new());
        ensure!(exposition.contains("grafanatokens"), "the last part has not started");
        for line in exposition.lines() {
            facts.extend(line.strip_prefix("# TYPE ").map(str::to_owned));
            if let Some((name, help)) =
                line.strip_prefix("# HELP ").and_then(|line| line.split_once(' '))
                && let Some((_, labels)) = help.trim_end_matches('.').split_once(". Labels: ")
            {
                facts.extend(labels.split(", ").map(|label| format!("{name} has {label}")));
            }
        }
        ensure_kept("metrics", &facts)
    })
}
