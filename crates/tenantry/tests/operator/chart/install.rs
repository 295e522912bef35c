//! Installing, upgrading and uninstalling on a real API server. No pod runs here.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::{Api, ControlPlane, Operator, objects, reference, wait};

use super::{NAMESPACE, everything, helm};
use crate::bed;

const CRD: &str = "CustomResourceDefinition";

pub(super) fn restricted_cluster() -> Result<ControlPlane> {
    let plane = ControlPlane::start()?;
    let level = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    plane.api.create(&objects::namespace(NAMESPACE, &level))?;
    Ok(plane)
}

/// Creates the pod that a template describes, which Pod Security then judges.
pub(super) fn admit(api: &Api, name: &str, template: &Value) -> Result<Value> {
    api.create(&objects::merged(
        objects::new("v1", "Pod", &format!("{NAMESPACE}/{name}")),
        template,
    ))
}

#[test]
fn on_a_plain_cluster_the_defaults_meter_and_an_uninstall_deletes_no_data() -> Result<()> {
    let plane = restricted_cluster()?;
    let (api, admin) = (&plane.api, Some(&*plane.kubeconfig));
    helm(admin, "install tenantry CHART", &json!({}))?;
    let template = api.get("Deployment", "platform/tenantry")?["spec"]["template"].take();
    admit(api, "operator", &template)?;

    let arguments = template["spec"]["containers"][0]["args"].as_array().context("no args")?;
    let mut arguments: Vec<_> = arguments.iter().skip(1).filter_map(Value::as_str).collect();
    // In a pod, that namespace is the default.
    arguments.retain(|argument| !argument.starts_with("--leader-elect-lease"));
    arguments.push("--leader-elect-lease=platform/tenantry");
    let account = plane.kubeconfig_of("platform/tenantry")?;
    let operator = Operator::start(bed::binary(), &account, &arguments)?;
    wait::for_ok(|| api.create(&objects::monitor("default/shop", "shop")))?;
    api.create(&objects::ready_pod("default/shop", "shop", &json!({"cpu": "1"})))?;
    wait::for_ok(|| api.get("Workload", "default/pod-shop"))?;
    drop(operator);

    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {
            "user": "system:serviceaccount:platform:tenantry",
            "resourceAttributes": {"verb": "get", "resource": "secrets", "namespace": "default"},
        },
    });
    assert_eq!(api.create(&review)?["status"]["allowed"], false);

    let more = json!({"backup": {"enabled": true}, "ledger": {"volume": {"enabled": true}}});
    helm(admin, "upgrade tenantry CHART", &more)?;
    let crds = api.list(CRD, "")?.len();
    assert!(helm(admin, "get manifest tenantry", &more)?.contains("name: workloads.cozystack.io"));
    helm(admin, "uninstall tenantry", &more)?;
    assert!(api.find("Deployment", "platform/tenantry")?.is_none());
    let is_staying = |object: &&Value| object["metadata"]["deletionTimestamp"].is_null();
    assert_eq!(api.list(CRD, "")?.iter().filter(is_staying).count(), crds);
    api.get("Workload", "default/pod-shop")?;
    let claim = api.get("PersistentVolumeClaim", "platform/tenantry-ledger")?;

    helm(admin, "install tenantry CHART", &more)?;
    let adopted = api.get("PersistentVolumeClaim", "platform/tenantry-ledger")?;
    assert_eq!(adopted["metadata"]["uid"], claim["metadata"]["uid"]);
    Ok(())
}

#[test]
fn everything_installs_beside_cozystack_and_leaves_its_crds_alone() -> Result<()> {
    let Some(reference) = reference() else { return Ok(()) };
    let plane = restricted_cluster()?;
    let (api, admin) = (&plane.api, Some(&*plane.kubeconfig));
    let theirs = [
        "workloads.cozystack.io",
        "workloadmonitors.cozystack.io",
        "backups.backups.cozystack.io",
        "servicemonitors.monitoring.coreos.com",
        "prometheusrules.monitoring.coreos.com",
    ];
    for name in theirs {
        api.apply(&bed::real_crd(&reference, name)?)?;
    }
    let versions = || -> Result<Vec<Value>> {
        let version = |name| Ok(api.get(CRD, name)?["metadata"]["resourceVersion"].take());
        theirs.into_iter().map(version).collect()
    };
    let before = versions()?;

    // Helm applies on the server's side, where a field that a schema lacks is an error.
    helm(admin, "install billing CHART", &everything())?;
    helm(admin, "upgrade billing CHART", &everything())?;
    let deployment = api.get("Deployment", "platform/billing-tenantry")?;
    admit(api, "operator", &deployment["spec"]["template"])?;
    let cronjob = api.get("CronJob", "platform/billing-tenantry-grafana-token")?;
    admit(api, "token", &cronjob["spec"]["jobTemplate"]["spec"]["template"])?;
    assert_eq!(
        api.get("SharedService", "backup-store")?["spec"]["endpoints"][0]["ca"]["name"],
        "seaweedfs-ca"
    );
    let to_gateway = api.get("SharedService", "backups")?["spec"].take();
    assert_eq!(to_gateway["endpoints"][0]["ca"]["name"], "billing-tenantry-gateway-tls");
    assert_eq!(to_gateway["open"], true);
    let rules = api.get("PrometheusRule", "platform/billing-tenantry")?["spec"].to_string();
    assert!(rules.contains(r#"job=\"billing-tenantry\", namespace=\"platform\""#), "{rules}");
    assert!(!rules.contains(r#"=\"tenantry"#), "{rules}");

    helm(admin, "uninstall billing", &everything())?;
    assert_eq!(versions()?, before);
    Ok(())
}

#[test]
fn cozystack_s_api_being_down_starts_no_second_writer() -> Result<()> {
    let plane = restricted_cluster()?;
    let spec = json!({
        "group": "apps.cozystack.io", "version": "v1alpha1", "groupPriorityMinimum": 1000, "versionPriority": 15,
        "service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    let service =
        objects::new("apiregistration.k8s.io/v1", "APIService", "v1alpha1.apps.cozystack.io");
    plane.api.create(&objects::merged(service, &json!({"spec": spec})))?;
    helm(Some(&plane.kubeconfig), "install tenantry CHART", &json!({}))?;
    assert!(
        plane
            .api
            .get("Deployment", "platform/tenantry")?
            .to_string()
            .contains("--write-workloads=false")
    );
    Ok(())
}
