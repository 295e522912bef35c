//! The connections that a change opens and closes.

use std::cell::Cell;
use std::fmt::{self, Display, Formatter};

use super::list::ListedConnection;
use super::open_ports::OpenPorts;
use super::peers::{Peers, Row};
use super::rows::Rows;
use crate::cluster::Cluster;
use crate::model::lists::counted;

/// The characters in a cell of a table.
const MAX_CELL: usize = 150;

pub struct Diff<'a> {
    old: Rows<'a>,
    new: Rows<'a>,
    has_changes: Cell<bool>,
    /// The pairs that `depend` on the same ports before and after.
    unsure: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Changes {
    Opened,
    Closed,
}

impl<'a> Diff<'a> {
    /// `peers` must be those of both clusters.
    pub fn new(old: &'a Cluster, new: &'a Cluster, peers: &'a Peers) -> Self {
        Self {
            old: Rows::new(old, peers),
            new: Rows::new(new, peers),
            has_changes: Cell::new(false),
            unsure: Cell::new(0),
        }
    }

    /// A port is under `allow` if the change is sure, and under `depends` if it is possible.
    pub fn listed(&self, changes: Changes) -> impl Iterator<Item = ListedConnection<'a>> {
        self.rows(changes).flat_map(|row| self.new.peers.listed(row))
    }

    /// Whether any change has been listed or printed.
    pub fn has_changes(&self) -> bool {
        self.has_changes.get()
    }

    /// How many pairs `depend` both before and after, so that a change to them would not show.
    pub fn unsure(&self) -> usize {
        self.unsure.get()
    }

    fn rows(&self, changes: Changes) -> impl Iterator<Item = (usize, Row<'a>)> {
        let (less, more) = if changes == Changes::Opened {
            (&self.old, &self.new)
        } else {
            (&self.new, &self.old)
        };
        self.unsure.set(0);
        let rows = (0..less.peers.list.len())
            .map(move |from| (from, self.gained(&less.of(from), more.of(from))));
        rows.filter(|(_, row)| !row.is_empty()).inspect(|_| self.has_changes.set(true))
    }

    /// What one row has beyond another.
    fn gained(&self, less: &Row<'a>, more: Row<'a>) -> Row<'a> {
        let mut less = less.iter().peekable();
        let gained = more.into_iter().filter_map(|(to, ports)| {
            while less.next_if(|&&(other, _)| other < to).is_some() {}
            let Some(&(_, before)) = less.next_if(|&&(other, _)| other == to) else {
                return Some((to, ports));
            };
            let unsure = ports.depends.clone().intersection(&before.depends);
            self.unsure.set(self.unsure.get() + usize::from(!unsure.is_empty()));
            if std::ptr::eq(before, ports) {
                return None;
            }
            let sure = ports.allow.clone().without(&before.possible());
            let possible = ports.possible().without(&before.allow).without(&sure).without(&unsure);
            let unknowns = ports.depends_on.iter().chain(&before.depends_on);
            Some((to, self.new.peers.keep(OpenPorts::new(sure, possible, unknowns))?))
        });
        gained.collect()
    }

    pub fn text(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut counts = [0; 2];
            for (changes, count) in [Changes::Opened, Changes::Closed].into_iter().zip(&mut counts)
            {
                for (from, row) in self.rows(changes) {
                    if *count == 0 {
                        writeln!(f, "{changes}:")?;
                    }
                    *count += row.len();
                    self.new.peers.write_row(f, from, &row)?;
                }
                if *count > 0 {
                    writeln!(f)?;
                }
            }
            writeln!(f, "{}", self.summary(counts))
        })
    }

    /// For a pull request's comment. Each of its two tables has at most `rows` rows.
    pub fn markdown(&self, overlay: &str, rows: usize) -> impl Display {
        fmt::from_fn(move |f| {
            let place =
                if overlay.is_empty() { String::new() } else { format!(" in {}", code(overlay)) };
            writeln!(f, "### Network connections{place}\n")?;
            let counts =
                [self.table(f, Changes::Opened, rows)?, self.table(f, Changes::Closed, rows)?];
            writeln!(f, "{}", self.summary(counts))
        })
    }

    /// Returns the number of pairs.
    fn table(
        &self,
        f: &mut Formatter<'_>,
        changes: Changes,
        rows: usize,
    ) -> Result<usize, fmt::Error> {
        let (peers, mut pairs, mut lines) = (self.new.peers, 0, 0);
        for (from, row) in self.rows(changes) {
            if pairs == 0 {
                writeln!(f, "**{changes}**\n\n| From | To | Ports |\n|---|---|---|")?;
            }
            pairs += row.len();
            for (to, ports) in peers.abridged(from, &row) {
                lines += 1;
                if lines > rows {
                    continue;
                }
                let sure = (!ports.allow.is_empty()).then(|| code(&ports.allow.to_string()));
                let possible = (!ports.depends.is_empty()).then(|| {
                    format!(
                        "perhaps {}, which depends on {}",
                        code(&ports.depends.to_string()),
                        code(&ports.depends_on.join("; "))
                    )
                });
                let ports: Vec<_> = sure.into_iter().chain(possible).collect();
                writeln!(
                    f,
                    "| {} | {} | {} |",
                    code(&peers.list[from].label),
                    code(&to),
                    ports.join("; ")
                )?;
            }
        }
        match lines.saturating_sub(rows) {
            0 if pairs == 0 => {}
            0 => writeln!(f)?,
            more => writeln!(
                f,
                "\nAnd {}, which `tenantry reach --diff` lists.\n",
                counted(more, "more row")
            )?,
        }
        Ok(pairs)
    }

    fn summary(&self, [opened, closed]: [usize; 2]) -> String {
        let changes = match (opened, closed) {
            (0, 0) => "No connection opens or closes.".to_owned(),
            _ => format!("The change opens {} and closes {closed}.", counted(opened, "connection")),
        };
        match self.unsure.get() {
            0 => changes,
            unsure => format!(
                "{changes} Not known before or after, so not compared: {}.",
                counted(unsure, "connection")
            ),
        }
    }
}

/// In a code span, a name can be no link, mention or markup. It must not end the span or the cell.
fn code(text: &str) -> String {
    let shown: String = text
        .chars()
        .take(MAX_CELL)
        .map(|c| if "`|\\".contains(c) || c.is_control() { '\u{fffd}' } else { c })
        .collect();
    format!("`{shown}{}`", if text.chars().count() > MAX_CELL { "..." } else { "" })
}
