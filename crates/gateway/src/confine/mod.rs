//! Decides whether a request stays within what its key opens. No I/O.
//!
//! Whatever is not understood is refused: the operation, each query parameter and each `x-amz-`
//! header must be a known one, and every place that can name a key is checked.

pub(crate) mod headers;

mod operation;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use http::header::HOST;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use s3s::dto::Delete;
use s3s::xml::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use self::operation::Operation;
pub(crate) use self::scope::{Mode, Scope};
use self::scope::{ambiguous, has_parent_segment};
use crate::error::{Denial, Error};
use crate::sigv4::encode_path;

const COPY_SOURCE: &str = "x-amz-copy-source";
/// S3's own limit on a page of a listing, and on a batch delete.
const MAX_KEYS: usize = 1000;

/// A presigned URL's signature, and hints that change nothing. In lower case.
const IGNORED_PARAMETERS: &[&str] = &[
    "awsaccesskeyid",
    "expires",
    "fetch-owner",
    "signature",
    "x-amz-algorithm",
    "x-amz-checksum-mode",
    "x-amz-content-sha256",
    "x-amz-credential",
    "x-amz-date",
    "x-amz-expires",
    "x-amz-security-token",
    "x-amz-signature",
    "x-amz-signedheaders",
    "x-id",
];

/// A request that may go to the store. Names and parameters are decoded.
#[derive(Clone, Debug)]
pub(crate) struct Admitted {
    pub operation: Operation,
    pub method: Method,
    pub bucket: String,
    pub key: Option<String>,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
}

/// The body of a batch delete is for [`admit_deletes`].
pub(crate) fn admit(scope: &Scope, request: &Parts) -> Result<Admitted, Error> {
    let (bucket, key) = target(scope, request)?;
    scope.check_bucket(&bucket)?;
    let mut query = parameters(request.uri.query().unwrap_or_default())?;
    let mut headers = headers::admit(&request.headers)?;
    let (method, copy_source) = (request.method.clone(), request.headers.get(COPY_SOURCE));
    if method == Method::PUT && key.is_none() && query.is_empty() {
        // rclone tries to create the bucket before it writes, and goes on after this answer.
        let message = "the bucket is the platform's, and cannot be created through the gateway";
        return Err(Error::new(StatusCode::CONFLICT, "BucketAlreadyOwnedByYou", message));
    }

    let has = |name: &str| query.contains_key(name);
    let operation = Operation::of(&method, key.is_some(), copy_source.is_some(), has)
        .ok_or_else(|| not_served(&format!("this {method} request")))?;
    for (name, value) in &query {
        if !operation.parameters().contains(&name.as_str()) {
            return Err(not_served(&format!("{method} with the parameter {name:?}")));
        }
        check_parameter(scope, name, value)?;
    }
    if let Some(key) = &key {
        if operation == Operation::HeadObject
            && scope.shows(&format!("{key}/"))
            && !scope.shows(key)
        {
            // rclone asks whether `shop` is an object before it takes it for the folder `shop/`.
            return Err(Error::new(StatusCode::NOT_FOUND, "NoSuchKey", "that is a folder"));
        }
        scope.check_key(key, operation.mode())?;
    }
    if let Some(page_size) = operation.page_size_parameter() {
        scope.check_prefix(query.get("prefix").map_or("", String::as_str), operation.mode())?;
        // A page is held in memory to be checked, and SeaweedFS would send ten times as much.
        let asked = query.get(page_size).and_then(|size| size.parse().ok()).unwrap_or(MAX_KEYS);
        query.insert(page_size.to_owned(), asked.min(MAX_KEYS).to_string());
    }
    if let Some(source) = copy_source {
        let source = String::from_utf8_lossy(source.as_bytes());
        let encoded = encode_path(&admit_copy_source(scope, &source)?);
        headers.insert(COPY_SOURCE, encoded.try_into().map_err(|_| ambiguous(&source))?);
    }
    Ok(Admitted { operation, method, bucket, key, query, headers })
}

/// The body of a batch delete, written anew. One key outside the scope refuses all of them.
pub(crate) fn admit_deletes(scope: &Scope, xml: &[u8]) -> Result<Vec<u8>, Error> {
    let malformed = || {
        Error::bad_payload("MalformedXML", format!("expected a Delete of 1 to {MAX_KEYS} objects"))
    };
    let mut parser = Deserializer::new(xml);
    let mut delete = Delete::deserialize(&mut parser).map_err(|_| malformed())?;
    if parser.expect_eof().is_err() || !(1..=MAX_KEYS).contains(&delete.objects.len()) {
        return Err(malformed());
    }
    for object in &mut delete.objects {
        object.key = join_slashes(&object.key);
        scope.check_key(&object.key, Mode::Write)?;
        if object.version_id.is_some() {
            return Err(not_served("deleting a version"));
        }
    }
    let mut xml = Vec::new();
    delete.serialize(&mut Serializer::new(&mut xml)).map_err(|_| malformed())?;
    Ok(xml)
}

/// The bucket and the key. The bucket is the start of the host only if the path names none.
fn target(scope: &Scope, request: &Parts) -> Result<(String, Option<String>), Error> {
    let raw = request.uri.path();
    if raw.to_ascii_lowercase().contains("%2f") {
        return Err(ambiguous(raw));
    }
    let path = decode(raw.strip_prefix('/').unwrap_or(raw))?;
    let (first, rest) = path.split_once('/').unwrap_or((&path, ""));
    let host = request.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_host =
        |bucket: &&String| host.strip_prefix(*bucket).is_some_and(|rest| rest.starts_with('.'));
    let (bucket, key) = match scope.buckets.iter().rfind(is_host) {
        Some(bucket) if !scope.buckets.contains(first) => (bucket.as_str(), path.as_str()),
        _ if path.is_empty() => return Err(not_served("listing buckets")),
        _ => (first, rest),
    };
    Ok((bucket.to_owned(), Some(join_slashes(key)).filter(|key| !key.is_empty())))
}

fn parameters(query: &str) -> Result<BTreeMap<String, String>, Error> {
    let mut parameters = BTreeMap::new();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let value = if name == "prefix" { join_slashes(&value) } else { value.into_owned() };
        if !IGNORED_PARAMETERS.contains(&name.to_ascii_lowercase().as_str())
            && parameters.insert(name.to_string(), value).is_some()
        {
            let message = format!("the parameter {name:?} is given twice");
            return Err(Error::denied(Denial::AmbiguousName, message));
        }
    }
    Ok(parameters)
}

fn check_parameter(scope: &Scope, name: &str, value: &str) -> Result<(), Error> {
    // SeaweedFS makes a path of an upload's id.
    let is_id = || {
        value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+=".contains(&byte))
            && !value.contains("..")
    };
    let is_valid = match name {
        "marker" | "start-after" | "key-marker" if !value.is_empty() => {
            return scope.check_prefix(value, Mode::Read);
        }
        // Only the store can read it, so what comes back is checked too.
        "continuation-token" => !has_parent_segment(value) && !value.starts_with('/'),
        "uploadId" => !value.is_empty() && is_id(),
        "upload-id-marker" => is_id(),
        "partNumber" | "max-keys" | "max-uploads" | "max-parts" | "part-number-marker" => {
            value.parse::<u32>().is_ok()
        }
        "delimiter" => matches!(value, "" | "/"),
        "encoding-type" => matches!(value, "" | "url"),
        "list-type" => value == "2",
        _ => !value.contains(char::is_control),
    };
    if is_valid {
        return Ok(());
    }
    Err(not_served(&format!("{name}={value:?}")))
}

/// Returns it decoded. Clients encode its slashes or do not, so both are taken.
fn admit_copy_source(scope: &Scope, header: &str) -> Result<String, Error> {
    let source = decode(header)?;
    // Some stores look for it after they have decoded.
    if source.to_ascii_lowercase().contains("?versionid") {
        return Err(not_served("copying a version"));
    }
    let path = join_slashes(source.strip_prefix('/').unwrap_or(&source));
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    scope.check_bucket(bucket)?;
    scope.check_key(key, Mode::Read)?;
    Ok(format!("/{path}"))
}

/// barman-cloud doubles the final slash of its destination when it looks for "keep" marks. Stores
/// differ in what `a//b` means, so it is checked and sent on as `a/b`.
fn join_slashes(name: &str) -> String {
    let mut characters: Vec<char> = name.chars().collect();
    characters.dedup_by(|next, previous| *next == '/' && *previous == '/');
    characters.into_iter().collect()
}

fn decode(text: &str) -> Result<String, Error> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| ambiguous(text))?.into_owned())
}

fn not_served(what: &str) -> Error {
    Error::denied(Denial::Operation, format!("the backup gateway does not serve {what}"))
}
