//! Where rendering starts: at what nothing else in the input deploys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkout::Checkout;
use super::deployers::deployments;
use super::helm::CHART_FILE;
use super::job::Known;
use super::kustomization::FILE_NAMES;
use crate::input::Input;
use crate::node::Node;
use crate::object::Object;

/// A file that was found or named.
pub(super) struct Found {
    pub real: PathBuf,
    pub input: Arc<Input>,
    pub role: Role,
    /// The user named this very file.
    pub is_named: bool,
    pub deployers: Vec<Object>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Kustomization,
    Chart,
    Plain,
}

impl Role {
    pub(super) fn of(path: &Path) -> Self {
        match path.file_name().and_then(|name| name.to_str()) {
            Some(CHART_FILE) => Self::Chart,
            Some(name) if FILE_NAMES.contains(&name) => Self::Kustomization,
            _ => Self::Plain,
        }
    }
}

impl Found {
    pub(super) fn folder(&self) -> &Path {
        self.real.parent().unwrap_or(&self.real)
    }

    /// A Kustomize component or a library chart, which is nothing by itself.
    fn is_part(&self) -> bool {
        let is = |key, value| {
            self.input.documents().any(|document| document.text_at(&[key]) == Some(value))
        };
        self.role != Role::Plain && (is("kind", "Component") || is("type", "library"))
    }
}

/// Indices into `found`, in order. Of those that deploy each other, as Flux does itself, it is one.
pub(super) fn roots(found: &[Found], known: Known<'_>, checkout: &Checkout) -> Vec<usize> {
    let graph = Graph {
        found,
        by_path: found.iter().enumerate().map(|(index, file)| (&*file.real, index)).collect(),
        checkout,
    };
    let edges: Vec<_> = found.iter().map(|file| graph.below(file, known)).collect();
    let reach = |start: usize, seen: &mut [bool]| {
        let (is_new, mut pending) = (!seen[start], vec![start]);
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut seen[index], true) {
                pending.extend(&edges[index]);
            }
        }
        is_new
    };
    // In a circle, start where the Kustomization or the Application is rendered from.
    let mut order: Vec<_> = (0..found.len()).collect();
    order.sort_by_cached_key(|&index| {
        (!graph.lists_deployer(&found[index]), found[index].deployers.is_empty())
    });
    // A search that starts later was not reached by an earlier one, but may reach it.
    let mut seen = vec![false; found.len()];
    order.retain(|&index| reach(index, &mut seen));
    seen.fill(false);
    order.reverse();
    order.retain(|&index| reach(index, &mut seen) && !found[index].is_part());
    order.sort_unstable();
    order
}

struct Graph<'a> {
    found: &'a [Found],
    by_path: BTreeMap<&'a Path, usize>,
    checkout: &'a Checkout,
}

impl Graph<'_> {
    /// The files that count only if this one renders them.
    fn below(&self, file: &Found, known: Known<'_>) -> Vec<usize> {
        let mut below = Vec::new();
        match file.role {
            Role::Chart => below.extend(self.under(file.folder())),
            Role::Kustomization => {
                below.extend(self.listed_by(file));
                // An Application beside the kustomization that it deploys is applied by hand.
                let lists_deployer = self.lists_deployer(file);
                let is_unlisted = |other: &Found| {
                    other.role == Role::Plain && (lists_deployer || other.deployers.is_empty())
                };
                below.extend(
                    self.under(file.folder()).filter(|&index| is_unlisted(&self.found[index])),
                );
            }
            Role::Plain => {
                let asked = file
                    .deployers
                    .iter()
                    .flat_map(|deployer| deployments(deployer, known, self.checkout));
                for job in asked.filter_map(|deployment| deployment.job.ok()) {
                    below.extend(self.under(job.folder()));
                }
            }
        }
        below
    }

    fn under<'s>(&'s self, folder: &'s Path) -> impl Iterator<Item = usize> {
        let inside = self
            .by_path
            .range::<&Path, _>(folder..)
            .take_while(move |(path, _)| path.starts_with(folder));
        inside.map(|(_, &index)| index).filter(|&index| !self.found[index].is_named)
    }

    fn listed_by(&self, file: &Found) -> Vec<usize> {
        let documents = file.input.documents().filter(|_| file.role == Role::Kustomization);
        let entries = documents
            .flat_map(|document| {
                ["resources", "bases", "components"].map(|key| document.items_at(&[key]))
            })
            .flatten();
        let paths = entries
            .filter_map(Node::as_str)
            .filter_map(|path| self.checkout.resolve(file.folder(), path).ok());
        let files =
            paths.flat_map(|path| FILE_NAMES.map(|name| path.join(name)).into_iter().chain([path]));
        files.filter_map(|path| self.by_path.get(&*path).copied()).collect()
    }

    fn lists_deployer(&self, file: &Found) -> bool {
        self.listed_by(file).into_iter().any(|index| !self.found[index].deployers.is_empty())
    }
}
