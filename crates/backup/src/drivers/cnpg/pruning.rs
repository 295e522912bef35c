//! Deletes an expired base backup, and the WAL that no other needs.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tenantry_controller::Write;

use super::wal::Segment;
use super::{CLUSTER_NAME, CLUSTERS, Cnpg, ID, SERVER, STORES, archive, live_server, wal_range};
use crate::api::fields::Fields;
use crate::api::writes::patch;
use crate::api::{Reader, Record, Result, Stop};
use crate::drivers::driver::{Deletion, PruneData};
use crate::storage::Bucket;

#[async_trait(?Send)]
impl PruneData for Cnpg {
    fn own_max_age(&self, template: &Value) -> Option<Duration> {
        let policy = template.text("/barmanObjectStore/retentionPolicy")?;
        // A month counts as its shortest, so that no Backup outlives its data.
        let in_unit = |(unit, days): (char, u64)| {
            policy.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(days)
        };
        let days = [('d', 1), ('w', 7), ('m', 28)].into_iter().find_map(in_unit)?;
        Some(Duration::from_secs(days.checked_mul(86_400)?))
    }

    /// The sidecar applies the ObjectStore's policy every half hour.
    async fn stop_pruning(&self, api: Reader<'_>, backup: &Record) -> Result<Vec<Write>> {
        let name = backup.metadata(CLUSTER_NAME).unwrap_or_default();
        let store = api.get(&STORES, &backup.namespace, name).await?;
        let pruning = store.filter(|store| store.text("/spec/retentionPolicy").is_some());
        let change = json!({"spec": {"retentionPolicy": null}});
        Ok(Vec::from_iter(pruning.map(|store| patch(&STORES, &store, change, "tenantry prunes"))))
    }

    async fn deletion(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        backup: &Record,
        kept: &[&Record],
    ) -> Result<Deletion> {
        let (Some((_, _, folder)), Some(id)) = (archive(backup)?, backup.metadata(ID)) else {
            return Ok(Deletion::default());
        };
        let in_archive = |other: &&&Record| {
            archive(other).ok().flatten().is_some_and(|(_, _, other)| other == folder)
        };
        let kept: Vec<_> = kept.iter().filter(in_archive).collect();
        // A Backup that does not say which base backup is its own may mean this one.
        if kept.iter().any(|other| other.metadata(ID).is_none_or(|other| other == id)) {
            return Ok(Deletion::default());
        }

        let base = folder.join("base")?;
        let id_of =
            |key: &str| Some(key.strip_prefix(&base.as_folder())?.split_once('/')?.0.to_owned());
        let (mut keys, others): (Vec<_>, Vec<_>) =
            (bucket.keys(&base).await.map_err(Stop::Wait)?)
                .into_iter()
                .partition(|key| id_of(key).as_deref() == Some(id));
        // An id is the time at which the backup began.
        let oldest =
            others.iter().filter_map(|key| id_of(key)).collect::<BTreeSet<_>>().pop_first();
        let mut wals = bucket.keys(&folder.join("wals")?).await.map_err(Stop::Wait)?;
        if let Some(oldest) = oldest {
            // Where that is not one of ours, nothing says which WAL it needs.
            let first = kept.iter().find(|other| other.metadata(ID) == Some(&oldest));
            let begin = first.and_then(|first| wal_range(first)).map(|(begin, _)| begin);
            wals.retain(|key| {
                Segment::of_object(key).zip(begin).is_some_and(|(own, begin)| own.precedes(begin))
            });
        } else {
            let name = backup.metadata(CLUSTER_NAME).unwrap_or_default();
            let cluster = api.get(&CLUSTERS, &backup.namespace, name).await?;
            if cluster.as_ref().and_then(live_server) == backup.metadata(SERVER) {
                wals.clear();
            }
        }
        keys.extend(wals);
        Ok(Deletion { keys, ..Deletion::default() })
    }
}
