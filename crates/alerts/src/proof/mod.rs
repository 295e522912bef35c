//! Tests with which `promtool test rules` shows a fault on Prometheus' own engine.
//!
//! A proof runs the faulty rule and a control on the same series. The control is the corrected rule
//! where there is one. Input is found by trying values until the analysis, given exactly those
//! series, is certain of what both rules do. No such input, no proof.

mod files;
mod input;
mod timing;

use std::collections::HashMap;

use tenantry_findings::{Finding, Proof};

use crate::analysis::{Assumptions, Context, Data, Note, Recording, Sample, Series, Shape};
use crate::promql::{self, Expr};
use crate::rules::Rule;
use input::Inputs;
use timing::Timing;

const ATTEMPTS: usize = 300;
/// Every fix is tried in every run, and few that work take more.
const ATTEMPTS_FOR_FIX: usize = 60;
const MAX_RECORDINGS: usize = 32;

pub(crate) enum Claim<'a> {
    Always,
    /// `silence` is given for a rule that was meant to fire after so many seconds without a sample.
    Never {
        at: &'a Expr,
        silence: Option<f64>,
    },
}

/// One test: some series, and what the rules do on them.
struct TestCase {
    series: Vec<Series>,
    /// The series end after their first few samples.
    falls_silent: bool,
    timing: Timing,
    controls: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Prover {
    /// The names that are taken, in lower case for file systems that ignore it, each with the
    /// number of its latest copy.
    file_names: HashMap<String, usize>,
}

impl Prover {
    pub(crate) fn prove<'a>(
        &mut self,
        context: &Context<'a, '_>,
        rule: &'a Rule,
        finding: &Finding,
        claim: &Claim<'_>,
    ) -> Option<Proof> {
        let faulty = rule.expr.as_ref()?;
        let mut recordings = Vec::new();
        add_recordings(context, faulty, &mut Vec::new(), &mut recordings)?;
        let search = Search {
            context,
            faulty,
            pending: rule.pending,
            recordings: &recordings,
            should_fire: matches!(claim, Claim::Always),
        };
        let test_case = match claim {
            Claim::Never { silence: Some(seconds), .. } => search.silence(*seconds),
            _ => controls(faulty, finding.fix.as_deref(), claim)
                .into_iter()
                .find_map(|controls| search.test_case(controls)),
        }?;
        let stem = self.file_stem(&rule.name);
        Some(files::proof(&stem, rule, finding, &recordings, &test_case, search.should_fire))
    }

    fn file_stem(&mut self, alert: &str) -> String {
        let words = alert
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("-");
        stem.truncate(80);
        let stem = if stem.is_empty() { "alert".to_owned() } else { stem };
        let mut name = stem.clone();
        while self.file_names.contains_key(&name.to_lowercase()) {
            let copies = self.file_names.entry(stem.to_lowercase()).or_insert(1);
            *copies += 1;
            name = format!("{stem}-{copies}");
        }
        self.file_names.insert(name.to_lowercase(), 1);
        name
    }
}

/// Whether some series make a fix fire, and others leave it quiet. A recording rule only has to
/// return something.
pub(crate) fn fires_and_rests<'a>(
    context: &Context<'a, '_>,
    fix: &'a Expr,
    rule: &Rule,
) -> Option<bool> {
    let mut recordings = Vec::new();
    add_recordings(context, fix, &mut Vec::new(), &mut recordings)?;
    let exprs: Vec<_> =
        std::iter::once(fix).chain(recordings.iter().filter_map(|(_, rule)| rule.expr)).collect();
    let mut inputs = Inputs::new(&exprs, context.recordings)?;
    let (mut has_fired, mut has_rested) = (false, !rule.is_alert);
    let may_need_absence = exprs.iter().flat_map(|expr| expr.nodes()).any(Expr::reacts_to_absence);
    let mut timings = Timing::choices(&exprs, rule.pending, 0.0);
    for timing in timings.next().into_iter().chain(timings.last()) {
        let sample = |series| Sample { series, start: timing.start, end: timing.end };
        // Firing for want of series counts, as `absent` does that. Resting for want of them does not.
        has_fired |= fires(context, fix, &sample(Vec::new())) == Some(true);
        for mut series in inputs.by_ref().take(ATTEMPTS_FOR_FIX) {
            let outcome = fires(context, fix, &sample(series.clone()));
            has_fired |= outcome == Some(true);
            has_rested |= outcome == Some(false);
            // One of several metrics may be the one that is meant to go missing.
            if !has_fired && may_need_absence && series.pop().is_some() {
                has_fired = fires(context, fix, &sample(series)) == Some(true);
            }
            if has_fired && has_rested {
                return Some(true);
            }
        }
        inputs.restart();
    }
    Some(false)
}

/// Sets of rules that behave where the faulty one does not, the most telling first.
fn controls(faulty: &Expr, fix: Option<&str>, claim: &Claim<'_>) -> Vec<Vec<String>> {
    let mut sets = Vec::from_iter(fix.map(|fix| vec![fix.to_owned()]));
    match claim {
        Claim::Always => {
            let whole = if faulty.is_scalar { "vector" } else { "" };
            sets.extend(
                ["> 0", "> 1e9", "< 0"]
                    .map(|test| vec![format!("{whole}({}) {test}", faulty.text())]),
            );
        }
        Claim::Never { at, .. } => {
            // That the operands return something shows that the input reaches the fault.
            let operands = at.binary().into_iter().flat_map(|binary| [&binary.left, &binary.right]);
            let operands: Vec<_> = operands
                .filter(|operand| !operand.is_scalar)
                .map(|operand| operand.text().to_owned())
                .collect();
            let metric = at.selectors().next().map(|selector| selector.name().to_owned());
            sets.extend([
                operands.clone(),
                operands.into_iter().take(1).collect(),
                Vec::from_iter(metric),
            ]);
        }
    }
    sets.retain(|set| !set.is_empty());
    sets.dedup();
    sets
}

type Recorded<'a> = (&'a str, &'a Recording<'a>);

/// The recording rules that an expression reads, each after those that it reads itself.
fn add_recordings<'a>(
    context: &Context<'a, '_>,
    expr: &'a Expr,
    entered: &mut Vec<&'a str>,
    ordered: &mut Vec<Recorded<'a>>,
) -> Option<()> {
    for name in expr.selectors().map(promql::Selector::name) {
        let Some(rules) = context.recordings.get(name).filter(|_| !entered.contains(&name)) else {
            continue;
        };
        entered.push(name);
        for rule in rules {
            add_recordings(
                context,
                rule.expr.filter(|_| entered.len() <= MAX_RECORDINGS)?,
                entered,
                ordered,
            )?;
            ordered.push((name, rule));
        }
    }
    Some(())
}

struct Search<'a, 's> {
    context: &'s Context<'a, 's>,
    faulty: &'a Expr,
    pending: f64,
    recordings: &'s [Recorded<'a>],
    /// Of the faulty rule. The controls do the opposite.
    should_fire: bool,
}

impl Search<'_, '_> {
    fn test_case(&self, controls: Vec<String>) -> Option<TestCase> {
        let parsed: Vec<_> =
            controls.iter().map(|text| promql::parse(text).ok()).collect::<Option<_>>()?;
        let exprs: Vec<_> = self.exprs().chain(&parsed).collect();
        let mut inputs = Inputs::new(&exprs, self.context.recordings)?;
        let context = self.context.for_temporary();
        for timing in Timing::choices(&exprs, self.pending, 0.0) {
            for series in inputs.by_ref().take(ATTEMPTS) {
                let sample = Sample { series, start: timing.start, end: timing.end };
                if parsed
                    .iter()
                    .all(|control| fires(&context, control, &sample) == Some(!self.should_fire))
                    && fires(&context, self.faulty, &sample) == Some(self.should_fire)
                {
                    return Some(TestCase {
                        series: sample.series,
                        falls_silent: false,
                        timing,
                        controls,
                    });
                }
            }
            inputs.restart();
        }
        None
    }

    /// The series stop, and `absent` notices what the faulty rule does not.
    fn silence(&self, seconds: f64) -> Option<TestCase> {
        let exprs: Vec<_> = self.exprs().collect();
        let timing = Timing::choices(&exprs, self.pending, 2.0 * seconds + 1200.0).next()?;
        let Sample { series, .. } = Inputs::new(&exprs, self.context.recordings)?
            .take(ATTEMPTS)
            .map(|series| Sample { series, start: timing.start, end: timing.end })
            .find(|sample| result(self.context, self.faulty, sample).is_some())?;
        let controls = vec![format!("absent({})", series.first()?.name)];
        Some(TestCase { series, falls_silent: true, timing, controls })
    }

    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        std::iter::once(self.faulty).chain(self.recordings.iter().filter_map(|(_, rule)| rule.expr))
    }
}

/// What an expression returns on a sample, unless that sample is unfit for a proof.
fn result<'a>(context: &Context<'a, '_>, expr: &'a Expr, sample: &Sample) -> Option<Shape<'a>> {
    let analysis = context.analyse(expr, Assumptions::ALL, Data::Sample(sample));
    let is_fit = !analysis.notes.iter().any(|note| matches!(note, Note::Unprovable));
    is_fit.then_some(analysis.shape)
}

/// Whether an expression returns something throughout the sample, or nothing at all, if either is certain.
fn fires<'a>(context: &Context<'a, '_>, expr: &'a Expr, sample: &Sample) -> Option<bool> {
    let shape = result(context, expr, sample)?;
    // `for` needs one and the same series all along.
    let is_steady = shape.branches.iter().any(|branch| branch.is_always_present);
    (is_steady || shape.is_empty()).then_some(is_steady)
}
