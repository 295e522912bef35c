//! What Flux's Kustomizations and HelmReleases ask to have rendered.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

use super::checkout::{Checkout, GitSource, canonical_url, is_whole};
use super::job::{Deployment, Edits, Job, Known, Release, file_of, title};
use super::nodes::parse;
use super::substitute::Variables;
use super::{files, kustomization};
use crate::node::Node;
use crate::object::Object;

/// The name that `flux bootstrap` gives the repository.
const BOOTSTRAP: &str = "flux-system";

pub(super) fn is_kustomization(object: &Object) -> bool {
    (object.group(), object.kind()) == ("kustomize.toolkit.fluxcd.io", "Kustomization")
}

pub(super) fn is_release(object: &Object) -> bool {
    (object.group(), object.kind()) == ("helm.toolkit.fluxcd.io", "HelmRelease")
}

pub(super) fn deployment(object: &Object, known: Known<'_>, checkout: &Checkout) -> Deployment {
    let spec = object.node().get("spec").unwrap_or(object.node());
    let flux = Flux { object, spec, known, checkout, is_waiting: Cell::new(false) };
    let target = spec.text_at(&["targetNamespace"]);
    let (job, namespace, variables) = if is_release(object) {
        let namespace = target.or(object.namespace()).unwrap_or("default");
        (flux.release(namespace).map(Job::Chart), Some(namespace), None)
    } else {
        (
            flux.kustomization(),
            target,
            spec.get("postBuild").map(|settings| flux.variables(settings)),
        )
    };
    let remote = ["secretRef", "configMapRef"]
        .iter()
        .find_map(|key| spec.text_at(&["kubeConfig", key, "name"]));
    Deployment {
        namespace: namespace.map(str::to_owned),
        cluster: remote.map(|name| format!("{}/{name}", object.namespace().unwrap_or("default"))),
        variables,
        is_waiting: flux.is_waiting.get(),
        ..Deployment::new(title(object), object.node(), job)
    }
}

/// The URLs that are this repository's by the look of it: a Kustomization from there lies in its own
/// path, as in a fork. Where Git has no remote, the bootstrap repository is this one too.
pub(super) fn own_urls(
    deployers: &[&Object],
    known: Known<'_>,
    checkout: &Checkout,
) -> Vec<String> {
    let own = deployers.iter().filter(|object| is_kustomization(object)).filter_map(|object| {
        let (node, file) = (object.node(), file_of(object.node()));
        let name = node.text_at(&["spec", "sourceRef", "name"])?;
        let path = node.text_at(&["spec", "path"]).filter(|path| !is_whole(path))?;
        let holds_itself = name == BOOTSTRAP
            && file.ancestors().any(|above| above.ends_with(path.trim_start_matches("./")));
        known.find("GitRepository", None, name).filter(|_| holds_itself)
    });
    let bootstrap = known.all().filter(|source| {
        (source.kind(), source.name()) == ("GitRepository", Some(BOOTSTRAP))
            && !checkout.has_remotes()
    });
    own.chain(bootstrap)
        .filter_map(|source| source.node().text_at(&["spec", "url"]))
        .map(canonical_url)
        .collect()
}

/// The URL of a GitRepository, and the revision that it follows.
pub(super) fn followed(source: &Object) -> Option<(&str, &str)> {
    let spec = source.node().get("spec").filter(|_| source.kind() == "GitRepository")?;
    let revision = ["commit", "name", "semver", "tag", "branch"]
        .iter()
        .find_map(|key| spec.text_at(&["ref", key]));
    Some((spec.text_at(&["url"])?, revision.unwrap_or("HEAD")))
}

struct Flux<'a> {
    object: &'a Object,
    spec: &'a Node,
    known: Known<'a>,
    checkout: &'a Checkout,
    is_waiting: Cell<bool>,
}

impl<'a> Flux<'a> {
    /// Notes that it is worth waiting for, if it has not been rendered.
    fn find(&self, kind: &str, namespace: Option<&str>, name: &str) -> Option<&'a Object> {
        let namespace = namespace.or(self.object.namespace());
        let deployed = Known { written: &[], ..self.known }.find(kind, namespace, name);
        self.is_waiting.set(self.is_waiting.get() || (deployed.is_none() && name != BOOTSTRAP));
        deployed.or_else(|| self.known.find(kind, namespace, name))
    }

    /// The real path of something in the source that a `sourceRef` names.
    fn locate(&self, reference: Option<&Node>, path: &str) -> Result<PathBuf, String> {
        let text = |key| reference.and_then(|reference| reference.text_at(&[key]));
        let (kind, name) = (text("kind").unwrap_or_default(), text("name").unwrap_or_default());
        let source = match kind {
            "GitRepository" => self.find(kind, text("namespace"), name).and_then(followed),
            "OCIRepository" | "Bucket" if name == BOOTSTRAP && is_kustomization(self.object) => {
                None
            }
            "ExternalArtifact" => return self.locate_in_artifact(name, path),
            "" => return Err("it names no source".to_owned()),
            _ => return Err(format!("it comes from {kind} {name}, and nothing is fetched")),
        };
        let (url, revision) = source.unzip();
        let source = GitSource { url, revision, is_bootstrap: name == BOOTSTRAP };
        let root = self.checkout.root_of(&source, path, &file_of(self.object.node()))?;
        self.checkout.resolve(&root, path.trim_start_matches('/'))
    }

    /// Follows an ArtifactGenerator that copies whole folders.
    fn locate_in_artifact(&self, name: &str, path: &str) -> Result<PathBuf, String> {
        let generators = self.known.all().filter(|object| object.kind() == "ArtifactGenerator");
        let mut artifacts = generators.flat_map(|generator| {
            generator
                .node()
                .items_at(&["spec", "artifacts"])
                .iter()
                .map(move |artifact| (generator.node(), artifact))
        });
        let found = artifacts.find(|(_, artifact)| artifact.text_at(&["name"]) == Some(name));
        self.is_waiting.set(self.is_waiting.get() || found.is_none());
        let path = Path::new(path.trim_start_matches("./"));
        let copied = found.and_then(|(generator, artifact)| {
            let mut holding = artifact.items_at(&["copy"]).iter().filter_map(|copy| {
                let to = copy.text_at(&["to"])?.strip_prefix("@artifact/")?;
                path.strip_prefix(to).ok().map(|inner| (copy, inner))
            });
            let (copy, inner) = holding
                .next()
                .filter(|(copy, _)| copy.get("exclude").is_none() && holding.next().is_none())?;
            let (alias, from) =
                copy.text_at(&["from"])?.strip_prefix('@')?.strip_suffix("**")?.split_once('/')?;
            let sources = generator.items_at(&["spec", "sources"]);
            let source = sources.iter().find(|source| source.text_at(&["alias"]) == Some(alias))?;
            (source.text_at(&["kind"]) == Some("GitRepository"))
                .then(|| (source, Path::new(from).join(inner)))
        });
        let (source, path) = copied.ok_or_else(|| {
            format!("ExternalArtifact {name} is no plain copy of a folder in the repository")
        })?;
        self.locate(Some(source), &path.to_string_lossy())
    }

    fn kustomization(&self) -> Result<Job, String> {
        let spec = self.spec;
        let folder = self.locate(spec.get("sourceRef"), spec.text_at(&["path"]).unwrap_or("."))?;
        let mut edits = Edits::new();
        for key in ["patches", "components", "namePrefix", "nameSuffix"] {
            edits.extend(spec.get(key).map(|value| (key.to_owned(), value.to_json())));
        }
        if let Some(components) = edits.get_mut("components").and_then(|list| list.as_array_mut()) {
            let may_lack = spec.is_true_at(&["ignoreMissingComponents"]);
            components.retain(|path| {
                !may_lack
                    || path.as_str().is_none_or(|path| {
                        kustomization::is_remote(path) || folder.join(path).exists()
                    })
            });
        }
        edits.extend(
            spec.text_at(&["targetNamespace"]).map(|name| ("namespace".to_owned(), json!(name))),
        );
        edits.extend(
            spec.at(&["commonMetadata", "labels"])
                .map(|labels| ("labels".to_owned(), json!([{"pairs": labels.to_json()}]))),
        );
        if ["patchesStrategicMerge", "patchesJson6902"].iter().any(|key| spec.get(key).is_some()) {
            return Err(
                "it has patches in a field that Flux has removed; move them to patches".to_owned()
            );
        }
        // Where kustomize would change nothing, it is not needed.
        let is_plain = edits.is_empty() && kustomization::file_in(&folder).is_none();
        let files = is_plain
            .then(|| files::flux_resources(&folder).iter().map(PathBuf::from).collect::<Vec<_>>());
        Ok(match files.filter(|files| files.iter().all(|file| !folder.join(file).is_dir())) {
            Some(files) => Job::Files { folder, files },
            None => Job::Kustomize { folder, edits },
        })
    }

    fn variables(&self, settings: &Node) -> Variables {
        let mut variables = Variables::default();
        for reference in settings.items_at(&["substituteFrom"]) {
            match self.data(reference) {
                Ok(data) => data.into_iter().for_each(|(name, value)| variables.set(name, value)),
                Err(_) => variables.add_unknown_source(),
            }
        }
        for (name, value) in settings.get("substitute").map_or(&[][..], Node::entries) {
            variables.set(name.key_text(), Some(value.as_str().unwrap_or_default().to_owned()));
        }
        variables
    }

    /// The keys of a ConfigMap or Secret, with their values unless those are encrypted.
    fn data(&self, reference: &Node) -> Result<Vec<(&'a str, Option<String>)>, String> {
        let [kind, name] =
            ["kind", "name"].map(|key| reference.text_at(&[key]).unwrap_or_default());
        let Some(holder) = self.find(kind, None, name) else {
            // An ExternalSecret or a SealedSecret of the name will make it.
            let is_made = self.known.all().any(|other| {
                kind == "Secret"
                    && other.kind().ends_with(kind)
                    && [other.name(), other.node().text_at(&["spec", "target", "name"])]
                        .contains(&Some(name))
            });
            let is_absent = reference.is_true_at(&["optional"]) && !is_made;
            return if is_absent {
                Ok(Vec::new())
            } else {
                Err(format!("it needs {kind} {name}, which the input lacks"))
            };
        };
        let fields = ["data", "stringData"]
            .into_iter()
            .filter_map(|field| Some((field, holder.node().get(field)?)));
        let entries = fields.flat_map(|(field, data)| {
            data.entries().iter().map(move |(key, value)| {
                let text = Some(value.as_str().unwrap_or_default())
                    .filter(|text| !text.starts_with("ENC["));
                let decode = |text: &str| {
                    tenantry_text::decode(&BASE64.decode(text.replace('\n', "")).ok()?).ok()
                };
                (
                    key.key_text(),
                    text.and_then(|text| {
                        if (kind, field) == ("Secret", "data") {
                            decode(text)
                        } else {
                            Some(text.to_owned())
                        }
                    }),
                )
            })
        });
        Ok(entries.collect())
    }

    fn release(&self, namespace: &str) -> Result<Release, String> {
        let (spec, own_name) = (self.spec, self.object.name().unwrap_or_default());
        let (chart, values) = self.chart()?;
        let usual_name = spec
            .text_at(&["targetNamespace"])
            .map_or(own_name.to_owned(), |target| format!("{target}-{own_name}"));
        let name = spec.text_at(&["releaseName"]).map_or(usual_name, str::to_owned);
        let replaces_defaults = !values.is_empty();
        let mut release = Release {
            chart,
            name,
            namespace: namespace.to_owned(),
            values,
            replaces_defaults,
            ..Release::default()
        };
        for reference in spec.items_at(&["valuesFrom"]) {
            let key = reference.text_at(&["valuesKey"]).unwrap_or("values.yaml");
            let name = reference.text_at(&["name"]).unwrap_or_default();
            let value = match self.data(reference)?.into_iter().rfind(|(own, _)| *own == key) {
                Some((_, value)) => {
                    value.ok_or_else(|| format!("its values in {name} are encrypted"))?
                }
                None if reference.is_true_at(&["optional"]) => continue,
                None => return Err(format!("it needs the key {key}, which {name} lacks")),
            };
            if let Some(path) = reference.text_at(&["targetPath"]) {
                release.set("--set", path, &value);
            } else {
                let layers =
                    parse(&value).map_err(|why| format!("its values in {name} are {why}"))?;
                release.values.extend(layers.iter().map(|layer| layer.placed_at(None)));
            }
        }
        release.values.extend(spec.get("values").cloned());
        let renderers = spec
            .items_at(&["postRenderers"])
            .iter()
            .filter_map(|renderer| renderer.at(&["kustomize", "patches"]));
        release.post_renderers = renderers
            .map(|patches| Edits::from_iter([("patches".to_owned(), patches.to_json())]))
            .collect();
        Ok(release)
    }

    /// Its folder, and the values that replace its own.
    fn chart(&self) -> Result<(PathBuf, Vec<Node>), String> {
        let template = match self.spec.get("chartRef") {
            Some(reference) if reference.text_at(&["kind"]) == Some("HelmChart") => {
                let name = reference.text_at(&["name"]).unwrap_or_default();
                let chart = self.find("HelmChart", reference.text_at(&["namespace"]), name);
                chart
                    .and_then(|chart| chart.node().get("spec"))
                    .ok_or_else(|| format!("it needs HelmChart {name}, which the input lacks"))?
            }
            Some(reference) => return Ok((self.locate(Some(reference), ".")?, Vec::new())),
            None => self.spec.at(&["chart", "spec"]).ok_or("it names no chart")?,
        };
        let locate =
            |path: Option<&str>| self.locate(template.get("sourceRef"), path.unwrap_or("."));
        let (chart, mut values) = (locate(template.text_at(&["chart"]))?, Vec::new());
        for path in template.items_at(&["valuesFiles"]) {
            match locate(path.as_str()) {
                Err(_) if template.is_true_at(&["ignoreMissingValuesFiles"]) => {}
                file => values.extend(files::values(&file?, self.checkout)?),
            }
        }
        Ok((chart, values))
    }
}
