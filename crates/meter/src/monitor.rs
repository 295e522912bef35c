//! A WorkloadMonitor, reduced.

use std::sync::Arc;

use jiff::Timestamp;
use tenantry_controller::{DecodeError, Key, Labels, Object, Reduce, Subject};

use crate::api::{self, MonitorSpec, MonitorStatus};
use crate::source::{Source, SourceKind};

/// The status has fields for pods only, so the other kinds' health goes into these, as `ready/all`.
pub(crate) const READINESS_ANNOTATIONS: [(SourceKind, &str); 3] = [
    (SourceKind::Volume, "tenantry.io/volumes-ready"),
    (SourceKind::Service, "tenantry.io/addresses-ready"),
    (SourceKind::Bucket, "tenantry.io/buckets-ready"),
];

#[derive(Clone, Debug)]
pub(crate) struct Monitor {
    pub key: Key,
    pub uid: Arc<str>,
    pub resource_version: String,
    pub created: Option<Timestamp>,
    pub rules: Result<Rules, DecodeError>,
    pub status: MonitorStatus,
    /// The values of [`READINESS_ANNOTATIONS`].
    pub readiness: [Option<String>; 3],
}

/// What a monitor asks for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rules {
    pub selector: Labels,
    pub kind: String,
    pub r#type: Option<String>,
    pub min_replicas: Option<i32>,
    /// The monitor's own reserved labels, which its Workloads get.
    pub billing_labels: Labels,
}

impl Monitor {
    pub(crate) fn selector(&self) -> Option<&Labels> {
        self.rules.as_ref().ok().map(|rules| &rules.selector)
    }

    pub(crate) fn selects(&self, source: &Source) -> bool {
        self.selector().is_some_and(|selector| source.labels.contains_all(selector))
    }

    /// Of the monitors that select an object, the least of these meters it. The oldest wins, so
    /// that adding a monitor cannot change how something is billed; a catch-all comes last.
    pub(crate) fn rank(&self) -> impl Ord {
        (self.selector().is_none_or(Labels::is_empty), self.created, &self.key.name)
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject { resource: &api::MONITORS, key: self.key.clone(), uid: self.uid.clone() }
    }
}

impl Reduce for Monitor {
    fn reduce(object: Object) -> Self {
        let metadata = &object.metadata;
        let reserved =
            metadata.labels.iter().filter(|(key, _)| key.starts_with(api::RESERVED_LABELS));
        let rules = object.decode("spec").map(|spec: MonitorSpec| Rules {
            selector: spec.selector.iter().map(|(key, value)| (&**key, &**value)).collect(),
            kind: spec.kind.unwrap_or_default(),
            r#type: spec.r#type.filter(|name| !name.is_empty()),
            min_replicas: spec.min_replicas,
            billing_labels: reserved.collect(),
        });
        Self {
            key: metadata.key(),
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
            created: metadata.creation_timestamp,
            rules,
            // One that does not decode is simply written anew.
            status: object.decode("status").unwrap_or_default(),
            readiness: READINESS_ANNOTATIONS.map(|(_, key)| metadata.annotations.get(key).cloned()),
        }
    }
}
