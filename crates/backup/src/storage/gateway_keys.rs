//! The Secret that holds the tenants' keys to the gateway.

use serde_json::json;
use tenantry_controller::kinds::MANAGED_BY;
use tenantry_controller::{Key, Object, Write};
use tenantry_gateway::keys::{self, KeyError, TenantKey};

use super::platform::Platform;
use crate::api::fields::merged;
use crate::api::kinds::SECRETS;
use crate::api::writes::{create, patch_latest};
use crate::api::{Reason, Result, Stop};

/// Its writes change one entry and name no version, so those for different tenants do not conflict.
pub(crate) struct GatewayKeys {
    name: Key,
    secret: Option<Object>,
}

impl GatewayKeys {
    /// `None` without `--backup-credentials`.
    pub(crate) async fn read(platform: Platform<'_>) -> Result<Option<Self>> {
        let Some(credentials) = &platform.settings.credentials else { return Ok(None) };
        let name = keys::secret(credentials);
        let secret = platform.api.get(&SECRETS, &name.namespace, &name.name).await?;
        Ok(Some(Self { name, secret }))
    }

    pub(crate) fn get(&self, namespace: &str) -> Option<Result<TenantKey, KeyError>> {
        TenantKey::read(self.secret.as_ref()?, namespace)
    }

    /// The key of the namespace with this UID. An entry that is damaged counts as none, and one
    /// that a later release wrote is an error, so that it is not overwritten.
    pub(crate) fn of(&self, namespace: &str, uid: &str) -> Result<Option<TenantKey>> {
        match self.get(namespace) {
            Some(Err(error @ KeyError::UnknownVersion(_))) => Err(unusable(&error)),
            key => Ok(key.and_then(Result::ok).filter(|key| key.namespace_uid == uid)),
        }
    }

    pub(crate) fn save(&self, key: &TenantKey) -> Result<Write> {
        let entry = key.patch().map_err(|error| unusable(&error))?;
        let summary = format!("the gateway key of {}", key.namespace);
        Ok(if self.secret.is_some() {
            patch_latest(&SECRETS, self.name.clone(), entry, &summary)
        } else {
            let labels = json!({"metadata": {"labels": {MANAGED_BY.0: MANAGED_BY.1}}});
            create(&SECRETS, &self.name, &merged(entry, &labels), &summary)
        })
    }

    /// `None` if the namespace has no entry.
    pub(crate) fn remove(&self, namespace: &str) -> Option<Write> {
        let summary = format!("ends the gateway key of {namespace}");
        let removal = TenantKey::removal(namespace);
        self.get(namespace).map(|_| patch_latest(&SECRETS, self.name.clone(), removal, &summary))
    }
}

pub(crate) fn unusable(error: &KeyError) -> Stop {
    match error {
        KeyError::Reserved(reserved) => Reason::ReservedNamespace.fail(reserved.to_string()),
        other => Reason::CredentialsProjectionPending
            .wait(format!("this namespace's key to the backup gateway: {other}")),
    }
}
