//! What must hold in every cluster.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{TestCaseResult, TestRunner};
use tenantry_reach::{Cluster, Cni, Port, Source, Target, Verdict};

use crate::clusters::{ADDRESSES, NAMESPACES, PODS, Sample, sample};
use crate::{ask, fix, resources};

const PORTS: [Port; 5] =
    [Port::tcp(80), Port::tcp(8080), Port::udp(80), Port::tcp(53), Port::udp(53)];
const DNS: &str = "kube-system/dns";

fn for_all<S: Strategy>(cases: u32, strategy: &S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = ProptestConfig { cases, ..tenantry_testbed::seeded() };
    if let Err(failure) = TestRunner::new(config).run(strategy, property) {
        panic!("{failure}");
    }
}

fn verdict(cluster: &Cluster, from: &str, to: &str, port: Port) -> Verdict {
    let from: Source = from.parse().expect("a source");
    let to: Target = to.parse().expect("a target");
    let to = to.with_port(tenantry_reach::PortChoice::Number(port)).expect("one port");
    cluster.route(&from, &to).and_then(|route| route.verdict(&from)).expect("a verdict")
}

/// Every flow between pods, new pods and the outside.
fn flows(sample: &Sample, cluster: &Cluster) -> BTreeMap<(String, String, Port), Verdict> {
    let pods = (0..PODS).map(|number| sample.pod(number)).chain([DNS.to_owned()]);
    let receivers: Vec<_> = pods.chain(ADDRESSES.map(str::to_owned)).collect();
    let is_outside = |end: &str| ADDRESSES.contains(&end);
    let mut flows = BTreeMap::new();
    for from in receivers.iter().map(String::as_str).chain(NAMESPACES) {
        for to in receivers.iter().filter(|to| !(is_outside(from) && is_outside(to))) {
            for port in PORTS {
                flows.insert((from.to_owned(), to.clone(), port), verdict(cluster, from, to, port));
            }
        }
    }
    flows
}

/// One end of a question.
#[derive(Clone, Copy, Debug)]
enum End {
    Pod(usize),
    Address(&'static str),
    Namespace(&'static str),
    /// The Service `web` of a namespace, by its DNS name.
    Service(&'static str),
}

impl End {
    fn argument(self, sample: &Sample) -> String {
        match self {
            Self::Pod(number) => sample.pod(number),
            Self::Address(text) | Self::Namespace(text) => text.to_owned(),
            Self::Service(namespace) => format!("web.{namespace}.svc"),
        }
    }

    /// Whether an end of a flow is this one, or one that labels cannot tell from it.
    fn covers(self, sample: &Sample, other: &str) -> bool {
        let namespace_of = |end: &str| end.split('/').next().map(str::to_owned);
        let labels_of = |number: usize| sample.pods[number]["metadata"]["labels"].clone();
        let labels = (0..PODS).find(|&number| sample.pod(number) == other);
        let labels = labels.map_or_else(|| serde_json::json!({}), labels_of);
        match self {
            Self::Pod(number) => {
                namespace_of(other) == namespace_of(&sample.pod(number))
                    && labels == labels_of(number)
            }
            Self::Address(address) => other == address,
            Self::Namespace(name) => namespace_of(other).as_deref() == Some(name),
            Self::Service(name) => {
                namespace_of(other).as_deref() == Some(name) && labels["app"] == "x"
            }
        }
    }
}

fn question() -> impl Strategy<Value = (End, End)> {
    let pod = || (0..PODS).prop_map(End::Pod);
    let address = || select(&ADDRESSES[..]).prop_map(End::Address);
    let namespace = || select(&NAMESPACES[..]);
    let inside = prop_oneof![3 => pod(), 1 => namespace().prop_map(End::Namespace)];
    let target = prop_oneof![2 => pod(), 2 => namespace().prop_map(End::Service), 1 => address()];
    prop_oneof![6 => (inside, target), 1 => (address(), pod())]
}

fn a_fix_opens_its_flow_and_no_other(cni: Cni) {
    let opened = Cell::new(0);
    for_all(300, &(sample(cni), question()), |(sample, (sender, receiver))| {
        let before = Cluster::new(resources(&sample.manifests()), sample.settings.clone());
        let (from, host) = (sender.argument(&sample), receiver.argument(&sample));
        let to = if host.contains(':') { format!("[{host}]:80") } else { format!("{host}:80") };
        let (answer, yaml) = (ask(&before, &from, &to), fix(&before, &from, &to));
        if answer.verdict == Verdict::Allow {
            prop_assert_eq!(yaml, "");
            return Ok(());
        } else if yaml.starts_with("# No policy can open") {
            prop_assert!(yaml.contains("Deny[0]") && !yaml.contains("---"), "{yaml}");
            return Ok(());
        }

        let after = Cluster::new(
            resources(&format!("{}\n{yaml}", sample.manifests())),
            sample.settings.clone(),
        );
        prop_assert_eq!(after.warnings(), before.warnings());
        let fixed = ask(&after, &from, &to);
        let has_unknowns = yaml.starts_with("# The verdict will still depend");
        prop_assert!(fixed.verdict == Verdict::Allow || has_unknowns, "{fixed}\n{yaml}");
        opened.set(opened.get() + usize::from(fixed.verdict == Verdict::Allow));

        let by_name = matches!(receiver, End::Service(_));
        let fixed_port = Port::tcp(if by_name { 8080 } else { 80 });
        for ((flow, was), is) in
            flows(&sample, &before).into_iter().zip(flows(&sample, &after).into_values())
        {
            let (from, to, port) = &flow;
            prop_assert!(is <= was, "{flow:?} went from {was} to {is} by\n{yaml}");
            let is_lookup = by_name && to == DNS && port.number == 53;
            let is_meant = *port == fixed_port && receiver.covers(&sample, to);
            let may_open = sender.covers(&sample, from) && (is_lookup || is_meant);
            prop_assert!(is == was || may_open, "{flow:?} went from {was} to {is} by\n{yaml}");
        }
        Ok(())
    });
    assert!(opened.get() >= 50, "only {} cases needed a fix and got one", opened.get());
}

#[test]
fn a_network_policy_fix_opens_its_flow_and_no_other() {
    a_fix_opens_its_flow_and_no_other(Cni::Kubernetes);
}

#[test]
fn a_cilium_fix_opens_its_flow_and_no_other() {
    a_fix_opens_its_flow_and_no_other(Cni::Cilium);
}

/// Whether a label in the connection list stands for an end of a flow.
fn stands_for(label: &str, end: &str) -> bool {
    let range = label.strip_suffix("[External]").and_then(|range| range.split_once('-'));
    let address = |text: &str| text.parse::<IpAddr>().ok();
    match range {
        Some((first, last)) => (address(first)..=address(last)).contains(&address(end)),
        None => label.strip_suffix("[Pod]") == Some(end),
    }
}

#[test]
fn the_list_of_connections_agrees_with_single_questions() {
    for_all(150, &prop_oneof![sample(Cni::Kubernetes), sample(Cni::Cilium)], |sample| {
        let cluster = Cluster::new(resources(&sample.manifests()), sample.settings.clone());
        let list = cluster.connections();
        let has_ipv6 = list.peers.iter().any(|peer| peer.label.contains(':'));
        for ((from, to, port), single) in flows(&sample, &cluster) {
            // The list has no new pods, and IPv6 only if a policy mentions it.
            if from == to
                || NAMESPACES.contains(&&*from)
                || [&from, &to].iter().any(|end| end.contains(':') && !has_ipv6)
            {
                continue;
            }
            let listed = match list
                .listed()
                .find(|pair| stands_for(pair.from, &from) && stands_for(pair.to, &to))
            {
                Some(pair) if pair.ports.allow.contains(port) => Verdict::Allow,
                Some(pair) if pair.ports.depends.contains(port) => Verdict::Depends,
                _ => Verdict::Deny,
            };
            prop_assert_eq!(listed, single, "{} -> {} {}", from, to, port);
        }
        Ok(())
    });
}

#[test]
fn the_order_of_the_objects_changes_no_verdict() {
    for_all(40, &sample(Cni::Cilium), |sample| {
        let mut objects = resources(&sample.manifests());
        let forwards = Cluster::new(objects.clone(), sample.settings.clone());
        objects.reverse();
        let backwards = Cluster::new(objects, sample.settings.clone());
        prop_assert_eq!(flows(&sample, &forwards), flows(&sample, &backwards));
        Ok(())
    });
}
