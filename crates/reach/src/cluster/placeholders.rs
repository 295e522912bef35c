//! What a question may need and the input may lack: the cluster's DNS, its API server, a
//! namespace's next pod, and the pods of a Service that has none yet.

use std::sync::Arc;

use super::{Cluster, ServiceEntry};
use crate::model::objects::{ContainerPort, Pod, PortRef, Service, ServicePort};
use crate::model::ports::Port;
use crate::model::selector::Labels;

const DNS_LABEL: (&str, &str) = ("k8s-app", "kube-dns");

/// Where distributions put the Service that pods send their lookups to.
const DNS_SERVICES: [(&str, &str); 3] =
    [("kube-system", "kube-dns"), ("openshift-dns", "dns-default"), ("kube-system", "coredns")];

impl Service {
    pub(crate) fn is_api_server(&self) -> bool {
        self.namespace == "default" && self.name == "kubernetes"
    }
}

impl Cluster {
    pub(super) fn add_placeholders(&mut self) {
        self.assume_service(
            "default",
            "kubernetes",
            Labels::new(),
            &[("https", Port::tcp(443), 6443)],
        );
        self.find_dns();

        let names: Vec<_> = self.namespaces.keys().cloned().collect();
        for namespace in names {
            let name = format!("a new pod in {namespace}");
            let new_pod = Pod { namespace: namespace.clone(), name, ..Pod::default() };
            self.namespace_mut(&namespace).new_pod = self.add_endpoint(Arc::new(new_pod));
            if let Some(unread) = self.unread_in(&namespace) {
                let name = format!("a pod in {namespace} from {unread}");
                let pod = Pod {
                    namespace: namespace.clone(),
                    name,
                    has_unknown_labels: true,
                    ..Pod::default()
                };
                self.namespace_mut(&namespace).unread_pod = Some(self.add_endpoint(Arc::new(pod)));
            }

            let mut services = std::mem::take(&mut self.namespace_mut(&namespace).services);
            for entry in services.values_mut().filter(|entry| !entry.service.selector.is_empty()) {
                entry.pods = self.pods_behind(&entry.service);
            }
            self.namespace_mut(&namespace).services = services;
        }
    }

    pub(crate) fn is_dns(&self, service: &Service) -> bool {
        (&service.namespace, &service.name) == (&self.dns.0, &self.dns.1)
    }

    fn find_dns(&mut self) {
        let named = DNS_SERVICES.iter().find_map(|(namespace, name)| self.service(namespace, name));
        let labelled = || {
            self.namespaces.get("kube-system")?.services.values().find(|entry| {
                entry.labels.get(DNS_LABEL.0).is_some_and(|value| value == DNS_LABEL.1)
                    && entry.service.ports.iter().any(|listed| listed.port == Port::udp(53))
            })
        };
        let (namespace, name) = match named.or_else(labelled) {
            Some(ServiceEntry { service, .. }) => (service.namespace.clone(), service.name.clone()),
            None => (DNS_SERVICES[0].0.to_owned(), DNS_SERVICES[0].1.to_owned()),
        };
        let selector = Labels::from([(DNS_LABEL.0.to_owned(), DNS_LABEL.1.to_owned())]);
        let ports = [("dns", Port::udp(53), 53), ("dns-tcp", Port::tcp(53), 53)];
        self.assume_service(&namespace, &name, selector, &ports);
        self.dns = (namespace, name);
    }

    fn assume_service(
        &mut self,
        namespace: &str,
        name: &str,
        selector: Labels,
        ports: &[(&str, Port, u16)],
    ) {
        let listed = |&(name, port, target): &(&str, Port, u16)| ServicePort {
            name: Some(name.to_owned()),
            port,
            target: PortRef::Number(target),
            node_port: None,
        };
        let service = Service {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            selector,
            ports: ports.iter().map(listed).collect(),
            ..Service::default()
        };
        if !self.namespaces.contains_key(namespace) {
            self.namespace_mut(namespace).is_assumed = true;
        }
        let assumed = ServiceEntry { service, assumed: true, ..ServiceEntry::default() };
        self.namespace_mut(namespace).services.entry(name.to_owned()).or_insert(assumed);
    }

    fn pods_behind(&mut self, service: &Service) -> Vec<usize> {
        let selected = |&id: &usize| service.selects(&self.endpoints[id].pod);
        let pods = self.namespaces[&service.namespace].pods.iter().copied();
        let pods: Vec<_> = pods.filter(selected).collect();
        if !pods.is_empty() {
            return pods;
        }
        // Charts name a container's port as they name the Service's.
        let declared = |listed: &ServicePort| match listed.target {
            PortRef::Number(number) => Some(ContainerPort {
                name: listed.name.clone(),
                port: Port { number, ..listed.port },
                host_port: None,
            }),
            PortRef::Name(_) => None,
        };
        vec![self.add_endpoint(Arc::new(Pod {
            namespace: service.namespace.clone(),
            name: format!("a pod of {}/{}", service.namespace, service.name),
            labels: service.selector.clone(),
            has_unknown_labels: !self.is_dns(service),
            ports: service.ports.iter().filter_map(declared).collect(),
            ..Pod::default()
        }))]
    }
}
