//! libpq's TLS parameters, with libpq's meanings, so that a URL which psql takes works here.

use std::path::Path;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub(super) struct Tls {
    mode: Mode,
    /// Without a file, the system's CAs.
    ca_file: Option<String>,
    certificate_and_key: Option<(String, String)>,
}

impl Tls {
    /// Takes its own parameters out of a URL's query, and returns the others. What the URL leaves
    /// out comes from libpq's variables, and then from its files in `~/.postgresql`.
    pub(super) fn from_query(
        query: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(Self, String), Error> {
        let refuse = |why: &str| Err(Error::Location(why.to_owned()));
        let given = |name| variable(name).filter(|value| !value.is_empty());
        let or_at_home = |name, file| {
            let at_home = given("HOME").map(|home| format!("{home}/.postgresql/{file}"));
            given(name).or(at_home.filter(|path| Path::new(path).exists()))
        };
        let mut mode = given("PGSSLMODE");
        let mut ca_file = or_at_home("PGSSLROOTCERT", "root.crt");
        let mut certificate = or_at_home("PGSSLCERT", "postgresql.crt");
        let mut key = or_at_home("PGSSLKEY", "postgresql.key");
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "sslmode" => mode = value,
                "sslrootcert" => ca_file = value,
                "sslcert" => certificate = value,
                "sslkey" => key = value,
                _ => others.push(pair),
            }
        }
        let trusts_system = ca_file.take_if(|file| file == "system").is_some();
        let mode = match mode.as_deref() {
            Some("verify-full") => Mode::VerifyFull,
            None if trusts_system => Mode::VerifyFull,
            _ if trusts_system => return refuse("sslrootcert=system needs sslmode=verify-full"),
            Some("disable") => Mode::Disable,
            None | Some("allow" | "prefer") => Mode::Prefer,
            Some("require") => Mode::Require,
            // Anybody can get a certificate from one of the system's CAs.
            Some("verify-ca") if ca_file.is_none() => {
                return refuse("sslmode=verify-ca needs sslrootcert");
            }
            Some("verify-ca") => Mode::VerifyCa,
            Some(_) => {
                return refuse(
                    "sslmode, or PGSSLMODE, is disable, prefer, require, verify-ca or verify-full",
                );
            }
        };
        if certificate.is_some() != key.is_some() {
            return refuse("sslcert and sslkey go together");
        }
        Ok((Self { mode, ca_file, certificate_and_key: certificate.zip(key) }, others.join("&")))
    }

    pub(super) fn mode(&self) -> SslMode {
        match self.mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    /// Reads the files anew, as certificates are renewed.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, Error> {
        let trusted = match self.ca_file.as_ref().filter(|_| self.mode != Mode::Disable) {
            Some(file) => Some(certificates("sslrootcert", file)?),
            None => (self.mode == Mode::VerifyFull)
                .then(|| rustls_native_certs::load_native_certs().certs),
        };
        let roots = trusted.map(|certificates| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates);
            roots
        });
        #[expect(deprecated, reason = "ring is what kube builds with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, checks_name: self.mode == Mode::VerifyFull, algorithms };
        let unusable =
            |error: rustls::Error| Error::Location(format!("cannot set up TLS: {error}"));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(match &self.certificate_and_key {
            None => builder.with_no_client_auth(),
            Some((certificate, key_file)) => {
                let key = PrivateKeyDer::from_pem_slice(&pem("sslkey", key_file)?);
                let key = key.map_err(|_| bad_file("sslkey", key_file, "it holds no PEM key"))?;
                builder
                    .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                    .map_err(unusable)?
            }
        }))
    }
}

fn pem(parameter: &str, file: &str) -> Result<Vec<u8>, Error> {
    let text = tenantry_text::read(file);
    Ok(text.map_err(|error| bad_file(parameter, file, &error.to_string()))?.into_bytes())
}

fn certificates(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem(parameter, file)?).collect();
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| bad_file(parameter, file, "it holds no PEM certificate"))
}

fn bad_file(parameter: &str, file: &str, why: &str) -> Error {
    Error::Location(format!("{parameter} {file}: {why}"))
}

/// rustls checks both the issuer and the name, or nothing. libpq's modes lie between.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
