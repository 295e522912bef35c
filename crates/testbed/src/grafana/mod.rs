//! A stand-in for Grafana's service-account API, and a client that suits a real Grafana too.
//!
//! It is written from Grafana's documentation and the behaviour of its source, and has not been
//! compared with a running Grafana.

mod admin;
mod auth;
mod hold;
mod routes;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

pub use self::admin::Admin;
pub use self::hold::Hold;
use crate::{Authority, Reply, Request, StandIn, http};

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
    last_user_id: i64,
    last_token_id: i64,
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

/// Answers in Grafana's place. Calling its second argument lets Grafana act, and gives the reply.
type Fault = dyn Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync;

pub struct Grafana {
    server: StandIn,
    shared: Arc<Shared>,
}

struct Shared {
    settings: Settings,
    database: Mutex<Database>,
    fault: Mutex<Option<Arc<Fault>>>,
}

impl Grafana {
    pub fn start(settings: Settings) -> anyhow::Result<Self> {
        let shared =
            Arc::new(Shared { settings, database: Mutex::default(), fault: Mutex::default() });
        let own = shared.clone();
        let server = StandIn::start(shared.settings.tls.as_ref(), move |request| {
            let serve = || routes::serve(&own.settings, &mut lock(&own.database), request);
            let fault = lock(&own.fault).clone();
            fault.map_or_else(serve, |fault| fault(request, &serve))
        })?;
        Ok(Self { server, shared })
    }

    /// With the sub-path.
    pub fn url(&self) -> String {
        format!("{}{}", self.server.url(), self.shared.settings.sub_path)
    }

    pub fn admin(&self) -> anyhow::Result<Admin> {
        let client = match &self.shared.settings.tls {
            Some(authority) => http::Client::trusting(&authority.ca)?,
            None => http::Client::plain(),
        };
        Ok(Admin::new(client, &self.url(), ADMIN_USER, ADMIN_PASSWORD))
    }

    /// No request is served while this is held.
    pub fn database(&self) -> MutexGuard<'_, Database> {
        lock(&self.shared.database)
    }

    /// A restart without a volume. Ids start again.
    pub fn wipe(&self) {
        *self.database() = Database::default();
    }

    /// Puts `fault` before Grafana, until [`Self::clear_fault`]. It may block.
    pub fn inject(
        &self,
        fault: impl Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync + 'static,
    ) {
        *lock(&self.shared.fault) = Some(Arc::new(fault));
    }

    pub fn clear_fault(&self) {
        *lock(&self.shared.fault) = None;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    /// Lets Grafana act on the next `count` requests that `is_it` picks, and holds back the
    /// replies until the result is dropped. It ends any other fault.
    pub fn hold(
        &self,
        count: usize,
        is_it: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Hold {
        let (hold, fault) = hold::new(count, is_it);
        self.inject(fault);
        hold
    }

    /// How many requests have asked for a change, granted or not.
    pub fn writes(&self) -> usize {
        self.requests().iter().filter(|request| request.method != "GET").count()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
