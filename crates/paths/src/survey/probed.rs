//! What a pod did, which is kept apart from what policy allows.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_agent::probe::{Finding, Protocol, Step};

/// What the probes of one tenant have shown so far.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Probed {
    /// By the endpoint's place in the spec. One that is absent was not tried.
    pub trials: std::collections::BTreeMap<usize, Trial>,
    /// Why the newest probe told nothing. For administrators.
    pub problem: Option<String>,
    /// Whoever asks for a probe no older than this has had their answer.
    pub answers_until: Timestamp,
}

/// One pod's attempt at one endpoint.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Trial {
    pub finding: Finding,
    pub outcome: Outcome,
    pub begun: Timestamp,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    // The worst comes first, in the status too. `Partial` is an S3 probe without credentials.
    Failed,
    Untested,
    Partial,
    Passed,
}

impl Outcome {
    pub(crate) fn name(self) -> &'static str {
        ["failed", "untested", "partial", "passed"][self as usize]
    }
}

impl Trial {
    /// The finding comes from a tenant's namespace, so it may be anything that parses.
    pub(crate) fn new(protocol: Protocol, mut finding: Finding, begun: Timestamp) -> Self {
        finding.passed.sort();
        finding.passed.dedup();
        let outcome = match (protocol, finding.passed.last()) {
            _ if finding.fault.is_some() => Outcome::Failed,
            (Protocol::Tcp, Some(Step::Tcp))
            | (Protocol::Http, Some(Step::Http))
            | (Protocol::S3, Some(Step::Delete)) => Outcome::Passed,
            (Protocol::S3, Some(Step::Http)) => Outcome::Partial,
            _ => Outcome::Untested,
        };
        Self { finding, outcome, begun }
    }
}
