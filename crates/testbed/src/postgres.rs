//! PostgreSQL, with a password and, if asked for, TLS.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Authority, Process, Signal, programs, sandbox};

/// PostgreSQL does not run as root, so root starts it as `nobody`.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    folder: PathBuf,
}

impl Postgres {
    /// The superuser.
    pub const USER: &str = "postgres";
    pub const PASSWORD: &str = "testbed-pg-secret";

    pub fn start() -> anyhow::Result<Self> {
        Self::start_with(None)
    }

    /// With an authority, it offers TLS as well.
    pub fn start_with(tls: Option<&Authority>) -> anyhow::Result<Self> {
        let folder = sandbox::folder("postgres")?;
        let account = Account::choose()?;
        account.take(&folder)?;
        let private_file = |name: &str, content: &[u8]| {
            let path = folder.join(name);
            fs::write(&path, content)?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            account.take(&path).map(|()| path)
        };
        output(
            account
                .command("initdb", &folder)?
                .args(["--pgdata=data", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"])
                .args(["--no-sync", "--username", Self::USER, "--pwfile"])
                .arg(private_file("password", Self::PASSWORD.as_bytes())?),
        )?;

        let port = sandbox::port()?;
        let mut command = account.command("postgres", &folder)?;
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port.to_string(), "--fsync=off"]);
        // Nothing outside its folder, where a kill would leave it behind.
        command.args(["--unix_socket_directories=", "--dynamic_shared_memory_type=mmap"]);
        if let Some(Authority { certificate, key, .. }) = tls {
            command.arg("--ssl=on");
            for (setting, file) in [("ssl_cert_file", certificate), ("ssl_key_file", key)] {
                let copy = private_file(setting, &fs::read(file)?)?;
                command.arg(format!("--{setting}={}", copy.display()));
            }
        }
        let mut server = Self { process: Process::start("postgres", command)?, port, folder };
        server.until_ready()?;
        Ok(server)
    }

    /// The superuser's URL for a database, password included.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://{}:{}@127.0.0.1:{}/{database}", Self::USER, Self::PASSWORD, self.port)
    }

    /// Makes an empty database, and returns its URL.
    pub fn create_database(&self, name: &str) -> anyhow::Result<String> {
        self.sql("postgres", &format!("CREATE DATABASE \"{name}\""))?;
        Ok(self.url(name))
    }

    /// Runs statements with psql. Returns their rows, one a line, with `|` between the columns.
    pub fn sql(&self, database: &str, statements: &str) -> anyhow::Result<String> {
        psql(&self.folder, &self.url(database), statements)
    }

    /// Ends every connection and shuts down. The data and the port stay its own.
    pub fn stop(&mut self) -> anyhow::Result<()> {
        self.process.signal(Signal::INT)?;
        self.process.until_exit().map(drop)
    }

    /// Starts it again after [`Self::stop`].
    pub fn start_again(&mut self) -> anyhow::Result<()> {
        self.process.restart()?;
        self.until_ready()
    }

    fn until_ready(&mut self) -> anyhow::Result<()> {
        let url = self.url("postgres");
        self.process.until_ready(|| psql(&self.folder, &url, "SELECT 1")).map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike a kill, this lets it release its shared memory.
        if self.process.signal(Signal::QUIT).is_ok() {
            let _ = self.process.until_exit();
        }
    }
}

pub(crate) fn psql(folder: &Path, url: &str, statements: &str) -> anyhow::Result<String> {
    let mut command = Process::command(programs::pinned("psql")?, folder);
    command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--dbname", url]);
    output(command.args(["--command", statements]))
}

/// PostgreSQL refuses to run as root.
#[derive(Clone, Copy, PartialEq)]
enum Account {
    Own,
    Nobody,
    /// Root under another name, in a user namespace: for a checkout that `nobody` cannot read.
    Renamed,
}

impl Account {
    fn choose() -> anyhow::Result<Self> {
        if !rustix::process::geteuid().is_root() {
            return Ok(Self::Own);
        }
        let mut trial = Self::Nobody.command("postgres", Path::new("/"))?;
        Ok(if output(trial.arg("--version")).is_ok() { Self::Nobody } else { Self::Renamed })
    }

    fn take(self, path: &Path) -> anyhow::Result<()> {
        if self == Self::Nobody {
            chown(path, Some(NOBODY), Some(NOBODY))?;
        }
        Ok(())
    }

    fn command(self, program: &str, folder: &Path) -> anyhow::Result<Command> {
        let program = programs::pinned(program)?;
        let mut command = Process::command(&program, folder);
        match self {
            Self::Own => {}
            Self::Nobody => {
                command.uid(NOBODY).gid(NOBODY);
            }
            Self::Renamed => {
                command = Process::command("unshare", folder);
                command.arg(format!("--map-user={NOBODY}")).arg(format!("--map-group={NOBODY}"));
                command.arg(program);
            }
        }
        Ok(command)
    }
}

fn output(command: &mut Command) -> anyhow::Result<String> {
    Ok(Process::output(command)?.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_outlast_a_stop() -> anyhow::Result<()> {
        let mut server = Postgres::start_with(Some(&Authority::new(&[])?))?;
        server.create_database("shop")?;
        server.sql("shop", "CREATE TABLE orders AS SELECT 7 AS id")?;
        server.stop()?;
        assert!(server.sql("shop", "SELECT 1").is_err());
        server.start_again()?;
        let query = "SELECT id, ssl FROM orders, pg_stat_ssl WHERE pid = pg_backend_pid()";
        assert_eq!(server.sql("shop", query)?, "7|t");
        Ok(())
    }
}
