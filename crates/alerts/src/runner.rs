//! Runs every check on every rule, verifies the fixes, and adds the proofs.

use std::collections::BTreeSet;

use rayon::prelude::*;
use tenantry_findings::{Finding, Replay, Report, Severity};

use crate::analysis::Context;
use crate::checks::{self, Run};
use crate::evaluated::{Evaluated, evaluate, loaded_copy};
use crate::fixes;
use crate::index::Index;
use crate::proof::{Claim, Prover};
use crate::rules::{Rule, RuleFiles};
use crate::server::{Facts, LoadedRule, Question, Replayed, Server};
use crate::settings::Settings;
use crate::subject::{ASSUMES_SERVER_LABELS, Subject};
use crate::verdict::Verdict;

const DEFAULT_LOOKBACK: f64 = 300.0;
/// A batch shares what it learns of recording rules. Its size is fixed, so that the number of
/// threads cannot change a result.
const RULES_IN_BATCH: usize = 32;
/// An answer may raise further questions, and so may a fix.
const MAX_ROUNDS: usize = 24;

/// A server's facts, and the way to get more of them.
pub trait Source: Send {
    fn facts(&self) -> &Facts;

    /// Adds an answer, or the reason why there is none, for each question.
    fn fetch(&mut self, questions: BTreeSet<Question>);
}

#[derive(Default)]
struct Checked<'a> {
    findings: Vec<Finding>,
    /// What the first finding claims, if it is an error that a proof could show.
    claim: Option<Claim<'a>>,
    replay: Option<Replay>,
    skip_reason: Option<String>,
    /// While there are any, the rest is provisional.
    open_questions: Vec<Question>,
}

struct Runner<'a> {
    index: &'a Index<'a>,
    settings: &'a Settings,
}

pub(crate) fn run(
    files: &RuleFiles,
    settings: &Settings,
    source: Option<&mut dyn Source>,
    report: &mut Report,
) {
    let check_files = || {
        for (_, run) in checks::ALL {
            if let Run::Files(run) = run {
                report.findings.extend(run(files));
            }
        }
    };
    let (index, ()) = rayon::join(|| Index::new(files.rules.iter()), check_files);
    let runner = Runner { index: &index, settings };
    report.coverage.has_server |= source.is_some();
    let results = match source {
        Some(source) => runner.check_on_server(&files.rules, source),
        None => runner.check_text(&files.rules),
    };

    let mut checked_rules = 0;
    report.coverage.unrecorded.extend(index.unrecorded().map(str::to_owned));
    let (context, mut prover) = (runner.context(None), Prover::default());
    for (rule, mut checked) in files.rules.iter().zip(results) {
        if let Some((claim, finding)) = checked.claim.zip(checked.findings.first_mut())
            && settings.wants_proofs
        {
            finding.proof = prover.prove(&context, rule, finding, &claim);
        }
        let ignored = checked.findings.extract_if(.., |finding| rule.ignores(finding.check));
        report.coverage.silenced += ignored.count();
        report.findings.append(&mut checked.findings);
        report.replays.extend(checked.replay);
        if let Some(why) = rule.why_not_checked().or(checked.skip_reason) {
            report.skip_rule(rule.place_in_expr(0..0), &rule.name, &why);
        } else {
            checked_rules += 1;
            if !report.coverage.files.contains(&rule.file) {
                report.coverage.files.insert(rule.file.clone());
            }
        }
    }
    report.count_checked("rules", checked_rules);
}

impl<'a> Runner<'a> {
    fn context<'s>(&self, server: Option<&'s Server<'s>>) -> Context<'a, 's> {
        Context::new(
            &self.index.recordings,
            self.settings.lookback.unwrap_or(DEFAULT_LOOKBACK),
            server,
        )
    }

    fn check_text(&self, rules: &'a [Rule]) -> Vec<Checked<'a>> {
        let batches = rules.par_chunks(RULES_IN_BATCH).with_max_len(1).flat_map_iter(|batch| {
            let context = self.context(None);
            batch.iter().map(|rule| self.check_rule(rule, &context)).collect::<Vec<_>>()
        });
        batches.collect()
    }

    fn check_on_server(&self, rules: &'a [Rule], source: &mut dyn Source) -> Vec<Checked<'a>> {
        let mut results: Vec<_> = rules.iter().map(|_| Checked::default()).collect();
        // The last pass takes every rule, so that the result is that of the facts as a whole, and a
        // snapshot of them gives it again.
        let mut takes_all = true;
        for _ in 0..MAX_ROUNDS {
            let facts = source.facts();
            let due = rules
                .par_iter()
                .zip(&mut results)
                .filter(|(_, checked)| takes_all || !checked.open_questions.is_empty());
            due.for_each(|(rule, checked)| *checked = self.check_with(rule, facts));
            let questions: BTreeSet<_> =
                results.iter().flat_map(|checked| &checked.open_questions).cloned().collect();
            if questions.is_empty() && takes_all {
                break;
            }
            takes_all = questions.is_empty();
            source.fetch(questions);
        }
        for checked in results.iter_mut().filter(|checked| !checked.open_questions.is_empty()) {
            checked.skip_reason = Some(format!(
                "the server was asked {MAX_ROUNDS} times, which is the limit, and questions remain"
            ));
        }
        results
    }

    fn check_with(&self, rule: &'a Rule, facts: &Facts) -> Checked<'a> {
        let (server, loaded) = (Server::new(facts), loaded_copy(facts, rule));
        let is_foreign =
            loaded.is_none() && (!facts.loaded_groups.is_empty() || facts.rules_error.is_some());
        if is_foreign && self.settings.asks_only_about_loaded {
            let mut checked = self.check_rule(rule, &self.context(None));
            self.add_server_findings(rule, &server, None, None, &mut checked);
            checked.skip_reason = Some(
                facts
                    .rules_error
                    .clone()
                    .unwrap_or_else(|| "the server has not loaded it".to_owned()),
            );
            return checked;
        }
        let mut checked = self.check_rule(rule, &self.context(Some(&server)));
        // The analysis starts from the current series. A finding must hold of the past ones too.
        let rests_on_labels = |finding: &Finding| {
            finding.assumptions.iter().any(|text| text == ASSUMES_SERVER_LABELS)
        };
        if checked.findings.iter().any(rests_on_labels) {
            let read = rule.expr.iter().flat_map(|expr| self.index.scraped_selectors(expr));
            let unanswered = read
                .filter_map(|node| node.selector()?.name.as_ref())
                .filter(|metric| server.past_series(metric).is_none());
            if unanswered.count() > 0 {
                server.trusts_labels.set(false);
                checked = self.check_rule(rule, &self.context(Some(&server)));
            }
        }

        // Of a recording rule that it runs, the server says itself whether that fails.
        let replay = (rule.is_alert || !loaded.is_some_and(|loaded| loaded.is_evaluated))
            .then(|| evaluate(&server, rule, rule.expr.as_ref(), &self.index.recordings))
            .flatten();
        let replayed = replay
            .as_ref()
            .map(|(_, replayed)| *replayed)
            .filter(|replayed| replayed.firing.of_seconds > 0);
        checked.replay = replayed.map(|replayed| Replay {
            place: rule.place_in_expr(0..0),
            subject: rule.name.clone(),
            firing: replayed.firing.clone(),
            change: None,
        });
        self.add_server_findings(rule, &server, replay, loaded, &mut checked);
        (checked.open_questions, checked.skip_reason) = server.finish();
        checked
    }

    fn add_server_findings(
        &self,
        rule: &Rule,
        server: &Server<'_>,
        replay: Option<(String, &Replayed)>,
        loaded: Option<&LoadedRule>,
        checked: &mut Checked<'a>,
    ) {
        let evaluated = Evaluated {
            rule,
            server,
            replay,
            loaded,
            deployment: self.settings.deployment,
            findings: &checked.findings,
        };
        let runs = checks::ALL
            .iter()
            .filter_map(|(_, run)| if let Run::Server(run) = run { Some(run) } else { None });
        let more: Vec<_> = runs.flat_map(|run| run(&evaluated)).collect();
        checked.findings.extend(more);
    }

    fn check_rule(&self, rule: &'a Rule, context: &Context<'a, '_>) -> Checked<'a> {
        let (mut findings, mut claim) = (Vec::new(), None);
        if let Some(expr) = &rule.expr {
            let subject = Subject::new(rule, expr, context, self.index);
            findings = checks::of_expression(&subject);
            // What only the server's data shows, no test series can.
            let is_provable = findings.first().is_some_and(|finding| {
                finding.severity == Severity::Error && finding.query.is_none()
            });
            claim = subject.verdict.filter(|_| is_provable).map(|(verdict, _)| match verdict {
                Verdict::Never(empty) => {
                    Claim::Never { at: empty.at, silence: empty.intended_silence() }
                }
                Verdict::Always(_) => Claim::Always,
            });
        }
        let of_expression = findings.len();
        for (_, run) in checks::ALL {
            match run {
                Run::Rule(run) => findings.extend(run(rule)),
                Run::Convention(run) => findings.extend(run(rule, &self.settings.conventions)),
                Run::Files(_) | Run::Expression(_) | Run::Server(_) => {}
            }
        }
        for (position, finding) in findings.iter_mut().enumerate() {
            if position < of_expression || finding.check.name == "invalid-expression" {
                finding.fix = fixes::verified(rule, finding, context, self.index);
                finding.recordings = rule
                    .expr
                    .iter()
                    .flat_map(|expr| self.index.recordings_read_by(expr))
                    .map(str::to_owned)
                    .collect();
            }
        }
        Checked { findings, claim, ..Checked::default() }
    }
}
