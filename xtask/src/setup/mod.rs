//! Installs programs into `.tools/`, without root. Each part is a no-op once it is current.
//!
//! To add a program, add one line: to `environment.yml`, [`FROM_DEBIAN`] or [`FROM_PYPI`].

mod apt;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use tenantry_testbed::{Browser, Node, Process, programs, workspace_root};

use crate::progress::{Step, step};

/// Packages of the machine's own Debian release. Each is unpacked with the dependencies that the
/// machine lacks. Tests run them with `programs::debian_command`.
const FROM_DEBIAN: &[&str] = &["age", "mariadb-client", "mariadb-server-core"];

/// Tests find their programs, and a `python` that imports them, with `programs::from_pypi`.
#[rustfmt::skip]
const FROM_PYPI: &[&str] = &[
    "barman[cloud]==3.19.1",
    "boto3==1.45.9",
    "focus-validator==2.2.1",
    "mypy==2.5.0",
    // Older than what focus-validator asks for.
    "pyarrow==21.0.0",
    "ruff==0.17.8",
];

/// focus-validator needs this Python.
const PYTHON_FROM_CONDA: [&str; 3] = ["python=3.12", "pip", "sqlite"];

/// The Debian release that has current engines, which conda-forge lacks.
const NEWER_RELEASE: &str = "forky";

/// Go programs of that release, which run on older ones too, and how each version must start.
/// The release still changes, so only the major version is pinned.
const FROM_NEWER_DEBIAN: &[(&str, &str)] = &[
    ("etcd-client", "3."),
    ("etcd-server", "3."),
    ("prometheus", "3."),
    ("prometheus-node-exporter", "1."),
    ("promtool", "3."),
    ("victoria-metrics", "1."),
];

/// What a real node runs on, from the machine's own release. containerd is last, because
/// `Node::skip_reason` takes it as the sign that all are there.
const FOR_A_NODE: &[&str] = &[
    "runc",
    "containernetworking-plugins",
    "busybox-static",
    "nftables",
    "libnftables1",
    "libnftnl11",
    "libjansson4",
    "libedit2",
    "libxtables12",
    "libmnl0",
    "containerd",
];

pub(crate) fn everything() -> anyhow::Result<()> {
    servers()?;
    node_programs();
    for package in FROM_DEBIAN {
        optional(apt::unpack_with_dependencies(package, &programs::debian_root()));
    }
    if Browser::find().is_none() {
        optional(apt::unpack_with_dependencies(Browser::PACKAGE, &Browser::root()));
    }
    python_environment()
}

/// The Kubernetes control plane, the databases and the metrics stores.
pub(crate) fn servers() -> anyhow::Result<()> {
    conda_environment()?;
    engines();
    Ok(())
}

/// Current versions of etcd, Prometheus and VictoriaMetrics, and promtool 2.
pub(crate) fn engines() {
    optional(apt::unpack_from(NEWER_RELEASE, FROM_NEWER_DEBIAN, &programs::newer_debian_root()));
    optional(apt::unpack_from("bookworm", &[("prometheus", "2.")], &programs::prometheus_2_root()));
}

/// Only where a node could run once they are there.
pub(crate) fn node_programs() {
    if Node::skip_reason().is_some_and(|reason| reason.contains("containerd")) {
        optional(step("unpack containerd and what it needs into .tools/", || {
            apt::unpack(FOR_A_NODE, &programs::debian_root())
        }));
    }
}

/// Debian's packages need apt. Without them the setup goes on, and tests report themselves skipped.
fn optional(result: anyhow::Result<()>) {
    if let Err(error) = result {
        eprintln!("  --  {error:#}\n      The tests that need this will be skipped.");
    }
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
    let stamp = prefix.join("installed.txt");
    let installed = fs::read_to_string(&stamp).unwrap_or_default();
    let has_all = |pins: &[&str]| pins.iter().all(|pin| installed.lines().any(|line| line == *pin));
    if has_all(&PYTHON_FROM_CONDA) && has_all(FROM_PYPI) {
        return Ok(());
    }
    conda_environment()?;
    step("install Python and the packages from PyPI into .tools/", || {
        if !has_all(&PYTHON_FROM_CONDA) {
            create_environment(&prefix, PYTHON_FROM_CONDA.into_iter())?;
        }
        // barman needs psycopg2, which is compiled against the pinned PostgreSQL's library.
        let (conda, path) =
            (programs::conda_prefix(), std::env::var_os("PATH").unwrap_or_default());
        let path = std::env::join_paths(
            [conda.join("bin")].into_iter().chain(std::env::split_paths(&path)),
        )?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        pip.env("PATH", path).env("LDFLAGS", format!("-Wl,-rpath,{}", conda.join("lib").display()));
        run(pip.args(["install", "--quiet", "--no-cache-dir"]).args(FROM_PYPI))?;
        Ok(fs::write(stamp, [&PYTHON_FROM_CONDA, FROM_PYPI].concat().join("\n"))?)
    })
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

/// Runs a command quietly, and shows its output only if it fails.
pub(crate) fn run(command: &mut Command) -> anyhow::Result<()> {
    Process::output(command).map(drop)
}
