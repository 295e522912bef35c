//! Whether a connection opens, and which step blocks it.

use serde::Serialize;
use strum::{Display, EnumString};

/// Whether the connection opens. Ordered from best to worst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display, EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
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
    pub(crate) fn all_of(steps: impl IntoIterator<Item = Self>) -> Self {
        steps.into_iter().max().unwrap_or(Self::Allow)
    }

    /// Of alternatives, when it is not known which will be taken.
    pub(crate) fn either(alternatives: impl IntoIterator<Item = Self>) -> Self {
        let agree = |one, other| if one == other { one } else { Self::Depends };
        alternatives.into_iter().reduce(agree).unwrap_or(Self::Allow)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Blocker {
    /// The lookup fails, on either side.
    Dns,
    Egress,
    Ingress,
    /// No policy: a Service or a Gateway does not pass it on.
    Route,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Dns,
    Connection,
    /// From a load balancer, an ingress controller or a Gateway to its backend.
    Backend,
}
