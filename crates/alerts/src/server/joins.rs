//! Whether the two sides of a join pair on the server. Most do, and their series show that without
//! a further query.

use std::collections::BTreeSet;

use super::missing::{may_be_sparse, may_be_sparse_by_form};
use super::view::Server;
use crate::edit::{label_list, operand};
use crate::promql::{Arithmetic, Binary, Expr, Grouping, Kind, Op, Side};

/// A rolling update doubles a series for less.
const MIN_SECONDS_OF_DUPLICATES: i64 = 1800;
/// The labels of their results are not those of an argument.
const RELABELLING_FUNCTIONS: &[&str] = &["absent", "histogram_", "info", "label_", "vector"];

/// A series' labels, sorted by name.
type LabelSet<'f> = Vec<(&'f str, &'f str)>;

pub(crate) struct Unpaired {
    /// The Unix time at which the sides last paired, if they ever did.
    pub since: Option<i64>,
    /// Returns the series that pair.
    pub query: String,
}

/// If both sides have series, and none pair although they should.
pub(crate) fn unpaired(server: &Server<'_>, node: &Expr) -> Option<Unpaired> {
    let join = of_vectors(node).filter(|join| !matches!(join.op, Op::Or | Op::Unless))?;
    let [left, right] = [&join.left, &join.right].map(Expr::unfiltered);
    // A side that is there only while something is wrong need not have met the other yet. But
    // whatever has failed is also in the total that it is divided by.
    let is_share = join.op == Op::Arithmetic(Arithmetic::Divide)
        && right.matchers().all(|(_, matcher)| left.matchers().any(|(_, own)| own == matcher));
    let is_unconditional = join.op == Op::And && *left == join.left && *right == join.right;
    // A divisor such as `limits{resource="memory"}` is no passing state if it was always there.
    let must_be_steady = may_be_sparse(right);
    let is_divisor = join.op == Op::Arithmetic(Arithmetic::Divide) && !may_be_sparse_by_form(right);
    if server.facts.is_too_young()
        || is_unconditional
        || (must_be_steady && !is_divisor)
        || (may_be_sparse(left) && !is_share)
    {
        return None;
    }
    match [left, right].map(|side| keys(server, side, &join.matching)) {
        [Some(side), _] | [_, Some(side)] if side.is_empty() => return None,
        [Some(left), Some(right)] if share_any(&left, &right) => {
            return None;
        }
        _ if server.has_open_questions() => return None,
        _ => {}
    }
    if must_be_steady && !server.returned(right.text())?.is_steady(server.facts) {
        return None;
    }
    let [left, right] = [left, right].map(operand);
    let query = format!("{left} and {} {right}", clause(&join.matching, ["on", "ignoring"]));
    let since = if server.has_returned(&query)? {
        Some(server.returned(&query).filter(|paired| paired.has_ended(server.facts))?.last_seen)
    } else {
        None
    };
    let both = server.returned(&format!("{left} and on () {right}"))?;
    (since.is_none() || both.last_seen == server.facts.end).then_some(Unpaired { since, query })
}

/// A query that shows several series where a join allows one, if that has lasted. Prometheus looks
/// for them only while the other side has series, so the rule fails just when it should fire.
pub(crate) fn duplicates(server: &Server<'_>, node: &Expr) -> Option<String> {
    let join =
        of_vectors(node).filter(|join| matches!(join.op, Op::Arithmetic(_) | Op::Compare(_)))?;
    let (many, one) = match join.group {
        Some((Side::Right, _)) => (&join.right, &join.left),
        _ => (&join.left, &join.right),
    };
    if !may_be_sparse(many) {
        return None;
    }
    let is_unique = |keys: Vec<_>| keys.len() == BTreeSet::from_iter(&keys).len();
    if keys(server, one.unfiltered(), &join.matching).is_some_and(is_unique)
        || server.has_open_questions()
    {
        return None;
    }
    let query = format!("count {} ({}) > 1", clause(&join.matching, ["by", "without"]), one.text());
    let seen = server.returned(&query)?;
    let lasted = seen.last_seen - seen.first_seen;
    (seen.last_seen == server.facts.end
        && lasted >= MIN_SECONDS_OF_DUPLICATES
        && seen.gaps <= lasted / 2)
        .then_some(query)
}

fn share_any(left: &[LabelSet<'_>], right: &[LabelSet<'_>]) -> bool {
    let right = BTreeSet::from_iter(right);
    left.iter().any(|labels| right.contains(labels))
}

fn of_vectors(node: &Expr) -> Option<&Binary> {
    node.binary().filter(|join| !join.left.is_scalar && !join.right.is_scalar)
}

fn clause(grouping: &Grouping, [only, except]: [&str; 2]) -> String {
    let keyword = if matches!(grouping, Grouping::Only(_)) { only } else { except };
    format!("{keyword} {}", label_list(grouping.names().iter().map(String::as_str)))
}

/// For each series of an expression, the labels that a grouping keeps.
fn keys<'f>(server: &Server<'f>, expr: &Expr, grouping: &Grouping) -> Option<Vec<LabelSet<'f>>> {
    let mut sets = label_sets(server, expr)?;
    for labels in &mut sets {
        labels.retain(|(name, _)| grouping.keeps(name));
    }
    Some(sets)
}

/// What an expression returns now, if the series' labels alone decide that.
fn label_sets<'f>(server: &Server<'f>, expr: &Expr) -> Option<Vec<LabelSet<'f>>> {
    let groups =
        |inner, grouping| Some(Vec::from_iter(BTreeSet::from_iter(keys(server, inner, grouping)?)));
    match &expr.kind {
        Kind::Selector(selector) => {
            let series = server
                .current_series(selector.name.as_ref()?)
                .filter(|series| series.is_complete)?;
            Some(
                series
                    .matching(&selector.matchers)
                    .into_iter()
                    .map(|one| series.labels_of(one))
                    .collect(),
            )
        }
        Kind::Negate(inner) => label_sets(server, inner),
        Kind::Subquery(subquery) => label_sets(server, &subquery.inner),
        Kind::Call("histogram_quantile", arguments) => {
            groups(arguments.last()?, &Grouping::Except(vec!["le".to_owned()]))
        }
        Kind::Call(name, arguments)
            if !RELABELLING_FUNCTIONS.iter().any(|start| name.starts_with(start)) =>
        {
            label_sets(server, arguments.iter().find(|argument| !argument.is_scalar)?)
        }
        Kind::Aggregate(aggregate) if aggregate.parameter.is_none() => {
            groups(&aggregate.inner, &aggregate.grouping)
        }
        Kind::Binary(binary)
            if matches!(binary.op, Op::Arithmetic(_)) && binary.group.is_none() =>
        {
            match (binary.left.is_scalar, binary.right.is_scalar) {
                (false, false) => {
                    let [left, right] = [&binary.left, &binary.right]
                        .map(|side| keys(server, side, &binary.matching));
                    let right = BTreeSet::from_iter(right?);
                    Some(left?.into_iter().filter(|labels| right.contains(labels)).collect())
                }
                (false, true) => label_sets(server, &binary.left),
                (true, _) => label_sets(server, &binary.right),
            }
        }
        _ => None,
    }
}
