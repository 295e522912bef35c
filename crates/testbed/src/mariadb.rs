//! MariaDB, from Debian's packages.

use std::path::{Path, PathBuf};

use crate::{Process, programs, sandbox};

pub struct MariaDb {
    pub process: Process,
    pub port: u16,
    folder: PathBuf,
}

impl MariaDb {
    /// That of the user `root`.
    pub const PASSWORD: &str = "testbed-mariadb-secret";

    pub fn start() -> anyhow::Result<Self> {
        let (folder, port) = (sandbox::folder("mariadb")?, sandbox::port()?);
        let settings = [
            "--no-defaults".to_owned(),
            format!("--basedir={}", programs::debian_root().join("usr").display()),
            format!("--datadir={}", folder.join("data").display()),
            "--innodb-log-file-size=8M".to_owned(),
            "--skip-name-resolve".to_owned(),
        ];
        let as_root = rustix::process::geteuid().is_root().then_some("--user=root");
        let mut install = programs::debian_command("mariadb-install-db", &folder)?;
        Process::output(install.args(&settings).arg("--skip-test-db").args(as_root))?;

        let user = format!("CREATE OR REPLACE USER root@'%' IDENTIFIED BY '{}';", Self::PASSWORD);
        let grants = sandbox::file(
            "init.sql",
            user + "\nGRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n",
        )?;
        let mut server = programs::debian_command("mariadbd", &folder)?;
        server.args(&settings).args(as_root).arg(format!("--init-file={}", grants.display()));
        server.args(["--bind-address=127.0.0.1", "--socket=socket", &format!("--port={port}")]);
        let mut process = Process::start("mariadb", server)?;
        process.until_ready(|| sql(&folder, "127.0.0.1", port, "SELECT 1"))?;
        Ok(Self { process, port, folder })
    }

    /// Returns the statements' rows, one a line, with tabs between the columns.
    pub fn sql(&self, statements: &str) -> anyhow::Result<String> {
        sql(&self.folder, "127.0.0.1", self.port, statements)
    }
}

pub(crate) fn sql(
    folder: &Path,
    host: &str,
    port: u16,
    statements: &str,
) -> anyhow::Result<String> {
    let mut client = programs::debian_command("mariadb", folder)?;
    client.args([
        "--no-defaults",
        "--default-character-set=utf8mb4",
        "--batch",
        "--skip-column-names",
    ]);
    client.args([
        "--user=root",
        "--host",
        host,
        "--port",
        &port.to_string(),
        "--execute",
        statements,
    ]);
    Ok(Process::output(client.env("MYSQL_PWD", MariaDb::PASSWORD))?.trim_end().to_owned())
}
