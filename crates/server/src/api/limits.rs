//! What holds for every request, whoever sends it, and the headers of every answer.

use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};

use super::refusal::Refusal;

pub(super) const DEADLINE: Duration = Duration::from_secs(30);
const MAX_URL_BYTES: usize = 2048;
/// The only body is the form with a token.
const MAX_BODY_BYTES: usize = 16 << 10;

pub(super) fn apply(router: Router) -> Router {
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).layer(from_fn(limit))
}

async fn limit(request: Request, next: Next) -> Response {
    let url_bytes = request.uri().path_and_query().map_or(0, |url| url.as_str().len());
    let mut response = if url_bytes > MAX_URL_BYTES {
        Refusal::UrlTooLong.into_response()
    } else if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        Refusal::BodyTooLarge.into_response()
    } else {
        let answer = tokio::time::timeout(DEADLINE, next.run(request)).await;
        answer.unwrap_or_else(|_| Refusal::TimedOut.into_response())
    };
    for (name, value) in [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
