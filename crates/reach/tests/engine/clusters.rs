//! Small random clusters, dense enough that selectors and ports often meet.

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tenantry_reach::{CiliumRelease, Cni, Settings};

pub(crate) const NAMESPACES: [&str; 2] = ["a", "b"];
pub(crate) const ADDRESSES: [&str; 3] = ["10.1.0.1", "203.0.113.9", "2001:db8::1"];
pub(crate) const PODS: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub settings: Settings,
    /// Named `p0`, `p1` and so on. Each namespace's Service `web` selects those with `app: x`.
    pub pods: Vec<Value>,
    pub policies: Vec<Value>,
}

impl Sample {
    pub(crate) fn manifests(&self) -> String {
        let mut objects = vec![json!({"kind": "Pod",
            "metadata": {"name": "dns", "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}}})];
        for name in NAMESPACES {
            objects.push(
                json!({"kind": "Namespace", "metadata": {"name": name, "labels": {"team": name}}}),
            );
            objects.push(json!({"kind": "Service", "metadata": {"name": "web", "namespace": name},
                "spec": {"selector": {"app": "x"}, "ports": [{"port": 80, "targetPort": 8080}]}}));
        }
        let objects = objects.iter().chain(&self.pods).chain(&self.policies);
        objects.map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// As `namespace/name`.
    pub(crate) fn pod(&self, number: usize) -> String {
        format!(
            "{}/p{number}",
            self.pods[number]["metadata"]["namespace"].as_str().expect("a name")
        )
    }
}

fn one_of(values: Value) -> BoxedStrategy<Value> {
    let Value::Array(values) = values else { unreachable!("only lists are given") };
    select(values).boxed()
}

fn labels() -> impl Strategy<Value = Value> {
    btree_map(select(&["app", "tier"][..]), select(&["x", "y"][..]), 0..3)
        .prop_map(|labels| json!(labels))
}

fn selector() -> BoxedStrategy<Value> {
    let expression = one_of(json!([
        {"key": "app", "operator": "In", "values": ["x", "y"]},
        {"key": "app", "operator": "NotIn", "values": ["x"]},
        {"key": "tier", "operator": "Exists"},
        {"key": "tier", "operator": "DoesNotExist"},
    ]));
    prop_oneof![
        Just(json!({})),
        labels().prop_map(|labels| json!({"matchLabels": labels})),
        expression.prop_map(|expression| json!({"matchExpressions": [expression]})),
    ]
    .boxed()
}

fn network_policy_rules(peers_key: &'static str) -> impl Strategy<Value = Vec<Value>> {
    let namespaces =
        one_of(json!([{}, {"matchLabels": {"team": "a"}}, {"matchLabels": {"team": "b"}}]));
    let peer = prop_oneof![
        selector().prop_map(|pods| json!({"podSelector": pods})),
        (namespaces, selector())
            .prop_map(|(a, b)| json!({"namespaceSelector": a, "podSelector": b})),
        one_of(json!([
            {"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}},
            {"ipBlock": {"cidr": "10.1.0.0/16"}},
            {"ipBlock": {"cidr": "2001:db8::/32"}},
        ])),
    ];
    let port = one_of(json!([
        {"port": 80}, {"port": "http"}, {"port": 8000, "endPort": 8080}, {"port": 53, "protocol": "UDP"},
    ]));
    let rule = (vec(peer, 0..3), vec(port, 0..3));
    vec(rule.prop_map(move |(peers, ports)| json!({peers_key: peers, "ports": ports})), 0..2)
}

fn network_policy() -> BoxedStrategy<Value> {
    let types = one_of(json!([[], ["Ingress"], ["Egress"], ["Ingress", "Egress"]]));
    (selector(), types, network_policy_rules("from"), network_policy_rules("to"))
        .prop_map(|(pods, types, ingress, egress)| {
            json!({"kind": "NetworkPolicy",
                "spec": {"podSelector": pods, "policyTypes": types, "ingress": ingress, "egress": egress}})
        })
        .boxed()
}

fn cilium_rule(word: &'static str) -> BoxedStrategy<Value> {
    let peers = prop_oneof![
        selector().prop_map(|pods| ("Endpoints", pods)),
        select(&NAMESPACES[..]).prop_map(|name| (
            "Endpoints",
            json!({"matchLabels": {"io.kubernetes.pod.namespace": name}})
        )),
        one_of(json!(["world", "cluster", "all"])).prop_map(|entity| ("Entities", entity)),
        one_of(json!(["10.0.0.0/8", "0.0.0.0/0", "::/0"])).prop_map(|cidr| ("CIDR", cidr)),
    ];
    let port = one_of(json!([
        {"port": "80"}, {"port": "http"}, {"port": "8000", "endPort": 8080, "protocol": "TCP"}, {"port": "53"},
    ]));
    (peers, option::of(port))
        .prop_map(move |((kind, peer), port)| {
            let ports = port.map(|port| json!([{"ports": [port]}]));
            json!({format!("{word}{kind}"): [peer], "toPorts": ports})
        })
        .boxed()
}

fn cilium_policy() -> BoxedStrategy<Value> {
    let kind = select(&["CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"][..]);
    let denies = |word| option::weighted(0.15, vec(cilium_rule(word), 1));
    let allows = (vec(cilium_rule("from"), 0..2), vec(cilium_rule("to"), 0..3));
    (kind, selector(), allows, (denies("from"), denies("to")), prop::bool::weighted(0.8))
        .prop_map(|(kind, pods, allows, denies, isolates)| {
            json!({"kind": kind, "spec": {
                "endpointSelector": pods, "enableDefaultDeny": {"ingress": isolates, "egress": isolates},
                "ingress": allows.0, "egress": allows.1, "ingressDeny": denies.0, "egressDeny": denies.1,
            }})
        })
        .boxed()
}

/// Gives each object a numbered name and a namespace.
fn placed(
    objects: BoxedStrategy<Value>,
    count: std::ops::RangeInclusive<usize>,
) -> impl Strategy<Value = Vec<Value>> {
    vec((objects, select(&NAMESPACES[..])), count).prop_map(|objects| {
        let place = |(number, (mut object, namespace)): (usize, (Value, &str))| {
            object["metadata"]["name"] = json!(format!("p{number}"));
            object["metadata"]["namespace"] = json!(namespace);
            object
        };
        objects.into_iter().enumerate().map(place).collect()
    })
}

pub(crate) fn sample(cni: Cni) -> impl Strategy<Value = Sample> {
    let pod = (labels(), select(&[80, 8080][..])).prop_map(|(labels, port)| {
        json!({"kind": "Pod", "metadata": {"labels": labels},
            "spec": {"containers": [{"ports": [{"name": "http", "containerPort": port}]}]}})
    });
    let policy = match cni {
        Cni::Kubernetes => network_policy(),
        Cni::Cilium => prop_oneof![1 => network_policy(), 2 => cilium_policy()].boxed(),
    };
    let release = option::of(select(&CiliumRelease::ALL[..]));
    (placed(pod.boxed(), PODS..=PODS), placed(policy, 1..=5), release).prop_map(
        move |(pods, policies, cilium_release)| Sample {
            settings: Settings { cilium_release, ..crate::under(cni) },
            pods,
            policies,
        },
    )
}
