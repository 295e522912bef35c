use anyhow::{Context, anyhow};
use secrecy::SecretString;
use tenantry_billing::{Closed, Error, Period, PeriodOptions};
use tenantry_ledger::{Copied, Snapshot};

use crate::ledger_args::{PricesArgs, location};
use crate::outcome::{Outcome, print, tell};

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Freeze a month's statement, with its prices and a digest
    Close(CloseArgs),
    /// Carry a ledger's history to a new file or an empty database
    Copy(CopyArgs),
}

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 closed; 1 the month is not over, incomplete or closed already; 2 could not run.

Example:
  tenantry ledger close --ledger usage.db --month 2026-03 --prices prices.yaml")]
pub(crate) struct CloseArgs {
    /// The file, or the postgres:// URL, that the operator was given
    #[arg(long, env = "TENANTRY_LEDGER", value_name = "LEDGER", hide_env_values = true)]
    ledger: SecretString,
    /// A month such as 2026-03
    #[arg(long)]
    month: String,
    /// The month's zone, such as Europe/Berlin or +02:00 [default: that of the last closed month, or UTC]
    #[arg(long, visible_alias = "timezone", allow_hyphen_values = true)]
    zone: Option<String>,
    #[command(flatten)]
    prices: PricesArgs,
    /// Close it although something is missing, unknown or unpriced. The statement goes on saying so
    #[arg(long)]
    accept_incomplete: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
The operator may be running. What it records after the copy has begun is a gap in the new ledger.

Example:
  PGPASSWORD=… tenantry ledger copy --from usage.db --to postgres://tenantry@db/usage")]
pub(crate) struct CopyArgs {
    /// The ledger to read: a file, or a postgres:// URL
    #[arg(long, env = "TENANTRY_LEDGER", value_name = "LEDGER", hide_env_values = true)]
    from: SecretString,
    /// Where to write it. It must hold no usage
    #[arg(long, env = "TENANTRY_LEDGER_COPY_TO", value_name = "LEDGER", hide_env_values = true)]
    to: SecretString,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    match args {
        Args::Close(args) => close(args),
        Args::Copy(args) => copy(args),
    }
}

fn close(args: &CloseArgs) -> anyhow::Result<Outcome> {
    let now = jiff::Timestamp::now().as_second();
    let options = PeriodOptions {
        month: Some(&args.month),
        zone: args.zone.as_deref(),
        ..PeriodOptions::default()
    };
    let month = Period::new(options, now).map_err(|error| anyhow!(error))?;
    let prices =
        args.prices.read()?.context("--prices is needed: a month is closed with its costs")?;
    let ledger = location("--ledger", &args.ledger)?;
    match tenantry_billing::close(&ledger, month, prices, args.accept_incomplete, now) {
        Ok(Closed { month, zone, tenants, total, digest, caveats }) => {
            for caveat in caveats {
                tell(format_args!("accepted: {caveat}"));
            }
            print(format!(
                "Closed {month} ({zone})\ntenants  {tenants}\ntotal    {total}\ndigest   {digest}\n"
            ))?;
            Ok(Outcome::Fine)
        }
        Err(
            refusal @ (Error::NotOver(_) | Error::AlreadyClosed { .. } | Error::Incomplete { .. }),
        ) => {
            tell(format_args!("error: {refusal}"));
            Ok(Outcome::Failed)
        }
        Err(error) => Err(error).with_context(|| format!("--ledger {ledger}")),
    }
}

fn copy(args: &CopyArgs) -> anyhow::Result<Outcome> {
    let (from, to) = (location("--from", &args.from)?, location("--to", &args.to)?);
    let snapshot = Snapshot::open(&from).with_context(|| format!("--from {from}"))?;
    let copied = to.check().and_then(|()| tenantry_ledger::copy(&snapshot, &to));
    let Copied { objects, intervals, closed_months } =
        copied.with_context(|| format!("--to {to}"))?;
    print(format!(
        "Copied {from} to {to}\nobjects        {objects}\nintervals      {intervals}\nclosed months  {closed_months}\n"
    ))?;
    Ok(Outcome::Fine)
}
