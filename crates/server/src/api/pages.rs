//! The routes for browsers. A token from the form is kept in a cookie, and nowhere else.

use std::sync::Arc;

use axum::extract::rejection::FormRejection;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_SECURITY_POLICY, HOST, ORIGIN, SET_COOKIE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use serde::Deserialize;

use super::access::{COOKIE_NAME, Peer, Token};
use super::refusal::Refusal;
use super::service::{Caller, Service};
use crate::page::{Content, POLICY, Page};

pub(super) const HOME: &str = "/";
pub(super) const TENANT: &str = "/tenants/{namespace}";
/// Links are relative, so that a proxy can serve the pages below any path.
const HERE: &str = "./";
const UP: &str = "../";
/// Browsers drop a longer cookie without a word.
const MAX_COOKIE_BYTES: usize = 4096;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route(HOME, get(home))
        .route(TENANT, get(tenant))
        .route("/login", post(sign_in))
        .route("/logout", post(sign_out))
}

async fn home(State(service): State<Arc<Service>>, caller: Result<Caller, Refusal>) -> Response {
    let page = async {
        let caller = caller?;
        let content = Content::Table(&service.tenants(&caller).await?);
        Ok(respond(&Page {
            title: "Tenants",
            root: Some(HERE),
            can_sign_out: caller.has_cookie,
            content,
        }))
    };
    page.await.unwrap_or_else(|refusal| refuse(&refusal, HERE))
}

async fn tenant(
    State(service): State<Arc<Service>>,
    caller: Result<Caller, Refusal>,
    Path(namespace): Path<String>,
) -> Response {
    let page = async {
        let caller = caller?;
        let content = Content::Detail(&service.tenant(&caller, &namespace, true).await?);
        Ok(respond(&Page {
            title: &namespace,
            root: Some(UP),
            can_sign_out: caller.has_cookie,
            content,
        }))
    };
    page.await.unwrap_or_else(|refusal| refuse(&refusal, UP))
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

async fn sign_in(
    State(service): State<Arc<Service>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Form<SignIn>, FormRejection>,
) -> Response {
    let signed_in = async {
        refuse_other_sites(&headers)?;
        let token = Token::new(&form.map_err(|_| Refusal::NoToken)?.token, true)?;
        service.access.user(&token, peer).await?;
        if COOKIE_NAME.len() + token.expose().len() > MAX_COOKIE_BYTES {
            let why =
                "The token is too long for a cookie. Use another, or an authenticating proxy.";
            return Err(Refusal::BadRequest(why.to_owned()));
        }
        Ok(set_cookie(&service, &headers, token.expose()))
    };
    signed_in.await.unwrap_or_else(|refusal| refuse(&refusal, HERE))
}

async fn sign_out(State(service): State<Arc<Service>>, headers: HeaderMap) -> Response {
    match refuse_other_sites(&headers) {
        Ok(()) => set_cookie(&service, &headers, "; Max-Age=0"),
        Err(refusal) => refuse(&refusal, HERE),
    }
}

fn set_cookie(service: &Service, headers: &HeaderMap, value: &str) -> Response {
    let is_https =
        service.has_tls || headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
    let secure = if is_https { "; Secure" } else { "" };
    let cookie = format!("{COOKIE_NAME}={value}; HttpOnly; SameSite=Strict{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(HERE)).into_response()
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback, and `Origin` with every form.
fn refuse_other_sites(headers: &HeaderMap) -> Result<(), Refusal> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) == text(HOST.as_str())
        }
        (None, None) => true,
    };
    is_own.then_some(()).ok_or(Refusal::CrossSite)
}

fn respond(page: &Page<'_>) -> Response {
    let policy = format!("{}; frame-ancestors 'none'", *POLICY);
    ([(CONTENT_SECURITY_POLICY, policy)], Html(page.html())).into_response()
}

fn refuse(refusal: &Refusal, root: &str) -> Response {
    let message = refusal.message();
    let (title, content) = match refusal {
        Refusal::NoToken => ("Sign in", Content::SignIn { problem: None }),
        Refusal::TokenRefused => ("Sign in", Content::SignIn { problem: Some(&message) }),
        _ => (refusal.status().canonical_reason().unwrap_or_default(), Content::Message(&message)),
    };
    refusal.with_body(respond(&Page { title, root: Some(root), can_sign_out: false, content }))
}
