//! A pod as policy sees it.

use std::sync::Arc;

use crate::model::objects::Pod;
use crate::model::selector::{Key, Labels, Requirement, Selector};
use crate::model::settings::Cni;

pub(crate) const NAMESPACE_KEY: &str = "io.kubernetes.pod.namespace";
pub(crate) const NAMESPACE_LABEL_PREFIX: &str = "io.cilium.k8s.namespace.labels.";
pub(crate) const ACCOUNT_KEY: &str = "io.cilium.k8s.policy.serviceaccount";
pub(crate) const CLUSTER_KEY: &str = "io.cilium.k8s.policy.cluster";

/// Whether Cilium, with its default settings, leaves a pod's label out of its identity.
pub(crate) fn cilium_drops(key: &str) -> bool {
    const PREFIXES: [&str; 15] = [
        "annotation",
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-completion-index",
        "controller-revision-hash",
        "controller-uid",
        "etcd_node",
        "io.cilium.k8s",
        "io.kubernetes",
        "k8s.io",
        "kubernetes.io",
        "pod-template-generation",
        "pod-template-hash",
        "statefulset.kubernetes.io/pod-name",
        "topology.kubernetes.io",
    ];
    PREFIXES.iter().any(|prefix| key.starts_with(prefix)) || key.contains("beta.kubernetes.io")
}

/// Whether no selector can see a label under Cilium: it drops it, and does not add it itself.
pub(crate) fn is_hidden_by_cilium(key: &str) -> bool {
    cilium_drops(key) && !key.starts_with("io.cilium.k8s") && key != NAMESPACE_KEY
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub pod: Arc<Pod>,
    /// The labels that selectors can see, which under Cilium are not the pod's own.
    pub labels: Labels,
    pub namespace_labels: Arc<Labels>,
    /// The policies that select it, as indices into the cluster's list.
    pub policies: Vec<usize>,
}

impl Endpoint {
    pub(crate) fn new(pod: Arc<Pod>, namespace_labels: Arc<Labels>, cni: Cni) -> Self {
        let mut labels = pod.labels.clone();
        if cni == Cni::Cilium {
            labels.retain(|key, _| !cilium_drops(key));
            let account = if pod.account.is_empty() { "default" } else { &pod.account };
            labels.insert(ACCOUNT_KEY.to_owned(), account.to_owned());
            labels.insert(CLUSTER_KEY.to_owned(), "default".to_owned());
            // A NetworkPolicy's podSelector can ask for this too.
            labels.insert(NAMESPACE_KEY.to_owned(), pod.namespace.clone());
        }
        Self { pod, labels, namespace_labels, policies: Vec::new() }
    }

    pub(crate) fn value(&self, key: &Key) -> Option<&str> {
        match key {
            Key::Namespace => Some(&self.pod.namespace),
            Key::NamespaceLabel(key) => self.namespace_labels.get(key).map(String::as_str),
            Key::Label(key) => self.labels.get(key).map(String::as_str),
            Key::Reserved(key) => (key == "all").then_some(""),
        }
    }

    pub(crate) fn meets(&self, requirement: &Requirement) -> bool {
        requirement.test.passes(self.value(&requirement.key))
    }

    pub(crate) fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.0.iter().all(|requirement| self.meets(requirement))
    }
}
