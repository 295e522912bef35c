//! Reads the Secrets that a GrafanaToken names, and runs a cycle with them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use secrecy::ExposeSecret;
use tenantry_controller::condition::whole_seconds;
use tenantry_controller::{Context, Object, Writer, names};

use super::cached::Settings;
use super::logins::{Attempt, LoginHistory};
use crate::api::RefusedLogin;
use crate::{Cause, Connection, Failure, Report, SecretKey, admin_login, cycle, secret};

/// What became of the admin login.
pub(super) enum LoginResult {
    Unknown,
    Accepted(Attempt),
    Refused(RefusedLogin),
}

pub(super) async fn run_cycle(
    context: &Context,
    settings: &Settings,
    logins: &LoginHistory,
) -> (Report, LoginResult) {
    let (connection, attempt) = match connect(&context.writer, settings).await {
        Ok(connected) => connected,
        Err(failure) => return (failure.into(), LoginResult::Unknown),
    };
    if !logins.allow(&attempt, Timestamp::now()) {
        let detail = "not tried again yet, so as not to lock the admin out";
        return (Failure::admin_refused().with_detail(detail).into(), LoginResult::Unknown);
    }
    let report = cycle(context, &connection, &settings.config).await;
    let login = match report.failure().map(|failure| failure.cause) {
        None => LoginResult::Accepted(attempt),
        Some(Cause::AdminLoginRefused) => {
            let Attempt { user, secret_version } = attempt;
            let at = Time(whole_seconds(Timestamp::now()));
            LoginResult::Refused(RefusedLogin { at, user, secret_version })
        }
        Some(_) => LoginResult::Unknown,
    };
    (report, login)
}

async fn connect(writer: &Writer, settings: &Settings) -> Result<(Connection, Attempt), Failure> {
    let Settings { url, admin_user, admin_password, .. } = settings;
    let secret = read(writer, admin_user).await?;
    let login = admin_login(&value(&secret, admin_user)?, &value(&secret, admin_password)?)
        .map_err(|error| unusable(format!("in the Secret {}, {error}", admin_user.object)))?;
    let version = &secret.metadata.resource_version;
    let attempt = Attempt {
        user: names::hash(&format!("{url} {}", login.user.expose_secret().to_lowercase())),
        secret_version: names::hash(&format!("{version} {}", admin_password.key)),
    };

    let mut ca = None;
    if let Some(at) = &settings.ca {
        let pem = value(&read(writer, at).await?, at)?;
        let parsed = tenantry_net::parse_ca(&pem);
        ca = Some(parsed.map_err(|error| unusable(format!("{at}: {error}")))?);
    }
    let connection = Connection::new(url.clone(), settings.org_id, login, ca, settings.timeout)
        .map_err(|error| {
            unusable("cannot use the CAs".to_owned()).with_detail(error.to_string())
        })?;
    Ok((connection, attempt))
}

async fn read(writer: &Writer, at: &SecretKey) -> Result<Object, Failure> {
    let secret = secret::get(writer, &at.object).await?;
    secret.ok_or_else(|| unusable(format!("there is no Secret {}", at.object)))
}

fn value(secret: &Object, at: &SecretKey) -> Result<String, Failure> {
    let text = secret.secret_text(&at.key).map_err(|error| unusable(format!("{at}: {error}")))?;
    text.ok_or_else(|| unusable(format!("there is no {at}, or it is empty")))
}

fn unusable(message: String) -> Failure {
    Cause::SecretUnusable.because(message)
}
