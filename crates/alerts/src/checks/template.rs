//! The Go templates in an alert's labels and annotations.

use std::ops::Range;

use tenantry_findings::{Engine, Finding, Severity};
use tenantry_manifests::{Node, has_helm_action, nearest};

use crate::analysis::Shape;
use crate::catalogue::{INVALID_TEMPLATE, MISSING_LABEL, VALUE_IN_LABEL};
use crate::rules::Rule;

/// What stands between `{{` and `}}`.
struct Action<'t> {
    text: &'t str,
    start: usize,
    is_closed: bool,
}

impl<'t> Action<'t> {
    fn all_in(template: &'t str) -> Vec<Self> {
        let mut actions = Vec::new();
        let mut done = 0;
        while let Some(open) = template[done..].find("{{") {
            let start = done + open + 2;
            let rest = &template[start..];
            let is_comment = rest.trim_start_matches(['-', ' ']).starts_with("/*");
            let end = if is_comment {
                rest.find("*/").and_then(|at| Some(at + rest[at..].find("}}")?))
            } else {
                outside_strings(rest).find(|&at| rest[at..].starts_with("}}"))
            };
            let text = &rest[..end.unwrap_or(rest.len())];
            done = start + text.len();
            if !is_comment {
                actions.push(Self { text, start, is_closed: end.is_some() });
            }
        }
        actions
    }

    fn keyword(&self) -> &str {
        let text = self.text.trim_start_matches('-').trim_start();
        &text[..word_length(text)]
    }

    /// Whether it only decides what is printed.
    fn is_control(&self) -> bool {
        matches!(self.keyword(), "if" | "else" | "with" | "range")
    }

    /// Each place, counted from the template's start, where one of `names` stands as a whole word.
    fn uses<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = Range<usize>> + 's {
        outside_strings(self.text).filter_map(move |at| {
            let name = names.iter().find(|name| self.text[at..].starts_with(**name))?;
            let is_whole = word_length(&self.text[at + name.len()..]) == 0
                && !self.text[..at].ends_with(|c: char| c.is_alphanumeric() || c == ')');
            is_whole.then(|| self.start + at..self.start + at + name.len())
        })
    }
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The offsets of the characters that are in no string.
fn outside_strings(text: &str) -> impl Iterator<Item = usize> {
    let (mut quote, mut is_escaped) = (None, false);
    text.char_indices().filter_map(move |(at, c)| {
        match quote {
            Some(_) if is_escaped => is_escaped = false,
            Some('"' | '\'') if c == '\\' => is_escaped = true,
            Some(open) if c == open => quote = None,
            None if "\"'`".contains(c) => quote = Some(c),
            None => return Some(at),
            Some(_) => {}
        }
        None
    })
}

/// The templates under a field that Prometheus will be the next to read.
fn templates<'r>(
    rule: &'r Rule,
    field: &str,
) -> impl Iterator<Item = (&'r Node, &'r Node, &'r str)> {
    let entries = rule.node.get(field).map_or(&[][..], Node::entries).iter();
    let all = entries.filter_map(|(key, value)| Some((key, value, value.as_str()?)));
    all.filter(|(.., text)| {
        text.contains("{{")
            && !has_helm_action(text)
            && !text.contains("$$")
            && !text.contains("{%")
    })
}

fn all_templates(rule: &Rule) -> impl Iterator<Item = (&Node, &Node, &str)> {
    templates(rule, "labels").chain(templates(rule, "annotations"))
}

pub(super) fn broken(rule: &Rule) -> Vec<Finding> {
    let findings = all_templates(rule).filter_map(|(_, node, text)| {
        let (at, why) = mistake(text)?;
        let predicate = format!("cannot be loaded: {why}");
        Some(rule.finding(&INVALID_TEMPLATE, Severity::Error, rule.place(node, at), &predicate))
    });
    findings.collect()
}

fn mistake(template: &str) -> Option<(Range<usize>, String)> {
    const VARIABLES: [&str; 4] = ["labels", "value", "externalLabels", "externalURL"];
    let mut open = Vec::new();
    for action in Action::all_in(template) {
        let whole = action.start - 2..action.start + action.text.len() + 2;
        if !action.is_closed {
            return Some((whole.start..action.start, "`{{` is never closed".to_owned()));
        }
        match action.keyword() {
            "if" | "with" | "range" | "define" | "block" => open.push(whole),
            "end" if open.pop().is_none() => {
                return Some((whole, "`end` closes nothing".to_owned()));
            }
            _ => {}
        }
        for at in outside_strings(action.text).filter(|&at| action.text[at..].starts_with('$')) {
            let rest = &action.text[at + 1..];
            let name = &rest[..word_length(rest)];
            if !VARIABLES.contains(&name)
                && !template.contains(":=")
                && let Some(meant) = nearest(name, VARIABLES)
            {
                let start = action.start + at;
                return Some((
                    start..start + 1 + name.len(),
                    format!("there is no `${name}`; did you mean `${meant}`?"),
                ));
            }
        }
    }
    open.pop().map(|at| (at, "this block has no `end`".to_owned()))
}

/// The labels that a template prints, less those that it takes care to test first.
fn printed_labels(template: &str) -> Vec<(&str, Range<usize>)> {
    let mut printed = Vec::new();
    let mut tested = Vec::new();
    // Within these blocks `.Labels` is another series'.
    let is_rebound = template.contains("query");
    let names: &[&str] = if is_rebound { &["$labels"] } else { &["$labels", ".Labels"] };
    for action in Action::all_in(template) {
        for at in action.uses(names) {
            let rest = &template[at.end..];
            let is_index = template[..at.start].trim_end_matches([' ', '$']).ends_with("index");
            let (name, length) = match (rest.strip_prefix('.'), rest.trim_start().strip_prefix('"'))
            {
                (Some(field), _) => (&field[..word_length(field)], 1 + word_length(field)),
                (_, Some(key)) if is_index => {
                    let name = key.split('"').next().unwrap_or_default();
                    (name, rest.len() - key.len() + name.len() + 1)
                }
                _ => continue,
            };
            if action.is_control() || action.uses(&["or", "default"]).next().is_some() {
                tested.push(name);
            } else if !name.is_empty() {
                printed.push((name, at.start..at.end + length));
            }
        }
    }
    printed.retain(|(name, _)| !tested.contains(name));
    printed
}

/// One finding for a rule, at the first label that it prints in vain.
pub(super) fn missing_labels(rule: &Rule, shape: &Shape<'_>) -> Option<Finding> {
    // vmalert, unlike Prometheus, lets an annotation see the rule's own labels.
    let is_added = |name: &str| {
        rule.engine == Engine::VictoriaMetrics
            && (matches!(name, "alertname" | "alertgroup")
                || rule.labels.iter().any(|(own, text)| own == name && !text.contains("{{")))
    };
    let is_missing = |name: &str| {
        !shape.is_empty()
            && !is_added(name)
            && shape.branches.iter().all(|it| !it.labels.may_have(name))
    };
    let mut missing = all_templates(rule)
        .flat_map(|(_, node, text)| printed_labels(text).into_iter().map(move |it| (node, it)))
        .filter(|(_, (name, _))| is_missing(name));
    let (node, (first, at)) = missing.next()?;

    let list = |mut names: Vec<&str>| {
        names.sort_unstable();
        names.dedup();
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    let wanted = list(missing.map(|(_, (name, _))| name).chain([first]).collect());
    let kept = list(shape.branches.iter().flat_map(|branch| branch.labels.names()).collect());
    let result = match kept.as_str() {
        _ if shape.branches.iter().any(|branch| branch.labels.is_open()) => {
            "its expression drops that".to_owned()
        }
        "" => "its result has no labels".to_owned(),
        _ => format!("its result has only {kept}"),
    };
    let predicate = format!("prints nothing for {wanted}: {result}");
    Some(rule.finding(&MISSING_LABEL, Severity::Warning, rule.place(node, at), &predicate))
}

pub(super) fn value_in_labels(rule: &Rule, shape: &Shape<'_>) -> Vec<Finding> {
    if shape.branches.iter().all(|branch| branch.values.constant().is_some()) {
        return Vec::new();
    }
    let findings = templates(rule, "labels").filter_map(|(key, node, text)| {
        let names: &[&str] = if text.contains("query") { &["$value"] } else { &["$value", ".Value"] };
        let actions = Action::all_in(text);
        let at = actions.iter().filter(|it| !it.is_control()).find_map(|it| it.uses(names).next())?;
        let effect = if rule.pending > 0.0 { "may never fire" } else { "resolves and fires anew all the time" };
        let label = key.as_str().unwrap_or_default();
        let predicate = format!("{effect}: with the value in the label `{label}`, each new value starts a new alert; move it to an annotation");
        Some(rule.finding(&VALUE_IN_LABEL, Severity::Warning, rule.place(node, at), &predicate))
    });
    findings.collect()
}
