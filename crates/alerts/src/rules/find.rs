//! Walks a document for rules: in a rule file, in a Kubernetes object, or anywhere in Helm values.

use tenantry_findings::Place;
use tenantry_manifests::{Node, Object, Skipped, nearest};

use super::fields;

/// How a JSON patch names a place among a PrometheusRule's rules.
const PATCH_PATH: &str = "/spec/groups";
/// kubectl's copy of the object that this annotation is on.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_STRING_DEPTH: usize = 3;

/// What reads the fields next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strictness {
    /// The engine itself.
    File,
    /// An API server. Of a repeated key the last is kept.
    Object,
    /// A template, which may have fields of its own.
    Embedded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    /// The top of a rule file, or an object's `spec`.
    File,
    Group,
    Rule,
}

/// A mapping whose fields can be checked.
pub(crate) struct Section {
    pub level: Level,
    /// What a message calls it.
    pub name: String,
    pub file: String,
    pub node: Node,
    pub strictness: Strictness,
}

/// A rule whose expression is yet to be parsed.
pub(super) struct RawRule {
    pub name: String,
    pub is_alert: bool,
    pub node: Node,
    pub labels: Vec<(String, String)>,
    pub group: Option<Node>,
    pub index_in_group: usize,
    /// What its group says it is written in, if that is not PromQL.
    pub language: Option<String>,
    pub is_vmrule: bool,
    pub shows_vmalert: bool,
}

/// What one document holds.
#[derive(Default)]
pub(super) struct Found {
    pub rules: Vec<RawRule>,
    pub sections: Vec<Section>,
    /// Embedded documents that could not be parsed.
    pub unread: Vec<Skipped>,
    /// What may be a rule and cannot be checked, and why.
    pub skipped: Vec<(Place, String)>,
}

pub(super) struct Finder<'a> {
    file: &'a str,
    string_depth: usize,
    strictness: Strictness,
    is_vmrule: bool,
    found: Found,
}

impl<'a> Finder<'a> {
    pub(super) fn rules_in(document: &Node, file: &'a str) -> Found {
        let (strictness, found) = (Strictness::Embedded, Found::default());
        let mut finder = Self { file, string_depth: 0, strictness, is_vmrule: false, found };
        finder.document(document);
        finder.found
    }

    fn document(&mut self, document: &Node) {
        self.strictness = Strictness::Embedded;
        let objects = Object::all_in(document);
        for object in &objects {
            self.object(object);
        }
        if objects.is_empty() {
            // Mimir and Cortex add `namespace` to a rule file.
            let is_own = |key: &Node| {
                nearest(key.as_str().unwrap_or_default(), ["groups", "namespace"]).is_some()
            };
            if document.is_mapping()
                && document.entries().iter().all(|(key, _)| is_own(key))
                && holds_rule(document)
            {
                self.strictness = Strictness::File;
                self.groups_of(document);
            } else {
                self.search(document);
            }
        }
    }

    fn object(&mut self, object: &Object) {
        self.is_vmrule = object.kind() == "VMRule";
        self.strictness = Strictness::Embedded;
        match (object.kind(), object.node().get("spec")) {
            ("CustomResourceDefinition", _) => {}
            ("PrometheusRule" | "VMRule", Some(spec)) if spec.is_mapping() => {
                self.strictness = Strictness::Object;
                self.groups_of(spec);
            }
            _ => self.search(object.node()),
        }
    }

    /// Looks for rules where nothing says that there are any.
    fn search(&mut self, node: &Node) {
        if is_rule(node) {
            return self.rule(node, None, 0);
        }
        if node.get("rules").is_some_and(|rules| {
            rules.items().iter().any(|rule| is_rule(rule) || is_grafanas(rule))
        }) {
            return self.group(node);
        }
        let is_named = ["alert", "record"].iter().any(|field| node.get(field).is_some());
        if is_named && node.get("expr").is_some() {
            return self
                .skip(node, "a rule whose name or expression is not text, as in a template");
        }
        match node.as_str() {
            Some(text) if text.starts_with(PATCH_PATH) => {
                self.skip(node, "a patch that changes rules; check the rendered result");
            }
            Some(text)
                if (text.contains('\n') || text.starts_with('{')) && may_hold_rules(text) =>
            {
                self.string(node, text);
            }
            _ => {}
        }
        let values = node.entries().iter().filter(|(key, _)| key.as_str() != Some(LAST_APPLIED));
        for child in node.items().iter().chain(values.map(|(_, value)| value)) {
            self.search(child);
        }
    }

    /// A rule file in a ConfigMap, or in a chart's values.
    fn string(&mut self, node: &Node, text: &str) {
        if self.string_depth == MAX_STRING_DEPTH {
            return self.skip(
                node,
                &format!("rules in strings that are nested beyond the limit of {MAX_STRING_DEPTH}"),
            );
        }
        let before = (self.found.rules.len(), self.found.skipped.len());
        let outer = (self.strictness, self.is_vmrule);
        self.string_depth += 1;
        for document in node.embedded_documents() {
            match document {
                Ok(document) => self.document(&document),
                // Any other text may be a script or a manual that only quotes a rule.
                Err(unread) if text.trim_start().starts_with("groups:") => {
                    self.skip(node, &unread.reason.to_string());
                    self.found.unread.push(unread);
                }
                Err(_) => {}
            }
        }
        self.string_depth -= 1;
        (self.strictness, self.is_vmrule) = outer;
        if before == (self.found.rules.len(), self.found.skipped.len()) {
            self.skip(node, "a string that seems to hold rules, but not as YAML");
        }
    }

    fn groups_of(&mut self, holder: &Node) {
        self.section(Level::File, "the rule file", holder);
        for (key, value) in holder.entries() {
            if nearest(key.as_str().unwrap_or_default(), ["groups"]).is_none() || !value.is_list() {
                self.search(value);
                continue;
            }
            for group in value.items() {
                self.group(group);
            }
        }
    }

    fn group(&mut self, group: &Node) {
        let rules = field_like(group, "rules").map_or(&[][..], Node::items);
        if rules.iter().any(is_grafanas) {
            return self.skip(group, "Grafana's own alert rules");
        }
        let name = group.get("name").and_then(Node::as_str).map(|name| format!("group {name}"));
        self.section(Level::Group, name.as_deref().unwrap_or("a group"), group);
        for (index, rule) in rules.iter().enumerate() {
            if self.strictness != Strictness::Embedded || is_rule(rule) {
                self.rule(rule, Some(group), index);
            }
        }
    }

    fn rule(&mut self, node: &Node, group: Option<&Node>, index_in_group: usize) {
        let text_of =
            |field| field_like(node, field).and_then(Node::as_str).filter(|text| !text.is_empty());
        let name = text_of("alert").or_else(|| text_of("record")).unwrap_or("a rule");
        self.section(Level::Rule, name, node);
        if !node.is_mapping() {
            return;
        }
        let labels = group
            .into_iter()
            .chain([node])
            .filter_map(|holder| holder.get("labels"))
            .flat_map(Node::entries);
        let text = |node: &Node| node.as_str().unwrap_or_default().to_owned();
        let language = group.and_then(|group| group.get("type")?.as_str());
        self.found.rules.push(RawRule {
            name: name.to_owned(),
            is_alert: text_of("alert").is_some() || text_of("record").is_none(),
            node: node.clone(),
            labels: labels.map(|(name, value)| (text(name), text(value))).collect(),
            group: group.cloned(),
            index_in_group,
            language: language
                .filter(|name| matches!(*name, "graphite" | "vlogs"))
                .map(str::to_owned),
            is_vmrule: self.is_vmrule,
            shows_vmalert: fields::shows_vmalert(node, group),
        });
    }

    fn section(&mut self, level: Level, name: &str, node: &Node) {
        let (name, file, node) = (name.to_owned(), self.file.to_owned(), node.clone());
        self.found.sections.push(Section { level, name, file, node, strictness: self.strictness });
    }

    fn skip(&mut self, node: &Node, reason: &str) {
        self.found.skipped.push((first_line(node, self.file), reason.to_owned()));
    }
}

/// A field's value, even under a misspelt key, so that one typo hides nothing else.
fn field_like<'n>(node: &'n Node, field: &str) -> Option<&'n Node> {
    let is_like = |key: &Node| nearest(key.as_str().unwrap_or_default(), [field]).is_some();
    node.get(field).or_else(|| Some(&node.entries().iter().find(|(key, _)| is_like(key))?.1))
}

fn is_rule(node: &Node) -> bool {
    let has = |field| node.get(field).is_some_and(|value| value.as_str().is_some());
    has("expr") && (has("alert") || has("record"))
}

fn is_grafanas(node: &Node) -> bool {
    node.get("data").is_some() && node.get("title").is_some()
}

/// Other programs have `groups` with `rules` too.
fn holds_rule(document: &Node) -> bool {
    let groups = field_like(document, "groups").map_or(&[][..], Node::items);
    let mut rules =
        groups.iter().filter_map(|group| field_like(group, "rules")).flat_map(Node::items);
    rules.any(|rule| ["alert", "record", "expr"].iter().any(|field| rule.get(field).is_some()))
}

/// Whether a file is worth parsing. Most of a repository is not.
pub fn may_hold_rules(text: &str) -> bool {
    let has_key = |key: &str| {
        text.match_indices(key).any(|(start, _)| {
            let after = text[start + key.len()..].trim_start_matches(['"', '\'', ' ', '\\']);
            after.starts_with([':', '='])
                && !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_')
        })
    };
    let is_of_kind = |kind| {
        text.lines()
            .any(|line| line.strip_prefix("kind:").is_some_and(|named| named.trim() == kind))
    };
    let names_rule = has_key("alert") || has_key("record");
    (has_key("expr") && (names_rule || has_key("groups")))
        || (names_rule && has_key("groups") && has_key("rules"))
        || is_of_kind("PrometheusRule")
        || is_of_kind("VMRule")
        || text.contains(PATCH_PATH)
}

/// The first line of a node, which is enough to underline.
pub(crate) fn first_line(node: &Node, file: &str) -> Place {
    let Some(mut span) = node.span().cloned() else { return Place::Named(file.to_owned()) };
    span.bytes.end = span.bytes.start + span.text().find('\n').unwrap_or(span.text().len());
    Place::Text(span)
}
