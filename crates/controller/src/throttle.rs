//! Obeys the API server when it answers `429 Too Many Requests` with `Retry-After`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use kube::Client;
use kube::client::Body;
use tokio::time::Instant;

/// How often one request is sent before the 429 is handed to the caller.
const MAX_ATTEMPTS: u32 = 10;
const MAX_WAIT: Duration = Duration::from_mins(5);

/// A client that waits as long as a 429 asks, and then sends the request again.
///
/// The wait is remembered by method and path. So it also holds for a caller that reaches its own
/// deadline and starts over, and a throttled namespace delays no other.
pub(crate) fn honour_retry_after(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let throttle = Arc::new(Throttle { client, not_before: Mutex::default() });
    Client::new(tower::service_fn(move |request| Arc::clone(&throttle).send(request)), namespace)
}

struct Throttle {
    client: Client,
    not_before: Mutex<HashMap<(Method, String), Instant>>,
}

impl Throttle {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let target = (head.method.clone(), head.uri.path().to_owned());
        let mut attempts = 0;
        loop {
            let not_before = self.not_before().get(&target).copied();
            if let Some(time) = not_before {
                tokio::time::sleep_until(time).await;
            }
            attempts += 1;
            let request = Request::from_parts(head.clone(), body.clone().into());
            let response = self.client.send(request).await?;
            let Some(wait) = retry_after(&response) else { return Ok(response) };

            let (path, seconds) = (&target.1, wait.as_secs());
            tracing::info!(path, seconds, "the API server is throttling requests; waiting");
            let (mut not_before, now) = (self.not_before(), Instant::now());
            not_before.retain(|_, time| *time > now);
            not_before.insert(target.clone(), now + wait);
            if attempts == MAX_ATTEMPTS {
                return Ok(response);
            }
        }
    }

    fn not_before(&self) -> MutexGuard<'_, HashMap<(Method, String), Instant>> {
        self.not_before.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_WAIT))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// The second at which each request arrived, and its path.
    type Arrivals = Arc<Mutex<Vec<(u64, String)>>>;

    /// A server that answers its first `refusals` requests with 429 and `Retry-After: 30`.
    fn throttled_client(refusals: usize) -> (Client, Arrivals) {
        let (arrivals, start) = (Arrivals::default(), Instant::now());
        let log = Arc::clone(&arrivals);
        let server = tower::service_fn(move |request: Request<Body>| {
            let mut log = log.lock().unwrap();
            log.push((start.elapsed().as_secs(), request.uri().path().to_owned()));
            let status = if log.len() <= refusals { 429 } else { 200 };
            let response = Response::builder().status(status).header("Retry-After", "30");
            std::future::ready(Ok::<_, Infallible>(response.body(Body::from(vec![])).unwrap()))
        });
        (honour_retry_after(Client::new(server, "default")), arrivals)
    }

    async fn get(client: &Client, path: &str) -> kube::Result<String> {
        client.request_text(Request::get(path).body(vec![]).unwrap()).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_wait_outlasts_a_caller_s_deadline_and_holds_for_that_path_only() {
        let (client, arrivals) = throttled_client(1);
        assert!(tokio::time::timeout(Duration::from_secs(20), get(&client, "/a")).await.is_err());
        get(&client, "/b").await.unwrap();
        get(&client, "/a").await.unwrap();
        let expected = [(0, "/a".to_owned()), (20, "/b".to_owned()), (30, "/a".to_owned())];
        assert_eq!(*arrivals.lock().unwrap(), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_sent_again_after_each_wait_but_not_for_ever() {
        let (client, arrivals) = throttled_client(12);
        assert!(get(&client, "/a").await.is_err());
        get(&client, "/a").await.unwrap();
        let seconds: Vec<_> = arrivals.lock().unwrap().iter().map(|(second, _)| *second).collect();
        assert_eq!(seconds, (0..13).map(|attempt| attempt * 30).collect::<Vec<_>>());
    }
}
