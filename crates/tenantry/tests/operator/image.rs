//! The Dockerfile's last stage, built by Buildah. Its first needs a registry, so the test runs the
//! scripts of that stage itself.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Node, Process, cargo, programs, sandbox, skip, workspace_root};

#[test]
fn the_image_builds_and_its_entry_point_runs_as_its_user() -> Result<()> {
    if let Some(reason) = Node::skip_reason() {
        return skip::because(reason).unwrap_or(Ok(()));
    }
    let (root, folder) = (workspace_root(), sandbox::folder("image")?);
    let run = |program: &str, words: &str| {
        Process::output(Process::command(program, &folder).args(words.split(' ')))
    };
    let mut lay_out = Process::command(root.join("image-root.sh"), &folder);
    Process::output(lay_out.arg(cargo::static_tenantry()?).arg("stage/image"))?;
    run("mkdir", "context unpacked")?;
    fs::write(folder.join("policy.json"), r#"{"default": [{"type": "insecureAcceptAnything"}]}"#)?;

    let mut buildah = Process::command("unshare", &folder);
    buildah.env("CONTAINERS_HELPER_BINARY_DIR", programs::conda_prefix().join("lib/podman"));
    buildah.arg("--net").arg(programs::pinned("buildah")?).arg("--storage-driver=vfs");
    buildah.arg("--root").arg(folder.join("root")).arg("--runroot").arg(folder.join("run"));
    let words = "build --signature-policy=policy.json --isolation=chroot --pull=never --build-context=build=stage --tag=dir:built --file";
    Process::output(buildah.args(words.split(' ')).arg(root.join("Dockerfile")).arg("context"))?;

    let read = |name: &str| {
        anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.join("built").join(name))?)?)
    };
    let blob = |entry: &Value| text(&entry["digest"]).replace("sha256:", "");
    let manifest = read("manifest.json")?;
    for layer in items(&manifest["layers"]) {
        run("tar", &format!("-xf built/{} -C unpacked", blob(layer)))?;
    }
    let config = read(&blob(&manifest["config"]))?["config"].take();
    assert_eq!(
        (text(&config["User"]), &config["Env"]),
        ("65532:65532", &json!(["PATH=/usr/local/bin"]))
    );
    let words = format!(
        "--root=unpacked --setuid=65532 --setgid=65532 {} --version",
        text(&config["Entrypoint"][0])
    );
    assert_eq!(run("unshare", &words)?.trim(), concat!("tenantry ", env!("CARGO_PKG_VERSION")));
    Ok(())
}
