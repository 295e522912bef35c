//! What a pod did, which is kept apart from what policy allows.

use jiff::Timestamp;
use tenantry_agent::probe::{Finding, Protocol, Step};

use crate::api::Outcome;

/// What the probes of one tenant have shown so far.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProbeHistory {
    /// By the endpoint's place in the spec. One that is absent was not tried.
    pub results: std::collections::BTreeMap<usize, ProbeResult>,
    /// Why the newest probe told nothing. For administrators.
    pub problem: Option<String>,
    /// Whoever asks for a probe no older than this has had their answer.
    pub fresh_until: Timestamp,
}

/// One pod's attempt at one endpoint.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProbeResult {
    pub finding: Finding,
    pub outcome: Outcome,
    pub started: Timestamp,
}

impl ProbeResult {
    /// The finding comes from a tenant's namespace, so it may be anything that parses.
    pub(crate) fn new(protocol: Protocol, mut finding: Finding, started: Timestamp) -> Self {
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
        Self { finding, outcome, started }
    }
}
