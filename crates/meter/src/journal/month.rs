//! This month's usage and cost as metrics: the figures of `tenantry usage`, read again and again.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::stream::{self, Stream};
use jiff::Timestamp;
use tenantry_billing::{Period, PeriodOptions, Prices, Request, Statement, TenantSummary};
use tenantry_controller::{Gauge, Metrics, Series};
use tenantry_ledger::Location;

const MAX_INTERVAL: Duration = Duration::from_secs(15);
/// A large ledger is read for at most one part in this many of the time.
const IDLE_FACTOR: u32 = 500;
const MAX_PAUSE: Duration = Duration::from_hours(1);

pub(crate) type Month = Result<Vec<TenantSummary>, String>;

pub(super) fn readings(
    location: Location,
    prices: Option<PathBuf>,
    interval: Duration,
) -> impl Stream<Item = Month> + Send {
    let interval = interval.min(MAX_INTERVAL);
    // The writer makes a new ledger first.
    stream::unfold(interval.min(Duration::from_secs(2)), move |pause| {
        let (location, prices) = (location.clone(), prices.clone());
        async move {
            tokio::time::sleep(pause).await;
            let (started, (sender, month)) = (Instant::now(), oneshot::channel());
            // Not one of the runtime's threads, which an exit would wait for.
            std::thread::spawn(move || sender.send(read(&location, prices.as_deref())));
            let month = month.await.ok()?;
            let idle = if month.is_ok() { started.elapsed() * IDLE_FACTOR } else { Duration::ZERO };
            Some((month, idle.clamp(interval, MAX_PAUSE)))
        }
    })
}

fn read(location: &Location, prices: Option<&Path>) -> Month {
    let now = Timestamp::now().as_second();
    let period = Period::new(PeriodOptions { month: None, from: None, to: None, zone: None }, now)?;
    let prices = prices.map(Prices::read).transpose()?;
    let statement = Statement::read(location, Request::new(period, prices, now));
    Ok(statement.map_err(|error| error.to_string())?.summaries().collect())
}

pub(super) struct MonthGauges {
    up: Gauge,
    quantities: Series<3, f64>,
    costs: Series<3, f64>,
    unknown: Series<2>,
    last_error: Option<String>,
}

impl MonthGauges {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            up: metrics.register(
                "usage_up",
                "Whether this month's usage could be read, and priced if there are prices",
            ),
            quantities: metrics.series(
                "usage_month_quantity",
                ["tenant", "resource", "unit"],
                "Usage this month, measured or held",
            ),
            costs: metrics.series(
                "usage_month_cost",
                ["tenant", "resource", "currency"],
                "Cost this month. A resource without a price has no series",
            ),
            unknown: metrics.series(
                "usage_month_unknown_seconds",
                ["tenant", "resource"],
                "Time this month for which an amount is unknown, where there is any",
            ),
            last_error: None,
        }
    }

    /// After a failure there are no series: an old figure would pass for the present one.
    pub(super) fn show(&mut self, month: Month) {
        self.up.set(month.is_ok().into());
        let error = month.as_ref().err().cloned();
        if error != self.last_error && error.is_some() {
            tracing::warn!(error, "cannot read this month's usage");
        }
        self.last_error = error;
        let tenants = month.unwrap_or_default();
        let rows =
            tenants.iter().flat_map(|tenant| tenant.rows.iter().map(move |row| (tenant, row)));
        let rows = rows.filter(|(_, row)| row.correction.is_none());
        self.quantities.show(rows.clone().filter_map(|(tenant, row)| {
            Some((
                [&tenant.name, &row.resource, row.unit].map(str::to_owned),
                row.quantity.as_ref()?.parse().ok()?,
            ))
        }));
        self.costs.show(rows.clone().filter_map(|(tenant, row)| {
            Some((
                [&tenant.name, &row.resource, tenant.currency.as_ref()?].map(String::clone),
                row.cost.as_ref()?.parse().ok()?,
            ))
        }));
        self.unknown.show(rows.filter(|(_, row)| row.unknown_seconds > 0).map(|(tenant, row)| {
            (
                [&tenant.name, &row.resource].map(String::clone),
                row.unknown_seconds.try_into().unwrap_or(i64::MAX),
            )
        }));
    }
}
