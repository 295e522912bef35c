//! One request, from its signature to its answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use s3s::{Body, TrailingHeaders};
use tenantry_net::read_body;
use tenantry_net::server::{Connection, Handler, Reservation};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::MAX_REQUESTS;
use crate::confine::{self, Admitted, Mode, Operation};
use crate::directory::{Current, Tenant};
use crate::error::{Denial, Error};
use crate::metrics::{Direction, GatewayMetrics, NO_TENANT};
use crate::payload::{self, ByteStream, Payload, SignedChunks};
use crate::response;
use crate::signature::{Signed, Verifier};
use crate::store::Store;

/// How long a request over the limit waits for another to end. Clients give up after a minute.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Proxy {
    verifier: Arc<Verifier>,
    directory: Current,
    metrics: GatewayMetrics,
    /// A permit for each request under way, of any tenant.
    requests: Arc<Semaphore>,
    stall_timeout: Duration,
    is_dry_run: bool,
}

/// A request whose signature is valid.
struct Exchange {
    tenant: Arc<Tenant>,
    connection: Connection,
    body: ByteStream,
    trailers: Option<TrailingHeaders>,
}

/// A request's place among those under way.
struct Slot {
    _of_tenant: OwnedSemaphorePermit,
    _of_all: OwnedSemaphorePermit,
    _connection: Reservation,
}

impl Handler for Proxy {
    type Body = Body;

    async fn handle(self, request: Request<Incoming>, connection: Connection) -> Response<Body> {
        let (request, body) = request.into_parts();
        let (has_body, peer) = (!body.is_end_stream(), connection.peer());
        let (tenant, result) = match self.authenticate(&request, body, connection).await {
            Ok(exchange) => (Some(exchange.tenant.clone()), self.serve(&request, exchange).await),
            Err(error) => (None, Err(error)),
        };
        // A key that has ended meanwhile must not bring its series back.
        let tenant = tenant.filter(|tenant| self.directory.tenant(&tenant.access_key).is_some());
        let tenant = tenant.as_ref().map_or(NO_TENANT, |tenant| &tenant.namespace);
        self.metrics.count(tenant, result.as_ref().err());

        // Without the query, which can hold a signature.
        let (method, path) = (request.method.as_str(), request.uri.path());
        let error = match result {
            Ok(response) => {
                tracing::debug!(
                    tenant,
                    method,
                    path,
                    status = response.status().as_u16(),
                    "served"
                );
                return response;
            }
            Err(error) => error,
        };
        if error.denial.is_some() && tenant != NO_TENANT {
            tracing::info!(tenant, %peer, method, path, %error, "the gateway denied a request");
        } else {
            tracing::debug!(tenant, %peer, method, path, %error, "a request failed");
        }
        let mut response = error.to_response().map(Body::from);
        if has_body {
            // What is left of the body must not be read as the next request.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

impl Proxy {
    pub(crate) fn new(
        directory: Current,
        metrics: GatewayMetrics,
        stall_timeout: Duration,
        is_dry_run: bool,
    ) -> Self {
        let verifier = Arc::new(Verifier::new(directory.clone()));
        let requests = Arc::new(Semaphore::new(MAX_REQUESTS));
        Self { verifier, directory, metrics, requests, stall_timeout, is_dry_run }
    }

    async fn authenticate(
        &self,
        request: &Parts,
        body: Incoming,
        connection: Connection,
    ) -> Result<Exchange, Error> {
        let progress = connection.clone();
        let body = body.into_data_stream().inspect(move |_| progress.made_progress());
        let body = body.map_err(|_| {
            Error::new(StatusCode::BAD_REQUEST, "IncompleteBody", "the body was cut short")
        });
        if payload::has_signed_chunks(&request.headers) {
            let chunks = SignedChunks::default();
            let Signed { tenant, body, trailers } =
                self.verifier.verify(request, chunks.input(body.boxed())).await?;
            return Ok(Exchange { tenant, connection, body: chunks.content(body), trailers });
        }
        let Signed { tenant, .. } = self.verifier.verify(request, Body::empty()).await?;
        Ok(Exchange { tenant, connection, body: body.boxed(), trailers: None })
    }

    async fn serve(&self, request: &Parts, exchange: Exchange) -> Result<Response<Body>, Error> {
        let store = (self.directory.store())
            .ok_or_else(|| Error::unavailable("the backup gateway has no key to the store"))?;
        let admitted = confine::admit(&exchange.tenant.scope, request)?;
        if self.is_dry_run && admitted.operation.mode() == Mode::Write {
            return Err(Error::denied(Denial::ReadOnly, "the backup gateway is in a dry run"));
        }
        let connection = exchange.connection.clone();
        let slot = self.wait_for_slot(&exchange.tenant, &connection).await?;
        connection.made_progress();
        tokio::select! {
            result = self.forward(&store, request, admitted, exchange, slot) => result,
            () = connection.stalled(self.stall_timeout) => {
                let message = "neither the client nor the store has sent anything for too long";
                Err(Error::new(StatusCode::GATEWAY_TIMEOUT, "RequestTimeout", message))
            }
        }
    }

    /// The tenant's own limit comes first, so that its queue takes nothing from the others.
    async fn wait_for_slot(&self, tenant: &Tenant, connection: &Connection) -> Result<Slot, Error> {
        let slot = async {
            Some(Slot {
                _of_tenant: tenant.requests.clone().acquire_owned().await.ok()?,
                _of_all: self.requests.clone().acquire_owned().await.ok()?,
                _connection: connection.reserve(),
            })
        };
        let slot = tokio::time::timeout(MAX_QUEUE_TIME.min(self.stall_timeout / 2), slot).await;
        slot.ok().flatten().ok_or_else(|| {
            Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "SlowDown",
                "too many requests are under way",
            )
            .counted_as(Denial::TooManyRequests)
        })
    }

    async fn forward(
        &self,
        store: &Store,
        request: &Parts,
        mut admitted: Admitted,
        Exchange { tenant, connection, body, trailers }: Exchange,
        slot: Slot,
    ) -> Result<Response<Body>, Error> {
        // It may have ended while the request waited.
        self.directory.tenant(&tenant.access_key).ok_or_else(Error::unknown_key)?;
        let payload = Payload::open(&request.headers, body, trailers);
        let body = match admitted.operation {
            Operation::PutObject | Operation::UploadPart | Operation::CompleteMultipartUpload => {
                let count = self.byte_counter(&tenant, Direction::Upload);
                let body = payload.await?.forward(&mut admitted.headers, count);
                store.frame_upload(&mut admitted).await?;
                Some(reqwest::Body::wrap_stream(body))
            }
            Operation::DeleteObjects => {
                let document = payload.await?.read_document(&request.headers).await?;
                let document = confine::admit_deletes(&tenant.scope, &document)?;
                admitted.headers = payload::document_headers(&document);
                Some(document.into())
            }
            _ => {
                if matches!(admitted.method, Method::PUT | Method::POST) {
                    admitted.headers.insert(CONTENT_LENGTH, 0.into());
                }
                None
            }
        };
        let answer = store.send(&admitted, body).await?;
        connection.made_progress();

        let (status, mut headers) = (answer.status(), response::headers(answer.headers()));
        let body = if !status.is_success() && status != StatusCode::NOT_MODIFIED {
            return Err(store_error(store, &admitted, answer).await);
        } else if admitted.operation == Operation::GetObject {
            let count = self.byte_counter(&tenant, Direction::Download);
            Body::http_body_unsync(StreamBody::new(answer.bytes_stream().map(move |bytes| {
                let _until_the_body_is_sent = &slot;
                let bytes = bytes.map_err(|_| response::not_s3())?;
                connection.made_progress();
                count(bytes.len()).map(|()| Frame::<Bytes>::data(bytes))
            })))
        } else if admitted.method == Method::HEAD {
            Body::empty()
        } else if admitted.operation.answers_with_document() {
            headers.remove(CONTENT_LENGTH);
            let xml = read_body(answer).await.ok().flatten().ok_or_else(response::not_s3)?;
            response::document(&tenant.scope, admitted.operation, &xml)?.into()
        } else {
            headers.remove(CONTENT_LENGTH);
            Body::empty()
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    /// Counts the bytes of a transfer, and ends the transfer when its key ends.
    fn byte_counter(
        &self,
        tenant: &Arc<Tenant>,
        direction: Direction,
    ) -> impl Fn(usize) -> Result<(), Error> + Send + use<> {
        let counter = self.metrics.bytes(&tenant.namespace, direction);
        let (directory, tenant) = (self.directory.clone(), tenant.clone());
        move |bytes| {
            directory.tenant(&tenant.access_key).ok_or_else(Error::unknown_key)?;
            counter.inc_by(bytes as u64);
            Ok(())
        }
    }
}

/// Logs the store's own words where the fault is the platform's.
async fn store_error(store: &Store, request: &Admitted, answer: reqwest::Response) -> Error {
    let status = answer.status();
    let body = read_body(answer).await.ok().flatten().unwrap_or_default();
    let error = response::error(status, (request.method != Method::HEAD).then_some(&body));
    if error.is_platforms_fault() {
        let (status, answer) = (status.as_u16(), store.excerpt(&body));
        tracing::warn!(operation = ?request.operation, key = request.key, status, answer, "the store failed a request");
    }
    error
}
