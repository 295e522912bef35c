//! Where a ledger is.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Access, Database, postgres, schema, sqlite};
use crate::Error;

/// A file or a PostgreSQL database. It is shown without its password.
#[derive(Clone)]
pub struct Location(Place);

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Postgres(Box<postgres::Address>),
}

impl Location {
    /// An error never quotes the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let refuse = |why: &str| Err(Error::Location(why.to_owned()));
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self(Place::Postgres(postgres::Address::parse(text)?.into())))
            }
            None if text.is_empty() => refuse("it is empty"),
            // A URL with a slip in it must not become the name of a file.
            None if !looks_like_login(text) => Ok(Self::file(text)),
            _ => refuse("expected a file's path, or postgres://USER:PASSWORD@HOST/DATABASE"),
        }
    }

    pub fn file(path: impl AsRef<Path>) -> Self {
        // Without a folder in front, SQLite reads `:memory:` and `file:…` as something else.
        Self(Place::File(Path::new(".").join(path)))
    }

    /// Fails if a ledger could never be written here. A database that is merely away passes.
    pub fn check(&self) -> Result<(), Error> {
        if let Place::File(path) = &self.0
            && !path.parent().is_some_and(Path::is_dir)
        {
            return Err(Error::Location("its folder does not exist".to_owned()));
        }
        let version = |database: Box<dyn Database>| schema::version(&*database, schema::MIGRATIONS);
        match self.connect(Access::Read).and_then(version) {
            Ok(_) | Err(Error::Missing | Error::Database(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Changes if the file is deleted or replaced, after which SQLite would write into nothing.
    pub(crate) fn inode(&self) -> Option<u64> {
        let Place::File(path) = &self.0 else { return None };
        path.metadata().ok().map(|file| file.ino())
    }

    pub(crate) fn connect(&self, access: Access) -> Result<Box<dyn Database>, Error> {
        Ok(match &self.0 {
            Place::File(path) => Box::new(sqlite::open(path, access)?),
            Place::Postgres(address) => Box::new(address.connect(access)?),
        })
    }
}

fn looks_like_login(text: &str) -> bool {
    text.contains("password=") || text.split_once(':').is_some_and(|(_, rest)| rest.contains('@'))
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::File(path) => path.strip_prefix(".").unwrap_or(path).display().fmt(formatter),
            Place::Postgres(address) => address.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        for (text, shown) in [
            ("postgres://bill:hunter2@db:5433/usage?sslmode=disable\n", "postgres://db:5433/usage"),
            (
                "postgresql://db/usage?user=bill&password=hunter2&sslmode=require",
                "postgres://db/usage",
            ),
            ("postgres://bill:hunter2%40%3F@[::1]/usage", "postgres://[::1]:5432/usage"),
            ("usage.db", "usage.db"),
        ] {
            let location = Location::parse(text).unwrap().to_string();
            assert_eq!(location.replace(":5432", ""), shown.replace(":5432", ""));
        }
        for text in [
            "postgres://bill:hunter2@db:port/usage",
            "postgres://bill:a@hunter2@db/usage",
            "postgres://bill:hunter2@db/usage?hunter2=1",
            "postgres://bill:hunter2@db/usage?sslmode=hunter2",
            "postgres://bill:hunter2@/usage",
            "mysql://bill:hunter2@db/usage",
            "postgres:/bill:hunter2@db/usage",
            "host=db password=hunter2",
        ] {
            let error = Location::parse(text).err().expect(text).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
