//! A bucket as a strategy names it, in one form for every driver.

use serde_json::{Value, json};

use crate::credentials::{self, COPY, Source};
use crate::fields::Fields;
use crate::pass::Flow;
use crate::reason::Reason;
use crate::route::{self, Address};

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
pub(crate) struct Storage {
    pub address: Option<Address>,
    pub bucket: Option<String>,
    pub region: Option<String>,
    /// As written. `Run::folder` is the one that has been checked.
    pub folder: Option<String>,
    pub access_key: Option<SecretKey>,
    pub secret_key: Option<SecretKey>,
    pub ca: Option<SecretKey>,
}

impl Storage {
    pub(crate) fn of_platform() -> Self {
        Self::with_keys_in(Some(COPY))
    }

    /// With the keys under their usual names in this Secret.
    pub(crate) fn with_keys_in(secret: Option<&str>) -> Self {
        Self {
            access_key: secret.map(|name| SecretKey::new(name, credentials::ACCESS_KEY)),
            secret_key: secret.map(|name| SecretKey::new(name, credentials::SECRET_KEY)),
            ..Self::default()
        }
    }

    pub(crate) fn at(self, endpoint: Option<&str>, is_secure: bool) -> Self {
        let url = endpoint.and_then(|text| route::url(text, is_secure));
        Self { address: url.map(|url| Address { url, ca: None }), ..self }
    }

    /// A strategy with a key of its own has a store of its own: it is given no copy and no path.
    pub(crate) fn is_platforms(&self) -> bool {
        self.access_key.as_ref().is_some_and(|it| it.name == COPY)
    }

    /// The source fills gaps; a tenant's own overrides.
    pub(crate) fn adopt(&mut self, source: &Source) {
        for (own, given) in [(&mut self.bucket, &source.bucket), (&mut self.region, &source.region)]
        {
            if given.is_some() && (source.is_own || own.is_none()) {
                own.clone_from(given);
            }
        }
    }

    pub(crate) fn route(&mut self, address: Address) {
        self.ca = address.ca.as_ref().map(|_| SecretKey::new(COPY, credentials::CA));
        self.address = Some(address);
    }

    pub(crate) fn endpoint(&self) -> Option<String> {
        self.address.as_ref().map(|it| it.url.to_string())
    }

    pub(crate) fn host(&self) -> Option<String> {
        self.address.as_ref().map(|it| route::host(&it.url))
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.address.as_ref().is_some_and(|it| it.url.is_https())
    }

    pub(crate) fn require_bucket(&self) -> Flow<&str> {
        // It is joined to keys, so a slash in it would move them.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_sound = |it: &&str| it.chars().all(is_plain) && !it.starts_with('.');
        let bucket = self.bucket.as_deref().filter(is_sound);
        bucket.ok_or_else(|| Reason::TemplateError.fail("the strategy names no legal bucket"))
    }

    pub(crate) fn uri(&self, key: &str) -> Flow<String> {
        Ok(format!("s3://{}/{key}", self.require_bucket()?))
    }

    /// `.Storage` in a pod's template, but for the keys.
    pub(crate) fn values(&self) -> Value {
        json!({"Endpoint": self.endpoint(), "Host": self.host(), "Bucket": self.bucket, "Region": self.region})
    }
}
