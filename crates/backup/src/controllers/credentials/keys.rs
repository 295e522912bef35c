//! Makes a namespace's key to the gateway, and decides which prefixes and buckets it opens.

use serde_json::json;
use tenantry_gateway::keys::{Access as Rights, TenantKey};

use super::owners;
use crate::api::class;
use crate::api::fields::Fields;
use crate::api::kinds::CLASSES;
use crate::api::template::render_partly;
use crate::api::{Reader, Result};
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{self, StorageIn};
use crate::storage::gateway_keys::{GatewayKeys, unusable};
use crate::storage::owner::Owner;
use crate::storage::source::Source;

pub(super) struct Request<'a> {
    pub namespace: &'a str,
    pub live: &'a Owner,
    pub store: &'a Source,
    /// Buckets that the namespace's uploaders are about to use. A tenant may have written these.
    pub buckets: &'a [String],
    /// The namespace has the platform's key, and with it all that its own would open.
    pub holds_platform_key: bool,
}

/// The namespace's key, which is made if there is none. Until the bucket has said whose the
/// prefixes are, the key opens nothing.
pub(super) async fn ensure(
    cx: &Reconciler<'_>,
    keys: &GatewayKeys,
    request: &Request<'_>,
) -> Result<TenantKey> {
    let Request { namespace, live, store, .. } = *request;
    let present = keys.of(namespace, &live.namespace_uid)?;
    let mut rights = present.as_ref().map(|key| key.access.clone()).unwrap_or_default();
    let claim = async |bucket: &str| -> Result<bool> {
        Ok(owners::claim(cx, store, bucket, namespace, live).await? || request.holds_platform_key)
    };
    if !rights.owns_prefixes {
        rights.owns_prefixes = match &store.bucket {
            Some(bucket) => claim(bucket).await?,
            // Each bucket is then claimed as it is added.
            None => true,
        };
    }
    for bucket in request.buckets {
        let is_open =
            store.bucket.as_ref() == Some(bucket) || rights.other_buckets.contains(bucket);
        if !is_open && is_in_a_strategy(cx.api, namespace, bucket).await? && claim(bucket).await? {
            rights.other_buckets.insert(bucket.clone());
        }
    }

    let key = match present {
        Some(key) if key.access == rights => return Ok(key),
        Some(key) => with_rights(key, rights),
        None => TenantKey::generate(namespace, &live.namespace_uid, rights)
            .map_err(|error| unusable(&error))?,
    };
    cx.write(&keys.save(&key)?).await?;
    Ok(key)
}

fn with_rights(mut key: TenantKey, rights: Rights) -> TenantKey {
    key.access = rights;
    key
}

/// Whether a class sends this namespace to that bucket, whatever its application is and says.
async fn is_in_a_strategy(api: Reader<'_>, namespace: &str, bucket: &str) -> Result<bool> {
    for entry in api.list(&CLASSES, "", "").await?.iter().flat_map(class::entries) {
        let Ok(Some(driver)) = drivers::of(&entry.strategy_ref) else { continue };
        let StorageIn::Template(read) = driver.info().storage else { continue };
        let strategy = api.get(driver.info().strategies, "", &entry.strategy_ref.name).await?;
        let Some(strategy) = strategy else { continue };
        let is_chosen_for = |name: &&str| {
            let values = json!({
                "Application": {"metadata": {"namespace": namespace, "name": name}},
                "Release": {"Namespace": namespace, "Name": name},
                "Parameters": entry.parameters,
            });
            read(&render_partly(strategy.at("/spec/template"), &values)).is_some_and(|written| {
                written.is_platform_bucket() && written.bucket.as_deref() == Some(bucket)
            })
        };
        if ["one", "another"].iter().all(is_chosen_for) {
            return Ok(true);
        }
    }
    Ok(false)
}
