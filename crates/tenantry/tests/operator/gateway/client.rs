//! An S3 client that sends exactly what it is told to, and can stop halfway.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use tenantry_gateway::sigv4::{CONTENT_SHA256, Signer, UNSIGNED_PAYLOAD, sha256_hex};
use tenantry_testbed::S3Key;

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub(crate) struct Client {
    pub address: String,
    key: S3Key,
    pub time: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Answer {
    pub(crate) fn ok(self) -> Result<Self> {
        ensure!((200..300).contains(&self.status), "{self:?}");
        Ok(self)
    }

    /// The text of each element of this name.
    pub(crate) fn all(&self, element: &str) -> Vec<&str> {
        let (start, end) = (format!("<{element}>"), format!("</{element}>"));
        self.body.split(&start).filter_map(|rest| Some(rest.split_once(&end)?.0)).collect()
    }

    /// Such as `403 AccessDenied`, or `200`.
    pub(crate) fn outcome(&self) -> String {
        format!("{} {}", self.status, self.all("Code").concat()).trim().to_owned()
    }
}

/// A request whose headers have been sent.
pub(crate) struct Pending {
    stream: TcpStream,
    signature: String,
}

impl Pending {
    pub(crate) fn write(mut self, bytes: &[u8]) -> Result<Self> {
        self.stream.write_all(bytes)?;
        Ok(self)
    }

    pub(crate) fn answer(mut self) -> Result<Answer> {
        // SeaweedFS does not always close a connection that it says it will.
        let is_whole = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
            text.split_once("\r\n\r\n").is_some_and(|(head, body)| {
                head.lines().any(|line| line == format!("content-length: {}", body.len()))
            })
        };
        let (mut bytes, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
        while let count @ 1.. = self.stream.read(&mut buffer)? {
            bytes.extend(&buffer[..count]);
            if bytes.len() < buffer.len() && is_whole(&bytes) {
                break;
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").context("no answer")?;
        let status = head.split(' ').nth(1).context("no status")?.parse()?;
        Ok(Answer { status, head: head.to_ascii_lowercase(), body: body.to_owned() })
    }
}

impl Client {
    pub(crate) fn new(url: &str, key: S3Key) -> Self {
        Self { address: url.trim_start_matches("http://").to_owned(), key, time: Timestamp::now() }
    }

    /// `request` is `METHOD /path?query`, encoded. Paths below `/backups/` may leave that out.
    pub(crate) fn send(&self, request: &str, headers: Headers<'_>, body: &str) -> Result<Answer> {
        self.begin(request, headers, body.len())?.write(body.as_bytes())?.answer()
    }

    pub(crate) fn ask(&self, request: &str) -> Result<Answer> {
        self.send(request, &[], "")
    }

    /// A `x-amz-content-sha256` of `omitted` is what curl does before version 8.
    pub(crate) fn begin(
        &self,
        request: &str,
        headers: Headers<'_>,
        length: usize,
    ) -> Result<Pending> {
        let (method, target) = request.split_once(' ').context("no method")?;
        let bucket = if target.starts_with('/') { "" } else { "/backups/" };
        let target = format!("{bucket}{target}");
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let with_value =
            |pair: &str| format!("{pair}{}", if pair.contains('=') { "" } else { "=" });
        let mut pairs: Vec<_> = query.split_terminator('&').map(with_value).collect();
        pairs.sort_by_key(|pair| pair.split('=').next().map(str::to_owned));
        // A signature covers the decoded path, encoded in the one usual way.
        let (path, query) =
            (path.replace("%2F", "/").replace("%2E", "."), pairs.join("&").replace('/', "%2F"));

        let mut signed = HeaderMap::new();
        for (name, value) in
            [("host", &*self.address), (CONTENT_SHA256, UNSIGNED_PAYLOAD)].iter().chain(headers)
        {
            signed.insert(HeaderName::try_from(*name)?, value.parse()?);
        }
        let mut payload = signed[CONTENT_SHA256].to_str()?.to_owned();
        if payload == "omitted" {
            signed.remove(CONTENT_SHA256);
            payload = sha256_hex(b"");
        }
        let signature =
            self.signer().sign(&method.parse()?, &path, &query, &mut signed, &payload)?;

        let mut head = format!("{method} {target} HTTP/1.1\r\nconnection: close\r\n");
        for (name, value) in &signed {
            write!(head, "{name}: {}\r\n", value.to_str()?)?;
        }
        let stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(90)))?;
        Pending { stream, signature }
            .write(format!("{head}content-length: {length}\r\n\r\n").as_bytes())
    }

    /// A PUT in signed chunks, as minio-go sends it. `alter` may spoil the framed body.
    pub(crate) fn put_chunks(
        &self,
        key: &str,
        chunks: &[&str],
        trailer: Option<(&str, &str)>,
        alter: impl Fn(String) -> String,
    ) -> Result<Answer> {
        let frame = |seed: &str| {
            let (signer, mut previous, mut body) = (self.signer(), seed.to_owned(), String::new());
            for chunk in chunks.iter().chain(&[""]) {
                let hashes = [previous, sha256_hex(b""), sha256_hex(chunk.as_bytes())].join("\n");
                previous = signer.signature("AWS4-HMAC-SHA256-PAYLOAD", &hashes);
                body = format!("{body}{:x};chunk-signature={previous}\r\n{chunk}\r\n", chunk.len());
            }
            if let Some((name, value)) = trailer {
                let line = format!("{name}:{value}\n");
                let hashes = [previous, sha256_hex(line.as_bytes())].join("\n");
                let signature = signer.signature("AWS4-HMAC-SHA256-TRAILER", &hashes);
                body = format!(
                    "{}\r\n{line}\r\nx-amz-trailer-signature:{signature}\r\n\r\n",
                    body.trim_end()
                );
            }
            alter(body)
        };
        let kind =
            format!("STREAMING-AWS4-HMAC-SHA256-PAYLOAD{}", trailer.map_or("", |_| "-TRAILER"));
        let length = chunks.concat().len().to_string();
        let mut headers =
            vec![(CONTENT_SHA256, &*kind), ("x-amz-decoded-content-length", &*length)];
        headers.extend(trailer.map(|(name, _)| ("x-amz-trailer", name)));
        let pending = self.begin(&format!("PUT {key}"), &headers, frame("").len())?;
        let body = frame(&pending.signature);
        pending.write(body.as_bytes())?.answer()
    }

    fn signer(&self) -> Signer<'_> {
        let S3Key { access_key, secret_key } = &self.key;
        Signer { access_key, secret_key, region: "us-east-1", time: self.time }
    }
}
