//! Folders of plain files, and files of values.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::checkout::Checkout;
use super::job::{Output, unrendered};
use super::kustomization;
use crate::node::Node;
use crate::object::Object;
use crate::template::has_extension;

/// The files and folders below one, in order, as paths from it. No link is followed.
pub(super) fn below(folder: &Path, max_depth: Option<usize>) -> Vec<PathBuf> {
    let entries = walker(folder).max_depth(max_depth).build().flatten();
    entries
        .skip(1)
        .filter_map(|entry| entry.path().strip_prefix(folder).ok().map(Path::to_owned))
        .collect()
}

fn walker(folder: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(folder);
    builder.standard_filters(false).git_ignore(true).parents(true).sort_by_file_name(Ord::cmp);
    builder.filter_entry(|entry| entry.file_name() != ".git");
    builder
}

/// What Flux lists for a folder that has no kustomization: the folders below that have one, and
/// every YAML file outside those.
pub(super) fn flux_resources(folder: &Path) -> Vec<String> {
    let mut found = Vec::<PathBuf>::new();
    for entry in
        walker(folder).add_custom_ignore_filename(".sourceignore").build().flatten().skip(1)
    {
        let path = entry.path();
        let is_listed = if path.is_dir() {
            kustomization::file_in(path).is_some()
        } else {
            has_extension(path, &["yaml", "yml"])
        };
        let Ok(inner) = path.strip_prefix(folder) else { continue };
        if is_listed
            && !inner.starts_with(".github")
            && found.last().is_none_or(|last| !inner.starts_with(last))
        {
            found.push(inner.to_owned());
        }
    }
    found.iter().map(|path| format!("./{}", path.display())).collect()
}

/// `files` are paths from `folder`.
pub(super) fn render(folder: &Path, files: &[PathBuf], checkout: &Checkout) -> Output {
    let mut output = Output::default();
    for path in files {
        let real = match checkout.resolve(folder, path) {
            Ok(real) => real,
            Err(why) => return Output::failed(why),
        };
        let file = checkout.read(&real);
        output.skipped.extend(file.skipped.iter().cloned());
        for object in file.objects() {
            add(&mut output, &object);
        }
        output.rendered.extend(file.objects().next().map(|_| real.clone()));
        output.referenced.push(real);
    }
    output
}

fn add(output: &mut Output, object: &Object) {
    if object.kind().starts_with("ENC[") {
        let file = object.location().map(|location| location.file).unwrap_or_default();
        output.skipped.push(unrendered(&file, "its kind is encrypted", object.node(), None));
    } else {
        output.objects.push(object.node().clone());
    }
}

pub(super) fn values(real: &Path, checkout: &Checkout) -> Result<Vec<Node>, String> {
    let file = checkout.read(real);
    file.skipped
        .first()
        .map_or_else(|| Ok(file.documents().cloned().collect()), |broken| Err(broken.to_string()))
}
