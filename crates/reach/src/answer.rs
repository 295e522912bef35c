//! A verdict with its reasons. The fields are the JSON that `tenantry reach` prints.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::decide::Cited;
use crate::objects::ObjectRef;
use crate::ports::Port;
use crate::settings::Cni;

/// Whether the connection opens. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    /// The input cannot settle it.
    Depends,
    Deny,
}

impl Verdict {
    pub(crate) fn of(passes: bool) -> Self {
        if passes { Self::Allow } else { Self::Deny }
    }

    /// Of steps that must all succeed.
    pub(crate) fn in_series(steps: impl IntoIterator<Item = Self>) -> Self {
        steps.into_iter().max().unwrap_or(Self::Allow)
    }

    /// Of alternatives, when it is not known which will be taken.
    pub(crate) fn either(alternatives: impl IntoIterator<Item = Self>) -> Self {
        let agree = |one, other| if one == other { one } else { Self::Depends };
        alternatives.into_iter().reduce(agree).unwrap_or(Self::Allow)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["allow", "depends", "deny"][*self as usize])
    }
}

impl FromStr for Verdict {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = [Self::Allow, Self::Depends, Self::Deny].into_iter();
        all.find(|verdict| verdict.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| format!("{text:?} is not a verdict: use allow, deny or depends"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Blocker {
    /// The lookup fails, on either side.
    Dns,
    Egress,
    Ingress,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["dns", "egress", "ingress"][*self as usize])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    pub verdict: Verdict,
    /// Empty unless the verdict is `deny`.
    pub blocked_by: Vec<Blocker>,
    /// Empty unless the verdict is `depends`.
    pub depends_on: Vec<String>,
    pub from: String,
    pub to: String,
    #[serde(flatten)]
    pub port: Port,
    pub cni: Cni,
    pub hops: Vec<Hop>,
    /// What was assumed, and what still limits a connection that opens.
    pub notes: Vec<String>,
}

/// One connection on the way. Pods that are ruled on alike share a hop.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Dns,
    Connection,
    /// From an ingress controller to its backend.
    Backend,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuleRef {
    #[serde(flatten)]
    pub policy: ObjectRef,
    /// As in `spec.egress[2]`.
    pub path: String,
}

impl From<Cited<'_>> for RuleRef {
    fn from(Cited { policy, rule }: Cited<'_>) -> Self {
        let policy = ObjectRef { location: rule.location.clone(), ..policy.object.clone() };
        Self { policy, path: rule.path.clone() }
    }
}

impl fmt::Display for RuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}{}", self.policy, self.path, self.policy.place())
    }
}

impl ObjectRef {
    /// ` (file:line)`, or nothing for an object from a cluster.
    pub(crate) fn place(&self) -> String {
        self.location.as_ref().map_or(String::new(), |location| format!(" ({location})"))
    }
}
