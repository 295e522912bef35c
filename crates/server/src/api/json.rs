//! The routes for programs.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};

use super::access::Right;
use super::refusal::Refusal;
use super::service::{Caller, Service};
use super::statement::{self, Parameters};
use crate::status::{Overview, Tenant};

pub(super) const TENANTS: &str = "/api/v1/tenants";
pub(super) const STATUS: &str = "/api/v1/tenants/{namespace}/status";
pub(super) const USAGE: &str = "/api/v1/tenants/{namespace}/usage";
const DESCRIPTION: &str = include_str!("../../openapi.json");

pub(super) fn routes() -> Router<Arc<Service>> {
    let description = get(async || ([(CONTENT_TYPE, "application/json")], DESCRIPTION));
    Router::new()
        .route(TENANTS, get(tenants))
        .route(STATUS, get(status))
        .route(USAGE, get(usage))
        .route("/api/v1/openapi.json", description)
}

async fn tenants(
    State(service): State<Arc<Service>>,
    caller: Caller,
) -> Result<Json<Overview>, Refusal> {
    service.tenants(&caller).await.map(Json)
}

async fn status(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Path(namespace): Path<String>,
) -> Result<Json<Tenant>, Refusal> {
    let tenant = service.tenant(&caller, &namespace, false).await?.tenants.pop();
    tenant.map(Json).ok_or(Refusal::NoSuchNamespace)
}

async fn usage(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Path(namespace): Path<String>,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Refusal> {
    let viewer = service.admit(&caller, Right::Usage, &namespace).await?;
    let parameters = parameters.map_err(|error| Refusal::BadRequest(error.body_text()))?;
    let request = parameters.request(namespace, viewer)?;
    let ledger = service.reader.ledger.clone().ok_or(Refusal::NoLedger)?;
    service.reader.blocking(move || statement::respond(&ledger, request)).await
}
