//! The leaks grouped by their cause, so that a thousand tenants fit on a screen or in a diagram.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display, Formatter};

use super::leaks::{Isolation, Leak, Passage, Unprotected};
use crate::answer::RuleRef;
use crate::connections::open_ports::OpenPorts;
use crate::model::lists::{counted, mermaid_text, some_of};
use crate::model::policy::Direction;
use crate::model::ports::PortSet;
use crate::model::verdict::Verdict;

/// How many causes the text spells out.
const MAX_CAUSES: usize = 5;
/// Up to this many pairs are drawn one by one. Of more, the causes are drawn.
const MAX_DRAWN: usize = 60;

/// The pairs of tenants that have the same ports open by rules of the same names.
struct Cause<'a> {
    example: Passage<'a>,
    pairs: usize,
    senders: BTreeSet<&'a str>,
    receivers: BTreeSet<&'a str>,
    /// The first few.
    shown: Vec<(&'a str, &'a str)>,
}

/// What the pairs of a [`Cause`] share.
type Key = (PortSet, PortSet, [Vec<String>; 2]);

pub struct Summary<'a> {
    tenants: usize,
    sure: usize,
    unsure: usize,
    /// The sure ones first, and then the widest.
    causes: Vec<Cause<'a>>,
    /// Every pair, or none if there are too many to draw.
    pairs: Vec<(&'a str, &'a str, OpenPorts)>,
    unprotected: Vec<Unprotected<'a>>,
    gaps: Vec<String>,
}

impl Isolation<'_> {
    pub fn summary(&self) -> Summary<'_> {
        let (mut sure, mut unsure, mut pairs) = (0, 0, Vec::new());
        let mut causes: HashMap<Key, Cause<'_>> = HashMap::new();
        for leak in self.leaks() {
            *(if leak.verdict == Verdict::Allow { &mut sure } else { &mut unsure }) += 1;
            pairs.extend(
                (pairs.len() <= MAX_DRAWN).then(|| (leak.from, leak.to, leak.ports.clone())),
            );
            let mut keys = Vec::new();
            for passage in &leak.through {
                let key = key(&leak, passage);
                // A pair that is open for sure needs no word on what else may be.
                if passage.ports.verdict() != leak.verdict || keys.contains(&key) {
                    continue;
                }
                keys.push(key.clone());
                let cause = causes.entry(key).or_insert_with(|| Cause {
                    example: passage.clone(),
                    pairs: 0,
                    senders: BTreeSet::new(),
                    receivers: BTreeSet::new(),
                    shown: Vec::new(),
                });
                cause.pairs += 1;
                cause.senders.insert(leak.from);
                cause.receivers.insert(leak.to);
                cause.shown.extend((cause.shown.len() < 4).then_some((leak.from, leak.to)));
            }
        }
        if pairs.len() > MAX_DRAWN {
            pairs.clear();
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_cached_key(|Cause { example, pairs, .. }| {
            (
                example.ports.verdict(),
                Reverse(*pairs),
                example.from,
                example.to,
                example.ports.possible().to_string(),
            )
        });
        Summary {
            tenants: self.tenant_count(),
            sure,
            unsure,
            causes,
            pairs,
            unprotected: self.unprotected(),
            gaps: self.gaps(),
        }
    }
}

/// A platform gives each tenant a copy of the same policies, at times with its name in theirs.
fn key(leak: &Leak<'_>, passage: &Passage<'_>) -> Key {
    let names =
        [(&passage.egress, leak.from), (&passage.ingress, leak.to)].map(|(rules, tenant)| {
            rules
                .iter()
                .map(|rule| format!("{} {}", rule.policy.name.replace(tenant, ""), rule.path))
                .collect()
        });
    (passage.ports.allow.clone(), passage.ports.depends.clone(), names)
}

fn names(namespaces: &BTreeSet<&str>) -> String {
    some_of(namespaces, namespaces.len())
}

impl Summary<'_> {
    /// `allow` if any pair of tenants is open, and `deny` if all are apart.
    pub fn verdict(&self) -> Verdict {
        self.causes.first().map_or(Verdict::Deny, |cause| cause.example.ports.verdict())
    }

    /// The tenants whose ingress no policy isolates.
    fn open_to_all(&self) -> BTreeSet<&str> {
        let open =
            self.unprotected.iter().filter(|found| found.directions.contains(&Direction::Ingress));
        open.map(|found| found.namespace).collect()
    }

    fn headline(&self) -> String {
        let tenants = counted(self.tenants, "tenant");
        match (self.sure, self.unsure) {
            (0, 0) => format!("Of {tenants}, none can reach another."),
            (sure, 0) => format!("Among {tenants}, open: {}.", counted(sure, "pair")),
            (sure, unsure) => format!(
                "Among {tenants}, open: {}; not known: {}.",
                counted(sure, "pair"),
                counted(unsure, "pair")
            ),
        }
    }

    /// A Mermaid flowchart. What `depends` is dotted, and so is the frame of an unprotected tenant.
    pub fn mermaid(&self) -> impl Display {
        fmt::from_fn(|f| {
            let edges: Vec<_> = if self.pairs.is_empty() {
                let causes = self.causes.iter().take(MAX_DRAWN);
                causes
                    .map(|cause| {
                        (cause.senders.clone(), cause.receivers.clone(), &cause.example.ports)
                    })
                    .collect()
            } else {
                self.pairs
                    .iter()
                    .map(|(from, to, ports)| ([*from].into(), [*to].into(), ports))
                    .collect()
            };
            writeln!(f, "flowchart LR\n  classDef unprotected stroke-dasharray: 4")?;
            let (mut nodes, open) = (BTreeMap::new(), self.open_to_all());
            for tenants in edges.iter().flat_map(|(from, to, _)| [from, to]) {
                if !nodes.contains_key(tenants) {
                    let style = if tenants.is_subset(&open) { ":::unprotected" } else { "" };
                    writeln!(
                        f,
                        "  p{}[\"{}\"]{style}",
                        nodes.len(),
                        mermaid_text(&names(tenants))
                    )?;
                    nodes.insert(tenants, nodes.len());
                }
            }
            edges.iter().try_for_each(|(from, to, ports)| {
                write!(f, "{}", ports.arrows(nodes[from], nodes[to]))
            })?;
            let drawn: BTreeSet<_> = nodes.keys().copied().flatten().collect();
            if let others @ 1.. = self.tenants - drawn.len() {
                let state = if self.pairs.is_empty() && self.causes.len() > MAX_DRAWN {
                    "not drawn"
                } else {
                    "without a leak"
                };
                writeln!(f, "  others([\"{} {state}\"])", counted(others, "tenant"))?;
            }
            writeln!(f, "  %% {}", self.headline())
        })
    }
}

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.causes.iter().take(MAX_CAUSES).try_for_each(|cause| writeln!(f, "{cause}"))?;
        if let more @ 1.. = self.causes.len().saturating_sub(MAX_CAUSES) {
            writeln!(f, "And {}; --format json lists every pair.\n", counted(more, "more cause"))?;
        }
        for (directions, what) in [
            (&Direction::BOTH[..], "No policy protects"),
            (&[Direction::Ingress], "No policy isolates the ingress of"),
        ] {
            let found = self.unprotected.iter().filter(|found| found.directions == directions);
            let found: BTreeSet<_> = found.map(|found| found.namespace).collect();
            if !found.is_empty() {
                writeln!(f, "{what} {}: {}", counted(found.len(), "tenant"), names(&found))?;
            }
        }
        self.gaps.iter().try_for_each(|gap| writeln!(f, "Not checked: {gap}."))?;
        writeln!(f, "{}", self.headline())
    }
}

impl Display for Cause<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Passage { from, to, ports, egress, ingress } = &self.example;
        let verdict = ports.verdict();
        let pairs =
            if self.pairs == self.shown.len() && self.senders.len() > 1 && self.receivers.len() > 1
            {
                self.shown
                    .iter()
                    .map(|(from, to)| format!("{from} -> {to}"))
                    .collect::<Vec<_>>()
                    .join(", ")
            } else {
                format!("{} -> {}", names(&self.senders), names(&self.receivers))
            };
        let shown = if verdict == Verdict::Allow { &ports.allow } else { &ports.depends };
        writeln!(f, "{verdict}: {pairs} ({}) on {shown}", counted(self.pairs, "pair"))?;
        writeln!(f, "  such as  {from} -> {to}")?;
        let rules = |rules: &[RuleRef]| match rules {
            [] if verdict == Verdict::Allow => "no policy isolates it".to_owned(),
            [] => "no rule names it".to_owned(),
            [only] => only.to_string(),
            [first, more @ ..] => format!("{first}, and {} more", more.len()),
        };
        writeln!(f, "  egress   {}\n  ingress  {}", rules(egress), rules(ingress))?;
        match ports.depends_on.first().filter(|_| verdict == Verdict::Depends) {
            Some(unknown) => writeln!(f, "  on       {unknown}"),
            None => Ok(()),
        }
    }
}
