//! The Applications that an Argo CD ApplicationSet makes, where the repository alone says which.

use std::collections::BTreeMap;
use std::path::Path;

use globset::GlobBuilder;

use super::argo::git_source;
use super::checkout::Checkout;
use super::files;
use super::job::file_of;
use super::nodes::string;
use crate::limits::MAX_DEPLOYMENTS;
use crate::node::Node;
use crate::object::Object;

/// By their dotted names.
type Parameters = BTreeMap<String, String>;

pub(super) fn is_application_set(object: &Object) -> bool {
    (object.group(), object.kind()) == ("argoproj.io", "ApplicationSet")
}

pub(super) fn applications(set: &Node, checkout: &Checkout) -> Result<Vec<Node>, String> {
    let template = set.at(&["spec", "template"]).ok_or("it has no template")?;
    if set.at(&["spec", "templatePatch"]).is_some() {
        return Err("it has a templatePatch".to_owned());
    }
    let mut applications = Vec::new();
    for generator in set.items_at(&["spec", "generators"]) {
        for parameters in generate(generator, &file_of(set), checkout)? {
            let mut unknown = None;
            applications.push(fill(template, &parameters, &mut unknown));
            unknown.map_or(Ok(()), |action| {
                Err(format!("its template has {{{{{action}}}}}, which is no plain parameter"))
            })?;
        }
    }
    Ok(applications)
}

fn generate(generator: &Node, file: &Path, checkout: &Checkout) -> Result<Vec<Parameters>, String> {
    let [(kind, settings)] = generator.entries() else {
        return Err("a generator has a selector, or no type".to_owned());
    };
    if let Some(key) = ["template", "elementsYaml", "pathParamPrefix"]
        .iter()
        .find(|key| settings.get(key).is_some())
    {
        return Err(format!("a generator has {key}"));
    }
    match kind.key_text() {
        "list" => Ok(settings
            .items_at(&["elements"])
            .iter()
            .map(|element| flatten(element, ""))
            .collect()),
        "git" => from_git(settings, file, checkout),
        "matrix" => settings.items_at(&["generators"]).iter().try_fold(
            vec![Parameters::new()],
            |all, inner| {
                let more = generate(inner, file, checkout)?;
                if all.len() * more.len() > MAX_DEPLOYMENTS {
                    return Err(format!(
                        "it makes more than the limit of {MAX_DEPLOYMENTS} Applications"
                    ));
                }
                Ok(all
                    .iter()
                    .flat_map(|one| {
                        more.iter()
                            .map(|other| other.clone().into_iter().chain(one.clone()).collect())
                    })
                    .collect())
            },
        ),
        other => Err(format!("the repository does not show what its generator {other} finds")),
    }
}

fn flatten(node: &Node, name: &str) -> Parameters {
    let below = node.entries().iter().flat_map(|(key, value)| {
        flatten(value, format!("{name}.{}", key.key_text()).trim_start_matches('.'))
    });
    below.chain(node.as_str().map(|text| (name.to_owned(), text.to_owned()))).collect()
}

fn from_git(settings: &Node, file: &Path, checkout: &Checkout) -> Result<Vec<Parameters>, String> {
    let (folders, entries) = (settings.items_at(&["directories"]), settings.items_at(&["files"]));
    let mut patterns = Vec::new();
    for entry in folders.iter().chain(entries) {
        let text = entry
            .text_at(&["path"])
            .filter(|text| !text.contains("{{"))
            .ok_or("a generator's path is missing, or a template")?;
        let glob = GlobBuilder::new(text)
            .literal_separator(entries.is_empty())
            .build()
            .map_err(|error| error.to_string())?;
        patterns.push((glob.compile_matcher(), entry.is_true_at(&["exclude"]), text));
    }
    let fixed = patterns
        .first()
        .and_then(|(.., text)| text.split('/').next())
        .filter(|first| !first.contains('*'));
    let root = checkout.root_of(&git_source(settings), fixed.unwrap_or("."), file)?;
    let matches = |path: &Path, excluding| {
        patterns
            .iter()
            .any(|(pattern, excludes, _)| *excludes == excluding && pattern.is_match(path))
    };

    let mut all = Vec::new();
    for path in
        files::below(&root, None).iter().filter(|path| matches(path, false) && !matches(path, true))
    {
        let real = checkout.resolve(&root, path)?;
        let is_hidden = path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        if entries.is_empty() && real.is_dir() && !is_hidden {
            all.push(of_path(path));
        } else if !entries.is_empty() && real.is_file() {
            for document in files::values(&real, checkout)? {
                let items = if document.is_list() {
                    document.items()
                } else {
                    std::slice::from_ref(&document)
                };
                let mut place = of_path(path.parent().unwrap_or(path));
                place.insert(
                    "path.filename".to_owned(),
                    path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                );
                all.extend(
                    items
                        .iter()
                        .map(|item| flatten(item, "").into_iter().chain(place.clone()).collect()),
                );
            }
        }
    }
    let values = settings.get("values").map(|values| flatten(values, "values")).unwrap_or_default();
    for parameters in &mut all {
        parameters.extend(values.clone().into_iter().filter(|(_, value)| !value.contains("{{")));
    }
    Ok(all)
}

fn of_path(folder: &Path) -> Parameters {
    let (path, name) =
        (folder.to_string_lossy(), folder.file_name().unwrap_or_default().to_string_lossy());
    let normalized =
        name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let named = [
        ("path", &*path),
        ("path.path", &path),
        ("path.basename", &name),
        ("path.basenameNormalized", &normalized),
    ];
    let segments = path.split('/').enumerate().flat_map(|(index, part)| {
        [(format!("path[{index}]"), part), (format!("index .path.segments {index}"), part)]
    });
    named
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .chain(segments)
        .map(|(key, value)| (key, value.to_owned()))
        .collect()
}

fn fill(node: &Node, parameters: &Parameters, unknown: &mut Option<String>) -> Node {
    let Some(text) = node.as_str().filter(|text| text.contains("{{")) else {
        return node.map_children(|child| fill(child, parameters, unknown));
    };
    let mut parts = text.split("{{");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for (action, rest) in parts.map(|part| part.split_once("}}").unwrap_or((part, ""))) {
        match parameters.get(action.trim().trim_start_matches('.')) {
            Some(value) => filled.extend([value, rest]),
            None => *unknown = Some(action.to_owned()),
        }
    }
    string(&filled).placed_at(node.span())
}
