//! A blocking HTTP client that uses no proxy and follows no redirect.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::crypto::CryptoProvider;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[derive(Clone)]
pub struct Client(ureq::Agent);

pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Response {
    /// The body, if the status is 2xx.
    pub fn ok(self) -> anyhow::Result<String> {
        ensure!((200..300).contains(&self.status), "HTTP {}: {}", self.status, self.body);
        Ok(self.body)
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which loopback can do without"
)]
pub(crate) fn tls_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl Client {
    pub fn plain() -> Self {
        Self::with_roots(&[])
    }

    pub fn trusting(ca: &Path) -> anyhow::Result<Self> {
        Ok(Self::with_roots(&[Certificate::from_pem(&std::fs::read(ca)?)?]))
    }

    fn with_roots(roots: &[Certificate<'static>]) -> Self {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(tls_provider())
            .root_certs(RootCerts::new_with_certs(roots));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(16)
            .max_idle_connections_per_host(16)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_mins(1)));
        Self(config.build().into())
    }

    /// The body of a GET, byte for byte.
    pub fn download(&self, url: &str) -> anyhow::Result<Vec<u8>> {
        let mut response = self.0.get(url).call().with_context(|| format!("GET {url}"))?;
        ensure!(response.status().is_success(), "GET {url}: HTTP {}", response.status());
        Ok(response.body_mut().with_config().read_to_vec()?)
    }

    pub fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> anyhow::Result<Response> {
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = if body.is_empty() && method == "GET" {
            self.0.run(request.body(())?)
        } else {
            self.0.run(request.body(body)?)
        };
        let mut response = response.with_context(|| format!("{method} {url}"))?;
        let body = response.body_mut().with_config().lossy_utf8(true).read_to_string()?;
        Ok(Response { status: response.status().as_u16(), body })
    }
}

/// A plain-HTTP GET.
pub fn get(url: &str) -> anyhow::Result<Response> {
    Client::plain().send("GET", url, &[], &[])
}

/// The sum of a metric's series that have all of `labels`, each written as `name="value"`.
pub fn sum_of(exposition: &str, metric: &str, labels: &[&str]) -> f64 {
    let series = exposition.lines().filter_map(|line| line.strip_prefix(metric)?.rsplit_once(' '));
    series
        .filter(|(own, _)| own.is_empty() || own.starts_with('{'))
        .filter(|(own, _)| {
            labels.iter().all(|label| own.split(['{', ',', '}']).any(|pair| pair == *label))
        })
        .filter_map(|(_, value)| value.parse::<f64>().ok())
        .sum()
}
