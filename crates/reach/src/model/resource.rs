//! One Kubernetes object, reduced to what reachability depends on.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use crate::model::error::Problem;
use crate::model::gateway::{Gateway, GatewayRoute, ReferenceGrant};
use crate::model::objects::{Ingress, IngressClass, ListedEndpoints, ObjectRef, Pod, Service};
use crate::model::policy::Policy;
use crate::model::selector::Labels;
use crate::model::unread::Unread;

/// What the engine keeps of one object. Cheap to clone, and equal as long as nothing that
/// reachability depends on has changed, so a controller can cache it and skip idle updates.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource(pub(crate) Arc<Reduced>);

#[derive(Debug, PartialEq)]
pub(crate) struct Reduced {
    pub group: String,
    pub object: ObjectRef,
    pub labels: Labels,
    pub content: Content,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Content {
    Namespace {
        is_terminating: bool,
    },
    Node(Vec<IpAddr>),
    Pods(Vec<Arc<Pod>>),
    Service(Service),
    Endpoints(Vec<ListedEndpoints>),
    Ingress(Ingress),
    IngressClass(IngressClass),
    Gateway(Gateway),
    /// With the name of its controller.
    GatewayClass(String),
    GatewayRoute(GatewayRoute),
    ReferenceGrant(ReferenceGrant),
    Unread(Unread),
    BlockGroup(Vec<IpNet>),
    /// Empty for an invalid policy.
    Policies(Vec<Policy>),
}

impl Resource {
    pub fn object(&self) -> &ObjectRef {
        &self.0.object
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.labels.get(key).map(String::as_str)
    }

    /// What is wrong with it.
    pub fn warnings(&self) -> &[Problem] {
        &self.0.warnings
    }

    pub fn is_cilium_policy(&self) -> bool {
        self.is_policy() && self.object().kind.starts_with("Cilium")
    }

    /// Whether it only stands for something that could not be read.
    pub fn is_unread(&self) -> bool {
        matches!(self.0.content, Content::Unread(_))
    }

    pub fn is_policy(&self) -> bool {
        matches!(self.0.content, Content::Policies(_))
    }
}
