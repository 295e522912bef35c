//! CA certificates, and the choice of a TLS implementation.

use std::path::Path;

pub use reqwest::Certificate;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the CA file {path}: {cause}")]
pub struct CaFileError {
    path: String,
    cause: String,
}

#[derive(Debug, thiserror::Error)]
#[error("it holds no PEM certificate")]
pub struct NoCertificate;

/// The certificates in a PEM file.
pub fn read_ca(path: &Path) -> Result<Vec<Certificate>, CaFileError> {
    let error = |cause| CaFileError { path: path.display().to_string(), cause };
    let pem = tenantry_text::read(path).map_err(|cause| error(cause.to_string()))?;
    parse_ca(&pem).map_err(|cause| error(cause.to_string()))
}

/// The certificates in PEM text, of which there must be at least one.
pub fn parse_ca(pem: &str) -> Result<Vec<Certificate>, NoCertificate> {
    Certificate::from_pem_bundle(pem.as_bytes())
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or(NoCertificate)
}

/// Must be called before any TLS client is built: rustls panics if it has to choose a provider.
pub fn install_tls_provider() {
    // It fails only when a provider is installed already.
    let _ = provider().install_default();
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with")]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
