//! A stand-in for Grafana's service-account API, and a client that suits a real Grafana too.
//!
//! It is written from Grafana's documentation and the behaviour of its source, and has not been
//! compared with a running Grafana.

mod admin;
mod auth;
mod hold;
mod routes;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

pub use self::admin::Admin;
pub use self::hold::Hold;
pub use self::state::{ADMIN_PASSWORD, ADMIN_USER, Account, Database, Settings, Token};
use crate::mutex::lock;
use crate::{Reply, Request, StandIn, http};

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

    /// Lets Grafana act on the next `count` requests that `is_held` picks, and holds back the
    /// replies until the result is dropped. It ends any other fault.
    pub fn hold(
        &self,
        count: usize,
        is_held: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Hold {
        let (hold, fault) = hold::new(count, is_held);
        self.inject(fault);
        hold
    }

    /// How many requests have asked for a change, granted or not.
    pub fn writes(&self) -> usize {
        self.requests().iter().filter(|request| request.method != "GET").count()
    }
}

#[cfg(test)]
mod tests;
