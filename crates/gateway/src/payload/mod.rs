//! A request's body: taken out of its framing, and checked as it streams to the store.
//!
//! The store gets it unsigned, so only the gateway can check the client's hash. The last bytes are
//! held back until every check has passed. A body that fails is therefore short when it reaches
//! the store, and the store keeps none of it.

mod checksum;
mod chunks;
mod signed_chunks;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use s3s::TrailingHeaders;
use strum::IntoEnumIterator;

use self::checksum::{Algorithm, Hasher};
use self::chunks::{Decoder, Encoder};
pub(crate) use self::signed_chunks::SignedChunks;
use crate::error::{Error, XML};
use crate::sigv4::{CONTENT_SHA256, SIGNED_CHUNKS, UNSIGNED_CHUNKS};

const DECODED_LENGTH: &str = "x-amz-decoded-content-length";
const TRAILER: &str = "x-amz-trailer";
/// S3's own limit on one request.
const MAX_BODY_BYTES: u64 = 5 << 30;
/// Room for a batch delete of 1,000 keys of the greatest length.
const MAX_DOCUMENT_BYTES: u64 = 2 << 20;

pub(crate) type ByteStream = BoxStream<'static, Result<Bytes, Error>>;

pub(crate) fn has_signed_chunks(headers: &HeaderMap) -> bool {
    text(headers, CONTENT_SHA256).is_some_and(|kind| kind.starts_with(SIGNED_CHUNKS))
}

enum Content {
    /// With the trailers, if s3s has taken it out of signed chunks.
    Plain(ByteStream, Option<TrailingHeaders>),
    Chunked(Box<Decoder>),
}

pub(crate) struct Payload {
    content: Content,
    length: u64,
    left: u64,
    /// The hash that the signature covers.
    sha256: Option<(Box<dyn Hasher>, Vec<u8>)>,
    trailer: Option<(Algorithm, Box<dyn Hasher>)>,
    /// The trailer as `name:value`, once it has been found right.
    checked_trailer: Option<String>,
}

impl Payload {
    /// `body` is as it came, except that signed chunks have been decoded.
    pub(crate) async fn open(
        headers: &HeaderMap,
        body: ByteStream,
        trailers: Option<TrailingHeaders>,
    ) -> Result<Self, Error> {
        let kind = text(headers, CONTENT_SHA256).unwrap_or_default();
        let is_chunked = kind.starts_with("STREAMING-");
        let encodings = text(headers, CONTENT_ENCODING.as_str()).unwrap_or_default();
        if !is_chunked && encodings.contains("aws-chunked")
            || headers.get_all(CONTENT_SHA256).iter().count() > 1
        {
            let message = format!("{CONTENT_SHA256} does not say how the body is framed");
            return Err(Error::bad_payload("InvalidRequest", message));
        }
        let length = declared_length(headers, is_chunked)?;
        let trailer = text(headers, TRAILER).filter(|_| is_chunked).map(str::parse::<Algorithm>);
        let trailer = trailer.transpose().map_err(|_| {
            Error::bad_payload("InvalidRequest", format!("{TRAILER} names no known checksum"))
        })?;
        let sha256 = hex::decode(kind).ok().filter(|digest| !digest.is_empty());
        let mut payload = Self {
            content: match kind {
                UNSIGNED_CHUNKS => Content::Chunked(Decoder::new(body).into()),
                _ => Content::Plain(body, trailers),
            },
            length,
            left: length,
            sha256: sha256.map(|digest| (Algorithm::Sha256.hasher(), digest)),
            trailer: trailer.map(|algorithm| (algorithm, algorithm.hasher())),
            checked_trailer: None,
        };
        // An empty body has no bytes to hold back.
        if length == 0 {
            payload.finish().await?;
        }
        Ok(payload)
    }

    /// The body for the store, which `headers` are made to describe. A checksum that came as a
    /// trailer goes on as one: Object Lock needs it, and so does an upload that announced it.
    pub(crate) fn forward(
        self,
        headers: &mut HeaderMap,
        count: impl Fn(usize) -> Result<(), Error> + Send + 'static,
    ) -> ByteStream {
        let (length, algorithm) = (self.length, self.algorithm_of_trailer());
        let framed_length = algorithm.map(|algorithm| {
            headers.insert(CONTENT_SHA256, HeaderValue::from_static(UNSIGNED_CHUNKS));
            headers.append(CONTENT_ENCODING, HeaderValue::from_static("aws-chunked"));
            headers.insert(DECODED_LENGTH, length.into());
            headers.insert(TRAILER, HeaderValue::from_static(algorithm.header()));
            Encoder::framed_length(length, &format!("{}:{}", algorithm.header(), algorithm.of(b"")))
        });
        headers.insert(CONTENT_LENGTH, framed_length.unwrap_or(length).into());

        let state = (self, algorithm.map(|_| Encoder::new(length)), count);
        let pieces = stream::try_unfold(state, async |(mut payload, mut encoder, count)| {
            let pieces = if let Some(bytes) = payload.next().await? {
                count(bytes.len())?;
                match &mut encoder {
                    Some(encoder) => encoder.frame(bytes),
                    None => [bytes].into(),
                }
            } else if let Some(trailer) = payload.checked_trailer.take() {
                [Encoder::end(&trailer)].into()
            } else {
                return Ok(None);
            };
            Ok::<_, Error>(Some((stream::iter(pieces).map(Ok), (payload, encoder, count))))
        });
        pieces.try_flatten().boxed()
    }

    /// Reads an XML body whole. The store will get another, so its checksums are checked here.
    pub(crate) async fn read_document(mut self, headers: &HeaderMap) -> Result<Vec<u8>, Error> {
        if self.length > MAX_DOCUMENT_BYTES {
            return Err(Error::bad_payload(
                "MaxMessageLengthExceeded",
                "the XML is longer than 2 MiB",
            ));
        }
        let mut document = Vec::new();
        while let Some(bytes) = self.next().await? {
            document.extend_from_slice(&bytes);
        }
        let is_wrong = |algorithm: &Algorithm| {
            text(headers, algorithm.header()).is_some_and(|given| given != algorithm.of(&document))
        };
        match Algorithm::iter().find(is_wrong) {
            Some(algorithm) => Err(bad_digest(algorithm)),
            None => Ok(document),
        }
    }

    fn algorithm_of_trailer(&self) -> Option<Algorithm> {
        self.trailer.as_ref().map(|&(algorithm, _)| algorithm)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let bytes = self.read().await?.ok_or_else(wrong_length)?;
        self.left = self.left.checked_sub(bytes.len() as u64).ok_or_else(wrong_length)?;
        self.sha256.iter_mut().for_each(|(hasher, _)| hasher.update(&bytes));
        self.trailer.iter_mut().for_each(|(_, hasher)| hasher.update(&bytes));
        if self.left == 0 {
            self.finish().await?;
        }
        Ok(Some(bytes))
    }

    /// Never empty bytes.
    async fn read(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            let bytes = match &mut self.content {
                Content::Plain(body, _) => body.try_next().await?,
                Content::Chunked(decoder) => decoder.next().await?,
            };
            if bytes.as_ref().is_none_or(|bytes| !bytes.is_empty()) {
                return Ok(bytes);
            }
        }
    }

    async fn finish(&mut self) -> Result<(), Error> {
        if self.read().await?.is_some() {
            return Err(wrong_length());
        }
        if self.sha256.take().is_some_and(|(hasher, signed)| hasher.finish() != signed) {
            let message = format!("the body does not match {CONTENT_SHA256}");
            return Err(Error::bad_payload("XAmzContentSHA256Mismatch", message));
        }
        let Some((algorithm, hasher)) = &mut self.trailer else { return Ok(()) };
        let computed =
            BASE64_STANDARD.encode(std::mem::replace(hasher, algorithm.hasher()).finish());
        let trailers = match &mut self.content {
            Content::Plain(_, trailers) => trailers.as_ref().and_then(TrailingHeaders::take),
            Content::Chunked(decoder) => Some(std::mem::take(&mut decoder.trailers)),
        };
        if text(&trailers.unwrap_or_default(), algorithm.header()) != Some(&computed) {
            return Err(bad_digest(*algorithm));
        }
        self.checked_trailer = Some(format!("{}:{computed}", algorithm.header()));
        Ok(())
    }
}

/// The headers for an XML body that the gateway has written.
pub(crate) fn document_headers(document: &[u8]) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, XML)]);
    if let Ok(md5) = Algorithm::Md5.of(document).try_into() {
        headers.insert(Algorithm::Md5.header(), md5);
    }
    headers
}

fn declared_length(headers: &HeaderMap, is_chunked: bool) -> Result<u64, Error> {
    let name = if is_chunked { DECODED_LENGTH } else { "content-length" };
    match text(headers, name).and_then(|length| length.parse().ok()) {
        Some(length @ ..=MAX_BODY_BYTES) => Ok(length),
        Some(_) => Err(Error::bad_payload("EntityTooLarge", "upload more than 5 GiB in parts")),
        None => {
            let message = format!("the request has no {name}");
            Err(Error::new(StatusCode::LENGTH_REQUIRED, "MissingContentLength", message))
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn wrong_length() -> Error {
    Error::bad_payload("IncompleteBody", "the body does not have the length that was announced")
}

fn bad_digest(algorithm: Algorithm) -> Error {
    Error::bad_payload("BadDigest", format!("the body does not match {}", algorithm.header()))
}
