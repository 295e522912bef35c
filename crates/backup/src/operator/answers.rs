//! Fetches what a decision asks of the cluster.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::core::ApiResource;
use kube::discovery::Scope;
use tenantry_controller::{ApiError, Need, WatchSpec, Writer};
use tenantry_paths::{Surveys, Tenant, Unavailable};

use super::bucket::{self, Reading};
use crate::api::APPLICATION_GROUP;
use crate::pass::{Answer, Question};

const DISCOVERY_DEADLINE: Duration = Duration::from_secs(20);

pub(super) struct Answers<'a> {
    pub writer: &'a Writer,
    pub service: Option<(&'a str, Surveys)>,
}

impl Answers<'_> {
    pub(super) async fn answer(
        &self,
        question: &Question,
        reading: &mut Option<Reading>,
    ) -> Answer {
        match question {
            Question::Get(kind, key) => {
                let found =
                    self.writer.get(kind, key).await.map(|it| Vec::from_iter(it.map(Rc::new)));
                Answer::Objects(found)
            }
            Question::List(kind, namespace, selector) => {
                let label_selector = Some(selector.clone()).filter(|it| !it.is_empty());
                let spec = WatchSpec { label_selector, ..WatchSpec::all(kind, Need::IfInstalled) };
                let (namespace, mut all) =
                    (Some(&**namespace).filter(|it| !it.is_empty()), Vec::new());
                let listed =
                    tenantry_controller::list_in(self.writer.client(), &spec, namespace, |it| {
                        all.push(Rc::new(it));
                    });
                Answer::Objects(listed.await.map(|()| all).map_err(ApiError::from))
            }
            Question::Discover(group, kind) => {
                let served = discover(self.writer.client(), group).await;
                Answer::Resource(served.map(|all| all.into_iter().find(|it| it.kind == *kind)))
            }
            Question::Paths(namespace, since) => Answer::Paths(self.paths(namespace, *since)),
            Question::Rehearse(write) => Answer::Rehearsal(self.writer.server_dry_run(write).await),
            Question::Ca(ca) => Answer::Ca(ca.read(self.writer).await),
            Question::Bucket(access, look) => {
                Answer::Bucket(bucket::look(access, look, reading).await)
            }
        }
    }

    pub(super) fn paths(
        &self,
        namespace: &str,
        since: Option<Timestamp>,
    ) -> Result<Tenant, Unavailable> {
        let (service, surveys) = self.service.as_ref().ok_or(Unavailable::NotSurveyed)?;
        since.map_or_else(
            || surveys.tenant(service, namespace),
            |it| surveys.proven(service, namespace, it),
        )
    }

    /// The kinds that may have `spec.backup.useSystemBucket`: all of Cozystack's applications, and
    /// the custom kinds that a class names.
    pub(super) async fn application_kinds(
        &self,
        named: BTreeSet<(String, String)>,
    ) -> Vec<&'static ApiResource> {
        let custom =
            named.iter().map(|(group, _)| group.as_str()).filter(|group| group.contains('.'));
        let mut kinds = Vec::new();
        for group in custom.chain([APPLICATION_GROUP]).collect::<BTreeSet<_>>() {
            // One that fails is asked for again in a few seconds.
            let served = discover(self.writer.client(), group).await.unwrap_or_default();
            let is_named = |it: &&ApiResource| named.contains(&(it.group.clone(), it.kind.clone()));
            kinds
                .extend(served.into_iter().filter(|it| group == APPLICATION_GROUP || is_named(it)));
        }
        kinds
    }
}

/// The namespaced kinds that a group serves.
pub(crate) async fn discover(
    client: &Client,
    group: &str,
) -> Result<Vec<&'static ApiResource>, ApiError> {
    /// Watches and writes hold their kind for good. There are as many as the cluster has served.
    static KNOWN: Mutex<Vec<&'static ApiResource>> = Mutex::new(Vec::new());

    let answer =
        tokio::time::timeout(DISCOVERY_DEADLINE, kube::discovery::group(client, group)).await;
    let served = match answer.map_err(|_| ApiError::timed_out())? {
        Ok(group) => group.resources_by_stability(),
        Err(kube::Error::Discovery(_)) => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut keep = |kind: ApiResource| {
        known.iter().copied().find(|it| **it == kind).unwrap_or_else(|| {
            let kept = &*Box::leak(Box::new(kind));
            known.push(kept);
            kept
        })
    };
    Ok(served
        .into_iter()
        .filter(|(_, abilities)| abilities.scope == Scope::Namespaced)
        .map(|(kind, _)| keep(kind))
        .collect())
}
