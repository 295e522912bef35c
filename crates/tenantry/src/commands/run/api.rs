use std::path::PathBuf;

use anyhow::Context;
use tenantry_net::server::{BindAddress, Endpoint, ServerCertificate};
use tenantry_server::api::Config;
use tenantry_server::status::Ledger;

#[derive(clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the flags' names")]
pub(super) struct ApiArgs {
    /// Where the API and its page listen. Without a certificate they speak plain HTTP
    #[arg(long, env = "TENANTRY_API_BIND_ADDRESS", value_name = "ADDRESS")]
    api_bind_address: Option<BindAddress>,

    /// A PEM file with the API's certificate chain, read again when it changes
    #[arg(long, env = "TENANTRY_API_TLS_CERT", value_name = "FILE", requires = "api_tls_key")]
    api_tls_cert: Option<PathBuf>,

    /// A PEM file with that certificate's private key
    #[arg(long, env = "TENANTRY_API_TLS_KEY", value_name = "FILE", requires = "api_tls_cert")]
    api_tls_key: Option<PathBuf>,
}

impl ApiArgs {
    pub(super) fn config(
        &self,
        ledger: Option<Ledger>,
        network: tenantry_reach::Settings,
        plain_http: bool,
    ) -> anyhow::Result<Config> {
        let address = self.api_bind_address.clone().filter(|address| *address != BindAddress::Off);
        let address = address.context("--enable api needs --api-bind-address")?;
        let files = self.api_tls_cert.as_ref().zip(self.api_tls_key.as_ref());
        let certificate =
            files.map(|(chain, key)| ServerCertificate::load(chain, key)).transpose()?;
        let endpoint =
            Endpoint::new(address, certificate, plain_http).context("--api-bind-address")?;
        Ok(Config { endpoint, has_tls: files.is_some(), ledger, network })
    }
}
