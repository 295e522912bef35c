//! Records who owns a prefix, and tells the administrator of a namespace that has been made again.

use std::time::Duration;

use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{Key, Subject};

use crate::api::{Cause, Reason, Result, Stop};
use crate::controllers::reconciler::{Reconciler, Requeue};
use crate::storage::gateway_keys::GatewayKeys;
use crate::storage::own_source::OwnSource;
use crate::storage::owner::{Owner, Ownership};
use crate::storage::source::Source;
use crate::storage::{Access, ownership};

/// No watch shows that the administrator has handed a prefix over, or that the bucket is back.
const RETRY_PERIOD: Duration = Duration::from_secs(30);

/// For a namespace that is new, or whose key is. It may wait for the bucket, so no copy waits for it.
pub(crate) async fn check_owner(cx: &Reconciler<'_>, namespace: &str) -> Result<Requeue> {
    let flagged = &cx.key_state.earlier_tenant;
    let live = Owner::live(cx.api, namespace).await?;
    let Some(live) = live.filter(|_| !cx.platform.settings.is_system(namespace)) else {
        flagged.set(namespace, false);
        return Ok(None);
    };
    match check(cx, namespace, &live).await {
        Ok(()) => {
            flagged.set(namespace, false);
            Ok(None)
        }
        Err(Stop::Fail(cause)) if cause.reason == Reason::EarlierTenant => {
            report_earlier_tenant(cx, namespace, &live, &cause);
            Ok(Some(RETRY_PERIOD))
        }
        Err(Stop::Wait(_)) => Ok(Some(RETRY_PERIOD)),
        Err(other) => Err(other),
    }
}

async fn check(cx: &Reconciler<'_>, namespace: &str, live: &Owner) -> Result<()> {
    if let Some(own) = OwnSource::find(cx.platform, namespace).await? {
        return own.require_current();
    }
    let Some(keys) = GatewayKeys::read(cx.platform).await? else { return Ok(()) };
    let key = keys.of(namespace, &live.namespace_uid)?.filter(|key| key.access.owns_prefixes);
    let Some(store) = Source::of_platform(cx.platform).await? else { return Ok(()) };
    let others = key.iter().flat_map(|key| &key.access.other_buckets);
    for access in store.bucket.iter().chain(others).filter_map(|bucket| Access::to(&store, bucket))
    {
        match ownership::read(&access, namespace, live).await.map_err(Stop::Wait)? {
            Ownership::Unrecorded if key.is_some() => {
                record(cx, &access, namespace, live).await.map_err(Stop::Wait)?;
            }
            // A key does not end because a second cluster has imported this one's Backups.
            _ if key.is_some() => {}
            recorded => ownership::require(recorded, namespace)?,
        }
    }
    Ok(())
}

/// Makes the namespace the owner of its prefixes in a bucket, and fails if another is. `false` if
/// the bucket does not say.
pub(super) async fn claim(
    cx: &Reconciler<'_>,
    store: &Source,
    bucket: &str,
    namespace: &str,
    live: &Owner,
) -> Result<bool> {
    let recorded = async {
        let access = Access::to(store, bucket).ok_or_else(|| {
            Reason::StoreNotConfigured
                .because("the source names no endpoint: set --backup-endpoint")
        })?;
        let recorded = ownership::read(&access, namespace, live).await?;
        if recorded == Ownership::Unrecorded {
            record(cx, &access, namespace, live).await?;
        }
        Ok::<_, Cause>(recorded)
    };
    match recorded.await {
        Ok(recorded) => ownership::require(recorded, namespace).map(|()| true),
        Err(cause) => {
            let message = format!(
                "the owner of the prefix {namespace}/ cannot be read or recorded, and a new key \
                 opens nothing until it is: {}",
                cause.message
            );
            tell_administrator(cx, namespace, live, &Reason::OwnerUnknown.because(message));
            Ok(false)
        }
    }
}

async fn record(
    cx: &Reconciler<'_>,
    access: &Access,
    namespace: &str,
    live: &Owner,
) -> Result<(), Cause> {
    let request = ownership::record(access, namespace, live);
    cx.change_bucket("write", &Owner::key(namespace), request).await.map_err(Stop::into_cause)
}

pub(super) fn report_earlier_tenant(
    cx: &Reconciler<'_>,
    namespace: &str,
    live: &Owner,
    cause: &Cause,
) {
    let Some(credentials) = &cx.platform.settings.credentials else { return };
    // The tenant's message does not name the platform's Secret.
    let whole = format!("-n {namespace} --backup-credentials {credentials}`");
    let message = cause.message.replace(&format!("-n {namespace}`"), &whole);
    if cx.key_state.earlier_tenant.set(namespace, true) {
        tracing::warn!(reason = cause.reason.name(), "{message}");
    }
    tell_administrator(cx, namespace, live, &cause.reason.because(message));
}

/// An Event about a Namespace is stored in `default`, where the tenant does not see it.
pub(super) fn tell_administrator(
    cx: &Reconciler<'_>,
    namespace: &str,
    live: &Owner,
    cause: &Cause,
) {
    let (key, uid) = (Key::new("", namespace), live.namespace_uid.as_str().into());
    cx.report_on(Subject { resource: &NAMESPACES, key, uid }, cause);
}
