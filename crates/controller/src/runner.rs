//! The one loop that runs every controller.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, Stream, StreamExt};

use crate::inputs::every;
use crate::queue::{Limits, Outcome, QueueKey, WorkQueue};

/// How many inputs that are ready are observed together, before anything is reconciled.
const MAX_BATCH: usize = 256;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

/// A function from a key to an [`Outcome`], and the cache that says which keys are due.
///
/// All calls come from one task, so its cache needs only a `RefCell`.
pub trait Controller {
    /// The part's name, as in `--enable` and in metric labels.
    const NAME: &'static str;
    const LIMITS: Limits = Limits::DEFAULT;

    /// What is reconciled. One key is never reconciled twice at once.
    type Key: QueueKey;
    /// A watch event, a timer's tick, or the result of background work.
    type Input;

    /// Updates the cache from inputs that arrived together, and queues the keys that they affect.
    fn observe(&self, inputs: Vec<Self::Input>, queue: &mut WorkQueue<Self::Key>);

    /// While this holds, keys are queued and none is reconciled.
    fn is_paused(&self) -> bool {
        false
    }

    /// Reads, decides and writes for one key. It may be dropped at any `await`.
    fn reconcile(&self, key: &Self::Key) -> impl Future<Output = Outcome>;
}

/// `beat` is called every second, as a sign that the loop is turning.
pub(crate) async fn run<C: Controller>(
    controller: &C,
    inputs: impl Stream<Item = C::Input>,
    is_dry_run: bool,
    beat: impl Fn(),
) -> Infallible {
    let mut batches = pin!(inputs.ready_chunks(MAX_BATCH));
    let mut heartbeats = pin!(every(HEARTBEAT_PERIOD));
    let mut queue = WorkQueue::new(C::LIMITS);
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(batch) = batches.next() => controller.observe(batch, &mut queue),
            Some((key, outcome)) = running.next() => {
                let outcome = if is_dry_run { Outcome::in_dry_run(outcome) } else { outcome };
                queue.finish(key, outcome, Instant::now());
            }
            () = queue.timer(), if !controller.is_paused() => {}
            _ = heartbeats.next() => beat(),
        }
        while !controller.is_paused()
            && let Some(key) = queue.pop(Instant::now())
        {
            running.push(async move {
                let outcome = controller.reconcile(&key).await;
                (key, outcome)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use futures::FutureExt;
    use futures::channel::mpsc;

    use super::*;
    use crate::object::Key;

    /// Pauses on `None`, resumes on a key, and never finishes a key in the namespace `stuck`.
    #[derive(Default)]
    struct Recorder {
        is_paused: Cell<bool>,
        reconciled: RefCell<Vec<String>>,
    }

    impl Controller for Recorder {
        const NAME: &'static str = "recorder";
        const LIMITS: Limits = Limits { per_tenant: 1, total: 2 };
        type Key = Key;
        type Input = Option<Key>;

        fn observe(&self, inputs: Vec<Option<Key>>, queue: &mut WorkQueue<Key>) {
            for input in inputs {
                self.is_paused.set(input.is_none());
                queue.extend(input);
            }
        }

        fn is_paused(&self) -> bool {
            self.is_paused.get()
        }

        async fn reconcile(&self, key: &Key) -> Outcome {
            self.reconciled.borrow_mut().push(key.to_string());
            if &*key.namespace == "stuck" {
                std::future::pending::<()>().await;
            }
            Outcome::DONE
        }
    }

    #[tokio::test]
    async fn keys_wait_out_a_pause_and_a_stuck_tenant_delays_no_other() {
        let (recorder, (sender, inputs)) = (Recorder::default(), mpsc::unbounded());
        let mut runner = pin!(tokio::task::unconstrained(run(&recorder, inputs, false, || ())));
        let mut send = |inputs: &[&str]| {
            for text in inputs {
                sender.unbounded_send(Key::parse(text)).unwrap();
            }
            assert!(runner.as_mut().now_or_never().is_none());
            recorder.reconciled.take()
        };
        assert_eq!(send(&["stuck/1", "stuck/2", "a/1", "a/1", "(pause)"]), [""; 0]);
        assert_eq!(send(&["a/2"]), ["stuck/1", "a/1", "a/2"]);
    }
}
