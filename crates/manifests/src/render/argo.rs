//! What Argo CD's Applications ask to have rendered.

use std::path::{Path, PathBuf};

use globset::Glob;
use serde_json::json;

use super::checkout::{Checkout, GitSource, canonical_url};
use super::helm::CHART_FILE;
use super::job::{Deployment, Edits, Job, Release, file_of};
use super::nodes::parse;
use super::{files, kustomization};
use crate::node::Node;
use crate::object::Object;
use crate::template::has_extension;

pub(super) fn is_application(object: &Object) -> bool {
    (object.group(), object.kind()) == ("argoproj.io", "Application")
}

/// Each URL in an Application or an ApplicationSet, with the revision that it follows.
pub(super) fn followed(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    object
        .node()
        .descendants()
        .filter_map(|node| git_source(node).url.zip(git_source(node).revision))
}

pub(super) fn git_source(source: &Node) -> GitSource<'_> {
    let revision = source.text_at(&["targetRevision"]).or(source.text_at(&["revision"]));
    GitSource {
        url: source.text_at(&["repoURL"]),
        revision: revision.or(Some("HEAD")),
        is_bootstrap: false,
    }
}

/// One for each source that has something to render.
pub(super) fn deployments(application: &Node, checkout: &Checkout) -> Vec<Deployment> {
    let Some(spec) = application.get("spec") else { return Vec::new() };
    let name = application.text_at(&["metadata", "name"]).unwrap_or_default();
    let namespace = spec.text_at(&["destination", "namespace"]);
    let sources = match spec.items_at(&["sources"]) {
        [] => spec.get("source").map_or(&[][..], std::slice::from_ref),
        sources => sources,
    };
    let argo = Argo {
        name,
        namespace: namespace.unwrap_or("default"),
        sources,
        file: file_of(application),
        checkout,
    };
    let cluster = spec.text_at(&["destination", "name"]).map(str::to_owned).or(spec
        .text_at(&["destination", "server"])
        .map(|url| canonical_url(url).trim_end_matches('/').to_owned()));
    let labels = spec.at(&["syncPolicy", "managedNamespaceMetadata", "labels"]);
    let created = namespace.zip(labels).map(|(name, labels)| {
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels.to_json()}});
        Node::from_json(&object).placed_at(labels.span())
    });
    let is_only_for_values = |source: &&Node| {
        source.get("ref").is_some() && ["path", "chart"].iter().all(|key| source.get(key).is_none())
    };
    let deployment = |source| Deployment {
        namespace: namespace.map(str::to_owned),
        cluster: cluster.clone().filter(|cluster| {
            cluster != "in-cluster" && !cluster.starts_with("kubernetes.default")
        }),
        extra: created.iter().cloned().collect(),
        ..Deployment::new(format!("Application {name}"), application, argo.job(source))
    };
    sources.iter().filter(|source| !is_only_for_values(source)).map(deployment).collect()
}

struct Argo<'a> {
    name: &'a str,
    namespace: &'a str,
    sources: &'a [Node],
    file: PathBuf,
    checkout: &'a Checkout,
}

impl Argo<'_> {
    fn locate(&self, source: &Node, path: &str) -> Result<PathBuf, String> {
        let root = self.checkout.root_of(&git_source(source), path, &self.file)?;
        self.checkout.resolve(&root, path.trim_start_matches('/'))
    }

    fn job(&self, source: &Node) -> Result<Job, String> {
        if let Some(chart) = source.text_at(&["chart"]) {
            let url = canonical_url(source.text_at(&["repoURL"]).unwrap_or_default());
            return Err(format!(
                "its chart {chart} comes from {}, and nothing is fetched",
                url.trim_end_matches('/')
            ));
        }
        let folder = self.locate(source, source.text_at(&["path"]).unwrap_or("."))?;
        let overrides =
            [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.name)];
        let overrides =
            overrides.iter().filter_map(|name| self.checkout.resolve(&folder, name).ok());
        // Image Updater writes such a file, and an image has no bearing here.
        let is_of_images =
            |file: &Path| {
                self.checkout.read(file).documents().flat_map(Node::entries).all(|(_, tool)| {
                    tool.entries().iter().all(|(key, _)| key.key_text() == "images")
                })
            };
        if source.get("plugin").is_some() {
            Err("no plugin is run".to_owned())
        } else if overrides.into_iter().any(|file| !is_of_images(&file)) {
            Err("an .argocd-source file overrides its settings".to_owned())
        } else if source.get("directory").is_some()
            && !folder.join(CHART_FILE).is_file()
            && kustomization::file_in(&folder).is_none()
        {
            directory(folder, source.get("directory"))
        } else if folder.join(CHART_FILE).is_file() && source.get("kustomize").is_none() {
            self.release(folder, source).map(Job::Chart)
        } else if kustomization::file_in(&folder).is_some() {
            Ok(Job::Kustomize {
                folder,
                edits: source.get("kustomize").map(edits).unwrap_or_default(),
            })
        } else {
            directory(folder, None)
        }
    }

    fn release(&self, chart: PathBuf, source: &Node) -> Result<Release, String> {
        let helm = source.get("helm").unwrap_or(source);
        let name = helm.text_at(&["releaseName"]).unwrap_or(self.name).to_owned();
        let namespace = helm.text_at(&["namespace"]).unwrap_or(self.namespace).to_owned();
        let mut release = Release { chart, name, namespace, ..Release::default() };
        if helm.get("fileParameters").is_some() {
            return Err("it has fileParameters".to_owned());
        }
        for path in helm
            .items_at(&["valueFiles"])
            .iter()
            .filter_map(Node::as_str)
            .map(|path| self.expand(path))
        {
            let file = match path.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
                _ if path.contains("://") => {
                    return Err(format!(
                        "it needs {}, and nothing is fetched",
                        canonical_url(&path)
                    ));
                }
                Some((name, inner)) => {
                    let other =
                        self.sources.iter().find(|other| other.text_at(&["ref"]) == Some(name));
                    let root = self.checkout.root_of(
                        &git_source(
                            other.ok_or_else(|| format!("it has no source with the ref {name}"))?,
                        ),
                        inner,
                        &self.file,
                    )?;
                    self.checkout.resolve(&root, inner)
                }
                None if path.starts_with('/') => self.locate(source, &path),
                None => self.checkout.resolve(&release.chart, &path),
            };
            if file.is_ok() || !helm.is_true_at(&["ignoreMissingValueFiles"]) {
                release.values.extend(files::values(&file?, self.checkout)?);
            }
        }
        // With `valuesObject`, Argo CD does not read `values`.
        match (helm.get("valuesObject"), helm.text_at(&["values"])) {
            (Some(values), _) => release.values.push(values.clone()),
            (None, Some(text)) => {
                let layers = parse(text).map_err(|why| format!("its values are {why}"))?;
                release.values.extend(
                    layers
                        .iter()
                        .map(|layer| layer.placed_at(helm.get("values").and_then(Node::span))),
                );
            }
            (None, None) => {}
        }
        for parameter in helm.items_at(&["parameters"]) {
            let flag =
                if parameter.is_true_at(&["forceString"]) { "--set-string" } else { "--set" };
            let [name, value] =
                ["name", "value"].map(|key| parameter.text_at(&[key]).unwrap_or_default());
            release.set(flag, name, &self.expand(value));
        }
        Ok(release)
    }

    fn expand(&self, text: &str) -> String {
        let variables = [("ARGOCD_APP_NAMESPACE", self.namespace), ("ARGOCD_APP_NAME", self.name)];
        variables.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        })
    }
}

fn edits(settings: &Node) -> Edits {
    let mut edits = Edits::new();
    for key in ["namePrefix", "nameSuffix", "namespace", "patches", "components"] {
        edits.extend(settings.get(key).map(|value| (key.to_owned(), value.to_json())));
    }
    if let Some(labels) = settings.get("commonLabels") {
        let (selectors, templates) = (
            !settings.is_true_at(&["labelWithoutSelector"]),
            settings.is_true_at(&["labelIncludeTemplates"]),
        );
        edits.insert("labels".to_owned(), json!([{"pairs": labels.to_json(), "includeSelectors": selectors, "includeTemplates": templates}]));
    }
    edits
}

fn directory(folder: PathBuf, settings: Option<&Node>) -> Result<Job, String> {
    let pattern = |key| {
        let text = settings.and_then(|settings| settings.text_at(&[key]));
        text.map(|text| {
            Glob::new(text).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        })
        .transpose()
    };
    let (include, exclude) = (pattern("include")?, pattern("exclude")?);
    let is_recursive = settings.is_some_and(|settings| settings.is_true_at(&["recurse"]));
    let mut files = files::below(&folder, (!is_recursive).then_some(1));
    files.retain(|file| {
        has_extension(file, &["yaml", "yml", "json", "jsonnet"])
            && include.as_ref().is_none_or(|pattern| pattern.is_match(file))
            && !exclude.as_ref().is_some_and(|pattern| pattern.is_match(file))
    });
    if files.iter().any(|file| has_extension(file, &["jsonnet"])) {
        return Err("it has Jsonnet, which is not run".to_owned());
    }
    Ok(Job::Files { folder, files })
}
