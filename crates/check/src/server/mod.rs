//! Fetches what the checks of alert rules ask of a Prometheus, or reads it from a snapshot.
//!
//! ```text
//! checks ──Question──▶ Server ──▶ answer, replay ──▶ Requests ──▶ Prometheus
//!    ▲                   │
//!    └───────Facts───────┴──▶ snapshot
//! ```

mod answer;
mod loaded;
mod replay;
mod requests;
mod snapshot;
mod survey;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use tenantry_alerts::{Facts, Question, Source};
use tenantry_findings::{Engine, PrometheusVersion, Report, about};
use tenantry_manifests::Input;
use tenantry_net::prometheus::Client;
use tokio::runtime::Handle;

use self::requests::Requests;
pub use self::snapshot::SnapshotError;

const NOT_IN_SNAPSHOT: &str = "the server's snapshot was saved for other rules; save it again";

#[derive(Clone)]
pub struct ServerOptions {
    pub client: Client,
    /// What lists the loaded rules, if the server leaves them to vmalert or another ruler.
    pub ruler: Option<Client>,
    pub history: Duration,
    /// How many requests are under way at once.
    pub concurrency: usize,
    /// Also fetch what a snapshot needs to judge a name or a matcher that no rule has yet.
    pub is_for_snapshot: bool,
    /// Is told how many questions have been answered, and how many have come up.
    pub progress: Arc<dyn Fn(usize, usize) + Send + Sync>,
}

pub struct Server {
    facts: Facts,
    /// `None` for a snapshot.
    connection: Option<Connection>,
    /// The rules that are checked are the server's own. A snapshot remembers that.
    pub checks_loaded_rules: bool,
}

struct Connection {
    requests: Requests,
    options: ServerOptions,
    runtime: Handle,
}

impl Server {
    /// Never fails: what the server does not answer leaves rules "not checked".
    ///
    /// The checks wait for their answers, so the runtime needs a thread other than the one that
    /// runs them.
    pub async fn connect(options: ServerOptions) -> Self {
        let requests = Requests::new(options.client.clone());
        let ruler = options.ruler.clone().map(Requests::new);
        let facts = survey::survey(&requests, ruler.as_ref(), options.history).await;
        let connection = Connection { requests, options, runtime: Handle::current() };
        Self { facts, connection: Some(connection), checks_loaded_rules: false }
    }

    pub fn from_snapshot(path: &Path) -> Result<Self, SnapshotError> {
        let (facts, checks_loaded_rules) = snapshot::read(path)?;
        Ok(Self { facts, connection: None, checks_loaded_rules })
    }

    pub fn save_snapshot(&self, path: &Path) -> Result<(), SnapshotError> {
        snapshot::write(path, &self.facts, self.checks_loaded_rules)
    }

    /// The server's rules as rule files, but for those whose group and name `is_known` accepts.
    pub(crate) fn loaded_rules(&self, is_known: impl Fn(&str, &str) -> bool) -> Input {
        loaded::as_input(&self.facts, is_known)
    }

    /// Notes what the rules were checked against.
    pub fn describe_in(&self, report: &mut Report) {
        let facts = &self.facts;
        if facts.outage.is_some() {
            return;
        }
        let engine = match (facts.engine, facts.prometheus_version) {
            (Some(Engine::VictoriaMetrics), _) => "VictoriaMetrics",
            (_, Some(PrometheusVersion::Two)) => "Prometheus 2",
            (_, Some(PrometheusVersion::Three)) => "Prometheus 3",
            (_, None) => "a Prometheus of unknown version",
        };
        let taken =
            jiff::Timestamp::from_second(facts.end).ok().filter(|_| self.connection.is_none());
        let taken =
            taken.map(|time| format!(", in a snapshot of {}", time.strftime("%Y-%m-%d %H:%M UTC")));
        let notes = &mut report.coverage.notes;
        notes.push(format!(
            "The server is {engine}, with {} of history{}.",
            about(facts.covered()),
            taken.unwrap_or_default()
        ));
        if facts.lag > 0 {
            notes.push(format!(
                "That history ends {} earlier, with its newest sample.",
                about(facts.lag)
            ));
        }
        if facts.loaded_groups.is_empty() && facts.rules_error.is_none() {
            notes.push("It lists no rules, so what is loaded was not checked; `--ruler` names a vmalert or another ruler.".to_owned());
        }
        let large: Vec<_> = facts.large_metrics().collect();
        if let Some(first) = large.first() {
            let first = tenantry_manifests::visible(first);
            notes.push(format!("Templates were not compared with the labels of metrics that have too many series to fetch: {}, such as `{first}`.", large.len()));
        }
    }
}

impl Source for Server {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn fetch(&mut self, mut questions: BTreeSet<Question>) {
        let Some(Connection { requests, options, runtime }) = &self.connection else {
            let unanswered =
                questions.into_iter().map(|question| (question, Err(NOT_IN_SNAPSHOT.to_owned())));
            return self.facts.answers.extend(unanswered);
        };
        if options.is_for_snapshot && self.facts.outage.is_none() {
            let past = questions.iter().filter_map(|question| match question {
                Question::CurrentSeries(metric) => Some(Question::PastSeries(metric.clone())),
                _ => None,
            });
            let more: Vec<_> = past.chain([Question::MetricNames, Question::Metadata]).collect();
            questions.extend(
                more.into_iter().filter(|question| !self.facts.answers.contains_key(question)),
            );
        }
        let (history, total) =
            (self.facts.start..=self.facts.end, self.facts.answers.len() + questions.len());
        let answers = stream::iter(questions).map(async |question| {
            let answer = answer::answer(requests, &history, &question).await;
            (question, answer.map_err(|error| requests::describe(&error)))
        });
        runtime.block_on(answers.buffer_unordered(options.concurrency).for_each(
            |(question, answer)| {
                self.facts.answers.insert(question, answer);
                (options.progress)(self.facts.answers.len(), total);
                std::future::ready(())
            },
        ));
    }
}
