//! Pods, and workloads through their templates.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, addresses, texts_of};
use crate::model::objects::{ContainerPort, ObjectRef, Origin, Pod, Resolver, VALUE_NOT_YET_KNOWN};
use crate::model::ports::Port;
use crate::model::resource::Content;
use crate::model::selector::Labels;

/// The pods of a StatefulSet have names and labels of their own. Beyond this many they add nothing.
const MAX_ORDINALS: i64 = 64;

/// The flags by which ingress controllers are told their class.
const INGRESS_FLAGS: &[&str] = &["-ingress-class", "-controller-class", ".ingressclass"];

/// Where NodeLocal DNSCache listens, if its manifest still has placeholders.
const USUAL_DNS_CACHE: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 20, 10));

pub(super) fn pod(node: &Node, object: &ObjectRef) -> Read<Content> {
    let mut pod = Pod { origin: Origin::Live, ..read_pod(node, object)? };
    // A static pod's controller is its node, which is no workload.
    if let Some((kind, name)) = controller(node)?.filter(|(kind, _)| kind != "Node") {
        (pod.workload_kind, pod.workload) = (kind, name);
    }
    if let Some(status) = node.mapping(&["status"])? {
        let listed = texts_of(status.mappings("podIPs")?, "ip")?;
        pod.addresses = addresses(status.text("podIP")?.into_iter().chain(listed));
        pod.finished = matches!(status.text("phase")?.as_deref(), Some("Succeeded" | "Failed"));
    }
    Ok(Content::Pods(vec![Arc::new(pod)]))
}

pub(super) fn template(node: &Node, object: &ObjectRef) -> Read<Content> {
    let path: &[&str] = match object.kind.as_str() {
        "CronJob" => &["spec", "jobTemplate", "spec", "template"],
        _ => &["spec", "template"],
    };
    let replicas = node.at(&["spec", "replicas"]).and_then(Node::as_i64).unwrap_or(1);
    // What a Deployment keeps of its past revisions will make no pod.
    let retired = replicas == 0 && controller(node)?.is_some();
    let Some(template) = node.mapping(path)?.filter(|_| !retired) else {
        return Ok(Content::Pods(Vec::new()));
    };

    let mut pod = read_pod(template, object)?;
    pod.workload_labels =
        node.get("metadata").map_or(Ok(Labels::new()), |metadata| metadata.labels("labels"))?;
    pod.runs_on_every_node =
        object.kind == "DaemonSet" && template.get("spec").is_some_and(fits_every_node);
    let job_name = match object.kind.as_str() {
        "Job" => Some(object.name.as_str()),
        "CronJob" => Some(VALUE_NOT_YET_KNOWN),
        _ => None,
    };
    if let Some(job_name) = job_name {
        for key in ["job-name", "batch.kubernetes.io/job-name"] {
            pod.labels.entry(key.to_owned()).or_insert_with(|| job_name.to_owned());
        }
    }
    if object.kind != "StatefulSet" {
        return Ok(Content::Pods(vec![Arc::new(pod)]));
    }

    let start = node.at(&["spec", "ordinals", "start"]).and_then(Node::as_i64).unwrap_or(0);
    let member = |offset: i64| {
        let ordinal = start.saturating_add(offset);
        let mut pod = Pod { name: format!("{}-{ordinal}", object.name), ..pod.clone() };
        pod.labels.insert("statefulset.kubernetes.io/pod-name".to_owned(), pod.name.clone());
        pod.labels.insert("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string());
        Arc::new(pod)
    };
    Ok(Content::Pods((0..replicas.clamp(1, MAX_ORDINALS)).map(member).collect()))
}

fn fits_every_node(spec: &Node) -> bool {
    let tolerates_all = |toleration: &Node| {
        toleration.get("operator").and_then(Node::as_str) == Some("Exists")
            && ["key", "effect"].iter().all(|key| toleration.get(key).is_none())
    };
    ["nodeName", "nodeSelector", "affinity"].iter().all(|key| spec.get(key).is_none())
        && spec.get("tolerations").is_some_and(|listed| listed.items().iter().any(tolerates_all))
}

fn controller(node: &Node) -> Read<Option<(String, String)>> {
    let Some(metadata) = node.get("metadata") else { return Ok(None) };
    for owner in metadata.mappings("ownerReferences")? {
        if owner.flag("controller")? == Some(true) {
            let kind = owner.text("kind")?.unwrap_or_else(|| "Pod".to_owned());
            return Ok(owner.text("name")?.map(|name| (kind, name)));
        }
    }
    Ok(None)
}

fn read_pod(node: &Node, object: &ObjectRef) -> Read<Pod> {
    let mut pod = Pod {
        origin: Origin::Template,
        namespace: object.namespace_name().to_owned(),
        name: object.name.clone(),
        workload_kind: object.kind.clone(),
        workload: object.name.clone(),
        ..Pod::default()
    };
    if let Some(metadata) = node.mapping(&["metadata"])? {
        pod.labels = metadata.labels("labels")?;
    }
    let Some(spec) = node.mapping(&["spec"])? else { return Ok(pod) };
    let account = spec.text("serviceAccountName")?.or(spec.text("serviceAccount")?);
    pod.account = account.unwrap_or_default();
    pod.hostname = spec.text("hostname")?;
    pod.node = spec.text("nodeName")?;
    pod.host_network = spec.flag("hostNetwork")?.unwrap_or(false);
    pod.resolver = match spec.text("dnsPolicy")?.as_deref() {
        Some("None") => {
            let servers = spec.mapping(&["dnsConfig"])?.map(|config| config.texts("nameservers"));
            let servers = addresses(servers.transpose()?.unwrap_or_default());
            if servers.is_empty() { Resolver::Node } else { Resolver::Servers(servers) }
        }
        Some("Default") => Resolver::Node,
        None | Some("ClusterFirst") if pod.host_network => Resolver::Node,
        _ => Resolver::Cluster,
    };

    let is_sidecar =
        |init: &&Node| init.get("restartPolicy").and_then(Node::as_str) == Some("Always");
    let sidecars = spec.mappings("initContainers")?.iter().filter(is_sidecar);
    for container in spec.mappings("containers")?.iter().chain(sidecars) {
        for declared in container.mappings("ports")? {
            let Some(number @ 1..) = declared.port("containerPort")? else { continue };
            pod.ports.push(ContainerPort {
                name: declared.text("name")?,
                port: Port { number, protocol: declared.protocol()? },
                host_port: declared.port("hostPort")?,
            });
        }
        pod.serves_ingress.extend(flag_values(container, INGRESS_FLAGS));
        for listed in flag_values(container, &["-localip"]) {
            let found = addresses(listed.split(',').map(|text| text.trim().to_owned()));
            pod.caches_dns_at.extend(if found.is_empty() { vec![USUAL_DNS_CACHE] } else { found });
        }
    }
    Ok(pod)
}

/// What a container's command line gives the flags that end in one of these.
fn flag_values(container: &Node, endings: &[&str]) -> Vec<String> {
    let words = ["command", "args"].into_iter().filter_map(|key| container.get(key));
    let mut words = words.flat_map(Node::items).filter_map(Node::as_str);
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        if flag.starts_with('-') && endings.iter().any(|known| flag.ends_with(known)) {
            values.extend(value.or_else(|| words.next()).map(str::to_owned));
        }
    }
    values
}
