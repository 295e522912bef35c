//! `tenantry backup hand-over`, `clear` and `rotate-key`: an administrator's say on who may use a prefix.

use anyhow::ensure;
use indicatif::HumanBytes;
use tenantry_backup::Settings;
use tenantry_backup::client::Administrator;
use tenantry_controller::{Context, Key};

use super::output::confirm;
use crate::cluster_args::{ClusterArgs, parse_namespace};
use crate::commands::run::backup::{parse_endpoint, parse_secret};
use crate::outcome::{Outcome, print};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Give a namespace the prefix and the own source of an earlier one of its name
    HandOver {
        #[command(flatten)]
        tenant: Tenant,
        #[command(flatten)]
        store: Store,
    },
    /// Delete the objects that an earlier namespace of this name has left in the bucket
    Clear {
        /// Say what would be deleted, and delete nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first. Only a terminal is asked
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        tenant: Tenant,
        #[command(flatten)]
        store: Store,
    },
    /// End a namespace's key to the gateway, and give it a new one
    RotateKey {
        #[command(flatten)]
        tenant: Tenant,
        #[command(flatten)]
        store: Store,
    },
}

#[derive(clap::Args)]
pub(crate) struct Tenant {
    /// The tenant's namespace
    #[arg(long, short, value_name = "NAME", value_parser = parse_namespace)]
    namespace: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub(crate) struct Store {
    /// The Secret with the platform's key, as the operator is given it
    #[arg(long, env = "TENANTRY_BACKUP_CREDENTIALS", value_name = "NAMESPACE/SECRET", value_parser = parse_secret)]
    backup_credentials: Key,
    /// The store's endpoint, if that Secret names none or this machine cannot reach it
    #[arg(long, env = "TENANTRY_BACKUP_ENDPOINT", value_name = "URL", hide_env_values = true)]
    backup_endpoint: Option<String>,
    /// The bucket's region, if that Secret names none
    #[arg(long, env = "TENANTRY_BACKUP_REGION", value_name = "NAME")]
    backup_region: Option<String>,
    /// A Secret whose ca.crt signed the store's certificate
    #[arg(long = "store-ca-secret", value_name = "NAMESPACE/SECRET", value_parser = parse_secret)]
    ca_secret: Option<Key>,
    /// A bucket that a strategy names, in place of the one in that Secret
    #[arg(long, value_name = "NAME")]
    pub bucket: Option<String>,
}

impl Store {
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings {
            credentials: Some(self.backup_credentials.clone()),
            store_url: parse_endpoint("--backup-endpoint", self.backup_endpoint.as_deref())?,
            store_ca: self.ca_secret.clone(),
            region: self.backup_region.clone(),
            ..Settings::default()
        })
    }
}

pub(super) async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (Args::HandOver { tenant, store }
    | Args::Clear { tenant, store, .. }
    | Args::RotateKey { tenant, store }) = args;
    let settings = store.settings()?;
    let writer = Context::new(tenant.cluster.client().await?, false).writer;
    let (namespace, bucket) = (&*tenant.namespace, store.bucket.as_deref());
    let administrator = Administrator { writer: &writer, settings: &settings, namespace, bucket };
    let result = match args {
        Args::HandOver { .. } => match &administrator.hand_over().await?[..] {
            [] => format!("No earlier namespace {namespace} owns anything."),
            given => format!("{namespace} now has {}.", given.join(" and ")),
        },
        Args::Clear { dry_run, yes, .. } => clear(&administrator, *dry_run, *yes).await?,
        Args::RotateKey { .. } => {
            administrator.rotate_key().await?;
            format!("{namespace} has a new key, which the operator copies to it.")
        }
    };
    print(result + "\n").map(|()| Outcome::Fine)
}

async fn clear(
    administrator: &Administrator<'_>,
    is_dry_run: bool,
    is_confirmed: bool,
) -> anyhow::Result<String> {
    let leftovers = administrator.leftovers().await?;
    let bytes = HumanBytes(leftovers.objects.iter().map(|(_, size)| size).sum());
    let source =
        leftovers.source.as_ref().map(|name| format!(", and the label of its source {name}"));
    let what = format!(
        "{} objects ({bytes}) of the earlier namespace {}{}",
        leftovers.objects.len(),
        administrator.namespace,
        source.unwrap_or_default()
    );
    if is_dry_run {
        return Ok(format!("Would delete {what}."));
    }
    ensure!(is_confirmed || confirm(&format!("Delete {what}?"))?, "nothing was deleted");
    administrator.clear(&leftovers).await?;
    Ok(format!("Deleted {what}."))
}
