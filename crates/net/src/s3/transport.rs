//! Sends the requests that `object_store` has signed.
//!
//! Its own transport limits how long a whole request may take, which a slow upload exceeds, and
//! hides S3's error codes. This one gives up only when no bytes move, and keeps the code.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::error::Rejection;
use crate::http::read_body;
use crate::redact::excerpt;

/// A request body is handed to the connection in pieces of this size. Each one taken is progress.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub client: reqwest::Client,
    pub stall_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("no data was sent or received for {0:?}")]
struct Stalled(Duration);

fn stalled(limit: Duration) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, Stalled(limit))
}

fn interrupted(error: reqwest::Error) -> HttpError {
    HttpError::new(HttpErrorKind::Interrupted, error.without_url())
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let token = request.headers().get("x-amz-security-token").cloned();
        let response = self.send(request).await?;
        let (status, limit) = (response.status(), self.stall_timeout);
        if !status.is_success() {
            let body = timeout(limit, read_body(response)).await.map_err(|_| stalled(limit))?;
            let body = body.map_err(interrupted)?.unwrap_or_default();
            let text = tenantry_text::decode(&body).unwrap_or_else(|invalid| invalid.lossy);
            let excerpt = excerpt(&text, token.as_ref().and_then(|token| token.to_str().ok()));
            let rejection = Rejection { status, code: error_code(&text), excerpt };
            return Err(HttpError::new(HttpErrorKind::Unknown, rejection));
        }

        let (parts, body) = http::Response::from(response).into_parts();
        let frames = stream::try_unfold(body, move |mut body: reqwest::Body| async move {
            let frame = timeout(limit, body.frame()).await.map_err(|_| stalled(limit))?;
            Ok(frame.transpose().map_err(interrupted)?.map(|frame| (frame, body)))
        });
        let body = HttpResponseBody::new(http_body_util::StreamBody::new(frames));
        Ok(HttpResponse::from_parts(parts, body))
    }
}

impl Transport {
    /// Returns once the response's headers have arrived.
    async fn send(&self, request: HttpRequest) -> Result<reqwest::Response, HttpError> {
        let (parts, body) = request.into_parts();
        let mut request =
            self.client.request(parts.method, parts.uri.to_string()).headers(parts.headers);
        let progress = Arc::new(Notify::new());
        if let Some(small) = body.as_bytes() {
            request = request.body(small.clone());
        } else {
            let chunks: Vec<Bytes> = body.into_data_stream().try_collect().await?;
            let progress = progress.clone();
            let pieces = stream::iter(chunks.into_iter().flat_map(pieces)).map(move |piece| {
                progress.notify_one();
                Ok::<_, Infallible>(piece)
            });
            request = request.body(reqwest::Body::wrap_stream(pieces));
        }

        let mut response = std::pin::pin!(request.send());
        loop {
            tokio::select! {
                response = &mut response => return response.map_err(interrupted),
                moved = timeout(self.stall_timeout, progress.notified()) => {
                    moved.map_err(|_| stalled(self.stall_timeout))?;
                }
            }
        }
    }
}

fn pieces(mut chunk: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        (!chunk.is_empty()).then(|| chunk.split_to(chunk.len().min(PIECE_BYTES)))
    })
}

/// The `<Code>` of an S3 error document. Tenants see it, so it must be a single word.
fn error_code(body: &str) -> Option<String> {
    let (code, _) = body.split_once("<Error")?.1.split_once("<Code>")?.1.split_once("</Code>")?;
    let is_word = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_word.then(|| code.to_owned())
}
