//! The copy of the bucket's key in a tenant's namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};
use tenantry_controller::{Key, Object, Subject};
use tenantry_net::BaseUrl;

use crate::fields::{Fields, manifest};
use crate::kinds::SECRETS;
use crate::pass::{Flow, Halt, Pass, create, patch};
use crate::reason::Reason;
use crate::route::{self, Standing};

pub(crate) const COPY: &str = "cozy-backups-creds";
pub(crate) const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
pub(crate) const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub(crate) const CA: &str = "ca.crt";
/// On a Secret beside the source, it names the namespace that gets this one in its place.
pub(crate) const OWN_SOURCE: &str = "tenantry.io/backup-credentials-for";
const GUARD: (&str, &str) = ("apps.cozystack.io/managed-by", "cozystack-backups");
/// With this label, Cozystack shows a Secret to the tenant.
const VISIBLE: &str = "internal.cozystack.io/tenantresource";
/// No watch shows that a CA has been renewed.
const REFRESH: Duration = Duration::from_mins(5);

/// What the administrator's Secret says.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub access_key: SecretString,
    pub secret_key: SecretString,
    pub endpoint: Option<BaseUrl>,
    pub ca: Option<String>,
    pub bucket: Option<String>,
    pub region: Option<String>,
    /// It is this tenant's alone, so its bucket beats the strategy's.
    pub is_own: bool,
}

/// A Secret's value, without the byte order mark and line end that a file gives it.
pub(crate) fn value(secret: &Object, key: &str) -> Option<String> {
    let text = String::from_utf8(secret.secret_value(key)?).ok()?;
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|it| !it.is_empty())
}

/// `None` if projection is off.
pub(crate) fn source(pass: &Pass<'_>, namespace: &str) -> Flow<Option<Source>> {
    let Some(shared) = &pass.settings.credentials else { return Ok(None) };
    let malformed = |cause: &str| {
        Reason::SourceSecretMalformed.fail(format!("the platform's backup credentials {cause}"))
    };
    let mut own = pass.list(&SECRETS, &shared.namespace, &format!("{OWN_SOURCE}={namespace}"))?;
    let is_own = !own.is_empty();
    let secret = match own.pop() {
        Some(_) if !own.is_empty() => return Err(malformed("for this namespace exist twice")),
        Some(own) => own,
        None => pass.get(&SECRETS, shared)?.ok_or_else(|| {
            Reason::CredentialsProjectionPending
                .wait("the platform's backup credentials do not exist")
        })?,
    };

    let cosi = value(&secret, "BucketInfo").and_then(|text| serde_json::from_str(&text).ok());
    let cosi: Value = cosi.unwrap_or_default();
    let field =
        |flat, nested| value(&secret, flat).or_else(|| cosi.text(nested).map(str::to_owned));
    let key = |flat, nested| {
        let key = field(flat, nested).filter(|key| !key.contains(char::is_control));
        key.ok_or_else(|| malformed(&format!("have no {flat} of one line, nor one in BucketInfo")))
    };
    let endpoint = field("endpoint", "/spec/secretS3/endpoint").map(|text| {
        route::url(&text, true).ok_or_else(|| malformed("have an endpoint that is no URL"))
    });
    Ok(Some(Source {
        access_key: key("accessKey", "/spec/secretS3/accessKeyID")?.into(),
        secret_key: key("secretKey", "/spec/secretS3/accessSecretKey")?.into(),
        endpoint: endpoint.transpose()?.or_else(|| pass.settings.endpoint.clone()),
        ca: value(&secret, CA),
        bucket: field("bucketName", "/spec/bucketName"),
        region: field("region", "/spec/secretS3/region").or_else(|| pass.settings.region.clone()),
        is_own,
    }))
}

/// Keeps a namespace's copy fresh. `wanted_by` is the Plan or application that needs one, if any.
pub(crate) fn decide(pass: &Pass<'_>, namespace: &str, wanted_by: Option<&Subject>) -> Flow<()> {
    let is_wanted = wanted_by.is_some() || is_system(pass, namespace);
    if !is_wanted
        && !pass.get(&SECRETS, &Key::new(namespace, COPY))?.is_some_and(|it| is_guarded(&it))
    {
        return Ok(());
    }
    pass.again(REFRESH);
    let result = match &pass.refusal {
        Some(refusal) => Err(Reason::CredentialsProjectionPending.fail(refusal.message())),
        None => project(pass, namespace),
    };
    match (result, wanted_by) {
        (Err(Halt::Fail(why)), Some(subject)) => {
            pass.report_on(subject.clone(), &why);
            Ok(())
        }
        (result, _) => result.map(drop),
    }
}

/// Makes or refreshes the copy, and returns what it was made from.
pub(crate) fn project(pass: &Pass<'_>, namespace: &str) -> Flow<Option<Source>> {
    let Some(source) = source(pass, namespace)? else { return Ok(None) };
    let key = Key::new(namespace, COPY);
    let present = pass.get(&SECRETS, &key)?;
    if present.as_ref().is_some_and(|it| !is_guarded(it)) {
        return Err(Reason::TargetSecretNotOwned.fail(format!(
            "the Secret {COPY} lacks the label {}={}, so it is left as it is",
            GUARD.0, GUARD.1
        )));
    }

    let of_source = || (source.endpoint.as_ref().map(route::host), source.ca.clone());
    let (endpoint, ca) = match (route::standing(pass, namespace)?, &present) {
        // Even a guess is written: a sidecar cannot start without the Secret.
        (Standing::Routed(endpoint, ca), _) | (Standing::Guessed(endpoint, ca), None) => {
            (Some(endpoint), ca)
        }
        (Standing::Unrouted, _) => of_source(),
        (Standing::Outside(_), _) if is_system(pass, namespace) => of_source(),
        // A rotation does not wait for a path.
        (Standing::Unknown(_) | Standing::Outside(_) | Standing::Guessed(..), Some(present)) => {
            (value(present, "endpoint"), value(present, CA).map(|pem| pem + "\n"))
        }
        (Standing::Unknown(why), None) => return Err(Halt::Wait(why)),
        (Standing::Outside(why), None) => return Err(Halt::Fail(why)),
    };

    let data = content(&source, endpoint, ca, pass.settings.force_path_style);
    let data =
        data.into_iter().map(|(key, text)| (key, json!(text.map(|it| BASE64_STANDARD.encode(it)))));
    let data: Map<_, _> = data.map(|(key, value)| (key.to_owned(), value)).collect();
    let labels = json!({GUARD.0: GUARD.1, VISIBLE: null});
    let body = json!({"metadata": {"labels": labels}, "type": "Opaque", "data": data});
    match present {
        None => pass.write(create(
            &SECRETS,
            key.clone(),
            manifest(&SECRETS, &key, &body),
            "the bucket's key",
        )),
        Some(present) => {
            let is_stale = data.iter().any(|(key, value)| present.at("/data")[key] != *value);
            if is_stale || present.metadata.labels.get(VISIBLE).is_some() {
                pass.write(patch(&SECRETS, &present, body, "it differs from its source"));
            }
        }
    }
    Ok(Some(source))
}

fn is_guarded(secret: &Object) -> bool {
    secret.metadata.labels.get(GUARD.0) == Some(GUARD.1)
}

fn is_system(pass: &Pass<'_>, namespace: &str) -> bool {
    pass.settings.system_namespaces.iter().any(|it| it == namespace)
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
    let names =
        endpoint.iter().flat_map(|it| [it.clone(), format!("@{}", route::without_port(it))]);
    let accounts: Map<_, _> =
        names.map(|it| (it, json!({"api_key": access, "secret": secret}))).collect();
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
        ("forcePathStyle", force_path_style.map(|it| it.to_string())),
        (CA, ca),
    ])
}
