//! The agent against `rclone rcat`, and through the gateway. docs/performance.md has the method.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tenantry_testbed::{Authority, Process, SeaweedFs, cargo, programs, sandbox};

use super::gateway::{Front, TENANT};
use crate::measure::{Targets, mebibytes, median};
use crate::progress::step;
use crate::setup;

const BLOCK: usize = 64 << 20;
const BLOCKS: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often each is timed. A round takes 8 GiB of disk until the end
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=6))]
    rounds: u8,
    /// Only the Plans and retention
    #[arg(long)]
    fleet: bool,
}

struct Bench {
    tenantry: PathBuf,
    server: SeaweedFs,
    authority: Authority,
    dump: PathBuf,
}

struct Measured {
    time: Duration,
    peak_memory: u64,
    log: String,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    setup::servers()?;
    let (tenantry, authority) = (cargo::build_tenantry("release")?, Authority::new(&[])?);
    let mut targets = Targets::default();
    super::fleet::run(&tenantry, &mut targets)?;
    if args.fleet {
        return targets.verdict();
    }
    let server = step("start SeaweedFS", || SeaweedFs::start_tls(&authority, "127.0.0.1"))?;
    server.create_bucket("backups")?;
    server.upload("backups/first", 1 << 20)?;
    let bench = Bench { tenantry, server, authority, dump: step("write 2 GiB", write_dump)? };
    let checksum =
        format!("sha256:{:.64}", Process::output(Command::new("sha256sum").arg(&bench.dump))?);

    let (mut ratios, mut peak_memory) = (Vec::new(), 0);
    for round in 0..args.rounds {
        // The second to run finds a fuller server, so the order alternates.
        let early = (round % 2 == 0).then(|| bench.rclone(round)).transpose()?;
        let agent = bench.agent(round, &["backup", "--", "cat"])?;
        let rclone = early.map_or_else(|| bench.rclone(round), Ok)?;
        ensure!(agent.log.contains(&checksum), "the agent reports another checksum: {}", agent.log);
        println!(
            "agent {:.2?}, rclone {:.2?} in {} MiB",
            agent.time,
            rclone.time,
            rclone.peak_memory >> 20
        );
        ratios.push(agent.time.div_duration_f64(rclone.time));
        peak_memory = peak_memory.max(agent.peak_memory);
    }
    let restore = bench.agent(0, &["restore", "--checksum", &checksum, "--", "cmp", "-"])?;
    println!(
        "checked, restored and found equal in {:.2?} and {} MiB",
        restore.time,
        restore.peak_memory >> 20
    );

    targets.at_most("time, over rclone's", median(ratios), 1.2);
    let kibibytes = u32::try_from(peak_memory.max(restore.peak_memory) >> 10)?;
    targets.at_most("peak memory in MiB", f64::from(kibibytes) / 1024.0, 96.0);

    let front = step("start the gateway", || {
        Front::start(&bench.tenantry, &bench.server, &bench.authority)
    })?;
    let mut ratios = Vec::new();
    for round in args.rounds..2 * args.rounds {
        let direct = || bench.agent(round, &["backup", "--", "cat"]);
        let early = (round % 2 == 0).then(direct).transpose()?;
        let through = bench.agent_through(&front, round)?;
        let direct = early.map_or_else(direct, Ok)?;
        ensure!(
            through.log.contains(&checksum),
            "the agent reports another checksum: {}",
            through.log
        );
        println!("through the gateway {:.2?}, direct {:.2?}", through.time, direct.time);
        ratios.push(through.time.div_duration_f64(direct.time));
    }
    targets.at_most("time through the gateway, over the direct time", median(ratios), 1.15);
    let memory = mebibytes(front.memory_under_load(&bench.server)?);
    targets.at_most("the gateway's peak memory in MiB, with 100 uploads at once", memory, 128.0);
    targets.verdict()
}

fn write_dump() -> anyhow::Result<PathBuf> {
    let (path, block) = (sandbox::file("dump", "")?, SeaweedFs::random_bytes(BLOCK));
    let mut file = File::create(&path)?;
    (0..BLOCKS).try_for_each(|_| file.write_all(&block))?;
    Ok(path)
}

impl Bench {
    fn agent(&self, round: u8, arguments: &[&str]) -> anyhow::Result<Measured> {
        let command = self.agent_command(round, arguments)?;
        step(format!("tenantry agent {}", arguments[0]), || measure(command))
    }

    fn agent_through(
        &self,
        Front { gateway, key, .. }: &Front,
        round: u8,
    ) -> anyhow::Result<Measured> {
        let mut command = self.agent_command(round, &["backup", "--", "cat"])?;
        command.envs([
            ("TENANTRY_S3_ENDPOINT", &gateway.tls_url),
            ("TENANTRY_S3_CA", &std::fs::read_to_string(&gateway.authority.ca)?),
            ("TENANTRY_S3_KEY", &format!("{TENANT}/agent-{round}")),
            ("AWS_ACCESS_KEY_ID", &key.access_key),
            ("AWS_SECRET_ACCESS_KEY", &key.secret_key),
        ]);
        step("tenantry agent backup, through the gateway", || measure(command))
    }

    fn agent_command(&self, round: u8, arguments: &[&str]) -> anyhow::Result<Command> {
        let mut command = client(&self.tenantry)?;
        command.arg("agent").args(arguments).arg(&self.dump).envs([
            ("TENANTRY_S3_ENDPOINT", &*self.server.tls_url),
            ("TENANTRY_S3_CA", &std::fs::read_to_string(&self.authority.ca)?),
            ("TENANTRY_S3_BUCKET", "backups"),
            ("TENANTRY_S3_KEY", &format!("agent-{round}")),
            ("AWS_ACCESS_KEY_ID", SeaweedFs::ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", SeaweedFs::SECRET_KEY),
        ]);
        Ok(command)
    }

    fn rclone(&self, round: u8) -> anyhow::Result<Measured> {
        let mut command = client(Path::new("bash"))?;
        // Not a pipeline, so that the process which is watched is rclone.
        command.args(["-c", r#"exec "$@" < <(cat "$0")"#]).arg(&self.dump);
        command
            .arg(programs::pinned("rclone")?)
            .args(["rcat", &format!(":s3:backups/rclone-{round}")]);
        command.args([
            "--s3-provider=SeaweedFS",
            "--s3-no-check-bucket",
            "--s3-endpoint",
            &self.server.tls_url,
        ]);
        command.args(["--s3-access-key-id", SeaweedFs::ACCESS_KEY]);
        command.args(["--s3-secret-access-key", SeaweedFs::SECRET_KEY]);
        command.arg("--ca-cert").arg(&self.authority.ca);
        step("rclone rcat", || measure(command))
    }
}

fn client(program: &Path) -> anyhow::Result<Command> {
    let mut command = Process::command(program, &sandbox::folder("client")?);
    // rclone runs with its defaults.
    command.env_remove("GOGC");
    Ok(command)
}

fn measure(command: Command) -> anyhow::Result<Measured> {
    // Flush earlier writes, so that they are not timed.
    Process::output(&mut Command::new("sync"))?;
    let started = Instant::now();
    let (mut process, mut peak_memory) = (Process::start("client", command)?, 0);
    // A process that has ended has no figure.
    while let Ok(peak) = process.peak_memory() {
        peak_memory = peak;
        std::thread::sleep(Duration::from_millis(10));
    }
    let (status, time) = (process.until_exit()?, started.elapsed());
    ensure!(status.success() && peak_memory > 0, "it failed ({status}):\n{}", process.log_tail());
    Ok(Measured { time, peak_memory, log: process.log() })
}
