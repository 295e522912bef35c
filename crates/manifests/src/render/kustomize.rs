//! Has kustomize build a copy of a kustomization.
//!
//! No flag keeps kustomize from fetching a URL. So it never sees the repository: each kustomization
//! is written anew, and names only copies that were made here. Each object gets a file of its own,
//! by which kustomize then says where it came from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::checkout::canonical_url;
use super::job::{Context, Edits, Failure, Output, Release, unrendered};
use super::kustomization::{self, Fields, is_remote, take_list, take_paths};
use super::nodes::{is_unknown_value, mapping, parse};
use super::origin::{Values, from_resource};
use super::program::Scratch;
use super::{files, helm};
use crate::node::Node;
use crate::object::Object;
use crate::skipped::Skipped;
use crate::template::document_at;

const ORIGIN: &str = "config.kubernetes.io/origin";
const MAX_DEPTH: usize = 32;

pub(super) fn render(folder: &Path, edits: &Edits, context: &Context<'_>) -> Output {
    Stage::build(context, |stage| stage.folder(folder, edits, 0))
}

/// For objects that helm has made.
pub(super) fn patch(
    objects: &[Node],
    edits: &Edits,
    folder: &Path,
    context: &Context<'_>,
) -> Output {
    Stage::build(context, |stage| {
        let mut copy = stage.begin(folder, Node::from_json(&Json::Null), 0);
        objects.iter().try_for_each(|object| {
            stage.add_object(&mut copy, object, &object.to_json().to_string())
        })?;
        stage.finish(copy, kustomization::fields(json!({}), edits)?)
    })
}

struct Stage<'a> {
    context: &'a Context<'a>,
    scratch: Scratch,
    count: usize,
    /// The kustomizations that have been copied. `None` while one is being copied.
    copies: HashMap<PathBuf, Option<Copy>>,
    /// By the name of its copy, each resource as it is written.
    resources: BTreeMap<String, Node>,
    /// By the name of its copy, each file's own.
    names: Vec<(String, String)>,
    patches: Vec<Node>,
    referenced: Vec<PathBuf>,
    rendered: Vec<PathBuf>,
    /// The first reason why it cannot be built. Copying goes on, to learn whom that concerns.
    fault: Option<String>,
}

/// The copy of one kustomization.
#[derive(Clone)]
struct Copy {
    name: String,
    folder: PathBuf,
    written: Node,
    depth: usize,
    resources: Vec<String>,
    /// What it lists and cannot have.
    skipped: Vec<Skipped>,
    /// Those of its objects.
    namespaces: BTreeSet<Option<String>>,
}

impl<'a> Stage<'a> {
    fn build(
        context: &'a Context<'a>,
        copy: impl FnOnce(&mut Self) -> Result<Copy, String>,
    ) -> Output {
        let mut stage = match Scratch::new(context.deadline) {
            Ok(scratch) => {
                let (copies, resources, names, patches, referenced, rendered) = Default::default();
                Self {
                    context,
                    scratch,
                    count: 0,
                    copies,
                    resources,
                    names,
                    patches,
                    referenced,
                    rendered,
                    fault: None,
                }
            }
            Err(why) => return Output::failed(why),
        };
        let (built, namespaces, mut skipped) = match copy(&mut stage) {
            Ok(top) => (stage.run(&top.name), top.namespaces, top.skipped),
            Err(why) => (Err(why), BTreeSet::new(), Vec::new()),
        };
        let Self { referenced, rendered, resources, .. } = stage;
        match built {
            // A kustomization that makes nothing may still have a patch to check.
            Ok(output) if output.objects.is_empty() => Output { skipped, referenced, ..output },
            Ok(output) => Output { skipped, referenced, rendered, ..output },
            Err(why) => {
                skipped.extend(beyond_namespace(&resources));
                let namespaces = if namespaces.is_empty() {
                    vec![None]
                } else {
                    namespaces.into_iter().collect()
                };
                Output {
                    skipped,
                    referenced,
                    failure: Some(Failure { why, namespaces }),
                    ..Output::default()
                }
            }
        }
    }

    fn run(&mut self, top: &str) -> Result<Output, String> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let text = self.scratch.kustomize(top).map_err(|why| {
            self.names.iter().fold(why, |why, (copy, name)| why.replace(copy, name))
        })?;
        let (mut output, values) = (Output::default(), Values::of(&self.patches));
        for built in parse(&text).map_err(|why| format!("kustomize's output is {why}"))? {
            let origin = built.text_at(&["metadata", "annotations", ORIGIN]).unwrap_or_default();
            let file =
                origin.lines().find_map(|line| line.strip_prefix("path: ")?.rsplit('/').next());
            let Some(resource) = file.and_then(|file| self.resources.get(file)) else {
                output.generated.push(built.placed_at(None));
                continue;
            };
            let is_for_it = |patch: &&Node| {
                let name = patch.text_at(&["metadata", "name"]);
                patch.text_at(&["kind"]) == built.text_at(&["kind"])
                    && [resource, &built]
                        .iter()
                        .any(|object| object.text_at(&["metadata", "name"]) == name)
            };
            let written: Vec<_> =
                std::iter::once(resource).chain(self.patches.iter().filter(is_for_it)).collect();
            output.objects.push(from_resource(&without_origin(&built), &written, None, &values));
        }
        Ok(output)
    }

    fn next_name(&mut self, ending: &str) -> String {
        self.count += 1;
        format!("copy-{:06}{ending}", self.count)
    }

    fn begin(&mut self, folder: &Path, written: Node, depth: usize) -> Copy {
        let (name, folder) = (self.next_name(".d"), folder.to_owned());
        self.names.push((
            name.clone(),
            self.context.checkout.name_of(&folder).to_string_lossy().into_owned(),
        ));
        Copy {
            name,
            folder,
            written,
            depth,
            resources: Vec::new(),
            skipped: Vec::new(),
            namespaces: BTreeSet::new(),
        }
    }

    /// Only the topmost may lack a kustomization.
    fn folder(&mut self, folder: &Path, edits: &Edits, depth: usize) -> Result<Copy, String> {
        let checkout = &self.context.checkout;
        let shown = checkout.name_of(folder);
        match self.copies.get(folder) {
            Some(Some(copy)) => return Ok(copy.clone()),
            Some(None) => return Err(format!("{} includes itself", shown.display())),
            None if depth > MAX_DEPTH => {
                return Err(format!("its bases are nested deeper than the limit of {MAX_DEPTH}"));
            }
            None => self.copies.insert(folder.to_owned(), None),
        };
        let written = match kustomization::file_in(folder).as_deref().and_then(Path::file_name) {
            Some(name) => {
                let file = checkout.resolve(folder, name)?;
                let parsed = checkout.read(&file);
                self.referenced.push(file.clone());
                self.rendered.push(file);
                parsed.skipped.first().map_or(Ok(()), |broken| Err(broken.to_string()))?;
                parsed.documents().next().cloned().unwrap_or_else(|| Node::from_json(&json!({})))
            }
            None if depth == 0 => {
                Node::from_json(&json!({"resources": files::flux_resources(folder)}))
            }
            None => return Err(format!("{} has no kustomization.yaml", shown.display())),
        };
        let fields = kustomization::fields(written.to_json(), edits)
            .map_err(|why| format!("{}: {why}", shown.display()))?;
        let copy = self.begin(folder, written, depth);
        let copy = self.finish(copy, fields)?;
        self.copies.insert(folder.to_owned(), Some(copy.clone()));
        Ok(copy)
    }

    fn finish(&mut self, mut copy: Copy, mut fields: Fields) -> Result<Copy, String> {
        if let Err(why) = self.copy_all(&mut copy, &mut fields) {
            self.fault.get_or_insert(why);
            copy.namespaces.insert(None);
        }
        if let Some(namespace) =
            fields.get("namespace").and_then(Json::as_str).filter(|name| !name.is_empty())
        {
            copy.namespaces = BTreeSet::from([Some(namespace.to_owned())]);
            copy.skipped
                .iter_mut()
                .for_each(|skipped| skipped.contents.namespace = Some(namespace.to_owned()));
        }
        fields.insert("resources".to_owned(), json!(copy.resources));
        fields.remove("buildMetadata");
        if copy.depth == 0 {
            fields.insert("buildMetadata".to_owned(), json!(["originAnnotations"]));
        }
        self.scratch.write(
            format!("{}/kustomization.yaml", copy.name),
            &Json::Object(fields).to_string(),
        )?;
        Ok(copy)
    }

    fn copy_all(&mut self, copy: &mut Copy, fields: &mut Fields) -> Result<(), String> {
        for path in [take_paths(fields, "resources")?, take_paths(fields, "bases")?].concat() {
            if let Err(why) = self.add_resource(copy, &path) {
                self.fault.get_or_insert(why);
                copy.namespaces.insert(None);
            }
        }
        let components = take_paths(fields, "components")?.into_iter().map(|path| {
            let folder = self.local(copy, &path)?;
            self.add_folder(copy, &folder)
        });
        let components = components.collect::<Result<Vec<_>, _>>()?;
        fields.insert("components".to_owned(), json!(components));
        self.add_charts(copy, fields)?;
        // A validator changes nothing.
        fields.remove("validators");
        for key in ["generators", "transformers"] {
            let mut copies = Vec::new();
            for entry in take_paths(fields, key)? {
                copies.extend(self.add_plugins(copy, &entry, key == "generators")?);
            }
            fields.insert(key.to_owned(), json!(copies));
        }
        kustomization::redirect_files(fields, &mut |path| self.copy_file(copy, path))
    }

    fn local(&self, copy: &Copy, path: &str) -> Result<PathBuf, String> {
        if is_remote(path) {
            return Err(format!("it needs {}, and nothing is fetched", canonical_url(path)));
        }
        self.context.checkout.resolve(&copy.folder, path)
    }

    fn add_resource(&mut self, copy: &mut Copy, path: &str) -> Result<(), String> {
        if is_remote(path) {
            let entry = copy.written.descendants().find(|node| node.as_str() == Some(path));
            copy.skipped.push(unrendered(
                &canonical_url(path),
                "nothing is fetched",
                entry.unwrap_or(&copy.written),
                None,
            ));
            return Ok(());
        }
        let real = self.local(copy, path)?;
        if real.is_dir() {
            let name = self.add_folder(copy, &real)?;
            copy.resources.push(name);
            return Ok(());
        }
        let file = self.context.checkout.read(&real);
        copy.skipped.extend(file.skipped.iter().cloned());
        for document in file.documents() {
            for object in Object::all_in(document).iter().map(Object::node) {
                let is_block = |span: &&crate::Span| {
                    object.text_at(&["kind"]) == document.text_at(&["kind"])
                        && !span.text().starts_with('{')
                };
                // As it is written, if it can be: kustomize has rules of its own for `yes` and `010`.
                let text = object.span().filter(is_block).map(|span| {
                    &span.source.text()[document_at(span.source.text(), span.bytes.start)]
                });
                self.add_object(
                    copy,
                    object,
                    &text.map_or_else(|| object.to_json().to_string(), str::to_owned),
                )?;
            }
        }
        self.rendered.extend(file.objects().next().map(|_| real.clone()));
        self.referenced.push(real);
        Ok(())
    }

    fn add_object(&mut self, copy: &mut Copy, object: &Node, text: &str) -> Result<(), String> {
        let file = object.span().map_or("", |span| span.source.name());
        if object.text_at(&["kind"]).is_some_and(is_unknown_value) {
            copy.skipped.push(unrendered(
                file,
                "its kind is encrypted, or a variable",
                object,
                None,
            ));
            return Ok(());
        }
        let name = self.next_name(".yaml");
        self.scratch.write(format!("{}/{name}", copy.name), text)?;
        if object.text_at(&["kind"]).is_some_and(|kind| {
            kind != "Namespace"
                && !kind.starts_with("ClusterRole")
                && kind != "CustomResourceDefinition"
        }) {
            copy.namespaces.insert(object.text_at(&["metadata", "namespace"]).map(str::to_owned));
        }
        self.names.push((name.clone(), file.to_owned()));
        self.resources.insert(name.clone(), object.clone());
        copy.resources.push(name);
        Ok(())
    }

    /// Returns the path by which to name its copy.
    fn add_folder(&mut self, copy: &mut Copy, folder: &Path) -> Result<String, String> {
        let inner = self.folder(folder, &Edits::new(), copy.depth + 1)?;
        for skipped in inner.skipped {
            if !copy.skipped.iter().any(|known| known.is_same_as(&skipped)) {
                copy.skipped.push(skipped);
            }
        }
        copy.namespaces.extend(inner.namespaces);
        Ok(format!("../{}", inner.name))
    }

    /// A patch, or a file that a generator reads.
    fn copy_file(&mut self, copy: &Copy, path: &str) -> Result<String, String> {
        let (real, name) = (self.local(copy, path)?, self.next_name(".file"));
        self.scratch.copy(format!("{}/{name}", copy.name), &real)?;
        self.names.push((name.clone(), path.to_owned()));
        let file = self.context.checkout.read(&real);
        let patches: Vec<_> = file
            .documents()
            .filter(|document| document.is_list() || document.get("kind").is_some())
            .cloned()
            .collect();
        let is_data = ["configMapGenerator", "secretGenerator"]
            .iter()
            .filter_map(|key| copy.written.get(key));
        if !is_data
            .flat_map(Node::descendants)
            .any(|node| node.as_str().is_some_and(|entry| entry.ends_with(path)))
        {
            self.rendered.extend(patches.first().map(|_| real.clone()));
            self.patches.extend(patches);
        }
        self.referenced.push(real);
        Ok(name)
    }

    /// Keeps kustomize's own. A generator that is not run leaves a gap, but without a transformer
    /// no object is known.
    fn add_plugins(
        &mut self,
        copy: &mut Copy,
        entry: &str,
        are_generators: bool,
    ) -> Result<Vec<String>, String> {
        let configs = if entry.trim().contains('\n') {
            parse(entry)?.iter().map(|config| config.placed_at(copy.written.span())).collect()
        } else {
            let real = self.local(copy, entry)?;
            let file = self.context.checkout.read(&real);
            self.referenced.push(real);
            file.skipped.first().map_or(Ok(()), |broken| Err(broken.to_string()))?;
            file.documents().cloned().collect::<Vec<_>>()
        };
        let mut names = Vec::new();
        for config in configs {
            let kind = config.text_at(&["kind"]).unwrap_or_default();
            if config.text_at(&["apiVersion"]) == Some("builtin")
                && !kind.starts_with("Helm")
                && !kind.ends_with("List")
            {
                let (mut fields, name) = (config.to_json(), self.next_name(".file"));
                kustomization::redirect_in(&mut fields, &mut |path| self.copy_file(copy, path))?;
                self.scratch.write(format!("{}/{name}", copy.name), &fields.to_string())?;
                names.push(name);
            } else if are_generators {
                let mut gap =
                    unrendered(&format!("the generator {kind}"), "no plugin is run", &config, None);
                gap.contents.kinds = (kind == "ksops").then(|| vec!["Secret".to_owned()]);
                copy.skipped.push(gap);
            } else {
                return Err(format!("it needs the transformer {kind}, and no plugin is run"));
            }
        }
        Ok(names)
    }

    /// With `--enable-helm`, kustomize would pull charts. Those in the repository are rendered here.
    fn add_charts(&mut self, copy: &mut Copy, fields: &mut Fields) -> Result<(), String> {
        let globals = fields.remove("helmGlobals").unwrap_or_default();
        let home = globals["chartHome"].as_str().unwrap_or("charts");
        let charts =
            [take_list(fields, "helmCharts")?, take_list(fields, "helmChartInflationGenerator")?];
        for (index, chart) in charts.concat().iter().enumerate() {
            let written =
                copy.written.items_at(&["helmCharts"]).get(index).unwrap_or(&copy.written).clone();
            let name = chart["name"].as_str().or(chart["chartName"].as_str()).unwrap_or_default();
            let namespace =
                chart["namespace"].as_str().or(fields.get("namespace").and_then(Json::as_str));
            let mut output = match self.release(copy, home, name, &written, namespace) {
                Ok(release) => helm::render(&release, self.context),
                Err(why) => Output::failed(why),
            };
            let gap = output.failure.map(|failure| {
                unrendered(&format!("the chart {name}"), &failure.why, &written, None)
            });
            for mut skipped in output.skipped.into_iter().chain(gap) {
                skipped.contents.namespace = Some(namespace.unwrap_or("default").to_owned());
                copy.skipped.push(skipped);
            }
            self.referenced.append(&mut output.referenced);
            self.rendered.append(&mut output.rendered);
            for object in &output.objects {
                let object = namespace
                    .map_or_else(|| object.clone(), |namespace| object.in_namespace(namespace));
                self.add_object(copy, &object, &object.to_json().to_string())?;
            }
        }
        Ok(())
    }

    fn release(
        &self,
        copy: &Copy,
        home: &str,
        name: &str,
        written: &Node,
        namespace: Option<&str>,
    ) -> Result<Release, String> {
        let versioned =
            written.text_at(&["version"]).map(|version| format!("{home}/{name}-{version}/{name}"));
        let mut folders = versioned.into_iter().chain([format!("{home}/{name}")]);
        let chart = folders
            .find_map(|path| self.local(copy, &path).ok())
            .ok_or("it is not in the repository")?;
        if written.text_at(&["valuesMerge"]).is_some_and(|merge| merge != "override") {
            return Err("its valuesMerge is not override".to_owned());
        }
        let read = |path: &Node| {
            files::values(
                &self.local(copy, path.as_str().unwrap_or_default())?,
                &self.context.checkout,
            )
        };
        let mut values = written.get("valuesFile").map(read).transpose()?.unwrap_or_default();
        values.extend(written.get("valuesInline").cloned());
        for file in written.items_at(&["additionalValuesFiles"]) {
            values.extend(read(file)?);
        }
        let name = written.text_at(&["releaseName"]).unwrap_or("release-name").to_owned();
        Ok(Release {
            chart,
            name,
            namespace: namespace.unwrap_or("default").to_owned(),
            values,
            ..Release::default()
        })
    }
}

/// Of resources that were not built, one for each kind that acts outside the kustomization's
/// namespace.
fn beyond_namespace(resources: &BTreeMap<String, Node>) -> Vec<Skipped> {
    let mut gaps = BTreeMap::new();
    for resource in resources.values() {
        let kind = resource.text_at(&["kind"]).unwrap_or_default();
        let target =
            resource.text_at(&["spec", "targetNamespace"]).filter(|_| kind == "HelmRelease");
        let is_wide_policy = kind.ends_with("NetworkPolicy")
            && ["Cluster", "Admin", "Global"].iter().any(|part| kind.contains(part));
        if is_wide_policy
            || target.is_some()
            || ["Kustomization", "Application", "ApplicationSet"].contains(&kind)
        {
            gaps.entry((kind, target)).or_insert(resource);
        }
    }
    let gaps = gaps.into_iter().map(|((kind, target), resource)| {
        let what =
            format!("{kind} {}", resource.text_at(&["metadata", "name"]).unwrap_or_default());
        let mut gap = unrendered(&what, "the kustomization that lists it is not", resource, target);
        gap.contents.kinds = Some(vec![kind.to_owned()]);
        gap
    });
    gaps.collect()
}

fn without_origin(object: &Node) -> Node {
    let without = |node: &Node, key: &str| {
        mapping(
            node.entries().iter().filter(|(own, _)| own.key_text() != key).cloned().collect(),
            node,
        )
    };
    object.map_children(|child| {
        match child.get("annotations").filter(|all| all.get(ORIGIN).is_some()) {
            Some(only) if only.entries().len() == 1 => without(child, "annotations"),
            Some(all) => child.map_children(|field| {
                if std::ptr::eq(field, all) { without(all, ORIGIN) } else { field.clone() }
            }),
            None => child.clone(),
        }
    })
}
