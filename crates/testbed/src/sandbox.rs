//! Ends every program and removes every file of a run, however the run ends.
//!
//! Every program joins one process group and keeps its files below one folder. A small shell
//! outside that group waits for this process's end of a pipe to close, which even `kill -9` does,
//! and then ends the group and removes the folder, and any node's cgroups.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};

use anyhow::Context;

use crate::mutex::lock;

const REAPER: &str = r#"
    read -r _
    while [ -e "$2/keep" ]; do sleep 0.5; done
    kill -s KILL -- "-$1"
    sleep 0.2
    cat "$2"/node-*/cgroups | while read -r cgroup; do
        for _ in $(seq 100); do
            [ -d "$cgroup" ] && ! find "$cgroup" -depth -type d -delete || break
            sleep 0.1
        done
    done
    rm -rf "$2" || { sleep 2; rm -rf "$2"; }
"#;
/// Below the range from which the kernel picks ports for outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..30_000;

struct Sandbox {
    root: PathBuf,
    /// Does nothing but keep the group's id from being given to anything else.
    group_leader: Child,
    reaper: Child,
    /// Asks [`reserve_ports`] for a port.
    ports: mpsc::Sender<mpsc::Sender<Option<u16>>>,
}

static SANDBOX: Mutex<Option<Sandbox>> = Mutex::new(None);

fn with<T>(work: impl FnOnce(&mut Sandbox) -> anyhow::Result<T>) -> anyhow::Result<T> {
    match &mut *lock(&SANDBOX) {
        Some(sandbox) => work(sandbox),
        empty => work(empty.insert(Sandbox::open().context("cannot set up a sandbox")?)),
    }
}

impl Sandbox {
    fn open() -> anyhow::Result<Self> {
        let root = tempfile::Builder::new().prefix("tenantry-").tempdir()?.keep();
        let detached = |command: &mut Command, stdin| {
            command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
            command.process_group(0).spawn()
        };
        let group_leader = detached(Command::new("sleep").arg("2000000000"), Stdio::null())?;
        let mut reaper = Command::new("sh");
        reaper.args(["-c", REAPER, "reaper", &group_leader.id().to_string()]).arg(&root);
        let reaper = detached(&mut reaper, Stdio::piped())?;
        let (ports, requests) = mpsc::channel();
        std::thread::spawn(move || reserve_ports(requests));
        Ok(Self { root, group_leader, reaper, ports })
    }
}

/// A new folder, which goes when the run ends.
pub fn folder(name: &str) -> anyhow::Result<PathBuf> {
    with(|sandbox| {
        Ok(tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(&sandbox.root)?.keep())
    })
}

/// A new file with this content, which goes when the run ends.
pub fn file(name: &str, content: impl AsRef<[u8]>) -> anyhow::Result<PathBuf> {
    let path = folder("file")?.join(name);
    std::fs::write(&path, content)?;
    Ok(path)
}

/// Starts a program that ends, at the latest, when the run does.
pub fn spawn(command: &mut Command) -> anyhow::Result<Child> {
    with(|sandbox| Ok(command.process_group(sandbox.group_leader.id().try_into()?).spawn()?))
}

/// A free loopback port that no other run on this machine is given, even while nothing listens.
pub fn port() -> anyhow::Result<u16> {
    let (reply, replies) = mpsc::channel();
    with(|sandbox| Ok(sandbox.ports.send(reply)?))?;
    replies.recv()?.context("no free port")
}

/// On a thread that never enters a node, whose ports must differ from the machine's as well:
/// SeaweedFS names sockets in `/tmp` after them.
fn reserve_ports(requests: mpsc::Receiver<mpsc::Sender<Option<u16>>>) {
    let reserve = |port: u16| {
        let name = SocketAddr::from_abstract_name(format!("tenantry-port-{port}")).ok()?;
        let reservation = UnixDatagram::bind_addr(&name).ok()?;
        // Not a trial bind: a thread that forks meanwhile would hold the port for a moment.
        let is_in_use = std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
        (!is_in_use && !has_foreign_socket(port)).then_some((port, reservation))
    };
    let mut reservations = Vec::new();
    for reply in requests {
        let (port, reservation) = PORTS.into_iter().find_map(reserve).unzip();
        reservations.extend(reservation);
        let _ = reply.send(port);
    }
}

/// A SeaweedFS that is killed leaves its sockets, and another user's could not replace them.
fn has_foreign_socket(port: u16) -> bool {
    ["master", "volume", "filer", "s3"].iter().any(|server| {
        std::fs::metadata(format!("/tmp/seaweedfs-{server}-grpc-{port}.sock"))
            .is_ok_and(|socket| socket.uid() != rustix::process::geteuid().as_raw())
    })
}

/// Ends everything, waits until it is gone, and exits. Other threads can start nothing meanwhile.
pub fn exit(code: i32) -> ! {
    let mut sandbox = lock(&SANDBOX);
    if let Some(sandbox) = &mut *sandbox {
        // `wait` closes the pipe first. A failure leaves the reaper to finish by itself.
        let _ = (sandbox.reaper.wait(), sandbox.group_leader.wait());
    }
    std::process::exit(code)
}

/// Lets everything outlive this process, until [`release`] is given the folder returned.
/// The caller must exit without dropping what it has started.
pub fn keep() -> anyhow::Result<PathBuf> {
    with(|sandbox| {
        std::fs::write(sandbox.root.join("keep"), "")?;
        Ok(sandbox.root.clone())
    })
}

/// Ends what an earlier run kept. Returns whether there was anything.
pub fn release(root: &Path) -> anyhow::Result<bool> {
    if std::fs::remove_file(root.join("keep")).is_err() {
        return Ok(false);
    }
    crate::wait::until("the kept programs have ended", || Ok(!root.exists()))?;
    Ok(true)
}
