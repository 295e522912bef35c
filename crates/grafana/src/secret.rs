//! The Secret that holds the token, and the record that is written with it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::kinds::{MANAGED_BY, NAMESPACES, SECRETS};
use tenantry_controller::{Action, ApiError, Key, Object, Retry, Write, Writer, names};

use crate::{Cause, Failure, SecretKey};

/// What Grafana does not know: which of its tokens is the stored one, and when others were replaced.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Record {
    /// The token's name in Grafana. Not its id: ids start again after a wipe.
    pub name: String,
    /// Of the token itself, to notice when somebody has put another in its place.
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// The tokens that clients may still hold, each with the time at which it was replaced.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StoredToken {
    /// None if there is no Secret.
    pub resource_version: Option<String>,
    pub is_immutable: bool,
    pub token: Option<SecretString>,
    pub record: Option<Record>,
}

impl StoredToken {
    pub(crate) async fn read(writer: &Writer, at: &SecretKey) -> Result<Self, Failure> {
        let Some(secret) = get(writer, &at.object).await? else { return Ok(Self::default()) };
        let record = secret.metadata.annotation(&annotation(at));
        Ok(Self {
            is_immutable: secret.decode("immutable").unwrap_or(false),
            // Clients send these bytes as they are, so a byte-order mark or a line end must stay.
            token: (secret.secret_value(&at.key).filter(|bytes| !bytes.is_empty()))
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned().into()),
            record: record.and_then(|json| serde_json::from_str(json).ok()),
            resource_version: Some(secret.metadata.resource_version),
        })
    }

    /// The version as a token's name has it.
    pub(crate) fn version(&self) -> String {
        names::hash(self.resource_version.as_deref().unwrap_or_default())
    }

    /// The record, if it is about the token that is stored now.
    pub(crate) fn matching_record(&self) -> Option<&Record> {
        let digest = digest(self.token.as_ref()?);
        self.record.as_ref().filter(|record| record.digest == digest)
    }

    /// A write of one key and its record, which fails if the Secret is no longer as it was read.
    pub(crate) fn write(&self, at: &SecretKey, token: &SecretString, record: &Record) -> Write {
        let mut body = json!({
            "metadata": {"annotations": {annotation(at): json!(record).to_string()}},
            "data": {&at.key: BASE64_STANDARD.encode(token.expose_secret())},
        });
        let action = if let Some(version) = &self.resource_version {
            body["metadata"]["resourceVersion"] = json!(version);
            Action::Merge(body)
        } else {
            (body["apiVersion"], body["kind"]) = (json!("v1"), json!("Secret"));
            body["metadata"]["name"] = json!(at.object.name);
            body["metadata"]["labels"] = json!({MANAGED_BY.0: MANAGED_BY.1});
            Action::Create(body)
        };
        let summary = format!("store {} in key {}", record.name, at.key);
        Write { resource: &SECRETS, key: at.object.clone(), action, summary }
    }
}

pub(crate) fn digest(token: &SecretString) -> String {
    names::hash(token.expose_secret())
}

fn annotation(at: &SecretKey) -> String {
    format!("grafana.tenantry.io/{}", names::label_value(&at.key))
}

pub(crate) async fn get(writer: &Writer, key: &Key) -> Result<Option<Object>, Failure> {
    let secret = writer.get(&SECRETS, key).await;
    secret.map_err(|error| failure(&format!("cannot read the Secret {key}"), &error))
}

/// Empty under a role that may not read the namespace: only clusters that share an account need it.
pub(crate) async fn namespace_uid(writer: &Writer, at: &SecretKey) -> Result<String, Failure> {
    let name = &at.object.namespace;
    match writer.get(&NAMESPACES, &Key::new("", name.clone())).await {
        Ok(Some(namespace)) => Ok(namespace.metadata.uid.to_string()),
        Ok(None) => Err(Cause::SecretUnusable.because(format!("there is no namespace {name}"))),
        Err(error) if error.code == Some(403) => {
            tracing::warn!(
                namespace = &**name,
                "not allowed to get the namespace: a Secret of the same name in another cluster \
                 must not use this account"
            );
            Ok(String::new())
        }
        Err(error) => Err(failure(&format!("cannot read the namespace {name}"), &error)),
    }
}

pub(crate) fn failure(what: &str, error: &ApiError) -> Failure {
    let (cause, why) = match error.retry {
        Retry::Soon => (Cause::ClusterUnknown, "the API server failed or did not answer"),
        Retry::Later | Retry::Conflict => (Cause::SecretUnusable, "the API server refused"),
    };
    cause.because(format!("{what}: {why}")).with_detail(error.to_string())
}
