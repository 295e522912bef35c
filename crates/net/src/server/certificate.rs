//! A server's certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{Error, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::tls::provider;

const CHECK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {path} for TLS: {cause}")]
pub struct CertificateError {
    path: String,
    cause: String,
}

impl CertificateError {
    fn new(path: &Path, cause: &(impl ToString + ?Sized)) -> Self {
        Self { path: path.display().to_string(), cause: cause.to_string() }
    }
}

pub struct ServerCertificate {
    /// The chain and the key.
    paths: [PathBuf; 2],
    /// What they held when last read, whether or not that was usable.
    last_read: Result<[String; 2], CertificateError>,
    checked_at: Instant,
    acceptor: TlsAcceptor,
}

impl ServerCertificate {
    /// Both files are PEM.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, CertificateError> {
        let paths = [chain, key].map(Path::to_owned);
        let pems = read(&paths)?;
        let acceptor = parse(&paths, &pems)?;
        Ok(Self { paths, last_read: Ok(pems), checked_at: Instant::now(), acceptor })
    }

    /// With the newest certificate that was usable: a renewal may write one file before the other.
    pub(super) fn acceptor(&mut self) -> TlsAcceptor {
        if self.checked_at.elapsed() >= CHECK_PERIOD {
            self.checked_at = Instant::now();
            self.reload();
        }
        self.acceptor.clone()
    }

    fn reload(&mut self) {
        let pems = read(&self.paths);
        if pems == self.last_read {
            return;
        }
        match pems.clone().and_then(|pems| parse(&self.paths, &pems)) {
            Ok(acceptor) => {
                self.acceptor = acceptor;
                tracing::info!(path = %self.paths[0].display(), "serving a new certificate");
            }
            Err(error) => {
                tracing::warn!(%error, "still serving the previous certificate");
            }
        }
        self.last_read = pems;
    }
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<[String; 2], CertificateError> {
    let read =
        |path| tenantry_text::read(path).map_err(|cause| CertificateError::new(path, &cause));
    Ok([read(chain)?, read(key)?])
}

fn parse(
    [chain_path, key_path]: &[PathBuf; 2],
    [chain, key]: &[String; 2],
) -> Result<TlsAcceptor, CertificateError> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = (chain.ok().filter(|chain| !chain.is_empty()))
        .ok_or_else(|| CertificateError::new(chain_path, "it holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| CertificateError::new(key_path, "it holds no unencrypted PEM private key"))?;
    let builder = ServerConfig::builder_with_provider(provider().into());
    let builder = builder.with_safe_default_protocol_versions();
    match builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key)) {
        Ok(config) => Ok(Arc::new(config).into()),
        Err(Error::InconsistentKeys(_)) => {
            let cause = format!("it is not the key of the certificate {}", chain_path.display());
            Err(CertificateError::new(key_path, &cause))
        }
        Err(cause @ Error::InvalidCertificate(_)) => Err(CertificateError::new(chain_path, &cause)),
        Err(cause) => Err(CertificateError::new(key_path, &cause)),
    }
}
