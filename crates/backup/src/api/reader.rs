//! Reads from the API server, past any cache. A read that fails is a wait, never "not found".

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube::Client;
use kube::core::ApiResource;
use kube::discovery::Scope;
use tenantry_controller::{ApiError, Key, Need, Object, WatchSpec, Writer, list_in, names};
use tenantry_paths::{Ca, CaError};

use super::core::Reference;
use super::kinds::APPLICATION_GROUP;
use super::reason::{Reason, Result, Stop};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(20);

/// Watches and writes need a `'static` kind, so each kind is leaked once and then reused.
static KNOWN: Mutex<Vec<&'static ApiResource>> = Mutex::new(Vec::new());

/// It cannot write, so drivers and storage may have it.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(&'a Writer);

impl<'a> Reader<'a> {
    pub(crate) fn new(writer: &'a Writer) -> Self {
        Self(writer)
    }

    /// The namespace of a cluster-scoped object is empty.
    pub(crate) async fn get(
        self,
        kind: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        // The name may come from a tenant, and goes into a URL.
        if !names::is_object_name(name) {
            return Ok(None);
        }
        let found = self.0.get(kind, &Key::new(namespace, name)).await;
        found.map_err(|error| unreadable(&kind.plural, &error))
    }

    /// The namespace and the label selector may be empty. A kind that is not installed has no objects.
    pub(crate) async fn list(
        self,
        kind: &'static ApiResource,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Object>> {
        self.list_some(kind, namespace, selector, Some).await
    }

    /// Like [`Self::list`], and holds only what `keep` returns.
    pub(crate) async fn list_some<T>(
        self,
        kind: &'static ApiResource,
        namespace: &str,
        selector: &str,
        keep: impl Fn(Object) -> Option<T>,
    ) -> Result<Vec<T>> {
        let label_selector = (!selector.is_empty()).then(|| selector.to_owned());
        let spec = WatchSpec { label_selector, ..WatchSpec::all(kind, Need::IfInstalled) };
        let (namespace, mut kept) = ((!namespace.is_empty()).then_some(namespace), Vec::new());
        let listed =
            list_in(self.0.client(), &spec, namespace, |object| kept.extend(keep(object))).await;
        listed.map(|()| kept).map_err(|error| unreadable(&kind.plural, &error.into()))
    }

    /// The namespaced resource that serves an application's group and kind.
    pub(crate) async fn resource(
        self,
        group: &str,
        kind: &str,
    ) -> Result<Option<&'static ApiResource>> {
        application_kind(self.0.client(), group, kind)
            .await
            .map_err(|error| unreadable(group, &error))
    }

    /// The namespace that the operator runs in.
    pub(crate) fn own_namespace(self) -> &'a str {
        self.0.client().default_namespace()
    }

    /// `None` also if the cluster does not serve its kind.
    pub(crate) async fn application(
        self,
        namespace: &str,
        application: &Reference,
    ) -> Result<Option<Object>> {
        // Discovery takes several requests, so a kind that has been served before is tried first.
        let is_it = |kind: &&ApiResource| {
            kind.group == application.group() && kind.kind == application.kind
        };
        let known =
            KNOWN.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().rfind(is_it);
        if let Some(kind) = known
            && let Some(found) = self.get(kind, namespace, &application.name).await?
        {
            return Ok(Some(found));
        }
        match self.resource(application.group(), &application.kind).await? {
            Some(kind) => self.get(kind, namespace, &application.name).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn ca(self, ca: &Ca) -> Result<String, CaError> {
        ca.read(self.0).await
    }
}

fn unreadable(what: &str, error: &ApiError) -> Stop {
    Reason::ApiError.wait(match error.code {
        Some(401 | 403) => format!("the operator is not allowed to read {what}"),
        _ => format!("the API server does not answer for {what}"),
    })
}

/// An empty group means Cozystack's here and the core group everywhere else, so a kind that
/// Cozystack's lacks is looked for there. A Secret is never an application: templates would print it.
pub(crate) async fn application_kind(
    client: &Client,
    group: &str,
    kind: &str,
) -> Result<Option<&'static ApiResource>, ApiError> {
    let groups = match group {
        APPLICATION_GROUP => vec![group, ""],
        "core" => vec![""],
        _ => vec![group],
    };
    for group in groups.into_iter().filter(|group| !(group.is_empty() && kind == "Secret")) {
        let served = discover(client, group).await?;
        if let Some(found) = served.into_iter().find(|resource| resource.kind == kind) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The namespaced kinds that a group serves.
pub(crate) async fn discover(
    client: &Client,
    group: &str,
) -> Result<Vec<&'static ApiResource>, ApiError> {
    let answer =
        tokio::time::timeout(DISCOVERY_TIMEOUT, kube::discovery::group(client, group)).await;
    let served = match answer.map_err(|_| ApiError::timed_out())? {
        Ok(group) => group.resources_by_stability(),
        Err(kube::Error::Discovery(_)) => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut intern = |kind: ApiResource| {
        known.iter().copied().find(|known| **known == kind).unwrap_or_else(|| {
            let leaked = &*Box::leak(Box::new(kind));
            known.push(leaked);
            leaked
        })
    };
    let namespaced = served.into_iter().filter(|(_, served)| served.scope == Scope::Namespaced);
    Ok(namespaced.map(|(kind, _)| intern(kind)).collect())
}
