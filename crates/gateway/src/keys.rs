//! The tenants' keys to the gateway. The operator writes them, and the gateway reads them.
//!
//! They are all in one Secret, beside the platform's, so that the gateway's role can name the
//! Secrets that it reads. Each entry has the name of the namespace that holds the key, and is JSON:
//!
//! ```json
//! {"version": 1, "namespaceUid": "…", "accessKey": "…", "secretKey": "…", "ownsPrefixes": true}
//! ```
//!
//! The gateway honours a key while its entry is there and the namespace exists with that UID and
//! is not being deleted.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tenantry_controller::{Key, Object};

use crate::prefixes;

pub const SECRET_NAME: &str = "tenantry-gateway-keys";

const FORMAT_VERSION: u32 = 1;

/// Where the keys are, given the platform's Secret.
pub fn secret(credentials: &Key) -> Key {
    Key::new(credentials.namespace.clone(), SECRET_NAME)
}

/// What a key opens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    /// It reads, writes and deletes in the folders of the namespace that holds it.
    pub owns_prefixes: bool,
    /// Objects, and folders with their final slash, that it may only read and list. Each must be
    /// in some tenant's folders.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub read_only: BTreeSet<String>,
    /// Where all this holds besides the bucket that the platform's Secret names.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub other_buckets: BTreeSet<String>,
}

impl Access {
    /// That of an ordinary tenant.
    pub fn owner() -> Self {
        Self { owns_prefixes: true, ..Self::default() }
    }

    pub fn reader(paths: impl IntoIterator<Item = String>) -> Self {
        Self { read_only: paths.into_iter().collect(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantKey {
    version: u32,
    /// The namespace that holds the key.
    #[serde(skip)]
    pub namespace: String,
    pub namespace_uid: String,
    pub access_key: String,
    #[serde(serialize_with = "expose", deserialize_with = "conceal")]
    pub secret_key: SecretString,
    #[serde(flatten)]
    pub access: Access,
}

/// No variant quotes the entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("it is not a key in tenantry's format: remove it, and the operator makes a new one")]
    Malformed,
    #[error("its format has version {0}, which a later release of tenantry wrote")]
    UnknownVersion(u64),
    #[error(transparent)]
    Reserved(#[from] prefixes::ReservedNamespace),
    #[error("it would open {0:?}, which is in no tenant's folders")]
    NoTenantsPath(String),
    #[error("the system gave no random bytes: {0}")]
    NoRandomness(String),
}

impl TenantKey {
    /// A new random key. Both parts are letters and digits, which every uploader's settings take.
    pub fn generate(namespace: &str, uid: &str, access: Access) -> Result<Self, KeyError> {
        let mut random = [0; 30];
        getrandom::fill(&mut random).map_err(|error| KeyError::NoRandomness(error.to_string()))?;
        let (access_key, secret_key) = random.split_at(10);
        let key = Self {
            version: FORMAT_VERSION,
            namespace: namespace.to_owned(),
            namespace_uid: uid.to_owned(),
            access_key: hex::encode_upper(access_key),
            secret_key: hex::encode(secret_key).into(),
            access,
        };
        key.validate().map(|()| key)
    }

    /// One namespace's entry in the Secret, if it has one.
    pub fn read(secret: &Object, namespace: &str) -> Option<Result<Self, KeyError>> {
        Some(Self::parse(namespace, &secret.secret_value(namespace)?))
    }

    /// Every entry, by namespace. One that is unusable does not spoil the others.
    pub fn read_all(secret: &Object) -> BTreeMap<String, Result<Self, KeyError>> {
        let entries = secret.fields.get("data").and_then(Value::as_object).into_iter().flatten();
        entries.filter_map(|(name, _)| Some((name.clone(), Self::read(secret, name)?))).collect()
    }

    /// A merge patch for the Secret that adds or replaces this entry, and leaves the others.
    pub fn patch(&self) -> Result<Value, KeyError> {
        self.validate()?;
        Ok(json!({"data": {&self.namespace: BASE64_STANDARD.encode(json!(self).to_string())}}))
    }

    /// A merge patch for the Secret that ends a namespace's key.
    pub fn removal(namespace: &str) -> Value {
        json!({"data": {namespace: null}})
    }

    fn parse(namespace: &str, entry: &[u8]) -> Result<Self, KeyError> {
        let entry: Value = serde_json::from_slice(entry).map_err(|_| KeyError::Malformed)?;
        let version = entry["version"].as_u64().ok_or(KeyError::Malformed)?;
        if version != u64::from(FORMAT_VERSION) {
            return Err(KeyError::UnknownVersion(version));
        }
        let key = Self::deserialize(entry).map_err(|_| KeyError::Malformed)?;
        let key = Self { namespace: namespace.to_owned(), ..key };
        key.validate().map(|()| key)
    }

    fn validate(&self) -> Result<(), KeyError> {
        if [&self.namespace_uid, &self.access_key, self.secret_key.expose_secret()].contains(&"") {
            return Err(KeyError::Malformed);
        }
        if self.access.owns_prefixes {
            prefixes::of(&self.namespace)?;
        }
        let is_a_tenants =
            |path: &str| prefixes::is_canonical(path) && prefixes::owner(path).is_some();
        match self.access.read_only.iter().find(|path| !is_a_tenants(path)) {
            Some(path) => Err(KeyError::NoTenantsPath(path.clone())),
            None => Ok(()),
        }
    }
}

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

fn conceal<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<SecretString, D::Error> {
    String::deserialize(deserializer).map(SecretString::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret_with(entry: &str) -> Object {
        serde_json::from_value(json!({"data": {"shop": BASE64_STANDARD.encode(entry)}})).unwrap()
    }

    #[test]
    fn a_key_comes_back_as_it_was_written_and_does_not_print_its_secret() {
        let key = TenantKey::generate("drill", "u1", Access::reader(["shop/".into()])).unwrap();
        let secret = serde_json::from_value(key.patch().unwrap()).unwrap();
        let read = TenantKey::read_all(&secret).remove("drill").unwrap().unwrap();
        assert_eq!(read.patch(), key.patch());
        assert!(!format!("{read:?}").contains(key.secret_key.expose_secret()));
    }

    #[test]
    fn version_1_is_read_and_a_later_one_is_named() {
        let entry = r#"{"version":1,"namespaceUid":"u","accessKey":"A","secretKey":"s","ownsPrefixes":true}"#;
        let read = |entry: &str| TenantKey::read(&secret_with(entry), "shop").unwrap();
        assert_eq!(read(entry).unwrap().access, Access::owner());
        assert_eq!(read(&entry.replace('1', "2")).unwrap_err(), KeyError::UnknownVersion(2));
        assert_eq!(read(&entry.replace(r#""s""#, r#""""#)).unwrap_err(), KeyError::Malformed);
    }

    #[test]
    fn no_key_opens_what_is_no_tenants() {
        assert!(TenantKey::generate("data", "u", Access::owner()).is_err());
        for path in ["", "shop", "data/", "velero/", prefixes::OPERATOR_PREFIX, "shop/../"] {
            assert!(
                TenantKey::generate("a", "u", Access::reader([path.into()])).is_err(),
                "{path}"
            );
        }
    }
}
