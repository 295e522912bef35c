//! A private CA. rustls refuses a CA's certificate as a server's own, so servers get a leaf.

use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::sandbox;

/// A CA, and one server certificate that it has signed. Each is a PEM file.
#[derive(Clone)]
pub struct Authority {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    /// The server certificate is for loopback, and for these further names and addresses.
    pub fn new(further_names: &[&str]) -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "testbed CA");
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let names = ["127.0.0.1", "localhost"].iter().chain(further_names);
        let server = CertificateParams::new(names.map(|&name| name.to_owned()).collect::<Vec<_>>());
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: sandbox::file("tls.crt", server?.signed_by(&key, &issuer)?.pem())?,
            key: sandbox::file("tls.key", key.serialize_pem())?,
            ca: sandbox::file("ca.crt", issuer.pem())?,
        })
    }
}
