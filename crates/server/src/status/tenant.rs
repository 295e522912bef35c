//! The result, in the shape of its JSON. `openapi.json` describes it too.

use jiff::Timestamp;
use serde::Serialize;
use tenantry_backup::applications::Application;
use tenantry_billing::TenantSummary;
use tenantry_check::NamespaceRules;
use tenantry_paths::Standing;

use super::reason::{Part, Reason, State};

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub at: Timestamp,
    /// The worst first.
    pub tenants: Vec<Tenant>,
    /// What could not be read, for which whole tenants may be missing.
    pub unread: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tenant {
    pub tenant: String,
    pub state: State,
    /// The worst first.
    pub reasons: Vec<Reason>,
    pub paths: Vec<Standing>,
    pub applications: Vec<Application>,
    pub metering: Metering,
    /// `None` without rules.
    pub alerts: Option<NamespaceRules>,
    /// `None` without a ledger.
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Metering {
    /// `None` if they could not be listed.
    pub workloads: Option<usize>,
    /// The ledger's last second.
    pub recorded_until: Option<Timestamp>,
}

/// Of this month.
#[derive(Clone, Debug, Serialize)]
pub struct Usage {
    pub month: String,
    #[serde(flatten)]
    pub summary: TenantSummary,
}

impl Overview {
    /// An overview of nobody says nothing.
    pub fn is_ok(&self) -> bool {
        self.unread.is_empty()
            && !self.tenants.is_empty()
            && self.count(State::Ok) == self.tenants.len()
    }

    pub fn count(&self, state: State) -> usize {
        self.tenants.iter().filter(|tenant| tenant.state == state).count()
    }

    /// Such as `1 failing, 0 unknown, 2 ok`.
    pub fn counts(&self) -> String {
        let count = |state| format!("{} {state}", self.count(state));
        [State::Failing, State::Unknown, State::Ok].map(count).join(", ")
    }

    /// Leaves what a tenant may read.
    pub(crate) fn remove_details(&mut self) {
        let own = self.tenants.iter_mut().flat_map(|tenant| &mut tenant.reasons);
        own.chain(&mut self.unread).for_each(|reason| reason.detail = None);
    }
}

impl Tenant {
    pub(super) fn state_of(&self, part: Part) -> State {
        let own = self.reasons.iter().filter(|reason| reason.part == part);
        own.map(|reason| reason.state).min().unwrap_or(State::Ok)
    }
}
