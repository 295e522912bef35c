//! Outside HTTP services: base URLs that hold no secret, and a client that is safe to give one.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Certificate;
use secrecy::SecretString;
use url::Url;

use crate::with_causes;

pub const LONGEST_ANSWER: usize = 8 << 20;
const LONGEST_EXCERPT: usize = 300;

/// An http or https URL to which paths are appended. It never holds userinfo, so it may be logged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BaseUrl(String);

/// A URL's userinfo, decoded. Both parts print as redacted: some services take a token as the user.
#[derive(Clone, Debug)]
pub struct Login {
    pub user: SecretString,
    pub password: SecretString,
}

/// No variant quotes the URL: in one that does not parse, any part may be the password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("it must start with http:// or https:// and a host")]
    Scheme,
    #[error("{0}")]
    Malformed(url::ParseError),
    #[error("it must have no query or fragment")]
    QueryOrFragment,
    #[error("it has `/`, `?` or `#` before its `@`: percent-encode those in a user or password")]
    UnencodedUserinfo,
}

impl BaseUrl {
    /// Parses a URL, and splits its userinfo off.
    pub fn parse(text: &str) -> Result<(Self, Option<Login>), UrlError> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").ok_or(UrlError::Scheme)?;
        let is_http = ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
        // The parser would take `http:///path` to mean the host `path`.
        if !is_http || rest.starts_with(['/', '\\']) {
            return Err(UrlError::Scheme);
        }
        // Otherwise `user:123/abc@host` parses, with the password as port and path.
        if rest.rsplit_once('@').is_some_and(|(before, _)| before.contains(['/', '\\', '?', '#'])) {
            return Err(UrlError::UnencodedUserinfo);
        }
        let mut url = Url::parse(text).map_err(UrlError::Malformed)?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(UrlError::QueryOrFragment);
        }

        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned().into();
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| Login {
            user: decode(url.username()),
            password: decode(url.password().unwrap_or_default()),
        });
        url.set_username("").and(url.set_password(None)).map_err(|()| UrlError::Scheme)?;
        Ok((Self(url.as_str().trim_end_matches('/').to_owned()), login))
    }

    /// The URL of `path`, which starts with a slash, below this one's own path.
    pub fn join(&self, path: &str) -> String {
        format!("{}{path}", self.0)
    }

    pub fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot read the CA file {path}: {cause}")]
    Ca { path: String, cause: String },
    #[error("cannot set up an HTTP client: {0}")]
    Build(String),
}

/// The certificates in a PEM file.
pub fn read_ca(path: &Path) -> Result<Vec<Certificate>, ClientError> {
    let error = |cause| ClientError::Ca { path: path.display().to_string(), cause };
    parse_ca(&std::fs::read(path).map_err(|cause| error(cause.to_string()))?).map_err(error)
}

/// PEM is ASCII, so this drops a byte-order mark and reads UTF-16 too.
pub fn pem_text(saved: &[u8]) -> Vec<u8> {
    saved.iter().copied().filter(|&byte| byte.is_ascii() && byte != 0).collect()
}

/// The certificates in PEM text, of which there must be at least one.
pub fn parse_ca(pem: &[u8]) -> Result<Vec<Certificate>, String> {
    Certificate::from_pem_bundle(&pem_text(pem))
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".to_owned())
}

/// A client for URLs like this one, which trusts `ca` alone if given, else the system's CAs.
/// It follows no redirect, so credentials stay with the host that they were meant for.
pub fn http_client(
    url: &BaseUrl,
    ca: Option<Vec<Certificate>>,
    timeout: Duration,
) -> Result<reqwest::Client, ClientError> {
    let builder = http_client_builder(url, ca).timeout(timeout);
    builder.build().map_err(|error| ClientError::Build(with_causes(&error)))
}

/// [`http_client`] without its one deadline, for a transfer of unknown length.
pub fn http_client_builder(url: &BaseUrl, ca: Option<Vec<Certificate>>) -> reqwest::ClientBuilder {
    crate::connect::choose_tls_provider();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("tenantry/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none());
    match ca {
        Some(certificates) => builder.tls_certs_only(certificates),
        None if url.is_https() => builder,
        // Plain HTTP must work in an image that has no CA bundle.
        None => builder.tls_certs_only([]),
    }
}

/// `None` if it is longer than [`LONGEST_ANSWER`].
pub async fn read_body(mut response: reqwest::Response) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > LONGEST_ANSWER {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The start of a server's words, on one line. Error pages like to quote the request, so secrets
/// are taken out, and before the cut, or half of one could stay.
pub fn excerpt<'a>(words: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let words = without(words, secrets).trim().replace(char::is_control, " ");
    words.chars().take(LONGEST_EXCERPT).collect()
}

pub(crate) fn without<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

/// Blanks the userinfo of any URL in a text that somebody else composed.
pub fn redact_userinfo(text: &str) -> String {
    let redact_line = |line: &str| match (line.find("://"), line.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at => {
            format!("{}://***{}", &line[..scheme], &line[at..])
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(redact_line).collect()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn userinfo_is_split_off_and_decoded() {
        let (url, login) = BaseUrl::parse(" https://bill:p%40ss@vm.example:8481/0//\n").unwrap();
        assert_eq!(url.join("/api"), "https://vm.example:8481/0/api");
        let login = login.unwrap();
        assert_eq!((login.user.expose_secret(), login.password.expose_secret()), ("bill", "p@ss"));
        assert!(!format!("{url:?} {login:?}").contains("p@ss"));
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for text in [
            "u:hunter2@host",
            "ftp://u:hunter2@host",
            "http:///hunter2",
            "http://u:hunter2@",
            "http://u:hunter2@host:port",
            "http://u:hunter2@host?x=1",
            "http://u:hunter2@host#",
            "http://u:123/hunter2@host",
            "http://u:hunter2",
        ] {
            let error = BaseUrl::parse(text).expect_err(text);
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn userinfo_is_blanked_in_foreign_text() {
        assert_eq!(
            redact_userinfo("unexpected 'http://u:a@b/c@host/x'\nmail a@b http://h\n"),
            "unexpected 'http://***@host/x'\nmail a@b http://h\n"
        );
    }
}
