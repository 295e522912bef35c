//! What a tenant sees of the store's answer. No I/O.
//!
//! A store's errors, and the owners and locations in its documents, can name its host and the
//! platform's key.

use http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use quick_xml::{Reader, Writer};

use crate::confine::headers::{is_listed, remove_chunked_encoding};
use crate::confine::{Operation, Scope};
use crate::error::{Denial, Error};

/// `x-amz-version-id` is not among them: rclone would go on to ask for that version.
const PASSED_HEADERS: &[&str] = &[
    "accept-ranges",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-range",
    "content-type",
    "etag",
    "expires",
    "last-modified",
    "x-amz-bucket-region",
    "x-amz-checksum-*",
    "x-amz-meta-*",
    "x-amz-mp-parts-count",
    "x-amz-request-id",
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-customer-*",
    "x-amz-storage-class",
    "x-amz-tagging-count",
];

const REMOVED_ELEMENTS: &[&str] = &["Initiator", "Location", "Message", "Owner"];
const NAMES_IN_LISTINGS: &[&str] = &["Key", "NextKeyMarker", "NextMarker", "Prefix"];

/// With these the store refuses the gateway's own signature, which no tenant can mend.
const PLATFORM_FAULTS: &[&str] = &[
    "AuthorizationHeaderMalformed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
];

pub(crate) fn headers(from_store: &HeaderMap) -> HeaderMap {
    let passed = from_store.iter().filter(|(name, _)| is_listed(name.as_str(), PASSED_HEADERS));
    let mut passed = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    remove_chunked_encoding(&mut passed);
    passed
}

/// The store's error, with its code and the gateway's own words. `body` is `None` after a HEAD.
pub(crate) fn error(status: StatusCode, body: Option<&[u8]>) -> Error {
    let is_code = |code: &String| {
        (1..=64).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let code = body.and_then(|body| element_text(body, "Code")).filter(is_code);
    let is_key_refused = match &code {
        Some(code) => PLATFORM_FAULTS.contains(&code.as_str()),
        None => matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
    };
    if is_key_refused {
        return Error::unavailable("the store refuses the backup gateway's key");
    }
    let message = "the store answered with this error";
    let is_error = status.is_client_error() || status.is_server_error();
    match code {
        Some(code) if is_error => Error::new(status, code, message),
        // A copy, or the completion of an upload, can fail after its status has been sent.
        Some(code) if status.is_success() => {
            Error::new(StatusCode::INTERNAL_SERVER_ERROR, code, message)
        }
        None if is_error && body.is_none() => {
            Error::new(status, status.as_str().to_owned(), message)
        }
        // A redirect or a proxy's page. Its 404 must not pass for a missing object.
        _ => not_s3(),
    }
}

/// The XML of a successful answer, without what names the platform. A listing is refused if it
/// has strayed from the scope, as a continuation token could make it.
pub(crate) fn document(scope: &Scope, operation: Operation, xml: &[u8]) -> Result<Vec<u8>, Error> {
    let is_listing = operation.page_size_parameter().is_some();
    let (mut reader, mut writer) = (Reader::from_reader(xml), Writer::new(Vec::new()));
    let mut has_root = false;
    loop {
        let event = reader.read_event().map_err(|_| not_s3())?;
        if let Event::Start(element) | Event::Empty(element) = &event {
            let name = String::from_utf8_lossy(element.local_name().into_inner());
            let is_root = !std::mem::replace(&mut has_root, true);
            if is_root && (name == "Error" || name.eq_ignore_ascii_case("html")) {
                return Err(error(StatusCode::OK, Some(xml)));
            }
            let has_content = matches!(event, Event::Start(_));
            if has_content && REMOVED_ELEMENTS.contains(&&*name) {
                reader.read_to_end(element.name()).map_err(|_| not_s3())?;
                continue;
            }
            if has_content && is_listing && NAMES_IN_LISTINGS.contains(&&*name) {
                let text = reader.clone().read_text(element.name()).map_err(|_| not_s3())?;
                check_listed(scope, &String::from_utf8_lossy(&text))?;
            }
        }
        match event {
            Event::Eof if has_root => return Ok(writer.into_inner()),
            Event::Eof => return Err(not_s3()),
            // Stores send blanks while they work, and a declaration must come first.
            Event::Text(_) if !has_root => {}
            event => writer.write_event(event).map_err(|_| not_s3())?,
        }
    }
}

fn check_listed(scope: &Scope, text: &str) -> Result<(), Error> {
    let name = unescape(text).map_err(|_| not_s3())?;
    // With `encoding-type=url`, stores differ in which of the names they encode.
    let decoded = percent_decode_str(&name.replace('+', " ")).decode_utf8_lossy().into_owned();
    if name.is_empty() || scope.shows(&name) || scope.shows(&decoded) {
        return Ok(());
    }
    Err(Error::denied(Denial::OutsidePrefix, "the listing leads outside the folders of this key"))
}

/// The text of the first element of this name.
pub(crate) fn element_text(xml: &[u8], name: &str) -> Option<String> {
    let mut reader = Reader::from_reader(xml);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) if element.name().as_ref() == name.as_bytes() => {
                let text = reader.read_text(element.name()).ok()?;
                return Some(unescape(&String::from_utf8_lossy(&text)).ok()?.into_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub(crate) fn not_s3() -> Error {
    Error::new(StatusCode::BAD_GATEWAY, "BadGateway", "the store's answer is not a whole S3 answer")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::Access;

    fn clean(operation: Operation, xml: &str) -> Result<String, Error> {
        let scope = Scope::new("shop", &Access::owner(), Some("b"));
        document(&scope, operation, xml.as_bytes()).map(|xml| String::from_utf8(xml).unwrap())
    }

    #[test]
    fn owners_and_locations_are_removed_and_the_rest_is_kept() {
        let xml = "\n <?xml version=\"1.0\"?><R><Location>http://store/b</Location><Key>shop/a&amp;b</Key>\
                   <Owner><ID>platform</ID></Owner><ETag>&#34;1&#34;</ETag></R>";
        assert_eq!(
            clean(Operation::CompleteMultipartUpload, xml).unwrap(),
            "<?xml version=\"1.0\"?><R><Key>shop/a&amp;b</Key><ETag>&#34;1&#34;</ETag></R>"
        );
    }

    #[test]
    fn a_listing_that_strays_is_refused() {
        let list = |entry: &str| clean(Operation::ListObjectsV2, &format!("<R>{entry}</R>"));
        assert!(list("<Contents><Key>shop%2Fa</Key></Contents><NextMarker></NextMarker>").is_ok());
        for entry in [
            "<Contents><Key>shop-dev/a</Key></Contents>",
            "<Contents><Key>shop/../bank/a</Key></Contents>",
            "<CommonPrefixes><Prefix>bank/</Prefix></CommonPrefixes>",
            "<NextMarker>bank/a</NextMarker>",
        ] {
            assert_eq!(list(entry).unwrap_err().denial, Some(Denial::OutsidePrefix), "{entry}");
        }
    }

    #[test]
    fn an_error_keeps_its_code_and_nothing_else() {
        let of = |status: u16, body: Option<&str>| {
            let error = error(status.try_into().unwrap(), body.map(str::as_bytes));
            assert!(!error.to_response().body().contains("store.internal"));
            format!("{} {}", error.status.as_u16(), error.code)
        };
        let xml =
            |code| format!("<Error><Code>{code}</Code><Message>store.internal</Message></Error>");
        assert_eq!(of(404, Some(&xml("NoSuchKey"))), "404 NoSuchKey");
        assert_eq!(of(404, None), "404 404");
        assert_eq!(of(404, Some("<html>store.internal</html>")), "502 BadGateway");
        assert_eq!(of(301, Some(&xml("PermanentRedirect"))), "502 BadGateway");
        assert_eq!(of(403, Some(&xml("InvalidAccessKeyId"))), "503 ServiceUnavailable");
        assert_eq!(of(400, Some(&xml("store.internal"))), "502 BadGateway");
        let late = clean(Operation::CompleteMultipartUpload, &xml("InternalError")).unwrap_err();
        assert_eq!((late.status.as_u16(), &*late.code), (500, "InternalError"));
        assert_eq!(clean(Operation::CompleteMultipartUpload, "  "), Err(not_s3()));
    }
}
