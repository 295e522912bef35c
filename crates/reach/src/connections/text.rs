//! The list of every connection: for people, for netpol-analyzer's users, and as a diagram.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use super::{Connection, Connections, ListedConnection, PeerKind};

impl Connections {
    pub fn listed(&self) -> impl Iterator<Item = ListedConnection<'_>> {
        self.connections.iter().map(|connection| self.labelled(connection))
    }

    fn labelled<'a>(
        &'a self,
        Connection { from, to, ports }: &'a Connection,
    ) -> ListedConnection<'a> {
        ListedConnection { from: &self.peers[*from].label, to: &self.peers[*to].label, ports }
    }

    /// netpol-analyzer knows workloads and addresses only.
    fn in_lines_format(&self) -> impl Iterator<Item = ListedConnection<'_>> {
        let known = |pair: &&Connection| {
            matches!(self.peers[pair.to].kind, PeerKind::Workload | PeerKind::Addresses)
        };
        self.connections.iter().filter(known).map(|connection| self.labelled(connection))
    }

    /// netpol-analyzer's connection list. It cannot say `depends`: see [`Connections::unsure_lines`].
    pub fn lines(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut sure = self.in_lines_format().filter(|pair| !pair.ports.allow.is_empty());
            sure.try_for_each(|pair| {
                writeln!(f, "{} => {} : {}", pair.from, pair.to, pair.ports.allow)
            })
        })
    }

    /// How many pairs may have more ports open than [`Connections::lines`] shows.
    pub fn unsure_lines(&self) -> usize {
        self.in_lines_format().filter(|pair| !pair.ports.depends.is_empty()).count()
    }

    pub fn text(&self) -> impl Display {
        fmt::from_fn(|f| {
            for group in self.connections.chunk_by(|one, other| one.from == other.from) {
                writeln!(f, "{}", self.peers[group[0].from].label)?;
                let width = group
                    .iter()
                    .map(|pair| self.peers[pair.to].label.len())
                    .max()
                    .unwrap_or(0)
                    .min(80);
                for ListedConnection { to, ports, .. } in
                    group.iter().map(|pair| self.labelled(pair))
                {
                    if !ports.allow.is_empty() {
                        writeln!(f, "  -> {to:width$}  {}", ports.allow)?;
                    }
                    if !ports.depends.is_empty() {
                        let unknowns = ports.depends_on.join(", and on ");
                        writeln!(f, "  ?> {to:width$}  {}: depends on {unknowns}", ports.depends)?;
                    }
                }
            }
            let workloads =
                self.peers.iter().filter(|peer| peer.kind == PeerKind::Workload).count();
            let unsure =
                self.connections.iter().filter(|pair| !pair.ports.depends.is_empty()).count();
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
                self.connections.iter().flat_map(|pair| [pair.from, pair.to]).collect();
            let mut namespaces: BTreeMap<&str, Vec<(usize, &str)>> = BTreeMap::new();
            writeln!(f, "flowchart LR")?;
            for (id, peer) in self.peers.iter().enumerate() {
                match peer.label.split_once('/').filter(|_| peer.kind == PeerKind::Workload) {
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
            for Connection { from, to, ports } in &self.connections {
                for (arrow, ports) in [("-->", &ports.allow), ("-.->", &ports.depends)] {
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
