//! This month's usage, and whether the ledger is measuring it now.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use tenantry_billing::{
    Error, Format, Period, PeriodOptions, Prices, Request, Statement, TenantSummary, Viewer,
};
use tenantry_ledger::{Location, Provenance, timestamp};

use super::judge::moment;
use super::reason::{Part, Reason};
use super::tenant::Usage;

#[derive(Clone)]
pub struct Ledger {
    pub location: Location,
    /// Read anew for each statement.
    pub prices: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Month {
    name: String,
    pub recorded_until: Option<Timestamp>,
    pub summaries: BTreeMap<String, TenantSummary>,
    /// What any tenant's summary is, if it has used nothing.
    nothing: Option<TenantSummary>,
    /// Those that concern every tenant.
    pub reasons: Vec<Reason>,
    /// By namespace, the resources that are not measured at present.
    unmeasured: BTreeMap<String, Vec<(String, Provenance)>>,
}

impl Ledger {
    pub(crate) fn prices(&self) -> Result<Option<Prices>, String> {
        self.prices.as_deref().map(Prices::read).transpose()
    }

    /// Of one tenant, or of all. It blocks.
    pub(super) fn month(
        &self,
        tenant: Option<(String, Option<Viewer>)>,
        has_days: bool,
        now: Timestamp,
    ) -> Month {
        let mut month = Month::default();
        let prices = self.prices().unwrap_or_else(|error| {
            let reason = Part::Metering.unknown(
                "PricesUnreadable",
                "The price list cannot be read, so costs are not known.",
                "Have an administrator correct it; `tenantry usage --prices` says where.",
            );
            month.reasons.push(reason.with_detail(Some(error)));
            None
        });
        if let Err(error) = self.fill(&mut month, prices, tenant, has_days, now.as_second()) {
            let reason = Part::Metering.unknown(
                "LedgerUnreadable",
                "The usage ledger cannot be read.",
                "Have an administrator run `tenantry usage`, which says why.",
            );
            month.reasons.push(reason.with_detail(Some(format!("{}: {error}", self.location))));
        }
        month
    }

    fn fill(
        &self,
        month: &mut Month,
        prices: Option<Prices>,
        tenant: Option<(String, Option<Viewer>)>,
        has_days: bool,
        now: i64,
    ) -> Result<(), Error> {
        let period = Period::new(PeriodOptions::default(), now).map_err(Error::Period)?;
        let mut request = Request { decimals: 2, ..Request::new(period, prices, now) };
        if has_days {
            request.format = Format::Html;
        }
        if let Some((name, viewer)) = tenant {
            (request.tenants, request.viewer) = (vec![name], viewer);
        }
        let statement = match Statement::read(&self.location, request.clone()) {
            Err(Error::NoSuchTenant(_)) => {
                let viewer = Some(Viewer { uid: String::new(), created: now });
                Statement::read(&self.location, Request { viewer, ..request })
            }
            other => other,
        }?;
        for series in statement.unmeasured_now()? {
            let own = month.unmeasured.entry(series.namespace).or_default();
            own.push((series.resource, series.provenance));
        }
        month.name = statement.month();
        month.recorded_until = statement.recorded_until().map(timestamp);
        month.summaries = statement.summaries().map(|it| (it.name.clone(), it)).collect();
        month.nothing = Some(statement.empty_summary());

        let stopped = statement.stopped_sources();
        let message = match month.recorded_until {
            None => "The usage ledger has recorded nothing yet.".to_owned(),
            Some(_) if stopped.is_empty() => return Ok(()),
            Some(last) => format!(
                "The usage ledger is not recording {}; its last entry is of {}.",
                stopped.join(", "),
                moment(last)
            ),
        };
        let advice = "Have an administrator check that `tenantry run --enable meter --ledger` runs, and read its log.";
        month.reasons.push(Part::Metering.unknown("LedgerStopped", message, advice));
        Ok(())
    }
}

impl Month {
    /// `uid` is the namespace's, if that is known. An earlier one of its name is another tenant.
    pub(super) fn take_usage(&mut self, namespace: &str, uid: Option<&str>) -> Option<Usage> {
        let is_own = |summary: &TenantSummary| {
            summary.uid.as_deref().zip(uid).is_none_or(|(recorded, own)| recorded == own)
        };
        let summary = self.summaries.remove(namespace).filter(is_own);
        Some(Usage { month: self.name.clone(), summary: summary.or_else(|| self.nothing.clone())? })
    }

    /// A resource that is held or unknown at present, and why.
    pub(super) fn unmeasured(&self, namespace: &str) -> impl Iterator<Item = (&str, &'static str)> {
        self.unmeasured.get(namespace).into_iter().flatten().map(|(resource, provenance)| {
            let state = match provenance {
                Provenance::Unknown => "unknown",
                Provenance::SelfReported => "reported by a metrics stack that the tenant runs",
                Provenance::Held | Provenance::Measured => "held at its last known amount",
            };
            (resource.as_str(), state)
        })
    }
}
