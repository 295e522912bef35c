//! `tenantry backup`. Most commands only write and read objects: the operator does the work, so a
//! terminal needs neither the bucket's key nor a way to it. An [`Administrator`]'s need both.

mod access;
mod annotate;
mod import;
mod now;
mod requests;
mod transfer;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::core::ApiResource;
use serde::Serialize;
use serde_json::{Value, json};
use tenantry_controller::{ApiError, Key, ListError, Need, Object, WatchSpec, Writer, names};

pub use self::access::{Administrator, Leftovers};
pub use self::annotate::Mark;
pub use self::import::Import;
pub use self::now::{PassedOver, Snapshot};
use crate::api::fields::Fields;
use crate::api::job::{FAILED, is_final, phase};
use crate::api::kinds::{BACKUPS, RESTORE_JOBS};
use crate::api::writes::create;
use crate::api::{Phase, Record, Reference};
use crate::storage::catalogue;

const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    List(#[from] ListError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0}")]
    Usage(String),
}

/// How one application's backup, one restore or one verification stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub namespace: String,
    /// As `Kind/name`.
    pub application: String,
    /// Of the job or the Backup. Empty if none was made.
    pub name: String,
    pub state: State,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Verified,
    Restored,
    /// A drill has restored it.
    Restorable,
    /// A hold, an acceptance or a suspension was set or removed.
    Changed,
    /// It was taken, and nothing shows that its data is in the bucket.
    Unverified,
    /// An import found the Backup already there.
    Present,
    /// It was passed over, for the row's reason.
    Skipped,
    Failed,
}

impl Row {
    fn new(key: &Key, application: &Reference) -> Self {
        Self {
            namespace: key.namespace.to_string(),
            application: application.to_string(),
            name: key.name.to_string(),
            state: State::Pending,
            reason: "Requested".to_owned(),
            message: "waiting for an operator to take it up".to_owned(),
        }
    }

    fn key(&self) -> Key {
        Key::new(&*self.namespace, &*self.name)
    }

    fn set(&mut self, state: State, reason: &str, message: impl Into<String>) {
        (self.state, self.reason, self.message) = (state, reason.to_owned(), message.into());
    }

    /// Follows a job. Returns whether it has succeeded.
    fn follow(&mut self, job: Option<&Object>) -> bool {
        let Some(job) = job else {
            self.set(State::Failed, "Deleted", "the job was deleted");
            return false;
        };
        let has_succeeded = phase(job) == Some(Phase::Succeeded);
        if let Some(condition) = job.true_condition(FAILED).or(job.condition("Ready")) {
            let message = job.text("/status/message").or(condition.text("/message"));
            self.set(
                State::Pending,
                condition.text("/reason").unwrap_or_default(),
                message.unwrap_or_default(),
            );
        }
        if is_final(job) && !has_succeeded {
            self.state = State::Failed;
        }
        has_succeeded
    }
}

/// A Backup, as `list` shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub namespace: String,
    pub name: String,
    pub application: String,
    pub strategy: String,
    pub taken_at: Option<Timestamp>,
    pub phase: Option<String>,
    pub uri: Option<String>,
    pub size_bytes: Option<u64>,
    pub checksum: Option<String>,
    /// Null if it is not known.
    pub verified: Option<bool>,
    pub reason: Option<String>,
    /// Whether the catalogue in the bucket has it.
    pub catalogued: bool,
    /// What the last drill found. Null if none has told.
    pub restorable: Option<bool>,
    /// Why it does not count as good until it is accepted.
    pub suspect: Option<String>,
    pub held: bool,
    pub plan: Option<String>,
}

/// Which namespaces a command is about.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Named(Vec<String>),
}

pub struct Client {
    writer: Writer,
}

impl Client {
    pub fn new(writer: Writer) -> Self {
        Self { writer }
    }

    async fn objects(
        &self,
        kind: &'static ApiResource,
        scope: &Scope,
    ) -> Result<Vec<Object>, ListError> {
        let namespaces = match scope {
            Scope::All => vec![None],
            Scope::Named(names) => names.iter().map(|name| Some(name.as_str())).collect(),
        };
        let (spec, mut all) = (WatchSpec::all(kind, Need::Required), Vec::new());
        for namespace in namespaces {
            tenantry_controller::list_in(self.writer.client(), &spec, namespace, |object| {
                all.push(object);
            })
            .await?;
        }
        Ok(all)
    }

    /// By namespace and application, the newest first.
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Listed>, Error> {
        let listed = |object: &Object| {
            // One that cannot be read is still shown, as what it is not: Ready.
            let backup = Record::of(object).unwrap_or_default();
            let artifact = backup.status.artifact.clone().unwrap_or_default();
            Listed {
                namespace: object.metadata.namespace.to_string(),
                name: object.metadata.name.to_string(),
                application: backup.spec.application_ref.to_string(),
                strategy: backup.spec.strategy_ref.to_string(),
                taken_at: object.time("/spec/takenAt"),
                phase: backup.status.phase.clone(),
                uri: backup.uri().map(str::to_owned),
                size_bytes: artifact.size_bytes,
                checksum: artifact.checksum,
                catalogued: catalogue::is_current(object, &backup),
                verified: backup.is_verified(),
                restorable: backup.is_restorable(),
                suspect: backup.suspicion().map(|condition| condition.reason.clone()),
                held: backup.is_held(Timestamp::now()),
                plan: backup.plan().map(str::to_owned),
                reason: backup.verification().map(|condition| condition.reason.clone()),
            }
        };
        let mut all: Vec<_> = self.objects(&BACKUPS, scope).await?.iter().map(listed).collect();
        all.sort_by_cached_key(|backup| {
            (
                backup.namespace.clone(),
                backup.application.clone(),
                std::cmp::Reverse(backup.taken_at),
            )
        });
        Ok(all)
    }

    /// What a restore of this Backup would overwrite.
    pub async fn target_of(&self, backup: &Key, onto: Option<&str>) -> Result<Reference, Error> {
        let found = if names::is_object_name(&backup.name) {
            self.writer.get(&BACKUPS, backup).await?
        } else {
            None
        };
        let found = found.ok_or_else(|| Error::Usage(format!("there is no Backup {backup}")))?;
        let source = Record::of(&found)
            .map_err(|error| Error::Usage(format!("the Backup {backup}: {error}")))?;
        let source = source.spec.application_ref;
        Ok(Reference { name: onto.unwrap_or(&source.name).to_owned(), ..source })
    }

    pub async fn restore(
        &self,
        backup: &Key,
        target: &Reference,
        options: &Value,
        wait: Option<Wait<'_>>,
    ) -> Result<Vec<Row>, Error> {
        let key = Key::new(
            backup.namespace.clone(),
            format!("{}-{}", names::fit(&backup.name, 44), unique()),
        );
        let spec = json!({"backupRef": {"name": backup.name}, "targetApplicationRef": target, "options": options});
        self.writer.send(&create(&RESTORE_JOBS, &key, &json!({"spec": spec}), "asked for")).await?;
        let mut rows = vec![Row::new(&key, target)];
        let read = async |row: &mut Row| {
            if row.follow(self.writer.get(&RESTORE_JOBS, &key).await?.as_ref()) {
                row.state = State::Restored;
            }
            Ok(())
        };
        if let Some(wait) = wait {
            wait.until_settled(&mut rows, read).await;
        }
        Ok(rows)
    }
}

fn state_of(is_verified: Option<bool>) -> State {
    match is_verified {
        Some(true) => State::Verified,
        Some(false) => State::Failed,
        None => State::Unverified,
    }
}

/// Eight characters that no other call gives.
fn unique() -> String {
    names::unique()[..8].to_owned()
}

#[derive(Clone, Copy)]
pub struct Wait<'a> {
    pub timeout: Duration,
    /// Called after each round.
    pub progress: &'a dyn Fn(&[Row]),
}

impl Wait<'_> {
    /// A row that is still pending when time is up has failed.
    async fn until_settled(
        self,
        rows: &mut [Row],
        read: impl AsyncFn(&mut Row) -> Result<(), ApiError>,
    ) {
        let began = Instant::now();
        loop {
            for row in rows.iter_mut().filter(|row| row.state == State::Pending) {
                // The API server may be restarting, and the jobs go on without us.
                if let Err(error) = read(row).await {
                    row.set(State::Pending, "ApiError", error.to_string());
                }
            }
            let is_late = began.elapsed() >= self.timeout;
            for row in rows.iter_mut().filter(|row| is_late && row.state == State::Pending) {
                row.set(State::Failed, "TimedOut", format!("--timeout ran out: {}", row.message));
            }
            (self.progress)(rows);
            if rows.iter().all(|row| row.state != State::Pending) {
                return;
            }
            tokio::time::sleep((began.elapsed() / 20).clamp(POLL, 10 * POLL)).await;
        }
    }
}
