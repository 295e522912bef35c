//! A kustomization's fields, and every place in them that makes kustomize open a file or a URL.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value as Json};

use super::job::Edits;

pub(super) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Any other is refused: it could be a new way to fetch something.
const FIELDS: [&str; 34] = [
    "apiVersion",
    "bases",
    "buildMetadata",
    "commonAnnotations",
    "commonLabels",
    "components",
    "configMapGenerator",
    "configurations",
    "crds",
    "generatorOptions",
    "generators",
    "helmChartInflationGenerator",
    "helmCharts",
    "helmGlobals",
    "imageTags",
    "images",
    "kind",
    "labels",
    "metadata",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "openapi",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "replicas",
    "resources",
    "secretGenerator",
    "sortOptions",
    "transformers",
    "validators",
    "vars",
];

pub(super) type Fields = Map<String, Json>;

/// Replaces the path of a file by that of its copy.
pub(super) type Redirect<'a> = dyn FnMut(&str) -> Result<String, String> + 'a;

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Whether kustomize would take it for a URL or a Git repository.
pub(super) fn is_remote(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    path.contains("://")
        || first.contains(':')
        || first.eq_ignore_ascii_case("github.com")
        || (first.contains('@') && path.contains('/'))
}

/// Spelt as kustomize documents them, though it reads them in any case, and with the edits made.
pub(super) fn fields(written: Json, edits: &Edits) -> Result<Fields, String> {
    let Json::Object(written) = written else { return Err("it is not a mapping".to_owned()) };
    let mut fields = Fields::new();
    for (key, value) in
        written.into_iter().chain(edits.clone()).filter(|(_, value)| !value.is_null())
    {
        let known = FIELDS.iter().find(|known| known.eq_ignore_ascii_case(&key));
        let known = known.ok_or_else(|| format!("{key} is no field of a kustomization"))?;
        match (fields.entry(*known).or_insert(Json::Null), value) {
            (Json::Array(own), Json::Array(more)) => own.extend(more),
            (Json::Object(own), Json::Object(more)) => own.extend(more),
            (own, value) => *own = value,
        }
    }
    Ok(fields)
}

/// Takes a list out.
pub(super) fn take_list(fields: &mut Fields, key: &str) -> Result<Vec<Json>, String> {
    match fields.remove(key) {
        Some(Json::Array(items)) => Ok(items.into_iter().filter(|item| !item.is_null()).collect()),
        Some(_) => Err(format!("{key} must be a list")),
        None => Ok(Vec::new()),
    }
}

pub(super) fn take_paths(fields: &mut Fields, key: &str) -> Result<Vec<String>, String> {
    let path = |item: Json| {
        item.as_str().map(str::to_owned).ok_or_else(|| format!("each item of {key} must be a path"))
    };
    take_list(fields, key)?.into_iter().map(path).collect()
}

/// For the patches, generators and settings of a kustomization.
pub(super) fn redirect_files(
    fields: &mut Fields,
    redirect: &mut Redirect<'_>,
) -> Result<(), String> {
    for (key, value) in fields {
        match key.as_str() {
            "crds" | "configurations" => redirect_paths(value, redirect)?,
            "patchesStrategicMerge" => redirect_patches(value, redirect)?,
            "openapi" | "patches" | "patchesJson6902" | "replacements" | "configMapGenerator"
            | "secretGenerator" => {
                each(value).try_for_each(|item| redirect_in(item, redirect))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// For one patch or generator, or the settings of a built-in transformer.
pub(super) fn redirect_in(item: &mut Json, redirect: &mut Redirect<'_>) -> Result<(), String> {
    for (key, value) in item.as_object_mut().into_iter().flatten() {
        match key.to_ascii_lowercase().as_str() {
            // Go also takes some other letters for `s` and `k`.
            _ if !key.is_ascii() => return Err(format!("{key} is no field of a kustomization")),
            "path" | "env" | "envs" | "targetfilepath" => redirect_paths(value, redirect)?,
            "paths" => redirect_patches(value, redirect)?,
            "replacements" => each(value).try_for_each(|item| redirect_in(item, redirect))?,
            "files" => redirect_paths(value, &mut |entry| {
                let (key, path) = entry
                    .split_once('=')
                    .unwrap_or((entry.rsplit('/').next().unwrap_or(entry), entry));
                Ok(format!("{key}={}", redirect(path)?))
            })?,
            _ => {}
        }
    }
    Ok(())
}

/// Each is a path, or the patch itself.
fn redirect_patches(value: &mut Json, redirect: &mut Redirect<'_>) -> Result<(), String> {
    redirect_paths(value, &mut |entry| {
        if entry.trim().contains('\n') { Ok(entry.to_owned()) } else { redirect(entry) }
    })
}

fn redirect_paths(value: &mut Json, redirect: &mut Redirect<'_>) -> Result<(), String> {
    for item in each(value) {
        match item {
            Json::String(path) if !path.is_empty() => *path = redirect(path)?,
            Json::String(_) | Json::Null => {}
            other => return Err(format!("{other} is not a path")),
        }
    }
    Ok(())
}

fn each(value: &mut Json) -> std::slice::IterMut<'_, Json> {
    match value {
        Json::Array(items) => items.iter_mut(),
        other => std::slice::from_mut(other).iter_mut(),
    }
}
