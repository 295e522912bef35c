//! The API's JSON envelope, and the ways in which a request fails.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Warnings that start like this are about the expression, or about a `limit` that the caller set.
/// Any other may be how Thanos or Mimir says that a store did not answer.
const HARMLESS_WARNINGS: [&str; 3] = ["PromQL warning", "PromQL info", "results truncated"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Holds no credential, but may name hosts and quote the query. Not for tenants.
    pub detail: String,
    /// Set if the server blames the query, and not itself.
    pub query_fault: Option<QueryFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryFault {
    /// It does not parse there, or cannot be evaluated on the server's data.
    Invalid,
    /// It needs more samples or memory than the server gives one query.
    TooCostly,
}

/// VictoriaMetrics answers 422 to everything, and Prometheus to both of these, so only the words
/// tell them apart. Each starts the part of the message that says what happened.
const QUERY_FAULTS: [(&str, QueryFault); 20] = [
    ("found duplicate series", QueryFault::Invalid),
    ("multiple matches for labels", QueryFault::Invalid),
    ("many-to-many matching", QueryFault::Invalid),
    ("vector cannot contain metrics with the same labelset", QueryFault::Invalid),
    ("invalid regular expression", QueryFault::Invalid),
    ("invalid destination label", QueryFault::Invalid),
    ("invalid source label", QueryFault::Invalid),
    ("parse error", QueryFault::Invalid),
    ("duplicate time series", QueryFault::Invalid),
    ("duplicate output timeseries", QueryFault::Invalid),
    ("unsupported function", QueryFault::Invalid),
    ("unknown func", QueryFault::Invalid),
    ("unparsed data", QueryFault::Invalid),
    ("unexpected token", QueryFault::Invalid),
    ("query processing would load too many samples", QueryFault::TooCostly),
    ("exceeded maximum resolution", QueryFault::TooCostly),
    ("the query time range exceeds", QueryFault::TooCostly),
    ("not enough memory for processing", QueryFault::TooCostly),
    ("cannot select more than", QueryFault::TooCostly),
    ("too many points", QueryFault::TooCostly),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Timeout,
    Unreachable,
    /// 401 or 403, or the token file cannot be read.
    Unauthorized,
    /// 429, with its `Retry-After`.
    Throttled(Option<Duration>),
    /// Any other status but 200, or a 200 that reports an error. A query that cannot be parsed
    /// gives 400, and one that cannot be evaluated 422.
    Failed(u16),
    /// The body is not what this API returns.
    BadAnswer,
    /// The body is longer than [`crate::MAX_BODY_BYTES`].
    TooLarge,
    /// The server says that part of its data is missing from the answer.
    Partial,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), query_fault: None }
    }
}

#[derive(Debug)]
pub struct Response<T> {
    pub data: T,
    /// Prometheus' remarks on the expression, or on a `limit` that cut the result.
    pub warnings: Vec<String>,
}

/// One series of a result. A sample is a Unix time and a number as text, such as `1e+21` or `NaN`.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "V: Deserialize<'de>")]
pub struct Series<V = String> {
    #[serde(rename = "metric")]
    pub labels: BTreeMap<String, String>,
    /// In a vector. The time is that of the evaluation, not of the scrape.
    pub value: Option<(f64, V)>,
    /// In a matrix.
    #[serde(default)]
    pub values: Vec<(f64, V)>,
}

/// A sample's value, parsed as it is read. A long range takes a quarter of the memory that way.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "&str")]
pub struct Number(pub f64);

impl TryFrom<&str> for Number {
    type Error = std::num::ParseFloatError;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueryData<V = String> {
    result_type: String,
    result: Vec<Series<V>>,
}

impl<V> QueryData<V> {
    pub(super) fn into_series(self, result_type: &str) -> Result<Vec<Series<V>>, Error> {
        if self.result_type == result_type {
            Ok(self.result)
        } else {
            Err(Error::new(ErrorKind::BadAnswer, format!("the result is not a {result_type}")))
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<T> {
    status: String,
    data: Option<T>,
    #[serde(default)]
    is_partial: bool,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: String,
}

pub(super) fn parse<T: DeserializeOwned>(
    status: StatusCode,
    retry_after: Option<Duration>,
    body: &[u8],
) -> Result<Response<T>, Error> {
    let fail = |kind, what: &str| {
        let message = serde_json::from_slice::<ErrorBody>(body)
            .map_or_else(|_| String::from_utf8_lossy(body).into_owned(), |body| body.error);
        let is_refusal = matches!(kind, ErrorKind::Failed(400 | 422));
        let faults = QUERY_FAULTS.iter().filter(|_| is_refusal);
        Err(
            match faults
                .filter_map(|(words, fault)| Some((message.find(words)?, *fault)))
                .min_by_key(|(start, _)| *start)
            {
                Some((start, fault)) => {
                    Error { query_fault: Some(fault), ..Error::new(kind, &message[start..]) }
                }
                None => Error::new(kind, format!("{what}: {message}")),
            },
        )
    };
    match status.as_u16() {
        200 => {}
        401 | 403 => return fail(ErrorKind::Unauthorized, status.as_str()),
        429 => return fail(ErrorKind::Throttled(retry_after), status.as_str()),
        code => return fail(ErrorKind::Failed(code), status.as_str()),
    }
    let Ok(envelope) = serde_json::from_slice::<Envelope<T>>(body) else {
        return fail(ErrorKind::BadAnswer, "not an answer of the Prometheus API");
    };
    if envelope.status != "success" {
        return fail(ErrorKind::Failed(200), "the server reports an error");
    }
    let warnings = envelope.warnings.unwrap_or_default();
    let is_harmless = |text: &String| HARMLESS_WARNINGS.iter().any(|start| text.starts_with(start));
    if envelope.is_partial || !warnings.iter().all(is_harmless) {
        return Err(Error::new(ErrorKind::Partial, format!("partial: {}", warnings.join("; "))));
    }
    match envelope.data {
        Some(data) => Ok(Response { data, warnings }),
        None => fail(ErrorKind::BadAnswer, "the answer has no data"),
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorKind::{BadAnswer, Failed, Partial, Throttled, Unauthorized};
    use super::*;

    #[test]
    fn a_fault_of_the_query_is_told_from_one_of_the_server() {
        for (status, message, expected) in [
            (
                422,
                "cannot execute \"a * b\": duplicate time series on the right",
                Some(QueryFault::Invalid),
            ),
            (400, "1:1: parse error: function \"info\" is not enabled", Some(QueryFault::Invalid)),
            (422, "query processing would load too many samples", Some(QueryFault::TooCostly)),
            (422, "timeout exceeded while fetching data", None),
            (502, "parse error in the proxy", None),
        ] {
            let body = serde_json::json!({"error": message}).to_string();
            let error =
                parse::<QueryData>(status.try_into().unwrap(), None, body.as_bytes()).unwrap_err();
            assert_eq!(error.query_fault, expected, "{message}");
        }
    }

    #[test]
    fn only_a_whole_success_of_the_right_type_is_an_answer() {
        let with = |field: &str| {
            let data = r#""data": {"resultType": "vector", "result": []}"#;
            format!(r#"{{"status": "success", {field} {data}}}"#)
        };
        let (success, wait) = (with(""), Some(Duration::from_secs(7)));
        for (status, body, expected) in [
            (200, success.clone(), None),
            (200, with(r#""warnings": ["PromQL warning: x"],"#), None),
            (500, success.clone(), Some(Failed(500))),
            (302, success.clone(), Some(Failed(302))),
            (204, String::new(), Some(Failed(204))),
            (401, String::new(), Some(Unauthorized)),
            (429, String::new(), Some(Throttled(wait))),
            (200, "<html>log in</html>".to_owned(), Some(BadAnswer)),
            (200, success[..success.len() - 2].to_owned(), Some(BadAnswer)),
            (200, r#"{"status": "success"}"#.to_owned(), Some(BadAnswer)),
            (200, success.replace("vector", "matrix"), Some(BadAnswer)),
            (200, success.replace("[]", "null"), Some(BadAnswer)),
            (200, r#"{"status": "error", "error": "x"}"#.to_owned(), Some(Failed(200))),
            (200, with(r#""isPartial": true,"#), Some(Partial)),
            (200, with(r#""warnings": ["x"],"#), Some(Partial)),
        ] {
            let series = parse::<QueryData>(status.try_into().unwrap(), wait, body.as_bytes())
                .and_then(|response| response.data.into_series("vector"));
            assert_eq!(series.err().map(|error| error.kind), expected, "{status} {body}");
        }
    }
}
