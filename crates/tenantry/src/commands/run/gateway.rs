use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tenantry_controller::{Key, duration};
use tenantry_gateway::{Config, MAX_REQUESTS, StoreOptions};
use tenantry_net::server::{BindAddress, Endpoint, ServerCertificate};

use super::backup::{BackupArgs, parse_endpoint};

#[derive(clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the flags' names")]
pub(super) struct GatewayArgs {
    /// Where the gateway listens. Without a certificate it speaks plain HTTP
    #[arg(long, env = "TENANTRY_GATEWAY_BIND_ADDRESS", value_name = "ADDRESS")]
    gateway_bind_address: Option<BindAddress>,

    /// A PEM file with the gateway's certificate chain, read again when it changes
    #[arg(
        long,
        env = "TENANTRY_GATEWAY_TLS_CERT",
        value_name = "FILE",
        requires = "gateway_tls_key"
    )]
    gateway_tls_cert: Option<PathBuf>,

    /// A PEM file with that certificate's private key
    #[arg(
        long,
        env = "TENANTRY_GATEWAY_TLS_KEY",
        value_name = "FILE",
        requires = "gateway_tls_cert"
    )]
    gateway_tls_key: Option<PathBuf>,

    /// A second address, in plain HTTP, for uploaders that take no private CA; 0 turns it off
    #[arg(
        long,
        env = "TENANTRY_GATEWAY_PLAIN_BIND_ADDRESS",
        value_name = "ADDRESS",
        default_value = "0"
    )]
    gateway_plain_bind_address: BindAddress,

    /// The store's endpoint, in place of the endpoint and the CA in --backup-credentials
    #[arg(long, env = "TENANTRY_GATEWAY_STORE_URL", value_name = "URL", hide_env_values = true)]
    gateway_store_url: Option<String>,

    /// A Secret beside --backup-credentials whose ca.crt signed the store's certificate
    #[arg(long, env = "TENANTRY_GATEWAY_STORE_CA_SECRET", value_name = "NAME", value_parser = parse_name)]
    gateway_store_ca_secret: Option<String>,

    /// How many requests of one tenant a replica serves at once; further ones wait
    #[arg(long, env = "TENANTRY_GATEWAY_TENANT_REQUESTS", value_name = "N", default_value = "128")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::from(1..=MAX_REQUESTS as u64 / 2))]
    gateway_tenant_requests: usize,

    /// How long a request may go without a byte from the tenant or the store
    #[arg(long, env = "TENANTRY_GATEWAY_STALL_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "3m", value_parser = duration::parse_positive)]
    gateway_stall_timeout: Duration,

    /// How long new connections are still taken after SIGTERM, while a Service stops sending them
    #[arg(long, env = "TENANTRY_GATEWAY_SHUTDOWN_DELAY", value_name = "DURATION")]
    #[arg(default_value = "0s", value_parser = duration::parse)]
    gateway_shutdown_delay: Duration,
}

impl GatewayArgs {
    pub(super) fn config(&self, backup: &BackupArgs, plain_http: bool) -> anyhow::Result<Config> {
        let store = self.store(backup)?.context("the gateway needs --backup-credentials")?;
        let address =
            self.gateway_bind_address.clone().filter(|address| *address != BindAddress::Off);
        let address = address.context("the gateway needs --gateway-bind-address")?;
        let files = self.gateway_tls_cert.as_ref().zip(self.gateway_tls_key.as_ref());
        let certificate =
            files.map(|(chain, key)| ServerCertificate::load(chain, key)).transpose()?;
        let endpoint = |flag: &'static str, address, certificate| {
            anyhow::Ok((flag, Endpoint::new(address, certificate, plain_http).context(flag)?))
        };
        Ok(Config {
            endpoints: vec![
                endpoint("--gateway-bind-address", address, certificate)?,
                endpoint(
                    "--gateway-plain-bind-address",
                    self.gateway_plain_bind_address.clone(),
                    None,
                )?,
            ],
            store,
            tenant_requests: self.gateway_tenant_requests,
            stall_timeout: self.gateway_stall_timeout,
            shutdown_delay: self.gateway_shutdown_delay,
        })
    }

    /// `None` without `--backup-credentials`.
    pub(super) fn store(&self, backup: &BackupArgs) -> anyhow::Result<Option<StoreOptions>> {
        let Some(credentials) = backup.backup_credentials.clone() else { return Ok(None) };
        let ca_secret = self.gateway_store_ca_secret.as_deref();
        Ok(Some(StoreOptions {
            url: parse_endpoint("--gateway-store-url", self.gateway_store_url.as_deref())?,
            ca_secret: ca_secret.map(|name| Key::new(credentials.namespace.clone(), name)),
            default_endpoint: parse_endpoint(
                "--backup-endpoint",
                backup.backup_endpoint.as_deref(),
            )?,
            default_region: backup.backup_region.clone().filter(|region| !region.is_empty()),
            credentials,
        }))
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_legal = tenantry_controller::names::is_object_name(text);
    is_legal.then(|| text.to_owned()).ok_or("expected a Secret's name, without a namespace")
}
