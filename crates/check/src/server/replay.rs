//! Evaluates an alert over the history: in one range query if that works, else in pieces.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use tenantry_alerts::{AlertQuery, Failure, Replayed, Runs};
use tenantry_net::prometheus::{Error, ErrorKind, QueryFault};

use super::requests::{Requests, points};

/// One duplicate series at any time fails a whole range. In pieces, the rest can still be replayed.
const PIECES_AFTER_FAILURE: i64 = 28;
/// For a result that is too large: into how many pieces it is cut, and how much longer the steps are.
const SMALLER: [(i64, i64); 2] = [(8, 1), (8, 15)];
/// Single evaluations within those pieces tell a failure that lasted from one of a minute.
const PROBE_SECONDS: usize = 900;
const MAX_PROBES: usize = 50;
const MAX_SERIES: usize = 10_000;

pub(super) async fn replay(
    server: &Requests,
    history: &RangeInclusive<i64>,
    alert: &AlertQuery,
) -> Result<Replayed, Error> {
    let step = alert.step(history.end() - history.start());
    let mut result = in_pieces(server, history, alert, 1, step).await;
    for (pieces, factor) in SMALLER {
        if result.as_ref().is_err_and(|error| {
            error.kind == ErrorKind::TooLarge || error.query_fault == Some(QueryFault::TooCostly)
        }) {
            result = in_pieces(server, history, alert, pieces, step * factor).await;
        }
    }
    let (replayed, failed) = result?;
    if failed.is_empty() {
        return Ok(replayed);
    }
    let error_at = async |time: i64| {
        Ok::<_, Error>(failure_of(server.range(&alert.query, &(time..=time), step).await)?.err())
    };
    if let Some(error) = error_at(*history.end()).await? {
        return Ok(Replayed::current(Some(error)));
    }
    let (mut replayed, mut failed) =
        in_pieces(server, history, alert, PIECES_AFTER_FAILURE, replayed.firing.step_seconds)
            .await?;
    let mut failing_probes = 0;
    for time in failed
        .iter()
        .rev()
        .flat_map(|(times, _)| times.clone().step_by(PROBE_SECONDS))
        .take(MAX_PROBES)
    {
        failing_probes += usize::from(error_at(time).await?.is_some());
        if failing_probes > 1 {
            break;
        }
    }
    let percent = 100 * failed.len() / usize::try_from(PIECES_AFTER_FAILURE).unwrap_or(1);
    replayed.failure = failed.pop().map(|(_, error)| Failure {
        error,
        is_current: false,
        percent,
        has_lasted: failing_probes > 1,
    });
    Ok(replayed)
}

pub(super) async fn evaluate_once(
    server: &Requests,
    time: i64,
    query: &str,
) -> Result<Replayed, Error> {
    // The query may end in a comment.
    Ok(Replayed::current(
        failure_of(server.vector(&format!("count({query}\n)"), Some(time)).await)?.err(),
    ))
}

/// Sets a fault of the query apart from those of the server.
fn failure_of<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    match result {
        Err(error) if error.query_fault == Some(QueryFault::Invalid) => Ok(Err(error.detail)),
        result => result.map(Ok),
    }
}

/// Also gives the pieces that could not be evaluated, each with its error.
async fn in_pieces(
    server: &Requests,
    history: &RangeInclusive<i64>,
    alert: &AlertQuery,
    pieces: i64,
    step: i64,
) -> Result<(Replayed, Vec<(RangeInclusive<i64>, String)>), Error> {
    let end = *history.end();
    let steps = (end - history.start()) / step;
    let (first, pieces) = (end - steps * step, pieces.min(steps + 1));
    let edge = |piece: i64| first + (steps + 1) * piece / pieces * step;
    let (mut runs, mut errors) = (BTreeMap::<_, Runs>::new(), Vec::new());
    for piece in 0..pieces {
        let times = edge(piece)..=edge(piece + 1) - step;
        match failure_of(server.range(&alert.query, &times, step).await)? {
            Err(error) => errors.push((times, error)),
            Ok(found) => {
                for mut series in found {
                    let own = runs.entry(std::mem::take(&mut series.labels)).or_default();
                    points(&series).for_each(|(time, _)| own.add(time, step));
                }
            }
        }
        if runs.len() > MAX_SERIES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("over {MAX_SERIES} for one alert"),
            ));
        }
    }
    Ok((Replayed::new(alert, &runs.into_values().collect::<Vec<_>>(), history, step), errors))
}
