//! A source: an administrator's Secret with a bucket's key. It is the platform's, or a tenant's own.

use secrecy::SecretString;
use tenantry_controller::Object;
use tenantry_gateway::source as parsed;
use tenantry_net::BaseUrl;

use super::endpoint::Address;
use super::own_source::OwnSource;
use super::platform::Platform;
use crate::api::kinds::SECRETS;
use crate::api::{Reason, Result};
use crate::settings::Settings;

/// The Secret in a tenant's namespace that uploaders read, and its keys.
pub(crate) const COPY: &str = "cozy-backups-creds";
pub(crate) const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
pub(crate) const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub(crate) const CA: &str = parsed::CA_KEY;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub access_key: SecretString,
    pub secret_key: SecretString,
    /// `--gateway-store-url`, which comes before `endpoint`.
    pub preferred: Option<Address>,
    pub endpoint: Option<BaseUrl>,
    pub ca: Option<String>,
    pub bucket: Option<String>,
    pub region: Option<String>,
    /// It is this tenant's alone, so its endpoint and bucket override the strategy's.
    pub is_own: bool,
}

impl Source {
    /// The namespace's own, or else the platform's. `None` without `--backup-credentials`.
    pub(crate) async fn read(platform: Platform<'_>, namespace: &str) -> Result<Option<Self>> {
        match OwnSource::find(platform, namespace).await? {
            Some(own) => Self::of_tenant(platform, &own).await.map(Some),
            None => Self::of_platform(platform).await,
        }
    }

    /// `None` without `--backup-credentials`.
    pub(crate) async fn of_platform(platform: Platform<'_>) -> Result<Option<Self>> {
        let Platform { api, settings, .. } = platform;
        let Some(name) = &settings.credentials else { return Ok(None) };
        let secret = api.get(&SECRETS, &name.namespace, &name.name).await?.ok_or_else(|| {
            Reason::CredentialsProjectionPending
                .wait("the platform's backup credentials do not exist")
        })?;
        let mut source = Self::parse(&secret, settings)?;
        source.endpoint = source.endpoint.or_else(|| settings.endpoint.clone());
        let ca = platform.ca_in(settings.store_ca.as_ref()).await?;
        match settings.store_url.clone() {
            Some(url) => {
                let named = source.ca.clone().filter(|_| source.endpoint.as_ref() == Some(&url));
                source.preferred = Some(Address { url, ca: ca.or(named) });
            }
            None => source.ca = ca.or(source.ca),
        }
        Ok(Some(source))
    }

    /// One that names no endpoint is for the platform's store.
    pub(crate) async fn of_tenant(platform: Platform<'_>, own: &OwnSource) -> Result<Self> {
        own.require_current()?;
        let mut source = Self { is_own: true, ..Self::parse(&own.secret, platform.settings)? };
        if source.endpoint.is_none() {
            let store = match Self::of_platform(platform).await {
                Err(stop) if stop.is_api_error() => return Err(stop),
                shared => shared.ok().flatten().and_then(|shared| shared.addresses().next()),
            };
            let (url, ca) = store.map(|store| (store.url, store.ca)).unzip();
            source.endpoint = url.or_else(|| platform.settings.endpoint.clone());
            source.ca = source.ca.or(ca.flatten());
        }
        Ok(source)
    }

    /// The store's endpoint as the Secret, or else `--backup-endpoint`, names it.
    pub(crate) fn address(&self) -> Option<Address> {
        self.endpoint.clone().map(|url| Address { url, ca: self.ca.clone() })
    }

    /// The store's endpoints, in order of preference.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = Address> + use<> {
        let is_preferred = |url| self.preferred.as_ref().is_some_and(|first| first.url == url);
        let named = self.address().filter(|address| !is_preferred(address.url.clone()));
        self.preferred.clone().into_iter().chain(named)
    }

    fn parse(secret: &Object, settings: &Settings) -> Result<Self> {
        let source = parsed::Source::read(secret).map_err(|error| {
            Reason::SourceSecretMalformed
                .fail(format!("the platform's Secret with the backup credentials: {error}"))
        })?;
        Ok(Self {
            access_key: source.access_key,
            secret_key: source.secret_key,
            preferred: None,
            endpoint: source.endpoint,
            ca: source.ca,
            bucket: source.bucket,
            region: source.region.or_else(|| settings.region.clone()),
            is_own: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;
    use crate::samples::object;

    #[test]
    fn a_key_reads_the_same_however_its_file_was_saved() {
        let parse = |bytes: &[u8]| {
            let key = BASE64_STANDARD.encode(bytes);
            let secret = object(&json!({"data": {"accessKey": key, "secretKey": key}}));
            Source::parse(&secret, &Settings::default())
        };
        for saved in [&b"ab"[..], b"\xef\xbb\xbfab\r\n", b"\xff\xfea\0b\0\r\0\n\0"] {
            assert_eq!(parse(saved).unwrap().secret_key.expose_secret(), "ab");
        }
        let cause = parse(b"a\xff").unwrap_err().into_cause();
        assert!(cause.message.contains("accessKey is not UTF-8"), "{cause:?}");
    }
}
