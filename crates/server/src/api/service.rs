//! What a caller gets to see. The JSON routes and the pages both come here for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use futures::{StreamExt, TryStreamExt, stream};
use moka::future::Cache;
use tenantry_billing::Viewer;
use tenantry_controller::names::is_dns_label;

use super::access::{Access, Peer, Right, Token, User};
use super::refusal::Refusal;
use crate::status::{Overview, Reader, Usage};

/// Requests that come together share one reading.
const READING_LIFETIME: Duration = Duration::from_secs(2);
/// To find a user's tenants takes a review for each. Those that are found are reviewed again.
const SEARCH_LIFETIME: Duration = Duration::from_secs(30);
const REVIEWS_AT_ONCE: usize = 8;

pub(super) struct Service {
    pub reader: Reader,
    pub access: Access,
    pub has_tls: bool,
    /// By the UID of the namespace that they are of, and whether they have usage by day.
    readings: Cache<(Option<String>, bool), Arc<Overview>>,
    searches: Cache<User, Vec<String>>,
}

/// A request's sender, whom Kubernetes knows.
pub(super) struct Caller {
    user: User,
    pub has_cookie: bool,
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Refusal> {
        let token = Token::of(&parts.headers)?;
        let peer = *parts.extensions.get::<Peer>().ok_or(Refusal::NoToken)?;
        Ok(Self {
            user: service.access.user(&token, peer).await?,
            has_cookie: token.is_from_cookie,
        })
    }
}

impl Service {
    pub(super) fn new(reader: Reader, has_tls: bool) -> Self {
        Self {
            access: Access::new(reader.client.clone()),
            reader,
            has_tls,
            readings: Cache::builder().time_to_live(READING_LIFETIME).build(),
            searches: Cache::builder().time_to_live(SEARCH_LIFETIME).build(),
        }
    }

    /// The namespace, if the caller has the right there. `None` if it does not exist, which only
    /// somebody with that right everywhere is told.
    pub(super) async fn admit(
        &self,
        caller: &Caller,
        right: Right,
        namespace: &str,
    ) -> Result<Option<Viewer>, Refusal> {
        let require = async |scope| {
            let is_allowed = self.access.may(&caller.user, right, scope).await?;
            is_allowed.then_some(()).ok_or(Refusal::Forbidden(right.resource()))
        };
        if !is_dns_label(namespace) {
            require(None).await?;
            return Err(Refusal::NoSuchNamespace);
        }
        require(Some(namespace)).await?;
        let found = self.reader.namespaces(Some(namespace)).await;
        let found =
            found.map_err(|error| Refusal::unavailable("the cluster", error))?.remove(namespace);
        if found.is_none() {
            require(None).await?;
        }
        Ok(found)
    }

    /// An overview of that one tenant.
    pub(super) async fn tenant(
        &self,
        caller: &Caller,
        namespace: &str,
        has_days: bool,
    ) -> Result<Overview, Refusal> {
        let found = self.admit(caller, Right::Status, namespace).await?;
        let uid = found.ok_or(Refusal::NoSuchNamespace)?.uid;
        let mut overview = Overview::clone(&*self.reading(Some((namespace, uid)), has_days).await?);
        if !self.access.may(&caller.user, Right::Usage, Some(namespace)).await? {
            overview.tenants.iter_mut().for_each(|tenant| tenant.usage = None);
        }
        Ok(overview)
    }

    /// Those that the caller may see.
    pub(super) async fn tenants(&self, caller: &Caller) -> Result<Overview, Refusal> {
        let (all, user) = (self.reading(None, false).await?, &caller.user);
        let mut names: Vec<_> = all.tenants.iter().map(|tenant| tenant.tenant.clone()).collect();
        if !self.access.may(user, Right::Status, None).await? {
            let search =
                async { self.allowed(user, Right::Status, names).await.map(Vec::from_iter) };
            let found = self.searches.try_get_with_by_ref(user, search).await;
            let found = found.map_err(|refusal| Refusal::clone(&refusal))?;
            names = Vec::from_iter(self.allowed(user, Right::Status, found).await?);
        }
        let visible = BTreeSet::from_iter(names.clone());
        let sees_all_usage = self.access.may(user, Right::Usage, None).await?;
        let with_usage = self
            .allowed(user, Right::Usage, if sees_all_usage { Vec::new() } else { names })
            .await?;
        let tenants = all.tenants.iter().filter(|tenant| visible.contains(&tenant.tenant)).cloned();
        let mut tenants: Vec<_> = tenants.collect();
        for tenant in tenants.iter_mut().filter(|_| !sees_all_usage) {
            // Without a UID, it may be that of an earlier namespace.
            let is_own =
                |usage: &Usage| usage.summary.uid.is_some() || usage.summary.rows.is_empty();
            tenant.usage =
                tenant.usage.take().filter(is_own).filter(|_| with_usage.contains(&tenant.tenant));
        }
        let unread = if tenants.is_empty() && !all.tenants.is_empty() {
            Vec::new()
        } else {
            all.unread.clone()
        };
        Ok(Overview { at: all.at, tenants, unread })
    }

    async fn allowed(
        &self,
        user: &User,
        right: Right,
        names: Vec<String>,
    ) -> Result<BTreeSet<String>, Refusal> {
        let review = |name: String| async move {
            Ok(self.access.may(user, right, Some(&name)).await?.then_some(name))
        };
        let reviews = stream::iter(names).map(review).buffer_unordered(REVIEWS_AT_ONCE);
        reviews.try_filter_map(|name| async move { Ok(name) }).try_collect().await
    }

    async fn reading(
        &self,
        only: Option<(&str, String)>,
        has_days: bool,
    ) -> Result<Arc<Overview>, Refusal> {
        let (namespace, uid) = only.unzip();
        let read = async {
            let overview = self.reader.overview(namespace, has_days).await;
            let mut overview =
                overview.map_err(|error| Refusal::unavailable("the cluster", error))?;
            for reason in &overview.unread {
                tracing::warn!(error = reason.detail, "{}", reason.message);
            }
            overview.remove_details();
            Ok(Arc::new(overview))
        };
        let reading = self.readings.try_get_with((uid, has_days), Box::pin(read)).await;
        reading.map_err(|refusal: Arc<Refusal>| Refusal::clone(&refusal))
    }
}
