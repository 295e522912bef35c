//! Keeps a replica from acting while it may not be the leader.

use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug)]
enum State {
    Open,
    OpenUntil(Instant),
    Closed,
}

/// It closes by the clock, not by a message, so a process that wakes from a pause finds it closed
/// before it has learnt anything else.
#[derive(Clone, Debug)]
pub struct Fence(watch::Sender<State>);

impl Fence {
    pub(crate) fn open() -> Self {
        Self(watch::Sender::new(State::Open))
    }

    pub(crate) fn open_until(&self, end: Instant) {
        self.0.send_replace(State::OpenUntil(end));
    }

    pub(crate) fn close(&self) {
        self.0.send_replace(State::Closed);
    }

    pub fn is_open(&self) -> bool {
        match *self.0.borrow() {
            State::Open => true,
            State::OpenUntil(end) => Instant::now() < end,
            State::Closed => false,
        }
    }

    /// Runs `work`, which takes no step while the fence is closed and goes on if it opens again.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut changes = self.0.subscribe();
        loop {
            let step = std::future::poll_fn(|context| {
                if self.is_open() {
                    work.as_mut().poll(context).map(Some)
                } else {
                    Poll::Ready(None)
                }
            });
            if let Some(result) = step.await {
                return result;
            }
            // It cannot fail: `self` is a sender.
            let _ = changes.changed().await;
        }
    }
}

/// It is read as it is scraped: behind a closed fence, nothing runs that could set a gauge.
impl EncodeMetric for Fence {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        encoder.encode_gauge(&i64::from(self.is_open()))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn work_that_is_woken_after_the_end_waits_for_a_renewal() {
        let fence = Fence::open();
        let (wake, woken) = tokio::sync::oneshot::channel();
        let mut work = pin!(fence.guard(woken));
        assert_eq!(work.as_mut().now_or_never(), None);

        fence.open_until(Instant::now());
        wake.send("done").unwrap();
        assert_eq!(work.as_mut().now_or_never(), None);
        fence.open_until(Instant::now() + Duration::from_hours(1));
        assert_eq!(work.now_or_never(), Some(Ok("done")));
    }
}
