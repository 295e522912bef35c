//! What SeaweedFS's volume servers say. A bucket's size leaves out those that are down.
//!
//! The administrator's matchers choose the gateways' series, so they are not applied here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use tenantry_net::prometheus::Series;

use super::Preset;
use super::query::{Failure, Labels, Samples, Store, describe, one_of};

/// Its label `collection` is the bucket.
const DISK_SIZE: &str = "SeaweedFS_volumeServer_total_disk_size";
/// A server has this even if it holds no bucket any more.
const MAX_VOLUMES: &str = "SeaweedFS_volumeServer_max_volumes";

/// By bucket.
pub(super) type Holders = HashMap<String, BTreeSet<String>>;

/// When each server that is up was last scraped, by the store's clock.
#[derive(Default)]
pub(super) struct Scrapes {
    /// `None` if no server is up.
    pub now: Option<f64>,
    pub last: HashMap<String, f64>,
}

/// One server's past.
#[derive(Default)]
pub(super) struct Past {
    pub scraped: BTreeSet<i64>,
    /// The scrapes at which it had some of the bucket.
    pub had_bucket: BTreeSet<i64>,
}

impl Store {
    pub(super) fn has_volume_servers(&self) -> bool {
        self.metrics.preset == Preset::Seaweedfs
    }

    /// The servers that had some of each bucket when they last said so, in the last seconds.
    pub(super) async fn holders(
        &self,
        buckets: &[Arc<str>],
        seconds: u64,
    ) -> Result<Holders, Failure> {
        let query = format!("last_over_time({}[{seconds}s]) > 0", disk_sizes(buckets));
        let mut holders = Holders::new();
        for Series { labels, .. } in self.client.vector(&query, None).await? {
            if let Some(bucket) = labels.get("collection") {
                holders.entry(bucket.clone()).or_default().insert(server(&labels));
            }
        }
        Ok(holders)
    }

    pub(super) async fn scrapes(&self) -> Result<Scrapes, Failure> {
        let query = format!(
            "max by (namespace, pod, instance) (timestamp({MAX_VOLUMES}) or timestamp({DISK_SIZE}))"
        );
        let mut scrapes = Scrapes::default();
        for Series { labels, value, .. } in self.client.vector(&query, None).await? {
            let Some((now, Ok(at))) = value.map(|(now, at)| (now, at.parse::<f64>())) else {
                continue;
            };
            scrapes.now = Some(now);
            let last = scrapes.last.entry(server(&labels)).or_insert(at);
            *last = last.max(at);
        }
        Ok(scrapes)
    }

    /// Of the servers that had a bucket within a range.
    pub(super) async fn pasts(
        &self,
        bucket: &str,
        during: Range<i64>,
    ) -> Result<Vec<Past>, Failure> {
        let times = |samples: &Samples, least: u64| -> Vec<i64> {
            samples.iter().filter(|(_, value)| **value >= Some(least)).map(|(at, _)| *at).collect()
        };
        let mut pasts = BTreeMap::<_, Past>::new();
        let sizes = self.samples(&disk_sizes(&[bucket.into()]), during.clone()).await?;
        for (labels, samples) in
            sizes.iter().filter(|(labels, _)| labels.contains_key("collection"))
        {
            let past = pasts.entry(server(labels)).or_default();
            past.scraped.extend(times(samples, 0));
            past.had_bucket.extend(times(samples, 1));
        }
        if !pasts.is_empty() {
            for (labels, samples) in self.samples(MAX_VOLUMES, during).await? {
                pasts
                    .entry(server(&labels))
                    .and_modify(|past| past.scraped.extend(times(&samples, 0)));
            }
        }
        Ok(pasts.into_values().collect())
    }
}

fn disk_sizes(buckets: &[Arc<str>]) -> String {
    format!(r#"{DISK_SIZE}{{collection=~{},type!="deleted_bytes"}}"#, one_of(buckets))
}

/// A pod keeps its name when it is started again, and not its address.
fn server(labels: &Labels) -> String {
    let keys: &[_] = if labels.contains_key("pod") { &["namespace", "pod"] } else { &["instance"] };
    describe(labels, |key| keys.contains(&key))
}
