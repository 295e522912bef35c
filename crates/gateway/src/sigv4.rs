//! Signs a request with AWS Signature Version 4.
//!
//! s3s keeps its signer to itself, and object_store's cannot announce a trailer.

use hmac::{Hmac, KeyInit, Mac};
use http::header::{AUTHORIZATION, InvalidHeaderValue};
use http::{HeaderMap, Method};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

pub const CONTENT_SHA256: &str = "x-amz-content-sha256";
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
pub const UNSIGNED_CHUNKS: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";
pub const SIGNED_CHUNKS: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

pub fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, RESERVED_IN_PATH).to_string()
}

/// Encoded and sorted, as it is signed.
pub fn encode_query<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let encode = |text| utf8_percent_encode(text, RESERVED).to_string();
    let mut pairs: Vec<_> =
        parameters.into_iter().map(|(name, value)| [name, value].map(encode)).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub struct Signer<'a> {
    pub access_key: &'a str,
    pub secret_key: &'a str,
    pub region: &'a str,
    pub time: Timestamp,
}

impl Signer<'_> {
    /// Signs every header, `host` among them, and adds the date and the authorization. The path
    /// and the query are encoded already. Returns the signature.
    pub fn sign(
        &self,
        method: &Method,
        path: &str,
        query: &str,
        headers: &mut HeaderMap,
        payload_hash: &str,
    ) -> Result<String, InvalidHeaderValue> {
        headers.insert("x-amz-date", self.date().try_into()?);
        let mut names: Vec<_> = headers.keys().map(http::HeaderName::as_str).collect();
        names.sort_unstable();
        let lines = names.iter().map(|&name| {
            let values = headers.get_all(name).iter().map(|value| {
                let value = String::from_utf8_lossy(value.as_bytes());
                value.split_whitespace().collect::<Vec<_>>().join(" ")
            });
            [name, ":", &values.collect::<Vec<_>>().join(","), "\n"].concat()
        });
        let (lines, names) = (lines.collect::<String>(), names.join(";"));
        let canonical = [method.as_str(), path, query, &lines, &names, payload_hash].join("\n");
        let signature = self.signature("AWS4-HMAC-SHA256", &sha256_hex(canonical.as_bytes()));
        let credential = format!("{}/{}", self.access_key, self.scope());
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={signature}"
        );
        headers.insert(AUTHORIZATION, authorization.try_into()?);
        Ok(signature)
    }

    /// Of a request or a chunk, given the last lines of its string to sign.
    pub fn signature(&self, algorithm: &str, hashes: &str) -> String {
        let scope = self.scope();
        let text = [algorithm, &self.date(), &scope, hashes].join("\n");
        let secret = format!("AWS4{}", self.secret_key).into_bytes();
        hex::encode(scope.split('/').chain([&*text]).fold(secret, |key, text| {
            let hmac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any size");
            hmac.chain_update(text).finalize().into_bytes().to_vec()
        }))
    }

    fn date(&self) -> String {
        self.time.strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    fn scope(&self) -> String {
        format!("{}/{}/s3/aws4_request", self.time.strftime("%Y%m%d"), self.region)
    }
}
