//! A cluster without Cilium, whose tenants and store are both shut by NetworkPolicy.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{Api, ControlPlane, Operator, objects, wait};

use super::{backups, cluster, own_policies, paths, status, survey_again, tenantry, until_tenants};
use crate::bed;

const KIND: &str = "NetworkPolicy";

const STORE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: store}}
---
apiVersion: v1
kind: Pod
metadata: {name: s3, namespace: store, labels: {app: s3}}
spec: {containers: [{name: s3, image: s3, ports: [{name: api, containerPort: 9000}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: store}
spec: {selector: {app: s3}, ports: [{port: 443, targetPort: api}]}
";

fn shut(policy: &str, direction: &str) -> Value {
    let spec = json!({"spec": {"podSelector": {}, "policyTypes": [direction]}});
    objects::merged(objects::new("networking.k8s.io/v1", KIND, policy), &spec)
}

fn add_tenant(api: &Api, name: &str) -> Result<()> {
    api.create(&objects::namespace(name, &json!({"tenant": "yes"})))?;
    api.create(&shut(&format!("{name}/shut"), "Egress")).map(drop)
}

/// With tenant `a`, and a SharedService that is to open it.
fn platform() -> Result<ControlPlane> {
    let plane = cluster()?;
    plane.api.apply_yaml(STORE)?;
    plane.api.create(&shut("store/shut", "Ingress"))?;
    add_tenant(&plane.api, "a")?;
    let tenants = json!({"namespaceSelector": {"matchLabels": {"tenant": "yes"}}});
    plane.api.apply(&backups(&tenants, &json!([{"url": "https://s3.store.svc"}]), true))?;
    Ok(plane)
}

#[test]
fn new_tenants_drift_a_changed_service_and_deletion_are_followed() -> Result<()> {
    let plane = platform()?;
    let (api, operator) = (&plane.api, paths(&plane, &[])?);
    let spec = |policy| Ok::<_, anyhow::Error>(api.get(KIND, policy)?["spec"].take());
    until_tenants(api, &["a PolicyWritten"])?;
    assert_eq!(own_policies(api, KIND)?, ["a/allow-to-backups", "store/allow-from-backups"]);
    assert_eq!(tenantry(&plane.kubeconfig, "reach a https://s3.store.svc")?.0, Some(0));
    let writes = api.writes_to(&["networkpolicies", "sharedservices"])?;
    survey_again(api, &operator)?;
    assert_eq!(
        api.writes_to(&["networkpolicies", "sharedservices"])?,
        writes,
        "the server's defaults are no drift"
    );

    let (for_a, admitting_a) = (spec("a/allow-to-backups")?, spec("store/allow-from-backups")?);
    add_tenant(api, "b")?;
    until_tenants(api, &["a PolicyWritten", "b PolicyWritten"])?;
    api.patch(KIND, "a/allow-to-backups", &json!({"spec": {"egress": [{}]}}))?;
    wait::for_value(for_a.clone(), || spec("a/allow-to-backups"))?;
    api.delete(KIND, "a/allow-to-backups")?;
    wait::for_value(for_a.clone(), || spec("a/allow-to-backups"))?;

    api.patch("Namespace", "b", &json!({"metadata": {"labels": {"tenant": null}}}))?;
    wait::for_value(["a/allow-to-backups", "store/allow-from-backups"], || {
        own_policies(api, KIND)
    })?;
    wait::for_value(admitting_a, || spec("store/allow-from-backups"))?;

    // While the store has no pod, nothing says what its port's name stands for.
    api.delete("Pod", "store/s3")?;
    until_tenants(api, &["a Unresolved"])?;
    survey_again(api, &operator)?;
    assert_eq!(spec("a/allow-to-backups")?, for_a);
    api.apply_yaml(&STORE.replace("9000", "9001").replace("app: s3", "app: new"))?;
    wait::until("the policy follows the Service", || {
        let text = spec("a/allow-to-backups")?.to_string();
        Ok(text.contains("9001") && text.contains("new") && !text.contains("9000"))
    })?;

    // Left in place, tenantry's policy would be what isolates the tenant.
    api.delete(KIND, "a/shut")?;
    wait::for_value(["store/allow-from-backups"], || own_policies(api, KIND))?;
    api.patch("SharedService", "backups", &json!({"spec": {"open": false}}))?;
    until_tenants(api, &["a NoAllowRule"])?;
    assert!(own_policies(api, KIND)?.is_empty());
    Ok(())
}

#[test]
fn a_dry_run_a_refused_write_and_another_s_policy_are_never_called_opened() -> Result<()> {
    let plane = platform()?;
    let api = &plane.api;
    let dry_run = paths(&plane, &["--dry-run"])?;
    wait::until("a write is logged", || {
        Ok(dry_run.metric("tenantry_api_writes_total", &[r#"resource="networkpolicies""#])? >= 2.0)
    })?;
    assert!(own_policies(api, KIND)?.is_empty() && status(api)?.is_null());
    drop(dry_run);

    let reader = plane.account_with(
        "reader",
        &Operator::role("paths")?
            .replace(", create, update, delete", "")
            .replace("tenantry-paths", "reader"),
    )?;
    let refused = Operator::start(bed::binary(), &reader, &["--enable=paths"])?;
    assert!(
        bed::warning(api, "backups", "PolicyRefused")?.starts_with("cannot create NetworkPolicy")
    );
    until_tenants(api, &["a Opening"])?;
    assert_eq!(status(api)?["blocked"], 1);
    drop(refused);

    let without_cilium = paths(&plane, &["--cni=cilium"])?;
    wait::until("the missing CRD is reported", || {
        let refusals = api.events("default", "PolicyRefused")?;
        Ok(json!(refusals).to_string().contains("cannot create CiliumNetworkPolicy"))
    })?;
    drop(without_cilium);

    let theirs = api.create(&shut("a/allow-to-backups", "Egress"))?;
    let operator = paths(&plane, &[])?;
    until_tenants(api, &["a NameTaken"])?;
    assert!(
        bed::warning(api, "backups", "PolicyNameTaken")?
            .contains("a/allow-to-backups is not tenantry's")
    );
    api.delete("SharedService", "backups")?;
    survey_again(api, &operator)?;
    assert_eq!(api.get(KIND, "a/allow-to-backups")?, theirs);
    Ok(())
}

#[test]
fn without_sight_of_the_policies_nothing_is_called_open() -> Result<()> {
    let plane = platform()?;
    let api = &plane.api;
    api.set_status("SharedService", "backups", &json!({"open": 1}))?;
    let role = Operator::role("paths")?
        .replace("resources: [networkpolicies]", "resources: [ipaddresses]");
    let account = plane.account_with("half-blind", &role)?;
    let operator = Operator::spawn(bed::binary(), &account, &["--enable=paths"], &[])?;

    let (code, said) = tenantry(&account, "reach a https://s3.store.svc")?;
    assert!(code == Some(2) && said.contains("cannot list networkpolicies"), "{said}");
    wait::for_value("cannot watch networkpolicies", || {
        Ok(status(api)?["conditions"][0]["message"].clone())
    })?;
    assert!(status(api)?["open"].is_null());
    assert_eq!(operator.probe("/readyz")?.status, 503);
    Ok(())
}

#[test]
fn a_reader_needs_no_permission_for_kinds_that_are_not_installed_and_the_crd_refuses_a_password()
-> Result<()> {
    let plane = platform()?;
    let role = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: built-in}
rules: [{apiGroups: ['', apps, batch, discovery.k8s.io, networking.k8s.io], resources: ['*'], verbs: [list]}]";
    let account = plane.account_with("reader", role)?;
    let (code, said) = tenantry(&account, "reach a svc/store/s3")?;
    assert!(code == Some(1) && said.contains("blocked by egress and ingress"), "{said}");

    let with_password = backups(
        &json!({"namespaces": ["a"]}),
        &json!([{"url": "https://me:x@s3.example.org"}]),
        false,
    );
    assert!(
        format!("{:#}", plane.api.apply(&with_password).unwrap_err())
            .contains("spec.endpoints[0].url")
    );
    Ok(())
}

#[test]
fn a_policy_stays_until_one_of_the_other_kind_has_taken_its_place() -> Result<()> {
    let plane = platform()?;
    let (api, operator) = (&plane.api, paths(&plane, &[])?);
    until_tenants(api, &["a PolicyWritten"])?;
    drop(operator);

    let operator = paths(&plane, &["--cni=cilium"])?;
    assert!(bed::warning(api, "backups", "PolicyRefused")?.contains("Is its CRD installed"));
    survey_again(api, &operator)?;
    assert_eq!(own_policies(api, KIND)?, ["a/allow-to-backups", "store/allow-from-backups"]);

    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    api.apply(&bed::real_crd(&reference, "ciliumnetworkpolicies.cilium.io")?)?;
    wait::for_value([""; 0], || own_policies(api, KIND))?;
    assert_eq!(own_policies(api, "CiliumNetworkPolicy")?.len(), 2);
    Ok(())
}
