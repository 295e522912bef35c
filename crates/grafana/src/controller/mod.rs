//! `tenantry run --enable grafana`: a cycle for each GrafanaToken, each time that it is due.
//!
//! Grafana cannot be watched, so time drives this loop, not the work queue. Each Grafana has one
//! cycle at a time: a refused login is then known before the next is tried, and a Grafana that
//! hangs delays no other.

mod check;
mod declared;
mod logins;
mod metrics;
mod status;

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use tenantry_cluster::endpoint::BaseUrl;
use tenantry_cluster::{Backoff, Change, Context, Key, Need, Notice, WatchSpec};

use self::check::Login;
use self::declared::{DEFAULT_INTERVAL, Declared, SHORTEST_INTERVAL};
use self::logins::Logins;
use self::metrics::TokenMetrics;
use crate::api::GRAFANA_TOKENS;
use crate::{Cause, Failure, Report};

const PART: &str = "grafana";
const TICK: Duration = Duration::from_millis(250);
/// A login that timed out may have counted as a wrong one; this makes four in five minutes.
const FIRST_RETRY: Duration = Duration::from_secs(30);

/// Runs until it is dropped, which is safe at any point.
pub async fn run(context: Context) -> Infallible {
    let mut changes = context.watcher.watch(PART, WatchSpec::all(&GRAFANA_TOKENS, Need::Required));
    let mut schedule = Schedule::new(&context);
    let mut running = FuturesUnordered::new();
    let heartbeat = context.health.heartbeat(PART);
    let mut tick = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                schedule.apply(change);
                continue;
            }
            Some(finished) = running.next() => schedule.finish(finished),
            _ = tick.tick() => heartbeat.beat(),
        }
        running.extend(schedule.take_due().into_iter().map(|turn| turn.run(&context)));
    }
}

struct Schedule {
    entries: BTreeMap<Key, Entry>,
    is_synced: bool,
    running: HashSet<Key>,
    /// The Grafanas that have a cycle under way.
    busy: HashSet<BaseUrl>,
    logins: Logins,
    metrics: TokenMetrics,
    is_dry_run: bool,
}

struct Entry {
    declared: Declared,
    due: Instant,
    /// Cycles in a row that had no answer.
    unanswered: u32,
}

struct Turn {
    declared: Declared,
    /// Why it must leave the work to an older object.
    conflict: Option<Failure>,
    logins: Logins,
}

struct Finished {
    declared: Declared,
    report: Report,
    login: Login,
    status_failed: bool,
}

impl Schedule {
    fn new(context: &Context) -> Self {
        Self {
            entries: BTreeMap::new(),
            is_synced: false,
            running: HashSet::new(),
            busy: HashSet::new(),
            logins: Logins::default(),
            metrics: TokenMetrics::new(&context.metrics),
            is_dry_run: context.writer.is_dry_run(),
        }
    }

    fn apply(&mut self, change: Change<Declared>) {
        match change {
            Change::Applied(key, declared) => {
                if let Some(refusal) = &declared.status.refused_login {
                    self.logins.note_refused(refusal, Timestamp::now());
                }
                let known = self.entries.get_mut(&key);
                if let Some(entry) = known.filter(|it| it.declared.is_same_spec(&declared)) {
                    entry.declared = declared;
                } else {
                    if !self.entries.contains_key(&key) {
                        self.metrics.add(&key);
                    }
                    self.entries
                        .insert(key, Entry { declared, due: Instant::now(), unanswered: 0 });
                }
            }
            Change::Deleted(key) => {
                self.entries.remove(&key);
                self.metrics.remove(&key);
            }
            Change::Synced => self.is_synced = true,
            Change::Lost => self.is_synced = false,
        }
    }

    fn take_due(&mut self) -> Vec<Turn> {
        let now = Instant::now();
        let mut due: Vec<_> =
            self.entries.values().filter(|entry| self.is_synced && entry.due <= now).collect();
        due.sort_by_key(|entry| entry.due);
        let mut turns = Vec::new();
        for Entry { declared, .. } in due {
            if self.running.contains(&declared.key)
                || declared.url().is_some_and(|url| !self.busy.insert(url.clone()))
            {
                continue;
            }
            self.running.insert(declared.key.clone());
            turns.push(Turn {
                declared: declared.clone(),
                conflict: self.entries.values().find_map(|it| declared.yields_to(&it.declared)),
                logins: self.logins.clone(),
            });
        }
        turns
    }

    fn finish(&mut self, Finished { declared, report, login, status_failed }: Finished) {
        let now = Timestamp::now();
        self.running.remove(&declared.key);
        if let Some(url) = declared.url() {
            self.busy.remove(url);
        }
        match login {
            Login::Accepted(attempt) => self.logins.note_accepted(attempt),
            Login::Refused(refusal) => self.logins.note_refused(&refusal, now),
            Login::Unsettled => {}
        }
        // An object that was edited meanwhile is due already.
        let entry = self.entries.get_mut(&declared.key);
        let Some(entry) = entry.filter(|it| it.declared.is_same_spec(&declared)) else { return };
        self.metrics.count(&declared.key, &report, self.is_dry_run, now);

        let interval = declared.settings.as_ref().map_or(DEFAULT_INTERVAL, |it| it.interval);
        let is_unanswered =
            status_failed || report.failure().is_some_and(|it| it.cause.is_unknown());
        entry.unanswered = if is_unanswered { entry.unanswered.saturating_add(1) } else { 0 };
        let wait = match report.result.ok().and_then(|settled| settled.next) {
            _ if is_unanswered => {
                Backoff { first: FIRST_RETRY, cap: interval }.after(entry.unanswered)
            }
            Some(next) => Duration::try_from(next.duration_since(now)).unwrap_or_default(),
            None => interval,
        };
        entry.due = Instant::now() + wait.clamp(SHORTEST_INTERVAL, interval);
    }
}

impl Turn {
    async fn run(self, context: &Context) -> Finished {
        let Self { declared, conflict, logins } = self;
        let (report, login) = match (&declared.settings, conflict) {
            (Err(error), _) => (Cause::InvalidSpec.saying(error).into(), Login::Unsettled),
            (_, Some(conflict)) => (conflict.into(), Login::Unsettled),
            (Ok(settings), None) => check::check(context, settings, &logins).await,
        };

        let object = &declared.key;
        for change in &report.changes {
            if context.writer.is_dry_run() {
                tracing::info!(%object, "dry run: {change}");
            } else {
                context.events.report(Notice::new(declared.subject(), change, change.to_string()));
            }
        }
        if let Some(failure) = report.failure() {
            tracing::warn!(%object, %failure, "the token is not known to work");
            context.events.report(Notice::new(
                declared.subject(),
                &failure.cause,
                &failure.message,
            ));
        }
        let is_only_planned = context.writer.is_dry_run() && !report.changes.is_empty();
        let status_failed = match status::decide(&declared, &report, &login, Timestamp::now()) {
            Some(write) if !is_only_planned => context.writer.send(&write).await.is_err(),
            _ => false,
        };
        Finished { declared, report, login, status_failed }
    }
}
