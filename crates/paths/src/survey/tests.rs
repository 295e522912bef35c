use serde_json::json;
use tenantry_reach::Blocker;
use tenantry_reach::Cni::{Cilium, Kubernetes};

use super::Survey;
use crate::Service;
use crate::api::Cause::{
    Allowed, CannotBeOpened, NameTaken, NoAllowRule, Opening, PolicyWritten, Unresolved, Unsure,
};
use crate::api::{Cause, State};
use crate::samples::{INSIDE, PLATFORM, PUBLIC, isolate, service, spec, survey, written};

const TO_THE_INGRESS: &str = "{ports: [{port: 443}]}";
const DENY_BACKEND: &str =
    "\n{kind: NetworkPolicy, metadata: {name: shut, namespace: root}, spec: {podSelector: {}}}";

/// The causes for `a` and `b`.
fn causes(survey: &Survey) -> [Cause; 2] {
    ["a", "b"].map(|name| survey.tenants[name].best().cause)
}

fn policies(survey: &Survey) -> Vec<String> {
    survey.policies.iter().map(|policy| format!("{}/{}", policy.namespace, policy.name)).collect()
}

#[test]
fn each_tenant_gets_the_first_endpoint_that_works() {
    let found = survey(
        Kubernetes,
        &format!("{PLATFORM}{}", isolate("a", TO_THE_INGRESS)),
        &service(&[INSIDE, PUBLIC], false),
    );
    assert_eq!(
        ["a", "b"].map(|name| found.tenants[name].best().endpoint.url.as_str()),
        [PUBLIC, INSIDE]
    );
    assert!(found.policies.is_empty() && !found.tenants.contains_key("root"));

    let first = &found.tenants["a"].paths()[0];
    assert_eq!(
        (first.state, first.cause, &first.blocked_by[..]),
        (State::Blocked, NoAllowRule, &[Blocker::Egress][..])
    );
    assert!(first.detail.as_ref().unwrap().contains("NetworkPolicy a/isolate"), "{first:?}");
    assert!(first.fix.as_ref().unwrap().contains("port: 9000"), "{first:?}");
}

#[test]
fn written_policies_open_the_path_and_are_still_wanted() {
    let backups = service(&[INSIDE, PUBLIC], true);
    for cni in [Kubernetes, Cilium] {
        for (more, expected, tenant_b) in [
            ("", &["a/allow-to-backups"][..], Allowed),
            (DENY_BACKEND, &["a/allow-to-backups", "root/allow-from-backups"], PolicyWritten),
        ] {
            let manifests = format!("{PLATFORM}{}{more}", isolate("a", ""));
            let before = survey(cni, &manifests, &backups);
            assert_eq!(causes(&before)[0], Opening);
            assert_eq!(policies(&before), expected);

            let after = survey(cni, &format!("{manifests}{}", written(&before)), &backups);
            assert_eq!(causes(&after), [PolicyWritten, tenant_b]);
            assert_eq!(after.policies, before.policies);
            assert_eq!(
                after.tenants["a"].paths()[1].state,
                State::Blocked,
                "the second stays blocked"
            );
        }
    }
}

#[test]
fn the_preferred_endpoint_is_opened_while_a_later_one_serves() {
    let found = survey(
        Cilium,
        &format!("{PLATFORM}{}", isolate("a", TO_THE_INGRESS)),
        &service(&[INSIDE, PUBLIC], true),
    );
    assert_eq!(found.tenants["a"].best().endpoint.url, PUBLIC);
    assert_eq!(policies(&found), ["a/allow-to-backups"]);
}

#[test]
fn a_policy_goes_once_the_tenant_is_open_without_it() {
    let backups = service(&[INSIDE], true);
    let ours = written(&survey(Cilium, &format!("{PLATFORM}{}", isolate("a", "")), &backups));
    let found = survey(Cilium, &format!("{PLATFORM}{ours}"), &backups);
    assert_eq!((causes(&found), policies(&found)), ([Allowed, Allowed], Vec::new()));
}

#[test]
fn a_deny_rule_sends_the_tenant_to_the_next_endpoint() {
    let deny = "\n{kind: CiliumNetworkPolicy, metadata: {name: deny, namespace: a}, spec: {endpointSelector: {}, egressDeny: [{toPorts: [{ports: [{port: '9000'}]}]}]}}";
    let found = survey(
        Cilium,
        &format!("{PLATFORM}{}{deny}", isolate("a", "")),
        &service(&[INSIDE, PUBLIC], true),
    );
    let paths = found.tenants["a"].paths();
    assert_eq!([paths[0].cause, paths[1].cause], [CannotBeOpened, Opening]);
    assert!(
        paths[0]
            .detail
            .as_ref()
            .unwrap()
            .starts_with("CiliumNetworkPolicy a/deny, spec.egressDeny[0]")
    );
    assert!(written(&found).contains("nginx") && !written(&found).contains("9000"));
}

#[test]
fn one_quarantined_pod_leaves_its_namespace_unsure_and_opened() {
    let quarantine = "
{kind: Pod, metadata: {name: suspect, namespace: a, labels: {quarantine: x}}}
{kind: CiliumNetworkPolicy, metadata: {name: deny, namespace: a}, spec: {endpointSelector: {matchLabels: {quarantine: x}}, egressDeny: [{toEntities: [all]}]}}";
    let (manifests, backups) =
        (format!("{PLATFORM}{}{quarantine}", isolate("a", "")), service(&[INSIDE], true));
    let before = survey(Cilium, &manifests, &backups);
    let after = survey(Cilium, &format!("{manifests}{}", written(&before)), &backups);
    assert_eq!((causes(&after)[0], policies(&after).len()), (Unsure, 1));
    assert!(after.tenants["a"].best().detail.as_ref().unwrap().contains("blocked from a/suspect"));
}

#[test]
fn somebody_else_s_policy_keeps_its_name() {
    let theirs = isolate("a", "").replace("name: isolate", "name: allow-to-backups");
    let found = survey(
        Kubernetes,
        &format!("{PLATFORM}{theirs}{}", isolate("b", "")),
        &service(&[INSIDE], true),
    );
    assert_eq!(causes(&found), [NameTaken, Opening]);
    assert_eq!(policies(&found), ["b/allow-to-backups"]);
}

#[test]
fn a_tenant_s_claim_on_the_host_or_the_address_opens_nothing() {
    let honest = format!("{PLATFORM}{}{}", isolate("a", ""), isolate("b", ""));
    let claims = PLATFORM.replace("namespace: root", "namespace: b").replace("app: ", "evil: ");
    for (url, namespace, ignored_claims) in [
        (PUBLIC, Some("root"), &["Ingress b/s3", "Service b/nginx"][..]),
        ("https://198.51.100.1", Some("root"), &["Service b/nginx"]),
        (PUBLIC, None, &["Ingress root/s3", "Ingress b/s3"]),
        (INSIDE, None, &[]),
    ] {
        let mut spec = spec(&[url], true);
        spec["endpoints"][0]["namespace"] = json!(namespace);
        let backups = Service::new("backups", serde_json::from_value(spec).unwrap()).unwrap();
        let found = survey(Cilium, &format!("{honest}{claims}"), &backups);
        assert_eq!(found.policies, survey(Cilium, &honest, &backups).policies, "{url}");
        assert_eq!(found.policies.len(), 2);
        assert_eq!(
            found.endpoints[0].ignored_claims.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ignored_claims
        );
    }
}

#[test]
fn a_pod_s_own_name_server_is_not_opened() {
    let honest = format!("{PLATFORM}{}", isolate("a", "").replace("53", "54"));
    let pod = "\n{kind: Pod, metadata: {name: x, namespace: a}, spec: {dnsPolicy: None, dnsConfig: {nameservers: [203.0.113.9]}}}";
    let wanted = |manifests: &str| written(&survey(Cilium, manifests, &service(&[INSIDE], true)));
    assert!(wanted(&honest).contains("kube-dns"));
    assert_eq!(wanted(&format!("{honest}{pod}")), wanted(&honest));
}

#[test]
fn nothing_is_written_beside_the_cluster_s_dns() {
    let found = survey(
        Kubernetes,
        &format!("{PLATFORM}{}", DENY_BACKEND.replace("root", "kube-system")),
        &service(&[INSIDE], true),
    );
    assert_eq!((causes(&found), policies(&found)), ([NoAllowRule; 2], Vec::new()));
    assert_eq!(found.tenants["a"].best().blocked_by, [Blocker::Dns]);
}

#[test]
fn policies_are_held_while_the_backend_restarts_but_not_once_its_service_is_gone() {
    let without = |line: &str| {
        PLATFORM.lines().filter(|object| !object.starts_with(line)).collect::<Vec<_>>().join("\n")
    };
    for (gone, held) in [
        ("{kind: Pod, metadata: {name: s3", &["a", "b", "root"][..]),
        ("{kind: Service, metadata: {name: s3", &[]),
    ] {
        let found = survey(Cilium, &without(gone), &service(&[INSIDE], true));
        assert_eq!(causes(&found), [Unresolved; 2]);
        assert_eq!(found.held.iter().collect::<Vec<_>>(), held);
    }
}

#[test]
fn a_bad_spec_is_refused_by_field_without_quoting_the_url() {
    for (url, expected) in [
        (
            "https://me:secret@s3.example.org",
            "spec.endpoints[0]: the URL must hold no user or password",
        ),
        (
            "s3.example.org:443",
            "spec.endpoints[0]: the URL must have the form SCHEME://HOST[:PORT]",
        ),
        ("tcp://db.root.svc", "spec.endpoints[0]: the URL needs a port"),
    ] {
        let error = Service::new("backups", serde_json::from_value(spec(&[url], false)).unwrap());
        assert_eq!(error.unwrap_err().to_string(), expected);
    }
}
