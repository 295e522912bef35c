//! `tenantry grafana-token`: one cycle, for a CronJob.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use secrecy::{ExposeSecret, SecretString};
use tenantry_controller::{Context, duration};
use tenantry_grafana::{
    Connection, Role, Rotation, SecretKey, TokenConfig, admin_login, parse_url,
};

use crate::cluster_args::{self, ClusterArgs};
use crate::logging::LogArgs;
use crate::outcome::{Outcome, print};

#[derive(clap::Args)]
#[command(
    after_help = "The admin login comes from GRAFANA_ADMIN_USER and GRAFANA_ADMIN_PASSWORD, \
    or from files.\nExits 0 if the stored token works, 1 if that is not known, and 2 if it could \
    not run."
)]
pub(crate) struct Args {
    /// Grafana's root URL, with its sub-path if it has one
    // Checked after parsing, because clap quotes a value that it refuses.
    #[arg(long, value_name = "URL")]
    url: SecretString,

    /// The service account's exact name; it is created if it does not exist
    #[arg(long, value_name = "NAME")]
    account: String,

    /// The role that the account is held to: None, Viewer, Editor or Admin
    #[arg(long, default_value = "Viewer")]
    role: Role,

    /// The Secret that holds the token; it is created if it does not exist
    #[arg(long, value_name = "NAMESPACE/NAME")]
    secret: String,

    /// The key in that Secret; its other keys are left alone
    #[arg(long, default_value = "token")]
    key: String,

    /// The id of the organisation
    #[arg(long, value_name = "ID", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    org_id: u32,

    /// A file with the admin's user name, in place of GRAFANA_ADMIN_USER
    #[arg(long, env = "GRAFANA_ADMIN_USER_FILE", value_name = "FILE")]
    admin_user_file: Option<PathBuf>,

    /// A file with the admin's password, in place of GRAFANA_ADMIN_PASSWORD
    #[arg(long, env = "GRAFANA_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    admin_password_file: Option<PathBuf>,

    /// A PEM file with the only CAs to trust for Grafana
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// How long one request to Grafana may take
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = duration::parse_positive)]
    timeout: Duration,

    /// Say what would change, and change nothing; exits 1 if anything would
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten, next_help_heading = "Rotation")]
    rotation: RotationArgs,
}

#[derive(clap::Args)]
struct RotationArgs {
    /// How long a new token lives [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_positive)]
    token_lifetime: Option<Duration>,

    /// How long before its expiry a token is replaced [default: a third of its life]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_positive)]
    renew_before: Option<Duration>,

    /// The age at which a token is replaced; 0 replaces it now [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    rotate_after: Option<Duration>,

    /// How long a replaced token goes on working; the first run after that revokes it
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse)]
    overlap: Duration,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.log.install();
    let (config, connection) = (args.config()?, args.connection()?);
    let report = cluster_args::block_on(async {
        let context = Context::new(args.cluster.client().await?, args.dry_run);
        Ok(tenantry_grafana::cycle(&context, &connection, &config).await)
    })?;

    for change in &report.changes {
        print(format!("{change}\n"))?;
    }
    if let Some(failure) = report.failure() {
        let verdict = if failure.cause.is_unknown() { "unknown" } else { "failed" };
        print(format!("{verdict}: {failure}\n"))?;
        return Ok(Outcome::Failed);
    }
    if args.dry_run && !report.changes.is_empty() {
        return Ok(Outcome::Failed);
    }
    let TokenConfig { account, secret, .. } = &config;
    let unchanged = if report.changes.is_empty() { "; nothing was changed" } else { "" };
    print(format!("ok: {secret} holds a working token of {account}{unchanged}\n"))?;
    Ok(Outcome::Fine)
}

impl Args {
    fn config(&self) -> anyhow::Result<TokenConfig> {
        let (namespace, name) =
            self.secret.split_once('/').context("--secret: expected NAMESPACE/NAME")?;
        let RotationArgs { token_lifetime, renew_before, rotate_after, overlap } = self.rotation;
        let config = TokenConfig {
            account: self.account.clone(),
            role: self.role,
            secret: SecretKey::new(namespace, name, &self.key).map_err(anyhow::Error::msg)?,
            rotation: Rotation { lifetime: token_lifetime, renew_before, rotate_after, overlap },
        };
        config.checked().map_err(anyhow::Error::msg)
    }

    fn connection(&self) -> anyhow::Result<Connection> {
        let url = parse_url(self.url.expose_secret()).map_err(|error| anyhow!("--url: {error}"))?;
        let user = login_part(self.admin_user_file.as_deref(), "user")?;
        let password = login_part(self.admin_password_file.as_deref(), "password")?;
        let login = admin_login(user.expose_secret(), password.expose_secret())
            .map_err(anyhow::Error::msg)?;
        let ca = self.ca_file.as_deref().map(tenantry_net::read_ca).transpose()?;
        Ok(Connection::new(url, self.org_id, login, ca, self.timeout)?)
    }
}

/// The admin's `user` or `password`, from its file if one is given, else from the environment.
fn login_part(file: Option<&Path>, part: &str) -> anyhow::Result<SecretString> {
    if let Some(path) = file {
        let context = || format!("cannot use --admin-{part}-file {}", path.display());
        return Ok(tenantry_text::read_value(path).with_context(context)?.into());
    }
    let variable = format!("GRAFANA_ADMIN_{}", part.to_uppercase());
    let value = std::env::var_os(&variable)
        .with_context(|| format!("no admin {part}: set {variable}, or give --admin-{part}-file"))?;
    Ok(tenantry_text::decode_value(value.as_encoded_bytes()).context(variable)?.into())
}
