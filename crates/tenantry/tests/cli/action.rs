//! The GitHub Action's script. A folder stands in for GitHub's releases.

use std::fs;

use anyhow::Result;
use tenantry_testbed::{Process, sandbox, workspace_root};

#[test]
fn it_runs_the_release_that_it_is_pinned_to_unless_the_checksum_differs() -> Result<()> {
    let folder = sandbox::folder("action")?;
    let name = format!("tenantry-1.2.3-{}-linux", std::env::consts::ARCH);
    let script = format!(
        r#"mkdir -p {name} o/r/releases/download/v1.2.3 'my rules' && ln -s "$0" {name}/tenantry
        cp "$1/examples/alerts/rules/backups.yaml" 'my rules/'
        git init -q && git add 'my rules' && git -c user.name=t -c user.email=t@example.org commit -qm first
        cd o/r/releases/download/v1.2.3 && tar -czf {name}.tar.gz -C "$HOME" {name} && sha256sum tenantry-* > SHA256SUMS"#
    );
    let mut set_up = Process::command("sh", &folder);
    Process::output(
        set_up.args(["-ec", &script, env!("CARGO_BIN_EXE_tenantry")]).arg(workspace_root()),
    )?;
    let action = |base: &str| {
        let output = Process::command(workspace_root().join(".github/check.sh"), &folder)
            .envs([
                ("PATH", "/usr/bin:/bin"),
                ("ACTION_REPOSITORY", "o/r"),
                ("ACTION_REF", "v1.2.3"),
            ])
            .envs([
                ("CHECK_PATHS", "my rules\n"),
                ("CHECK_ARGUMENTS", "--prometheus-version\n3"),
                ("CHECK_BASE", base),
            ])
            .env("GITHUB_SERVER_URL", format!("file://{}", folder.display()))
            .env("RUNNER_TEMP", sandbox::folder("runner")?)
            .output()?;
        anyhow::Ok((
            output.status.code(),
            String::from_utf8([output.stdout, output.stderr].concat())?,
        ))
    };

    let (code, printed) = action("")?;
    assert!(
        code == Some(1) && printed.contains("::error file=my rules/backups.yaml,line=5"),
        "{printed}"
    );
    let (code, printed) = action("HEAD")?;
    assert!(code == Some(0) && !printed.contains("::error"), "{printed}");

    fs::write(folder.join(format!("o/r/releases/download/v1.2.3/{name}.tar.gz")), "other")?;
    let (code, printed) = action("HEAD")?;
    assert!(code != Some(0) && printed.contains("FAILED"), "{printed}");
    Ok(())
}
