//! `/metrics`, `/healthz` and `/readyz`.

use std::io;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use tenantry_net::server::BindAddress;

use crate::health::Health;
use crate::metrics::Metrics;

/// Serves `/metrics` in the background.
pub async fn metrics(address: &BindAddress, metrics: Metrics) -> io::Result<()> {
    let routes = Router::new().route("/metrics", get(render_metrics)).with_state(metrics);
    serve("metrics", address, routes).await
}

/// Serves `/healthz` and `/readyz` in the background.
pub async fn probes(address: &BindAddress, health: Health) -> io::Result<()> {
    let alive =
        async |State(health): State<Health>| probe_response(&health.stalled(Instant::now()));
    let ready = async |State(health): State<Health>| probe_response(&health.unready());
    let routes = Router::new().route("/healthz", get(alive)).route("/readyz", get(ready));
    serve("probes", address, routes.with_state(health)).await
}

async fn serve(server: &str, address: &BindAddress, routes: Router) -> io::Result<()> {
    let Some(listener) = address.bind(server).await? else { return Ok(()) };
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn render_metrics(State(metrics): State<Metrics>) -> Response {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn probe_response(problems: &[String]) -> (StatusCode, String) {
    if problems.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n")
    }
}
