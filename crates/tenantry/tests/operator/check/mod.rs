//! `check --cluster`.

mod alerts;
mod backups;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{ControlPlane, Operator, Process, objects, reference, sandbox};

use crate::bed;
use crate::paths::{backups, cluster, tenantry};

const ALWAYS_FIRES: &str = "time() - (last_success{job=\"backup\"} or vector(0)) > 3600";

/// Stands in for VictoriaMetrics' own, which is not among the reference data.
const VM_RULE_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: vmrules.operator.victoriametrics.com}
spec:
  group: operator.victoriametrics.com
  scope: Namespaced
  names: {kind: VMRule, plural: vmrules}
  versions:
  - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

const TENANTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: root}}
--- {apiVersion: v1, kind: Namespace, metadata: {name: child}}
--- {apiVersion: v1, kind: Pod, metadata: {name: s3, namespace: root, labels: {app: s3}}, spec: {containers: [{name: s3, image: s3}]}}
--- {apiVersion: v1, kind: Service, metadata: {name: s3, namespace: root}, spec: {selector: {app: s3}, ports: [{port: 8333}]}}
--- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: isolate, namespace: child}, spec: {podSelector: {}, policyTypes: [Egress]}}
";

struct Checked {
    code: Option<i32>,
    report: Value,
}

impl Checked {
    fn run(kubeconfig: &Path) -> Result<Self> {
        Self::of(kubeconfig, "--cluster")
    }

    /// The arguments are split at spaces.
    fn of(kubeconfig: &Path, arguments: &str) -> Result<Self> {
        let output = Process::command(bed::binary(), &sandbox::folder("check")?)
            .args(["check", "--format=json"].into_iter().chain(arguments.split(' ')))
            .env("KUBECONFIG", kubeconfig)
            .output()?;
        anyhow::ensure!(!output.stdout.is_empty(), "{output:?}");
        Ok(Self { code: output.status.code(), report: serde_json::from_slice(&output.stdout)? })
    }

    /// Some fields of each item of a list, with spaces between.
    fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
        let row = |item: &Value| {
            let cells = fields.iter().filter_map(|field| item[field].as_str());
            cells.collect::<Vec<_>>().join(" ")
        };
        list.as_array().into_iter().flatten().map(row).collect()
    }

    fn found(&self) -> Vec<String> {
        Self::rows(&self.report["findings"], &["severity", "check", "subject"])
    }

    fn skipped(&self) -> Vec<String> {
        Self::rows(&self.report["coverage"]["skipped"], &["file"])
    }

    /// A field of the first finding about a subject.
    fn about(&self, subject: &str, field: &str) -> &str {
        let mut findings = self.report["findings"].as_array().into_iter().flatten();
        let finding = findings.find(|finding| finding["subject"] == subject);
        finding.and_then(|finding| finding[field].as_str()).unwrap_or_default()
    }
}

fn checker(plane: &ControlPlane) -> Result<std::path::PathBuf> {
    plane.account_with("check", &Operator::role("check")?)
}

fn rule(kind: &str, object: &str, alert: &str, expr: &str) -> Value {
    let version = match kind {
        "VMRule" => "operator.victoriametrics.com/v1beta1",
        _ => "monitoring.coreos.com/v1",
    };
    let groups = json!([{"name": "g", "rules": [{"alert": alert, "expr": expr}]}]);
    objects::merged(objects::new(version, kind, object), &json!({"spec": {"groups": groups}}))
}

/// A bucket's Workload whose two sizes have this value and these annotations.
fn bucket(object: &str, size: Option<&str>, marks: &[(&str, &str)]) -> Value {
    let mut workload = objects::new("cozystack.io/v1alpha1", "Workload", object);
    workload["status"] = json!({"kind": "bucket", "resources": {}});
    for resource in ["s3-storage-bytes", "s3-physical-storage-bytes"] {
        if let Some(size) = size {
            workload["status"]["resources"][resource] = json!(size);
        }
        for (field, value) in marks {
            workload["metadata"]["annotations"][format!("tenantry.io/{resource}.{field}")] =
                json!(value);
        }
    }
    workload
}

#[test]
fn rules_paths_and_sizes_are_checked_and_what_may_not_be_listed_is_named() -> Result<()> {
    let Some(reference) = reference() else { return Ok(()) };
    let plane = cluster()?;
    let (api, checker) = (&plane.api, checker(&plane)?);
    let empty = Checked::run(&checker)?;
    assert_eq!((empty.code, empty.skipped()), (Some(2), Vec::new()), "nothing is not clean");

    for name in ["prometheusrules.monitoring.coreos.com", "workloads.cozystack.io"] {
        api.apply(&bed::real_crd(&reference, name)?)?;
    }
    api.apply_yaml(VM_RULE_CRD)?;
    api.apply_yaml(TENANTS)?;
    let (consumers, url) = (json!({"namespaces": ["root", "child"]}), "http://s3.root.svc:8333");
    let (now, long_ago) = (jiff::Timestamp::now().to_string(), "2020-01-02T03:04:05Z");
    let doubt = |state, reason, since| [("state", state), ("reason", reason), ("since", since)];
    for object in [
        rule("PrometheusRule", "root/backups", "Overdue", ALWAYS_FIRES),
        rule("VMRule", "root/backups", "Overdue", ALWAYS_FIRES),
        rule("VMRule", "child/queues", "QueueLong", "queue_length > 100 and\nqueue_length > 5\n"),
        rule("VMRule", "child/off", "Off", "vector(0)"),
        backups(&consumers, &json!([{"url": url}]), true),
        bucket("root/bucket-fine", Some("1Gi"), &[("state", "measured")]),
        bucket("root/bucket-held", Some("5Gi"), &doubt("held", "Timeout", long_ago)),
        bucket("root/bucket-new", None, &doubt("unknown", "NotYetMeasured", &now)),
        bucket("root/bucket-theirs", Some("0"), &[]),
        bucket("root/bucket-theirs-without-size", None, &[]),
        bucket("root/pod-web", None, &[]),
    ] {
        api.create(&object)?;
    }

    let writes = || api.writes_to(&["networkpolicies", "sharedservices", "workloads", "vmrules"]);
    let writes_before = writes()?;
    let all = Checked::run(&checker)?;
    assert_eq!(
        all.found(),
        [
            "error phantom-series Overdue",
            "error cut-off child",
            "error constant Off",
            "warning unmeasured-bucket root/bucket-held",
            "advice unmeasured-bucket root/bucket-new",
            "warning unmeasured-bucket root/bucket-theirs-without-size",
        ]
    );
    let counts = ["rules", "paths", "buckets"].map(|kind| all.report["coverage"][kind].as_u64());
    assert_eq!((all.code, counts), (Some(1), [Some(3), Some(2), Some(4)]));
    assert_eq!(all.skipped(), ["bucket sizes"]);
    assert_eq!(all.about("Overdue", "file"), "PrometheusRule root/backups");
    let held = format!("held at 5Gi since {long_ago} (Timeout)");
    assert!(all.about("root/bucket-held", "message").ends_with(&held));
    insta::assert_snapshot!(tenantry(&checker, "check")?.1.replace(&now, "NOW"));
    assert_eq!(writes()?, writes_before);

    // Without the policies, the child would look open.
    let role = Operator::role("check")?.replace("tenantry-check", "less");
    let role = role.replace("ingressclasses, networkpolicies", "ingressclasses");
    let less = plane.account_with("less", &role.replace("[vmrules]", "[vmalerts]"))?;
    let some = Checked::run(&less)?;
    assert_eq!(some.skipped(), ["VMRules", "bucket sizes", "tenants' paths"]);
    assert_eq!(some.report["coverage"]["paths"], 0);
    assert_eq!(some.found()[0], "error phantom-series Overdue");
    let reason = some.report["coverage"]["skipped"][2]["reason"].to_string();
    assert!(reason.contains("cannot list networkpolicies"), "{reason}");

    api.apply_yaml(all.about("child", "fix"))?;
    assert_eq!(Checked::run(&checker)?.about("child", "message"), "");

    let none = Checked::run(&plane.account_with("none", "")?)?;
    assert_eq!((none.code, none.skipped().len()), (Some(2), 5));
    Ok(())
}

#[test]
fn live_rules_give_the_findings_of_their_files() -> Result<()> {
    let Some(reference) = reference() else { return Ok(()) };
    let plane = ControlPlane::start()?;
    plane.api.apply(&bed::real_crd(&reference, "prometheusrules.monitoring.coreos.com")?)?;
    plane.api.apply(&objects::namespace("monitoring", &json!({})))?;
    let folder = reference.join("rules/kube-prometheus");
    for file in std::fs::read_dir(&folder)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            plane.api.apply_yaml(&std::fs::read_to_string(path)?)?;
        }
    }
    let told = |checked: Checked| {
        let mut findings = Checked::rows(&checked.report["findings"], &["check", "message", "fix"]);
        findings.sort();
        (checked.report["coverage"]["rules"].clone(), findings)
    };
    let in_files = told(Checked::of(&plane.kubeconfig, &folder.to_string_lossy())?);
    assert!(in_files.0.as_u64() > Some(200) && !in_files.1.is_empty());
    assert_eq!(told(Checked::run(&checker(&plane)?)?), in_files);
    Ok(())
}

#[test]
fn a_server_that_does_not_answer_is_one_error() -> Result<()> {
    let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let kubeconfig = sandbox::folder("check")?.join("kubeconfig");
    let config = json!({"current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}]});
    std::fs::write(&kubeconfig, config.to_string())?;
    let (code, said) = tenantry(&kubeconfig, "check")?;
    assert!(code == Some(2) && said.starts_with("error: cannot list"), "{said}");
    assert_eq!(said.lines().count(), 1);
    Ok(())
}
