//! Policies that are valid, and do not do what they seem to.
//!
//! Each check is one file. A check speaks only where the input shows the fault: a selector that
//! matches nothing is none if an operator or an unread chart may make the pods.

mod egress_without_dns;
mod fqdn_without_dns_rule;
mod label_not_in_identity;
mod or_for_and;
mod service_port;
mod survey;
mod unknown_named_port;
mod unmatched_selector;

use self::survey::{Examined, Survey};
pub use self::survey::{Fault, FaultKind, Operators};
use crate::cluster::Cluster;
use crate::model::policy::Policy;
use crate::model::resource::Content;

const CHECKS: [fn(&Examined<'_>) -> Vec<Fault>; 7] = [
    label_not_in_identity::check,
    unmatched_selector::check,
    or_for_and::check,
    unknown_named_port::check,
    service_port::check,
    egress_without_dns::check,
    fqdn_without_dns_rule::check,
];

impl Cluster {
    pub fn faults(&self, operators: &Operators) -> Vec<Fault> {
        let survey = Survey::new(self, operators);
        let policies = self.policies.iter().filter(|policy| policy.is_evaluated());
        let examined = policies.filter_map(|policy| survey.examine(policy));
        examined.flat_map(|policy| CHECKS.map(|check| check(&policy))).flatten().collect()
    }

    /// How many policy objects there are, valid or not, apart from those that are not evaluated.
    pub fn policy_count(&self) -> usize {
        let is_checked = |kind: &str| kind.ends_with("NetworkPolicy");
        let is_read = |content: &Content| matches!(content, Content::Policies(policies) if policies.iter().all(Policy::is_evaluated));
        self.objects()
            .filter(|resource| is_checked(&resource.object.kind) && is_read(&resource.content))
            .count()
    }
}
