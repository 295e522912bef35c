//! Tells a template that is yet to be rendered from a file that is broken.
//!
//! `{{` alone does not: alert annotations are Go templates too, and belong in a rendered file.

use std::ops::Range;
use std::path::Path;

/// Whether text holds a `{{ ... }}` that only Helm can evaluate.
pub fn has_helm_action(text: &str) -> bool {
    const HELM_WORDS: &[&str] =
        &[".Values", ".Release.", ".Chart.", ".Capabilities.", ".Files.", "include \"", "toYaml"];
    // Each word has one of these pairs. Few annotations do, and this is asked of every one.
    let is_likely = |pair: &[u8]| matches!(pair, [b'.', b'A'..=b'Z'] | b" \"" | b"oY");
    text.as_bytes().windows(2).any(is_likely)
        && actions(text).any(|action| HELM_WORDS.iter().any(|word| action.contains(word)))
}

/// The document that holds a byte.
pub(crate) fn document_at(text: &str, offset: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    let start = text[..offset].rfind("\n---").unwrap_or(0);
    start..text[offset..].find("\n---").map_or(text.len(), |length| offset + length)
}

/// Whether templating explains why `text` does not parse at `offset`.
pub(crate) fn explains_failure(text: &str, offset: usize) -> bool {
    const ALERT_WORDS: &[&str] = &["$labels", "$value", "$external", ".Labels", ".Value"];
    let offset = text.floor_char_boundary(offset);
    let Range { start, end } = document_at(text, offset);
    let document = &text[start..end];
    // The parser may notice only on the line after the one that is at fault.
    let line_end = text[offset..].find('\n').map_or(text.len(), |length| offset + length);
    let mut near = text[start..line_end].lines().rev().take(2);
    let is_templated = |line: &str| {
        let unquoted = line.split(['"', '\'']).next().unwrap_or(line);
        (unquoted.contains("{{") && !ALERT_WORDS.iter().any(|word| line.contains(word)))
            || unquoted.contains("${")
    };
    has_helm_action(document)
        || document
            .lines()
            .map(str::trim_start)
            .any(|line| line.starts_with("{%") || line.starts_with("<%"))
        || near.any(is_templated)
}

/// Whether a file is a template by its name, or by standing in a chart's `templates` folder.
pub(crate) fn is_template_path(path: &Path, text: &str) -> bool {
    let is_chart_templates = |folder: &Path| {
        folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file()
    };
    has_extension(path, EXTENSIONS)
        || (path.ancestors().any(is_chart_templates) && text.contains("{{"))
}

/// Of templates, and of the languages in which rule files are generated.
pub(crate) const EXTENSIONS: &[&str] = &[
    "cue",
    "dhall",
    "ejs",
    "epp",
    "erb",
    "gotmpl",
    "hcl",
    "in",
    "j2",
    "jinja",
    "jinja2",
    "jsonnet",
    "libsonnet",
    "mustache",
    "nix",
    "nomad",
    "pkl",
    "pp",
    "sls",
    "template",
    "tf",
    "tftpl",
    "tfvars",
    "tmpl",
    "tofu",
    "tpl",
];

/// Programs and other text, which seldom hold manifests. They matter only if [`writes_alerts`].
pub(crate) fn is_script(path: &Path) -> bool {
    has_extension(
        path,
        &["bash", "bicep", "conf", "js", "py", "rb", "sh", "star", "toml", "ts", "txt"],
    )
}

pub(crate) fn writes_alerts(text: &str) -> bool {
    let has_key = |key: &str| {
        let mut after = text.split(key).skip(1);
        after.any(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with([':', '=']))
    };
    // A minified program has every word.
    has_key("alert") && has_key("expr") && text.lines().all(|line| line.len() < 10_000)
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|other| own.eq_ignore_ascii_case(other)))
}

fn actions(text: &str) -> impl Iterator<Item = &str> {
    text.split("{{").skip(1).map(|rest| rest.split_once("}}").map_or(rest, |(action, _)| action))
}
