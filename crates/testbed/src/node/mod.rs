//! A one-node cluster that runs real pods: containerd, kubelet, kube-proxy and the scheduler.
//!
//! It has namespaces of its own and no link to the machine's network. A thread that is inside (see
//! [`Node::enter_network`]) reaches it, and so does whatever that thread starts. The cluster's DNS
//! is a stand-in, which only pods use, and nothing enforces NetworkPolicy.

mod dns;
mod image;

use std::fs::{self, File};
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};

use self::dns::Dns;
pub use self::image::Image;
use crate::{ControlPlane, Process, programs, sandbox};

const ENTER_CGROUPS: &str = r#"
    while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs" || exit; done <cgroups
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
        --propagation private bash init.sh "$@"
"#;

pub struct Node {
    pub plane: ControlPlane,
    _dns: Dns,
    machine: Machine,
}

/// The namespaces, and what runs in them.
struct Machine {
    init: Process,
    folder: PathBuf,
}

/// While it lasts, this thread is in the node's network.
pub struct NetworkGuard {
    original: File,
    not_send: PhantomData<*const ()>,
}

impl Node {
    /// Where pods reach a program that was started inside and listens on this address.
    pub const ADDRESS: &str = "10.88.0.1";
    /// An image with a shell. Pods need `imagePullPolicy: Never` or `IfNotPresent`.
    pub const BUSYBOX: &str = "testbed.invalid/busybox:1";

    /// Why no node can run here, if none can. A test hands it to [`crate::skip::because`].
    pub fn skip_reason() -> Option<&'static str> {
        if !rustix::process::geteuid().is_root() {
            Some("a real node needs root")
        } else if !Path::new("/sys/fs/cgroup/memory").is_dir() {
            Some("a real node needs cgroup v1")
        } else if !programs::debian_root().join("usr/bin/containerd").is_file() {
            Some(
                "a real node needs Debian's containerd, which `cargo xtask setup` has not unpacked",
            )
        } else {
            None
        }
    }

    /// Starts the node, and takes the calling thread inside.
    pub fn start() -> anyhow::Result<(Self, NetworkGuard)> {
        let mut machine = Machine::start()?;
        let network = machine.enter_network()?;
        let plane = ControlPlane::start_for_node(Self::ADDRESS)?;
        let mut pause = Image::busybox()?;
        machine.load(&pause, Self::BUSYBOX)?;
        pause.config["Cmd"] = json!(["sleep", "2147483647"]);
        machine.load(&pause, "testbed.invalid/pause:1")?;

        fs::copy(plane.ca(), machine.folder.join("ca.crt"))?;
        std::os::unix::fs::symlink(&plane.kubeconfig, machine.folder.join("kubeconfig"))?;
        machine.init.until_ready(|| {
            let node = plane.api.get("Node", "node")?;
            let is_ready =
                |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
            let conditions = node["status"]["conditions"].as_array().context("no conditions")?;
            ensure!(conditions.iter().any(is_ready) && node["spec"]["taints"].is_null(), "{node}");
            Ok(())
        })?;
        Ok((Self { _dns: Dns::start(plane.api.clone(), Self::ADDRESS)?, plane, machine }, network))
    }

    /// Takes another thread inside.
    pub fn enter_network(&self) -> anyhow::Result<NetworkGuard> {
        self.machine.enter_network()
    }

    /// Makes an image available to pods under this `name:tag`.
    pub fn load(&self, image: &Image, name: &str) -> anyhow::Result<()> {
        self.machine.load(image, name)
    }

    /// Runs an nftables script in the node's network. Pods' packets to each other pass the `inet`
    /// forward hook, and those to [`Self::ADDRESS`] the input hook.
    pub fn nft(&self, script: &str) -> anyhow::Result<()> {
        self.machine.run(&["nft", "-f"], &sandbox::file("rules.nft", script)?)
    }

    /// From now on, drops what a namespace's pods, later ones too, send to a TCP port of another
    /// pod, be it directly or through a Service.
    pub fn drop_packets(&self, namespace: &str, port: u16) -> anyhow::Result<()> {
        self.nft(&format!(
            "add set inet pods in-{namespace} {{ type ipv4_addr; }}
             add chain inet pods forward {{ type filter hook forward priority 0; }}
             add rule inet pods forward ip saddr @in-{namespace} tcp dport {port} drop\n"
        ))
    }

    /// The log of the pod `namespace/name`.
    pub fn log(&self, pod: &str) -> anyhow::Result<String> {
        let api = &self.plane.api;
        api.send("GET", &api.path("Pod", &format!("{pod}/log"))?, "*/*", &Value::Null)?.ok()
    }
}

impl Machine {
    fn start() -> anyhow::Result<Self> {
        let folder = sandbox::folder("node")?;
        fs::write(folder.join("init.sh"), include_str!("init.sh"))?;
        make_cgroups(&folder)?;
        let mut command = command("sh", &folder);
        command.args(["-c", ENTER_CGROUPS, "node", Node::ADDRESS]);
        command.arg(programs::debian_root().join("usr/lib/cni"));
        let mut machine = Self { init: Process::start("node", command)?, folder };
        machine.init.until_ready(|| Ok(fs::metadata(machine.folder.join("network-is-up"))?))?;
        Ok(machine)
    }

    fn enter_network(&self) -> anyhow::Result<NetworkGuard> {
        let original = File::open("/proc/thread-self/ns/net")?;
        enter(&File::open(format!("/proc/{}/ns/net", self.init.id()))?)?;
        Ok(NetworkGuard { original, not_send: PhantomData })
    }

    fn load(&self, image: &Image, name: &str) -> anyhow::Result<()> {
        let archive = image.archive(name)?;
        let import = ["ctr", "--namespace=k8s.io", "images", "import"];
        // containerd may still be starting.
        crate::wait::for_ok(|| self.run(&import, &archive))?;
        Ok(fs::remove_file(archive)?)
    }

    fn run(&self, words: &[&str], file: &Path) -> anyhow::Result<()> {
        let mut command = command("nsenter", &self.folder);
        command.args(["--target", &self.init.id().to_string(), "--net", "--mount"]);
        Process::output(command.args(words).arg(file)).map(drop)
    }
}

impl Drop for NetworkGuard {
    fn drop(&mut self) {
        enter(&self.original).expect("a thread can go back to where it came from");
    }
}

fn enter(namespace: &File) -> anyhow::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}

/// A command that finds the unpacked and the pinned programs.
fn command(program: &str, folder: &Path) -> Command {
    let (debian, conda) = (programs::debian_root(), programs::conda_prefix());
    let (debian, conda) = (debian.display(), conda.display());
    let mut command = Process::command(program, folder);
    command
        .env("PATH", format!("{debian}/usr/bin:{debian}/usr/sbin:/usr/sbin:/usr/bin:{conda}/bin"));
    command.env("LD_LIBRARY_PATH", programs::libraries_in(&programs::debian_root()));
    command
}

/// One cgroup below the caller's own in every hierarchy, so that the caller's limits still apply.
/// They are listed in the file `cgroups`, from which the sandbox removes them.
fn make_cgroups(folder: &Path) -> anyhow::Result<()> {
    let name = format!("tenantry-{}", folder.file_name().context("no name")?.display());
    let mut listed = String::new();
    for line in fs::read_to_string("/proc/self/cgroup")?.lines() {
        let (controllers, path) = line
            .split_once(':')
            .and_then(|fields| fields.1.split_once(':'))
            .context("no cgroup")?;
        let hierarchy = if controllers.is_empty() {
            "unified"
        } else {
            controllers.trim_start_matches("name=")
        };
        let parent = PathBuf::from(format!("/sys/fs/cgroup/{hierarchy}{path}"));
        let own = parent.join(&name);
        listed = format!("{listed}{}\n", own.display());
        fs::write(folder.join("cgroups"), &listed)?;
        fs::create_dir(&own).with_context(|| format!("cannot make {}", own.display()))?;
        if controllers == "cpuset" {
            for file in ["cpuset.cpus", "cpuset.mems"] {
                fs::write(own.join(file), fs::read(parent.join(file))?)?;
            }
        }
    }
    Ok(())
}
