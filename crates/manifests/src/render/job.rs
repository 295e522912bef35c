//! One thing to render, whoever asks for it, and what comes of it.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Map, Value as Json};

use super::checkout::Checkout;
use super::substitute::Variables;
use crate::node::Node;
use crate::object::Object;
use crate::skipped::{Contents, SkipReason, Skipped};
use crate::source::Span;

pub(super) struct Context<'a> {
    pub checkout: Checkout,
    pub deadline: Instant,
    pub is_excluded: &'a (dyn Fn(&str) -> bool + Sync),
}

/// Fields to lay over a kustomization's own. Lists and mappings add to those that it has.
pub(super) type Edits = Map<String, Json>;

pub(super) enum Job {
    /// A folder without a kustomization counts as having one that lists all below it.
    Kustomize {
        folder: PathBuf,
        edits: Edits,
    },
    /// Files as they lie.
    Files {
        folder: PathBuf,
        files: Vec<PathBuf>,
    },
    Chart(Release),
}

impl Job {
    pub(super) fn folder(&self) -> &Path {
        match self {
            Self::Kustomize { folder, .. }
            | Self::Files { folder, .. }
            | Self::Chart(Release { chart: folder, .. }) => folder,
        }
    }
}

#[derive(Default)]
pub(super) struct Release {
    pub chart: PathBuf,
    pub name: String,
    pub namespace: String,
    /// Later ones win.
    pub values: Vec<Node>,
    /// The chart's own `values.yaml` does not count.
    pub replaces_defaults: bool,
    /// `--set` and `--set-string`, which beat all values.
    pub settings: Vec<String>,
    /// Applied to the output, one after the other.
    pub post_renderers: Vec<Edits>,
}

impl Release {
    pub(super) fn set(&mut self, flag: &str, name: &str, value: &str) {
        let is_list = value.starts_with('{') && value.ends_with('}');
        let value =
            if is_list { value.to_owned() } else { value.replace("\\,", ",").replace(',', "\\,") };
        self.settings.push(format!("{flag}={name}={value}"));
    }
}

/// A job, and what its controller does with the objects.
pub(super) struct Deployment {
    /// As in `HelmRelease data/warehouse`.
    pub title: String,
    /// What asks for it.
    pub written: Node,
    /// Or why it cannot be rendered.
    pub job: Result<Job, String>,
    /// For the objects that name none. What is not rendered is taken to stay in it.
    pub namespace: Option<String>,
    /// `None` is the cluster that the controller runs in.
    pub cluster: Option<String>,
    pub variables: Option<Variables>,
    /// Objects that the controller makes itself.
    pub extra: Vec<Node>,
    /// It refers to an object that has not been found, and that another deployment may yet make.
    pub is_waiting: bool,
}

impl Deployment {
    pub(super) fn new(title: String, written: &Node, job: Result<Job, String>) -> Self {
        let (namespace, cluster, variables, extra) = Default::default();
        Self {
            title,
            written: written.clone(),
            job,
            namespace,
            cluster,
            variables,
            extra,
            is_waiting: false,
        }
    }
}

/// As in `HelmRelease data/warehouse`.
pub(super) fn title(object: &Object) -> String {
    let namespace = object.namespace().map_or(String::new(), |namespace| format!("{namespace}/"));
    format!("{} {namespace}{}", object.kind(), object.name().unwrap_or_default())
}

/// The real path of the file that a node is in. For stdin, one in the working folder.
pub(super) fn file_of(node: &Node) -> PathBuf {
    let name = Path::new(node.span().map_or("-", |span| span.source.name()));
    name.canonicalize().or_else(|_| std::path::absolute(name)).unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Output {
    pub objects: Vec<Node>,
    /// What kustomize's generators made of other files, which are checked as they lie.
    pub generated: Vec<Node>,
    pub skipped: Vec<Skipped>,
    /// Every file that the job refers to.
    pub referenced: Vec<PathBuf>,
    /// Those for which the objects now stand.
    pub rendered: Vec<PathBuf>,
    /// Set if nothing was rendered.
    pub failure: Option<Failure>,
}

pub(super) struct Failure {
    pub why: String,
    /// Where the objects would have been. `None` for those that name no namespace.
    pub namespaces: Vec<Option<String>>,
}

impl Output {
    pub(super) fn failed(why: String) -> Self {
        Self { failure: Some(Failure { why, namespaces: vec![None] }), ..Self::default() }
    }
}

/// Says that something was not rendered. `written` is what asks for it.
pub(super) fn unrendered(
    what: &str,
    why: &str,
    written: &Node,
    namespace: Option<&str>,
) -> Skipped {
    let span = written
        .span()
        .map(|span| Span { bytes: span.bytes.start..span.bytes.start, ..span.clone() });
    let values = written
        .descendants()
        .flat_map(Node::entries)
        .filter(|(key, _)| key.key_text().starts_with("values"));
    let words: Vec<_> =
        values.flat_map(|(_, values)| values.descendants()).filter_map(Node::as_str).collect();
    Skipped {
        file: span.as_ref().map_or(what, |span| span.source.name()).to_owned(),
        span,
        reason: SkipReason::Unrendered { what: what.to_owned(), why: why.to_owned() },
        contents: Box::new(Contents {
            kinds: None,
            namespace: namespace.map(str::to_owned),
            text: words.join(" ").into(),
        }),
    }
}

/// The ConfigMaps, Secrets and sources that controllers look up.
#[derive(Clone, Copy)]
pub(super) struct Known<'a> {
    /// What has been rendered for the same cluster.
    pub deployed: &'a [Object],
    /// What lies in the files, and may be applied by hand.
    pub written: &'a [&'a Object],
}

impl<'a> Known<'a> {
    pub(super) fn is_looked_up(kind: &str) -> bool {
        kind.ends_with("Secret")
            || ["ConfigMap", "GitRepository", "HelmChart", "ArtifactGenerator"].contains(&kind)
    }

    pub(super) fn all(self) -> impl Iterator<Item = &'a Object> {
        self.deployed.iter().rev().chain(self.written.iter().copied())
    }

    pub(super) fn find(
        self,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<&'a Object> {
        self.all().find(|object| {
            (object.kind(), object.name()) == (kind, Some(name))
                && namespace.zip(object.namespace()).is_none_or(|(wanted, own)| wanted == own)
        })
    }
}
