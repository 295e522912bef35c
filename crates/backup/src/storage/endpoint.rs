//! The URLs of S3 endpoints.

use tenantry_net::BaseUrl;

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
    host.rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name)
}
