//! An administrator's Secret with a bucket's key: flat keys, or COSI's `BucketInfo`.

use secrecy::SecretString;
use serde_json::Value;
use tenantry_controller::Object;
use tenantry_net::BaseUrl;

/// The key under which a Secret holds a CA's certificate.
pub const CA_KEY: &str = "ca.crt";

#[derive(Clone, Debug)]
pub struct Source {
    pub access_key: SecretString,
    pub secret_key: SecretString,
    pub endpoint: Option<BaseUrl>,
    /// PEM.
    pub ca: Option<String>,
    pub bucket: Option<String>,
    pub region: Option<String>,
}

/// No variant quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("it has no {0} of one line, nor one in BucketInfo")]
    NoKey(&'static str),
    #[error("its endpoint is no URL")]
    Endpoint,
    #[error("its {0} is not UTF-8 text")]
    NotText(&'static str),
}

impl Source {
    pub fn read(secret: &Object) -> Result<Self, SourceError> {
        let text = |name| secret.secret_text(name).map_err(|_| SourceError::NotText(name));
        // Broken JSON does no harm while the flat keys are there.
        let cosi = text("BucketInfo").ok().flatten();
        let cosi: Value =
            cosi.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let field = |flat, nested| {
            let nested = cosi.pointer(nested).and_then(Value::as_str);
            Ok(text(flat)?.or(nested.filter(|value| !value.is_empty()).map(str::to_owned)))
        };
        let key = |flat, nested| {
            let key = field(flat, nested)?.filter(|key| !key.contains(char::is_control));
            key.map(SecretString::from).ok_or(SourceError::NoKey(flat))
        };
        let endpoint = field("endpoint", "/spec/secretS3/endpoint")?.map(|endpoint| {
            let scheme = if endpoint.contains("://") { "" } else { "https://" };
            BaseUrl::parse(&format!("{scheme}{endpoint}")).map_err(|_| SourceError::Endpoint)
        });
        Ok(Self {
            access_key: key("accessKey", "/spec/secretS3/accessKeyID")?,
            secret_key: key("secretKey", "/spec/secretS3/accessSecretKey")?,
            endpoint: endpoint.transpose()?.map(|(url, _)| url),
            ca: text(CA_KEY)?,
            bucket: field("bucketName", "/spec/bucketName")?,
            region: field("region", "/spec/secretS3/region")?,
        })
    }
}
