//! Headless Chromium, for pages in files. It can look up no name, so it reaches nothing.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::{Process, programs, sandbox, skip};

pub struct Browser(PathBuf);

impl Browser {
    pub const PACKAGE: &str = "chromium-headless-shell";

    /// Where Debian's package is unpacked, with those that it needs and the machine lacks.
    pub fn root() -> PathBuf {
        programs::folder().join("chromium")
    }

    /// The unpacked one, else one on `PATH`.
    pub fn find() -> Option<Self> {
        let unpacked = Self::root().join("usr/lib/chromium").join(Self::PACKAGE);
        let installed =
            || [Self::PACKAGE, "chromium", "google-chrome"].into_iter().find_map(programs::on_path);
        unpacked.is_file().then_some(unpacked).or_else(installed).map(Self)
    }

    pub fn find_or_skip() -> Option<Self> {
        Self::find().or_else(|| {
            skip::because(
                "Chromium is not installed: run `cargo xtask setup` on Debian, or put it on PATH",
            )
        })
    }

    /// The page's title, once it has loaded and its scripts have run.
    pub fn title(&self, page: &Path, is_dark: bool) -> anyhow::Result<String> {
        let folder = sandbox::folder("browser")?;
        let libraries = programs::libraries_in(&Self::root());
        let mut command = Process::command(&self.0, &folder);
        command
            .env(
                "LD_LIBRARY_PATH",
                std::env::join_paths([libraries.join("pulseaudio"), libraries])?,
            )
            .args([
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-sync",
            ])
            .args(["--disable-background-networking", "--disable-component-update"])
            .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,900", "--dump-dom"])
            .arg(format!("--user-data-dir={}", folder.display()))
            .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)))
            // It does not start as root with its sandbox.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("file://{}", page.display()));
        let document = Process::output(&mut command)?;
        let title =
            document.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
        Ok(title.context("the page has no title")?.0.to_owned())
    }
}
