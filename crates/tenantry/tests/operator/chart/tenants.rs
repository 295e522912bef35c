//! What an installation gives to tenants: roles, columns in kubectl, and the API.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{
    ControlPlane, Operator, Process, databases, http, objects, programs, sandbox, wait,
};

use super::helm;
use super::install::restricted_cluster;
use crate::bed;

fn kubectl(plane: &ControlPlane, account: &str, words: &str) -> Result<String> {
    let folder = sandbox::folder("kubectl")?;
    std::os::unix::fs::symlink(bed::binary(), folder.join("kubectl-tenantry"))?;
    let mut kubectl = Process::command(programs::pinned("kubectl")?, &folder);
    kubectl.env("PATH", &folder).env("KUBECONFIG", plane.kubeconfig_of(account)?);
    Ok(String::from_utf8(kubectl.args(words.split(' ')).output()?.stdout)?)
}

#[test]
fn view_edit_and_admin_gain_rights_and_none_can_write_what_is_restored_or_billed() -> Result<()> {
    let mut plane = restricted_cluster()?;
    plane.start_controller_manager()?;
    let values = json!({"backup": {"enabled": true}, "api": {"enabled": true, "plainHTTP": true}});
    helm(Some(&plane.kubeconfig), "install tenantry CHART", &values)?;
    let api = &plane.api;
    api.create(&objects::namespace("shop", &json!({})))?;
    let may = |role: &str, verb: &str, resource: &str| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let group =
            if resource.starts_with("workload") { "cozystack.io" } else { "backups.cozystack.io" };
        let asked = json!({"namespace": "shop", "verb": verb, "group": group, "resource": resource, "subresource": subresource});
        let spec = json!({"user": format!("system:serviceaccount:shop:{role}"), "resourceAttributes": asked});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        anyhow::Ok(api.create(&review)?["status"]["allowed"] == true)
    };
    for role in ["view", "edit", "admin"] {
        plane.tenant_account(&format!("shop/{role}"), &[role])?;
        wait::until("it is aggregated", || {
            Ok(may(role, "list", "backups")? && may(role, "list", "workloads")?)
        })?;
        for resource in ["plans", "backupjobs", "restorejobs"] {
            wait::for_value(role != "view", || may(role, "create", resource))?;
        }
        for resource in [
            "backups",
            "workloads",
            "workloadmonitors",
            "backupclasses",
            "plans/status",
            "backupjobs/status",
        ] {
            for verb in ["create", "update", "patch", "delete", "deletecollection"] {
                assert!(!may(role, verb, resource)?, "{role} may {verb} {resource}");
            }
        }
    }

    databases::install(api)?;
    databases::protect(api, "shop/db", 2)?;
    let cells = |words| {
        anyhow::Ok(
            kubectl(&plane, "shop/view", words)?.split_whitespace().collect::<Vec<_>>().join(" "),
        )
    };
    let backups = cells("get backups -n shop db-1")?;
    assert!(backups.contains("db-1 Postgres db Ready True True 52428800 27h"), "{backups}");
    let row = cells("get plans -n shop")?;
    assert!(row.contains("db Postgres db daily 0 2 * * *"), "{row}");
    for crd in objects::from_yaml(&Operator::crds(bed::binary())?)? {
        let columns = items(&crd["spec"]["versions"][0]["additionalPrinterColumns"]);
        assert!(
            columns.filter(|column| column["name"] != "Age").count() > 0,
            "{}",
            crd["metadata"]["name"]
        );
    }
    assert!(cells("tenantry status -n shop")?.contains("Postgres/db"));
    assert!(cells("tenantry status --help")?.contains("Usage: kubectl tenantry status"));

    // The chart's own arguments, under the chart's own account.
    let container =
        api.get("Deployment", "platform/tenantry")?["spec"]["template"]["spec"]["containers"][0]
            .take();
    assert_eq!(
        api.get("Service", "platform/tenantry-api")?["spec"]["ports"][0]["targetPort"],
        container["ports"][2]["name"]
    );
    let address = format!("127.0.0.1:{}", sandbox::port()?);
    let is_for_api =
        |flag: &&str| ["--api", "--plain", "--cni"].iter().any(|start| flag.starts_with(start));
    let flags: Vec<_> = items(&container["args"])
        .map(text)
        .filter(is_for_api)
        .map(|flag| flag.replace(":8443", &address))
        .collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--enable=api"]).collect();
    let _operator =
        Operator::start(bed::binary(), &plane.kubeconfig_of("platform/tenantry")?, &flags)?;
    let (url, bearer) = (
        format!("http://{address}/api/v1/tenants/shop/status"),
        format!("Bearer {}", plane.token_of("shop/view")?),
    );
    let status = wait::for_ok(|| {
        http::Client::plain().send("GET", &url, &[("Authorization", &bearer)], &[])?.ok()
    })?;
    assert!(status.contains(r#""state":"ok""#), "{status}");
    Ok(())
}
