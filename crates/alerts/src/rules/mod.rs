//! Finds the rules in the input and parses their expressions.

pub(crate) mod fields;
mod find;

use rayon::prelude::*;
use tenantry_findings::{Check, Engine, Finding, Place, PrometheusVersion, Report, Severity};
use tenantry_manifests::{Input, Node, Skipped, has_helm_action};

use crate::promql::{self, Expr, ParseError};
use crate::settings::Settings;
pub use find::may_hold_rules;
use find::{Finder, RawRule};
pub(crate) use find::{Level, Section, Strictness, first_line};

const IGNORE_ANNOTATION: &str = "tenantry_ignore";
/// Compiled, so many repeated characters take about 15 MiB.
const MAX_REPEATED_IN_DOCUMENT: u64 = 100_000;

/// Everything about rules that the input holds.
pub(crate) struct RuleFiles {
    pub rules: Vec<Rule>,
    pub sections: Vec<Section>,
    /// Files and documents that could not be parsed.
    pub unread: Vec<Skipped>,
}

pub(crate) struct Rule {
    pub name: String,
    pub is_alert: bool,
    pub file: String,
    pub node: Node,
    pub engine: Engine,
    pub prometheus_version: PrometheusVersion,
    pub prometheus_minor_version: Option<u32>,
    /// `None` if it could not be read.
    pub expr: Option<Expr>,
    pub parse_error: Option<ParseError>,
    pub group: Option<Node>,
    pub index_in_group: usize,
    /// `for`, in seconds.
    pub pending: f64,
    /// `keep_firing_for`, in seconds.
    pub keep_firing: f64,
    /// Its group's, in seconds.
    pub interval: Option<f64>,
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
        Finding::new(check, severity, place, &self.name, message).in_scope(self.node.span())
    }

    pub(crate) fn is_on(&self, version: PrometheusVersion) -> bool {
        self.engine == Engine::Prometheus && self.prometheus_version == version
    }

    /// Whether only VictoriaMetrics can read the expression, and is the one to.
    pub(crate) fn is_metricsql(&self) -> bool {
        self.engine == Engine::VictoriaMetrics
            && matches!(self.parse_error, Some(ParseError::MetricsQl(_) | ParseError::NotPromQl(_)))
    }

    /// Whether an annotation silences a check. Unlike a comment, it reaches a cluster and a server.
    pub(crate) fn ignores(&self, check: &Check) -> bool {
        let names = self.node.at(&["annotations", IGNORE_ANNOTATION]).and_then(Node::as_str);
        names.is_some_and(|names| names.split(',').any(|name| name.trim() == check.name))
    }

    pub(crate) fn group_name(&self) -> Option<&str> {
        self.group.as_ref()?.get("name")?.as_str()
    }

    pub(crate) fn expr_text(&self) -> &str {
        self.node.get("expr").and_then(Node::as_str).unwrap_or_default()
    }

    /// Why the expression is left alone, if it did not parse here but may suit its engine.
    pub(crate) fn why_not_checked(&self) -> Option<String> {
        let is_vmalert = self.engine == Engine::VictoriaMetrics;
        match self.parse_error.as_ref()? {
            ParseError::NotChecked(why) => Some(why.clone()),
            ParseError::MetricsQl(error) if is_vmalert => Some(error.why.clone()),
            ParseError::NotPromQl(error) if is_vmalert => {
                Some(format!("perhaps MetricsQL ({})", error.why))
            }
            _ => None,
        }
    }

    /// The key, node and text of each template under these fields of an alert, unless another tool
    /// is yet to render it.
    pub(crate) fn templates(&self, fields: &[&str]) -> impl Iterator<Item = (&Node, &Node, &str)> {
        let mappings =
            fields.iter().filter(|_| self.is_alert).filter_map(|field| self.node.get(field));
        let all = mappings
            .flat_map(Node::entries)
            .filter_map(|(key, value)| Some((key, value, value.as_str()?)));
        all.filter(|(.., text)| {
            text.contains("{{")
                && !has_helm_action(text)
                && !text.contains("$$")
                && !text.contains("{%")
        })
    }
}

/// Reads the rules, and reports the files that could not be read.
pub(crate) fn read(input: &Input, settings: &Settings, report: &mut Report) -> RuleFiles {
    for skipped in &input.skipped {
        let place =
            skipped.span.clone().map_or_else(|| Place::Named(skipped.file.clone()), Place::Text);
        report.skip(place, skipped.reason.to_string());
    }
    let documents = input.files.par_iter().with_max_len(1).flat_map(|file| {
        file.documents.par_iter().map(|document| {
            let mut found = Finder::rules_in(document, file.source.name());
            (parse_document(file.source.name(), std::mem::take(&mut found.rules), settings), found)
        })
    });
    let (rules, found): (Vec<_>, Vec<_>) = documents.unzip();
    let mut files = RuleFiles {
        rules: Vec::with_capacity(rules.iter().map(Vec::len).sum()),
        sections: Vec::new(),
        unread: input.skipped.clone(),
    };
    for (rules, found) in rules.into_iter().zip(found) {
        files.rules.extend(rules);
        files.sections.extend(found.sections);
        files.unread.extend(found.unread);
        for (place, reason) in found.skipped {
            report.skip(place, reason);
        }
    }
    files
}

fn parse_document(file: &str, found: Vec<RawRule>, settings: &Settings) -> Vec<Rule> {
    let mut repeated = 0;
    let is_within_limit = found.iter().map(|raw| {
        let text = raw.node.get("expr").and_then(Node::as_str).unwrap_or_default();
        let size = promql::repeated_size(text).min(promql::MAX_PATTERN_SIZE);
        repeated += size;
        size == 0 || repeated <= MAX_REPEATED_IN_DOCUMENT
    });
    let is_within_limit: Vec<_> = is_within_limit.collect();
    let parsed: Vec<_> = found
        .par_iter()
        .zip(is_within_limit)
        .map(|(raw, is_within_limit)| parse(raw, is_within_limit))
        .collect();
    // vmalert reads plain rule files too, and its operator converts a PrometheusRule.
    let shows_vmalert = found.iter().any(|raw| raw.shows_vmalert)
        || parsed.iter().flatten().any(|result| matches!(result, Err(ParseError::MetricsQl(_))));
    let guessed = if shows_vmalert { Engine::VictoriaMetrics } else { Engine::Prometheus };
    let rules = found.into_iter().zip(parsed).map(|(raw, parsed)| {
        let (expr, parse_error) = match parsed.transpose() {
            Ok(expr) => (expr, None),
            Err(error) => (None, Some(error)),
        };
        let seconds =
            |node: &Node, field| node.get(field)?.as_str().and_then(promql::duration::seconds);
        let (pending, keep_firing) =
            (seconds(&raw.node, "for"), seconds(&raw.node, "keep_firing_for"));
        let interval = raw.group.as_ref().and_then(|group| seconds(group, "interval"));
        Rule {
            name: raw.name,
            is_alert: raw.is_alert,
            file: file.to_owned(),
            node: raw.node,
            engine: if raw.is_vmrule {
                Engine::VictoriaMetrics
            } else {
                settings.engine.unwrap_or(guessed)
            },
            expr,
            parse_error,
            group: raw.group,
            index_in_group: raw.index_in_group,
            pending: pending.unwrap_or_default(),
            keep_firing: keep_firing.unwrap_or_default(),
            interval: interval.filter(|interval| *interval > 0.0),
            prometheus_version: settings.prometheus_version.unwrap_or_default(),
            prometheus_minor_version: settings.prometheus_minor_version,
            labels: raw.labels,
        }
    });
    rules.collect()
}

fn parse(raw: &RawRule, is_within_limit: bool) -> Option<Result<Expr, ParseError>> {
    let text = raw.node.get("expr")?.as_str()?;
    Some(match &raw.language {
        Some(language) => Err(ParseError::NotChecked(format!("its group is of type {language}"))),
        None if is_within_limit => promql::parse(text),
        None => Err(ParseError::NotChecked(format!(
            "its document's regular expressions repeat beyond the limit of {MAX_REPEATED_IN_DOCUMENT} characters"
        ))),
    })
}
