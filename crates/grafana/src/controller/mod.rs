//! `tenantry run --enable grafana`: reconciles each GrafanaToken when it changes, and then at its
//! interval, because Grafana cannot be watched.
//!
//! Each Grafana has one reconcile at a time. So a refused login is known before the next is tried,
//! and a Grafana that hangs delays no other.

mod cached;
mod connect;
mod logins;
mod metrics;
mod status;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::{
    Backoff, Change, Context, Controller, Event, Key, Limits, Need, Outcome, QueueKey, WatchSpec,
    WorkQueue,
};

use self::cached::{CachedToken, DEFAULT_INTERVAL, MIN_INTERVAL};
use self::connect::LoginResult;
use self::logins::LoginHistory;
use self::metrics::TokenMetrics;
use crate::api::GRAFANA_TOKENS;
use crate::{Cause, Failure, Report};

/// A login that timed out may have counted as a wrong one; this makes four in five minutes.
const FIRST_RETRY: Duration = Duration::from_secs(30);

/// Runs until it is dropped, which is safe at any point.
pub async fn run(context: Context) -> Infallible {
    let changes =
        context.watcher.watch(Tokens::NAME, WatchSpec::all(&GRAFANA_TOKENS, Need::Required));
    let state = State {
        entries: BTreeMap::new(),
        is_synced: false,
        logins: LoginHistory::default(),
        metrics: TokenMetrics::new(&context.metrics),
    };
    context.run(&Tokens { context: &context, state: RefCell::new(state) }, changes).await
}

/// A GrafanaToken, queued with the others for the same Grafana.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct TokenKey {
    /// Empty if the spec is invalid.
    url: Arc<str>,
    object: Key,
}

impl TokenKey {
    fn of(token: &CachedToken) -> Self {
        let url = token.url().map(ToString::to_string).unwrap_or_default();
        Self { url: url.into(), object: token.key.clone() }
    }
}

impl QueueKey for TokenKey {
    fn tenant(&self) -> &Arc<str> {
        &self.url
    }
}

struct Tokens<'a> {
    context: &'a Context,
    state: RefCell<State>,
}

struct State {
    entries: BTreeMap<Key, Entry>,
    is_synced: bool,
    logins: LoginHistory,
    metrics: TokenMetrics,
}

struct Entry {
    token: CachedToken,
    /// Reconciles in a row that had no answer.
    unanswered: u32,
    /// Held during a reconcile. An edit of the URL changes the key, and must not start a second.
    in_progress: Arc<tokio::sync::Mutex<()>>,
}

impl Controller for Tokens<'_> {
    const NAME: &'static str = "grafana";
    const LIMITS: Limits = Limits { per_tenant: 1, total: usize::MAX };
    type Key = TokenKey;
    type Input = Change<CachedToken>;

    fn observe(&self, changes: Vec<Change<CachedToken>>, queue: &mut WorkQueue<TokenKey>) {
        let mut state = self.state.borrow_mut();
        queue.extend(changes.into_iter().filter_map(|change| state.apply(change)));
    }

    /// An older GrafanaToken that claims the same Secret may be missing from the cache.
    fn is_paused(&self) -> bool {
        !self.state.borrow().is_synced
    }

    async fn reconcile(&self, key: &TokenKey) -> Outcome {
        let lock = self.state.borrow().entry(key).map(|entry| Arc::clone(&entry.in_progress));
        let Some(lock) = lock else { return Outcome::DONE };
        let _in_progress = lock.lock().await;
        let Some((token, conflict, logins)) = self.state.borrow().read(key) else {
            return Outcome::DONE;
        };
        let (report, login) = match (&token.settings, conflict) {
            (Err(error), _) => (Cause::InvalidSpec.because(error).into(), LoginResult::Unknown),
            (_, Some(conflict)) => (conflict.into(), LoginResult::Unknown),
            (Ok(settings), None) => connect::run_cycle(self.context, settings, &logins).await,
        };
        self.report(&token, &report);

        let is_dry_run = self.context.writer.is_dry_run();
        let is_only_planned = is_dry_run && !report.changes.is_empty();
        let status_failed = match status::decide(&token, &report, &login, Timestamp::now()) {
            Some(write) if !is_only_planned => self.context.writer.send(&write).await.is_err(),
            _ => false,
        };
        let mut state = self.state.borrow_mut();
        match login {
            LoginResult::Accepted(attempt) => state.logins.note_accepted(attempt),
            LoginResult::Refused(refusal) => state.logins.note_refused(&refusal, Timestamp::now()),
            LoginResult::Unknown => {}
        }
        Outcome::DONE.requeue_after(state.finish(&token, report, status_failed, is_dry_run))
    }
}

impl Tokens<'_> {
    fn report(&self, token: &CachedToken, report: &Report) {
        let (Context { writer, events, .. }, object) = (self.context, &token.key);
        for change in &report.changes {
            if writer.is_dry_run() {
                tracing::info!(%object, "dry run: {change}");
            } else {
                events.report(Event::new(token.subject(), change, change.to_string()));
            }
        }
        if let Some(failure) = report.failure() {
            tracing::warn!(%object, %failure, "the token is not known to work");
            events.report(Event::new(token.subject(), &failure.cause, &failure.message));
        }
    }
}

impl State {
    /// Returns the key to reconcile, if the spec is new or has changed.
    fn apply(&mut self, change: Change<CachedToken>) -> Option<TokenKey> {
        let (object, token) = change.unpack(&mut self.is_synced)?;
        let Some(token) = token else {
            self.entries.remove(&object);
            self.metrics.remove(&object);
            return None;
        };
        if let Some(refusal) = &token.status.refused_login {
            self.logins.note_refused(refusal, Timestamp::now());
        }
        let key = TokenKey::of(&token);
        let Some(entry) = self.entries.get_mut(&object) else {
            self.metrics.add(&object);
            self.entries
                .insert(object, Entry { token, unanswered: 0, in_progress: Arc::default() });
            return Some(key);
        };
        let before = std::mem::replace(&mut entry.token, token);
        if before.is_same_spec(&entry.token) {
            return None;
        }
        entry.unanswered = 0;
        Some(key)
    }

    /// `None` if the object is gone, or now names another Grafana.
    fn entry(&self, key: &TokenKey) -> Option<&Entry> {
        self.entries.get(&key.object).filter(|entry| TokenKey::of(&entry.token) == *key)
    }

    /// The object, why it must leave the work to an older one, and the logins tried so far.
    fn read(&self, key: &TokenKey) -> Option<(CachedToken, Option<Failure>, LoginHistory)> {
        let token = &self.entry(key)?.token;
        let conflict = self.entries.values().find_map(|other| token.conflict_with(&other.token));
        Some((token.clone(), conflict, self.logins.clone()))
    }

    /// Counts the result, and returns how long until the next reconcile.
    fn finish(
        &mut self,
        token: &CachedToken,
        report: Report,
        status_failed: bool,
        is_dry_run: bool,
    ) -> Option<Duration> {
        let now = Timestamp::now();
        // An object that was edited meanwhile is queued already.
        let entry = self.entries.get_mut(&token.key);
        let entry = entry.filter(|entry| entry.token.is_same_spec(token))?;
        self.metrics.count(&token.key, &report, is_dry_run, now);

        let interval = token.settings.as_ref().map_or(DEFAULT_INTERVAL, |spec| spec.interval);
        let is_unanswered =
            status_failed || report.failure().is_some_and(|failure| failure.cause.is_unknown());
        entry.unanswered = if is_unanswered { entry.unanswered.saturating_add(1) } else { 0 };
        let wait = match report.result.ok().and_then(|converged| converged.next) {
            _ if is_unanswered => {
                Backoff { first: FIRST_RETRY, cap: interval }.after(entry.unanswered)
            }
            Some(next) => Duration::try_from(next.duration_since(now)).unwrap_or_default(),
            None => interval,
        };
        Some(wait.clamp(MIN_INTERVAL, interval))
    }
}
