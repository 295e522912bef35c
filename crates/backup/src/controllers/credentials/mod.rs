//! Gives each namespace the credentials that it may have, and takes away those that it may not.
//!
//! | The namespace | Its copy holds |
//! |---|---|
//! | is no consumer of the SharedService | nothing: it is deleted |
//! | has a source of its own | that key, for that store |
//! | is one of `--backup-system-namespaces` | the platform's key, for the store |
//! | is any other | a key of its own, for the gateway |
//!
//! A key ends only on an answer: the API server's, or a survey's. A watch that is down gives none.

mod copy;
mod keys;
mod owners;
mod watches;

use std::time::Duration;

use serde_json::json;
use tenantry_controller::kinds::{DRILL_OF, NAMESPACES};
use tenantry_controller::{Object, Retry, Subject};
use tenantry_gateway::prefixes;

use self::copy::{Content, EXPOSED_KEY, KEY_CHANGED, Notes};
pub(super) use self::owners::check_owner;
pub(super) use self::watches::{Holders, Input, watches};
use super::reconciler::{Reconciler, Requeue};
use crate::api::fields::mentions;
use crate::api::job::{Mode, phase};
use crate::api::kinds::{PODS, SECRETS};
use crate::api::writes::{delete, patch};
use crate::api::{Phase, Reason, Result, Stop};
use crate::drivers::archiving::Archives;
use crate::storage::gateway_keys::{GatewayKeys, unusable};
use crate::storage::own_source::OwnSource;
use crate::storage::owner::Owner;
use crate::storage::route::{self, Route};
use crate::storage::source::{COPY, Source};

/// No watch shows that a CA has been renewed.
const REFRESH_PERIOD: Duration = Duration::from_mins(5);
/// While a key waits for the bucket, for the administrator, or for running jobs.
const RETRY_PERIOD: Duration = Duration::from_secs(5);

/// After these, a namespace must have no key.
const REFUSALS: [Reason; 4] =
    [Reason::NotAConsumer, Reason::NoGateway, Reason::ReservedNamespace, Reason::EarlierTenant];

/// What a namespace's copy holds.
pub(super) enum Grant {
    /// This source's key.
    Direct(Source),
    /// A key of the namespace's own. `store` is the platform's source.
    Gateway { store: Source, route: Route },
    /// One that opens nothing, as the bucket has not said whose the prefixes are.
    Closed { route: Route },
    /// Still the platform's key, as jobs that were given the store's endpoint are running.
    Deferred(Source),
}

/// `needed_by` is a Plan or application that needs the copy. It gets the Event if that fails.
pub(super) async fn reconcile(
    cx: &Reconciler<'_>,
    namespace: &str,
    needed_by: Option<Subject>,
) -> Result<Requeue> {
    let _lock = cx.key_state.lock(namespace).await;
    let Some(tenant) = Tenant::read(cx, namespace).await? else { return Ok(None) };
    let is_needed = needed_by.is_some()
        || cx.platform.settings.is_system(namespace)
        || tenant.copy.as_ref().is_some_and(copy::is_guarded)
        || tenant.keys.of(namespace, &tenant.live.namespace_uid)?.is_some();
    if !is_needed {
        // Any entry is an earlier namespace's.
        return cx.write_all(tenant.keys.remove(namespace)).await.map(|()| None);
    }
    // That a kind cannot be read must not keep a key from ending.
    let archives = Archives::read(cx.api, namespace).await;
    let buckets = archives.as_ref().map(Archives::buckets).unwrap_or_default();
    match (tenant.project(&buckets).await, needed_by) {
        (Ok(Grant::Deferred(_)), _) => Ok(Some(RETRY_PERIOD)),
        (Ok(grant), _) => {
            follow_copy(cx, &tenant, &grant, &archives?).await?;
            Ok(Some(if matches!(grant, Grant::Closed { .. }) {
                RETRY_PERIOD
            } else {
                REFRESH_PERIOD
            }))
        }
        (Err(Stop::Fail(cause)), Some(subject)) => {
            cx.report_on(subject, &cause);
            let is_awaited = cause.reason == Reason::EarlierTenant;
            Ok(Some(if is_awaited { RETRY_PERIOD } else { REFRESH_PERIOD }))
        }
        (Err(Stop::Write(error)), Some(subject)) if error.retry == Retry::Later => {
            let cause = Reason::CredentialsProjectionPending.because(&error.cause.message);
            cx.report_on(subject, &cause);
            Err(Stop::Write(error))
        }
        (Err(stop), _) => Err(stop),
    }
}

/// Creates or refreshes the copy for a job that uses this bucket. `None` without
/// `--backup-credentials`.
pub(super) async fn project(
    cx: &Reconciler<'_>,
    namespace: &str,
    bucket: Option<&str>,
) -> Result<Option<Grant>> {
    if cx.platform.settings.credentials.is_none() {
        return Ok(None);
    }
    let _lock = cx.key_state.lock(namespace).await;
    let tenant = Tenant::read(cx, namespace).await?.ok_or_else(|| {
        Reason::NotAConsumer.fail("a namespace that is being deleted, or is a drill's, gets no key")
    })?;
    tenant.project(&Vec::from_iter(bucket.map(str::to_owned))).await.map(Some)
}

/// A namespace, as it is before anything is changed.
struct Tenant<'a> {
    cx: &'a Reconciler<'a>,
    namespace: &'a str,
    live: Owner,
    keys: GatewayKeys,
    copy: Option<Object>,
    own: Result<Option<OwnSource>>,
    /// The platform's source.
    store: Result<Source>,
}

impl<'a> Tenant<'a> {
    /// `None` for a namespace that is no tenant. If it is gone, its key is removed.
    async fn read(cx: &'a Reconciler<'a>, namespace: &'a str) -> Result<Option<Self>> {
        let Some(keys) = GatewayKeys::read(cx.platform).await? else { return Ok(None) };
        let found = cx.api.get(&NAMESPACES, "", namespace).await?;
        let Some(found) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
            return cx.write_all(keys.remove(namespace)).await.map(|()| None);
        };
        // A drill makes and ends its own key.
        if found.metadata.labels.get(DRILL_OF).is_some() {
            return Ok(None);
        }
        let Some(store) = Source::of_platform(cx.platform).await.transpose() else {
            return Ok(None);
        };
        let tenant = Self {
            cx,
            namespace,
            live: Owner::of(cx.api, &found).await?,
            keys,
            copy: cx.api.get(&SECRETS, namespace, COPY).await?,
            own: OwnSource::find(cx.platform, namespace).await,
            store,
        };
        if let Ok(Some(own)) = &tenant.own {
            cx.write_all(own.bind().filter(|_| !own.is_earlier_tenants())).await?;
        } else if tenant.own.is_ok() && !cx.platform.settings.is_system(namespace) {
            tenant.report_platform_key();
        }
        Ok(Some(tenant))
    }

    async fn project(&self, buckets: &[String]) -> Result<Grant> {
        let granted = self.grant(buckets).await;
        match &granted {
            Err(Stop::Fail(cause)) if REFUSALS.contains(&cause.reason) => {
                if cause.reason == Reason::EarlierTenant {
                    owners::report_earlier_tenant(self.cx, self.namespace, &self.live, cause);
                }
                let copy = self.copy.as_ref().filter(|copy| copy::is_guarded(copy));
                let removal = copy.map(|copy| delete(&SECRETS, copy, &cause.message));
                self.cx
                    .write_all(self.keys.remove(self.namespace).into_iter().chain(removal))
                    .await?;
            }
            Ok(_) => drop(self.cx.key_state.earlier_tenant.set(self.namespace, false)),
            Err(_) => {}
        }
        granted
    }

    async fn grant(&self, buckets: &[String]) -> Result<Grant> {
        let (platform, namespace) = (self.cx.platform, self.namespace);
        let is_system = platform.settings.is_system(namespace);
        if !is_system {
            route::require_consumer(platform, namespace)?;
        }
        copy::require_guarded(self.copy.as_ref())?;
        let source = match self.own.as_ref().map_err(Stop::clone)? {
            Some(own) => Source::of_tenant(platform, own).await?,
            None if is_system => self.store.clone()?,
            None => return self.grant_gateway_key(buckets).await,
        };
        self.write_copy(&Content::direct(&source), None).await?;
        self.cx.write_all(self.keys.remove(namespace)).await?;
        Ok(Grant::Direct(source))
    }

    async fn grant_gateway_key(&self, buckets: &[String]) -> Result<Grant> {
        let Self { cx, namespace, live, .. } = self;
        prefixes::of(namespace).map_err(|reserved| unusable(&reserved.into()))?;
        let store = self.store.clone()?;
        let route = Route::find(cx.platform, namespace, &store).await?;
        let holds_platform_key = self.holds_platform_key();
        if holds_platform_key
            && self.keys.get(namespace).is_none()
            && self.has_running_jobs().await?
        {
            return Ok(Grant::Deferred(store));
        }

        let request = keys::Request { namespace, live, store: &store, buckets, holds_platform_key };
        let key = keys::ensure(cx, &self.keys, &request).await?;
        let mut content = Content::gateway(&store, &key, &route);
        if let Some(copy) = self.copy.as_ref().filter(|_| route.is_guess) {
            content.keep_endpoint_of(copy);
        }
        self.write_copy(&content, holds_platform_key.then(|| copy::fingerprint(&store))).await?;
        Ok(if key.access.owns_prefixes {
            Grant::Gateway { store, route }
        } else {
            Grant::Closed { route }
        })
    }

    async fn write_copy(&self, content: &Content<'_>, exposed_key: Option<String>) -> Result<()> {
        let Self { cx, namespace, .. } = self;
        let has_changed = match &self.copy {
            Some(copy) => !content.has_key_of(copy),
            // Sidecars may have outlived an earlier copy.
            None => Archives::read(cx.api, namespace).await.is_ok_and(|all| all.has_sidecars()),
        };
        let notes = Notes { key_changed: has_changed.then(jiff::Timestamp::now), exposed_key };
        let style = cx.platform.settings.force_path_style;
        cx.write_all(copy::update(namespace, self.copy.as_ref(), content, style, &notes)).await
    }

    fn holds_platform_key(&self) -> bool {
        let both = self.copy.as_ref().zip(self.store.as_ref().ok());
        both.is_some_and(|(copy, store)| copy::holds_key_of(copy, store))
    }

    /// The tenant may have read the key, so it counts as exposed until it is rotated.
    fn report_platform_key(&self) {
        let (Ok(store), Self { cx, namespace, .. }) = (&self.store, self) else { return };
        let fingerprint = copy::fingerprint(store);
        cx.key_state.note_platform_key(&fingerprint);
        let Some(copy) = &self.copy else { return };
        let holds = self.holds_platform_key();
        if !holds && copy.metadata.annotation(EXPOSED_KEY) != Some(&fingerprint) {
            return;
        }
        let advice = if copy::is_guarded(copy) {
            "Rotate that key, which opens every tenant's backups"
        } else {
            "tenantry does not manage that Secret: delete it, and rotate that key"
        };
        let message =
            format!("the platform's key was found in the Secret {namespace}/{COPY}. {advice}");
        if cx.key_state.exposed.set(namespace, true) {
            tracing::warn!(reason = Reason::PlatformKeyFound.name(), "{message}");
        }
        if holds {
            let cause = Reason::PlatformKeyFound.because(message);
            owners::tell_administrator(cx, namespace, &self.live, &cause);
        }
    }

    async fn has_running_jobs(&self) -> Result<bool> {
        for mode in [Mode::Backup, Mode::Restore] {
            let jobs = self.cx.api.list(mode.kind(), self.namespace, "").await?;
            if jobs.iter().any(|job| phase(job) == Some(Phase::Running)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Brings the uploaders that run all day in line with the copy.
async fn follow_copy(
    cx: &Reconciler<'_>,
    tenant: &Tenant<'_>,
    grant: &Grant,
    archives: &Archives,
) -> Result<()> {
    let Some(copy) = cx.api.get(&SECRETS, tenant.namespace, COPY).await? else { return Ok(()) };
    let changed = copy.metadata.annotation(KEY_CHANGED);
    let own = match grant {
        Grant::Direct(source) if source.is_own && changed.is_some() => source.address(),
        _ => None,
    };
    let addresses = match grant {
        Grant::Gateway { route, .. } | Grant::Closed { route }
            if !route.is_guess || changed.is_some() =>
        {
            route.all().collect()
        }
        _ => Vec::from_iter(&own),
    };
    cx.write_all(archives.point_at(&addresses)).await?;
    let Some(changed) = changed else { return Ok(()) };
    cx.write_all(archives.restart(changed)).await?;

    // A variable keeps its value until its container starts again.
    let mut pods = cx.api.list(&PODS, tenant.namespace, "").await?;
    pods.retain(|pod| {
        let is_a_jobs = pod.metadata.owner_references.iter().any(|owner| &*owner.kind == "Job");
        !is_a_jobs && pod.fields.get("spec").is_some_and(|spec| mentions(spec, COPY))
    });
    if !pods.is_empty() {
        let names: Vec<_> = pods.iter().map(|pod| &*pod.metadata.name).collect();
        let message = format!(
            "{}/{COPY} has a new key. Pods that have read the old one must be restarted, which \
             CloudNativePG does for its own: {}",
            tenant.namespace,
            names.join(", ")
        );
        let cause = Reason::KeyChanged.because(message);
        owners::tell_administrator(cx, tenant.namespace, &tenant.live, &cause);
    }
    let done = json!({"metadata": {"annotations": {KEY_CHANGED: null}}});
    cx.write(&patch(&SECRETS, &copy, done, "its sidecars have been restarted")).await
}
