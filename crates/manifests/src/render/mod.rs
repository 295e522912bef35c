//! Renders a repository as Kustomize, Helm, Flux and Argo CD would, with the real `kustomize` and
//! `helm`. Nothing is fetched, no code of the repository's runs, and none of its files changes.
//!
//! ```text
//! overlays                       which roots are meant for one cluster
//! tree                           one root, and all that it deploys
//! roots                          what nothing else deploys
//! deployers                      runs what a controller asks for
//! flux, argo, application_set    from a controller's object to a job
//! kustomize, helm, files         one job
//! origin, substitute, program    places in the source | Flux's variables | limits on a process
//! checkout, job, kustomization, nodes
//! ```

mod application_set;
mod argo;
mod checkout;
mod deployers;
mod files;
mod flux;
mod helm;
mod job;
mod kustomization;
mod kustomize;
mod nodes;
mod origin;
mod overlays;
mod program;
mod roots;
mod substitute;
mod tree;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use self::checkout::Checkout;
use self::job::{Context, Known};
pub use self::nodes::is_unknown_value;
use self::overlays::{Destination, Part, environment_folder};
pub use self::overlays::{Overlay, UnknownOverlay};
use self::roots::{Found, Role};
use self::tree::Tree;
use crate::input::{Input, ReadError, STDIN_NAME, read_files};
use crate::limits::MAX_RENDER_SECONDS;
use crate::object::Object;

#[derive(Clone, Copy)]
pub struct RenderOptions<'a> {
    /// Whether a file that is found in a folder is worth parsing, as for [`crate::read`].
    pub wanted: &'a (dyn Fn(&str) -> bool + Sync),
    /// Takes a file's name.
    pub is_excluded: &'a (dyn Fn(&str) -> bool + Sync),
    /// The one overlay or cluster to keep.
    pub overlay: Option<&'a str>,
    /// The checkout that the paths are an older copy of, whose remotes count for them too.
    pub original: Option<&'a Path>,
}

#[derive(Debug, Default)]
pub struct Rendered {
    /// At least one.
    pub overlays: Vec<Overlay>,
    /// What a kustomization or a controller leaves out, so that no cluster gets it.
    pub unlisted: Input,
    /// Files that something refers to, and that no overlay's objects stand for.
    pub unrendered: Input,
    /// The names of the files that hold no document.
    pub empty: Vec<String>,
    /// How many files were excluded.
    pub excluded: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Overlay(#[from] UnknownOverlay),
}

/// Reads files, folders and `-` as [`crate::read`] does, and renders what needs it. What cannot be
/// rendered is among the [`Input::skipped`] of each overlay that it belongs to.
pub fn render(paths: &[PathBuf], options: RenderOptions<'_>) -> Result<Rendered, RenderError> {
    let is_wanted = |path: &Path, text: &str| {
        Role::of(path) != Role::Plain || (options.wanted)(text) || deployers::may_be_in(text)
    };
    let mut input = read_files(paths, &is_wanted)?;
    let mut rendered =
        Rendered { excluded: input.exclude(options.is_excluded), ..Rendered::default() };
    let empty = input.files.iter().filter(|file| file.documents.is_empty());
    rendered.empty = empty.map(|file| file.source.name().to_owned()).collect();

    let has_deployers = input.files.iter().any(|file| deployers::may_be_in(file.source.text()));
    let is_special = |name: &str| {
        Role::of(Path::new(name)) != Role::Plain || environment_folder(Path::new(name)).is_some()
    };
    if !has_deployers && options.overlay.is_none() && !input.names().any(is_special) {
        rendered.overlays.push(Overlay { name: String::new(), input });
        return Ok(rendered);
    }

    let found = split(input, paths);
    let mut checkout = Checkout::new(paths, options.original);
    for file in &found {
        checkout.remember(file.real.clone(), Arc::clone(&file.input));
    }
    let sources = found
        .iter()
        .flat_map(|file| file.input.objects())
        .filter(|object| Known::is_looked_up(object.kind()));
    let sources: Vec<_> = sources.collect();
    let sources: Vec<_> = sources.iter().collect();
    let known = Known { deployed: &[], written: &sources };
    learn_urls(&mut checkout, &found, known);
    let roots = roots::roots(&found, known, &checkout);

    let deadline = Instant::now() + Duration::from_secs(MAX_RENDER_SECONDS);
    let context = Context { checkout, deadline, is_excluded: options.is_excluded };
    let trees = render_trees(
        group(roots.iter().map(|&index| &found[index]), &context.checkout),
        &sources,
        &context,
    );

    for file in found
        .iter()
        .filter(|file| !trees.iter().any(|(_, tree)| tree.rendered.contains(&file.real)))
    {
        let is_referenced = file.role != Role::Plain
            || trees.iter().any(|(_, tree)| tree.referenced.contains(&file.real));
        let rest = if is_referenced { &mut rendered.unrendered } else { &mut rendered.unlisted };
        rest.append(Input::clone(&file.input));
    }
    let spare = spare(&trees, &context.checkout);
    let mut kept = Vec::new();
    for ((roots, tree), is_spare) in trees.into_iter().zip(spare) {
        for part in parts(&roots, tree, &context.checkout) {
            if is_spare && !options.overlay.is_some_and(|name| part.is_called(name)) {
                rendered.unlisted.append(part.input);
            } else {
                kept.push(part);
            }
        }
    }
    rendered.overlays = overlays::combine(kept, options.overlay)?;
    for overlay in &mut rendered.overlays {
        overlay.adopt_namespaces(&rendered.unlisted);
    }
    Ok(rendered)
}

/// For each tree, whether it is left over: Flux or Argo CD deploy most files of the folder that the
/// user named, and not these.
fn spare(trees: &[(Vec<&Found>, Tree)], checkout: &Checkout) -> Vec<bool> {
    let argument = |roots: &[&Found]| {
        roots
            .first()
            .filter(|root| !root.is_named)
            .and_then(|root| checkout.argument_of(&root.real))
    };
    let gitops: Vec<_> =
        trees.iter().filter(|(_, tree)| tree.is_gitops && !tree.folders.is_empty()).collect();
    let is_aside = |(roots, tree): &(Vec<&Found>, Tree)| {
        let environment = |roots: &[&Found]| {
            roots.first().and_then(|root| environment_folder(root.folder())).map(Path::to_owned)
        };
        !tree.is_gitops
            && gitops.iter().all(|(others, _)| {
                environment(roots).is_none() || environment(others) != environment(roots)
            })
    };
    let mut balance: HashMap<_, isize> = HashMap::new();
    for entry @ (roots, tree) in trees {
        let size = tree.referenced.union(&tree.rendered).count().cast_signed();
        *balance.entry(argument(roots)).or_default() += if is_aside(entry) { -size } else { size };
    }
    let is_spare = |entry: &(Vec<&Found>, Tree)| {
        let own = argument(&entry.0);
        own.is_some()
            && is_aside(entry)
            && balance[&own] >= 0
            && gitops.iter().any(|(roots, _)| argument(roots) == own)
    };
    trees.iter().map(is_spare).collect()
}

/// One input for each file, in the order read.
fn split(input: Input, paths: &[PathBuf]) -> Vec<Found> {
    let (mut places, mut inputs) = (HashMap::new(), Vec::new());
    for name in input.names() {
        places.entry(name.to_owned()).or_insert_with(|| {
            inputs.push((PathBuf::from(name), Input::default()));
            inputs.len() - 1
        });
    }
    input.files.into_iter().for_each(|file| inputs[places[file.source.name()]].1.files.push(file));
    input
        .skipped
        .into_iter()
        .for_each(|skipped| inputs[places[&skipped.file]].1.skipped.push(skipped));

    let named: Vec<_> = paths
        .iter()
        .filter(|path| !path.is_dir())
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let found = inputs.into_iter().map(|(name, input)| {
        let real = name.canonicalize().or_else(|_| std::path::absolute(&name)).unwrap_or_default();
        let deployers: Vec<_> = input.objects().filter(deployers::is_deployer).collect();
        // Many name the file of a Flux Kustomization as kustomize names its own.
        let role = if deployers.is_empty() { Role::of(&name) } else { Role::Plain };
        let is_named = name == Path::new(STDIN_NAME) || named.contains(&real);
        Found { real, input: Arc::new(input), role, is_named, deployers }
    });
    found.collect()
}

fn learn_urls(checkout: &mut Checkout, found: &[Found], known: Known<'_>) {
    let deployers: Vec<_> = found.iter().flat_map(|file| &file.deployers).collect();
    checkout.aliases = flux::own_urls(&deployers, known, checkout);
    let followed = known
        .all()
        .filter_map(flux::followed)
        .chain(deployers.iter().flat_map(|deployer| argo::followed(deployer)));
    let revisions: Vec<_> =
        followed.filter(|(url, _)| checkout.may_be_at(url)).map(|(_, revision)| revision).collect();
    checkout.expect_revisions(&revisions);
}

/// Plain files go together by their folder, or by the environment's that they are in.
fn group<'a>(roots: impl Iterator<Item = &'a Found>, checkout: &Checkout) -> Vec<Vec<&'a Found>> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<_>>::new());
    for root in roots {
        let is_below_argument = |folder: &&Path| checkout.argument_of(folder).is_some();
        let folder =
            environment_folder(root.folder()).filter(is_below_argument).unwrap_or(root.folder());
        let key =
            if root.role == Role::Plain { (folder, root.is_named) } else { (&*root.real, false) };
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(root);
    }
    groups
}

fn render_trees<'a>(
    groups: Vec<Vec<&'a Found>>,
    sources: &[&Object],
    context: &Context<'_>,
) -> Vec<(Vec<&'a Found>, Tree)> {
    let plain: Vec<_> = groups
        .iter()
        .flatten()
        .filter(|root| root.role == Role::Plain && !root.deployers.is_empty())
        .map(|root| root.folder())
        .collect();
    let settings = settings_in(&plain, context);
    let render = |roots: &[&Found]| {
        let own = roots.first().and_then(|root| environment_folder(root.folder()));
        let is_near = |object: &&Object| {
            environment_folder(&job::file_of(object.node()))
                .zip(own)
                .is_none_or(|(theirs, own)| theirs == own)
        };
        let is_source = |object: &&Object| !["ConfigMap", "Secret"].contains(&object.kind());
        let has_deployers =
            roots.iter().any(|root| root.role != Role::Plain || !root.deployers.is_empty());
        let written = sources
            .iter()
            .copied()
            .filter(is_source)
            .chain(&settings)
            .take_while(|_| has_deployers);
        Tree::render(roots, &written.filter(is_near).collect::<Vec<_>>(), context)
    };
    let mut trees: Vec<_> =
        groups.into_par_iter().map(|roots| (roots.clone(), render(&roots))).collect();

    // Only rendering shows all that a root deploys: a patch may give a Kustomization its path.
    let mut covering: Vec<_> = (0..trees.len())
        .filter(|&index| {
            !trees[index].1.referenced.is_empty() || !trees[index].1.folders.is_empty()
        })
        .collect();
    for index in 0..trees.len() {
        let is_covered = |root: &Found| {
            covering.iter().any(|&other| other != index && trees[other].1.covers(root))
        };
        let kept: Vec<_> =
            trees[index].0.iter().copied().filter(|root| !is_covered(root)).collect();
        if kept.len() < trees[index].0.len() {
            covering.retain(|&other| other != index || !kept.is_empty());
            trees[index] = (kept.clone(), render(&kept));
        }
    }
    trees
}

/// The ConfigMaps and Secrets that lie beside the Kustomizations that are applied by hand.
fn settings_in(folders: &[&Path], context: &Context<'_>) -> Vec<Object> {
    let folders: std::collections::BTreeSet<_> =
        folders.iter().map(|&folder| environment_folder(folder).unwrap_or(folder)).collect();
    let paths = folders.into_iter().flat_map(|folder| {
        let depth = environment_folder(folder).map_or(Some(1), |_| None);
        files::below(folder, depth)
            .into_iter()
            .filter_map(|path| context.checkout.resolve(folder, path).ok())
    });
    let paths = paths.filter(|path| crate::template::has_extension(path, &["yaml", "yml"]));
    let objects = paths.flat_map(|path| context.checkout.read(&path).objects().collect::<Vec<_>>());
    objects.filter(|object| ["ConfigMap", "Secret"].contains(&object.kind())).collect()
}

fn parts(roots: &[&Found], tree: Tree, checkout: &Checkout) -> Vec<Part> {
    let Some(root) = roots.first() else { return Vec::new() };
    let (folder, argument) = (root.folder(), checkout.argument_of(root.folder()));
    let inner = argument
        .and_then(|argument| folder.strip_prefix(argument).ok())
        .filter(|inner| !inner.as_os_str().is_empty());
    let name = inner.map_or_else(|| checkout.name_of(folder), Path::to_owned);
    let part = |(cluster, input): (Option<String>, Input)| Part {
        name: name.clone(),
        folder: folder.to_owned(),
        argument: argument.filter(|_| !root.is_named).map(Path::to_owned),
        destination: cluster
            .map(Destination::Remote)
            .or(tree.has_deployers.then_some(Destination::Own)),
        is_plain: root.role == Role::Plain && (root.is_named || !tree.has_deployers),
        input,
    };
    // A cluster that gets only Applications for others is none to ask about.
    let has_remote = tree.parts.keys().any(Option::is_some);
    let is_only_hub = |input: &Input| {
        input.skipped.is_empty()
            && input
                .objects()
                .all(|object| deployers::is_deployer(&object) || object.kind() == "AppProject")
    };
    let parts = tree
        .parts
        .into_iter()
        .filter(|(cluster, input)| cluster.is_some() || !has_remote || !is_only_hub(input));
    parts.map(part).collect()
}
