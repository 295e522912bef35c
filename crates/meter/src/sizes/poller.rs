//! One task for each metrics endpoint, so that a dead one delays nothing but its own buckets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use tenantry_controller::{Backoff, Counters, Metrics};
use tenantry_ledger::{Backfill, Event, Provenance, TrafficQuery};
use tenantry_net::BaseUrl;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::falls::{GAUGE_LAG, LOOK_BACK_AT_START, Trend};
use super::gateways::{Reading, Stale, Verdict};
use super::query::{Failure, Store, batches};
use super::routing::Endpoint;
use super::size::Cause;
use super::volume_servers::{Holders, Scrapes};
use super::{Endpoints, Measure, Route, Timeouts, backfill, traffic};

const BUCKETS_PER_QUERY: usize = 250;
const BUCKETS_PER_HISTORY_QUERY: usize = 25;
/// The wait after failed polls grows to this many intervals.
const MAX_WAIT_IN_INTERVALS: u32 = 4;
/// New claims come in bursts, and are asked for together.
const GATHER_NEW_BUCKETS: Duration = Duration::from_millis(500);

type Names = BTreeSet<Arc<str>>;
type Answers = BoxFuture<'static, Vec<Event>>;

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
            let poller = Poller::new(self.endpoints.store(&endpoint), self.timeouts);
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
        ranges: Vec<Backfill>,
        route: impl Fn(&str) -> Route,
    ) -> Vec<Answers> {
        let zero_wait = self.timeouts.zero_wait;
        let groups = self.by_endpoint(ranges, |range| route(&range.tenant));
        groups
            .map(|(store, provenance, ranges)| {
                backfill::fill(store, provenance, ranges, zero_wait).boxed()
            })
            .collect()
    }

    /// A future for each endpoint, which reads its buckets' counters.
    pub(crate) fn traffic(
        &self,
        buckets: Vec<TrafficQuery>,
        route: impl Fn(&str) -> Route,
        now: i64,
    ) -> Vec<Answers> {
        let next = now.saturating_add_unsigned(self.timeouts.poll_interval.as_secs().max(1));
        let groups = self.by_endpoint(buckets, |query| route(&query.tenant));
        groups
            .map(|(store, provenance, buckets)| {
                traffic::count(store, provenance, buckets, now..next).boxed()
            })
            .collect()
    }

    /// Each group with its store if it has one, and what that store's word is worth.
    fn by_endpoint<T>(
        &self,
        questions: Vec<T>,
        route: impl Fn(&T) -> Route,
    ) -> impl Iterator<Item = (Option<Store>, Provenance, Vec<T>)> {
        let mut groups = BTreeMap::<Option<Endpoint>, Vec<_>>::new();
        for question in questions {
            let endpoint =
                if let Route::To(endpoint) = route(&question) { Some(endpoint) } else { None };
            groups.entry(endpoint).or_default().push(question);
        }
        groups.into_iter().map(|(endpoint, questions)| {
            let is_tenants = endpoint.as_ref().is_some_and(|endpoint| endpoint.is_tenants);
            let provenance =
                if is_tenants { Provenance::SelfReported } else { Provenance::Measured };
            (endpoint.map(|endpoint| self.endpoints.store(&endpoint.url)), provenance, questions)
        })
    }
}

pub(super) struct Poller {
    store: Store,
    stale: HashMap<(Arc<str>, Measure), Stale>,
    trends: HashMap<(Arc<str>, Measure), Trend>,
    /// How long a volume server must have been back.
    settle: Duration,
}

pub(super) struct PollResult {
    pub verdicts: HashMap<Arc<str>, [Verdict; 2]>,
    pub failure: Option<Failure>,
}

type Dispute = (Arc<str>, Vec<Reading>);

impl Poller {
    pub(super) fn new(store: Store, timeouts: Timeouts) -> Self {
        Self {
            store,
            stale: HashMap::new(),
            trends: HashMap::new(),
            settle: timeouts.zero_wait.min(GAUGE_LAG),
        }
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
            // Between polls, only buckets that are new are asked for, and only of a working endpoint.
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
            self.trends.retain(|(name, _), _| all.contains(name));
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
        if self.store.has_volume_servers() {
            for batch in batches(names, BUCKETS_PER_QUERY) {
                self.confirm_falls(batch, &mut round).await;
            }
        }
        round
    }

    /// Takes the size out of each verdict that is a fall which the volume servers do not bear out.
    async fn confirm_falls(&mut self, names: &[Arc<str>], round: &mut PollResult) {
        let now = Instant::now().into_std();
        let mut doubted = Vec::new();
        for (name, measure) in
            names.iter().flat_map(|name| Measure::ALL.map(|measure| (name, measure)))
        {
            let Ok(bytes) = round.verdicts[name][measure as usize].answer else { continue };
            let key = (name.clone(), measure);
            match self.trends.get_mut(&key) {
                Some(trend) if !trend.is_fall(bytes) => *trend = Trend::new(bytes, now),
                _ => doubted.push((key, bytes)),
            }
        }
        if doubted.is_empty() {
            return;
        }
        let evidence = round.unless_down(self.evidence(&doubted)).await;
        for (key, bytes) in doubted {
            let answer =
                evidence.as_ref().map_err(|cause| *cause).and_then(|(holders, scrapes)| {
                    let trend = self.trends.entry(key.clone()).or_insert(Trend::new(bytes, now));
                    trend.after(
                        bytes,
                        holders.get(&*key.0).unwrap_or(&BTreeSet::new()),
                        scrapes,
                        now,
                        self.settle,
                    )
                });
            round.verdicts.entry(key.0).and_modify(|both| both[key.1 as usize].answer = answer);
        }
    }

    /// For sizes that have fallen or are new. One that is new, and whose bucket was on a server that
    /// is gone, gets its recent peak to be compared with.
    async fn evidence(
        &mut self,
        sizes: &[((Arc<str>, Measure), u64)],
    ) -> Result<(Holders, Scrapes), Failure> {
        let (mut fallen, mut new, mut since) = (Names::new(), Names::new(), Duration::ZERO);
        for (key, _) in sizes {
            match self.trends.get(key) {
                Some(trend) => {
                    since = since.max(trend.polled_at.elapsed());
                    fallen.insert(key.0.clone())
                }
                None => new.insert(key.0.clone()),
            };
        }
        let holders_of = async |names: Names, window: Duration| {
            let (names, seconds) =
                (Vec::from_iter(names), window.min(LOOK_BACK_AT_START).as_secs());
            if names.is_empty() {
                Ok(Holders::new())
            } else {
                self.store.holders(&names, seconds).await
            }
        };
        let has_fallen = !fallen.is_empty();
        let holders = holders_of(fallen, since + GAUGE_LAG).await?;
        let mut gone = holders_of(new, LOOK_BACK_AT_START).await?;
        let scrapes = if has_fallen || !gone.is_empty() {
            self.store.scrapes().await?
        } else {
            Scrapes::default()
        };
        for servers in gone.values_mut() {
            servers.retain(|server| !scrapes.last.contains_key(server));
        }
        let names: Vec<Arc<str>> = gone
            .iter()
            .filter(|(_, servers)| !servers.is_empty())
            .map(|(name, _)| name.as_str().into())
            .collect();
        for &measure in self.store.metrics.measures().iter().filter(|_| !names.is_empty()) {
            for (name, peak) in
                self.store.peaks(measure, &names, LOOK_BACK_AT_START.as_secs()).await?
            {
                let trend = Trend::inferred(
                    peak,
                    gone.get(&name).cloned().unwrap_or_default(),
                    Instant::now().into_std(),
                );
                self.trends.entry((name.into(), measure)).or_insert(trend);
            }
        }
        Ok((holders, scrapes))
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
                let (bucket, metric, followed) =
                    (&**name, self.store.metrics.gauge(measure), verdict.answer.ok());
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
        if let Some(failure) = self.failure.as_ref().filter(|failure| failure.is_outage()) {
            return Err(failure.cause);
        }
        query.await.map_err(|failure| self.failure.insert(failure).cause)
    }
}
