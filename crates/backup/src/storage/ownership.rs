//! Reads and writes the record of who owns a namespace's prefixes.

use tenantry_controller::kinds::NAMESPACES;

use super::access::Access;
use super::gateway_keys::GatewayKeys;
use super::owner::{self, Owner, Ownership};
use super::platform::Platform;
use crate::api::{Cause, Reason, Result, Stop};

const MAX_RECORD_BYTES: usize = 4096;

pub(crate) async fn read(
    access: &Access,
    namespace: &str,
    live: &Owner,
) -> Result<Ownership, Cause> {
    let record = access.get(&Owner::key(namespace), MAX_RECORD_BYTES).await?;
    Ok(live.ownership(record.map(|record| Owner::parse(&record)).transpose()?.as_ref()))
}

pub(crate) async fn record(access: &Access, namespace: &str, live: &Owner) -> Result<(), Cause> {
    access.put(&Owner::key(namespace), &live.to_bytes()).await
}

/// Fails unless the prefixes are this namespace's, or nobody's yet.
pub(crate) fn require(ownership: Ownership, namespace: &str) -> Result<()> {
    let what = format!("the prefix {namespace}/ in the bucket");
    match ownership {
        Ownership::Own | Ownership::Unrecorded => Ok(()),
        Ownership::EarlierNamespace => Err(owner::earlier_tenants(&what, namespace)),
        Ownership::OtherCluster => Err(Reason::EarlierTenant.fail(format!(
            "{what} belongs to a namespace of this name in another cluster. An administrator can \
             take it over with its Backups (`tenantry backup import -n {namespace}`), or delete \
             what it holds (`tenantry backup clear -n {namespace}`)"
        ))),
    }
}

/// The operator has the platform's key. It must not read or delete for a Backup what the Backup's
/// namespace could not.
pub(crate) async fn require_for_backups(
    platform: Platform<'_>,
    access: &Access,
    namespace: &str,
) -> Result<()> {
    let keys = GatewayKeys::read(platform).await?;
    let key = keys.and_then(|keys| keys.get(namespace)?.ok());
    if let Some(key) = key.filter(|key| key.access.owns_prefixes)
        && let Some(live) = platform.api.get(&NAMESPACES, "", namespace).await?
        && *live.metadata.uid == key.namespace_uid
    {
        return Ok(());
    }
    let Some(live) = Owner::live(platform.api, namespace).await? else {
        return Err(Reason::StoreNotConfigured.fail("the namespace is being deleted"));
    };
    require(read(access, namespace, &live).await.map_err(Stop::Wait)?, namespace)
}
