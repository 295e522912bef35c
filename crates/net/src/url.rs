//! Base URLs that hold no secret, and the login that was split off them.

use std::fmt;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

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
}
