//! Keeps the copy of the bucket's credentials in a tenant's namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde_json::{Map, json};
use tenantry_controller::{Key, Object, Retry, Subject, Write};

use super::reconciler::{Reconciler, Requeue};
use crate::api::fields::Fields;
use crate::api::kinds::SECRETS;
use crate::api::writes::{create, patch};
use crate::api::{Reason, Result, Stop};
use crate::settings::Settings;
use crate::storage::endpoint::{host, without_port};
use crate::storage::route::{self, SidecarRoute};
use crate::storage::source::{ACCESS_KEY, CA, COPY, SECRET_KEY, Source};

/// Only a copy with this label is overwritten.
const GUARD: (&str, &str) = ("apps.cozystack.io/managed-by", "cozystack-backups");
/// With this label, Cozystack shows a Secret to the tenant.
const VISIBLE: &str = "internal.cozystack.io/tenantresource";
/// No watch shows that a CA has been renewed.
const REFRESH_PERIOD: Duration = Duration::from_mins(5);

/// `needed_by` is a Plan or application that needs the copy. It gets the Event if that fails.
pub(super) async fn reconcile(
    cx: &Reconciler<'_>,
    namespace: &str,
    needed_by: Option<Subject>,
) -> Result<Requeue> {
    if needed_by.is_none()
        && !is_system(cx.platform.settings, namespace)
        && !cx.api.get(&SECRETS, namespace, COPY).await?.as_ref().is_some_and(is_guarded)
    {
        return Ok(None);
    }
    match (project(cx, namespace).await, needed_by) {
        (Err(Stop::Fail(cause)), Some(subject)) => cx.report_on(subject, &cause),
        (Err(Stop::Write(error)), Some(subject)) if error.retry == Retry::Later => {
            cx.report_on(
                subject,
                &Reason::CredentialsProjectionPending.because(&error.cause.message),
            );
            return Err(Stop::Write(error));
        }
        (result, _) => drop(result?),
    }
    Ok(Some(REFRESH_PERIOD))
}

/// Creates or refreshes the copy, and returns its source. `None` without `--backup-credentials`.
pub(super) async fn project(cx: &Reconciler<'_>, namespace: &str) -> Result<Option<Source>> {
    let Some(source) = Source::read(cx.platform, namespace).await? else { return Ok(None) };
    let present = cx.api.get(&SECRETS, namespace, COPY).await?;
    let route = route::for_sidecars(cx.platform, namespace).await?;
    cx.write_all(decide(cx.platform.settings, namespace, &source, present.as_ref(), route)?)
        .await?;
    Ok(Some(source))
}

/// The write, if any, that makes the copy right.
fn decide(
    settings: &Settings,
    namespace: &str,
    source: &Source,
    present: Option<&Object>,
    route: SidecarRoute,
) -> Result<Option<Write>> {
    if present.is_some_and(|copy| !is_guarded(copy)) {
        return Err(Reason::TargetSecretNotOwned.fail(format!(
            "the Secret {COPY} lacks the label {}={}, so it is left as it is",
            GUARD.0, GUARD.1
        )));
    }
    let of_source = || (source.endpoint.as_ref().map(host), source.ca.clone());
    let (endpoint, ca) = match (route, present) {
        // Even a guess is written: a sidecar cannot start without the Secret.
        (SidecarRoute::Chosen { endpoint, ca, is_guess: false }, _)
        | (SidecarRoute::Chosen { endpoint, ca, .. }, None) => (Some(endpoint), ca),
        (SidecarRoute::NoService, _) => of_source(),
        (SidecarRoute::NotAConsumer(_), _) if is_system(settings, namespace) => of_source(),
        // The rotation of a key does not wait for a path.
        (_, Some(copy)) => {
            let text = |key| copy.secret_text(key).ok().flatten();
            (text("endpoint"), text(CA).map(|pem| pem + "\n"))
        }
        (SidecarRoute::Pending(cause), None) => return Err(Stop::Wait(cause)),
        (SidecarRoute::NotAConsumer(cause), None) => return Err(Stop::Fail(cause)),
    };

    let encode = |text: Option<String>| json!(text.map(|text| BASE64_STANDARD.encode(text)));
    let data = content(source, endpoint, ca, settings.force_path_style).into_iter();
    let data: Map<_, _> = data.map(|(key, text)| (key.to_owned(), encode(text))).collect();
    let labels = json!({GUARD.0: GUARD.1, VISIBLE: null});
    let body = json!({"metadata": {"labels": labels}, "type": "Opaque", "data": data});
    let Some(copy) = present else {
        return Ok(Some(create(&SECRETS, &Key::new(namespace, COPY), &body, "the bucket's key")));
    };
    let is_stale = data.iter().any(|(key, value)| copy.at("/data")[key] != *value)
        || copy.metadata.labels.get(VISIBLE).is_some();
    Ok(is_stale.then(|| patch(&SECRETS, copy, body, "it differs from its source")))
}

fn is_guarded(secret: &Object) -> bool {
    secret.metadata.labels.get(GUARD.0) == Some(GUARD.1)
}

fn is_system(settings: &Settings, namespace: &str) -> bool {
    settings.system_namespaces.iter().any(|system| system == namespace)
}

/// A key without a value is removed. Keys that are not listed are left alone.
fn content(
    source: &Source,
    endpoint: Option<String>,
    ca: Option<String>,
    force_path_style: Option<bool>,
) -> BTreeMap<&'static str, Option<String>> {
    let (access, secret) = (source.access_key.expose_secret(), source.secret_key.expose_secret());
    let ini = format!("[default]\naws_access_key_id={access}\naws_secret_access_key={secret}\n");
    // FoundationDB looks for `@host`, without the port. Cozystack's copies have the bare endpoint.
    let names = endpoint.iter().flat_map(|host| [host.clone(), format!("@{}", without_port(host))]);
    let accounts: Map<_, _> =
        names.map(|name| (name, json!({"api_key": access, "secret": secret}))).collect();
    BTreeMap::from([
        (ACCESS_KEY, Some(access.to_owned())),
        (SECRET_KEY, Some(secret.to_owned())),
        ("accessKey", Some(access.to_owned())),
        ("secretKey", Some(secret.to_owned())),
        ("cloud", Some(ini)),
        ("blob_credentials.json", Some(json!({"accounts": accounts}).to_string())),
        ("endpoint", endpoint),
        ("bucketName", source.bucket.clone()),
        ("region", source.region.clone()),
        ("forcePathStyle", force_path_style.map(|style| style.to_string())),
        (CA, ca),
    ])
}
