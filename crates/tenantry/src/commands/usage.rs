use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use secrecy::SecretString;
use strum::VariantNames;
use tenantry_billing::{Error, Format, Grouping, Period, PeriodOptions, Request, Statement};

use crate::ledger_args::{PricesArgs, location};
use crate::outcome::{Outcome, tell};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0, also with gaps, which the statement lists; 1 if a FOCUS file lacks rows that have
no cost; 2 could not run.

Examples:
  tenantry usage --ledger usage.db
  tenantry usage --ledger usage.db --month 2026-03 --prices prices.yaml --format html > march.html
  tenantry usage --ledger usage.db --tenant tenant-acme --roll-up tenant-acme --by workload")]
pub(crate) struct Args {
    /// The file, or the postgres:// URL, that the operator was given
    #[arg(long, env = "TENANTRY_LEDGER", value_name = "LEDGER", hide_env_values = true)]
    ledger: SecretString,
    /// A month such as 2026-03. The default is this one
    #[arg(long, conflicts_with_all = ["from", "to"])]
    month: Option<String>,
    /// The period's start: a date, or an RFC 3339 time. The default is the start of the month
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The first moment that is left out: a date means its 00:00. After --from, the default is now
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of months, days and times without an offset, such as Europe/Berlin or +02:00.
    /// Once a month is closed, months keep its zone unless this is given [default: UTC]
    #[arg(long, visible_alias = "timezone", allow_hyphen_values = true)]
    zone: Option<String>,
    /// What gets a row for each of its resources
    #[arg(long, default_value = "tenant", value_parser = PossibleValuesParser::new(Grouping::VARIANTS).try_map(|name| name.parse::<Grouping>()))]
    by: Grouping,
    /// Only these tenants
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tenant: Vec<String>,
    /// Count a tenant's descendants as part of it. NAME/* stands for each of its children
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    roll_up: Vec<String>,
    #[command(flatten)]
    prices: PricesArgs,
    /// The decimals of quantities; 2 in HTML
    #[arg(default_value_if("format", "html", "2"))]
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(0..=18))]
    decimals: u32,
    /// focus is CSV in the columns of FOCUS 1.2, and needs prices
    #[arg(long, default_value = "table", value_parser = PossibleValuesParser::new(Format::VARIANTS).try_map(|name| name.parse::<Format>()))]
    format: Format,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    let now = jiff::Timestamp::now().as_second();
    let [month, from, to] = [&args.month, &args.from, &args.to].map(Option::as_deref);
    let request = Request {
        period: Period::new(PeriodOptions { month, from, to, zone: args.zone.as_deref() }, now)
            .map_err(|error| anyhow!(error))?,
        grouping: args.by,
        tenants: args.tenant.clone(),
        roll_up: args.roll_up.clone(),
        prices: args.prices.read()?,
        decimals: args.decimals,
        format: args.format,
        now,
        viewer: None,
    };
    let location = location("--ledger", &args.ledger)?;
    let place = || format!("--ledger {location}");
    let statement = Statement::read(&location, request).with_context(place)?;
    ensure!(
        args.format != Format::Focus || statement.has_prices(),
        "--format focus needs --prices, or a closed month: every row has a cost"
    );
    statement.notes().iter().for_each(|note| tell(format_args!("note: {note}")));

    let mut out = BufWriter::new(io::stdout().lock());
    match statement.write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(Error::Output(error)) => return Err(error).context("cannot write to standard output"),
        other => other.with_context(place)?,
    }
    // The other formats have a place for them.
    if matches!(args.format, Format::Csv | Format::Focus) {
        statement.caveats().iter().for_each(|caveat| tell(format_args!("warning: {caveat}")));
    }
    if args.format == Format::Focus && statement.lacks_a_cost() {
        tell(
            "error: rows without a cost are left out, as FOCUS would call them free; price at 0 what is free",
        );
        return Ok(Outcome::Failed);
    }
    Ok(Outcome::Fine)
}
