//! A backup, a restore and a drill from start to end, for any database.

use tenantry_net::s3::{Bucket, Options, Store, StoreError};
use tokio::signal::unix::{SignalKind, signal};

use crate::archive::Archive;
use crate::encoding::{Decoding, Encoding};
use crate::engine::{Database, Drill, Engine};
use crate::error::Error;
use crate::report::Stored;
use crate::upload::{PartSize, Source, Writer};
use crate::{barman, command, etcd, mariadb, mongodb, postgres, probe};

/// With the client's back-off, at least 75 seconds: enough for a server to restart.
const RETRIES: usize = 12;

/// An object's place.
pub struct Location {
    pub bucket: Bucket,
    pub options: Options,
    pub key: String,
}

impl Location {
    /// A broken network path is named within seconds, before any dump begins.
    async fn connect(&self) -> Result<Store, Error> {
        let open =
            |retries| Store::open_with(&self.bucket, &Options { retries, ..self.options.clone() });
        // The probe dials directly, so it only explains a failure: the client may have a proxy.
        if let Err(StoreError::Unreachable(_) | StoreError::Failed(_)) =
            open(1)?.size(&self.key).await
        {
            let target =
                probe::Target { url: self.bucket.endpoint.clone(), ca: self.bucket.ca.clone() };
            if let Err(fault) = probe::connect(probe::Protocol::S3, &target, &mut Vec::new()).await
                && fault.step() < probe::Step::Http
            {
                return Err(Error::Path(fault));
            }
        }
        Ok(open(RETRIES)?)
    }

    async fn archive(&self, checksum: &str, decoding: Decoding) -> Result<Archive, Error> {
        let (key, checksum) = (self.key.clone(), checksum.to_owned());
        Ok(Archive { store: self.connect().await?, key, checksum, decoding })
    }
}

/// Ends the work on SIGTERM or SIGINT, which the first process of a container would ignore.
async fn until_signal<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        result = Box::pin(work) => result,
        _ = terminate.recv() => Err(Error::Stopped),
        _ = interrupt.recv() => Err(Error::Stopped),
    }
}

/// Stores a dump. The object appears only once the dump is complete, so neither an error nor a
/// signal leaves a part of one.
pub async fn backup(
    database: &Database,
    location: &Location,
    encoding: &Encoding,
    part_size: PartSize,
) -> Result<Stored, Error> {
    let store = until_signal(location.connect()).await?;
    let mut writer = Writer::new(&store, &location.key, part_size);
    let result = until_signal(async {
        let dump = match database {
            Database::Etcd(etcd) => return writer.copy(etcd.snapshot().await?, encoding).await,
            Database::Command(line) => command::dump(line)?,
            Database::PostgreSql => postgres::dump().await?,
            Database::MariaDb => mariadb::dump().await?,
            Database::MongoDb => return writer.copy(mongodb::dump()?, encoding).await,
        };
        writer.copy(dump, encoding).await
    })
    .await;
    if result.is_err() {
        writer.abort().await;
    }
    Ok(Stored { uri: store.uri(&location.key), digest: result? })
}

/// The database gets none of the object until all of it has matched the checksum and been decoded.
pub async fn restore(
    database: &Database,
    location: &Location,
    checksum: &str,
    decoding: Decoding,
) -> Result<Stored, Error> {
    until_signal(async {
        let archive = location.archive(checksum, decoding).await?;
        let digest = match database {
            Database::Command(line) => command::restore(line, &archive).await?,
            Database::Etcd(etcd) => etcd.restore(&archive).await?,
            Database::PostgreSql => postgres::restore(&archive).await?,
            Database::MariaDb => mariadb::restore(&archive).await?,
            Database::MongoDb => mongodb::restore(&archive).await?,
        };
        Ok(Stored { uri: archive.store.uri(&archive.key), digest })
    })
    .await
}

/// Copies an object, given as its store and key, byte for byte.
pub async fn copy(from: (&Store, &str), to: (&Store, &str)) -> Result<(), Error> {
    match store(from.0.get(from.1).await?, to, &Encoding::default()).await {
        Err(Error::Empty) => Ok(to.0.put(to.1, Vec::new()).await?),
        stored => stored.map(drop),
    }
}

/// Copies an object in another encoding. The copy appears only if the checksum matches.
pub async fn recode(
    from: (&Store, &str),
    checksum: &str,
    decoding: Decoding,
    to: (&Store, &str),
    encoding: &Encoding,
) -> Result<Stored, Error> {
    let (key, checksum) = (from.1.to_owned(), checksum.to_owned());
    let archive = Archive { store: from.0.clone(), key, checksum, decoding };
    store(archive.open().await?, to, encoding).await
}

async fn store(
    source: impl Source,
    (store, key): (&Store, &str),
    encoding: &Encoding,
) -> Result<Stored, Error> {
    let mut writer = Writer::new(store, key, PartSize::default());
    let result = writer.copy(source, encoding).await;
    if result.is_err() {
        writer.abort().await;
    }
    Ok(Stored { uri: store.uri(key), digest: result? })
}

/// Restores the object into a throwaway server, and says what that then holds.
pub async fn drill(
    drill: &Drill,
    location: &Location,
    checksum: &str,
    decoding: Decoding,
    check: Option<&str>,
) -> Result<String, Error> {
    until_signal(async {
        let archive = location.archive(checksum, decoding).await?;
        match drill {
            Drill::Command(line) => command::drill(line, &archive).await,
            Drill::Dump(Engine::Etcd) => etcd::drill(&archive, check).await,
            Drill::Dump(Engine::PostgreSql) => postgres::drill(&archive, check).await,
            Drill::Dump(Engine::MariaDb) => mariadb::drill(&archive, check).await,
            Drill::Dump(Engine::MongoDb) => mongodb::drill(&archive, check).await,
        }
    })
    .await
}

/// [`drill`] for a base backup in a barman-cloud archive. The key is that of its `backup.info`.
pub async fn drill_barman(location: &Location, check: Option<&str>) -> Result<String, Error> {
    until_signal(async {
        // Tells a missing backup from a store that cannot be used, which barman does not.
        location.connect().await?.size(&location.key).await?;
        barman::drill(&location.bucket, &location.key, check).await
    })
    .await
}
