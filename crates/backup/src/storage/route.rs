//! Which of the gateway's endpoints a tenant's uploader gets.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_net::BaseUrl;
use tenantry_paths::{self as paths, Endpoint, Path, SharedServiceSpec, Tenant, Unavailable};

use super::endpoint::{Address, url};
use super::platform::Platform;
use super::source::Source;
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

/// How a namespace reaches the gateway.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// Those that work, in order of preference. Never empty.
    pub offered: Vec<Address>,
    /// Those that do not.
    pub others: Vec<Address>,
    /// It is not known which work.
    pub is_guess: bool,
    /// The SharedService has chosen, and a job asks it again.
    pub is_surveyed: bool,
}

impl Route {
    /// Fails if there is no gateway. `store` is the platform's source.
    pub(crate) async fn find(
        platform: Platform<'_>,
        namespace: &str,
        store: &Source,
    ) -> Result<Self> {
        if platform.settings.service.is_some() {
            let tenant = platform.paths(namespace, None);
            let tenant = tenant.map_err(|error| Reason::PathPending.wait(error.to_string()))?;
            if let Some(route) = Self::surveyed(platform, &tenant, store).await? {
                return Ok(route);
            }
        }
        let offered = of_flags(platform).await?;
        if offered.is_empty() {
            return Err(Reason::NoGateway.fail(
                "there is no backup gateway, and the platform's key is given to no tenant. An \
                 administrator must run `tenantry run --enable gateway` and set --gateway-url (or \
                 list the gateway in the SharedService of --backup-service), or give this \
                 namespace a source Secret of its own, labelled tenantry.io/backup-credentials-for",
            ));
        }
        Ok(Self { offered, others: Vec::new(), is_guess: false, is_surveyed: false })
    }

    /// `None` if the SharedService lists only the store.
    async fn surveyed(
        platform: Platform<'_>,
        tenant: &Tenant,
        store: &Source,
    ) -> Result<Option<Self>> {
        let all = candidates(tenant, Some(store));
        let usable = usable(tenant, Some(store));
        let is_guess = usable.is_empty() || tenant.awaits_probe();
        let mut route =
            Self { offered: Vec::new(), others: Vec::new(), is_guess, is_surveyed: true };
        let is_other = |path: &&&Path| usable.iter().all(|usable| usable.endpoint != path.endpoint);
        let mut without_ca = None;
        for (index, path) in usable.iter().chain(all.iter().filter(is_other)).enumerate() {
            match address(platform.api, &path.endpoint).await {
                Ok(address) if index < usable.len() => route.offered.push(address),
                Ok(address) => route.others.push(address),
                Err(stop) => without_ca = Some(stop),
            }
        }
        route.is_guess |= without_ca.is_some();
        if route.offered.is_empty() {
            route.offered = std::mem::take(&mut route.others);
        }
        if route.offered.is_empty() { without_ca.map_or(Ok(None), Err) } else { Ok(Some(route)) }
    }

    /// The first that needs no private CA.
    pub(crate) fn without_ca(&self) -> Option<&Address> {
        self.offered.iter().find(|address| address.ca.is_none())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Address> {
        self.offered.iter().chain(&self.others)
    }

    /// For a route that the flags give.
    pub(crate) fn for_uploader(&self, uploader: Uploader) -> Result<&Address> {
        let first = if uploader.takes_ca { self.offered.first() } else { self.without_ca() };
        first.ok_or_else(|| {
            Reason::NoUsableEndpoint.fail(format!(
                "the backup gateway has a private CA, and {} takes none. An administrator must \
                 set --gateway-public-url",
                uploader.name
            ))
        })
    }
}

/// Fails only when a survey shows that the namespace is no consumer: none is not an answer.
pub(crate) fn require_consumer(platform: Platform<'_>, namespace: &str) -> Result<()> {
    match platform.paths(namespace, None) {
        Err(Unavailable::NotAConsumer) => Err(Stop::Fail(no_consumer(platform, namespace))),
        _ => Ok(()),
    }
}

async fn of_flags(platform: Platform<'_>) -> Result<Vec<Address>> {
    let settings = platform.settings;
    let ca = platform.ca_in(settings.gateway_ca.as_ref()).await?;
    let first = settings.gateway_url.clone().map(|url| Address { url, ca });
    let second = settings.gateway_public_url.clone().map(|url| Address { url, ca: None });
    Ok(first.into_iter().chain(second).collect())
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
pub(crate) fn choose<'a>(
    tenant: &'a Tenant,
    store: Option<&Source>,
    uploader: Uploader,
    waited: Duration,
) -> Result<&'a Endpoint> {
    let (usable, name) = (usable(tenant, store), uploader.name);
    let chosen = usable.iter().find(|path| suits(path, uploader));
    let is_opening = tenant.paths().iter().any(|path| path.cause == paths::Cause::Opening);
    if is_opening && waited < MAX_PATH_WAIT && !chosen.is_some_and(|path| path.state.works()) {
        return Err(Reason::PathPending.wait("the path to the backup store is being opened"));
    }
    if let Some(path) = chosen {
        return Ok(&path.endpoint);
    }
    let cause = if usable.is_empty() {
        let paths = tenant.paths().iter().enumerate();
        let obstacles: Vec<_> =
            paths.filter(|(_, path)| !is_store(path, store)).map(obstacle).collect();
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
pub(super) async fn of_service(platform: Platform<'_>) -> Result<Vec<Address>> {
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

/// A SharedService may list the store itself, which takes no key of the gateway's.
fn is_store(path: &Path, store: Option<&Source>) -> bool {
    let listed = url(&path.endpoint.url, true);
    store.into_iter().flat_map(Source::addresses).any(|address| Some(address.url) == listed)
}

fn candidates<'a>(tenant: &'a Tenant, store: Option<&Source>) -> Vec<&'a Path> {
    tenant.paths().iter().filter(|path| !is_store(path, store)).collect()
}

/// The paths that work, then those that policy does not settle: they are not known to fail.
fn usable<'a>(tenant: &'a Tenant, store: Option<&Source>) -> Vec<&'a Path> {
    let is_unsure = |path: &&Path| path.cause == paths::Cause::Unsure && path.fault().is_none();
    let paths = tenant.working().chain(tenant.paths().iter().filter(is_unsure));
    paths.filter(|path| !is_store(path, store)).collect()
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
        (None, [side]) if side == "route" => "no Service or Gateway passes it on".to_owned(),
        (None, sides) => format!("blocked by network policy on {}", sides.join(" and ")),
    };
    format!("endpoint {}: {cause}", index + 1)
}

fn s3_url(endpoint: &Endpoint) -> Result<BaseUrl> {
    url(&endpoint.url, true)
        .ok_or_else(|| Reason::NoUsableEndpoint.fail("the backup store's endpoint is no HTTP URL"))
}
