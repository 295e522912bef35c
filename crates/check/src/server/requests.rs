//! Sends requests so that a server in trouble is left alone: all wait out a 429, and none follows
//! a run of failures.

use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tenantry_net::prometheus::{Client, Error, ErrorKind, Number, Series};
use tokio::time::Instant;

const MAX_ATTEMPTS: u32 = 5;
/// Without a `Retry-After`. It doubles with each attempt.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A server that asks for more has refused this run.
const MAX_PAUSE: Duration = Duration::from_mins(1);
const MAX_FAILURES_IN_A_ROW: u32 = 12;

pub(super) struct Requests {
    client: Client,
    state: Mutex<State>,
}

struct State {
    resume_at: Instant,
    failures_in_a_row: u32,
    /// Once set, every request fails with it, unsent.
    given_up: Option<Error>,
}

impl Requests {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            state: Mutex::new(State {
                resume_at: Instant::now(),
                failures_in_a_row: 0,
                given_up: None,
            }),
        }
    }

    pub(super) async fn vector(
        &self,
        query: &str,
        time: Option<i64>,
    ) -> Result<Vec<Series>, Error> {
        self.send(|| self.client.vector(query, time)).await
    }

    pub(super) async fn matrix(&self, query: &str, time: i64) -> Result<Vec<Series>, Error> {
        self.send(|| self.client.matrix(query, Some(time))).await
    }

    /// Evaluates at the end of `times`, and at each step before it.
    pub(super) async fn range(
        &self,
        query: &str,
        times: &RangeInclusive<i64>,
        step: i64,
    ) -> Result<Vec<Series<Number>>, Error> {
        let (start, end) = (*times.start(), *times.end());
        let (first, step) =
            (end - (end - start) / step * step, Duration::from_secs(step.unsigned_abs()));
        self.send(|| self.client.range_as(query, first..=end, step)).await
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> Result<T, Error> {
        Ok(self.send(|| self.client.get(path, parameters)).await?.data)
    }

    /// `None` if the server has no such path. Only queries work everywhere.
    pub(super) async fn get_if_served<T: DeserializeOwned>(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Option<T>, Error> {
        match self.get(path, parameters).await {
            Err(error) if matches!(error.kind, ErrorKind::Failed(400 | 404 | 405 | 501)) => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    async fn send<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut attempt = 1;
        loop {
            self.wait_for_turn().await?;
            let result = request().await;
            let mut state = self.state();
            let Err(error) = &result else {
                state.failures_in_a_row = 0;
                return result;
            };
            match error.kind {
                ErrorKind::Throttled(asked) => {
                    let pause = asked.unwrap_or_default().max(FIRST_PAUSE * (1 << (attempt - 1)));
                    if attempt < MAX_ATTEMPTS && pause <= MAX_PAUSE {
                        state.resume_at = state.resume_at.max(Instant::now() + pause);
                        attempt += 1;
                        continue;
                    }
                    state.failures_in_a_row = MAX_FAILURES_IN_A_ROW;
                }
                ErrorKind::Timeout
                | ErrorKind::Unreachable
                | ErrorKind::Unauthorized
                | ErrorKind::Failed(500..) => state.failures_in_a_row += 1,
                _ => {}
            }
            if state.failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
                state.given_up.get_or_insert_with(|| error.clone());
            }
            return result;
        }
    }

    async fn wait_for_turn(&self) -> Result<(), Error> {
        loop {
            let resume_at = {
                let state = self.state();
                state.given_up.clone().map_or(Ok(state.resume_at), Err)?
            };
            if resume_at <= Instant::now() {
                return Ok(());
            }
            tokio::time::sleep_until(resume_at).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why a rule is not checked. It starts with "the server".
pub(super) fn describe(error: &Error) -> String {
    let what = match error.kind {
        ErrorKind::Timeout => {
            return "the server did not answer within `--prometheus-timeout`".to_owned();
        }
        ErrorKind::Unreachable => "cannot be reached",
        ErrorKind::Unauthorized => "refused the credentials",
        ErrorKind::Throttled(_) => "keeps limiting the rate of requests",
        ErrorKind::Partial => "answered from a part of its data",
        ErrorKind::TooLarge => "returns too many series",
        ErrorKind::Failed(_) | ErrorKind::BadAnswer => "did not answer a request",
    };
    format!("the server {what} ({error})")
}

/// A series' times, in whole seconds, and its values.
pub(super) fn points(series: &Series<Number>) -> impl Iterator<Item = (i64, f64)> {
    series.values.iter().map(|(time, Number(value))| (unix_time(*time), *value))
}

/// The value of a series in a vector, if it is finite.
pub(super) fn value(series: &Series) -> Option<f64> {
    series.value.as_ref()?.1.parse().ok().filter(|value: &f64| value.is_finite())
}

#[expect(clippy::cast_possible_truncation, reason = "it is clamped to what fits")]
pub(super) fn unix_time(seconds: f64) -> i64 {
    seconds.round().clamp(0.0, 1e11) as i64
}
