//! Gives a job's namespace its credentials, and chooses the endpoint for the job's uploader.

use std::time::Duration;

use serde_json::Value;
use tenantry_controller::Object;

use super::job::Job;
use crate::api::fields::{Fields, elapsed, mentions};
use crate::api::job::phase;
use crate::api::kinds::SHARED_SERVICES;
use crate::api::{Cause, Phase, Reason, Result, Stop};
use crate::controllers::credentials::{self, Grant};
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{AGENT, Info};
use crate::storage::Destination;
use crate::storage::endpoint::Address;
use crate::storage::route::{self, Route, Uploader};
use crate::storage::source::{CA, COPY, Source};

/// The store's URLs, each with the gateway's that replaces it.
#[derive(Default)]
pub(super) struct Replaced(Vec<(String, String)>);

impl Replaced {
    /// For a pod that takes its key from the copy, and has the store's URL written out.
    pub(super) fn apply_to(&self, mut template: Value) -> Value {
        if mentions(&template, COPY) {
            self.0.iter().for_each(|(store, gateway)| replace_url(&mut template, store, gateway));
        }
        template
    }
}

/// Does nothing for a strategy that has a store and a key of its own.
pub(super) async fn connect(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    strategy: &Object,
    info: &Info,
    destination: Option<&mut Destination>,
) -> Result<Replaced> {
    let Some(destination) = destination.filter(|destination| destination.is_platform_bucket())
    else {
        return Ok(Replaced::default());
    };
    let (settings, namespace) = (cx.platform.settings, job.namespace());
    if settings.service.is_some() && !settings.is_system(namespace) {
        // Gives the survey time to see a namespace that is new.
        route::paths_for_job(cx.platform, namespace, None, waited(job))?;
    }
    let source = match credentials::project(cx, namespace, destination.bucket.as_deref()).await? {
        Some(Grant::Gateway { store, route }) => {
            let address = to_gateway(cx, job, strategy, info, &store, &route).await?;
            let urls = store.addresses().map(|old| (old.url.to_string(), address.url.to_string()));
            let replaced = Replaced(urls.collect());
            destination.apply_source(&store);
            destination.set_address(address);
            return Ok(replaced);
        }
        Some(Grant::Closed { .. }) => {
            return Err(Reason::OwnerUnknown.wait(
                "the operator cannot read the bucket, so the namespace's key opens nothing yet",
            ));
        }
        Some(Grant::Deferred(_)) if phase(job.object) != Some(Phase::Running) => {
            return Err(Reason::CredentialsProjectionPending.wait(
                "the namespace gets its own key when the jobs that use the old one have ended",
            ));
        }
        Some(Grant::Direct(source) | Grant::Deferred(source)) => source,
        None => {
            if settings.service.is_some() {
                // A database operator can only find a CA in the namespace's copy.
                let takes_ca = info.uploader.takes_ca && !info.uses_operator();
                let uploader = Uploader { takes_ca, ..info.uploader };
                destination.set_address(surveyed(cx, job, None, &[uploader]).await?);
            }
            return Ok(Replaced::default());
        }
    };
    to_store(destination, &source, info.uploader);
    Ok(Replaced::default())
}

/// A tenant's own source overrides the strategy's endpoint, if the uploader can use it.
fn to_store(destination: &mut Destination, source: &Source, uploader: Uploader) {
    destination.apply_source(source);
    let Some(address) = source.address() else { return };
    let overrides = source.is_own && (uploader.takes_ca || address.ca.is_none());
    match &destination.address {
        Some(written) if !overrides || (written.url == address.url && address.ca.is_none()) => {}
        _ => destination.set_address(address),
    }
}

async fn to_gateway(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    strategy: &Object,
    info: &Info,
    store: &Source,
    route: &Route,
) -> Result<Address> {
    // A script that never mentions the CA was written for a store that needs none.
    let ignores_ca = !info.uses_operator()
        && strategy.metadata.annotation(AGENT).is_none()
        && !mentions(strategy.at("/spec/template"), CA);
    let preferred = Uploader { takes_ca: info.uploader.takes_ca && !ignores_ca, ..info.uploader };
    if route.is_surveyed {
        return surveyed(cx, job, Some(store), &[preferred, info.uploader]).await;
    }
    route.for_uploader(preferred).or_else(|_| route.for_uploader(info.uploader)).cloned()
}

/// The SharedService's choice, after a fresh probe, for the first of these uploaders that it suits.
async fn surveyed(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    store: Option<&Source>,
    uploaders: &[Uploader],
) -> Result<Address> {
    let created = job.object.metadata.creation_timestamp.unwrap_or(job.started);
    let paths = route::paths_for_job(cx.platform, job.namespace(), Some(created), waited(job))?;
    let choose = |uploader: Uploader| route::choose(&paths, store, uploader, waited(job));
    let suited = uploaders.iter().find(|&&uploader| choose(uploader).is_ok());
    let uploader = *suited.unwrap_or(&uploaders[uploaders.len() - 1]);
    let chosen = choose(uploader);
    if let (Err(Stop::Fail(cause)), Some(name)) = (&chosen, &cx.platform.settings.service)
        && let Some(service) = cx.api.get(&SHARED_SERVICES, "", name).await?
    {
        let message = route::advice(&paths, uploader, job.namespace());
        cx.report(&SHARED_SERVICES, &service, &Cause { reason: cause.reason, message });
    }
    route::address(cx.api, chosen?).await
}

fn waited(job: &Job<'_>) -> Duration {
    elapsed(job.started, job.now)
}

/// Only where the host and port end with `from`: `https://s3.example.org.test` is another URL.
fn replace_url(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) => {
            let continues = |next: char| next.is_ascii_alphanumeric() || "-.:".contains(next);
            let mut parts = text.split(from);
            let mut replaced = parts.next().unwrap_or_default().to_owned();
            for rest in parts {
                replaced.extend([if rest.starts_with(continues) { from } else { to }, rest]);
            }
            *text = replaced;
        }
        Value::Array(items) => items.iter_mut().for_each(|item| replace_url(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|item| replace_url(item, from, to)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_script_that_uses_the_copy_is_sent_to_the_gateway() {
        let replaced = Replaced(vec![("https://s3.test".into(), "http://gateway:80".into())]);
        let script =
            "put https://s3.test/b; get https://s3.test.other https://s3.test:9 https://s3.test";
        let expected = "put http://gateway:80/b; get https://s3.test.other https://s3.test:9 http://gateway:80";
        let pod = |secret: &str, script: &str| json!({"envFrom": secret, "args": [script]});
        assert_eq!(replaced.apply_to(pod(COPY, script)), pod(COPY, expected));
        assert_eq!(replaced.apply_to(pod("mine", script)), pod("mine", script));
    }
}
