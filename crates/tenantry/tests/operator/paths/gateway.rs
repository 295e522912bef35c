//! A path through Gateway API. Its CRDs are stand-ins without a schema, and no controller runs.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Operator, wait};

use super::{SURVEYS, backups, cluster, own_policies, paths, tenantry, until_tenants};

const GROUP: &str = "gateway.networking.k8s.io";

const PLATFORM: &str = "
{apiVersion: v1, kind: Service, metadata: {name: s3, namespace: store}, spec: {selector: {app: s3}, ports: [{port: 9000}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: store}, spec: {listeners: [{name: web, port: 80, protocol: HTTP}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: s3, namespace: store}, spec: {parentRefs: [{name: edge}], hostnames: [s3.example.org], rules: [{backendRefs: [{name: s3, port: 9000}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: shut, namespace: shop}, spec: {podSelector: {matchLabels: {app: shut-in}}, policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}]}]}}
";

fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

#[test]
fn a_gateway_is_followed_and_only_a_pod_that_changes_a_path_costs_a_survey() -> Result<()> {
    let plane = cluster()?;
    let (api, pod) =
        (&plane.api, |name: &str, app: &str| objects::pending_pod(name, app, &json!({})));
    for object in [crd("Gateway"), crd("HTTPRoute")]
        .into_iter()
        .chain(["store", "shop"].map(|name| objects::namespace(name, &json!({}))))
    {
        api.apply(&object)?;
    }
    wait::for_ok(|| api.apply_yaml(PLATFORM))?;
    api.create(&pod("store/s3", "s3"))?;
    api.create(&merged(
        pod("store/edge", "proxy"),
        &json!({"metadata": {"labels": {format!("{GROUP}/gateway-name"): "edge"}}}),
    ))?;
    api.apply(&backups(
        &json!({"namespaces": ["shop"]}),
        &json!([{"url": "http://s3.example.org", "namespace": "store"}]),
        true,
    ))?;
    let operator = paths(&plane, &[])?;
    until_tenants(api, &["shop Allowed"])?;

    let surveys = operator.metric(SURVEYS, &[])?;
    api.create(&pod("shop/web", "web"))?;
    operator.until_counted("tenantry_paths_irrelevant_pod_changes_total", &[], 1)?;
    assert!(operator.metric(SURVEYS, &[])? <= surveys);

    api.create(&pod("shop/shut-in", "shut-in"))?;
    until_tenants(api, &["shop PolicyWritten"])?;
    assert_eq!(own_policies(api, "NetworkPolicy")?, ["shop/allow-to-backups"]);
    let checker = plane.account_with("check", &Operator::role("check")?)?;
    let (code, said) = tenantry(&checker, "reach shop/shut-in http://s3.example.org")?;
    assert!(
        code == Some(0) && said.contains("To the backend: store/edge -> store/s3 9000/TCP"),
        "{said}"
    );
    let (code, said) = tenantry(&checker, "reach --isolation")?;
    assert!(
        code == Some(1) && said.contains("No policy isolates the ingress of 1 tenant: shop"),
        "{said}"
    );
    Ok(())
}
