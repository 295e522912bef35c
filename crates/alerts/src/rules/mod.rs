//! Finds the rules in the input, and reports what keeps one from being loaded or checked.

mod fields;
mod find;

use rayon::prelude::*;
use tenantry_findings::{Check, Engine, Finding, NotChecked, Place, Report, Severity};
use tenantry_manifests::{Input, Node, SkipReason, Skipped};

use crate::catalogue::{INVALID_EXPRESSION, INVALID_YAML};
use crate::promql::{self, Expr, Mistake, Refusal};
use find::{Finder, Written};

pub(crate) struct Rule {
    pub name: String,
    pub is_alert: bool,
    pub file: String,
    pub node: Node,
    pub engine: Engine,
    /// `None` if it could not be read.
    pub expr: Option<Expr>,
    /// `for`, in seconds.
    pub pending: f64,
    /// Its group's, then its own.
    pub labels: Vec<(String, String)>,
}

impl Rule {
    pub(crate) fn place(&self, node: &Node, part: std::ops::Range<usize>) -> Place {
        node.span_of(part).map_or_else(|| Place::Named(self.file.clone()), Place::Text)
    }

    pub(crate) fn place_in_expr(&self, part: std::ops::Range<usize>) -> Place {
        self.place(self.node.get("expr").unwrap_or(&self.node), part)
    }

    /// `predicate` follows the rule's name.
    pub(crate) fn finding(
        &self,
        check: &'static Check,
        severity: Severity,
        place: Place,
        predicate: &str,
    ) -> Finding {
        let message = format!("{} {predicate}", self.name);
        let finding = Finding::new(check, severity, place, &self.name, message);
        Finding { scope: self.node.span().cloned(), ..finding }
    }
}

/// Whether a file is worth parsing. Most of a repository is not.
pub fn may_hold_rules(text: &str) -> bool {
    let has_key = |key: &str| {
        text.match_indices(key).any(|(start, _)| {
            let after = text[start + key.len()..].trim_start_matches(['"', '\'', ' ', '\\']);
            after.starts_with(':')
                && !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_')
        })
    };
    let is_of_kind = |kind| {
        text.lines().any(|line| line.strip_prefix("kind:").is_some_and(|it| it.trim() == kind))
    };
    let names_rule = has_key("alert") || has_key("record");
    (has_key("expr") && (names_rule || has_key("groups")))
        || (names_rule && has_key("groups") && has_key("rules"))
        || is_of_kind("PrometheusRule")
        || is_of_kind("VMRule")
}

pub(crate) fn read(input: &Input, engine: Option<Engine>, report: &mut Report) -> Vec<Rule> {
    for skipped in &input.skipped {
        account_for(skipped, report);
    }
    // Scripts read this count even when it is 0.
    report.coverage.checked.entry("rules").or_default();
    let mut documents = Vec::new();
    for file in &input.files {
        let name = file.source.name();
        documents
            .extend(file.documents.iter().map(|it| (name, Finder::rules_in(it, name, report))));
    }
    let parsed: Vec<Vec<_>> =
        documents.par_iter().map(|(_, found)| found.par_iter().map(parse).collect()).collect();

    let mut rules = Vec::new();
    for ((file, found), parsed) in documents.into_iter().zip(parsed) {
        // vmalert reads plain rule files too, and its operator converts a PrometheusRule.
        let shows_vmalert = found.iter().any(|written| written.shows_vmalert)
            || parsed.iter().flatten().any(|it| matches!(it, Err(Refusal::MetricsQl(_))));
        let guessed = if shows_vmalert { Engine::VictoriaMetrics } else { Engine::Prometheus };
        for (written, parsed) in found.into_iter().zip(parsed) {
            let engine =
                if written.is_vmrule { Engine::VictoriaMetrics } else { engine.unwrap_or(guessed) };
            rules.push(finish(written, parsed, engine, file, report));
        }
    }
    rules
}

fn account_for(skipped: &Skipped, report: &mut Report) {
    let place =
        skipped.span.clone().map_or_else(|| Place::Named(skipped.file.clone()), Place::Text);
    let holds_rules = skipped.span.as_ref().is_some_and(|span| may_hold_rules(span.source.text()));
    match &skipped.reason {
        SkipReason::Invalid(why) if holds_rules => {
            let message = format!("the rules in this document cannot be loaded: {why}");
            let finding =
                Finding::new(&INVALID_YAML, Severity::Error, place.clone(), &skipped.file, message);
            report.findings.push(finding);
        }
        _ => {}
    }
    report.coverage.skipped.push(NotChecked { place, reason: skipped.reason.to_string() });
}

fn parse(written: &Written) -> Option<Result<Expr, Refusal>> {
    let text = written.node.get("expr")?.as_str()?;
    Some(match &written.language {
        Some(language) => Err(Refusal::NotChecked(format!("its group is of type {language}"))),
        None => promql::parse(text),
    })
}

fn finish(
    written: Written,
    parsed: Option<Result<Expr, Refusal>>,
    engine: Engine,
    file: &str,
    report: &mut Report,
) -> Rule {
    let Written { name, is_alert, node, labels, .. } = written;
    let pending = node.get("for").and_then(Node::as_str).and_then(promql::duration::seconds);
    let (file, pending) = (file.to_owned(), pending.unwrap_or_default());
    let mut rule = Rule { name, is_alert, file, node, engine, expr: None, pending, labels };
    report.findings.extend(fields::bad_durations(&rule, written.group.as_ref()));

    let is_lenient = engine == Engine::VictoriaMetrics;
    let not_checked = match parsed {
        Some(Err(Refusal::NotChecked(why))) => Some(why),
        Some(Err(Refusal::MetricsQl(mistake))) if is_lenient => Some(mistake.why),
        Some(Err(Refusal::NotPromQl(mistake))) if is_lenient => {
            Some(format!("perhaps MetricsQL ({})", mistake.why))
        }
        Some(Err(Refusal::Broken(mistake) | Refusal::MetricsQl(mistake))) => {
            report.findings.push(invalid(&rule, &mistake));
            None
        }
        Some(Err(Refusal::NotPromQl(mistake))) => {
            let mut finding = invalid(&rule, &mistake);
            if mistake.instead.is_none() && !mistake.why.contains("cannot follow") {
                finding.assumptions.push(
                    "Prometheus evaluates it; if vmalert does, pass `--engine victoriametrics`"
                        .to_owned(),
                );
            }
            report.findings.push(finding);
            None
        }
        Some(Ok(expr)) => {
            rule.expr = Some(expr);
            None
        }
        // The missing expression has been reported.
        None => None,
    };
    if let Some(why) = not_checked {
        let reason = format!("{}: {why}", rule.name);
        report.coverage.skipped.push(NotChecked { place: rule.place_in_expr(0..0), reason });
    } else {
        *report.coverage.checked.entry("rules").or_default() += 1;
        report.coverage.files.insert(rule.file.clone());
    }
    rule
}

fn invalid(rule: &Rule, mistake: &Mistake) -> Finding {
    let place = rule.place_in_expr(mistake.at.clone());
    let predicate = format!("does not parse: {}", mistake.why);
    let text = rule.node.get("expr").and_then(Node::as_str).unwrap_or_default();
    let fix = mistake.instead.as_ref().map(|instead| {
        [&text[..mistake.at.start], instead, &text[mistake.at.end..]].concat().trim().to_owned()
    });
    let fix = fix.filter(|fix| promql::parse(fix).is_ok());
    Finding { fix, ..rule.finding(&INVALID_EXPRESSION, Severity::Error, place, &predicate) }
}
