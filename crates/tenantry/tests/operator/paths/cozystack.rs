//! The incident, with Cilium's real CRDs and Cozystack's own tenant policies.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{ControlPlane, objects, reference, wait, workspace_root};

use super::{backups, cluster, own_policies, paths, status, survey_again, tenantry, until_tenants};
use crate::bed;

const CASES: &str = "crates/reach/tests/cases/cozystack";
const KIND: &str = "CiliumNetworkPolicy";
const INSIDE: &str = "https://seaweedfs-s3.tenant-root.svc.cozy.local:8333";
const PUBLIC: &str = "https://s3.example.org";
const CHILDREN: [&str; 3] = ["tenant-alpha", "tenant-alpha-dev", "tenant-beta"];
const ALL_OPENED: [&str; 4] = [
    "tenant-alpha PolicyWritten",
    "tenant-alpha-dev PolicyWritten",
    "tenant-beta PolicyWritten",
    "tenant-root Allowed",
];

pub(crate) fn platform() -> Result<Option<ControlPlane>> {
    let Some(reference) = reference() else { return Ok(None) };
    let plane = cluster()?;
    for name in ["ciliumnetworkpolicies.cilium.io", "ciliumclusterwidenetworkpolicies.cilium.io"] {
        plane.api.apply(&bed::real_crd(&reference, name)?)?;
    }
    let mut all =
        objects::from_yaml(&fs::read_to_string(reference.join("cozystack/tenants.yaml"))?)?;
    all.extend(objects::from_yaml(&fs::read_to_string(
        workspace_root().join(CASES).join("workloads.yaml"),
    )?)?);
    all.sort_by_key(|object| object["kind"] != "Namespace");
    // The API server keeps these itself.
    let is_given = |name: &Value| {
        ["default", "kube-system", "kubernetes"].iter().any(|built_in| name == built_in)
    };
    for object in all.iter().filter(|object| !is_given(&object["metadata"]["name"])) {
        plane.api.create(object)?;
    }
    Ok(Some(plane))
}

fn tenants() -> Value {
    json!({"namespaces": ["tenant-root"], "namespaceSelector":
        {"matchExpressions": [{"key": "tenant.cozystack.io/tenant-root", "operator": "Exists"}]}})
}

#[test]
fn child_sibling_and_grandchild_are_blocked_then_opened_and_nothing_else_is() -> Result<()> {
    let Some(plane) = platform()? else { return Ok(()) };
    let api = &plane.api;
    let reach = |question: &str| tenantry(&plane.kubeconfig, &format!("reach {question}"));
    let (code, said) = reach(&format!("--expect {CASES}/expected.tsv"))?;
    assert!(code == Some(0) && said.starts_with("31 of 31"), "{said}");
    let connections_before = reach("--all --format lines")?.1;

    let mut operator = paths(&plane, &["--cluster-domain=cozy.local"])?;
    api.apply(&backups(&tenants(), &json!([{"url": INSIDE}]), false))?;
    until_tenants(
        api,
        &[
            "tenant-alpha NoAllowRule",
            "tenant-alpha-dev NoAllowRule",
            "tenant-beta NoAllowRule",
            "tenant-root Allowed",
        ],
    )?;
    let blocked = status(api)?;
    assert_eq!(
        (&blocked["conditions"][0]["status"], &blocked["tenants"][0]["blockedBy"]),
        (&json!("False"), &json!(["egress"]))
    );
    assert!(
        bed::warning(api, "backups", "PathBlocked")?.contains(&format!("is cut off from {INSIDE}"))
    );
    let series = [r#"tenant="tenant-alpha-dev""#, r#"state="blocked""#, r#"blocked_by="egress""#];
    wait::for_value(1.0, || operator.metric("tenantry_paths_tenant", &series))?;
    assert!(own_policies(api, KIND)?.is_empty());

    api.apply(&backups(&tenants(), &json!([{"url": INSIDE}]), true))?;
    until_tenants(api, &ALL_OPENED)?;
    assert_eq!(
        own_policies(api, KIND)?,
        [
            "tenant-alpha-dev/allow-to-backups",
            "tenant-alpha/allow-to-backups",
            "tenant-beta/allow-to-backups"
        ]
    );
    wait::for_value(0.0, || operator.metric("tenantry_paths_tenant", &series))?;
    wait::for_value(3, || Ok(api.events("default", "PathOpened")?.len()))?;
    for tenant in CHILDREN {
        assert_eq!(reach(&format!("{tenant} {INSIDE}"))?.0, Some(0));
        assert_eq!(reach(&format!("{tenant} svc/tenant-root/seaweedfs-s3:9327"))?.0, Some(1));
    }
    assert_eq!(reach("tenant-alpha tenant-beta/web:8080")?.0, Some(1));
    let connections = reach("--all --format lines")?.1;
    let changed: Vec<_> = connections
        .lines()
        .filter(|line| !connections_before.contains(&format!("{line}\n")))
        .collect();
    assert_eq!(changed.len(), 8, "{changed:#?}");
    for line in changed {
        // Two of the pods could already reach port 6443 of anything.
        assert!(
            line.replace("6443,", "").ends_with("=> tenant-root/seaweedfs-s3[Pod] : TCP 8333"),
            "{line}"
        );
    }

    let writes = || api.writes_to(&["ciliumnetworkpolicies", "sharedservices"]);
    let writes_before = writes()?;
    operator.restart()?;
    survey_again(api, &operator)?;
    assert_eq!(writes()?, writes_before, "nothing flaps");

    api.delete("SharedService", "backups")?;
    wait::for_value(0, || Ok(own_policies(api, KIND)?.len()))?;
    assert_eq!(reach("--all --format lines")?.1, connections_before);
    Ok(())
}

#[test]
fn the_ingress_serves_children_and_a_tenant_that_claims_its_host_steers_nothing() -> Result<()> {
    let Some(plane) = platform()? else { return Ok(()) };
    let api = &plane.api;
    let operator = paths(&plane, &["--cni=cilium", "--cluster-domain=cozy.local"])?;
    let public = json!({"url": PUBLIC, "namespace": "tenant-root"});
    api.apply(&backups(&tenants(), &json!([{"url": INSIDE}, public]), false))?;
    until_tenants(
        api,
        &[
            "tenant-alpha Allowed",
            "tenant-alpha-dev NoAllowRule",
            "tenant-beta Allowed",
            "tenant-root Allowed",
        ],
    )?;
    let chosen = format!("endpoint={PUBLIC:?}");
    wait::for_value(2.0, || operator.metric("tenantry_paths_tenant", &[&chosen]))?;

    api.apply(&backups(&tenants(), &json!([public]), true))?;
    until_tenants(
        api,
        &[
            "tenant-alpha Allowed",
            "tenant-alpha-dev PolicyWritten",
            "tenant-beta Allowed",
            "tenant-root Allowed",
        ],
    )?;
    let policy = api.get(KIND, "tenant-alpha-dev/allow-to-backups")?;

    for claim in objects::from_yaml(CLAIMS)? {
        api.create(&claim)?;
    }
    wait::for_value(json!(["Ingress tenant-beta/s3", "Service tenant-beta/web"]), || {
        Ok(status(api)?["endpoints"][0]["ignoredClaims"].clone())
    })?;
    assert!(bed::warning(api, "backups", "ClaimIgnored")?.contains("tenant-beta/"));
    survey_again(api, &operator)?;
    assert_eq!(own_policies(api, KIND)?, ["tenant-alpha-dev/allow-to-backups"]);
    assert_eq!(api.get(KIND, "tenant-alpha-dev/allow-to-backups")?, policy);
    Ok(())
}

/// The platform's host and address, led to a tenant's own pod.
const CLAIMS: &str = "
apiVersion: v1
kind: Service
metadata: {name: web, namespace: tenant-beta}
spec: {selector: {app: web}, externalIPs: [198.51.100.10], ports: [{port: 443, targetPort: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: s3, namespace: tenant-beta}
spec:
  ingressClassName: tenant-root
  rules:
  - host: s3.example.org
    http:
      paths: [{path: /, pathType: Exact, backend: {service: {name: web, port: {number: 443}}}}]
";
