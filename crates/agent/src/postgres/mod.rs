//! One PostgreSQL database, with the server's roles.
//!
//! A restore loads the dump into a new database, and then swaps the names in one transaction. So it
//! leaves exactly the database that was dumped, or else the one that was there.

mod client;
mod globals;

use std::path::Path;
use std::time::Duration;

use sha2::{Digest as _, Sha256};
use tenantry_net::Digest;

pub(crate) use self::client::{Client, SUPERUSER};
use self::globals::{Globals, Properties, identifier, literal};
use crate::archive::{Archive, Tail};
use crate::error::Error;
use crate::process::{self, Command, Stdout, log};
use crate::throwaway::{START_TIMEOUT, Server, Signal, path_flag, scratch_folder};
use crate::variables;

/// It has no default: a dump of the wrong, empty database would succeed.
fn database_name() -> Result<String, Error> {
    let missing = || Error::Settings("set PGDATABASE to the database's name".to_owned());
    variables::read("PGDATABASE")?.ok_or_else(missing)
}

pub(crate) async fn dump() -> Result<Stdout, Error> {
    let (client, name) = (Client::FromEnvironment, database_name()?);
    let trailer = globals::trailer(&client.globals_json(&name, &name).await?)?;
    Ok(Stdout::of(client.command("pg_dump", &name).arg("--format=custom"))?.followed_by(trailer))
}

pub(crate) async fn restore(archive: &Archive) -> Result<Digest, Error> {
    let name = database_name()?;
    let dump = Verified::read(archive).await?;
    Restore::new(&Client::FromEnvironment, &name).run(&dump, &[]).await?;
    Ok(dump.digest)
}

pub(crate) async fn drill(archive: &Archive, check: Option<&str>) -> Result<String, Error> {
    const NAME: &str = "drill";
    let mut dump = Verified::read(archive).await?;
    let mut flags = vec!["--no-tablespaces"];
    match &mut dump.globals {
        Some(globals) => {
            globals.database.iter_mut().for_each(|database| database.tablespace = None);
        }
        None => flags.extend(["--no-owner", "--no-privileges"]),
    }

    let folder = scratch_folder()?;
    let server = start_empty(folder.path()).await.map_err(Error::of_drill_server)?;
    let client = Client::Throwaway(folder.path().to_owned());
    let found = async {
        Restore::new(&client, NAME).run(&dump, &flags).await?;
        let found = client.count(&[NAME]).await?;
        client.check(NAME, check).await?;
        let caveat = if dump.globals.is_some() {
            ""
        } else {
            "; the dump has no roles, so owners and grants were not tried"
        };
        Ok(found + caveat)
    };
    server.stop(Signal::QUIT, found.await).await
}

async fn start_empty(folder: &Path) -> Result<Server, Error> {
    let mut initdb = process::command("initdb");
    initdb.arg(path_flag("pgdata", &folder.join("data"))).args(["--username", SUPERUSER]);
    initdb.args(["--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]);
    process::output(&mut initdb, "").await?;
    let mut server =
        Server::start(server_command(folder).args(["--wal_level=minimal", "--max_wal_senders=0"]))?;
    until_ready(&mut server, folder, START_TIMEOUT).await?;
    Ok(server)
}

/// A drill's server, for the data in `data` below the folder. It listens only on a socket.
pub(crate) fn server_command(folder: &Path) -> Command {
    let mut postgres = process::command("postgres");
    postgres.arg("-D").arg(folder.join("data")).arg(path_flag("unix_socket_directories", folder));
    postgres.args(["--port=5432", "--listen_addresses=", "--fsync=off", "--autovacuum=off"]);
    // A pod's /dev/shm has only 64 MiB. A crash must end the server, so that it is noticed.
    postgres.args(["--dynamic_shared_memory_type=mmap", "--restart_after_crash=off"]);
    postgres
}

pub(crate) async fn until_ready(
    server: &mut Server,
    folder: &Path,
    limit: Duration,
) -> Result<(), Error> {
    // The line that pg_ctl waits for. A connection attempt would add an error to the log.
    let is_ready = async || {
        let status = tenantry_text::read(folder.join("data/postmaster.pid")).unwrap_or_default();
        status.lines().nth(7).is_some_and(|line| line.trim() == "ready")
    };
    server.until_ready(limit, is_ready).await
}

/// An object that has matched its checksum.
struct Verified<'a> {
    archive: &'a Archive,
    digest: Digest,
    /// The length of what `pg_dump` wrote.
    dump_bytes: u64,
    globals: Option<Globals>,
}

impl<'a> Verified<'a> {
    async fn read(archive: &'a Archive) -> Result<Self, Error> {
        let mut tail = Tail::new(globals::MAX_TRAILER_BYTES);
        let keep_tail = |chunk: &[u8]| {
            tail.push(chunk);
            Ok(())
        };
        let digest = archive.verify(keep_tail).await?;
        let (dump_bytes, globals) = globals::split(&tail)?;
        Ok(Self { archive, digest, dump_bytes, globals })
    }
}

struct Restore<'a> {
    client: &'a Client,
    name: &'a str,
    /// Where the statements run: a database cannot be renamed over a connection to it.
    maintenance: &'static str,
    /// The new database while it is loaded, and the old one until it is dropped. The names are the
    /// same each time, so a restore clears up after one that was killed.
    new: String,
    old: String,
}

impl<'a> Restore<'a> {
    fn new(client: &'a Client, name: &'a str) -> Self {
        let maintenance = if name == "postgres" { "template1" } else { "postgres" };
        let hash = format!("{:.12}", hex::encode(Sha256::digest(name)));
        let (new, old) = (format!("tenantry_new_{hash}"), format!("tenantry_old_{hash}"));
        Self { client, name, maintenance, new, old }
    }

    async fn sql(&self, statements: &str) -> Result<(), Error> {
        self.client.run(self.maintenance, statements).await.map(drop)
    }

    async fn run(&self, dump: &Verified<'_>, flags: &[&str]) -> Result<(), Error> {
        let server = self.client.globals(self.maintenance, self.name).await?;
        self.drop_database(&self.new).await?;
        self.drop_database(&self.old).await?;

        let no_globals = Globals::default();
        let saved = dump.globals.as_ref().unwrap_or(&no_globals);
        let roles = saved.missing_roles(&server);
        self.sql(&format!("BEGIN;\n{}COMMIT;", saved.create_roles(&roles))).await?;

        // A dump without properties keeps those of the database that it replaces.
        let properties = saved.database.as_ref().or(server.database.as_ref());
        let replaced = async {
            self.load(dump, properties, flags).await?;
            self.swap(properties, server.database.as_ref()).await
        };
        if let Err(error) = replaced.await {
            if let Err(cause) = self.undo(&roles).await {
                log(format_args!("warning: cannot clear up after the failed restore: {cause}"));
            }
            return Err(error);
        }
        if !roles.is_empty() {
            log(format_args!("created the roles {}", roles.join(", ")));
        }
        if let Err(cause) = self.drop_database(&self.old).await {
            log(format_args!("warning: the replaced database stays as {}: {cause}", self.old));
        }
        Ok(())
    }

    async fn load(
        &self,
        dump: &Verified<'_>,
        properties: Option<&Properties>,
        flags: &[&str],
    ) -> Result<(), Error> {
        let plain = || format!("CREATE DATABASE {} TEMPLATE template0", self.new);
        self.sql(&properties.map_or_else(plain, |properties| properties.create(&self.new))).await?;
        let mut pg_restore = self.client.command("pg_restore", &self.new);
        pg_restore.args(["--exit-on-error", "--dbname", &self.new]).args(flags);
        process::feed(&mut pg_restore, dump.archive, dump.dump_bytes).await
    }

    async fn swap(
        &self,
        properties: Option<&Properties>,
        replaced: Option<&Properties>,
    ) -> Result<(), Error> {
        let Self { new, old, .. } = self;
        let name = identifier(self.name);
        let set_aside = replaced.map(|replaced| {
            // A template cannot be dropped.
            let unmark =
                replaced.is_template.then(|| format!("ALTER DATABASE {old} IS_TEMPLATE false;"));
            format!("ALTER DATABASE {name} RENAME TO {old}; {}", unmark.unwrap_or_default())
        });
        let transaction = format!(
            "BEGIN; {} {} ALTER DATABASE {new} RENAME TO {name}; COMMIT;",
            properties.map(|properties| properties.configure(new)).unwrap_or_default(),
            set_aside.unwrap_or_default(),
        );
        // A rename holds off new connections and gives the others five seconds to end. They are
        // picked by the database's OID, so that none to the new database is ended.
        let oid = format!(
            "SELECT oid FROM pg_catalog.pg_database WHERE datname = {}",
            literal(self.name)
        );
        let oid: Option<u32> = self.client.run(self.maintenance, &oid).await?.trim().parse().ok();
        let disconnect_clients = async {
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                // If they cannot be ended, the rename fails and says so.
                let _ = self.disconnect(&format!("datid = {}", oid.unwrap_or(0))).await;
            }
        };
        tokio::select! {
            swapped = self.sql(&transaction) => swapped,
            () = disconnect_clients => unreachable!("the loop has no end"),
        }
    }

    async fn disconnect(&self, condition: &str) -> Result<(), Error> {
        self.sql(&format!(
            "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE {condition}"
        ))
        .await
    }

    async fn drop_database(&self, name: &str) -> Result<(), Error> {
        // A killed pg_restore leaves its session running until the current statement ends.
        let _ = self.disconnect(&format!("datname = '{name}'")).await;
        self.sql(&format!("SET client_min_messages = warning; DROP DATABASE IF EXISTS {name}"))
            .await
    }

    async fn undo(&self, created_roles: &[&str]) -> Result<(), Error> {
        self.drop_database(&self.new).await?;
        let drop_role = |role: &&str| ["DROP ROLE ", &identifier(role), ";"].concat();
        self.sql(&created_roles.iter().map(drop_role).collect::<String>()).await
    }
}
