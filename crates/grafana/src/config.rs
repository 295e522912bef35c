//! What the flags or a GrafanaToken ask for, checked.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_controller::{Key, names};
use tenantry_net::{BaseUrl, Login};

/// The width of the column that Grafana keeps a name in.
const MAX_ACCOUNT_CHARS: usize = 190;
const MAX_KEY_BYTES: usize = 253;
const MAX_LOGIN_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct TokenConfig {
    pub account: String,
    pub role: Role,
    pub secret: SecretKey,
    pub rotation: Rotation,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::EnumString,
    strum::Display,
)]
#[strum(ascii_case_insensitive, parse_err_ty = String, parse_err_fn = unknown_role)]
pub enum Role {
    None,
    #[default]
    Viewer,
    Editor,
    Admin,
}

/// One key of one Secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretKey {
    pub(crate) object: Key,
    pub(crate) key: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// How long a new token lives; for ever, if not given.
    pub lifetime: Option<Duration>,
    /// How long before its expiry a token is replaced; a third of its life, if not given.
    pub renew_before: Option<Duration>,
    /// The age at which a token is replaced. Zero replaces it now.
    pub rotate_after: Option<Duration>,
    /// How long a replaced token goes on working.
    pub overlap: Duration,
}

impl TokenConfig {
    /// The error is worded to suit both a flag and a field.
    pub fn checked(self) -> Result<Self, &'static str> {
        let Rotation { lifetime, renew_before, .. } = self.rotation;
        if self.account.is_empty() || self.account.trim() != self.account {
            Err("the account's name must not be empty, or start or end with a blank")
        } else if self.account.chars().count() > MAX_ACCOUNT_CHARS {
            Err("the account's name must not be longer than 190 characters")
        } else if self.account.contains(char::is_control) {
            Err("the account's name must hold no control character")
        } else if lifetime.is_some_and(|lifetime| lifetime.as_secs() == 0) {
            // Grafana counts whole seconds, and takes 0 for "never expires".
            Err("the token's lifetime must be at least 1s")
        } else if lifetime.zip(renew_before).is_some_and(|(lifetime, before)| before >= lifetime) {
            Err("the time to renew before expiry must be shorter than the token's lifetime")
        } else {
            Ok(self)
        }
    }
}

impl SecretKey {
    pub fn new(namespace: &str, name: &str, key: &str) -> Result<Self, String> {
        let is_key = (1..=MAX_KEY_BYTES).contains(&key.len())
            && key.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
            && key != "."
            && !key.starts_with("..");
        if !names::is_dns_label(namespace) {
            Err(format!("{namespace:?} cannot be the name of a namespace"))
        } else if !names::is_object_name(name) {
            Err(format!("{name:?} cannot be the name of a Secret"))
        } else if !is_key {
            Err(format!("{key:?} cannot be a Secret's key: use letters, digits, `-`, `_` and `.`"))
        } else {
            Ok(Self { object: Key::new(namespace, name), key: key.to_owned() })
        }
    }
}

impl fmt::Display for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "key `{}` of the Secret {}", self.key, self.object)
    }
}

fn unknown_role(_: &str) -> String {
    "expected None, Viewer, Editor or Admin".to_owned()
}

/// Grafana's root URL. The error does not quote it.
pub fn parse_url(text: &str) -> Result<BaseUrl, String> {
    match BaseUrl::parse(text) {
        Ok((url, None)) => Ok(url),
        Ok((_, Some(_))) => Err("it must hold no user or password: others can read it".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// Refuses a login that cannot work, because Grafana would count it towards locking the user out.
pub fn admin_login(user: &str, password: &str) -> Result<Login, &'static str> {
    if user.is_empty() {
        Err("the admin user is empty")
    } else if password.is_empty() {
        Err("the admin password is empty")
    } else if user.len().max(password.len()) > MAX_LOGIN_BYTES {
        Err("the admin user or password is longer than 4096 bytes")
    } else if user.contains(':') {
        Err("the admin user holds a colon, which basic auth cannot carry")
    } else if user.contains('\n') || password.contains('\n') {
        Err("the admin user and password must be one line each")
    } else {
        Ok(Login { user: user.into(), password: password.into() })
    }
}
