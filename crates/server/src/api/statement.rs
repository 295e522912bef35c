//! One tenant's statement, as `tenantry usage` prints it.

use std::io::{self, Write};

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tenantry_billing::{Error, Format, Period, PeriodOptions, Request, Statement, Viewer};

use super::refusal::Refusal;
use crate::status::Ledger;

const MAX_BYTES: usize = 64 << 20;
/// A statement's page has style attributes, and nothing else that a policy could refuse.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

/// A misspelt one is refused: the answer would be another month's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameters {
    month: Option<String>,
    zone: Option<String>,
    by: Option<String>,
    format: Option<String>,
}

impl Parameters {
    pub(super) fn request(
        &self,
        tenant: String,
        viewer: Option<Viewer>,
    ) -> Result<Request, Refusal> {
        let now = jiff::Timestamp::now().as_second();
        let (month, zone) = (self.month.as_deref(), self.zone.as_deref());
        let period = Period::new(PeriodOptions { month, zone, ..PeriodOptions::default() }, now);
        let period =
            period.map_err(|why| Refusal::BadRequest(why.trim_start_matches('-').to_owned()))?;
        let refuse = |why: &str| Refusal::BadRequest(why.to_owned());
        let format = self.format.as_deref().unwrap_or("json").parse();
        let format =
            format.map_err(|_| refuse("format: expected json, csv, focus, html or table"))?;
        let grouping = self.by.as_deref().unwrap_or("tenant").parse();
        let request = Request::new(period, None, now);
        Ok(Request {
            grouping: grouping.map_err(|_| refuse("by: expected tenant or workload"))?,
            decimals: if format == Format::Html { 2 } else { request.decimals },
            format,
            tenants: vec![tenant],
            viewer,
            ..request
        })
    }
}

/// It blocks.
pub(super) fn respond(ledger: &Ledger, mut request: Request) -> Result<Response, Refusal> {
    request.prices =
        ledger.prices().map_err(|error| Refusal::unavailable("the price list", error))?;
    let (format, mut body) = (request.format, Limited(Vec::new()));
    let refusal = |error| match error {
        Error::NoSuchTenant(_) => Refusal::NoSuchNamespace,
        Error::Output(_) => Refusal::StatementTooLarge,
        error => Refusal::unavailable("the usage ledger", error),
    };
    let statement = Statement::read(&ledger.location, request).map_err(refusal)?;
    if format == Format::Focus && (!statement.has_prices() || statement.lacks_a_cost()) {
        let why = "format: focus needs a cost in every row, and this statement lacks one";
        return Err(Refusal::BadRequest(why.to_owned()));
    }
    statement.write(&mut body).map_err(refusal)?;
    let media_type = match format {
        Format::Json => "application/json",
        Format::Csv | Format::Focus => "text/csv; charset=utf-8",
        Format::Html => "text/html; charset=utf-8",
        Format::Table => "text/plain; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_SECURITY_POLICY, POLICY)], body.0).into_response())
}

/// The whole is written before any is sent, so that a failure never looks like a short statement.
struct Limited(Vec<u8>);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
