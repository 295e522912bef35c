//! From the analysis of each rule to findings.

mod always;
mod blind;
mod counters;
mod edit;
mod joins;
mod never;
mod parts;
mod template;
mod verdict;

use std::collections::HashSet;

use rayon::prelude::*;
use tenantry_findings::{Check, Engine, Finding, Report, Severity};

use crate::Settings;
use crate::analysis::{Analysis, Assumption, Assumptions, Context, Recording, Recordings, World};
use crate::promql::{Expr, duration};
use crate::proof::{Claim, Prover};
use crate::rules::Rule;

const DEFAULT_LOOKBACK: f64 = 300.0;
/// A batch shares what it learns of recording rules. Its size is fixed, so that the number of
/// threads cannot change a result.
const RULES_IN_BATCH: usize = 64;

pub(crate) fn run(rules: &[Rule], settings: Settings, report: &mut Report) {
    let mut recordings = Recordings::new();
    for rule in rules.iter().filter(|rule| !rule.is_alert) {
        let recording = Recording { expr: rule.expr.as_ref(), labels: &rule.labels };
        recordings.entry(&rule.name).or_default().push(recording);
    }
    let new_context = || Context::new(&recordings, settings.lookback.unwrap_or(DEFAULT_LOOKBACK));
    let watchers = blind::Watchers::new(rules, &recordings);
    let counters = counters::rated_metrics(rules);

    let checked = rules.par_chunks(RULES_IN_BATCH).flat_map_iter(|batch| {
        let context = new_context();
        let check = |rule| check_rule(rule, rules, &context, &watchers, &counters);
        batch.iter().map(check).collect::<Vec<_>>()
    });
    let (context, mut prover) = (new_context(), Prover::default());
    for (rule, (mut findings, claim)) in rules.iter().zip(checked.collect::<Vec<_>>()) {
        if let Some((claim, finding)) = claim.zip(findings.first_mut())
            && settings.wants_proofs
        {
            finding.proof = prover.prove(&context, rule, finding, &claim);
        }
        report.findings.append(&mut findings);
    }
}

/// A rule's findings. If the first is an error that a proof could show, also what it claims.
fn check_rule<'a>(
    rule: &'a Rule,
    rules: &'a [Rule],
    context: &Context<'a>,
    watchers: &blind::Watchers<'a>,
    counters: &HashSet<&str>,
) -> (Vec<Finding>, Option<Claim<'a>>) {
    let broken = if rule.is_alert { template::broken(rule) } else { Vec::new() };
    let Some(expr) = &rule.expr else { return (broken, None) };
    let subject = Subject { rule, expr, context, rules };
    let analysis = subject.analyse(Assumptions::ALL);
    let verdict = verdict::find(&subject, &analysis.shape);
    let error = verdict.as_ref().filter(|(_, finding)| finding.severity == Severity::Error);
    let claim = error.map(|(verdict, _)| verdict.claim());
    let is_judged = verdict.is_some();

    let mut findings = Vec::from_iter(verdict.map(|(_, finding)| finding));
    // One cause is enough for a rule that does not work at all.
    if claim.is_none() {
        findings.extend(parts::find(&subject, &analysis.notes, is_judged));
    }
    if rule.is_alert && !is_judged {
        findings.extend(counters::raw_counter(&subject, &analysis.shape, counters));
        findings.extend(watchers.vanishing_metric(&subject, &analysis.shape));
        findings.extend(blind::partial_absent(&subject));
    }
    if rule.is_alert {
        findings.extend(template::missing_labels(rule, &analysis.shape));
        findings.extend(template::value_in_labels(rule, &analysis.shape));
    }
    let mut seen = HashSet::new();
    findings
        .retain(|it| seen.insert((it.check.name, it.place.span().map(|span| span.bytes.clone()))));
    findings.extend(broken);
    (findings, claim)
}

/// The rule being checked.
struct Subject<'a, 'c> {
    rule: &'a Rule,
    expr: &'a Expr,
    context: &'c Context<'a>,
    rules: &'a [Rule],
}

impl<'a> Subject<'a, '_> {
    /// A finding at a node, which may lie in a recording rule that this rule reads.
    fn finding(
        &self,
        check: &'static Check,
        severity: Severity,
        at: &Expr,
        predicate: &str,
    ) -> Finding {
        let finding =
            |span| self.rule.finding(check, severity, self.rule.place_in_expr(span), predicate);
        if at.is_in_rule_of(self.expr) {
            return finding(at.span());
        }
        let owner = self
            .rules
            .iter()
            .find(|rule| rule.expr.as_ref().is_some_and(|it| it.is_in_rule_of(at)));
        let reads = |name: &dyn Fn(&str) -> bool| {
            self.expr.nodes().find(|node| node.selector().is_some_and(|it| name(it.name())))
        };
        let reader = reads(&|name| owner.is_some_and(|owner| owner.name == name))
            .or_else(|| reads(&|name| self.context.recordings.contains_key(name)));
        let cause = owner.and_then(|owner| owner.place_in_expr(at.span()).span().cloned());
        let related = cause.map(|span| (span, "in this recording rule"));
        Finding { related, ..finding(reader.unwrap_or(self.expr).span()) }
    }

    /// Withdraws assumptions for as long as something found under all of them still holds.
    fn least_assumed<T>(
        &self,
        mut found: T,
        holds: impl Fn(Assumptions) -> Option<T>,
    ) -> (T, Assumptions) {
        let mut assumed = Assumptions::ALL;
        for assumption in Assumption::ALL {
            let is_fact =
                assumption.is_certain_on_prometheus() && self.rule.engine == Engine::Prometheus;
            if !is_fact && let Some(still) = holds(assumed.without(assumption)) {
                (found, assumed) = (still, assumed.without(assumption));
            }
        }
        (found, assumed)
    }

    /// Says what a finding assumes, and makes it a warning if that may well be untrue.
    fn qualified(&self, mut finding: Finding, assumed: Assumptions) -> Finding {
        let is_vmalert = self.rule.engine == Engine::VictoriaMetrics;
        for assumption in assumed.iter() {
            let differs = is_vmalert && assumption.fails_on_victoriametrics();
            if assumption.is_guess() || differs {
                finding.severity = finding.severity.min(Severity::Warning);
            }
            let lookback = duration::display(self.context.lookback);
            let text = match assumption {
                _ if assumption.is_certain_on_prometheus() && !is_vmalert => continue,
                Assumption::Numbers => "no sample is NaN or infinite",
                Assumption::UpIsBoolean => "`up` is 0 or 1",
                Assumption::NamedLabels => "the series have the labels that `by` and `on` name",
                Assumption::NoExternalLabels => "no external label is added to recorded series",
                Assumption::StrictNan => "NaN is a value, not a missing sample",
                Assumption::StrictPairing => "a series without labels is not taken for a scalar",
                Assumption::TargetLabels => "scraped series carry `job` and `instance`",
                Assumption::Recorded => "recorded series come only from the rules in this input",
                Assumption::Counters => "counters are never negative",
                Assumption::Lookback => &format!("the look-back is {lookback}"),
                Assumption::ClassicBuckets => "`_bucket` series are a classic histogram's",
            };
            let caveat = if differs { ", which may not hold on VictoriaMetrics" } else { "" };
            finding.assumptions.push(format!("{text}{caveat}"));
        }
        finding
    }

    fn analyse(&self, assumed: Assumptions) -> Analysis<'a> {
        self.context.analyse(self.expr, assumed, World::Any).of_rule(self.rule.is_alert)
    }
}

/// Some of an expression in backticks, short enough for a sentence.
fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= LONGEST {
        return format!("`{text}`");
    }
    let (head, tail) =
        (text.floor_char_boundary(LONGEST - 25), text.ceil_char_boundary(text.len() - 20));
    format!("`{}...{}`", &text[..head], &text[tail..])
}
