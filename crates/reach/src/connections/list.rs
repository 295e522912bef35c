//! The list of every connection: for people, for programs, for netpol-analyzer's users, and as a
//! diagram.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::open_ports::OpenPorts;
use super::peers::{PeerKind, Peers, Row};
use super::rows::Rows;
use crate::cluster::Cluster;
use crate::model::lists::mermaid_text;

pub struct Connections<'a> {
    cluster: &'a Cluster,
    rows: Rows<'a>,
    unsure_lines: Cell<usize>,
}

/// A connection with its ends spelt out, as the JSON has it.
#[derive(Serialize)]
pub struct ListedConnection<'a> {
    pub from: &'a str,
    pub to: &'a str,
    #[serde(flatten)]
    pub ports: &'a OpenPorts,
}

impl Peers {
    pub(super) fn listed<'a>(
        &'a self,
        (from, row): (usize, Row<'a>),
    ) -> impl Iterator<Item = ListedConnection<'a>> {
        let label = |peer: usize| self.list[peer].label.as_str();
        row.into_iter().map(move |(to, ports)| ListedConnection {
            from: label(from),
            to: label(to),
            ports,
        })
    }

    /// A sender, and below it a line for each receiver.
    pub(super) fn write_row(
        &self,
        f: &mut Formatter<'_>,
        from: usize,
        row: &Row<'_>,
    ) -> fmt::Result {
        writeln!(f, "{}", self.list[from].label)?;
        let lines = self.abridged(from, row);
        let width = lines.iter().map(|(to, _)| to.len()).max().unwrap_or(0).min(80);
        for (to, ports) in lines {
            if !ports.allow.is_empty() {
                writeln!(f, "  -> {to:width$}  {}", ports.allow)?;
            }
            if !ports.depends.is_empty() {
                let unknowns = ports.depends_on.join(", and on ");
                writeln!(f, "  ?> {to:width$}  {}: depends on {unknowns}", ports.depends)?;
            }
        }
        Ok(())
    }
}

impl<'a> Connections<'a> {
    /// `peers` must be those of the cluster.
    pub fn new(cluster: &'a Cluster, peers: &'a Peers) -> Self {
        Self { cluster, rows: Rows::new(cluster, peers), unsure_lines: Cell::new(0) }
    }

    fn rows(&self) -> impl Iterator<Item = (usize, Row<'a>)> {
        let rows = (0..self.rows.peers.list.len()).map(|from| (from, self.rows.of(from)));
        rows.filter(|(_, row)| !row.is_empty())
    }

    /// Sorted by sender, then by receiver. A pair that is absent is blocked on every port.
    pub fn listed(&self) -> impl Iterator<Item = ListedConnection<'a>> {
        self.rows().flat_map(|row| self.rows.peers.listed(row))
    }

    /// netpol-analyzer's connection list. It cannot say `depends`: see [`Connections::unsure_lines`].
    pub fn lines(&self) -> impl Display {
        fmt::from_fn(|f| {
            let peers = &self.rows.peers.list;
            let (mut unsure, mut text, mut last) = (0, String::new(), (None, String::new()));
            for (from, row) in self.rows() {
                text.clear();
                // netpol-analyzer knows workloads and addresses only.
                for (to, ports) in row.into_iter().filter(|&(to, _)| {
                    !matches!(peers[to].kind, PeerKind::Name | PeerKind::ApiServer)
                }) {
                    unsure += usize::from(!ports.depends.is_empty());
                    if last.0 != Some(std::ptr::from_ref(ports)) {
                        last = (Some(std::ptr::from_ref(ports)), ports.allow.to_string());
                    }
                    if !ports.allow.is_empty() {
                        text.extend([
                            &*peers[from].label,
                            " => ",
                            &peers[to].label,
                            " : ",
                            &last.1,
                            "\n",
                        ]);
                    }
                }
                f.write_str(&text)?;
            }
            self.unsure_lines.set(unsure);
            Ok(())
        })
    }

    /// How many pairs may have more ports open than [`Connections::lines`] has shown.
    pub fn unsure_lines(&self) -> usize {
        self.unsure_lines.get()
    }

    pub fn text(&self) -> impl Display {
        fmt::from_fn(|f| {
            let (mut pairs, mut unsure) = (0, 0);
            for (from, row) in self.rows() {
                self.rows.peers.write_row(f, from, &row)?;
                pairs += row.len();
                unsure += row.iter().filter(|(_, ports)| !ports.depends.is_empty()).count();
            }
            let workloads = self.rows.peers.workload_count();
            writeln!(
                f,
                "\nWorkloads: {workloads}. Pairs that connect: {pairs}, of them unsure: {unsure}. All others are blocked."
            )?;
            let unread = self.cluster.unread_that(|unread| unread.has_workloads);
            unread.map_or(Ok(()), |unread| writeln!(f, "Not listed: the workloads in {unread}."))
        })
    }

    /// A Mermaid flowchart with a box for each namespace. What `depends` is dotted.
    pub fn mermaid(&self) -> impl Display {
        fmt::from_fn(|f| {
            let peers = &self.rows.peers.list;
            let mut is_connected = vec![false; peers.len()];
            for (from, row) in self.rows() {
                row.iter()
                    .map(|&(to, _)| to)
                    .chain([from])
                    .for_each(|peer| is_connected[peer] = true);
            }
            let mut namespaces: BTreeMap<&str, Vec<(usize, &str)>> = BTreeMap::new();
            writeln!(f, "flowchart LR")?;
            for (id, peer) in peers.iter().enumerate() {
                match peer
                    .label
                    .split_once('/')
                    .filter(|_| matches!(peer.kind, PeerKind::Workload(_)))
                {
                    Some((namespace, name)) => {
                        namespaces.entry(namespace).or_default().push((id, name));
                    }
                    None if is_connected[id] => {
                        writeln!(f, "  p{id}([\"{}\"])", mermaid_text(&peer.label))?;
                    }
                    None => {}
                }
            }
            for (number, (namespace, workloads)) in namespaces.into_iter().enumerate() {
                writeln!(f, "  subgraph n{number}[\"{}\"]", mermaid_text(namespace))?;
                workloads.iter().try_for_each(|(id, name)| {
                    writeln!(f, "    p{id}[\"{}\"]", mermaid_text(name))
                })?;
                writeln!(f, "  end")?;
            }
            for (from, row) in self.rows() {
                row.into_iter()
                    .try_for_each(|(to, ports)| write!(f, "{}", ports.arrows(from, to)))?;
            }
            Ok(())
        })
    }
}

impl OpenPorts {
    /// Mermaid's lines from the node `p{from}` to `p{to}`.
    pub(crate) fn arrows(&self, from: usize, to: usize) -> impl Display {
        fmt::from_fn(move |f| {
            let mut arrows = [("-->", &self.allow), ("-.->", &self.depends)]
                .into_iter()
                .filter(|(_, ports)| !ports.is_empty());
            arrows
                .try_for_each(|(arrow, ports)| writeln!(f, "  p{from} {arrow}|\"{ports}\"| p{to}"))
        })
    }
}
