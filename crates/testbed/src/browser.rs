//! Headless Chromium, driven over its DevTools pipe. It can look up no name, so it reaches only loopback.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::json::text;
use crate::{Process, programs, sandbox, skip};

const DEADLINE: Duration = Duration::from_mins(1);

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

    /// A window of this many CSS pixels.
    pub fn tab(&self, (width, height): (u32, u32), is_dark: bool) -> anyhow::Result<Tab> {
        let folder = sandbox::folder("browser")?;
        let libraries = programs::libraries_in(&Self::root());
        let mut command = Process::command("sh", &folder);
        // It reads commands from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >browser.log 2>&1"#]).arg(&self.0);
        command
            .env(
                "LD_LIBRARY_PATH",
                std::env::join_paths([libraries.join("pulseaudio"), libraries])?,
            )
            .args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic"])
            .args(["--no-first-run", "--disable-sync", "--hide-scrollbars"])
            .args(["--disable-background-networking", "--disable-component-update"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", folder.display()))
            // It does not start as root with its sandbox.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut process = sandbox::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let (answers, (sender, messages)) = (process.stdout.take().context("no pipe")?, channel());
        std::thread::spawn(move || {
            let mut all = BufReader::new(answers).split(0).map_while(Result::ok);
            all.try_for_each(|message| sender.send(message))
        });

        let mut tab = Tab { process, messages, session: None, calls: 0, events: Vec::new() };
        let target = tab.call("Target.createTarget", &json!({"url": "about:blank"}))?;
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        tab.session = Some(tab.call("Target.attachToTarget", &attach)?["sessionId"].take());
        for domain in ["Page", "Network", "Log"] {
            tab.call(&format!("{domain}.enable"), &json!({}))?;
        }
        let size = json!({"width": width, "height": height, "screenWidth": width, "screenHeight": height, "deviceScaleFactor": 1, "mobile": width < 600});
        tab.call("Emulation.setDeviceMetricsOverride", &size)?;
        let scheme = json!({"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }});
        tab.call("Emulation.setEmulatedMedia", &json!({"features": [scheme]}))?;
        Ok(tab)
    }

    /// The page's title, once it has loaded and its scripts have run.
    pub fn title(&self, page: &Path, is_dark: bool) -> anyhow::Result<String> {
        let mut tab = self.tab((1200, 900), is_dark)?;
        tab.open(&format!("file://{}", page.display()))?;
        Ok(text(&tab.evaluate("document.title")?).to_owned())
    }
}

pub struct Tab {
    process: Child,
    messages: Receiver<Vec<u8>>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
}

impl Tab {
    pub fn open(&mut self, url: &str) -> anyhow::Result<()> {
        self.load(|tab| tab.call("Page.navigate", &json!({"url": url})).map(drop))
    }

    /// The page's content security policy does not hold for it.
    pub fn evaluate(&mut self, expression: &str) -> anyhow::Result<Value> {
        let mut answer = self
            .call("Runtime.evaluate", &json!({"expression": expression, "returnByValue": true}))?;
        ensure!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        Ok(answer["result"]["value"].take())
    }

    pub fn type_text(&mut self, text: &str) -> anyhow::Result<()> {
        self.call("Input.insertText", &json!({"text": text})).map(drop)
    }

    pub fn press_tab(&mut self) -> anyhow::Result<()> {
        self.press(&json!({"key": "Tab", "windowsVirtualKeyCode": 9}))
    }

    /// On a link or in a form. Returns once the next page has loaded.
    pub fn press_enter(&mut self) -> anyhow::Result<()> {
        self.load(|tab| {
            tab.press(&json!({"key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}))
        })
    }

    /// Of the window, as PNG.
    pub fn screenshot(&mut self) -> anyhow::Result<Vec<u8>> {
        Ok(BASE64_STANDARD
            .decode(text(&self.call("Page.captureScreenshot", &json!({}))?["data"]))?)
    }

    /// Every URL that it has asked for.
    pub fn requests(&self) -> Vec<&str> {
        self.reported("Network.requestWillBeSent")
            .map(|event| text(&event["request"]["url"]))
            .collect()
    }

    /// What the browser has refused or warned of, apart from answers' status codes.
    pub fn complaints(&self) -> Vec<&str> {
        let entries = self.reported("Log.entryAdded").map(|event| &event["entry"]);
        let entries =
            entries.filter(|entry| entry["source"] != "network" && entry["level"] != "verbose");
        entries.map(|entry| text(&entry["text"])).collect()
    }

    fn reported<'a>(&'a self, method: &'a str) -> impl Iterator<Item = &'a Value> {
        self.events
            .iter()
            .filter(move |event| event["method"] == method)
            .map(|event| &event["params"])
    }

    fn press(&mut self, key: &Value) -> anyhow::Result<()> {
        ["keyDown", "keyUp"].into_iter().try_for_each(|kind| {
            self.call("Input.dispatchKeyEvent", &crate::objects::merged(json!({"type": kind}), key))
                .map(drop)
        })
    }

    fn load(&mut self, cause: impl FnOnce(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let loads = |tab: &Self| tab.reported("Page.loadEventFired").count();
        let before = loads(self);
        cause(self)?;
        while loads(self) == before {
            let event = self.receive()?;
            self.events.push(event);
        }
        Ok(())
    }

    fn call(&mut self, method: &str, parameters: &Value) -> anyhow::Result<Value> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.process
            .stdin
            .as_mut()
            .context("no pipe")?
            .write_all(format!("{call}\0").as_bytes())?;
        loop {
            let mut message = self.receive()?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {message}");
                return Ok(message["result"].take());
            }
            self.events.push(message);
        }
    }

    fn receive(&self) -> anyhow::Result<Value> {
        let message =
            self.messages.recv_timeout(DEADLINE).context("the browser does not answer")?;
        Ok(serde_json::from_slice(&message)?)
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
