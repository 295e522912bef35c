//! Copies a Backup's data into another namespace's prefix. The copy is that tenant's own: it needs
//! no access to the source's prefix, and outlives the source's retention.

use serde::Deserialize;
use serde_json::Value;
use tenantry_agent::{Decoding, Encoding};
use tenantry_gateway::prefixes;
use tenantry_net::s3::{Store, StoreError};

use crate::api::class::ClassOptions;
use crate::api::keys::ObjectKey;
use crate::api::{Artifact, BackupSpec, BackupStatus, Reason, Record, Result, Stop};
use crate::backup_data::BackupData;
use crate::storage::encoding::ObjectEncoding;
use crate::storage::{Access, Layout, Platform};

/// Returns the Backup as it is to be in `namespace`.
pub(super) async fn copy(
    platform: Platform<'_>,
    backup: &Record,
    source: &BackupData,
    namespace: &str,
    target: &BackupData,
) -> Result<Record> {
    let location = source.location(backup)?.ok_or_else(|| {
        Reason::NothingRecorded
            .fail("it does not record where its data is, so that cannot be copied")
    })?;
    let from = source.bucket.access().map_err(Stop::Fail)?;
    let to = target.bucket.access().map_err(Stop::Fail)?;
    let places = Move::new(&backup.namespace, namespace, &from.bucket, &to.bucket)?;
    let mut copy = places.backup(backup, &location.key)?;
    let stores =
        (from.connect().await.map_err(Stop::Fail)?, to.connect().await.map_err(Stop::Fail)?);

    let old = ObjectEncoding::of_backup(platform, backup, &location.key).await?;
    if let (Some(identity), Layout::Object { checksum: Some(checksum), .. }) =
        (old.object_key, &location.layout)
    {
        // Encrypted anew, so that the new tenant's key opens it and the old one's does not. Each
        // attempt gives other bytes, and so has a key of its own.
        let key = copy.prefix()?.key(&format!(
            "{}-{}",
            places.key(location.key.as_str()),
            super::unique()
        ))?;
        let options = ClassOptions { encrypts: true, ..ClassOptions::default() };
        let new = ObjectEncoding::for_backup(platform, namespace, &key, &options).await?;
        let decoding = Decoding { identities: vec![identity], ..Decoding::default() };
        let encoding = Encoding { recipients: new.recipients, ..Encoding::default() };
        let (old_object, new_object) =
            ((&stores.0, location.key.as_str()), (&stores.1, key.as_str()));
        let recoding =
            tenantry_agent::recode(old_object, checksum, decoding, new_object, &encoding);
        let object = recoding.await.map_err(not_copied)?;
        for (name, value) in new.metadata {
            copy.set_metadata(name, value);
        }
        let (size_bytes, checksum) = (Some(object.digest.size_bytes), Some(object.digest.checksum));
        copy.status.artifact = Some(Artifact { uri: object.uri, size_bytes, checksum });
        return Ok(copy);
    }

    let mut missing = Vec::new();
    for extent in source.driver.data(backup, &location)? {
        missing.extend(to_copy(&extent, &places, (from, to), &stores).await?);
    }
    for key in missing {
        let copied = tenantry_agent::copy((&stores.0, &key), (&stores.1, &places.key(&key))).await;
        copied.map_err(not_copied)?;
    }
    Ok(copy)
}

/// The keys that the target lacks. Fails if it has other data there, which must not be mixed with.
async fn to_copy(
    extent: &str,
    places: &Move,
    (from, to): (&Access, &Access),
    stores: &(Store, Store),
) -> Result<Vec<String>> {
    let keys = async |access: &Access, store: &Store, extent: &str| -> Result<Vec<String>> {
        if extent.ends_with('/') {
            let objects = access.objects(extent).await.map_err(Stop::Fail)?;
            return Ok(objects.into_iter().map(|(key, _)| key).collect());
        }
        match store.size(extent).await {
            Err(StoreError::NotFound) => Ok(Vec::new()),
            found => found.map(|_| vec![extent.to_owned()]).map_err(not_copied),
        }
    };
    let mut missing = keys(from, &stores.0, extent).await?;
    for present in keys(to, &stores.1, &places.key(extent)).await? {
        let index = missing.iter().position(|key| places.key(key) == present);
        let is_same = match index.map(|index| missing.swap_remove(index)) {
            Some(key) => {
                let both = tokio::try_join!(stores.0.digest(&key), stores.1.digest(&present));
                both.map(|(old, new)| old == new).map_err(not_copied)?
            }
            None => false,
        };
        if !is_same {
            return Err(Reason::BackupExists
                .fail(format!("{present} holds other data, so nothing was copied")));
        }
    }
    Ok(missing)
}

fn not_copied(error: impl std::fmt::Display) -> Stop {
    Reason::StoreUnreachable.fail(format!("its data was not copied: {error}"))
}

/// From one namespace's folders and bucket to another's.
struct Move {
    folders: [(String, String); 3],
    namespace: String,
    buckets: (String, String),
}

impl Move {
    fn new(from: &str, to: &str, from_bucket: &str, to_bucket: &str) -> Result<Self> {
        let folders = |namespace| {
            prefixes::of(namespace)
                .map_err(|error| Reason::ReservedNamespace.fail(error.to_string()))
        };
        let (old, new) = (folders(from)?, folders(to)?);
        Ok(Self {
            folders: std::array::from_fn(|index| (old[index].clone(), new[index].clone())),
            namespace: to.to_owned(),
            buckets: (from_bucket.to_owned(), to_bucket.to_owned()),
        })
    }

    fn key(&self, key: &str) -> String {
        let moved =
            |(old, new): &(String, String)| Some(format!("{new}{}", key.strip_prefix(old)?));
        self.folders.iter().find_map(moved).unwrap_or_else(|| key.to_owned())
    }

    /// `data` is any key of the Backup's data.
    fn backup(&self, backup: &Record, data: &ObjectKey) -> Result<Record> {
        let application = data.as_str().splitn(3, '/').take(2).collect::<Vec<_>>().join("/");
        let mut body = backup.body();
        self.rewrite("", &mut body, &application);
        let invalid = |error: serde_json::Error| Reason::UnusableEntry.fail(error.to_string());
        let spec = BackupSpec::deserialize(&body["spec"]).map_err(invalid)?;
        Ok(Record {
            namespace: self.namespace.as_str().into(),
            // No Plan of the new namespace has made it, so none expires it.
            spec: BackupSpec { plan_ref: None, ..spec },
            status: BackupStatus::deserialize(&body["status"]).map_err(invalid)?,
            ..backup.clone()
        })
    }

    /// Drivers record their places as keys, as URIs, and as a bucket or a namespace alone.
    fn rewrite(&self, field: &str, value: &mut Value, application: &str) {
        match value {
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .for_each(|(field, value)| self.rewrite(field, value, application));
            }
            Value::String(text) if field.ends_with("bucket") && *text == self.buckets.0 => {
                text.clone_from(&self.buckets.1);
            }
            Value::String(text) if field.ends_with("/backup-namespace") => {
                text.clone_from(&self.namespace);
            }
            Value::String(text) => {
                let (scheme, rest) = text.split_once("://").unwrap_or_default();
                let (host, path) = rest.split_once('/').unwrap_or(("", text.as_str()));
                if !format!("{path}/").starts_with(&format!("{application}/")) {
                    return;
                }
                let host = if scheme == "s3" { &self.buckets.1 } else { host };
                let start =
                    if host.is_empty() { String::new() } else { format!("{scheme}://{host}/") };
                *text = start + &self.key(path);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_places_of_the_backups_data_are_rewritten() {
        let places = Move::new("shop", "lab", "shop", "other").unwrap();
        for (field, old, new) in [
            ("uri", "s3://shop/shop/db/dump", "s3://other/lab/db/dump"),
            (
                "uri",
                "blobstore://@s3.test/shop/db/run?bucket=shop",
                "blobstore://@s3.test/lab/db/run?bucket=shop",
            ),
            ("prefix", "shop/db/", "lab/db/"),
            ("key", "shop/db", "lab/db"),
            ("etcd.aenix.io/bucket", "shop", "other"),
            ("name", "shop", "shop"),
            ("note", "shop/db2/dump", "shop/db2/dump"),
            ("endpoint", "https://s3.test", "https://s3.test"),
        ] {
            let mut value = json!({field: old});
            places.rewrite("", &mut value, "shop/db");
            assert_eq!(value[field], new);
        }
        assert_eq!(places.key("data/shop/db/run/log"), "data/lab/db/run/log");
    }
}
