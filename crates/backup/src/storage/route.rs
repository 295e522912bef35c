//! Which of the SharedService's endpoints a tenant's uploader gets.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_net::BaseUrl;
use tenantry_paths::{
    self as paths, CaError, Endpoint, Path, SharedServiceSpec, Tenant, Unavailable,
};

use super::endpoint::{Address, host, url};
use super::platform::Platform;
use crate::api::kinds::SHARED_SERVICES;
use crate::api::{Cause, Reader, Reason, Result, Stop};

/// A survey is a moment behind the cluster, so a job that has just been made is given this long.
const SURVEY_LAG: Duration = Duration::from_secs(3);
/// How long a job waits for a survey, a policy or a probe.
const MAX_PATH_WAIT: Duration = Duration::from_mins(3);

/// The pod that talks to the bucket. It is always in the tenant's namespace.
#[derive(Clone, Copy)]
pub(crate) struct Uploader {
    pub name: &'static str,
    /// Whether it can be told to trust a private CA.
    pub takes_ca: bool,
}

/// The endpoint for a namespace's copy of the credentials, which sidecars read.
pub(crate) enum SidecarRoute {
    /// There is no SharedService to choose one.
    NoService,
    Chosen {
        /// Without its scheme.
        endpoint: String,
        /// For whichever uploader is given an endpoint with a private CA.
        ca: Option<String>,
        /// No path is known to work.
        is_guess: bool,
    },
    Pending(Cause),
    NotAConsumer(Cause),
}

pub(crate) async fn for_sidecars(platform: Platform<'_>, namespace: &str) -> Result<SidecarRoute> {
    if platform.settings.service.is_none() {
        return Ok(SidecarRoute::NoService);
    }
    let pending = |message: String| Ok(SidecarRoute::Pending(Reason::PathPending.because(message)));
    let tenant = match platform.paths(namespace, None) {
        Ok(tenant) => tenant,
        Err(Unavailable::NotAConsumer) => {
            return Ok(SidecarRoute::NotAConsumer(no_consumer(platform, namespace)));
        }
        Err(other) => return pending(other.to_string()),
    };
    let (usable, all) = (usable(&tenant), tenant.paths().iter().collect::<Vec<_>>());
    let offered = if usable.is_empty() { &all } else { &usable };
    let chosen = offered.iter().find(|path| path.endpoint.ca.is_none()).unwrap_or(&offered[0]);
    let ca = match usable.iter().chain(&all).find_map(|path| path.endpoint.ca.as_ref()) {
        Some(ca) => match platform.api.ca(ca).await {
            Err(error) if chosen.endpoint.ca.is_some() || matches!(error, CaError::Api(_)) => {
                return pending(error.to_string());
            }
            pem => pem.ok(),
        },
        None => None,
    };
    let is_guess = usable.is_empty() || tenant.awaits_probe();
    Ok(SidecarRoute::Chosen { endpoint: host(&s3_url(&chosen.endpoint)?), ca, is_guess })
}

/// A namespace's paths, for a job that has waited this long.
pub(crate) fn paths_for_job(
    platform: Platform<'_>,
    namespace: &str,
    probed_since: Option<Timestamp>,
    waited: Duration,
) -> Result<Tenant> {
    platform.paths(namespace, probed_since).map_err(|error| {
        let (cause, max_wait) = match error {
            Unavailable::NotAConsumer => (no_consumer(platform, namespace), SURVEY_LAG),
            Unavailable::NoSuchService | Unavailable::InvalidSpec(_) => (
                Reason::PathBlocked.because(format!("no path to the backup store: {error}")),
                SURVEY_LAG,
            ),
            _ => (Reason::DeadlineExceeded.because(error.to_string()), MAX_PATH_WAIT),
        };
        if waited < max_wait { Reason::PathPending.wait(cause.message) } else { Stop::Fail(cause) }
    })
}

/// The first endpoint that works and that the uploader can use.
pub(crate) fn choose(tenant: &Tenant, uploader: Uploader, waited: Duration) -> Result<&Endpoint> {
    let (usable, name) = (usable(tenant), uploader.name);
    let chosen = usable.iter().find(|path| suits(path, uploader));
    let is_opening = tenant.paths().iter().any(|path| path.cause == paths::Cause::Opening);
    if is_opening && waited < MAX_PATH_WAIT && !chosen.is_some_and(|path| path.state.works()) {
        return Err(Reason::PathPending.wait("the path to the backup store is being opened"));
    }
    if let Some(path) = chosen {
        return Ok(&path.endpoint);
    }
    let cause = if usable.is_empty() {
        let obstacles: Vec<_> = tenant.paths().iter().enumerate().map(obstacle).collect();
        let obstacles = obstacles.join("; ");
        Reason::PathBlocked.because(format!(
            "{name} cannot reach the backup store, so nothing was started: {obstacles}"
        ))
    } else {
        Reason::NoUsableEndpoint.because(format!(
            "every endpoint that this namespace reaches has a private CA, and {name} takes none"
        ))
    };
    Err(if waited < SURVEY_LAG {
        Reason::PathPending.wait(cause.message)
    } else {
        Stop::Fail(cause)
    })
}

/// What the administrator can do when [`choose`] fails.
pub(crate) fn advice(tenant: &Tenant, uploader: Uploader, namespace: &str) -> String {
    let mut candidates = tenant.paths().iter().filter(|path| suits(path, uploader));
    match candidates.clone().find(|path| path.fix.is_some()).or(candidates.next()) {
        Some(Path { fix: Some(fix), endpoint, .. }) => format!(
            "a job failed, as {namespace} is cut off from {}. Set `open: true`, or apply:\n{fix}",
            endpoint.url
        ),
        Some(path) => format!("a job failed: {}", path.describe(namespace)),
        None => format!("{namespace}: add an endpoint whose certificate is publicly trusted"),
    }
}

/// The SharedService's endpoints, for the operator itself, which no tenant's policy binds.
pub(super) async fn all(platform: Platform<'_>) -> Result<Vec<Address>> {
    let Some(name) = &platform.settings.service else { return Ok(Vec::new()) };
    let service = platform.api.get(&SHARED_SERVICES, "", name).await?;
    let spec = service.and_then(|service| service.decode::<SharedServiceSpec>("spec").ok());
    let mut addresses = Vec::new();
    for endpoint in spec.map(|spec| spec.endpoints).unwrap_or_default() {
        addresses.extend(address(platform.api, &endpoint).await.ok());
    }
    Ok(addresses)
}

pub(crate) async fn address(api: Reader<'_>, endpoint: &Endpoint) -> Result<Address> {
    let ca = match &endpoint.ca {
        Some(ca) => {
            Some(api.ca(ca).await.map_err(|error| Reason::PathPending.wait(error.to_string()))?)
        }
        None => None,
    };
    Ok(Address { url: s3_url(endpoint)?, ca })
}

fn suits(path: &Path, uploader: Uploader) -> bool {
    uploader.takes_ca || path.endpoint.ca.is_none()
}

/// The paths that work, then those that policy does not settle: they are not known to fail.
fn usable(tenant: &Tenant) -> Vec<&Path> {
    let is_unsure = |path: &&Path| path.cause == paths::Cause::Unsure && path.fault().is_none();
    tenant.working().chain(tenant.paths().iter().filter(is_unsure)).collect()
}

fn no_consumer(platform: Platform<'_>, namespace: &str) -> Cause {
    let service = platform.settings.service.as_deref().unwrap_or_default();
    Reason::NotAConsumer
        .because(format!("{namespace} is not a consumer of the SharedService {service}"))
}

/// For the tenant, so an endpoint goes by its number.
fn obstacle((index, path): (usize, &Path)) -> String {
    let sides: Vec<_> = path.blocked_by.iter().map(ToString::to_string).collect();
    let cause = match (path.fault(), sides.as_slice()) {
        (Some(fault), _) => format!("its probe fails at {fault}"),
        (None, []) => "it is not known where it leads".to_owned(),
        (None, sides) => format!("blocked by network policy on {}", sides.join(" and ")),
    };
    format!("endpoint {}: {cause}", index + 1)
}

fn s3_url(endpoint: &Endpoint) -> Result<BaseUrl> {
    url(&endpoint.url, true)
        .ok_or_else(|| Reason::NoUsableEndpoint.fail("the backup store's endpoint is no HTTP URL"))
}
