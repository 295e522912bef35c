//! A bucket as a strategy names it, in one form for every driver.

use serde_json::{Value, json};

use super::endpoint::{self, Address};
use super::source::{self, COPY, Source};
use crate::api::fields::Fields;
use crate::api::{Reason, Result};

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct SecretKey {
    pub name: String,
    pub key: String,
}

impl SecretKey {
    pub(crate) fn new(name: &str, key: &str) -> Self {
        Self { name: name.to_owned(), key: key.to_owned() }
    }

    /// Reads `{name, key}`.
    pub(crate) fn at(value: &Value, pointer: &str) -> Option<Self> {
        let reference = value.at(pointer);
        Some(Self::new(reference.text("/name")?, reference.text("/key")?))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Destination {
    pub address: Option<Address>,
    pub bucket: Option<String>,
    pub region: Option<String>,
    /// As written. `JobInputs::folder` is the one that has been checked.
    pub folder: Option<String>,
    pub access_key: Option<SecretKey>,
    pub secret_key: Option<SecretKey>,
    pub ca: Option<SecretKey>,
}

impl Destination {
    pub(crate) fn of_platform() -> Self {
        Self::with_keys_in(Some(COPY))
    }

    /// With the keys under their usual names in this Secret.
    pub(crate) fn with_keys_in(secret: Option<&str>) -> Self {
        Self {
            access_key: secret.map(|name| SecretKey::new(name, source::ACCESS_KEY)),
            secret_key: secret.map(|name| SecretKey::new(name, source::SECRET_KEY)),
            ..Self::default()
        }
    }

    pub(crate) fn with_endpoint(self, written: Option<&str>, is_secure: bool) -> Self {
        let url = written.and_then(|text| endpoint::url(text, is_secure));
        Self { address: url.map(|url| Address { url, ca: None }), ..self }
    }

    /// A strategy with a key of its own has a store of its own: it is given no copy and no path.
    pub(crate) fn is_platform_bucket(&self) -> bool {
        self.access_key.as_ref().is_some_and(|key| key.name == COPY)
    }

    /// The platform's source fills in what the strategy leaves out. A tenant's own overrides it.
    pub(crate) fn apply_source(&mut self, source: &Source) {
        for (own, given) in [(&mut self.bucket, &source.bucket), (&mut self.region, &source.region)]
        {
            if given.is_some() && (source.is_own || own.is_none()) {
                own.clone_from(given);
            }
        }
    }

    pub(crate) fn set_address(&mut self, address: Address) {
        self.ca = address.ca.as_ref().map(|_| SecretKey::new(COPY, source::CA));
        self.address = Some(address);
    }

    pub(crate) fn endpoint(&self) -> Option<String> {
        self.address.as_ref().map(|address| address.url.to_string())
    }

    pub(crate) fn host(&self) -> Option<String> {
        self.address.as_ref().map(|address| endpoint::host(&address.url))
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.address.as_ref().is_some_and(|address| address.url.is_https())
    }

    pub(crate) fn require_bucket(&self) -> Result<&str> {
        // It is joined to keys, so a slash in it would move them.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_legal = |name: &&str| name.chars().all(is_plain) && !name.starts_with('.');
        let bucket = self.bucket.as_deref().filter(is_legal);
        bucket.ok_or_else(|| Reason::TemplateError.fail("the strategy names no legal bucket"))
    }

    pub(crate) fn uri(&self, key: &str) -> Result<String> {
        Ok(format!("s3://{}/{key}", self.require_bucket()?))
    }

    /// `.Storage` in a pod's template, but for the keys.
    pub(crate) fn values(&self) -> Value {
        json!({"Endpoint": self.endpoint(), "Host": self.host(), "Bucket": self.bucket, "Region": self.region})
    }
}
