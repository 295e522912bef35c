//! One SharedService in one cluster: how each tenant fares, and which policies should exist.

mod decide;
mod probed;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_agent::probe::Fault;
use tenantry_reach::{Blocker, Manifest, ObjectRef};

pub use self::decide::Network;
pub use self::probed::Outcome;
pub(crate) use self::probed::{Probed, Trial};
use crate::api::Endpoint;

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
    /// Objects of other namespaces that claim its host or address. They were ignored.
    pub rivals: Vec<ObjectRef>,
}

impl Resolution {
    /// Says that one of the rivals was ignored.
    pub fn ignored(&self, rival: &ObjectRef) -> String {
        let url = &self.endpoint.url;
        format!(
            "{rival} claims {url} from a namespace that the endpoint does not name, so it is ignored"
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    /// One for each endpoint, in order of preference. Never empty.
    paths: Vec<Path>,
    is_to_be_probed: bool,
    probed: Option<Arc<Probed>>,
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
        let is_untried = self.working().next().is_some_and(|path| path.trial.is_none());
        self.is_to_be_probed && is_untried && self.probe_problem().is_none()
    }

    /// Whether a probe that begins now would say nothing that one since that time has not.
    pub(crate) fn is_settled_since(&self, since: Timestamp) -> bool {
        let is_fresh = self.probed.as_ref().is_some_and(|it| it.answers_until >= since);
        !self.is_to_be_probed
            || !self.paths.iter().any(|path| path.state.works())
            || (is_fresh && !self.awaits_probe())
    }

    pub(crate) fn probe_problem(&self) -> Option<&str> {
        self.probed.as_ref()?.problem.as_deref()
    }

    /// The path that says how the tenant fares: the chosen one, else the most hopeful.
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
    pub(crate) trial: Option<Trial>,
}

impl Path {
    /// What the newest probe found wrong. It is fit for a tenant to read.
    pub fn fault(&self) -> Option<Fault> {
        self.trial.as_ref()?.finding.fault
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.trial.as_ref().map_or(Outcome::Untested, |trial| trial.outcome)
    }

    pub(crate) fn works(&self) -> bool {
        self.state.works() && self.fault().is_none()
    }

    /// Where policy is in the way, a probe would only say so again.
    pub(crate) fn is_worth_a_probe(&self) -> bool {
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

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    // The worst comes first, in the status too.
    Blocked,
    Depends,
    Opened,
    Open,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Blocked, Self::Depends, Self::Opened, Self::Open];

    pub fn works(self) -> bool {
        matches!(self, Self::Open | Self::Opened)
    }

    pub fn name(self) -> &'static str {
        ["blocked", "depends", "opened", "open"][self as usize]
    }
}

/// Why a path is in its state.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
pub enum Cause {
    /// Others' policies allow it.
    Allowed,
    /// A policy of tenantry's allows it.
    PolicyWritten,
    /// tenantry is about to write the policy, so it is worth waiting for.
    Opening,
    /// No rule allows it, and tenantry writes none.
    NoAllowRule,
    /// No allow rule can open it, as when a deny rule wins.
    CannotBeOpened,
    /// Somebody else's policy has the name that tenantry's would have.
    NameTaken,
    /// The cluster's objects do not settle it.
    Unsure,
    /// It is not known where the endpoint leads.
    Unresolved,
}
