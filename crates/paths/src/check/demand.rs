//! One service that tenants must reach, and what is found of it.

use tenantry_findings::{Check, Finding, NotChecked, Place, Report, Severity};
use tenantry_manifests::{Node, Object};

use super::{
    CLAIMED_ENDPOINT, CUT_OFF, INVALID_SHARED_SERVICE, KIND, UNKNOWN_ENDPOINT, UNSURE_PATH,
};
use crate::api::{Cause, Endpoint, State};
use crate::service::Service;
use crate::survey::decide::Network;
use crate::survey::{Survey, Tenant};

const MOST_NAMES: usize = 5;

/// A SharedService, or something else that says who must reach what.
pub struct Demand {
    service: Service,
    origin: Origin,
}

struct Origin {
    /// As in `SharedService backups`.
    title: String,
    /// `None` for what is in a cluster.
    written: Option<Node>,
}

impl Demand {
    /// For what a cluster implies. `title` names that in findings.
    pub fn implied(title: String, service: Service) -> Self {
        Self { service, origin: Origin { title, written: None } }
    }

    /// The valid ones among some SharedServices. The others are reported, and so is a lack of any.
    pub fn read_all(objects: impl IntoIterator<Item = Object>, report: &mut Report) -> Vec<Self> {
        let mut objects = objects.into_iter().peekable();
        report.coverage.checked.entry("paths").or_default();
        if objects.peek().is_none() {
            report
                .coverage
                .notes
                .push(format!("There is no {KIND}, so no path to one was checked."));
        }
        let read =
            |object| Self::read(&object).map_err(|finding| report.findings.push(*finding)).ok();
        objects.filter_map(read).collect()
    }

    fn read(object: &Object) -> Result<Self, Box<Finding>> {
        let (name, node) = (object.name().unwrap_or_default(), object.node());
        let written = node.span().map(|_| node.clone());
        let origin = Origin { title: format!("{KIND} {name}"), written };
        let invalid = |why: String| {
            let message = format!("{} is invalid, so no path is checked: {why}", origin.title);
            let place = origin.place();
            Box::new(origin.finding(&INVALID_SHARED_SERVICE, Severity::Error, place, name, message))
        };
        let service = Service::read(object).map_err(|error| invalid(error.to_string()))?;
        Ok(Self { service, origin })
    }

    /// Adds a finding for each tenant that does not get through, and counts those that were judged.
    pub fn check(&self, network: &Network, report: &mut Report) {
        let survey = network.survey(&self.service);
        report.findings.extend(self.of_endpoints(&survey));
        let judged = survey.tenants.iter().filter(|(_, it)| it.best().cause != Cause::Unresolved);
        for (namespace, tenant) in judged {
            *report.coverage.checked.entry("paths").or_default() += 1;
            report.findings.extend(self.of_tenant(namespace, tenant));
        }

        let place = self.origin.place();
        report.coverage.files.extend(place.span().map(|_| place.file().to_owned()));
        let gaps = gaps(&survey).into_iter().map(|gap| format!("{}: {gap}", self.origin.title));
        let gaps = gaps.map(|reason| NotChecked { place: place.clone(), reason });
        report.coverage.skipped.extend(gaps);
    }

    fn of_endpoints(&self, survey: &Survey) -> Vec<Finding> {
        let (origin, name) = (&self.origin, &self.service.name);
        let has_one = survey.endpoints.iter().any(|it| it.problem.is_none());
        let mut findings = Vec::new();
        for resolution in &survey.endpoints {
            let mut add = |check, severity, what: String| {
                let (place, message) =
                    (self.place_of(&resolution.endpoint), format!("{}: {what}", origin.title));
                findings.push(origin.finding(check, severity, place, name, message));
            };
            if let Some(problem) = &resolution.problem {
                let severity = if has_one || resolution.may_be_unread {
                    Severity::Warning
                } else {
                    Severity::Error
                };
                let url = &resolution.endpoint.url;
                let what = format!("it is not known where {url} leads: {problem}");
                add(&UNKNOWN_ENDPOINT, severity, what);
            }
            for claim in &resolution.ignored_claims {
                add(&CLAIMED_ENDPOINT, Severity::Warning, resolution.ignored(claim));
            }
        }
        findings
    }

    fn of_tenant(&self, namespace: &str, tenant: &Tenant) -> Option<Finding> {
        let path = tenant.best();
        let (check, severity) = match path.state {
            State::Open | State::Opened => return None,
            State::Blocked => (&CUT_OFF, Severity::Error),
            State::Depends => (&UNSURE_PATH, Severity::Warning),
        };
        let (severity, outlook) = match (path.cause, &self.origin.written) {
            (Cause::Opening, Some(_)) => (Severity::Advice, "; `open: true` will mend it"),
            // In a cluster the operator would have done so by now.
            (Cause::Opening, None) => {
                (severity, "; `open: true` has not mended it: is `tenantry run --enable paths` up?")
            }
            _ => (severity, ""),
        };
        let title = &self.origin.title;
        let verb = if path.state == State::Blocked { "is" } else { "may be" };
        let (url, detail) = (&path.endpoint.url, path.detail.as_deref().unwrap_or_default());
        let message =
            format!("{namespace} {verb} cut off from {title}: for {url}, {detail}{outlook}");
        let place = self.place_of(&path.endpoint);
        let finding = self.origin.finding(check, severity, place, namespace, message);
        Some(finding.with_fix(path.fix.clone()))
    }

    fn place_of(&self, endpoint: &Endpoint) -> Place {
        let url = || {
            let index = self.service.spec.endpoints.iter().position(|it| it == endpoint)?;
            let listed = self.origin.written.as_ref()?.at(&["spec", "endpoints"])?;
            listed.items().get(index)?.get("url")?.span().cloned()
        };
        url().map_or_else(|| self.origin.place(), Place::Text)
    }
}

impl Origin {
    fn place(&self) -> Place {
        let name = self.written.as_ref().map(|it| it.at(&["metadata", "name"]).unwrap_or(it));
        let span = name.and_then(Node::span).cloned();
        span.map_or_else(|| Place::Named(self.title.clone()), Place::Text)
    }

    fn finding(
        &self,
        check: &'static Check,
        severity: Severity,
        place: Place,
        subject: &str,
        message: String,
    ) -> Finding {
        let scope = self.written.as_ref().and_then(Node::span);
        Finding::new(check, severity, place, subject, message).in_scope(scope)
    }
}

/// The consumers that a survey says nothing of.
fn gaps(survey: &Survey) -> Vec<String> {
    let listed = |names: &[String], gap: &str| {
        let more = names.len().saturating_sub(MOST_NAMES);
        let shown = names[..names.len() - more].join(", ");
        let more = if more == 0 { String::new() } else { format!(" and {more} more") };
        (!names.is_empty()).then(|| format!("{gap}: {shown}{more}"))
    };
    let gaps = [
        survey.tenants.is_empty().then(|| "no namespace is a consumer".to_owned()),
        listed(&survey.missing, "consumers that are named, and not there"),
        listed(&survey.unlabelled, "namespaces without a Namespace object, so without labels"),
    ];
    gaps.into_iter().flatten().collect()
}
