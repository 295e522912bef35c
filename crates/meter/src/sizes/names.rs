//! The names of a store's metrics.

use strum::{EnumString, VariantNames};
use tenantry_ledger::resources;

use super::Measure;

/// Labels that say who scraped a counter, and not which counter it is.
const SCRAPER_LABELS: [&str; 8] = [
    "job",
    "service",
    "endpoint",
    "container",
    "prometheus",
    "prometheus_replica",
    "replica",
    "vmagent",
];
/// Labels that say which exporter had it.
const EXPORTER_LABELS: [&str; 4] = ["instance", "pod", "namespace", "node"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Preset {
    Seaweedfs,
    Minio,
    /// The RADOS Gateway, through radosgw_usage_exporter.
    Ceph,
}

/// Each name is a legal one in PromQL. An empty one means that the store has no such metric.
#[derive(Clone, Debug)]
pub struct BucketMetrics {
    pub preset: Preset,
    /// The label that holds the bucket's name.
    pub label: String,
    pub size: String,
    pub physical_size: String,
    pub received: String,
    pub sent: String,
    pub requests: String,
}

impl BucketMetrics {
    pub fn of(preset: Preset) -> Self {
        let names = match preset {
            Preset::Seaweedfs => [
                "SeaweedFS_s3_bucket_size_bytes",
                "SeaweedFS_s3_bucket_physical_size_bytes",
                "SeaweedFS_s3_bucket_traffic_received_bytes_total",
                "SeaweedFS_s3_bucket_traffic_sent_bytes_total",
                "SeaweedFS_s3_request_total",
            ],
            Preset::Minio => [
                "minio_bucket_usage_total_bytes",
                "",
                "minio_bucket_traffic_received_bytes",
                "minio_bucket_traffic_sent_bytes",
                "minio_bucket_requests_total",
            ],
            Preset::Ceph => [
                "radosgw_usage_bucket_bytes",
                "",
                "radosgw_usage_received_bytes_total",
                "radosgw_usage_sent_bytes_total",
                "radosgw_usage_ops_total",
            ],
        };
        let [size, physical_size, received, sent, requests] = names.map(str::to_owned);
        Self { preset, label: "bucket".to_owned(), size, physical_size, received, sent, requests }
    }

    pub(super) fn gauge(&self, measure: Measure) -> &str {
        match measure {
            Measure::Logical => &self.size,
            Measure::Physical => &self.physical_size,
        }
    }

    pub(crate) fn measures(&self) -> &'static [Measure] {
        if self.physical_size.is_empty() { &[Measure::Logical] } else { &Measure::ALL }
    }

    /// Each counter's name, and the resource that it counts.
    pub(super) fn counters(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let all = [
            (&*self.received, resources::RECEIVED_BYTES),
            (&*self.sent, resources::SENT_BYTES),
            (&*self.requests, resources::REQUESTS),
        ];
        all.into_iter().filter(|(name, _)| !name.is_empty())
    }

    /// Whether a label tells one counter from another. Each of SeaweedFS's gateways counts for
    /// itself; every exporter of the others reports the whole cluster's counters.
    pub(super) fn identifies_counter(&self, label: &str) -> bool {
        let is_shared = self.preset != Preset::Seaweedfs && EXPORTER_LABELS.contains(&label);
        !(is_shared || label == self.label || SCRAPER_LABELS.contains(&label))
    }
}
