//! The stand-in's settings and stored data.

use jiff::Timestamp;

use crate::Authority;

pub const ADMIN_USER: &str = "admin";
pub const ADMIN_PASSWORD: &str = "stand-in-admin-password";

/// Grafana's configuration, which a wipe leaves alone.
#[derive(Clone, Default)]
pub struct Settings {
    pub tls: Option<Authority>,
    /// Such as `/grafana`. Paths without it are redirected.
    pub sub_path: &'static str,
    /// Whoever fails to authenticate is a Viewer of organisation 1.
    pub anonymous: bool,
    /// `api_key_max_seconds_to_live`.
    pub max_token_lifetime: Option<i64>,
    /// Overrides `perpage`.
    pub page_size: Option<usize>,
    /// As in Grafana 10.4, `/api/user` serves no service account.
    pub has_no_account_profiles: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub id: i64,
    pub org_id: i64,
    pub name: String,
    pub login: String,
    pub role: String,
    pub is_disabled: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: i64,
    pub account: i64,
    pub name: String,
    pub key: String,
    pub created: Timestamp,
    pub expiration: Option<Timestamp>,
    pub is_revoked: bool,
}

/// What a wipe loses. Tests may read and change it.
#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub admin_password: String,
    /// Those in which the admin is an Admin.
    pub organisations: Vec<i64>,
    pub accounts: Vec<Account>,
    pub tokens: Vec<Token>,
    /// When wrong passwords were tried. Those tried while the admin is locked out do not count.
    pub failed_logins: Vec<Timestamp>,
    pub(super) last_user_id: i64,
    pub(super) last_token_id: i64,
}

impl Default for Database {
    fn default() -> Self {
        Self {
            admin_password: ADMIN_PASSWORD.to_owned(),
            organisations: vec![1],
            accounts: Vec::new(),
            tokens: Vec::new(),
            failed_logins: Vec::new(),
            last_user_id: 1,
            last_token_id: 0,
        }
    }
}
