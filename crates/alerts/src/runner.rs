//! Runs every check on every rule, completes the fixes, and adds the proofs.

use std::collections::HashSet;

use rayon::prelude::*;
use tenantry_findings::{Finding, Report, Severity};

use crate::analysis::Context;
use crate::checks::{self, Run};
use crate::index::Index;
use crate::promql;
use crate::proof::{Claim, Prover};
use crate::rules::{Rule, RuleFiles};
use crate::settings::Settings;
use crate::subject::Subject;
use crate::verdict::Verdict;

const DEFAULT_LOOKBACK: f64 = 300.0;
/// A batch shares what it learns of recording rules. Its size is fixed, so that the number of
/// threads cannot change a result.
const RULES_IN_BATCH: usize = 64;
/// One rule may have the same fault in several places.
const MAX_FIX_ROUNDS: usize = 8;

pub(crate) fn run(files: &RuleFiles, settings: Settings, report: &mut Report) {
    for (_, run) in checks::ALL {
        if let Run::Files(run) = run {
            report.findings.extend(run(files));
        }
    }
    let index = Index::new(files.rules.iter());
    let new_context =
        || Context::new(&index.recordings, settings.lookback.unwrap_or(DEFAULT_LOOKBACK));
    let checked = files.rules.par_chunks(RULES_IN_BATCH).flat_map_iter(|batch| {
        let context = new_context();
        batch.iter().map(|rule| check_rule(rule, &context, &index)).collect::<Vec<_>>()
    });
    let (context, mut prover) = (new_context(), Prover::default());
    for (rule, (mut findings, claim)) in files.rules.iter().zip(checked.collect::<Vec<_>>()) {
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
    context: &Context<'a>,
    index: &Index<'a>,
) -> (Vec<Finding>, Option<Claim<'a>>) {
    let (mut findings, mut claim) = (Vec::new(), None);
    if let Some(expr) = &rule.expr {
        let subject = Subject::new(rule, expr, context, index);
        findings = check_expression(&subject);
        for finding in &mut findings {
            finding.fix = finding.fix.take().and_then(|fix| complete_fix(&subject, finding, fix));
        }
        let is_error = findings.first().is_some_and(|finding| finding.severity == Severity::Error);
        claim = subject.verdict.filter(|_| is_error).map(|(verdict, _)| match verdict {
            Verdict::Never(empty) => {
                Claim::Never { at: empty.at, silence: empty.intended_silence() }
            }
            Verdict::Always(_) => Claim::Always,
        });
    }
    for (_, run) in checks::ALL {
        if let Run::Rule(run) = run {
            findings.extend(run(rule));
        }
    }
    (findings, claim)
}

/// The errors come first.
fn check_expression(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for (_, run) in checks::ALL {
        if let Run::Expression(run) = run {
            findings.extend(run(subject));
        }
    }
    findings.retain(|finding| {
        seen.insert((finding.check.name, finding.place.span().map(|span| span.bytes.clone())))
    });
    findings.sort_by_key(|finding| finding.severity != Severity::Error);
    findings
}

/// Checks a fix like any rule, and applies the further fixes that it calls for. `None` if it would
/// still always or never fire.
fn complete_fix(original: &Subject<'_, '_>, finding: &Finding, mut fix: String) -> Option<String> {
    for _ in 0..MAX_FIX_ROUNDS {
        let expr = promql::parse(&fix).ok()?;
        let context = original.context.for_temporary();
        let subject = Subject::new(original.rule, &expr, &context, original.index);
        let is_broken = subject.verdict.is_some();
        let left = check_expression(&subject).into_iter();
        match left
            .filter(|other| is_broken || other.check == finding.check)
            .find_map(|other| other.fix)
        {
            Some(better) => fix = better,
            None => return (!is_broken).then_some(fix),
        }
    }
    None
}
