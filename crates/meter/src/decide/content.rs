//! What the Workload of a selected source holds.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;
use tenantry_controller::{Labels, Quantity, names};

use crate::api::{self, WorkloadStatus};
use crate::monitor::{Monitor, Rules};
use crate::observed::Tenant;
use crate::sizes::Bucket;
use crate::source::{Holding, Pools, Source, Usage};
use crate::workload::Content;

/// The monitor's whole name, where the label cannot hold it.
const MONITOR_ANNOTATION: &str = "tenantry.io/monitor";
const IPV4_ANNOTATION: &str = "tenantry.io/ipv4-addresses";
const IPV6_ANNOTATION: &str = "tenantry.io/ipv6-addresses";

pub(super) struct Metered<'a> {
    pub tenant: &'a Tenant,
    pub source: &'a Source,
    pub usage: &'a Usage,
    pub monitor: &'a Monitor,
    pub rules: &'a Rules,
    pub sizes: Option<&'a Bucket>,
    pub pools: &'a Pools,
}

pub(super) fn content(metered: &Metered<'_>) -> Content {
    let Metered { tenant, source, usage, monitor, rules, sizes, pools } = *metered;
    let mut annotations = BTreeMap::new();
    let mut resources = BTreeMap::new();
    match &usage.holding {
        Holding::Pod(pod) => resources.extend(pod.held().iter().cloned()),
        Holding::Volume(capacity) => resources.extend(capacity.iter().cloned()),
        Holding::Addresses(addresses) if addresses.hidden => {}
        Holding::Addresses(addresses) => {
            let paid_for = addresses.ips.iter().filter(|&&ip| tenant.pays_for(source, ip));
            let (v4, v6) = paid_for.fold((0, 0), |(v4, v6), ip| {
                (v4 + u64::from(ip.is_ipv4()), v6 + u64::from(ip.is_ipv6()))
            });
            let counts =
                addresses.counts(pools, &monitor.key.namespace, |ip| tenant.pays_for(source, ip));
            resources.extend(counts.into_iter().map(|(key, count)| (key, Quantity::count(count))));
            // Not resource keys: whoever adds up a Workload's resources would count twice.
            annotations.insert(IPV4_ANNOTATION.to_owned(), v4.to_string());
            annotations.insert(IPV6_ANNOTATION.to_owned(), v6.to_string());
        }
        Holding::Bucket(_) => {
            if let Some(sizes) = sizes {
                sizes.record(&mut annotations, &mut resources);
            }
        }
    }

    let monitor_label = names::label_value(&monitor.key.name);
    if monitor_label != *monitor.key.name {
        annotations.insert(MONITOR_ANNOTATION.to_owned(), monitor.key.name.to_string());
    }
    let resource = source.kind.resource();
    Content {
        labels: labels(metered, &monitor_label),
        annotations,
        owners: vec![OwnerReference {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            name: source.name.to_string(),
            uid: source.uid.to_string(),
            controller: Some(false),
            block_owner_deletion: Some(true),
        }],
        status: json!(WorkloadStatus {
            kind: rules.kind.clone(),
            r#type: rules.r#type.clone(),
            resources,
            operational: Some(usage.operational),
        }),
    }
}

/// Later ones win.
fn labels(metered: &Metered<'_>, monitor_label: &str) -> Labels {
    let vm_labels = match &metered.usage.holding {
        Holding::Pod(pod) => &*pod.vm_labels,
        _ => &[],
    };
    (metered.source.labels.iter().filter(|(key, _)| !key.starts_with(api::RESERVED_LABELS)))
        .chain(vm_labels.iter().map(|(key, value)| (*key, value.as_str())))
        .chain(metered.rules.billing_labels.iter())
        .chain([(api::MONITOR_LABEL, monitor_label)])
        .collect()
}
