//! Fixes that the random clusters do not reach, and how a fix reads.

use tenantry_reach::Cni::{Cilium, Kubernetes};
use tenantry_reach::{Cni, Verdict};

use crate::questions::{SHOP, deny_all, policy};
use crate::{ask, cluster, fix};

/// The fix, once it is seen to open the path.
#[track_caller]
fn working_fix(cni: Cni, manifests: &str, from: &str, to: &str) -> String {
    let before = cluster(cni, manifests);
    assert_eq!(ask(&before, from, to).verdict, Verdict::Deny);
    let yaml = fix(&before, from, to);
    let answer = ask(&cluster(cni, &format!("{manifests}\n{yaml}")), from, to);
    assert_eq!(answer.verdict, Verdict::Allow, "{answer}\n{yaml}");
    yaml
}

#[test]
fn only_the_side_that_blocks_gets_a_policy() {
    let manifests = format!("{SHOP}{}", deny_all("b", "Ingress"));
    insta::assert_snapshot!(working_fix(Kubernetes, &manifests, "a/client", "http://web.b.svc"));
}

#[test]
fn an_outside_name_gets_its_lookup_proxied() {
    let manifests = format!("{SHOP}{}", deny_all("a", "Egress"));
    insta::assert_snapshot!(working_fix(Cilium, &manifests, "a/client", "https://s3.example.org"));
}

#[test]
fn a_list_of_permitted_names_grows_by_one() {
    let spec = "{endpointSelector: {}, egress: [{toEntities: [world]}, {toPorts: [{ports: [{port: '53'}], rules: {dns: [{matchName: a.example.org}]}}]}]}";
    let manifests = format!("{SHOP}{}", policy("CiliumNetworkPolicy", "a", spec));
    let yaml = working_fix(Cilium, &manifests, "a/client", "https://b.example.org");
    let after = cluster(Cilium, &format!("{manifests}\n{yaml}"));
    assert_eq!(ask(&after, "a/client", "https://c.example.org").verdict, Verdict::Deny);
}

#[test]
fn the_api_server_is_opened_as_an_entity_on_its_own_port() {
    let yaml = working_fix(
        Cilium,
        &format!("{SHOP}{}", deny_all("a", "Egress")),
        "a",
        "svc/default/kubernetes",
    );
    assert!(yaml.contains("kube-apiserver") && yaml.contains("6443"), "{yaml}");
}

#[test]
fn a_deny_rule_is_named_in_place_of_a_fix() {
    let deny = policy(
        "CiliumNetworkPolicy",
        "b",
        "{endpointSelector: {}, ingressDeny: [{fromEntities: [all]}]}",
    );
    let cluster = cluster(Cilium, &format!("{SHOP}{}{deny}", deny_all("a", "Egress")));
    insta::assert_snapshot!(fix(&cluster, "a/client", "svc/b/web"));
}

#[test]
fn a_fix_replaces_no_policy() {
    let namesake = deny_all("a", "Egress").replace("name: p", "name: allow-a-to-b-web-80");
    let yaml = working_fix(Kubernetes, &format!("{SHOP}{namesake}"), "a", "svc/b/web");
    assert!(yaml.contains("name: allow-a-to-b-web-80-2\n"), "{yaml}");
}

#[test]
fn beside_an_unevaluated_policy_the_fix_opens_what_it_can_and_says_so() {
    let admin = "\n{kind: AdminNetworkPolicy, metadata: {name: guard}, spec: {subject: {namespaces: {}}, egress: [{}]}}";
    let yaml = fix(
        &cluster(Kubernetes, &format!("{SHOP}{admin}{}", deny_all("a", "Egress"))),
        "a",
        "svc/b/web",
    );
    assert!(
        yaml.starts_with("# The verdict will still depend on AdminNetworkPolicy guard"),
        "{yaml}"
    );
    assert!(yaml.contains("port: 8080"), "{yaml}");
}
