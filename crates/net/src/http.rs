//! An HTTP client that is safe to give credentials to.

use std::time::Duration;

use crate::redact::with_causes;
use crate::tls::{Certificate, install_tls_provider};
use crate::url::BaseUrl;

/// The most that [`read_body`] reads.
pub const MAX_BODY_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot set up an HTTP client: {0}")]
pub struct ClientError(String);

/// A client for URLs like this one, which trusts `ca` alone if given, else the system's CAs.
/// It follows no redirect, so credentials stay with the host that they were meant for.
pub fn http_client(
    url: &BaseUrl,
    ca: Option<Vec<Certificate>>,
    timeout: Duration,
) -> Result<reqwest::Client, ClientError> {
    let builder = http_client_builder(url, ca).timeout(timeout);
    builder.build().map_err(|error| ClientError(with_causes(&error)))
}

/// [`http_client`] without its overall timeout, for a transfer of unknown length.
pub fn http_client_builder(url: &BaseUrl, ca: Option<Vec<Certificate>>) -> reqwest::ClientBuilder {
    install_tls_provider();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("tenantry/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none());
    match ca {
        Some(certificates) => builder.tls_certs_only(certificates),
        None if url.is_https() => builder,
        // Plain HTTP must work in an image that has no CA bundle.
        None => builder.tls_certs_only([]),
    }
}

/// `None` if the body is longer than [`MAX_BODY_BYTES`].
pub async fn read_body(mut response: reqwest::Response) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BODY_BYTES {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
