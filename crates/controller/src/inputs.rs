//! Inputs for a controller that do not come from a watch.

use std::time::Duration;

use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::stream::{Stream, StreamExt};

/// An input at once, and then one after each period.
pub fn every(period: Duration) -> impl Stream<Item = ()> + Send + use<> {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    futures::stream::poll_fn(move |context| interval.poll_tick(context).map(|_| Some(())))
}

/// Work that belongs to no key, whose results come back as inputs.
pub struct Background<T>(mpsc::UnboundedSender<BoxFuture<'static, T>>);

impl<T> Background<T> {
    /// The work runs only while the stream is polled, so it pauses with the controller.
    pub fn new() -> (Self, impl Stream<Item = T> + Send + use<T>) {
        let (sender, work) = mpsc::unbounded();
        (Self(sender), work.buffer_unordered(usize::MAX))
    }

    pub fn start(&self, work: impl Future<Output = T> + Send + 'static) {
        // The stream is dropped only with the controller.
        let _ = self.0.unbounded_send(Box::pin(work));
    }
}
