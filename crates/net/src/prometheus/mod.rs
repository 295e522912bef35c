//! A read-only client for the HTTP API of Prometheus, and of what imitates it: VictoriaMetrics,
//! vmalert, Thanos, Mimir and Grafana's data source proxy.
//!
//! An answer that lacks part of the data is an error, so that it cannot pass for "no such series".

mod credentials;
mod matchers;
mod response;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::RETRY_AFTER;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use self::credentials::Credentials;
pub use self::credentials::SettingError;
pub use self::matchers::{Matchers, any_of, quote};
use self::response::QueryData;
pub use self::response::{Error, ErrorKind, Number, QueryFault, Response, Series};
use crate::http::{MAX_BODY_BYTES, http_client, read_body};
use crate::redact::with_causes;
use crate::tls::read_ca;
use crate::url::BaseUrl;

/// Sent with every request. VictoriaMetrics reads the first two and Thanos the third: no cached
/// answer, and none that lacks a storage node's part.
const WHOLE_ANSWERS: [(&str, &str); 3] =
    [("nocache", "1"), ("deny_partial_response", "1"), ("partial_response", "false")];

/// How to reach a server, as the user gave it.
#[derive(Clone, Debug)]
pub struct Options {
    /// Its userinfo becomes basic auth.
    pub url: SecretString,
    /// Holds a bearer token, and is read again for each request.
    pub token_file: Option<PathBuf>,
    /// Holds the only CAs to trust.
    pub ca_file: Option<PathBuf>,
    /// Each is `Name: value`, or several such lines.
    pub headers: Vec<SecretString>,
    /// For one request.
    pub timeout: Duration,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    url: BaseUrl,
    http: reqwest::Client,
    credentials: Credentials,
}

impl Client {
    /// Checks the options and reads their files. Sends nothing.
    pub fn new(options: &Options) -> Result<Self, SettingError> {
        let (url, login) = BaseUrl::parse(options.url.expose_secret())
            .map_err(|error| SettingError::new("endpoint", &error))?;
        if options.ca_file.is_some() && !url.is_https() {
            return Err(SettingError::new("ca-file", &"the endpoint is not https"));
        }
        let ca = (options.ca_file.as_deref().map(read_ca).transpose())
            .map_err(|error| SettingError::new("ca-file", &error))?;
        let http = http_client(&url, ca, options.timeout)
            .map_err(|error| SettingError::new("endpoint", &error))?;
        let credentials = Credentials::new(&options.headers, options.token_file.clone(), login)?;
        Ok(Self { url, http, credentials })
    }

    pub fn url(&self) -> &BaseUrl {
        &self.url
    }

    /// A client for another server, which gets none of this one's credentials or headers.
    pub fn anonymous_at(&self, url: BaseUrl) -> Self {
        Self { url, http: self.http.clone(), credentials: Credentials::default() }
    }

    /// Evaluates an expression that gives an instant vector, at a Unix time or else now.
    pub async fn vector(&self, query: &str, time: Option<i64>) -> Result<Vec<Series>, Error> {
        self.instant(query, time).await?.into_series("vector")
    }

    /// Evaluates a range selector or a subquery. The first gives raw samples.
    pub async fn matrix(&self, query: &str, time: Option<i64>) -> Result<Vec<Series>, Error> {
        self.instant(query, time).await?.into_series("matrix")
    }

    /// Evaluates an expression at each step between two Unix times.
    pub async fn range(
        &self,
        query: &str,
        times: RangeInclusive<i64>,
        step: Duration,
    ) -> Result<Vec<Series>, Error> {
        self.range_as(query, times, step).await
    }

    /// [`Self::range`] with values of another type, such as [`Number`].
    pub async fn range_as<V: DeserializeOwned>(
        &self,
        query: &str,
        times: RangeInclusive<i64>,
        step: Duration,
    ) -> Result<Vec<Series<V>>, Error> {
        let (start, end) = (times.start().to_string(), times.end().to_string());
        let step = step.as_secs_f64().to_string();
        let form = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        self.post::<QueryData<V>>("/api/v1/query_range", &form).await?.data.into_series("matrix")
    }

    /// For the paths that take only GET, such as `/api/v1/rules` and `/api/v1/metadata`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Response<T>, Error> {
        self.send(self.http.get(self.url.join(path)).query(parameters).query(&WHOLE_ANSWERS)).await
    }

    /// For the paths that take a form, such as `/api/v1/series`. A URL cannot hold a long query.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        form: &[(&str, &str)],
    ) -> Result<Response<T>, Error> {
        self.send(self.http.post(self.url.join(path)).form(&[form, &WHOLE_ANSWERS].concat())).await
    }

    async fn instant(&self, query: &str, time: Option<i64>) -> Result<QueryData, Error> {
        let time = time.map(|second| second.to_string());
        let mut form = vec![("query", query)];
        form.extend(time.as_deref().map(|time| ("time", time)));
        Ok(self.post("/api/v1/query", &form).await?.data)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<Response<T>, Error> {
        let headers = (self.credentials.headers())
            .map_err(|cause| Error::new(ErrorKind::Unauthorized, cause))?;
        let response = request.headers(headers.clone()).send().await.map_err(transport_error)?;
        let status = response.status();
        let retry_after = (response.headers().get(RETRY_AFTER))
            .and_then(|value| value.to_str().ok()?.trim().parse().ok())
            .map(Duration::from_secs);
        let body = read_body(response).await.map_err(transport_error)?.ok_or_else(|| {
            let detail = format!("the answer is longer than {} MiB", MAX_BODY_BYTES >> 20);
            Error::new(ErrorKind::TooLarge, detail)
        })?;
        response::parse(status, retry_after, &body).map_err(|error| Error {
            detail: self.credentials.redact(&error.detail, &headers),
            ..error
        })
    }
}

fn transport_error(error: reqwest::Error) -> Error {
    let kind = if error.is_timeout() { ErrorKind::Timeout } else { ErrorKind::Unreachable };
    Error::new(kind, with_causes(&error.without_url()))
}
