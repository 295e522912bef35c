//! Every port that is open between two parties.

use serde::Serialize;

use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::engine::matching::{Side, as_node};
use crate::engine::unknowns::explore;
use crate::model::lists::distinct;
use crate::model::ports::PortSet;
use crate::model::verdict::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct OpenPorts {
    pub allow: PortSet,
    /// Ports that the input cannot settle, and why.
    pub depends: PortSet,
    pub depends_on: Vec<String>,
}

impl OpenPorts {
    pub(crate) fn is_closed(&self) -> bool {
        self.allow.is_empty() && self.depends.is_empty()
    }

    /// `allow` if any port is.
    pub(crate) fn verdict(&self) -> Verdict {
        match (self.allow.is_empty(), self.depends.is_empty()) {
            (false, _) => Verdict::Allow,
            (true, false) => Verdict::Depends,
            (true, true) => Verdict::Deny,
        }
    }

    pub(crate) fn possible(&self) -> PortSet {
        self.allow.clone().union(&self.depends)
    }

    /// Of two alternatives, when it is not known which will be taken.
    pub(crate) fn either(mut self, other: Self) -> Self {
        if (&self.allow, &self.depends) != (&other.allow, &other.depends) {
            let possible = self.possible().union(&other.possible());
            self.allow = self.allow.intersection(&other.allow);
            self.depends = possible.without(&self.allow);
            self.depends_on.push("which pods connect".to_owned());
        }
        self.depends_on = distinct(self.depends_on.into_iter().chain(other.depends_on));
        self
    }

    /// What is open in this one or in the other.
    pub(crate) fn joined(self, other: &Self) -> Self {
        let allow = self.allow.union(&other.allow);
        let depends = self.depends.union(&other.depends).without(&allow);
        Self::new(allow, depends, self.depends_on.iter().chain(&other.depends_on))
    }

    pub(crate) fn without(&self, ports: &PortSet) -> Self {
        Self::new(
            self.allow.clone().without(ports),
            self.depends.clone().without(ports),
            &self.depends_on,
        )
    }

    /// Nothing of it is sure, since it depends on one more thing.
    pub(crate) fn unsure(self, unknown: &str) -> Self {
        Self::new(
            PortSet::default(),
            self.possible(),
            self.depends_on.iter().chain([&unknown.to_owned()]),
        )
    }

    pub(crate) fn new<'a>(
        allow: PortSet,
        depends: PortSet,
        unknowns: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        const MAX_UNKNOWNS: usize = 8;
        let unknowns = distinct(unknowns.into_iter().filter(|_| !depends.is_empty()));
        Self {
            allow,
            depends,
            depends_on: unknowns.into_iter().take(MAX_UNKNOWNS).cloned().collect(),
        }
    }
}

impl Cluster {
    /// Which ports `among` those given both sides let pass.
    pub(crate) fn open_ports(
        &self,
        from: &Party<'_>,
        to: &Party<'_>,
        among: &PortSet,
        name_was_seen: Option<bool>,
    ) -> OpenPorts {
        let cases = explore(|assumed| {
            let [from_node, to_node] = [from, to].map(|end| as_node(self, end, assumed));
            let sides = Side::both(
                self,
                from_node.as_ref().unwrap_or(from),
                to_node.as_ref().unwrap_or(to),
            );
            let allowed =
                Side { name_was_seen, ..sides[0] }.open_ports(assumed).intersection(among);
            if allowed.is_empty() {
                allowed
            } else {
                sides[1].open_ports(assumed).intersection(&allowed)
            }
        });
        let sure = cases
            .outcomes()
            .cloned()
            .reduce(|one, other| one.intersection(&other))
            .unwrap_or_default();
        if cases.complete && cases.outcomes().all(|ports| *ports == sure) {
            return OpenPorts { allow: sure, ..OpenPorts::default() };
        }
        let depends_on = cases.depends_on(|one, other| !other.clone().without(one).is_empty());
        if !cases.complete {
            return OpenPorts { allow: PortSet::default(), depends: among.clone(), depends_on };
        }
        let possible = cases.outcomes().fold(PortSet::default(), PortSet::union);
        OpenPorts { depends: possible.without(&sure), allow: sure, depends_on }
    }

    /// Between any of some senders and any of some receivers.
    pub(crate) fn ports_between(
        &self,
        senders: &[Party<'_>],
        receivers: &[Party<'_>],
    ) -> OpenPorts {
        let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
        let each = pairs.map(|(from, to)| self.open_ports(from, to, &PortSet::all(), Some(false)));
        each.reduce(OpenPorts::either).unwrap_or_default()
    }
}
