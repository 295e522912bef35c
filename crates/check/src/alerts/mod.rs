//! `tenantry run --enable alerts`: keeps checking the cluster's rules, and the server's own.
//!
//! The rules are analysed together, so there is one key. The server's answers are kept for one
//! interval: an edit meanwhile is checked at once, and asks only what no rule had asked before.

mod metrics;
mod results;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, StreamExt};
use kube::core::ApiResource;
use tenantry_alerts::{Deployment, Source};
use tenantry_controller::{
    Change, Context, Controller, Event, EventRecorder, Key, Need, Object, Outcome, Reason, Reduce,
    WatchSpec, WorkQueue,
};
use tenantry_findings::{Report, Severity};

use self::metrics::AlertMetrics;
use self::results::Results;
pub(crate) use self::results::RuleFinding;
use crate::rules::{PROMETHEUS_RULES, RuleObject, VM_RULES, add_objects, check_input};
use crate::server::{Server, ServerOptions};

/// However often rules are edited, they are analysed no more often than this.
const MIN_PAUSE: Duration = Duration::from_secs(2);
/// After the server did not answer.
const RETRY: Duration = Duration::from_mins(1);
/// How long an operator and its Prometheus may take to load an edit.
const RELOAD_TIME: Duration = Duration::from_mins(5);
const MAX_EVENTS_PER_OBJECT: usize = 10;
/// The reason of its Events.
pub(crate) const BROKEN_RULE: &str = "BrokenRule";

pub struct Config {
    pub server: ServerOptions,
    pub interval: Duration,
    /// Of the labels of the objects that the server should load.
    pub selector: Option<String>,
    pub settings: tenantry_alerts::Settings,
    /// Severities, and checks that are off.
    pub checks: tenantry_findings::Config,
}

/// Runs until it is dropped, which is safe at any point.
pub async fn run(context: Context, mut config: Config) -> Infallible {
    (config.settings.deployment, config.settings.asks_only_about_loaded) =
        (Deployment::Deployed, true);
    let kinds: [&'static ApiResource; 2] = [&PROMETHEUS_RULES, &VM_RULES];
    let watches = kinds.into_iter().enumerate().map(|(kind, resource)| {
        let spec = WatchSpec {
            label_selector: config.selector.clone(),
            ..WatchSpec::all(resource, Need::IfInstalled)
        };
        context.watcher.watch(Alerts::NAME, spec).map(move |change| {
            (kind, change.map(|Whole(object)| RuleObject::new(resource, object)))
        })
    });
    let changes = stream::select_all(watches);
    let state = State {
        objects: BTreeMap::new(),
        is_synced: [false; 2],
        server: None,
        checked_at: None,
        results: None,
        metrics: AlertMetrics::new(&context.metrics),
    };
    context
        .run(
            &Alerts { context: &context, config: Arc::new(config), state: RefCell::new(state) },
            changes,
        )
        .await
}

struct Whole(Object);

impl Reduce for Whole {
    fn reduce(object: Object) -> Self {
        Self(object)
    }
}

struct Alerts<'a> {
    context: &'a Context,
    config: Arc<Config>,
    state: RefCell<State>,
}

struct State {
    /// By kind and key, each with the time of its last edit, if that was seen.
    objects: BTreeMap<(usize, Key), (Arc<RuleObject>, Option<Instant>)>,
    is_synced: [bool; 2],
    /// With the time at which it was first asked.
    server: Option<(Server, Instant)>,
    checked_at: Option<Instant>,
    results: Option<Results>,
    metrics: AlertMetrics,
}

struct BrokenRule;

impl Reason for BrokenRule {
    fn name(&self) -> &'static str {
        BROKEN_RULE
    }
}

impl Controller for Alerts<'_> {
    const NAME: &'static str = "alerts";
    type Key = Key;
    type Input = (usize, Change<RuleObject>);

    fn observe(&self, changes: Vec<Self::Input>, queue: &mut WorkQueue<Key>) {
        let state = &mut *self.state.borrow_mut();
        for (kind, change) in changes {
            match change.unpack(&mut state.is_synced[kind]) {
                Some((key, Some(object))) => {
                    let known = state.objects.get(&(kind, key.clone()));
                    if known.is_some_and(|(known, _)| {
                        known.spec == object.spec && known.subject == object.subject
                    }) {
                        continue;
                    }
                    state.objects.insert(
                        (kind, key),
                        (Arc::new(object), state.is_synced[kind].then(Instant::now)),
                    );
                }
                Some((key, None)) => drop(state.objects.remove(&(kind, key))),
                None => {}
            }
            queue.push(Key::new("", "rules"));
        }
    }

    /// A recording rule that the cache lacks may exist.
    fn is_paused(&self) -> bool {
        self.state.borrow().is_synced != [true; 2]
    }

    async fn reconcile(&self, _: &Key) -> Outcome {
        let pause =
            self.state.borrow().checked_at.and_then(|last| MIN_PAUSE.checked_sub(last.elapsed()));
        if pause.is_some() {
            return Outcome::DONE.requeue_after(pause);
        }
        let kept = self
            .state
            .borrow_mut()
            .server
            .take()
            .filter(|(server, since)| since.elapsed() < self.lifetime(server));
        let (server, since) = match kept {
            Some(kept) => kept,
            None => (Server::connect(self.config.server.clone()).await, Instant::now()),
        };
        let objects: Vec<_> = self
            .state
            .borrow()
            .objects
            .values()
            .map(|(object, edited)| {
                (Arc::clone(object), edited.is_some_and(|edited| edited + RELOAD_TIME > since))
            })
            .collect();
        let config = Arc::clone(&self.config);
        let checking = tokio::task::spawn_blocking(move || check(&config, server, objects));
        // It fails only if the process is ending.
        let Ok((server, objects, report)) = checking.await else { return Outcome::DONE };

        let earlier = self.state.borrow_mut().results.take();
        let results = Results::new(&report, &objects, earlier.as_ref());
        results.log_news_since(earlier.as_ref());
        self.report_events(&results, &objects);
        let facts = server.facts();
        if let Some(why) = facts.outage.as_ref().or(facts.rules_error.as_ref()) {
            tracing::warn!("rules are not checked: {why}");
        }
        let due = self.lifetime(&server).saturating_sub(since.elapsed());
        let mut state = self.state.borrow_mut();
        state.metrics.show(&results, facts.outage.is_none().then_some(facts.end));
        state.results = Some(results);
        (state.server, state.checked_at) = (Some((server, since)), Some(Instant::now()));
        Outcome::DONE.requeue_after(due.min(EventRecorder::RENEWAL))
    }
}

impl Alerts<'_> {
    fn lifetime(&self, server: &Server) -> Duration {
        let is_down = server.facts().outage.is_some() || server.facts().rules_error.is_some();
        if is_down { self.config.interval.min(RETRY) } else { self.config.interval }
    }

    fn report_events(&self, results: &Results, objects: &[Arc<RuleObject>]) {
        for object in objects {
            let name = object.name();
            let own = results
                .findings_in(&object.subject.key.namespace)
                .iter()
                .filter(|finding| finding.object == name && finding.severity > Severity::Advice);
            for finding in own.take(MAX_EVENTS_PER_OBJECT) {
                self.context.events.report(Event::new(
                    object.subject.clone(),
                    &BrokenRule,
                    finding.for_tenant(),
                ));
            }
        }
    }
}

/// Each object comes with whether it is too new for the server to have loaded it.
fn check(
    config: &Config,
    mut server: Server,
    objects: Vec<(Arc<RuleObject>, bool)>,
) -> (Server, Vec<Arc<RuleObject>>, Report) {
    let new: BTreeSet<_> =
        objects.iter().filter(|(_, is_new)| *is_new).map(|(object, _)| object.name()).collect();
    let objects: Vec<_> = objects.into_iter().map(|(object, _)| object).collect();
    let known: BTreeSet<_> = objects
        .iter()
        .flat_map(|object| object.rules())
        .map(|[group, name, _]| (group, name))
        .collect();
    let (mut input, mut report) =
        (server.loaded_rules(|group, name| known.contains(&(group, name))), Report::default());
    add_objects(&objects.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &mut input, &mut report);
    check_input(&input, &config.settings, Some(&mut server), &mut report);
    report.findings.retain(|finding| {
        finding.check.name != "not-loaded" || !new.contains(finding.place.file())
    });
    report.coverage.has_server = server.facts().rules_error.is_none();
    config.checks.apply_to(&mut report);
    (server, objects, report)
}
