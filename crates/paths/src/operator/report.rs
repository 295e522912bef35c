//! Events, metrics and log lines, which tell of every tenant.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tenantry_cluster::{Action, ApiError, Gauge, Metrics, Notice, Retry, Write};

use super::observed::Id;
use super::plan::{Plan, Surveyed};
use super::status::MOST_CLAIMS;
use crate::survey::{Cause, Path, State, Survey, Tenant};

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Path(State),
    ClaimIgnored,
    EndpointUnresolved,
    InvalidSpec,
    PolicyNameTaken,
    PolicyRefused,
    ProbeFailed,
    ProbeNotRun,
}

impl tenantry_cluster::Reason for Reason {
    fn name(&self) -> &'static str {
        match self {
            Self::Path(State::Open) => "PathOpen",
            Self::Path(State::Opened) => "PathOpened",
            Self::Path(State::Depends) => "PathDepends",
            Self::Path(State::Blocked) => "PathBlocked",
            Self::ClaimIgnored => "ClaimIgnored",
            Self::EndpointUnresolved => "EndpointUnresolved",
            Self::InvalidSpec => "InvalidSpec",
            Self::PolicyNameTaken => "PolicyNameTaken",
            Self::PolicyRefused => "PolicyRefused",
            Self::ProbeFailed => "ProbeFailed",
            Self::ProbeNotRun => "ProbeNotRun",
        }
    }

    fn is_warning(&self) -> bool {
        !matches!(self, Self::Path(state) if state.works())
    }
}

/// All are about the SharedService, and so land in `default`, where tenants do not read.
pub(super) fn notices(before: Option<&Plan>, plan: &Plan) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (name, Surveyed { declared, survey }) in &plan.services {
        let before = before.and_then(|plan| plan.services.get(name)?.survey.as_ref().ok());
        let news = match survey {
            Ok(survey) => news(before, survey),
            Err(error) => vec![(Reason::InvalidSpec, error.to_string())],
        };
        notices.extend(
            news.into_iter()
                .map(|(reason, message)| Notice::new(declared.subject.clone(), &reason, message)),
        );
    }
    notices
}

/// Problems for as long as they last, and good news once.
fn news(before: Option<&Survey>, survey: &Survey) -> Vec<(Reason, String)> {
    let mut news = Vec::new();
    for resolution in &survey.endpoints {
        let url = &resolution.endpoint.url;
        news.extend(
            resolution
                .problem
                .iter()
                .map(|why| (Reason::EndpointUnresolved, format!("{url}: {why}"))),
        );
        let rivals = resolution.rivals.iter().take(MOST_CLAIMS);
        news.extend(rivals.map(|rival| (Reason::ClaimIgnored, resolution.ignored(rival))));
    }
    for (namespace, tenant) in &survey.tenants {
        let best = tenant.best();
        let unchanged = || {
            let before = before.and_then(|it| it.tenants.get(namespace)).map(Tenant::best);
            before.is_some_and(|it| {
                it.works() && (it.state, &it.endpoint) == (best.state, &best.endpoint)
            })
        };
        // The first passes in a moment, and the second has one Event for all tenants.
        let is_told = matches!(best.cause, Cause::Opening | Cause::Unresolved)
            || (best.state.works() && (unchanged() || !best.works()));
        news.extend((!is_told).then(|| (Reason::Path(best.state), best.describe(namespace))));
        let taken = tenant.paths().iter().filter(|path| path.cause == Cause::NameTaken);
        news.extend(taken.map(|path| (Reason::PolicyNameTaken, path.describe(namespace))));
        let failed = tenant.paths().iter().filter(|it| it.state.works() && !it.works());
        news.extend(failed.map(|path| (Reason::ProbeFailed, path.describe(namespace))));
    }
    // One cause is often that of all tenants, and the status names them.
    let mut problems =
        survey.tenants.iter().filter_map(|(name, it)| Some((name, it.probe_problem()?)));
    news.extend(problems.next().map(|(name, why)| (Reason::ProbeNotRun, format!("{name}: {why}"))));
    news
}

/// For a write that trying again will not mend.
pub(super) fn refusal(plan: &Plan, id: &Id, write: &Write, error: &ApiError) -> Option<Notice> {
    // As when --cni names Cilium and its CRDs are not installed.
    let has_no_place = error.is_not_found() && matches!(write.action, Action::Create(_));
    let subject = &plan.services.get(&plan.wanted.get(id)?.0)?.declared.subject;
    let (verb, kind, key) = (write.action.verb(), &write.resource.kind, &write.key);
    let message = format!("cannot {verb} {kind} {key}: {error}");
    (error.retry == Retry::Later || has_no_place)
        .then(|| Notice::new(subject.clone(), &Reason::PolicyRefused, message))
}

pub(super) fn log_warnings(before: Option<&Plan>, plan: &Plan) {
    if let Some(cni) = plan.cni.filter(|_| before.and_then(|it| it.cni) != plan.cni) {
        tracing::info!(?cni, "judging and writing policies for this CNI");
    }
    for warning in
        plan.warnings.iter().filter(|&it| before.is_none_or(|plan| !plan.warnings.contains(it)))
    {
        tracing::warn!("{warning}");
    }
}

type Labels = Vec<(&'static str, String)>;

/// A family of gauges whose series come and go.
struct Series {
    family: Family<Labels, Gauge>,
    shown: HashMap<Labels, i64>,
}

impl Series {
    fn new(metrics: &Metrics, name: &str, help: &str) -> Self {
        Self { family: metrics.register(name, help), shown: HashMap::new() }
    }

    /// Adds before it removes, so that no scrape misses a tenant.
    fn show(&mut self, series: HashMap<Labels, i64>) {
        for (labels, &value) in &series {
            self.family.get_or_create(labels).set(value);
        }
        for labels in self.shown.keys().filter(|&labels| !series.contains_key(labels)) {
            self.family.remove(labels);
        }
        self.shown = series;
    }
}

pub(super) struct Gauges {
    tenants: Series,
    counts: Series,
    probes: Series,
    surveys: Counter,
    seconds: Counter<f64, AtomicU64>,
}

impl Gauges {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            tenants: Series::new(
                metrics,
                "paths_tenant",
                "Always 1; the labels say how one consumer fares",
            ),
            counts: Series::new(
                metrics,
                "paths_consumers",
                "A SharedService's consumers, by their state",
            ),
            probes: Series::new(
                metrics,
                "paths_probe",
                "Always 1; the labels say how one consumer's pod fared at one endpoint",
            ),
            surveys: metrics.register("paths_surveys", "Times that every path was worked out"),
            seconds: metrics.register("paths_survey_seconds", "Time spent working paths out"),
        }
    }

    pub(super) fn surveyed(&self, took: Duration) {
        self.surveys.inc();
        self.seconds.inc_by(took.as_secs_f64());
    }

    /// What is unknown has no series.
    pub(super) fn show(&mut self, plan: Option<&Plan>) {
        let (mut tenants, mut counts) = (HashMap::new(), HashMap::new());
        let mut probes = HashMap::new();
        for (name, surveyed) in plan.iter().flat_map(|plan| &plan.services) {
            let Ok(survey) = &surveyed.survey else { continue };
            for state in State::ALL {
                let labels =
                    vec![("shared_service", name.to_string()), ("state", state.name().to_owned())];
                counts.insert(labels, survey.count(state).try_into().unwrap_or(i64::MAX));
            }
            tenants.extend(
                survey
                    .tenants
                    .iter()
                    .map(|(namespace, it)| (labels(name, namespace, it.best()), 1)),
            );
            if surveyed.declared.service.as_ref().is_ok_and(|it| it.spec.probe.is_some()) {
                for (namespace, tenant) in &survey.tenants {
                    let paths = tenant.paths().iter().filter(|path| path.is_worth_a_probe());
                    probes.extend(paths.map(|path| (probe_labels(name, namespace, path), 1)));
                }
            }
        }
        self.tenants.show(tenants);
        self.counts.show(counts);
        self.probes.show(probes);
    }
}

fn labels(service: &str, namespace: &str, path: &Path) -> Labels {
    let endpoint = if path.works() { path.endpoint.url.as_str() } else { "" };
    let blocked_by: Vec<_> = path.blocked_by.iter().map(ToString::to_string).collect();
    vec![
        ("shared_service", service.to_owned()),
        ("tenant", namespace.to_owned()),
        ("state", path.state.name().to_owned()),
        ("reason", format!("{:?}", path.cause)),
        ("blocked_by", blocked_by.join(",")),
        ("endpoint", endpoint.to_owned()),
    ]
}

fn probe_labels(service: &str, namespace: &str, path: &Path) -> Labels {
    vec![
        ("shared_service", service.to_owned()),
        ("tenant", namespace.to_owned()),
        ("endpoint", path.endpoint.url.clone()),
        ("result", path.outcome().name().to_owned()),
        ("reason", path.fault().map(|fault| format!("{fault:?}")).unwrap_or_default()),
    ]
}
