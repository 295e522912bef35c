//! The headers that authenticate a request, and their removal from error messages.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::redact::excerpt;
use crate::url::Login;

/// An option that cannot be used. It never quotes the option's value.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {cause}")]
pub struct SettingError {
    /// `endpoint`, `token-file`, `ca-file` or `header`, from which the caller names its flag.
    pub setting: &'static str,
    pub cause: String,
}

impl SettingError {
    pub fn new(setting: &'static str, cause: &dyn Display) -> Self {
        Self { setting, cause: cause.to_string() }
    }
}

#[derive(Clone, Default)]
pub(super) struct Credentials {
    headers: HeaderMap,
    token_file: Option<PathBuf>,
    login: Option<Login>,
}

impl Credentials {
    pub(super) fn new(
        header_lines: &[SecretString],
        token_file: Option<PathBuf>,
        login: Option<Login>,
    ) -> Result<Self, SettingError> {
        let mut headers = HeaderMap::new();
        let lines = header_lines.iter().flat_map(|text| text.expose_secret().lines());
        for (number, line) in (1..).zip(lines.filter(|line| !line.trim().is_empty())) {
            let header = line.split_once([':', '=']).and_then(|(name, value)| {
                Some((HeaderName::try_from(name.trim()).ok()?, sensitive(value.trim())?))
            });
            let (name, value) = header.ok_or_else(|| {
                SettingError::new("header", &format!("header {number} is not `Name: value`"))
            })?;
            headers.append(name, value);
        }
        let methods = [login.is_some(), token_file.is_some(), headers.contains_key(AUTHORIZATION)];
        if methods.into_iter().filter(|&given| given).count() > 1 {
            let cause = "give only one of userinfo, a token file and an Authorization header";
            return Err(SettingError::new("endpoint", &cause));
        }
        if let Some(Login { user, password }) = &login {
            let pair = format!("{}:{}", user.expose_secret(), password.expose_secret());
            let value = sensitive(&format!("Basic {}", BASE64_STANDARD.encode(pair)));
            headers.extend(value.map(|value| (AUTHORIZATION, value)));
        }
        let credentials = Self { headers, token_file, login };
        credentials.headers().map_err(|cause| SettingError::new("token-file", &cause))?;
        Ok(credentials)
    }

    /// The token is read for each request: projected tokens are replaced while a pod runs.
    pub(super) fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = self.headers.clone();
        if let Some(path) = &self.token_file {
            headers.insert(AUTHORIZATION, bearer(path)?);
        }
        Ok(headers)
    }

    /// The start of a server's message, without the secrets that were `sent`.
    pub(super) fn redact(&self, message: &str, sent: &HeaderMap) -> String {
        let login = (self.login.iter())
            .flat_map(|login| [login.password.expose_secret(), login.user.expose_secret()]);
        // The last word, so that a token is found with or without `Bearer` before it.
        let values =
            sent.values().filter_map(|value| value.to_str().ok()?.split_whitespace().next_back());
        excerpt(message, values.chain(login))
    }
}

fn bearer(path: &Path) -> Result<HeaderValue, String> {
    let token = tenantry_text::read_value(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let is_token = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    (sensitive(&format!("Bearer {token}")).filter(|_| is_token))
        .ok_or_else(|| format!("{} must hold one token and nothing else", path.display()))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
