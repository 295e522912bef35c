//! The endpoints and the key with which the operator itself reaches a tenant's backups.

use secrecy::{ExposeSecret, SecretString};

use super::destination::{Destination, SecretKey};
use super::endpoint::Address;
use super::platform::Platform;
use super::route;
use super::source::Source;
use crate::api::kinds::SECRETS;
use crate::api::{Reader, Reason, Result};

#[derive(Clone, Debug)]
#[expect(clippy::struct_field_names, reason = "it is what S3 calls that key")]
pub(crate) struct Access {
    /// Each is tried only if those before it do not answer.
    pub addresses: Vec<Address>,
    pub bucket: String,
    pub region: Option<String>,
    pub access_key: SecretString,
    pub secret_key: SecretString,
    /// The key is the platform's, which opens every tenant's prefixes.
    pub is_shared: bool,
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        (&self.addresses, &self.bucket, self.access_key.expose_secret())
            == (&other.addresses, &other.bucket, other.access_key.expose_secret())
    }
}

impl Access {
    /// `None` if the endpoint, the bucket or the key is not known.
    pub(crate) async fn read(
        platform: Platform<'_>,
        namespace: &str,
        mut destination: Destination,
    ) -> Result<Option<Self>> {
        let source = if destination.is_platform_bucket() {
            Source::read(platform, namespace).await?
        } else {
            None
        };
        let written = destination.address.take();
        let mut addresses = Vec::new();
        let keys = if let Some(source) = &source {
            // The store's, as the gateway does not take this key.
            addresses.extend(source.addresses());
            let written = written.filter(|_| addresses.is_empty());
            addresses.extend(written.map(|address| Address { ca: source.ca.clone(), ..address }));
            destination.apply_source(source);
            Some((source.access_key.clone(), source.secret_key.clone()))
        } else {
            // This is the key that the tenant's own pod uses, so it opens nothing new to the tenant.
            let read = |key| secret_text(platform.api, namespace, key);
            if destination.is_platform_bucket() {
                addresses = route::of_service(platform).await?;
            }
            if addresses.is_empty() {
                let ca = read(destination.ca.as_ref()).await?;
                addresses.extend(written.map(|address| Address { ca, ..address }));
            }
            let access_key = read(destination.access_key.as_ref()).await?;
            let secret_key = read(destination.secret_key.as_ref()).await?;
            access_key.map(SecretString::from).zip(secret_key.map(SecretString::from))
        };
        let known = keys.zip(destination.bucket).filter(|_| !addresses.is_empty());
        Ok(known.map(|((access_key, secret_key), bucket)| Self {
            addresses,
            bucket,
            region: destination.region,
            access_key,
            secret_key,
            is_shared: source.is_some_and(|source| !source.is_own),
        }))
    }

    /// A bucket in a source's store. `None` if the source names no endpoint.
    pub(crate) fn to(source: &Source, bucket: &str) -> Option<Self> {
        let addresses: Vec<_> = source.addresses().collect();
        (!addresses.is_empty()).then(|| Self {
            addresses,
            bucket: bucket.to_owned(),
            region: source.region.clone(),
            access_key: source.access_key.clone(),
            secret_key: source.secret_key.clone(),
            is_shared: !source.is_own,
        })
    }
}

async fn secret_text(
    api: Reader<'_>,
    namespace: &str,
    reference: Option<&SecretKey>,
) -> Result<Option<String>> {
    let Some(SecretKey { name, key }) = reference else { return Ok(None) };
    let Some(secret) = api.get(&SECRETS, namespace, name).await? else { return Ok(None) };
    secret.secret_text(key).map_err(|error| {
        Reason::StoreNotConfigured.fail(format!("cannot read {key} of the Secret {name}: {error}"))
    })
}
