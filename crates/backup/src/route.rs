//! Which of the SharedService's endpoints a tenant's uploader gets.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::Key;
use tenantry_net::BaseUrl;
use tenantry_paths::{Cause, Endpoint, Path, SharedServiceSpec, Tenant, Unavailable};

use crate::drivers::Uploader;
use crate::kinds::SHARED_SERVICES;
use crate::pass::{Flow, Halt, Pass};
use crate::reason::{Reason, Why};

/// A survey is a moment behind the cluster, so a job that has just been made is given this long.
const SURVEY_LAG: Duration = Duration::from_secs(3);
/// For a survey, a policy or a probe that is on its way.
const PATIENCE: Duration = Duration::from_mins(3);

/// An endpoint, and the private CA that signed its certificate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    pub url: BaseUrl,
    pub ca: Option<String>,
}

/// Reads a URL, or a bare `host[:port]`.
pub(crate) fn url(text: &str, is_secure: bool) -> Option<BaseUrl> {
    let scheme = if text.contains("://") {
        ""
    } else if is_secure {
        "https://"
    } else {
        "http://"
    };
    BaseUrl::parse(&format!("{scheme}{text}")).ok().map(|(url, _)| url)
}

/// The URL without its scheme.
pub(crate) fn host(url: &BaseUrl) -> String {
    url.to_string().split_once("://").map(|(_, rest)| rest.to_owned()).unwrap_or_default()
}

pub(crate) fn without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |it| it.0)
}

/// What a namespace's copy of the credentials should say. Endpoints are without their scheme.
pub(crate) enum Standing {
    /// No SharedService chooses.
    Unrouted,
    /// The endpoint for sidecars, and the CA for whichever uploader is given a private one.
    Routed(String, Option<String>),
    /// The same, while no path is known to work.
    Guessed(String, Option<String>),
    Unknown(Why),
    Outside(Why),
}

pub(crate) fn standing(pass: &Pass<'_>, namespace: &str) -> Flow<Standing> {
    if pass.settings.service.is_none() {
        return Ok(Standing::Unrouted);
    }
    let tenant = match pass.paths(namespace, None)? {
        Ok(tenant) => tenant,
        Err(Unavailable::NotAConsumer) => {
            return Ok(Standing::Outside(no_consumer(pass, namespace)));
        }
        Err(other) => return Ok(Standing::Unknown(Reason::PathPending.because(other.to_string()))),
    };
    let (usable, all) = (usable(&tenant), tenant.paths().iter().collect::<Vec<_>>());
    let offered = if usable.is_empty() { &all } else { &usable };
    let chosen = offered.iter().find(|it| it.endpoint.ca.is_none()).unwrap_or(&offered[0]);
    let ca = match usable.iter().chain(&all).find_map(|it| it.endpoint.ca.as_ref()) {
        Some(ca) => match pass.ca(ca)? {
            Ok(pem) => Some(pem),
            Err(error)
                if chosen.endpoint.ca.is_some()
                    || matches!(error, tenantry_paths::CaError::Api(_)) =>
            {
                return Ok(Standing::Unknown(Reason::PathPending.because(error.to_string())));
            }
            Err(_) => None,
        },
        None => None,
    };
    let endpoint = host(&s3_url(&chosen.endpoint)?);
    let is_a_guess = usable.is_empty() || tenant.awaits_probe();
    Ok(if is_a_guess { Standing::Guessed(endpoint, ca) } else { Standing::Routed(endpoint, ca) })
}

/// A job that needs a path.
pub(crate) struct Asker<'a> {
    pub namespace: &'a str,
    pub created: Timestamp,
    pub started: Timestamp,
    pub uploader: Uploader,
}

/// Ends a job in a namespace that is no consumer, before that namespace is given anything.
pub(crate) fn admit(pass: &Pass<'_>, asker: &Asker<'_>) -> Flow<()> {
    if pass.settings.service.is_some() {
        tenant(pass, asker, None)?;
    }
    Ok(())
}

/// The first endpoint that works and that the uploader can use; `None` without a SharedService.
pub(crate) fn choose(pass: &Pass<'_>, asker: &Asker<'_>) -> Flow<Option<Address>> {
    let Some(service) = &pass.settings.service else { return Ok(None) };
    let tenant = tenant(pass, asker, Some(asker.created))?;
    let (usable, waited) = (usable(&tenant), pass.since(asker.started));
    let Uploader { name, takes_ca } = asker.uploader;
    let chosen = usable.iter().find(|it| takes_ca || it.endpoint.ca.is_none());
    let is_opening = tenant.paths().iter().any(|it| it.cause == Cause::Opening);
    if is_opening && waited < PATIENCE && !chosen.is_some_and(|it| it.state.works()) {
        return Err(Reason::PathPending.wait("the path to the backup store is being opened"));
    }
    if let Some(path) = chosen {
        return address(pass, &path.endpoint).map(Some);
    }

    let why = if usable.is_empty() {
        let causes: Vec<_> = tenant.paths().iter().enumerate().map(obstacle).collect();
        let causes = causes.join("; ");
        Reason::PathBlocked.because(format!(
            "{name} cannot reach the backup store, so nothing was started: {causes}"
        ))
    } else {
        Reason::NoUsableEndpoint.because(format!(
            "every endpoint that this namespace reaches has a private CA, and {name} takes none"
        ))
    };
    if waited < SURVEY_LAG {
        return Err(Reason::PathPending.wait(why.message));
    }
    if let Some(service) = pass.get(&SHARED_SERVICES, &Key::new("", &**service))? {
        let could_serve = |it: &&Path| takes_ca || it.endpoint.ca.is_none();
        let mut candidates = tenant.paths().iter().filter(could_serve);
        let path = candidates.clone().find(|it| it.fix.is_some()).or(candidates.next());
        let advice = path.map_or_else(
            || {
                format!(
                    "{}: add an endpoint whose certificate is publicly trusted",
                    asker.namespace
                )
            },
            |path| advice(path, asker.namespace),
        );
        pass.report(&SHARED_SERVICES, &service, &Why { reason: why.reason, message: advice });
    }
    Err(Halt::Fail(why))
}

/// The SharedService's endpoints, for the operator itself, which no tenant's policy binds.
pub(crate) fn all(pass: &Pass<'_>) -> Flow<Vec<Address>> {
    let Some(name) = &pass.settings.service else { return Ok(Vec::new()) };
    let service = pass.get(&SHARED_SERVICES, &Key::new("", &**name))?;
    let spec = service.and_then(|it| it.decode::<SharedServiceSpec>("spec").ok());
    let addresses = spec.iter().flat_map(|it| &it.endpoints).map(|it| address(pass, it));
    addresses.filter(|it| matches!(it, Ok(_) | Err(Halt::Ask(_)))).collect()
}

fn tenant(pass: &Pass<'_>, asker: &Asker<'_>, since: Option<Timestamp>) -> Flow<Tenant> {
    pass.paths(asker.namespace, since)?.map_err(|error| {
        let (why, patience) = match error {
            Unavailable::NotAConsumer => (no_consumer(pass, asker.namespace), SURVEY_LAG),
            Unavailable::NoSuchService | Unavailable::InvalidSpec(_) => (
                Reason::PathBlocked.because(format!("no path to the backup store: {error}")),
                SURVEY_LAG,
            ),
            _ => (Reason::DeadlineExceeded.because(error.to_string()), PATIENCE),
        };
        if pass.since(asker.started) < patience {
            Reason::PathPending.wait(why.message)
        } else {
            Halt::Fail(why)
        }
    })
}

/// Those that work, and after them those that policy does not settle: they are not known to fail.
fn usable(tenant: &Tenant) -> Vec<&Path> {
    let is_unsure = |path: &&Path| path.cause == Cause::Unsure && path.fault().is_none();
    tenant.working().chain(tenant.paths().iter().filter(is_unsure)).collect()
}

fn no_consumer(pass: &Pass<'_>, namespace: &str) -> Why {
    let service = pass.settings.service.as_deref().unwrap_or_default();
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

/// For the administrator.
fn advice(path: &Path, namespace: &str) -> String {
    match &path.fix {
        // The fix comes first: an Event is cut short.
        Some(fix) => format!(
            "a job failed, as {namespace} is cut off from {}. Set `open: true`, or apply:\n{fix}",
            path.endpoint.url
        ),
        None => format!("a job failed: {}", path.describe(namespace)),
    }
}

fn address(pass: &Pass<'_>, endpoint: &Endpoint) -> Flow<Address> {
    let ca = endpoint.ca.as_ref().map(|ca| pass.ca(ca)).transpose()?.transpose();
    let ca = ca.map_err(|error| Reason::PathPending.wait(error.to_string()))?;
    Ok(Address { url: s3_url(endpoint)?, ca })
}

fn s3_url(endpoint: &Endpoint) -> Flow<BaseUrl> {
    url(&endpoint.url, true)
        .ok_or_else(|| Reason::NoUsableEndpoint.fail("the backup store's endpoint is no HTTP URL"))
}
