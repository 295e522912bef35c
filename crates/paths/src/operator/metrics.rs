//! How each tenant stands, as metrics. What is unknown has no series.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use strum::VariantArray;
use tenantry_controller::{Counter, Metrics, Series};

use super::plan::Plan;
use crate::api::State;
use crate::survey::Path;

pub(super) struct Gauges {
    surveyed: Series<1>,
    counts: Series<2>,
    tenants: Series<6>,
    probes: Series<5>,
    surveys: Counter,
    spared: Counter,
    seconds: Counter<f64, AtomicU64>,
}

impl Gauges {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            surveyed: metrics.series(
                "paths_surveyed",
                ["shared_service"],
                "Whether a SharedService's spec is valid, so that its paths are worked out",
            ),
            counts: metrics.series(
                "paths_consumers",
                ["shared_service", "state"],
                "How many of a SharedService's consumers are in that state",
            ),
            tenants: metrics.series(
                "paths_tenant",
                ["shared_service", "tenant", "state", "reason", "blocked_by", "endpoint"],
                "1 for each consumer",
            ),
            probes: metrics.series(
                "paths_probe",
                ["shared_service", "tenant", "endpoint", "result", "reason"],
                "1 for each path that is probed",
            ),
            spared: metrics.register(
                "paths_irrelevant_pod_changes",
                "Changes to pods that could change no path, and so needed no survey",
            ),
            surveys: metrics.register("paths_surveys", "Times that every path was worked out"),
            seconds: metrics.register("paths_survey_seconds", "Time spent working paths out"),
        }
    }

    pub(super) fn surveyed(&self, took: Duration) {
        self.surveys.inc();
        self.seconds.inc_by(took.as_secs_f64());
    }

    pub(super) fn spared(&self, changes: usize) {
        self.spared.inc_by(changes as u64);
    }

    pub(super) fn show(&mut self, plan: Option<&Plan>) {
        let services = || plan.iter().flat_map(|plan| &plan.services);
        self.surveyed.show(
            services().map(|(name, surveyed)| ([name.to_string()], surveyed.survey.is_ok().into())),
        );

        let (mut counts, mut tenants, mut probes) = (Vec::new(), Vec::new(), Vec::new());
        for (name, surveyed) in services() {
            let Ok(survey) = &surveyed.survey else { continue };
            for state in State::VARIANTS.iter().copied() {
                let count = survey.count(state).try_into().unwrap_or(i64::MAX);
                counts.push(([name.to_string(), state.to_string()], count));
            }
            let is_probed = surveyed
                .declared
                .service
                .as_ref()
                .is_ok_and(|service| service.spec.probe.is_some());
            for (namespace, tenant) in &survey.tenants {
                tenants.push((tenant_labels(name, namespace, tenant.best()), 1));
                let paths = tenant.paths().iter().filter(|path| is_probed && path.should_probe());
                probes.extend(paths.map(|path| (probe_labels(name, namespace, path), 1)));
            }
        }
        self.counts.show(counts);
        self.tenants.show(tenants);
        self.probes.show(probes);
    }
}

fn tenant_labels(service: &str, namespace: &str, path: &Path) -> [String; 6] {
    let endpoint = if path.works() { path.endpoint.url.as_str() } else { "" };
    let blocked_by: Vec<_> = path.blocked_by.iter().map(ToString::to_string).collect();
    let (state, reason) = (path.state.to_string(), path.cause.to_string());
    [service, namespace, &state, &reason, &blocked_by.join(","), endpoint].map(str::to_owned)
}

fn probe_labels(service: &str, namespace: &str, path: &Path) -> [String; 5] {
    let reason = path.fault().map(|fault| format!("{fault:?}")).unwrap_or_default();
    [service, namespace, &path.endpoint.url, &path.outcome().to_string(), &reason]
        .map(str::to_owned)
}
