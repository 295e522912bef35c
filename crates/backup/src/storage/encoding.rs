//! How the agent compresses and encrypts an object, and the keys for that.
//!
//! The administrator makes one key, the platform's. The others are derived from it, so a new
//! cluster needs only that one. An object is encrypted to three keys:
//!
//! | Key | Opens | Is given to |
//! |---|---|---|
//! | The platform's | every object | nobody |
//! | The tenant's | the objects of that namespace | the namespace, for opening them by hand |
//! | The object's own | that object | the Job that restores or drills it |

use tenantry_agent::keys::{Identity, Recipient};
use tenantry_agent::{Compression, variables};
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::names;

use super::platform::Platform;
use crate::api::class::ClassOptions;
use crate::api::keys::ObjectKey;
use crate::api::kinds::SECRETS;
use crate::api::{Reason, Record, Result};

/// The Secret with the platform's key, beside that of `--backup-credentials`.
const PLATFORM_SECRET: &str = "tenantry-backup-encryption";
/// The entry that holds the key, in that Secret and in those that tenantry makes.
pub(crate) const IDENTITY: &str = "identity";
/// In `driverMetadata`.
pub(crate) const COMPRESSION: &str = "tenantry.io/compression";
const RECIPIENT: &str = "tenantry.io/encryption-recipient";

#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectEncoding {
    /// For the agent. None of them is secret.
    pub variables: Vec<(&'static str, String)>,
    /// For the Backup's `driverMetadata`.
    pub metadata: Vec<(&'static str, String)>,
    /// In a backup, the keys that the object is encrypted to.
    pub recipients: Vec<Recipient>,
    /// In a backup, the tenant's key and a name for its Secret.
    pub tenant_key: Option<(String, Identity)>,
    /// In a restore or a drill, the key that opens the object.
    pub object_key: Option<Identity>,
}

impl ObjectEncoding {
    /// For the object that a backup is about to write.
    pub(crate) async fn for_backup(
        platform: Platform<'_>,
        namespace: &str,
        key: &ObjectKey,
        options: &ClassOptions,
    ) -> Result<Self> {
        let mut encoding = Self::compressed(options.compression);
        encoding
            .variables
            .extend(options.part_size.map(|size| (variables::PART_MIB, size.to_string())));
        if !options.encrypts {
            return Ok(encoding);
        }
        let platform_key = platform_keys(platform).await?.swap_remove(0);
        let tenant = platform.api.get(&NAMESPACES, "", namespace).await?;
        let tenant =
            tenant.ok_or_else(|| Reason::ApiError.wait("the job's namespace is not found"))?;
        // The UID tells a tenant from an earlier one of its name.
        let tenant_key =
            platform_key.derive(&format!("tenant {namespace} {}", tenant.metadata.uid));
        let keys = [&platform_key, &tenant_key, &object_key(&platform_key, key)];
        encoding.recipients = keys.map(Identity::recipient).into();
        let recipients = keys.map(|key| key.recipient().to_string());

        let secret = format!("tenantry-backup-key-{:.8}", names::hash(&recipients[1]));
        encoding.tenant_key = Some((secret, tenant_key));
        encoding.variables.push((variables::AGE_RECIPIENTS, recipients.join(",")));
        encoding.metadata.push((RECIPIENT, platform_key.recipient().to_string()));
        Ok(encoding)
    }

    /// For reading a Backup's object. `key` must be one that the Backup may point at.
    pub(crate) async fn of_backup(
        platform: Platform<'_>,
        backup: &Record,
        key: &ObjectKey,
    ) -> Result<Self> {
        let invalid = |entry| {
            Reason::BackupNotReady.fail(format!(
                "the Backup's {entry} is not one that this version of tenantry knows"
            ))
        };
        let compression = backup.metadata(COMPRESSION).map(str::parse).transpose();
        let mut encoding =
            Self::compressed(compression.map_err(|_| invalid(COMPRESSION))?.unwrap_or_default());
        let Some(recipient) = backup.metadata(RECIPIENT) else { return Ok(encoding) };
        let recipient: Recipient = recipient.parse().map_err(|_| invalid(RECIPIENT))?;
        let keys = platform_keys(platform).await?;
        let platform_key = keys.iter().find(|key| key.recipient() == recipient).ok_or_else(|| {
            Reason::EncryptionKeyMissing.fail(format!(
                "the Backup is encrypted for {recipient}; an administrator must add that key to the Secret {PLATFORM_SECRET}"
            ))
        })?;
        encoding.object_key = Some(object_key(platform_key, key));
        Ok(encoding)
    }

    fn compressed(compression: Compression) -> Self {
        let mut encoding = Self::default();
        if compression != Compression::None {
            encoding.variables.push((variables::COMPRESSION, compression.to_string()));
            encoding.metadata.push((COMPRESSION, compression.to_string()));
        }
        encoding
    }
}

fn object_key(platform_key: &Identity, key: &ObjectKey) -> Identity {
    platform_key.derive(&format!("object {}", key.as_str()))
}

/// There is at least one. The first encrypts new objects, and the others open older ones.
async fn platform_keys(platform: Platform<'_>) -> Result<Vec<Identity>> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Reason::EncryptionKeyMissing
            .fail(format!("the platform's Secret {PLATFORM_SECRET} cannot be used: {cause}"))
    };
    let credentials = platform.settings.credentials.as_ref();
    let beside = &credentials
        .ok_or_else(|| unusable(&"the operator has no --backup-credentials"))?
        .namespace;
    let secret = platform.api.get(&SECRETS, beside, PLATFORM_SECRET).await?.ok_or_else(|| {
        unusable(&"an administrator must create it beside that of --backup-credentials, with a key from age-keygen as `identity`")
    })?;
    let text = secret.secret_text(IDENTITY).map_err(|cause| unusable(&cause))?;
    let text = text.ok_or_else(|| unusable(&"it has no entry `identity`"))?;
    Identity::parse_all(&text).map_err(|cause| unusable(&cause))
}
