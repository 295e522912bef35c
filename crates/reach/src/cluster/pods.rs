//! The pods that one end of a question stands for.

use std::sync::Arc;

use super::Cluster;
use crate::model::error::{Error, nearest};
use crate::model::identity::Endpoint;
use crate::model::objects::{Origin, Pod, PodChoice};
use crate::model::policy::Subject;
use crate::model::selector::{Labels, list_labels};

impl Cluster {
    pub(crate) fn pods_chosen(
        &self,
        namespace: &str,
        choice: &PodChoice,
    ) -> Result<Vec<&Endpoint>, Error> {
        let found = match choice {
            PodChoice::Named(name) => self.pods_named(namespace, name),
            PodChoice::New(labels) => return Ok(vec![self.new_pod_with(namespace, labels)?]),
            PodChoice::All => {
                let unread = self.namespace(namespace)?.unread_pod.map(|id| &self.endpoints[id]);
                let running = self.pods_in(namespace).filter(|endpoint| !endpoint.pod.finished);
                let pods: Vec<_> = running.chain(unread).collect();
                let missing = format!("the input has no pod or workload in {namespace}");
                if pods.is_empty() {
                    Err(Error::Unknown { missing, nearest: Vec::new() })
                } else {
                    Ok(pods)
                }
            }
        };
        found.map_err(|error| self.or_unread(namespace, error))
    }

    /// The pod of that name, else the pods of the workload. `name[Kind]` says which is meant.
    fn pods_named(&self, namespace: &str, name: &str) -> Result<Vec<&Endpoint>, Error> {
        let with_kind = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let find = |wanted: &dyn Fn(&Pod) -> bool| {
            let found: Vec<_> =
                self.pods_in(namespace).filter(|endpoint| wanted(&endpoint.pod)).collect();
            (!found.is_empty()).then_some(found)
        };
        let found = match with_kind {
            Some((name, kind)) => find(&|pod| pod.workload == name && pod.workload_kind == kind),
            None => find(&|pod| pod.origin == Origin::Live && pod.name == name)
                .or_else(|| find(&|pod| pod.name == name || pod.workload == name)),
        };
        found.ok_or_else(|| {
            let wanted = format!("{namespace}/{name}");
            let near = self.namespaces_like(namespace).into_iter().flat_map(|near| {
                let pods = self.pods_in(near).map(|endpoint| &endpoint.pod);
                let names = pods.flat_map(|pod| [pod.workload.as_str(), &pod.name]);
                nearest(name, names).into_iter().map(move |name| format!("{near}/{name}"))
            });
            let elsewhere = self.homes_of(name).iter().map(|home| format!("{home}/{name}"));
            let service = self.service(namespace, name).map(|_| format!("svc/{wanted}"));
            let missing = format!("the input has no pod or workload {wanted}");
            Error::unknown(missing, &wanted, near.chain(elsewhere).chain(service))
        })
    }

    /// The namespace itself if the input has it, else those with the nearest names.
    pub(crate) fn namespaces_like(&self, name: &str) -> Vec<&str> {
        match self.namespaces.get_key_value(name) {
            Some((name, _)) => vec![name],
            None => nearest(name, self.namespaces.keys().map(String::as_str)),
        }
    }

    /// The first few namespaces that have a workload of this name.
    fn homes_of(&self, workload: &str) -> &[String] {
        let homes = self.homes.get_or_init(|| {
            let mut homes = std::collections::HashMap::<_, Vec<_>>::new();
            for pod in self.pods().map(|endpoint| &endpoint.pod) {
                let known = homes.entry(pod.workload.clone()).or_default();
                if known.len() < 3 && !known.contains(&pod.namespace) {
                    known.push(pod.namespace.clone());
                }
            }
            homes
        });
        homes.get(workload).map_or(&[], Vec::as_slice)
    }

    fn new_pod_with(&self, namespace: &str, labels: &Labels) -> Result<&Endpoint, Error> {
        let name = format!("a new pod in {namespace} with {}", list_labels(labels));
        let pod = Pod {
            namespace: namespace.to_owned(),
            name: name.clone(),
            labels: labels.clone(),
            ..Pod::default()
        };
        let endpoint = self.endpoint_for(Arc::new(pod))?;
        Ok(self.new_pods.insert(name, Box::new(endpoint)))
    }

    /// A pod that the cluster does not have, as its policies would see it.
    pub(crate) fn endpoint_for(&self, pod: Arc<Pod>) -> Result<Endpoint, Error> {
        let namespace = self.namespace(&pod.namespace)?;
        let mut endpoint = Endpoint::new(pod, Arc::clone(&namespace.labels), self.cni);
        let selects = |&id: &usize| matches!(&self.policies[id].subject, Subject::Pods(pods) if endpoint.is_selected_by(pods));
        let mut policies: Vec<_> = namespace
            .policies
            .iter()
            .chain(&self.wider_policies)
            .copied()
            .filter(selects)
            .collect();
        policies.sort_unstable();
        endpoint.policies = policies;
        Ok(endpoint)
    }
}
