//! What must hold in every cluster.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{TestCaseResult, TestRunner};
use tenantry_reach::{
    Changes, Cluster, Cni, Connections, Diff, Isolation, OpenPorts, Peers, Port, Source, Target,
    Tenancy, Verdict,
};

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
            // Some pod may have the private address that was opened.
            let may_have_it = host == ADDRESSES[0] && *port == fixed_port && is == Verdict::Depends;
            let may_open = sender.covers(&sample, from) && (is_lookup || is_meant || may_have_it);
            let may_be_sender = matches!(sender, End::Address(address) if address == ADDRESSES[0])
                && is_meant
                && is == Verdict::Depends;
            prop_assert!(
                is == was || may_open || may_be_sender,
                "{flow:?} went from {was} to {is} by\n{yaml}"
            );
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

/// A list has no new pods, and IPv6 only if a policy mentions it.
fn is_listed(from: &str, to: &str, has_ipv6: bool) -> bool {
    from != to
        && !NAMESPACES.contains(&from)
        && (has_ipv6 || !(from.contains(':') || to.contains(':')))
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
        let peers = Peers::of(&[&cluster]);
        let list: Vec<_> = Connections::new(&cluster, &peers).listed().collect();
        let has_ipv6 = sample.manifests().contains("::/");
        for ((from, to, port), single) in flows(&sample, &cluster) {
            if is_listed(&from, &to, has_ipv6) {
                let pair = list
                    .iter()
                    .find(|pair| stands_for(pair.from, &from) && stands_for(pair.to, &to));
                prop_assert_eq!(
                    listed(pair.map(|pair| pair.ports), port),
                    single,
                    "{} -> {} {}",
                    from,
                    to,
                    port
                );
            }
        }
        Ok(())
    });
}

fn listed(ports: Option<&OpenPorts>, port: Port) -> Verdict {
    match ports {
        Some(ports) if ports.allow.contains(port) => Verdict::Allow,
        Some(ports) if ports.depends.contains(port) => Verdict::Depends,
        _ => Verdict::Deny,
    }
}

#[test]
fn isolation_agrees_with_single_questions() {
    let seen = RefCell::new(BTreeSet::new());
    for_all(300, &prop_oneof![sample(Cni::Kubernetes), sample(Cni::Cilium)], |sample| {
        let cluster = Cluster::new(resources(&sample.manifests()), sample.settings.clone());
        let tenants = NAMESPACES.map(|name| (name.to_owned(), BTreeSet::new())).into();
        let tenancy = Tenancy { tenants, ..Tenancy::default() };
        let isolation = Isolation::new(&cluster, &tenancy);
        let leaks: Vec<_> = isolation.leaks().collect();
        // A tenant that has no pod is judged by a new one.
        let pods = |namespace: &str| {
            let pods =
                (0..PODS).map(|number| sample.pod(number)).filter(|pod| pod.starts_with(namespace));
            let pods: Vec<_> = pods.collect();
            if pods.is_empty() { vec![format!("{namespace}/new=pod")] } else { pods }
        };
        for (from, to) in [("a", "b"), ("b", "a")] {
            let leak = leaks.iter().find(|leak| (leak.from, leak.to) == (from, to));
            for port in PORTS {
                let (senders, receivers) = (pods(from), pods(to));
                let pairs =
                    senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
                let best = pairs.map(|(from, to)| verdict(&cluster, from, to, port)).min();
                prop_assert_eq!(
                    Some(listed(leak.map(|leak| &leak.ports), port)),
                    best,
                    "{} -> {} {}",
                    from,
                    to,
                    port
                );
                seen.borrow_mut().extend(best);
            }
        }
        let worst = leaks.iter().map(|leak| leak.verdict).min();
        prop_assert_eq!(isolation.summary().verdict(), worst.unwrap_or(Verdict::Deny));
        Ok(())
    });
    assert_eq!(seen.borrow().len(), 3, "some verdict never came up");
}

#[test]
fn a_diff_agrees_with_single_questions() {
    let seen = RefCell::new(BTreeSet::new());
    let samples = prop_oneof![
        (sample(Cni::Kubernetes), sample(Cni::Kubernetes)),
        (sample(Cni::Cilium), sample(Cni::Cilium))
    ];
    for_all(100, &samples, |(before, other)| {
        let after = Sample { policies: other.policies, ..before.clone() };
        let [old, new] = [&before, &after]
            .map(|sample| Cluster::new(resources(&sample.manifests()), sample.settings.clone()));
        let peers = Peers::of(&[&old, &new]);
        let diff = Diff::new(&old, &new, &peers);
        let lists = [Changes::Opened, Changes::Closed]
            .map(|changes| diff.listed(changes).collect::<Vec<_>>());
        let has_ipv6 = [&before, &after].iter().any(|sample| sample.manifests().contains("::/"));
        for (((from, to, port), was), is) in
            flows(&before, &old).into_iter().zip(flows(&after, &new).into_values())
        {
            if !is_listed(&from, &to, has_ipv6) {
                continue;
            }
            for (list, ends) in lists.iter().zip([(was, is), (is, was)]) {
                let expected = match ends {
                    (Verdict::Deny, Verdict::Allow) => Verdict::Allow,
                    (less, more) if more < less => Verdict::Depends,
                    _ => Verdict::Deny,
                };
                let pair = list
                    .iter()
                    .find(|pair| stands_for(pair.from, &from) && stands_for(pair.to, &to));
                prop_assert_eq!(
                    listed(pair.map(|pair| pair.ports), port),
                    expected,
                    "{} -> {} {}: {} to {}",
                    from,
                    to,
                    port,
                    was,
                    is
                );
                seen.borrow_mut().insert(expected);
            }
        }
        Ok(())
    });
    assert_eq!(seen.borrow().len(), 3, "some kind of change never came up");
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
