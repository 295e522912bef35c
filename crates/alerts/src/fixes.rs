//! A fix is offered only if the checks find nothing wrong with it, some series make it fire, and
//! others leave it quiet.

use tenantry_findings::{Class, Finding, Severity};

use crate::analysis::Context;
use crate::checks;
use crate::edit::Edits;
use crate::evaluated::evaluate;
use crate::index::Index;
use crate::promql::{self, Expr, Kind, duration};
use crate::proof::fires_and_rests;
use crate::rules::Rule;
use crate::server::Server;
use crate::subject::Subject;

/// One rule may have a fault in several places.
const MAX_ROUNDS: usize = 8;

/// The finding's fix, with the further fixes that it calls for, if it then works.
pub(crate) fn verified(
    rule: &Rule,
    finding: &Finding,
    context: &Context<'_, '_>,
    index: &Index<'_>,
) -> Option<String> {
    let mut fix = finding.fix.clone()?;
    for _ in 0..MAX_ROUNDS {
        let expr = promql::parse(&fix).ok()?;
        let server = context.server.map(|server| Server::new(server.facts));
        let own_context = Context::new(context.recordings, context.lookback, server.as_ref());
        let subject = Subject::new(rule, &expr, &own_context, index);
        let mut left = checks::of_expression(&subject);
        left.retain(|other| other.check == finding.check || spoils_expression(other));
        if let Some(server) = &server {
            let replay = left
                .is_empty()
                .then(|| evaluate(server, rule, Some(&expr), context.recordings))
                .flatten();
            let is_answered = context.server?.adopt_questions(server);
            let is_broken = replay.is_some_and(|(_, replayed)| {
                let fails = replayed.failure.as_ref().is_some_and(|failure| failure.is_current);
                fails
                    || (replayed.fired_throughout(duration::whole_seconds(rule.pending))
                        && !server.facts.is_too_young())
            });
            if is_broken || !is_answered {
                return None;
            }
        }
        if left.is_empty() {
            // Test series never stop, so they cannot make an alert on a timestamp's age fire.
            let waits_for_silence = finding.check.name == "timestamp-lookback";
            let testable = with_calendar_as_series(&expr);
            let testable = testable.as_ref().unwrap_or(&expr);
            let offline = Context::new(context.recordings, context.lookback, None);
            let works =
                waits_for_silence || fires_and_rests(&offline, testable, rule) == Some(true);
            return (works && subject.verdict.is_none()).then_some(fix);
        }
        fix = left.into_iter().find_map(|other| other.fix)?;
    }
    None
}

/// A test's clock starts in 1970, so `hour()` becomes a series that can be given any value.
/// `None` for an expression without such a call.
fn with_calendar_as_series(expr: &Expr) -> Option<Expr> {
    let calls = expr.nodes().filter_map(|node| match &node.kind {
        Kind::Call(name, arguments) if arguments.is_empty() && !node.is_scalar => {
            Some((node, name))
        }
        _ => None,
    });
    let mut calls = calls.peekable();
    calls.peek()?;
    let edits = calls.fold(Edits::default(), |edits, (node, name)| {
        edits.and(node.span(), format!("max(calendar_{name})"))
    });
    promql::parse(&edits.applied_to(expr)?).ok()
}

fn spoils_expression(finding: &Finding) -> bool {
    let is_broken = match finding.check.class {
        Class::AlwaysFires | Class::NeverFires => finding.check.name != "value-in-label",
        _ => matches!(finding.check.name, "unmatched-fallback" | "vanished-series"),
    };
    is_broken && finding.severity > Severity::Advice
}
