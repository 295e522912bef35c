//! Installs programs into `.tools/`, without root. Each part is a no-op once it is current.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use tenantry_testbed::{Browser, Node, Process, programs, workspace_root};

use crate::progress::Step;

/// Programs that conda-forge lacks, and the Debian packages that may hold them.
const FROM_DEBIAN: &[(&str, &[&str])] =
    &[("promtool", &["promtool", "prometheus"]), ("victoria-metrics", &["victoria-metrics"])];

/// focus-validator needs this Python, and an older pyarrow than it asks for.
const PYTHON_FROM_CONDA: [&str; 3] = ["python=3.12", "pip", "sqlite"];
const PYTHON_FROM_PYPI: [&str; 2] = ["focus-validator==2.2.1", "pyarrow==21.0.0"];

pub(crate) fn everything() -> anyhow::Result<()> {
    conda_environment()?;
    debian_programs();
    node_programs();
    browser();
    python_environment()
}

pub(crate) fn conda_environment() -> anyhow::Result<()> {
    ensure!(cfg!(target_os = "linux"), "the pinned Kubernetes programs run on Linux only");
    let pins_file = workspace_root().join("environment.yml");
    let pins = fs::read_to_string(&pins_file).context("cannot read environment.yml")?;
    let prefix = programs::conda_prefix();
    // Written last, so that an interrupted install is done again.
    let stamp = prefix.join("installed.yml");
    let installed = fs::read_to_string(&stamp).unwrap_or_default();
    if pins.lines().all(|pin| installed.lines().any(|line| line == pin)) {
        return Ok(());
    }

    let step = Step::start("install the programs in environment.yml into .tools/");
    let packages = pins.lines().filter_map(|line| line.trim().strip_prefix("- "));
    create_environment(&prefix, packages.filter(|package| package.contains('=')))?;
    fs::write(stamp, pins)?;
    step.done();
    Ok(())
}

pub(crate) fn python_environment() -> anyhow::Result<()> {
    let prefix = programs::python_prefix();
    let (stamp, pins) = (
        prefix.join("installed.txt"),
        [&PYTHON_FROM_CONDA[..], &PYTHON_FROM_PYPI].concat().join("\n"),
    );
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        let step = Step::start("install focus-validator into .tools/");
        create_environment(&prefix, PYTHON_FROM_CONDA.into_iter())?;
        run(Command::new(prefix.join("bin/pip"))
            .args(["install", "--quiet"])
            .args(PYTHON_FROM_PYPI))?;
        fs::write(stamp, pins)?;
        step.done();
    }
    Ok(())
}

fn create_environment<'a>(
    prefix: &Path,
    packages: impl Iterator<Item = &'a str>,
) -> anyhow::Result<()> {
    let client = ["micromamba", "mamba", "conda"].into_iter().find_map(programs::on_path).context(
        "a conda client is needed to install the pinned programs: put micromamba, mamba or conda on PATH",
    )?;
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot clear {}", prefix.display()))?;
    }
    // `create` with package names is the one form that all three clients read alike.
    run(Command::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(packages))
}

/// Best effort: the tests that need a program which is still missing report themselves skipped.
pub(crate) fn debian_programs() {
    for &(program, packages) in FROM_DEBIAN {
        if programs::from_debian(program).is_some() {
            continue;
        }
        let step = Step::start(format!("unpack {program} from Debian's packages into .tools/"));
        let has_it =
            |package: &&str| unpack(package).is_ok() && programs::from_debian(program).is_some();
        if packages.iter().any(has_it) {
            step.done();
        } else {
            drop(step);
            eprintln!("  --  `apt-get download` has no {program}; put it on PATH to run its tests");
        }
    }
}

/// What a real node runs on. Only root could start one.
pub(crate) fn node_programs() {
    if Node::skip_reason().is_some_and(|reason| reason.contains("containerd")) {
        let step =
            Step::start("unpack containerd and what it needs from Debian's packages into .tools/");
        if Node::PACKAGES.into_iter().try_for_each(unpack).is_ok() {
            step.done();
        }
    }
}

/// Best effort, like [`debian_programs`].
fn browser() {
    if Browser::find().is_some() {
        return;
    }
    let step = Step::start("unpack Chromium and what it needs from Debian's packages into .tools/");
    let simulation = ["install", "--simulate", "--no-install-recommends", Browser::PACKAGE];
    let plan = Process::output(Command::new("apt-get").args(simulation)).unwrap_or_default();
    // In apt's order the browser comes last, so it is there only if all the rest is.
    let mut packages =
        plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    if packages.all(|package| unpack_into(&Browser::root(), package).is_ok())
        && Browser::find().is_some()
    {
        step.done();
    }
}

fn unpack(package: &str) -> anyhow::Result<()> {
    unpack_into(&programs::debian_root(), package)
}

fn unpack_into(root: &Path, package: &str) -> anyhow::Result<()> {
    fs::create_dir_all(programs::folder())?;
    let download = tempfile::tempdir_in(programs::folder())?;
    run(Command::new("apt-get").args(["download", "-qq", package]).current_dir(download.path()))?;
    let archive = fs::read_dir(download.path())?.next().context("nothing was downloaded")??.path();
    run(Command::new("dpkg").arg("-x").arg(archive).arg(root))
}

/// Runs a command quietly, and shows its output only if it fails.
pub(crate) fn run(command: &mut Command) -> anyhow::Result<()> {
    Process::output(command).map(drop)
}
