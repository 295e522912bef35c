//! The administrator's settings for the metrics store, checked at start.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use tenantry_net::{BaseUrl, Login};

use super::Matchers;
use super::query::Store;
use super::routing::{PLACEHOLDER, Routing};

/// The settings as they were given.
pub struct EndpointOptions {
    /// One endpoint for all buckets, with or without userinfo.
    pub endpoint: Option<SecretString>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// Each `Name: value`.
    pub headers: Vec<SecretString>,
    /// Without `endpoint`: the URL of the stack in `{namespace}`.
    pub url_pattern: String,
    pub matchers: Matchers,
    pub timeout: Duration,
    /// Anything larger is a fault in the gauge.
    pub largest_size: u64,
}

/// A flag that cannot be used. It never quotes the flag's value.
#[derive(Debug, thiserror::Error)]
#[error("--seaweedfs-metrics-{flag}: {fault}")]
pub struct SettingError {
    flag: &'static str,
    fault: String,
}

fn fault<E: ToString>(flag: &'static str) -> impl Fn(E) -> SettingError {
    move |fault| SettingError { flag, fault: fault.to_string() }
}

/// Where and how bucket sizes are asked for.
pub struct Endpoints {
    /// With `pattern`, its URL is only an example, and it has no credentials.
    store: Store,
    pattern: Option<String>,
}

impl Endpoints {
    pub fn new(options: EndpointOptions) -> Result<Self, SettingError> {
        let given = options.endpoint.as_ref().filter(|url| !url.expose_secret().trim().is_empty());
        let (url, login) = match given {
            Some(url) => BaseUrl::parse(url.expose_secret()).map_err(fault("endpoint"))?,
            None => (example_of_pattern(&options)?, None),
        };
        if options.ca_file.is_some() && !url.is_https() {
            return Err(fault("ca-file")("the endpoint is not https"));
        }
        let ca = options
            .ca_file
            .as_deref()
            .map(tenantry_net::read_ca)
            .transpose()
            .map_err(fault("ca-file"))?;
        let store = Store {
            http: tenantry_net::http_client(&url, ca, options.timeout)
                .map_err(fault("endpoint"))?,
            credentials: Credentials::new(&options, login)?,
            url,
            matchers: options.matchers,
            largest_size: options.largest_size,
        };
        Ok(Self { store, pattern: given.is_none().then_some(options.url_pattern) })
    }

    pub(crate) fn are_discovered(&self) -> bool {
        self.pattern.is_some()
    }

    pub(crate) fn routing(&self) -> Routing {
        (self.pattern.clone())
            .map_or_else(|| Routing::Fixed(self.store.url.clone()), Routing::discovered)
    }

    /// The store at a URL that [`Self::routing`] gave.
    pub(super) fn store(&self, url: &BaseUrl) -> Store {
        Store { url: url.clone(), ..self.store.clone() }
    }
}

/// A discovered endpoint may be run by a tenant, so nothing secret is ever sent to one.
fn example_of_pattern(options: &EndpointOptions) -> Result<BaseUrl, SettingError> {
    for (flag, is_given) in [
        ("token-file", options.token_file.is_some()),
        ("ca-file", options.ca_file.is_some()),
        ("header", options.headers.iter().any(|it| !it.expose_secret().trim().is_empty())),
    ] {
        if is_given {
            return Err(fault(flag)(
                "it is for --seaweedfs-metrics-endpoint only, which is not set",
            ));
        }
    }
    let pattern = &options.url_pattern;
    match BaseUrl::parse(&pattern.replace(PLACEHOLDER, "tenant")).map_err(fault("url-pattern"))? {
        (_, Some(_)) => Err(fault("url-pattern")("a discovered endpoint gets no user or password")),
        _ if !pattern.contains(PLACEHOLDER) => {
            Err(fault("url-pattern")("it must hold {namespace}"))
        }
        (url, None) => Ok(url),
    }
}

#[derive(Clone)]
pub(super) struct Credentials {
    headers: HeaderMap,
    token_file: Option<PathBuf>,
    login: Option<Login>,
}

impl Credentials {
    fn new(options: &EndpointOptions, login: Option<Login>) -> Result<Self, SettingError> {
        let mut headers = HeaderMap::new();
        let lines = options.headers.iter().flat_map(|text| text.expose_secret().lines());
        for (number, line) in (1..).zip(lines.filter(|line| !line.trim().is_empty())) {
            let header = line.split_once([':', '=']).and_then(|(name, value)| {
                Some((HeaderName::try_from(name.trim()).ok()?, sensitive(value.trim())?))
            });
            let (name, value) = header
                .ok_or_else(|| fault("header")(format!("header {number} is not `Name: value`")))?;
            headers.append(name, value);
        }
        let ways =
            [login.is_some(), options.token_file.is_some(), headers.contains_key(AUTHORIZATION)];
        if ways.into_iter().filter(|&given| given).count() > 1 {
            let message = "give only one of userinfo, a token file and an Authorization header";
            return Err(fault("endpoint")(message));
        }
        if let Some(Login { user, password }) = &login {
            let pair = format!("{}:{}", user.expose_secret(), password.expose_secret());
            let value = sensitive(&format!("Basic {}", BASE64_STANDARD.encode(pair)));
            headers.extend(value.map(|value| (AUTHORIZATION, value)));
        }
        let credentials = Self { headers, token_file: options.token_file.clone(), login };
        credentials.headers().map_err(fault("token-file"))?;
        Ok(credentials)
    }

    /// The token is read for each request: projected tokens are replaced while a pod runs.
    pub(super) fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = self.headers.clone();
        if let Some(path) = &self.token_file {
            headers.insert(AUTHORIZATION, bearer(path)?);
        }
        Ok(headers)
    }

    /// Of the server's words, without the secrets that were `sent`.
    pub(super) fn excerpt(&self, text: &str, sent: &HeaderMap) -> String {
        let values = sent.values().filter_map(|value| value.to_str().ok());
        let login =
            self.login.iter().flat_map(|it| [it.password.expose_secret(), it.user.expose_secret()]);
        // The last word, so that a token goes with or without `Bearer` before it.
        let values = values.filter_map(|value| value.split_whitespace().next_back());
        tenantry_net::excerpt(text, values.chain(login))
    }
}

fn bearer(path: &Path) -> Result<HeaderValue, String> {
    let token = tenantry_text::read_value(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    (Some(token).filter(|token| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic())))
        .and_then(|token| sensitive(&format!("Bearer {token}")))
        .ok_or_else(|| format!("{} must hold one token and nothing else", path.display()))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
