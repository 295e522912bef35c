//! The list of every connection: for people, for netpol-analyzer's users, and as a diagram.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde::Serialize;

use crate::connections::{Connection, Connections, Openness, PeerSort};

/// A connection with its ends spelt out, as the JSON has it.
#[derive(Serialize)]
pub struct ListedConnection<'a> {
    pub from: &'a str,
    pub to: &'a str,
    #[serde(flatten)]
    pub openness: &'a Openness,
}

impl Connections {
    pub fn listed(&self) -> impl Iterator<Item = ListedConnection<'_>> {
        self.connections.iter().map(|connection| self.spell(connection))
    }

    fn spell<'a>(
        &'a self,
        Connection { from, to, openness }: &'a Connection,
    ) -> ListedConnection<'a> {
        ListedConnection { from: &self.peers[*from].label, to: &self.peers[*to].label, openness }
    }

    /// netpol-analyzer knows workloads and addresses only.
    fn in_lines_format(&self) -> impl Iterator<Item = ListedConnection<'_>> {
        let known = |it: &&Connection| {
            matches!(self.peers[it.to].sort, PeerSort::Workload | PeerSort::Addresses)
        };
        self.connections.iter().filter(known).map(|connection| self.spell(connection))
    }

    /// netpol-analyzer's connection list. It cannot say `depends`: see [`Connections::unsure_lines`].
    pub fn lines(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut sure = self.in_lines_format().filter(|it| !it.openness.allow.is_empty());
            sure.try_for_each(|it| writeln!(f, "{} => {} : {}", it.from, it.to, it.openness.allow))
        })
    }

    /// How many pairs may have more ports open than [`Connections::lines`] shows.
    pub fn unsure_lines(&self) -> usize {
        self.in_lines_format().filter(|it| !it.openness.depends.is_empty()).count()
    }

    pub fn text(&self) -> impl Display {
        fmt::from_fn(|f| {
            for group in self.connections.chunk_by(|one, other| one.from == other.from) {
                writeln!(f, "{}", self.peers[group[0].from].label)?;
                let width =
                    group.iter().map(|it| self.peers[it.to].label.len()).max().unwrap_or(0).min(80);
                for ListedConnection { to, openness, .. } in group.iter().map(|it| self.spell(it)) {
                    if !openness.allow.is_empty() {
                        writeln!(f, "  -> {to:width$}  {}", openness.allow)?;
                    }
                    if !openness.depends.is_empty() {
                        let unknowns = openness.depends_on.join(", and on ");
                        writeln!(
                            f,
                            "  ?> {to:width$}  {}: depends on {unknowns}",
                            openness.depends
                        )?;
                    }
                }
            }
            let workloads =
                self.peers.iter().filter(|peer| peer.sort == PeerSort::Workload).count();
            let unsure =
                self.connections.iter().filter(|it| !it.openness.depends.is_empty()).count();
            let pairs = self.connections.len();
            writeln!(
                f,
                "\nWorkloads: {workloads}. Pairs that connect: {pairs}, of them unsure: {unsure}. All others are blocked."
            )
        })
    }

    /// A Mermaid flowchart with a box for each namespace. What `depends` is dotted.
    pub fn mermaid(&self) -> impl Display {
        fmt::from_fn(|f| {
            let connected: BTreeSet<_> =
                self.connections.iter().flat_map(|it| [it.from, it.to]).collect();
            let mut namespaces: BTreeMap<&str, Vec<(usize, &str)>> = BTreeMap::new();
            writeln!(f, "flowchart LR")?;
            for (id, peer) in self.peers.iter().enumerate() {
                match peer.label.split_once('/').filter(|_| peer.sort == PeerSort::Workload) {
                    Some((namespace, name)) => {
                        namespaces.entry(namespace).or_default().push((id, name));
                    }
                    None if connected.contains(&id) => {
                        writeln!(f, "  p{id}([\"{}\"])", escaped(&peer.label))?;
                    }
                    None => {}
                }
            }
            for (number, (namespace, workloads)) in namespaces.into_iter().enumerate() {
                writeln!(f, "  subgraph n{number}[\"{}\"]", escaped(namespace))?;
                workloads
                    .iter()
                    .try_for_each(|(id, name)| writeln!(f, "    p{id}[\"{}\"]", escaped(name)))?;
                writeln!(f, "  end")?;
            }
            for Connection { from, to, openness } in &self.connections {
                for (arrow, ports) in [("-->", &openness.allow), ("-.->", &openness.depends)] {
                    if !ports.is_empty() {
                        writeln!(f, "  p{from} {arrow}|\"{ports}\"| p{to}")?;
                    }
                }
            }
            Ok(())
        })
    }
}

/// Mermaid reads quotes, HTML and Markdown in a label; as entity codes they stay text.
fn escaped(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| match c {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '.' | '[' | ']' => write!(f, "{c}"),
            _ => write!(f, "#{};", u32::from(c)),
        })
    })
}
