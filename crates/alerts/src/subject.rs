//! The rule being checked, with its analysis, and the ways to make a finding about it.

use std::collections::HashSet;
use std::mem::discriminant;

use tenantry_findings::{Check, Engine, Finding, Severity};

use crate::analysis::{
    Analysis, Assumption, Assumptions, Context, Data, Empty, Label, Note, Shape,
};
use crate::edit::Edits;
use crate::evaluated::evaluate;
use crate::index::Index;
use crate::promql::{Expr, Kind, Matcher, duration};
use crate::rules::Rule;
use crate::server::diagnosis::{Missing, Nearest};
use crate::server::joins::{self, Unpaired};
use crate::server::missing;
use crate::server::{Replayed, Server};
use crate::verdict::{Always, Verdict, is_dead_mans_switch};

pub(crate) const ASSUMES_SERVER_LABELS: &str =
    "the series keep the labels that they have had on the server";

/// More would only repeat the point, and each costs several analyses.
const MAX_NOTES: usize = 8;

pub(crate) struct Subject<'a, 'c> {
    pub rule: &'a Rule,
    /// The rule's expression, or a fix for it that is being tried.
    pub expr: &'a Expr,
    pub context: &'c Context<'a, 'c>,
    pub index: &'c Index<'a>,
    /// What the expression can return.
    pub shape: Shape<'a>,
    /// The verdict and the notes come with the fewest assumptions under which they hold.
    pub verdict: Option<(Verdict<'a>, Assumptions)>,
    notes: Vec<(Note<'a>, Assumptions)>,
    /// What the analysis starts from.
    assumptions: Assumptions,
    /// The selectors, here or in a recording rule, that find nothing on the server.
    missing: Vec<Missing<'a>>,
}

/// A check's account of a verdict.
pub(crate) struct Explanation {
    pub why: String,
    pub fix: Option<Edits>,
}

/// What an empty result does to a rule. It follows the rule's name in a message.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum Effect {
    #[strum(to_string = "can never fire")]
    NeverFires,
    #[strum(to_string = "records nothing")]
    RecordsNothing,
    #[strum(to_string = "has a part that returns nothing")]
    EmptyPart,
}

impl Effect {
    pub(crate) fn severity(self) -> Severity {
        if self == Self::NeverFires { Severity::Error } else { Severity::Warning }
    }
}

impl<'a, 'c> Subject<'a, 'c> {
    pub(crate) fn new(
        rule: &'a Rule,
        expr: &'a Expr,
        context: &'c Context<'a, 'c>,
        index: &'c Index<'a>,
    ) -> Self {
        let missing = context.server.map(|server| {
            index
                .scraped_selectors(expr)
                .into_iter()
                .filter_map(|node| missing::find(server, expr, node))
                .collect()
        });
        let assumptions = assumptions_for(expr, context);
        let (shape, notes, missing) = (Shape::default(), Vec::new(), missing.unwrap_or_default());
        let mut subject =
            Self { rule, expr, context, index, shape, verdict: None, notes, assumptions, missing };
        let Analysis { shape, notes } = subject.analyse(assumptions);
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
        let finding = |empty: &Empty<'_>, assumed, effect: Effect| {
            let Explanation { why, fix } = explain(self.expr, empty, assumed)?;
            let finding =
                self.finding(check, effect.severity(), empty.at, &format!("{effect}: {why}"));
            Some(finding.with_fix(self.edited(empty.at, fix)))
        };
        let Some((Verdict::Never(empty), assumed)) = &self.verdict else {
            return self.for_each_note(|note, assumed| {
                let Note::EmptyOperand(empty) = note else { return None };
                finding(empty, assumed, Effect::EmptyPart)
            });
        };
        let whole = finding(
            empty,
            *assumed,
            if self.rule.is_alert { Effect::NeverFires } else { Effect::RecordsNothing },
        );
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

    pub(crate) fn server(&self) -> Option<&'c Server<'c>> {
        self.context.server
    }

    /// How the alert would have fired on the server.
    pub(crate) fn replay(&self) -> Option<&'c Replayed> {
        Some(evaluate(self.server()?, self.rule, Some(self.expr), self.context.recordings)?.1)
    }

    /// A finding at one matcher of a selector in this rule, or else at the selector.
    pub(crate) fn finding_at_matcher(
        &self,
        check: &'static Check,
        severity: Severity,
        (node, matcher): (&Expr, &Matcher),
        predicate: &str,
    ) -> Finding {
        let mut finding = self.finding(check, severity, node, predicate);
        if let Some([label, _, value]) =
            node.spans_of(matcher).filter(|_| node.is_in_rule_of(self.expr))
        {
            finding.place = self.rule.place_in_expr(label.start..value.end);
        }
        finding
    }

    /// What becomes of the rule if these selectors find nothing.
    pub(crate) fn effect_of_lacking(&self, nodes: &[&Expr]) -> Effect {
        let is_empty = self
            .context
            .analyse(self.expr, self.assumptions, Data::Lacking(nodes))
            .shape
            .is_empty();
        match (is_empty && !self.shape.is_empty(), self.rule.is_alert) {
            (true, true) => Effect::NeverFires,
            (true, false) => Effect::RecordsNothing,
            (false, _) => Effect::EmptyPart,
        }
    }

    /// A finding that a matcher, by the look of it, passes no series. A server settles that.
    pub(crate) fn unmatchable(
        &self,
        check: &'static Check,
        (node, matcher): (&Expr, &Matcher),
        why: &str,
        assumption: &str,
    ) -> Option<Finding> {
        let effect = self.effect_of_lacking(&[node]);
        let finding = self.finding_at_matcher(
            check,
            effect.severity(),
            (node, matcher),
            &format!("{effect}: {why}"),
        );
        let server = self.server().filter(|server| !server.facts.is_too_young());
        match server.and_then(|server| server.has_had(node)) {
            Some(true) => None,
            Some(false) => Some(finding.shown_by(node.series_text())),
            None => Some(finding.at_most(Severity::Warning).assuming(assumption)),
        }
    }

    /// The findings about selectors that find nothing on the server, where `explain` accounts for it.
    pub(crate) fn missing_series(
        &self,
        check: &'static Check,
        explain: impl Fn(&Missing<'a>) -> Option<(Explanation, String)>,
    ) -> Vec<Finding> {
        let mut seen = HashSet::new();
        let findings = self.missing.iter().filter_map(|missing| {
            let (Explanation { why, fix }, query) = explain(missing)?;
            let (node, effect) = (missing.node, self.effect_of_missing(missing)?);
            if !seen.insert(why.clone()) {
                return None;
            }
            let severity = effect.severity().min(missing.severity);
            let predicate = match severity {
                Severity::Advice => format!("cannot fire yet: {why}"),
                _ => format!("{effect}: {why}"),
            };
            let finding = match missing.what.matcher() {
                Some(matcher) => {
                    self.finding_at_matcher(check, severity, (node, matcher), &predicate)
                }
                None => self.finding(check, severity, node, &predicate),
            };
            Some(finding.shown_by(query).with_fix(self.edited(node, fix)))
        });
        findings.collect()
    }

    /// `None` if the rule works without the series, and nothing suggests a slip.
    fn effect_of_missing(&self, missing: &Missing<'a>) -> Option<Effect> {
        let least = missing.severity.min(Severity::Warning);
        let as_grave = self.missing.iter().filter(|other| other.severity >= least);
        let effect = if self.expr.looks_for_absence_of(missing.node) {
            Effect::EmptyPart
        } else {
            self.effect_of_lacking(&as_grave.map(|other| other.node).collect::<Vec<_>>())
        };
        // `old_name or new_name` is how a rule outlasts an upgrade, and an exception may be rare.
        let is_slip = match &missing.nearest {
            Some(Nearest::Respelt(meant)) => !self.expr.text().contains(meant),
            _ => false,
        };
        (effect != Effect::EmptyPart || (is_slip && missing.node.is_in_rule_of(self.expr)))
            .then_some(effect)
    }

    /// The joins that find no pairs on the server, and without which the rule returns nothing.
    pub(crate) fn unpaired_joins(&self) -> impl Iterator<Item = (&'a Expr, Unpaired)> {
        let joins = self
            .expr
            .nodes()
            .filter_map(|node| Some((node, joins::unpaired(self.server()?, node)?)));
        joins.filter(|(node, _)| {
            let selectors: Vec<_> = node.nodes().filter(|part| part.selector().is_some()).collect();
            self.shape.is_empty() || self.effect_of_lacking(&selectors) != Effect::EmptyPart
        })
    }

    /// The shape that the text alone gives.
    pub(crate) fn shape_without_server(&self) -> Shape<'a> {
        self.analyse(self.assumptions.without(Assumption::ServerLabels)).shape
    }

    /// A query that lists the series which the rule reads.
    pub(crate) fn query_for_labels(&self) -> String {
        let mut selectors: Vec<_> =
            self.index.scraped_selectors(self.expr).into_iter().map(Expr::series_text).collect();
        selectors.dedup();
        selectors.join(" or on (__name__) ")
    }

    fn verdict_on(&self, shape: &Shape<'a>) -> Option<(Verdict<'a>, Assumptions)> {
        let first = Verdict::of(self.expr, shape)?;
        if matches!(first, Verdict::Always(_))
            && (!self.rule.is_alert || is_dead_mans_switch(&self.rule.name, self.expr))
        {
            return None;
        }
        // A warning takes the series to be there while all is well. The server may know better.
        if matches!(&first, Verdict::Always(always) if !always.is_certain && always.severity < Severity::Error)
            && self.server().is_some_and(|server| !server.facts.is_too_young())
            && self
                .replay()
                .is_some_and(|replayed| replayed.failure.is_none() && replayed.ongoing == 0)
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
        let (mut found, mut assumed) = (None, self.assumptions);
        for assumption in Assumption::ALL {
            let is_fact =
                assumption.is_certain_on_prometheus() && self.rule.engine == Engine::Prometheus;
            if !is_fact
                && assumed.has(assumption)
                && let Some(still) = find(self.analyse(assumed.without(assumption)))
            {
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
                Assumption::ServerValues => {
                    "no label gets a value that it has not had on the server"
                }
                Assumption::ServerLabels => {
                    finding = finding.shown_by(self.query_for_labels());
                    ASSUMES_SERVER_LABELS
                }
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

/// All assumptions but those that there is no ground for, or that the rule itself denies.
fn assumptions_for(expr: &Expr, context: &Context<'_, '_>) -> Assumptions {
    // `{edge=""}` is its author's word that a label which `by` or `on` names may be missing.
    let is_named = |label: &str| {
        expr.nodes().any(|node| match &node.kind {
            Kind::Aggregate(aggregate) => {
                aggregate.grouping.names().iter().any(|name| name == label)
            }
            Kind::Binary(binary) => binary.matching.names().iter().any(|name| name == label),
            Kind::Selector(selector) => context.recordings.contains_key(selector.name()),
            _ => false,
        })
    };
    let expects_missing_label = expr.matchers().any(|(_, matcher)| {
        matcher.is_match("") && Label::passing(matcher).is_gone() && is_named(&matcher.name)
    });
    let is_groundless = |assumption: &Assumption| {
        (assumption.needs_server() && context.server.is_none())
            || (*assumption == Assumption::NamedLabels && expects_missing_label)
    };
    Assumption::ALL.into_iter().filter(is_groundless).fold(Assumptions::ALL, Assumptions::without)
}
