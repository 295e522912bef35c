//! Which of a tenant's headers reach the store.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};

use crate::error::{Denial, Error};

/// A final `*` stands for any rest.
const PASSED: &[&str] = &[
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-md5",
    "content-type",
    "expires",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "range",
    "x-amz-checksum-*",
    "x-amz-copy-source-if-*",
    "x-amz-copy-source-range",
    "x-amz-copy-source-server-side-encryption-*",
    "x-amz-meta-*",
    "x-amz-metadata-directive",
    "x-amz-mp-object-size",
    "x-amz-sdk-checksum-algorithm",
    "x-amz-server-side-encryption*",
    "x-amz-storage-class",
    "x-amz-tagging",
    "x-amz-tagging-directive",
];

/// They concern the way to the gateway, or it writes them anew.
const DROPPED: &[&str] = &[
    "x-amz-api-version",
    "x-amz-content-sha256",
    "x-amz-copy-source",
    "x-amz-date",
    "x-amz-decoded-content-length",
    "x-amz-request-payer",
    "x-amz-security-token",
    "x-amz-te",
    "x-amz-trailer",
    "x-amz-user-agent",
];

/// Metadata that a store acts on. With the first, MinIO unpacks an archive to any keys it names.
const COMMANDS: &[&str] =
    &["x-amz-meta-snowball*", "x-amz-meta-minio*", "x-amz-meta-x-minio*", "x-amz-meta-seaweed*"];

pub(crate) fn is_listed(name: &str, list: &[&str]) -> bool {
    list.iter().any(|entry| {
        entry.strip_suffix('*').map_or(name == *entry, |start| name.starts_with(start))
    })
}

/// An unknown `x-amz-` header is refused, not dropped: its sender would believe that it took effect.
pub(super) fn admit(headers: &HeaderMap) -> Result<HeaderMap, Error> {
    let mut passed = HeaderMap::new();
    for (name, value) in headers {
        let is_private_acl = name == "x-amz-acl"
            && (value == "private" || value == "bucket-owner-full-control" || value.is_empty());
        if is_listed(name.as_str(), PASSED) && !is_listed(name.as_str(), COMMANDS) {
            passed.append(name, value.clone());
        } else if name.as_str().starts_with("x-amz-")
            && !is_listed(name.as_str(), DROPPED)
            && !is_private_acl
        {
            let message = format!("the backup gateway does not take the header {name}");
            return Err(Error::denied(Denial::Operation, message));
        }
    }
    // A store may read parameters, a key among them, from a body that is called a form.
    if passed.get_all(CONTENT_TYPE).iter().any(is_form) {
        passed.remove(CONTENT_TYPE);
    }
    remove_chunked_encoding(&mut passed);
    Ok(passed)
}

/// It describes one request's framing, but some stores keep it as the object's encoding.
pub(crate) fn remove_chunked_encoding(headers: &mut HeaderMap) {
    let encodings =
        headers.get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    let encodings = encodings.flat_map(|list| list.split(',')).map(str::trim);
    let encodings: Vec<_> = encodings.filter(|name| !matches!(*name, "aws-chunked" | "")).collect();
    match HeaderValue::try_from(encodings.join(",")).ok().filter(|value| !value.is_empty()) {
        Some(value) => headers.insert(CONTENT_ENCODING, value),
        None => headers.remove(CONTENT_ENCODING),
    };
}

pub(crate) fn is_form(content_type: &HeaderValue) -> bool {
    let content_type = String::from_utf8_lossy(content_type.as_bytes()).to_ascii_lowercase();
    ["multipart/form-data", "x-www-form-urlencoded"].iter().any(|form| content_type.contains(form))
}
