//! A GrafanaToken, reduced and checked.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::{Key, Object, Reduce, Subject, duration};
use tenantry_net::BaseUrl;

use crate::api::{GRAFANA_TOKENS, Spec, Status};
use crate::{Cause, Failure, Rotation, SecretKey, TokenConfig, parse_url};

pub(super) const DEFAULT_INTERVAL: Duration = Duration::from_mins(5);
pub(super) const MIN_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_OVERLAP: Duration = Duration::from_hours(1);

#[derive(Clone, Debug)]
pub(super) struct CachedToken {
    pub key: Key,
    pub uid: Arc<str>,
    pub generation: Option<i64>,
    pub created: Option<Timestamp>,
    pub settings: Result<Settings, String>,
    pub status: Status,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub url: BaseUrl,
    pub org_id: u32,
    pub config: TokenConfig,
    pub admin_user: SecretKey,
    pub admin_password: SecretKey,
    pub ca: Option<SecretKey>,
    pub interval: Duration,
    pub timeout: Duration,
}

impl CachedToken {
    pub(super) fn subject(&self) -> Subject {
        Subject { resource: &GRAFANA_TOKENS, key: self.key.clone(), uid: self.uid.clone() }
    }

    pub(super) fn is_same_spec(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation == other.generation
    }

    pub(super) fn url(&self) -> Option<&BaseUrl> {
        self.settings.as_ref().ok().map(|settings| &settings.url)
    }

    /// Two objects that disagree would undo each other's work for ever, so the older wins.
    pub(super) fn conflict_with(&self, other: &Self) -> Option<Failure> {
        let (own, others) = (self.settings.as_ref().ok()?, other.settings.as_ref().ok()?);
        let is_same_account = (&own.url, own.org_id, &own.config.account)
            == (&others.url, others.org_id, &others.config.account);
        let (cause, claim) = if (self.created, &self.key) <= (other.created, &other.key) {
            return None;
        } else if own.config.secret == others.config.secret {
            (Cause::SecretClaimed, "writes the same key of the same Secret")
        } else if is_same_account && own.config.role != others.config.role {
            (Cause::AccountClaimed, "holds the same account to another role")
        } else {
            return None;
        };
        Some(cause.because(format!("the older GrafanaToken {} {claim}", other.key)))
    }
}

impl Reduce for CachedToken {
    fn reduce(object: Object) -> Self {
        let spec = object.decode("spec").map_err(|error| error.to_string());
        Self {
            key: object.metadata.key(),
            uid: object.metadata.uid.clone(),
            generation: object.metadata.generation,
            created: object.metadata.creation_timestamp,
            settings: spec.and_then(|spec| settings(&spec)),
            // One that does not decode is simply written anew.
            status: object.decode("status").unwrap_or_default(),
        }
    }
}

fn settings(spec: &Spec) -> Result<Settings, String> {
    let period = |field: &str, text: &Option<String>| {
        text.as_deref().map(duration::parse_positive).transpose().map_err(in_field(field))
    };
    let overlap = spec.overlap.as_deref().map(duration::parse).transpose();
    let rotation = Rotation {
        lifetime: period("tokenLifetime", &spec.token_lifetime)?,
        renew_before: period("renewBefore", &spec.renew_before)?,
        rotate_after: period("rotateAfter", &spec.rotate_after)?,
        overlap: overlap.map_err(in_field("overlap"))?.unwrap_or(DEFAULT_OVERLAP),
    };

    let (target, admin) = (&spec.secret_ref, &spec.admin_secret_ref);
    let key = target.key.as_deref().unwrap_or("token");
    let secret =
        SecretKey::new(&target.namespace, &target.name, key).map_err(in_field("secretRef"))?;
    let admin_key = |key: Option<&str>, default| {
        SecretKey::new(&admin.namespace, &admin.name, key.unwrap_or(default))
            .map_err(in_field("adminSecretRef"))
    };
    let ca = (spec.ca_secret_ref.as_ref())
        .map(|ca| SecretKey::new(&ca.namespace, &ca.name, ca.key.as_deref().unwrap_or("ca.crt")));

    let settings = Settings {
        url: parse_url(&spec.url).map_err(in_field("url"))?,
        org_id: (u32::try_from(spec.org_id.unwrap_or(1)).ok().filter(|&id| id > 0))
            .ok_or("spec.orgId: it must be at least 1")?,
        config: TokenConfig { account: spec.account.clone(), role: spec.role, secret, rotation }
            .checked()?,
        admin_user: admin_key(admin.user_key.as_deref(), "admin-user")?,
        admin_password: admin_key(admin.password_key.as_deref(), "admin-password")?,
        ca: ca.transpose().map_err(in_field("caSecretRef"))?,
        interval: period("interval", &spec.interval)?.unwrap_or(DEFAULT_INTERVAL),
        timeout: period("timeout", &spec.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
    };
    let read = [Some(&settings.admin_user), Some(&settings.admin_password), settings.ca.as_ref()];
    if settings.interval < MIN_INTERVAL {
        Err("spec.interval: it must be at least 1s".to_owned())
    } else if read.contains(&Some(&settings.config.secret)) {
        Err("spec.secretRef: the token would overwrite the admin login or the CA".to_owned())
    } else {
        Ok(settings)
    }
}

fn in_field(field: &str) -> impl Fn(String) -> String {
    move |error| format!("spec.{field}: {error}")
}
