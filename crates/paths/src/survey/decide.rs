//! The decision. It reads no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenantry_reach::{Cluster, Error, Fix, Resource, Route, Settings, Source, Verdict};

use super::{Path, ProbeHistory, Resolution, Survey, Tenant};
use crate::api::{Cause, State};
use crate::ownership::{owner, policy_name};
use crate::service::{Destination, Service};

/// A cluster as it is, and as it would be without tenantry's policies.
///
/// Need is judged in the second. In the first, each policy would make itself look needless.
pub struct Network {
    actual: Cluster,
    /// `None` if it is the same.
    without_own: Option<Cluster>,
}

/// Where one endpoint leads, with and without tenantry's policies.
struct Routes<'w> {
    actual: Route<'w>,
    without_own: Route<'w>,
}

/// What is still wanted of a tenant's later endpoints.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Want {
    Nothing,
    /// An earlier one has not been probed yet, so a restart must not take the fall-back away.
    KeepOpen,
    Open,
}

impl Network {
    pub fn new(resources: Vec<Resource>, settings: Settings) -> Self {
        let is_ours = |resource: &Resource| owner(resource).is_some();
        let has_own = resources.iter().any(is_ours);
        let actual = Cluster::new(resources, settings);
        Self { without_own: has_own.then(|| actual.without_policies(is_ours)), actual }
    }

    pub fn world(&self) -> &Cluster {
        &self.actual
    }

    pub fn survey(&self, service: &Service) -> Survey {
        self.survey_with(service, None)
    }

    /// With each tenant's probes, if any are run.
    pub(crate) fn survey_with(
        &self,
        service: &Service,
        probes: Option<&BTreeMap<String, Arc<ProbeHistory>>>,
    ) -> Survey {
        let routes: Vec<_> =
            service.destinations.iter().map(|destination| self.routes(destination)).collect();
        let consumers = service.consumers(&self.actual);
        let mut evaluator = Evaluator {
            network: self,
            service,
            probes,
            survey: Survey {
                missing: consumers.missing,
                unlabelled: consumers.unlabelled,
                ..Survey::default()
            },
            fix: None,
        };
        for namespace in consumers.present {
            evaluator.add_tenant(namespace, &routes);
        }

        let Evaluator { mut survey, fix, .. } = evaluator;
        let policies = fix
            .iter()
            .flat_map(|fix| fix.policies(|direction| policy_name(&service.name, direction)));
        survey.policies =
            policies.filter(|policy| !policy.would_replace_in(self.without_own())).collect();
        let resolution =
            |(destination, routes): (&Destination, &Result<Routes<'_>, Error>)| Resolution {
                endpoint: Arc::clone(&destination.endpoint),
                problem: routes.as_ref().err().map(ToString::to_string),
                may_be_unread: matches!(routes, Err(Error::Unread { .. })),
                ignored_claims: routes
                    .as_ref()
                    .map_or(Vec::new(), |routes| routes.actual.ignored_claims().to_vec()),
            };
        survey.endpoints = service.destinations.iter().zip(&routes).map(resolution).collect();
        survey
    }

    pub(super) fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        std::iter::once(&self.actual).chain(&self.without_own)
    }

    fn without_own(&self) -> &Cluster {
        self.without_own.as_ref().unwrap_or(&self.actual)
    }

    fn routes(&self, destination: &Destination) -> Result<Routes<'_>, Error> {
        let (target, trusted) = (&destination.target, destination.trusted());
        Ok(Routes {
            actual: self.actual.route_within(target, &trusted)?,
            without_own: self.without_own().route_within(target, &trusted)?,
        })
    }
}

struct Evaluator<'a> {
    network: &'a Network,
    service: &'a Service,
    probes: Option<&'a BTreeMap<String, Arc<ProbeHistory>>>,
    survey: Survey,
    /// Of all tenants together, so that the backend's namespace gets one policy.
    fix: Option<Fix>,
}

impl Evaluator<'_> {
    /// Goes down the endpoints until one works or is opened. Those below it are only judged.
    fn add_tenant(&mut self, namespace: &str, routes: &[Result<Routes<'_>, Error>]) {
        let probed = self.probes.and_then(|probes| probes.get(namespace));
        let is_probing =
            self.probes.is_some() && probed.is_none_or(|probed| probed.problem.is_none());
        let mut want = if self.service.spec.open { Want::Open } else { Want::Nothing };
        let mut paths = Vec::new();
        for (destination, routes) in self.service.destinations.iter().zip(routes) {
            let routes = routes.as_ref().map_err(Clone::clone);
            let judged = routes.and_then(|routes| self.path(namespace, destination, routes, want));
            let (mut path, suffices) = judged.unwrap_or_else(|error| {
                // A backend that restarts must find its tenants' policies still there.
                if want != Want::Nothing && matches!(error, Error::NoBackend(_)) {
                    self.survey.held.extend(
                        destination.backend_namespaces().chain([namespace]).map(str::to_owned),
                    );
                    want = Want::Nothing;
                }
                let unresolved = plain(destination, State::Depends, Cause::Unresolved);
                (Path { detail: Some(error.to_string()), ..unresolved }, false)
            });
            let result = probed.and_then(|probed| probed.results.get(&paths.len()));
            // A path whose probe fails stays open, or no later probe could pass.
            if suffices && result.is_none_or(|result| result.finding.fault.is_none()) {
                let is_awaited = is_probing && result.is_none();
                want = want.min(if is_awaited { Want::KeepOpen } else { Want::Nothing });
            }
            path.result = result.filter(|_| path.should_probe()).cloned();
            paths.push(path);
        }
        let (is_to_be_probed, probed) = (self.probes.is_some(), probed.cloned());
        self.survey.tenants.insert(namespace.to_owned(), Tenant { paths, is_to_be_probed, probed });
    }

    /// Also says whether policy allows it, or is about to.
    fn path(
        &mut self,
        namespace: &str,
        destination: &Destination,
        routes: &Routes<'_>,
        want: Want,
    ) -> Result<(Path, bool), Error> {
        let source = Source::EveryPod(namespace.to_owned());
        let verdict = routes.actual.verdict(&source)?;
        let without_own = if self.network.without_own.is_some() {
            routes.without_own.verdict(&source)?
        } else {
            verdict
        };

        let mut opening = None;
        let is_wanted = want == Want::Open || (want == Want::KeepOpen && verdict == Verdict::Allow);
        if without_own != Verdict::Allow && is_wanted {
            opening = self.open(namespace, destination, routes.without_own.fix(&source)?);
        }
        let suffices = without_own == Verdict::Allow || matches!(opening, Some(Ok(())));
        match (verdict, without_own) {
            (Verdict::Allow, Verdict::Allow) => {
                return Ok((plain(destination, State::Open, Cause::Allowed), suffices));
            }
            (Verdict::Allow, _) => {
                return Ok((plain(destination, State::Opened, Cause::PolicyWritten), suffices));
            }
            _ => {}
        }

        let (answer, fix) = (routes.actual.judge(&source)?, routes.actual.fix(&source)?);
        let (is_blocked, lacks_rules) =
            (verdict == Verdict::Deny, fix.namespaces().next().is_some());
        let (cause, remark) = match (fix.obstacles().next(), opening) {
            (Some(_), _) if is_blocked => (Cause::CannotBeOpened, None),
            (_, Some(Err((cause, remark)))) => (cause, Some(remark)),
            (None, Some(Ok(()))) if lacks_rules => (Cause::Opening, None),
            _ if is_blocked => (Cause::NoAllowRule, None),
            _ => (Cause::Unsure, None),
        };
        let obstacle = fix.obstacles().next().filter(|_| is_blocked).map(str::to_owned);
        let details: Vec<_> = obstacle.or(answer.cause()).into_iter().chain(remark).collect();
        let helps = lacks_rules && fix.obstacles().next().is_none();
        let path = Path {
            detail: Some(details.join("; ")),
            fix: helps.then(|| fix.to_yaml(&self.network.actual, &answer)).transpose()?,
            blocked_by: answer.blocked_by,
            ..plain(destination, if is_blocked { State::Blocked } else { State::Depends }, cause)
        };
        Ok((path, suffices))
    }

    /// Takes a fix on, or says why it may not be written. `None` if it would not help.
    fn open(
        &mut self,
        namespace: &str,
        destination: &Destination,
        fix: Fix,
    ) -> Option<Result<(), (Cause, String)>> {
        let policies = fix.policies(|direction| policy_name(&self.service.name, direction));
        if policies.is_empty() || fix.obstacles().next().is_some() {
            return None;
        }
        for policy in &policies {
            let (kind, place, name) = (policy.kind(), &policy.namespace, &policy.name);
            if place != namespace
                && !destination.backend_namespaces().any(|backend| backend == place)
            {
                let remark =
                    format!("it takes a policy in {place}, which the endpoint does not name");
                return Some(Err((Cause::NoAllowRule, remark)));
            }
            if policy.would_replace_in(self.network.without_own()) {
                let remark = format!("{kind} {place}/{name} is not tenantry's, and is left alone");
                return Some(Err((Cause::NameTaken, remark)));
            }
        }
        match &mut self.fix {
            Some(all) => all.merge(fix),
            None => self.fix = Some(fix),
        }
        Some(Ok(()))
    }
}

fn plain(destination: &Destination, state: State, cause: Cause) -> Path {
    let endpoint = Arc::clone(&destination.endpoint);
    Path { endpoint, state, cause, blocked_by: Vec::new(), detail: None, fix: None, result: None }
}
