//! `/metrics`, `/healthz` and `/readyz`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use tokio::net::TcpListener;

use crate::health::Health;
use crate::metrics::Metrics;

/// Where to listen, in the forms that Kubernetes controllers take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindAddress {
    /// `0`
    Off,
    /// `:8080`
    Everywhere(u16),
    /// `127.0.0.1:8080`, `[::1]:8080` or `localhost:8080`
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST:PORT, :PORT, or 0 for off";
        if text == "0" {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let port = port.parse().map_err(|_| EXPECTED)?;
        Ok(match host.trim_matches(['[', ']']) {
            "" => Self::Everywhere(port),
            host => Self::Host(host.to_owned(), port),
        })
    }
}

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
    let listener = match address {
        BindAddress::Off => return Ok(()),
        BindAddress::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await?,
        BindAddress::Everywhere(port) => {
            // The IPv6 socket takes IPv4 too; the second address is for hosts without IPv6.
            let both =
                [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
            TcpListener::bind::<&[std::net::SocketAddr]>(&both).await?
        }
    };
    tracing::info!(server, address = %listener.local_addr()?, "listening");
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bind_addresses() {
        assert_eq!("0".parse(), Ok(BindAddress::Off));
        assert_eq!(":8080".parse(), Ok(BindAddress::Everywhere(8080)));
        assert_eq!("[::1]:0".parse(), Ok(BindAddress::Host("::1".into(), 0)));
        assert!("8080".parse::<BindAddress>().is_err());
        assert!(":http".parse::<BindAddress>().is_err());
    }
}
