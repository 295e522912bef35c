//! Makes a running cluster hold exactly the keys of a snapshot.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::client::{Session, number};
use super::snapshot::{Contents, Entry};
use crate::error::Error;

/// Below etcd's defaults of 128 operations and 1.5 MiB a request. A key takes two operations.
const MAX_BATCH_KEYS: usize = 60;
const MAX_BATCH_BYTES: usize = 512 * 1024;
/// About what the database needs for a key beside its name and value.
const OVERHEAD_BYTES: usize = 64;

pub(super) async fn restore(session: &Session<'_>, contents: &Contents) -> Result<(), Error> {
    let work = async {
        // Every put takes room until the next compaction, so equal keys are not written.
        let (is_changed, bytes) = compare(session, contents).await?;
        require_room(session, bytes).await?;
        grant_leases(session, contents).await?;
        write(session, contents, &is_changed).await.map_err(Error::midway)
    };
    tokio::select! {
        result = work => result,
        () = renew_leases(session, contents) => unreachable!("the renewals have no end"),
    }
}

fn encode(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The snapshot's entries in order, as many at a time as fit into a transaction.
fn batches(contents: &Contents) -> impl Iterator<Item = Result<Vec<Entry>, Error>> {
    let size = |entry: &Result<Entry, Error>| {
        entry.as_ref().map_or(0, |entry| 3 * entry.key.len() + entry.value.len())
    };
    let mut entries = contents.entries().peekable();
    std::iter::from_fn(move || {
        let first = entries.next()?;
        let (mut bytes, mut batch) = (size(&first), vec![first]);
        while batch.len() < MAX_BATCH_KEYS
            && let Some(entry) = entries.next_if(|entry| bytes + size(entry) <= MAX_BATCH_BYTES)
        {
            bytes += size(&entry);
            batch.push(entry);
        }
        Some(batch.into_iter().collect())
    })
}

/// For each entry, whether the cluster's differs. And the room that writing those takes.
async fn compare(session: &Session<'_>, contents: &Contents) -> Result<(Vec<bool>, u64), Error> {
    let (mut is_changed, mut bytes) = (Vec::new(), 0);
    for batch in batches(contents) {
        let batch = batch?;
        let reads: Vec<_> = batch
            .iter()
            .map(|entry| json!({"request_range": {"key": encode(&entry.key)}}))
            .collect();
        let answer = session.call("kv/txn", &json!({"success": reads})).await?;
        for (index, entry) in batch.iter().enumerate() {
            let current = &answer["responses"][index]["response_range"]["kvs"][0];
            let is_equal = current.is_object()
                && current["value"].as_str().unwrap_or_default() == encode(&entry.value)
                && number::<i64>(&current["lease"]) == entry.lease;
            is_changed.push(!is_equal);
            if !is_equal {
                bytes += (entry.key.len() + entry.value.len() + OVERHEAD_BYTES) as u64;
            }
        }
    }
    // etcd fills its pages to nine tenths.
    Ok((is_changed, bytes * 10 / 9))
}

/// A write past the quota raises the NOSPACE alarm, after which the cluster takes no write at all.
async fn require_room(session: &Session<'_>, needed: u64) -> Result<(), Error> {
    let Some(quota) = session.quota().await.filter(|_| needed > 0) else { return Ok(()) };
    let status = session.call("maintenance/status", &json!({})).await?;
    let free = quota.saturating_sub(number(&status["dbSizeInUse"]));
    if needed < free {
        return Ok(());
    }
    Err(Error::Etcd(format!(
        "the keys that differ need about {needed} bytes, and {free} are free under its quota, so \
         nothing was restored; compact and defragment it, or raise --quota-backend-bytes"
    )))
}

async fn grant_leases(session: &Session<'_>, contents: &Contents) -> Result<(), Error> {
    for (id, seconds) in &contents.leases {
        let lease = json!({"ID": id.to_string(), "TTL": seconds.to_string()});
        match session.call("lease/grant", &lease).await {
            Err(Error::Etcd(cause)) if cause.contains("lease already exists") => {
                renew(session, *id).await;
            }
            granted => drop(granted?),
        }
    }
    Ok(())
}

/// If this fails, so does the put that needs the lease.
async fn renew(session: &Session<'_>, id: i64) {
    let _ = session.call("lease/keepalive", &json!({"ID": id.to_string()})).await;
}

/// Renews each lease after a third of its time, so that none expires during the restore.
async fn renew_leases(session: &Session<'_>, contents: &Contents) {
    let mut renewed = vec![Instant::now(); contents.leases.len()];
    loop {
        sleep(Duration::from_millis(250)).await;
        for ((id, seconds), renewed) in contents.leases.iter().zip(&mut renewed) {
            if renewed.elapsed() >= Duration::from_secs(seconds.unsigned_abs()) / 3 {
                *renewed = Instant::now();
                renew(session, *id).await;
            }
        }
    }
}

/// Puts each changed key, and deletes what lies between a key and the one before. A key that is in
/// both the snapshot and the cluster is therefore never absent.
async fn write(
    session: &Session<'_>,
    contents: &Contents,
    is_changed: &[bool],
) -> Result<(), Error> {
    let delete = |from: &[u8], to: &[u8]| json!({"request_delete_range": {"key": encode(from), "range_end": encode(to)}});
    let commit = async |operations: Vec<Value>| {
        session.call("kv/txn", &json!({"success": operations})).await.map(drop)
    };
    let (mut is_changed, mut gap_start) = (is_changed.iter(), vec![0]);
    for batch in batches(contents) {
        let mut operations = Vec::new();
        for (Entry { key, value, lease }, &is_changed) in batch?.into_iter().zip(&mut is_changed) {
            if gap_start < key {
                operations.push(delete(&gap_start, &key));
            }
            if is_changed {
                let put = json!({"key": encode(&key), "value": encode(&value), "lease": lease.to_string()});
                operations.push(json!({"request_put": put}));
            }
            gap_start = [&key[..], &[0]].concat();
        }
        commit(operations).await?;
    }
    // As the end of a range, a zero byte means all the rest.
    commit(vec![delete(&gap_start, &[0])]).await
}
