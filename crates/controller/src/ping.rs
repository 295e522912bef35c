//! Whether the API server answers at all, and what its clock says. A watch that has been cut off
//! without a reset looks idle for minutes.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::Client;

const PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Ping {
    /// By this machine's clock.
    pub sent: Timestamp,
    pub is_answered: bool,
    /// From the answer's `Date` header, in whole seconds.
    pub server_time: Option<Timestamp>,
}

impl Ping {
    pub const TIMEOUT: Duration = Duration::from_secs(5);
}

/// One at once, and then one every few seconds.
pub(crate) fn pings(client: Client) -> BoxStream<'static, Ping> {
    let next = async |(client, pause): (Client, Duration)| {
        tokio::time::sleep(pause).await;
        let sent = Timestamp::now();
        let answer = tokio::time::timeout(Ping::TIMEOUT, server_time(&client)).await.ok().flatten();
        let ping =
            Ping { sent, is_answered: answer.is_some(), server_time: answer.and_then(Result::ok) };
        Some((ping, (client, PERIOD)))
    };
    stream::unfold((client, Duration::ZERO), next).boxed()
}

/// `None` without an answer.
async fn server_time(client: &Client) -> Option<Result<Timestamp, jiff::Error>> {
    let request = http::Request::get("/version").body(kube::client::Body::empty()).ok()?;
    let (head, body) = client.send(request).await.ok()?.into_parts();
    // A connection is used again only if the body has been read.
    body.collect_bytes().await.ok()?;
    let date = head.headers.get(http::header::DATE).map_or(&[][..], http::HeaderValue::as_bytes);
    Some(DateTimeParser::new().parse_timestamp(date))
}
