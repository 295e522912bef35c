use std::error::Error as _;

/// No message holds a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Location(String),
    #[error("there is no ledger yet; `tenantry run --enable meter --ledger` makes one")]
    Missing,
    #[error("it is not a tenantry ledger, and was left as it is")]
    Foreign,
    #[error(
        "it has schema version {found} and this tenantry knows up to {known}, so it was left as it is; use a newer tenantry"
    )]
    Newer { found: i64, known: i64 },
    #[error("another operator has taken it over")]
    Fenced,
    #[error("this replica is not certain that it still leads")]
    NotLeading,
    #[error("it has lost transactions that it had confirmed")]
    Behind,
    #[error(
        "it holds usage already, and was left as it is; copy into a new file or an empty database"
    )]
    NotEmpty,
    #[error("another month was closed meanwhile; try again")]
    ClosedMeanwhile,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Database(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        })
    }
}
