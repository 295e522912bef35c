//! The databases of a MariaDB server, but for its own, as SQL from `mariadb-dump`.

use std::path::{Path, PathBuf};

use tenantry_net::Digest;

use crate::archive::{Archive, Tail};
use crate::error::Error;
use crate::process::{self, Command, Stdout, lossy_text};
use crate::report::counted;
use crate::throwaway::{
    START_TIMEOUT, Server, Signal, path_flag, require_true, scratch_folder, sum_of_counts,
};
use crate::variables;

/// Restoring `mysql` would bring back old passwords, which the Secrets no longer match.
const SYSTEM_DATABASES: &str = "('mysql', 'information_schema', 'performance_schema', 'sys')";
const MAX_PACKET: &str = "--max-allowed-packet=1G";
/// Prints statements that create the users whom views and routines run as. A dump has no users.
const CREATE_DEFINERS: &str = "
    SELECT CONCAT('GRANT ALL ON *.* TO ', QUOTE(REGEXP_REPLACE(definer, '@[^@]*$', '')), '@',
        QUOTE(SUBSTRING_INDEX(definer, '@', -1)), ' IDENTIFIED BY \"drill\";')
    FROM (SELECT definer FROM information_schema.views UNION SELECT definer FROM information_schema.routines) d
    WHERE definer LIKE '%@_%' AND definer NOT IN (SELECT CONCAT(user, '@', host) FROM mysql.user)";

enum Client {
    /// The server that `MYSQL_HOST`, `MYSQL_TCP_PORT`, `MYSQL_USER` and `MYSQL_PWD` name.
    FromEnvironment,
    /// A drill's server, by its socket.
    Throwaway(PathBuf),
}

impl Client {
    fn command(&self, program: &str) -> Result<Command, Error> {
        let mut command = process::command(program);
        // An image's own settings name its local socket.
        command.args(["--no-defaults", "--default-character-set=utf8mb4", MAX_PACKET]);
        match self {
            Self::FromEnvironment => {
                let host = variables::read("MYSQL_HOST")?;
                let host = host.ok_or_else(|| {
                    Error::Settings("set MYSQL_HOST to the server's name".to_owned())
                })?;
                let user = variables::read("MYSQL_USER")?.unwrap_or_else(|| "root".to_owned());
                command.args([
                    "--protocol=tcp",
                    &format!("--host={host}"),
                    &format!("--user={user}"),
                ]);
            }
            Self::Throwaway(socket) => {
                command.args([
                    "--protocol=socket",
                    "--host=localhost",
                    "--user=root",
                    &path_flag("socket", socket),
                ]);
                command.env_remove("MYSQL_PWD");
            }
        }
        Ok(command)
    }

    /// Runs statements until one fails. Returns their rows, one a line.
    async fn run(&self, sql: &str) -> Result<String, Error> {
        process::output(
            self.command("mariadb")?.args(["--batch", "--raw", "--skip-column-names"]),
            sql,
        )
        .await
    }

    async fn load(&self, archive: &Archive) -> Result<(), Error> {
        // In binary mode the client runs none of its own commands, such as `system`.
        let mut client = self.command("mariadb")?;
        client.args(["--binary-mode", "--comments", "--loose-skip-print-query-on-error"]);
        process::feed(&mut client, archive, u64::MAX).await
    }
}

pub(crate) async fn dump() -> Result<Stdout, Error> {
    let client = Client::FromEnvironment;
    // A volume's lost+found folder shows as a database whose name starts with #mysql50#.
    let names = client.run(&format!(
        "SELECT schema_name FROM information_schema.schemata \
         WHERE schema_name NOT IN {SYSTEM_DATABASES} AND schema_name NOT LIKE '#mysql50#%' ORDER BY 1"
    )).await?;
    if names.is_empty() {
        return Err(Error::Settings(
            "the server has no database that this user may read".to_owned(),
        ));
    }
    let mut dump = client.command("mariadb-dump")?;
    dump.args(["--single-transaction", "--routines", "--events", "--hex-blob"]);
    Stdout::of(dump.args(["--add-drop-database", "--databases", "--"]).args(names.lines()))
}

/// SQL that is cut off between two statements would load without an error.
async fn verify(archive: &Archive) -> Result<Digest, Error> {
    let mut tail = Tail::new(256);
    let keep_tail = |chunk: &[u8]| {
        tail.push(chunk);
        Ok(())
    };
    let digest = archive.verify(keep_tail).await?;
    let last_line = tail.bytes().trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
    if !lossy_text(last_line.unwrap_or_default()).starts_with("-- Dump completed") {
        return Err(Error::Incomplete(
            "it lacks mariadb-dump's last line, \"Dump completed\"".to_owned(),
        ));
    }
    Ok(digest)
}

pub(crate) async fn restore(archive: &Archive) -> Result<Digest, Error> {
    let (client, digest) = (Client::FromEnvironment, verify(archive).await?);
    // So that a wrong password is not reported as a restore that stopped midway.
    client.run("SELECT 1").await?;
    client.load(archive).await.map_err(Error::midway)?;
    Ok(digest)
}

pub(crate) async fn drill(archive: &Archive, check: Option<&str>) -> Result<String, Error> {
    verify(archive).await?;
    let folder = scratch_folder()?;
    let socket = folder.path().join("socket");
    let server = start_empty(folder.path(), &socket).await.map_err(Error::of_drill_server)?;
    let client = Client::Throwaway(socket);
    let found = async {
        client.load(archive).await?;
        client.run(&client.run(CREATE_DEFINERS).await?).await?;
        let queries = client.run(&format!(
            "SELECT CONCAT('SELECT COUNT(*) FROM `', REPLACE(table_schema, '`', '``'), '`.`', REPLACE(table_name, '`', '``'), '`;') \
             FROM information_schema.tables \
             WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND table_schema NOT IN {SYSTEM_DATABASES}"
        )).await?;
        let (rows, tables) = sum_of_counts("mariadb", &client.run(&queries).await?)?;
        if let Some(query) = check {
            require_true(client.run(query).await)?;
        }
        Ok(format!("{}, {}", counted(tables, "table"), counted(rows, "row")))
    };
    server.stop(Signal::KILL, found.await).await
}

async fn start_empty(folder: &Path, socket: &Path) -> Result<Server, Error> {
    let settings = [
        "--no-defaults",
        &path_flag("datadir", &folder.join("data")),
        "--innodb-log-file-size=32M",
    ];
    let mut install = process::command("mariadb-install-db");
    install.args(settings).args([
        "--auth-root-authentication-method=normal",
        "--skip-test-db",
        "--skip-name-resolve",
    ]);
    // The script looks for its files where it was built to be installed, unless it is told.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let bin = std::env::split_paths(&path).find(|bin| bin.join("mariadb-install-db").is_file());
    let bin = bin.and_then(|bin| bin.canonicalize().ok());
    install.args(bin.as_deref().and_then(Path::parent).map(|base| path_flag("basedir", base)));
    process::output(&mut install, "").await?;

    let mut mariadbd = process::command("mariadbd");
    mariadbd.args(settings).args([&path_flag("socket", socket), "--skip-networking", MAX_PACKET]);
    let mut server = Server::start(mariadbd.arg("--innodb-flush-log-at-trx-commit=0"))?;
    server.until_ready(START_TIMEOUT, async || socket.exists()).await?;
    Client::Throwaway(socket.to_owned()).run("SELECT 1").await?;
    Ok(server)
}
