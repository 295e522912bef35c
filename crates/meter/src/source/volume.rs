//! A PersistentVolumeClaim holds the capacity that it was given, in its storage class.

use std::collections::BTreeMap;

use serde::Deserialize;
use tenantry_controller::{DecodeError, Object, Quantity};

use super::{Holding, Usage};

/// Older than the field, and Kubernetes still lets it win.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    storage_class_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    capacity: BTreeMap<String, Quantity>,
}

pub(super) fn usage(claim: &Object) -> Result<Usage, DecodeError> {
    let (spec, status): (Spec, Status) = (claim.decode("spec")?, claim.decode("status")?);
    let class = (claim.metadata.annotation(CLASS_ANNOTATION))
        .or(spec.storage_class_name.as_deref().filter(|class| !class.is_empty()))
        .unwrap_or("default");
    let resources = (status.capacity.into_iter())
        .map(|(key, size)| (format!("{class}.storageclass.storage.k8s.io/requests.{key}"), size));
    Ok(Usage {
        operational: status.phase == "Bound",
        holding: Holding::Volume(resources.collect()),
    })
}
