//! A ResourceClaim holds the devices that it was allocated, each in the class that it asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use tenantry_controller::{DecodeError, Object, Reduce};
use tenantry_ledger::resources::DEVICE_SUFFIX;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceClaim {
    pub uid: Arc<str>,
    pub created: Option<Timestamp>,
    pub allocated: Result<Allocated, DecodeError>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Allocated {
    /// Counts by resource key.
    pub devices: BTreeMap<String, u64>,
    pub users: Vec<User>,
}

/// What a claim is reserved for: nearly always a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    pub name: String,
    pub uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Spec,
    reserved_for: Vec<User>,
}

/// A spec has requests, and an allocation has results.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Vec<Request>,
    results: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    name: String,
    device_class_name: String,
    exactly: Option<Box<Self>>,
    first_available: Vec<Self>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    /// `REQUEST`, or `REQUEST/ALTERNATIVE`.
    request: String,
}

impl Reduce for DeviceClaim {
    fn reduce(claim: Object) -> Self {
        Self {
            allocated: allocated(&claim),
            uid: claim.metadata.uid,
            created: claim.metadata.creation_timestamp,
        }
    }
}

fn allocated(claim: &Object) -> Result<Allocated, DecodeError> {
    let (spec, status): (Spec, Status) = (claim.decode("spec")?, claim.decode("status")?);
    let mut devices = BTreeMap::new();
    for Device { request } in &status.allocation.devices.results {
        let class = class_of(&spec.devices.requests, request).ok_or_else(|| {
            DecodeError(format!("status.allocation: there is no request {request:.80}").into())
        })?;
        *devices.entry(format!("{class}{DEVICE_SUFFIX}")).or_default() += 1;
    }
    Ok(Allocated { devices, users: status.reserved_for })
}

fn class_of<'a>(requests: &'a [Request], path: &str) -> Option<&'a str> {
    let (name, alternative) = path.split_once('/').unwrap_or((path, ""));
    let request = requests.iter().find(|request| request.name == name)?;
    let chosen = request
        .exactly
        .as_deref()
        .or_else(|| request.first_available.iter().find(|other| other.name == alternative));
    Some(&chosen?.device_class_name)
}
