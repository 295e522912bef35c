//! A tenant's own source. Its label has a namespace's name, which a later namespace can have too, so
//! a ConfigMap beside it records which namespace it was first seen with.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::kinds::{CONFIG_MAPS, MANAGED_BY, NAMESPACES};
use tenantry_controller::{Key, Object, Write, names};
use tenantry_gateway::source::Source;

use super::owner;
use super::platform::Platform;
use crate::api::fields::Fields;
use crate::api::kinds::SECRETS;
use crate::api::writes::{create, patch_latest};
use crate::api::{Reason, Result};

/// A Secret beside the platform's with this label is the source for the namespace that it names.
pub(crate) const LABEL: &str = "tenantry.io/backup-credentials-for";
/// It has one entry for each namespace's name.
const BINDINGS: &str = "tenantry-backup-sources";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    version: u32,
    namespace_uid: String,
    secret_uid: String,
    /// A hash of the endpoint and the bucket, which still tells the source if its Secret is replaced.
    bucket: String,
}

pub(crate) struct OwnSource {
    pub secret: Object,
    namespace: String,
    /// With the namespace that exists now, if there is one.
    current: Option<Binding>,
    recorded: Option<Binding>,
    has_config_map: bool,
}

impl OwnSource {
    pub(crate) async fn find(platform: Platform<'_>, namespace: &str) -> Result<Option<Self>> {
        let Platform { api, settings, .. } = platform;
        let Some(shared) = &settings.credentials else { return Ok(None) };
        let malformed = |message: &str| Reason::SourceSecretMalformed.fail(message);
        let selector = format!("{LABEL}={namespace}");
        let mut secrets = api.list(&SECRETS, &shared.namespace, &selector).await?;
        let Some(secret) = secrets.pop() else { return Ok(None) };
        if !secrets.is_empty() {
            return Err(malformed("the backup credentials for this namespace exist twice"));
        }

        let bindings = api.get(&CONFIG_MAPS, &shared.namespace, BINDINGS).await?;
        let entry = bindings.as_ref().and_then(|map| map.at("/data")[namespace].as_str());
        let recorded = entry.map(|entry| {
            let binding = serde_json::from_str::<Binding>(entry).ok();
            binding.filter(|binding| binding.version == FORMAT_VERSION).ok_or_else(|| {
                malformed(&format!(
                    "this namespace's entry in the ConfigMap {BINDINGS} is unreadable"
                ))
            })
        });
        let place = Source::read(&secret).ok().map(|source| (source.endpoint, source.bucket));
        let (endpoint, bucket) = place.unwrap_or_default();
        let bucket = json!([endpoint.map(|url| url.to_string()), bucket]).to_string();
        let current = api.get(&NAMESPACES, "", namespace).await?.map(|live| Binding {
            version: FORMAT_VERSION,
            namespace_uid: live.metadata.uid.to_string(),
            secret_uid: secret.metadata.uid.to_string(),
            bucket: names::hash(&bucket),
        });
        Ok(Some(Self {
            secret,
            namespace: namespace.to_owned(),
            current,
            recorded: recorded.transpose()?,
            has_config_map: bindings.is_some(),
        }))
    }

    /// Whether it was given to an earlier namespace of this name.
    pub(crate) fn is_earlier_tenants(&self) -> bool {
        self.recorded.as_ref().zip(self.current.as_ref()).is_some_and(|(recorded, current)| {
            recorded.namespace_uid != current.namespace_uid
                && (recorded.secret_uid == current.secret_uid || recorded.bucket == current.bucket)
        })
    }

    pub(crate) fn require_current(&self) -> Result<()> {
        if self.is_earlier_tenants() {
            return Err(owner::earlier_tenants("its own source of credentials", &self.namespace));
        }
        Ok(())
    }

    /// The write, if any, that records it as the source of the namespace that exists now.
    pub(crate) fn bind(&self) -> Option<Write> {
        let binding = self.current.as_ref().filter(|_| self.current != self.recorded)?;
        let key = Key::new(self.secret.metadata.namespace.clone(), BINDINGS);
        let body = json!({
            "metadata": {"labels": {MANAGED_BY.0: MANAGED_BY.1}},
            "data": {&self.namespace: json!(binding).to_string()},
        });
        let summary = format!("records whose source {} is", self.secret.metadata.name);
        Some(if self.has_config_map {
            patch_latest(&CONFIG_MAPS, key, body, &summary)
        } else {
            create(&CONFIG_MAPS, &key, &body, &summary)
        })
    }
}
