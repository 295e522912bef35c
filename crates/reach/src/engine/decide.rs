//! What one side does with a connection: a deny wins, else an allow passes, else isolation drops.

use crate::cluster::party::Party;
use crate::engine::matching::Side;
use crate::engine::unknowns::Assumptions;
use crate::model::objects::Service;
use crate::model::policy::{Dialect, Direction, Limit, Policy, Rule};
use crate::model::ports::{Port, PortRange, PortSet, Protocol};

#[derive(Clone, Copy, Debug)]
pub(crate) struct PolicyRule<'w> {
    pub policy: &'w Policy,
    pub rule: &'w Rule,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Decision<'w> {
    /// No policy isolates the subject.
    Open,
    OwnNode,
    Itself,
    /// `limit` is what a proxy still restricts.
    Allowed {
        by: PolicyRule<'w>,
        limit: Option<&'w Limit>,
    },
    Denied(PolicyRule<'w>),
    /// The packet passes, but the DNS proxy refuses the name.
    Refused(PolicyRule<'w>),
    /// The subject is isolated, and no rule allows the connection.
    Dropped,
    /// The same, where the peer appears as a node, so that no rule for its pods would help.
    DroppedAsNode,
    /// No policy is asked: the Service does not pass it on.
    Stopped(Stop<'w>),
    Unevaluated {
        policy: &'w Policy,
        passes: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop<'w> {
    SourceRanges(&'w Service),
    NoLocalBackend(&'w Service),
}

impl std::fmt::Display for Stop<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SourceRanges(service) => {
                write!(f, "the client is not among the loadBalancerSourceRanges of {service}")
            }
            Self::NoLocalBackend(service) => {
                write!(f, "{service} has a Local traffic policy, and no pod on that node")
            }
        }
    }
}

impl Decision<'_> {
    pub(crate) fn passes(&self) -> bool {
        match self {
            Self::Open | Self::OwnNode | Self::Itself | Self::Allowed { .. } => true,
            Self::Denied(_)
            | Self::Refused(_)
            | Self::Dropped
            | Self::DroppedAsNode
            | Self::Stopped(_) => false,
            Self::Unevaluated { passes, .. } => *passes,
        }
    }
}

/// A rule that fits a connection, and how.
struct Match<'w> {
    by: PolicyRule<'w>,
    limit: Option<&'w Limit>,
}

/// The policies that apply to one side, under one set of assumptions.
struct Applicable<'w> {
    policies: Vec<&'w Policy>,
    isolated: bool,
    unevaluated: Option<&'w Policy>,
}

impl<'w> Applicable<'w> {
    /// The unevaluated policy that settles the connection in this run, and whether it passes.
    fn overruled(&self, assumed: &mut Assumptions) -> Option<(&'w Policy, bool)> {
        let policy = self.unevaluated?;
        let answers = ["if it allows", "if it denies", "if it has no say"].map(str::to_owned);
        match assumed.choose(policy.as_unknown(), answers.to_vec()) {
            0 => Some((policy, true)),
            1 => Some((policy, false)),
            _ => None,
        }
    }

    /// The unread policy that settles the connection in this run unless a rule denies it, and
    /// whether it passes. One that cannot deny takes nothing from a pod that is isolated already.
    fn unread(&self, assumed: &mut Assumptions) -> Option<(&'w Policy, bool)> {
        let unread = self.policies.iter().filter_map(|&policy| match policy.dialect {
            Dialect::Unread { may_deny } => Some((policy, may_deny)),
            _ => None,
        });
        let (policy, may_deny) = unread.max_by_key(|&(_, may_deny)| may_deny)?;
        let answers = ["if one allows it", "if none allows it"].map(str::to_owned);
        let passes = assumed.choose(policy.as_unknown(), answers) == 0;
        (passes || may_deny || !self.isolated).then_some((policy, passes))
    }

    /// The mesh's policy that blocks TCP in this run.
    fn blocking_mesh(&self, assumed: &mut Assumptions) -> Option<&'w Policy> {
        let policy = *self.policies.iter().find(|policy| policy.dialect == Dialect::Mesh)?;
        let answers = ["if it denies", "if it allows"].map(str::to_owned);
        (assumed.choose(policy.as_unknown(), answers) == 0).then_some(policy)
    }

    fn rules(&self, direction: Direction, denying: bool) -> impl Iterator<Item = PolicyRule<'w>> {
        let rules = self.policies.iter().flat_map(move |&policy| {
            policy.section(direction).rules.iter().map(move |rule| PolicyRule { policy, rule })
        });
        rules.filter(move |found| found.rule.denies == denying)
    }
}

impl<'w> Side<'_, 'w> {
    fn applicable(&self, assumed: &mut Assumptions) -> Applicable<'w> {
        let policies: Vec<_> =
            self.possible_policies().filter(|policy| self.applies(policy, assumed)).collect();
        let isolated = policies.iter().any(|policy| self.is_isolated_by(policy));
        let first = |dialect| policies.iter().copied().find(|policy| policy.dialect == dialect);
        let baseline = first(Dialect::UnevaluatedBaseline).filter(|_| !isolated);
        Applicable { unevaluated: first(Dialect::Unevaluated).or(baseline), policies, isolated }
    }

    pub(crate) fn is_isolated_by(&self, policy: &Policy) -> bool {
        policy.is_evaluated() && policy.section(self.direction).isolates
    }

    fn is_from_own_node(&self, assumed: &mut Assumptions) -> bool {
        self.direction == Direction::Ingress
            && matches!(self.peer, Party::Node(_))
            && self.share_a_node(assumed)
    }

    /// The decision on one port. `lookup` is the name asked for, if this is a DNS lookup.
    pub(crate) fn decide(
        &self,
        port: Port,
        lookup: Option<&str>,
        assumed: &mut Assumptions,
    ) -> Decision<'w> {
        let applicable = self.applicable(assumed);
        if let Some((policy, passes)) = applicable.overruled(assumed) {
            return Decision::Unevaluated { policy, passes };
        }
        let mut denies = applicable.rules(self.direction, true);
        if let Some(by) = denies.find(|by| !self.fits(*by, port, assumed).is_empty()) {
            return Decision::Denied(by);
        }
        let decision = match (
            self.by_allow_rules(&applicable, port, lookup, assumed),
            applicable.unread(assumed),
        ) {
            (decision, Some((policy, passes))) if passes != decision.passes() => {
                Decision::Unevaluated { policy, passes }
            }
            (decision, _) => decision,
        };
        let is_meshed = decision.passes() && port.protocol == Protocol::Tcp;
        match is_meshed.then(|| applicable.blocking_mesh(assumed)).flatten() {
            Some(policy) => Decision::Unevaluated { policy, passes: false },
            None => decision,
        }
    }

    fn by_allow_rules(
        &self,
        applicable: &Applicable<'w>,
        port: Port,
        lookup: Option<&str>,
        assumed: &mut Assumptions,
    ) -> Decision<'w> {
        if !applicable.isolated {
            return Decision::Open;
        }

        let (mut limited, mut every_port) = (Vec::new(), None);
        for by in applicable.rules(self.direction, false) {
            for fit in self.fits(by, port, assumed) {
                match (fit.limit, &by.rule.ports) {
                    (Some(_), _) => limited.push(fit),
                    (None, None) if lookup.is_some() => every_port = every_port.or(Some(by)),
                    // A plain allow cancels every L7 limit.
                    (None, _) => return Decision::Allowed { by, limit: None },
                }
            }
        }
        let admits = |fit: &&Match<'_>| match (fit.limit, lookup) {
            (Some(Limit::Lookups(names)), Some(name)) => {
                names.iter().any(|pattern| self.name_matches(pattern, name, assumed))
            }
            _ => true,
        };
        match (limited.iter().find(admits), limited.first(), every_port) {
            (Some(&Match { by, limit }), ..) => Decision::Allowed { by, limit },
            (None, None, Some(by)) => Decision::Allowed { by, limit: None },
            (None, Some(_), Some(by))
                if assumed.whether(
                    "this Cilium lets a rule without ports lift the limit of a DNS rule",
                ) =>
            {
                Decision::Allowed { by, limit: None }
            }
            (None, Some(fit), _) => Decision::Refused(fit.by),
            (None, None, None) if self.is_from_own_node(assumed) => Decision::OwnNode,
            (None, None, None) => Decision::Dropped,
        }
    }

    /// Whether a DNS rule sends this port through the proxy, where `toFQDNs` learns addresses.
    pub(crate) fn proxies_lookups(&self, port: Port, assumed: &mut Assumptions) -> bool {
        let is_dns = |limit: Option<&Limit>| matches!(limit, Some(Limit::Lookups(_)));
        let applicable = self.applicable(assumed);
        let mut rules = applicable.rules(self.direction, false);
        rules.any(|by| self.fits(by, port, assumed).iter().any(|fit| is_dns(fit.limit)))
            || matches!(applicable.unread(assumed), Some((_, true)))
    }

    fn fits(&self, by: PolicyRule<'w>, port: Port, assumed: &mut Assumptions) -> Vec<Match<'w>> {
        if !self.covers_peer(by.rule, assumed) {
            return Vec::new();
        }
        let Some(listed) = &by.rule.ports else { return vec![Match { by, limit: None }] };
        let fitting = listed.iter().filter(|entry| {
            self.range(&entry.ports, assumed).is_some_and(|range| range.contains(port))
        });
        fitting.map(|entry| Match { by, limit: entry.limit.as_ref() }).collect()
    }

    /// Every port on which [`Side::decide`] lets a connection pass.
    pub(crate) fn open_ports(&self, assumed: &mut Assumptions) -> PortSet {
        let applicable = self.applicable(assumed);
        if let Some((_, passes)) = applicable.overruled(assumed) {
            return if passes { PortSet::all() } else { PortSet::default() };
        }
        let mut allowed = match applicable.unread(assumed) {
            Some((_, false)) => return PortSet::default(),
            None if applicable.isolated && !self.is_from_own_node(assumed) => {
                self.ports_of(applicable.rules(self.direction, false), assumed)
            }
            _ => PortSet::all(),
        };
        if applicable.blocking_mesh(assumed).is_some() {
            allowed = allowed.without(&PortRange::whole(Protocol::Tcp).into());
        }
        allowed.without(&self.ports_of(applicable.rules(self.direction, true), assumed))
    }

    fn ports_of(
        &self,
        rules: impl Iterator<Item = PolicyRule<'w>>,
        assumed: &mut Assumptions,
    ) -> PortSet {
        let mut ports = PortSet::default();
        for PolicyRule { rule, .. } in rules {
            if self.covers_peer(rule, assumed) {
                let Some(listed) = &rule.ports else { return PortSet::all() };
                let ranges = listed.iter().filter_map(|entry| self.range(&entry.ports, assumed));
                ports = ranges.fold(ports, |ports, range| ports.union(&range.into()));
            }
        }
        ports
    }
}
