//! The Secret `cozy-backups-creds` in a tenant's namespace. There is no I/O here.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};
use tenantry_agent::probe::KEY_ENDPOINT;
use tenantry_controller::{Key, Object, Write, names};
use tenantry_gateway::keys::TenantKey;

use crate::api::fields::{Fields, without_nulls};
use crate::api::kinds::SECRETS;
use crate::api::writes::{create, patch};
use crate::api::{Reason, Result};
use crate::storage::endpoint::{host, without_port};
use crate::storage::route::Route;
use crate::storage::source::{ACCESS_KEY, CA, COPY, SECRET_KEY, Source};

/// Only a copy with this label is overwritten or deleted.
const GUARD: (&str, &str) = ("apps.cozystack.io/managed-by", "cozystack-backups");
/// With this label, Cozystack shows a Secret to the tenant.
const VISIBLE: &str = "internal.cozystack.io/tenantresource";
/// When the key changed. It is there until the sidecars that read the old one have been restarted.
pub(super) const KEY_CHANGED: &str = "tenantry.io/key-changed";
/// The fingerprint of a platform's key that the copy has held.
pub(super) const EXPOSED_KEY: &str = "tenantry.io/exposed-key";

/// What a copy is to say.
pub(super) struct Content<'a> {
    source: &'a Source,
    access_key: &'a str,
    secret_key: &'a SecretString,
    /// Without its scheme.
    endpoint: Option<String>,
    ca: Option<String>,
    is_direct: bool,
}

impl<'a> Content<'a> {
    /// The source's own key, for its store.
    pub(super) fn direct(source: &'a Source) -> Self {
        Self {
            source,
            access_key: source.access_key.expose_secret(),
            secret_key: &source.secret_key,
            endpoint: source.endpoint.as_ref().map(host),
            ca: source.ca.clone(),
            is_direct: true,
        }
    }

    /// A key to the gateway. Sidecars read the endpoint, and most of them take no private CA.
    pub(super) fn gateway(store: &'a Source, key: &'a TenantKey, route: &Route) -> Self {
        let chosen = route.without_ca().or(route.offered.first());
        Self {
            source: store,
            access_key: &key.access_key,
            secret_key: &key.secret_key,
            endpoint: chosen.map(|address| host(&address.url)),
            ca: route.all().find_map(|address| address.ca.clone()),
            is_direct: false,
        }
    }

    /// For while it is not known which endpoint works. A copy with another key has the store's.
    pub(super) fn keep_endpoint_of(&mut self, copy: &Object) {
        let text = |key| copy.secret_text(key).ok().flatten();
        if self.has_key_of(copy) {
            self.endpoint = text("endpoint");
            self.ca = self.ca.take().or(text(CA).map(|pem| pem + "\n"));
        }
    }

    pub(super) fn has_key_of(&self, copy: &Object) -> bool {
        let has = |key, text: &str| copy.secret_value(key).as_deref() == Some(text.as_bytes());
        has(ACCESS_KEY, self.access_key) && has(SECRET_KEY, self.secret_key.expose_secret())
    }

    /// A key without a value is removed. Keys that are not listed are left alone.
    fn data(&self, force_path_style: Option<bool>) -> BTreeMap<&'static str, Option<String>> {
        let (access, secret) = (self.access_key, self.secret_key.expose_secret());
        let ini =
            format!("[default]\naws_access_key_id={access}\naws_secret_access_key={secret}\n");
        // FoundationDB looks for `@host`, without the port. Cozystack's copies have the bare endpoint.
        let hosts = self.endpoint.iter();
        let names = hosts.flat_map(|host| [host.clone(), format!("@{}", without_port(host))]);
        let accounts: Map<_, _> =
            names.map(|name| (name, json!({"api_key": access, "secret": secret}))).collect();
        BTreeMap::from([
            (ACCESS_KEY, Some(access.to_owned())),
            (SECRET_KEY, Some(secret.to_owned())),
            ("accessKey", Some(access.to_owned())),
            ("secretKey", Some(secret.to_owned())),
            ("cloud", Some(ini)),
            ("blob_credentials.json", Some(json!({"accounts": accounts}).to_string())),
            ("endpoint", self.endpoint.clone()),
            ("bucketName", self.source.bucket.clone()),
            ("region", self.source.region.clone()),
            ("forcePathStyle", force_path_style.map(|style| style.to_string())),
            (CA, self.ca.clone()),
            (KEY_ENDPOINT, self.endpoint.clone().filter(|_| self.is_direct)),
        ])
    }
}

/// What the write adds to a copy's annotations.
#[derive(Default)]
pub(super) struct Notes {
    pub key_changed: Option<Timestamp>,
    pub exposed_key: Option<String>,
}

/// The write, if any, that makes the copy right.
pub(super) fn update(
    namespace: &str,
    present: Option<&Object>,
    content: &Content<'_>,
    force_path_style: Option<bool>,
    notes: &Notes,
) -> Option<Write> {
    let encode = |text: Option<String>| json!(text.map(|text| BASE64_STANDARD.encode(text)));
    let data = content.data(force_path_style).into_iter();
    let data: Map<_, _> = data.map(|(key, text)| (key.to_owned(), encode(text))).collect();
    let metadata = json!({
        "labels": {GUARD.0: GUARD.1, VISIBLE: null},
        "annotations": without_nulls(&json!({KEY_CHANGED: notes.key_changed, EXPOSED_KEY: notes.exposed_key})),
    });
    let body = json!({"metadata": metadata, "type": "Opaque", "data": data});
    let Some(copy) = present else {
        return Some(create(&SECRETS, &Key::new(namespace, COPY), &body, "the namespace's key"));
    };
    let is_stale = data.iter().any(|(key, value)| copy.at("/data")[key] != *value)
        || copy.metadata.labels.get(VISIBLE).is_some();
    is_stale.then(|| patch(&SECRETS, copy, body, "it differs from its source"))
}

pub(super) fn is_guarded(secret: &Object) -> bool {
    secret.metadata.labels.get(GUARD.0) == Some(GUARD.1)
}

pub(super) fn require_guarded(present: Option<&Object>) -> Result<()> {
    if present.is_some_and(|copy| !is_guarded(copy)) {
        return Err(Reason::TargetSecretNotOwned.fail(format!(
            "the Secret {COPY} lacks the label {}={}, so it is left as it is",
            GUARD.0, GUARD.1
        )));
    }
    Ok(())
}

/// Whether a Secret has this source's secret key, under any name.
pub(super) fn holds_key_of(secret: &Object, source: &Source) -> bool {
    let names =
        secret.fields.get("data").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let mut values = names.filter_map(|name| secret.secret_text(name).ok().flatten());
    values.any(|value| value == source.secret_key.expose_secret())
}

/// It tells one key from another. Only those who have held the key ever see it.
pub(super) fn fingerprint(source: &Source) -> String {
    names::hash(source.secret_key.expose_secret())
}
