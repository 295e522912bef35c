//! Whether a rule as a whole never fires or always fires, and a version of it that does neither.

use std::rc::Rc;

use tenantry_findings::{Finding, Severity};

use super::always::{self, Always};
use super::edit::Edits;
use super::{Subject, never, parts};
use crate::analysis::{Analysis, Assumption, Assumptions, Context, Dead, Note, Shape, World};
use crate::promql::{self, Expr};
use crate::proof::Claim;

/// One rule may have the same fault in several places.
const MOST_CORRECTIONS: usize = 8;

pub(super) enum Verdict<'a> {
    Never(Rc<Dead<'a>>),
    Always(Always<'a>),
}

impl<'a> Verdict<'a> {
    fn of(root: &'a Expr, shape: &Shape<'a>) -> Option<Self> {
        match &shape.dead {
            Some(dead) => Some(Self::Never(Rc::clone(dead))),
            None => always::find(root, shape).map(Self::Always),
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Never(_), Self::Never(_)) => true,
            (Self::Always(own), Self::Always(its)) => {
                (own.check, own.severity) == (its.check, its.severity)
            }
            _ => false,
        }
    }

    fn edits(&self, root: &Expr) -> Option<Edits> {
        match self {
            Self::Never(dead) => never::correction(root, dead),
            Self::Always(always) => always.correction(root),
        }
    }

    pub(super) fn claim(&self) -> Claim<'a> {
        match self {
            Self::Never(dead) => Claim::Never { at: dead.at, silence: never::silence(dead) },
            Self::Always(_) => Claim::Always,
        }
    }
}

pub(super) fn find<'a>(
    subject: &Subject<'a, '_>,
    shape: &Shape<'a>,
) -> Option<(Verdict<'a>, Finding)> {
    let (rule, root) = (subject.rule, subject.expr);
    let first = Verdict::of(root, shape)?;
    if matches!(first, Verdict::Always(_))
        && (!rule.is_alert || always::is_meant_to(&rule.name, root))
    {
        return None;
    }
    let (verdict, assumed) = subject.least_assumed(Verdict::of(root, shape)?, |assumed| {
        Verdict::of(root, &subject.analyse(assumed).shape).filter(|still| still.is_like(&first))
    });
    let finding = match &verdict {
        Verdict::Always(always) => {
            let predicate = format!("always fires: {}", always.why);
            let mut finding = subject.finding(always.check, always.severity, always.at, &predicate);
            if !always.is_certain {
                finding.assumptions.push("its series also exist while all is well".to_owned());
            }
            finding
        }
        Verdict::Never(dead) => {
            let (check, why) = never::explain(dead, assumed.has(Assumption::Lookback));
            if rule.is_alert {
                subject.finding(check, Severity::Error, dead.at, &format!("can never fire: {why}"))
            } else {
                subject.finding(
                    check,
                    Severity::Warning,
                    dead.at,
                    &format!("records nothing: {why}"),
                )
            }
        }
    };
    let fix = corrected(subject.context, root, verdict.edits(root), rule.is_alert);
    Some((verdict, Finding { fix, ..subject.qualified(finding, assumed) }))
}

/// The expression after these edits and any that they call for, if nothing is then wrong with it.
pub(super) fn corrected(
    context: &Context<'_>,
    root: &Expr,
    edits: Option<Edits>,
    is_alert: bool,
) -> Option<String> {
    let mut text = edits?.applied_to(root)?;
    for _ in 0..MOST_CORRECTIONS {
        let root = promql::parse(&text).ok()?;
        let Analysis { shape, notes } =
            context.briefly().analyse(&root, Assumptions::ALL, World::Any).of_rule(is_alert);
        let verdict =
            Verdict::of(&root, &shape).filter(|it| is_alert || matches!(it, Verdict::Never(_)));
        if let Some(verdict) = verdict {
            text = verdict.edits(&root)?.applied_to(&root)?;
            continue;
        }
        let mut repeats = notes.iter().filter(|note| {
            matches!(
                note,
                Note::DeadPart(_) | Note::IgnoredBool(_) | Note::UnmatchedFallback { .. }
            )
        });
        match repeats.find_map(|note| parts::correction(&root, note)?.applied_to(&root)) {
            Some(better) => text = better,
            None => return Some(text),
        }
    }
    None
}
