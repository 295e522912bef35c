//! Which of the rendered roots are meant for one cluster.
//!
//! Roots go together unless something shows that they are alternatives: both make the same
//! workload, they disagree on an object, or they are for different clusters.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::input::{File, Input};
use crate::object::Object;

/// The folders in one of these are named after where they are deployed.
const ENVIRONMENT_FOLDERS: [&str; 5] = ["clusters", "overlays", "environments", "envs", "env"];
/// Two roots that have the same one of these are alternatives, even if they agree on it.
const EXCLUSIVE_KINDS: [&str; 11] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "CronJob",
    "Job",
    "Rollout",
    "Kustomization",
    "HelmRelease",
    "Application",
    "ApplicationSet",
];
/// Beyond this many, each root is still in one, but not in every combination.
const MAX_COMBINATIONS: usize = 32;

/// All that goes into one cluster.
#[derive(Debug, Default)]
pub struct Overlay {
    /// Empty if the input has no other.
    pub name: String,
    pub input: Input,
}

impl Overlay {
    /// A namespace that it uses and does not make was made by hand, most likely as it is written.
    pub(super) fn adopt_namespaces(&mut self, unlisted: &Input) {
        let is_namespace = |object: &Object| object.kind() == "Namespace";
        for namespace in unlisted.objects().filter(is_namespace) {
            let is_used = self
                .input
                .objects()
                .any(|object| !is_namespace(&object) && object.namespace() == namespace.name());
            let is_made = self
                .input
                .objects()
                .any(|object| is_namespace(&object) && object.name() == namespace.name());
            let span = namespace.node().span().filter(|_| is_used && !is_made);
            self.input.files.extend(span.map(|span| File {
                source: Arc::clone(&span.source),
                documents: vec![namespace.node().clone()],
            }));
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the input has no overlay or cluster {wanted}{}", if known.is_empty() { String::new() } else { format!("; it has {}", known.join(", ")) })]
pub struct UnknownOverlay {
    wanted: String,
    known: Vec<String>,
}

/// What one root deploys to one cluster.
pub(super) struct Part {
    /// From the folder that the user named.
    pub name: PathBuf,
    pub folder: PathBuf,
    /// The named folder that it was found in. `None` for a file that was named itself.
    pub argument: Option<PathBuf>,
    /// Set if a controller deploys it: `Some(None)` to the cluster that it runs in.
    pub destination: Option<Destination>,
    /// It is files as they lie.
    pub is_plain: bool,
    pub input: Input,
}

#[derive(PartialEq)]
pub(super) enum Destination {
    Own,
    Remote(String),
}

/// The part of a path that ends with an environment's name, as `clusters/prod` does.
pub(super) fn environment_folder(path: &Path) -> Option<&Path> {
    let names_one = |folder: &&Path| {
        folder
            .parent()
            .is_some_and(|parent| ENVIRONMENT_FOLDERS.iter().any(|name| parent.ends_with(name)))
    };
    path.ancestors().find(names_one)
}

impl Part {
    fn title(&self) -> String {
        match &self.destination {
            Some(Destination::Remote(cluster)) => cluster.clone(),
            _ => {
                environment_folder(&self.name).unwrap_or(&self.name).to_string_lossy().into_owned()
            }
        }
    }

    /// `prod`, for `apps/shop/overlays/prod`.
    fn label(&self) -> String {
        self.title().rsplit('/').next().unwrap_or_default().to_owned()
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        let is_inside =
            || Path::new(name).canonicalize().is_ok_and(|named| self.folder.starts_with(named));
        Path::new(&self.title()).ends_with(name)
            || self.folder.ends_with(name)
            || is_inside()
            || (name == "in-cluster" && self.destination == Some(Destination::Own))
    }

    fn is_for_another_cluster_than(&self, other: &Self) -> bool {
        let cluster = |part: &'_ Self| {
            environment_folder(&part.folder)
                .filter(|folder| folder.parent().is_some_and(|parent| parent.ends_with("clusters")))
                .map(Path::to_owned)
        };
        match (&self.destination, &other.destination) {
            (Some(Destination::Own), Some(Destination::Own)) => {
                cluster(self).zip(cluster(other)).is_some_and(|(one, other)| one != other)
            }
            (Some(one), Some(other)) => one != other,
            _ => false,
        }
    }

    /// Plain files are applied one after the other, and so is what the user names after the rest.
    fn may_be_alternative_to(&self, other: &Self) -> bool {
        let is_environment =
            |part: &Self| part.destination.is_some() || environment_folder(&part.name).is_some();
        match (self.is_plain, other.is_plain) {
            (false, false) => true,
            _ if self.argument.is_none() || self.argument != other.argument => false,
            (true, true) => is_environment(self) && is_environment(other),
            _ => true,
        }
    }

    fn workload_files(&self) -> BTreeSet<&str> {
        let files = self.input.files.iter().filter(|file| {
            file.documents
                .iter()
                .flat_map(Object::all_in)
                .any(|object| EXCLUSIVE_KINDS.contains(&object.kind()))
        });
        files.map(|file| file.source.name()).collect()
    }
}

/// For each part, those that it cannot be in one cluster with.
fn rivals(parts: &[Part]) -> Vec<BTreeSet<usize>> {
    let mut rivals = vec![BTreeSet::new(); parts.len()];
    let mut separate = |one: usize, other: usize| {
        rivals[one].insert(other);
        rivals[other].insert(one);
    };
    let mut makers: HashMap<_, Vec<(usize, Object)>> = HashMap::new();
    for (index, part) in parts.iter().enumerate() {
        let earlier = (0..index).filter(|_| part.destination.is_some());
        earlier
            .filter(|&other| part.is_for_another_cluster_than(&parts[other]))
            .for_each(|other| separate(index, other));
        for object in part.input.objects() {
            let kind = object.kind();
            let is_exclusive = EXCLUSIVE_KINDS.contains(&kind)
                || (kind, object.name()) == ("GitRepository", Some("flux-system"));
            let Some(spec) = object.node().get("spec").filter(|_| {
                is_exclusive
                    || kind.ends_with("Policy")
                    || kind.ends_with("Rule")
                    || kind.ends_with("Service")
            }) else {
                continue;
            };
            let key = [Some(kind), object.namespace(), object.name()]
                .map(|text| text.unwrap_or("default").to_owned());
            let others = makers.entry(key).or_default();
            for (other, theirs) in others
                .iter()
                .filter(|(other, _)| *other != index && part.may_be_alternative_to(&parts[*other]))
            {
                if is_exclusive
                    || theirs.node().get("spec").is_none_or(|theirs| !theirs.is_same_as(spec))
                {
                    separate(index, *other);
                }
            }
            others.push((index, object));
        }
    }
    rivals
}

struct Combiner<'a> {
    rivals: &'a [BTreeSet<usize>],
    labels: &'a [String],
    sets: BTreeSet<BTreeSet<usize>>,
}

impl Combiner<'_> {
    /// Adds one of each group of alternatives: the one of the same name, else each in turn.
    fn complete(&mut self, chosen: &BTreeSet<usize>, pick: usize, candidates: &[usize]) {
        let chosen: BTreeSet<_> = chosen.iter().copied().chain([pick]).collect();
        let left: Vec<_> = candidates
            .iter()
            .copied()
            .filter(|other| *other != pick && !self.rivals[pick].contains(other))
            .collect();
        let is_namesake =
            |other: &&usize| chosen.iter().any(|&own| self.labels[own] == self.labels[**other]);
        let picks: Vec<_> = match (left.iter().find(is_namesake), left.first()) {
            (Some(&namesake), _) => vec![namesake],
            (None, Some(&first)) => left
                .iter()
                .copied()
                .filter(|other| *other == first || self.rivals[first].contains(other))
                .collect(),
            (None, None) => {
                self.sets.insert(chosen);
                return;
            }
        };
        for (number, pick) in picks.into_iter().enumerate() {
            if number == 0 || self.sets.len() < MAX_COMBINATIONS {
                self.complete(&chosen, pick, &left);
            }
        }
    }
}

pub(super) fn combine(
    mut parts: Vec<Part>,
    wanted: Option<&str>,
) -> Result<Vec<Overlay>, UnknownOverlay> {
    if let Some(wanted) = wanted {
        keep_only(&mut parts, wanted)?;
    }
    let (rivals, labels) = (rivals(&parts), parts.iter().map(Part::label).collect::<Vec<_>>());
    let (contested, common): (Vec<_>, Vec<_>) =
        (0..parts.len()).partition(|&index| !rivals[index].is_empty());
    let mut combiner = Combiner { rivals: &rivals, labels: &labels, sets: BTreeSet::new() };
    for &seed in &contested {
        if !combiner.sets.iter().any(|set| set.contains(&seed)) {
            combiner.complete(&BTreeSet::new(), seed, &contested);
        }
    }
    let sets = if contested.is_empty() { BTreeSet::from([BTreeSet::new()]) } else { combiner.sets };
    let overlay = |set: BTreeSet<usize>| {
        // What only `prod` has is not in `dev`.
        let belongs = |&index: &usize| {
            let is_namesake = |&other: &usize| labels[other] == labels[index];
            environment_folder(&parts[index].name).is_none()
                || set.iter().any(is_namesake)
                || !contested.iter().any(is_namesake)
        };
        let members: BTreeSet<_> =
            common.iter().copied().filter(belongs).chain(set.iter().copied()).collect();
        let mut input = Input::default();
        for index in members {
            input.append(parts[index].input.clone());
        }
        let titles: BTreeSet<_> = set.iter().map(|&index| parts[index].title()).collect();
        let names: BTreeSet<_> = if titles.len() == 1 {
            titles
        } else {
            set.iter().map(|&index| labels[index].clone()).collect()
        };
        Overlay { name: Vec::from_iter(names).join("+"), input }
    };
    Ok(sets.into_iter().map(overlay).collect())
}

/// Takes out the alternatives to what is named, other environments, and its siblings on one base.
fn keep_only(parts: &mut Vec<Part>, wanted: &str) -> Result<(), UnknownOverlay> {
    let mut named = Vec::new();
    for name in wanted.split('+').map(|name| name.trim_end_matches('/')) {
        let called: Vec<_> =
            (0..parts.len()).filter(|&index| parts[index].is_called(name)).collect();
        if called.is_empty() {
            let titles: BTreeSet<_> = parts
                .iter()
                .filter(|part| {
                    !part.is_plain
                        || part.destination.is_some()
                        || environment_folder(&part.name).is_some()
                })
                .map(Part::title)
                .collect();
            return Err(UnknownOverlay {
                wanted: name.to_owned(),
                known: titles.into_iter().take(20).collect(),
            });
        }
        named.extend(called);
    }
    let rivals = rivals(parts);
    let is_alternative = |index: usize, chosen: usize| {
        let (part, other) = (&parts[index], &parts[chosen]);
        let is_sibling = part.folder.parent() == other.folder.parent()
            && !part.workload_files().is_disjoint(&other.workload_files());
        let are_environments =
            [part, other].iter().all(|part| environment_folder(&part.name).is_some());
        let has_namesake =
            || rivals[index].iter().any(|&rival| parts[rival].label() == other.label());
        rivals[chosen].contains(&index)
            || (part.label() != other.label()
                && (is_sibling
                    || has_namesake()
                    || (are_environments && part.folder.parent() == other.folder.parent())))
    };
    let kept: Vec<_> = (0..parts.len())
        .map(|index| {
            named.contains(&index) || !named.iter().any(|&chosen| is_alternative(index, chosen))
        })
        .collect();
    let mut kept = kept.into_iter();
    parts.retain(|_| kept.next() == Some(true));
    Ok(())
}
