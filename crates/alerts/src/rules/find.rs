//! Walks a document for rules: in a rule file, in a Kubernetes object, or anywhere in Helm values.

use std::collections::HashSet;

use tenantry_findings::{Finding, NotChecked, Place, Report, Severity};
use tenantry_manifests::{Node, Object, nearest};

use super::fields::{self, Flaw, Strictness};
use super::may_hold_rules;
use crate::catalogue::INVALID_FIELD;

/// A rule whose expression is yet to be parsed.
pub(super) struct Written {
    pub name: String,
    pub is_alert: bool,
    pub node: Node,
    pub labels: Vec<(String, String)>,
    /// Its group, if it is the first rule there.
    pub group: Option<Node>,
    /// What its group says it is written in, if that is not PromQL.
    pub language: Option<String>,
    pub is_vmrule: bool,
    pub shows_vmalert: bool,
}

pub(super) struct Finder<'a> {
    file: &'a str,
    report: &'a mut Report,
    strictness: Strictness,
    is_vmrule: bool,
    found: Vec<Written>,
}

impl<'a> Finder<'a> {
    pub(super) fn rules_in(document: &Node, file: &'a str, report: &'a mut Report) -> Vec<Written> {
        let mut finder = Self {
            file,
            report,
            strictness: Strictness::Embedded,
            is_vmrule: false,
            found: Vec::new(),
        };
        let objects = Object::all_in(document);
        for object in &objects {
            finder.object(object);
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
                finder.strictness = Strictness::File;
                finder.groups_of(document);
            } else {
                finder.search(document);
            }
        }
        finder.found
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
            return self.rule(node, None, false);
        }
        if node
            .get("rules")
            .is_some_and(|rules| rules.items().iter().any(|it| is_rule(it) || is_grafanas(it)))
        {
            return self.group(node);
        }
        if node.as_str().is_some_and(|text| text.contains('\n') && may_hold_rules(text)) {
            self.skip(node, "rules inside a string; extract them and pipe them in");
        }
        for child in node.items().iter().chain(node.entries().iter().map(|(_, value)| value)) {
            self.search(child);
        }
    }

    fn groups_of(&mut self, holder: &Node) {
        self.flaws("the rule file", None, fields::of_holder(holder, self.strictness));
        let mut names = HashSet::new();
        for (key, value) in holder.entries() {
            if nearest(key.as_str().unwrap_or_default(), ["groups"]).is_none() || !value.is_list() {
                self.search(value);
                continue;
            }
            for group in value.items() {
                if let Some(name) = group.get("name")
                    && !names.insert(name.as_str())
                    && !name.as_str().is_some_and(crate::promql::has_placeholder)
                {
                    let flaw = Flaw::error(name, "has the name of an earlier group".to_owned());
                    self.flaws(&fields::group_name(group), Some(group), vec![flaw]);
                }
                self.group(group);
            }
        }
    }

    fn group(&mut self, group: &Node) {
        let rules = field_like(group, "rules").map_or(&[][..], Node::items);
        if rules.iter().any(is_grafanas) {
            return self.skip(group, "Grafana's own alert rules");
        }
        self.flaws(
            &fields::group_name(group),
            Some(group),
            fields::of_group(group, self.strictness),
        );
        for (index, rule) in rules.iter().enumerate() {
            if self.strictness != Strictness::Embedded || is_rule(rule) {
                self.rule(rule, Some(group), index == 0);
            }
        }
    }

    fn rule(&mut self, node: &Node, group: Option<&Node>, is_first: bool) {
        let text_of =
            |field| field_like(node, field).and_then(Node::as_str).filter(|it| !it.is_empty());
        let name = text_of("alert").or_else(|| text_of("record")).unwrap_or("a rule");
        self.flaws(name, Some(node), fields::of_rule(node, self.strictness));
        if !node.is_mapping() {
            return;
        }
        let labels = group
            .into_iter()
            .chain([node])
            .filter_map(|it| it.get("labels"))
            .flat_map(Node::entries);
        let text = |node: &Node| node.as_str().unwrap_or_default().to_owned();
        let language = group.and_then(|group| group.get("type")?.as_str());
        self.found.push(Written {
            name: name.to_owned(),
            is_alert: text_of("alert").is_some() || text_of("record").is_none(),
            node: node.clone(),
            labels: labels.map(|(name, value)| (text(name), text(value))).collect(),
            group: group.filter(|_| is_first).cloned(),
            language: language.filter(|it| matches!(*it, "graphite" | "vlogs")).map(str::to_owned),
            is_vmrule: self.is_vmrule,
            shows_vmalert: fields::shows_vmalert(node, group),
        });
    }

    fn flaws(&mut self, subject: &str, scope: Option<&Node>, flaws: Vec<Flaw<'_>>) {
        for flaw in flaws {
            let severity = if flaw.is_fatal { Severity::Error } else { Severity::Warning };
            let message = format!("{subject} {}", flaw.predicate);
            let finding =
                Finding::new(&INVALID_FIELD, severity, self.first_line(flaw.at), subject, message);
            let scope = scope.unwrap_or(flaw.at).span().cloned();
            self.report.findings.push(Finding { scope, fix: flaw.fix, ..finding });
        }
    }

    fn skip(&mut self, node: &Node, reason: &str) {
        let place = self.first_line(node);
        self.report.coverage.skipped.push(NotChecked { place, reason: reason.to_owned() });
    }

    fn first_line(&self, node: &Node) -> Place {
        let Some(mut span) = node.span().cloned() else {
            return Place::Named(self.file.to_owned());
        };
        span.bytes.end = span.bytes.start + span.text().find('\n').unwrap_or(span.text().len());
        Place::Text(span)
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
