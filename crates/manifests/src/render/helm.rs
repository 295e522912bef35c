//! Has helm render a copy of a chart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::job::{Context, Failure, Output, Release, unrendered};
use super::nodes::{is_unknown_value, parse};
use super::origin::{Values, from_template};
use super::program::Scratch;
use crate::node::Node;
use crate::object::Object;
use crate::source::Source;

pub(super) const CHART_FILE: &str = "Chart.yaml";
/// Of folders, and of charts in charts. A link to a folder above would never end.
const MAX_DEPTH: usize = 24;

pub(super) fn render(release: &Release, context: &Context<'_>) -> Output {
    let mut chart = match Scratch::new(context.deadline) {
        Ok(scratch) => {
            Chart { context, scratch, files: HashMap::new(), output: Output::default(), release }
        }
        Err(why) => return Output::failed(why),
    };
    let failure = chart.render().err();
    let referenced = chart.files.into_values().collect();
    match failure {
        Some(why) => Output {
            referenced,
            failure: Some(Failure { why, namespaces: vec![None] }),
            ..Output::default()
        },
        None => Output { referenced, ..chart.output },
    }
}

struct Chart<'a> {
    context: &'a Context<'a>,
    release: &'a Release,
    scratch: Scratch,
    /// From each copy to the real file.
    files: HashMap<PathBuf, PathBuf>,
    output: Output,
}

impl Chart<'_> {
    fn render(&mut self) -> Result<(), String> {
        let Release { chart, name, namespace, values, settings, .. } = self.release;
        self.copy_chart(chart, Path::new("chart"), 0)?;
        if self.release.replaces_defaults {
            self.scratch.write("chart/values.yaml", "")?;
        }
        let policies = self.policy_templates();
        let mut texts = values.iter().flat_map(Node::descendants).filter_map(Node::as_str);
        let is_switch = |text: &&str| {
            is_unknown_value(text)
                && (text.starts_with("ENC[") || text.rfind("${") == Some(0) && text.ends_with('}'))
        };
        if !policies.is_empty() && texts.any(|text| is_switch(&text)) {
            return Err("it has network policies, and a value that is encrypted or that the input does not give".to_owned());
        }

        let mut arguments = vec![format!("--namespace={namespace}")];
        for (number, layer) in values.iter().enumerate() {
            self.scratch.write(format!("values-{number}.json"), &layer.to_json().to_string())?;
            arguments.push(format!("--values=values-{number}.json"));
        }
        arguments
            .extend(settings.iter().cloned().chain(["--", name, "./chart"].map(str::to_owned)));
        self.read(&self.scratch.helm(&arguments)?)?;

        for (file, text) in policies {
            let is_left_out =
                text.contains(".Capabilities.APIVersions") && !self.output.rendered.contains(&file);
            if is_left_out || text.contains("lookup \"") {
                let (what, definition) =
                    (self.context.checkout.name_of(&file), self.definition(chart)?);
                let why = "its policy depends on what helm finds in the cluster";
                self.output.skipped.push(unrendered(
                    &what.to_string_lossy(),
                    why,
                    &definition,
                    None,
                ));
            }
        }
        Ok(())
    }

    fn policy_templates(&self) -> Vec<(PathBuf, String)> {
        let templates =
            self.files.iter().filter(|(copy, _)| copy.iter().any(|part| part == "templates"));
        let texts =
            templates.filter_map(|(_, file)| Some((file.clone(), tenantry_text::read(file).ok()?)));
        let mut policies: Vec<_> =
            texts.filter(|(_, text)| text.contains("NetworkPolicy")).collect();
        policies.sort();
        policies
    }

    fn definition(&self, chart: &Path) -> Result<Node, String> {
        let file = self.context.checkout.read(&self.context.checkout.resolve(chart, CHART_FILE)?);
        let broken =
            || file.skipped.first().map_or(format!("{CHART_FILE} is empty"), ToString::to_string);
        file.documents().next().filter(|document| document.is_mapping()).cloned().ok_or_else(broken)
    }

    /// Puts each dependency in the repository into `charts/`, and strikes out those that are not.
    fn copy_chart(&mut self, chart: &Path, copy: &Path, depth: usize) -> Result<(), String> {
        let definition = self.definition(chart)?;
        self.copy_folder(chart, copy, depth)?;
        let mut kept = Vec::new();
        for (number, dependency) in definition.items_at(&["dependencies"]).iter().enumerate() {
            let name = dependency.text_at(&["name"]).unwrap_or_default();
            let is_vendored = self
                .files
                .keys()
                .filter_map(|file| {
                    file.strip_prefix(copy.join("charts")).ok()?.iter().next()?.to_str()
                })
                .any(|entry| {
                    entry.strip_prefix(name).is_some_and(|rest| {
                        rest.is_empty()
                            || (rest.starts_with('-')
                                && Path::new(rest).extension().is_some_and(|own| own == "tgz"))
                    })
                });
            match dependency.text_at(&["repository"]).and_then(|url| url.strip_prefix("file://")) {
                _ if is_vendored => {}
                Some(path) => {
                    let folder = self.context.checkout.resolve(chart, path)?;
                    self.copy_chart(
                        &folder,
                        &copy.join(format!("charts/local-{number}")),
                        depth + 1,
                    )?;
                }
                None => {
                    if depth > 0 || !self.is_switched_off(chart, dependency) {
                        let why = "it is a dependency that is not in the repository";
                        self.output.skipped.push(unrendered(
                            &format!("the chart {name}"),
                            why,
                            dependency,
                            None,
                        ));
                    }
                    continue;
                }
            }
            kept.push(dependency.to_json());
        }
        if kept.len() == definition.items_at(&["dependencies"]).len() {
            return Ok(());
        }
        let mut fields = definition.to_json();
        fields["dependencies"] = json!(kept);
        self.scratch.write(copy.join(CHART_FILE), &fields.to_string())
    }

    /// Whether the values make a dependency's `condition` false.
    fn is_switched_off(&self, chart: &Path, dependency: &Node) -> bool {
        let Some(condition) = dependency.text_at(&["condition"]) else { return false };
        let checkout = &self.context.checkout;
        let defaults = checkout
            .resolve(chart, "values.yaml")
            .ok()
            .filter(|_| !self.release.replaces_defaults)
            .map(|file| checkout.read(&file));
        let keys: Vec<_> = condition.split('.').collect();
        let mut layers = self
            .release
            .values
            .iter()
            .rev()
            .chain(defaults.iter().flat_map(|file| file.documents()));
        !self.release.settings.iter().any(|setting| setting.contains(condition))
            && layers.find_map(|layer| layer.at(&keys)).and_then(Node::as_bool) == Some(false)
    }

    fn copy_folder(&mut self, folder: &Path, copy: &Path, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!(
                "its folders or dependencies are nested deeper than the limit of {MAX_DEPTH}"
            ));
        }
        let entries =
            folder.read_dir().map_err(|error| format!("cannot list the chart: {error}"))?;
        for name in entries.flatten().map(|entry| entry.file_name()).filter(|name| name != ".git") {
            let (real, copy) = (self.context.checkout.resolve(folder, &name)?, copy.join(&name));
            if real.is_dir() {
                self.copy_folder(&real, &copy, depth + 1)?;
            } else {
                self.scratch.copy(&copy, &real)?;
                self.files.insert(copy, real);
            }
        }
        Ok(())
    }

    fn read(&mut self, text: &str) -> Result<(), String> {
        let checkout = &self.context.checkout;
        let defaults =
            checkout.resolve(&self.release.chart, "values.yaml").map(|file| checkout.read(&file));
        let values = Values::of(
            defaults.iter().flat_map(|file| file.documents()).chain(&self.release.values),
        );
        let definition = self.definition(&self.release.chart)?;
        let mut templates = HashMap::new();
        for part in format!("\n{text}").split("\n---\n# Source: ").skip(1) {
            let (name, body) = part.split_once('\n').unwrap_or((part, ""));
            let template = templates.entry(name.to_owned()).or_insert_with(|| {
                let file = self.template_named(name)?.clone();
                let source = Source::new(
                    &checkout.name_of(&file).to_string_lossy(),
                    tenantry_text::read(&file).ok()?,
                );
                self.output.rendered.push(file);
                Some(source)
            });
            for document in parse(body).map_err(|why| format!("{name} renders to what is {why}"))? {
                let placed = match template {
                    Some(template) => from_template(&document, template, &values),
                    None => document.placed_at(definition.span()),
                };
                self.output
                    .objects
                    .extend(Object::all_in(&placed).iter().map(|object| object.node().clone()));
            }
        }
        Ok(())
    }

    /// Helm names a subchart by its name or alias, which need not be its folder's.
    fn template_named(&self, name: &str) -> Option<&PathBuf> {
        let (_, inner) = name.split_once('/')?;
        self.files.get(&Path::new("chart").join(inner)).or_else(|| {
            let tail = &inner[inner.rfind("/templates/")? + 1..];
            let mut found = self
                .files
                .iter()
                .filter(|(copy, _)| copy.starts_with("chart/charts") && copy.ends_with(tail));
            found.next().filter(|_| found.next().is_none()).map(|(_, file)| file)
        })
    }
}
