//! What the ledger is told of one object.

use jiff::Timestamp;
use tenantry_controller::{Key, Quantity};
use tenantry_ledger::{self as ledger, Description, ObjectState, Reading};

use crate::observed::{Observed, Tenant};
use crate::source::{Holding, Resources, Source, SourceKind};

pub(super) fn source_of(kind: SourceKind) -> ledger::Source {
    match kind {
        SourceKind::Pod => ledger::Source::Pods,
        SourceKind::Volume => ledger::Source::Volumes,
        SourceKind::Service => ledger::Source::Addresses,
        SourceKind::Bucket => ledger::Source::Buckets,
    }
}

/// `None` if the source of this Workload is gone, or holds nothing.
pub(super) fn object_state(observed: &Observed, workload: &Key) -> Option<ObjectState> {
    let tenant = observed.tenant(&workload.namespace)?;
    let source = tenant.slots.get(&workload.name)?.source.as_ref()?;
    let holding = source.usage.as_ref().ok().map(|usage| &usage.holding);
    let readings = holding.map(|holding| match holding {
        Holding::Pod(pod) if pod.lifetime.is_scheduled => measured(&pod.resources),
        Holding::Volume(capacity) => measured(capacity),
        Holding::Addresses(addresses) if addresses.hidden => {
            vec![(addresses.resource_key.clone(), Reading::Unknown)]
        }
        Holding::Addresses(addresses) => {
            let own = addresses
                .ips
                .iter()
                .filter(|&&ip| tenant.older_sharers(source, ip).next().is_none());
            measured(
                &[(addresses.resource_key.clone(), Quantity::count(own.count() as u64))].into(),
            )
        }
        Holding::Bucket(Some(name)) => observed.buckets.readings(workload, &source.uid, name),
        Holding::Pod(_) | Holding::Bucket(None) => Vec::new(),
    });
    if readings.as_ref().is_some_and(Vec::is_empty) {
        return None;
    }
    let pod = if let Some(Holding::Pod(pod)) = holding { Some(pod) } else { None };
    Some(ObjectState {
        source: source_of(source.kind),
        uid: source.uid.clone(),
        tenant: workload.namespace.clone(),
        name: workload.name.clone(),
        description: description(tenant, source, pod.map_or(&[], |pod| &pod.vm_labels)),
        bucket: if let Some(Holding::Bucket(name)) = holding { name.clone() } else { None },
        created: source.created.unwrap_or(Timestamp::MAX).as_second(),
        started: pod.and_then(|pod| pod.lifetime.started),
        end: pod.and_then(|pod| pod.lifetime.end),
        readings,
    })
}

fn measured(resources: &Resources) -> Vec<(String, Reading)> {
    let held = resources.iter().filter(|(_, amount)| amount.nanos() != 0);
    held.map(|(key, amount)| (key.clone(), Reading::Measured(amount.nanos()))).collect()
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
