//! Renders one root, and whatever its Kustomizations, HelmReleases and Applications deploy in turn.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::json;

use super::deployers::{deployments, is_deployer, run};
use super::flux::is_release;
use super::job::{Context, Deployment, Edits, Job, Known, Output, Release, file_of, title};
use super::roots::{Found, Role};
use crate::input::{File, Input};
use crate::limits::MAX_DEPLOYMENTS;
use crate::node::Node;
use crate::object::Object;
use crate::source::{Source, Span};

/// `None` is the cluster that the root is applied to.
type Destination = Option<String>;

#[derive(Default)]
pub(super) struct Tree {
    pub parts: BTreeMap<Destination, Input>,
    pub has_deployers: bool,
    /// It has a Flux Kustomization or an Application, and not only releases.
    pub is_gitops: bool,
    /// The folders that a controller deploys. What it leaves out of them is not deployed.
    pub folders: BTreeSet<PathBuf>,
    pub referenced: BTreeSet<PathBuf>,
    /// The files for which its objects stand.
    pub rendered: BTreeSet<PathBuf>,
}

impl Tree {
    /// `roots` are one kustomization, one chart, or plain files. `written` may be looked up.
    pub(super) fn render(roots: &[&Found], written: &[&Object], context: &Context<'_>) -> Self {
        let mut builder = Builder {
            context,
            written,
            tree: Self::default(),
            known: Vec::new(),
            pending: Vec::new(),
            seen: HashSet::new(),
            count: 0,
        };
        let mut put_off = Vec::new();
        for root in roots {
            let output =
                (root.role != Role::Plain).then(|| run(&on_its_own(root, context), context));
            let objects = output.as_ref().map_or_else(
                || root.deployers.clone(),
                |output| output.objects.iter().flat_map(Object::all_in).collect(),
            );
            builder.known.extend(
                objects.iter().filter(|object| Known::is_looked_up(object.kind())).cloned(),
            );
            // What deploys itself is rendered as its controller does it, with patches and variables.
            let (own, others): (Vec<_>, Vec<_>) = objects
                .into_iter()
                .filter(is_deployer)
                .partition(|deployer| builder.deploys(deployer, root));
            match output {
                _ if !own.is_empty() => {
                    for deployer in own {
                        builder.enqueue(deployer, None);
                    }
                    put_off.extend(others);
                }
                Some(output) => builder.add(output, None),
                None => builder.add_plain(root),
            }
        }
        builder.follow();
        for deployer in put_off {
            builder.enqueue(deployer, None);
        }
        builder.follow();
        builder.tree
    }

    pub(super) fn covers(&self, file: &Found) -> bool {
        self.referenced.contains(&file.real)
            || (!file.is_named && file.real.ancestors().any(|above| self.folders.contains(above)))
    }
}

/// A kustomization or a chart that nothing deploys, as `kubectl apply -k` or `helm install` would.
fn on_its_own(root: &Found, context: &Context<'_>) -> Deployment {
    let (folder, checkout) = (root.folder().to_owned(), &context.checkout);
    let written = root.input.documents().next().cloned().unwrap_or_else(|| {
        let source = Source::new(&checkout.name_of(&root.real).to_string_lossy(), String::new());
        Node::from_json(&json!({})).placed_at(Some(&Span { source, bytes: 0..0 }))
    });
    let shown = checkout.name_of(&folder);
    if root.role == Role::Kustomization {
        return Deployment::new(
            format!("the kustomization in {}", shown.display()),
            &written,
            Ok(Job::Kustomize { folder, edits: Edits::new() }),
        );
    }
    let name = written.text_at(&["name"]).unwrap_or("chart").to_lowercase().replace('_', "-");
    let release =
        Release { chart: folder, name, namespace: "default".to_owned(), ..Release::default() };
    Deployment {
        namespace: Some("default".to_owned()),
        ..Deployment::new(
            format!("the chart in {}", shown.display()),
            &written,
            Ok(Job::Chart(release)),
        )
    }
}

struct Builder<'a> {
    context: &'a Context<'a>,
    written: &'a [&'a Object],
    tree: Tree,
    known: Vec<Object>,
    pending: Vec<(Object, Destination)>,
    seen: HashSet<(String, Destination)>,
    count: usize,
}

impl Builder<'_> {
    fn plan(&self, deployer: &Object) -> Vec<Deployment> {
        deployments(
            deployer,
            Known { deployed: &self.known, written: self.written },
            &self.context.checkout,
        )
    }

    fn deploys(&self, deployer: &Object, root: &Found) -> bool {
        let holds_root = |folder: &Path| root.real.starts_with(folder) && !root.is_named;
        self.plan(deployer)
            .iter()
            .any(|deployment| deployment.job.as_ref().is_ok_and(|job| holds_root(job.folder())))
    }

    fn enqueue(&mut self, deployer: Object, destination: Destination) {
        self.tree.has_deployers = true;
        self.tree.is_gitops |= !is_release(&deployer);
        if self.seen.insert((title(&deployer), destination.clone())) {
            self.pending.push((deployer, destination));
        }
    }

    fn follow(&mut self) {
        while !self.pending.is_empty() {
            let planned =
                std::mem::take(&mut self.pending).into_iter().map(|(deployer, destination)| {
                    let deployments = self.plan(&deployer);
                    // What waits goes last, and a release last of all: it seldom makes what others need.
                    let turn = deployments
                        .iter()
                        .any(|deployment| deployment.is_waiting)
                        .then(|| is_release(&deployer));
                    (turn, deployments, deployer, destination)
                });
            let planned: Vec<_> = planned.collect();
            let first = planned.iter().map(|(turn, ..)| *turn).min().flatten();
            let mut ready = Vec::new();
            for (turn, deployments, deployer, destination) in planned {
                if turn != first {
                    self.pending.push((deployer, destination));
                    continue;
                }
                for mut deployment in deployments {
                    self.count += 1;
                    if self.count > MAX_DEPLOYMENTS {
                        deployment.job = Err(format!(
                            "the input has more than the limit of {MAX_DEPLOYMENTS} things to render"
                        ));
                    }
                    self.tree
                        .folders
                        .extend(deployment.job.as_ref().ok().map(|job| job.folder().to_owned()));
                    deployment.cluster = deployment.cluster.or(destination.clone());
                    ready.push(deployment);
                }
            }
            let context = self.context;
            let outputs: Vec<_> =
                ready.par_iter().map(|deployment| run(deployment, context)).collect();
            for (output, deployment) in outputs.into_iter().zip(ready) {
                self.add(output, deployment.cluster);
            }
        }
    }

    fn add_plain(&mut self, file: &Found) {
        let input = self.tree.parts.entry(None).or_default();
        input.files.extend(file.input.files.iter().cloned());
        input.skipped.extend(file.input.skipped.iter().cloned());
        self.tree.rendered.insert(file.real.clone());
        file.deployers.iter().for_each(|deployer| self.enqueue(deployer.clone(), None));
    }

    fn add(&mut self, output: Output, destination: Destination) {
        let is_excluded = self.context.is_excluded;
        self.known.extend(output.generated.iter().flat_map(Object::all_in));
        self.tree.referenced.extend(output.referenced);
        self.tree.rendered.extend(output.rendered);
        let mut added = Input { skipped: output.skipped, ..Input::default() };
        added.skipped.retain(|skipped| !is_excluded(&skipped.file));
        for object in output.objects.iter().flat_map(Object::all_in) {
            self.known.extend(Known::is_looked_up(object.kind()).then(|| object.clone()));
            let Some(span) = object.node().span().filter(|span| !is_excluded(span.source.name()))
            else {
                continue;
            };
            added.files.push(File {
                source: Arc::clone(&span.source),
                documents: vec![object.node().clone()],
            });
            if is_deployer(&object) {
                self.tree.referenced.insert(file_of(object.node()));
                self.enqueue(object, destination.clone());
            }
        }
        self.tree.parts.entry(destination).or_default().append(added);
    }
}
