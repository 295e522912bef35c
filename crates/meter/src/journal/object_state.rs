//! What the ledger is told of one object.

use std::sync::Arc;

use jiff::Timestamp;
use tenantry_controller::kinds::DRILL_PREFIX;
use tenantry_controller::{BackupSize, Key, Quantity};
use tenantry_ledger::{self as ledger, Description, ObjectState, Reading, resources};

use crate::observed::{Observed, Tenant};
use crate::source::{DeviceClaim, Holding, PodUsage, Source, SourceKind};

/// Each drill has a namespace of its own. All count as this one tenant, which is the platform's.
const DRILLS: &str = "tenantry-drills";

type Readings = Vec<(String, Reading)>;

/// What decides a pod's readings, besides the pod.
pub(super) struct PodRules {
    pub agent_image: Option<String>,
    /// Whether ResourceClaims are recorded.
    pub sees_claims: bool,
}

pub(super) fn source_of(kind: SourceKind) -> ledger::Source {
    match kind {
        SourceKind::Pod => ledger::Source::Pods,
        SourceKind::Volume => ledger::Source::Volumes,
        SourceKind::Service => ledger::Source::Addresses,
        SourceKind::Bucket => ledger::Source::Buckets,
    }
}

/// `None` if the source of this Workload is gone, or holds nothing.
pub(super) fn of_source(
    observed: &Observed,
    workload: &Key,
    rules: &PodRules,
) -> Option<ObjectState> {
    let (tenant, source) = (observed.tenant(&workload.namespace)?, observed.source(workload)?);
    let holding = source.usage.as_ref().ok().map(|usage| &usage.holding);
    let readings = holding.map(|holding| match holding {
        Holding::Pod(pod) if pod.lifetime.is_scheduled => of_pod(pod, rules),
        Holding::Volume(capacity) => measured(capacity.iter().cloned()),
        Holding::Addresses(addresses) => {
            let pays_for = |ip| tenant.older_sharers(source, ip).next().is_none();
            let counts =
                addresses.counts(&observed.pools, &workload.namespace, pays_for).into_iter();
            if addresses.hidden {
                counts.map(|(key, _)| (key, Reading::Unknown)).collect()
            } else {
                measured(counts.map(|(key, count)| (key, Quantity::count(count))))
            }
        }
        Holding::Bucket(Some(name)) => observed.buckets.readings(workload, &source.uid, name),
        Holding::Pod(_) | Holding::Bucket(None) => Vec::new(),
    });
    let pod = source.pod();
    Some(ObjectState {
        description: description(tenant, source, pod.map_or(&[], |pod| &pod.vm_labels)),
        bucket: if let Some(Holding::Bucket(name)) = holding { name.clone() } else { None },
        holds_from_creation: source.kind == SourceKind::Pod,
        started: pod.and_then(|pod| pod.lifetime.started),
        end: pod.and_then(|pod| pod.lifetime.end),
        ..plain(source_of(source.kind), workload, source.uid.clone(), source.created, readings)?
    })
}

pub(super) fn of_claim(observed: &Observed, key: &Key, claim: &DeviceClaim) -> Option<ObjectState> {
    let allocated = claim.allocated.as_ref().ok();
    let users = allocated.map_or(&[][..], |allocated| &allocated.users);
    let pods = users.iter().map(|user| {
        let workload = Key::new(key.namespace.clone(), SourceKind::Pod.workload_name(&user.name));
        observed.source(&workload).filter(|source| *source.uid == user.uid)
    });
    // A pod that stays Terminating on a lost node keeps its claim allocated.
    let has_ended = |source: Option<&Source>| {
        source.and_then(Source::pod).is_some_and(|pod| pod.lifetime.end.is_some())
    };
    if !users.is_empty() && pods.clone().all(has_ended) {
        return None;
    }
    let devices = allocated.map(|allocated| {
        allocated.devices.iter().map(|(key, &count)| (key.clone(), Quantity::count(count)))
    });
    let description = pods
        .flatten()
        .next()
        .and_then(|pod| description(observed.tenant(&key.namespace)?, pod, &[]));
    Some(ObjectState {
        description,
        ..plain(ledger::Source::Pods, key, claim.uid.clone(), claim.created, devices.map(measured))?
    })
}

pub(super) fn of_backups(key: &Key, size: &BackupSize) -> Option<ObjectState> {
    let readings = measured([(resources::BACKUP_SIZE.to_owned(), Quantity::bytes(size.bytes))]);
    plain(
        ledger::Source::Backups,
        key,
        format!("backups-{}", size.namespace_uid).into(),
        None,
        Some(readings),
    )
}

fn plain(
    source: ledger::Source,
    key: &Key,
    uid: Arc<str>,
    created: Option<Timestamp>,
    readings: Option<Readings>,
) -> Option<ObjectState> {
    readings.as_ref().is_none_or(|readings| !readings.is_empty()).then(|| ObjectState {
        source,
        uid,
        tenant: if key.namespace.starts_with(DRILL_PREFIX) {
            DRILLS.into()
        } else {
            key.namespace.clone()
        },
        name: key.name.clone(),
        description: None,
        bucket: None,
        created: created.unwrap_or(Timestamp::MAX).as_second(),
        holds_from_creation: false,
        started: None,
        end: None,
        readings,
    })
}

fn of_pod(pod: &PodUsage, rules: &PodRules) -> Readings {
    let claimed = pod.claims.as_deref().filter(|_| rules.sees_claims).unwrap_or_default();
    let mut readings =
        measured(pod.resources.iter().filter(|(key, _)| !claimed.contains(key)).cloned());
    let is_probe =
        pod.probe_image.is_some() && pod.probe_image.as_deref() == rules.agent_image.as_deref();
    if (readings.is_empty() || !pod.has_requests) && !is_probe {
        readings
            .extend(measured([(resources::PODS_WITHOUT_REQUESTS.to_owned(), Quantity::count(1))]));
        readings.shrink_to_fit();
    }
    if pod.claims.is_some() && !rules.sees_claims {
        readings.push((resources::UNKNOWN_DEVICES.to_owned(), Reading::Unknown));
    }
    readings
}

fn measured(amounts: impl IntoIterator<Item = (String, Quantity)>) -> Readings {
    let held = amounts.into_iter().filter(|(_, amount)| amount.nanos() != 0);
    let mut readings: Readings =
        held.map(|(key, amount)| (key, Reading::Measured(amount.nanos()))).collect();
    // A full list has these for every pod in the cluster.
    readings.shrink_to_fit();
    readings
}

/// Of a Workload's labels, only the reserved ones: they are what a bill goes by.
fn description(
    tenant: &Tenant,
    source: &Source,
    vm_labels: &[(&str, String)],
) -> Option<Box<Description>> {
    let monitor = *tenant.monitors.selecting(source).first()?;
    let rules = monitor.rules.as_ref().ok()?;
    let labels = vm_labels
        .iter()
        .map(|(key, value)| (*key, value.as_str()))
        .chain(rules.billing_labels.iter());
    Some(Box::new(Description {
        monitor: monitor.key.name.to_string(),
        kind: rules.kind.clone(),
        r#type: rules.r#type.clone().unwrap_or_default(),
        labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
    }))
}
