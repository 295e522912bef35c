//! The source: the administrator's Secret with the bucket's key.

use secrecy::SecretString;
use serde_json::Value;
use tenantry_controller::Object;
use tenantry_net::BaseUrl;

use super::endpoint;
use super::platform::Platform;
use crate::api::fields::Fields;
use crate::api::kinds::SECRETS;
use crate::api::{Reason, Result, Stop};
use crate::settings::Settings;

/// The Secret in a tenant's namespace that uploaders read, and its keys.
pub(crate) const COPY: &str = "cozy-backups-creds";
pub(crate) const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
pub(crate) const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub(crate) const CA: &str = "ca.crt";
/// A Secret beside the source with this label replaces the source for the namespace that it names.
pub(crate) const OWN_SOURCE: &str = "tenantry.io/backup-credentials-for";

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub access_key: SecretString,
    pub secret_key: SecretString,
    pub endpoint: Option<BaseUrl>,
    pub ca: Option<String>,
    pub bucket: Option<String>,
    pub region: Option<String>,
    /// It is this tenant's alone, so its bucket overrides the strategy's.
    pub is_own: bool,
}

impl Source {
    /// `None` without `--backup-credentials`.
    pub(crate) async fn read(platform: Platform<'_>, namespace: &str) -> Result<Option<Self>> {
        let Platform { api, settings, .. } = platform;
        let Some(shared) = &settings.credentials else { return Ok(None) };
        let own =
            api.list(&SECRETS, &shared.namespace, &format!("{OWN_SOURCE}={namespace}")).await?;
        match own.as_slice() {
            [] => {
                let secret = api.get(&SECRETS, &shared.namespace, &shared.name).await?;
                let secret = secret.ok_or_else(|| {
                    Reason::CredentialsProjectionPending
                        .wait("the platform's backup credentials do not exist")
                })?;
                Self::parse(&secret, settings, false).map(Some)
            }
            [secret] => Self::parse(secret, settings, true).map(Some),
            _ => Err(malformed("for this namespace exist twice")),
        }
    }

    fn parse(secret: &Object, settings: &Settings, is_own: bool) -> Result<Self> {
        let text = |key: &str| {
            let text = secret.secret_text(key);
            text.map_err(|error| malformed(&format!("have a {key} that cannot be read: {error}")))
        };
        let cosi = text("BucketInfo")?.and_then(|json| serde_json::from_str(&json).ok());
        let cosi: Value = cosi.unwrap_or_default();
        let field = |flat: &str, nested: &str| -> Result<Option<String>> {
            Ok(text(flat)?.or_else(|| cosi.text(nested).map(str::to_owned)))
        };
        let key = |flat: &str, nested: &str| {
            let key = field(flat, nested)?.filter(|key| !key.contains(char::is_control));
            key.ok_or_else(|| {
                malformed(&format!("have no {flat} of one line, nor one in BucketInfo"))
            })
        };
        let url = field("endpoint", "/spec/secretS3/endpoint")?.map(|text| {
            endpoint::url(&text, true).ok_or_else(|| malformed("have an endpoint that is no URL"))
        });
        Ok(Self {
            access_key: key("accessKey", "/spec/secretS3/accessKeyID")?.into(),
            secret_key: key("secretKey", "/spec/secretS3/accessSecretKey")?.into(),
            endpoint: url.transpose()?.or_else(|| settings.endpoint.clone()),
            ca: text(CA)?,
            bucket: field("bucketName", "/spec/bucketName")?,
            region: field("region", "/spec/secretS3/region")?.or_else(|| settings.region.clone()),
            is_own,
        })
    }
}

fn malformed(fault: &str) -> Stop {
    Reason::SourceSecretMalformed.fail(format!("the platform's backup credentials {fault}"))
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;
    use crate::samples::object;

    #[test]
    fn a_key_reads_the_same_however_its_file_was_saved() {
        let parse = |bytes: &[u8]| {
            let key = BASE64_STANDARD.encode(bytes);
            let secret = object(&json!({"data": {"accessKey": key, "secretKey": key}}));
            Source::parse(&secret, &Settings::default(), false)
        };
        for saved in [&b"ab"[..], b"\xef\xbb\xbfab\r\n", b"\xff\xfea\0b\0\r\0\n\0"] {
            assert_eq!(parse(saved).unwrap().secret_key.expose_secret(), "ab");
        }
        let cause = parse(b"a\xff").unwrap_err().into_cause();
        assert!(cause.message.contains("accessKey that cannot be read"), "{cause:?}");
    }
}
