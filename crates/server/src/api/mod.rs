//! `tenantry run --enable api`. It runs on every replica, keeps no state and writes nothing.
//!
//! ```text
//! request ─▶ limits ─▶ access ─▶ service ─▶ json, pages
//!            size,     whose     may they
//!            time      token?    see it?
//! ```

mod access;
mod json;
mod limits;
mod pages;
mod refusal;
mod service;
mod statement;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::MatchedPath;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::{Router, extract};
use hyper::Request;
use hyper::body::Incoming;
use tenantry_controller::{Context, Counters};
use tenantry_net::server::{self, Connection, Endpoint, Handler};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tower::ServiceExt;

use self::access::Peer;
use self::refusal::Refusal;
use self::service::Service;
use crate::status::{Ledger, Reader};

/// The limit on a request's time ends it first, so that it can still be told why.
const STALL_TIMEOUT: Duration = limits::DEADLINE.saturating_add(Duration::from_secs(5));
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const MAX_DRAIN_TIME: Duration = Duration::from_secs(10);

pub struct Config {
    pub endpoint: Endpoint,
    pub has_tls: bool,
    pub ledger: Option<Ledger>,
    pub network: tenantry_reach::Settings,
}

pub struct Api {
    stop: oneshot::Sender<()>,
    server: JoinHandle<()>,
}

impl Api {
    /// Listens, and serves in the background.
    pub async fn start(context: &Context, config: Config) -> io::Result<Self> {
        let listeners = Vec::from_iter(config.endpoint.listen("api").await?);
        let reader = Reader::new(context.writer.client().clone(), config.ledger, config.network);
        let requests: Counters<2> = context.metrics.labelled(
            "status_requests",
            ["route", "result"],
            "Requests to the status API and its page: served, refused or failed",
        );
        for result in ["served", "refused", "failed"] {
            requests.of(["status", result]).inc_by(0);
        }
        let router = Router::new()
            .merge(json::routes())
            .merge(pages::routes())
            .fallback(async || Refusal::NoSuchRoute)
            .method_not_allowed_fallback(async || Refusal::ReadOnly)
            .with_state(Arc::new(Service::new(reader, config.has_tls)));
        let router = limits::apply(router)
            .layer(from_fn(move |request, next| count(requests.clone(), request, next)));
        let heartbeat = context.health.heartbeat("api");
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_PERIOD).await;
                heartbeat.beat();
            }
        });
        let (stop, stopped) = oneshot::channel();
        let stopped = async { drop(stopped.await) };
        let server = tokio::spawn(server::serve(listeners, Routes(router), STALL_TIMEOUT, stopped));
        Ok(Self { stop, server })
    }

    /// Lets the requests under way finish.
    pub async fn stop(self) {
        drop(self.stop);
        drop(tokio::time::timeout(MAX_DRAIN_TIME, self.server).await);
    }
}

#[derive(Clone)]
struct Routes(Router);

impl Handler for Routes {
    type Body = Body;

    async fn handle(self, mut request: Request<Incoming>, connection: Connection) -> Response {
        request.extensions_mut().insert(Peer(connection.peer()));
        let Ok(response) = self.0.oneshot(request).await;
        response
    }
}

async fn count(requests: Counters<2>, request: extract::Request, next: Next) -> Response {
    let route = match request.extensions().get::<MatchedPath>().map(MatchedPath::as_str) {
        Some(json::USAGE) => "usage",
        Some(json::STATUS | json::TENANTS) => "status",
        Some(pages::HOME | pages::TENANT) => "page",
        _ => "other",
    };
    let response = next.run(request).await;
    let result = match response.status().as_u16() {
        500.. => "failed",
        400.. => "refused",
        _ => "served",
    };
    requests.of([route, result]).inc();
    response
}
