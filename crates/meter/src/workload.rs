//! A Workload: what the meter wants one to hold, and the little it keeps of those that exist.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use tenantry_controller::{Key, Labels, Object, Reduce};

use crate::api;
use crate::sizes::Recorded;
use crate::source::SourceKind;

/// The parts of a Workload that are the meter's.
pub(crate) struct Content {
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub owners: Vec<OwnerReference>,
    pub status: Value,
}

impl Content {
    /// Kept in place of the content. It never leaves the process.
    pub(crate) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.labels.iter().collect::<Vec<_>>().hash(&mut hasher);
        self.annotations.hash(&mut hasher);
        for owner in &self.owners {
            (&owner.api_version, &owner.kind, &owner.name, &owner.uid).hash(&mut hasher);
            (owner.controller, owner.block_owner_deletion).hash(&mut hasher);
        }
        self.status.hash(&mut hasher);
        hasher.finish()
    }

    /// The whole object, with what others have put on the one that it replaces.
    pub(crate) fn into_object(self, key: &Key, replacing: Option<&Stored>) -> Value {
        let mut object = json!({
            "apiVersion": api::WORKLOADS.api_version,
            "kind": api::WORKLOADS.kind,
            "metadata": {
                "name": key.name,
                "namespace": key.namespace,
                "labels": self.labels.iter().collect::<BTreeMap<_, _>>(),
                "annotations": self.annotations,
                "ownerReferences": self.owners,
            },
            "status": self.status,
        });
        if let Some(stored) = replacing {
            let metadata = &mut object["metadata"];
            metadata["resourceVersion"] = json!(stored.resource_version);
            metadata["finalizers"] = json!(stored.finalizers);
            for (key, value) in &stored.foreign_annotations {
                metadata["annotations"][key] = json!(value);
            }
        }
        object
    }
}

/// A Workload in the cluster.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub uid: Arc<str>,
    pub resource_version: String,
    pub digest: u64,
    /// The UID of the object that it is the record of.
    pub source_uid: Option<Box<str>>,
    pub monitor_label: Option<Box<str>>,
    pub terminating: bool,
    /// A bucket's sizes, which is how they outlive the operator.
    pub sizes: Option<Box<Recorded>>,
    finalizers: Box<[String]>,
    foreign_annotations: BTreeMap<String, String>,
}

impl Stored {
    /// Whether a meter made it: this one, or Cozystack's.
    pub(crate) fn is_metered(&self) -> bool {
        self.monitor_label.is_some() || self.source_uid.is_some()
    }
}

impl Reduce for Stored {
    fn reduce(mut object: Object) -> Self {
        let metadata = object.metadata;
        let kind = SourceKind::of_workload(&metadata.name);
        let is_source =
            |owner: &&OwnerReference| kind.is_some_and(|kind| kind.resource().kind == owner.kind);
        let (annotations, foreign_annotations) = (metadata.annotations.into_iter())
            .partition(|(key, _)| key.starts_with(api::OWN_ANNOTATIONS));
        let content = Content {
            labels: metadata.labels,
            annotations,
            owners: metadata.owner_references,
            status: object.fields.remove("status").unwrap_or_default(),
        };
        Self {
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            digest: content.digest(),
            source_uid: content
                .owners
                .iter()
                .find(is_source)
                .map(|owner| owner.uid.as_str().into()),
            monitor_label: content.labels.get(api::MONITOR_LABEL).map(Box::from),
            terminating: metadata.deletion_timestamp.is_some(),
            sizes: (kind == Some(SourceKind::Bucket))
                .then(|| Recorded::read(&content.annotations, &content.status["resources"]).into()),
            finalizers: metadata.finalizers.into(),
            foreign_annotations,
        }
    }
}
