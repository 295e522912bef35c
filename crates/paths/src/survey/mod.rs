//! One SharedService in one cluster: how each tenant stands, and which policies should exist.

pub(crate) mod decide;
mod probed;
pub(crate) mod relevance;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use tenantry_agent::probe::Fault;
use tenantry_reach::{Blocker, Manifest, ObjectRef};

pub(crate) use self::probed::{ProbeHistory, ProbeResult};
use crate::api::{Cause, Endpoint, Outcome, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// By namespace. One that is absent is no consumer.
    pub tenants: BTreeMap<String, Tenant>,
    /// In the order of the spec.
    pub endpoints: Vec<Resolution>,
    /// Every policy that should exist for this service. None without `open: true`.
    pub policies: Vec<Manifest>,
    /// Namespaces whose policies stay as they are, until an endpoint has pods again.
    pub held: BTreeSet<String>,
    /// Consumers that are named, and do not exist.
    pub missing: Vec<String>,
    /// Namespaces that the selector could not be tried on, since the input lacks their labels.
    pub unlabelled: Vec<String>,
}

impl Survey {
    /// How many tenants are in a state.
    pub fn count(&self, state: State) -> usize {
        self.tenants.values().filter(|tenant| tenant.best().state == state).count()
    }
}

/// What an endpoint's URL was found to mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    pub endpoint: Arc<Endpoint>,
    /// Why it is not known where it leads.
    pub problem: Option<String>,
    /// What it lacks may be in something that was not rendered or read.
    pub may_be_unread: bool,
    /// Objects of other namespaces that claim its host or address. They were ignored.
    pub ignored_claims: Vec<ObjectRef>,
}

impl Resolution {
    /// Says that one of the claims was ignored.
    pub fn ignored(&self, claim: &ObjectRef) -> String {
        let url = &self.endpoint.url;
        format!(
            "{claim} claims {url} from a namespace that the endpoint does not name, so it is ignored"
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    /// One for each endpoint, in order of preference. Never empty.
    paths: Vec<Path>,
    is_to_be_probed: bool,
    probed: Option<Arc<ProbeHistory>>,
}

impl Tenant {
    /// In order of preference.
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// The paths that policy allows and no probe has found broken, in order of preference. The
    /// first is the chosen one.
    pub fn working(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|path| path.works())
    }

    /// Whether the chosen path is about to be probed for the first time, as after a restart. Until
    /// then, an earlier choice is the better guess.
    pub fn awaits_probe(&self) -> bool {
        let is_untried = self.working().next().is_some_and(|path| path.result.is_none());
        self.is_to_be_probed && is_untried && self.probe_problem().is_none()
    }

    /// Whether a probe that begins now would say nothing that one since that time has not.
    pub(crate) fn is_settled_since(&self, since: Timestamp) -> bool {
        let is_fresh = self.probed.as_ref().is_some_and(|probed| probed.fresh_until >= since);
        !self.is_to_be_probed
            || !self.paths.iter().any(|path| path.state.works())
            || (is_fresh && !self.awaits_probe())
    }

    pub(crate) fn probe_problem(&self) -> Option<&str> {
        self.probed.as_ref()?.problem.as_deref()
    }

    /// The path that says how the tenant stands: the chosen one, else the one closest to working.
    pub fn best(&self) -> &Path {
        let rank = |path: &&Path| match (path.state, path.cause) {
            _ if path.works() => 0,
            (_, Cause::Opening) => 1,
            (State::Open | State::Opened, _) => 2,
            (_, Cause::Unresolved) => 6,
            (State::Depends, _) => 3,
            (State::Blocked, _) if path.fix.is_some() => 4,
            (State::Blocked, _) => 5,
        };
        self.paths.iter().min_by_key(rank).unwrap_or(&self.paths[0])
    }
}

/// From one tenant to one endpoint, under the policies that are in the cluster now.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub endpoint: Arc<Endpoint>,
    pub state: State,
    pub cause: Cause,
    /// Empty unless it is blocked. Fit for a tenant to read.
    pub blocked_by: Vec<Blocker>,
    /// For administrators: it may name other namespaces' pods and policies. `None` if it works.
    pub detail: Option<String>,
    /// Policies, as YAML, that would open it. For administrators too.
    pub fix: Option<String>,
    /// `None` also while policy blocks it.
    pub(crate) result: Option<ProbeResult>,
}

impl Path {
    /// What the newest probe found wrong. It is fit for a tenant to read.
    pub fn fault(&self) -> Option<Fault> {
        self.result.as_ref()?.finding.fault
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.result.as_ref().map_or(Outcome::Untested, |result| result.outcome)
    }

    pub(crate) fn works(&self) -> bool {
        self.state.works() && self.fault().is_none()
    }

    /// Where policy is in the way, a probe would only say so again.
    pub(crate) fn should_probe(&self) -> bool {
        self.state != State::Blocked && self.cause != Cause::Opening
    }

    /// One sentence, for administrators.
    pub fn describe(&self, namespace: &str) -> String {
        let (url, detail) = (&self.endpoint.url, self.detail.as_deref().unwrap_or_default());
        if let Some(fault) = self.fault().filter(|_| self.state.works()) {
            return format!("policy lets {namespace} reach {url}, but its probe fails at {fault}");
        }
        match self.state {
            State::Open => format!("{namespace} may reach {url}"),
            State::Opened => {
                format!("{namespace} may reach {url}, by a policy that tenantry keeps")
            }
            State::Depends => format!("{namespace} may be cut off from {url}: {detail}"),
            State::Blocked => format!("{namespace} is cut off from {url}: {detail}"),
        }
    }
}
