use tenantry_backup::Settings;
use tenantry_controller::Key;
use tenantry_net::BaseUrl;

use crate::cluster_args::parse_namespace;

#[derive(clap::Args)]
pub(super) struct BackupArgs {
    /// The Secret with the platform's key to the bucket, which no tenant gets
    #[arg(long, env = "TENANTRY_BACKUP_CREDENTIALS", value_name = "NAMESPACE/SECRET", value_parser = parse_secret)]
    pub(super) backup_credentials: Option<Key>,

    /// The SharedService that chooses each tenant's endpoint. It needs the part `paths`
    #[arg(long, env = "TENANTRY_BACKUP_SERVICE", value_name = "NAME", value_parser = parse_namespace)]
    backup_service: Option<String>,

    /// How tenants reach the gateway, unless --backup-service chooses
    #[arg(long, env = "TENANTRY_GATEWAY_URL", value_name = "URL", hide_env_values = true)]
    gateway_url: Option<String>,

    /// A Secret whose ca.crt signed the certificate at --gateway-url
    #[arg(long, env = "TENANTRY_GATEWAY_CA_SECRET", value_name = "NAMESPACE/SECRET", value_parser = parse_secret, requires = "gateway_url")]
    gateway_ca_secret: Option<Key>,

    /// A second way to the gateway, for uploaders that take no private CA
    #[arg(long, env = "TENANTRY_GATEWAY_PUBLIC_URL", value_name = "URL", hide_env_values = true)]
    gateway_public_url: Option<String>,

    /// The bucket's endpoint, if that Secret names none
    #[arg(long, env = "TENANTRY_BACKUP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    pub(super) backup_endpoint: Option<String>,

    /// The bucket's region, if that Secret names none
    #[arg(long, env = "TENANTRY_BACKUP_REGION", value_name = "NAME")]
    pub(super) backup_region: Option<String>,

    /// What the copies say under forcePathStyle [default: nothing]
    #[arg(long, env = "TENANTRY_BACKUP_FORCE_PATH_STYLE", value_name = "BOOL")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    backup_force_path_style: Option<bool>,

    /// Namespaces that get the platform's own key, such as Velero's, separated by commas
    #[arg(long, env = "TENANTRY_BACKUP_SYSTEM_NAMESPACES", value_name = "NAMES")]
    #[arg(value_delimiter = ',', value_parser = parse_namespace)]
    backup_system_namespaces: Vec<String>,

    /// How many backups, restores and drills work at once, in all
    #[arg(long, env = "TENANTRY_BACKUP_CONCURRENCY", value_name = "N", default_value = "20")]
    backup_concurrency: std::num::NonZeroUsize,
}

impl BackupArgs {
    pub(super) fn settings(
        &self,
        agent_image: Option<&str>,
        runs_paths: bool,
    ) -> anyhow::Result<Settings> {
        anyhow::ensure!(
            runs_paths || self.backup_service.is_none(),
            "--backup-service needs the part that works out the paths: --enable paths,backup"
        );
        Ok(Settings {
            credentials: self.backup_credentials.clone(),
            service: self.backup_service.clone(),
            region: self.backup_region.clone().filter(|region| !region.is_empty()),
            endpoint: parse_endpoint("--backup-endpoint", self.backup_endpoint.as_deref())?,
            gateway_url: parse_endpoint("--gateway-url", self.gateway_url.as_deref())?,
            gateway_ca: self.gateway_ca_secret.clone(),
            gateway_public_url: parse_endpoint(
                "--gateway-public-url",
                self.gateway_public_url.as_deref(),
            )?,
            force_path_style: self.backup_force_path_style,
            system_namespaces: self.backup_system_namespaces.clone(),
            agent_image: agent_image.map(str::to_owned),
            concurrency: self.backup_concurrency.get(),
            ..Settings::default()
        })
    }
}

/// Not a value parser, because clap would quote a URL that holds a key.
pub(crate) fn parse_endpoint(flag: &str, text: Option<&str>) -> anyhow::Result<Option<BaseUrl>> {
    match text.map(BaseUrl::parse) {
        Some(Ok((url, None))) => Ok(Some(url)),
        Some(Ok(_)) => anyhow::bail!("{flag}: the key belongs in --backup-credentials"),
        Some(Err(cause)) => anyhow::bail!("{flag}: {cause}"),
        None => Ok(None),
    }
}

pub(crate) fn parse_secret(text: &str) -> Result<Key, &'static str> {
    Key::parse(text)
        .filter(|key| key.scope().is_some())
        .ok_or("expected NAMESPACE/NAME, in lower case")
}
