//! Gives a job's agent its compression and its keys.

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tenantry_agent::keys::Identity;
use tenantry_controller::Key;
use tenantry_controller::kinds::MANAGED_BY;

use crate::api::class::ClassOptions;
use crate::api::kinds::SECRETS;
use crate::api::writes::create;
use crate::api::{Reason, Record, Result};
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{self, JobInputs};
use crate::storage::encoding::{IDENTITY, ObjectEncoding};

/// `backup` is the Backup that is being restored. It also creates the Secret with the job's key.
pub(super) async fn prepare(
    cx: &Reconciler<'_>,
    job: &JobInputs<'_>,
    backup: Option<&Record>,
) -> Result<ObjectEncoding> {
    let Some(key) = &job.key else { return Ok(ObjectEncoding::default()) };
    let encoding = if let Some(backup) = backup {
        ObjectEncoding::of_backup(cx.platform, backup, key).await?
    } else {
        let options = ClassOptions::of(&job.parameters)?;
        ObjectEncoding::for_backup(cx.platform, job.namespace(), key, &options).await?
    };
    // Otherwise an object would be stored in the clear, or a script be fed an encrypted one.
    let is_encoded = !encoding.metadata.is_empty() || encoding.object_key.is_some();
    if is_encoded && !drivers::runs_agent(&job.strategy) {
        return Err(Reason::InvalidParameter.fail(
            "only the agent compresses and encrypts, and the strategy has no annotation \
             tenantry.io/agent-container",
        ));
    }
    if let Some((name, key)) = &encoding.tenant_key {
        create_secret(cx, Key::new(job.namespace(), &**name), key, &Value::Null).await?;
    }
    if let Some(key) = &encoding.object_key {
        let secret = Key::new(job.namespace(), job.key_secret());
        create_secret(cx, secret, key, &job.parent.owner_references()).await?;
    }
    Ok(encoding)
}

/// Its name follows from its content, so one that exists is left as it is.
async fn create_secret(
    cx: &Reconciler<'_>,
    secret: Key,
    key: &Identity,
    owners: &Value,
) -> Result<()> {
    if cx.api.get(&SECRETS, &secret.namespace, &secret.name).await?.is_some() {
        return Ok(());
    }
    let body = json!({
        "metadata": {"labels": {MANAGED_BY.0: MANAGED_BY.1}, "ownerReferences": owners},
        "immutable": true,
        "stringData": {IDENTITY: format!("{}\n", key.text().expose_secret())},
    });
    cx.write(&create(&SECRETS, &secret, &body, "an encryption key")).await
}
