//! The rule being checked, with its analysis, and the ways to make a finding about it.

use std::mem::discriminant;

use tenantry_findings::{Check, Engine, Finding, Severity};

use crate::analysis::{Analysis, Assumption, Assumptions, Context, Data, Empty, Note, Shape};
use crate::edit::Edits;
use crate::index::Index;
use crate::promql::{Expr, duration};
use crate::rules::Rule;
use crate::verdict::{Always, Verdict, is_dead_mans_switch};

/// More would only repeat the point, and each costs several analyses.
const MAX_NOTES: usize = 8;

pub(crate) struct Subject<'a, 'c> {
    pub rule: &'a Rule,
    /// The rule's expression, or a fix for it that is being tried.
    pub expr: &'a Expr,
    pub context: &'c Context<'a>,
    pub index: &'c Index<'a>,
    /// What the expression can return.
    pub shape: Shape<'a>,
    /// The verdict and the notes come with the fewest assumptions under which they hold.
    pub verdict: Option<(Verdict<'a>, Assumptions)>,
    notes: Vec<(Note<'a>, Assumptions)>,
}

/// A check's account of a verdict.
pub(crate) struct Explanation {
    pub why: String,
    pub fix: Option<Edits>,
}

impl<'a, 'c> Subject<'a, 'c> {
    pub(crate) fn new(
        rule: &'a Rule,
        expr: &'a Expr,
        context: &'c Context<'a>,
        index: &'c Index<'a>,
    ) -> Self {
        let mut subject = Self {
            rule,
            expr,
            context,
            index,
            shape: Shape::default(),
            verdict: None,
            notes: Vec::new(),
        };
        let Analysis { shape, notes } = subject.analyse(Assumptions::ALL);
        subject.verdict = subject.verdict_on(&shape);
        subject.notes = subject.worth_reporting(notes);
        Self { shape, ..subject }
    }

    /// An alert that can both fire and stay quiet. One that cannot needs no further findings.
    pub(crate) fn is_working_alert(&self) -> bool {
        self.rule.is_alert && self.verdict.is_none()
    }

    /// A finding at a node, which may lie in a recording rule that this rule reads.
    pub(crate) fn finding(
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
        let owner = self.index.recording_with(at);
        let reads = |is_wanted: &dyn Fn(&str) -> bool| {
            self.expr
                .nodes()
                .find(|node| node.selector().is_some_and(|selector| is_wanted(selector.name())))
        };
        let reader = reads(&|name| owner.is_some_and(|owner| owner.name == name))
            .or_else(|| reads(&|name| self.context.recordings.contains_key(name)));
        let cause = owner.map(|owner| owner.place_in_expr(at.span()));
        finding(reader.unwrap_or(self.expr).span())
            .related_to(cause.as_ref().and_then(|place| place.span()), "in this recording rule")
    }

    /// The expression after some edits. A fault in a recording rule is not fixed from here.
    pub(crate) fn edited(&self, fault: &Expr, edits: Option<Edits>) -> Option<String> {
        edits.filter(|_| fault.is_in_rule_of(self.expr))?.applied_to(self.expr)
    }

    /// The finding that the alert always fires, if `explain` accounts for it.
    pub(crate) fn always_fires(
        &self,
        check: &'static Check,
        explain: impl Fn(&Always<'a>) -> Option<Explanation>,
    ) -> Vec<Finding> {
        let Some((Verdict::Always(always), assumed)) = &self.verdict else { return Vec::new() };
        let Some(Explanation { why, fix }) = explain(always) else { return Vec::new() };
        let mut finding =
            self.finding(check, always.severity, always.at, &format!("always fires: {why}"));
        if !always.is_certain {
            finding = finding.assuming("its series also exist while all is well");
        }
        vec![self.qualified(finding, *assumed).with_fix(self.edited(always.at, fix))]
    }

    /// Findings that the expression, or an operand of `or`, returns nothing, where `explain`
    /// accounts for it.
    pub(crate) fn empty_results(
        &self,
        check: &'static Check,
        explain: impl Fn(&Expr, &Empty<'_>, Assumptions) -> Option<Explanation>,
    ) -> Vec<Finding> {
        let finding = |empty: &Empty<'_>, assumed, severity, effect: &str| {
            let Explanation { why, fix } = explain(self.expr, empty, assumed)?;
            let finding = self.finding(check, severity, empty.at, &format!("{effect}: {why}"));
            Some(finding.with_fix(self.edited(empty.at, fix)))
        };
        let Some((Verdict::Never(empty), assumed)) = &self.verdict else {
            return self.for_each_note(|note, assumed| {
                let Note::EmptyOperand(empty) = note else { return None };
                finding(empty, assumed, Severity::Warning, "has a part that returns nothing")
            });
        };
        let whole = if self.rule.is_alert {
            finding(empty, *assumed, Severity::Error, "can never fire")
        } else {
            finding(empty, *assumed, Severity::Warning, "records nothing")
        };
        Vec::from_iter(whole.map(|finding| self.qualified(finding, *assumed)))
    }

    /// The findings that `report` makes of the analysis' notes, each with its assumptions stated.
    pub(crate) fn for_each_note(
        &self,
        report: impl Fn(&Note<'a>, Assumptions) -> Option<Finding>,
    ) -> Vec<Finding> {
        let notes = self.notes.iter();
        notes
            .filter_map(|(note, assumed)| Some(self.qualified(report(note, *assumed)?, *assumed)))
            .collect()
    }

    fn verdict_on(&self, shape: &Shape<'a>) -> Option<(Verdict<'a>, Assumptions)> {
        let first = Verdict::of(self.expr, shape)?;
        if matches!(first, Verdict::Always(_))
            && (!self.rule.is_alert || is_dead_mans_switch(&self.rule.name, self.expr))
        {
            return None;
        }
        let (least, assumed) = self.least_assumed(|analysis| {
            Verdict::of(self.expr, &analysis.shape).filter(|still| still.is_like(&first))
        });
        Some((least.unwrap_or(first), assumed))
    }

    fn worth_reporting(&self, mut notes: Vec<Note<'a>>) -> Vec<(Note<'a>, Assumptions)> {
        if let Some((verdict, assumed)) = &self.verdict {
            // The verdict accounts for the parts too. One error is enough for a rule.
            let is_sure = match verdict {
                Verdict::Never(_) => self.rule.is_alert,
                Verdict::Always(always) => always.severity == Severity::Error,
            };
            let is_error =
                is_sure && !assumed.iter().any(|assumption| self.is_doubtful(assumption));
            notes.retain(|note| !is_error && matches!(note, Note::RawBuckets(_)));
        }
        // A rule's fallbacks fail for one reason, and one fix covers them all.
        let mut has_fallback = false;
        notes.retain(|note| {
            !matches!(note, Note::UnmatchedFallback { .. })
                || !std::mem::replace(&mut has_fallback, true)
        });
        let notes = notes.into_iter().take(MAX_NOTES).filter_map(|note| {
            // What is wrong inside a recording rule is reported there.
            let at = note
                .place()
                .filter(|at| at.is_in_rule_of(self.expr) || matches!(note, Note::RawBuckets(_)))?;
            let is_same = |other: &Note<'a>| {
                discriminant(other) == discriminant(&note)
                    && other.place().is_some_and(|place| std::ptr::eq(place, at))
            };
            let (least, assumed) =
                self.least_assumed(|analysis| analysis.notes.into_iter().find(is_same));
            Some((least.unwrap_or(note), assumed))
        });
        notes.collect()
    }

    /// Withdraws one assumption after another, for as long as `find` still finds something.
    fn least_assumed<T>(
        &self,
        find: impl Fn(Analysis<'a>) -> Option<T>,
    ) -> (Option<T>, Assumptions) {
        let (mut found, mut assumed) = (None, Assumptions::ALL);
        for assumption in Assumption::ALL {
            let is_fact =
                assumption.is_certain_on_prometheus() && self.rule.engine == Engine::Prometheus;
            if !is_fact && let Some(still) = find(self.analyse(assumed.without(assumption))) {
                (found, assumed) = (Some(still), assumed.without(assumption));
            }
        }
        (found, assumed)
    }

    fn is_doubtful(&self, assumption: Assumption) -> bool {
        assumption.is_guess()
            || (self.rule.engine == Engine::VictoriaMetrics
                && assumption.fails_on_victoriametrics())
    }

    /// Says what a finding assumes, and makes it a warning if that may well be untrue.
    fn qualified(&self, mut finding: Finding, assumed: Assumptions) -> Finding {
        let is_vmalert = self.rule.engine == Engine::VictoriaMetrics;
        for assumption in assumed.iter() {
            let differs = is_vmalert && assumption.fails_on_victoriametrics();
            if self.is_doubtful(assumption) {
                finding = finding.at_most(Severity::Warning);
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
            finding = finding.assuming(format!("{text}{caveat}"));
        }
        finding
    }

    fn analyse(&self, assumed: Assumptions) -> Analysis<'a> {
        self.context.analyse(self.expr, assumed, Data::Any).of_rule(self.rule.is_alert)
    }
}
