//! `cargo xtask dist`: one archive with all that an installation needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use tenantry_testbed::workspace_root;
use tenantry_testbed::{ControlPlane, Operator, Process, cargo, objects, programs, sandbox, wait};

use crate::progress::step;
use crate::setup;

/// Each shell, and the name under which it looks for the script.
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "tenantry.bash"), ("zsh", "_tenantry"), ("fish", "tenantry.fish")];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Install no servers, and so do not run the meter from the archive. It takes helm from PATH
    #[arg(long)]
    without_servers: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let helm = if args.without_servers {
        programs::on_path("helm").context("helm is not on PATH")?
    } else {
        setup::servers()?;
        programs::pinned("helm")?
    };
    let tenantry = cargo::build_tenantry("release")?;
    let name = format!("tenantry-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let archive = step("pack", || pack(&tenantry, &helm, &name))?;
    let unpacked =
        step("unpack it elsewhere, and check the example", || smoke_test(&archive, &name))?;
    if !args.without_servers {
        step("run the meter, and kubectl tenantry status", || run_on_cluster(&unpacked))?;
    }
    println!("{}", archive.display());
    Ok(())
}

fn pack(tenantry: &Path, helm: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let (root, staging) = (workspace_root(), sandbox::folder("dist")?);
    let content = staging.join(name);
    fs::create_dir_all(content.join("completions"))?;
    fs::copy(tenantry, content.join("tenantry"))?;
    std::os::unix::fs::symlink("tenantry", content.join("kubectl-tenantry"))?;
    for (shell, file) in COMPLETIONS {
        let script = Process::output(Command::new(tenantry).args(["completions", shell]))?;
        fs::write(content.join("completions").join(file), script)?;
    }
    let mut helm = Process::command(helm, &staging);
    Process::output(helm.arg("package").arg(root.join("charts/tenantry")).args(["-d", name]))?;
    let manual = [
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "LICENSE",
        "README.md",
        "SECURITY.md",
        "charts",
        "docs",
        "examples",
        "crates/server/openapi.json",
    ];
    let mut copy = Command::new("cp");
    Process::output(copy.current_dir(&root).args(["-r", "--parents"]).args(manual).arg(&content))?;

    let folder = tenantry.ancestors().nth(2).context("no target folder")?.join("dist");
    fs::create_dir_all(&folder)?;
    let file = format!("{name}.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-C"]).arg(&staging);
    Process::output(tar.arg("-czf").arg(folder.join(&file)).arg(name))?;
    let sum = Process::output(Command::new("sha256sum").current_dir(&folder).arg(&file))?;
    fs::write(folder.join(format!("{file}.sha256")), sum)?;
    Ok(folder.join(file))
}

/// An archive that was never opened is not known to work.
fn smoke_test(archive: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let elsewhere = sandbox::folder("unpacked")?;
    Process::output(Process::command("tar", &elsewhere).arg("-xzf").arg(archive))?;
    let (folder, tenantry) = (elsewhere.join(name), elsewhere.join(name).join("tenantry"));

    let mut image_root = Command::new(workspace_root().join("image-root.sh"));
    Process::output(image_root.arg(&tenantry).arg(elsewhere.join("image")))
        .context("the binary is not static")?;

    let check = Process::command(&tenantry, &folder).args(["check", "examples"]).output()?;
    ensure!(check.status.code() == Some(1), "the example's faults were not found: {check:?}");
    Ok(folder)
}

fn run_on_cluster(folder: &Path) -> anyhow::Result<()> {
    let (tenantry, plane) = (folder.join("tenantry"), ControlPlane::start()?);
    plane.api.apply_yaml(&Operator::crds(&tenantry)?)?;
    plane.api.create(&objects::monitor("default/shop", "shop"))?;
    plane.api.create(&objects::ready_pod("default/shop", "shop", &serde_json::json!({})))?;
    let _meter = Operator::start(&tenantry, &plane.kubeconfig, &["--enable=meter"])?;
    wait::for_ok(|| plane.api.get("Workload", "default/pod-shop"))?;
    let mut kubectl = Process::command(programs::pinned("kubectl")?, folder);
    kubectl.env("PATH", folder).env("KUBECONFIG", &plane.kubeconfig);
    Process::output(kubectl.args(["tenantry", "status", "-A"])).map(drop)
}
