//! Downloads Debian's packages and unpacks them into a folder. Nothing on the machine changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use tenantry_testbed::{Process, sandbox};

use crate::progress::step;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Names a Debian mirror, for a machine whose own sources have none, such as Ubuntu.
const MIRROR_VARIABLE: &str = "TENANTRY_DEBIAN_MIRROR";

/// Unpacks packages of the machine's own release, in this order.
pub(super) fn unpack(packages: &[&str], root: &Path) -> anyhow::Result<()> {
    packages.iter().try_for_each(|package| extract(&download(&[], package)?, root))
}

/// Unpacks a package of the machine's own release, and the dependencies that the machine lacks.
pub(super) fn unpack_with_dependencies(package: &str, root: &Path) -> anyhow::Result<()> {
    if installed_version(root, package).is_some() {
        return Ok(());
    }
    step(format!("unpack {package} and what it needs into .tools/"), || {
        let simulation = ["install", "--simulate", "--no-install-recommends", package];
        let plan = Process::output(apt_get(&[]).args(simulation))?;
        let planned = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        unpack(&planned.filter(|other| *other != package).collect::<Vec<_>>(), root)?;
        let archive = download(&[], package)?;
        extract(&archive, root)?;
        record_version(root, package, &version_of(&archive)?)
    })
}

/// Unpacks packages of the named release. Each comes with how its version must start.
pub(super) fn unpack_from(release: &str, pins: &[(&str, &str)], root: &Path) -> anyhow::Result<()> {
    let is_missing = |(package, pin): &&(&str, &str)| {
        !installed_version(root, package).is_some_and(|version| version.starts_with(pin))
    };
    let missing: Vec<_> = pins.iter().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let options = step(format!("read the index of Debian {release}"), || read_index(release))?;
    for (package, pin) in missing {
        let archive = download(&options, package)?;
        let version = version_of(&archive)?;
        ensure!(
            version.starts_with(pin),
            "Debian {release} has {package} {version}, not {pin}*: update xtask/src/setup/mod.rs"
        );
        step(format!("unpack {package} {version} into .tools/"), || extract(&archive, root))?;
        record_version(root, package, &version)?;
    }
    Ok(())
}

/// Downloads a release's index into a folder of its own. Returns the options that make apt use it.
fn read_index(release: &str) -> anyhow::Result<Vec<String>> {
    let state = sandbox::folder("apt")?;
    for folder in ["lists/partial", "cache", "no-parts"] {
        fs::create_dir_all(state.join(folder))?;
    }
    let source =
        format!("deb [signed-by={KEYRING} target=Packages] {} {release} main\n", mirror()?);
    fs::write(state.join("sources.list"), source)?;
    let options = [
        ("Dir::Etc::sourcelist", "sources.list"),
        ("Dir::Etc::sourceparts", "no-parts"),
        ("Dir::State::lists", "lists"),
        ("Dir::Cache", "cache"),
    ]
    .map(|(option, path)| format!("--option={option}={}", state.join(path).display()));
    Process::output(apt_get(&options).args(["update", "--error-on=any"]))?;
    Ok(options.into())
}

/// The Debian mirror that the machine's own sources name.
fn mirror() -> anyhow::Result<String> {
    if let Ok(given) = std::env::var(MIRROR_VARIABLE) {
        return Ok(given);
    }
    let query = ["indextargets", "--format=$(REPO_URI)", "Label: Debian"];
    let mirrors = Process::output(apt_get(&[]).args(query))?;
    mirrors.lines().next().map(str::to_owned).with_context(|| {
        format!("apt knows no Debian mirror: run `apt-get update`, or set {MIRROR_VARIABLE}")
    })
}

fn download(options: &[String], package: &str) -> anyhow::Result<PathBuf> {
    let folder = sandbox::folder("package")?;
    Process::output(apt_get(options).args(["download", "-qq", package]).current_dir(&folder))
        .with_context(|| format!("cannot download Debian's {package}"))?;
    let archive = fs::read_dir(folder)?.next();
    Ok(archive.with_context(|| format!("apt downloaded no file for {package}"))??.path())
}

fn extract(archive: &Path, root: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(root)?;
    Process::output(Command::new("dpkg").arg("-x").arg(archive).arg(root)).map(drop)
}

fn version_of(archive: &Path) -> anyhow::Result<String> {
    let version = Process::output(Command::new("dpkg").arg("-f").arg(archive).arg("Version"))?;
    Ok(version.trim().to_owned())
}

/// It is recorded last, so that an interrupted install is done again.
fn installed_version(root: &Path, package: &str) -> Option<String> {
    fs::read_to_string(root.join(format!("{package}.version"))).ok()
}

fn record_version(root: &Path, package: &str, version: &str) -> anyhow::Result<()> {
    Ok(fs::write(root.join(format!("{package}.version")), version)?)
}

fn apt_get(options: &[String]) -> Command {
    let mut command = Command::new("apt-get");
    command.args(options);
    command
}
