//! Single questions: where a target leads, what stays unsure, and what a block is put down to.

use tenantry_reach::Cni::{Cilium, Kubernetes};
use tenantry_reach::Verdict::{Allow, Deny, Depends};
use tenantry_reach::{Answer, Blocker, Cluster, Purpose, Settings, Source};

use crate::{ask, cluster, resources, try_ask};

pub(crate) const SHOP: &str = "
{kind: Pod, metadata: {name: client, namespace: a, labels: {app: client}}}
{kind: Deployment, metadata: {name: web, namespace: b}, spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{ports: [{name: http, containerPort: 8080}]}]}}}}
{kind: Service, metadata: {name: web, namespace: b}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}";

const INGRESS: &str = "
{kind: Pod, metadata: {name: nginx, namespace: edge, labels: {app: nginx}}}
{kind: Service, metadata: {name: nginx, namespace: edge}, spec: {type: LoadBalancer, selector: {app: nginx}, ports: [{port: 443, targetPort: 8443}]}, status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}}}
{kind: Ingress, metadata: {name: web, namespace: b}, spec: {rules: [{host: shop.example.org, http: {paths: [{backend: {service: {name: web, port: {number: 80}}}}]}}]}, status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}}}";

pub(crate) fn policy(kind: &str, namespace: &str, spec: &str) -> String {
    format!("\n{{kind: {kind}, metadata: {{name: p, namespace: {namespace}}}, spec: {spec}}}")
}

pub(crate) fn deny_all(namespace: &str, direction: &str) -> String {
    policy(
        "NetworkPolicy",
        namespace,
        &format!("{{podSelector: {{}}, policyTypes: [{direction}]}}"),
    )
}

fn nearest_miss(answer: &Answer) -> &str {
    let rulings = answer.hops.iter().flat_map(|hop| [&hop.egress, &hop.ingress]);
    rulings
        .filter_map(|ruling| ruling.nearest_miss.as_ref())
        .next_back()
        .map_or("", |miss| &miss.text)
}

#[test]
fn every_kind_of_workload_is_judged_by_its_template() {
    let template = "template: {metadata: {labels: {app: job}}}";
    let isolate = policy(
        "NetworkPolicy",
        "a",
        "{podSelector: {matchLabels: {app: job}}, policyTypes: [Egress]}",
    );
    for kind in [
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "CronJob",
    ] {
        let spec = if kind == "CronJob" {
            format!("jobTemplate: {{spec: {{{template}}}}}")
        } else {
            template.to_owned()
        };
        let cluster = cluster(
            Kubernetes,
            &format!("{SHOP}{isolate}{}", policy(kind, "a", &format!("{{{spec}}}"))),
        );
        assert_eq!(ask(&cluster, "a/p", "svc/b/web").verdict, Deny, "{kind}");
        assert_eq!(ask(&cluster, "a/client", "svc/b/web").verdict, Allow, "{kind}");
    }
}

#[test]
fn a_rule_for_the_service_s_port_is_the_nearest_miss() {
    let admit = policy("NetworkPolicy", "b", "{podSelector: {}, ingress: [{ports: [{port: 80}]}]}");
    let answer =
        ask(&cluster(Kubernetes, &format!("{SHOP}{admit}")), "a/client", "http://web.b.svc");
    insta::assert_snapshot!(answer.to_string());
}

#[test]
fn well_known_traps_are_named() {
    for (rule, expected) in [
        ("{toEndpoints: [{matchLabels: {app: web}}]}", "names no namespace, so it means its own"),
        ("{toCIDR: [0.0.0.0/0]}", "a CIDR never matches a pod"),
        ("{toEntities: [ingress]}", "Cilium's own proxy"),
        (
            "{toEndpoints: [{matchLabels: {app: www, io.kubernetes.pod.namespace: b}}]}",
            "the pod has app=web",
        ),
    ] {
        let policy = policy(
            "CiliumNetworkPolicy",
            "a",
            &format!("{{endpointSelector: {{}}, egress: [{rule}]}}"),
        );
        let answer = ask(&cluster(Cilium, &format!("{SHOP}{policy}")), "a/client", "svc/b/web");
        assert!(nearest_miss(&answer).contains(expected), "{answer}");
    }
}

#[test]
fn an_ingress_host_leads_through_the_controller_to_the_backend() {
    let cluster = cluster(Kubernetes, &format!("{SHOP}{INGRESS}{}", deny_all("b", "Ingress")));
    let answer = ask(&cluster, "a/client", "https://shop.example.org/cart");
    let hops: Vec<_> =
        answer.hops.iter().map(|hop| (hop.purpose, hop.port.number, hop.verdict)).collect();
    assert_eq!(
        hops,
        [
            (Purpose::Dns, 53, Allow),
            (Purpose::Connection, 8443, Allow),
            (Purpose::Backend, 8080, Deny)
        ]
    );
    assert_eq!(answer.blocked_by, [Blocker::Ingress]);
}

#[test]
fn only_the_named_namespaces_say_where_a_host_leads() {
    let claim =
        INGRESS.replace("namespace: edge", "namespace: a").replace("namespace: b", "namespace: a");
    let cluster = cluster(Kubernetes, &format!("{SHOP}{INGRESS}{claim}"));
    let target = "https://shop.example.org".parse().unwrap();

    let route = cluster.route_within(&target, &["b", "edge"]).unwrap();
    let ignored_claims: Vec<_> = route.ignored_claims().iter().map(ToString::to_string).collect();
    assert_eq!(ignored_claims, ["Ingress a/web", "Service a/nginx"]);
    assert_eq!(route.judge(&"a".parse().unwrap()).unwrap().hops[1].to, ["edge/nginx"]);

    let error = cluster.route_within(&target, &["edge"]).err().unwrap().to_string();
    assert!(error.starts_with("nothing in edge serves shop.example.org"), "{error}");
}

#[test]
fn what_the_input_cannot_settle_is_named() {
    let canary = "\n{kind: Pod, metadata: {name: canary, namespace: b, labels: {app: web, track: new}}, spec: {containers: [{ports: [{name: http, containerPort: 8080}]}]}}";
    let deny_canary = policy("NetworkPolicy", "b", "{podSelector: {matchLabels: {track: new}}}");
    let agent = "\n{kind: DaemonSet, metadata: {name: agent, namespace: a}, spec: {template: {spec: {hostNetwork: true}}}}";
    let admin = "\n{kind: AdminNetworkPolicy, metadata: {name: guard}, spec: {subject: {namespaces: {}}, egress: [{action: Deny}]}}";
    let calico = "\n{apiVersion: projectcalico.org/v3, kind: NetworkPolicy, metadata: {name: p, namespace: b}}";
    for (more, from, expected) in [
        (
            format!("{canary}{deny_canary}"),
            "a/client",
            "which backend answers (blocked for b/canary)",
        ),
        (
            format!("{agent}{}", deny_all("b", "Ingress")),
            "a/agent",
            "a/agent and b/web share a node",
        ),
        (admin.to_owned(), "a/client", "AdminNetworkPolicy guard, which is not evaluated"),
        (calico.to_owned(), "a/client", "NetworkPolicy b/p, which is not evaluated"),
    ] {
        let answer = ask(&cluster(Cilium, &format!("{SHOP}{more}")), from, "svc/b/web");
        assert_eq!(answer.verdict, Depends, "{answer}");
        assert!(answer.depends_on.concat().contains(expected), "{answer}");
    }
}

#[test]
fn a_service_without_pods_is_never_reachable_and_is_blocked_only_if_no_label_could_help() {
    let service = "\n{kind: Service, metadata: {name: db, namespace: b}, spec: {selector: {app: db}, ports: [{port: 5432}]}}";
    let verdict = |peer: &str| {
        let spec = format!(
            "{{podSelector: {{}}, egress: [{{to: [{{namespaceSelector: {{}}, podSelector: {{matchLabels: {peer}}}}}]}}]}}"
        );
        let cluster =
            cluster(Kubernetes, &format!("{SHOP}{service}{}", policy("NetworkPolicy", "a", &spec)));
        ask(&cluster, "a/client", "svc/b/db").verdict
    };
    assert_eq!(["{app: db}", "{tier: data}", "{app: web}"].map(verdict), [Depends, Depends, Deny]);
}

#[test]
fn a_namespace_is_open_only_if_all_its_pods_are() {
    let verdict = |pods: &str| {
        let isolate = policy(
            "NetworkPolicy",
            "a",
            &format!("{{podSelector: {pods}, policyTypes: [Egress]}}"),
        );
        let cluster = cluster(Kubernetes, &format!("{SHOP}{isolate}"));
        let route = cluster.route_within(&"svc/b/web".parse().unwrap(), &[]).unwrap();
        route.verdict(&Source::EveryPod("a".into())).unwrap()
    };
    let unlabelled = "{matchExpressions: [{key: app, operator: DoesNotExist}]}";
    let selectors = ["{matchLabels: {app: other}}", "{matchLabels: {app: client}}", unlabelled];
    assert_eq!(selectors.map(verdict), [Allow, Depends, Deny]);
}

#[test]
fn what_the_input_lacks_is_an_error_with_the_nearest_names() {
    let cluster = cluster(Kubernetes, SHOP);
    for (from, to, expected) in [
        ("a/clint", "svc/b/web", "no pod or workload a/clint; nearest: a/client"),
        ("a/client", "svc/b/wbe", "no Service b/wbe; nearest: svc/b/web"),
        ("a/client", "wbe.b.svc.cluster.local:80", "no Service b/wbe; nearest: svc/b/web"),
        ("a/client", "svc/b/web:8080", "has no port 8080/TCP; nearest: 80/TCP"),
        ("aa", "svc/b/web", "no namespace aa; nearest: a"),
    ] {
        let error = try_ask(&cluster, from, to).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_service_under_another_domain_is_not_taken_for_the_outside() {
    let settings = Settings { cluster_domain: Some("cozy.local".into()), ..Settings::default() };
    let error = try_ask(&Cluster::new(resources(SHOP), settings), "a", "web.b.svc.cluster.local")
        .unwrap_err();
    assert!(error.to_string().ends_with("but the cluster domain is cozy.local"), "{error}");
}

#[test]
fn an_invalid_policy_is_reported_and_has_no_effect() {
    let spec = "{endpointSelector: {}, egress: [{toEntities: [world], toCIDR: [10.0.0.0/8]}]}";
    let cluster = cluster(Cilium, &format!("{SHOP}{}", policy("CiliumNetworkPolicy", "a", spec)));
    assert_eq!(ask(&cluster, "a/client", "svc/b/web").verdict, Allow);
    let warning = cluster.warnings()[0].to_string();
    assert!(warning.starts_with("cluster.yaml:5: CiliumNetworkPolicy a/p: invalid"), "{warning}");
}

#[test]
fn an_l7_limit_is_allow_with_a_note() {
    let spec = "{endpointSelector: {}, ingress: [{toPorts: [{ports: [{port: '8080', protocol: TCP}], rules: {http: [{method: GET}]}}]}]}";
    let answer = ask(
        &cluster(Cilium, &format!("{SHOP}{}", policy("CiliumNetworkPolicy", "b", spec))),
        "a",
        "svc/b/web",
    );
    assert_eq!(answer.verdict, Allow);
    assert!(answer.notes.concat().contains("only the HTTP requests"), "{answer}");
}

#[test]
fn cilium_cannot_select_by_a_label_that_it_drops() {
    let text = "
{kind: Pod, metadata: {name: x, namespace: a, labels: {pod-template-hash: abc}}}
{kind: NetworkPolicy, metadata: {name: p, namespace: a}, spec: {podSelector: {matchLabels: {pod-template-hash: abc}}, policyTypes: [Egress]}}";
    let verdict = |cni| ask(&cluster(cni, text), "a/x", "[2001:db8::1]:443").verdict;
    assert_eq!([Kubernetes, Cilium].map(verdict), [Deny, Allow]);
}

#[test]
fn an_empty_list_of_names_or_services_restricts_nothing() {
    let verdict = |peers: &str| {
        let rule = format!("{{{peers}: [], toPorts: [{{ports: [{{port: '8080'}}]}}]}}");
        let spec = format!("{{endpointSelector: {{}}, egress: [{rule}]}}");
        let cluster =
            cluster(Cilium, &format!("{SHOP}{}", policy("CiliumNetworkPolicy", "a", &spec)));
        (ask(&cluster, "a/client", "svc/b/web").verdict, cluster.flaws().len())
    };
    assert_eq!(["toEndpoints", "toCIDR"].map(verdict), [(Deny, 0); 2]);
    assert_eq!(["toFQDNs", "toServices"].map(verdict), [(Allow, 1); 2]);
}

/// Lets `a` look names up and leave the cluster.
fn outside_only() -> String {
    let rules = "[{toEntities: [world]}, {toPorts: [{ports: [{port: '53'}]}]}]";
    policy("CiliumNetworkPolicy", "a", &format!("{{endpointSelector: {{}}, egress: {rules}}}"))
}

#[test]
fn no_name_of_the_cluster_s_passes_for_the_outside() {
    let pod = "\n{kind: Pod, metadata: {name: db, namespace: b}, status: {podIP: 10.0.0.7}}";
    let cluster = cluster(Cilium, &format!("{SHOP}{pod}{}", outside_only()));
    assert_eq!(ask(&cluster, "a", "example.org:80").verdict, Allow);
    assert_eq!(ask(&cluster, "a", "10-0-0-7.b.pod.cluster.local:80").verdict, Deny);
    let error = try_ask(&cluster, "a", "web.b.cluster.local:80").unwrap_err().to_string();
    assert!(error.ends_with("is not NAME.NAMESPACE.svc.cluster.local"), "{error}");
}

#[test]
fn a_name_that_may_be_an_untrusted_service_s_is_neither_followed_nor_allowed() {
    let cluster = cluster(Cilium, &format!("{SHOP}{}", outside_only()));
    let verdict = |url: &str| {
        let route = cluster.route_within(&url.parse().unwrap(), &[]).unwrap();
        (route.verdict(&"a".parse().unwrap()).unwrap(), route.ignored_claims().len())
    };
    assert_eq!(["http://web.b", "http://web.b.svc.example.org"].map(verdict), [(Depends, 1); 2]);
    assert_eq!(["http://web.b.", "http://www.b"].map(verdict), [(Allow, 0); 2]);
    assert_eq!(verdict("http://web.b.svc"), (Deny, 0));
}

#[test]
fn cilium_s_own_ingress_proxy_is_not_taken_for_the_outside() {
    let ingress = INGRESS.replace("selector: {app: nginx}, ", "");
    let listed = "\n{kind: Endpoints, metadata: {name: nginx, namespace: edge}, subsets: [{addresses: [{ip: 192.192.192.192}], ports: [{port: 9999}]}]}";
    let spec = "{endpointSelector: {}, ingress: [{fromEntities: [ingress]}]}";
    let admit = policy("CiliumNetworkPolicy", "b", spec);
    let cluster = cluster(Cilium, &format!("{SHOP}{ingress}{listed}{admit}"));
    for to in ["https://shop.example.org", "198.51.100.1:443"] {
        let answer = ask(&cluster, "a", to);
        assert_eq!(answer.verdict, Depends, "{answer}");
        assert!(answer.depends_on[0].starts_with("Cilium's own proxy"), "{answer}");
    }
}
