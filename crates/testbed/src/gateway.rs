//! The real gateway, with tenants' keys written as the operator writes them.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Api, Authority, Operator, SeaweedFs, objects, sandbox};

pub struct Gateway {
    pub operator: Operator,
    pub authority: Authority,
    pub tls_url: String,
    /// Plain HTTP.
    pub url: String,
}

/// The platform's Secret and the tenants' keys, in a namespace of their own.
pub struct GatewaySecrets {
    api: Api,
    namespace: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct S3Key {
    pub access_key: String,
    pub secret_key: String,
}

impl S3Key {
    /// The one that the stores take.
    pub fn of_platform() -> Self {
        Self { access_key: SeaweedFs::ACCESS_KEY.into(), secret_key: SeaweedFs::SECRET_KEY.into() }
    }

    /// The one that the operator has given to a namespace.
    pub fn in_namespace(api: &Api, namespace: &str) -> anyhow::Result<Self> {
        let read = |key| api.secret_value(&format!("{namespace}/cozy-backups-creds"), key);
        Ok(Self { access_key: read("accessKey")?, secret_key: read("secretKey")? })
    }
}

impl GatewaySecrets {
    /// The name that the gateway's role allows.
    pub const PLATFORM: &str = "bucket-cozy-backups-system-credentials";
    pub const BUCKET: &str = "backups";
    const KEYS: &str = "tenantry-gateway-keys";

    pub fn create(api: &Api, namespace: &str, store_url: &str) -> anyhow::Result<Self> {
        api.apply(&objects::new("v1", "Namespace", namespace))?;
        for name in [Self::PLATFORM, Self::KEYS] {
            api.create(&objects::new("v1", "Secret", &format!("{namespace}/{name}")))?;
        }
        let secrets = Self { api: api.clone(), namespace: namespace.to_owned() };
        secrets.set_platform(&json!({
            "accessKey": SeaweedFs::ACCESS_KEY,
            "secretKey": SeaweedFs::SECRET_KEY,
            "endpoint": store_url,
            "bucketName": Self::BUCKET,
        }))?;
        Ok(secrets)
    }

    /// For `--backup-credentials`.
    pub fn credentials(&self) -> String {
        format!("{}/{}", self.namespace, Self::PLATFORM)
    }

    pub fn set_platform(&self, values: &Value) -> anyhow::Result<()> {
        self.patch(Self::PLATFORM, &json!({"stringData": values}))
    }

    /// Makes the namespace if need be, and gives it a new key to its own folders.
    pub fn add_tenant(&self, tenant: &str) -> anyhow::Result<S3Key> {
        self.add_key(tenant, &json!({"ownsPrefixes": true}))
    }

    pub fn add_key(&self, holder: &str, access: &Value) -> anyhow::Result<S3Key> {
        let uid =
            self.api.apply(&objects::new("v1", "Namespace", holder))?["metadata"]["uid"].take();
        let before = self.api.get("Secret", &format!("{}/{}", self.namespace, Self::KEYS))?;
        let serial = crate::json::text(&before["metadata"]["resourceVersion"]);
        let key =
            S3Key { access_key: format!("KEY{serial}"), secret_key: format!("secret{serial}") };
        let entry = json!({
            "version": 1, "namespaceUid": uid, "accessKey": key.access_key, "secretKey": key.secret_key,
        });
        let entry = objects::merged(entry, access).to_string();
        self.patch(Self::KEYS, &json!({"stringData": {holder: entry}})).map(|()| key)
    }

    pub fn remove_key(&self, holder: &str) -> anyhow::Result<()> {
        self.patch(Self::KEYS, &json!({"data": {holder: null}}))
    }

    fn patch(&self, secret: &str, patch: &Value) -> anyhow::Result<()> {
        self.api.patch("Secret", &format!("{}/{secret}", self.namespace), patch).map(drop)
    }
}

impl Gateway {
    pub fn start(
        binary: &Path,
        kubeconfig: &Path,
        credentials: &str,
        further_arguments: &[&str],
    ) -> anyhow::Result<Self> {
        let mut gateway = Self::spawn(binary, kubeconfig, credentials, further_arguments)?;
        gateway.operator.until_ready().map(|()| gateway)
    }

    /// Like [`Self::start`], without waiting until it is ready.
    pub fn spawn(
        binary: &Path,
        kubeconfig: &Path,
        credentials: &str,
        further_arguments: &[&str],
    ) -> anyhow::Result<Self> {
        let (authority, tls_port, port) =
            (Authority::new(&[])?, sandbox::port()?, sandbox::port()?);
        let file = |flag: &str, path: &Path| format!("--gateway-tls-{flag}={}", path.display());
        let arguments = [
            "--enable=gateway",
            &format!("--backup-credentials={credentials}"),
            &format!("--gateway-bind-address=127.0.0.1:{tls_port}"),
            &format!("--gateway-plain-bind-address=127.0.0.1:{port}"),
            &file("cert", &authority.certificate),
            &file("key", &authority.key),
        ];
        Ok(Self {
            operator: Operator::spawn(
                binary,
                kubeconfig,
                &[&arguments, further_arguments].concat(),
                &[],
            )?,
            authority,
            tls_url: format!("https://127.0.0.1:{tls_port}"),
            url: format!("http://127.0.0.1:{port}"),
        })
    }
}
