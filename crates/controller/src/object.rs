//! An object as the API server sent it, and the small pieces that caches keep of it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde_json::{Map, Value};
use tenantry_text::NotText;

use crate::labels::Labels;
use crate::names;

/// Where an object is. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// From `NAMESPACE/NAME` or `NAME`, if the names are legal.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        let is_legal =
            (name == text || names::is_dns_label(namespace)) && names::is_object_name(name);
        is_legal.then(|| Self::new(namespace, name))
    }

    /// The namespace, for an object that has one.
    pub fn scope(&self) -> Option<&str> {
        Some(&*self.namespace).filter(|namespace| !namespace.is_empty())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope() {
            Some(namespace) => write!(formatter, "{namespace}/{}", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}

/// Object metadata without `managedFields`, which is often half of an object and is never read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    pub uid: Arc<str>,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub finalizers: Vec<String>,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(self.namespace.clone(), self.name.clone())
    }

    /// An annotation that is there and not empty.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// An object with only its metadata decoded. The API server has validated that much, so one whose
/// other fields are malformed still arrives, and cannot end the watch that carries it.
#[derive(Clone, Debug, Default)]
pub struct Object {
    pub metadata: Metadata,
    /// The other top-level fields.
    pub fields: Map<String, Value>,
}

/// A field that is not what its kind promises. The text names the field and the fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub Box<str>);

impl Object {
    /// What a Secret holds under this key.
    pub fn secret_value(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.fields.get("data")?.get(key)?.as_str()?).ok()
    }

    /// What a Secret holds under this key, as text without the white space around it.
    /// `Ok(None)` if the key is absent or blank.
    pub fn secret_text(&self, key: &str) -> Result<Option<String>, NotText> {
        let text = self.secret_value(key).map(|bytes| tenantry_text::decode_value(&bytes));
        Ok(text.transpose()?.filter(|text| !text.is_empty()))
    }

    /// Decodes a top-level field. One that is absent reads as an empty object.
    pub fn decode<T: DeserializeOwned>(&self, field: &str) -> Result<T, DecodeError> {
        let empty = Value::Object(Map::new());
        let value = self.fields.get(field).filter(|value| !value.is_null()).unwrap_or(&empty);
        // Tracking the path costs allocations, so it is done only once there is an error to place.
        T::deserialize(value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(
            |error| {
                let text = match error.path().to_string().as_str() {
                    "." => format!("{field}: {}", error.inner()),
                    path => format!("{field}.{path}: {}", error.inner()),
                };
                DecodeError(text.into())
            },
        )
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

/// `#[serde(flatten)]` would do, but builds every field twice.
struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut object = Object::default();
        while let Some(field) = map.next_key::<String>()? {
            if field == "metadata" {
                object.metadata = map.next_value()?;
            } else {
                object.fields.insert(field, map.next_value()?);
            }
        }
        Ok(object)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Spec {
        #[serde(default)]
        ports: Vec<u16>,
    }

    #[test]
    fn a_malformed_field_is_named_and_the_object_still_arrives() {
        let sent = json!({"metadata": {"name": "a"}, "spec": {"ports": [80, "http"]}});
        let object: Object = serde_json::from_value(sent).unwrap();
        assert_eq!(object.metadata.key().to_string(), "a");
        let error = object.decode::<Spec>("spec").unwrap_err().to_string();
        assert!(error.starts_with("spec.ports[1]: invalid type"), "{error}");
        assert!(object.decode::<Spec>("status").unwrap().ports.is_empty());
    }
}
