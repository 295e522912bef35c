//! Gateways, load balancers and nodes on the way, and what is not evaluated or not read.

use std::fs;

use tenantry_reach::{Blocker, Cni, Settings, Verdict};

use crate::cases::{cases, folders_in, load};
use crate::{ask, cluster, under};

const PODS: &str = "
{kind: Pod, metadata: {name: web, namespace: a, labels: {app: web}}}
{kind: Pod, metadata: {name: db, namespace: b, labels: {app: db}}}
{kind: Pod, metadata: {name: other, namespace: c}}";

#[test]
fn no_route_gets_a_false_verdict() {
    let (mut rows, mut wrong) = (0, Vec::new());
    for case in folders_in(&cases("routes")) {
        let flags = fs::read_to_string(case.join("flags")).unwrap();
        let flags: Vec<_> = flags.split_whitespace().collect();
        let settings = Settings {
            cilium_release: flags.get(3).map(|text| text.parse().unwrap()),
            ..under(flags[1].parse().unwrap())
        };
        let cluster = load(&[case.join("manifests.yaml")], settings);
        for row in fs::read_to_string(case.join("expected.tsv")).unwrap().lines().skip(1) {
            let cells: Vec<_> = row.split('\t').collect();
            let answer = ask(&cluster, cells[0], &format!("{}:{}", cells[1], cells[2]));
            let is_honest =
                cells[4].split('|').any(|verdict| verdict == answer.verdict.to_string());
            let is_explained = answer
                .cause()
                .is_none_or(|cause| !cause.is_empty() && !cause.ends_with("depends on "));
            wrong.extend(
                (!is_honest || !is_explained)
                    .then(|| format!("{}: {row}\n{answer}", case.display())),
            );
            rows += 1;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(rows, 63);
}

#[test]
fn what_is_not_evaluated_or_not_read_makes_its_own_namespace_unsure_and_no_other() {
    for more in [
        "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: p, namespace: b}, spec: {}}",
        "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: p, namespace: b}, spec: {mtls: {mode: STRICT}}}",
        "{apiVersion: policy.linkerd.io/v1beta3, kind: Server, metadata: {name: p, namespace: b}, spec: {podSelector: {}}}",
        "{kind: NetworkPolicy, metadata: {name: p, namespace: b}, spec: {ingress: [{ports: [{port: '${PORT}'}]}]}}",
        "{kind: NetworkPolicy, metadata: {name: p, namespace: b}, spec: [",
    ] {
        let cluster = cluster(Cni::Kubernetes, &format!("{PODS}\n{more}"));
        let verdicts = ["b/db:80", "c/other:80"].map(|to| ask(&cluster, "a/web", to).verdict);
        assert_eq!(verdicts, [Verdict::Depends, Verdict::Allow], "{more}");
    }
}

#[test]
fn a_route_that_does_not_attach_is_no_policy_s_fault() {
    let cluster =
        load(&[cases("routes/gateway-allowed-routes/manifests.yaml")], under(Cni::Kubernetes));
    let answer = ask(&cluster, "office/desk", "notes.example.org:80");
    assert_eq!(answer.blocked_by, [Blocker::Route]);
    assert!(answer.cause().unwrap().contains("takes routes of its own namespace only"), "{answer}");
}

#[test]
fn the_nearest_miss_is_the_rule_that_needs_the_least_change() {
    let policy = |name: &str, pods: &str, rule: &str| {
        format!(
            "\n{{kind: NetworkPolicy, metadata: {{name: {name}, namespace: b}}, spec: {{podSelector: {{matchLabels: {{app: {pods}}}}}, ingress: [{rule}]}}}}"
        )
    };
    let from = |app: &str, port: u16| {
        format!(
            "{{from: [{{namespaceSelector: {{}}, podSelector: {{matchLabels: {{app: {app}}}}}}}], ports: [{{port: {port}}}]}}"
        )
    };
    let unrelated = [
        "\n{kind: Pod, metadata: {name: cache, namespace: b, labels: {app: cache}}}".to_owned(),
        policy("of-another-pod", "cache", &from("web", 5432)),
        policy("about-another-thing", "db", &from("metrics", 9100)),
    ]
    .concat();
    let blamed = |more: &str| {
        let answer = ask(
            &cluster(Cni::Kubernetes, &format!("{PODS}{unrelated}{more}")),
            "a/web",
            "b/db:5432",
        );
        answer.hops[0]
            .ingress
            .nearest_miss
            .clone()
            .and_then(|miss| miss.rule)
            .map(|rule| rule.policy.name)
    };
    assert_eq!(blamed(""), None);
    let other_port = policy("other-port", "db", &from("web", 80));
    assert_eq!(blamed(&other_port).as_deref(), Some("other-port"));
    assert_eq!(
        blamed(&(other_port + &policy("misspelt", "db", &from("wbe", 5432)))).as_deref(),
        Some("misspelt")
    );
}
