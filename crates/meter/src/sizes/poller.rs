//! One task for each metrics endpoint, so that a dead one delays nothing but its own buckets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use tenantry_controller::{Backoff, Counters, Metrics};
use tenantry_ledger::Backfill;
use tenantry_net::BaseUrl;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::gateways::{Reading, Stale, Verdict};
use super::query::{Failure, Store, batches};
use super::size::Cause;
use super::{Endpoints, Filled, Measure, Route, Timeouts, backfill};

const BUCKETS_PER_QUERY: usize = 250;
const BUCKETS_PER_HISTORY_QUERY: usize = 25;
/// The wait after failed polls grows to this many intervals.
const MAX_WAIT_IN_INTERVALS: u32 = 4;
/// New claims come in bursts, and are asked for together.
const GATHER_NEW_BUCKETS: Duration = Duration::from_millis(500);

type Names = BTreeSet<Arc<str>>;

/// The bucket names to ask each endpoint for.
pub(crate) type Wanted = BTreeMap<BaseUrl, Names>;

/// What one endpoint had to say about each bucket that it was asked for.
pub(crate) struct Poll {
    pub endpoint: BaseUrl,
    pub verdicts: HashMap<Arc<str>, [Verdict; 2]>,
}

pub(crate) struct Pollers {
    endpoints: Endpoints,
    timeouts: Timeouts,
    /// A poller ends when its sender is dropped.
    names: BTreeMap<BaseUrl, watch::Sender<Names>>,
    sender: mpsc::Sender<Poll>,
    results: Counters<1>,
}

impl Pollers {
    pub(crate) fn new(
        endpoints: Endpoints,
        timeouts: Timeouts,
        metrics: &Metrics,
    ) -> (Self, impl Stream<Item = Poll> + use<>) {
        let (sender, mut polls) = mpsc::channel(16);
        let results = metrics.labelled(
            "meter_bucket_polls",
            ["result"],
            "Polls of metrics endpoints: ok, or why not",
        );
        let pollers = Self { endpoints, timeouts, names: BTreeMap::new(), sender, results };
        (pollers, futures::stream::poll_fn(move |context| polls.poll_recv(context)))
    }

    pub(crate) fn set_wanted(&mut self, wanted: Wanted) {
        self.names.retain(|endpoint, _| wanted.contains_key(endpoint));
        for (endpoint, names) in wanted {
            if let Some(poller) = self.names.get(&endpoint) {
                poller.send_replace(names);
                continue;
            }
            let (sender, names) = watch::channel(names);
            let poller = Poller::new(self.endpoints.store(&endpoint));
            tokio::spawn(poller.run(
                names,
                self.timeouts.poll_interval,
                self.sender.clone(),
                self.results.clone(),
            ));
            self.names.insert(endpoint, sender);
        }
    }

    /// A future for each endpoint, which asks for its ranges in turn.
    pub(crate) fn backfill(
        &self,
        ranges: impl Iterator<Item = (Route, Backfill)>,
    ) -> impl Iterator<Item = BoxFuture<'static, Vec<Filled>>> {
        let mut by_endpoint = BTreeMap::<_, Vec<_>>::new();
        for (route, range) in ranges {
            let endpoint = if let Route::To(endpoint) = route { Some(endpoint) } else { None };
            by_endpoint.entry(endpoint).or_default().push(range);
        }
        by_endpoint.into_iter().map(|(endpoint, ranges)| {
            let store = endpoint.map(|url| self.endpoints.store(&url));
            backfill::fill(store, ranges, self.timeouts.zero_wait).boxed()
        })
    }
}

pub(super) struct Poller {
    store: Store,
    stale: HashMap<(Arc<str>, Measure), Stale>,
}

pub(super) struct PollResult {
    pub verdicts: HashMap<Arc<str>, [Verdict; 2]>,
    pub failure: Option<Failure>,
}

type Dispute = (Arc<str>, Vec<Reading>);

impl Poller {
    pub(super) fn new(store: Store) -> Self {
        Self { store, stale: HashMap::new() }
    }

    async fn run(
        mut self,
        mut wanted: watch::Receiver<Names>,
        interval: Duration,
        polls: mpsc::Sender<Poll>,
        results: Counters<1>,
    ) {
        let backoff = Backoff { first: interval, cap: interval * MAX_WAIT_IN_INTERVALS };
        let endpoint = self.store.client.url().clone();
        let mut failures = 0;
        let mut asked = Names::new();
        let mut due = Instant::now();
        loop {
            // TimeBounds polls, only buckets that are new are asked for, and only of a working endpoint.
            let is_due = tokio::select! {
                () = tokio::time::sleep_until(due) => true,
                changed = wanted.changed() => match changed {
                    Err(_) => return,
                    Ok(()) if failures > 0 => continue,
                    Ok(()) => false,
                },
            };
            if is_due {
                asked.clear();
            } else {
                tokio::time::sleep(GATHER_NEW_BUCKETS).await;
            }
            let all = wanted.borrow_and_update().clone();
            let names: Vec<_> = all.difference(&asked).cloned().collect();
            self.stale.retain(|(name, _), stale| !stale.is_empty() && all.contains(name));
            asked = all;
            if names.is_empty() && !is_due {
                continue;
            }

            let PollResult { verdicts, failure } = self.poll(&names).await;
            let result = failure.as_ref().map_or("ok", |failure| failure.cause.name());
            results.of([result]).inc();
            if let Some(Failure { detail, .. }) = &failure {
                tracing::warn!(%endpoint, cause = result, detail, "cannot measure bucket sizes");
            } else if failures > 0 {
                tracing::info!(%endpoint, "bucket sizes are measured again");
            }
            if is_due {
                failures = if failure.is_some() { u32::saturating_add(failures, 1) } else { 0 };
                due = Instant::now() + backoff.after(failures);
            }
            if polls.send(Poll { endpoint: endpoint.clone(), verdicts }).await.is_err() {
                return;
            }
        }
    }

    /// Gives a verdict for every name, whatever fails.
    pub(super) async fn poll(&mut self, names: &[Arc<str>]) -> PollResult {
        let mut round = PollResult { verdicts: HashMap::new(), failure: None };
        let mut disputes: [Vec<Dispute>; 2] = Default::default();
        for batch in batches(names, BUCKETS_PER_QUERY) {
            let mut readings = match round.unless_down(self.store.readings(batch)).await {
                Ok(readings) => readings,
                Err(cause) => {
                    let failed = [Verdict::without_size(cause); 2];
                    round.verdicts.extend(batch.iter().map(|name| (name.clone(), failed)));
                    continue;
                }
            };
            for name in batch {
                let verdicts = Measure::ALL.map(|measure| {
                    let readings =
                        readings.remove(&(name.to_string(), measure)).unwrap_or_default();
                    self.stale(name, measure).decide(&readings).unwrap_or_else(|| {
                        disputes[measure as usize].push((name.clone(), readings));
                        Verdict::without_size(Cause::GatewaysDisagree)
                    })
                });
                round.verdicts.insert(name.clone(), verdicts);
            }
        }
        for (measure, disputes) in Measure::ALL.into_iter().zip(disputes) {
            self.settle(measure, disputes.into_iter().collect(), &mut round).await;
        }
        round
    }

    async fn settle(
        &mut self,
        measure: Measure,
        disputes: BTreeMap<Arc<str>, Vec<Reading>>,
        round: &mut PollResult,
    ) {
        let names: Vec<_> = disputes.keys().cloned().collect();
        for batch in batches(&names, BUCKETS_PER_HISTORY_QUERY) {
            let mut histories = round.unless_down(self.store.histories(measure, batch)).await;
            for name in batch {
                let readings = &disputes[name];
                let verdict = match &mut histories {
                    Ok(histories) => {
                        let histories = histories.remove(&**name).unwrap_or_default();
                        self.stale(name, measure).settle(readings, &histories)
                    }
                    Err(cause) => Verdict { answer: Err(*cause), disputed: true },
                };
                let (bucket, metric, followed) = (&**name, measure.metric(), verdict.answer.ok());
                tracing::warn!(bucket, metric, ?readings, followed, "gateways disagree");
                round
                    .verdicts
                    .entry(name.clone())
                    .and_modify(|both| both[measure as usize] = verdict);
            }
        }
    }

    fn stale(&mut self, name: &Arc<str>, measure: Measure) -> &mut Stale {
        self.stale.entry((name.clone(), measure)).or_default()
    }
}

impl PollResult {
    /// Runs a query, unless an earlier one got no answer at all: each would wait out its time-out.
    async fn unless_down<T>(
        &mut self,
        query: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Cause> {
        if let Some(Failure { cause: cause @ (Cause::Timeout | Cause::Unreachable), .. }) =
            self.failure
        {
            return Err(cause);
        }
        query.await.map_err(|failure| self.failure.insert(failure).cause)
    }
}
