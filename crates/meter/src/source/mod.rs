//! The objects that are metered, reduced to what they hold.

mod bucket;
mod devices;
mod lifetime;
mod pod;
mod pools;
mod probe;
mod requests;
mod service;
mod volume;

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ApiResource;
use tenantry_controller::{DecodeError, Key, Labels, Object, Quantity, Reduce, Subject, names};

pub(crate) use self::devices::DeviceClaim;
pub(crate) use self::pod::PodUsage;
pub(crate) use self::pools::{Pool, Pools};
pub(crate) use self::service::Addresses;
use crate::api;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Pod,
    Volume,
    Service,
    Bucket,
}

impl SourceKind {
    pub(crate) const ALL: [Self; 4] = [Self::Pod, Self::Volume, Self::Service, Self::Bucket];

    pub(crate) fn resource(self) -> &'static ApiResource {
        match self {
            Self::Pod => &api::PODS,
            Self::Volume => &api::VOLUME_CLAIMS,
            Self::Service => &api::SERVICES,
            Self::Bucket => &api::BUCKET_CLAIMS,
        }
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Pod => "pod-",
            Self::Volume => "pvc-",
            Self::Service => "svc-",
            Self::Bucket => "bucket-",
        }
    }

    pub(crate) fn workload_name(self, source_name: &str) -> String {
        names::object_name(&format!("{}{source_name}", self.prefix()))
    }

    pub(crate) fn of_workload(workload_name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| workload_name.starts_with(kind.prefix()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub kind: SourceKind,
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    /// The garbage collector is deleting or orphaning its dependents, and waits until it has.
    pub being_collected: bool,
    pub usage: Result<Usage, DecodeError>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Usage {
    pub operational: bool,
    pub holding: Holding,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Holding {
    Pod(PodUsage),
    Volume(Resources),
    Addresses(Addresses),
    /// The bucket's name, once it has one. Its size comes from elsewhere.
    Bucket(Option<Arc<str>>),
}

/// Amounts by resource key. A slice, because there is one for every pod in the cluster.
pub(crate) type Resources = Box<[(String, Quantity)]>;

impl Source {
    /// `None` for an object that holds nothing billable: a Service that is no LoadBalancer.
    pub(crate) fn of(kind: SourceKind, object: Object) -> Option<Self> {
        let usage = match kind {
            SourceKind::Pod => pod::usage(&object),
            SourceKind::Volume => volume::usage(&object),
            SourceKind::Service => service::usage(&object).transpose()?,
            SourceKind::Bucket => bucket::usage(&object),
        };
        let metadata = object.metadata;
        let waits_for_dependents = |name: &String| name == "foregroundDeletion" || name == "orphan";
        Some(Self {
            kind,
            name: metadata.name,
            uid: metadata.uid,
            created: metadata.creation_timestamp,
            labels: metadata.labels,
            being_collected: metadata.deletion_timestamp.is_some()
                && metadata.finalizers.iter().any(waits_for_dependents),
            usage,
        })
    }

    pub(crate) fn is_operational(&self) -> bool {
        self.usage.as_ref().is_ok_and(|usage| usage.operational)
    }

    pub(crate) fn pod(&self) -> Option<&PodUsage> {
        match &self.usage {
            Ok(Usage { holding: Holding::Pod(pod), .. }) => Some(pod),
            _ => None,
        }
    }

    /// A pod whose deletion deadline has passed. On a lost node, nothing else ever ends it.
    pub(crate) fn past_deadline(mut self, now: i64) -> Self {
        if let Ok(Usage { holding: Holding::Pod(pod), operational }) = &mut self.usage {
            pod.lifetime.end_at_deadline(now);
            *operational = false;
        }
        self
    }

    pub(crate) fn addresses(&self) -> &[std::net::IpAddr] {
        match &self.usage {
            Ok(Usage { holding: Holding::Addresses(addresses), .. }) => &addresses.ips,
            _ => &[],
        }
    }

    pub(crate) fn subject(&self, namespace: &Arc<str>) -> Subject {
        let key = Key::new(namespace.clone(), self.name.clone());
        Subject { resource: self.kind.resource(), key, uid: self.uid.clone() }
    }
}

/// What the watch of `SourceKind::ALL[KIND]` carries.
#[derive(Clone, Debug)]
pub(crate) struct Watched<const KIND: usize>(pub Option<Source>);

impl<const KIND: usize> Reduce for Watched<KIND> {
    fn reduce(object: Object) -> Self {
        Self(Source::of(SourceKind::ALL[KIND], object))
    }
}
