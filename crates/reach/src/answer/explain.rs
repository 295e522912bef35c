//! From the decisions on a route to an [`Answer`] that a person can check.

use crate::answer::nearest_miss::nearest_miss;
use crate::answer::{Answer, Hop, Reason, Ruling};
use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::engine::decide::Decision;
use crate::model::error::Error;
use crate::model::lists::{abridge, distinct};
use crate::model::objects::Entry;
use crate::model::policy::{Dialect, Direction, Limit};
use crate::model::settings::Cni;
use crate::model::verdict::{Blocker, Purpose, Verdict};
use crate::route::Route;
use crate::route::target::{Source, Target};
use crate::trace::{Leg, Link, Trace, passes};

impl Cluster {
    /// Resolves a target and judges the way to it. An end that may be in something unread is no
    /// error: the verdict depends on it.
    pub fn ask(&self, from: &Source, to: &Target) -> Result<Answer, Error> {
        match self.route(from, to).and_then(|route| route.judge(from)) {
            Err(Error::Unread { missing, unread }) => Ok(Answer {
                verdict: Verdict::Depends,
                blocked_by: Vec::new(),
                depends_on: vec![format!("{unread}, which is not read: {missing}")],
                from: from.to_string(),
                to: to.place.to_string(),
                port: to.port_number(),
                cni: self.cni,
                hops: Vec::new(),
                notes: Vec::new(),
            }),
            answer => answer,
        }
    }
}

impl Route<'_> {
    /// Whether a connection from `source` opens, hop by hop.
    pub fn judge(&self, source: &Source) -> Result<Answer, Error> {
        let traces = self.traces(source)?;
        let verdict = self.overall(source, &traces);

        let denied = traces
            .iter()
            .filter(|trace| verdict == Verdict::Deny && trace.verdict() == Verdict::Deny);
        let mut blocked_by: Vec<_> = denied.flat_map(blockers).collect();
        blocked_by.sort();
        blocked_by.dedup();
        let depends_on =
            if verdict == Verdict::Depends { self.unknowns(&traces) } else { Vec::new() };
        let notes = traces.iter().flat_map(|trace| self.notes_on(trace));
        Ok(Answer {
            verdict,
            blocked_by,
            depends_on,
            from: source.to_string(),
            to: self.target.clone(),
            port: Some(self.port),
            cni: self.cluster.cni,
            hops: hops(&traces),
            notes: distinct(self.notes.iter().cloned().chain(notes)),
        })
    }

    /// The verdict of [`Route::judge`], without the cost of explaining it.
    pub fn verdict(&self, source: &Source) -> Result<Verdict, Error> {
        Ok(self.overall(source, &self.traces(source)?))
    }

    fn overall(&self, source: &Source, traces: &[Trace<'_>]) -> Verdict {
        let new_pod = traces.first().filter(|_| matches!(source, Source::EveryPod(_)));
        Verdict::all_of([
            Verdict::either(traces.iter().map(Trace::verdict)),
            new_pod.map_or(Verdict::Allow, Trace::verdict),
            if self.unknowns.is_empty() { Verdict::Allow } else { Verdict::Depends },
        ])
    }

    fn unknowns(&self, traces: &[Trace<'_>]) -> Vec<String> {
        let mut unknowns = self.unknowns.clone();
        let clients = traces.iter().map(|trace| (&trace.client, trace.verdict()));
        unknowns.extend(which("pod connects", "from", clients));
        for trace in traces {
            unknowns.extend(trace.lookups.unknowns.iter().cloned());
            if trace.client.pod().is_some_and(|pod| pod.has_unknown_labels) {
                unknowns.push(format!("whether there is {}", trace.client));
            }
            if trace.lookups.misdirected == Some(Verdict::Depends) {
                unknowns.push(format!(
                    "whether the name servers of {} know the cluster's names",
                    trace.client
                ));
            }
            unknowns.extend(which(
                "DNS server answers",
                "for",
                trace.lookups.links.iter().map(arrival),
            ));
            unknowns.extend(which(
                "backend answers",
                "for",
                trace.branches.iter().map(|leg| arrival(&leg.link)),
            ));
            for Leg { link: first, onward, refusal } in trace.legs() {
                let question = format!("backend {} picks", first.to.party);
                let blocked =
                    onward.iter().all(|leg| leg.verdict() == Verdict::Deny) && !onward.is_empty();
                unknowns.extend(which(
                    &question,
                    "for",
                    onward.iter().map(|leg| arrival(&leg.link)),
                ));
                unknowns.extend(refusal.iter().map(|why| {
                    format!("which rule or backend gets the request (blocked where {why})")
                }));
                unknowns.extend(
                    blocked.then(|| {
                        format!("which controller answers (blocked for {})", first.to.party)
                    }),
                );
            }
            unknowns.extend(trace.links().flat_map(Link::unknowns));
        }
        distinct(unknowns)
    }

    fn notes_on(&self, trace: &Trace<'_>) -> Vec<String> {
        let mut notes = trace.lookups.notes.clone();
        if trace.lookups.misdirected == Some(Verdict::Deny) {
            notes.push(format!("by its dnsPolicy, {} asks the node's resolver, which does not know the cluster's names", trace.client));
        }
        notes.extend(trace.legs().into_iter().filter_map(|leg| leg.refusal.clone()));
        for link in trace.links() {
            for party in [&link.from, &link.to.party] {
                if self.cluster.may_be_its_node(party) {
                    notes.push(format!(
                        "{party} is on the host network; judged both as a pod and as its node"
                    ));
                }
                if self.cluster.cni == Cni::Kubernetes && matches!(party, Party::Node(_)) {
                    notes.push(
                        "an ipBlock is taken to match nodes; under Cilium it does not".to_owned(),
                    );
                }
            }
            let keeps_address = link.to.via.is_some_and(|(service, _)| service.is_externally_local);
            if matches!(link.from, Party::Outside(_))
                && link.to.entry == Entry::Balancer
                && keeps_address
            {
                notes.push("the load balancer is taken to keep the client's address".to_owned());
            }
            for decision in link.cases.outcomes().flatten() {
                let Decision::Allowed { by, limit } = decision else { continue };
                let what = match limit {
                    Some(Limit::Other(what)) => Some(*what),
                    Some(Limit::Lookups(_)) if link.purpose != Purpose::Dns => Some("DNS names"),
                    _ => None,
                };
                let policy = &by.policy.object;
                notes.extend(what.map(|what| format!("the connection opens, but {policy} lets only the {what} that it lists through")));
            }
        }
        notes
    }
}

impl Link<'_> {
    /// What keeps this link from having a sure verdict.
    pub(crate) fn unknowns(&self) -> Vec<String> {
        let mut unknowns = self.cases.depends_on(|one, other| !passes(one) && passes(other));
        unknowns.extend(self.to.has_unknown_labels().then(|| match self.to.via {
            Some((service, _)) => {
                format!("the pods of {service}: its selector matches none in the input")
            }
            None => format!("whether there is {}", self.to.party),
        }));
        unknowns
    }
}

fn arrival<'a, 'w>(link: &'a Link<'w>) -> (&'a Party<'w>, Verdict) {
    (&link.to.party, link.verdict())
}

/// Names the alternatives that are blocked, if others are not.
fn which<'a>(
    question: &str,
    preposition: &str,
    alternatives: impl Iterator<Item = (&'a Party<'a>, Verdict)>,
) -> Option<String> {
    let (blocked, others): (Vec<_>, Vec<_>) =
        alternatives.partition(|alternative| alternative.1 == Verdict::Deny);
    let names = distinct(blocked.iter().map(|(party, _)| party.to_string()));
    (!names.is_empty() && !others.is_empty())
        .then(|| format!("which {question} (blocked {preposition} {})", abridge(&names)))
}

fn blockers(trace: &Trace<'_>) -> Vec<Blocker> {
    let mut blockers =
        Vec::from_iter((trace.lookups.verdict() == Verdict::Deny).then_some(Blocker::Dns));
    for link in
        trace.links().filter(|link| link.purpose != Purpose::Dns && link.verdict() == Verdict::Deny)
    {
        let sides = Direction::BOTH.map(|direction| side_verdict(link, direction));
        // Where the releases disagree on which side blocks, both are named.
        let worst = Verdict::all_of(sides);
        let is_stopped = link
            .decisions(Direction::Ingress)
            .all(|decision| matches!(decision, Decision::Stopped(_)));
        let named = [Blocker::Egress, if is_stopped { Blocker::Route } else { Blocker::Ingress }]
            .into_iter()
            .zip(sides);
        blockers.extend(named.filter(|(_, verdict)| *verdict == worst).map(|(blocker, _)| blocker));
    }
    blockers.extend(trace.legs().iter().any(|leg| leg.refusal.is_some()).then_some(Blocker::Route));
    blockers
}

fn side_verdict(link: &Link<'_>, direction: Direction) -> Verdict {
    let verdict =
        Verdict::either(link.decisions(direction).map(|decision| Verdict::of(decision.passes())));
    if link.cases.complete { verdict } else { Verdict::Depends }
}

fn hops(traces: &[Trace<'_>]) -> Vec<Hop> {
    let mut hops: Vec<_> = traces.iter().flat_map(Trace::links).map(hop).collect();
    hops.sort_by_key(|hop| hop.purpose);
    let by_sender = merge(hops, |one, other| one.from == other.from);
    merge(by_sender, |one, other| one.to == other.to)
}

fn merge(hops: Vec<Hop>, share_an_end: impl Fn(&Hop, &Hop) -> bool) -> Vec<Hop> {
    let mut merged: Vec<Hop> = Vec::new();
    for hop in hops {
        let alike = |kept: &&mut Hop| {
            (kept.purpose, kept.verdict, kept.port, &kept.via)
                == (hop.purpose, hop.verdict, hop.port, &hop.via)
                && (&kept.egress, &kept.ingress) == (&hop.egress, &hop.ingress)
                && share_an_end(kept, &hop)
        };
        match merged.iter_mut().find(alike) {
            Some(kept) => {
                for (kept, more) in [(&mut kept.from, hop.from), (&mut kept.to, hop.to)] {
                    if *kept != more {
                        let new: Vec<_> =
                            more.into_iter().filter(|name| !kept.contains(name)).collect();
                        kept.extend(new);
                    }
                }
            }
            None => merged.push(hop),
        }
    }
    merged
}

fn hop(link: &Link<'_>) -> Hop {
    Hop {
        purpose: link.purpose,
        verdict: link.verdict(),
        from: vec![link.from.to_string()],
        to: vec![link.to.party.to_string()],
        port: link.to.port,
        via: link.to.via.map(|(service, port)| format!("{service}, port {}", port.number)),
        egress: ruling(link, Direction::Egress),
        ingress: ruling(link, Direction::Ingress),
    }
}

fn ruling(link: &Link<'_>, direction: Direction) -> Ruling {
    let side = link.side(direction);
    let isolating = side.possible_policies().filter(|policy| side.is_isolated_by(policy));
    let dropped =
        link.cases.assumed_when(|both| matches!(both[direction as usize], Decision::Dropped));
    Ruling {
        verdict: side_verdict(link, direction),
        reasons: distinct(link.decisions(direction).map(|decision| reason(decision, side.subject))),
        isolated_by: distinct(isolating.map(|policy| policy.object.clone())),
        nearest_miss: dropped.and_then(|mut assumed| nearest_miss(&side, &link.to, &mut assumed)),
    }
}

fn reason(decision: &Decision<'_>, subject: &Party<'_>) -> Reason {
    let (text, rule) = match (*decision, subject) {
        (Decision::Open, Party::Outside(_)) => ("it is outside the cluster", None),
        (Decision::Open, Party::Node(_)) => ("pod policies do not apply on the host network", None),
        (Decision::Open, Party::Pod(_)) => ("no policy isolates it", None),
        (Decision::OwnNode, _) => ("a pod admits its own node", None),
        (Decision::Itself, _) => ("a pod always reaches itself", None),
        (Decision::Allowed { by, .. }, _) => ("allowed by", Some(by)),
        (Decision::Denied(by), _) => ("denied by", Some(by)),
        (Decision::Refused(by), _) => ("the name is not among those listed in", Some(by)),
        (Decision::Dropped, _) => ("no rule allows it", None),
        (Decision::DroppedAsNode, _) => {
            ("no rule allows the node that the other end appears as", None)
        }
        (Decision::Stopped(stop), _) => return Reason { text: stop.to_string(), rule: None },
        (Decision::Unevaluated { policy, .. }, _)
            if matches!(policy.dialect, Dialect::Unread { .. }) =>
        {
            return Reason { text: policy.as_unknown(), rule: None };
        }
        (Decision::Unevaluated { policy, .. }, _) => {
            let object = &policy.object;
            return Reason {
                text: format!("{object}{} is not evaluated", object.place()),
                rule: None,
            };
        }
    };
    Reason { text: text.to_owned(), rule: rule.map(Into::into) }
}
