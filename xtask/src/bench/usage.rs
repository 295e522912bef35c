//! A month's statement of a large ledger. docs/performance.md has the method.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use tenantry_testbed::{
    ControlPlane, Operator, Postgres, Process, cargo, programs, sandbox, wait, workspace_root,
};

use crate::measure::{Targets, median, peak_memory};
use crate::progress::step;
use crate::setup;

const TENANTS: u32 = 100;
/// Each has two intervals. The rest of the million are sizes of one bucket for each tenant.
const PODS: u32 = 450_000;
const SIZES: u32 = 100_000;
const RUNS: usize = 21;
/// The numbers and first seconds of March 2026, and of the months before.
const MONTHS: [(u32, u32); 3] =
    [(24_314, 1_772_323_200), (24_313, 1_769_904_000), (24_312, 1_767_225_600)];
const BARE_SUM: &str = "SELECT SUM(units * (ended - started)) FROM intervals WHERE month = 24314";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the ledger in PostgreSQL, in place of a file
    #[arg(long)]
    postgres: bool,
}

struct Ledger<'a> {
    tenantry: &'a Path,
    location: String,
    server: Option<Postgres>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    setup::conda_environment()?;
    setup::python_environment()?;
    let tenantry = cargo::build_tenantry("release")?;
    let ledger = step("let the operator make a ledger", || Ledger::new(&tenantry, args.postgres))?;
    step("add March: 1,000,000 intervals", || ledger.add_month(0))?;
    ledger.check_total()?;

    let mut targets = Targets::default();
    let alone = ledger.over_bare_sum("--format=table")?;
    targets.at_most("statement / bare sum", alone, 2.0);
    targets.at_most("with daily charts / bare sum", ledger.over_bare_sum("--format=html")?, 2.5);
    // No target: this shows what PostgreSQL's sums, which are by UTC day, cannot do.
    for flags in ["--format=table --zone=Asia/Kolkata", "--format=html --zone=Asia/Kolkata"] {
        println!("       {flags} / bare sum: {:.2}", ledger.over_bare_sum(flags)?);
    }
    for flags in ["--format=table", "--format=html", "--format=csv --by=workload"] {
        let started = Instant::now();
        let peak = ledger.peak_memory(flags)?;
        targets.at_most(
            &format!("peak memory with {flags} ({:.1?}), MiB", started.elapsed()),
            peak,
            64.0,
        );
    }

    let older = step("make another with two older months of the same size", || {
        let older = Ledger::new(&tenantry, args.postgres)?;
        (0..MONTHS.len()).rev().try_for_each(|age| older.add_month(age)).map(|()| older)
    })?;
    older.check_total()?;
    let table = |ledger: &Ledger<'_>| Process::output(&mut ledger.usage("--format=table"));
    // The margin is for noise: reading them too would make it 3.
    targets.at_most(
        "with older months / without",
        ratio(|| table(&older), || table(&ledger))?,
        1.25,
    );

    step("close March, and a month of a hundredth of its size", || {
        // Every tenant keeps some usage on every day, so that both months have as many figures.
        older.sql(&format!(
            "DELETE FROM intervals WHERE month = 24314 AND (started - {}) % 48000 >= 500",
            MONTHS[0].1
        ))?;
        [&ledger, &older].into_iter().try_for_each(Ledger::close)
    })?;
    targets.at_most(
        "closed month / one of a hundredth of its size",
        ratio(|| table(&ledger), || table(&older))?,
        1.25,
    );
    targets.verdict()
}

impl<'a> Ledger<'a> {
    fn new(tenantry: &'a Path, in_postgres: bool) -> anyhow::Result<Self> {
        let server = in_postgres.then(Postgres::start).transpose()?;
        let location = match &server {
            Some(server) => server.create_database("usage")?,
            None => sandbox::folder("ledger")?.join("usage.db").display().to_string(),
        };
        let plane = ControlPlane::start()?;
        let mut operator = Operator::start(
            tenantry,
            &plane.kubeconfig,
            &["--enable=meter", "--ledger", &location],
        )?;
        wait::until("it records", || Ok(operator.metric("tenantry_ledger_up", &[])? > 0.0))?;
        operator.terminate()?;

        let ledger = Self { tenantry, location, server };
        ledger.sql(&format!(
            "{} INSERT INTO series SELECT n, 'tenant-' || (n / 3),
                CASE n % 3 WHEN 0 THEN 'cpu' WHEN 1 THEN 'memory' ELSE 's3-storage-bytes' END,
                CASE n % 3 WHEN 2 THEN 'buckets' ELSE 'pods' END, 'measured' FROM numbers",
            numbers(3 * TENANTS)
        ))?;
        Ok(ledger)
    }

    /// Pods of up to two hours, in the order of their start. Object `TENANTS + n` is of tenant
    /// `n % TENANTS`, and the objects below are the buckets.
    fn add_month(&self, age: usize) -> anyhow::Result<()> {
        let (month, start) = MONTHS[age];
        let first = u32::try_from(age)? * (PODS + TENANTS);
        let (objects, pods, sizes) = (numbers(PODS + TENANTS), numbers(2 * PODS), numbers(SIZES));
        self.sql(&format!(
            "{objects} INSERT INTO objects SELECT {first} + n, '00000000-0000-4000-8000-' || (100000000000 + {first} + n),
                'pods', 'tenant-' || (n % {TENANTS}), 'pod-job-' || n, '', 'jobs', 'job', 'worker', '{{}}', {start}, 1, {start}
                FROM numbers;
            {pods} INSERT INTO intervals SELECT {month}, 3 * (n / 2 % {TENANTS}) + n % 2, {first} + {TENANTS} + n / 2,
                {start} + n / 2 * 5, {start} + n / 2 * 5 + 1 + n / 2 * 7919 % 7200,
                CASE n % 2 WHEN 0 THEN n % 3 ELSE (1 + n % 7) * 268435456 END, (1 - n % 2) * 250000000 FROM numbers;
            {sizes} INSERT INTO intervals SELECT {month}, 3 * (n % {TENANTS}) + 2, {first} + n % {TENANTS},
                {start} + n / {TENANTS} * 2400, {start} + n / {TENANTS} * 2400 + 2400, 5000000000 + n * 7919, 0 FROM numbers"
        ))?;
        // As autovacuum would have done by the month's end.
        self.server.iter().try_for_each(|_| self.sql("VACUUM ANALYZE").map(drop))
    }

    /// By the database's own client.
    fn sql(&self, statements: &str) -> anyhow::Result<String> {
        match &self.server {
            Some(server) => server.sql("usage", statements),
            None => {
                Process::output(Command::new(programs::python_prefix().join("bin/sqlite3")).args([
                    "-init",
                    "/dev/null",
                    &self.location,
                    statements,
                ]))
            }
        }
    }

    fn usage(&self, flags: &str) -> Command {
        let mut command = Command::new(self.tenantry);
        command
            .args(["usage", "--month=2026-03", "--ledger", &self.location])
            .args(flags.split(' '));
        command
    }

    fn close(&self) -> anyhow::Result<()> {
        let mut command = Command::new(self.tenantry);
        command.args([
            "ledger",
            "close",
            "--month=2026-03",
            "--accept-incomplete",
            "--ledger",
            &self.location,
        ]);
        let prices = workspace_root().join("examples/usage/prices.yaml");
        Process::output(command.arg("--prices").arg(prices)).map(drop)
    }

    fn check_total(&self) -> anyhow::Result<()> {
        let statement: Value =
            serde_json::from_str(&Process::output(&mut self.usage("--format=json"))?)?;
        let mut billionths = 0;
        for row in statement["rows"].as_array().context("no rows")? {
            let exact = row["exact"].as_str().context("no amount")?;
            let (whole, fraction) = exact.split_once('.').unwrap_or((exact, ""));
            billionths += format!("{whole}{fraction:0<9}").parse::<u128>()?;
        }
        let sum = |query: &str| anyhow::Ok(self.sql(query)?.trim().parse::<u128>()?);
        let expected = sum(BARE_SUM)? * 1_000_000_000 + sum(&BARE_SUM.replace("units", "nanos"))?;
        ensure!(
            billionths == expected,
            "the statement adds up to {billionths}, the database to {expected}"
        );
        Ok(())
    }

    fn over_bare_sum(&self, flags: &str) -> anyhow::Result<f64> {
        ratio(|| Process::output(&mut self.usage(flags)), || self.sql(BARE_SUM))
    }

    fn peak_memory(&self, flags: &str) -> anyhow::Result<f64> {
        peak_memory(&mut self.usage(flags))
    }
}

/// A table `numbers` with `n` from 0, in both databases.
fn numbers(count: u32) -> String {
    format!(
        "WITH RECURSIVE numbers(n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})"
    )
}

/// Of their times. They take turns, as a machine's speed drifts.
fn ratio(
    own: impl Fn() -> anyhow::Result<String>,
    baseline: impl Fn() -> anyhow::Result<String>,
) -> anyhow::Result<f64> {
    let seconds = |work: &dyn Fn() -> anyhow::Result<String>| {
        let started = Instant::now();
        work().map(|_| started.elapsed().as_secs_f64())
    };
    let pairs = (0..RUNS).map(|_| Ok((seconds(&own)?, seconds(&baseline)?)));
    let (own, baseline): (Vec<_>, Vec<_>) = pairs.collect::<anyhow::Result<_>>()?;
    let ratios = own.iter().zip(&baseline).map(|(own, baseline)| own / baseline).collect();
    println!("       {:.3} s and {:.3} s", median(own), median(baseline));
    Ok(median(ratios))
}
