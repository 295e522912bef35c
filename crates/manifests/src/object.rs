//! Kubernetes objects among the documents.

use std::sync::Arc;

use crate::node::Node;
use crate::source::Location;

/// A mapping with a `kind`. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Object {
    api_version: Arc<str>,
    kind: Arc<str>,
    node: Node,
}

impl Object {
    /// The objects in a document: itself, or the items of an array or of a `List` kind.
    pub fn all_in(document: &Node) -> Vec<Self> {
        let mut objects = Vec::new();
        collect(document, "", "", &mut objects);
        objects
    }

    /// An object from an API server, which leaves the type out of the items of a list.
    pub fn from_json(api_version: &str, kind: &str, json: &serde_json::Value) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), node: Node::from_json(json) }
    }

    /// Empty if the object states none.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    pub fn name(&self) -> Option<&str> {
        self.node.at(&["metadata", "name"])?.as_str()
    }

    /// `None` is unknown, not `default`: a deployment tool often supplies the namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.node.at(&["metadata", "namespace"])?.as_str().filter(|name| !name.is_empty())
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn location(&self) -> Option<Location> {
        self.node.location()
    }
}

fn collect(node: &Node, list_version: &str, list_kind: &str, objects: &mut Vec<Object>) {
    for item in node.items() {
        collect(item, list_version, list_kind, objects);
    }
    let api_version = node.get("apiVersion").and_then(Node::as_str).unwrap_or(list_version);
    let kind = node.get("kind").and_then(Node::as_str).unwrap_or(list_kind);
    if let Some((item_kind, (_, items))) = kind.strip_suffix("List").zip(node.entry("items")) {
        collect(items, api_version, item_kind, objects);
    } else if node.is_mapping() && !kind.is_empty() {
        let (api_version, kind) = (api_version.into(), kind.into());
        objects.push(Object { api_version, kind, node: node.clone() });
    }
}
