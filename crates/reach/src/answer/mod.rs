//! A verdict with its reasons. The fields are the JSON that `tenantry reach` prints.

mod explain;
mod nearest_miss;
mod overlays;
mod text;

use std::fmt;

use serde::Serialize;

use crate::engine::decide::PolicyRule;
use crate::model::objects::ObjectRef;
use crate::model::ports::Port;
use crate::model::settings::Cni;
use crate::model::verdict::{Blocker, Purpose, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    pub verdict: Verdict,
    /// Empty unless the verdict is `deny`.
    pub blocked_by: Vec<Blocker>,
    /// Empty unless the verdict is `depends`.
    pub depends_on: Vec<String>,
    pub from: String,
    pub to: String,
    /// `None` if the target is in something unread, and the question does not give the number.
    #[serde(flatten)]
    pub port: Option<Port>,
    pub cni: Cni,
    pub hops: Vec<Hop>,
    /// What was assumed, and what still limits a connection that opens.
    pub notes: Vec<String>,
}

/// One connection on the way. Pods with the same result share a hop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hop {
    pub purpose: Purpose,
    pub verdict: Verdict,
    pub from: Vec<String>,
    pub to: Vec<String>,
    /// As policy sees it, after a Service has translated it.
    #[serde(flatten)]
    pub port: Port,
    pub via: Option<String>,
    pub egress: Ruling,
    pub ingress: Ruling,
}

/// What one side of a hop does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Ruling {
    pub verdict: Verdict,
    /// More than one where the unknowns decide which holds.
    pub reasons: Vec<Reason>,
    pub isolated_by: Vec<ObjectRef>,
    /// The rule that comes closest to allowing what no rule allows, and why it does not.
    pub nearest_miss: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reason {
    pub text: String,
    pub rule: Option<RuleRef>,
}

/// A rule of a policy. The policy's `location` is that of the rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct RuleRef {
    #[serde(flatten)]
    pub policy: ObjectRef,
    /// As in `spec.egress[2]`.
    pub path: String,
}

impl From<PolicyRule<'_>> for RuleRef {
    fn from(PolicyRule { policy, rule }: PolicyRule<'_>) -> Self {
        let policy = ObjectRef { location: rule.location.clone(), ..policy.object.clone() };
        Self { policy, path: rule.path.clone() }
    }
}

impl fmt::Display for RuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}{}", self.policy, self.path, self.policy.place())
    }
}
